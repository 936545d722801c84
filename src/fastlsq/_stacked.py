"""`lstsq` and `pinv` over the leading axes of a stack."""

import numpy as np

from fastlsq._errors import to_single
from fastlsq._intake import Data
from fastlsq._numbers import Array
from fastlsq._problems import arrange
from fastlsq._solution import Solution
from fastlsq._stored import freeze

_METHODS = np.array(["cholesky", "qr", "svd"])  # by the kernels' codes


def real_form(matrix: Array) -> Array:
    """The real matrix that acts on [Re x, Im x] as a complex one acts on x."""
    real, imaginary = matrix.real, matrix.imag
    *stack, m, n = matrix.shape
    out = np.empty((*stack, 2 * m, 2 * n), real.dtype)
    out[..., :m, :n] = out[..., m:, n:] = real
    out[..., m:, :n], out[..., :m, n:] = imaginary, -imaginary
    return out


def _data(name: str, values: Array) -> Data:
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
    single, is_complex = design.is_single and targets.is_single, False
    if design.is_complex or targets.is_complex:
        is_complex, b = True, targets.array()
        if missing == "drop":  # a gap drops both halves
            b = np.where(np.isfinite(b), b, complex(np.nan, np.nan))
        design = _data("A", real_form(design.array()))
        targets = _data("b", np.concatenate([b.real, b.imag], axis=-1 - several))
        if weights is not None:
            axis = -2 if several and weights.ndim == targets.ndim else -1
            weights = _data("weights", np.concatenate([weights.array()] * 2, axis=axis))
    problems = arrange(design, targets, weights, missing)
    fits = problems.open(False, -1, ridge, missing, workers)
    arrays = fits.lstsq(problems.one_target, method, rcond, False)
    if several and problems.one_target:  # the right-hand sides became the stack's last axis
        arrays["x"] = arrays["x"].swapaxes(-1, -2)
    if is_complex:
        x, n = arrays["x"], design.shape[-1] // 2
        real, imaginary = (x[..., :n, :], x[..., n:, :]) if several else (x[..., :n], x[..., n:])
        arrays |= freeze({"x": real + 1j * imaginary, "rank": (arrays["rank"] + 1) // 2})
    return stack_solution(arrays, single)


def invert_stack(matrices: Array, rcond: float | None) -> Array:
    """The pseudoinverse solves for the identity. For tall members P (A P)' is less work."""
    *stack, rows, columns = matrices.shape
    if matrices.dtype.kind == "c":
        halves = invert_stack(real_form(matrices), rcond)[..., :rows]
        return np.ascontiguousarray(halves[..., :columns, :] + 1j * halves[..., columns:, :])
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
