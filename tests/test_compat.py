"""The drop-ins, beside their originals."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.nonparametric.smoothers_lowess import lowess

from fastlsq import compat

RNG = np.random.default_rng(0)


def outcome(function, *args, **options):
    """The results as a tuple, or the exception's type; and the warnings' types."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*args, **options)
        except (ValueError, TypeError) as error:
            return type(error), []
    return result if isinstance(result, tuple) else (result,), [w.category for w in caught]


def assert_same(ours, theirs, *args, tolerance=1e-10, **options):
    (found, our_warnings), (expected, their_warnings) = (
        outcome(function, *args, **options) for function in (ours, theirs)
    )
    assert our_warnings == their_warnings
    if isinstance(expected, type):
        assert issubclass(expected, found)
        return
    assert not isinstance(found, type), found
    for mine, original in zip(found, expected, strict=True):
        assert type(mine) is type(original)
        assert not isinstance(mine, np.ndarray) or mine.flags.writeable
        size = np.nanmax(np.abs(np.asarray(original)), initial=1e-10)
        assert_allclose(mine, original, rtol=0, atol=tolerance * size, strict=True)


@pytest.mark.parametrize("shape", [(9, 3), (4, 4), (3, 7), (700, 30), (0, 2), (3, 0)])
@pytest.mark.parametrize("targets", [(), (2,), (0,)])
@pytest.mark.parametrize("dtypes", ["dd", "ff", "fd", "ll", "DD", "Ff", "dD"])
@pytest.mark.parametrize("rcond", [None, -1, 0.6, 2])
def test_lstsq(shape, targets, dtypes, rcond):
    a, b = (
        (
            (RNG.normal(0, 9, (*size, 2)) @ [1, 1j]) if code in "FD" else RNG.normal(0, 9, size)
        ).astype(code)
        for size, code in zip([shape, (shape[0], *targets)], dtypes, strict=True)
    )
    if shape[1] == 0:
        assert compat.lstsq(a, b, rcond)[0].shape == (0, *targets)
    else:
        assert_same(
            compat.lstsq, np.linalg.lstsq, a, b, rcond, tolerance=1e-5 if "f" in dtypes else 1e-10
        )


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([[1, 2]] * 3, [1, 2, 6]),
        (np.array([[1, 2, 3], [2, 4, 6.0]]), np.array([1, 2.0])),
        (np.array([[1, 2, 3j], [1, 2, 3.001j]]), np.array([1, 2])),
        ([1, 2], [1, 2]),
        ([[1, 2]], [1, 2]),
        (np.ones((2, 2, 2)), [1, 2]),
        ([["a"]], [1]),
        (np.eye(2).view(np.matrix), np.ones((2, 1)).view(np.matrix)),
    ],
)
def test_lstsq_edges(a, b):
    assert_same(compat.lstsq, np.linalg.lstsq, a, b)


X, Y = RNG.uniform(-1, 3, 60), RNG.normal(size=(60, 2))


@pytest.mark.parametrize("y", [Y[:, 0], Y, Y @ [1, 1j], Y[:, 0].astype("f")])
@pytest.mark.parametrize("deg", [0, 3, 2.0])
@pytest.mark.parametrize("w", [None, RNG.normal(size=60), np.arange(60) % 3 * 1e30])
@pytest.mark.parametrize(
    "flags",
    [
        {},
        {"full": True},
        {"cov": True},
        {"cov": "unscaled"},
        {"rcond": 0.2, "full": True},
        {"rcond": 0.2},
    ],
)
def test_polyfit(y, deg, w, flags):
    tolerance = 1e-6 if y.dtype == "f" else 1e-10  # NumPy weighs float32 in float32
    assert_same(compat.polyfit, np.polyfit, X, y, deg, w=w, tolerance=tolerance, **flags)


