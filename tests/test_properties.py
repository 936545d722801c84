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

    def check(self, found, intercept=False, rows=slice(None)):
        if not self.spoilt:
            return self.check_close(found, self.expected(intercept, rows))
        A, b, w = self.A[rows], self.b[rows], self.w[rows]
        if w.any():
            self.check_optimal(found, A, b, w, self.ridge, intercept)
        else:
            assert np.isnan(found).all() or not found.any()

    def tolerance(self, found):
        return 1e-4 if found.dtype == np.float32 or self.X.dtype == "f4" else 1e-9

    def check_close(self, found, expected):
        size = max(np.abs(expected).max(), 1)
        assert_allclose(found, expected, atol=self.tolerance(found) * size)

    def check_optimal(self, found, A, b, w, ridge=0, intercept=False):
        """Extreme values have no fair reference, so ask for what any minimiser must have.

        The gradient vanishes, up to rounding in each column, and the fit is no worse than none.
        Extended precision has the range to square anything.
        """
        A, b, w = (np.asarray(each[w != 0], np.longdouble) for each in (A, b, w))
        assert all(np.isfinite(each).all() for each in (A, b, w, found))
        penalty = np.sqrt(ridge) * np.eye(A.shape[1])
        if intercept:
            A, penalty = np.c_[np.ones(len(A)), A], np.c_[0 * penalty[0], penalty]
        A, b = np.r_[A * np.sqrt(w)[:, None], penalty], np.r_[b * np.sqrt(w), 0 * penalty[:, 0]]
        lengths, residual = np.linalg.norm(A, axis=0), b - A @ found
        slack = self.tolerance(found) * (np.linalg.norm(b) + lengths @ np.abs(found))
        slack += lengths.sum() * np.finfo(found.dtype).tiny
        assert (np.abs(residual @ A) <= lengths * slack).all()
        assert np.linalg.norm(residual) <= np.linalg.norm(b) + slack


def by_lstsq(p):
    method = p.rng.choice(["auto", "svd", "sketch"])
    p.check(fl.lstsq(p.X, p.y, method=str(method), **p.options).x)


def by_factor(p):
    p.check(fl.factor(p.X, **p.options).solve(p.y).x)


def by_pinv(p):
    matrix = p.X if p.rng.random() < 0.5 else np.stack([p.X] * 3)
    found = fl.pinv(matrix).reshape(-1, *p.A.T.shape)[-1]
    if p.spoilt:
        p.check_optimal(found[:, 0], p.A, np.eye(len(p.A))[0], np.ones(len(p.A)))
    else:
        p.check_close(found, np.linalg.pinv(p.A, 1e-10))


def by_stack(p):
    p.check(fl.lstsq(np.stack([p.X] * 9), p.y, **p.options).x[8])


def by_sparse(p):
    p.check(fl.lstsq(sparse.csr_array(p.A), p.y, **p.options).x)


def by_regress(p):
    intercept, cov = bool(p.rng.integers(2)), str(p.rng.choice(["classical", "hc2"]))
    fit = fl.regress(p.X, p.y, intercept=intercept, cov=cov, **p.options)
    fit.summary()
    p.check(fit.coef, intercept)


def by_polyfit(p):
    p.A = p.A[:, :1].astype(np.longdouble if p.spoilt else float) ** np.arange(
        1, p.rng.integers(2, 4)
    )
    p.check(fl.polyfit(p.X[:, 0], p.y, p.A.shape[1], **p.options).coef, intercept=True)


def by_groups(p):
    keys = np.r_[p.rng.integers(3, size=len(p.b) - 1), 2]
    fit = fl.regress_groups(p.X, p.y, keys, **p.options)
    p.check(fit.coef[-1], intercept=True, rows=keys == 2)


def by_rolling(p):
    window = int(p.rng.choice([1, 5, 40, 265]))
    fit = fl.regress_rolling(p.X, p.y, window, min_rows=1, **p.options)
    p.check(fit.coef[-1], intercept=True, rows=slice(-window, None))


def by_accumulator(p):
    accumulator, cut = fl.Accumulator(), p.rng.integers(len(p.b))
    for rows in slice(cut), slice(cut, None):
        accumulator.update(p.X[rows], p.y[rows], p.w[rows])
    p.check(accumulator.fit(p.ridge).coef, intercept=True)


def by_compat(p):
    found = compat.lstsq(p.X, p.y)[0]
    if p.spoilt:
        p.check_optimal(found, p.A, p.b, np.ones(len(p.A)))
    else:
        p.check_close(found, np.linalg.pinv(p.A, 1e-10) @ p.b)


def by_local(p):
    options = {
        "kernel": str(p.rng.choice(["gaussian", "tricube"])),
        "degree": int(p.rng.integers(3)),
    }
    options |= {"bandwidth": 25.0} if p.rng.random() < 0.5 else {"span": 1.0}
    if p.spoilt:
        x = p.X[:, :2].squeeze(axis=1 if p.A.shape[1] == 1 else ())
        fit = fl.local_regression(x, p.y, iterations=2, weights=p.w, **options)
        found, y = fit.fitted[p.w > 0], p.b[p.w > 0]
        assert all(np.isfinite(each).all() for each in (x[p.w > 0], y, p.w, found))
        if options["degree"] == 0:  # a weighted mean
            slack = 1e-9 * np.abs(y).max() + 1e-300
            assert y.min() - slack <= found.min() and found.max() <= y.max() + slack
        return
    x = p.X[:, 0] + np.arange(len(p.b)) / 512
    found = fl.local_regression(x, p.y, **options).fitted[:2]
    p.check_close(found, brute_force(x, p.b, x[:2], **options)[0] if len(x) > 1 else p.b)


ROUTES = [value for name, value in dict(globals()).items() if name.startswith("by_")]


@pytest.mark.parametrize("route", ROUTES)
def test_a_right_answer_or_a_clear_error(route, capfd):
    for seed in range(CALLS // len(ROUTES)):
        problem = Problem(np.random.default_rng([seed, len(route.__name__)]))
        with warnings.catch_warnings(), np.errstate(all="ignore" if problem.spoilt else "warn"):
            warnings.simplefilter("ignore", fl.RankWarning)
            try:
                route(problem)
            except (ValueError, OverflowError) as error:
                assert problem.spoilt, seed
                causes = "NaN", "infinity", "negative", "no rows", "rescale", "uneven"
                assert any(cause in str(error) for cause in causes), seed
            except AssertionError as error:
                error.add_note(f"seed {seed}")
                raise
    assert capfd.readouterr() == ("", "")
