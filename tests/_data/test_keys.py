"""Keys of groups and clusters, as every library holds them."""

import datetime
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlsq as fl

X, Y = [0, 1, 0, 1, 5], [0, -1, 0, 1, 5]  # the later key comes first, and the last row has none
LARGE = [2**60 + 1, 2**60 + 1, 2**60, 2**60, None]
TEXT = ["b", "b", "a", "a", None]
STRUCTS = [{"s": "a", "n": 2}] * 2 + [{"s": "a", "n": 1}] * 2 + [None]
nullable = pd.array(LARGE, dtype="Int64")
HOLDERS = {
    "list": LARGE,
    "list with NaN": [*LARGE[:4], np.nan],
    "masked": np.ma.masked_equal([*LARGE[:4], 0], 0),
    "nullable": nullable,
    "index": pd.Index(nullable),
    "series": pd.Series(nullable),
    "frame": pd.DataFrame({"key": nullable}),
    "categorical": pd.Categorical(nullable),
    "categorical series": pd.Series(pd.Categorical(nullable)),
    "pandas on Arrow": pd.Series(LARGE, dtype="int64[pyarrow]"),
    "Arrow": pa.array(LARGE),
    "Arrow chunks": pa.chunked_array([LARGE[:3], LARGE[3:]]),
    "Arrow dictionary": pa.array(LARGE).dictionary_encode(),
    "Arrow dictionaries": pa.chunked_array(
        [pa.array(part).dictionary_encode() for part in (LARGE[:3], LARGE[3:])]
    ),
    "Arrow table": pa.table({"key": pa.array(LARGE).dictionary_encode()}),
    "polars": pl.Series(LARGE),
    "polars Int128": pl.Series(LARGE, dtype=pl.Int128),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_large_integers_stay_apart(holder):
    fit = fl.regress_groups(X, Y, HOLDERS[holder], missing="drop")
    assert fit.groups.tolist() == [2**60, 2**60 + 1]
    assert_allclose(fit.coef[:, 1], [1, -1])
    for dtype in "u8", "i8", object:
        assert_allclose(fit.predict([1, 1], groups=np.array(LARGE[1:3], dtype)), [-1, 1])
    with pytest.raises(ValueError, match="no key in row 4"):
        fl.regress_groups(X, Y, HOLDERS[holder])
    with pytest.raises(ValueError, match="which has no fit"):
        fit.predict([1], groups=np.array([2**60 + 2], "u8"))


@pytest.mark.parametrize(
    "keys, expected",
    [
        (pa.array(TEXT, pa.string_view()), ["a", "b"]),
        (pa.chunked_array([pa.array(TEXT, pa.string_view())]), ["a", "b"]),
        (pa.array(STRUCTS), [("a", 1), ("a", 2)]),
        (pl.Series(STRUCTS), [("a", 1), ("a", 2)]),
        (pl.Series([2**100, 2**100, 7, 7, None], dtype=pl.Int128), [7, 2**100]),
        (
            np.array([2, 2, 1, 1, "NaT"], "M8[s]"),
            [datetime.datetime(1970, 1, 1, 0, 0, second) for second in (1, 2)],
        ),
    ],
)
def test_other_types(keys, expected):
    fit = fl.regress_groups(X, Y, keys, missing="drop")
    assert fit.groups.tolist() == expected
    assert_allclose(fit.predict([1] * 4, groups=keys[:4]), [-1, -1, 1, 1])
    for backend in "pandas", "polars", "pyarrow":
        assert_allclose(np.asarray(fit.to_frame(backend)["x1"]), [1, -1])


@pytest.mark.parametrize(
    "keys",
    [
        pd.Categorical(TEXT, ["z", "b", "a"], ordered=True),
        pd.Series(pd.Categorical(TEXT, ["b", "a"], ordered=True)),
        pl.Series(TEXT, dtype=pl.Enum(["b", "z", "a"])),
        pa.DictionaryArray.from_arrays([1, 1, 2, 2, None], ["z", "b", "a"], ordered=True),
    ],
)
def test_ordered_categories_keep_their_order(keys):
    fit = fl.regress_groups(X, Y, keys, missing="drop")
    assert_array_equal(fit.groups, ["b", "a"])
    assert_allclose(fit.coef[:, 1], [-1, 1])
    assert_allclose(fit.predict([1, 1], groups=np.array(["a", "b"])), [1, -1])


def test_dates_are_found_in_any_form():
    days = np.array(["2024-03-02"] * 2 + ["2024-03-01"] * 2, "M8[D]")
    fit = fl.regress_groups(X[:4], Y[:4], days)
    for keys in days.astype("M8[ns]"), days.tolist(), pd.Series(days).dt.tz_localize("UTC"):
        assert_allclose(fit.predict([1] * 4, groups=keys), [-1, -1, 1, 1])


def test_rows_are_predicted_without_a_copy_of_their_fit():
    rng = np.random.default_rng(0)
    design, keys = rng.normal(size=(20_000, 40)), np.arange(20_000) % 10
    fit = fl.regress_groups(design, rng.normal(size=20_000), keys, cov="hc1")
    tracemalloc.start()
    means, bounds = fit.predict(design, groups=keys), fit.interval(design, groups=keys)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < design.nbytes
    assert_allclose(means[3::10], fit[3].predict(design[3::10]))
    assert_allclose(bounds[3::10], fit[3].interval(design[3::10]))


def test_a_window_does_not_pay_for_the_clusters_of_others():
    """Codes that are far apart must give what close ones do."""
    rng = np.random.default_rng(1)
    x, y, codes = *rng.normal(size=(2, 3000)), rng.permutation(1500).repeat(2)
    spread, close = (
        fl.regress_rolling(x, y, 40, cov="cluster", clusters=c)
        for c in (codes, np.arange(3000) // 2)
    )
    assert_allclose(spread.stderr, close.stderr)


TICKS = np.array([2, 2, 1, 1])


@pytest.mark.parametrize(
    "keys",
    [
        pl.DataFrame({"t": TICKS.astype("M8[ns]"), "s": "a"}).to_struct(),
        pl.Series(TICKS).cast(pl.Time),
        pl.Series(TICKS).cast(pl.Datetime("ns", "Asia/Tokyo")),
        pa.array(TICKS).view(pa.time64("ns")),
    ],
)
def test_nanoseconds_stay_apart(keys):
    fit = fl.regress_groups(X[:4], Y[:4], keys)
    assert_allclose(fit.predict([1] * 4, groups=keys), [-1, -1, 1, 1])
    assert len(fit.to_frame("polars")) == 2


@pytest.mark.parametrize("convert", [pd.Series, pl.from_pandas, pa.array])
def test_keys_keep_their_time_zone(convert):
    days = pd.Series(pd.to_datetime(TICKS, unit="D")).dt.tz_localize("Asia/Tokyo")
    fit = fl.regress_groups(X[:4], Y[:4], convert(days))
    assert [day.isoformat() for day in fit.groups] == [days[i].isoformat() for i in (2, 0)]
    assert_allclose(fit.predict([1] * 4, groups=days), [-1, -1, 1, 1])
