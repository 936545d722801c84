"""`regress` and `polyfit`."""

from typing import Any, Literal

from fastlsq._data.design import Labels
from fastlsq._data.frames import is_dask
from fastlsq._data.intake import Missing, is_sparse
from fastlsq._data.options import whole_number
from fastlsq._native.many.many_bindings import regress_one
from fastlsq._native.runtime.errors import BadValueError
from fastlsq._native.runtime.gate import admits_regression
from fastlsq._native.runtime.spec import Spec, specify
from fastlsq._regression.fit import Fit
from fastlsq._regression.fitting import Given, conclude, fit_dense, warn_if_deficient
from fastlsq._regression.polynomial import MAX_DEGREE, PolynomialFit
from fastlsq._streaming.dask import regress_dask

Cov = Literal["classical", "hc0", "hc1", "hc2", "hc3", "cluster"] | None
_NO_LABELS = Labels()


def regress(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    weights: Any = None,
    sigma: Any = None,
    ridge: float = 0.0,
    cov: Cov = "classical",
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
    spec = specify(
        intercept=intercept,
        ridge=ridge,
        cov=cov,
        missing=missing,
        workers=workers,
        weights=weights,
        sigma=sigma,
        clusters=clusters,
    )
    return warn_if_deficient(fit_any(X, y, spec, weights=weights, sigma=sigma, clusters=clusters))


def polyfit(
    x: Any,
    y: Any,
    degree: int,
    *,
    intercept: bool = True,
    weights: Any = None,
    sigma: Any = None,
    ridge: float = 0.0,
    cov: Cov = "classical",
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
    spec = specify(
        intercept=intercept,
        degree=degree,
        ridge=ridge,
        cov=cov,
        missing=missing,
        workers=workers,
        weights=weights,
        sigma=sigma,
        clusters=clusters,
    )
    fit = fit_any(x, y, spec, weights=weights, sigma=sigma, clusters=clusters)
    return warn_if_deficient(fit)  # type: ignore[return-value]  # a degree makes it polynomial


def fit_any(
    X: Any, y: Any, spec: Spec, *, weights: Any, sigma: Any = None, clusters: Any = None
) -> Fit:
    """`regress` or `polyfit`, without the warning."""
    if admits_regression(X, y, weights, spec):
        try:
            return conclude(regress_one(X, y, weights, spec), spec, _NO_LABELS)
        except BadValueError:
            pass  # the general path names it
    given = Given(X, y, weights, sigma, clusters)
    if spec.degree is None and is_sparse(X):
        from fastlsq._sparse.regression import regress_sparse  # which imports scipy.sparse

        return regress_sparse(given, spec)
    if spec.degree is None and (is_dask(X) or is_dask(y) or is_dask(weights)):
        return regress_dask(given, spec)
    return fit_dense(given, spec)
