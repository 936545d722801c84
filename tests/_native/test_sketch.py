"""The randomized solver."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import conditioned, gels, relative_error

import fastlsq as fl


def backward_error(A, b, x):
    """Karlson and Waldén's estimate, which is within a factor sqrt(2), over |A|."""
    residual = np.float64(np.longdouble(b) - np.longdouble(A) @ x)
    u, values, _ = np.linalg.svd(A, full_matrices=False)
    damped = values / np.sqrt(values**2 + (residual @ residual) / (x @ x))
    return np.linalg.norm(damped * (u.T @ residual)) / (np.linalg.norm(x) * values[0])


@pytest.mark.parametrize("condition", [1, 1e4, 1e8, 1e12])
@pytest.mark.parametrize("residual", [0, 1e-8, 1e-3, 1])
def test_backward_stable(condition, residual):
    rng = np.random.default_rng(0)
    ours, lapack = [], []
    for _ in range(3):
        A, b = conditioned(rng, 2000, 30, condition, residual)
        solution, exact = fl.lstsq(A, b, method="sketch"), fl.lstsq(A, b).x
        assert solution.method == "sketch"
        assert backward_error(A, b, solution.x) < 2e-15
        ours.append(relative_error(solution.x, exact))
        lapack.append(relative_error(gels(A, b), exact))
    assert max(ours) <= max(1e-13, 10 * max(lapack))


@pytest.mark.parametrize(
    "kind",
    ["deficient", "leverage", "gaps", "ridge", "huge", "frame", "complex", "wide", "float32"],
)
def test_agrees_with_the_ladder(kind):
    rng = np.random.default_rng(1)
    A, b, options = rng.normal(size=(3000, 37)), rng.normal(size=(3000, 2)), {}
    if kind == "deficient":
        A[:, 5], A[:, 9] = A[:, 0] - 1024 * A[:, 1], 0
    elif kind == "leverage":
        A = 1e-9 * A + np.eye(3000, 37)
    elif kind == "gaps":
        A[3, 30], options = np.nan, {"missing": "drop", "weights": np.arange(3000) % 3}
    elif kind == "ridge":
        options = {"ridge": 500}
    elif kind == "huge":
        A *= 1e200
    elif kind == "frame":
        A = pd.DataFrame(A).astype({3: "float32", 20: "int64"})
    elif kind == "complex":
        A = A + 1j * rng.normal(size=A.shape)
    elif kind == "wide":
        A, b = A[:9], b[:9]
    else:
        A = np.float32(A)
        A[:, 2] = A[:, 0] + A[:, 1]
    solution, plain = fl.lstsq(A, b, method="sketch", **options), fl.lstsq(A, b, **options)
    tolerance = 1e-5 if kind == "float32" else 1e-12
    assert_allclose(solution.x, plain.x, atol=tolerance * np.abs(plain.x).max())
    assert_allclose(solution.rss, plain.rss, rtol=100 * tolerance, atol=1e-20)
    assert solution.rank == plain.rank


def test_a_call_repeats_exactly():
    A, b = conditioned(np.random.default_rng(2), 40_000, 20, 1e6, 1)
    first, second = (fl.lstsq(A, b, method="sketch", workers=workers).x for workers in (1, 3))
    assert_array_equal(first, second)


@pytest.mark.parametrize("seed", range(20))
def test_the_approximate_answer_keeps_its_bound(seed):
    rng = np.random.default_rng(seed)
    A, b = conditioned(rng, 1500, rng.integers(1, 200), 1e6, 0.3)
    if seed % 2:
        A[: A.shape[1]] += 1e3 * np.eye(A.shape[1])
    solution = fl.lstsq(A, b, method="sketch_only")
    assert solution.method == "sketch_only"
    assert solution.rss == pytest.approx(np.sum((A @ solution.x - b) ** 2))
    assert 1 < np.sqrt(solution.rss / fl.lstsq(A, b).rss) < 1.5


def test_auto_sketches_a_large_ill_conditioned_problem():
    rng = np.random.default_rng(3)
    A, x = rng.normal(size=(30_000, 750)), rng.normal(size=750)
    assert fl.lstsq(A, A @ x).method == "cholesky"
    A[:, 0] = A[:, 1] + 1e-8 * A[:, 0]
    solution = fl.lstsq(A, A @ x)
    assert solution.method == "sketch"
    assert relative_error(solution.x, x) < 1e-7


def test_bad_values_are_named():
    A = np.ones((500, 3))
    A[77, 1] = np.nan
    with pytest.raises(ValueError, match="A has NaN or null in row 77"):
        fl.lstsq(A, A[:, 0], method="sketch")
