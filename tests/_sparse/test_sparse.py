"""Sparse problems, against the dense solver."""

import pickle

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal
from reference import conditioned, exact_solve, relative_error, shared_data
from scipy import sparse

import fastlsq as fl

pytestmark = pytest.mark.usefixtures("sparse_at_any_size")
METHODS = ["auto", "cholesky", "augmented", "iterative", "sketch"]
PUBLIC = ["illc1033", "illc1850", "well1033", "well1850", "lp_share1b", "lp_share1b.T", "ch5-5-b1"]
PUBLIC += ["rel5", "Maragal_4", "photogrammetry"]


def public_problem(name):
    folder = shared_data("sparse")
    (path,) = folder.glob(name.removesuffix(".T") + ".m*")
    if path.suffix == ".mat":
        stored = scipy.io.loadmat(path, simplify_cells=True, spmatrix=False)
        problem = stored.get("Problem") or {"A": stored["mushrooms_inst"]}
        A, b = problem["A"], problem.get("b")
    else:
        A, right = scipy.io.mmread(path, spmatrix=False), folder / f"{name}_rhs1.mtx.gz"
        b = scipy.io.mmread(right, spmatrix=False).ravel() if right.exists() else None
    A, b = (A.T, None) if name.endswith(".T") else (A, b)
    return A, np.random.default_rng(0).normal(size=A.shape[0]) if b is None else b


@pytest.mark.parametrize("name", PUBLIC)
@pytest.mark.parametrize("method", METHODS)
def test_public_matrices(name, method):
    A, b = public_problem(name)
    dense = fl.lstsq(A.toarray(), b)
    values = np.linalg.svd(A.toarray(), compute_uv=False)[: dense.rank]
    condition = values[0] / values[-1]
    try:
        solution = fl.lstsq(A, b, method=method)
    except np.linalg.LinAlgError as error:  # these two square the condition, and may refuse
        assert condition > 1e6 and method in ("cholesky", "iterative")
        assert "use method='auto'" in str(error)
        return
    leverage = 1 + condition * np.sqrt(dense.rss) / (values[0] * np.linalg.norm(dense.x))
    assert relative_error(solution.x, dense.x) < max(1e-13, 1e-15 * condition * leverage)
    assert solution.rank == dense.rank
    rounding = 1e-15 * values[0] * np.linalg.norm(dense.x)  # of a residual in working precision
    assert np.sqrt(solution.rss) == pytest.approx(np.sqrt(dense.rss), rel=1e-12, abs=rounding)
    assert method in ("auto", solution.method)


def effects(rows, *levels):
    rng = np.random.default_rng(rows)
    return sparse.hstack([sparse.eye_array(n).tocsr()[rng.integers(n, size=rows)] for n in levels])


def random_matrix(m, n):
    return sparse.random_array((m, n), density=0.2, rng=np.random.default_rng(m))


MATRICES = {
    "tall": lambda: random_matrix(200, 30),
    "wide": lambda: random_matrix(30, 90),
    "very wide": lambda: random_matrix(20, 900),
    "units": lambda: random_matrix(200, 30) * np.geomspace(1e-150, 1e150, 30),
    "one-hot": lambda: effects(300, 7, 20, 3),
    "empty columns": lambda: effects(40, 60, 3),
    "large one-hot": lambda: effects(12_000, 40, 9),
    "dense row": lambda: sparse.vstack([sparse.eye_array(1200), np.ones((1, 1200))]),
    "zero": lambda: sparse.csr_array((5, 3)),
    "no rows": lambda: sparse.csr_array((0, 3)),
    "complex": lambda: random_matrix(60, 9) * np.exp(1j * np.arange(9)),
}


