"""Turn what users hold into arrays that the kernels can read, copying only where they cannot."""

import datetime
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from fastlsq._data.faults import explain_bad_value
from fastlsq._data.frames import is_dask, read_frame, select_columns
from fastlsq._data.numbers import as_array, numeric, remainder
from fastlsq._native.runtime.arrays import Array
from fastlsq._native.runtime.call import readable

Missing: TypeAlias = Literal["raise", "drop"]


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
    given: list[Array] | None = None  # the parts before any conversion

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

    def remainders(self) -> list[Array | None]:
        """For each part, what float64 rounds off it, if anything."""
        pairs = zip(self.given or self.parts, self.parts, strict=True)
        return [remainder(given, part) for given, part in pairs]

    def remainder(self) -> Array | None:
        """The same, shaped like `floats`."""
        if not isinstance(self.values, list):
            return remainder(self.given[0] if self.given else self.values, self.values)
        lows = self.remainders()
        if all(low is None for low in lows):
            return None
        return np.array([np.zeros(self.shape[0]) if low is None else low for low in lows]).T


class Points(NamedTuple):
    """New rows for a fitted model, of shape (..., columns)."""

    values: Array
    low: Array | None  # what float64 rounded off them

    def less(self, *origins: Any) -> Array:
        """The differences, to full precision."""
        values = self.values
        for origin in origins:
            values = values - origin
        return values if self.low is None else values + self.low

    def map(self, function: Callable[[Array], Array]) -> "Points":
        return Points(function(self.values), None if self.low is None else function(self.low))


def is_sparse(source: Any) -> bool:
    """Without importing `scipy.sparse`, which whoever has a sparse matrix has done."""
    module = sys.modules.get("scipy.sparse")
    return module is not None and module.issparse(source)


def take(source: Any, name: str, *, times: bool = False, complex_ok: bool = False) -> Data:
    """Read one argument. With `times`, dates and durations are accepted, as seconds."""
    if readable(source) and (complex_ok or source.dtype.kind != "c"):
        return Data(name, source, source.shape)
    if is_sparse(source) or is_dask(source):
        kind = "a sparse matrix" if is_sparse(source) else "a Dask collection"
        raise TypeError(f"{name} cannot be {kind} here; convert it to a NumPy array")
    columns = read_frame(source, name, times=times)
    if columns is not None:
        data = Data(name, *columns)
    else:
        given = as_array(source, name)
        values = numeric(given, name, times=times)
        first = source[0] if isinstance(source, list | tuple) and source else source
        dtype = getattr(first, "dtype", None)
        dates = getattr(dtype, "kind", None) == "M" or isinstance(first, datetime.date)
        data = Data(name, values, values.shape, dates=dates, given=[given])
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


def take_row_weights(weights: Any, first: Data, *others: Data | None) -> Data | None:
    """One weight for each row of `first`."""
    data = None if weights is None else take(weights, "weights")
    if data is not None and data.ndim != 1:
        raise ValueError(f"weights must have one value a row; got shape {data.shape}")
    check_rows(first.shape[0], first, *others, data)
    return data


def take_points(
    source: Any, name: str, columns: int, labels: tuple[Hashable, ...] | None, missing: str
) -> Points:
    """If the model and the rows both come from frames, columns are matched by name."""
    one_row = labels is not None and is_named_row(source, labels)
    source = source.to_frame().T if one_row else source
    source = source.toarray() if is_sparse(source) else select_columns(source, name, labels)
    data = take(source, name, times=True)
    points = Points(data.floats(), data.remainder())
    if one_row:
        points = points.map(lambda rows: rows[0])
    elif columns == 1 and (data.ndim < 2 or data.shape[-1] != 1):
        points = points.map(lambda values: values[..., None])
    values = points.values
    if values.shape[-1:] != (columns,):
        raise ValueError(f"{name} must have {columns} columns, as the fit; got shape {data.shape}")
    if np.isfinite(values).all():
        return points
    if missing != "drop":
        raise explain_bad_value(data if data.ndim else take(values, name), missing=None)
    return points._replace(values=np.where(np.isinf(values), np.nan, values))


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
