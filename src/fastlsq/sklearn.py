"""scikit-learn estimators. Importing this module needs scikit-learn."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fastlsq._api.local import Kernel, local_regression
from fastlsq._api.regress import fit_any
from fastlsq._native.runtime.arrays import Array
from fastlsq._native.runtime.spec import specify
from fastlsq._native.runtime.workers import allowed_workers
from fastlsq._regression.fit import Fit

__all__ = ["LinearRegression", "LocalRegressor", "Ridge"]

# Our kernels notice values that are not finite as they read them, which saves a pass.
_CHECKS: dict[str, Any] = {"ensure_all_finite": False, "dtype": [np.float64, np.float32, np.int64]}


def _workers(n_jobs: int | None) -> int | None:
    """As in joblib, -1 is every core and -2 is all but one."""
    if n_jobs is None or n_jobs > 0:
        return n_jobs
    return max(allowed_workers() + 1 + n_jobs, 1)


class _Linear(MultiOutputMixin, RegressorMixin, BaseEstimator):
    fit_intercept: bool
    n_jobs: int | None
    _exact: Fit | None = None  # predicts where X @ coef_ would round nanoseconds

    def _ridge(self) -> float:
        return 0.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse X and one target or several."""
        X, y = validate_data(
            self, X, y, accept_sparse=True, multi_output=True, y_numeric=True, **_CHECKS
        )
        if sample_weight is not None:
            weights = np.asarray(sample_weight)
            sample_weight = np.broadcast_to(weights, len(y)) if weights.ndim == 0 else weights
            if sample_weight.shape != (len(y),):
                raise ValueError(f"sample_weight must have shape {(len(y),)}; got {weights.shape}")
        # As in scikit-learn, one-hot columns are ordinary here, and give no warning. `rank_` tells.
        spec = specify(
            intercept=self.fit_intercept,
            ridge=self._ridge(),
            weights=sample_weight,
            workers=_workers(self.n_jobs),
        )
        fit = fit_any(X, y, spec, weights=sample_weight)
        first, dtype = int(self.fit_intercept), np.promote_types(X.dtype, np.float32)
        self._exact = None if fit._estimates.origin is None else fit
        self.coef_ = fit.coef[..., first:].astype(dtype)
        self.intercept_ = fit.coef[..., 0].astype(dtype)[()] if first else 0.0
        self.rank_ = int(np.max(fit.rank)) - first
        return self

    def predict(self, X: Any) -> Array:
        """The fitted values for X."""
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=_CHECKS["dtype"], reset=False)
        if self._exact is not None:
            return self._exact.predict(X).T.reshape(X.shape[0], *self.coef_.shape[:-1])
        return X @ self.coef_.T + self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearRegression(_Linear):
    """Ordinary least squares.

    Parameters
    ----------
    fit_intercept : bool
    n_jobs : int, optional
        The most threads to use. None and -1 take the cores that the process is allowed.

    Attributes
    ----------
    coef_ : (p,) or (k, p) ndarray
    intercept_ : float or (k,) ndarray
    rank_ : int
        Of X, once it is centred for an intercept.

    Examples
    --------
    >>> from fastlsq.sklearn import LinearRegression
    >>> LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).coef_
    array([2.])
    """

    def __init__(self, *, fit_intercept: bool = True, n_jobs: int | None = None) -> None:
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs


class Ridge(_Linear):
    """Least squares with the penalty ``alpha * |coef_|**2``.

    Parameters
    ----------
    alpha : float
    fit_intercept, n_jobs
        As in `LinearRegression`, whose attributes this has too.
    """

    def __init__(
        self, alpha: float = 1.0, *, fit_intercept: bool = True, n_jobs: int | None = None
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs

    def _ridge(self) -> float:
        if np.ndim(self.alpha) or not self.alpha >= 0:
            raise ValueError(f"alpha must be one number that is not negative; got {self.alpha!r}")
        return self.alpha

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse X and one target or several."""
        super().fit(X, y, sample_weight)
        if self.coef_.shape[:-1] == (1,):  # unlike its LinearRegression, scikit-learn's is flat
            self.coef_ = self.coef_[0]
        return self


class LocalRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Locally weighted regression.

    Parameters
    ----------
    bandwidth, span, kernel, degree, iterations
        As in `fastlsq.local_regression`.
    n_jobs : int, optional
        As in `LinearRegression`.

    Attributes
    ----------
    fit_ : fastlsq.LocalFit
    bandwidth_ : float, (p,) ndarray or None
        As given, or as cross-validation chose it.
    """

    def __init__(
        self,
        *,
        bandwidth: Any = None,
        span: float | None = None,
        kernel: Kernel = "gaussian",
        degree: int = 1,
        iterations: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.span = span
        self.kernel = kernel
        self.degree = degree
        self.iterations = iterations
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Keep the data, and choose a bandwidth if neither it nor a span is given."""
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, **_CHECKS)
        self.fit_ = local_regression(
            X, y, bandwidth=self.bandwidth, span=self.span, kernel=self.kernel, degree=self.degree,
            iterations=self.iterations, workers=_workers(self.n_jobs),
        )  # fmt: skip
        self.bandwidth_ = self.fit_.bandwidth
        return self

    def predict(self, X: Any) -> Array:
        """The local fit at each row of X."""
        check_is_fitted(self)
        return self.fit_.predict(validate_data(self, X, reset=False, **_CHECKS))
