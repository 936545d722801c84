"""`local_regression`, `lowess` and `loess`."""

import math
from typing import Any, Literal

import numpy as np

from fastlsq._entry.call import check_options
from fastlsq._entry.local import KERNELS
from fastlsq._faults import explain_bad_value
from fastlsq._intake import Missing, Points, check_rows, take, take_row_weights
from fastlsq._local.bandwidth import cross_validate
from fastlsq._local.result import LocalFit, group_series, origin_of
from fastlsq._local.smoother import Rule, safe_unit
from fastlsq._numbers import Array
from fastlsq._options import positive_number, whole_number
from fastlsq._stored import freeze

Kernel = Literal["gaussian", "tricube", "epanechnikov", "bisquare"]

# Each worker keeps 256 bytes per squared term: 64 MB at this many.
MAX_TERMS = 500


def local_regression(
    x: Any,
    y: Any,
    *,
    bandwidth: Any = None,
    span: float | None = None,
    kernel: Kernel = "gaussian",
    degree: int = 1,
    iterations: int = 0,
    weights: Any = None,
    missing: Missing = "raise",
    workers: int | None = None,
) -> LocalFit:
    """Fit a polynomial around each point, weighing the rows by their distance from it.

    Every value is the exact weighted fit at that point. With one predictor the time is linear in
    the rows and the queries, after sorting.

    Parameters
    ----------
    x : (n,) or (n, d) array_like or data frame
        Dates count as seconds since 1970.
    y : (n,) or (n, k) array_like
        One series, or one in each column.
    bandwidth : float, duration or (d,) array_like, optional
        The Gaussian's standard deviation, or where another kernel reaches zero.
    span : float, optional
        Instead, each query's bandwidth is the distance that holds this share of the rows. With
        neither, leave-one-out cross-validation chooses the bandwidth, and a window in a gap or
        beyond the data is widened until its value is no noisier than one row.
    kernel : {"gaussian", "tricube", "epanechnikov", "bisquare"}
        The weight on a squared residual.
    degree : {0, 1, 2}
        A window too poor for it keeps the terms that it supports.
    iterations : int
        The number of robust refits.
    weights : (n,) array_like, optional
        Multiply the kernel's weights. Zero removes a row.
    missing : {"raise", "drop"}
    workers : int, optional
        As in `lstsq`.

    Returns
    -------
    LocalFit

    Examples
    --------
    >>> x = np.linspace(0, 3, 301)
    >>> fit = fl.local_regression(x, np.sin(x), bandwidth=0.05, degree=2)
    >>> print(f"{fit.predict(1.0):.4f} {fit.derivative(1.0):.2f}")
    0.8415 0.54
    """
    rule = Rule(kernel, degree, iterations, span, bandwidth, None)
    return _fit(x, y, rule, False, weights, missing, workers)


def lowess(
    x: Any,
    y: Any,
    *,
    span: float = 2 / 3,
    iterations: int = 3,
    weights: Any = None,
    missing: Missing = "raise",
    workers: int | None = None,
) -> LocalFit:
    """Cleveland's robust smoother: local lines under the tricube kernel.

    Parameters
    ----------
    x, y, span, iterations, weights, missing, workers
        As in `local_regression`.

    Returns
    -------
    LocalFit

    Examples
    --------
    >>> x = np.arange(20.0)
    >>> y = np.where(x == 7, 100, 2 * x)
    >>> print(round(fl.lowess(x, y).fitted[7], 6))
    14.0
    """
    rule = Rule("tricube", 1, iterations, positive_number(span, "span"), None, None)
    return _fit(x, y, rule, False, weights, missing, workers)


def loess(
    x: Any,
    y: Any,
    *,
    span: float = 0.75,
    degree: int = 2,
    iterations: int = 0,
    weights: Any = None,
    missing: Missing = "raise",
    workers: int | None = None,
) -> LocalFit:
    """Local quadratics under the tricube kernel, like R's ``loess(surface="direct")``.

    Several predictors are each divided by their 10% trimmed standard deviation.

    Parameters
    ----------
    x, y, span, degree, iterations, weights, missing, workers
        As in `local_regression`.

    Returns
    -------
    LocalFit

    Examples
    --------
    >>> x = np.random.default_rng(0).uniform(size=(200, 2))
    >>> print(round(fl.loess(x, x[:, 0] * x[:, 1]).predict([0.5, 0.4]), 6))
    0.2
    """
    rule = Rule("tricube", degree, iterations, positive_number(span, "span"), None, None)
    return _fit(x, y, rule, True, weights, missing, workers)


