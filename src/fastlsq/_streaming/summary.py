"""The triangle of some rows, in a form that merges with any other of the same columns."""

from typing import NamedTuple

import numpy as np

from fastlsq._entry.many import Fits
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

    @property
    def basis(self) -> Array:
        return np.concatenate((self.scales, self.shifts, (self.root_weight_scale, 1.0)))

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
        return Summary(rows, self.scales, np.zeros(len(self.shifts)), *self[3:])

    def in_given_units(self) -> Array:
        """Rows with the least squares of the weighted [X | y] as given, without the ones."""
        rows = self.unshifted().rows[:, 1:] / self.scales / self.root_weight_scale
        check_range(rows, "the columns' lengths")
        return rows

    def reordered(self, order: list[int]) -> "Summary":
        """No longer a triangle past the ones, which nothing needs."""
        rows = self.rows[:, [0, *(j + 1 for j in order)]]
        return self._replace(rows=rows, scales=self.scales[order], shifts=self.shifts[order])


def summarise(fits: Fits) -> Summary:
    """`fits` describes one problem with an intercept."""
    rows, basis, kept, log_weights = fits.triangle()
    stored = rows.shape[1] - 1
    return Summary(rows, basis[:stored], basis[stored:-2], float(basis[-2]), kept, log_weights)


def merge(summaries: list[Summary], predictors: int) -> Summary:
    return summaries[0] if len(summaries) == 1 else Summary(*merge_triangles(summaries, predictors))
