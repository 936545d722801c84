"""Regressions on dense input: lay out one fit, a stack, groups or windows, and make the `Fit`."""

import math
import warnings
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastlsq._data.design import Axis, Design, Labels
from fastlsq._data.intake import Data, check_indexes, check_rows, index_of, take
from fastlsq._data.keys import Keys, rows_by_key, take_keys
from fastlsq._data.options import positive_number, whole_number
from fastlsq._linalg.row_sets import Problems, Ranges, Windows, arrange, gaps_differ
from fastlsq._native.many.estimates import Estimates
from fastlsq._native.runtime.errors import BadValueError, RankWarning
from fastlsq._native.runtime.spec import Spec
from fastlsq._regression.correlated import CorrelatedErrors
from fastlsq._regression.estimate import estimate
from fastlsq._regression.fit import Fit
from fastlsq._regression.gram import Gram
from fastlsq._regression.origins import restore
from fastlsq._regression.polynomial import PolynomialFit

AnyFit = TypeVar("AnyFit", bound=Fit)
_MOST_NAMED = 12


class Given(NamedTuple):
    """A regression's data, as the caller holds them."""

    X: Any
    y: Any
    weights: Any = None
    sigma: Any = None
    clusters: Any = None
    groups: Any = None


class Window(NamedTuple):
    """The arguments of `regress_rolling` that say which rows a fit has."""

    length: int | None
    min_rows: int | None
    halflife: float | None


def conclude(estimates: Estimates, spec: Spec, labels: Labels, gram: Gram | None = None) -> Fit:
    if not (estimates.nobs.ndim or estimates.nobs):
        raise ValueError("there are no rows to fit, once gaps and zero weights are left out")
    return (Fit if spec.degree is None else PolynomialFit)(estimates, spec, labels, gram)


def warn_if_deficient(fit: AnyFit) -> AnyFit:
    """The last step of a public function, which warns its caller once."""
    flags = fit._estimates.unidentified
    if flags is not None:
        flags = flags.reshape(-1, flags.shape[-1])
        names = np.array(fit.names[-flags.shape[1] :], object)[flags.any(axis=0)]
        listed = ", ".join(map(repr, names[:_MOST_NAMED]))
        listed += f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
        where = f" in {flags.any(axis=1).sum()} of {len(flags)} fits" * (len(flags) > 1)
        warnings.warn(
            f"the design is rank deficient{where}: the data cannot identify {listed}. "
            "The coefficients are those of minimum norm.",
            RankWarning,
            stacklevel=3,
        )
    return fit


def take_errors(
    given: Given, design: Design, spec: Spec
) -> tuple[CorrelatedErrors | None, Keys | None]:
    """What is known of the errors: their covariance, and their clusters."""
    if given.sigma is not None or given.clusters is not None or given.groups is not None:
        check_indexes(design.X, *map(index_of, given[1:], given._fields[1:]))
    clusters = None
    if given.clusters is not None:
        clusters = take_keys(given.clusters, "clusters", spec.missing)
        check_rows(design.rows, design.X, clusters.data)
    return None if given.sigma is None else CorrelatedErrors(given.sigma, design.rows), clusters


def _fit(
    design: Design,
    parts: list[Problems],
    spec: Spec,
    errors: CorrelatedErrors | None,
    axis: Axis | None = None,
) -> Fit:
    """`parts` is the one layout, or one for each target."""
    try:
        each = [estimate(problems, spec, errors) for problems in parts]
    except BadValueError:
        raise design.bad_value(spec.missing) from None
    whole = len(each) == 1 and (axis is None or design.y.ndim == len(each[0].shape))
    estimates = each[0] if whole else Estimates.joined(each, (len(each),), 1)
    if design.origins is not None:
        estimates = restore(estimates, design.origins, spec)
    return conclude(estimates, spec, design.labels(axis))


