"""A fit at new rows, evaluated in the working basis that it was made in, where nothing cancels.

Every array here has the fits' axes first, in a shape that broadcasts. Rows are (..., q, columns).
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastlsq._data.intake import Points, take
from fastlsq._native.runtime.arrays import Array
from fastlsq._native.runtime.spec import Spec
from fastlsq._regression.student import bounds

Record = TypeVar("Record", "Mean", "Uncertainty")
_BLOCK_VALUES = 1 << 16  # of fits, copied at a time for their rows


class Mean(NamedTuple):
    """The fitted function. The fields are those of `table.pxd`; None means not used."""

    intercept: bool
    inner: Array
    origin: Array | None = None
    exponents: Array | None = None
    shift: Array | None = None
    stretch: Array | None = None
    nodes: Array | None = None

    def working_rows(self, points: Points) -> Array:
        origins = [] if self.origin is None else [self.origin[..., None, :]]
        if self.exponents is not None:
            exponents = self.exponents[..., None, :]
            points = points.map(lambda values: np.ldexp(values, exponents))
            origins = [np.ldexp(origin, exponents) for origin in origins]
        shifts = [] if self.shift is None else [self.shift[..., None, :]]
        rows = points.less(*origins, *shifts)
        if self.stretch is None:
            return _after_ones(rows) if self.intercept else rows
        terms = self.inner.shape[-1]
        t = rows[..., 0] * self.stretch[..., None]
        rows = np.polynomial.chebyshev.chebvander(t, max(terms - 1, 0))[..., :terms]
        if self.nodes is not None:
            nodes, gains = self.nodes[..., :1, :-1], self.nodes[..., 1:, :-1]
            newton = np.cumprod(points.less(*origins, nodes) * gains, axis=-1)
            rows = np.where(self.nodes[..., 1:, :1] != 0, _after_ones(newton), rows)
        return rows if self.intercept else rows * points.values

    def at(self, rows: Array) -> Array:
        return (rows @ self.inner[..., None])[..., 0]


class Uncertainty(NamedTuple):
    """What an interval needs. Variances are in the working units of y, which has `exponent`."""

    root: Array  # of the covariance
    noise: Array  # the variance of an observation of weight 1
    exponent: Array
    freedom: Array
    null: Array | None  # as in `rounding.pxd`, which also has the test that these two are for
    design_root: Array | None

    def around(self, mean: Mean, points: Points, level: float, weights: Array | None) -> Array:
        """Intervals for the mean, or with `weights` for observations."""
        rows = mean.working_rows(points)
        variance = _squares(rows, self.root)
        if weights is not None:
            variance = variance + self.noise[..., None] / weights
        if self.null is not None and self.design_root is not None:
            with np.errstate(over="ignore"):
                unseen = (rows @ self.null[..., None])[..., 0] ** 2
            variance = np.where(unseen > _squares(rows, self.design_root), np.nan, variance)
        error = np.ldexp(np.sqrt(variance), -self.exponent[..., None])
        return bounds(mean.at(rows), error, self.freedom[..., None], level)


def _after_ones(rows: Array) -> Array:
    """`np.insert` would take half the time of a small prediction."""
    out = np.empty((*rows.shape[:-1], 1 + rows.shape[-1]))
    out[..., 0], out[..., 1:] = 1, rows
    return out


def _squares(rows: Array, root: Array) -> Array:
    return np.sum((rows @ root.swapaxes(-1, -2)) ** 2, axis=-1)


def _arrays(record: Any) -> Iterator[tuple[str, Array]]:
    return ((name, a) for name, a in record._asdict().items() if isinstance(a, np.ndarray))


def _take(record: Record, positions: Array) -> Record:
    return record._replace(**{name: a[positions] for name, a in _arrays(record)})  # type: ignore[arg-type]


def by_own_fit(evaluate: Callable[..., Array], positions: Array, *records: Any) -> Array:
    """Join evaluate(rows, *their fits' records) over slices of the rows, so few fits are copied."""
    size = sum(a[:1].size for record in records for _, a in _arrays(record))
    step = _BLOCK_VALUES // max(size, 1) + 1
    blocks = (slice(first, first + step) for first in range(0, max(len(positions), 1), step))
    return np.concatenate(
        [evaluate(rows, *(_take(record, positions[rows]) for record in records)) for rows in blocks]
    )


def observation_weights(
    weights: Any, kind: str, shape: tuple[int, ...], spec: Spec
) -> Array | None:
    """Of the new rows, in that shape; None for intervals of the mean."""
    if kind not in ("mean", "observation"):
        raise ValueError(f"kind must be 'mean' or 'observation'; got {kind!r}")
    if kind == "mean":
        if weights is not None:
            raise ValueError("weights are for kind='observation'; a mean has none")
        return None
    if weights is None and spec.is_weighted:
        raise ValueError(
            "this fit is weighted, so an interval for an observation needs weights=: one over "
            "each new row's variance, on the scale of the fit's weights or sigma"
        )
    values = take(1.0 if weights is None else weights, "weights").floats()
    gaps = ~np.isfinite(values) & (spec.missing == "drop")
    if not (gaps | ((values > 0) & (values < np.inf))).all():
        raise ValueError("the weights of new observations must be positive and finite")
    try:
        return np.broadcast_to(np.where(gaps, np.nan, values), shape)
    except ValueError:
        raise ValueError(
            f"weights of shape {values.shape} do not broadcast to the new rows' {shape}"
        ) from None
