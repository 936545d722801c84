"""Inference under a half-life, against its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import exact_solve
from scipy import stats

import fastlsq as fl

pytestmark = pytest.mark.filterwarnings("ignore::fastlsq.RankWarning")
RNG = np.random.default_rng(0)
X = RNG.normal(5, 1, (700, 2))
Y = X @ [1, 0.1] + RNG.normal(size=700)
WEIGHTS = RNG.integers(4, size=700) / 2
CLUSTERS = np.arange(700) // 3


def by_definition(rows, halflife, cov, intercept):
    """The covariance and its degrees of freedom."""
    decay = 0.5 ** ((rows[-1] - rows) / halflife) * (WEIGHTS[rows] > 0)
    A, w = np.c_[np.ones(len(rows)), X[rows]][:, 1 - intercept :], WEIGHTS[rows] * decay
    bread = np.linalg.inv(A.T @ (A * w[:, None]))
    residuals = Y[rows] - A @ bread @ A.T @ (w * Y[rows])
    count = decay.sum() ** 2 / (decay @ decay)
    dof = count - A.shape[1]
    freedom = 1 - w * np.einsum("ij,jk,ik->i", A, bread, A)
    scores, factor = A * (w * residuals)[:, None], count / dof if cov == "hc1" else 1
    if cov == "classical":
        scores, factor = (
            A * np.sqrt(w * decay)[:, None],
            w @ residuals**2 / decay.sum() * count / dof,
        )
    elif cov == "cluster":
        members = np.unique(CLUSTERS[rows])[:, None] == CLUSTERS[rows]
        latest = (members * decay).max(axis=1)
        clusters = latest.sum() ** 2 / (latest @ latest)
        scores, factor = members @ scores, clusters / (clusters - 1) * (count - 1) / dof
        dof = clusters - 1
    else:
        scores = scores / freedom[:, None] ** {"hc2": 0.5, "hc3": 1}.get(cov, 0)
    return bread @ scores.T @ scores @ bread * factor, dof


@pytest.mark.parametrize("cov", ["classical", "hc0", "hc1", "hc2", "hc3", "cluster"])
@pytest.mark.parametrize("window", [50, 400, None])
@pytest.mark.parametrize("halflife", [6, 300])
@pytest.mark.parametrize("intercept", [True, False])
def test_covariance(cov, window, halflife, intercept):
    fit = fl.regress_rolling(
        X, Y, window, min_rows=20, halflife=halflife, weights=WEIGHTS, cov=cov, intercept=intercept,
        clusters=CLUSTERS if cov == "cluster" else None,
    )  # fmt: skip
    for row in 60, 333, 699:
        rows = np.arange(max(row + 1 - (window or 700), 0), row + 1)
        expected, dof = by_definition(rows, halflife, cov, intercept)
        one, tested = fit[row], slice(int(intercept), None)
        assert_allclose(one.cov, expected, rtol=1e-8, atol=1e-10 * expected.max())
        assert_allclose(one.pvalues, 2 * stats.t.sf(abs(one.tvalues), dof), rtol=1e-7)
        wald = one.coef[tested] @ np.linalg.solve(expected[tested, tested], one.coef[tested])
        assert one.fvalue == pytest.approx(wald / 2, rel=1e-7)


@pytest.mark.parametrize("cov", ["classical", "hc1", "cluster"])
def test_a_very_long_halflife_is_no_decay(cov):
    options = {"weights": WEIGHTS, "cov": cov, "clusters": CLUSTERS if cov == "cluster" else None}
    decayed = fl.regress_rolling(X, Y, 50, halflife=1e12, **options)
    plain = fl.regress_rolling(X, Y, 50, **options)
    for name in "stderr", "dof", "adj_r2", "fvalue", "f_pvalue", "loglik", "bic":
        assert_allclose(getattr(decayed, name)[49:], getattr(plain, name)[49:], rtol=1e-6)


@pytest.mark.parametrize("level", [0, 0.3, 7])
@pytest.mark.parametrize("cov", ["classical", "hc0"])
def test_a_predictor_that_has_long_been_flat_is_right_or_unidentified(level, cov):
    x = np.r_[np.arange(10.0), np.full(1100, level)]
    y = 2 * x + np.sin(np.arange(len(x)))
    fit = fl.regress_rolling(x, y, None, halflife=1, cov=cov)
    assert (fit.rank[[30, 70]] == 2).all()
    for row in 30, 70, 150, 300, 400, 535, 560, 1000, 1109:
        A, weights = np.c_[np.ones(row + 1), x[: row + 1]], 0.5 ** np.arange(row, -1, -1)
        if fit.rank[row] == 2:
            assert_allclose(fit.coef[row], exact_solve(A, y[: row + 1], weights)[0], rtol=1e-9)
            assert fit.stderr[row, 1] > 1e-3
        else:
            assert_allclose(fit.coef[row], [np.average(y[: row + 1], weights=weights), 0])
            assert np.isnan(fit.stderr[row, 1])
