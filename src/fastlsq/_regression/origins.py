"""Nanoseconds and other large integers, which float64 would round before a fit could shift them.

With an intercept, a column's origin is free. So such a column is fitted as its exact differences
from one of its own values, and the result is taken back.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlsq._intake import Data
from fastlsq._numbers import Array, amid
from fastlsq._stored import freeze


class Origins(NamedTuple):
    """With the fits' axes that they differ along, and then any axis of columns. None is all 0."""

    x: Array | None
    y: Array | None

    def __bool__(self) -> bool:
        return self.x is not None or self.y is not None


def about_origin(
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


def about_origins(
    design: Data, targets: Data, groups: tuple[Array, int] | None = None
) -> tuple[Data, Data, Origins]:
    stack_axes = max(design.ndim - 2, 0)
    design, x = about_origin(design, stack_axes, groups)
    targets, y = about_origin(targets, min(stack_axes, targets.ndim - 1), groups)
    return design, targets, Origins(x[..., None] if x is not None and design.ndim == 1 else x, y)


def restore(arrays: dict[str, Array], origins: Origins) -> dict[str, Array]:
    """From a fit to the differences, the fit to the data. Its working basis stays as it is."""
    coef, inner = arrays["coef"].copy(), arrays["inner"].copy()
    if origins.x is not None:
        x = origins.x
        if 1 < x.ndim < arrays["shift"].ndim:  # each target became a fit of its own
            x = x[..., None, :]
        arrays["origin"] = np.broadcast_to(x, arrays["shift"].shape).copy()
        x = arrays["origin"][..., None, :] if coef.ndim > arrays["shift"].ndim else arrays["origin"]
        if "stretch" in arrays:  # p(x - origin) in powers of x, by repeated division
            for first in range(coef.shape[-1] - 1):
                for power in range(coef.shape[-1] - 2, first - 1, -1):
                    coef[..., power] -= x[..., 0] * coef[..., power + 1]
        else:
            coef[..., 0] -= np.sum(x * coef[..., 1:], axis=-1)
        if "unidentified" in arrays:
            arrays["unidentified"] = _with_intercept(arrays)
    if origins.y is not None:
        coef[..., 0] += origins.y
        inner[..., 0] += origins.y
    return freeze(arrays | {"coef": coef, "inner": inner})


def _with_intercept(arrays: dict[str, Array]) -> Array:
    """The intercept moves with any unidentified slope that has an origin, unless it is constant."""
    flags, coef = arrays["unidentified"].copy(), arrays["coef"]
    if "stretch" not in arrays:
        moves = (coef != 0).any(axis=-2) if coef.ndim > flags.ndim else coef != 0
        flags[..., 0] |= (flags & moves)[..., 1:].any(axis=-1, where=arrays["origin"] != 0)
    return flags
