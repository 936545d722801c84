"""Keys of groups and clusters: number them in order, and sort the rows by them."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, date, datetime, time
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastlsq._data.frames import as_frame, native_kind
from fastlsq._data.intake import Data
from fastlsq._data.numbers import is_null, may_be_rounded
from fastlsq._native.many.keys import number_objects, number_words, renumber_rows, sort_rows
from fastlsq._native.runtime.arrays import Array, freeze


class Keys(NamedTuple):
    data: Data  # its values are each row's code; a row with no key has the last code, len(labels)
    labels: Array  # sorted, or in the order of ordered categories
    sizes: Array  # the rows with each code

    @property
    def codes(self) -> Array:
        return self.data.array()

    def gaps_in(self, targets: Data) -> Data:
        """With a gap in each row that has no key."""
        if not self.sizes[-1]:
            return targets
        values = np.where(self.codes < len(self.labels), targets.array().T, np.nan).T
        return replace(targets, values=values, given=None)

    def keyed_rows(self) -> Array | None:
        """The rows that have a key; None if all do."""
        return np.flatnonzero(self.codes < len(self.labels)) if self.sizes[-1] else None


def _number_array(keys: Array) -> tuple[Array, Array]:
    """Each row's code, in any order, and each code's key."""
    if keys.dtype.kind in "OT":
        codes, firsts = number_objects(keys.tolist())
        return codes, keys[firsts]
    kind = keys.dtype.kind
    if kind in "SU":
        words = keys.astype(f"S{-(-keys.itemsize // 8) * 8}" if kind == "S" else
                            f"U{-(-keys.itemsize // 8) * 2}", copy=False)  # fmt: skip
    elif kind == "f":
        words = np.add(keys, 0.0, dtype=float)  # -0.0 is 0.0
    else:
        words = keys if keys.itemsize == 8 else keys.astype(np.int64)
    words = np.require(words, requirements=["C", "A"])
    codes, firsts = number_words(words.view(np.uint64).reshape(len(keys), words.itemsize // 8))
    return codes, keys[firsts]


class _Numbered(NamedTuple):
    codes: Array  # in any order; -1 is no key
    labels: Array
    order: list[Any] | None = None  # of ordered categories


def _number_objects(keys: list[Any]) -> _Numbered:
    return _Numbered(*_number_array(np.fromiter(keys, object, len(keys))))


def _number_fields(fields: list[_Numbered], present: Array) -> _Numbered:
    """A struct becomes a tuple, and is no key if it has a null."""
    columns = np.column_stack([field.codes for field in fields]).astype(np.int64)
    columns[~present] = -1
    codes, firsts = number_words(columns.view(np.uint64))
    parts = []
    for field, chosen in zip(fields, columns[firsts].T, strict=True):
        labels = list(field.labels) if field.labels.dtype.kind in "mM" else field.labels.tolist()
        parts.append([labels[code] if code >= 0 else None for code in chosen])
    keys = (None if any(map(is_null, key)) else key for key in zip(*parts, strict=True))
    return _Numbered(codes, np.fromiter(keys, object, len(firsts)))


def _number_times(ticks: Array, objects: Callable[[Array], list[Any]]) -> _Numbered:
    """Times with a zone, or of day. Python's hold those, unless nanoseconds tell keys apart."""
    codes, labels = _number_array(ticks)
    if ((labels != labels.astype(f"{labels.dtype.kind}8[us]")) & (labels == labels)).any():
        return _Numbered(codes, labels)
    rows = np.empty(len(labels), np.intp)
    rows[codes] = np.arange(len(codes))
    return _Numbered(codes, np.fromiter(objects(rows), object, len(rows)))


def _number_pandas(keys: Any) -> _Numbered:
    """A series, an index or an extension array. Only distinct keys, with no null, are converted."""
    if isinstance(keys.dtype, np.dtype) and keys.dtype.kind != "O":
        return _Numbered(*_number_array(np.asarray(keys)))
    if hasattr(keys.dtype, "pyarrow_dtype"):
        return _number_arrow(getattr(keys, "array", keys).__arrow_array__())
    codes, distinct = keys.factorize()
    order = None
    if hasattr(keys.dtype, "categories"):
        order = np.asarray(keys.dtype.categories).tolist() if keys.dtype.ordered else None
        distinct = distinct.categories.take(distinct.codes)
    return _Numbered(codes.astype(np.intp), np.asarray(distinct), order)


