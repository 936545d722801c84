"""When a sparse problem is better left to the dense solver, whole or a block of rows at a time."""

import math
from typing import Any

import numpy as np

from fastlsq._native.runtime.arrays import Array
from fastlsq._streaming.accumulator import Accumulator

# In cells, zeros included:
SMALL = 1 << 16  # up to here the dense solver is quicker than setting up a sparse one
MOST_DENSE = 1 << 25  # a problem that the sparse methods fail on is made dense up to here
_BLOCK = 1 << 22
MOST_TRIANGLE_COLUMNS = 4000  # beyond that, its rows are reduced to a triangle up to here
# In multiply-adds:
_QUICK = 5e9
_AFFORDABLE = 5e10


def is_small(matrix: Any) -> bool:
    return math.prod(matrix.shape) <= SMALL


def fits_whole(matrix: Any) -> bool:
    return math.prod(matrix.shape) <= MOST_DENSE


def is_quick(matrix: Any) -> bool:
    """Whether the dense solver takes less time than a sparse factor with pivoting is likely to."""
    return fits_whole(matrix) and math.prod(matrix.shape) * min(matrix.shape) <= _QUICK


def is_affordable(matrix: Any) -> bool:
    """Whether it may replace a sparse answer that is verified, for the sake of more digits."""
    return has_fallback(matrix) and math.prod(matrix.shape) * min(matrix.shape) <= _AFFORDABLE


def has_fallback(matrix: Any) -> bool:
    return fits_whole(matrix) or matrix.shape[1] <= MOST_TRIANGLE_COLUMNS


def whole(source: Any) -> Array:
    """Repeated entries add up, which a narrow integer could not hold."""
    return (source if source.dtype.itemsize > 2 else source.astype(float)).toarray()


def accumulate(matrix: Any, targets: Array, weights: Array | None) -> Accumulator:
    """QR over blocks of rows, of which only one is dense at a time."""
    accumulator, step = Accumulator(), max(_BLOCK // matrix.shape[1], matrix.shape[1])
    for first in range(0, matrix.shape[0], step):
        rows = slice(first, first + step)
        accumulator.update(
            matrix[rows].toarray(), targets[rows], None if weights is None else weights[rows]
        )
    return accumulator


def refusal(method: str, error: Exception) -> Exception:
    remedy = "add a small ridge" if method == "auto" else "use method='auto'"
    return np.linalg.LinAlgError(
        f"method={method!r} cannot solve this sparse problem accurately: {error}; {remedy}"
    )
