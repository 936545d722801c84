"""`polyfit`, and NIST's certified regressions."""

import re
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import RAMP_X, RAMP_Y, exact_solve, rational, shared_data

import fastlsq as fl

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{i}" for i in range(1, 6)]


def powers(x, degree):
    return rational(np.asarray(x, float))[:, None] ** np.arange(degree + 1).astype(object)


def digits(found, certified):
    """NIST's log relative error; the absolute error where the certified value is zero."""
    errors = np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified))
    return -np.log10(max(np.max(errors), 1e-16))


@pytest.mark.parametrize("name", NIST)
def test_nist(name):
    lines = (shared_data("nist") / f"{name}.dat").read_text().splitlines()
    header = "\n".join(lines[30:60])
    coef, stderr = np.array(re.findall(r"B\d+ +(\S+) +(\S+)", header), float).T
    r2 = float(re.search(r"R-Squared +(\S+)", header)[1])
    y, *x = np.loadtxt(lines[60:]).T
    intercept = not name.startswith("NoInt")
    fits = []
    if name != "Filip":  # whose powers, once rounded to float64, are another problem
        columns = (
            x if name == "Longley" else [x[0] ** (p + 1) for p in range(len(coef) - intercept)]
        )
        fits.append(fl.regress(np.transpose(columns), y, intercept=intercept))
    if name != "Longley":
        fits.append(fl.polyfit(x[0], y, len(coef) - intercept, intercept=intercept))
    for fit in fits:
        assert digits(fit.coef[-len(coef) :], coef) >= 12
        assert digits(fit.stderr[-len(coef) :], stderr) >= 7
        assert digits(fit.r2, np.array(r2)) >= 7


def test_the_ramp():
    cubic, full = fl.polyfit(RAMP_X, RAMP_Y, 3), fl.polyfit(RAMP_X, RAMP_Y, 11)
    assert_allclose(cubic.coef, [0, 0.1998002, 0, 0.0139860], atol=5e-8)
    assert cubic.r2 == pytest.approx(0.982884, abs=5e-7)
    odd = [0.101443, -0.137535, 0.0391700, -0.00318122, 0.000104718, -1.20250e-6]
    assert_allclose(full.coef[1::2], odd, rtol=5e-6)
    assert_allclose(full.coef[::2], 0, atol=1e-20)
    assert full.r2 == pytest.approx(1, abs=1e-15)
    assert cubic.names == ("intercept", "x", "x^2", "x^3")


@pytest.mark.parametrize(("centre", "width"), [(0, 1), (3, 1), (1.7e9, 1e5), (1e-30, 1e-31)])
@pytest.mark.parametrize("degree", [0, 1, 4, 8])
@pytest.mark.parametrize("intercept", [True, False])
def test_every_coefficient_and_value_is_accurate(centre, width, degree, intercept):
    rng = np.random.default_rng(degree)
    x, y, w = centre + width * rng.normal(size=40), rng.normal(size=40), rng.uniform(1, 2, 40)
    design = powers(x, degree)[:, 1 - intercept :]
    exact, rss = exact_solve(design, y, w)
    fit = fl.polyfit(x, y, degree, weights=w, intercept=intercept)
    assert_allclose(fit.coef, np.r_[[0.0] * (1 - intercept), exact], rtol=1e-12)
    assert_allclose([fit.rss, w @ (y - fit(x)) ** 2], rss, rtol=1e-10)
    if degree:
        assert_allclose(fit.to_polynomial()(x), fit(x), atol=1e-8)
        assert_allclose(fit.to_polynomial().convert().coef[1:], fit.coef[1:], rtol=1e-8)
        stack = fl.polyfit([x, x], y, degree, weights=w, intercept=intercept)
        assert_allclose(stack(x)[1], fit(x), atol=1e-10)
        assert_allclose(stack.coef[1], fit.coef, rtol=1e-9)
        assert_allclose(stack.stderr[1], fit.stderr, rtol=1e-8)


@pytest.mark.parametrize("cov", ["classical", "hc3"])
def test_inference_is_that_of_the_powers(cov):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(1, 5, 90), rng.normal(size=90)
    X = np.column_stack([x, x**2, x**3])
    fit, plain = fl.polyfit(x, y, 3, cov=cov), fl.regress(X, y, cov=cov)
    assert_allclose(fit.cov, plain.cov, rtol=1e-9)
    assert_allclose(fit.fvalue, plain.fvalue, rtol=1e-9)
    assert_allclose(fit.interval(x, kind="observation"), plain.interval(X, kind="observation"))


@pytest.mark.parametrize("ridge", [0, 1e-3, 10])
@pytest.mark.parametrize("x", [[1, 2, 2, 5], [-0.25, 0.5, 0.5, 0.5], [3, 3, 3, 3]])
@pytest.mark.filterwarnings("ignore::fastlsq.RankWarning")
def test_minimum_norm_and_ridge_are_in_the_callers_powers(ridge, x):
    y = [1.0, 4, 2, 8]
    exact, rss = exact_solve(powers(x, 5), y, ridge=Fraction(ridge), free=1)
    fit = fl.polyfit(x, y, 5, ridge=ridge)
    assert_allclose(fit.coef, exact, atol=1e-9 * np.abs(exact).max())
    assert fit.rss == pytest.approx(rss)


def test_dates():
    days = np.datetime64("2020-01-01") + np.arange(400)
    wave = np.sin(np.arange(400) / 40)
    assert_allclose(fl.polyfit(days, wave, 25)(days.astype("M8[ns]")), wave, atol=1e-12)
    assert fl.polyfit(days, wave, 25)(days[7]) == pytest.approx(wave[7])


def test_an_outlier_that_the_sample_misses():
    rng = np.random.default_rng(1)
    x, y = rng.uniform(size=2000), rng.normal(size=2000)
    x[1] = 50
    assert_allclose(fl.polyfit(x, y, 4).coef, exact_solve(powers(x, 4), y)[0], rtol=1e-11)


@pytest.mark.parametrize(
    ("degree", "error"), [(-1, ValueError), (10**9, ValueError), (2.0, TypeError)]
)
def test_bad_degree(degree, error):
    with pytest.raises(error, match="degree must be"):
        fl.polyfit(RAMP_X, RAMP_Y, degree)
