"""The result of a regression. Every statistic is computed here, when it is first read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, Literal, Self

import numpy as np

from fastlsq._entry.spread import sandwich_root, spread
from fastlsq._inference import bounds, two_sided_p
from fastlsq._intake import check_indexes, index_of, is_sparse, take_points
from fastlsq._numbers import Array
from fastlsq._regression.gram import root_from_gram
from fastlsq._regression.keys import positions_of
from fastlsq._regression.report import Summary, summarise, to_frame
from fastlsq._stored import Stored, freeze

# The arrays that have an axis for the targets, where one design has several.
PER_TARGET = ("coef", "rss", "tss", "inner", "basic", "meat")


def statistic(method: Callable[[Any], Any]) -> "cached_property[Any]":
    """A read-only result, in which what is undefined is quietly NaN."""

    @wraps(method)
    def compute(self: Any) -> Any:
        with np.errstate(all="ignore"):
            value = np.asarray(method(self))
        return freeze(value) if value.ndim else value.item()

    return cached_property(compute)


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Fit(Stored):
    """One regression, or many. It keeps no reference to the data.

    Definitions are statsmodels'. What is undefined is NaN, and so is all inference under ridge,
    whose estimates are biased. For many fits every result has the fits' axes first, and ``fit[i]``
    is fit i.
    """

    # The arrays are described in `_kernels/results.pxd`. `constant` is added for a design whose
    # columns span one, and `basic`, the solution on the root's columns, for a sparse one. The model
    # holds the options, and the labels of the columns and the fits.
    _arrays: dict[str, Array]
    _model: dict[str, Any]

    def __init__(self, arrays: dict[str, Array], model: dict[str, Any]) -> None:
        fields = self.__dict__  # several times quicker than a frozen dataclass's own way
        fields["_arrays"], fields["_model"] = arrays, model

    def _get(self, name: str, absent: Any = None) -> Any:
        """An array with all the fits' axes, in a shape that broadcasts."""
        array = self._arrays.get(name)
        if array is None:
            return absent
        design_axes = self._arrays["rank"].ndim
        if name not in PER_TARGET and self._arrays["rss"].ndim > design_axes:
            return np.expand_dims(array, design_axes)
        return array

    @property
    def shape(self) -> tuple[int, ...]:
        """The fits' axes; empty for one fit."""
        return self._arrays["rss"].shape

    def __getitem__(self, key: Any) -> Self:
        key = key if isinstance(key, tuple) else (key,)
        np.broadcast_to(0, self.shape)[key]  # raises for an index beyond the fits' axes
        arrays = {}
        for name in self._arrays:
            array = self._get(name)
            own = array.shape[len(self.shape) :]
            whole = np.broadcast_to(array, self.shape + own)
            arrays[name] = np.array(whole[key + (slice(None),) * len(own)], order="C")
        if "exponents" in arrays:  # each fit keeps its own target's
            chosen = [np.broadcast_to(e, self.shape)[key] for e in self._exponents[1:]]
            kept = arrays["exponents"][..., : self._predictors]
            arrays["exponents"] = np.concatenate([kept, np.stack(chosen, axis=-1)], axis=-1).copy()
        return type(self)(freeze(arrays), freeze(self._model_of(key)))

    def _model_of(self, key: tuple[Any, ...]) -> dict[str, Any]:
        """The model, with the labels of the chosen fits where their axes stay in place."""
        model = dict(self._model)
        parts: tuple[Any, ...] = (*key, *[slice(None)] * (len(self.shape) - len(key)))
        regular = not any(part is None or part is ... or np.ndim(part) > 1 for part in parts)
        regular = regular and sum(map(np.ndim, parts)) <= 1
        kept = [regular and (isinstance(part, slice) or np.ndim(part) == 1) for part in parts]
        if "axis" in model:
            name = "groups" if "groups" in model else "index"
            labels = np.arange(self.shape[0]) if model[name] is None else model[name]
            model[name] = labels[parts[0]] if kept[0] else None
            if not kept[0]:
                del model["axis"], model[name]
        if model["targets"] is not None and len(self.shape) > ("axis" in self._model):
            names = np.fromiter(model["targets"], object)[parts[-1], ...] if regular else None
            whole = kept[-1] or not any(kept)
            model["targets"] = tuple(np.atleast_1d(names)) if names is not None and whole else None
        return model

    def __iter__(self) -> Iterator[Self]:
        if not self.shape:
            raise TypeError("one fit cannot be iterated over")
        return (self[i] for i in range(self.shape[0]))

    @property
    def coef(self) -> Array:
        """The coefficients, with the intercept first."""
        return self._arrays["coef"]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of the coefficients."""
        labels = self._model["labels"] or (f"x{j + 1}" for j in range(self._predictors))
        return ("intercept",) * self._model["intercept"] + tuple(map(str, labels))

    @property
    def groups(self) -> Array | None:
        """From `regress_groups`, the sorted keys: fit g belongs to ``groups[g]``."""
        return self._model.get("groups")

    @property
    def cov_type(self) -> str | None:
        """The kind of covariance that was asked for."""
        return self._model["cov"]

    @property
    def _predictors(self) -> int:
        return self._arrays["coef"].shape[-1] - self._model["intercept"]

    @cached_property
    def _exponents(self) -> tuple[Any, Any, Any]:
        """Of the powers of two that scaled the predictors, each target and the root weights."""
        exponents, p = self._get("exponents"), self._predictors
        if exponents is None:
            return np.zeros(p, int), np.array(0), np.array(0)
        targets = self._arrays["exponents"][..., p:-1].reshape(self.shape)
        return exponents[..., :p], targets, exponents[..., -1]

    @property
    def _constant(self) -> Any:
        return self._get("constant", self._model["intercept"])

    @statistic
    def rss(self) -> Any:
        """The weighted sum of squared residuals, without any penalty."""
        return np.ldexp(self._known(self._get("rss")), -2 * sum(self._exponents[1:]))

    @statistic
    def rank(self) -> Any:
        """Of the design, with its intercept; under ridge, of the penalised design."""
        return np.broadcast_to(self._get("rank"), self.shape)

    @statistic
    def nobs(self) -> Any:
        """The rows that were used: no gaps, and a positive weight."""
        return np.broadcast_to(self._get("nobs"), self.shape)

    @statistic
    def dof(self) -> Any:
        """The residual degrees of freedom, ``nobs - rank``."""
        return np.maximum(self.nobs - self.rank, 0)

    def _known(self, values: Any) -> Array:
        return np.where(self._get("nobs") > 0, values, np.nan)

    @cached_property
    def _freedom(self) -> Array:
        """The degrees of freedom for inference: NaN if there are none, or under ridge."""
        return np.where((self.dof > 0) & (self._model["ridge"] == 0), self.dof, np.nan)

    @statistic
    def r2(self) -> Any:
        """The share of variance explained; uncentred without an intercept or a constant column."""
        tss = self._get("tss")
        return np.where(tss > 0, 1 - self._get("rss") / tss, np.nan)

    @statistic
    def adj_r2(self) -> Any:
        """R², adjusted for the number of coefficients."""
        return 1 - (1 - self.r2) * (self.nobs - self._constant) / self._freedom

    @statistic
    def loglik(self) -> Any:
        """The Gaussian log-likelihood at its maximum."""
        log_rss = np.log(self._get("rss")) - np.log(4) * sum(self._exponents[1:])
        value = self._get("log_weights", 0) - self.nobs * (
            log_rss - np.log(self.nobs) + np.log(2 * np.pi) + 1
        )
        return value / 2 + 0 * self._freedom

    @statistic
    def aic(self) -> Any:
        """Akaike's information criterion."""
        return 2 * (self.rank - self.loglik)

    @statistic
    def bic(self) -> Any:
        """Schwarz's information criterion."""
        return np.log(self.nobs) * self.rank - 2 * self.loglik

    @cached_property
    def _root(self) -> Array:
        """Rows whose outer products sum to the working coefficients' covariance."""
        kind = self.cov_type
        if kind is None:
            raise ValueError("this fit was made with cov=None; pass cov='classical' for inference")
        if "gram" in self._model:
            return self._with_root._root
        if "root" not in self._arrays:
            return np.full((*self.shape, 1, self._arrays["inner"].shape[-1]), np.nan)
        factor = {"classical": self._get("rss"), "hc1": self.nobs}.get(kind, self._freedom)
        if kind == "cluster":
            count = np.where(self._get("clusters") > 1, self._get("clusters"), np.nan)
            factor = count / (count - 1) * (self.nobs - 1)
        root = self._get("root")
        if kind != "classical":
            root = sandwich_root(*(np.ascontiguousarray(self._arrays[n]) for n in ("meat", "root")))
        return root * np.sqrt(factor / self._freedom + 0 * self._get("rss"))[..., None, None]

    @cached_property
    def _with_root(self) -> "Fit":
        """A sparse fit keeps its Gram matrix until the dense root is wanted."""
        model, ranks = dict(self._model), self._arrays["rank"]
        root = root_from_gram(model.pop("gram"), int(ranks.max(initial=0)))
        return Fit(self._arrays | {"root": np.tile(root, (*ranks.shape, 1, 1))}, model)

    def _spread(self, whole: bool) -> Array:
        """The standard errors, or a whole root of the covariance."""
        arrays, model = self._arrays, self._model
        if "gram" in model:
            return self._with_root._spread(whole)
        classical = model["cov"] == "classical" and "root" in arrays
        root = arrays["root"] if classical else np.ascontiguousarray(self._root)
        return spread(arrays, root, model["intercept"], classical, whole)

    @statistic
    def cov(self) -> Any:
        """The coefficients' covariance matrix, of the kind in `cov_type`."""
        rows = self._spread(True)
        return rows.swapaxes(-1, -2) @ rows

    @cached_property
    def stderr(self) -> Array:
        """The standard errors. NaN for a coefficient that the data cannot identify."""
        return self._spread(False)

    @statistic
    def tvalues(self) -> Any:
        """Each coefficient over its standard error."""
        return self.coef / self.stderr

    @property
    def _reference_freedom(self) -> Array:
        """Of the t distribution. Robust covariances hold for large samples, and use the normal."""
        return (self._freedom * (1 if self.cov_type == "classical" else np.inf))[..., None]

    @statistic
    def pvalues(self) -> Any:
        """Two-sided, for each coefficient being zero."""
        return two_sided_p(self.tvalues, self._reference_freedom)

    def conf_int(self, level: float = 0.95) -> Array:
        """Confidence intervals for the coefficients, with the two bounds on the last axis."""
        return bounds(self.coef, self.stderr, self._reference_freedom, level)

    @statistic
    def fvalue(self) -> Any:
        """The F statistic for all slopes being zero; under a robust covariance, Wald's."""
        slopes = np.where(self.rank > self._constant, self.rank - self._constant, np.nan)
        if self.cov_type in (None, "classical") or "root" not in self._arrays:
            return (self._get("tss") / self._get("rss") - 1) * self._freedom / slopes
        # A constant that is spread over several columns cannot be left out of the test.
        first = np.arange(self._root.shape[-1]) < self._model["intercept"]
        untested = self._get("constant_column", first)
        slopes = np.where(untested.sum(axis=-1) == self._constant, slopes, np.nan)
        lengths = np.linalg.norm(self._root, axis=-2)
        lengths = np.where(untested | (lengths == 0), np.inf, lengths)
        inverse = np.linalg.pinv(np.nan_to_num(self._root / lengths[..., None, :]), rcond=1e-7)
        scaled = np.ldexp(self._get("basic", self._get("inner")), self._exponents[1][..., None])
        scaled /= lengths
        return np.sum((scaled[..., None, :] @ inverse) ** 2, axis=(-1, -2)) / slopes

    @statistic
    def f_pvalue(self) -> Any:
        """The p value of `fvalue`."""
        from scipy.special import fdtrc

        freedom = self._get("clusters", self._freedom + 1) - 1
        return fdtrc(self.rank - self._constant, freedom, self.fvalue)

    def _working_rows(self, points: Array) -> Array:
        """New rows in the basis that the fit was made in."""
        if "inner" in self._arrays:
            if "exponents" in self._arrays:
                points = np.ldexp(points, self._exponents[0][..., None, :])
            points = points - self._get("shift")[..., None, :]
        return np.insert(points, 0, 1.0, axis=-1) if self._model["intercept"] else points

    def _points(self, X: Any) -> tuple[Array, tuple[int, ...]]:
        """New rows as (..., q, predictors), and the shape of a result for them."""
        model = self._model
        points = take_points(X, "X", self._predictors, model["labels"], model["missing"])
        if points.ndim == 1:
            return points[None], self.shape
        try:
            return points, np.broadcast_shapes((*self.shape, 1), points.shape[:-1])
        except ValueError:
            raise ValueError(
                f"X of shape {points.shape} does not broadcast with fits of shape {self.shape}"
            ) from None

    def _mean(self, rows: Array) -> Array:
        return (rows @ self._get("inner", self.coef)[..., None])[..., 0]

    def _by_group(self, X: Any, groups: Any) -> tuple[Self, Array]:
        """Each row's own fit, and the rows as a stack with one for each fit."""
        if self.groups is None:
            raise ValueError("groups can be given only to a fit from regress_groups")
        check_indexes(index_of(X, "X"), index_of(groups, "groups"))
        positions = positions_of(groups, self.groups)
        points = take_points(
            X, "X", self._predictors, self._model["labels"], self._model["missing"]
        )
        if points.shape[:-1] != positions.shape:
            raise ValueError(f"X has shape {points.shape}, but groups has {len(positions)} rows")
        return self[positions], np.expand_dims(points, tuple(range(1, len(self.shape) + 1)))

    def predict(self, X: Any, *, groups: Any = None) -> Any:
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
            fits, stacked = self._by_group(X, groups)
            return fits.predict(stacked)[..., 0]
        if is_sparse(X) and X.shape[1:] == (self._predictors,) and self._model["degree"] < 0:
            coef, first = self.coef.reshape(-1, self.coef.shape[-1]), self._model["intercept"]
            means = (X @ coef[:, first:].T).T + first * coef[:, :1]
            if self._model["missing"] != "drop" and not np.isfinite(X.tocsr().data).all():
                raise ValueError("X has NaN or infinity")
            return means.reshape(*self.shape, -1)
        points, shape = self._points(X)
        return self._mean(self._working_rows(points)).reshape(shape)[()]

    def interval(
        self,
        X: Any,
        level: float = 0.95,
        kind: Literal["mean", "observation"] = "mean",
        *,
        groups: Any = None,
    ) -> Array:
        """Intervals at new rows, for the mean or for one new observation of weight 1.

        Parameters
        ----------
        X, groups
            As in `predict`.
        level : float
        kind : {"mean", "observation"}

        Returns
        -------
        ndarray
            Shaped like `predict`'s result, with a last axis that holds the lower and upper bound.
        """
        if kind not in ("mean", "observation"):
            raise ValueError(f"kind must be 'mean' or 'observation'; got {kind!r}")
        if groups is not None:
            fits, stacked = self._by_group(X, groups)
            return fits.interval(stacked, level, kind)[..., 0, :]
        points, shape = self._points(X)
        rows = self._working_rows(points)
        variance = np.sum((rows @ self._root.swapaxes(-1, -2)) ** 2, axis=-1)
        if kind == "observation":
            noise = np.ldexp(self._get("rss") / self._freedom, -2 * self._exponents[2])
            variance = variance + noise[..., None]
        error = np.ldexp(np.sqrt(variance), -self._exponents[1][..., None])
        return bounds(self._mean(rows), error, self._reference_freedom, level).reshape(*shape, 2)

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
