"""The fast gate changes nothing but the time, whichever options are given."""

import inspect
import itertools
import warnings
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastlsq as fl

rng = np.random.default_rng(0)
X, Y, W = rng.normal(size=(30, 3)) + 5, rng.normal(size=(30, 2)), rng.uniform(0, 2, 30)
GAPS = np.where(rng.random((30, 2)) < 0.1, np.nan, Y)
STAMPS = 1_700_000_000 * 10**9 + rng.integers(1000, size=30)

# Values that differ from the default, for every keyword.
OPTIONS = {
    "weights": [{"weights": W}],
    "ridge": [{"ridge": 0.5}],
    "method": [{"method": name} for name in ("qr", "svd", "sketch")],
    "rcond": [{"rcond": 0.2}],
    "missing": [{"missing": "drop"}],
    "workers": [{"workers": 1}],
    "intercept": [{"intercept": False}],
    "sigma": [{"sigma": np.eye(30) + 0.3}],
    "cov": [{"cov": None}, {"cov": "hc3"}],
    "clusters": [{"cov": "cluster", "clusters": np.arange(30) % 7}],
}
CALLS = {
    "one target": (fl.lstsq, X, Y[:, 0]),
    "float32": (fl.lstsq, X.astype("f"), Y[:, 0].astype("f")),
    "deficient": (fl.lstsq, X[:, [0, 1, 0]], Y[:, 0]),
    "targets": (fl.lstsq, X, Y),
    "gaps": (fl.lstsq, X, GAPS[:, 0]),
    "gaps in targets": (fl.lstsq, X, GAPS),
    "complex": (fl.lstsq, X + 1j * X[::-1], Y @ [1, 1j]),
    "complex gaps": (fl.lstsq, X + 1j * X[::-1], GAPS @ [1, 1j]),
    "stack": (fl.lstsq, np.stack([X, X**2]), Y.T),
    "stack with gaps": (fl.lstsq, np.stack([X, X**2]), GAPS.T),
    "regress": (fl.regress, X, Y[:, 0]),
    "regress gaps": (fl.regress, X, GAPS[:, 0]),
    "regress integers": (fl.regress, (9 * X).astype(int), Y[:, 0]),
    "regress timestamps": (fl.regress, STAMPS, Y[:, 0]),
    "polyfit": (fl.polyfit, X[:, 0], Y[:, 0], 3),
    "polyfit timestamps": (fl.polyfit, STAMPS, Y[:, 0], 2),
}


def outcome(function, arguments, options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*arguments, **options)
        except (ValueError, TypeError) as error:
            return [repr(error)]
    names = ["x", "cond", "method"] if function is fl.lstsq else ["coef", "r2", "nobs"]
    if function is not fl.lstsq and options.get("cov", True):
        names += ["stderr", "fvalue"]
    return [getattr(result, name) for name in [*names, "rss", "rank"]] + [len(caught)]


@pytest.mark.parametrize("case", CALLS)
def test_the_general_path_gives_the_same_bits(case, monkeypatch):
    function, *arguments = CALLS[case]
    parameters = inspect.signature(function).parameters.values()
    choices = [[{}, *OPTIONS[p.name]] for p in parameters if p.kind is p.KEYWORD_ONLY]
    every = [dict(item for c in each for item in c.items()) for each in itertools.product(*choices)]
    gated = [outcome(function, arguments, options) for options in every]
    module = import_module(function.__globals__["__name__"])
    for gate in [name for name in vars(module) if name.startswith("admits_")]:
        monkeypatch.setattr(module, gate, lambda *_: False)
    for options, fast in zip(every, gated, strict=True):
        for found, expected in zip(fast, outcome(function, arguments, options), strict=True):
            assert_array_equal(found, expected, strict=True, err_msg=str(list(options)))
