"""The result of a regression. Every statistic is computed when it is first read."""

# A method computes an array, and `statistic` makes it the type that is declared.
# mypy: disable-error-code="return-value"

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, Literal, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastlsq._data.design import Labels
from fastlsq._data.intake import Points, check_indexes, index_of, is_sparse, take_points
from fastlsq._data.keys import Directory
from fastlsq._native.many.estimates import Estimates, Exponents
from fastlsq._native.runtime.arrays import Array, Counts, Floats, freeze
from fastlsq._native.runtime.spec import Spec
from fastlsq._regression.covariance import Covariance
from fastlsq._regression.gram import Gram
from fastlsq._regression.prediction import Mean, Uncertainty, by_own_fit, observation_weights
from fastlsq._regression.report import Summary, labels_of_chosen, summarise, to_frame
from fastlsq._regression.student import bounds, two_sided_p

T = TypeVar("T")
Vectors = NDArray[np.float64]


def statistic(method: Callable[[Any], T]) -> "cached_property[T]":
    """A read-only result, in which what is undefined is quietly NaN."""

    @wraps(method)
    def compute(self: Any) -> Any:
        with np.errstate(all="ignore"):
            value = np.asarray(method(self))
        return freeze(value) if value.ndim else value.item()

    return cached_property(compute)


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Fit:
    """One regression, or many. It keeps no reference to the data.

    Definitions are statsmodels'. What is undefined is NaN, and so is all inference under ridge,
    whose estimates are biased. For many fits every result has the fits' axes first, and ``fit[i]``
    is fit i.
    """

    _estimates: Estimates
    _spec: Spec
    _labels: Labels
    _gram: Gram | None  # of a sparse X

    def __init__(self, estimates: Estimates, spec: Spec, labels: Labels, gram: Gram | None) -> None:
        fields = self.__dict__  # several times quicker than a frozen dataclass's own way
        fields["_estimates"], fields["_spec"] = estimates, spec
        fields["_labels"], fields["_gram"] = labels, gram

    @cached_property
    def _aligned(self) -> Estimates:
        return self._estimates.aligned()

    @property
    def _covariance(self) -> Covariance:
        fields = self.__dict__  # a `cached_property` would add a tenth to a small fit's time
        if "_known_covariance" not in fields:
            fields["_known_covariance"] = Covariance(self._estimates, self._spec, self._gram)
        return fields["_known_covariance"]

    @property
    def shape(self) -> tuple[int, ...]:
        """The fits' axes; empty for one fit."""
        return self._estimates.shape

    def __getitem__(self, key: Any) -> Self:
        key = key if isinstance(key, tuple) else (key,)
        np.broadcast_to(0, self.shape)[key]  # raises for an index beyond the fits' axes
        labels = labels_of_chosen(self._labels, self.shape, key)
        return type(self)(self._estimates[key], self._spec, labels, self._gram)

    def __iter__(self) -> Iterator[Self]:
        if not self.shape:
            raise TypeError("one fit cannot be iterated over")
        return (self[i] for i in range(self.shape[0]))

    @property
    def coef(self) -> Vectors:
        """The coefficients, with the intercept first."""
        return self._estimates.coef

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of the coefficients."""
        labels = self._labels.columns or (f"x{j + 1}" for j in range(self._predictors))
        return ("intercept",) * self._spec.intercept + tuple(map(str, labels))

    @property
    def groups(self) -> NDArray[Any] | None:
        """From `regress_groups`, the keys in order: fit g belongs to ``groups[g]``."""
        axis = self._labels.axis
        return axis.labels if axis is not None and axis.of_groups else None

    @property
    def cov_type(self) -> str | None:
        """The kind of covariance that was asked for."""
        return self._spec.cov

    @property
    def _predictors(self) -> int:
        return self._estimates.coef.shape[-1] - self._spec.intercept

    @cached_property
    def _exponents(self) -> Exponents:
        zero = np.array(0)
        return self._estimates.split_exponents() or Exponents(
            np.zeros(self._predictors, int), zero, zero
        )

    @property
    def _constant(self) -> Any:
        """Whether the columns span one."""
        return self._spec.intercept if self._aligned.constant is None else self._aligned.constant

    @property
    def _rows(self) -> Any:
        """For decay factors d, (Σ d)² / Σ d²: so many equal rows give as steady a mean."""
        effective = self._aligned.effective_rows
        return self.nobs if effective is None else np.nan_to_num(effective)

    @property
    def _freedom(self) -> Array:
        return self._covariance.scaling.residual_freedom

    @property
    def _slopes(self) -> Array:
        return np.where(self.rank > self._constant, self.rank - self._constant, np.nan)

    @statistic
    def rss(self) -> Floats:
        """The weighted sum of squared residuals, without any penalty."""
        return np.where(self._aligned.nobs > 0, self._estimates.given_rss(), np.nan)

    @statistic
    def rank(self) -> Counts:
        """Of the design, with its intercept; under ridge, of the penalised design."""
        return np.broadcast_to(self._aligned.rank, self.shape)

    @statistic
    def nobs(self) -> Counts:
        """The rows that were used: no gaps, and a positive weight."""
        return np.broadcast_to(self._aligned.nobs, self.shape)

    @statistic
    def dof(self) -> Floats:
        """The residual degrees of freedom: the rows, effective ones under decay, less the rank."""
        return np.maximum(self._rows - self.rank, 0)

    @statistic
    def r2(self) -> Floats:
        """The share of variance explained; uncentred without an intercept or a constant column."""
        rss, tss = self._estimates.rss, self._estimates.tss
        return np.where(tss > 0, 1 - rss / tss, np.nan)

    @statistic
    def adj_r2(self) -> Floats:
        """R², adjusted for the number of coefficients."""
        return 1 - (1 - self.r2) * (self._rows - self._constant) / self._freedom

    @statistic
    def loglik(self) -> Floats:
        """The Gaussian log-likelihood at its maximum."""
        estimates = self._aligned
        mass = estimates.nobs if estimates.mass is None else estimates.mass
        log_square = np.log(estimates.rss / mass) - np.log(4) * self._exponents.residual
        log_weight = 0 if estimates.log_weights is None else estimates.log_weights / mass
        return (
            self._rows * (log_weight - log_square - np.log(2 * np.pi) - 1) / 2 + 0 * self._freedom
        )

    @statistic
    def aic(self) -> Floats:
        """Akaike's information criterion."""
        return 2.0 * (self.rank - self.loglik)

    @statistic
    def bic(self) -> Floats:
        """Schwarz's information criterion."""
        return np.log(self._rows) * self.rank - 2 * self.loglik

    def _for_each_name(self, values: Array, absent: float) -> Array:
        """From values for the coefficients that were fitted."""
        return values

    @statistic
    def cov(self) -> Vectors:
        """The coefficients' covariance matrix, of the kind in `cov_type`."""
        rows = self._for_each_name(self._covariance.root(), np.nan)
        return rows.swapaxes(-1, -2) @ rows

    @cached_property
    def stderr(self) -> Vectors:
        """The standard errors. NaN for a coefficient that the data cannot identify."""
        return self._for_each_name(self._covariance.standard_errors(), np.nan)

    @statistic
    def tvalues(self) -> Vectors:
        """Each coefficient over its standard error."""
        return self.coef / self.stderr

    @statistic
    def pvalues(self) -> Vectors:
        """Two-sided, for each coefficient being zero."""
        return two_sided_p(self.tvalues, self._covariance.scaling.freedom[..., None])

    def conf_int(self, level: float = 0.95) -> Vectors:
        """Confidence intervals for the coefficients, with the two bounds on the last axis."""
        return bounds(self.coef, self.stderr, self._covariance.scaling.freedom[..., None], level)

    @statistic
    def fvalue(self) -> Floats:
        """The F statistic for all slopes being zero; under a sandwich covariance, Wald's."""
        estimates = self._estimates
        if estimates.meat is None:
            return (estimates.tss / estimates.rss - 1) * self._freedom / self._slopes
        own = self._covariance.wald()
        return own if estimates.wald is None else np.where(self._constant, estimates.wald, own)

    @statistic
    def f_pvalue(self) -> Floats:
        """The p value of `fvalue`."""
        from scipy.special import fdtrc

        return fdtrc(self._slopes, self._covariance.scaling.freedom, np.maximum(self.fvalue, 0))

    @cached_property
    def _mean(self) -> Mean:
        estimates, intercept = self._aligned, self._spec.intercept
        if estimates.inner is None:
            return Mean(intercept, estimates.coef)
        return Mean(
            intercept,
            estimates.inner,
            origin=estimates.origin,
            exponents=None if estimates.exponents is None else self._exponents.predictors,
            shift=estimates.shift,
            stretch=estimates.stretch,
            nodes=estimates.nodes,
        )

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        covariance, null = self._covariance, self._aligned.null
        with np.errstate(all="ignore"):
            return Uncertainty(
                root=covariance.working_root(),
                noise=np.ldexp(covariance.scaling.variance, -2 * self._exponents.root_weights),
                exponent=np.broadcast_to(self._exponents.target, self.shape),
                freedom=covariance.scaling.freedom,
                null=null,
                design_root=None
                if null is None
                else covariance.for_each_fit(covariance.design_root),
            )

    @cached_property
    def _directory(self) -> Directory:
        if self.groups is None:
            raise ValueError("groups can be given only to a fit from regress_groups")
        return Directory(self.groups)

    def _take_points(self, X: Any) -> Points:
        return take_points(X, "X", self._predictors, self._labels.columns, self._spec.missing)

    def _points(self, X: Any) -> tuple[Points, tuple[int, ...]]:
        """New rows as (..., q, predictors), and the shape of a result for them."""
        points = self._take_points(X)
        shape = points.values.shape
        if len(shape) == 1:
            return points.map(lambda row: row[None]), self.shape
        try:
            return points, np.broadcast_shapes((*self.shape, 1), shape[:-1])
        except ValueError:
            raise ValueError(
                f"X of shape {shape} does not broadcast with fits of shape {self.shape}"
            ) from None

    def _by_group(self, X: Any, groups: Any) -> tuple[Points, Array]:
        """The rows as a stack with one for each fit, and where each one's fit is."""
        check_indexes(index_of(X, "X"), index_of(groups, "groups"))
        positions, points = self._directory.positions_of(groups), self._take_points(X)
        shape = points.values.shape
        if shape[:-1] != positions.shape:
            raise ValueError(f"X has shape {shape}, but groups has {len(positions)} rows")
        axes = tuple(range(1, len(self.shape) + 1))
        return points.map(lambda rows: np.expand_dims(rows, axes)), positions

    def predict(self, X: Any, *, groups: Any = None) -> Vectors:
        """The fitted mean at new rows.

        Parameters
        ----------
        X : (q, p) or (..., q, p) array_like, or data frame
            Without the intercept's column. A frame's columns are matched by name. Leading axes
            broadcast with the fits'.
        groups : (q,) array_like, optional
            For a fit from `regress_groups`: predict each row by its own group's fit.

        Returns
        -------
        ndarray
            ``(*fit.shape, q)``; with `groups`, ``(q,)``.
        """
        if groups is not None:
            stacked, positions = self._by_group(X, groups)

            def evaluate(rows: slice, mean: Mean) -> Array:
                return mean.at(mean.working_rows(stacked.map(lambda all_rows: all_rows[rows])))

            return by_own_fit(evaluate, positions, self._mean)[..., 0]
        if is_sparse(X) and X.shape[1:] == (self._predictors,) and self._spec.degree is None:
            coef, first = self.coef.reshape(-1, self.coef.shape[-1]), self._spec.intercept
            means = (X @ coef[:, first:].T).T + first * coef[:, :1]
            if self._spec.missing != "drop" and not np.isfinite(X.tocsr().data).all():
                raise ValueError("X has NaN or infinity")
            return means.reshape(*self.shape, -1)
        points, shape = self._points(X)
        return self._mean.at(self._mean.working_rows(points)).reshape(shape)[()]

    def interval(
        self,
        X: Any,
        level: float = 0.95,
        kind: Literal["mean", "observation"] = "mean",
        *,
        groups: Any = None,
        weights: Any = None,
    ) -> Vectors:
        """Intervals at new rows, for the mean or for one new observation.

        They are NaN for a row whose mean a deficient fit cannot identify.

        Parameters
        ----------
        X, groups
            As in `predict`.
        level : float
        kind : {"mean", "observation"}
        weights : float or (q,) array_like, optional
            Of the new observations. A fit with `weights` or `sigma` requires them.

        Returns
        -------
        ndarray
            Shaped like `predict`'s result, with a last axis that holds the lower and upper bound.
        """
        check_indexes(index_of(X, "X"), index_of(weights, "weights"))
        if groups is not None:
            stacked, positions = self._by_group(X, groups)
            each = observation_weights(weights, kind, positions.shape, self._spec)

            def evaluate(rows: slice, mean: Mean, spread: Uncertainty) -> Array:
                own = None if each is None else each[rows].reshape(-1, *[1] * len(self.shape))
                return spread.around(mean, stacked.map(lambda all_rows: all_rows[rows]), level, own)

            return by_own_fit(evaluate, positions, self._mean, self._uncertainty)[..., 0, :]
        points, shape = self._points(X)
        each = observation_weights(weights, kind, shape, self._spec)
        if each is not None and shape == self.shape:  # one row
            each = each[..., None]
        return self._uncertainty.around(self._mean, points, level, each).reshape(*shape, 2)

    def summary(self) -> Summary:
        """A table of the fit, as text that a notebook shows as HTML."""
        return summarise(self)

    def to_frame(self, backend: str | None = None) -> Any:
        """A data frame with a row for each fit, indexed by group or row.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            By default the library that X came from, or pandas. Where a library has no index, the
            labels are the first columns.
        """
        return to_frame(self, backend)

    def __repr__(self) -> str:
        kind = type(self).__name__
        if self.shape:
            return f"{kind}(shape={self.shape}, names={self.names!r:.200})"
        coef = np.array2string(self.coef, precision=6, separator=", ", threshold=12)
        return f"{kind}(coef={coef}, r2={self.r2:.6g}, nobs={self.nobs}, rank={self.rank})"
