"""The result of `polyfit`, which evaluates in the Chebyshev basis that it was fitted in."""

from functools import cached_property
from typing import Any

import numpy as np

from fastlsq._intake import take_points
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

    def _points(self, X: Any) -> tuple[Array, tuple[int, ...]]:
        points = take_points(X, "x", 1, self._model["labels"], self._model["missing"])
        return (points[None], self.shape) if points.ndim == 1 else super()._points(points)

    def _working_rows(self, points: Array) -> Array:
        x = np.ldexp(points[..., 0], self._exponents[0])
        t = (x - self._get("shift")) * self._get("stretch")[..., None]
        terms = self._arrays["inner"].shape[-1]
        rows = np.polynomial.chebyshev.chebvander(t, max(terms - 1, 0))[..., :terms]
        return rows if self._model["intercept"] else rows * x[..., None]

    def to_polynomial(self) -> "np.polynomial.Polynomial":
        """As NumPy's class, with the data's range as its domain, like `Polynomial.fit` gives.

        Its ``convert()`` has the coefficients of `coef`.
        """
        if self.shape:
            raise ValueError("only one fit converts to a Polynomial; choose it with fit[i]")
        unit = 2.0 ** -int(self._exponents[0][0])
        domain = (self._get("shift") + np.array([-1, 1]) / self._get("stretch")) * unit
        series = np.polynomial.Chebyshev(self._get("inner"), domain)
        if not self._model["intercept"]:
            series = series * np.polynomial.Chebyshev.identity(domain) / unit
        return series.convert(domain, np.polynomial.Polynomial)
