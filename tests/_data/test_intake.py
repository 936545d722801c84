"""Data as users hold it gives the clean array's answer, and bad input names its cause."""

import datetime
import decimal
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fastlsq as fl
from fastlsq import compat

RNG = np.random.default_rng(0)
A = RNG.integers(0, 100, (300, 11)).astype(float)
B = RNG.integers(0, 100, 300).astype(float)


def unaligned(values):
    out = np.zeros(values.nbytes + 1, np.uint8)[1:].view(float).reshape(values.shape)
    out[...] = values
    return out


def to_pandas(values):
    return pd.DataFrame(values) if values.ndim == 2 else pd.Series(values)


def to_polars(values):
    return pl.DataFrame(values) if values.ndim == 2 else pl.Series(values)


FORMS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "reversed": lambda v: np.flip(np.flip(v).copy()),
    "strided": lambda v: np.repeat(v, 3, axis=-1)[..., ::3],
    "unaligned": unaligned,
    "read-only": lambda v: np.broadcast_to(v, v.shape),
    "masked": np.ma.array,
    "decimal": np.frompyfunc(Decimal, 1, 1),
    "pandas": to_pandas,
    "nullable": lambda v: to_pandas(v).astype("Int32"),
    "pandas objects": lambda v: to_pandas(v).astype(object),
    "pandas on arrow": lambda v: to_pandas(v).astype("float64[pyarrow]"),
    "pandas of mixed dtypes": lambda v: to_pandas(v).astype({0: "i2"} if v.ndim == 2 else "i2"),
    "polars": to_polars,
    "polars integers": lambda v: to_polars(v).cast(pl.Int64),
    "polars decimal": lambda v: to_polars(v).cast(pl.Decimal(10, 2)),
    "arrow": lambda v: pa.table(to_polars(v)) if v.ndim == 2 else pa.array(v),
    "fortran float32": lambda v: np.asfortranarray(v, "f4"),
} | {
    code: lambda v, code=code: v.astype(code)
    for code in ["f2", "f4", ">f4", ">f8", "g", "i1", "u1", "i2", "i4", ">i4", "u4", "i8", "u8"]
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_answer(form):
    convert = FORMS[form]
    clean = fl.lstsq(A, B, weights=B).x
    assert_allclose(fl.lstsq(convert(A), B, weights=B).x, clean, rtol=1e-12)
    assert_allclose(fl.lstsq(A, convert(B), weights=convert(B)).x, clean, rtol=1e-12)


def test_memory_map_and_booleans(tmp_path):
    np.save(tmp_path / "a.npy", A > 50)
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    assert_allclose(fl.lstsq(mapped, B).x, fl.lstsq(1.0 * (A > 50), B).x)


DAYS = np.datetime64("2024-02-27") + np.arange(5)


@pytest.mark.parametrize(
    "column",
    [
        DAYS[:, None],
        DAYS.astype("M8[ns]")[:, None],
        [[day] for day in DAYS.tolist()],
        pd.DataFrame({"t": pd.to_datetime(DAYS, utc=True).tz_convert("Asia/Tokyo")}),
        [[t] for t in pd.to_datetime(DAYS, utc=True).tz_convert("Asia/Tokyo")],
        pl.DataFrame({"t": DAYS}),
        (DAYS - np.datetime64("1970-01-01"))[:, None],
        [[day - datetime.date(1970, 1, 1)] for day in DAYS.tolist()],
    ],
)
def test_times_are_seconds_since_1970(column):
    assert_allclose(fl.lstsq(column, DAYS.astype(int)).x, [1 / 86400], rtol=1e-14)


@pytest.mark.parametrize(
    "gappy",
    [
        [1, None, 3],
        [1, pd.NA, 3],
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        pd.Series([1, None, 3], dtype="Int64"),
        pd.Series([True, None, True], dtype="boolean"),
        pl.Series([1, None, 3]),
        pl.Series([True, None, True]),
    ],
)
def test_nulls_are_gaps(gappy):
    with pytest.raises(ValueError, match="b has NaN or null in row 1"):
        fl.lstsq(np.eye(3), gappy)
    assert_allclose(fl.lstsq(np.eye(3), gappy, missing="drop").x[:2], [1, 0])


@pytest.mark.parametrize("method", ["auto", "cholesky", "qr", "svd"])
@pytest.mark.parametrize("shape", [(3, 2), (3, 5), (3000, 30), (400, 300)])
@pytest.mark.parametrize(("bad", "name"), [(np.nan, "NaN or null"), (-np.inf, "infinity")])
def test_values_that_are_not_finite(method, shape, bad, name, capfd):
    for argument in "A", "b", "weights":
        given = {"A": RNG.normal(size=shape), "b": np.ones(shape[0]), "weights": np.ones(shape[0])}
        given["weights"][2] = 0  # a row of no weight must be finite too
        given[argument][(2, 1) if argument == "A" else 2] = bad
        with pytest.raises(ValueError, match=f"^{argument} has {name} in row 2"):
            fl.lstsq(**given, method=method)
    given["A"][2, 1] = bad
    for function in fl.pinv, fl.factor:
        with pytest.raises(ValueError, match=f"A has {name} in row 2, column 1"):
            function(given["A"])
    with pytest.raises(ValueError, match=f"b has {name} in row 2"):
        fl.factor(np.ones(shape)).solve(given["weights"])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"A": B}, ValueError, r"A must be a matrix; got shape \(300,\)"),
        ({"A": 3}, ValueError, "A must be a matrix"),
        ({"A": [[1, 2], [3]]}, ValueError, "A must be rectangular"),
        ({"A": A.astype(str)}, TypeError, "A must hold numbers; found text"),
        ({"A": [[1, None, "2"]]}, TypeError, "A must hold numbers; found str '2'"),
        ({"A": pd.DataFrame({"city": ["a"] * 300})}, TypeError, "column 'city' of A holds text"),
        ({"A": pd.DataFrame({"g": pd.Categorical(B)})}, TypeError, "column 'g' of A holds text"),
        ({"A": pd.DataFrame(A[:, :2], columns=["x", "x"])}, ValueError, "the same name"),
        ({"A": pl.DataFrame({"g": B}).lazy()}, TypeError, "must be collected"),
        ({"b": B[:5]}, ValueError, r"A has 300 rows, but b has shape \(5,\)"),
        ({"b": B.astype("i8").astype("M8[D]")}, TypeError, "b must hold numbers"),
        ({"b": np.ones((300, 2, 2))}, ValueError, "b must have one or two axes"),
        ({"weights": B[:5]}, ValueError, "weights has shape"),
        ({"weights": A}, ValueError, "weights must have one value a row"),
        ({"weights": B * 1j}, TypeError, "weights must be real"),
        ({"weights": -np.eye(300)[9]}, ValueError, "weights has a negative value in row 9"),
        ({"weights": -np.eye(300)[9], "missing": "drop"}, ValueError, "negative value in row 9"),
        ({"ridge": -1}, ValueError, "ridge must be finite and not negative"),
        ({"ridge": np.nan}, ValueError, "ridge must be finite"),
        ({"ridge": "1"}, TypeError, "ridge must be a real number"),
        ({"method": "lu"}, ValueError, "method must be one of"),
        ({"rcond": np.nan}, ValueError, "rcond must be finite"),
        ({"missing": "skip"}, ValueError, "missing must be 'raise' or 'drop'"),
        ({"workers": 0}, ValueError, "workers must be at least 1"),
        ({"workers": 1.5}, TypeError, "workers must be an integer"),
        (
            {"A": pd.DataFrame(A), "b": pd.Series(B)[::-1]},
            ValueError,
            "the indexes of A and b differ",
        ),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=message):
        fl.lstsq(**{"A": A, "b": B, **change})


