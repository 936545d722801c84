"""`regress` and `Fit`, against statsmodels and known answers."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from reference import RAMP_X, RAMP_Y, exact_solve

import fastlsq as fl

STATISTICS = {
    "coef": "params", "rss": "ssr", "r2": "rsquared", "adj_r2": "rsquared_adj", "nobs": "nobs",
    "dof": "df_resid", "stderr": "bse", "tvalues": "tvalues", "fvalue": "fvalue",
    "loglik": "llf", "aic": "aic", "bic": "bic",
}  # fmt: skip


def assert_like_statsmodels(fit, theirs, X, design):
    for ours, name in STATISTICS.items():
        assert_allclose(getattr(fit, ours), getattr(theirs, name), rtol=1e-9, err_msg=ours)
    assert_allclose(fit.pvalues, theirs.pvalues, rtol=1e-7, atol=1e-250)
    assert_allclose(fit.f_pvalue, theirs.f_pvalue, rtol=1e-6, atol=1e-250)
    scale = np.outer(fit.stderr, fit.stderr)
    assert_allclose(fit.cov / scale, theirs.cov_params() / scale, atol=1e-9)
    assert_allclose(fit.conf_int(0.9), theirs.conf_int(0.1), rtol=1e-8)
    predicted = theirs.get_prediction(design[:5], weights=1.0)
    # Under clusters, statsmodels' predictions forget the freedom that its tests use.
    predicted.dist_args = [getattr(theirs, "df_resid_inference", theirs.df_resid)]
    assert_allclose(fit.predict(X[:5]), predicted.predicted_mean, rtol=1e-9)
    for kind in "mean", "observation":
        expected = predicted.conf_int(obs=kind == "observation", alpha=0.2)
        weights = 1 if kind == "observation" else None
        assert_allclose(fit.interval(X[:5], 0.8, kind, weights=weights), expected, rtol=1e-8)


@pytest.mark.parametrize("name", ["stackloss", "ccard", "spector", "randhie", "fair", "engel"])
@pytest.mark.parametrize("cov", ["classical", "hc0", "hc1", "hc2", "hc3", "cluster"])
@pytest.mark.parametrize("constant", ["intercept", "column", "none"])
@pytest.mark.parametrize("weighted", [False, True])
def test_agrees_with_statsmodels(name, cov, constant, weighted):
    data = getattr(sm.datasets, name).load_pandas()
    X, y = data.exog.to_numpy(float), data.endog.to_numpy(float)
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.5, 3, len(y)) if weighted else None
    clusters = rng.integers(15, size=len(y)) if cov == "cluster" else None
    design = X if constant == "none" else np.insert(X, int(constant == "column"), 1 + 0 * y, axis=1)
    if constant != "intercept":
        X = design
    options = {"cov_type": cov.upper()} if cov.startswith("hc") else {}
    if cov == "cluster":
        options = {"cov_type": "cluster", "cov_kwds": {"groups": clusters}}
    theirs = sm.WLS(y, design, 1.0 if weights is None else weights).fit(use_t=True, **options)
    fit = fl.regress(
        X, y, intercept=constant == "intercept", weights=weights, cov=cov, clusters=clusters
    )
    assert_like_statsmodels(fit, theirs, X, design)


@pytest.mark.parametrize("cov", ["classical", "hc3", "cluster"])
@pytest.mark.parametrize("intercept", [True, False])
def test_correlated_errors_agree_with_statsmodels(cov, intercept):
    rng = np.random.default_rng(1)
    X, y, deviations = rng.normal(5, 1, (60, 3)), rng.normal(size=60), rng.uniform(3, 9, 60)
    sigma = 0.6 ** np.abs(np.subtract.outer(*[np.arange(60)] * 2)) * np.outer(*[deviations] * 2)
    clusters = rng.integers(9, size=60) if cov == "cluster" else None
    kept = np.arange(60) != 7
    options = {"cov_type": {"classical": "nonrobust"}.get(cov, cov)}
    if cov == "cluster":
        options["cov_kwds"] = {"groups": clusters[kept]}
    design = sm.add_constant(X) if intercept else X
    theirs = sm.GLS(y[kept], design[kept], sigma[np.ix_(kept, kept)]).fit(use_t=True, **options)
    y[7] = np.nan
    fit = fl.regress(
        X, y, intercept=intercept, sigma=sigma, cov=cov, clusters=clusters, missing="drop"
    )
    assert_like_statsmodels(fit, theirs, X, design)


def rolling_last(x, y, **options):
    return fl.regress_rolling(x, y, None, min_rows=1, cov="classical", **options)[-1]


def one_group(x, y, **options):
    return fl.regress_groups(x, y, np.zeros(len(y)), cov="classical", **options)[0]


def in_a_stack(x, y, **options):
    return fl.regress(np.reshape([x, x], (2, -1, 1)), [y, y], **options)[1]


@pytest.fixture(
    params=[
        fl.regress,
        lambda x, y, **options: fl.polyfit(x, y, 1, **options),
        in_a_stack,
        lambda x, y, **options: fl.polyfit([x, x], [y, y], 1, **options)[0],
        one_group,
        rolling_last,
    ]
)
def line(request):
    """Every way to fit one line."""
    return request.param


TRIDIAGONAL = [[2, 1, 0], [1, 2, 1], [0, 1, 2]]


@pytest.mark.filterwarnings("ignore::fastlsq.RankWarning")  # a window's first row
@pytest.mark.parametrize(
    ("x", "y", "options", "expected"),
    [
        (RAMP_X, RAMP_Y, {}, {"coef": [0, 50 / 91], "r2": 250 / 273}),
        ([0, 1, 2], [0, 0, 3], {"weights": [1, 1, 4]}, {"coef": [-4 / 7, 12 / 7], "rss": 12 / 7}),
        (1.7e9 + np.arange(4), [1, 3, 5, 7], {}, {"coef": [-3399999999, 2], "rank": 2}),
        (
            np.arange(4) * 1e-9,
            [1, 0, 3, 2],
            {},
            {"coef": [0.6, 6e8], "stderr": [1.12**0.5, 0.32**0.5 * 1e9]},
        ),
        (
            [0, 1, 2, 3, 9],
            [1, 0, 3, 2, 500],
            {"weights": [1, 1, 1, 1, 0]},
            {"coef": [0.6, 0.6], "rss": 3.2, "dof": 2, "nobs": 4},
        ),
        ([1, 2, 3], [5, 4, 6], {"intercept": False}, {"r2": 961 / 1078, "rss": 117 / 14}),
        ([0, 1], [1, 3], {}, {"coef": [1, 2], "stderr": [np.nan] * 2, "pvalues": [np.nan] * 2}),
        ([0, 1, 2], [0, 0, 3], {"sigma": TRIDIAGONAL}, {"coef": [0, 1.5], "rss": 2.25, "r2": 0.5}),
        ([0, 1, 2], [1, np.nan, 5], {"missing": "drop"}, {"coef": [1, 2], "nobs": 2}),
        ([0, 1, 2], [7, 7, 7], {}, {"coef": [7, 0], "rss": 0, "r2": np.nan}),
        ([0, 1, 2], [0, 0, 3], {"ridge": 1}, {"coef": [0, 1], "rss": 2, "stderr": [np.nan] * 2}),
    ],
)
def test_known_answers(line, x, y, options, expected):
    fit = line(x, y, **options)
    for name, value in expected.items():
        assert_allclose(getattr(fit, name), value, rtol=1e-13, atol=1e-15, err_msg=name)


def test_constant_predictor(line):
    with pytest.warns(fl.RankWarning, match="'x1?'") as caught:
        fit = line([0.1, 0.1, 0.1], [1, 2, 6])
    assert len(caught) == 1
    assert_allclose(fit.coef, [3, 0], atol=1e-15)
    assert fit.rank == 1
    assert np.isnan(fit.stderr[1])


@pytest.mark.parametrize("scale", [1e-200, 1e-80, 1e80, 1e200])
@pytest.mark.parametrize("cov", ["classical", "hc1"])
def test_statistics_at_extreme_scales(scale, cov):
    rng = np.random.default_rng(2)
    X, y, w = rng.normal(size=(30, 2)), rng.normal(size=(30, 2)), rng.uniform(1, 2, 30)
    plain = fl.regress(X, y, weights=w, cov=cov)
    fit = fl.regress(X * [scale, 1], y * [scale, 1], weights=w * scale, cov=cov)
    units = np.outer([scale, 1], [1, 1 / scale, 1])
    for name, unit in ("coef", units), ("stderr", units), ("r2", 1), ("fvalue", 1):
        assert_allclose(getattr(fit, name) / unit, getattr(plain, name), rtol=1e-11, err_msg=name)
    assert_allclose(fit[0].interval(X * [scale, 1]) / scale, plain[0].interval(X), rtol=1e-10)


def test_dependent_columns_are_named():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(np.eye(3)[np.arange(60) % 3], columns=["a", "b", "c"])
    frame["free"] = rng.normal(size=60) * 1e-9
    frame["celsius"] = rng.normal(15, 1, 60)
    frame["kelvin"] = frame["celsius"] + 273.15
    y = rng.normal(size=60)
    with pytest.warns(fl.RankWarning, match="'intercept', 'a', 'b', 'c', 'celsius', 'kelvin'. "):
        fit = fl.regress(frame, y)
    reduced = fl.regress(frame[["a", "b", "free", "celsius"]], y)
    assert fit.rank == 5
    assert_array_equal(np.isnan(fit.stderr), [1, 1, 1, 1, 0, 1, 1])
    assert_allclose(fit.stderr[4], reduced.stderr[3])
    assert_allclose(fit.coef[5:], reduced.coef[4] / 2)
    assert_allclose(fit.coef[1:4].sum(), 0, atol=1e-12)
    assert_allclose(fit.interval(frame), reduced.interval(frame))
    assert_allclose([fit.fvalue, fit.aic], [reduced.fvalue, reduced.aic])


def test_dummies_without_an_intercept_span_a_constant():
    X, y = np.eye(3)[np.arange(90) % 3], np.random.default_rng(4).normal(9, 1, 90)
    assert_allclose(fl.regress(X, y, intercept=False).r2, sm.OLS(y, X).fit().rsquared)


@pytest.mark.parametrize("shape", [(40, 4), (5, 9)])
@pytest.mark.parametrize("ridge", [0, 1e-12, 2.5])
@pytest.mark.filterwarnings("ignore::fastlsq.RankWarning")
def test_the_intercept_is_free(shape, ridge):
    rng = np.random.default_rng(5)
    X, y = rng.normal(1e6, 1, shape), rng.normal(size=shape[0])
    w = rng.uniform(1, 2, shape[0])
    exact, rss = exact_solve(np.insert(X, 0, 1, axis=1), y, w, ridge, free=1)
    fit = fl.regress(X, y, weights=w, ridge=ridge)
    assert_allclose(fit.coef, exact, rtol=1e-11)
    assert fit.rss == pytest.approx(rss, rel=1e-9, abs=1e-25)


def test_several_targets_with_their_own_gaps():
    y = [[0, 1, np.nan], [0, np.nan, np.nan], [3, 5, np.nan]]
    fit = fl.regress([0, 1, 2], y, missing="drop")
    assert_allclose(fit.coef, [[-0.5, 1.5], [1, 2], [np.nan] * 2])
    assert_array_equal(fit.rank, [2, 2, 0])


@pytest.mark.parametrize("cov", ["classical", "hc2"])
def test_several_targets_are_several_fits(cov):
    rng = np.random.default_rng(6)
    X, y = rng.normal(size=(700, 3)), rng.normal(size=(700, 6))
    fit, last = fl.regress(X, y, cov=cov), fl.regress(X, y[:, 5], cov=cov)
    for name in *STATISTICS, "cov", "pvalues", "rank":
        assert_allclose(getattr(fit, name)[5], getattr(last, name), rtol=1e-10, strict=True)
        assert_allclose(getattr(fit[5], name), getattr(last, name), rtol=1e-10, strict=True)
    assert_allclose(fit.interval(X[:4])[5], last.interval(X[:4]), strict=True)


@pytest.mark.parametrize("library", [pd, pl])
def test_frames(library):
    rng = np.random.default_rng(7)
    days = np.datetime64("2025-01-01") + np.arange(50)
    frame = library.DataFrame(
        {"when": days, "price": rng.normal(size=50), "y": rng.normal(size=50)}
    )
    fit = fl.regress(frame[["when", "price"]], frame["y"])
    X = np.column_stack([days.astype(float) * 86400, frame["price"]])
    assert fit.names == ("intercept", "when", "price")
    assert_allclose(fit.coef, fl.regress(X, np.asarray(frame["y"])).coef)
    assert_allclose(fit.predict(frame[["y", "price", "when"]]), fit.predict(X))
    assert isinstance(fit.to_frame(), library.DataFrame)
    with pytest.raises(ValueError, match=r"lacks the columns \['when'\]"):
        fit.predict(frame[["price", "y"]])


def test_one_row_of_a_frame_is_matched_by_name():
    frame = pd.DataFrame({"a": [0, 1, 0, 1.0], "b": [0, 0, 1, 1.0]})
    fit = fl.regress(frame, frame["a"] + 10 * frame["b"])
    assert fit.predict(pd.Series({"b": 1.0, "a": 2.0})) == pytest.approx(12)


def test_summary_keeps_names_as_text():
    name = "<script>x</script>\n\x1b[2J"
    fit = fl.regress(pd.DataFrame({name: RAMP_X}), pd.Series(RAMP_Y, name="<b>y"))
    summary = fit.summary()
    assert "0.549451" in summary
    assert "\x1b" not in summary
    assert "&lt;script&gt;" in summary._repr_html_()
    assert "<script>" not in summary._repr_html_()
    assert "<b>y" not in summary._repr_html_()


def test_a_fit_is_immutable_and_forgets_its_data():
    X = np.random.default_rng(8).normal(size=(5000, 2))
    fit, watch = fl.regress(X, X[:, 0] ** 2, cov="hc1"), weakref.ref(X)
    del X
    gc.collect()
    assert watch() is None
    stored = pickle.dumps(fit)
    assert len(stored) < 2000
    for each in fit, pickle.loads(stored):
        assert_array_equal(each.stderr, fit.stderr)
        assert not (each.coef.flags.writeable or each.stderr.flags.writeable)
        with pytest.raises(AttributeError):
            each.r2 = 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"sigma": np.ones((3, 3))}, np.linalg.LinAlgError, "positive definite"),
        ({"sigma": -np.eye(3)}, np.linalg.LinAlgError, "positive definite"),
        ({"sigma": np.tri(3)}, ValueError, "symmetric"),
        ({"sigma": np.eye(2)}, ValueError, "sigma must have shape"),
        ({"sigma": np.eye(3) * np.nan}, ValueError, "sigma has NaN"),
        ({"sigma": np.eye(3), "weights": [1, 1, 1]}, ValueError, "not both"),
        ({"cov": "hac"}, ValueError, "cov must be one of"),
        ({"cov": "cluster"}, ValueError, "given together"),
        ({"clusters": [1, 2, 3]}, ValueError, "given together"),
        ({"cov": "cluster", "clusters": [1, None, 3]}, ValueError, "clusters has no key in row 1"),
        ({"weights": [0, 0, 0]}, ValueError, "no rows"),
        ({"X": [], "y": []}, ValueError, "no rows"),
        ({"X": [0, np.inf, 1]}, ValueError, "X has infinity in row 1"),
        ({"X": [0, np.inf, 1], "sigma": np.eye(3)}, ValueError, "X has infinity in row 1"),
        ({"X": [1j, 2, 3]}, TypeError, "X must be real"),
        ({"intercept": "no"}, TypeError, "intercept must be True or False"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        fl.regress(**{"X": [0, 1, 2], "y": [0, 0, 3], **options})


def test_inference_must_be_asked_for():
    fit = fl.regress(RAMP_X, RAMP_Y, cov=None)
    assert "0.549451" in fit.summary()
    with pytest.raises(ValueError, match="cov=None"):
        _ = fit.stderr


def test_rows_of_frames_are_never_taken_by_position():
    frame = pd.DataFrame({"a": [0, 1, 0, 2.0], "b": [0, 0, 1, 1.0]})
    y, accumulator = frame["a"] + 10 * frame["b"], fl.Accumulator()
    for i, row in frame.iterrows():
        accumulator.update(row[::-1] if i % 2 else row, y[i])
    assert accumulator.fit().names == ("intercept", "a", "b")
    assert_allclose(accumulator.fit().coef, [0, 1, 10], atol=1e-14)
    with pytest.raises(ValueError, match=r"lacks the columns \['a'\]"):
        fl.regress(frame, y).predict(pd.Series({"b": 1.0, "q": 2.0}))
    assert fl.regress(frame[["a"]], frame["a"]).predict(frame.iloc[3]) == pytest.approx(2)
    assert_allclose(fl.regress(frame[[]], y).predict(frame), [5.75] * 4)


def test_infinity_in_a_new_row_is_a_gap():
    assert np.isnan(fl.regress(RAMP_X, RAMP_Y, missing="drop").interval([np.inf])).all()


def test_fewer_clusters_than_coefficients():
    rng = np.random.default_rng(7)
    X, y, clusters = rng.normal(size=(60, 6)), rng.normal(size=60), np.arange(60) % 3
    theirs = sm.OLS(y, sm.add_constant(X)).fit(cov_type="cluster", cov_kwds={"groups": clusters})
    fit = fl.regress(X, y, cov="cluster", clusters=clusters)
    assert_allclose(fit.cov, theirs.cov_params(), atol=1e-15)
