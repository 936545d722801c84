"""The exceptions and warnings that are ours."""

from typing import Any

import numpy as np


class RankWarning(UserWarning):
    """A regression's columns are dependent, so the data cannot identify some coefficients."""


class BadValueError(ValueError):
    """A kernel met NaN, infinity or a negative weight. The API finds it and names it."""


def check_range(values: Any, what: str) -> None:
    """For results of finite input."""
    if not np.isfinite(values).all():
        raise OverflowError(f"{what} are too large for float64; rescale the data")


def to_single(x: Any) -> Any:
    """Round a real or complex solution to single precision."""
    try:
        with np.errstate(over="raise", under="ignore"):
            return x.astype(np.complex64 if x.dtype.kind == "c" else np.float32)
    except FloatingPointError:
        raise OverflowError("the result is too large for float32; rescale the data") from None
