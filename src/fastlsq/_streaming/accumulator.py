"""A regression over rows that arrive in chunks."""

import itertools
import math
import threading
from typing import Any, NamedTuple

import numpy as np

from fastlsq._data.design import Design, Labels
from fastlsq._data.frames import select_columns
from fastlsq._data.intake import Missing, is_named_row
from fastlsq._data.numbers import as_array
from fastlsq._linalg.triangle import Triangle
from fastlsq._native.dense.solution import Solution
from fastlsq._native.many.estimates import Estimates
from fastlsq._native.runtime.errors import BadValueError
from fastlsq._native.runtime.gate import admits_regression
from fastlsq._native.runtime.spec import Spec, specify
from fastlsq._regression.constant import with_constant
from fastlsq._regression.fit import Fit
from fastlsq._regression.fitting import conclude, warn_if_deficient

# Triangles merge a level at a time, like the digits of a counter. So rounding error and memory grow
# only with the logarithm of the number of chunks. A level is full at either of these.
_MOST_TRIANGLES = 32
_MOST_VALUES = 1 << 14


class Columns(NamedTuple):
    """What the first chunk fixes."""

    predictors: int
    target_shape: tuple[int, ...]
    labels: Labels = Labels()


class Accumulator:
    """Linear regression over chunks of rows, with QR's accuracy and without keeping them.

    It may be updated from several threads, merged with others in any order, and pickled.

    Parameters
    ----------
    intercept : bool

    Examples
    --------
    >>> accumulator = fl.Accumulator()
    >>> accumulator.update([0, 1], [1, 0])
    >>> accumulator.update([2, 3], [3, 2])
    >>> accumulator.fit().coef
    array([0.6, 0.6])
    """

    def __init__(self, intercept: bool = True) -> None:  # noqa: FBT001, FBT002
        self._intercept = specify(intercept=intercept).intercept
        self._lock = threading.Lock()
        # Replaced whole and never changed, so a failed or interrupted update leaves no mark.
        self._state: tuple[Columns | None, tuple[tuple[Triangle, ...], ...]] = None, ()

    @property
    def intercept(self) -> bool:
        """Whether the fit has one."""
        return self._intercept

    @property
    def nobs(self) -> int:
        """The rows so far that have a positive weight."""
        return sum(triangle.kept for level in self._state[1] for triangle in level)

    def update(
        self,
        X: Any,
        y: Any,
        weights: Any = None,
        *,
        missing: Missing = "raise",
        workers: int | None = None,
    ) -> None:
        """Add rows. A chunk that is rejected leaves the accumulator as it was.

        Parameters
        ----------
        X : (m,) or (m, p) array_like, or data frame
            A frame's columns are matched by name with the first chunk's. With a scalar `y`, a
            vector is one row.
        y : (m,) or (m, k) array_like
        weights : (m,) array_like, optional
        missing : {"raise", "drop"}
            The columns of `y` share one triangle, so their gaps must be in the same rows.
        workers : int, optional
            As in `lstsq`.
        """
        spec = specify(intercept=True, missing=missing, workers=workers, weights=weights)
        if admits_regression(X, y, weights, spec):
            try:
                triangle = Triangle.of(X, y, weights, spec)
            except BadValueError:
                pass  # the general path names it
            else:
                self._append(Columns(triangle.predictors, ()), triangle)
                return
        design = _take_chunk(X, y, weights, self._state[0])
        if missing == "drop" and design.y.ndim == 2:
            finite = np.isfinite(design.y.array())
            if (finite.any(axis=1) != finite.all(axis=1)).any():
                raise ValueError("the columns of y have gaps in different rows, which one pass "
                                 "cannot drop separately; fit them one at a time")  # fmt: skip
        design = design.about_origins()
        try:
            triangle = Triangle.of(design.X.values, design.y.values, design.row_weights, spec)
        except BadValueError:
            raise design.bad_value(missing) from None
        if design.origins is not None:
            sides = zip(design.origins, design[:2], strict=True)
            each = [np.zeros(data.shape[1:]) if at is None else at for at, data in sides]
            triangle = triangle.moved(np.concatenate(each, axis=None))
        if design.rows:
            self._append(
                Columns(triangle.predictors, design.y.shape[1:], design.labels()), triangle
            )

    def merge(self, other: "Accumulator") -> None:
        """Add the rows of another accumulator, which is not changed."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"other must be an Accumulator; got {type(other).__name__}")
        if other.intercept != self.intercept:
            raise ValueError("one accumulator has an intercept and the other has none")
        columns, levels = other._state
        if columns is not None:
            self._add(columns, levels)

    def _append(self, columns: Columns, triangle: Triangle) -> None:
        with self._lock:  # most chunks only join the first level
            known, levels = self._state
            if columns == known and levels and triangle.kept:
                first = (*levels[0], triangle)
                if not _is_full(first, columns.predictors):
                    self._state = known, (first, *levels[1:])
                    return
        self._add(columns, ((triangle,),) if triangle.kept else ())

    def _add(self, columns: Columns, added: tuple[tuple[Triangle, ...], ...]) -> None:
        with self._lock:
            known, present = self._state
            if known is not None and columns != known:
                order = _alignment(columns, known)
                added = tuple(tuple(s.reordered(order) for s in level) for level in added)
                columns = known
            levels: list[tuple[Triangle, ...]] = []
            carried: tuple[Triangle, ...] = ()
            for old, new in itertools.zip_longest(present, added, fillvalue=()):
                level = old + new + carried
                full = _is_full(level, columns.predictors)
                carried = (Triangle.merged(list(level)),) if full else ()
                levels.append(() if carried else level)
            self._state = columns, (*levels, carried) if carried else tuple(levels)

    def _total(self) -> tuple[Columns, Triangle]:
        columns, levels = self._state
        triangles = [triangle for level in levels for triangle in level]
        if columns is None or not triangles:
            raise ValueError("there are no rows to fit, once gaps and zero weights are left out")
        return columns, Triangle.merged(triangles)

    def fit(self, ridge: float = 0.0) -> Fit:
        """The regression on all rows so far, with the classical covariance. More may follow.

        Parameters
        ----------
        ridge : float
            As in `regress`.

        Returns
        -------
        Fit
        """
        return warn_if_deficient(
            self._fit(specify(intercept=self.intercept, ridge=ridge, cov="classical"))
        )

    def _estimate(self, spec: Spec) -> tuple[Estimates, Spec, Labels]:
        columns, total = self._total()
        estimates = total.regress(spec, columns.target_shape)
        if not spec.intercept:
            estimates = with_constant(
                estimates, spec, lambda other: total.regress(other, columns.target_shape)
            )
        if not (spec.is_weighted or total.lightest == total.heaviest == 1):
            spec = spec.replace(weights=True)
        return estimates, spec, columns.labels

    def _fit(self, spec: Spec) -> Fit:
        return conclude(*self._estimate(spec))

    def _lstsq(self, spec: Spec) -> Solution:
        columns, total = self._total()
        return total.lstsq(spec, columns.target_shape)

    def __repr__(self) -> str:
        return f"Accumulator(intercept={self.intercept}, nobs={self.nobs})"


def _take_chunk(X: Any, y: Any, weights: Any, known: Columns | None) -> Design:
    labels = Labels() if known is None else known.labels
    if np.isscalar(y) and is_named_row(X, labels.columns or ()):
        X, y = X.to_frame().T, [y]
        weights = None if weights is None else np.reshape(weights, -1)
    X = select_columns(X, "X", labels.columns)
    y = select_columns(y, "y", labels.targets if known is not None and known.target_shape else None)
    if np.isscalar(y) or getattr(y, "shape", None) == () or y is None:  # one row
        given = as_array(X, "X")
        if given.ndim < 2:
            X, y = given.reshape(1, -1), [y]
            weights = None if weights is None else np.reshape(weights, -1)
    return Design.of_table(X, y, weights)


def _order(labels: Any, known: Any, count: int) -> list[int]:
    if count == 1 or labels is None or known is None:
        return list(range(count))
    if set(labels) != set(known):
        raise ValueError(f"the columns are {labels}, but so far they were {known}")
    return [labels.index(label) for label in known]


def _is_full(level: tuple[Triangle, ...], predictors: int) -> bool:
    """A merge shrinks nothing until there are more rows than one triangle has."""
    count = len(level)
    if count < 2 or count >= _MOST_TRIANGLES:
        return count > 1
    rows = level[-1].rows
    return count * rows.size >= _MOST_VALUES and count * len(rows) >= 2 * (predictors + 2)


def _alignment(columns: Columns, known: Columns) -> list[int]:
    """Where each known column of X and y is among `columns`."""
    if columns[:2] != known[:2]:
        raise ValueError(
            f"X has {columns.predictors} columns and a row of y has shape {columns.target_shape}, "
            f"but so far they had {known.predictors} and {known.target_shape}"
        )
    p, k = known.predictors, math.prod(known.target_shape)
    order = _order(columns.labels.columns, known.labels.columns, p)
    return order + [p + t for t in _order(columns.labels.targets, known.labels.targets, k)]
