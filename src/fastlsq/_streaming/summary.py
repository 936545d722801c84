"""The triangle of some rows, in a form that merges with any other of the same columns."""

from typing import Any, NamedTuple

import numpy as np

from fastlsq._entry.many import Fits
from fastlsq._entry.rounding import STIFF_WEIGHTS
from fastlsq._entry.summaries import merge_triangles
from fastlsq._errors import check_range
from fastlsq._numbers import Array


class Summary(NamedTuple):
    """At most p + 2 rows with the least squares of [1 | X | y], in the basis of `table.pxd`.

    The column of ones is kept even for a fit without an intercept: it carries the shifts that
    keep offsets harmless, and tells whether the columns span a constant.
    """

    rows: Array  # [R Q'y] above [0 |residual|]; of a few rows, only the ones are eliminated
    scales: Array  # per column of X and y
    shifts: Array
    root_weight_scale: float
    kept: int
    log_weights: float
    precisions: Array  # per predictor
    lightest: float  # of the positive weights
    heaviest: float
    # If those are so far apart that they hide the rank: the same rows under even weights.
    even: "Summary | None" = None

    def padded(self, predictors: int) -> "Summary":
        """With rows of zeros, so that there are p + 2."""
        if len(self.rows) == predictors + 2:
            return self
        rows = np.zeros((predictors + 2, self.rows.shape[1]))
        rows[: len(self.rows)] = self.rows
        return self._replace(rows=rows)

    def unshifted(self) -> "Summary":
        rows = self.rows.copy()
        rows[0, 1:] += rows[0, 0] * self.shifts  # the ones are zero below the first row
        return self._replace(rows=rows, shifts=np.zeros(len(self.shifts)))

    def moved(self, origins: Array) -> "Summary":
        """For rows that were given as their exact differences from `origins`, per stored column."""
        rows, steps = self.rows.copy(), origins * self.scales
        shifts = self.shifts + steps
        rows[0, 1:] += rows[0, 0] * (self.shifts - (shifts - steps))  # what the sum rounded off
        precisions = np.where(origins[: len(self.precisions)] != 0, 0, self.precisions)
        even = self.even and self.even.moved(origins)
        return self._replace(rows=rows, shifts=shifts, precisions=precisions, even=even)

    def evened(self) -> "Summary":
        """The same rows, under weights that are near enough to 1 to count as that."""
        return self.even or self._replace(
            rows=self.rows / (self.root_weight_scale * self.heaviest**0.5),
            root_weight_scale=1.0,
            lightest=1.0,
            heaviest=1.0,
        )

    def in_given_units(self) -> Array:
        """Rows with the least squares of the weighted [X | y] as given, without the ones."""
        rows = self.unshifted().rows[:, 1:] / self.scales / self.root_weight_scale
        check_range(rows, "the columns' lengths")
        return rows

    def reordered(self, order: list[int]) -> "Summary":
        """No longer a triangle past the ones, which nothing needs."""
        rows = self.rows[:, [0, *(j + 1 for j in order)]]
        return self._replace(
            rows=rows,
            scales=self.scales[order],
            shifts=self.shifts[order],
            precisions=self.precisions[order[: len(self.precisions)]],
            even=self.even and self.even.reordered(order),
        )

    def regress(
        self, intercept: bool, ridge: float, cov: str | None, one_target: bool
    ) -> dict[str, Array]:
        """The arrays of a `Fit`."""
        p = len(self.precisions)
        used = self.padded(p) if intercept else self.padded(p).unshifted()
        X, y = np.empty((0, p)), np.empty((0, len(self.shifts) - p))
        return Fits(X, y, None, intercept, -1, ridge, "raise", None).regress_summary(
            used, used.rows[:, 1 - intercept :], self.hides_full_rank(intercept), one_target, cov
        )

    def hides_full_rank(self, intercept: bool) -> bool:
        if self.even is None:
            return False
        rank = self.even.regress(intercept, 0.0, None, False)["rank"]
        return bool(rank == len(self.precisions) + intercept)


def _triangle(fits: Fits, weight_range: tuple[float, float], **options: bool) -> Summary:
    rows, basis, *counts = fits.triangle(**options)
    stored = rows.shape[1] - 1
    fields: Any = rows, basis[:stored], basis[stored:-2], float(basis[-2]), *counts, *weight_range
    return Summary(*fields)


def summarise(X: Any, y: Any, weights: Array | None, missing: str, workers: int | None) -> Summary:
    """Of arrays that need no more intake."""
    fits = Fits(X, y, weights, True, -1, 0.0, missing, workers)
    if weights is None:
        return _triangle(fits, (1.0, 1.0))
    positive = weights[(weights > 0) & (weights < np.inf)]
    extremes = (float(positive.min()), float(positive.max())) if len(positive) else (1.0, 1.0)
    if extremes[1] <= STIFF_WEIGHTS * extremes[0]:
        return _triangle(fits, extremes)
    summary = _triangle(fits, extremes, stiff=True)
    even = _triangle(fits, (1.0, 1.0), equal_weights=True)
    return summary._replace(
        even=even._replace(rows=even.rows / even.root_weight_scale, root_weight_scale=1.0)
    )


def merge(summaries: list[Summary], predictors: int) -> Summary:
    if len(summaries) == 1:
        return summaries[0]
    precisions, lightest, heaviest = list(zip(*summaries, strict=True))[-4:-1]
    extremes = min(lightest), max(heaviest)
    stiff = extremes[1] > STIFF_WEIGHTS * extremes[0]
    even = merge([summary.evened() for summary in summaries], predictors) if stiff else None
    triangle = merge_triangles(summaries, predictors, stiff)
    return Summary(*triangle, np.maximum.reduce(precisions), *extremes, even)
