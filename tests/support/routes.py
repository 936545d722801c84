"""Every way to the same fit. A new route is one more entry of a table here.

Routes that make many fits put the problem among easy ones, which must not change its answer.
"""

from contextlib import ExitStack
from unittest import mock

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
from compiled import OK, call
from scipy import sparse

import fastlsq as fl
from fastlsq import compat
from fastlsq._sparse import fallback
from fastlsq.sklearn import LinearRegression


class NotForThisRoute(Exception):
    """Its input cannot hold these data, or it does not take these options."""


def needs(condition):
    if not condition:
        raise NotForThisRoute


def matrix(frame):
    """As one array, if one dtype holds every column as it is."""
    dtypes = set(frame.dtypes)
    if len(dtypes) == 1:
        return frame.to_numpy()
    needs(not any(dtype.kind == "M" or dtype == "f4" for dtype in dtypes))
    needs(all(column.abs().max() < 2**53 for _, column in frame.select_dtypes("i8").items()))
    return frame.to_numpy(float)


def among(values, place, count=9):
    """A stack with `values` at that place, and their rows in other orders elsewhere."""
    if values is None:
        return None
    rng = np.random.default_rng(0)
    return np.stack([values if j == place else rng.permuted(values, axis=0) for j in range(count)])


def in_stack(place):
    return lambda X, y, w, **options: fl.regress(
        among(matrix(X), place), among(y, place), weights=among(w, place), **options
    )[place]


def in_groups(X, y, w, **options):
    rows = np.arange(3 * len(y)) // 3
    keys = np.where(np.arange(len(rows)) % 3 == 1, 2**60 + 1, 2**60 + 2 * (rows % 5))
    X, w = X.iloc[rows].reset_index(drop=True), None if w is None else w[rows]
    return fl.regress_groups(X, y[rows], keys, weights=w, **options)[1]


def in_window(X, y, w, **options):
    rows = np.r_[np.arange(300) * 7 % len(y), np.arange(len(y))]
    X, w = X.iloc[rows].reset_index(drop=True), None if w is None else w[rows]
    return fl.regress_rolling(X, y[rows], len(y), min_rows=1, weights=w, **options)[-1]


def expanding(X, y, w, **options):
    try:
        return fl.regress_rolling(X, y, None, min_rows=1, weights=w, **options)[-1]
    except OverflowError:  # past the stated limit
        needs(all(1e-90 < np.abs(column).max() < 1e90 for column in (*X.to_numpy().T, y)))
        raise


def accumulated(pieces):
    def route(X, y, w, intercept, cov):
        needs(cov == "classical")
        halves = fl.Accumulator(intercept), fl.Accumulator(intercept)
        for number, rows in enumerate(np.array_split(np.arange(len(y)), pieces)):
            halves[number % 2].update(X.iloc[rows], y[rows], None if w is None else w[rows])
        halves[0].merge(halves[1])
        return halves[0].fit()

    return route


def by_dask(X, y, w, intercept, cov):
    needs(cov == "classical")
    frame = dd.from_pandas(X.assign(y=y), 3)
    return fl.regress(frame[list(X)], frame.y, weights=w, intercept=intercept)


def under_sigma(scale):
    def route(X, y, w, **options):
        kept = slice(None) if w is None else w > 0
        variances = np.ones(len(y)) if w is None else 1 / w[kept]
        fit = fl.regress(X[kept], y[kept], sigma=np.diag(variances * scale), **options)
        return Rescaled(fit, scale)

    return route


class Rescaled:
    """A fit whose weights were divided by a factor, which changes only its residual sum."""

    def __init__(self, fit, factor):
        self.fit, self.rss = fit, fit.rss * factor

    def __getattr__(self, name):
        return getattr(self.fit, name)


def as_sparse(solve, **limits):
    """With the sizes at which the dense solver takes over set to these."""

    def route(X, *given, **options):
        X = matrix(X) if hasattr(X, "columns") else X
        needs(X.dtype.kind != "M" and (not limits or X.dtype != "i8" or abs(X).max() < 2**53))
        with ExitStack() as stack:
            for name, cells in limits.items():
                stack.enter_context(mock.patch.object(fallback, name, cells))
            return solve(sparse.csr_array(X), *given, **options)

    return route


def regress(X, y, w, **options):
    return fl.regress(X, y, weights=w, **options)


# (frame, y, weights, intercept=, cov=) to one Fit
REGRESSIONS = {
    "array": lambda X, y, w, **options: regress(matrix(X), y, w, **options),
    "pandas": regress,
    "polars": lambda X, y, w, **options: regress(pl.from_pandas(X), y, w, **options),
    "second target": lambda X, y, w, **options: regress(X, np.c_[y[::-1], y], w, **options)[1],
    "first of a stack": in_stack(0),
    "last of a stack": in_stack(8),
    "group": in_groups,
    "window": in_window,
    "expanding": expanding,
    "one chunk": accumulated(1),
    "chunks": accumulated(5),
    "row by row": accumulated(36),
    "dask": by_dask,
    "sigma": under_sigma(1),
    "large sigma": under_sigma(1e6),
    "small sparse": as_sparse(regress),
    "sparse": as_sparse(regress, SMALL=-1),
    "large sparse": lambda *given, intercept, cov: as_sparse(regress, SMALL=-1, MOST_DENSE=-1)(
        *given, intercept=intercept, cov=needs(cov == "classical") or cov
    ),
}