def test_a_frame_keeps_each_columns_precision():
    single = RNG.random((50, 2)).astype("f")
    frame = pd.DataFrame(np.c_[single, single.sum(axis=1)]).assign(z=RNG.normal(size=50))
    solution = fl.lstsq(frame, B[:50])
    assert solution.rank == fl.factor(frame).rank == 3
    assert compat.lstsq(frame, B[:50])[2] == 3
    assert_allclose(fl.pinv(frame) @ B[:50], solution.x, rtol=1e-5)


@pytest.mark.parametrize(
    "values",
    [
        pd.Categorical([1, 2, 4]),
        pd.CategoricalIndex([1, 2, 4]),
        pd.Series([1, 2, 4], dtype="category"),
        pa.array([1, 2, 4]).dictionary_encode(),
    ],
)
def test_categories_are_never_taken_for_numbers(values):
    for given in (values, [0, 1, 2]), ([0, 1, 2], values):
        with pytest.raises(TypeError, match="categories"):
            fl.regress(*given)


def test_masks_inside_lists_are_gaps():
    rows = np.ma.masked_equal([[0, 1.0], [1, 0], [2, 2], [-999, 1], [4, 7]], -999)
    for X in list(rows), [[0, 1], *rows[1:]], [list(row) for row in rows], [list(rows)] * 2:
        assert np.all(fl.regress(X, range(5), missing="drop").nobs == 4)


