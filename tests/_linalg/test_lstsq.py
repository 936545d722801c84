"""`lstsq`, `factor` and `pinv` on every kind of matrix, against NumPy and known answers."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import RAMP_X, RAMP_Y, conditioned

import fastlsq as fl

METHODS = ["auto", "cholesky", "qr", "svd"]
DUMMIES = np.column_stack([np.ones(300), np.eye(3)[np.arange(300) % 3]])
DUMMY_TARGET = np.tile([2, 3, 6, 0, 1, 4], 50)
SIGNS = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])


@pytest.mark.parametrize(
    ("A", "b", "weights", "x", "rank", "rss"),
    [
        (np.vander(RAMP_X, 2, True), RAMP_Y, None, [0, 50 / 91], 2, 60 - 5000 / 91),
        ([[1, 0], [1, 1], [1, 2]], [0, 0, 3], [1, 1, 4], [-4 / 7, 12 / 7], 2, 12 / 7),
        ([[1, 1.7e9 + i] for i in range(4)], [1, 3, 5, 7], None, [-3399999999, 2], 2, 0),
        (DUMMIES, DUMMY_TARGET, None, [2, -1, 0, 3], 3, 300),
        ([[1, 2]] * 3, [1, 2, 6], None, [0.6, 1.2], 1, 14),
        (np.zeros((3, 2)), [1, 2, 2], None, [0, 0], 0, 9),
        (np.zeros((2, 3)), [1, 2], None, [0, 0, 0], 0, 5),
        (np.zeros((0, 2)), [], None, [0, 0], 0, 0),
        (np.zeros((2, 0)), [3, 4], None, [], 0, 25),
        (np.zeros((0, 0)), [], None, [], 0, 0),
        ([[1, 0], [0, 1], [1e308, 0]], [1, 2, -1e308], [1, 1, 0], [1, 2], 2, 0),
        ([[1, 0], [0, 1]], [0, 0], None, [0, 0], 2, 0),
    ],
)
def test_known_answers(A, b, weights, x, rank, rss):
    for solution in (
        fl.lstsq(A, b, weights=weights),
        fl.lstsq(A, b, weights=weights, method="svd"),
        fl.factor(A, weights=weights).solve(b),
    ):
        assert_allclose(solution.x, x, rtol=1e-14, atol=1e-14)
        assert solution.rank == rank
        assert solution.rss == pytest.approx(rss, rel=1e-13, abs=1e-20)


def test_float32_with_many_rows():
    A = np.tile(SIGNS * [1, 2.0**-10], (4096, 1)).astype(np.float32)
    solution = fl.lstsq(A, A[:, 0] + 1024 * A[:, 1])
    assert_array_equal(solution.x, np.float32([1, 1024]), strict=True)
    assert solution.rank == 2
    assert fl.lstsq(A, np.float64(A[:, 0])).x.dtype == np.float64


def test_more_rows_than_32_bits_hold():
    rows = 2**31 + 5
    solution = fl.lstsq(np.broadcast_to(1.0, (rows, 1)), np.broadcast_to(3.0, rows))
    assert_allclose(solution.x, [3], rtol=1e-15)


SHAPES = [(1, 1), (7, 3), (9, 9), (257, 17), (5000, 6), (700, 67), (900, 300), (3, 11), (40, 90)]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", ["plain", "weights and ridge", "complex", "complex b"])
@pytest.mark.parametrize("targets", [(), (7,)])
def test_agrees_with_numpy(method, shape, kind, targets):
    rng = np.random.default_rng(shape)
    m, n = shape
    A, b = rng.normal(size=shape), rng.normal(size=(m, *targets))
    weights, ridge = np.ones(m), 0
    if kind != "plain":
        weights, ridge = rng.uniform(0.1, 3, m) * (np.arange(m) != 2), 0.7
    if "complex" in kind:
        b = b + 1j * rng.normal(size=b.shape)
    if kind == "complex":
        A = A + 1j * rng.normal(size=shape)
    root = np.sqrt(weights)
    stacked = np.vstack([A * root[:, None], np.sqrt(ridge) * np.eye(n)])
    x, _, rank, _ = np.linalg.lstsq(stacked, np.r_[(b.T * root).T, np.zeros((n, *targets))])
    options = {"weights": None if kind == "plain" else weights, "ridge": ridge, "method": method}
    for solution in fl.lstsq(A, b, **options), fl.factor(A, **options).solve(b):
        assert_allclose(solution.x, x, atol=1e-11, strict=True)
        assert_allclose(solution.rss, weights @ np.abs(A @ x - b) ** 2, rtol=1e-9, atol=1e-20)
        assert solution.rank == rank
        assert method in ("auto", solution.method) or m < n


@pytest.mark.parametrize(("shape", "method"), [((900, 720), "qr"), ((1400, 1210), "auto")])
def test_sizes_that_go_to_lapack(shape, method):
    rng = np.random.default_rng(0)
    A, x = rng.normal(size=shape), rng.normal(size=(shape[1], 2))
    assert_allclose(fl.lstsq(A, A @ x, method=method).x, x, atol=1e-12)


def test_thousands_of_right_hand_sides():
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(90, 25)), rng.normal(size=(90, 4001))
    for method in "auto", "qr":
        assert_allclose(fl.lstsq(A, b, method=method).x, np.linalg.lstsq(A, b)[0], atol=1e-13)


@pytest.mark.parametrize("shape", [(9, 9), (23, 21), (5, 40), (340, 319), (340, 325)])
@pytest.mark.parametrize("nullity", [0, 1, 4, 7])
@pytest.mark.parametrize("dtype", [float, complex])
def test_many_right_hand_sides_at_any_rank(shape, nullity, dtype):
    rng = np.random.default_rng(shape)
    rank = max(min(shape) - nullity, 1)
    left, right, b = (
        (rng.normal(size=(*size, 2)) @ [1, 1j if dtype is complex else 0])
        for size in [(shape[0], rank), (rank, shape[1]), (shape[0], 37)]
    )
    A = np.linalg.qr(left)[0] @ right.round(1)
    x = np.linalg.lstsq(A, b, rcond=1e-10)[0]
    solution = fl.lstsq(A, b)
    assert solution.rank == rank
    assert solution.x.flags.c_contiguous
    assert_allclose(solution.x, x, atol=1e-10 * np.abs(x).max(), strict=True)


def test_pivoted_qr_too_large_for_the_cache():
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(800, 750)), rng.normal(size=800)
    A[:, 7] = 2 * A[:, 3]
    assert_allclose(fl.lstsq(A, b).x, np.linalg.lstsq(A, b)[0], atol=1e-11)


@pytest.mark.parametrize("columns", [1, 2, 3, 4, 5, 8, 9, 17])
@pytest.mark.parametrize("dtype", "dflDF")
@pytest.mark.parametrize("layout", ["C", "F", "every other column"])
def test_every_vector_loader(columns, dtype, layout):
    rng = np.random.default_rng(columns)
    values = rng.integers(-99, 99, (45, columns, 2)) @ [1, 1j if dtype in "DF" else 0]
    b = rng.normal(size=45)
    A = np.array(values, dtype, order="F" if layout == "F" else "C")
    if layout == "every other column":
        A = np.stack([A, np.full_like(A, 7 if dtype == "l" else np.nan)], axis=-1)[..., 0]
    assert_allclose(fl.lstsq(A, b).x, np.linalg.lstsq(values, b)[0], atol=1e-14)
    assert_allclose(fl.pinv(A), np.linalg.pinv(values), atol=1e-8)


@pytest.mark.parametrize("shape", [(12, 5), (5, 12), (6, 6), (600, 30), (0, 3), (3, 0)])
@pytest.mark.parametrize("rank", [2, 99])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex128])
def test_pinv(shape, rank, dtype):
    rng = np.random.default_rng(1)
    A = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
    if dtype is np.complex128:
        A = A * np.exp(1j * rng.normal(size=shape[1]))
    expected = np.linalg.pinv(A, rcond=1e-10).astype(dtype)
    tolerance = 1e-5 if dtype is np.float32 else 1e-13
    assert_allclose(fl.pinv(A.astype(dtype)), expected, atol=tolerance, strict=True)


@pytest.mark.parametrize("shape", [(20, 6), (6, 20)])
@pytest.mark.parametrize("rcond", [-1, 1e-12, 3e-4, 0.3])
def test_rcond_has_numpys_meaning(shape, rcond):
    rng = np.random.default_rng(2)
    A, b = conditioned(rng, *shape, 1e3, 1)
    A *= np.geomspace(1, 1e-3, shape[1])
    x, _, rank, _ = np.linalg.lstsq(A, b, rcond=rcond)
    solution = fl.lstsq(A, b, rcond=rcond)
    assert solution.rank == rank
    assert_allclose(solution.x, x, atol=1e-7 * np.abs(x).max())
    assert_allclose(fl.pinv(A, rcond=rcond) @ b, x, atol=1e-7 * np.abs(x).max())


def test_the_ladder_takes_the_cheapest_safe_route():
    rng = np.random.default_rng(3)
    routes = [fl.lstsq(*conditioned(rng, 50, 5, c)).method for c in (10, 1e5, 1e9, 3e14)]
    assert routes == ["cholesky", "cholesky", "qr", "qr"]
    assert fl.lstsq(np.ones((9, 2)), np.ones(9)).method == "qr"
    assert fl.lstsq(np.ones((9, 2)), np.ones(9), rcond=1e-9).method == "svd"


def test_a_named_method_refuses_what_it_cannot_solve():
    A, b = conditioned(np.random.default_rng(4), 50, 5, 1e9)
    with pytest.raises(np.linalg.LinAlgError, match="use method='auto', 'qr'"):
        fl.lstsq(A, b, method="cholesky")
    for matrix in np.ones((3, 2)), np.ones((3, 5)):
        with pytest.raises(np.linalg.LinAlgError, match=r"rank deficient.*'svd'"):
            fl.lstsq(matrix, np.ones(3), method="qr")


@pytest.mark.parametrize("shape", [(600, 5), (6, 9)])
@pytest.mark.parametrize("factor", [1, 1 + 2j])
def test_drop(shape, factor):
    rng = np.random.default_rng(5)
    A, b = rng.normal(size=shape) * factor, rng.normal(size=(shape[0], 2)) * factor
    w = rng.uniform(1, 2, shape[0])
    A[1, 2], w[2], b[4, 0], b[5, 1] = np.nan, np.nan, np.inf, np.nan
    solution = fl.lstsq(A, b, weights=w, missing="drop")
    for column, gap in (0, 4), (1, 5):
        kept = np.delete(np.arange(shape[0]), [1, 2, gap])
        clean = fl.lstsq(A[kept], b[kept, column], weights=w[kept])
        assert_allclose(solution.x[:, column], clean.x, atol=1e-13)
        assert solution.rss[column] == pytest.approx(clean.rss, abs=1e-10)


@pytest.mark.parametrize("condition", [3, 1e4, 1e10])
@pytest.mark.parametrize("shape", [(60_000, 7), (1500, 260)])
def test_any_number_of_workers_gives_the_same_bits(condition, shape):
    A, b = conditioned(np.random.default_rng(6), *shape, condition, 0.1)
    first, *others = (fl.lstsq(A, b, workers=workers) for workers in (1, 2, 5))
    for other in others:
        assert_array_equal(other.x, first.x)
        assert other.rss == first.rss


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "c16"])
def test_a_tall_matrix_is_not_copied(dtype):
    A = np.random.default_rng(7).integers(-99, 99, (200_000, 10)).astype(dtype)[::2]
    tracemalloc.start()
    fl.lstsq(A, A[:, 0].real)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < A.nbytes / 4


def test_results_are_immutable_and_own_their_memory():
    A, b = conditioned(np.random.default_rng(8), 9, 3, 10, 1)
    solution, factored = fl.lstsq(A, b), fl.factor(A)
    A[:] = 0
    assert_allclose(pickle.loads(pickle.dumps(factored)).solve(b).x, solution.x)
    assert_allclose(factored.solve(b).x, solution.x)
    assert repr(factored).startswith("Factorization(shape=(9, 3), rank=3")
    for result in solution, pickle.loads(pickle.dumps(solution)):
        assert "rank=3" in repr(result)
        with pytest.raises(AttributeError):
            result.rank = 0
        with pytest.raises(ValueError, match="read-only"):
            result.x[0] = 0
