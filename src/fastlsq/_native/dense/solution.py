"""The result of a linear solve."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastlsq._native.runtime.arrays import Counts, Floats, freeze


@dataclass(frozen=True, eq=False)
class Solution:
    """A least-squares solution. For a stack, every field gains the stack's axes in front.

    Attributes
    ----------
    x : ndarray
        The solution, ``(n,)`` or ``(n, k)``. Read-only.
    rss : float or ndarray
        The weighted sum of squared residuals of each right-hand side, without the ridge penalty.
    rank : int
        The numerical rank; under ridge, that of the penalised problem.
    cond : float
        An estimate of the condition number with the columns scaled to equal length. Infinite for
        a deficient matrix.
    method : str
        The method that produced `x`.
    """

    __slots__ = ("cond", "method", "rank", "rss", "x")

    x: NDArray[np.inexact[Any]]
    rss: Floats
    rank: Counts
    cond: Floats
    method: str | NDArray[np.str_]

    @classmethod
    def _of(cls, *fields: Any) -> Self:
        return cls(*map(freeze, fields))

    def _with(self, **changes: Any) -> Self:
        return replace(self, **{name: freeze(value) for name, value in changes.items()})
