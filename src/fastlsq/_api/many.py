"""`regress_groups` and `regress_rolling`."""

from typing import Any

from fastlsq._api.regress import Cov
from fastlsq._data.intake import Missing
from fastlsq._native.runtime.spec import specify
from fastlsq._regression.fit import Fit
from fastlsq._regression.fitting import Given, Window, fit_groups, fit_windows, warn_if_deficient


def regress_groups(
    X: Any,
    y: Any,
    groups: Any,
    *,
    intercept: bool = True,
    weights: Any = None,
    sigma: Any = None,
    ridge: float = 0.0,
    cov: Cov = None,
    clusters: Any = None,
    missing: Missing = "raise",
    workers: int | None = None,
) -> Fit:
    """A regression for each group of rows.

    Parameters
    ----------
    X : (m,) or (m, p) array_like, or data frame
    y : (m,) or (m, k) array_like
    groups : (m,) array_like
        Each row's key: numbers, text, dates, categories or structs, in any order.
    intercept, weights, sigma, ridge, cov, clusters, missing, workers
        As in `regress`, with one weight a row. Pass `cov` if you want standard errors.

    Returns
    -------
    Fit
        Fit g belongs to ``fit.groups[g]``, which are sorted; ordered categories keep their order.

    Examples
    --------
    >>> fit = fl.regress_groups([0, 0, 1, 1], [1, 5, 3, 4], ["b", "a", "b", "a"])
    >>> fit.groups.tolist(), fit.coef.tolist()
    (['a', 'b'], [[5.0, -1.0], [1.0, 2.0]])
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
    return warn_if_deficient(fit_groups(Given(X, y, weights, sigma, clusters, groups), spec))


def regress_rolling(
    X: Any,
    y: Any,
    window: int | None,
    *,
    min_rows: int | None = None,
    halflife: float | None = None,
    intercept: bool = True,
    weights: Any = None,
    sigma: Any = None,
    ridge: float = 0.0,
    cov: Cov = None,
    clusters: Any = None,
    missing: Missing = "raise",
    workers: int | None = None,
) -> Fit:
    """A regression for the window that ends at each row, at a cost that ignores its length.

    Parameters
    ----------
    X : (m,) or (m, p) array_like, or data frame
    y : (m,) or (m, k) array_like
    window : int or None
        Fit i has the rows from ``i - window + 1`` to i. None takes all rows so far.
    min_rows : int, optional
        A fit with fewer usable rows is NaN. By default, a fit needs as many as it has
        coefficients, and `window` rows to have passed.
    halflife : float, optional
        In rows: each row's weight halves that often. Inference counts the rows by that weight.
    intercept, weights, sigma, ridge, cov, clusters, missing, workers
        As in `regress`, with one weight a row. Pass `cov` if you want standard errors. `sigma`
        and robust covariances cost a window's length per row. `sigma` excludes `halflife`.

    Returns
    -------
    Fit

    Examples
    --------
    >>> fl.regress_rolling([0, 1, 2, 3], [0, 1, 4, 9], 2).coef[:, 1]
    array([nan,  1.,  3.,  5.])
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
    given = Given(X, y, weights, sigma, clusters)
    return warn_if_deficient(fit_windows(given, Window(window, min_rows, halflife), spec))
