"""The arrays that go in and out of compiled code."""

from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Side: TypeAlias = Array | list[Array]  # of a problem: a matrix, or its columns
T = TypeVar("T")

# A statistic is a number for one fit, and an array for many. Only the caller knows which, so a type
# checker is told that it is both. A union would make it refuse `round(fit.r2)` and `fit.r2[0]`.
if TYPE_CHECKING:

    class Floats(float, NDArray[np.float64]): ...  # type: ignore[misc]

    class Counts(int, NDArray[np.int64]): ...  # type: ignore[misc]

else:
    Floats, Counts = float | NDArray[np.float64], int | NDArray[np.int64]


def freeze(value: T) -> T:
    """Make an array read-only. Anything else passes through."""
    if isinstance(value, np.ndarray):
        value.setflags(write=False)
    return value