def lstsq(A, b, w, **options):
    solution = fl.lstsq(A, b, weights=w, **options)
    return solution.x, solution.rss, solution.rank


def last_of(solution):
    return solution.x[-1], solution.rss[-1], solution.rank[-1]


def by_factor(A, b, w):
    solution = fl.factor(A, weights=w).solve(b)
    return solution.x, solution.rss, solution.rank


def by_many_targets(A, b, w):
    x, rss, rank = lstsq(A, np.outer(b, np.ones(7)), w)
    return x[:, 3], rss[3], rank


def by_complex(solve):
    def route(A, b, w):
        x, rss, rank = solve(A * 1j, b * 1j, w)
        return x.real, rss, rank

    return route


def by_dask_arrays(A, b, w):
    return lstsq(da.from_array(A, 10), da.from_array(b, 15), w)


def by_c(A, b, w, count=0):
    needs(A.dtype == float)
    (m, n), A, b = A.shape, np.ascontiguousarray(A), np.ascontiguousarray(b, float)
    x, rss, rank = np.empty((9, n)), np.empty(9), np.empty(9, np.intp)
    w = None if w is None else np.tile(w.astype(float), 9)
    if count:
        work = np.empty(call("lstsq_stack_workspace", m, n))
        given = "lstsq_stack", count, m, n, A, 0, n, 1, b, 0, 1
    else:
        work = np.empty(call("lstsq_workspace", m, n, 1))
        given = "lstsq", m, n, 1, A, n, 1, b, 1, 0
    assert call(*given, w, 0.0, x, rss, rank, work, len(work)) == OK
    return x[0], rss[0], rank[0]


def by_compat(A, b, w):
    needs(w is None)
    x, rss, rank, _ = compat.lstsq(A, b)
    return x, rss[0] if len(rss) else None, rank


def by_pinv(A, b, w):
    needs(w is None and A.dtype == float)
    return fl.pinv(A) @ b, None, None


def by_sklearn(A, b, w):
    needs(A.dtype == float)
    model = LinearRegression(fit_intercept=False).fit(A, b, w)
    return model.coef_, None, model.rank_


# (A, b, weights) to (x, rss, rank), with None for what a route does not report
SOLVERS = {
    "auto": lstsq,
    "svd": lambda *given: lstsq(*given, method="svd"),
    "sketch": lambda *given: lstsq(*given, method="sketch"),
    "frame": lambda A, b, w: lstsq(pd.DataFrame(A), b, w),
    "many targets": by_many_targets,
    "stack": lambda A, b, w: last_of(fl.lstsq(among(A, 8), among(b, 8), weights=among(w, 8))),
    "factor": by_factor,
    "complex": by_complex(lstsq),
    "dask": by_dask_arrays,
    "complex dask": by_complex(by_dask_arrays),
    "sparse": as_sparse(lstsq, SMALL=-1),
    "large sparse": as_sparse(lstsq, SMALL=-1, MOST_DENSE=-1),
    "C": by_c,
    "C stack": lambda *given: by_c(*given, count=9),
    "compat": by_compat,
    "pinv": by_pinv,
    "sklearn": by_sklearn,
}

# (x, y, weights, degree) to one PolynomialFit
POLYNOMIALS = {
    "one": lambda x, y, w, degree: fl.polyfit(x, y, degree, weights=w),
    "stack": lambda x, y, w, d: fl.polyfit(among(x, 4), among(y, 4), d, weights=among(w, 4))[4],
    "sigma": lambda x, y, w, d: fl.polyfit(
        x, y, d, sigma=np.diag(np.ones(len(y)) if w is None else needs(w.all()) or 1 / w)
    ),
}


def smooth_by_c(x, y, w):
    needs(x.dtype == float)
    values, work = np.empty(len(x)), np.empty(call("local_fit_workspace", len(x), len(x)))
    w = None if w is None else w.astype(float)
    given = len(x), x, 1, y, 1, w, 1, 1, 0.0, 0.5, len(x), x, 1, values, work, len(work)
    assert call("local_fit", *given) == OK
    return values


def smooth_by_compat(x, y, w):
    needs(w is None and x.dtype == float)
    return compat.lowess(y, x, 0.5, 0, return_sorted=False)


def local_lines(x, y, w):
    return fl.lowess(x, y, span=0.5, iterations=0, weights=w)


# (x, y, weights) to the fitted values of local lines, under the tricube at a span of 1/2
SMOOTHERS = {
    "fitted": lambda *given: local_lines(*given).fitted,
    "predict": lambda x, y, w: local_lines(x, y, w).predict(x),
    "beside a constant": lambda x, y, w: local_lines(pd.DataFrame({0: x, 1: 0.1}), y, w).fitted,
    "C": smooth_by_c,
    "compat": smooth_by_compat,
}
