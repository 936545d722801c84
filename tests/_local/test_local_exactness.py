"""The exactness promise, against brute force in extended precision."""

import numpy as np
import pytest
from local_reference import brute_force, gaussian_in_many_digits, robust_weights
from numpy.testing import assert_allclose, assert_array_equal, assert_array_less
from scipy import stats

import fastlsq as fl

KERNELS = ["gaussian", "tricube", "epanechnikov", "bisquare"]
N = 3000
LAYOUTS = {
    "even": lambda rng: np.linspace(0, 1, N),
    "uniform": lambda rng: rng.uniform(size=N),
    "skewed": lambda rng: rng.lognormal(0, 2.5, N),
    "heavy tails": lambda rng: rng.standard_cauchy(N),
    "clusters": lambda rng: rng.integers(0, 7, N) ** 1.5 + 1e-5 * rng.normal(size=N),
    "cluster and dust": lambda rng: rng.normal(size=N) * np.where(np.arange(N) % 9, 1e-7, 1),
    "ties": lambda rng: rng.integers(0, 400, N) / 7,
    "timestamps": lambda rng: 1.7e12 + rng.integers(0, 10**5, N),
}


def assert_exact(found, expected, spread):
    assert_array_less(np.abs(found - expected), 1e-9 * spread + 4e-16 * np.abs(expected) + 1e-300)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("span", [0.01, 0.3, 1])
def test_span(layout, kernel, degree, span):
    rng = np.random.default_rng([len(layout), degree])
    x = LAYOUTS[layout](rng)
    y = 100 + np.sin(stats.rankdata(x) / 200) + rng.normal(size=N) / 3
    y[rng.integers(N)] = 1e9
    options = {"kernel": kernel, "degree": degree, "span": span, "weights": rng.uniform(1, 9, N)}
    fit = fl.local_regression(x, y, **options)
    rows = np.r_[x.argmin(), x.argmax(), rng.integers(N, size=22)]
    expected, _, spread = brute_force(x, y, x[rows], **options)
    assert_exact(fit.fitted[rows], expected, spread)
    assert_exact(fit.predict(x[rows]), expected, spread)
    assert_exact(fit.predict(x[rows[5]]), expected[5], spread[5])


@pytest.mark.parametrize("layout", ["even", "uniform", "ties", "timestamps"])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("share", [0.012, 0.1, 30])
def test_bandwidth(layout, kernel, degree, share):
    rng = np.random.default_rng([len(layout), degree])
    x = LAYOUTS[layout](rng)
    y = np.cos(9 * (x - x.min()) / np.ptp(x)) + rng.normal(size=N)
    y[x.argmax()] = 1e12
    options = {"kernel": kernel, "degree": degree, "bandwidth": share * np.ptp(x)}
    fit = fl.local_regression(x, y, **options)
    at = rng.uniform(x.min(), x.max(), 5000)
    expected, slopes, spread = brute_force(x, y, at[:30], **options)
    assert_exact(fit.predict(at)[:30], expected, spread)
    assert_exact(fit.predict(at[:30]), expected, spread)
    if degree:
        assert_exact(fit.derivative(at)[:30], slopes, 10 * spread / min(share, 1) / np.ptp(x))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("rule", ["span", "bandwidth", "span with ties"])
def test_several_predictors(kernel, degree, dimensions, rule):
    rng = np.random.default_rng(dimensions)
    x = rng.uniform(size=(900, dimensions))
    if "ties" in rule:
        x = x.round(1)
    x[:, 0] += 1e6
    y = np.sin(5 * x[:, 0]) * x[:, 1] + rng.normal(size=900)
    options = {"kernel": kernel, "degree": degree, "weights": rng.uniform(1, 2, 900)}
    options |= {"span": 0.2} if "span" in rule else {"bandwidth": [0.5, 0.4, 0.6][:dimensions]}
    fit = fl.local_regression(x, y, **options)
    assert_exact(fit.fitted[:20], *brute_force(x, y, x[:20], **options)[::2])
    at = x[:100] + 0.03 * rng.normal(size=(100, dimensions))
    expected, slopes, spread = brute_force(x, y, at[:20], **options)
    assert_exact(fit.predict(at)[:20], expected, spread)
    assert_exact(fit.predict(at[3]), expected[3], spread[3])
    if degree:
        assert_allclose(fit.derivative(at)[:20], slopes, atol=1e-8)