@pytest.mark.parametrize("kind", MATRICES)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("options", ["plain", "weights", "ridge"])
def test_agrees_with_dense(kind, method, options):
    rng = np.random.default_rng(1)
    A = MATRICES[kind]()
    b = rng.normal(size=(A.shape[0], 5))
    given = {
        "plain": {},
        "weights": {"weights": rng.uniform(0, 3, len(b)).round()},
        "ridge": {"ridge": 0.3},
    }[options]
    solution, dense = fl.lstsq(A, b, method=method, **given), fl.lstsq(A.toarray(), b, **given)
    # Under ridge a column of negligible length leaves its coefficient to the rounding of b.
    tolerance = 1e-11 * np.abs(dense.x).max() + 1e-14 * (options == "ridge")
    assert_allclose(solution.x, dense.x, atol=tolerance, strict=True)
    assert_allclose(solution.rss, dense.rss, rtol=1e-10, atol=1e-20)
    assert solution.rank == dense.rank


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "matrix", "repeats"])
@pytest.mark.parametrize("dtype", [float, np.float32, np.int8, bool])
def test_any_format_is_left_unchanged(form, dtype):
    A, b = effects(50, 4, 3).astype(dtype).tocsr(), np.arange(50, dtype=np.float32)
    if form == "repeats":
        given = sparse.csr_array((A.data.repeat(2), A.indices.repeat(2), 2 * A.indptr), A.shape)
    else:
        given = sparse.coo_matrix(A) if form == "matrix" else A.asformat(form)
    before, count = given.astype(float).toarray(), given.nnz
    solution = fl.lstsq(given, b)
    assert_allclose(solution.x, np.linalg.pinv(before) @ b, rtol=1e-6)
    assert solution.x.dtype == (np.float32 if dtype is np.float32 else float)
    assert given.nnz == count


def test_deficient_and_ill_conditioned():
    A = sparse.csr_array(np.vander(np.linspace(0, 1, 40), 13)[:, [*range(13), 0]])
    solution, dense = fl.lstsq(A, np.ones(40)), fl.lstsq(A.toarray(), np.ones(40))
    assert solution.rank == 13
    assert_allclose(solution.x, dense.x, atol=1e-6)


@pytest.mark.parametrize("dtype", [float, np.float32])
def test_a_long_sum_does_not_hide_a_dependency(dtype):
    rows = np.arange(300_000)
    A = sparse.hstack([sparse.eye_array(k, format="csr")[rows % k] for k in (3, 7)]) * 0.1
    b = np.random.default_rng(0).normal(size=len(rows))
    for matrix in A.astype(dtype).tocsr(), A.astype(dtype).tocsr()[:, 1:]:
        solution = fl.lstsq(matrix, b)
        assert solution.rank == 9
        assert_allclose(solution.x, fl.lstsq(matrix.toarray(), b).x, atol=1e-12)


def test_gaps_and_bad_input():
    A, b = random_matrix(60, 5).tolil(), np.random.default_rng(2).normal(size=(60, 2))
    A[7, 3], b[9, 1] = np.inf, np.nan
    dense = fl.lstsq(A.toarray(), b, missing="drop")
    assert_allclose(fl.lstsq(A, b, missing="drop").x, dense.x)
    for options, message in (
        ({}, "A has infinity in row 7, column 3"),
        ({"missing": "drop", "weights": -np.ones(60)}, "weights has a negative value in row 0"),
        ({"method": "svd"}, "for a sparse matrix"),
        ({"rcond": 1e-3}, "rcond"),
    ):
        with pytest.raises(ValueError, match=message):
            fl.lstsq(A, b, **options)


def test_any_number_of_workers_gives_the_same_bits():
    A, b = effects(100_000, 500, 20), np.sin(np.arange(100_000))
    assert_array_equal(fl.lstsq(A, b, workers=1).x, fl.lstsq(A, b, workers=3).x)


@pytest.mark.filterwarnings("ignore::fastlsq.RankWarning")
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("one_hot", [True, False])
@pytest.mark.parametrize(
    "options",
    [{}, {"ridge": 2.0}, {"cov": "hc3"}, {"cov": "cluster", "clusters": np.arange(300) % 40}],
)
def test_regress(intercept, one_hot, options):
    rng = np.random.default_rng(3)
    stamps = 1.7e9 * intercept + rng.uniform(0, 100, (300, 1))
    X = sparse.hstack([stamps, random_matrix(300, 3), *[effects(300, 4, 5)] * one_hot]).tocsr()
    options = options | {"intercept": intercept, "weights": rng.uniform(1, 2, 300)}
    for y in rng.normal(size=300), rng.normal(size=(300, 2)):
        fit, dense = fl.regress(X, y, **options), fl.regress(X.toarray(), y, **options)
        fit = pickle.loads(pickle.dumps(fit))
        for name in "coef", "rank", "r2", "adj_r2", "aic", "stderr", "fvalue":
            assert_allclose(getattr(fit, name), getattr(dense, name), rtol=1e-8, err_msg=name)
        assert_allclose(fit.predict(X), dense.predict(X.toarray()), atol=1e-7)
        assert_allclose(fit.interval(X[:3]), dense.interval(X[:3].toarray()), rtol=1e-7)


