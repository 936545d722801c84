"""A complex problem as a real one: [Re A, -Im A; Im A, Re A] [Re x; Im x] = [Re b; Im b].

One dense problem is read in this form in place, by `point_table`. The other routes build it here.
"""

from typing import Any

import numpy as np

from fastlsq._data.intake import Data, is_sparse
from fastlsq._native.dense.solution import Solution
from fastlsq._native.runtime.arrays import Array


def real_form(matrix: Any) -> Any:
    """Of a matrix, a stack of them, or a sparse one."""
    real, imaginary = matrix.real, matrix.imag
    if is_sparse(matrix):
        from scipy import sparse

        out = sparse.block_array([[real, -imaginary], [imaginary, real]], format="csr")
        out.eliminate_zeros()
        return out
    *stack, m, n = matrix.shape
    out = np.empty((*stack, 2 * m, 2 * n), real.dtype)
    out[..., :m, :n] = out[..., m:, n:] = real
    out[..., m:, :n], out[..., :m, n:] = imaginary, -imaginary
    return out


def whole_gaps(b: Array) -> Array:
    """A gap in either part of a number is one in both, so that both its rows are dropped."""
    return np.where(np.isfinite(b), b, complex(np.nan, np.nan))


def real_targets(b: Array, row_axis: int = 0) -> Array:
    b = whole_gaps(b)
    return np.concatenate([b.real, b.imag], axis=row_axis)


def real_weights(weights: Array | None, row_axis: int = 0) -> Array | None:
    return None if weights is None else np.concatenate([weights, weights], axis=row_axis)


def complex_unknowns(x: Array, axis: int = 0) -> Array:
    real, imaginary = np.split(x, 2, axis)
    return real + 1j * imaginary


def complex_solution(real: Solution, axis: int = 0) -> Solution:
    """The real form has each singular value twice."""
    x, rank = complex_unknowns(real.x, axis), (real.rank + 1) // 2
    return real._with(x=x, rank=rank)


def readable(data: Data, *, as_complex: bool, drop: bool = False) -> Any:
    """One side of a dense problem in the form that `point_table` takes."""
    if not (as_complex or data.is_complex):
        return data.values
    values = data.array().astype("F" if data.is_single else "D", copy=False)
    return whole_gaps(values) if drop else values


def joined(real: Solution, b: Data) -> Solution:
    """For a real matrix, `point_table` has the halves of a complex b solved side by side."""
    if real.x.dtype.kind == "c" or not b.is_complex:
        return real
    x, rss = complex_unknowns(real.x, 1), np.reshape(real.rss, (2, -1)).sum(axis=0)
    if b.ndim == 1:
        return real._with(x=x[:, 0], rss=float(rss[0]))
    return real._with(x=x, rss=rss)
