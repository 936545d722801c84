"""Which rows feed which fit: a call's arguments as one problem or many, without copying them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastlsq._data.design import Design
from fastlsq._data.intake import Data, check_indexes, check_rows
from fastlsq._native.many.many_bindings import Fits
from fastlsq._native.runtime.arrays import Array, Side
from fastlsq._native.runtime.spec import Spec


class Stack(NamedTuple):
    """Problems of one shape, evenly spaced in memory."""

    shape: tuple[int, ...]
    strides: Array  # for X, y and the weights, along the stack's axes


class Ranges(NamedTuple):
    """Fit i has the rows from starts[i] to ends[i]."""

    starts: Array
    ends: Array

    def by_size(self) -> Array:
        sizes = self.ends - self.starts
        # NumPy sorts 16-bit integers in linear time.
        return sizes.astype(np.min_scalar_type(sizes.max(initial=0))).argsort(kind="stable")

    def witnesses(self, rows: int) -> "Ranges":
        """Sets of so many rows, such that every fit with as many holds one."""
        starts = self.starts[self.ends - self.starts >= rows]
        return Ranges(starts, starts + rows)


class Windows(NamedTuple):
    """Fit i has the `length` rows up to row i, of `rows` in all."""

    rows: int
    length: int
    least_rows: int  # usable ones, for a window to have a fit
    first_ready: int  # no earlier row has a fit
    log_decay: float  # per row; 0 or negative

    def as_ranges(self) -> Ranges:
        ends = np.arange(1, self.rows + 1)
        return Ranges(np.maximum(ends - self.length, 0), ends)

    def are_ready(self, usable_rows: Array) -> Array:
        return (usable_rows >= self.least_rows) & (np.arange(self.rows) >= self.first_ready)

    def witnesses(self, rows: int) -> Ranges:
        """As for `Ranges`."""
        last = self.rows - rows if self.length >= rows else -1
        starts = np.arange(0, last + 1, max(self.length - rows + 1, 1))
        return Ranges(starts, starts + rows)


RowSets: TypeAlias = Stack | Ranges | Windows | None  # None is one fit to the whole table


@dataclass(slots=True)
class Problems:
    """A table, or the first of a stack, and how its fits take their rows."""

    X: Side
    y: Side
    weights: Array | None
    sets: RowSets = None
    index: Array | None = None  # the rows to read, in order
    clusters: Array | None = None  # a code for each of all rows
    keep_basis: bool = False  # predictions will need it

    @classmethod
    def of(cls, design: Design, sets: RowSets = None) -> "Problems":
        arrays = design.X.values, design.y.values, design.row_weights
        return cls(*arrays, sets, keep_basis=design.origins is not None)

    @property
    def rows(self) -> int:
        return len(self.y[0] if isinstance(self.y, list) else self.y)

    def open(self, spec: Spec) -> Fits:
        fits, sets = Fits(self.X, self.y, self.weights, spec), self.sets
        fits.keep_basis = self.keep_basis
        if self.index is not None or self.clusters is not None:
            fits.select(self.index, self.clusters)
        if isinstance(sets, Ranges):
            fits.ranges(sets.starts, sets.ends, sets.by_size())
        elif isinstance(sets, Stack):
            steps, strides = np.array(sets.shape, np.intp), sets.strides
            # Evenly spaced members need only one axis.
            if len(steps) > 1 and (strides[:, :-1] == strides[:, 1:] * steps[1:]).all():
                steps, strides = np.array([steps.prod()]), strides[:, -1:].copy()
            fits.stack(sets.shape, steps, strides)
        return fits

    def witnesses(self, rows: int) -> "Problems":
        """Problems of so many rows, such that every fit with as many holds one."""
        if isinstance(self.sets, Ranges | Windows):
            return replace(self, sets=self.sets.witnesses(rows))
        if self.index is not None:
            return replace(self, index=self.index[:rows])
        X, y, weights = (_head(side, rows) for side in (self.X, self.y, self.weights))
        return replace(self, X=X, y=y, weights=weights)

    def members(self) -> Iterator["Problems"]:
        """Each problem on its own, for the options that have no compiled loop."""
        alone, sets = replace(self, sets=None), self.sets
        if isinstance(sets, Ranges):
            index = np.arange(self.rows) if self.index is None else self.index
            for start, end in zip(*sets, strict=True):
                yield replace(alone, index=index[start:end])
        elif isinstance(sets, Stack):
            firsts = self.X, self.y, self.weights
            sides = [_whole(*each, sets.shape) for each in zip(firsts, sets.strides, strict=True)]
            for position in np.ndindex(sets.shape):
                X, y, w = (s[position] if isinstance(s, np.ndarray) else s for s in sides)
                yield replace(alone, X=X, y=y, weights=w)


def _head(side: Any, rows: int) -> Any:
    if isinstance(side, list):
        return [part[:rows] for part in side]
    return None if side is None else side[:rows]


def _whole(first: Any, strides: Array, shape: tuple[int, ...]) -> Any:
    if not isinstance(first, np.ndarray):
        return first
    return np.lib.stride_tricks.as_strided(first, shape + first.shape, (*strides, *first.strides))


def gaps_differ(targets: Data, missing: str) -> bool:
    """Whether dropping may leave the columns of a matrix of targets with different rows."""
    return missing == "drop" and not all(np.isfinite(part).all() for part in targets.parts)


def _stacked(sides: list[tuple[Any, int]]) -> Problems:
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
    return Problems(firsts[0], firsts[1], firsts[2], Stack(shape, strides))


def arrange(given: Design, missing: str) -> Problems:
    """X is a vector, a matrix or a stack of matrices.

    Targets with gaps or weights of their own become one more axis of the stack.
    """
    (design, targets, weights, _), stack_axes = given, given.stack_axes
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
        return Problems.of(given)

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
        return replace(_stacked(sides), keep_basis=given.origins is not None)
    except ValueError:
        shapes = ", ".join(f"{data.name} {data.shape}" for data in given[:3] if data is not None)
        raise ValueError(f"the shapes do not broadcast to one stack: {shapes}") from None
