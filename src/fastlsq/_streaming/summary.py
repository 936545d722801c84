"""The triangle of some rows, in a form that merges with any other of the same columns."""

import math
from typing import NamedTuple

import numpy as np

from fastlsq._entry.many import Fits
from fastlsq._intake import Array


class Summary(NamedTuple):
    """p + 2 rows with the least squares of [1 | X | y], in the working basis of `table.pxd`.

    The column of ones is kept even for a fit without an intercept: it carries the shifts that
    keep offsets harmless, and tells whether the columns span a constant.
    """

    rows: Array  # [R Q'y] above [0 |residual|]
    scales: Array  # per column of X and y
    shifts: Array
    root_weight_scale: float
    kept: int
    log_weights: float

    @property
    def basis(self) -> Array:
        return np.concatenate([self.scales, self.shifts, [self.root_weight_scale, 1.0]])

    def in_basis(self, scales: Array, shifts: Array, root_weight_scale: float) -> Array:
        """The rows. The ones are zero below the first, so a new shift changes only that row."""
        ratios = np.where(self.occupied(), scales, self.scales) / self.scales
        rows = self.rows * (root_weight_scale / self.root_weight_scale)
        rows[:, 1:] *= ratios
        rows[0, 1:] += rows[0, 0] * (self.shifts * ratios - shifts)
        return rows

    def occupied(self) -> Array:
        """The columns that are not all zero. Only their scales mean anything."""
        return self.rows[:, 1:].any(axis=0) | (self.shifts != 0)

    def unshifted(self) -> "Summary":
        zeros = np.zeros_like(self.shifts)
        rows = self.in_basis(self.scales, zeros, self.root_weight_scale)
        return self._replace(rows=rows, shifts=zeros)


def summarise(fits: Fits) -> Summary:
    """`fits` describes one problem with an intercept."""
    rows, basis, kept, log_weights = fits.triangle()
    scales, shifts = basis[:-2].reshape(2, -1)
    return Summary(rows, scales, shifts, float(basis[-2]), kept, log_weights)


def merge(summaries: list[Summary]) -> Summary:
    """The QR of the stacked triangles, once they share a basis."""
    if len(summaries) == 1:
        return summaries[0]
    scales = np.min([np.where(s.occupied(), s.scales, np.inf) for s in summaries], axis=0)
    scales[np.isinf(scales)] = 1
    weight_scale = min(s.root_weight_scale for s in summaries)
    # The heaviest part's shifts are near the mean, and are exact for a constant column.
    heaviest = max(summaries, key=lambda s: math.log2(abs(s.rows[0, 0]) + 1e-300)
                   - math.log2(s.root_weight_scale))  # fmt: skip
    shifts = heaviest.shifts / heaviest.scales * scales
    stacked = np.vstack([s.in_basis(scales, shifts, weight_scale) for s in summaries])
    n = len(heaviest.rows) - 1
    rows, basis, _, _ = Fits(
        stacked[:, :n], stacked[:, n:], None, False, -1, 0.0, "raise", 1
    ).triangle()
    kept, log_weights = sum(s.kept for s in summaries), sum(s.log_weights for s in summaries)
    merged = Summary(rows / basis[: rows.shape[1]], scales, shifts, weight_scale, kept, log_weights)
    means = shifts + merged.rows[0, 1:] / merged.rows[0, 0]
    return merged._replace(rows=merged.in_basis(scales, means, weight_scale), shifts=means)