def _checked(rule: Rule, dimensions: int) -> Rule:
    if rule.kernel not in KERNELS:
        raise ValueError(f"kernel must be one of {KERNELS}; got {rule.kernel!r}")
    degree = whole_number(rule.degree, "degree", 0, 2)
    terms = math.comb(dimensions + degree, degree)
    if terms > MAX_TERMS:
        raise ValueError(
            f"degree {degree} in {dimensions} predictors has {terms} terms; "
            f"the limit is {MAX_TERMS}"
        )
    span, bandwidth = rule.span, rule.bandwidth
    if span is not None and bandwidth is not None:
        raise ValueError("give either bandwidth or span, not both")
    if span is not None:
        span = positive_number(span, "span")
    if bandwidth is not None:
        lengths = take(bandwidth, "bandwidth", times=True).floats()
        if lengths.shape not in ((), (dimensions,)):
            raise ValueError(
                f"bandwidth must be one number or {dimensions}, one per predictor; "
                f"got shape {lengths.shape}"
            )
        for length in lengths.flat:
            bandwidth = positive_number(length, "bandwidth")
        if lengths.size > 1:
            bandwidth = freeze(lengths.copy())
    iterations = whole_number(rule.iterations, "iterations", 0)
    return Rule(rule.kernel, degree, iterations, span, bandwidth, None)


def _trimmed_deviations(x: Array) -> Array:
    """R's scale for each predictor. Where that is zero, the whole column's, and then 1."""
    spreads = np.ones(x.shape[1])
    for j, column in enumerate(np.sort(x, axis=0).T):
        unit, trim = safe_unit(max(-column[0], column[-1])), math.ceil(0.1 * len(column))
        for values in column, column[trim : len(column) - trim]:
            if len(values) and values[-1] > values[0]:
                spreads[j] = np.std(values / unit, ddof=1) * unit
    return spreads


def _fit(
    x: Any, y: Any, rule: Rule, standardise: bool, weights: Any, missing: str, workers: int | None
) -> LocalFit:
    drop = check_options(missing, workers)
    predictors, targets = take(x, "x", times=True), take(y, "y")
    for data in predictors, targets:
        if data.ndim not in (1, 2) or 0 in data.shape:
            raise ValueError(f"{data.name} must be a vector or a matrix, and not empty; "
                             f"got shape {data.shape}")  # fmt: skip
    check_rows(predictors.shape[0], predictors, targets)
    given_weights = take_row_weights(weights, predictors, targets)
    points = freeze(np.array(predictors.array(), float, order="C")).reshape(targets.shape[0], -1)
    values = freeze(np.array(targets.array(), float, order="F"))
    prior = None if given_weights is None else freeze(np.array(given_weights.array(), float))
    finite = drop or all(np.isfinite(a).all() for a in (points, values, prior) if a is not None)
    if not finite or (prior is not None and ((prior < 0) & np.isfinite(prior)).any()):
        raise explain_bad_value(predictors, targets, given_weights, missing=missing)
    rule = _checked(rule, points.shape[1])

    low = predictors.remainder()
    exact = Points(points, None if low is None else freeze(low.reshape(points.shape)))
    shifted = points if low is None else exact.less(origin_of(exact))
    groups = group_series(shifted, values.reshape(len(values), -1).T, prior, drop)
    if not groups:
        raise ValueError("no rows are left once gaps and zero weights are left out")
    spreads, bandwidth = None, rule.bandwidth
    if standardise and points.shape[1] > 1:
        kept = [np.ones(len(points), bool) if g.kept is None else g.kept for g in groups]
        spreads = _trimmed_deviations(shifted[np.any(kept, axis=0)])
    if rule.span is None and bandwidth is None:
        bandwidth = freeze(cross_validate([group.rows for group in groups], rule, workers))
    fit = LocalFit(
        points, values, prior, bandwidth, rule.span, rule.kernel, rule.degree, rule.iterations,
        spreads, predictors.labels, (targets.labels or "y")[0] if targets.ndim == 1 else "y",
        predictors.dates, missing, workers, rule.span is None and rule.bandwidth is None, exact.low,
    )  # fmt: skip
    vars(fit)["_groups"] = groups  # already sorted
    return fit
