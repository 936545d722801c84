"""What a release has pickled opens whole in every later one.

Never replace a file in `stored`. For a new format, add one: python test_storage.py format3.pickle
A file holds the examples that existed when it was made.
"""

import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import InconsistentVersionWarning

import fastlsq as fl
from fastlsq.sklearn import LinearRegression, LocalRegressor, Ridge

pytestmark = pytest.mark.filterwarnings("ignore::fastlsq.RankWarning")

FOLDER = Path(__file__).parent / "stored"
X = np.c_[np.arange(12.0), np.arange(12) ** 2 % 7]
Y = np.arange(12) ** 3 % 11 + 0.5
KEYS = np.arange(12) % 4


def accumulated(dtype=float):
    accumulator = fl.Accumulator()
    for rows in np.split(np.arange(12), 3):
        accumulator.update(X[rows].astype(dtype), Y[rows], 1 + rows)
    return accumulator


def go_on(accumulator):
    accumulator.update(X[:3], Y[3:6])
    return read_fit(accumulator.fit())


def read_fit(fit, points=X):
    statistics = "coef", "rank", "nobs", "rss", "stderr", "pvalues", "r2", "aic", "fvalue"
    intervals = fit.interval(points), fit.interval(points, kind="observation", weights=2)
    return *(getattr(fit, name) for name in statistics), fit.predict(points), *intervals, fit.names


def read_local(fit):
    return fit.fitted, fit.interval(fit.x), fit.derivative(fit.x), fit.kernel


def read_decayed(fit):
    """The widths of format 1 are narrower, as the changelog says."""
    return fit.coef, fit.nobs, fit.interval(X, kind="observation").mean(axis=-1)


def read_estimator(estimator):
    return estimator.predict(X), estimator.n_features_in_


def case(make, points):
    return lambda: make(points), lambda fit: read_fit(fit, points)


# How each example is made, and what is read from it.
EXAMPLES = {
    "solution": (lambda: fl.lstsq(X, Y), lambda s: (s.x, s.rss, s.rank, s.cond, [s.method])),
    "factor": (lambda: fl.factor(X, weights=Y, ridge=1), lambda f: [f.solve(Y).x]),
    "fit": (lambda: fl.regress(X, Y * 1e90, weights=Y, cov="hc1"), read_fit),
    "polynomial": case(lambda x: fl.polyfit(x, Y, 3), X[:, 0]),
    "deficient": case(lambda x: fl.regress(x, Y), np.c_[X, X.sum(axis=1)]),
    "constant": case(lambda x: fl.regress(x, Y, intercept=False, cov="hc0"), np.c_[X, np.ones(12)]),
    "clustered": (lambda: fl.regress(X, Y, cov="cluster", clusters=KEYS), read_fit),
    "targets": (lambda: fl.regress(X, np.c_[Y, Y**2]), read_fit),
    "sigma": (lambda: fl.regress(X, Y, sigma=np.eye(12) + 0.5), read_fit),
    "groups": (lambda: fl.regress_groups(X, Y, list("ab" * 6), cov="classical"), read_fit),
    "rolling": (lambda: fl.regress_rolling(X, Y, 6), lambda f: [f.to_frame()]),
    "windows": (lambda: fl.regress_rolling(X, Y, 6, cov="hc1"), read_fit),
    "sparse": (lambda: fl.regress(sparse.csr_array(X), Y), read_fit),
    "local": (lambda: fl.loess(X, Y, degree=1), read_local),
    "lowess": (lambda: fl.lowess(X[:, 0], Y), read_local),
    "gaussian": (lambda: fl.local_regression(X[:, 0], np.c_[Y, -Y], bandwidth=2), read_local),
    "accumulator": (accumulated, go_on),
    "float32 accumulator": (lambda: accumulated("f"), go_on),
    "decayed": (lambda: fl.regress_rolling(X, Y, None, halflife=4, cov="classical"), read_decayed),
}
ESTIMATORS = {
    "LinearRegression": (lambda: LinearRegression().fit(X, Y), read_estimator),
    "Ridge": (lambda: Ridge().fit(X, np.c_[Y, -Y]), read_estimator),
    "LocalRegressor": (lambda: LocalRegressor(bandwidth=3).fit(X, Y), read_estimator),
}


def opened(path):
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        return pickle.loads(path.read_bytes())


STORED = [
    pytest.param(name, stored, id=f"{path.stem}-{name}")
    for path in sorted(FOLDER.glob("*.pickle"))
    for name, stored in opened(path).items()
]


@pytest.mark.parametrize("name, stored", STORED)
def test_a_stored_example_reads_like_a_new_one(name, stored):
    make, read = (EXAMPLES | ESTIMATORS)[name]
    for found, expected in zip(read(stored), read(make()), strict=True):
        if np.asarray(expected).dtype.kind == "U":
            assert_array_equal(found, expected)
        else:
            assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", EXAMPLES)
def test_pickles_name_only_public_classes_and_carry_their_format(name):
    result = EXAMPLES[name][0]()
    assert b"fastlsq._" not in pickle.dumps(result)
    with pytest.raises(ValueError, match="newer fastlsq"):
        result.__setstate__((99, result.__getstate__()[1]))


def test_a_sparse_fit_stores_no_dense_matrix():
    rng = np.random.default_rng(0)
    X = sparse.random_array((50_000, 2_000), density=0.002, rng=rng, format="csr")
    fit = fl.regress(X, rng.normal(size=50_000))
    stderr, stored = fit.stderr, pickle.dumps(fit)
    assert len(stored) < 5e6
    assert_array_equal(pickle.loads(stored).stderr, stderr)


if __name__ == "__main__":
    made = {name: make() for name, (make, _) in (EXAMPLES | ESTIMATORS).items()}
    with (FOLDER / sys.argv[1]).open("xb") as file:
        pickle.dump(made, file, protocol=5)
