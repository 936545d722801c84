"""The arrays that go in and out of compiled code."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Side: TypeAlias = Array | list[Array]  # of a problem: a matrix, or its columns
# A statistic is a number for one fit, and an array for many.
Floats: TypeAlias = float | NDArray[np.float64]
Counts: TypeAlias = int | NDArray[np.int64]
T = TypeVar("T")


def freeze(value: T) -> T:
    """Make an array read-only. Anything else passes through."""
    if isinstance(value, np.ndarray):
        value.setflags(write=False)
    return value
