"""The result of `polyfit`, which evaluates in the basis that it was fitted in."""

from functools import cached_property
from typing import Any

import numpy as np

from fastlsq._intake import Points, take_points
from fastlsq._numbers import Array
from fastlsq._regression.fit import Fit
from fastlsq._stored import freeze


class PolynomialFit(Fit):
    """A `Fit` whose coefficients are in rising powers of x. Call it to evaluate it.

    Evaluation does not go through `coef`, so it stays accurate where x is far from zero.
    """

    def __call__(self, x: Any) -> Any:
        return self.predict(x)

    @property
    def degree(self) -> int:
        """Of the polynomial."""
        return self._model["degree"]

    @property
    def _predictors(self) -> int:
        return 1

    def _with_constant(self, terms: Array, value: float) -> Array:
        return terms if self._model["intercept"] else freeze(np.insert(terms, 0, value, axis=-1))

    @property
    def coef(self) -> Array:
        """In rising powers, ``degree + 1`` of them. Without an intercept the first is 0."""
        return self._with_constant(self._arrays["coef"], 0)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of the coefficients."""
        (x,) = self._model["labels"] or "x"
        powers = (f"{x}^{power}" for power in range(2, self.degree + 1))
        return ("intercept", str(x), *powers)[: self.degree + 1]

    def _spread(self, whole: bool) -> Array:
        return self._with_constant(super()._spread(whole), np.nan)

    def _take_points(self, X: Any) -> Points:
        return take_points(X, "x", 1, self._model["labels"], self._model["missing"])

    def to_polynomial(self) -> "np.polynomial.Polynomial":
        """As NumPy's class, with the data's range as its domain, like `Polynomial.fit` gives.

        Its ``convert()`` has the coefficients of `coef`.
        """
        if self.shape:
            raise ValueError("only one fit converts to a Polynomial; choose it with fit[i]")
        unit = 2.0 ** -int(self._exponents[0][0])
        domain = (self._get("shift") + np.array([-1, 1]) / self._get("stretch")) * unit
        inner, (nodes, gains) = self._get("inner"), self._get("nodes", np.zeros((2, 1)))
        x = np.polynomial.Polynomial.identity(domain) / unit
        series: Any = np.polynomial.Chebyshev(inner, domain).convert(domain, type(x))
        if gains[0]:  # Newton's basis
            series = 0
            for term, node, gain in zip(inner[::-1], nodes[::-1], gains[::-1], strict=True):
                series = term + (x - node) * gain * series
        if not self._model["intercept"]:
            series = series * x
        if "origin" not in self._arrays:
            return series
        # Floats near the origin are far apart, so the domain is the nearest one that they can hold.
        origin = self._get("origin")
        held = np.nextafter(domain + origin, [-np.inf, np.inf])
        return type(x)(series.convert(held - origin).coef, held)
