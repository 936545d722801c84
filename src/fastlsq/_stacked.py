"""`lstsq` and `pinv` over the leading axes of a stack."""

from typing import Any

import numpy as np

from fastlsq._complex import (
    complex_solution,
    complex_unknowns,
    real_form,
    real_targets,
    real_weights,
)
from fastlsq._errors import to_single
from fastlsq._intake import Data
from fastlsq._numbers import Array
from fastlsq._problems import arrange
from fastlsq._solution import Solution
from fastlsq._stored import freeze

_METHODS = np.array(["cholesky", "qr", "svd"])  # by the kernels' codes


def _data(name: str, values: Any) -> Data:
    return Data(name, values, values.shape)


def _method_names(codes: Array) -> Array:
    """Most stacks have one method, and then no text is made per member."""
    if codes.size > 100 and codes.min() == codes.max():
        return np.broadcast_to(_METHODS[codes.flat[0]], codes.shape)
    return _METHODS.take(codes)


def stack_solution(arrays: dict[str, Array], single: bool) -> Solution:
    x = freeze(to_single(arrays["x"])) if single else arrays["x"]
    names = freeze(_method_names(arrays["method"]))
    return Solution(x, arrays["rss"], arrays["rank"], arrays["cond"], names)


def solve_stack(
    design: Data,
    targets: Data,
    weights: Data | None,
    ridge: float,
    method: str,
    rcond: float | None,
    missing: str,
    workers: int | None,
) -> Solution:
    several = targets.ndim == design.ndim
    single = design.is_single and targets.is_single
    is_complex = design.is_complex or targets.is_complex
    if is_complex:
        design = _data("A", real_form(design.array()))
        targets = _data("b", real_targets(targets.array(), -1 - several))
        if weights is not None:
            axis = -2 if several and weights.ndim == targets.ndim else -1
            weights = _data("weights", real_weights(weights.array(), axis))
    problems = arrange(design, targets, weights, missing)
    fits = problems.open(False, -1, ridge, missing, workers)
    arrays = fits.lstsq(problems.one_target, method, rcond, False)
    if several and problems.one_target:  # the right-hand sides became the stack's last axis
        arrays["x"] = arrays["x"].swapaxes(-1, -2)
    solution = stack_solution(arrays, single)
    return complex_solution(solution, -1 - several) if is_complex else solution


def invert_stack(matrices: Array, rcond: float | None) -> Array:
    """The pseudoinverse solves for the identity. For tall members P (A P)' is less work."""
    *stack, rows, columns = matrices.shape
    if matrices.dtype.kind == "c":
        halves = invert_stack(real_form(matrices), rcond)[..., :rows]
        return np.ascontiguousarray(complex_unknowns(halves, -2))
    by_identity = rows <= 4 * columns or rows <= 16
    b = np.eye(rows) if by_identity else np.empty((rows, 0))
    right = _data("b", np.expand_dims(b, tuple(range(len(stack)))))
    fits = arrange(_data("A", matrices), right, None, "raise").open(False, -1, 0.0, "raise", None)
    arrays = fits.lstsq(False, "auto", rcond, not by_identity)
    if by_identity:
        return arrays["x"].copy()
    root = arrays["root"]  # P'
    if "exponents" in arrays:
        root = np.ldexp(root, arrays["exponents"][..., None, :columns])
    return root.swapaxes(-1, -2) @ (root @ matrices.swapaxes(-1, -2))
