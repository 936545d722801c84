"""Keys of groups and clusters: number them in sorted order, and sort the rows by them."""

from typing import Any, NamedTuple

import numpy as np

from fastlsq._entry.keys import number_objects, number_words, renumber_rows, sort_rows
from fastlsq._frames import as_frame, native_kind
from fastlsq._intake import Data
from fastlsq._numbers import Array, is_null
from fastlsq._stored import freeze


class Keys(NamedTuple):
    data: Data  # its values are each row's code; a row with no key has the last code, len(labels)
    labels: Array  # sorted
    sizes: Array  # the rows with each code

    @property
    def codes(self) -> Array:
        return self.data.array()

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


def _factorize(series: Any) -> tuple[Array, Array]:
    """Like `_number_array`, for a pandas series."""
    codes, distinct = series.factorize()
    return codes.astype(np.intp), np.asarray(distinct)


def _number_series(series: Any) -> tuple[Array, Array]:
    """Like `_number_array`, by the frame's library where NumPy would need objects or floats."""
    import narwhals as nw

    zoned = series.implementation.is_pandas() and getattr(series.dtype, "time_zone", None)
    plain_numbers = series.dtype.is_numeric() and not series.null_count()
    if plain_numbers or (series.dtype.is_temporal() and not zoned):
        return _number_array(series.to_numpy())
    if series.implementation.is_pandas():
        return _factorize(series.to_native())
    if series.dtype in (nw.Categorical, nw.Enum):
        series = series.cast(nw.String)
    distinct = series.drop_nulls().unique()
    labels = distinct.to_numpy()
    numbered = series.replace_strict(distinct.to_list(), list(range(len(labels))), default=-1)
    return numbered.fill_null(-1).to_numpy().astype(np.intp), labels


def _number(source: Any, name: str) -> tuple[Array, Array, Any, Any]:
    """The codes and their keys, and a series' pandas index and name."""
    if native_kind(source) == ("pandas", "Series"):  # the usual keys, without narwhals' cost
        if source.dtype.kind == "O":
            return *_factorize(source), source.index, source.name
        if isinstance(source.dtype, np.dtype) and source.dtype.kind in "biu":
            return *_number_array(source.to_numpy()), source.index, source.name
    series = as_frame(source, name)
    if series is not None and hasattr(series, "columns") and len(series.columns) == 1:
        series = series[:, 0]
    if series is not None and not hasattr(series, "columns"):
        import narwhals as nw

        return *_number_series(series), nw.maybe_get_index(series), series.name
    keys = np.asarray(source)
    if isinstance(source, list | tuple) and keys.dtype.kind in "SU":
        keys = np.array(source, object)  # or 1, "1" and NaN would all become text
    if keys.ndim != 1 or keys.dtype.kind in "cV":
        raise ValueError(f"{name} must hold one key a row; got {keys.dtype}, {keys.shape}")
    codes, labels = _number_array(keys)
    if np.ma.is_masked(source):
        codes[source.mask] = -1
        labels = np.where(np.isin(np.arange(len(labels)), codes), labels, np.array(None))
    return codes, labels, None, None


def take_keys(source: Any, name: str, missing: str | None) -> Keys:
    """`missing` is None for a function that cannot drop rows."""
    codes, labels, index, title = _number(source, name)
    null = (
        np.array([is_null(k) for k in labels], bool) if labels.dtype == object else labels != labels
    )
    known = np.flatnonzero(~null)
    try:
        known = known[labels[known].argsort()]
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


def positions_of(source: Any, labels: Array) -> Array:
    """Where each row's key stands among the `labels`."""
    keys = take_keys(source, "groups", None)
    known = np.isin(keys.labels, labels)
    if not known.all():
        raise ValueError(
            f"groups has the key {keys.labels[~known].tolist()[0]!r}, which has no fit"
        )
    order = labels.argsort()
    return order[np.searchsorted(labels, keys.labels, sorter=order)].take(keys.codes)