@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("bandwidth", [0.3, 1, 4])
def test_gaussian_in_gaps_and_far_outside(degree, bandwidth):
    x = np.array([0, 0.4, 1.1, 1.1, 2, 3, 14, 25, 25.001, 26])
    y = np.random.default_rng(0).normal(size=len(x))
    at = np.array([-30, -5, 8.5, 9, 14, 19.5, 20, 40]) * 1.0
    expected = [gaussian_in_many_digits(x, y, query, bandwidth, degree) for query in at]
    found = fl.local_regression(x, y, bandwidth=bandwidth, degree=degree).predict(at)
    assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("dimensions", [1, 2])
def test_robust_refits(kernel, dimensions):
    rng = np.random.default_rng(1)
    x = rng.uniform(size=(260, dimensions)).round(3)
    y = np.sin(6 * x[:, 0]) + rng.standard_t(2, 260) / 5
    options = {"kernel": kernel, "span": 0.5}
    prior = rng.uniform(1, 2, 260)
    weights = robust_weights(x, y, 2, prior, **options)
    fit = fl.local_regression(x, y, iterations=2, weights=prior, **options)
    at = np.r_[x[:20], x[:20] + 0.001]
    expected = brute_force(x, y, at, weights=weights, **options)[0]
    assert_allclose(np.r_[fit.fitted[:20], fit.predict(at[20:])], expected, atol=1e-10)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("layout", ["uniform", "clusters", "plane", "bandwidth"])
def test_intervals(kernel, degree, layout):
    rng = np.random.default_rng(2)
    x = rng.uniform(size=(300, 1 + (layout == "plane")))
    if layout == "clusters":
        x = (x > 0.5) + 1e-3 * x
    y, weights = rng.normal(size=300), rng.uniform(1, 4, 300)
    options = {"kernel": kernel, "degree": degree, "weights": weights}
    options |= {"bandwidth": 0.4} if layout == "bandwidth" else {"span": 0.7}
    hat = brute_force(x, y, x, rows=True, **options)
    residual_maker = (np.eye(300) - hat) * np.sqrt(weights[:, None] / weights)
    freedom = np.sum(residual_maker**2)
    variances = (hat**2 @ (1 / weights)) * (weights @ (y - hat @ y) ** 2) / freedom
    margins = stats.t.ppf(0.95, freedom) * np.sqrt(variances)
    found = fl.local_regression(x, y, **options).interval(x, 0.9)
    assert_allclose(found, (hat @ y)[:, None] + np.outer(margins, [-1, 1]), atol=1e-8)


@pytest.mark.parametrize("dimensions", [1, 2])
@pytest.mark.parametrize("kernel", ["gaussian", "tricube"])
def test_any_number_of_workers_gives_the_same_bits(dimensions, kernel):
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=(2, 9000 // dimensions**2, dimensions))
    first, *others = (
        fl.local_regression(x, y, span=0.2, kernel=kernel, iterations=1, workers=workers).fitted
        for workers in (1, 2, 3)
    )
    for other in others:
        assert_array_equal(other, first)


@pytest.mark.parametrize("width", [1e-6, 1e-10, 1e-14])
def test_a_tight_cluster_that_sets_the_slope(width):
    x, y = np.r_[np.arange(5) * width, 1], np.array([0, 1, 2, 3, 4, 0.0])
    found = fl.local_regression(x, y, bandwidth=2, degree=2).predict(0)
    assert found == pytest.approx(gaussian_in_many_digits(x, y, 0, 2, 2), abs=1e-12)