def _number_arrow(keys: Any) -> _Numbered:
    import pyarrow as pa

    keys = keys.combine_chunks() if isinstance(keys, pa.ChunkedArray) else keys
    if pa.types.is_struct(keys.type):
        present = keys.is_valid().to_numpy(zero_copy_only=False)
        return _number_fields(list(map(_number_arrow, keys.flatten())), present)
    if pa.types.is_nested(keys.type):
        return _number_objects(keys.to_pylist())
    if pa.types.is_time64(keys.type) or getattr(keys.type, "tz", None):
        ticks = keys.view(pa.duration(keys.type.unit)) if pa.types.is_time64(keys.type) else keys
        return _number_times(
            ticks.to_numpy(zero_copy_only=False), lambda rows: keys.take(rows).to_pylist()
        )
    if not pa.types.is_dictionary(keys.type):
        is_view = pa.types.is_string_view(keys.type)
        keys = (keys.cast(pa.large_string()) if is_view else keys).dictionary_encode()
    # A dictionary may hold keys twice, keys that no row has, and nulls.
    entries, used = _number_array(keys.indices.cast(pa.int64()).fill_null(-1).to_numpy())
    dictionary = keys.dictionary
    if pa.types.is_string_view(dictionary.type):
        dictionary = dictionary.cast(pa.large_string())
    valid = np.append(dictionary.is_valid().to_numpy(zero_copy_only=False), False)
    distinct, labels = _number_array(
        dictionary.take(used[valid[used]]).to_numpy(zero_copy_only=False)
    )
    codes = np.full(len(used), -1, np.intp)
    codes[valid[used]] = distinct
    order = (
        dictionary.drop_null().to_numpy(zero_copy_only=False).tolist()
        if keys.type.ordered
        else None
    )
    return _Numbered(codes[entries], labels, order)


def _number_series(series: Any) -> _Numbered:
    """By the frame's library, where NumPy would need objects or floats."""
    import narwhals as nw

    if series.implementation.is_pandas():
        return _number_pandas(series.to_native())
    if series.implementation.is_pyarrow():
        return _number_arrow(series.to_native())
    if series.dtype == nw.Struct:
        fields = [series.struct.field(field.name) for field in series.dtype.fields]
        return _number_fields(list(map(_number_series, fields)), ~series.is_null().to_numpy())
    if series.dtype == nw.Time or getattr(series.dtype, "time_zone", None):
        ticks = series.cast(nw.Int64).cast(nw.Duration("ns")) if series.dtype == nw.Time else series
        return _number_times(ticks.to_numpy(), lambda rows: series[rows].to_list())
    if series.dtype.is_nested() or series.dtype in (nw.Int128, nw.UInt128, nw.Decimal, nw.Object):
        return _number_objects(series.to_list())
    if (series.dtype.is_numeric() and not series.null_count()) or series.dtype.is_temporal():
        return _Numbered(*_number_array(series.to_numpy()))
    order = list(series.dtype.categories) if series.dtype == nw.Enum else None
    if series.dtype in (nw.Categorical, nw.Enum):
        series = series.cast(nw.String)
    distinct = series.drop_nulls().unique()
    numbered = series.replace_strict(distinct.to_list(), list(range(len(distinct))), default=-1)
    codes = numbered.fill_null(-1).to_numpy().astype(np.intp)
    return _Numbered(codes, distinct.to_numpy(), order)


def _number_sequence(source: Any, name: str) -> _Numbered:
    keys = np.asarray(source)
    # NumPy makes text of all of 1, "1" and NaN, and floats of large integers beside a NaN.
    if isinstance(source, list | tuple) and (keys.dtype.kind in "SU" or may_be_rounded(keys)):
        keys = np.array(source, object)
    if keys.ndim != 1 or keys.dtype.kind == "c":
        raise ValueError(f"{name} must hold one key a row; got {keys.dtype}, {keys.shape}")
    if keys.dtype.kind == "V":
        return _number_objects(keys.tolist())
    if not isinstance(source, np.ma.MaskedArray):
        return _Numbered(*_number_array(keys))
    codes, present = np.full(len(keys), -1, np.intp), ~np.ma.getmaskarray(source)
    codes[present], labels = _number_array(keys[present])
    return _Numbered(codes, labels)


