"""What a release has pickled opens whole in every later one.

Never replace a file in `stored`. For a new format, add one: python test_stored.py format2.pickle
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastlsq as fl

FOLDER = Path(__file__).parent / "stored"
X = np.c_[np.arange(12.0), np.arange(12) ** 2 % 7]
Y = np.arange(12) ** 3 % 11 + 0.5


def accumulated():
    accumulator = fl.Accumulator()
    for rows in np.split(np.arange(12), 3):
        accumulator.update(X[rows], Y[rows], 1 + rows)
    return accumulator


def go_on(accumulator):
    accumulator.update(X[:3], Y[3:6])
    return read_fit(accumulator.fit())


def read_fit(fit):
    points = X[:, 0] if isinstance(fit, fl.PolynomialFit) else X
    return (
        fit.coef,
        fit.stderr,
        fit.r2,
        fit.aic,
        fit.fvalue,
        fit.interval(points),
        len(fit.summary()),
    )


# How each example is made, and what is read from it.
EXAMPLES = {
    "solution": (lambda: fl.lstsq(X, Y), lambda s: (s.x, s.rss, s.rank, s.cond, len(s.method))),
    "factor": (lambda: fl.factor(X, weights=Y, ridge=1), lambda f: [f.solve(Y).x]),
    "fit": (lambda: fl.regress(X, Y * 1e90, weights=Y, cov="hc1"), read_fit),
    "polynomial": (lambda: fl.polyfit(X[:, 0], Y, 3), read_fit),
    "groups": (lambda: fl.regress_groups(X, Y, list("ab" * 6), cov="classical"), read_fit),
    "rolling": (lambda: fl.regress_rolling(X, Y, 6), lambda f: [f.to_frame()]),
    "sparse": (lambda: fl.regress(sparse.csr_array(X), Y), read_fit),
    "local": (lambda: fl.loess(X, Y, degree=1), lambda f: (f.fitted, f.interval(X), f.span)),
    "accumulator": (accumulated, go_on),
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pickle")), ids=lambda path: path.stem)
@pytest.mark.parametrize("name", EXAMPLES)
def test_a_stored_example_reads_like_a_new_one(path, name):
    make, read = EXAMPLES[name]
    stored = pickle.loads(path.read_bytes())[name]
    for found, expected in zip(read(stored), read(make()), strict=True):
        assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", EXAMPLES)
def test_pickles_name_only_public_classes_and_carry_their_format(name):
    result = EXAMPLES[name][0]()
    assert b"fastlsq._" not in pickle.dumps(result)
    with pytest.raises(ValueError, match="newer fastlsq"):
        result.__setstate__((99, result.__getstate__()[1]))


if __name__ == "__main__":
    with (FOLDER / sys.argv[1]).open("xb") as file:
        pickle.dump({name: make() for name, (make, _) in EXAMPLES.items()}, file, protocol=5)
