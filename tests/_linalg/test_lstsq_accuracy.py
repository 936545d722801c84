"""The accuracy promise, against exact arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import conditioned, exact_solve, gels, relative_error

import fastlsq as fl

CONDITIONS = [1, 5, 15, 40, 1e3, 1e5, 3e6, 1e8, 1e11, 1e14]


def solvers(condition):
    """Every route to x. Six right-hand sides take refinement in working precision."""
    methods = ["auto", "qr", "svd"] + ["cholesky"] * (condition <= 1e5)
    for method in methods:
        yield lambda A, b, w, method=method: fl.lstsq(A, b, weights=w, method=method).x
        yield lambda A, b, w, method=method: fl.lstsq(
            A, np.outer(b, np.ones(6)), weights=w, method=method
        ).x[:, 3]
    yield lambda A, b, w: fl.factor(A, weights=w).solve(b).x
    yield lambda A, b, w: fl.factor(A, weights=w).solve(np.outer(b, np.ones(6))).x[:, 3]


@pytest.mark.parametrize("uneven", ["nothing", "units", "weights"])
@pytest.mark.parametrize("residual", [0, 1e-8, 1e-3, 1])
@pytest.mark.parametrize("condition", CONDITIONS)
def test_promise(condition, residual, uneven):
    rng = np.random.default_rng([CONDITIONS.index(condition), int(residual * 1e8), len(uneven)])
    ours, lapack = [], []
    for _ in range(4):
        A, b = conditioned(rng, 30, 5, condition, residual)
        weights = None
        if uneven == "units":
            A *= 10.0 ** rng.uniform(-12, 12, 5)
        if uneven == "weights":
            weights = 10.0 ** rng.uniform(-20, 20, 30)
            A, b = A / np.sqrt(weights)[:, None], b / np.sqrt(weights)
        exact, _ = exact_solve(A, b, weights)
        lapack.append(relative_error(gels(A, b, weights), exact))
        ours.append([relative_error(solve(A, b, weights), exact) for solve in solvers(condition)])
    assert np.max(ours) <= max(1e-13, 10 * max(lapack))


@pytest.mark.parametrize("condition", [1e2, 1e5, 1e9, 1e12])
@pytest.mark.parametrize("residual", [0, 1])
def test_one_right_hand_side_reaches_full_precision(condition, residual):
    A, b = conditioned(np.random.default_rng(1), 300, 6, condition, residual)
    exact, rss = exact_solve(A, b)
    solution = fl.lstsq(A, b)
    assert relative_error(solution.x, exact) < 1e-13
    assert solution.rss == pytest.approx(rss, rel=1e-9, abs=1e-31 * (b @ b))
    assert condition / 10 < solution.cond < condition * 10


@pytest.mark.parametrize("spread", [8, 16, 30, 100])
@pytest.mark.parametrize("seed", range(4))
def test_stiff_weights_keep_the_light_rows(spread, seed):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(300, 4)), rng.normal(size=300)
    weights = np.ones(300)
    weights[[7, 280]] = 10.0**spread, 10.0 ** (2 * spread)
    exact, rss = exact_solve(A, b, weights)
    for solution in fl.lstsq(A, b, weights=weights), fl.factor(A, weights=weights).solve(b):
        assert solution.rank == 4
        assert relative_error(solution.x, exact) < 1e-12
        assert solution.rss == pytest.approx(rss, rel=1e-9)


@pytest.mark.parametrize("noise", [1, 1e-3, 1e-4, 1e-6, 1e-10, 1e-14])
@pytest.mark.parametrize("ridge", [0, 1e-9, 3])
@pytest.mark.parametrize("method", ["auto", "qr"])
def test_rss_does_not_cancel(noise, ridge, method):
    rng = np.random.default_rng(2)
    A = rng.normal(size=(40, 3))
    b = A @ [1, 2, 3] + noise * rng.normal(size=40)
    exact, rss = exact_solve(A, b, ridge=ridge)
    solution = fl.lstsq(A, b, ridge=ridge, method=method)
    assert_allclose(solution.x, exact, rtol=1e-13)
    # The residuals cannot be known better than the rounding of b.
    assert solution.rss == pytest.approx(rss, rel=1e-10, abs=1e-14 * np.sqrt(rss * (b @ b)))


@pytest.mark.parametrize("seed", range(40))
def test_minimum_norm_in_the_callers_units(seed):
    rng = np.random.default_rng(seed)
    m, rank, n = rng.integers(3, 14), rng.integers(1, 5), rng.integers(5, 9)
    mixing = rng.integers(-2, 3, (rank, n)) * (rng.random((rank, n)) < 0.5)
    mixing[0, 0] = 1
    A = rng.integers(-9, 10, (m, rank)) @ mixing * 2.0 ** rng.integers(-40, 40, n)
    b = rng.normal(size=m)
    exact, rss = exact_solve(A, b)
    for solution in fl.lstsq(A, b), fl.lstsq(A, b, method="svd"), fl.factor(A).solve(b):
        assert relative_error(solution.x, exact) < 1e-12
        assert solution.rss == pytest.approx(rss, abs=1e-13)
        assert np.sum((A @ solution.x - b) ** 2) == pytest.approx(rss, abs=1e-11)
    assert relative_error(fl.pinv(A) @ b, exact) < 1e-11


@pytest.mark.parametrize("condition", [1, 30, 1e3, 1e5, 1e8, 1e12])
@pytest.mark.parametrize("ridge", [0, 1e-20, 1e-3])
@pytest.mark.parametrize("units", [0, 8])
def test_wide(condition, ridge, units):
    rng = np.random.default_rng(3)
    ours, lapack = [], []
    for _ in range(4):
        A, b = conditioned(rng, 4, 8, condition)
        exact, _ = exact_solve(A, b)
        lapack.append(relative_error(gels(A, b), exact))
        A *= 10.0 ** rng.uniform(-units, units, 8)
        exact, _ = exact_solve(A, b, ridge=ridge)
        for method in "auto", "qr", "svd":
            ours.append(relative_error(fl.lstsq(A, b, ridge=ridge, method=method).x, exact))
        ours.append(relative_error(fl.factor(A, ridge=ridge).solve(b).x, exact))
    assert max(ours) <= max(1e-13, 10 * max(lapack))


@pytest.mark.parametrize("rows", [30, 3_000, 1_200_000])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rank_does_not_depend_on_the_rows(rows, dtype):
    rng = np.random.default_rng(4)
    a = rng.normal(size=(rows, 2)).astype(dtype)
    dummies = np.eye(3, dtype=dtype)[np.arange(rows) % 3]
    A = np.column_stack([a, a.sum(axis=1), np.full(rows, 0.1, dtype), dummies])
    assert fl.lstsq(A, a[:, 0]).rank == 5
    A[:, 2] += 300 * np.finfo(dtype).eps * rng.normal(size=rows)
    assert fl.lstsq(A, a[:, 0]).rank == 6


@pytest.mark.parametrize("a_scale", [1e-300, 1e-160, 1, 1e160, 1e300])
@pytest.mark.parametrize("w_scale", [1e-300, 1, 1e300])
@pytest.mark.parametrize("shape", [(30, 4), (4, 7)])
def test_extreme_scales(a_scale, w_scale, shape):
    rng = np.random.default_rng(5)
    A, b, w = rng.normal(size=shape), rng.normal(size=shape[0]), rng.uniform(1, 2, shape[0])
    x = fl.lstsq(A, b, weights=w).x
    for b_scale in a_scale, 1:
        scaled = fl.lstsq(A * a_scale, b * b_scale, weights=w * w_scale)
        later = fl.factor(A * a_scale, weights=w * w_scale).solve(b * b_scale)
        for solution in scaled, later:
            assert_allclose(solution.x * (a_scale / b_scale), x, rtol=1e-11)
    assert_allclose(fl.pinv(A * a_scale) * a_scale, np.linalg.pinv(A), atol=1e-13)


def test_a_solution_beyond_float64_is_an_error():
    with pytest.raises(OverflowError, match="too large"):
        fl.lstsq([[1e-300], [2e-300]], [1e300, 2e300])


@pytest.mark.parametrize("weight", [1e12, 1e20, 1e26])
@pytest.mark.parametrize("order", [1, -1])
def test_wide_with_uneven_rows(weight, order):
    A, b, w = np.array([[1.0, 2, 3], [4, 5, 7]]), np.array([1.0, 2]), np.array([1, weight])[::order]
    exact = exact_solve(A, b)[0]
    routes = [fl.lstsq(A, b, weights=w, method="qr").x, fl.factor(A, weights=w).solve(b).x]
    routes.append(fl.pinv(A * np.sqrt(w)[:, None]) @ (b * np.sqrt(w)))
    for x in routes:
        assert relative_error(x, exact) < 1e-13


def test_a_float32_solution_beyond_float32_is_an_error():
    A, b = np.float32([[1e-30], [2e-30]]), np.float32([1e30, 2e30])
    for matrix in A, A[None]:
        with pytest.raises(OverflowError, match="float32"):
            fl.lstsq(matrix, b)


@pytest.mark.parametrize("condition", [1e12, 3e13])
def test_factored_wide_ridge_keeps_nearly_parallel_columns_apart(condition):
    rng = np.random.default_rng(6)
    ours, lapack, ridge = [], [], 1e-22
    for _ in range(8):
        A, b = conditioned(rng, 2, 4, condition)
        exact, _ = exact_solve(A, b, ridge=ridge)
        stacked = np.vstack([A, np.sqrt(ridge) * np.eye(4)])
        lapack.append(relative_error(gels(stacked, np.r_[b, np.zeros(4)]), exact))
        ours.append(relative_error(fl.factor(A, ridge=ridge).solve(b).x, exact))
    assert max(ours) <= 10 * max(lapack)


@pytest.mark.parametrize("rows", [2, 3])
def test_exact_dependencies_in_float32_keep_their_small_terms(rows):
    A, b = np.float32([[1, 0, 1], [0, 1, 1e-5], [0, 0, 0]])[:rows], np.eye(rows)[1]
    exact, _ = exact_solve(A.astype(float), b)
    for solution in fl.lstsq(A, b), fl.lstsq(A, b, method="svd"), fl.factor(A).solve(b):
        assert relative_error(solution.x, exact) < 1e-13


@pytest.mark.parametrize("ridge", [0, 0.5])
@pytest.mark.parametrize("outlier", [1e4, 1e8, 1e14, 1e17, 1e30, 1e100])
def test_one_huge_entry_in_a_wide_matrix_keeps_its_row_fitted(outlier, ridge):
    rng = np.random.default_rng(0)
    for row in range(8):
        A, b = rng.integers(-9, 10, (8, 9)) * 1.0, rng.integers(-9, 10, 8) * 1.0
        A[row, 0] = outlier
        exact = exact_solve(A, b, ridge=ridge)[0]
        assert_allclose(A @ fl.lstsq(A, b, ridge=ridge).x, A @ exact, atol=1e-11)


@pytest.mark.parametrize("heavy", [1e250, 1e300])
def test_weights_at_the_end_of_the_range_keep_the_rank(heavy):
    solution = fl.lstsq([[6, -3], [-8, 1e-160]], [1, 8], weights=[heavy, 1])
    assert solution.rank == 2
    assert_allclose(solution.x, [-1, -7 / 3], rtol=1e-14)
