"""The result of a local regression."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastlsq._data.intake import Points, take_points
from fastlsq._data.numbers import amid
from fastlsq._local.smoother import Rule, Smoother, SortedRows
from fastlsq._native.runtime.arrays import Array, Floats, freeze


class Group(NamedTuple):
    """Series that keep the same rows."""

    columns: Any  # an index into the series
    kept: Array | None  # a mask of the rows; None for all
    rows: SortedRows


def origin_of(x: Points) -> Array | None:
    """For predictors that float64 rounds, such as nanoseconds: they are smoothed as differences."""
    return None if x.low is None else amid(x.values, 0)[0] * x.low.any(axis=0)


def group_series(x: Array, series: Array, weights: Array | None, *, gaps: bool) -> list[Group]:
    """A series that keeps no rows is in no group."""
    if not gaps and (weights is None or weights.all()):
        return [Group(slice(None), None, SortedRows(x, series, weights))]
    usable = np.isfinite(series) & np.isfinite(x).all(axis=1)
    if weights is not None:
        usable &= np.isfinite(weights) & (weights > 0)
    patterns: dict[bytes, list[int]] = {}
    for column, kept in enumerate(usable):
        patterns.setdefault(kept.tobytes(), []).append(column)
    groups = []
    for columns in patterns.values():
        kept = usable[columns[0]]
        if kept.any():
            kept_weights = None if weights is None else weights[kept]
            rows = SortedRows(x[kept], series[columns][:, kept], kept_weights)
            groups.append(Group(columns, kept, rows))
    return groups


@dataclass(frozen=True, eq=False, repr=False)
class LocalFit:
    """A local regression, which can be evaluated anywhere. It keeps its own copy of the data.

    With several series, results have one more axis, after the points'.

    Attributes
    ----------
    x : (n, d) ndarray
        The predictors; dates are seconds since 1970.
    y : (n,) or (n, k) ndarray
    weights : (n,) ndarray or None
    bandwidth : float, (d,) ndarray or None
        As given or as chosen by cross-validation; None with a span.
    span : float or None
    kernel : str
    degree : int
    iterations : int
    """

    x: Array
    y: Array
    weights: Array | None
    bandwidth: Floats | None
    span: float | None
    kernel: str
    degree: int
    iterations: int
    _spreads: Array | None
    _labels: tuple[Hashable, ...] | None
    _target: Hashable  # y's name
    _dates: bool
    _missing: str
    _workers: int | None
    _widens: bool  # as in `Rule`
    _x_low: Array | None  # what float64 rounded off x

    @cached_property
    def _origin(self) -> Array | None:
        return origin_of(Points(self.x, self._x_low))

    def _shifted(self, points: Points) -> Array:
        return points.values if self._origin is None else points.less(self._origin)

    @cached_property
    def _x(self) -> Array:
        return self._shifted(Points(self.x, self._x_low))

    @cached_property
    def _series(self) -> Array:
        return self.y.reshape(len(self.y), -1).T

    @cached_property
    def _groups(self) -> list[Group]:
        return group_series(self._x, self._series, self.weights, gaps=self._missing == "drop")

    @cached_property
    def _smoothers(self) -> list[Smoother]:
        rule = Rule(
            self.kernel,
            self.degree,
            self.iterations,
            span=self.span,
            bandwidth=self.bandwidth,
            spreads=self._spreads,
            widens=self._widens,
        )
        return [Smoother(group.rows, rule, self._workers) for group in self._groups]

    def _shaped(self, by_series: Array, shape: tuple[int, ...]) -> Any:
        """From (series, points, ...) to (*shape, series, ...), without a lone series' axis."""
        values = by_series[0] if self.y.ndim == 1 else by_series.swapaxes(0, 1)
        return values.reshape(shape + values.shape[1:])[()]

    @cached_property
    def fitted(self) -> NDArray[np.float64]:
        """The fit at each row, in the order given. NaN for a row that was dropped."""
        out = np.full(self._series.shape, np.nan)
        for (columns, kept, rows), smoother in zip(self._groups, self._smoothers, strict=True):
            if kept is None:
                smoother.fitted(out)
                continue
            values = np.empty((len(columns), len(rows.x)))
            smoother.fitted(values)
            out[np.ix_(columns, kept)] = values
        if self.weights is not None:  # rows of no weight are predicted
            idle = (self.weights == 0) & np.isfinite(self.x).all(axis=1)
            if idle.any():
                values = self._evaluate(self._x[idle], Smoother.values)
                out[:, idle] = values + 0 * self._series[:, idle]
        return freeze(self._shaped(out, self.y.shape[:1]))

    def _evaluate(
        self, points: Array, read: Callable[[Smoother, Array], Array], *axes: int
    ) -> Array:
        """(series, points, *axes)."""
        shape = (len(self._series), len(points), *axes)
        if self._missing == "drop":
            finite = np.isfinite(points).all(axis=1)
            if not finite.all():
                out = np.full(shape, np.nan)
                out[:, finite] = self._evaluate(points[finite], read, *axes)
                return out
        if self._groups[0].kept is None:
            return read(self._smoothers[0], points)
        out = np.full(shape, np.nan)
        for group, smoother in zip(self._groups, self._smoothers, strict=True):
            out[group.columns] = read(smoother, points)
        return out

    def _points(self, at: Any) -> tuple[Array, tuple[int, ...]]:
        points = self._shifted(take_points(at, "at", self.x.shape[1], self._labels, self._missing))
        return points.reshape(-1, self.x.shape[1]), points.shape[:-1]

    def predict(self, at: Any) -> NDArray[np.float64]:
        """The fit at new points.

        Parameters
        ----------
        at : array_like or data frame
            ``(q,)`` or a number for one predictor; ``(q, d)`` or one ``(d,)`` point for several.
            A frame's columns are matched by name.

        Returns
        -------
        (q,) or (q, k) ndarray
        """
        points, shape = self._points(at)
        return self._shaped(self._evaluate(points, Smoother.values), shape)

    def derivative(self, at: Any) -> NDArray[np.float64]:
        """The slope of the local polynomial at each point, which estimates the derivative.

        Parameters
        ----------
        at : array_like or data frame
            As in `predict`.

        Returns
        -------
        ndarray
            Shaped like `predict`'s result, with a last axis of length d for several predictors.
        """
        if self.degree == 0:
            raise ValueError("a fit of degree 0 has no slope; use degree=1 or degree=2")
        points, shape = self._points(at)
        slopes = self._evaluate(points, Smoother.slopes, self.x.shape[1])
        return self._shaped(slopes[..., 0] if self.x.shape[1] == 1 else slopes, shape)

    def interval(self, at: Any, level: float = 0.95) -> NDArray[np.float64]:
        """Pointwise confidence intervals for the smoothed mean. They ignore the smoothing's bias.

        Parameters
        ----------
        at : array_like or data frame
            As in `predict`.
        level : float

        Returns
        -------
        ndarray
            Shaped like `predict`'s result, with a last axis that holds the lower and upper bound.
        """
        points, shape = self._points(at)
        bounds = self._evaluate(points, lambda smoother, at: smoother.intervals(at, level), 2)
        return self._shaped(bounds, shape)

    def __repr__(self) -> str:
        window = f"bandwidth={self.bandwidth}" if self.span is None else f"span={self.span:.4g}"
        return (
            f"LocalFit(rows={len(self.x)}, predictors={self.x.shape[1]}, {window}, "
            f"kernel={self.kernel!r}, degree={self.degree}, iterations={self.iterations})"
        )
