"""A sparse problem with unit columns, and refinement against it with any approximate inverse."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fastlsq._native.dense.rank_rules import rank_tolerance
from fastlsq._native.runtime.arrays import Array
from fastlsq._native.sparse.sparse_bindings import CsrProducts, unit_columns

EPSILON = float(np.finfo(float).eps)
_MOST_ROUNDS = 30
_PRODUCT_ROUNDING = 32 * EPSILON  # its sums are not pairwise
# The backward error that a solution must reach. A good one has about EPSILON.
BACKWARD_ERROR = 1e-13
# A random probe has a part of about 1 along any direction. Below this it has vanished.
_VANISHED = 1e-6


class Unconverged(Exception):
    """A method cannot solve this problem accurately. The message says why."""


class Inverse:
    """An approximate (pseudo)inverse of the Gram matrix."""

    method: str
    nullity: int | None  # if the method reveals it
    reduction: float | None  # of the gradient by one correction, if the method enforces one

    def __call__(self, gradient: Array, noise: Array) -> Array:
        """The correction for each column. Parts of the gradient below `noise` mean nothing."""
        raise NotImplementedError

    def shortest(self, system: "System", right: Array) -> Array:
        """About the shortest v with A'v = right."""
        return system.matrix @ self(right, EPSILON * lengths(right))


def lengths(columns: Array) -> Array:
    columns = np.asfortranarray(columns)
    return np.sqrt(np.einsum("ij,ij->j", columns, columns))


class System:
    """A matrix with its zero columns left out and the others scaled to length 1."""

    def __init__(self, matrix: Any, counted: int, noise: Any, workers: int | None) -> None:
        """Rows from `counted` on are a penalty's. `noise` is that of each column, or of all."""
        n, columns = matrix.shape[1], np.ascontiguousarray(matrix.indices)
        starts = np.ascontiguousarray(matrix.indptr, columns.dtype)
        column_lengths, values = unit_columns(columns, np.ascontiguousarray(matrix.data), n)
        self.used = column_lengths.nonzero()[0]
        self.lengths = column_lengths[self.used]
        self.n, self.counted, self.workers = len(self.used), counted, workers
        self.shape, self.entries = (matrix.shape[0], self.n), len(values)
        tolerance = max(rank_tolerance(self.n), _PRODUCT_ROUNDING)
        self.noises = np.maximum(np.broadcast_to(noise, n)[self.used], tolerance)
        self.noise = float(self.noises.max(initial=tolerance))
        if self.n < n:  # only explicit zeros are left in the unused columns
            renumbered = np.maximum(np.cumsum(column_lengths > 0) - 1, 0)
            columns = renumbered.astype(columns.dtype)[columns]
        self.parts = starts, columns, values
        self.rows = CsrProducts(*self.parts, self.n, counted, workers)
        # Rayleigh quotients of the Gram matrix, from the corrections that are made anyway.
        self.largest = self.smallest = 1.0
        self._random = np.random.default_rng(0)

    @cached_property
    def matrix(self) -> Any:
        return sparse.csr_array(self.parts[::-1], self.shape)

    @cached_property
    def squared_norm(self) -> float:
        """An estimate, by a few power steps."""
        vector, square = self.random_vectors(1), 1.0
        for _ in range(4):
            vector = self.gradient(vector / lengths(vector))[0]
            square = max(float(lengths(vector)[0]), 1.0)
        return square

    def gradient(self, x: Array, b: Array | None = None) -> tuple[Array, Array]:
        """A'(b - A x) and the residual sums."""
        return self.rows.gradient(np.ascontiguousarray(x), b)

    def _correct(self, inverse: Inverse, slope: Array, noise: Array) -> Array:
        step = inverse(slope, noise)
        if not np.isfinite(step).all():
            raise Unconverged("its factor is singular")
        with np.errstate(all="ignore"):
            curvatures = np.abs(np.einsum("ij,ij->j", step, slope))
            self.smallest = np.fmin.reduce(curvatures / lengths(step) ** 2, initial=self.smallest)
            quotients = lengths(slope) ** 2 / curvatures
        self.largest = quotients.max(initial=self.largest, where=quotients <= self.n)
        if inverse.nullity is None:  # nothing has kept it from resolving the input's own rounding
            is_null = curvatures < lengths(step * self.noises[:, None]) ** 2
            if (is_null & (lengths(step) > _VANISHED)).any():
                raise Unconverged("the rank is in doubt")
        return step

    def _images(self, vectors: Array, squares: Array) -> Array:
        """|A v| from the residual sums of `gradient(v)`, which leave out a penalty's rows."""
        if self.counted < self.shape[0]:
            return lengths(self.matrix @ vectors)
        return np.sqrt(squares)

    def check(self, b: Array, x: Array, allowed: float) -> Array | None:
        """The residual sums, if x has a small backward error."""
        slope, squares = self.gradient(x, b)
        scale = np.sqrt(self.largest * squares) + self.largest * lengths(x)
        return squares if (lengths(slope) <= allowed * scale).all() else None

    def refine(self, inverse: Inverse, b: Array, x: Array | None = None) -> Array:
        """Correct x until the corrections vanish or stall.

        They are measured through A, since their parts in a null space are only noise.
        """
        x = np.zeros((self.n, b.shape[1])) if x is None else x
        previous, start = np.full(b.shape[1], np.inf), lengths(x)
        active = np.ones(b.shape[1], bool)
        for _ in range(_MOST_ROUNDS):
            slope, squares = self.gradient(x, b)
            step = self._correct(inverse, slope * active, EPSILON * np.sqrt(squares))
            x = x + step
            if inverse.reduction is None:
                left = size = self._images(step, self.gradient(step)[1])
            else:  # conjugate gradients have |A step|² = step . gradient
                size = np.sqrt(np.abs(np.einsum("ij,ij->j", step, slope)))
                left = size * min(inverse.reduction * self.largest / self.smallest, 1)
            # The ratio of two steps says little of the slowest direction, so it predicts nothing.
            rounding = 4 * EPSILON * (np.maximum(lengths(x), start) + np.sqrt(squares))
            active &= (rounding < left) & (size < previous / 2)
            previous = np.maximum(size, 1e-300)
            if not active.any():
                return x
        raise Unconverged("refinement converges too slowly")

    def random_vectors(self, count: int) -> Array:
        return self._random.standard_normal((self.n, count))

    def probe(self, inverse: Inverse, probes: Array) -> Array:
        """Refine random vectors towards A x = 0, and return those that do not vanish.

        Each must end in the null space. That also proves that refinement converges in every other
        direction, which a small backward error alone does not.
        """
        previous = np.inf
        for _ in range(_MOST_ROUNDS):
            probes = probes[:, lengths(probes) > _VANISHED]
            slope, squares = self.gradient(probes)
            images = self._images(probes, squares)
            if (images <= np.sqrt(self.largest) * lengths(probes * self.noises[:, None])).all():
                return probes
            if not images.max() < previous / 2:
                break
            previous = images.max()
            probes = probes + self._correct(inverse, slope, EPSILON * images)
        raise Unconverged("the matrix is too ill-conditioned for it")
