"""Series on one set of rows: sort them once, place the windows, and evaluate anywhere."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastlsq._local.series import Placed, SeriesFit
from fastlsq._native.local.local_bindings import Curve, Sites, find_ties, spatial_order
from fastlsq._native.runtime.arrays import Array
from fastlsq._native.runtime.errors import check_range

WIDEST = 4.0  # ranges of x; a window this wide gives the global polynomial
_BISECTIONS = 12  # of a widened window's logarithm


class Rule(NamedTuple):
    """What to fit. Exactly one of `span` and `bandwidth` is set, once a bandwidth is chosen."""

    kernel: str
    degree: int
    iterations: int
    span: float | None = None
    bandwidth: Any = None  # a float, or an array with one per predictor
    standardises: bool = False  # several predictors get `spreads`
    spreads: Any = None  # with a span: None, or what each predictor is divided by
    widens: bool = False  # a window grows until its value is no noisier than one row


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


def _with_ties_joined(column: Array) -> Array:
    """One of several predictors, in which values that differ only by rounding are made equal."""
    ordered = np.sort(column)
    firsts = ordered[find_ties(ordered[:, None])[:-1].astype(np.intp)]
    if len(firsts) > np.count_nonzero(ordered[1:] != ordered[:-1]):
        return column
    return firsts[firsts.searchsorted(column, "right") - 1]


class SortedRows:
    """Finite rows with positive weights, sorted so that ties are adjacent, and in safe units."""

    def __init__(self, x: Array, series: Array, weights: Array | None) -> None:
        """`x` is (n, d) and `series` is (k, n)."""
        if x.shape[1] > 1:
            x = np.column_stack([_with_ties_joined(column) for column in x.T])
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

    def __init__(self, rows: SortedRows, rule: Rule, workers: int | None) -> None:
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
            sites,
            metric=self.metric,
            rows_before=rows_before,
            rows=rows.x,
            site_of_row=site_of_row,
            kernel=rule.kernel,
            degree=rule.degree,
            neighbours=neighbours,
            radius=radius,
            workers=workers,
        )

    @cached_property
    def at_sites(self) -> Placed:
        return Placed(*self.sites.place())

    def fit_sites(self, curve: Curve) -> Array:
        return self.at_sites.fit(curve)[0]

    def by_row(self, of_sites: Array) -> Array:
        return of_sites if self.site_of_row is None else of_sites.take(self.site_of_row)

    @cached_property
    def fits(self) -> list[SeriesFit]:
        return [SeriesFit(self, y) for y, _ in self.rows.series]

    def fitted(self, out: Array) -> None:
        """Write the fitted values in the rows' given order."""
        for row, fit, (_, unit) in zip(out, self.fits, self.rows.series, strict=True):
            values = self.by_row(fit.at_sites(self))
            row[self.rows.order] = values if unit == 1 else values * unit
        check_range(out, "the fitted values or the distances")

    def values(self, queries: Array) -> Array:
        """(k, q), at finite queries."""
        out = self._evaluate(queries, lambda fit, placed, unit: fit.at(placed) * unit)
        check_range(out, "the fitted values or the distances")
        return out

    def slopes(self, queries: Array) -> Array:
        """(k, q, d)."""
        x_units = self.rows.x_units
        out = self._evaluate(
            queries, lambda fit, placed, unit: fit.slopes(placed) * (unit / x_units)
        )
        check_range(out, "the slopes or the distances")
        return out

    def intervals(self, queries: Array, level: float) -> Array:
        """(k, q, 2)."""
        return self._evaluate(queries, lambda fit, at, unit: fit.interval(self, at, level) * unit)

    def _evaluate(self, queries: Array, read: Callable[[SeriesFit, Placed, float], Array]) -> Array:
        queries = np.divide(queries, self.rows.x_units, order="C")
        order: Any = slice(None)
        if len(queries) > 1:
            one = len(self.metric) == 1
            order = queries[:, 0].argsort() if one else spatial_order(queries, self.metric)
            queries = queries.take(order, axis=0)
        placed = Placed(*self.sites.place(queries))
        noisy, widened = self._widened(placed) if self.rule.widens else (None, None)
        out = None
        for i, (fit, (_, unit)) in enumerate(zip(self.fits, self.rows.series, strict=True)):
            results = read(fit, placed, unit)
            if widened is not None:
                results[noisy] = read(fit, widened, unit)
            out = np.empty((len(self.fits), *results.shape)) if out is None else out
            out[i, order] = results
        assert out is not None
        return out

    @cached_property
    def variances(self) -> Curve:
        """Gives Σ l² / weight for the row l of the smoother matrix, which y has no part in."""
        return Curve(self.sites, self.rows.series[0][0], self.rows.weights, variances=True)

    @cached_property
    def _row_variances(self) -> Array | None:
        """Per site, that of its lightest row, and at least that of a row of the mean weight."""
        weights = self.rows.weights
        if weights is None:
            return None
        lightest = np.full(len(self.at_sites.queries), weights.mean())
        np.minimum.at(lightest, self.by_row(np.arange(len(lightest))), weights)
        return 1 / lightest

    def _widened(self, placed: Placed) -> tuple[Array, Placed | None]:
        """The queries whose values are noisier than one row, and the least windows that are not.

        In a gap or beyond the data, a narrow window extrapolates from a few close rows, and swings
        without bound.
        """
        allowed = np.full(len(placed.queries), 1 + 1e-9)
        if self._row_variances is not None:
            allowed *= self._row_variances[placed.nearest]

        def too_noisy(chosen: Array, radii: Array) -> Array:
            trial = placed.subset(chosen)._replace(radii=radii, widened=True)
            return ~(trial.fit(self.variances)[3] <= allowed[chosen])

        leverages = placed.fit(self.fits[0].plain, leverages=True)[2]  # they bound the variances
        noisy = np.flatnonzero(~(leverages <= allowed))
        if len(noisy):
            noisy = noisy[too_noisy(noisy, placed.radii[noisy])]
        if not len(noisy):
            return noisy, None
        x, queries = self.rows.x, placed.queries[noisy]
        farthest = np.maximum(queries - x.min(axis=0), x.max(axis=0) - queries) * self.metric
        widest = WIDEST * farthest.sum(axis=1)
        low, high = placed.radii[noisy], placed.radii[noisy]
        growing = np.flatnonzero(high < widest)
        while len(growing):
            low[growing], high[growing] = (
                high[growing],
                np.minimum(2 * high[growing], widest[growing]),
            )
            growing = growing[too_noisy(noisy[growing], high[growing])]
            low[growing] = high[growing]
            growing = growing[high[growing] < widest[growing]]
        bracketed = np.flatnonzero(low < high)
        for _ in range(_BISECTIONS):
            middle = np.sqrt(low[bracketed]) * np.sqrt(high[bracketed])
            narrow = too_noisy(noisy[bracketed], middle)
            low[bracketed[narrow]], high[bracketed[~narrow]] = middle[narrow], middle[~narrow]
        return noisy, placed.subset(noisy)._replace(radii=high, widened=True)