@pytest.mark.parametrize("condition", [1e4, 1e5, 1e6, 3e6, 1e9])
@pytest.mark.parametrize("method", ["auto", "augmented"])
def test_refinement_does_not_stop_early(condition, method):
    A, b = conditioned(np.random.default_rng(0), 60, 6, condition)
    found = fl.lstsq(sparse.csr_array(A), b, method=method).x
    assert relative_error(found, exact_solve(A, b)[0]) < 1e-15 * condition


def test_minimum_norm_in_uneven_units():
    A = np.outer([1, 2], [1, 2.0**20, 2.0**-20])
    assert_allclose(fl.lstsq(sparse.csr_array(A), [1, 1]).x, exact_solve(A, [1, 1])[0], atol=1e-19)


def test_a_named_method_refuses_stiff_weights():
    A, weights = np.random.default_rng(0).normal(size=(30, 3)), np.r_[np.ones(29), 1e32]
    with pytest.raises(np.linalg.LinAlgError, match="use method='auto'"):
        fl.lstsq(sparse.csr_array(A), np.ones(30), weights=weights, method="augmented")


@pytest.mark.filterwarnings("ignore::fastlsq.RankWarning")
@pytest.mark.parametrize("kind", ["twice", "constant", "ones", "huge", "gaps"])
def test_regress_at_the_edges(kind):
    x, y = np.random.default_rng(4).normal(size=(2, 40))
    X, options = np.c_[x, 3 * x if kind == "twice" else np.ones(40)], {"cov": "hc1"}
    options["intercept"] = kind in ("twice", "constant")
    if kind == "huge":
        y *= 1e170
    if kind == "gaps":
        y = np.c_[y, y * np.nan]
        options = {"missing": "drop", "cov": "cluster", "clusters": [None, *range(39)]}
    fit, dense = fl.regress(sparse.csr_array(X), y, **options), fl.regress(X, y, **options)
    for name in "coef", "stderr", "r2", "fvalue", "nobs":
        assert_allclose(getattr(fit, name), getattr(dense, name), atol=1e-14, err_msg=name)


@pytest.mark.parametrize("name", ["Maragal_4", "mushrooms", "photogrammetry", "rel5", "ch5-5-b1"])
def test_public_matrices_transposed(name, capfd):
    A, b = public_problem(name + ".T")
    solution, dense = fl.lstsq(A, b), fl.lstsq(A.toarray(), b)
    assert solution.rank == dense.rank == np.linalg.matrix_rank(A.toarray(), rtol=1e-11)
    assert relative_error(solution.x, dense.x) < 1e-6
    assert capfd.readouterr() == ("", "")


def test_a_large_wide_matrix_of_full_rank():
    A, b = public_problem("gemat1")
    solution = fl.lstsq(A, b)
    assert solution.rank == A.shape[0]
    assert_allclose(A @ solution.x, b, atol=1e-6)


@pytest.mark.parametrize("rows", [4100, 40_000])
def test_wide_dummies_need_no_dense_copy(rows, monkeypatch):
    rng, share = np.random.default_rng(4), 0.1 ** np.arange(6)
    A = np.hstack([np.eye(6)[rng.choice(6, rows, p=share / share.sum())] for _ in range(10)])
    A, b = A.T, rng.normal(size=60)
    monkeypatch.setattr("fastlsq._sparse.fallback.MOST_DENSE", 0)
    solution, dense = fl.lstsq(sparse.csr_array(A), b), fl.lstsq(A, b)
    assert solution.rank == dense.rank
    assert_allclose(solution.x, dense.x, atol=1e-9)
