"""Seeded random calls to every entry point: each gives a right answer or a clear error.

FASTLSQ_CALLS sets how many; the default is a quick share.
"""

import os
import warnings

import numpy as np
import pytest
from local_reference import brute_force
from numpy.testing import assert_allclose
from scipy import sparse

import fastlsq as fl
from fastlsq import compat

CALLS = int(os.environ.get("FASTLSQ_CALLS", 6000))
EXTREMES = [0, -0.0, 1e-320, 1e-200, 1e-160, 1e17, 1e160, -1e200, 1.7e308, np.nan, np.inf]


def disguise(rng, values):
    """The same numbers in another layout and, where they fit, another dtype."""
    if np.all((np.abs(values) < 100) & (values == np.round(values))):
        values = values.astype(rng.choice(["f4", "f8", ">f8", "i8", "i4", "i2"]))
    layout = rng.integers(4)
    if layout == 1:
        return np.asfortranarray(values)
    if layout == 2:
        return np.flip(np.flip(values).copy())
    return np.repeat(values, 2, axis=0)[::2] if layout == 3 else values


class Problem:
    """Small integers, so that ranks are exact and NumPy is a fair reference. Some are spoilt."""

    def __init__(self, rng):
        self.rng = rng
        m, n = rng.choice([1, 2, 3, 7, 8, 9, 33, 270]), rng.choice([1, 2, 3, 5, 9, 18])
        self.A = rng.integers(-9, 10, (m, n)).astype(float)
        for _ in range(rng.integers(3) * (rng.random() < 0.3)):
            self.A[:, rng.integers(n)] = self.A[:, rng.integers(n)] * rng.integers(
                3
            ) + rng.integers(2)
        self.b = rng.integers(-9, 10, m).astype(float)
        self.w = rng.integers(0, 4, m).astype(float)
        self.w[-1] = 1
        self.ridge = rng.choice([0, 0, 0.5])
        self.spoilt = rng.random() < 0.3
        if self.spoilt:
            for values in rng.choice([0, 1, 2], 2):
                values = (self.A, self.b, self.w)[values]
                values.flat[rng.integers(values.size, size=rng.integers(1, 4))] = rng.choice(
                    EXTREMES
                )
        self.X, self.y = disguise(rng, self.A), disguise(rng, self.b)
        self.options = {"weights": disguise(rng, self.w), "ridge": self.ridge}

    def expected(self, intercept, rows=slice(None)):
        A, b, w = self.A[rows], self.b[rows], self.w[rows]
        centre, level = (w @ A / w.sum(), w @ b / w.sum()) if intercept else (0 * A[0], 0)
        matrix = np.vstack(
            [(A - centre) * np.sqrt(w)[:, None], self.ridge**0.5 * np.eye(A.shape[1])]
        )
        u, s, vt = np.linalg.svd(matrix, full_matrices=False)
        kept = s > 1e-9
        x = vt[kept].T @ ((u[: len(b), kept].T @ ((b - level) * np.sqrt(w))) / s[kept])
        return np.r_[level - centre @ x, x] if intercept else x


def by_lstsq(p):
    method = p.rng.choice(["auto", "svd", "sketch"])
    return fl.lstsq(p.X, p.y, method=str(method), **p.options).x, lambda: p.expected(False)


def by_factor(p):
    return fl.factor(p.X, **p.options).solve(p.y).x, lambda: p.expected(False)


def by_pinv(p):
    matrix = p.X if p.rng.random() < 0.5 else np.stack([p.X] * 3)
    return fl.pinv(matrix).reshape(-1, *p.A.T.shape)[-1], lambda: np.linalg.pinv(p.A, 1e-10)


def by_stack(p):
    return fl.lstsq(np.stack([p.X] * 9), p.y, **p.options).x[8], lambda: p.expected(False)


def by_sparse(p):
    return fl.lstsq(sparse.csr_array(p.A), p.y, **p.options).x, lambda: p.expected(False)


def by_regress(p):
    intercept, cov = bool(p.rng.integers(2)), str(p.rng.choice(["classical", "hc2"]))
    fit = fl.regress(p.X, p.y, intercept=intercept, cov=cov, **p.options)
    fit.summary()
    return fit.coef, lambda: p.expected(intercept)


def by_polyfit(p):
    p.A = p.A[:, :1] ** np.arange(1, p.rng.integers(2, 4))
    return fl.polyfit(p.X[:, 0], p.y, p.A.shape[1], **p.options).coef, lambda: p.expected(True)


def by_groups(p):
    keys = np.r_[p.rng.integers(3, size=len(p.b) - 1), 2]
    return fl.regress_groups(p.X, p.y, keys, **p.options).coef[-1], lambda: p.expected(
        True, keys == 2
    )


def by_rolling(p):
    window = int(p.rng.choice([1, 5, 40, 265]))
    fit = fl.regress_rolling(p.X, p.y, window, min_rows=1, **p.options)
    return fit.coef[-1], lambda: p.expected(True, slice(-window, None))


def by_accumulator(p):
    accumulator, cut = fl.Accumulator(), p.rng.integers(len(p.b))
    for rows in slice(cut), slice(cut, None):
        accumulator.update(p.X[rows], p.y[rows], p.w[rows])
    return accumulator.fit(p.ridge).coef, lambda: p.expected(True)


def by_compat(p):
    return compat.lstsq(p.X, p.y)[0], lambda: np.linalg.pinv(p.A, 1e-10) @ p.b


def by_local(p):
    options = {
        "kernel": str(p.rng.choice(["gaussian", "tricube"])),
        "degree": int(p.rng.integers(3)),
    }
    options |= {"bandwidth": 25.0} if p.rng.random() < 0.5 else {"span": 1.0}
    if p.spoilt:
        x = p.X[:, :2].squeeze(axis=1 if p.A.shape[1] == 1 else ())
        return fl.local_regression(x, p.y, iterations=2, weights=p.w, **options).fitted, None
    x = p.X[:, 0] + np.arange(len(p.b)) / 512
    found = fl.local_regression(x, p.y, **options).fitted[:2]
    return found, lambda: brute_force(x, p.b, x[:2], **options)[0] if len(x) > 1 else p.b


ROUTES = [value for name, value in dict(globals()).items() if name.startswith("by_")]


@pytest.mark.parametrize("route", ROUTES)
def test_a_right_answer_or_a_clear_error(route, capfd):
    for seed in range(CALLS // len(ROUTES)):
        problem = Problem(np.random.default_rng([seed, len(route.__name__)]))
        with warnings.catch_warnings(), np.errstate(all="ignore" if problem.spoilt else "warn"):
            warnings.simplefilter("ignore", fl.RankWarning)
            try:
                found, expected = route(problem)
            except (ValueError, OverflowError) as error:
                assert problem.spoilt, seed
                causes = "NaN", "infinity", "negative", "no rows", "rescale", "uneven"
                assert any(cause in str(error) for cause in causes), seed
                continue
        if not problem.spoilt:
            tolerance = 1e-4 if found.dtype == np.float32 or problem.X.dtype == "f4" else 1e-9
            reference = expected()
            size = max(np.abs(reference).max(), 1)
            assert_allclose(found, reference, atol=tolerance * size, err_msg=str(seed))
        elif problem.w[-1] > 0:
            assert np.isfinite(found).all(), seed
    assert capfd.readouterr() == ("", "")
