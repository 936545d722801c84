"""What a solver reports of its fits: `results.pxd`, as arrays with declared axes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

import numpy as np

from fastlsq._native.runtime.arrays import Array, freeze

# An array has the designs' axes, then an axis for the targets if it is per target and one design
# has several, and then its own. Those are in its comment: n coefficients, p stored predictors,
# and r columns of the root.
_PER_TARGET = {"per_target": True}


class Exponents(NamedTuple):
    """Of the powers of two that scaled the data. They broadcast with the fits' axes."""

    predictors: Array  # p
    target: Array
    root_weights: Array

    @property
    def residual(self) -> Array:
        return self.target + self.root_weights


@dataclass(frozen=True, eq=False)
class Estimates:
    """Read-only, contiguous arrays. None is for what was not asked for, or is trivial."""

    coef: Array = field(metadata=_PER_TARGET)  # n
    rss: Array = field(metadata=_PER_TARGET)  # both sums are in working units
    tss: Array = field(metadata=_PER_TARGET)
    rank: Array
    nobs: Array
    log_weights: Array | None = None
    # The fit in its working basis:
    inner: Array | None = field(default=None, metadata=_PER_TARGET)  # n
    origin: Array | None = None  # p; taken off the predictors before anything else
    exponents: Array | None = None  # p, then one for each target, and one for the root weights
    shift: Array | None = None  # p
    stretch: Array | None = None
    nodes: Array | None = None  # 2 x n
    # The covariance P M P':
    root: Array | None = None  # r x n: P'
    meat: Array | None = field(default=None, metadata=_PER_TARGET)  # r x r; None is the identity
    basic: Array | None = field(default=None, metadata=_PER_TARGET)  # n; `inner`, in P's range
    clusters: Array | None = None
    # Under decay:
    mass: Array | None = None
    effective_rows: Array | None = None
    # If any fit is deficient:
    unidentified: Array | None = None  # n
    null: Array | None = None  # n
    # If the columns of any fit without an intercept span a constant:
    constant: Array | None = None
    wald: Array | None = field(default=None, metadata=_PER_TARGET)  # F of the fit with an intercept

    @classmethod
    def _of(cls, arrays: dict[str, Array]) -> Self:
        estimates = object.__new__(cls)  # the usual constructor takes as long as a small fit
        vars(estimates).update({name: freeze(np.asarray(a)) for name, a in arrays.items()})
        return estimates

    def items(self) -> Iterator[tuple[str, Array]]:
        return ((name, array) for name, array in vars(self).items() if array is not None)

    def replace(self, **changes: Any) -> Self:
        return self._of({name: a for name, a in (vars(self) | changes).items() if a is not None})

    def _map(self, function: Callable[[str, Array], Array]) -> Self:
        return self._of({name: function(name, array) for name, array in self.items()})

    @property
    def shape(self) -> tuple[int, ...]:
        """The fits' axes."""
        return self.rss.shape

    @property
    def shares_designs(self) -> bool:
        """Whether the last of the fits' axes is of targets."""
        return self.rss.ndim > self.rank.ndim

    def aligned(self) -> Self:
        """With an axis for the targets in every array, so that all broadcast."""
        if not self.shares_designs:
            return self
        return self._map(
            lambda name, a: a if name in _OF_TARGETS else np.expand_dims(a, self.rank.ndim)
        )

    def split_exponents(self) -> Exponents | None:
        if self.exponents is None:
            return None
        first = -1 - (self.shape[-1] if self.shares_designs else 1)
        shared = self.exponents[..., None, :] if self.shares_designs else self.exponents
        targets = self.exponents[..., first:-1].reshape(self.shape)
        return Exponents(shared[..., :first], targets, shared[..., -1])

    def residual_exponent(self) -> Array | int:
        """Of the power of two that scaled each target's weighted values."""
        exponents = self.split_exponents()
        return 0 if exponents is None else exponents.residual

    def given_rss(self) -> Array:
        """In the caller's units."""
        return np.ldexp(self.rss, -2 * self.residual_exponent())

    def __getitem__(self, key: tuple[Any, ...]) -> Self:
        """The chosen fits, each with its own copy of what it shared."""

        def choose(_: str, array: Array) -> Array:
            own = array.shape[len(self.shape) :]
            whole = np.broadcast_to(array, self.shape + own)
            return np.array(whole[key + (slice(None),) * len(own)], order="C")

        chosen, exponents = self.aligned()._map(choose), self.split_exponents()
        if exponents is None:
            return chosen
        parts = exponents.predictors, exponents.target[..., None], exponents.root_weights[..., None]
        return chosen.replace(exponents=np.concatenate([choose("", a) for a in parts], axis=-1))

    @classmethod
    def joined(cls, parts: "list[Estimates]", shape: tuple[int, ...], axis: int = 0) -> Self:
        """Stacked on new axes of that shape, the first moved to `axis`. What a part lacks is 0."""
        joined = {}
        for name in {name for part in parts for name, _ in part.items()}:
            present = [
                (i, a) for i, part in enumerate(parts) if (a := getattr(part, name)) is not None
            ]
            own = tuple(map(max, zip(*(array.shape for _, array in present), strict=True)))
            stacked = np.zeros((len(parts), *own), present[0][1].dtype)
            for i, array in present:
                stacked[i : i + 1][:, *map(slice, array.shape)] = array
            stacked = stacked.reshape(shape + own)
            joined[name] = np.moveaxis(stacked, 0, axis).copy() if axis else stacked
        return cls._of(joined)


_OF_TARGETS = {each.name for each in fields(Estimates) if each.metadata}
