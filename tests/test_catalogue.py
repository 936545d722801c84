"""Every route on every hard data set, against exact arithmetic and the invariants.

Tolerances are not chosen by hand. They are the perturbation bound of least squares, for the
rounding of float64 or, where a case says that a column is rounded, for that.
"""

import warnings
from fractions import Fraction
from functools import cache, cached_property

import numpy as np
import pandas as pd
import pytest
from hard_data import CASES, exact
from numpy.testing import assert_allclose
from reference import echelon, rational
from routes import POLYNOMIALS, REGRESSIONS, SMOOTHERS, SOLVERS, NotForThisRoute, matrix
from scipy import stats

import fastlsq as fl
from fastlsq import compat

EPS = np.finfo(float).eps
pytestmark = pytest.mark.filterwarnings("ignore::fastlsq.RankWarning")


def root(square):
    """Of fractions, whose squares may be beyond float64."""
    halves = (square.numerator.bit_length() - square.denominator.bit_length()) // 2
    return float(square / Fraction(4) ** halves) ** 0.5 * 2.0**halves


def lengths(columns):
    return np.array([root(Fraction(column @ column)) for column in columns.T])


class Truth:
    """The exact fit to the columns as they were meant. `given` has them as they were rounded."""

    def __init__(self, meant, given, y, weights, intercept):
        w = np.ones(len(y)) if weights is None else weights
        self.kept, self.intercept, self._errors = w > 0, intercept, {}
        ones = rational(np.ones((len(y), int(intercept)), int).astype(object))
        self.A, self.given = (np.hstack([ones, columns])[self.kept] for columns in (meant, given))
        self.y, self.w = exact(y)[self.kept], exact(w)[self.kept]
        self.pivots = echelon(self.A)[1]
        self.rank, self.basis = len(self.pivots), self.A[:, self.pivots]
        gram = self.basis.T @ (self.basis * self.w[:, None])
        self.inverse = echelon(np.hstack([gram, np.eye(self.rank, dtype=int).astype(object)]))[0][
            :, self.rank :
        ]
        self.coef = self.inverse @ (self.basis.T @ (self.w * self.y))
        self.fitted = self.basis @ self.coef
        self.rss, self.dof = self.misfit(self.fitted), len(self.y) - self.rank
        with_ones = np.insert(self.A, 0, Fraction(1), axis=1)
        self.constant = intercept or (len(echelon(with_ones)[1]) == self.rank and self.dof > 0)
        self.tss = self.misfit(self.w @ self.y / self.w.sum() * self.constant)

    def misfit(self, values):
        return self.w @ (self.y - values) ** 2

    def _judged(self, columns):
        return columns[:, 1:] - columns[:, 1:].mean(axis=0) if self.intercept else columns

    @cached_property
    def condition(self):
        """Of the unweighted columns that count, centred for an intercept and of equal length."""
        columns = self._judged(self.A)
        scaled = (columns / rational(np.maximum(lengths(columns), 1e-300))).astype(float)
        values = np.linalg.svd(scaled, compute_uv=False)[: self.rank - self.intercept]
        return values[0] / max(values[-1], 1e-30) if len(values) else 1.0

    @cached_property
    def rounding(self):
        columns = self._judged(self.A)
        errors, sizes = lengths(self._judged(self.given) - columns), lengths(columns)
        return max([EPS, *(errors[sizes > 0] / sizes[sizes > 0])])

    @property
    def is_clear(self):
        """Whether the rank is beyond doubt at the precision of the data."""
        return self.condition * self.rounding < 2e-3

    @property
    def tolerance(self):
        """Of the fitted values, as a share of y's spread. Lanes do not sort uneven rows."""
        uneven = min(root(self.w.max() / self.w.min()), 1e4)
        return 200 * EPS * self.condition * uneven + 4 * self.rounding * self.condition

    @cached_property
    def scale(self):
        """Of y, about its mean if a fit takes that out."""
        y = self.y - self.y.mean() * self.intercept
        return root(Fraction(y @ y / len(y)))

    @cached_property
    def light_mass(self):
        """The weight of the rows that have residuals. The heaviest are fitted exactly."""
        return np.sort(self.w)[: max(self.dof, 1)].sum()

    def errors(self, meat):
        """The standard error of the mean at each row, given each row's weight in the sandwich."""
        key = hash(tuple(meat))
        if key not in self._errors:
            influence = self.basis @ self.inverse @ self.basis.T
            self._errors[key] = np.array([root(Fraction(row**2 @ meat)) for row in influence])
        return self._errors[key]


