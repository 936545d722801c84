"""A fit's covariance, its reference distribution, and Wald's test.

`_native/many/covariance.pyx` has the corrections, for every route.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastlsq._native.many.covariance import in_coefficients, sandwich_root, scalings
from fastlsq._native.many.estimates import Estimates
from fastlsq._native.runtime.arrays import Array
from fastlsq._native.runtime.spec import Spec
from fastlsq._regression.gram import Gram
from fastlsq._regression.wald import chi_square


class Scaling(NamedTuple):
    """Per fit. All are NaN if there is no residual freedom, or under ridge."""

    residual_freedom: Array
    variance: Array  # of an error of weight 1, in working units
    correction: Array  # the factor on P M P'
    freedom: Array  # of t, and of F's denominator


class Covariance:
    def __init__(self, estimates: Estimates, spec: Spec, gram: Gram | None = None) -> None:
        self._estimates, self._spec, self._gram = estimates, spec, gram

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling(*np.moveaxis(scalings(self._estimates, self._spec), -1, 0))

    @cached_property
    def design_root(self) -> Array:
        """P', for each design. A sparse fit keeps its Gram matrix until this is wanted."""
        estimates = self._estimates
        if self._spec.cov is None:
            raise ValueError("this fit was made with cov=None; pass cov='classical' for inference")
        if self._gram is not None:
            root = self._gram.root(int(estimates.rank.max(initial=0)))
            return np.tile(root, (*estimates.rank.shape, 1, 1))
        if estimates.root is None:  # under ridge
            return np.full((*estimates.rank.shape, 1, estimates.coef.shape[-1]), np.nan)
        return estimates.root

    @cached_property
    def _sandwich_root(self) -> Array:
        return sandwich_root(self._estimates)

    def _root(self) -> Array:
        """Of P M P'."""
        estimates = self._estimates
        if estimates.meat is not None:
            return self._sandwich_root
        return self.design_root if estimates.root is None else estimates.root

    def for_each_fit(self, root: Array) -> Array:
        """A root with all the fits' axes, in a shape that broadcasts."""
        return root[..., None, :, :] if root.ndim - 2 < len(self._estimates.shape) else root

    def working_root(self) -> Array:
        """Rows whose outer products sum to the working coefficients' covariance."""
        return self.for_each_fit(self._root()) * np.sqrt(self.scaling.correction)[..., None, None]

    def standard_errors(self) -> Array:
        return in_coefficients(self._estimates, self._spec, self._root(), whole=False)

    def root(self) -> Array:
        """Rows whose outer products sum to the coefficients' covariance."""
        return in_coefficients(self._estimates, self._spec, self._root(), whole=True)

    def working_solution(self) -> Array:
        """In the range of P, and in the working units of y."""
        estimates = self._estimates
        z = estimates.inner if estimates.basic is None else estimates.basic
        exponents = estimates.split_exponents()
        return np.ldexp(z, 0 if exponents is None else exponents.target[..., None])  # type: ignore[arg-type]

    def wald(self) -> Array:
        """F for all coefficients but an intercept being zero, under a sandwich."""
        estimates, first, scaling = (
            self._estimates.aligned(),
            int(self._spec.intercept),
            self.scaling,
        )
        assert estimates.root is not None and estimates.meat is not None
        tested = np.broadcast_to(estimates.rank - first, estimates.shape)
        with np.errstate(all="ignore"):
            statistic = chi_square(
                self.working_solution()[..., first:],
                estimates.root[..., first:, first:],
                estimates.meat[..., first:, first:],
                tested,
                np.asarray(scaling.variance * self._spec.is_robust),
            ) / (scaling.correction * tested)
        if estimates.clusters is None:
            return np.asarray(statistic)
        return np.where(tested > scaling.freedom, np.nan, statistic)  # the scores sum to zero
