"""Stacks, groups and windows: each member is the fit that it would be alone."""

import pickle
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import conditioned, exact_solve, gels, relative_error

import fastlsq as fl

FIELDS = ["coef", "rss", "r2", "adj_r2", "rank", "nobs", "stderr", "loglik", "fvalue"]


def deficient(expected=True):
    """Other warnings are errors, so this one comes exactly when it is expected."""
    return pytest.warns(fl.RankWarning) if expected else nullcontext()


def assert_member(fit, i, alone, rtol=1e-9):
    for name in FIELDS if alone.dof else ["coef", "rank", "nobs", "stderr"]:
        found, expected = getattr(fit, name)[i], getattr(alone, name)
        assert_allclose(found, expected, rtol=rtol, atol=1e-11, err_msg=f"{name} of {i}")


@pytest.mark.parametrize("shape", [(1, 1), (16, 3), (9, 7), (256, 16), (700, 3), (50, 45), (3, 5)])
@pytest.mark.parametrize("layout", ["C", "F", "columns", "float32", "int"])
@pytest.mark.parametrize("method", ["auto", "qr"])
def test_lstsq_stack(shape, layout, method):
    rng = np.random.default_rng(shape)
    A, b = rng.integers(1, 2000, (2, 7, *shape)) - 999.0, rng.normal(size=(2, 7, shape[0], 2))
    given = {
        "C": A,
        "F": np.asfortranarray(A),
        "columns": A.swapaxes(-1, -2).copy().swapaxes(-1, -2),
        "float32": A.astype("f4"),
        "int": A.astype(int),
    }[layout]
    x = np.linalg.pinv(A) @ b
    solution = fl.lstsq(given, b, method=method)
    assert_allclose(solution.x, x, atol=1e-11 * np.abs(x).max(), strict=True)
    assert_allclose(solution.rss, ((A @ x - b) ** 2).sum(axis=2), atol=1e-12, strict=True)
    assert_array_equal(solution.rank, np.full((2, 7), min(shape)), strict=True)
    assert solution.method.shape == solution.cond.shape == (2, 7)
    assert_allclose(fl.lstsq(given, b[..., 1]).x, x[..., 1], atol=1e-11 * np.abs(x).max())
    assert_allclose(fl.lstsq(given, b[0, 0, :, 0]).x[0, 0], x[0, 0, :, 0], rtol=1e-7)
    assert_allclose(fl.pinv(given) @ b, x, atol=(1e-5 if "32" in layout else 1e-11) * x.max())


