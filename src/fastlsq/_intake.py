"""Turn what users hold into arrays that the kernels can read, copying only where they cannot."""

import datetime
import sys
from collections.abc import Hashable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Complex, Real
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastlsq._entry.call import readable
from fastlsq._faults import explain_bad_value

Array: TypeAlias = NDArray[Any]
Missing: TypeAlias = Literal["raise", "drop"]

_SECOND = np.timedelta64(1, "s")
_EPOCH = np.datetime64(0, "s")
_FEW_ROWS = 10_000  # copying so few costs less than asking pandas for each column


@dataclass(slots=True)
class Data:
    """One argument: an array, or the columns of a data frame, each still in its own memory."""

    name: str
    values: Array | list[Array]
    shape: tuple[int, ...]
    labels: tuple[Hashable, ...] | None = None  # a frame's column names, or a series' name
    index: Any = None  # pandas'
    library: str | None = None  # that a frame came from
    dates: bool = False  # it is one column of them, now in seconds

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def parts(self) -> list[Array]:
        return self.values if isinstance(self.values, list) else [self.values]

    @property
    def is_complex(self) -> bool:
        if not isinstance(self.values, list):
            return self.values.dtype.kind == "c"
        return any(part.dtype.kind == "c" for part in self.values)

    @property
    def is_single(self) -> bool:
        if not isinstance(self.values, list):
            return self.values.dtype.char in "fF"
        return all(part.dtype.char in "fF" for part in self.values)

    def array(self) -> Array:
        """As one array, which copies a frame's columns."""
        return np.array(self.values).T if isinstance(self.values, list) else self.values

    def floats(self) -> Array:
        return self.array().astype(np.float64, copy=False)


def seconds(times: Array) -> Array:
    """Dates as seconds since 1970-01-01 UTC, and durations as seconds. NaT becomes NaN."""
    if np.datetime_data(times.dtype)[0] in ("Y", "M", "generic"):
        times = times.astype(f"{times.dtype.kind}8[s]")
    return np.asarray((times - _EPOCH if times.dtype.kind == "M" else times) / _SECOND)