@pytest.mark.parametrize(
    ("x", "y", "deg", "flags"),
    [
        ([1, 2], [3, 5], 3, {}),
        ([1, 2], [3, 5], 3, {"full": True}),
        ([1, 2, 2, 1, 2, 1], [3, 5, 4, 2, 7, 1], 2, {"full": True}),
        ([1, 2], [3, 5], 1, {"cov": True}),
        ([1, 2], [3, 5], 1, {"full": True}),
        ([1, 2j, 3], [3, 5, 4], 1, {"cov": True}),
        (np.float32([1, 2, 4]), [3, 5, 4], 1, {"full": True}),
        ([], [], 1, {}),
        ([[1]], [1], 1, {}),
        ([1, 2], [1], 1, {}),
        ([1, 2], [1, 2], -1, {}),
        ([1, 2], [1, 2], 1, {"w": [1]}),
    ],
)
def test_polyfit_edges(x, y, deg, flags):
    assert_same(compat.polyfit, np.polyfit, x, y, deg, **flags)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"frac": 0.3, "it": 0},
        {"frac": 0.3, "delta": 0.2},
        {"delta": 1e-9, "it": 1},
        {"delta": 99},
        {"return_sorted": False},
        {"xvals": [2.5, np.nan, -0.5, 0]},
        {"xvals": [1.0], "delta": 1},
        {"missing": "raise"},
        {"missing": "other"},
        {"frac": 1.5},
    ],
)
def test_lowess(gaps, options):
    x, y = X.round(1), Y[:, 0] + np.where(gaps & (np.arange(60) % 11 == 0), np.nan, 0)
    assert_same(compat.lowess, lowess, y, x, **options)
    if not gaps and "xvals" not in options:  # it would take them to be sorted and finite too
        assert_same(compat.lowess, lowess, y, np.sort(x), is_sorted=True, **options)


def test_where_the_originals_are_wrong():
    stamps = 1.7e9 + np.arange(4)
    assert_allclose(compat.lstsq(np.vander(stamps, 2), [1, 3, 5, 7])[0], [2, -3399999999])
    assert_allclose(compat.polyfit(1.7e9 + np.arange(10**6) % 4, np.arange(10**6) % 4, 1)[0], 1)
    line = 3 * np.arange(12.0) + 2
    assert_allclose(compat.lowess(line, np.arange(12) * 1e-8, 0.5)[:, 1], line)
    assert_allclose(compat.lowess(line, line, xvals=[5], missing="raise"), [5])
    for bad in [1, np.nan, 2], np.ma.array([1, 0, 2], mask=[0, 1, 0]):
        with pytest.raises(np.linalg.LinAlgError, match="b has NaN or null in row 1"):
            compat.lstsq(np.eye(3), bad)
        with pytest.raises(np.linalg.LinAlgError, match="y has NaN or null in row 1"):
            compat.polyfit([0, 1, 2], bad, 1)


def test_integer_powers_do_not_overflow():
    assert_same(compat.polyfit, np.polyfit, [2000, 2010, 2020], [1, 2, 4], 6, tolerance=1e-8)


def test_polyfit_does_as_numpy_where_powers_cannot_hold_the_fit():
    days, y = 2460000 + np.linspace(0, 100, 300), np.sin(np.linspace(0, 3, 300))
    with pytest.warns(np.exceptions.RankWarning):
        ours = compat.polyfit(days, y, 4)
    assert_allclose(ours, np.polyfit(days, y, 4, full=True)[0])


def test_what_numpy_takes():
    frame = pd.DataFrame(np.c_[X, X**2], columns=["a", "a"])
    assert_same(compat.lstsq, np.linalg.lstsq, frame, Y[:, 0], rcond=np.array(1e-9))
    assert_same(compat.polyfit, np.polyfit, X, frame, 2, rcond=np.array(1e-9))


@pytest.mark.parametrize("unit", ["M8[D]", "M8[s]", "M8[ns]", "m8[h]"])
def test_lowess_keeps_the_unit_of_dates(unit):
    x = (np.arange(60) * 3 + 18262).astype(unit)
    assert_same(compat.lowess, lowess, Y[:, 0], x)
    assert_allclose(compat.lowess(Y[:, 0], x, xvals=x[:3]), compat.lowess(Y[:, 0], x)[:3, 1])


def test_lowess_ignores_masks_and_keeps_a_clean_step():
    assert_same(compat.lowess, lowess, np.ma.masked_less(Y[:, 0], 0), np.ma.masked_less(X, 0.5))
    step = np.repeat([0.0, 1], 10)
    assert_allclose(compat.lowess(step, np.arange(20), frac=0.4)[:, 1], step, atol=1e-9)