def frame_of(case):
    return pd.DataFrame({f"x{j}": column for j, column in enumerate(case.columns)})


@cache
def truth_of(name, intercept, with_ones=False):
    case = CASES[name]
    given = [exact(column) for column in case.columns]
    meant = [(case.meant or {}).get(j, column) for j, column in enumerate(given)]
    ones = [exact(np.ones(len(case.y)))] * with_ones
    columns = (np.column_stack(ones + each) for each in (meant, given))
    return Truth(*columns, case.y, case.weights, intercept)


def attempt(route, *given, **options):
    try:
        return route(*given, **options)
    except NotForThisRoute:
        return None


def check_rss(rss, truth):
    allowed = 1e-9 * root(truth.rss) + truth.tolerance * truth.scale * root(truth.light_mass)
    assert abs(rss**0.5 - root(truth.rss)) <= allowed


def check_fit(fit, X, truth, cov="classical"):
    """The invariants always, and the exact answer where the rank is clear."""
    fitted = fit.predict(X)[truth.kept]
    assert fit.nobs == len(truth.y)
    assert np.isfinite(fit.coef).all()
    assert not fit.r2 < -1e-9
    if not truth.is_clear:
        real = float(truth.misfit(exact(fitted)))
        assert real <= float(truth.misfit(truth.y.mean() * truth.intercept)) * (1 + 1e-9)
        assert fit.rss == pytest.approx(real, rel=0.05)
        return
    assert fit.rank == truth.rank
    expected, tolerance = truth.fitted.astype(float), truth.tolerance
    assert_allclose(fitted, expected, rtol=4 * EPS, atol=tolerance * truth.scale)
    check_rss(fit.rss, truth)
    if truth.rank == truth.A.shape[1]:
        units = lengths(truth.A - truth.A.mean(axis=0) * truth.intercept)[truth.intercept :]
        slopes = [x[truth.intercept :] * units for x in (fit.coef, truth.coef.astype(float))]
        assert_allclose(*slopes, atol=tolerance * truth.condition * truth.scale * len(fitted))
    if not truth.dof or root(truth.rss) <= 1e3 * tolerance * truth.scale * root(truth.light_mass):
        return
    tolerance = 1e-8 + 30 * tolerance * truth.scale * root(truth.light_mass / truth.rss)
    assert fit.r2 == pytest.approx(float(1 - truth.rss / truth.tss), abs=tolerance)
    slopes = truth.rank - truth.constant
    if cov == "classical":
        meat = truth.w * truth.rss / truth.dof
        if slopes and truth.tss < 1e12 * truth.rss:
            f = float((truth.tss / truth.rss - 1) * truth.dof / slopes)
            assert fit.fvalue == pytest.approx(f, rel=tolerance, abs=tolerance * len(fitted))
    elif truth.w.max() < 1e8 * truth.w.min():  # a heavy row's residual is all rounding
        meat = (truth.w * (truth.y - truth.fitted)) ** 2
    else:
        return
    errors = truth.errors(meat)
    widths = np.diff(fit.interval(X, 0.5)[truth.kept])[:, 0] / (2 * stats.t.ppf(0.75, truth.dof))
    rounding = 8 * EPS * np.abs(expected).max() + tolerance * np.median(errors)
    assert_allclose(widths, errors, rtol=tolerance, atol=rounding)