def is_null(value: Any) -> bool:
    """For one element of an object array."""
    return (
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


def _numeric(source: Any, what: str, times: bool) -> Array:
    """A readable or complex array."""
    if isinstance(source, np.ma.MaskedArray):
        mask = np.ma.getmaskarray(source)
        data = np.where(mask, np.nan, source.data) if source.dtype.kind == "O" else source.data
        values = _numeric(data, what, times)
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


def is_sparse(source: Any) -> bool:
    """Without importing `scipy.sparse`, which whoever has a sparse matrix has done."""
    module = sys.modules.get("scipy.sparse")
    return module is not None and module.issparse(source)


def is_dask(source: Any) -> bool:
    return type(source).__module__.startswith("dask")


def as_frame(source: Any, name: str = "a data frame") -> Any:
    """The narwhals view of a data frame or series, and None for anything else."""
    if isinstance(source, np.ndarray | list | tuple | range | float | int):
        return None
    import narwhals as nw  # not at import time, and never for arrays

    try:
        frame = nw.from_native(source, pass_through=True, allow_series=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"{name} has columns with the same name. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"a lazy {type(source).__name__} must be collected first")
    return frame if isinstance(frame, nw.DataFrame | nw.Series) else None


def _column(series: Any, what: str, times: bool) -> Array:
    import narwhals as nw

    dtype = series.dtype
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        raise TypeError(
            f"{what} holds text or categories, not numbers; encode it, for example as dummy columns"
        )
    if dtype in (nw.Decimal, nw.Int128, nw.UInt128) or (
        dtype == nw.Boolean and series.null_count()
    ):
        series = series.cast(nw.Float64) if not series.implementation.is_pandas() else series
    return _numeric(series.to_numpy(), what, times)


def _from_frame(frame: Any, name: str, times: bool) -> Data:
    import narwhals as nw

    index, library = nw.maybe_get_index(frame), str(frame.implementation)
    if isinstance(frame, nw.Series):
        values = _column(frame, name, times)
        title = None if frame.name in (None, "") else (frame.name,)
        return Data(
            name, values, values.shape, title, index, library, frame.dtype in (nw.Date, nw.Datetime)
        )
    labels = tuple(frame.columns)
    if (
        library == "pandas"
        and len(frame) <= _FEW_ROWS
        and set(frame.schema.values()) == {nw.Float64}
    ):
        return Data(
            name, _numeric(frame.to_numpy(), name, times), frame.shape, labels, index, library
        )
    columns = []
    for series in frame.iter_columns():
        what = f"column {series.name!r} of {name}"
        columns.append(_column(series, what, times))
        if columns[-1].ndim != 1:
            raise TypeError(f"{what} must hold one number a row")
    dates = len(columns) == 1 and series.dtype in (nw.Date, nw.Datetime)
    return Data(name, columns or np.empty(frame.shape), frame.shape, labels, index, library, dates)


def take(source: Any, name: str, *, times: bool = False, complex_ok: bool = False) -> Data:
    """Read one argument. With `times`, dates and durations are accepted, as seconds."""
    if readable(source):
        return Data(name, source, source.shape)
    if (
        complex_ok
        and type(source) is np.ndarray
        and source.dtype == complex
        and source.flags.aligned
    ):
        return Data(name, source, source.shape)
    if is_sparse(source) or is_dask(source):
        kind = "a sparse matrix" if is_sparse(source) else "a Dask collection"
        raise TypeError(f"{name} cannot be {kind} here; convert it to a NumPy array")
    frame = as_frame(source, name)
    if frame is not None:
        data = _from_frame(frame, name, times)
    else:
        values = _numeric(source, name, times)
        first = source[0] if isinstance(source, list | tuple) and source else source
        dtype = getattr(first, "dtype", None)
        dates = getattr(dtype, "kind", None) == "M" or isinstance(first, datetime.date)
        data = Data(name, values, values.shape, dates=dates)
    if not complex_ok and data.is_complex:
        raise TypeError(f"{name} must be real; only lstsq, factor and pinv take complex input")
    return data


def check_axes(*arguments: Data) -> None:
    """For the functions that take no stacks."""
    for data in arguments:
        if data.ndim not in (1, 2):
            raise ValueError(f"{data.name} must have one or two axes; got shape {data.shape}")


def check_rows(rows: int, first: Data, *others: Data | None) -> None:
    """The others must have `rows` rows on their first axis, and the first's pandas index."""
    for other in others:
        if other is not None and other.shape[:1] != (rows,):
            raise ValueError(
                f"{first.name} has {rows} rows, but {other.name} has shape {other.shape}"
            )
    check_indexes(first, *others)


def check_indexes(*arguments: Data | None) -> None:
    indexed = [data for data in arguments if data is not None and data.index is not None]
    for data in indexed[1:]:
        if not data.index.equals(indexed[0].index):
            raise ValueError(
                f"the indexes of {indexed[0].name} and {data.name} differ; align them, "
                "or pass arrays to pair the rows by position"
            )


def take_weights(weights: Any) -> Data | None:
    if weights is None:
        return None
    return take(weights, "weights")


def take_row_weights(weights: Any, first: Data, *others: Data | None) -> Data | None:
    """One weight for each row of `first`."""
    data = take_weights(weights)
    if data is not None and data.ndim != 1:
        raise ValueError(f"weights must have one value a row; got shape {data.shape}")
    check_rows(first.shape[0], first, *others, data)
    return data


def take_points(
    source: Any, name: str, columns: int, labels: tuple[Hashable, ...] | None, missing: str
) -> Array:
    """New rows for a fitted model, as floats of shape (..., columns).

    If the model and the rows both come from frames, columns are matched by name.
    """
    one_row = labels is not None and is_named_row(source, labels)
    source = source.to_frame().T if one_row else source
    source = source.toarray() if is_sparse(source) else select_columns(source, name, labels)
    data = take(source, name, times=True)
    points = data.floats()[0] if one_row else data.floats()
    if not one_row and columns == 1 and (points.ndim < 2 or points.shape[-1] != 1):
        points = points[..., None]
    if points.shape[-1:] != (columns,):
        raise ValueError(f"{name} must have {columns} columns, as the fit; got shape {data.shape}")
    if np.isfinite(points).all():
        return points
    if missing != "drop":
        raise explain_bad_value(data if data.ndim else take(points, name), missing=None)
    return np.where(np.isinf(points), np.nan, points)


def is_named_row(source: Any, labels: tuple[Hashable, ...]) -> bool:
    """Whether this is one row of a pandas frame, and not a column or a plain vector."""
    if not (hasattr(source, "loc") and source.ndim == 1) or is_dask(source):
        return False
    if len(labels) == 1:
        return isinstance(labels[0], str) and labels[0] in source.index
    numbered = list(source.index) == list(range(len(source)))
    return not numbered or (bool(labels) and set(labels) <= set(source.index))


def index_of(source: Any, name: str) -> Data:
    """An argument's pandas index alone, for `check_indexes`."""
    return Data(name, [], (), index=source.index if hasattr(source, "iloc") else None)


def select_columns(source: Any, name: str, labels: tuple[Hashable, ...] | None) -> Any:
    """Of a frame, the columns with these labels in this order. Anything else passes through."""
    frame: Any = None if labels is None or is_dask(source) else as_frame(source, name)
    if labels is None or not hasattr(frame, "columns") or tuple(frame.columns) == labels:
        return source
    if not labels:
        return np.empty((len(frame), 0))
    positions = {label: position for position, label in enumerate(frame.columns)}
    absent = [label for label in labels if label not in positions]
    if absent:
        raise ValueError(f"{name} lacks the columns {absent}, which the fit was made with")
    return frame[:, [positions[label] for label in labels]].to_native()