@pytest.mark.parametrize("condition", [1, 15, 1e3, 1e7, 1e11, 1e14])
@pytest.mark.parametrize("residual", [0, 1e-6, 1])
def test_each_member_keeps_the_promise(condition, residual):
    rng = np.random.default_rng(0)
    problems = [conditioned(rng, 20, 4, condition, residual) for _ in range(9)]
    A, b = map(np.array, zip(*problems, strict=True))
    exact = [exact_solve(*problem)[0] for problem in problems]
    lapack = max(relative_error(gels(*p), x) for p, x in zip(problems, exact, strict=True))
    rows = A.reshape(-1, 4), b.ravel()
    routes = [
        fl.lstsq(A, b).x,
        fl.regress_groups(*rows, np.arange(180) // 20, intercept=False).coef,
    ]
    routes.append(fl.regress_rolling(*rows, 20, intercept=False).coef[19::20])
    for found in routes:
        assert max(map(relative_error, found, exact)) <= max(1e-13, 10 * lapack)


@pytest.mark.parametrize("order", [1, -1])
def test_mixed_ranks_in_a_stack(order):
    A = np.array([[[1, 0], [0, 1], [0, 0]], [[0, 2], [0, 0], [0, 0]]])[::order]
    solution = fl.lstsq(A, [6, 1, 1])
    assert_allclose(solution.x[::order], [[6, 1], [0, 3]])
    assert_array_equal(solution.rank[::order], [2, 1])


def test_hard_members_leave_the_others_alone():
    rng = np.random.default_rng(1)
    A, b = rng.normal(size=(20, 12, 3)), rng.normal(size=(20, 12))
    before = fl.lstsq(A, b, missing="drop").x
    A[1, :, 2], b[2], A[3], A[4], A[5, :, 0] = A[1, :, 0], np.nan, A[3] * 1e-200, A[4] * 1e200, 0
    after = fl.lstsq(A, b, missing="drop")
    assert_array_equal(after.x[6:], before[6:])
    assert_array_equal(after.rank[:6], [3, 2, 0, 3, 3, 2])
    assert np.isnan(after.x[2]).all()
    for i in 1, 3, 4, 5:
        assert_allclose(after.x[i], fl.lstsq(A[i], b[i]).x, rtol=1e-12)
    with pytest.raises(ValueError, match="b has NaN or null in row 0 of problem 2"):
        fl.lstsq(A, b)
    with pytest.raises(np.linalg.LinAlgError, match="rank deficient"):
        fl.lstsq(A, np.ones(12), method="qr")


def test_complex_and_empty_stacks():
    rng = np.random.default_rng(2)
    A, b = rng.normal(size=(5, 8, 3, 2)) @ [1, 1j], rng.normal(size=(5, 8, 2)) @ [1, 1j]
    w = rng.uniform(1, 2, (5, 8))
    assert_allclose(fl.lstsq(A, b, weights=w).x[3], fl.lstsq(A[3], b[3], weights=w[3]).x)
    assert_allclose(fl.pinv(A), np.linalg.pinv(A))
    assert fl.lstsq(np.ones((0, 4, 2)), np.ones(4)).x.shape == (0, 2)
    assert np.isnan(fl.lstsq(np.ones((3, 0, 2)), np.ones((3, 0))).x).all()
    with pytest.raises(ValueError, match="do not broadcast"):
        fl.lstsq(np.ones((3, 4, 2)), np.ones((2, 4)))


OPTIONS = [
    {},
    {"intercept": False},
    {"ridge": 0.5},
    {"cov": "hc1"},
    {"cov": "cluster"},
    {"weights": True},
    {"weights": True, "missing": "drop", "intercept": False},
    {"missing": "drop"},
]


def table(options, rows, predictors=3):
    """Random walks at price levels, and the options with a value a row."""
    rng = np.random.default_rng(3)
    X = 100 + rng.normal(size=(rows, predictors)).cumsum(axis=0)
    y, by_row = X.sum(axis=1) + rng.normal(size=rows), {}
    if "missing" in options:
        X[rng.random(rows) < 0.04, -1] = y[rng.random(rows) < 0.04] = np.nan
    if "weights" in options:
        by_row["weights"] = rng.uniform(0.1, 3, rows) * (rng.random(rows) > 0.05)
    if options.get("cov") == "cluster":
        by_row["clusters"] = rng.integers(12, size=rows)
    shared = {"cov": "classical"} | {k: v for k, v in options.items() if k != "weights"}
    return X, y, by_row, shared


def alone(X, y, by_row, shared, rows):
    return fl.regress(X[rows], y[rows], **{k: v[rows] for k, v in by_row.items()}, **shared)


@pytest.mark.parametrize("options", OPTIONS)
def test_regress_stack(options):
    X, y, by_row, shared = table(options, 11 * 40)
    if "clusters" in by_row:
        by_row["clusters"] = np.tile(by_row["clusters"][:40], 11)
    stacked = {k: v.reshape(11, 40) if k == "weights" else v[:40] for k, v in by_row.items()}
    fit = fl.regress(X.reshape(11, 40, 3), y.reshape(11, 40), **stacked, **shared)
    for i in range(11):
        one = alone(X, y, by_row, shared, slice(40 * i, 40 * i + 40))
        assert_member(fit, i, one)
    assert_allclose(fit.interval(np.full((2, 3), 99))[10], one.interval(np.full((2, 3), 99)))


@pytest.mark.parametrize("options", OPTIONS)
def test_groups(options):
    sizes = [1, 2, 3, 4, 9, 30, 30, 31, 100, 511, 513, 2000]
    X, y, by_row, shared = table(options, sum(sizes))
    keys = np.random.default_rng(4).permutation(np.repeat(np.arange(12) * 10**15 - 7, sizes))
    with deficient("ridge" not in options):
        fit = fl.regress_groups(X, y, keys, **by_row, **shared)
    assert_array_equal(fit.groups, np.unique(keys))
    for i, key in enumerate(fit.groups):
        if fit.nobs[i] and (sizes[i] > 9 or shared["cov"] == "classical"):
            with deficient(fit.rank[i] < fit.coef.shape[1]):
                one = alone(X, y, by_row, shared, keys == key)
            assert_member(fit, i, one)
    finite = np.isfinite(X).all(axis=1) & (keys == keys.max())
    assert_allclose(fit.predict(X[finite], groups=keys[finite]), fit[-1].predict(X[finite]))


WORDS = ["pear", "fig", "a much longer name", "fig", "pear", "a much longer name"]


@pytest.mark.parametrize(
    "keys",
    [
        WORDS,
        np.array(WORDS),
        np.array(WORDS, "T"),
        np.array(WORDS, "S"),
        pd.Series(WORDS),
        pd.Series(WORDS, dtype="category"),
        pd.Categorical(WORDS),
        pl.Series(WORDS),
        pl.Series(WORDS, dtype=pl.Categorical),
        np.array([2, 1, -0.0, 1, 2, 0.0]),
        np.array([2, 1, 0, 1, 2, 0], ">u2"),
        np.array([2, 1, 0, 1, 2, 0], "M8[D]"),
        pd.Series([2**62 + 2, 2**62 + 1, 2**62] * 2, dtype="Int64").iloc[[0, 1, 2, 4, 3, 5]].values,
    ],
)
def test_kinds_of_key(keys):
    fit = fl.regress_groups([0, 0, 0, 1, 1, 1], [0, 0, 0, 2, 3, 1], keys)
    assert_allclose(fit.coef[:, 1], [1, 2, 3])


@pytest.mark.parametrize(
    "keys",
    [
        ["a", None, "a"],
        ["a", np.nan, "a"],
        [1, np.nan, 1],
        pd.Series([1, None, 1], dtype="Int64"),
        pl.Series(["a", None, "a"]),
        pl.Series([1, None, 1]),
        np.ma.array([1, 2, 1], mask=[0, 1, 0]),
    ],
)
def test_a_row_with_no_key(keys):
    with pytest.raises(ValueError, match="groups has no key in row 1"):
        fl.regress_groups([0, 1, 2], [0, 9, 4], keys)
    assert_allclose(fl.regress_groups([0, 1, 2], [0, 9, 4], keys, missing="drop").coef, [[0, 2]])


def test_many_groups():
    keys = np.random.default_rng(5).permutation(np.arange(60_000) // 3) * 7919
    x = np.arange(60_000.0)
    assert_allclose(fl.regress_groups(x, keys * x, keys).coef[:, 1], np.unique(keys), atol=1e-6)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("window", [20, 130, 257, 700, None])
def test_rolling(options, window):
    robust = "cov" in options
    X, y, by_row, shared = table(options, 300 if robust else 2500)
    fit = fl.regress_rolling(X, y, window, min_rows=15, **by_row, **shared)
    assert np.isnan(fit.coef[:14]).all()
    assert not fit.rank[:14].any()
    for i in [*range(25, len(y), 37), 255, 256, len(y) - 1]:
        one = alone(X, y, by_row, shared, slice(max(i + 1 - (window or 9999), 0), i + 1))
        if one.nobs >= 15:
            assert_member(fit, i, one)
        else:
            assert np.isnan(fit.coef[i]).all()


@pytest.mark.parametrize("window", [40, 600, None])
@pytest.mark.parametrize("halflife", [3, 200])
@pytest.mark.parametrize("predictors", [1, 8])
def test_decay(window, halflife, predictors):
    X, y, by_row, shared = table({"weights": True, "missing": "drop"}, 1500, predictors)
    fit = fl.regress_rolling(X, y, window, min_rows=20, halflife=halflife, **by_row, **shared)
    for i in range(60, 1500, 131):
        decayed = {"weights": by_row["weights"] * 0.5 ** ((i - np.arange(1500)) / halflife)}
        rows = slice(max(i + 1 - (window or 9999), 0), i + 1)
        one = alone(X, y, decayed, shared, rows)
        for name in "coef", "rss", "r2", "rank", "nobs":  # inference is in test_decay.py
            assert_allclose(getattr(fit, name)[i], getattr(one, name), rtol=1e-9, atol=1e-11)


def test_an_outlier_leaves_no_trace():
    fit = fl.regress_rolling([1e9, 1, 2, 3, 4, 5], [0, 3, 5, 7, 9, 11], 3)
    assert_allclose(fit.coef[3:], [[1, 2]] * 3, rtol=1e-14)
    X, y, _, _ = table({}, 3000)
    for window in 50, 600:
        clean, spoilt = fl.regress_rolling(X, y, window).coef, X.copy()
        spoilt[1000], spoilt[1001] = 1e12, 1e250
        with deficient():  # beside such a row, the others are rounding
            fit = fl.regress_rolling(spoilt, y, window)
            beside = fl.regress(spoilt[1006 - window : 1006], y[1006 - window : 1006])
        assert_array_equal(fit.coef[1001 + window :], clean[1001 + window :])
        assert_allclose(fit.predict(X[:1])[1005], beside.predict(X[:1]))


@pytest.mark.parametrize("window", [30, 5000, None])
def test_rolling_rank(window):
    rng = np.random.default_rng(6)
    a, b, y = rng.normal(size=(3, 20_000))
    stamps, idle = 1.7e9 + np.arange(20_000), np.full(20_000, 0.1)
    with deficient():
        fit = fl.regress_rolling(
            np.column_stack([a, b, a + b, stamps, idle]), y, window, min_rows=30
        )
    assert_array_equal(fit.rank[29:], 4)
    assert_allclose(fit.coef[29:, 3], fit.coef[29:, 1] + fit.coef[29:, 2], atol=1e-9)


def test_rolling_at_extreme_scales():
    X, y, _, _ = table({}, 60)
    for scale in 1e-200, 1e200:
        found = fl.regress_rolling(X * scale, y, 20).coef * [1, scale, scale, scale]
        assert_allclose(found, fl.regress_rolling(X, y, 20).coef, rtol=1e-9)
        with pytest.raises(OverflowError, match="rescale"):
            fl.regress_rolling(X * scale, y, None)


def test_a_column_that_is_constant_in_one_member_centres_its_r2():
    rng = np.random.default_rng(7)
    X, y = rng.normal(size=(90, 2)), rng.normal(5, 1, 90)
    X[60:, 0] = 2
    expected = [fl.regress(X[i : i + 30], y[i : i + 30], intercept=False).r2 for i in (0, 30, 60)]
    assert expected[2] == pytest.approx(fl.regress(X[60:, 1], y[60:]).r2)
    assert_allclose(fl.regress(X.reshape(3, 30, 2), y.reshape(3, 30), intercept=False).r2, expected)
    assert_allclose(fl.regress_groups(X, y, np.arange(90) // 30, intercept=False).r2, expected)
    assert_allclose(fl.regress_rolling(X, y, 30, intercept=False).r2[29::30], expected)


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_several_targets(missing):
    X, y, _, _ = table({}, 200)
    Y, keys = np.column_stack([y**2, y]), np.arange(200) % 3
    Y[5, 0] = np.nan if missing == "drop" else 0
    for function, argument in (fl.regress_groups, keys), (fl.regress_rolling, 50):
        fit = function(X, Y, argument, cov="classical", missing=missing)
        assert_member(fit, (-1, 1), function(X, y, argument, cov="classical")[-1])
        assert len(fit.to_frame()) == fit.r2.size


def test_frames_of_fits():
    X, y, _, _ = table({}, 60, 2)
    frame = pd.DataFrame(X, pd.date_range("2024", periods=60), ["a", "r2"])
    rolled = fl.regress_rolling(frame, y, 10, cov="classical")
    assert rolled.to_frame().index.equals(frame.index)
    assert_array_equal(rolled.to_frame()[["r2", "r2_"]], np.c_[rolled.coef[:, 2], rolled.r2])
    assert rolled[20:].to_frame().index.equals(frame.index[20:])
    assert "55 more fits" in rolled.summary()
    shops = pl.Series("shop", ["z", "y"] * 30)
    grouped = pickle.loads(pickle.dumps(fl.regress_groups(pl.DataFrame(X), y, shops)))
    assert grouped.to_frame()["shop"].to_list() == ["y", "z"]
    assert grouped.to_frame("pandas").loc["z", "intercept"] == grouped.coef[1, 0]
    assert "shop z" in grouped.summary()
    with pytest.raises(ValueError, match="'x', which has no fit"):
        grouped.predict(X[:1], groups=["x"])


def test_any_number_of_workers_gives_the_same_bits():
    X, y, _, _ = table({}, 60_000)
    keys = np.random.default_rng(8).zipf(1.5, 60_000)
    with deficient():
        assert_array_equal(*(fl.regress_groups(X, y, keys, workers=w).coef for w in (1, 3)))
    for call in (
        lambda **k: fl.regress(X.reshape(-1, 20, 3), y.reshape(-1, 20), **k),
        lambda **k: fl.regress_rolling(X, y, 1000, **k),
    ):
        assert_array_equal(call(workers=1).coef, call(workers=3).coef)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "window must be at least 1"),
        ({"min_rows": 4}, "min_rows must be from 1 to 3"),
        ({"halflife": 0}, "halflife must be positive"),
        ({"halflife": 2, "sigma": np.eye(4)}, "halflife cannot be combined"),
        ({"y": [0, 1, np.nan, 3]}, "y has NaN or null in row 2"),
        ({"weights": [1, -1, 1, 1]}, "weights has a negative value in row 1"),
    ],
)
def test_bad_windows(options, message):
    with pytest.raises(ValueError, match=message):
        fl.regress_rolling(**{"X": [0, 1, 2, 3], "y": [0, 1, 2, 3], "window": 3, **options})


@pytest.mark.parametrize("window", [4, 300, None])
def test_a_constant_predictor_under_weights(window):
    i = np.arange(900.0)
    with deficient():
        fit = fl.regress_rolling(
            np.full(900, 0.1), np.sin(i), window, min_rows=1, weights=2 + np.cos(i)
        )
    assert_array_equal(fit.rank, 1)
    assert_array_equal(fit.coef[:, 1], 0)


def test_short_windows_have_no_standard_errors():
    X, y, _, _ = table({}, 30)
    assert np.isnan(fl.regress_rolling(X, y, 10, cov="hc0").stderr[:9]).all()


def test_the_dummy_trap_spares_other_predictors():
    X = np.random.default_rng(0).normal(size=(300, 100, 5))
    X[..., 3:] = np.eye(2)[np.arange(100) % 2]
    with deficient():
        fit = fl.regress(X, X[..., 0] ** 2)
    assert (np.isnan(fit.stderr) == [1, 0, 0, 0, 1, 1]).all()


def test_chosen_fits_keep_their_labels():
    X, y, _, _ = table({}, 40)
    keys, Y = np.arange(40) % 4, pd.DataFrame({"u": y, "v": y**2})
    fit = fl.regress_groups(X, Y, keys)
    expected = fit.predict(X, groups=keys)[:, 0]
    for chosen in fit[:, 0], fit[::-1, 0], fit[[2, 0, 1, 3]][:, 0]:
        assert_array_equal(chosen.predict(X, groups=keys), expected)
    assert fit[1:3, 0].to_frame().index.tolist() == [1, 2]
    assert fit[2].to_frame().index.tolist() == ["u", "v"]
    assert fit[2, 1].summary().startswith("Least squares: v")
    assert fl.regress_rolling(X, y, 9)[30:].to_frame().index[0] == 30
    assert len(list(fit)) == 4


def test_labels_are_not_shared_with_the_input():
    frame = pd.DataFrame({"x": np.arange(9.0)}, pd.Index(np.arange(9), name="day"))
    fit = fl.regress_rolling(frame, np.arange(9), 3)
    fit.to_frame().index.name = "changed"
    assert frame.index.name == fit.to_frame().index.name == "day"


def test_keys_keep_their_time_zone():
    keys = pd.date_range("2020", periods=2, tz="US/Eastern")[[0, 0, 1, 1]]
    fit = fl.regress_groups([0, 1, 0, 1], [0, 1, 0, 2], pd.Series(keys))
    assert_allclose(fit.predict([1] * 4, groups=keys), [1, 1, 2, 2])


def test_every_pandas_argument_must_share_the_index():
    X, y, _, _ = table({}, 12)
    keys, frame = pd.Series(np.arange(12) // 6), pd.DataFrame(X)
    for call in (
        lambda: fl.regress(X, pd.Series(y), cov="cluster", clusters=keys[::-1]),
        lambda: fl.regress(frame, y, sigma=pd.DataFrame(np.eye(12))[::-1]),
        lambda: fl.regress_groups(X, y, keys[::-1], weights=keys + 1),
        lambda: fl.regress_groups(X, y, keys).predict(frame, groups=keys[::-1]),
    ):
        with pytest.raises(ValueError, match="indexes of"):
            call()


@pytest.mark.parametrize("window", [6, 40, None])
def test_an_outlier_of_little_weight_costs_no_digits(window):
    X, y, _, _ = table({}, 200, predictors=2)
    weights = np.ones(200)
    y[::7], weights[::7] = 1e17, 1e-40
    fit = fl.regress_rolling(X, y, window, weights=weights, min_rows=6)
    for end in range(6, 201):
        rows = slice(max(end - (window or 200), 0), end)
        expected = fl.regress(X[rows], y[rows], weights=weights[rows]).coef
        assert_allclose(fit.coef[end - 1], expected, rtol=1e-9)
