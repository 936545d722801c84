"""Local regression: known answers, peers, and how the result behaves."""

import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from local_reference import brute_force
from numpy.testing import assert_allclose, assert_array_equal
from reference import RAMP_X, RAMP_Y
from scipy import stats
from statsmodels.nonparametric.smoothers_lowess import lowess

import fastlsq as fl

KERNELS = ["gaussian", "tricube", "epanechnikov", "bisquare"]
LINE_X = np.arange(12.0)
LINE_Y = 3 * LINE_X + 2
RNG = np.random.default_rng(0)
X = RNG.uniform(0, 10, 300)
Y = np.sin(X) + RNG.standard_t(3, 300) / 4


def test_the_ramp():
    found = fl.local_regression(RAMP_X, RAMP_Y, bandwidth=1).predict([-2.5, 1.5, 6, 10, 50, 1e6])
    expected = [-0.667238167077094, 0.167240171853919, 3.99999088547763, 7.99999999998624, 48]
    assert_allclose(found, [*expected, 1e6 - 2], rtol=1e-13)
    found = fl.local_regression(RAMP_X, RAMP_Y, bandwidth=0.5**0.5).predict([-2.5, 1.5, 10])
    assert_allclose(found, [-0.56165790917778, 0.0616579089862702, 8], rtol=1e-13)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("degree", [0, 1, 2])
def test_ties_fill_the_window(kernel, degree):
    x, y = np.repeat([0, 5], 4), [1, 2, 3, 6, 10, 20, 30, 60]
    fit = fl.local_regression(x, y, span=0.5, kernel=kernel, degree=degree)
    assert_allclose(fit.fitted, np.repeat([3, 30], 4))
    weighted = fl.lowess(np.c_[x, x], y, span=0.5, iterations=0, weights=[7, 1, 1, 1] * 2)
    assert_allclose(weighted.fitted, np.repeat([1.8, 18], 4))


def test_known_answers():
    assert_allclose(fl.lowess(LINE_X, LINE_Y, span=0.5).predict([-2, 4.5, 15]), [-4, 15.5, 47])
    step = fl.lowess(np.arange(16), np.repeat([2, 5], 8)).fitted
    assert_allclose(step + step[::-1], 7, rtol=1e-14)
    assert_allclose(fl.lowess(LINE_X * 1e-8, LINE_Y).fitted, LINE_Y, rtol=1e-14)
    i = np.arange(9)
    assert_allclose(fl.loess(1.7e12 + 8.64e7 * i, i**2).fitted, i**2, atol=1e-13)
    gappy = fl.lowess([3, 1, np.nan, 2, 0, 4], [7, 3, 5, 5, 1, np.nan], span=1, missing="drop")
    assert_allclose(gappy.fitted, [7, 3, np.nan, 5, 1, np.nan])
    assert_allclose(gappy.predict([np.nan, 4]), [np.nan, 9])
    grid = np.indices((5, 5)).reshape(2, -1).T * 1.0
    for points in grid, np.asfortranarray(grid):
        assert_allclose(fl.loess(points, 1 + grid @ [2, 3]).fitted, 1 + grid @ [2, 3])


def test_poor_windows_fall_back():
    assert_allclose(fl.loess([0, 2], [1, 5], span=9).predict([1, 3]), [3, 7])
    assert_allclose(fl.local_regression([4, 4], [1, 5], bandwidth=1).predict([0, 9]), [3, 3])
    assert fl.local_regression([7], [2]).predict(0) == 2
    empty = fl.local_regression([0, 10], [1, 5], bandwidth=1, kernel="tricube")
    assert_allclose(empty.predict([-50, 4, 5, 6]), [1, 1, 3, 5])
    on_a_line, along = np.outer(X, [0.1, 0.3]) + 0.7, (np.array([1, 2]) - 0.7) @ [1, 3]
    found = fl.local_regression(on_a_line, Y, bandwidth=0.1**0.5, degree=2).predict([1.0, 2.0])
    assert found == pytest.approx(fl.local_regression(X, Y, bandwidth=1, degree=2).predict(along))
    too_few = fl.local_regression([[0, 0], [1, 0], [0, 1], [2, 3]], Y[:4], span=9, degree=2)
    assert_allclose(too_few.fitted, fl.local_regression(too_few.x, Y[:4], span=9).fitted)


