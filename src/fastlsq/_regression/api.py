"""`regress` and `polyfit`."""

from dataclasses import replace
from typing import Any, Literal

from fastlsq._errors import BadValueError
from fastlsq._intake import (
    Data,
    Missing,
    check_rows,
    explain_bad_value,
    take,
    take_weights,
    whole_number,
)
from fastlsq._problems import arrange
from fastlsq._regression.correlated import CorrelatedErrors
from fastlsq._regression.estimate import Model, Solve, conclude, describe, estimate, solve_directly
from fastlsq._regression.fit import Fit
from fastlsq._regression.keys import Keys, rows_by_key, take_keys
from fastlsq._regression.polynomial import PolynomialFit

Covariance = Literal["classical", "hc0", "hc1", "hc2", "hc3", "cluster"] | None

# Beyond this the powers' coefficients mean nothing in float64, and soon overflow it.
MAX_DEGREE = 100


def regress(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    weights: Any = None,
    sigma: Any = None,
    ridge: float = 0.0,
    cov: Covariance = "classical",
    clusters: Any = None,
    missing: Missing = "raise",
    workers: int | None = None,
) -> Fit:
    """Linear regression, with inference.

    Parameters
    ----------
    X : (m,), (m, p) or (..., m, p) array_like, or data frame
        The predictors, without a column of ones. Dates count as seconds since 1970. Leading axes
        make a stack of fits.
    y : (..., m) or (..., m, k) array_like
        One target, or one in each column. A stack may share a vector.
    intercept : bool
    weights : (..., m) array_like, optional
        One over each row's variance, up to a factor. Zero removes a row. With the shape of a `y`
        that has columns, each target has its own.
    sigma : (m, m) array_like, optional
        Instead, the errors' covariance matrix, up to a factor.
    ridge : float
        The penalty on the slopes' squared norm.
    cov : {"classical", "hc0", "hc1", "hc2", "hc3", "cluster"} or None
        The coefficients' covariance. None skips it.
    clusters : (m,) array_like, optional
        Each row's cluster, for ``cov="cluster"``.
    missing : {"raise", "drop"}
    workers : int, optional
        As in `lstsq`.

    Returns
    -------
    Fit

    Warns
    -----
    RankWarning
        If the columns are dependent.

    Examples
    --------
    >>> fit = fl.regress([0, 1, 2, 3], [1, 0, 3, 2])
    >>> fit.coef
    array([0.6, 0.6])
    >>> fit.stderr.round(3)
    array([1.058, 0.566])
    """
    design, targets = take(X, "X", times=True), take(y, "y")
    model = describe(design, targets, intercept, ridge, cov, missing, workers)
    return _fit(design, targets, weights, sigma, clusters, model)


def polyfit(
    x: Any,
    y: Any,
    degree: int,
    *,
    intercept: bool = True,
    weights: Any = None,
    sigma: Any = None,
    ridge: float = 0.0,
    cov: Covariance = "classical",
    clusters: Any = None,
    missing: Missing = "raise",
    workers: int | None = None,
) -> PolynomialFit:
    """Fit a polynomial, in a basis that keeps dates and high degrees accurate.

    Parameters
    ----------
    x : (m,) or (..., m) array_like
        Dates count as seconds since 1970. Leading axes make a stack of fits.
    y : (..., m) or (..., m, k) array_like
    degree : int
        At most 100.
    intercept, weights, sigma, ridge, cov, clusters, missing, workers
        As in `regress`. Ridge penalises the coefficients of the powers of `x`.

    Returns
    -------
    PolynomialFit

    Examples
    --------
    >>> fit = fl.polyfit([0, 1, 2, 3], [1, 4, 9, 16], 2)
    >>> fit.coef
    array([1., 2., 1.])
    >>> fit([4, 5])
    array([25., 36.])
    """
    design, targets = take(x, "x", times=True), take(y, "y")
    degree = whole_number(degree, "degree", 0, MAX_DEGREE)
    if design.ndim > 1 and not (design.ndim == 2 and design.shape[1] == 1):
        if design.labels is not None:
            raise ValueError(f"x must be one column; got the columns {design.labels}")
        design = replace(design, values=design.array()[..., None], shape=(*design.shape, 1))
    model = describe(design, targets, intercept, ridge, cov, missing, workers, degree)
    return _fit(design, targets, weights, sigma, clusters, model)  # type: ignore[return-value]


def take_error_structure(
    design: Data, weights: Any, sigma: Any, clusters: Any, model: Model
) -> tuple[Solve, Keys | None]:
    """What solves under these errors, and the clusters' keys."""
    rows = design.shape[max(design.ndim - 2, 0)]
    if (clusters is None) == (model["cov"] == "cluster"):
        raise ValueError("cov='cluster' and clusters must be given together")
    if sigma is not None and weights is not None:
        raise ValueError("give either weights or sigma, not both")
    keys = None if clusters is None else take_keys(clusters, "clusters", model["missing"])
    if keys is not None:
        check_rows(rows, design, keys.data)
    return solve_directly if sigma is None else CorrelatedErrors(sigma, rows), keys


def _fit(design: Data, targets: Data, weights: Any, sigma: Any, clusters: Any, model: Model) -> Fit:
    if not design.shape:
        raise ValueError(f"{design.name} must have a row for each observation; got one number")
    row_weights = take_weights(weights)
    problems = arrange(design, targets, row_weights, model["missing"])
    solve, keys = take_error_structure(design, weights, sigma, clusters, model)
    if keys is not None:
        problems.index, problems.clusters = rows_by_key(keys)[0], keys.codes
    try:
        arrays = estimate(problems, model, solve)
    except BadValueError:
        raise explain_bad_value(
            design, targets, row_weights, missing=model["missing"], stack_axes=design.ndim - 2
        ) from None
    return conclude(arrays, model, 3)
