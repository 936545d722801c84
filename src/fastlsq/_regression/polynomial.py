"""The result of `polyfit`, which evaluates in the basis that it was fitted in."""

from functools import cached_property
from typing import Any

import numpy as np

from fastlsq._data.intake import Points, take_points
from fastlsq._native.runtime.arrays import Array, freeze
from fastlsq._regression.fit import Fit, Vectors

# Beyond this the powers' coefficients mean nothing in float64, and soon overflow it.
MAX_DEGREE = 100


class PolynomialFit(Fit):
    """A `Fit` whose coefficients are in rising powers of x. Call it to evaluate it.

    Evaluation does not go through `coef`, so it stays accurate where x is far from zero.
    """

    def __call__(self, x: Any) -> Vectors:
        return self.predict(x)

    @property
    def degree(self) -> int:
        """Of the polynomial."""
        return self._spec.degree or 0

    @property
    def _predictors(self) -> int:
        return 1

    def _for_each_name(self, values: Array, absent: float) -> Array:
        return values if self._spec.intercept else freeze(np.insert(values, 0, absent, axis=-1))

    @property
    def coef(self) -> Vectors:
        """In rising powers, ``degree + 1`` of them. Without an intercept the first is 0."""
        return self._for_each_name(self._estimates.coef, 0)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of the coefficients."""
        (x,) = self._labels.columns or "x"
        powers = (f"{x}^{power}" for power in range(2, self.degree + 1))
        return ("intercept", str(x), *powers)[: self.degree + 1]

    def _take_points(self, X: Any) -> Points:
        return take_points(X, "x", 1, self._labels.columns, self._spec.missing)

    def to_polynomial(self) -> "np.polynomial.Polynomial":
        """As NumPy's class, with the data's range as its domain, like `Polynomial.fit` gives.

        Its ``convert()`` has the coefficients of `coef`.
        """
        if self.shape:
            raise ValueError("only one fit converts to a Polynomial; choose it with fit[i]")
        estimates, unit = self._estimates, 2.0 ** -int(self._exponents.predictors[0])
        assert estimates.inner is not None and estimates.stretch is not None
        domain = (estimates.shift + np.array([-1, 1]) / estimates.stretch) * unit
        inner, origin = estimates.inner, estimates.origin
        nodes, gains = np.zeros((2, 1)) if estimates.nodes is None else estimates.nodes
        x = np.polynomial.Polynomial.identity(domain) / unit
        series: Any = np.polynomial.Chebyshev(inner, domain).convert(domain, type(x))
        if gains[0]:  # Newton's basis
            series = 0
            for term, node, gain in zip(inner[::-1], nodes[::-1], gains[::-1], strict=True):
                series = term + (x - node) * gain * series
        if not self._spec.intercept:
            series = series * x
        if origin is None:
            return series
        # Floats near the origin are far apart, so the domain is the nearest one that they can hold.
        held = np.nextafter(domain + origin, [-np.inf, np.inf])
        return type(x)(series.convert(held - origin).coef, held)
