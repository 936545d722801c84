"""The result of a regression. Every statistic is computed here, when it is first read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, Literal, Self

import numpy as np

from fastlsq._entry.spread import sandwich_root, spread
from fastlsq._inference import bounds, two_sided_p
from fastlsq._intake import Points, check_indexes, index_of, is_sparse, take, take_points
from fastlsq._numbers import Array
from fastlsq._regression.gram import root_from_gram
from fastlsq._regression.keys import Directory
from fastlsq._regression.prediction import Mean, Spread, by_own_fit
from fastlsq._regression.report import Summary, summarise, to_frame
from fastlsq._regression.wald import chi_square
from fastlsq._stored import Stored, freeze

# The arrays that have an axis for the targets, where one design has several.
PER_TARGET = ("coef", "rss", "tss", "inner", "basic", "meat", "wald")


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

    # The arrays are described in `_kernels/results.pxd`. `constant.py` adds `constant` and `wald`,
    # `origins.py` adds `origin`, and a sparse fit `basic`, its solution on the root's columns. The
    # model holds the options, and the labels of the columns and the fits.
    _arrays: dict[str, Array]
    _model: dict[str, Any]
    _FORMAT = 2

    def __init__(self, arrays: dict[str, Array], model: dict[str, Any]) -> None:
        fields = self.__dict__  # several times quicker than a frozen dataclass's own way
        fields["_arrays"], fields["_model"] = arrays, model

    @classmethod
    def _migrate(cls, found: int, fields: dict[str, Any]) -> dict[str, Any]:
        if found == 2:
            return fields
        arrays, model = dict(fields["_arrays"]), fields["_model"]
        model = model | {"weighted": bool(np.any(arrays.get("log_weights", 0)))}
        if "constant_column" in arrays:  # format 1 named the column to leave out of Wald's test
            old = Fit(arrays, model)
            if "meat" in arrays and not model["intercept"]:
                arrays["wald"] = old._wald_without(old._get("constant_column"))
            del arrays["constant_column"]
        return {"_arrays": arrays, "_model": model}

    def _wald_without(self, constant: Array) -> Array:
        with np.errstate(all="ignore"):
            lengths = np.linalg.norm(self._root, axis=-2)
            lengths = np.where(constant | (lengths == 0), np.inf, lengths)
            inverse = np.linalg.pinv(np.nan_to_num(self._root / lengths[..., None, :]), rcond=1e-7)
            scores = (self._working_solution / lengths)[..., None, :] @ inverse
            statistic = np.sum(scores**2, axis=(-1, -2)) / self._slopes
        return np.where(constant.sum(axis=-1) == 1, statistic, np.nan)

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
        """From `regress_groups`, the keys in order: fit g belongs to ``groups[g]``."""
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
        """The residual degrees of freedom: the rows, effective ones under decay, less the rank."""
        return np.maximum(self._rows - self.rank, 0)

    @cached_property
    def _rows(self) -> Any:
        """For decay factors d, (Σ d)² / Σ d²: so many equal rows give as steady a mean."""
        return np.nan_to_num(self._get("effective_rows", self.nobs))

    @cached_property
    def _mean_square(self) -> Array:
        """Of the weighted residuals, in working units."""
        return self._get("rss") / self._get("mass", self.nobs)

    @cached_property
    def _variance(self) -> Array:
        """Of an error of weight 1, in working units."""
        return self._mean_square * self._rows / self._freedom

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
        return 1 - (1 - self.r2) * (self._rows - self._constant) / self._freedom

    @statistic
    def loglik(self) -> Any:
        """The Gaussian log-likelihood at its maximum."""
        log_square = np.log(self._mean_square) - np.log(4) * sum(self._exponents[1:])
        log_weight = self._get("log_weights", 0) / self._get("mass", self.nobs)
        return (
            self._rows * (log_weight - log_square - np.log(2 * np.pi) - 1) / 2 + 0 * self._freedom
        )

    @statistic
    def aic(self) -> Any:
        """Akaike's information criterion."""
        return 2 * (self.rank - self.loglik)

    @statistic
    def bic(self) -> Any:
        """Schwarz's information criterion."""
        return np.log(self._rows) * self.rank - 2 * self.loglik

    @cached_property
    def _reference_freedom(self) -> Array:
        """Of t, and of F's denominator: `dof`, or one less than the clusters."""
        if "clusters" not in self._arrays:
            return self._freedom
        count = self._get("clusters")
        return np.where(count > 1, count - 1, np.nan) + 0 * self._freedom

    @cached_property
    def _correction(self) -> Array:
        """The factor on the covariance P M P', in which M is the identity if none was summed."""
        factor: Any = 1 + 0 * self._freedom
        with np.errstate(all="ignore"):
            if self.cov_type == "classical":
                factor = self._variance
            elif self.cov_type == "hc1":
                factor = self._rows / self._freedom
            elif self.cov_type == "cluster":
                factor = (1 + 1 / self._reference_freedom) * (self._rows - 1) / self._freedom
            return factor + 0 * self._get("rss")

    @cached_property
    def _root(self) -> Array:
        """Rows whose outer products sum to the working coefficients' covariance."""
        if self.cov_type is None:
            raise ValueError("this fit was made with cov=None; pass cov='classical' for inference")
        if "gram" in self._model:
            return self._with_root._root
        if "root" not in self._arrays:
            return np.full((*self.shape, 1, self._arrays["inner"].shape[-1]), np.nan)
        root = self._get("root")
        if "meat" in self._arrays:
            root = sandwich_root(*(np.ascontiguousarray(self._arrays[n]) for n in ("meat", "root")))
        return root * np.sqrt(self._correction)[..., None, None]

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
        if "origin" in arrays:  # the coefficients are about x = 0
            origin = arrays["origin"]
            if "exponents" in arrays:
                origin = np.ldexp(origin, arrays["exponents"][..., : self._predictors])
            arrays = arrays | {"shift": arrays["shift"] + origin}
            if "nodes" in arrays:
                arrays["nodes"] = arrays["nodes"] + origin[..., None] * [[1], [0]]
        classical = "root" in arrays and "meat" not in arrays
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

    @statistic
    def pvalues(self) -> Any:
        """Two-sided, for each coefficient being zero."""
        return two_sided_p(self.tvalues, self._reference_freedom[..., None])

    def conf_int(self, level: float = 0.95) -> Array:
        """Confidence intervals for the coefficients, with the two bounds on the last axis."""
        return bounds(self.coef, self.stderr, self._reference_freedom[..., None], level)

    @property
    def _slopes(self) -> Array:
        return np.where(self.rank > self._constant, self.rank - self._constant, np.nan)

    @property
    def _working_solution(self) -> Array:
        return np.ldexp(self._get("basic", self._get("inner")), self._exponents[1][..., None])

    @statistic
    def fvalue(self) -> Any:
        """The F statistic for all slopes being zero; under a sandwich covariance, Wald's."""
        if "meat" not in self._arrays:
            return (self._get("tss") / self._get("rss") - 1) * self._freedom / self._slopes
        first = int(self._model["intercept"])
        statistic = chi_square(
            self._working_solution[..., first:],
            self._get("root")[..., first:, first:],
            self._get("meat")[..., first:, first:],
            np.asarray(self.rank - first),
            np.asarray(self._variance * (self.cov_type != "classical")),
        ) / (self._correction * self._slopes)
        if "clusters" in self._arrays:  # their scores sum to zero
            statistic = np.where(self._slopes > self._reference_freedom, np.nan, statistic)
        if "wald" in self._arrays:
            return np.where(self._constant, self._get("wald"), statistic)
        return statistic

    @statistic
    def f_pvalue(self) -> Any:
        """The p value of `fvalue`."""
        from scipy.special import fdtrc

        return fdtrc(self._slopes, self._reference_freedom, np.maximum(self.fvalue, 0))

    @cached_property
    def _mean(self) -> Mean:
        scaled = "exponents" in self._arrays and "inner" in self._arrays
        return Mean(
            self._model["intercept"], self._get("inner", self._get("coef")), self._get("origin"),
            self._exponents[0] if scaled else None, self._get("shift"), self._get("stretch"),
            self._get("nodes"),
        )  # fmt: skip

    @cached_property
    def _uncertainty(self) -> Spread:
        if "gram" in self._model:
            return self._with_root._uncertainty
        with np.errstate(all="ignore"):
            noise = np.ldexp(self._variance, -2 * self._exponents[2])
        exponent = np.broadcast_to(self._exponents[1], self.shape)
        null = self._get("null")
        design_root = None if null is None else self._get("root")
        return Spread(self._root, noise, exponent, self._reference_freedom, null, design_root)

    @cached_property
    def _directory(self) -> Directory:
        if self.groups is None:
            raise ValueError("groups can be given only to a fit from regress_groups")
        return Directory(self.groups)

    def _take_points(self, X: Any) -> Points:
        return take_points(X, "X", self._predictors, self._model["labels"], self._model["missing"])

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

    def _observation_weights(self, weights: Any, kind: str, shape: tuple[int, ...]) -> Array | None:
        if kind not in ("mean", "observation"):
            raise ValueError(f"kind must be 'mean' or 'observation'; got {kind!r}")
        if kind == "mean":
            if weights is not None:
                raise ValueError("weights are for kind='observation'; a mean has none")
            return None
        if weights is None and self._model["weighted"]:
            raise ValueError(
                "this fit is weighted, so an interval for an observation needs weights=: one over "
                "each new row's variance, on the scale of the fit's weights or sigma"
            )
        values = take(1.0 if weights is None else weights, "weights").floats()
        gaps = ~np.isfinite(values) & (self._model["missing"] == "drop")
        if not (gaps | ((values > 0) & (values < np.inf))).all():
            raise ValueError("the weights of new observations must be positive and finite")
        try:
            return np.broadcast_to(np.where(gaps, np.nan, values), shape)
        except ValueError:
            raise ValueError(
                f"weights of shape {values.shape} do not broadcast to the new rows' {shape}"
            ) from None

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
            stacked, positions = self._by_group(X, groups)

            def evaluate(rows: slice, mean: Mean) -> Array:
                return mean.at(mean.working_rows(stacked.map(lambda all_rows: all_rows[rows])))

            return by_own_fit(evaluate, positions, self._mean)[..., 0]
        if is_sparse(X) and X.shape[1:] == (self._predictors,) and self._model["degree"] < 0:
            coef, first = self.coef.reshape(-1, self.coef.shape[-1]), self._model["intercept"]
            means = (X @ coef[:, first:].T).T + first * coef[:, :1]
            if self._model["missing"] != "drop" and not np.isfinite(X.tocsr().data).all():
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
    ) -> Array:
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
            each = self._observation_weights(weights, kind, positions.shape)

            def evaluate(rows: slice, mean: Mean, spread: Spread) -> Array:
                own = None if each is None else each[rows].reshape(-1, *[1] * len(self.shape))
                return spread.around(mean, stacked.map(lambda all_rows: all_rows[rows]), level, own)

            return by_own_fit(evaluate, positions, self._mean, self._uncertainty)[..., 0, :]
        points, shape = self._points(X)
        each = self._observation_weights(weights, kind, shape)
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
