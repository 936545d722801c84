"""Choose a bandwidth by leave-one-out cross-validation.

Leaving row i out turns its residual r into r / (1 - L[i, i]), so a trial costs one fit. A row whose
own weight decides its fit can only be extrapolated to, and that error says nothing. The fit there
is the row's own y, which doubles a squared error. So the row is charged twice the error that it had
when it could last be predicted. The few that would cost most are far rows, and have no say.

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
_FAR_SHARE = 0.01  # of the rows, and two more
_MOST_LEVERAGE = 0.5  # on average; beyond it too little freedom is left to measure the noise


class _Trial(NamedTuple):
    logs: Array  # of the bandwidths, over the spreads
    predictable: list[Array]  # for each group of series, a mask of its rows
    squares: list[list[Array]]  # and each series' squared errors
    saturation: float  # the hat values' mean per site
    leverage: float  # and per row


def _try(
    groups: list[SortedRows], rule: Rule, workers: int | None, logs: Array, before: _Trial | None
) -> _Trial:
    predictable, squares, saturation, leverage = [], [], 0.0, 0.0
    for g, rows in enumerate(groups):
        smoother = Smoother(rows, rule, workers)
        weights, errors = 1.0 if rows.weights is None else rows.weights, []
        for s, (y, _) in enumerate(rows.series):
            curve = Curve(smoother.sites, y, rows.weights)
            values, _, leverages, _ = smoother.at_sites.fit(curve, leverages=True)
            freedom = 1 - smoother.by_row(leverages) * weights
            known = freedom >= _LEAST_FREEDOM
            left_out = (y - smoother.by_row(values)) / np.maximum(freedom, _LEAST_FREEDOM)
            earlier = 0.0 if before is None else before.squares[g][s]
            errors.append(np.where(known, weights * left_out**2, earlier))
        predictable.append(known)
        squares.append(errors)
        trace = len(freedom) - freedom.sum()
        saturation, leverage = max(saturation, trace / len(values)), max(leverage, trace / len(y))
    return _Trial(logs, predictable, squares, saturation, leverage)


def _is_better(trial: _Trial, best: _Trial, floors: list[list[float]]) -> bool:
    """By the sum over the series of log(squared error)."""
    change = 0.0
    for g, group_floors in enumerate(floors):
        doubtful = np.flatnonzero(~(trial.predictable[g] & best.predictable[g]))
        far_rows = 2 + int(_FAR_SHARE * len(trial.predictable[g]))
        for s, floor in enumerate(group_floors):
            costs = np.maximum(trial.squares[g][s][doubtful], best.squares[g][s][doubtful])
            charged = doubtful[costs.argsort()[:-far_rows]]
            for sign, each in (1, trial), (-1, best):
                squares = each.squares[g][s].copy()
                charges = squares[charged] * (2 - each.predictable[g][charged])
                squares[doubtful] = 0
                change += sign * math.log(squares.sum() + charges.sum() + floor)
    return change < -_TIE and trial.leverage <= _MOST_LEVERAGE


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
    floors = [
        [
            (1e-11 * np.ptp(y) + 1e-100) ** 2
            * (len(y) if rows.weights is None else rows.weights.sum())
            for y, _ in rows.series
        ]
        for rows in groups
    ]

    def attempt(logs: Array, before: _Trial | None) -> _Trial:
        return _try(groups, rule._replace(bandwidth=spreads * np.exp(logs)), workers, logs, before)

    # A signal on several scales has several minima, so scan all the way down, until the fit is
    # close to interpolating the sites.
    best = trial = attempt(widest, None)
    for steps in range(1, _MOST_STEPS):
        if trial.saturation > 0.75 or trial.leverage > _MOST_LEVERAGE:
            break
        trial = attempt(np.minimum(widest.max() - steps * _STEP, widest), trial)
        if _is_better(trial, best, floors):
            best = trial

    for halvings in range(len(ranges) == 1, _REFINEMENTS + 1):
        for move in np.kron(np.eye(len(ranges)), [[1], [-1]]) * _STEP / 2**halvings:
            for _ in range(_MOST_STEPS):
                if (best.logs + move > widest + _TIE).any():
                    break
                trial = attempt(best.logs + move, best)
                if not _is_better(trial, best, floors):
                    break
                best = trial
    bandwidth = spreads * np.exp(best.logs)
    return float(bandwidth[0]) if len(bandwidth) == 1 else bandwidth
