"""Arrays, lists, dates and objects as arrays of numbers."""

import datetime
from decimal import Decimal
from itertools import chain
from numbers import Complex, Integral, Real
from typing import Any

import numpy as np

from fastlsq._native.runtime.arrays import Array
from fastlsq._native.runtime.call import readable

_SECOND = np.timedelta64(1, "s")
_EPOCH = np.datetime64(0, "s")
_SAMPLE = 64  # rows, for an origin amid them
LARGEST_EXACT = 2**53  # of the run of integers that float64 holds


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


def _number(value: Any, what: str, *, times: bool) -> float | complex:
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


def categories_error(what: str) -> TypeError:
    return TypeError(
        f"{what} holds text or categories, not numbers; encode it, for example as dummy columns"
    )


def _holds_masks(source: Any) -> bool:
    """Whether a nested list has masked arrays in it, whose masks `np.asarray` would lose."""
    if not isinstance(source, list | tuple) or not source:
        return False
    kinds = set(map(type, source))
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
        return True
    return not kinds.isdisjoint((list, tuple)) and _holds_masks(
        list(chain.from_iterable(row for row in source if type(row) in (list, tuple)))
    )


def _stack_masked(source: Any) -> Any:
    if not _holds_masks(source):
        return source
    return np.ma.stack([np.ma.asarray(_stack_masked(row)) for row in source])


def as_array(source: Any, what: str) -> Array:
    """An array of any dtype, masked if any part of the source is."""
    if isinstance(source, np.ma.MaskedArray):
        return source
    in_pandas, in_arrow = getattr(source, "dtype", None), getattr(source, "type", None)
    if not isinstance(source, np.ndarray) and (
        hasattr(in_pandas, "categories") or hasattr(in_arrow, "index_type")
    ):
        raise categories_error(what)
    try:
        array = _stack_masked(source) if _holds_masks(source) else np.asarray(source)
    except ValueError as error:
        raise ValueError(f"{what} must be rectangular: {error}") from None
    if isinstance(source, list | tuple) and type(array) is np.ndarray and may_be_rounded(array):
        return np.array(source, object)  # large integers beside floats
    return array


def may_be_rounded(array: Array) -> bool:
    """Whether these floats are so large that they may once have been other integers."""
    if array.dtype != float:
        return False
    sizes = np.abs(array)
    return bool(((sizes >= LARGEST_EXACT) & (sizes < 2.0**128)).any())


def numeric(array: Array, what: str, *, times: bool) -> Array:
    """A readable or complex array."""
    if isinstance(array, np.ma.MaskedArray):
        mask = np.ma.getmaskarray(array)
        data = np.where(mask, np.nan, array.data) if array.dtype.kind == "O" else array.data
        values = numeric(np.asarray(data), what, times=times)
        return np.where(mask, np.nan, values) if mask.any() else values
    kind = array.dtype.kind
    if readable(array) and kind != "c":
        return array
    if kind in "biufc":
        single = array.dtype.char in "fF"
        dtype = ("F" if single else "D") if kind == "c" else "f" if single else "d"
        with np.errstate(over="ignore"):  # a long double beyond range is then reported as infinite
            return np.require(array, np.dtype(dtype), "A")
    if kind in "mM" and times:
        return seconds(array)
    if kind == "O":
        numbers = [_number(value, what, times=times) for value in array.flat]
        return np.array(numbers).reshape(array.shape)
    found = "text" if kind in "SUT" else f"dtype {array.dtype}"
    raise TypeError(f"{what} must hold numbers; found {found}")


def _element_remainder(value: Any, rounded: float) -> float:
    if not np.isfinite(rounded):
        return 0.0
    if isinstance(value, datetime.datetime):
        fraction = value.microsecond / 1e6 + getattr(value, "nanosecond", 0) / 1e9
        return (round(rounded - fraction) - rounded) + fraction
    if isinstance(value, np.datetime64):
        low = remainder(np.array([value]), np.array([rounded]))
        return 0.0 if low is None else float(low[0])
    if abs(rounded) < LARGEST_EXACT or not isinstance(value, Integral | Decimal):
        return 0.0
    return float((value if isinstance(value, Decimal) else int(value)) - int(rounded))


def remainder(given: Array, rounded: Array) -> Array | None:
    """What `numeric` rounded off large integers and fine times. None if that is nothing."""
    kind = given.dtype.kind
    if kind == "f":
        return None
    given = np.ma.getdata(given)
    if kind == "O":
        pairs = zip(given.flat, rounded.ravel().tolist(), strict=True)
        low = np.reshape([_element_remainder(*pair) for pair in pairs], given.shape)
    elif kind in "mM" and np.datetime_data(given.dtype)[0] in ("ms", "us", "ns", "ps"):
        unit = np.datetime_data(given.dtype)[0]
        per_second = _SECOND // np.ones((), f"m8[{unit}]")
        ticks = given.astype(f"{kind}8[{unit}]", copy=False).view(np.int64)
        whole = ticks // per_second
        fraction = ticks - whole * per_second
        if not fraction.any():
            return None
        low = np.nan_to_num((whole - rounded) + fraction / per_second)
    elif kind in "iu" and given.itemsize == 8 and given.size:
        if given.min() >= -LARGEST_EXACT and given.max() <= LARGEST_EXACT:
            return None
        last_bits = given & given.dtype.type(2047)
        low = ((given - last_bits).astype(float) - given.astype(float)) + last_bits
    else:
        return None
    return low if low.any() else None


def amid(values: Array, row_axis: int) -> Array:
    """An origin for each column: a finite value that is no outlier, or 0. The rows' axis stays."""
    rows = values.shape[row_axis]
    sample = np.sort(values.take(range(0, rows, rows // _SAMPLE + 1), row_axis), row_axis)
    middle = np.isfinite(sample).sum(row_axis, keepdims=True) // 2
    chosen = np.take_along_axis(sample, np.minimum(middle, sample.shape[row_axis] - 1), row_axis)
    chosen = np.where(np.isfinite(chosen), chosen, np.fmax.reduce(values, row_axis, keepdims=True))
    return np.nan_to_num(chosen, posinf=0, neginf=0)
