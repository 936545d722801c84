"""One series on a smoother's rows: Cleveland's robust refits, and its intervals."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastlsq._native.local.local_bindings import Curve
from fastlsq._native.runtime.arrays import Array
from fastlsq._regression.student import bounds

if TYPE_CHECKING:
    from fastlsq._local.smoother import Smoother

_EPSILON = float(np.finfo(float).eps)


class Placed(NamedTuple):
    """Queries in the tree's order, with their windows."""

    queries: Array
    radii: Array
    nearest: Any  # each one's nearest site; None if query i is site i
    widened: bool = False  # the radii are not the rule's

    def subset(self, chosen: Array) -> Placed:
        return Placed(self.queries[chosen], self.radii[chosen], self.nearest[chosen], self.widened)

    def fit(self, curve: Curve, *, slopes: bool = False, leverages: bool = False) -> Any:
        return curve.fit(self[:3], slopes=slopes, leverages=leverages, widened=self.widened)


class _Noise(NamedTuple):
    freedom: float
    deviation: float  # of an error of weight 1
    plain_deviation: float | None  # about the fit without refits, if the refits saw no noise


def _median(values: Array) -> float:
    """Destroys the order of `values`."""
    half = len(values) // 2
    values.partition(half)
    return float(values[half] if len(values) % 2 else (values[half] + values[:half].max()) / 2)


class SeriesFit:
    """It holds no reference back to its smoother."""

    def __init__(self, smoother: Smoother, y: Array) -> None:
        sites, prior = smoother.sites, smoother.rows.weights
        self.y = y
        self.plain = self.curve = Curve(sites, y, prior)
        self.scale: float | None = None  # 6 median |residual|, of the last refit
        self._plain_at_sites: Array | None = None
        self._at_sites: Array | None = None
        self._noise: _Noise | None = None
        rounding = self._rounding_level() if smoother.rule.iterations else 0
        for _ in range(smoother.rule.iterations):
            fitted = self.at_sites(smoother)
            sizes = sites.residual_sizes(y, fitted)
            median = _median(sizes)
            # Clean data are refitted as if they had the faintest noise, unless nothing is left.
            if median <= rounding and sizes.max() <= rounding:
                break
            self.scale = 6 * max(median, rounding)
            self.curve = Curve(sites, y, sites.reweigh(y, prior, fitted, self.scale), refitted=True)
            self._at_sites = None

    def _rounding_level(self) -> float:
        """Of a typical residual: y's own rounding, and the fit's. Outliers must not raise it."""
        sample = self.y[:: len(self.y) // 32 + 1].copy()
        sample.sort()
        low, high = float(sample[len(sample) // 4]), float(sample[(3 * len(sample) - 1) // 4])
        return 8 * _EPSILON * max(-low, high) + 1e-13 * (high - low) + 1e-290

    def at_sites(self, smoother: Smoother) -> Array:
        if self._at_sites is None:
            values = smoother.fit_sites(self.curve)
            if self._plain_at_sites is None:
                self._plain_at_sites = values
            else:  # a window whose every point was rejected keeps the plain fit
                np.copyto(values, self._plain_at_sites, where=np.isnan(values))
            self._at_sites = values
        return self._at_sites

    def _read(self, placed: Placed, *, slopes: bool) -> Array:
        results = placed.fit(self.curve, slopes=slopes)
        if self.curve is not self.plain:
            rejected = np.isnan(results[0])
            if rejected.any():
                again = placed.subset(rejected).fit(self.plain, slopes=slopes)
                results[slopes][rejected] = again[slopes]
        return results[slopes]

    def at(self, placed: Placed) -> Array:
        return self._read(placed, slopes=False)

    def slopes(self, placed: Placed) -> Array:
        return self._read(placed, slopes=True)

    def _measure_noise(self, smoother: Smoother) -> _Noise:
        """For the smoother matrix L, the weighted squared residuals sum to sigma² (n - 2 tr L +
        tr L'L) on average. A robust fit behaves like the plain fit to pseudo-residuals
        psi(r) / mean(psi'), as any M-estimator does.
        """
        _, _, leverages, variances = smoother.at_sites.fit(smoother.variances, leverages=True)
        weights = 1.0 if smoother.rows.weights is None else smoother.rows.weights
        freedom = float(np.sum(1 + weights * smoother.by_row(variances - 2 * leverages)))
        if freedom < 1e-8 * len(self.y):  # the fit interpolates
            freedom = math.nan

        def deviation(residuals: Array) -> float:
            size = np.abs(residuals).max() or 1.0
            return size * math.sqrt(np.sum(weights * (residuals / size) ** 2) / freedom)

        residuals = self.y - smoother.by_row(self.at_sites(smoother))
        if self.scale is None or self._plain_at_sites is None:
            return _Noise(freedom, deviation(residuals), None)
        square = (np.minimum(np.abs(residuals), self.scale) / self.scale) ** 2
        tied = 2 * np.count_nonzero(self.y == _median(self.y.copy())) > len(self.y)
        exact = tied or _median(np.abs(residuals)) <= self._rounding_level()
        residuals *= (1 - square) ** 2 / np.mean((1 - square) * (1 - 5 * square))
        plain = self.y - smoother.by_row(self._plain_at_sites)
        return _Noise(freedom, deviation(residuals), deviation(plain) if exact else None)

    def interval(self, smoother: Smoother, placed: Placed, level: float) -> Array:
        """Where most rows fit exactly, as zero counts do, the refits take all noise for outliers.

        The interval then also spans that of the fit without them.
        """
        self._noise = noise = self._noise or self._measure_noise(smoother)
        spread = np.sqrt(np.maximum(placed.fit(smoother.variances)[3], 0))
        own = bounds(self.at(placed), noise.deviation * spread, noise.freedom, level)
        if noise.plain_deviation is None:
            return own
        plain = bounds(
            placed.fit(self.plain)[0], noise.plain_deviation * spread, noise.freedom, level
        )
        return np.stack([np.minimum(own, plain)[:, 0], np.maximum(own, plain)[:, 1]], axis=-1)
