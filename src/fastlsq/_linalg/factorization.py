"""A factored matrix."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastlsq._data.faults import explain_bad_value
from fastlsq._data.intake import Data, check_axes, check_rows, take, take_row_weights
from fastlsq._linalg.complex import joined, readable
from fastlsq._linalg.solve import solve_one, take_matrix
from fastlsq._native.dense.dense_bindings import Factored
from fastlsq._native.dense.solution import Solution
from fastlsq._native.runtime.arrays import Array
from fastlsq._native.runtime.errors import BadValueError, to_single
from fastlsq._native.runtime.gate import admits_solve
from fastlsq._native.runtime.spec import Spec

_SKETCHES = "sketch", "sketch_only"  # which `Factored` refuses


class _WideRidge:
    """It has no small triangle to keep. But x is linear in b, so the identity's solution serves."""

    def __init__(self, matrix: Data, weights: Array | None, spec: Spec) -> None:
        self._matrix, self._weights, self._spec = matrix, weights, spec
        self._unit = solve_one(matrix, take(np.eye(matrix.shape[0]), "b"), weights, spec)

    @property
    def summary(self) -> tuple[Any, Any, Any]:
        return self._unit.rank, self._unit.cond, self._unit.method

    def solve(self, b: Data) -> Solution:
        values = b.array()
        # Only a well-conditioned problem takes that route, and loses nothing in the sum.
        if self._unit.method == "cholesky" and self._spec.method == "auto":
            with np.errstate(all="ignore"):
                x = self._unit.x @ values
                squares = np.abs(values - self._matrix.array() @ x).T ** 2
                rss = squares.sum(axis=-1) if self._weights is None else squares @ self._weights
            if np.isfinite(rss).all():
                x = to_single(x) if self._matrix.is_single and b.is_single else x
                return self._unit._with(x=x, rss=rss if rss.ndim else float(rss))
        return solve_one(self._matrix, b, self._weights, self._spec)


class Factorization:
    """A factored matrix, for right-hand sides that arrive later. Made by `factor`.

    It keeps its own copy of the matrix, and may be used from several threads.

    Attributes
    ----------
    shape : tuple of int
    rank : int
    cond : float
    method : str
        As in `Solution`.
    """

    __slots__ = ("_factored", "_matrix", "_spec", "_weights")

    def __init__(self, matrix: Data, weights: Array | None, spec: Spec) -> None:
        self._matrix, self._weights, self._spec = matrix, weights, spec
        self._factored: Factored | _WideRidge
        if matrix.shape[0] < matrix.shape[1] and spec.ridge and spec.method not in _SKETCHES:
            self._factored = _WideRidge(matrix, weights, spec)
        else:
            self._factored = Factored(readable(matrix, as_complex=False), weights, spec)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._matrix.shape

    @property
    def rank(self) -> int:
        return self._factored.summary[0]

    @property
    def cond(self) -> float:
        return self._factored.summary[1]

    @property
    def method(self) -> str:
        return self._factored.summary[2]

    def solve(self, b: Any) -> Solution:
        """Solve for `b`, ``(m,)`` or ``(m, k)``, as accurately as `lstsq` would."""
        factored, matrix = self._factored, self._matrix
        try:
            if type(factored) is Factored and admits_solve(matrix.values, b, None, self._spec):
                return factored.solve(b)
            right = take(b, "b", complex_ok=True)
            check_axes(right)
            check_rows(matrix.shape[0], matrix, right)
            if isinstance(factored, _WideRidge):
                return factored.solve(right)
            return joined(factored.solve(readable(right, as_complex=matrix.is_complex)), right)
        except BadValueError:
            raise explain_bad_value(take(b, "b", complex_ok=True), missing=None) from None

    def __repr__(self) -> str:
        return (
            f"Factorization(shape={self.shape}, rank={self.rank}, cond={self.cond:.3g}, "
            f"method={self.method!r})"
        )


def factor_copy(A: Any, weights: Any, spec: Spec) -> Factorization:
    matrix = take_matrix(A)
    if matrix.ndim > 2:
        raise ValueError(f"factor takes one matrix, not a stack; got shape {matrix.shape}")
    row_weights = take_row_weights(weights, matrix)
    copies = [np.array(part, order="F") for part in matrix.parts]
    values = copies if isinstance(matrix.values, list) else copies[0]
    own_weights = None if row_weights is None else row_weights.array().copy()
    try:
        return Factorization(replace(matrix, values=values, given=None), own_weights, spec)
    except BadValueError:
        raise explain_bad_value(matrix, row_weights, missing=None) from None
