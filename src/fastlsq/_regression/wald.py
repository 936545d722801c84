"""Wald's test that all slopes are zero, for a covariance P M P'.

It is made in the orthonormal basis A P, where M is as well conditioned as the errors allow,
whatever A is. There the fit's coordinates c solve P c = z, and the statistic is c' inverse(M) c.
"""

from typing import Any

import numpy as np

from fastlsq._linalg.stacks import solve_each
from fastlsq._native.runtime.arrays import Array

_SINGULAR = 1e-12  # an eigenvalue of M's correlations
_ROUNDING = 1e-22  # a diagonal entry of M, over the residuals' variance


def chi_square(z: Array, root: Array, meat: Array, tested: Array, variance: Array) -> Array:
    """NaN where M is singular. All arguments have the fits' axes first.

    `root` is P' and `meat` is M, without any intercept's row and column, and padded with zeros
    beyond the first `tested`. `variance` is the residuals', in M's units.
    """
    used = np.arange(meat.shape[-1]) < tested[..., None]
    diagonal = np.diagonal(meat, axis1=-2, axis2=-1)
    defined: Any = np.isfinite(z).all(-1) & (
        ~used | (diagonal > _ROUNDING * variance[..., None])
    ).all(-1)
    used = used & defined[..., None]
    if not used.any():
        return np.full(defined.shape, np.nan)
    sizes = np.abs(root).max(axis=-2) + 1e-300  # the equations' units must not weigh them
    system = np.where(used[..., None], root / sizes[..., None, :], 0).swapaxes(-1, -2)
    right = np.where(defined[..., None] & (sizes > 1e-300), z / sizes, 0)
    system, right = system.reshape(-1, *system.shape[-2:]), right.reshape(-1, right.shape[-1])
    c = solve_each(system, right)
    lengths = np.sqrt(np.where(used, diagonal, 1))
    correlations = meat / lengths[..., None] / lengths[..., None, :]
    padding = np.eye(meat.shape[-1])
    values, vectors = np.linalg.eigh(
        np.where(used[..., None] & used[..., None, :], correlations, padding)
    )
    scores = ((c.reshape(used.shape) / lengths)[..., None, :] @ vectors)[..., 0, :]
    return np.where(defined & (values[..., 0] > _SINGULAR), np.sum(scores**2 / values, -1), np.nan)
