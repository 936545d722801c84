"""The triangle of some rows, in a form that merges with any other of the same columns."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlsq._native.dense import dense_bindings as dense
from fastlsq._native.dense.rank_rules import STIFF_WEIGHTS
from fastlsq._native.dense.solution import Solution
from fastlsq._native.many.estimates import Estimates
from fastlsq._native.many.many_bindings import Fits
from fastlsq._native.many.merge import merge_triangles
from fastlsq._native.runtime.arrays import Array, Side
from fastlsq._native.runtime.errors import check_range
from fastlsq._native.runtime.spec import Spec, specify


class Basis(NamedTuple):
    """Working value = stored value * scale - shift, per column of X and y. See `table.pxd`."""

    scales: Array
    shifts: Array
    root_weight_scale: float
    stretch: float  # of a polynomial


class Triangle(NamedTuple):
    """At most n + 1 rows with the least squares of the working columns [1 | X | y].

    The column of ones is kept even for a fit without an intercept: it carries the shifts that
    keep offsets harmless, and tells whether the columns span a constant.
    """

    rows: Array  # [R Q'y] above [0 |residual|]; of a few rows, only the ones are eliminated
    basis: Basis
    kept: int
    log_weights: float
    precisions: Array  # per predictor
    lightest: float = 1.0  # of the positive weights
    heaviest: float = 1.0
    # If those are so far apart that they hide the rank: the same rows under even weights.
    even: "Triangle | None" = None

    @classmethod
    def of(cls, X: Side, y: Side, weights: Array | None, spec: Spec) -> "Triangle":
        """Of arrays that need no more intake. `spec` has an intercept, and no penalty."""
        fits, lightest, heaviest = Fits(X, y, weights, spec), 1.0, 1.0
        if weights is not None:
            positive = weights[(weights > 0) & (weights < np.inf)]
            if len(positive):
                lightest, heaviest = float(positive.min()), float(positive.max())
        stiff = heaviest > STIFF_WEIGHTS * lightest
        rows, basis, kept, log_weights, precisions = fits.triangle(stiff=stiff)
        even = None
        if stiff:
            even_rows, even_basis = fits.triangle(equal_weights=True)[:2]
            even = cls(even_rows, Basis(*even_basis), kept, 0.0, precisions)._evened()
        return cls(rows, Basis(*basis), kept, log_weights, precisions, lightest, heaviest, even)

    @classmethod
    def merged(cls, parts: "list[Triangle]") -> "Triangle":
        if len(parts) == 1:
            return parts[0]
        lightest, heaviest = min(p.lightest for p in parts), max(p.heaviest for p in parts)
        stiff = heaviest > STIFF_WEIGHTS * lightest
        even = cls.merged([part._evened() for part in parts]) if stiff else None
        rows, basis, kept, log_weights = merge_triangles(parts, parts[0].predictors, stiff=stiff)
        precisions = np.maximum.reduce([part.precisions for part in parts])
        return cls(rows, Basis(*basis), kept, log_weights, precisions, lightest, heaviest, even)

    @property
    def predictors(self) -> int:
        return len(self.precisions)

    def _evened(self) -> "Triangle":
        """The same rows, under weights that are near enough to 1 to count as that."""
        if self.even is not None:
            return self.even
        rows = self.rows / (self.basis.root_weight_scale * self.heaviest**0.5)
        basis = self.basis._replace(root_weight_scale=1.0)
        return Triangle(rows, basis, self.kept, self.log_weights, self.precisions)

    def moved(self, origins: Array) -> "Triangle":
        """For rows that were given as their exact differences from `origins`, per stored column."""
        rows, steps = self.rows.copy(), origins * self.basis.scales
        shifts = self.basis.shifts + steps
        rows[0, 1:] += rows[0, 0] * (self.basis.shifts - (shifts - steps))  # what the sum lost
        return self._replace(
            rows=rows,
            basis=self.basis._replace(shifts=shifts),
            precisions=np.where(origins[: self.predictors] != 0, 0, self.precisions),
            even=self.even and self.even.moved(origins),
        )

    def reordered(self, order: list[int]) -> "Triangle":
        """No longer a triangle past the ones, which nothing needs."""
        scales, shifts = self.basis.scales[order], self.basis.shifts[order]
        return self._replace(
            rows=self.rows[:, [0, *(j + 1 for j in order)]],
            basis=self.basis._replace(scales=scales, shifts=shifts),
            precisions=self.precisions[order[: self.predictors]],
            even=self.even and self.even.reordered(order),
        )

    def _for_model(self, spec: Spec) -> "Triangle":
        """With p + 2 rows; and without an intercept, with no shifts and no ones."""
        rows = self.rows
        if len(rows) < self.predictors + 2 or not spec.intercept:
            rows = np.zeros((self.predictors + 2, rows.shape[1]))
            rows[: len(self.rows)] = self.rows
        if spec.intercept:
            return self._replace(rows=rows)
        rows[0, 1:] += rows[0, 0] * self.basis.shifts  # the ones are zero below the first row
        basis = self.basis._replace(shifts=np.zeros_like(self.basis.shifts))
        return self._replace(rows=rows[:, 1:], basis=basis)

    def _hides_full_rank(self, spec: Spec) -> bool:
        if self.even is None or spec.rcond is not None:
            return False
        targets = (len(self.basis.scales) - self.predictors,)
        rank = self.even.regress(specify(intercept=spec.intercept), targets).rank
        return bool(rank == self.predictors + spec.intercept)

    def regress(self, spec: Spec, target_shape: tuple[int, ...]) -> Estimates:
        fits = Fits(np.empty((0, self.predictors)), np.empty((0, *target_shape)), None, spec)
        return fits.regress_triangle(self._for_model(spec), full_rank=self._hides_full_rank(spec))

    def lstsq(self, spec: Spec, target_shape: tuple[int, ...]) -> Solution:
        """In float64."""
        rows = self._for_model(spec).rows / self.basis.scales / self.basis.root_weight_scale
        check_range(rows, "the columns' lengths")
        A, b = np.split(rows, [self.predictors], axis=1)
        solution = dense.lstsq(
            A,
            b.reshape(-1, *target_shape),
            None,
            spec,
            precisions=self.precisions,
            full_rank=self._hides_full_rank(spec),
        )
        return replace(solution, method="svd" if solution.method == "svd" else "qr")
