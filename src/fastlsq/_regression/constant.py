"""Whether the columns of a fit without an intercept span a constant.

They do if adding an intercept leaves the rank as it is. Both fits are then the same model, so R²
and the F test are those of the fit with the intercept.
"""

from collections.abc import Callable

import numpy as np

from fastlsq._linalg.row_sets import Problems
from fastlsq._native.many.estimates import Estimates
from fastlsq._native.runtime.spec import Spec
from fastlsq._regression.covariance import Covariance


def may_span_constant(problems: Problems, spec: Spec, estimates: Estimates) -> bool:
    """False only if a few rows of each fit prove that it does not, which spares a second solve."""
    n, rank = estimates.coef.shape[-1], estimates.rank
    if not rank.any():
        return False
    if ((rank > 0) & (rank < np.minimum(estimates.nobs, n))).any():
        return True
    plain = spec.replace(intercept=True, ridge=0.0, cov=None)
    return bool((problems.witnesses(n + 1).open(plain).regress().rank <= n).any())


def with_constant(
    estimates: Estimates, spec: Spec, solve: Callable[[Spec], Estimates]
) -> Estimates:
    """Complete a fit without an intercept, given a way to fit its rows under other options.

    A fit through all its rows spans anything, which says nothing of its columns.
    """
    plain = spec.replace(ridge=0.0, cov=None if estimates.meat is None else spec.cov)
    rank = (solve(plain) if spec.ridge else estimates).rank
    centring = plain.replace(intercept=True)
    centred = solve(centring)
    constant = np.asarray((centred.rank <= rank) & (rank > 0) & (rank < estimates.nobs))
    if not constant.any():
        return estimates
    tss = np.ldexp(centred.tss, 2 * (estimates.residual_exponent() - centred.residual_exponent()))
    chosen = constant[..., None] if estimates.shares_designs else constant
    return estimates.replace(
        constant=constant,
        tss=np.where(chosen, tss, estimates.tss),
        wald=None if estimates.meat is None else Covariance(centred, centring).wald(),
    )
