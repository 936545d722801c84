"""Choose a bandwidth by leave-one-out cross-validation.

Leaving row i out turns its residual r into r / (1 - L[i, i]), so a score costs one fit. The search
only compares scores, on a grid in proportion to each predictor's range. So it repeats exactly, and
its answer scales with the units of x and ignores those of y.
"""

import math
from typing import Any

import numpy as np

from fastlsq._entry.local import Curve
from fastlsq._local.smoother import Rows, Rule, Smoother
from fastlsq._numbers import Array

_STEP = math.log(1.6)  # of the coarse scan
_REFINEMENTS = 6  # halvings of the step: the answer is within 1% of a minimum
_WIDEST = 4.0  # ranges; the fit is then the global polynomial
_MOST_STEPS = 100
# Scores this close are equal, and the wider bandwidth wins.
_TIE = 1e-9
# Nearer to 1 than this, a hat value leaves too few digits, and the row is really left out.
_LEAST_FREEDOM = 1e-5


def _score(groups: list[Rows], rule: Rule, workers: int | None) -> tuple[float, float]:
    """The sum over the series of log(mean squared error), and the hat values' mean per site."""
    total = saturation = 0.0
    for rows in groups:
        smoother = Smoother(rows, rule, workers)
        weights = 1.0 if rows.weights is None else rows.weights
        for y, _ in rows.series:
            curve = Curve(smoother.sites, y, rows.weights)
            values, _, leverages, _ = curve.fit(smoother.at_sites, False, True)
            freedom = 1 - weights * smoother.by_row(leverages)
            errors = (y - smoother.by_row(values)) / np.maximum(freedom, _LEAST_FREEDOM)
            alone = np.flatnonzero(freedom < _LEAST_FREEDOM)
            if len(alone) and len(values) > 1:
                sites = smoother.by_row(np.arange(len(values)))[alone]
                queries, radii, _ = smoother.at_sites
                placed = queries[sites], radii[sites], sites
                errors[alone] = y[alone] - curve.fit(placed, False, False, True)[0]
            rounding = 1e-11 * (y.max() - y.min()) + 1e-100
            total += math.log(np.average(errors**2, weights=rows.weights) + rounding**2)
            saturation = max(saturation, (len(y) - freedom.sum()) / len(values))
    return total, saturation


def cross_validate(groups: list[Rows], rule: Rule, workers: int | None) -> Any:
    """One bandwidth for all the series: a float, or an array with one per predictor."""
    ranges = np.max([np.ptp(rows.x, axis=0) * rows.x_units for rows in groups], axis=0)
    ranges[ranges == 0] = 1

    def score(logs: Array) -> tuple[float, float]:
        return _score(groups, rule._replace(bandwidth=ranges * np.exp(logs)), workers)

    # A signal on several scales has several minima, so scan all the way down, until the fit is
    # close to interpolating the sites.
    widest = math.log(_WIDEST)
    best, chosen = math.inf, np.zeros(len(ranges))
    for steps in range(_MOST_STEPS):
        logs = np.full(len(ranges), widest - steps * _STEP)
        value, saturation = score(logs)
        if value < best - _TIE:
            best, chosen = value, logs
        if saturation > 0.75:
            break

    for halvings in range(len(ranges) == 1, _REFINEMENTS + 1):
        for move in np.kron(np.eye(len(ranges)), [[1], [-1]]) * _STEP / 2**halvings:
            for _ in range(_MOST_STEPS):
                logs = chosen + move
                value = score(logs)[0] if logs.max() <= widest else math.inf
                if not value < best - _TIE:
                    break
                best, chosen = value, logs
    bandwidth = ranges * np.exp(chosen)
    return float(bandwidth[0]) if len(bandwidth) == 1 else bandwidth