def _number(source: Any, name: str) -> tuple[_Numbered, Any, Any]:
    """The codes and their keys, and a series' pandas index and name."""
    library, kind = native_kind(source)
    if library == "pandas" and kind != "DataFrame":  # the usual keys, without narwhals' cost
        index = source.index if kind == "Series" else None
        return _number_pandas(source), index, getattr(source, "name", None)
    if library == "pyarrow" and kind.endswith("Array"):
        return _number_arrow(source), None, None
    series = as_frame(source, name)
    if series is not None and hasattr(series, "columns") and len(series.columns) == 1:
        series = series[:, 0]
    if series is not None and not hasattr(series, "columns"):
        import narwhals as nw

        return _number_series(series), nw.maybe_get_index(series), series.name
    return _number_sequence(source, name), None, None


def take_keys(source: Any, name: str, missing: str | None) -> Keys:
    """`missing` is None for a function that cannot drop rows."""
    try:
        (codes, labels, order), index, title = _number(source, name)
        known = np.flatnonzero(
            [not is_null(key) for key in labels] if labels.dtype == object else labels == labels
        )
        ranks = labels[known]
        if order is not None:
            positions = {key: position for position, key in enumerate(order)}
            ranks = np.array([positions[key] for key in ranks.tolist()])
        known = known[ranks.argsort()]
    except TypeError as error:
        raise TypeError(f"the keys in {name} cannot be sorted: {error}") from None
    renumber = np.full(len(labels) + 1, len(known))  # the last entry serves the code -1
    renumber[known] = np.arange(len(known))
    sizes = renumber_rows(codes, renumber, len(known) + 1)
    if missing != "drop" and sizes[-1]:
        hint = "; pass missing='drop' to leave such rows out" if missing else ""
        raise ValueError(f"{name} has no key in row {codes.argmax()}{hint}")
    titles = None if title in (None, "") else (title,)
    return Keys(Data(name, codes, codes.shape, titles, index), freeze(labels[known]), sizes)


def rows_by_key(keys: Keys, index: Array | None = None) -> tuple[Array, Array]:
    """Sort the rows in `index`, or all, stably by key. Returns them and where each key's start.

    Rows with no key are left out.
    """
    codes, sizes = keys.codes, keys.sizes
    if index is not None:
        codes = codes.take(index)
        sizes = np.bincount(codes, minlength=len(sizes))
    starts = np.cumsum(np.append(0, sizes))
    order = sort_rows(codes, starts.copy())[: starts[-2]]
    return order if index is None else index.take(order), starts[:-1]


class Directory:
    """Finds keys among a fit's, at a cost that does not grow with their number."""

    def __init__(self, labels: Array) -> None:
        self._labels = labels

    @cached_property
    def _order(self) -> Array:
        return self._labels.argsort()

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {key: position for position, key in enumerate(_comparable(self._labels))}

    def positions_of(self, source: Any) -> Array:
        keys, labels = take_keys(source, "groups", None), self._labels
        kind = labels.dtype.kind
        if kind == keys.labels.dtype.kind != "O" and len(labels):
            found = np.searchsorted(labels, keys.labels, sorter=self._order)
            positions = self._order.take(found, mode="clip")
            positions[labels[positions] != keys.labels] = -1
        else:  # Python compares integers and floats exactly, where NumPy would round them
            wanted = _comparable(keys.labels)
            positions = np.array([self._positions.get(key, -1) for key in wanted], np.intp)
        if (positions < 0).any():
            absent = keys.labels[positions < 0].tolist()[0]
            raise ValueError(f"groups has the key {absent!r}, which has no fit")
        return positions.take(keys.codes)


def _comparable(labels: Array) -> list[Any]:
    """As Python's values. Dates and times in any form become naive datetimes in UTC."""
    if labels.dtype.kind in "mM":
        return labels.astype(f"{labels.dtype.kind}8[us]").tolist()
    return [_naive(key) if isinstance(key, date) else key for key in labels.tolist()]


def _naive(day: date) -> datetime:
    if not isinstance(day, datetime):
        return datetime.combine(day, time())
    return day if day.tzinfo is None else day.astimezone(UTC).replace(tzinfo=None)
