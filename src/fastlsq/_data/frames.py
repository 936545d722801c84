"""The columns of data frames and series, each left in its own memory where that pays."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from fastlsq._data.numbers import categories_error, may_be_rounded, numeric
from fastlsq._native.runtime.arrays import Array

_FEW_ROWS = 10_000  # copying so few costs less than asking pandas for each column
_PLAIN_POLARS = {"Float64", "Float32", "Int64", "Int32"}


class Columns(NamedTuple):
    """The fields of a `Data` after its name."""

    values: Array | list[Array]
    shape: tuple[int, ...]
    labels: tuple[Hashable, ...] | None
    row_labels: Any
    library: str
    dates: bool = False
    given: list[Array] | None = None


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


def _column(series: Any, what: str, *, times: bool) -> tuple[Array, Array]:
    """As numbers, and as it was given."""
    import narwhals as nw

    dtype, original = series.dtype, series
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        raise categories_error(what)
    if dtype in (nw.Decimal, nw.Int128, nw.UInt128) or (
        dtype == nw.Boolean and series.null_count()
    ):
        series = series.cast(nw.Float64) if not series.implementation.is_pandas() else series
    given = series.to_numpy()
    values = numeric(given, what, times=times)
    if dtype in (nw.Int64, nw.UInt64) and given.dtype.kind == "f":  # its nulls made it floats
        given = series.fill_null(0).to_numpy()
    elif dtype in (nw.Decimal, nw.Int128, nw.UInt128) and may_be_rounded(given):
        given = np.array(original.to_list(), object)
    return values, given


def _title(series: Any) -> tuple[Hashable] | None:
    return None if series.name in (None, "") else (series.name,)


def _read_any(frame: Any, name: str, *, times: bool) -> Columns:
    import narwhals as nw

    index, library = nw.maybe_get_index(frame), str(frame.implementation)
    if isinstance(frame, nw.Series):
        (values, exact), dates = (
            _column(frame, name, times=times),
            frame.dtype in (nw.Date, nw.Datetime),
        )
        return Columns(values, values.shape, _title(frame), index, library, dates, [exact])
    columns, given = [], []
    for series in frame.iter_columns():
        what = f"column {series.name!r} of {name}"
        values, exact = _column(series, what, times=times)
        if values.ndim != 1:
            raise TypeError(f"{what} must hold one number a row")
        columns.append(values)
        given.append(exact)
    dates = len(columns) == 1 and series.dtype in (nw.Date, nw.Datetime)
    shape, labels = frame.shape, tuple(frame.columns)
    return Columns(columns or np.empty(shape), shape, labels, index, library, dates, given or None)


def native_kind(source: Any) -> tuple[str, str]:
    """The library and the class, such as ("pandas", "Series")."""
    return type(source).__module__.partition(".")[0], type(source).__name__


def _has_nulls(source: Any, kind: str) -> bool:
    return any(
        each.has_nulls() for each in ([source] if kind == "Series" else source.get_columns())
    )


def _read_plain(source: Any, name: str) -> Columns | None:
    """Plain numbers in pandas or polars, for which narwhals would cost more than a small fit."""
    library, kind = native_kind(source)
    if library not in ("pandas", "polars") or kind not in ("DataFrame", "Series"):
        return None
    in_pandas = library == "pandas"
    dtypes: Any = [source.dtype] if kind == "Series" else source.dtypes
    if in_pandas:
        dtypes = set(dtypes.tolist() if kind == "DataFrame" else dtypes)
        plain = all(isinstance(d, np.dtype) and d.kind in "biuf" and d != "u8" for d in dtypes)
    else:
        kinds = {type(dtype).__name__ for dtype in dtypes}
        plain = kinds <= _PLAIN_POLARS and not ("Int64" in kinds and _has_nulls(source, kind))
    if not (plain and dtypes):
        return None
    index: Any = source.index if in_pandas else None
    if kind == "Series":
        values = numeric(source.to_numpy(), name, times=False)
        return Columns(values, values.shape, _title(source), index, library)
    if not in_pandas:
        columns = [series.to_numpy() for series in source.get_columns()]
        return Columns(columns, source.shape, tuple(source.columns), index, library)
    if not source.columns.is_unique:
        return None
    labels = tuple(source.columns.tolist())
    # A float32 column among others stays apart: its rank is judged at its own precision.
    if len(index) <= _FEW_ROWS and (len(dtypes) == 1 or np.dtype("f") not in dtypes):
        values = numeric(source.to_numpy(None if len(dtypes) == 1 else float), name, times=False)
        mixed = len(dtypes) > 1 and np.dtype("i8") in dtypes
        if not (mixed and may_be_rounded(values)):
            return Columns(values, values.shape, labels, index, library)
    columns = [numeric(series.to_numpy(), name, times=False) for _, series in source.items()]
    return Columns(columns, source.shape, labels, index, library)


def read_frame(source: Any, name: str, *, times: bool) -> Columns | None:
    """None if `source` is no data frame or series."""
    columns = _read_plain(source, name)
    frame = as_frame(source, name) if columns is None else None
    return columns if frame is None else _read_any(frame, name, times=times)


def select_columns(source: Any, name: str, labels: tuple[Hashable, ...] | None) -> Any:
    """Of a frame, the columns with these labels in this order. Anything else passes through."""
    if labels is None:
        return source
    library, kind = native_kind(source)
    if library in ("pandas", "polars") and kind == "DataFrame" and tuple(source.columns) == labels:
        return source
    frame: Any = None if is_dask(source) else as_frame(source, name)
    if not hasattr(frame, "columns") or tuple(frame.columns) == labels:
        return source
    if not labels:
        return np.empty((len(frame), 0))
    positions = {label: position for position, label in enumerate(frame.columns)}
    absent = [label for label in labels if label not in positions]
    if absent:
        raise ValueError(f"{name} lacks the columns {absent}, which the fit was made with")
    return frame[:, [positions[label] for label in labels]].to_native()
