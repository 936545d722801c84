"""Series on one set of rows: sort them once, refit robustly, and evaluate anywhere."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastlsq._entry.local import Curve, Sites, find_ties, spatial_order
from fastlsq._errors import check_range
from fastlsq._numbers import Array

_EPSILON = float(np.finfo(float).eps)


class Rule(NamedTuple):
    """What to fit. Exactly one of `span` and `bandwidth` is set, once a bandwidth is chosen."""

    kernel: str
    degree: int
    iterations: int
    span: float | None
    bandwidth: Any  # a float, or an array with one per predictor
    spreads: Any  # with a span: None, or what each predictor is divided by


def safe_unit(size: float) -> float:
    """The power of two to divide by, so that squares and sums stay in range. Usually 1.

    Large values come down only to about 1e60: they may be outliers, and the rest must not vanish.
    """
    if size == 0 or 1e-30 < size < 1e60:
        return 1.0
    return math.ldexp(1.0, math.frexp(size)[1] - (1 if size < 1 else 200))


def _in_units(values: Array) -> tuple[Array, float]:
    unit = safe_unit(max(-values.min(), values.max()))
    return (values if unit == 1 else values / unit), unit


def _median(values: Array) -> float:
    """Destroys the order of `values`."""
    half = len(values) // 2
    values.partition(half)
    return float(values[half] if len(values) % 2 else (values[half] + values[:half].max()) / 2)


class Rows:
    """Finite rows with positive weights, sorted so that ties are adjacent, and in safe units."""

    def __init__(self, x: Array, series: Array, weights: Array | None) -> None:
        """`x` is (n, d) and `series` is (k, n)."""
        self.order = x[:, 0].argsort() if x.shape[1] == 1 else np.lexsort(x.T)
        self.x = x.take(self.order, axis=0)
        if x.shape[1] == 1:
            self.x_units = np.array([safe_unit(max(-self.x[0, 0], self.x[-1, 0]))])
        else:
            self.x_units = np.array([_in_units(column)[1] for column in x.T])
        self.x /= self.x_units
        self.series = [_in_units(y.take(self.order)) for y in series]
        self.weights = None if weights is None else _in_units(weights.take(self.order))[0]
        self.rows_before = find_ties(self.x)


class Smoother:
    """The fits of one rule to some rows. Results are (k, ...), a series at a time."""

    def __init__(self, rows: Rows, rule: Rule, workers: int | None) -> None:
        self.rows, self.rule = rows, rule
        count, dimensions = rows.x.shape
        sites, rows_before, site_of_row = rows.x, rows.rows_before, None
        neighbours, radius = 0, 1.0
        if rule.span is not None:
            neighbours = max(math.floor(min(rule.span, 1) * count + 1e-9), 1)
            radius = max(rule.span, 1) ** (1 / dimensions)
        if dimensions == 1:
            self.metric = np.array([1.0])
            if rule.span is None:
                radius = float(np.reshape(rule.bandwidth, ())) / rows.x_units[0]
        else:
            lengths = rule.bandwidth if rule.span is None else rule.spreads
            self.metric = rows.x_units / (rows.x_units.max() if lengths is None else lengths)
            with np.errstate(over="ignore"):
                check_range((np.ptp(rows.x, axis=0) * self.metric) ** 2, "the distances")
        if len(rows_before) <= count or dimensions > 1:
            starts = rows_before.astype(np.intp)
            sites, sizes = sites.take(starts[:-1], axis=0), np.diff(starts)
            position = np.arange(len(sites))
            if dimensions > 1:
                order = spatial_order(sites, self.metric)
                sites, position[order] = sites.take(order, axis=0), position.copy()
                rows_before = np.cumsum(np.append(0.0, sizes[order]))
            site_of_row = position.repeat(sizes)
        self.site_of_row = site_of_row
        self.sites = Sites(
            sites, self.metric, rows_before, rows.x, site_of_row,
            rule.kernel, rule.degree, neighbours, radius, workers,
        )  # fmt: skip

    @cached_property
    def at_sites(self) -> tuple[Array, Array, Array | None]:
        return self.sites.place()

    def fit_sites(self, curve: Curve) -> Array:
        return curve.fit(self.at_sites)[0]

    def by_row(self, of_sites: Array) -> Array:
        return of_sites if self.site_of_row is None else of_sites.take(self.site_of_row)

    @cached_property
    def fits(self) -> list["_SeriesFit"]:
        return [_SeriesFit(self, y) for y, _ in self.rows.series]

    def fitted(self, out: Array) -> None:
        """Write the fitted values in the rows' given order."""
        for row, fit, (_, unit) in zip(out, self.fits, self.rows.series, strict=True):
            values = self.by_row(fit.at_sites(self))
            row[self.rows.order] = values if unit == 1 else values * unit
        check_range(out, "the fitted values or the distances")

    def evaluate(self, queries: Array, what: str) -> Array:
        """The "values" (k, q), the "slopes" (k, q, d) or the "errors" (k, q) at finite queries."""
        queries = np.divide(queries, self.rows.x_units, order="C")
        order: Any = slice(None)
        if len(queries) > 1:
            one = len(self.metric) == 1
            order = queries[:, 0].argsort() if one else spatial_order(queries, self.metric)
            queries = queries.take(order, axis=0)
        placed = self.sites.place(queries)
        out = np.empty((len(self.fits), *queries.shape[: 1 + (what == "slopes")]))
        for row, fit, (_, unit) in zip(out, self.fits, self.rows.series, strict=True):
            if what == "errors":
                row[order] = fit.standard_errors(self, placed) * unit
            elif what == "slopes":
                row[order] = fit.at(placed, True) * (unit / self.rows.x_units)
            else:
                row[order] = fit.at(placed, False) * unit
        if what != "errors":
            check_range(out, "the fitted values or the distances")
        return out

    def degrees_of_freedom(self) -> Array:
        return np.array([fit.noise(self)[2] for fit in self.fits])