def test_a_window_whose_points_are_all_rejected_keeps_the_plain_fit():
    x = np.arange(400.0)
    y = np.where(np.abs(x - 200) < 30, 1e3 * (-1) ** x, np.sin(x))
    robust, plain = (fl.lowess(x, y, span=0.04, iterations=i) for i in (2, 0))
    assert robust.fitted[200] == plain.fitted[200]
    assert robust.predict(200.5) == plain.predict(200.5)


def test_agrees_with_statsmodels_and_r():
    assert_allclose(
        fl.lowess(X, Y, span=0.3).fitted, lowess(Y, X, 0.3, return_sorted=False), atol=1e-11
    )
    r = pd.read_csv(Path(__file__).parent / "r_local_fits.csv")
    surface = fl.loess(r[["a", "b"]], r.y, span=0.5)
    for fit, column, tolerance in (
        # R's lowess rounds weights near the centre up to 1, and near the edge down to 0.
        (fl.lowess(r.a, r.y, span=0.3, iterations=0), r.lowess_plain, 1e-8),
        (fl.lowess(r.a, r.y, span=0.3), r.lowess, 1e-6),
        (fl.loess(r.a, r.y), r.loess_curve, 1e-12),
        (fl.loess(r.a, r.y, span=0.4, iterations=3), r.loess_robust, 1e-6),
        (fl.loess(r[["a", "b"]], r.y, weights=r.w, degree=1), r.loess_weighted, 1e-12),
        (surface, r.loess_surface, 1e-11),
    ):
        assert_allclose(fit.fitted, column, rtol=0, atol=tolerance, err_msg=column.name)
    multipliers = np.diff(surface.interval(r))[:, 0] / (2 * r.loess_surface_se)
    assert_allclose(multipliers, multipliers[0], rtol=1e-9)
    assert multipliers[0] == pytest.approx(stats.t.ppf(0.975, 104), rel=1e-3)


@pytest.mark.parametrize("x_unit", [1e-200, 1e-8, 1e200])
@pytest.mark.parametrize("y_unit", [1e-200, 1e9, 1e200])
@pytest.mark.parametrize("x", [X, np.c_[X, X[::-1]]])
def test_units_do_not_matter(x_unit, y_unit, x):
    for fit in lambda x, y: fl.loess(x, y, iterations=2), fl.local_regression:
        plain, scaled = fit(x[:90], Y[:90]), fit(x[:90] * x_unit, Y[:90] * y_unit)
        assert_allclose(scaled.interval(x[:5] * x_unit) / y_unit, plain.interval(x[:5]), atol=1e-9)
    assert_allclose(scaled.bandwidth / x_unit, plain.bandwidth, rtol=1e-12)


@pytest.mark.parametrize("kernel", ["gaussian", "tricube"])
def test_cross_validation_finds_the_minimum_of_real_refits(kernel):
    x, y = X[:70], Y[:70]

    def score(bandwidth):
        options = {"kernel": kernel, "bandwidth": bandwidth}
        left_out = [
            brute_force(np.delete(x, i), np.delete(y, i), x[[i]], **options)[0][0]
            for i in range(70)
        ]
        return np.mean((y - left_out) ** 2)

    chosen = fl.local_regression(x, y, kernel=kernel).bandwidth
    assert score(chosen) <= min(score(chosen * factor) for factor in (0.8, 0.97, 1.03, 1.3, 3))


def test_cross_validation_widens_what_does_not_matter():
    points = np.c_[X, RNG.uniform(0, 10, 300)]
    first, second = fl.local_regression(points, Y).bandwidth
    assert second > 4 * first > 0
    assert fl.local_regression(LINE_X, LINE_Y).bandwidth > 11


def test_several_series_with_their_own_gaps():
    series = np.c_[Y, np.where(X < 2, np.nan, Y**2), Y * np.nan]
    weights = np.arange(300) % 5
    fit = fl.lowess(X, series, weights=weights, missing="drop")
    for j in range(2):
        alone = fl.lowess(X, series[:, j], weights=weights, missing="drop")
        assert_array_equal(fit.fitted[:, j], alone.fitted)
        assert_array_equal(fit.derivative(X)[:, j], alone.derivative(X))
        assert_array_equal(fit.interval(X)[:, j], alone.interval(X))
    assert np.isnan(fit.fitted[:, 2]).all()
    assert_allclose(
        fit.fitted[:, 0],
        fl.lowess(X[weights > 0], Y[weights > 0], weights=weights[weights > 0]).predict(X),
    )


