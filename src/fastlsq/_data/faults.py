"""Find and name the bad value at which a kernel stopped. Only a failing call comes here."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from fastlsq._data.intake import Data
    from fastlsq._native.runtime.arrays import Array

_SCAN_VALUES = 1 << 20  # at a time, in the search for a bad value


def _first_where(array: Array, *, negative: bool) -> tuple[int, ...] | None:
    step = max(_SCAN_VALUES * len(array) // max(array.size, 1), 1)
    for start in range(0, len(array), step):
        piece = array[start : start + step]
        bad = piece < 0 if negative else ~np.isfinite(piece)
        if bad.any():
            first, *rest = np.unravel_index(np.argmax(bad), bad.shape)
            return (start + int(first), *map(int, rest))
    return None


def _faults(
    data: Data, stack_axes: int, *, negative: bool
) -> Iterator[tuple[tuple[int, ...], str]]:
    for column, part in enumerate(data.parts):
        position = _first_where(part, negative=negative)
        if position is None:
            continue
        value = part[position]
        found = "a negative value" if negative else "NaN or null" if np.isnan(value) else "infinity"
        row_axis = max(min(stack_axes, part.ndim - 1), 0)
        place = f"row {position[row_axis]}"
        if data.ndim == 2 and data.labels is not None:
            place += f", column {data.labels[position[1] if part.ndim == 2 else column]!r}"
        elif part.ndim > row_axis + 1:
            place += f", column {position[-1]}"
        if row_axis:
            place += f" of problem {', '.join(map(str, position[:row_axis]))}"
        yield position[: row_axis + 1], f"{data.name} has {found} in {place}"


def explain_bad_value(
    *arguments: Data | None, missing: str | None = "raise", stack_axes: int = 0
) -> Exception:
    """The error that names the first value at which a kernel stopped.

    `missing` is None for a function that cannot drop rows.
    """
    given = [data for data in arguments if data is not None]
    if missing != "drop":
        faults = [fault for data in given for fault in _faults(data, stack_axes, negative=False)]
        if faults:
            hint = "; pass missing='drop' to leave such rows out" if missing else ""
            return ValueError(min(faults, key=lambda fault: fault[0])[1] + hint)
    for data in given:
        if data.name == "weights":
            for _, message in _faults(data, stack_axes, negative=True):
                return ValueError(message)
    return OverflowError("the weighted values are too large for float64; rescale the data")