NANOSECONDS = 1_700_000_000_000_000_000 + 100 * np.arange(10)


@pytest.mark.parametrize(
    "hold, unit",
    [
        (lambda t: t, 1),
        (lambda t: t.tolist(), 1),
        (lambda t: t.astype("u8"), 1),
        (lambda t: t.astype(object), 1),
        (lambda t: list(map(decimal.Decimal, t.tolist())), 1),
        (lambda t: [*t[:-1].tolist(), np.nan], 1),
        (lambda t: pl.Series(t).cast(pl.Int128), 1),
        (lambda t: pl.Series(t).cast(pl.Decimal(20, 0)), 1),
        (lambda t: pa.chunked_array([t]).cast(pa.decimal128(20, 0)), 1),
        (lambda t: pd.Series([*t[:-1], None], dtype="Int64"), 1),
        (lambda t: pl.Series([*t[:-1].tolist(), None]), 1),
        (lambda t: pa.chunked_array([[*t[:-1].tolist(), None]]), 1),
        (lambda t: np.ma.masked_equal(t, t[-1]), 1),
        (lambda t: t.astype("M8[ns]"), 1e-9),
        (lambda t: t.astype("m8[ns]"), 1e-9),
        (lambda t: pd.to_datetime(t), 1e-9),
        (lambda t: pd.to_datetime(t).tolist(), 1e-9),
        (lambda t: pd.Series(pd.to_datetime(t, utc=True)).dt.tz_convert("Asia/Tokyo"), 1e-9),
        (lambda t: pl.Series(t).cast(pl.Datetime("ns", "UTC")), 1e-9),
    ],
)
def test_nanoseconds_are_shifted_before_they_are_rounded(hold, unit):
    t, y = hold(NANOSECONDS), np.arange(10.0)
    for fit in (
        fl.regress(t, y, missing="drop"),
        fl.polyfit(t, y, 1, missing="drop"),
        fl.regress_groups(t, y, y % 2, missing="drop")[1],
        fl.regress_rolling(t, y, 4, missing="drop")[5],
    ):
        assert_allclose(fit.coef * [1, unit], [-1.7e16, 0.01], rtol=1e-12)
        assert_allclose(fit.predict(t)[:9], y[:9], atol=1e-10)


def test_each_group_has_its_own_origin():
    t = np.r_[NANOSECONDS, NANOSECONDS + 10**17]
    fit = fl.regress_groups(t, np.arange(20), np.arange(20) // 10)
    assert_allclose(fit.coef[:, 1], 0.01, rtol=1e-12)
    assert_allclose(fl.polyfit(t.reshape(2, 10), np.arange(10), 1).coef[:, 1], 0.01, rtol=1e-12)