def test_dates_and_durations():
    days = np.datetime64("2024-01-01") + np.arange(300)
    by_date = fl.local_regression(pd.Series(days), Y, bandwidth=pd.Timedelta("9D"))
    by_number = fl.local_regression(np.arange(300), Y, bandwidth=9)
    assert_allclose(by_date.predict(days.astype("M8[ns]")), by_number.fitted)
    assert_allclose(by_date.derivative(days[4]) * 86400, by_number.derivative(4))


def test_intervals_take_linear_memory():
    x = np.linspace(0, 1, 30_000)
    tracemalloc.start()
    lower, upper = fl.loess(x, np.sin(x * 1e4), span=0.3).interval(x).T
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * x.nbytes
    assert (lower < upper).all()


def test_a_fit_owns_its_data():
    x, y = X.copy(), Y.copy()
    fit = fl.lowess(x, y)
    x[:] = y[:] = 0
    for each in pickle.loads(pickle.dumps(fit)), fit:
        assert_array_equal(each.fitted, fl.lowess(X, Y).fitted)
        assert not (each.fitted.flags.writeable or each.x.flags.writeable)
        assert "span=0.6667" in repr(each)
        with pytest.raises(AttributeError):
            each.span = 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"x": [], "y": []}, ValueError, "not empty"),
        ({"y": [1, np.inf, 2]}, ValueError, "y has infinity in row 1"),
        ({"y": [1, 2]}, ValueError, "x has 3 rows"),
        ({"weights": [1, -1, 1]}, ValueError, "negative value in row 1"),
        ({"weights": [0, 0, 0]}, ValueError, "no rows are left"),
        ({"bandwidth": 1, "span": 1}, ValueError, "not both"),
        ({"bandwidth": 0}, ValueError, "bandwidth must be positive"),
        ({"bandwidth": [1, 2]}, ValueError, "one per predictor"),
        ({"span": np.nan}, ValueError, "span must be positive"),
        ({"kernel": "box"}, ValueError, "kernel must be one of"),
        ({"degree": 3}, ValueError, "degree must be from 0 to 2"),
        ({"iterations": 1.5}, TypeError, "iterations must be an integer"),
        ({"x": np.ones((3, 40)), "degree": 2}, ValueError, "861 terms"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        fl.local_regression(**{"x": [0, 1, 2], "y": [0, 1, 2], **options})


def test_bad_queries():
    fit = fl.loess(np.c_[X, Y], Y)
    with pytest.raises(ValueError, match="at must have 2 columns"):
        fit.predict([1, 2, 3])
    with pytest.raises(ValueError, match="at has NaN or null in row 1"):
        fit.predict([[1, 2], [3, np.nan]])
    assert fit.predict(np.empty((0, 2))).shape == (0,)


def test_values_that_differ_by_their_rounding_are_ties():
    x = np.r_[np.arange(11) * 0.1, np.arange(11) / 10]
    assert_allclose(
        fl.lowess(x, x + np.repeat([1, 0], 11), span=0.2, iterations=0).predict(0.29), 0.8
    )


def test_a_huge_outlier_leaves_the_intervals_alone():
    small, huge = (fl.lowess(X, np.where(X.max() == X, size, Y), span=0.3) for size in (1e9, 1e250))
    assert_allclose(huge.interval(3), small.interval(3), rtol=1e-6)


@pytest.mark.parametrize("level, slope", [(20, 0), (0, 0), (1e9, 0.1)])
def test_refits_remove_a_spike_from_clean_data(level, slope):
    x = np.arange(200.0)
    y = level + slope * x
    assert_allclose(fl.lowess(x, y + 480 * (x == 100), span=0.1).fitted, y, rtol=1e-14, atol=1e-9)


@pytest.mark.parametrize("bandwidth", [1e-3, 1e-10, 1e-40, 1e-300])
@pytest.mark.parametrize("count", [3, 300])
def test_a_very_narrow_gaussian_interpolates(bandwidth, count):
    x, y = np.arange(count), np.arange(count) % 2
    fit = fl.local_regression(x, y, bandwidth=bandwidth)
    assert_allclose(fit.fitted, y, atol=1e-9)
    assert_allclose(fit.predict([0.25, 1.9]), [0.25, 0.1], atol=1e-9)
    assert_allclose(fl.local_regression(x, y, bandwidth=bandwidth, degree=2).fitted, y, atol=1e-9)


@pytest.mark.parametrize("degree", [1, 2])
def test_a_locally_constant_predictor_costs_only_its_own_terms(degree):
    t = np.arange(40.0)
    y, flag = 2 * t + (t >= 20) + (degree - 1) * t**2, np.where(t % 2, 0.3, 0.1 + 0.2) * (t >= 20)
    for x in np.c_[t, flag], np.c_[flag, t], np.c_[t, flag, 0 * t]:
        assert_allclose(fl.loess(x, y, span=0.3, degree=degree).fitted, y, atol=1e-8)


@pytest.mark.parametrize("far", [3, 999, -1e9])
@pytest.mark.parametrize("predictors", [1, 2])
def test_one_far_row_does_not_choose_the_bandwidth(far, predictors):
    rng = np.random.default_rng(1)
    x, noise, errors = rng.uniform(size=(500, predictors)), rng.normal(0, 0.1, 500), []
    for x[0, 0] in 0.5, far:
        mean = np.sin(12 * x[:, 0])
        errors.append(np.std((fl.local_regression(x, mean + noise).fitted - mean)[1:]))
    assert errors[1] < 1.2 * errors[0]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("degree", [1, 2])
def test_the_default_curve_is_no_noisier_than_a_row(kernel, degree):
    t, gap = np.r_[0:100, 200:300].astype(float), np.arange(100.0, 200)
    y = np.sin(t / 10) + np.random.default_rng(2).normal(0, 0.1, 200)
    fit = fl.local_regression(t, y, kernel=kernel, degree=degree)
    assert np.abs(fit.predict(gap)).max() < 1 + 2 * degree
    assert np.diff(fit.interval(gap)).max() < 2 * 1.98 * 0.12
    explicit = fl.local_regression(t, y, kernel=kernel, degree=degree, bandwidth=fit.bandwidth)
    assert_array_equal(fit.predict(t[9:90] + 0.5), explicit.predict(t[9:90] + 0.5))


@pytest.mark.parametrize("dtype, unit", [("i8", 1), ("u8", 1), ("M8[ns]", 1e-9)])
def test_nanoseconds(dtype, unit):
    t = (1_700_000_000_000_000_000 + 100 * np.arange(20)).astype(dtype)
    for fit in fl.lowess(t, LINE_Y[0] + np.arange(20)), fl.local_regression(t, 2 + np.arange(20)):
        for each in fit, pickle.loads(pickle.dumps(fit)):
            assert_allclose(each.predict(t + np.ones(1, "u1") * 50), 2.5 + np.arange(20))
            assert_allclose(each.derivative(t) * unit, 0.01)


@pytest.mark.parametrize("bandwidth", [0.1, 0.3, 0.5])
@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("jitter", [0, 1e-3])
def test_intervals_where_the_weights_span_many_digits(bandwidth, degree, jitter):
    """A value is linear in y, so smoothing the identity gives the smoother matrix."""
    x = np.repeat(12.5 / 2.0 ** np.arange(4), 40) + jitter * np.sin(np.arange(160))
    at, options = np.linspace(2, 14, 301), {"bandwidth": bandwidth, "degree": degree}
    lengths = np.linalg.norm(fl.local_regression(x, np.eye(160), **options).predict(at), axis=1)
    widths = np.diff(fl.local_regression(x, Y[:160], **options).interval(at))[:, 0]
    assert_allclose(widths / lengths, np.median(widths / lengths), rtol=1e-6)


def test_the_default_bandwidth_leaves_freedom_to_measure_the_noise():
    x = np.arange(15.0)
    assert np.diff(fl.local_regression(x, x**2 / 10).interval(7)) < 1


def test_the_smallest_rows_do_not_choose_the_bandwidth():
    """Sizes over six decades, with noise in proportion."""
    rng = np.random.default_rng(3)
    x = rng.lognormal(1, 3, 60)
    y = x**0.75 * rng.lognormal(0, 0.7, 60)
    assert np.isclose(fl.local_regression(x, y).fitted, y, rtol=1e-4).sum() <= 6
