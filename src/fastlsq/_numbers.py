"""Arrays, lists, dates and objects as arrays of numbers."""

import datetime
from decimal import Decimal
from numbers import Complex, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastlsq._entry.call import readable

Array: TypeAlias = NDArray[Any]

_SECOND = np.timedelta64(1, "s")
_EPOCH = np.datetime64(0, "s")


def seconds(times: Array) -> Array:
    """Dates as seconds since 1970-01-01 UTC, and durations as seconds. NaT becomes NaN."""
    if np.datetime_data(times.dtype)[0] in ("Y", "M", "generic"):
        times = times.astype(f"{times.dtype.kind}8[s]")
    return np.asarray((times - _EPOCH if times.dtype.kind == "M" else times) / _SECOND)


def is_null(value: Any) -> bool:
    """For one element of an object array."""
    return type(value) is not str and (
        value is None
        or value is np.ma.masked
        or type(value).__name__ == "NAType"
        or bool(np.any(value != value))
    )


def _number(value: Any, what: str, times: bool) -> float | complex:
    """One element of an object array."""
    if type(value) is float:
        return value
    if is_null(value):
        return np.nan
    if isinstance(value, datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64):
        if times:
            if isinstance(value, datetime.datetime) and value.tzinfo is not None:
                return value.timestamp()
            if isinstance(value, datetime.timedelta):
                return value.total_seconds()
            time = np.datetime64(value) if isinstance(value, datetime.date) else value
            return float(seconds(np.asarray(time)))
    elif isinstance(value, Real | Decimal | np.bool_):
        return float(value)
    elif isinstance(value, Complex):
        return complex(value)
    raise TypeError(f"{what} must hold numbers; found {type(value).__name__} {value!r:.40}")


def numeric(source: Any, what: str, times: bool) -> Array:
    """A readable or complex array."""
    if isinstance(source, np.ma.MaskedArray):
        mask = np.ma.getmaskarray(source)
        data = np.where(mask, np.nan, source.data) if source.dtype.kind == "O" else source.data
        values = numeric(data, what, times)
        return np.where(mask, np.nan, values) if mask.any() else values
    try:
        array = np.asarray(source)
    except ValueError as error:
        raise ValueError(f"{what} must be rectangular: {error}") from None
    kind = array.dtype.kind
    if readable(array):
        return array
    if kind in "biufc":
        single = array.dtype.char in "fF"
        dtype = ("F" if single else "D") if kind == "c" else "f" if single else "d"
        with np.errstate(over="ignore"):  # a long double beyond range is then reported as infinite
            return np.require(array, np.dtype(dtype), "A")
    if kind in "mM" and times:
        return seconds(array)
    if kind == "O":
        numbers = [_number(value, what, times) for value in array.flat]
        return np.array(numbers).reshape(array.shape)
    found = "text" if kind in "SUT" else f"dtype {array.dtype}"
    raise TypeError(f"{what} must hold numbers; found {found}")
