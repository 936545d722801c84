"""By seeded simulation: every interval covers, and every test holds its size.

Each share has a standard error of at most 0.005, and may be four of those from its level.
"""

import numpy as np
import pytest
from scipy import linalg, sparse

import fastlsq as fl

pytestmark = pytest.mark.filterwarnings("ignore::fastlsq.RankWarning")
DRAWS, ROWS = 2000, 120
RNG = np.random.default_rng(0)
X = np.c_[1.7e9 + 3600 * RNG.normal(size=ROWS), RNG.uniform(size=ROWS)]
NEW = np.array([[1.7e9 + 1000, 0.3]])
DEVIATIONS = 100 ** RNG.uniform(-1, 0, ROWS)
CORRELATED = linalg.toeplitz(0.8 ** np.arange(ROWS))
CLUSTERS = np.arange(ROWS) % 15


def errors(seed=1, rows=ROWS):
    return np.random.default_rng(seed).normal(size=(rows, DRAWS))


def holds(hits, level=0.95):
    return np.mean(hits) == pytest.approx(level, abs=0.02)


def inside(bounds, truth):
    return (bounds[..., 0] <= truth) & (truth <= bounds[..., 1])


def accumulated(X, y, weights):
    accumulator = fl.Accumulator()
    for rows in np.array_split(np.arange(len(y)), 4):
        accumulator.update(X[rows], y[rows], weights[rows])
    return accumulator.fit()


UNEVEN = errors() * (0.3 + X[:, 1:])
WEIGHTED = errors() * DEVIATIONS[:, None], DEVIATIONS**-2
# Fits to pure noise about 0, and the deviation of a new observation where the model has one.
MODELS = {
    "classical": (lambda: fl.regress(X, errors()), 1),
    "few rows": (lambda: fl.regress(X[:5], errors(rows=5)), 1),
    "weights": (lambda: fl.regress(X, WEIGHTED[0], weights=WEIGHTED[1]), 0.01),
    "sigma": (
        lambda: fl.regress(X, np.linalg.cholesky(CORRELATED) @ errors(), sigma=50 * CORRELATED),
        None,
    ),
    "accumulator": (lambda: accumulated(X, *WEIGHTED), 0.01),
    "sparse": (lambda: fl.regress(sparse.csr_array(X), errors()), 1),
    "group": (lambda: fl.regress_groups(X, errors(), CLUSTERS % 3, cov="classical")[1], 1),
    "window": (lambda: fl.regress_rolling(X, errors(), 30, cov="classical")[-1], 1),
    **{
        f"{cov} under decay": (
            lambda cov=cov: fl.regress_rolling(X, errors(), None, halflife=25, cov=cov)[-1],
            1,
        )
        for cov in ("classical", "hc3")
    },
    **{
        cov: (lambda cov=cov: fl.regress(X, UNEVEN, cov=cov), None) for cov in ("hc1", "hc2", "hc3")
    },
    "hc0": (lambda: fl.regress(X.repeat(4, 0), errors(rows=4 * ROWS), cov="hc0"), None),
}


@pytest.mark.parametrize("name", MODELS)
def test_regressions(name, sparse_at_any_size):
    make, deviation = MODELS[name]
    fit = make()
    for covered in inside(fit.conf_int(), 0).T:
        assert holds(covered)
    assert holds(fit.pvalues[:, 2] > 0.05)
    assert holds(fit.f_pvalue > 0.05)
    assert holds(inside(fit.interval(NEW), 0))
    if deviation is not None:
        bounds = fit.interval(NEW, kind="observation", weights=deviation**-2)
        assert holds(inside(bounds, deviation * errors(3, 1).T))


@pytest.mark.parametrize("clusters", [4, 15])
def test_few_clusters(clusters):
    """With balanced clusters Student's t is exact. The normal distribution covers 86% of four."""
    codes, x = np.arange(ROWS) % clusters, np.arange(ROWS) // clusters
    y = errors() + errors(2, clusters)[codes] * (1 + x[:, None])
    fit = fl.regress(x, y, cov="cluster", clusters=codes)
    assert holds(inside(fit.conf_int()[:, 1], 0))
    assert holds(fit.f_pvalue > 0.05)
    assert holds(inside(fit.interval([3.0]), 0))


def test_a_polynomial_over_many_decades():
    x = np.geomspace(1, 1e6, 40)
    mean = 1 + x + x**2
    fit = fl.polyfit(x, mean[:, None] * (1 + errors(rows=40) / 100), 2, weights=mean**-2)
    assert holds(inside(fit.conf_int(), 1))
    assert holds(inside(fit.interval(x), mean))


def test_a_deficient_fit():
    design = np.c_[X, np.eye(3)[CLUSTERS % 3]]
    fit = fl.regress(design, errors())
    assert holds(inside(fit.conf_int()[:, 1:3], 0))
    assert holds(inside(fit.interval(design[:9]), 0))
    assert holds(fit.f_pvalue > 0.05)


@pytest.mark.parametrize("halflife", [5, 50])
@pytest.mark.parametrize("window", [None, 80])
def test_decay_along_a_series(halflife, window):
    x, noise = np.random.default_rng(4).normal(size=(2, 200_000))
    fit = fl.regress_rolling(x, noise, window, halflife=halflife, cov="classical")
    assert holds(inside(fit.conf_int()[999:], 0))
    assert holds(fit.f_pvalue[999:] > 0.05)


@pytest.mark.parametrize(
    "smooth",
    [
        lambda x, y: fl.local_regression(x, y, bandwidth=0.1),
        fl.local_regression,
        lambda x, y: fl.lowess(x, y, span=0.4),
        fl.loess,
        lambda x, y: fl.loess(x, y * DEVIATIONS[:, None], weights=DEVIATIONS**-2),
    ],
)
def test_smoothers(smooth):
    assert holds(inside(smooth(X[:, 1], errors()).interval([0.1, 0.5, 0.9]), 0))


@pytest.mark.parametrize("rate", [0.05, 0.2, 0.4])
def test_lowess_on_mostly_zero_counts(rate):
    counts = np.random.default_rng(5).poisson(rate, (400, 200))
    bounds = fl.lowess(np.arange(400), counts).interval([50, 200])
    assert (np.diff(bounds) > 0.01).all()
    assert np.mean(inside(bounds, rate)) > 0.92
