"""Checks of numeric options."""

import math
from numbers import Integral, Real
from typing import Any


def positive_number(value: Any, name: str) -> float:
    if not isinstance(value, float | Real):
        raise TypeError(f"{name} must be a number; got {type(value).__name__}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be positive and finite; got {value}")
    return float(value)


def whole_number(value: Any, name: str, least: int, most: float = math.inf) -> int:
    if not isinstance(value, int | Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer; got {type(value).__name__}")
    if not least <= int(value) <= most:
        limits = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be {limits}; got {value}")
    return int(value)