class _SeriesFit:
    """One series, with Cleveland's robust refits. It holds no reference back to its smoother."""

    def __init__(self, smoother: Smoother, y: Array) -> None:
        sites, prior = smoother.sites, smoother.rows.weights
        self.y = y
        self.plain = self.curve = Curve(sites, y, prior)
        self.scale: float | None = None  # 6 median |residual|, of the last refit
        self._plain_at_sites: Array | None = None
        self._at_sites: Array | None = None
        self._noise: tuple[Curve, float, float] | None = None
        rounding = self._rounding_level() if smoother.rule.iterations else 0
        for _ in range(smoother.rule.iterations):
            fitted = self.at_sites(smoother)
            median = _median(sites.residual_sizes(y, fitted))
            if median <= rounding:
                break
            self.scale = 6 * median
            self.curve = Curve(sites, y, sites.reweigh(y, prior, fitted, self.scale), True)
            self._at_sites = None

    def _rounding_level(self) -> float:
        """Of a typical residual: y's own rounding, and the fit's. Outliers must not raise it."""
        sample = self.y[:: len(self.y) // 32 + 1].copy()
        sample.sort()
        low, high = float(sample[len(sample) // 4]), float(sample[(3 * len(sample) - 1) // 4])
        return 8 * _EPSILON * max(-low, high) + 1e-13 * (high - low)

    def at_sites(self, smoother: Smoother) -> Array:
        if self._at_sites is None:
            values = smoother.fit_sites(self.curve)
            if self._plain_at_sites is None:
                self._plain_at_sites = values
            else:  # a window whose every point was rejected keeps the plain fit
                np.copyto(values, self._plain_at_sites, where=np.isnan(values))
            self._at_sites = values
        return self._at_sites

    def at(self, placed: tuple[Array, ...], slopes: bool) -> Array:
        results = self.curve.fit(placed, slopes)
        if self.curve is not self.plain:
            rejected = np.isnan(results[0])
            if rejected.any():
                again = tuple(part[rejected] for part in placed)
                results[slopes][rejected] = self.plain.fit(again, slopes)[slopes]
        return results[slopes]

    def noise(self, smoother: Smoother) -> tuple[Curve, float, float]:
        """A curve that gives variances, the errors' standard deviation, and its degrees of freedom.

        For the smoother matrix L, the weighted squared residuals sum to sigma² (n - 2 tr L +
        tr L'L) on average. A robust fit behaves like the plain fit to pseudo-residuals
        psi(r) / mean(psi'), as any M-estimator does.
        """
        if self._noise is None:
            prior = smoother.rows.weights
            curve = Curve(smoother.sites, self.y, prior, False, True)
            _, _, leverages, variances = curve.fit(smoother.at_sites, False, True)
            weights = 1.0 if prior is None else prior
            freedom = float(np.sum(1 + weights * smoother.by_row(variances - 2 * leverages)))
            residuals = self.y - smoother.by_row(self.at_sites(smoother))
            if self.scale is not None:
                square = np.minimum(np.abs(residuals), self.scale) / self.scale
                square *= square
                residuals *= (1 - square) ** 2 / np.mean((1 - square) * (1 - 5 * square))
            if freedom < 1e-8 * len(self.y):  # the fit interpolates
                freedom = math.nan
            size = np.abs(residuals).max() or 1.0
            deviation = size * math.sqrt(np.sum(weights * (residuals / size) ** 2) / freedom)
            self._noise = curve, deviation, freedom
        return self._noise

    def standard_errors(self, smoother: Smoother, placed: tuple[Array, ...]) -> Array:
        curve, deviation, _ = self.noise(smoother)
        return deviation * np.sqrt(np.maximum(curve.fit(placed)[3], 0))
