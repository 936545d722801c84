"""A regression over rows that arrive in chunks."""

import itertools
import math
import threading
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastlsq._entry import dense
from fastlsq._entry.call import check_options, ready
from fastlsq._errors import BadValueError
from fastlsq._faults import explain_bad_value
from fastlsq._frames import select_columns
from fastlsq._intake import Data, Missing, check_axes, is_named_row, take, take_row_weights
from fastlsq._regression.estimate import (
    Arrays,
    Model,
    conclude,
    describe,
    warn_if_deficient,
    with_constant,
)
from fastlsq._regression.fit import Fit
from fastlsq._regression.origins import about_origins
from fastlsq._solution import Solution
from fastlsq._stored import check_format
from fastlsq._streaming.summary import Summary, merge, summarise

_FORMAT = 2
# Summaries merge a level at a time, like the digits of a counter. So rounding error and memory grow
# only with the logarithm of the number of chunks. A level is full at either of these.
_MOST_SUMMARIES = 32
_MOST_VALUES = 1 << 14


class _Columns(NamedTuple):
    """What the first chunk fixes."""

    predictors: int
    target_shape: tuple[int, ...]
    labels: tuple[Hashable, ...] | None
    targets: tuple[Hashable, ...] | None
    library: str | None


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

    def __init__(self, intercept: bool = True) -> None:
        self._intercept = describe(intercept, -1, 0.0, None, "raise", None)["intercept"]
        self._lock = threading.Lock()
        # Replaced whole and never changed, so a failed or interrupted update leaves no mark.
        self._state: tuple[_Columns | None, tuple[tuple[Summary, ...], ...]] = None, ()

    @property
    def intercept(self) -> bool:
        """Whether the fit has one."""
        return self._intercept

    @property
    def nobs(self) -> int:
        """The rows so far that have a positive weight."""
        return sum(summary.kept for level in self._state[1] for summary in level)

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
        if ready(X, y, weights, missing) and len(y):
            try:
                summary = summarise(X, y, weights, missing, workers)
            except BadValueError:
                pass  # the general path names it
            else:
                self._append(_Columns(X.size // len(y), (), None, None, None), summary)
                return
        design, targets, row_weights = _take_chunk(X, y, weights, self._state[0])
        if missing == "drop" and targets.ndim == 2:
            finite = np.isfinite(targets.array())
            if (finite.any(axis=1) != finite.all(axis=1)).any():
                raise ValueError("the columns of y have gaps in different rows, which one pass "
                                 "cannot drop separately; fit them one at a time")  # fmt: skip
        w = None if row_weights is None else row_weights.array()
        design, targets, origins = about_origins(design, targets)
        try:
            summary = summarise(design.values, targets.values, w, missing, workers)
        except BadValueError:
            raise explain_bad_value(design, targets, row_weights, missing=missing) from None
        if origins:
            sides = zip(origins, (design, targets), strict=True)
            each = [np.zeros(data.shape[1:]) if at is None else at for at, data in sides]
            summary = summary.moved(np.concatenate(each, axis=None))
        if design.shape[0]:
            self._append(_columns_of(design, targets), summary)

    def merge(self, other: "Accumulator") -> None:
        """Add the rows of another accumulator, which is not changed."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"other must be an Accumulator; got {type(other).__name__}")
        if other.intercept != self.intercept:
            raise ValueError("one accumulator has an intercept and the other has none")
        columns, levels = other._state
        if columns is not None:
            self._add(columns, levels)

    def _append(self, columns: _Columns, summary: Summary) -> None:
        with self._lock:  # most chunks only join the first level
            known, levels = self._state
            if columns == known and levels and summary.kept:
                first = (*levels[0], summary)
                if not _is_full(first, columns.predictors):
                    self._state = known, (first, *levels[1:])
                    return
        self._add(columns, ((summary,),) if summary.kept else ())

    def _add(self, columns: _Columns, added: tuple[tuple[Summary, ...], ...]) -> None:
        with self._lock:
            known, present = self._state
            if known is not None and columns != known:
                order = _alignment(columns, known)
                added = tuple(tuple(s.reordered(order) for s in level) for level in added)
                columns = known
            levels: list[tuple[Summary, ...]] = []
            carried: tuple[Summary, ...] = ()
            for old, new in itertools.zip_longest(present, added, fillvalue=()):
                level = old + new + carried
                full = _is_full(level, columns.predictors)
                carried = (merge(list(level), columns.predictors),) if full else ()
                levels.append(() if carried else level)
            self._state = columns, (*levels, carried) if carried else tuple(levels)

    def _total(self) -> tuple[_Columns, Summary]:
        columns, levels = self._state
        summaries = [summary for level in levels for summary in level]
        if columns is None or not summaries:
            raise ValueError("there are no rows to fit, once gaps and zero weights are left out")
        return columns, merge(summaries, columns.predictors)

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
        model = describe(self.intercept, -1, ridge, "classical", "raise", None)
        return warn_if_deficient(self._fit(model))

    def _fit(self, model: Model) -> Fit:
        check_options(model["missing"], None, model["ridge"])
        columns, total = self._total()

        def solve(model: Model) -> Arrays:
            options = model["intercept"], model["ridge"], model["cov"]
            return total.regress(*options, not columns.target_shape)

        arrays = solve(model) if self.intercept else with_constant(solve(model), model, solve)
        model |= {"labels": columns.labels, "targets": columns.targets, "library": columns.library}
        model["weighted"] |= not total.lightest == total.heaviest == 1
        return conclude(arrays, model)

    def _lstsq(self, ridge: float, method: str, rcond: float | None) -> Solution:
        """Without the intercept, and in float64."""
        columns, total = self._total()
        rows = total.padded(columns.predictors).in_given_units()
        A, b = np.split(rows, [columns.predictors], axis=1)
        solution = dense.lstsq(
            A, b.reshape(-1, *columns.target_shape), None, ridge, method, rcond, "raise", None,
            not columns.target_shape, False, total.precisions,
            rcond is None and total.hides_full_rank(False),
        )  # fmt: skip
        return replace(solution, method="svd" if solution.method == "svd" else "qr")

    def __repr__(self) -> str:
        return f"Accumulator(intercept={self.intercept}, nobs={self.nobs})"

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        columns, levels = self._state
        return _FORMAT, {
            "intercept": self.intercept,
            "columns": None if columns is None else columns._asdict(),
            "levels": [[_stored(summary) for summary in level] for level in levels],
        }

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        check_format(self, state[0], _FORMAT)
        stored = _from_format_1(state[1]) if state[0] == 1 else state[1]
        Accumulator.__init__(self, stored["intercept"])
        columns = None if stored["columns"] is None else _Columns(**stored["columns"])
        self._state = (
            columns,
            tuple(tuple(map(_opened, level)) for level in stored["levels"]),
        )


def _stored(summary: Summary) -> dict[str, Any]:
    return summary._asdict() | {"even": summary.even and _stored(summary.even)}


def _opened(fields: dict[str, Any]) -> Summary:
    return Summary(**fields)._replace(even=fields["even"] and _opened(fields["even"]))


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """It had one precision for all predictors, and of the weights only their product."""
    if stored["columns"] is None:
        return stored
    columns = dict(stored["columns"])
    precisions = np.full(
        columns["predictors"], np.finfo("f" if columns.pop("single") else "d").eps, float
    )

    def completed(fields: dict[str, Any]) -> dict[str, Any]:
        typical = math.exp(fields["log_weights"] / fields["kept"])
        return fields | {
            "precisions": precisions,
            "lightest": typical,
            "heaviest": typical,
            "even": None,
        }

    levels = [list(map(completed, level)) for level in stored["levels"]]
    return stored | {"columns": columns, "levels": levels}


def _take_chunk(
    X: Any, y: Any, weights: Any, known: _Columns | None
) -> tuple[Data, Data, Data | None]:
    if np.isscalar(y) and is_named_row(X, (known.labels if known else None) or ()):
        X, y = X.to_frame().T, [y]
        weights = None if weights is None else np.reshape(weights, -1)
    if known is not None:
        X = select_columns(X, "X", known.labels)
        y = select_columns(y, "y", known.targets if known.target_shape else None)
    design, targets = take(X, "X", times=True), take(y, "y")
    if targets.ndim == 0 and design.ndim < 2:
        design, targets = take(design.array().reshape(1, -1), "X"), take([targets.values], "y")
        weights = None if weights is None else np.reshape(weights, -1)
    check_axes(design, targets)
    return design, targets, take_row_weights(weights, design, targets)


def _columns_of(design: Data, targets: Data) -> _Columns:
    predictors, library = math.prod(design.shape[1:]), design.library or targets.library
    return _Columns(predictors, targets.shape[1:], design.labels, targets.labels, library)


def _order(labels: Any, known: Any, count: int) -> list[int]:
    if count == 1 or labels is None or known is None:
        return list(range(count))
    if set(labels) != set(known):
        raise ValueError(f"the columns are {labels}, but so far they were {known}")
    return [labels.index(label) for label in known]


def _is_full(level: tuple[Summary, ...], predictors: int) -> bool:
    """A merge shrinks nothing until there are more rows than one triangle has."""
    count = len(level)
    if count < 2 or count >= _MOST_SUMMARIES:
        return count > 1
    rows = level[-1].rows
    return count * rows.size >= _MOST_VALUES and count * len(rows) >= 2 * (predictors + 2)


def _alignment(columns: _Columns, known: _Columns) -> list[int]:
    """Where each known column of X and y is among `columns`."""
    if columns[:2] != known[:2]:
        raise ValueError(
            f"X has {columns.predictors} columns and a row of y has shape {columns.target_shape}, "
            f"but so far they had {known.predictors} and {known.target_shape}"
        )
    p, k = known.predictors, math.prod(known.target_shape)
    order = _order(columns.labels, known.labels, p)
    return order + [p + t for t in _order(columns.targets, known.targets, k)]
