"""From laid-out problems to their estimates."""

from dataclasses import replace

import numpy as np

from fastlsq._linalg.row_sets import Problems, Windows
from fastlsq._native.many.estimates import Estimates
from fastlsq._native.runtime.arrays import Array
from fastlsq._native.runtime.spec import Spec
from fastlsq._regression.constant import may_span_constant, with_constant
from fastlsq._regression.correlated import CorrelatedErrors


def _only(estimates: Estimates, ready: Array) -> Estimates:
    """With the other fits blanked."""

    def blanked(values: Array | None, blank: float) -> Array | None:
        return None if values is None else np.where(ready, values.T, blank).T.copy()

    flags = None if estimates.unidentified is None else estimates.unidentified & ready[:, None]
    return estimates.replace(
        coef=blanked(estimates.coef, np.nan),
        inner=blanked(estimates.inner, np.nan),
        rss=blanked(estimates.rss, np.nan),
        rank=blanked(estimates.rank, 0),
        unidentified=flags if flags is not None and flags.any() else None,
    )


def _solve(problems: Problems, spec: Spec, errors: CorrelatedErrors | None) -> Estimates:
    windows = problems.sets
    if not isinstance(windows, Windows):
        return problems.open(spec).regress() if errors is None else errors.solve(problems, spec)
    if windows.log_decay or (errors is None and not spec.is_robust):
        return problems.open(spec).roll(windows)
    estimates = _solve(replace(problems, sets=windows.as_ranges()), spec, errors)
    return _only(estimates, windows.are_ready(estimates.nobs))


def estimate(problems: Problems, spec: Spec, errors: CorrelatedErrors | None) -> Estimates:
    """Solve. Without an intercept, also centre R² wherever the columns span a constant."""
    estimates = _solve(problems, spec, errors)
    if spec.intercept or not may_span_constant(problems, spec, estimates):
        return estimates
    return with_constant(estimates, spec, lambda other: _solve(problems, other, errors))
