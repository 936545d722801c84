"""`lstsq` and `pinv` over the leading axes of a stack."""

import numpy as np

from fastlsq._data.design import Design
from fastlsq._data.intake import take
from fastlsq._linalg.complex import (
    complex_solution,
    complex_unknowns,
    real_form,
    real_targets,
    real_weights,
)
from fastlsq._linalg.row_sets import arrange
from fastlsq._native.dense.solution import Solution
from fastlsq._native.runtime.arrays import Array
from fastlsq._native.runtime.errors import to_single
from fastlsq._native.runtime.spec import Spec, specify

_METHODS = np.array(["cholesky", "qr", "svd"])  # by the kernels' codes


def _design(A: Array, b: Array, weights: Array | None = None) -> Design:
    return Design(take(A, "A"), take(b, "b"), None if weights is None else take(weights, "weights"))


def _method_names(codes: Array) -> Array:
    """Most stacks have one method, and then no text is made per member."""
    if codes.size > 100 and codes.min() == codes.max():
        return np.broadcast_to(_METHODS[codes.flat[0]], codes.shape)
    return _METHODS.take(codes)


def stack_solution(fields: tuple[Array, ...], *, single: bool) -> Solution:
    x, rss, rank, cond, codes = fields
    return Solution._of(to_single(x) if single else x, rss, rank, cond, _method_names(codes))


def solve_stack(design: Design, spec: Spec) -> Solution:
    A, b, weights = design.X, design.y, design.row_weights
    row_axis, is_complex = -2 if b.ndim == A.ndim else -1, A.is_complex or b.is_complex
    if is_complex:
        axis = row_axis if np.ndim(weights) == b.ndim else -1  # type: ignore[arg-type]
        design = _design(
            real_form(A.array()), real_targets(b.array(), row_axis), real_weights(weights, axis)
        )
    problems = arrange(design, spec.missing)
    x, *others = problems.open(spec).lstsq()
    if row_axis == -2 and np.ndim(problems.y) == 1:  # the targets became the stack's last axis
        x = x.swapaxes(-1, -2)
    solution = stack_solution((x, *others), single=A.is_single and b.is_single)
    return complex_solution(solution, row_axis) if is_complex else solution


def solve_each(A: Array, b: Array) -> Array:
    """For a real stack of finite problems, each with one right-hand side."""
    return arrange(_design(A, b), "raise").open(specify()).lstsq()[0]


def invert_stack(matrices: Array, spec: Spec) -> Array:
    """The pseudoinverse solves for the identity. For tall members P (A P)' is less work."""
    *stack, rows, columns = matrices.shape
    if matrices.dtype.kind == "c":
        halves = invert_stack(real_form(matrices), spec)[..., :rows]
        return np.ascontiguousarray(complex_unknowns(halves, -2))
    by_identity = rows <= 4 * columns or rows <= 16
    b = np.expand_dims(
        np.eye(rows) if by_identity else np.empty((rows, 0)), tuple(range(len(stack)))
    )
    fits = arrange(_design(matrices, b), "raise").open(spec)
    if by_identity:
        return fits.lstsq()[0].copy()
    root, exponents = fits.inverse_root()
    if exponents is not None:
        root = np.ldexp(root, exponents[..., None, :columns])
    return root.swapaxes(-1, -2) @ (root @ matrices.swapaxes(-1, -2))
