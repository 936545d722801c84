"""The triangle of some rows, in a form that merges with any other of the same columns."""

from typing import NamedTuple

import numpy as np

from fastlsq._entry.many import Fits
from fastlsq._errors import check_range
from fastlsq._numbers import Array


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

    def unshifted(self) -> "Summary":
        rows = self.rows.copy()
        rows[0, 1:] += rows[0, 0] * self.shifts  # the ones are zero below the first row
        return self._replace(rows=rows, shifts=np.zeros_like(self.shifts))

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


def merge(summaries: list[Summary]) -> Summary:
    """The QR of the stacked triangles, once they share a basis."""
    if len(summaries) == 1:
        return summaries[0]
    rows, scales, shifts, weight_scales = map(np.array, list(zip(*summaries, strict=True))[:4])
    scale, weight_scale = scales[0], weight_scales.min()
    if (scales != scale).any():
        occupied = rows[..., 1:].any(axis=1) | (shifts != 0)  # a zero column's scale means nothing
        scale = np.where(occupied, scales, scales.max(axis=0)).min(axis=0)
        ratios = np.where(occupied, scale, scales) / scales
        rows[..., 1:] *= ratios[:, None]
        shifts *= ratios
    rows *= (weight_scale / weight_scales)[:, None, None]
    # The heaviest part's shifts are near the mean, and are exact for a constant column.
    shift = shifts[np.abs(rows[:, 0, 0]).argmax()]
    rows[:, 0, 1:] += rows[:, 0, :1] * (shifts - shift)
    n, stacked = rows.shape[1] - 1, rows.reshape(-1, rows.shape[2])
    fits = Fits(stacked[:, :n], stacked[:, n:], None, False, -1, 0.0, "raise", None)
    merged, basis, _, _ = fits.triangle()
    merged /= basis[: merged.shape[1]]
    means = shift + merged[0, 1:] / merged[0, 0]
    merged[0, 1:] -= merged[0, 0] * (means - shift)
    kept, log_weights = sum(s.kept for s in summaries), sum(s.log_weights for s in summaries)
    return Summary(merged, scale, means, float(weight_scale), kept, log_weights)