@pytest.mark.parametrize("route", REGRESSIONS)
@pytest.mark.parametrize("name", CASES)
def test_regressions(name, route):
    case, X = CASES[name], frame_of(CASES[name])
    for intercept, cov in (True, "classical"), (True, "hc0"), (False, "classical"):
        fit = attempt(REGRESSIONS[route], X, case.y, case.weights, intercept=intercept, cov=cov)
        if fit is not None:
            check_fit(fit, X, truth_of(name, intercept), cov)


@pytest.mark.parametrize("route", REGRESSIONS)
@pytest.mark.parametrize("name", CASES)
def test_units_row_order_and_the_scale_of_weights_change_nothing(name, route):
    case, truth = CASES[name], truth_of(name, True)
    X, order = frame_of(case), np.random.default_rng(0).permutation(len(case.y))
    for j, (label, column) in enumerate(X.items()):
        if column.dtype == float and column.abs().max() < 1e14:  # whole numbers stay exact
            X[label] = column * 2.0 ** (17 * (j % 3) - 20)
    w = 2.0**70 * (np.ones(len(order)) if case.weights is None else case.weights[order])
    shuffled = X.iloc[order].reset_index(drop=True)
    fit = attempt(REGRESSIONS[route], shuffled, case.y[order], w, intercept=True, cov="classical")
    if fit is not None and truth.is_clear:
        assert fit.rank == truth.rank
        allowed = truth.tolerance * truth.scale
        assert_allclose(fit.predict(X)[truth.kept], truth.fitted.astype(float), 4 * EPS, allowed)
        check_rss(fit.rss * 2.0**-70, truth)


@pytest.mark.parametrize("route", SOLVERS)
@pytest.mark.parametrize("name", CASES)
def test_solvers(name, route):
    case, truth = CASES[name], truth_of(name, False, with_ones=True)
    X = frame_of(case)
    X.insert(0, "one", np.ones(len(X), X.dtypes.iloc[0] if X.dtypes.iloc[0] == "f4" else float))
    A = attempt(matrix, X)
    found = None if A is None else attempt(SOLVERS[route], A, case.y, case.weights)
    if found is None:
        return
    x, rss, rank = found
    fitted = truth.given @ exact(x)
    cancelling = 4 * EPS * np.abs(truth.given * exact(x)).sum(axis=1).astype(float)
    if not truth.is_clear:
        assert truth.misfit(fitted) <= truth.misfit(0)
        if rss is not None:
            assert abs(rss**0.5 - root(truth.misfit(fitted))) <= 1e-6 * rss**0.5 + np.hypot.reduce(
                cancelling
            )
        return
    assert rank in (None, truth.rank)
    errors = np.abs((fitted - truth.fitted).astype(float))
    assert (errors <= truth.tolerance * truth.scale).all()
    if rss is not None:
        check_rss(rss, truth)


@cache
def polynomial_truth(name, degree):
    case = CASES[name]
    x = (case.meant or {}).get(0, exact(case.columns[0]))
    columns = np.column_stack([x**power for power in range(1, degree + 1)])
    return Truth(columns, columns, case.y, case.weights, True)


