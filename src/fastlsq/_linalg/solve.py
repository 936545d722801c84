"""`lstsq` and `pinv` for dense input of any form."""

from typing import Any

import numpy as np

from fastlsq._data.design import Design
from fastlsq._data.faults import explain_bad_value
from fastlsq._data.intake import Data, take
from fastlsq._linalg.complex import (
    complex_solution,
    joined,
    readable,
    real_form,
    real_targets,
    real_weights,
)
from fastlsq._linalg.row_sets import arrange
from fastlsq._linalg.stacks import invert_stack, solve_stack
from fastlsq._native.dense import dense_bindings as dense
from fastlsq._native.dense.solution import Solution
from fastlsq._native.runtime.arrays import Array
from fastlsq._native.runtime.errors import BadValueError, check_range, to_single
from fastlsq._native.runtime.spec import Spec


def take_matrix(A: Any) -> Data:
    matrix = take(A, "A", times=True, complex_ok=True)
    if matrix.ndim < 2:
        hint = "; for one column, pass A[:, None]" if matrix.ndim == 1 else ""
        raise ValueError(f"A must be a matrix; got shape {matrix.shape}{hint}")
    return matrix


def solve_one(A: Data, b: Data, weights: Array | None, spec: Spec) -> Solution:
    if A.is_complex and spec.method in ("sketch", "sketch_only"):  # it reads real rows only
        real = real_form(A.array()), real_targets(b.array()), real_weights(weights)
        return complex_solution(dense.lstsq(*real, spec))
    right = readable(b, as_complex=A.is_complex, drop=spec.missing == "drop")
    return joined(dense.lstsq(readable(A, as_complex=False), right, weights, spec), b)


def solve_dense(A: Any, b: Any, weights: Any, spec: Spec) -> Solution:
    matrix, right = take_matrix(A), take(b, "b", complex_ok=True)
    design = Design(matrix, right, None if weights is None else take(weights, "weights"))
    problems = arrange(design, spec.missing)
    try:
        if problems.sets is not None:
            return solve_stack(design, spec)
        return solve_one(matrix, right, problems.weights, spec)
    except BadValueError:
        raise design.bad_value(spec.missing) from None


def invert(A: Any, spec: Spec) -> Array:
    given = take_matrix(A)
    matrix, dtype = readable(given, as_complex=False), complex if given.is_complex else float
    rows, columns = given.shape[-2:]
    try:
        if given.ndim > 2:
            inverse = invert_stack(matrix, spec)
        elif rows < columns:
            inverse = dense.lstsq(matrix, np.eye(rows, dtype=dtype), None, spec).x
            inverse.setflags(write=True)
        else:
            inverse = np.empty((columns, rows), dtype)  # first, as it may not fit
            dense.Factored(matrix, None, spec, for_inverse=True).invert(inverse)
    except BadValueError:
        raise explain_bad_value(given, missing=None, stack_axes=given.ndim - 2) from None
    if given.ndim > 2 or rows >= columns:  # a solve checks its own
        parts = inverse.view(float)
        check_range([parts.min(initial=0), parts.max(initial=0)], "the pseudoinverse's entries")
    return to_single(inverse) if given.is_single else inverse
