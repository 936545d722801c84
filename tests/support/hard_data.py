"""The catalogue of hard, structured data. Random Gaussian data hide faults that these show.

A new data set is one more entry of CASES. `test_catalogue.py` runs every route over it.
"""

import itertools
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from reference import rational

ROWS = 36
i = np.arange(ROWS)
a, b, c, noise = np.random.default_rng(0).normal(size=(4, ROWS))
uniform = np.random.default_rng(1).uniform(size=ROWS)
east, north = (40.0 * np.array(list(itertools.product(range(6), repeat=2))) + [5e5, 4.1e6]).T
NANOSECONDS = 1_700_000_000_000_000_000 + 100 * i + i**2 % 7


class Case(NamedTuple):
    columns: list  # each in its own dtype
    y: np.ndarray = 1 + a + noise
    weights: np.ndarray | None = None
    meant: dict | None = None  # exact values that some columns are only the rounding of


def exact(column):
    """As fractions. Dates are seconds."""
    if column.dtype.kind == "M":
        return rational(column.astype("M8[ns]").astype(np.int64).astype(object)) / 10**9
    return rational(column.astype(object))


def rounded(others, meant, dtype=float):
    """A last column that would depend on the others, but for its rounding."""
    return Case([*others, meant.astype(float).astype(dtype)], meant={len(others): meant})


def dummies(codes, dtype=float):
    return [(codes == code).astype(dtype) for code in np.unique(codes)]


def powers(x, degree):
    return [x**power for power in range(1, degree + 1)]


def surface(degree):
    terms = itertools.product(range(degree + 1), repeat=2)
    return [east**j * north**k for j, k in terms if 0 < j + k <= degree]


def spiked(values, spikes):
    return np.array([spikes.get(row, value) for row, value in enumerate(values)], float)


celsius, stamps = (20 + a / 3).round(1), 1.7e9 + uniform
single, shares = a.astype("f"), uniform.round(2)

CASES = {
    "plain": Case([a, b, c]),
    "weighted": Case([a, b, c], weights=(4 * uniform).round()),
    "correlated": Case([a, a + 1e-6 * b, c]),
    # Offsets
    "timestamps": Case([1.7e9 + 60.0 * i, b]),
    "fine timestamps": Case([stamps, b]),
    "start and end": Case([1.7e9 + 86400.0 * i, 1.7e9 + 86400.0 * i + i**2 % 11]),
    "offset y": Case([a, b], 1e9 + a + noise),
    "microseconds": Case([1.7e15 + i % 3, b]),
    "nanoseconds": Case([NANOSECONDS, b]),
    "nanosecond dates": Case([NANOSECONDS.astype("M8[ns]"), b]),
    "two clocks": Case([NANOSECONDS], NANOSECONDS + 5000 + i**3 % 13),
    "powers of years": Case(powers(1990.0 + i, 3)),
    "quadratic map": Case(surface(2)),
    "cubic map": Case(surface(3)),
    "quartic map": Case(surface(4), np.sin(east / 40)),
    "quintic map": Case(surface(5), np.sin(east / 40)),
    # Sizes
    "units": Case([1e-90 * a, b, 1e120 * c]),
    "tiny y": Case([a, b], 1e-130 * (a + noise)),
    "many decades": Case(
        [10.0 ** (i / 6), b], 1 + 10.0 ** (i / 6) * (1 + noise / 100), 10.0 ** (-i / 3)
    ),
    "far row": Case([spiked(a, {5: 1e8}), b]),
    "far row in every column": Case([spiked(a, {5: 1e6}), spiked(b, {5: -1e6})]),
    "clumps": Case([1e4 * (i % 3) + 1e-3 * a, b]),
    "ties": Case([(i % 4).astype(float), b]),
    # Exact dependencies
    "twice": Case([a, b, 2 * a]),
    "twice in other units": Case([a, b, 2.0**40 * a, 2.0**-30 * b]),
    "zero column": Case([a, 0 * a, b]),
    "constant column": Case([a, np.full(ROWS, 0.1), b]),
    "dummy trap": Case([a, *dummies(i % 3)]),
    "two-way dummies": Case([*dummies(i % 3, bool), *dummies(i // 9, np.uint8), a]),
    "shifted copy": Case([1.7e9 + i, 1.7e9 + i + 3600, b]),
    "more columns than rows": Case(list(np.random.default_rng(2).integers(-9, 9, (40, ROWS)))),
    # Rounded dependencies
    "Celsius and Kelvin": rounded([b, celsius], exact(celsius) + Fraction("273.15")),
    "Celsius and Fahrenheit": rounded([b, celsius], exact(celsius) * Fraction("1.8") + 32),
    "a tenth later": rounded([b, stamps], exact(stamps) + Fraction("0.1")),
    "shares of one": rounded([b, shares], 1 - exact(shares)),
    "constant but for rounding": Case(
        [np.where(i % 2, 0.3, 0.1 + 0.2), b], meant={0: exact(np.full(ROWS, 0.3))}
    ),
    # Precisions
    "float32": Case([single, b.astype("f")]),
    "float32 sum": rounded([single, b.astype("f")], exact(single) + exact(b.astype("f")), "f"),
    "float32 Kelvin": rounded([b, single / 50], exact(single / 50) + Fraction("273.15"), "f"),
    "float32 years": Case(powers((2000 + i).astype("f"), 2)),
    "float32 beside times": Case([1.7e9 + 86400.0 * i, 1.7e9 + 86400.0 * i + i**2 % 11, single]),
    # Weights
    "tiny weights": Case([a, b], weights=1e-200 * (1 + uniform)),
    "one heavy row": Case([a, b, c], weights=spiked(np.ones(ROWS), {7: 1e40})),
    "stiff weights": Case([a, b, c], weights=spiked(np.ones(ROWS), {7: 1e30, 30: 1e60})),
    "graded weights": Case([100 + a, b, c], weights=10.0 ** (3 * (i % 12) - 15)),
    "a far row of no weight": Case([spiked(a, {0: 1e30}), b], weights=np.sign(i)),
    # Fits
    "exact fit": Case([1.0 * i, 1.0 * (i**2 % 7)], 3.0 + 2 * i - i**2 % 7),
    "nearly exact fit": Case([a, b], 1 + a - b + 1e-9 * noise),
    "constant y": Case([a, b], np.full(ROWS, 0.1)),
}
