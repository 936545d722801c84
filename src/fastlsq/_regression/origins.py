"""From a fit to differences from origins, the fit to the data. See `_data/design.py`."""

import numpy as np

from fastlsq._data.design import Origins
from fastlsq._native.many.covariance import coefficients
from fastlsq._native.many.estimates import Estimates
from fastlsq._native.runtime.spec import Spec


def restore(estimates: Estimates, origins: Origins, spec: Spec) -> Estimates:
    """The working basis stays as it is."""
    assert estimates.inner is not None and estimates.shift is not None
    shape = estimates.shift.shape
    if origins.y is not None:
        inner = estimates.inner.copy()
        inner[..., 0] += origins.y
        estimates = estimates.replace(inner=inner)
    if origins.x is not None:
        x = origins.x
        if 1 < x.ndim < len(shape):  # each target became a fit of its own
            x = x[..., None, :]
        estimates = estimates.replace(origin=np.broadcast_to(x, shape).copy())
        if estimates.unidentified is not None and spec.degree is None:
            # The intercept moves with any unidentified slope that has an origin, unless that
            # belongs to a constant column.
            flags, moves = estimates.unidentified.copy(), estimates.coef != 0
            moves = moves.any(axis=-2) if estimates.shares_designs else moves
            flags[..., 0] |= ((flags & moves)[..., 1:] & (x != 0)).any(axis=-1)
            estimates = estimates.replace(unidentified=flags)
    return estimates.replace(coef=coefficients(estimates, spec))
