"""From a smoother's arguments to its `LocalFit`."""

import math
from typing import Any

import numpy as np

from fastlsq._data.faults import explain_bad_value
from fastlsq._data.intake import Points, check_rows, take, take_row_weights
from fastlsq._data.options import positive_number, whole_number
from fastlsq._local.bandwidth import cross_validate
from fastlsq._local.result import LocalFit, group_series, origin_of
from fastlsq._local.smoother import Rule, safe_unit
from fastlsq._native.local.local_bindings import KERNELS
from fastlsq._native.runtime.arrays import Array, freeze
from fastlsq._native.runtime.spec import Spec

# Each worker keeps 256 bytes per squared term: 64 MB at this many.
MAX_TERMS = 500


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
    return rule._replace(degree=degree, iterations=iterations, span=span, bandwidth=bandwidth)


def _trimmed_deviations(x: Array) -> Array:
    """R's scale for each predictor. Where that is zero, the whole column's, and then 1."""
    spreads = np.ones(x.shape[1])
    for j, column in enumerate(np.sort(x, axis=0).T):
        unit, trim = safe_unit(max(-column[0], column[-1])), math.ceil(0.1 * len(column))
        for values in column, column[trim : len(column) - trim]:
            if len(values) and values[-1] > values[0]:
                spreads[j] = np.std(values / unit, ddof=1) * unit
    return spreads


def fit_local(x: Any, y: Any, weights: Any, rule: Rule, spec: Spec) -> LocalFit:
    drop = spec.missing == "drop"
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
        raise explain_bad_value(predictors, targets, given_weights, missing=spec.missing)
    rule = _checked(rule, points.shape[1])

    low = predictors.remainder()
    exact = Points(points, None if low is None else freeze(low.reshape(points.shape)))
    shifted = points if low is None else exact.less(origin_of(exact))
    groups = group_series(shifted, values.reshape(len(values), -1).T, prior, gaps=drop)
    if not groups:
        raise ValueError("no rows are left once gaps and zero weights are left out")
    spreads, bandwidth = None, rule.bandwidth
    if rule.standardises and points.shape[1] > 1:
        kept = [np.ones(len(points), bool) if g.kept is None else g.kept for g in groups]
        spreads = _trimmed_deviations(shifted[np.any(kept, axis=0)])
    if rule.span is None and bandwidth is None:
        bandwidth = freeze(cross_validate([group.rows for group in groups], rule, spec.workers))
    fit = LocalFit(
        x=points,
        y=values,
        weights=prior,
        bandwidth=bandwidth,
        span=rule.span,
        kernel=rule.kernel,
        degree=rule.degree,
        iterations=rule.iterations,
        _spreads=spreads,
        _labels=predictors.labels,
        _target=(targets.labels or "y")[0] if targets.ndim == 1 else "y",
        _dates=predictors.dates,
        _missing=spec.missing,
        _workers=spec.workers,
        _widens=rule.span is None and rule.bandwidth is None,
        _x_low=exact.low,
    )
    vars(fit)["_groups"] = groups  # already sorted
    return fit