@pytest.mark.parametrize("route", POLYNOMIALS)
@pytest.mark.parametrize("name", CASES)
def test_polynomials(name, route):
    """However ill-conditioned the powers are, the curve is not."""
    case, truth, x = CASES[name], polynomial_truth(name, 4), CASES[name].columns[0]
    if name == "units":
        x = x * 2.0**300  # or its coefficients would overflow
    fit = attempt(POLYNOMIALS[route], x, case.y, case.weights, 4)
    if fit is None:
        return
    assert fit.rank == truth.rank
    expected = truth.fitted.astype(float)
    allowed = 1e-9 * truth.scale + 1e-300
    assert_allclose(fit(x)[truth.kept], expected, rtol=4 * EPS, atol=allowed)
    assert abs(fit.rss**0.5 - root(truth.rss)) <= 1e-8 * root(truth.rss) + allowed
    if root(truth.rss) > 1e6 * allowed * root(truth.light_mass):
        errors = truth.errors(truth.w * truth.rss / truth.dof)
        widths = np.diff(fit.interval(x, 0.5)[truth.kept])[:, 0] / 2
        rounding = 8 * EPS * np.abs(expected).max() + 1e-7 * np.median(errors)
        assert_allclose(widths / stats.t.ppf(0.75, truth.dof), errors, 1e-7, rounding)
        if truth.rank == 5 and name != "units":
            errors = [root(v * truth.rss / truth.dof) for v in truth.inverse.diagonal()]
            assert_allclose(fit.stderr, errors, rtol=1e-6)
            assert_allclose(fit.coef / errors, truth.coef.astype(float) / errors, 1e-7, 1e-6)


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
@pytest.mark.parametrize("name", CASES)
def test_drop_ins_are_no_worse_than_numpy(name, degree):
    case = CASES[name]
    if case.columns[0].dtype.kind == "M" or name == "units":
        return
    x, y, roots = case.columns[0].astype(float), case.y * 1.0, 1.0
    w = None if case.weights is None else (roots := np.sqrt(case.weights))
    A = np.vander(x, degree + 1)

    def misfit(values):
        return np.hypot.reduce((values - y) * roots) + EPS * np.hypot.reduce(y * roots) * 1e4

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", np.exceptions.RankWarning)
        ours, theirs = (f(x, y, degree, w=w) for f in (compat.polyfit, np.polyfit))
    assert misfit(np.polyval(ours, x)) <= 1.01 * misfit(np.polyval(theirs, x))
    if w is None:
        assert misfit(A @ compat.lstsq(A, y)[0]) <= 1.01 * misfit(A @ np.linalg.lstsq(A, y)[0])


@cache
def local_truth(name):
    """Local lines by their definition. Tied windows give their mean."""
    case = CASES[name]
    x, y = (case.meant or {}).get(0, exact(case.columns[0])), exact(case.y)
    prior = exact(np.ones(len(y)) if case.weights is None else case.weights)
    x, y, prior, values = x[prior > 0], y[prior > 0], prior[prior > 0], []
    for query in x:
        distances = np.abs(x - query)
        radius = np.sort(distances)[len(x) // 2 - 1]
        u = distances / radius if radius else np.sign(distances)
        w = rational(np.where(u < 1 - 1e-12, (1 - u**3) ** 3, 0).astype(float)) * prior
        centre, level = w @ x / w.sum(), w @ y / w.sum()
        spread = w @ (x - centre) ** 2
        values.append(level + (spread and w @ ((x - centre) * y) / spread * (query - centre)))
    return np.array(values, float)


@pytest.mark.parametrize("route", SMOOTHERS)
@pytest.mark.parametrize("name", CASES)
def test_smoothers(name, route):
    case = CASES[name]
    x, y = np.ascontiguousarray(case.columns[0]), case.y.astype(float)
    values = attempt(SMOOTHERS[route], x, y, case.weights)
    if values is not None:
        kept = slice(None) if case.weights is None else case.weights > 0
        assert_allclose(values[kept], local_truth(name), rtol=8 * EPS, atol=1e-8 * np.ptp(y))


@pytest.mark.parametrize("name", CASES)
def test_the_default_curve_stays_near_the_data(name):
    case = CASES[name]
    x = exact(case.columns[0])
    x, y = (x - x.min()).astype(float), case.y.astype(float)
    curve = fl.local_regression(x, y).predict(np.linspace(0, x.max(), 200))
    assert np.abs(curve - y.mean()).max() <= 3 * np.ptp(y) + 4 * EPS * np.abs(y).max()
