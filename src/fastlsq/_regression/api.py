"""`regress` and `polyfit`."""

from dataclasses import replace
from typing import Any, Literal

from fastlsq._entry.many import regress_if_ready
from fastlsq._errors import BadValueError
from fastlsq._faults import explain_bad_value
from fastlsq._frames import is_dask
from fastlsq._intake import (
    Data,
    Missing,
    check_indexes,
    check_rows,
    index_of,
    is_sparse,
    take,
    take_weights,
)
from fastlsq._options import whole_number
from fastlsq._problems import arrange
from fastlsq._regression.correlated import CorrelatedErrors
from fastlsq._regression.estimate import (
    Model,
    Solve,
    conclude,
    describe,
    estimate,
    labels_of,
    solve_directly,
    warn_if_deficient,
)
from fastlsq._regression.fit import Fit
from fastlsq._regression.keys import Keys, take_keys
from fastlsq._regression.origins import Origins, about_origins, restore
from fastlsq._regression.polynomial import PolynomialFit
from fastlsq._streaming.dask import regress_dask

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
    X : (m,), (m, p) or (..., m, p) array_like, data frame, sparse matrix or Dask collection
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
    model = describe(intercept, -1, ridge, cov, missing, workers, weights is not None)
    return warn_if_deficient(fit_model(X, y, weights, sigma, clusters, model))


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
    if not (type(degree) is int and 0 <= degree <= MAX_DEGREE):
        degree = whole_number(degree, "degree", 0, MAX_DEGREE)
    model = describe(intercept, degree, ridge, cov, missing, workers, weights is not None)
    return warn_if_deficient(fit_model(x, y, weights, sigma, clusters, model))


def take_error_structure(
    design: Data, y: Any, weights: Any, sigma: Any, clusters: Any, model: Model, groups: Any = None
) -> tuple[Solve, Keys | None]:
    """What solves under these errors, and the clusters' keys."""
    rows = design.shape[max(design.ndim - 2, 0)]
    if (clusters is None) == (model["cov"] == "cluster"):
        raise ValueError("cov='cluster' and clusters must be given together")
    if sigma is not None and weights is not None:
        raise ValueError("give either weights or sigma, not both")
    model["weighted"] |= sigma is not None
    if sigma is not None or clusters is not None or groups is not None:
        given = {"y": y, "weights": weights, "sigma": sigma, "clusters": clusters, "groups": groups}
        check_indexes(design, *(index_of(source, name) for name, source in given.items()))
    keys = None if clusters is None else take_keys(clusters, "clusters", model["missing"])
    if keys is not None:
        check_rows(rows, design, keys.data)
    return solve_directly if sigma is None else CorrelatedErrors(sigma, rows), keys


def _take_design(X: Any, polynomial: bool) -> Data:
    """A polynomial's x gets an axis for its one column, unless it has one."""
    design = take(X, "x" if polynomial else "X", times=True)
    if not design.shape:
        raise ValueError(f"{design.name} must have a row for each observation; got one number")
    if not polynomial or design.shape[1:] in ((), (1,)):
        return design
    if design.labels is not None:
        raise ValueError(f"x must be one column; got the columns {design.labels}")
    given = None if design.given is None else [design.given[0][..., None]]
    return replace(design, values=design.array()[..., None], shape=(*design.shape, 1), given=given)


def fit_model(X: Any, y: Any, weights: Any, sigma: Any, clusters: Any, model: Model) -> Fit:
    """`regress` or `polyfit`, without the warning."""
    degree = model["degree"]
    if sigma is None and clusters is None:
        try:
            arrays = regress_if_ready(
                X, y, weights, model["intercept"], degree, model["ridge"], model["cov"],
                model["missing"], model["workers"],
            )  # fmt: skip
            if arrays is not None:
                return conclude(arrays, model)
        except BadValueError:
            pass  # the general path names it
    if degree < 0 and is_sparse(X):
        from fastlsq._sparse.dense import whole
        from fastlsq._sparse.regression import regress_sparse  # which imports scipy.sparse

        fit = regress_sparse(X, y, weights, sigma, clusters, model)
        if fit is not None:
            return fit
        X = whole(X)
    if degree < 0 and (is_dask(X) or is_dask(y) or is_dask(weights)):
        return regress_dask(X, y, weights, sigma, clusters, model)
    design, targets = _take_design(X, degree >= 0), take(y, "y")
    model |= labels_of(design, targets)
    row_weights = take_weights(weights)
    problems = arrange(design, targets, row_weights, model["missing"])
    origins = Origins(None, None)
    if model["intercept"] and not (degree >= 0 and model["ridge"]):  # that penalises x's own powers
        design, targets, origins = about_origins(design, targets)
    if origins:
        problems = arrange(design, targets, row_weights, model["missing"])
        problems.keep_basis = True
    solve, keys = take_error_structure(design, y, weights, sigma, clusters, model)
    if keys is not None:
        problems.index, problems.clusters = keys.keyed_rows(), keys.codes
    try:
        arrays = estimate(problems, model, solve)
    except BadValueError:
        raise explain_bad_value(
            design, targets, row_weights, missing=model["missing"], stack_axes=design.ndim - 2
        ) from None
    return conclude(restore(arrays, origins) if origins else arrays, model)
