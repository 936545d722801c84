"""Tests and intervals whose right values are known, on data that once hid them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse, stats

import fastlsq as fl

pytestmark = pytest.mark.filterwarnings("ignore::fastlsq.RankWarning")
a, b, e = np.random.default_rng(0).normal(size=(3, 60))
Y, FLAG, CLUSTERS = a + b + e, a > 0, np.arange(60) % 6


def accumulated(X, y, weights=None, intercept=True):
    accumulator = fl.Accumulator(intercept)
    accumulator.update(X, y, weights)
    return accumulator.fit()


@pytest.fixture(params=["dense", "stack", "group", "window", "sparse"])
def regress(request, sparse_at_any_size):
    def route(X, y, cov="classical", **options):
        X = np.reshape(X, (len(y), -1))
        if request.param == "stack":
            return fl.regress(np.stack([X[::-1] ** 2, X]), y, cov=cov, **options)[1]
        if request.param == "group":
            return fl.regress_groups(X, y, 0 * y, cov=cov, **options)[0]
        if request.param == "window":
            return fl.regress_rolling(X, y, len(y), cov=cov, **options)[-1]
        X = sparse.csr_array(X) if request.param == "sparse" else X
        return fl.regress(X, y, cov=cov, **options)

    return route


@pytest.mark.parametrize("cov, dof", [("hc0", 58), ("hc3", 58), ("cluster", 5)])
def test_robust_tests_use_students_t(regress, cov, dof):
    fit = regress(a, e, cov, clusters=CLUSTERS if cov == "cluster" else None)
    assert_allclose(fit.pvalues, 2 * stats.t.sf(abs(fit.tvalues), dof))
    assert fit.pvalues[1] == pytest.approx(fit.f_pvalue)
    assert_allclose(np.diff(fit.conf_int())[:, 0], 2 * stats.t.ppf(0.975, dof) * fit.stderr)


def test_an_undefined_wald_test_is_nan(regress):
    assert np.isnan(regress(np.c_[a, b, a * b], Y, "cluster", clusters=CLUSTERS % 3).fvalue)
    own_levels = np.c_[a, np.eye(6)[CLUSTERS, 1:3]]
    assert np.isfinite(regress(own_levels[:, :1], Y, "cluster", clusters=CLUSTERS).fvalue)
    assert np.isnan(regress(np.eye(6)[CLUSTERS, 1:], Y, "cluster", clusters=CLUSTERS).fvalue)
    assert np.isnan(regress(np.c_[a, np.eye(60, 2), np.eye(60, 1, -5)], Y, "hc0").fvalue)


def test_wald_f_does_not_depend_on_the_basis(regress):
    expected = fl.regress(np.c_[a, b], Y, cov="hc1").fvalue
    for X in np.c_[a, a + 1e-8 * b], np.c_[1e9 * a + 1e12, 1e-9 * b], np.c_[a, b, a + b, 0 * a]:
        assert regress(X, Y, "hc1").fvalue == pytest.approx(expected, rel=1e-5)
    dummies = regress(np.c_[FLAG, b, ~FLAG], Y, "hc1", intercept=False)
    assert dummies.fvalue == pytest.approx(fl.regress(np.c_[FLAG, b], Y, cov="hc1").fvalue)


@pytest.mark.parametrize("scale", [1e-120, 1e-4, 100, 1e120])
@pytest.mark.parametrize("correlation", [0, 0.9, 0.9999])
def test_the_scale_of_sigma_does_not_matter(scale, correlation):
    X, sigma = np.c_[a, a + 0.1 * b, FLAG, ~FLAG], linalg.toeplitz(correlation ** np.arange(60))
    whiten = np.linalg.inv(np.linalg.cholesky(sigma))
    expected = fl.regress(whiten @ X, whiten @ Y, intercept=False)
    about_mean = fl.lstsq(whiten.sum(axis=1)[:, None], whiten @ Y).rss
    fit = fl.regress(X, Y, sigma=scale * sigma)
    assert fit.rank == 4
    assert_allclose(fit.stderr[1:3], expected.stderr[:2], rtol=1e-8)
    assert_allclose([fit.r2, fit.rss * scale], [1 - expected.rss / about_mean, expected.rss])


def test_a_vector_for_sigma_is_explained_both_ways():
    with pytest.raises(ValueError, match=r"standard deviations s pass weights=1 / s\*\*2"):
        fl.regress(a, Y, sigma=np.ones(60))


def test_each_fit_decides_alone_whether_it_spans_a_constant():
    shares = np.c_[np.cos(a) ** 2, np.sin(a) ** 2]
    X, y = np.r_[shares + np.c_[a, b], shares, shares + np.c_[b, a]], np.tile(Y + 10, 3)
    alone = [fl.regress(part, y[:60], intercept=False).r2 for part in np.split(X, 3)]
    assert alone[1] == pytest.approx(fl.regress(shares[:, 0], Y).r2)
    assert_allclose(fl.regress(X.reshape(3, 60, 2), y[:60], intercept=False).r2, alone)
    assert_allclose(fl.regress_groups(X, y, np.arange(180) // 60, intercept=False).r2, alone)
    for window in 60, 7:
        rolling = fl.regress_rolling(X, y, window, intercept=False).r2
        for end in range(window, 181):
            rows = slice(end - window, end)
            assert rolling[end - 1] == pytest.approx(
                fl.regress(X[rows], y[rows], intercept=False).r2
            )


def test_timestamps_are_not_a_constant(regress):
    fit = regress(1.7e9 + np.arange(60), Y + 10, intercept=False)
    assert fit.r2 == pytest.approx(1 - fit.rss / np.sum((Y + 10) ** 2))


def test_an_observation_from_a_weighted_fit_needs_its_weight(regress):
    weights = 1e4 * (1 + FLAG)
    for fit in regress(a, Y, weights=weights), accumulated(a, Y, weights):
        with pytest.raises(ValueError, match="needs weights="):
            fit.interval([0.5], kind="observation")
        expected = fl.regress(a, Y, weights=weights / 1e4).interval(
            [0.5, 1], 0.9, "observation", weights=[1, 2]
        )
        assert_allclose(fit.interval([0.5, 1], 0.9, "observation", weights=[1e4, 2e4]), expected)
    for bad in 0, -1, np.nan, [1, 2, 3]:
        with pytest.raises(ValueError, match="weights"):
            fit.interval([0.5, 1], kind="observation", weights=bad)
    with pytest.raises(ValueError, match="a mean has none"):
        fit.interval([0.5], weights=1)
    with pytest.raises(ValueError, match="needs weights="):
        fl.regress(a, Y, sigma=np.eye(60)).interval([0.5], kind="observation")


def test_observations_by_group():
    fit = fl.regress_groups(a, np.c_[Y, e], FLAG, weights=1 + b**2, cov="classical")
    found = fit.interval([1, 2], kind="observation", groups=[True, False], weights=[3, 4])
    assert_allclose(found[1], fit[0].interval(2, kind="observation", weights=4))


@pytest.mark.parametrize(
    "X, known, unknown",
    [
        (np.c_[a, 2 * a], [[50, 100]], [[1, 1], [1, 2.0001]]),
        (np.c_[a, 0 * a + 0.3], [[9, 0.1 + 0.2]], [[9, 0.3001]]),
        (np.c_[a, 0 * a], [[9, 0]], [[9, 1e-20]]),
        (np.c_[a + 20, a + 293.15], [[-40, 233.15]], [[20, 293]]),
        (np.c_[a, FLAG, ~FLAG], [[0, 1, 0], [0, 0.5, 0.5]], [[0, 1, 1], [0, 0, 0]]),
        (np.c_[a, a, b, b], [[1, 1, 2, 2]], [[1, 0, 0, 1], [1, 0, 1, 0]]),
    ],
)
def test_no_interval_for_a_row_that_the_data_cannot_identify(regress, X, known, unknown):
    for fit in regress(X, Y), regress(X, Y, "hc1"), accumulated(X, Y):
        assert np.isfinite(fit.interval(np.r_[X, known])).all()
        assert np.isnan(fit.interval(unknown)).all()


def test_a_deficient_polynomial_is_known_only_at_its_points():
    fit = fl.polyfit(CLUSTERS % 3, Y, 4)
    assert_array_equal(np.isfinite(fit.interval([0, 0.5, 1, 2, 3])[:, 0]), [1, 0, 1, 1, 0])


@pytest.mark.parametrize("cov", [None, "hc0"])
@pytest.mark.parametrize("gap", ["nan", "weight"])
def test_a_window_with_gaps_is_ready_once_its_rows_have_passed(cov, gap):
    absent = (np.arange(60) % 7 == 0) | ((np.arange(60) > 30) & (np.arange(60) < 45))
    options = {"missing": "drop"} if gap == "nan" else {"weights": 1.0 * ~absent}
    y = np.where(absent & (gap == "nan"), np.nan, Y)
    usable = np.convolve(~absent, np.ones(10))[:60]
    fit = fl.regress_rolling(a, y, 10, cov=cov, **options)
    assert_array_equal(np.isfinite(fit.coef[:, 1]), (usable >= 2) & (np.arange(60) >= 9))
    fit = fl.regress_rolling(a, y, 10, min_rows=5, cov=cov, **options)
    assert_array_equal(np.isfinite(fit.coef[:, 1]), usable >= 5)
