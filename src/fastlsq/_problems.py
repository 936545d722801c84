"""Lay out a call's arguments as one problem or many, without copying them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlsq._entry.many import Fits
from fastlsq._intake import Data, check_indexes, check_rows
from fastlsq._numbers import Array


@dataclass(slots=True)
class Problems:
    """The first problem's arrays, and how to get from them to the others."""

    X: Any  # an array or a list of columns
    y: Any
    weights: Array | None
    one_target: bool
    shape: tuple[int, ...] = ()  # of a stack
    strides: Array | None = None  # for X, y and the weights, along the stack's axes
    index: Array | None = None  # the rows to read, in order
    clusters: Array | None = None
    ranges: tuple[Array, Array, Array | None] | None = None  # starts, ends, order by size
    keep_basis: bool = False  # predictions will need it

    @property
    def rows(self) -> int:
        return len(self.y[0] if isinstance(self.y, list) else self.y)

    def open(
        self, intercept: bool, degree: int, ridge: float, missing: str, workers: int | None
    ) -> Fits:
        fits = Fits(self.X, self.y, self.weights, intercept, degree, ridge, missing, workers)
        fits.keep_basis = self.keep_basis
        if self.index is not None or self.clusters is not None:
            fits.select(self.index, self.clusters)
        if self.ranges is not None:
            fits.ranges(*self.ranges)
        if self.strides is not None:
            steps, strides = np.array(self.shape, np.intp), self.strides
            # Evenly spaced members need only one axis.
            if len(steps) > 1 and (strides[:, :-1] == strides[:, 1:] * steps[1:]).all():
                steps, strides = np.array([steps.prod()]), strides[:, -1:].copy()
            fits.stack(self.shape, steps, strides)
        return fits


def gaps_differ(targets: Data, missing: str) -> bool:
    """Whether dropping may leave the columns of a matrix of targets with different rows."""
    return missing == "drop" and not all(np.isfinite(part).all() for part in targets.parts)


def _stacked(sides: list[tuple[Any, int]], one_target: bool) -> Problems:
    """From X, y and the weights, each with the number of axes that one problem has."""
    shapes = {side.shape[:-axes] for side, axes in sides if isinstance(side, np.ndarray)} - {()}
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    firsts, strides = [], np.zeros((3, len(shape)), np.intp)
    for (side, axes), row in zip(sides, strides, strict=True):
        if isinstance(side, np.ndarray) and side.ndim > axes:
            if side.shape[:-axes] != shape:
                side = np.broadcast_to(side, shape + side.shape[-axes:])
            row[:] = side.strides[:-axes]
            side = np.zeros(side.shape[-axes:]) if 0 in shape else side[(0,) * len(shape)]
        firsts.append(side)
    return Problems(firsts[0], firsts[1], firsts[2], one_target, shape, strides)


def arrange(design: Data, targets: Data, weights: Data | None, missing: str) -> Problems:
    """`design` is a vector, a matrix or a stack of matrices.

    Targets with gaps or weights of their own become one more axis of the stack.
    """
    stack_axes = max(design.ndim - 2, 0)
    if targets.ndim not in (1, stack_axes + 1, stack_axes + 2):
        expected = f"1, {stack_axes + 1} or {stack_axes + 2}" if stack_axes else "one or two"
        raise ValueError(f"{targets.name} must have {expected} axes; got shape {targets.shape}")
    several = targets.ndim == stack_axes + 2
    w = None if weights is None else weights.array()
    own_weights = w is not None and several and w.ndim == targets.ndim
    if w is not None and not (w.ndim in (1, stack_axes + 1) or own_weights):
        raise ValueError(f"weights must have one value a row; got shape {w.shape}")
    rows = design.shape[stack_axes]
    split = several and (own_weights or gaps_differ(targets, missing))
    if not (stack_axes or split):
        check_rows(rows, design, targets, weights)
        return Problems(design.values, targets.values, w, not several)

    check_indexes(design, targets, weights)
    for data, row_axis in (targets, -1 - several), (weights, -1 - own_weights):
        if data is not None and data.shape[row_axis] != rows:
            raise ValueError(
                f"{design.name} has {rows} rows, but {data.name} has shape {data.shape}"
            )
    X, y = design.values, targets.array()
    if split:
        y = y.swapaxes(-1, -2)
        X = X[..., None, :, :] if isinstance(X, np.ndarray) and stack_axes else X
        if w is not None:
            w = w.swapaxes(-1, -2) if own_weights else w[..., None, :]
    try:
        sides = [(X, min(design.ndim, 2)), (y, 1 + (several and not split)), (w, 1)]
        return _stacked(sides, split or not several)
    except ValueError:
        given = [data for data in (design, targets, weights) if data is not None]
        shapes = ", ".join(f"{data.name} {data.shape}" for data in given)
        raise ValueError(f"the shapes do not broadcast to one stack: {shapes}") from None
