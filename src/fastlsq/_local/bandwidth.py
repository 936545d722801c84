"""Choose a bandwidth by leave-one-out cross-validation.

Leaving row i out turns its residual r into r / (1 - L[i, i]), so a trial costs one fit. A row whose
own weight decides its fit can only be extrapolated to, and that error says nothing of the rest. So
two bandwidths are compared on the rows that both can predict, and each is charged for the rows
that it cannot: there the fit is the row's own y, which doubles the squared error.

The search only compares, on a grid in proportion to each predictor's spread. So it repeats exactly,
and its answer scales with the units of x and ignores those of y.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastlsq._local.smoother import WIDEST, Rule, Smoother, SortedRows
from fastlsq._native.local.local_bindings import Curve
from fastlsq._native.runtime.arrays import Array

_STEP = math.log(1.6)  # of the coarse scan
_REFINEMENTS = 6  # halvings of the step: the answer is within 1% of a minimum
_MOST_STEPS = 200
# Scores this close are equal, and the wider bandwidth wins.
_TIE = 1e-9
_LEAST_FREEDOM = 0.1  # 1 - L[i, i] of a row that can be predicted


class _Trial(NamedTuple):
    logs: Array  # of the bandwidths, over the spreads
    predictable: list[Array]  # for each group of series, a mask of its rows
    squares: list[list[Array]]  # and each series' squared errors
    saturation: float  # the hat values' mean per site


def _try(groups: list[SortedRows], rule: Rule, workers: int | None, logs: Array) -> _Trial:
    predictable, squares, saturation = [], [], 0.0
    for rows in groups:
        smoother = Smoother(rows, rule, workers)
        errors = []
        for y, _ in rows.series:
            curve = Curve(smoother.sites, y, rows.weights)
            values, _, leverages, _ = smoother.at_sites.fit(curve, leverages=True)
            hat = smoother.by_row(leverages) * (1.0 if rows.weights is None else rows.weights)
            errors.append(
                ((y - smoother.by_row(values)) / np.maximum(1 - hat, _LEAST_FREEDOM)) ** 2
            )
        predictable.append(1 - hat >= _LEAST_FREEDOM)
        squares.append(errors)
        saturation = max(saturation, hat.sum() / len(values))
    return _Trial(logs, predictable, squares, saturation)


def _is_better(
    trial: _Trial, best: _Trial, groups: list[SortedRows], floors: list[list[float]]
) -> bool:
    """By the sum over the series of log(mean squared error)."""
    change = 0.0
    for g, rows in enumerate(groups):
        shared = (trial.predictable[g] & best.predictable[g]).astype(float)
        if not shared.any():
            return False
        shared *= 1.0 if rows.weights is None else rows.weights
        shared /= shared.sum()
        for sign, each in (1, trial), (-1, best):
            charge = 2 - each.predictable[g].mean()
            for squares, floor in zip(each.squares[g], floors[g], strict=True):
                change += sign * math.log((np.einsum("i,i", squares, shared) + floor) * charge)
    return change < -_TIE


def _spreads(groups: list[SortedRows]) -> tuple[Array, Array]:
    """Each predictor's range, and for several, the range of the bulk that a far row is not in."""
    ranges = np.max([np.ptp(rows.x, axis=0) * rows.x_units for rows in groups], axis=0)
    ranges[ranges == 0] = 1
    if len(ranges) == 1:
        return ranges, ranges
    deciles = (np.quantile(rows.x, [0.1, 0.9], axis=0) * rows.x_units for rows in groups)
    bulk = np.max([high - low for low, high in deciles], axis=0)
    return ranges, np.where(bulk > 0, bulk, ranges)


def cross_validate(groups: list[SortedRows], rule: Rule, workers: int | None) -> Any:
    """One bandwidth for all the series: a float, or an array with one per predictor."""
    ranges, spreads = _spreads(groups)
    widest = np.log(WIDEST * ranges / spreads)
    floors = [[(1e-11 * np.ptp(y) + 1e-100) ** 2 for y, _ in rows.series] for rows in groups]

    def attempt(logs: Array) -> _Trial:
        return _try(groups, rule._replace(bandwidth=spreads * np.exp(logs)), workers, logs)

    # A signal on several scales has several minima, so scan all the way down, until the fit is
    # close to interpolating the sites.
    best = trial = attempt(widest)
    for steps in range(1, _MOST_STEPS):
        if trial.saturation > 0.75:
            break
        trial = attempt(np.minimum(widest.max() - steps * _STEP, widest))
        if _is_better(trial, best, groups, floors):
            best = trial

    for halvings in range(len(ranges) == 1, _REFINEMENTS + 1):
        for move in np.kron(np.eye(len(ranges)), [[1], [-1]]) * _STEP / 2**halvings:
            for _ in range(_MOST_STEPS):
                if (best.logs + move > widest + _TIE).any():
                    break
                trial = attempt(best.logs + move)
                if not _is_better(trial, best, groups, floors):
                    break
                best = trial
    bandwidth = spreads * np.exp(best.logs)
    return float(bandwidth[0]) if len(bandwidth) == 1 else bandwidth
