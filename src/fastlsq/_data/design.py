"""A problem's arguments together: their names, and the origins that keep their digits.

float64 would round nanoseconds and other large integers before a fit could shift them. With an
intercept a column's origin is free, so such a column becomes its exact differences from one of its
own values.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastlsq._data.faults import explain_bad_value
from fastlsq._data.intake import Data, check_axes, take, take_row_weights
from fastlsq._data.numbers import amid
from fastlsq._native.runtime.arrays import Array


class Axis(NamedTuple):
    """The first axis of many fits, where they belong to groups or to rows."""

    name: str
    labels: Any  # the groups' keys; or the rows' pandas index, or None to number them
    of_groups: bool


class Labels(NamedTuple):
    columns: tuple[Hashable, ...] | None = None
    targets: tuple[Hashable, ...] | None = None
    library: str | None = None  # that a frame came from
    axis: Axis | None = None


class Origins(NamedTuple):
    """With the fits' axes that they differ along, and then any axis of columns. None is all 0."""

    x: Array | None
    y: Array | None


class Design(NamedTuple):
    X: Data
    y: Data
    weights: Data | None
    origins: Origins | None = None  # that have been taken off X and y

    @classmethod
    def of_table(cls, X: Any, y: Any, weights: Any) -> "Design":
        """Rows of one table: no stack, and one weight each."""
        predictors, targets = take(X, "X", times=True), take(y, "y")
        check_axes(predictors, targets)
        return cls(predictors, targets, take_row_weights(weights, predictors, targets))

    @property
    def stack_axes(self) -> int:
        return max(self.X.ndim - 2, 0)

    @property
    def rows(self) -> int:
        return self.X.shape[self.stack_axes]

    @property
    def row_weights(self) -> Array | None:
        return None if self.weights is None else self.weights.array()

    def labels(self, axis: Axis | None = None) -> Labels:
        return Labels(self.X.labels, self.y.labels, self.X.library or self.y.library, axis)

    def about_origins(self, groups: tuple[Array, int] | None = None) -> "Design":
        """Each member of a stack gets its own, and with `groups` each group."""
        X, x_origin = _about_origin(self.X, self.stack_axes, groups)
        y, y_origin = _about_origin(self.y, min(self.stack_axes, self.y.ndim - 1), groups)
        if x_origin is None and y_origin is None:
            return self
        if x_origin is not None and X.ndim == 1:
            x_origin = x_origin[..., None]
        return Design(X, y, self.weights, Origins(x_origin, y_origin))

    def bad_value(self, missing: str) -> Exception:
        """The error that names the value at which a kernel stopped."""
        return explain_bad_value(*self[:3], missing=missing, stack_axes=self.stack_axes)


def _about_origin(
    data: Data, row_axis: int = 0, groups: tuple[Array, int] | None = None
) -> tuple[Data, Array | None]:
    """The data less their origins, and those. `groups` has the rows' codes, and their count."""
    lows = data.remainders()
    if all(low is None for low in lows):
        return data, None
    parts, origins = [], []
    for part, low in zip(data.parts, lows, strict=True):
        if low is None:  # a column of a frame
            parts.append(part)
            origins.append(np.zeros(() if groups is None else groups[1]))
            continue
        values = part.astype(float, copy=False)
        rounded = low.any(axis=tuple(range(row_axis + 1)))  # other columns stay as they are
        if groups is None:
            by_row = amid(values, row_axis) * rounded
            origin = by_row.squeeze(row_axis)
        else:
            codes, count = groups
            origin = np.full((count + 1, *values.shape[1:]), np.nan)  # the last is for no key
            np.fmax.at(origin, codes, values)
            origin = np.nan_to_num(origin, posinf=0, neginf=0) * rounded
            by_row, origin = origin[codes], origin[:count]
        parts.append((values - by_row) + low)
        origins.append(origin)
    if isinstance(data.values, list):
        return replace(data, values=parts, given=None), np.stack(origins, axis=-1)
    return replace(data, values=parts[0], given=None), origins[0]
