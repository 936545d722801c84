"""Student's t, for intervals and p values. `scipy.special` loads on first use."""

from typing import Any

import numpy as np

from fastlsq._data.options import positive_number
from fastlsq._native.runtime.arrays import Array


def bounds(centre: Any, error: Any, freedom: Any, level: float) -> Array:
    """Two-sided intervals, with the bounds on a new last axis. Infinite freedom is the normal."""
    from scipy.special import stdtrit

    if not positive_number(level, "level") < 1:
        raise ValueError(f"level must lie between 0 and 1; got {level}")
    margin = -stdtrit(freedom, (1 - level) / 2) * error
    return np.stack([centre - margin, centre + margin], axis=-1)


def two_sided_p(statistic: Any, freedom: Any) -> Array:
    from scipy.special import stdtr

    return 2 * stdtr(freedom, -np.abs(statistic))
