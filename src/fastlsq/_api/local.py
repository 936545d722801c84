"""`local_regression`, `lowess` and `loess`."""

from typing import Any, Literal

from fastlsq._data.intake import Missing
from fastlsq._data.options import positive_number
from fastlsq._local.fitting import fit_local
from fastlsq._local.result import LocalFit
from fastlsq._local.smoother import Rule
from fastlsq._native.runtime.spec import specify

Kernel = Literal["gaussian", "tricube", "epanechnikov", "bisquare"]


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
    rule = Rule(kernel, degree, iterations, span=span, bandwidth=bandwidth)
    return fit_local(x, y, weights, rule, specify(missing=missing, workers=workers))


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
    rule = Rule("tricube", 1, iterations, span=positive_number(span, "span"))
    return fit_local(x, y, weights, rule, specify(missing=missing, workers=workers))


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
    rule = Rule(
        "tricube", degree, iterations, span=positive_number(span, "span"), standardises=True
    )
    return fit_local(x, y, weights, rule, specify(missing=missing, workers=workers))