def _take_predictors(X: Any, spec: Spec) -> Data:
    """A polynomial's x gets an axis for its one column, unless it has one."""
    data = take(X, "X" if spec.degree is None else "x", times=True)
    if not data.shape:
        raise ValueError(f"{data.name} must have a row for each observation; got one number")
    if spec.degree is None or data.shape[1:] in ((), (1,)):
        return data
    if data.labels is not None:
        raise ValueError(f"x must be one column; got the columns {data.labels}")
    given = None if data.given is None else [data.given[0][..., None]]
    return replace(data, values=data.array()[..., None], shape=(*data.shape, 1), given=given)


def fit_dense(given: Given, spec: Spec) -> Fit:
    """One fit, or a stack."""
    X, y = _take_predictors(given.X, spec), take(given.y, "y")
    design = Design(X, y, None if given.weights is None else take(given.weights, "weights"))
    problems = arrange(design, spec.missing)
    penalises_powers = spec.degree is not None and spec.ridge > 0  # so x's origin is not free
    if spec.intercept and not penalises_powers:
        design = design.about_origins()
    if design.origins is not None:
        problems = arrange(design, spec.missing)
    errors, clusters = take_errors(given, design, spec)
    if clusters is not None:
        problems.index, problems.clusters = clusters.keyed_rows(), clusters.codes
    return _fit(design, [problems], spec, errors)


def _take_table(given: Given) -> Design:
    design = Design.of_table(given.X, given.y, given.weights)
    if not design.rows:
        raise ValueError("there are no rows to fit")
    return design


def _by_target(problems: Problems, y: Data) -> list[Problems]:
    if y.ndim == 1:
        return [problems]
    if not y.shape[1]:
        raise ValueError(f"y must have a column; got shape {y.shape}")
    return [replace(problems, y=column) for column in y.array().T]


def fit_groups(given: Given, spec: Spec) -> Fit:
    design = _take_table(given)
    errors, clusters = take_errors(given, design, spec)
    groups = take_keys(given.groups, "groups", spec.missing)
    check_rows(design.rows, design.X, design.y, groups.data)
    if spec.intercept:
        design = design.about_origins((groups.codes, len(groups.labels)))
    problems = Problems.of(design)
    if clusters is not None:
        # A cluster's part of each group is a cluster of its own, so a group's codes are a run.
        pairs = groups.codes * (len(clusters.labels) + 1) + clusters.codes
        problems.index = clusters.keyed_rows()
        problems.clusters = take_keys(pairs, "clusters", None).codes
    problems.index, starts = rows_by_key(groups, problems.index)
    problems.sets = Ranges(starts[:-1], starts[1:])
    parts = (
        _by_target(problems, design.y)
        if design.y.ndim == 2 and gaps_differ(design.y, spec.missing)
        else [problems]
    )
    axis = Axis(str((groups.data.labels or ["group"])[0]), groups.labels, of_groups=True)
    return _fit(design, parts, spec, errors, axis)


def _windows(window: Window, rows: int, coefficients: int) -> Windows:
    length = None if window.length is None else whole_number(window.length, "window", 1)
    if window.min_rows is None:
        least, first_ready = (
            min(max(coefficients, 1), length or coefficients + 1),
            (length or 1) - 1,
        )
    else:
        least, first_ready = whole_number(window.min_rows, "min_rows", 1, length or math.inf), 0
    halflife = math.inf if window.halflife is None else positive_number(window.halflife, "halflife")
    return Windows(
        rows,
        min(length or rows, rows),
        min(least, rows + 1),
        min(first_ready, rows),
        -math.log(2) / halflife,
    )


def fit_windows(given: Given, window: Window, spec: Spec) -> Fit:
    design = _take_table(given)
    errors, clusters = take_errors(given, design, spec)
    windows = _windows(window, design.rows, math.prod(design.X.shape[1:]) + spec.intercept)
    if windows.log_decay and errors is not None:
        raise ValueError("halflife cannot be combined with sigma")
    if spec.intercept:
        design = design.about_origins()
    if clusters is not None:
        design = design._replace(y=clusters.gaps_in(design.y))
    problems = Problems.of(design, windows)
    problems.clusters = None if clusters is None else clusters.codes
    index = design.y.index if design.X.index is None else design.X.index
    axis = Axis("row", None if index is None else index.copy(deep=True), of_groups=False)
    return _fit(design, _by_target(problems, design.y), spec, errors, axis)
