"""`lstsq`, `factor` and `pinv`."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from fastlsq._complex import complex_solution, real_form, real_targets, real_weights, whole_gaps
from fastlsq._entry import dense
from fastlsq._entry.call import check_options
from fastlsq._entry.many import stack_if_ready
from fastlsq._errors import BadValueError, check_range, to_single
from fastlsq._faults import explain_bad_value
from fastlsq._frames import is_dask
from fastlsq._intake import (
    Data,
    Missing,
    check_axes,
    check_rows,
    is_sparse,
    take,
    take_row_weights,
    take_weights,
)
from fastlsq._numbers import Array
from fastlsq._problems import arrange
from fastlsq._solution import Solution
from fastlsq._stacked import invert_stack, solve_stack, stack_solution
from fastlsq._stored import check_format, freeze
from fastlsq._streaming.dask import lstsq_dask

Method = Literal["auto", "cholesky", "qr", "svd", "sketch", "sketch_only", "augmented", "iterative"]


def lstsq(
    A: Any,
    b: Any,
    *,
    weights: Any = None,
    ridge: float = 0.0,
    method: Method = "auto",
    rcond: float | None = None,
    missing: Missing = "raise",
    workers: int | None = None,
) -> Solution:
    """Minimise ``sum(weights * |A @ x - b|**2) + ridge * |x|**2``.

    A deficient or wide problem gets the solution of minimum norm.

    Parameters
    ----------
    A : (m, n) or (..., m, n) array_like, data frame, sparse matrix or Dask array
        Real or complex. It is read in place and never changed. Leading axes make a stack.
    b : (..., m) or (..., m, k) array_like
        One right-hand side, or one in each column. A stack may share a vector.
    weights : (..., m) array_like, optional
        Multiply the squared residuals. Zero removes a row.
    ridge : float
        The penalty on the squared norm of `x`.
    method : str
        "auto" takes the cheapest route that is accurate. For a dense matrix the others are
        "cholesky", "qr", "svd", "sketch" and the approximate "sketch_only". For a sparse one they
        are "cholesky", "augmented", "iterative" and "sketch".
    rcond : float, optional
        As in NumPy: singular values of the unscaled `A` below this share of the largest count as
        zero. By default rank is judged on scaled columns, so that it does not depend on units.
    missing : {"raise", "drop"}
        What to do about rows with NaN, infinity or a null.
    workers : int, optional
        The most threads to use. By default, the cores that the process is allowed.

    Returns
    -------
    Solution

    Raises
    ------
    numpy.linalg.LinAlgError
        If a named method cannot solve the problem accurately.

    Examples
    --------
    >>> fl.lstsq([[1, 0], [1, 1], [1, 2]], [1, 3, 5]).x
    array([1., 2.])
    """
    try:
        solution = dense.lstsq_if_ready(A, b, weights, ridge, method, rcond, missing, workers)
        if solution is not None:
            return solution
        arrays = stack_if_ready(A, b, weights, ridge, method, rcond, missing, workers)
        if arrays is not None:
            return stack_solution(arrays, A.dtype.char == b.dtype.char == "f")
    except BadValueError:
        pass  # the general path names it
    if is_sparse(A):
        from fastlsq._sparse.dense import whole
        from fastlsq._sparse.problem import lstsq_sparse  # which imports scipy.sparse

        solution = lstsq_sparse(A, b, weights, ridge, method, rcond, missing, workers)
        if solution is not None:
            return solution
        A = whole(A)
    if is_dask(A) or is_dask(b) or is_dask(weights):
        check_options(missing, workers, ridge)
        return lstsq_dask(A, b, weights, ridge, method, rcond, missing, workers)
    design, targets = _take_design(A), take(b, "b", complex_ok=True)
    row_weights = take_weights(weights)
    problems = arrange(design, targets, row_weights, missing)
    try:
        if problems.strides is not None:
            return solve_stack(design, targets, row_weights, ridge, method, rcond, missing, workers)
        if design.is_complex and method in ("sketch", "sketch_only"):  # it reads real rows only
            real_problem = (
                real_form(design.array()), real_targets(targets.array()),
                real_weights(problems.weights), ridge, method, rcond, missing, workers,
            )  # fmt: skip
            return complex_solution(dense.lstsq(*real_problem, *_result_form(design, targets)))
        real = dense.lstsq(
            readable_design(design),
            readable_targets(design.is_complex, targets, missing == "drop"),
            *(problems.weights, ridge, method, rcond, missing, workers),
            *_result_form(design, targets),
        )
    except BadValueError:
        raise explain_bad_value(
            design, targets, row_weights, missing=missing, stack_axes=design.ndim - 2
        ) from None
    return _joined(real, targets)


def _take_design(A: Any) -> Data:
    design = take(A, "A", times=True, complex_ok=True)
    if design.ndim < 2:
        hint = "; for one column, pass A[:, None]" if design.ndim == 1 else ""
        raise ValueError(f"A must be a matrix; got shape {design.shape}{hint}")
    return design


def _take_targets(b: Any, design: Data) -> Data:
    targets = take(b, "b", complex_ok=True)
    check_axes(targets)
    check_rows(design.shape[0], design, targets)
    return targets


def readable_targets(design_is_complex: bool, targets: Data, drop: bool = False) -> Any:
    """The right-hand sides in the form that the solver takes."""
    if not (design_is_complex or targets.is_complex):
        return targets.values
    values = targets.array()
    values = values.astype(np.promote_types(values.dtype, "F"), copy=False)
    return whole_gaps(values) if drop else values


def readable_design(design: Data) -> Any:
    return design.array() if design.is_complex else design.values


def _joined(real: Solution, targets: Data) -> Solution:
    """For a real design, the halves of complex targets were solved side by side."""
    if real.x.dtype.kind == "c" or not targets.is_complex:
        return real
    k = real.x.shape[1] // 2
    x, rss = real.x[:, :k] + 1j * real.x[:, k:], real.rss[:k] + real.rss[k:]
    if targets.ndim == 1:
        x, rss = x[:, 0], float(rss[0])
    return Solution(freeze(x), freeze(rss), real.rank, real.cond, real.method)


def _result_form(design: Data, targets: Data) -> tuple[bool, bool]:
    """Whether the real solver has one right-hand side, and whether x is single precision."""
    one_target = targets.ndim == 1 and (design.is_complex or not targets.is_complex)
    return one_target, design.is_single and targets.is_single


class Factorization:
    """A factored matrix, for right-hand sides that arrive later. Made by `factor`.

    It keeps its own copy of the matrix, and may be used from several threads.

    Attributes
    ----------
    shape : tuple of int
    rank : int
    cond : float
    method : str
        As in `Solution`.
    """

    __slots__ = ("_design", "_factored", "_recipe", "_row_roots")

    def __init__(self, design: Data, weights: Array | None, ridge: float, method: str) -> None:
        self._design = design
        self._recipe: dict[str, Any] = {
            "A": design.values,
            "weights": weights,
            "ridge": ridge,
            "method": method,
        }
        self._row_roots = None
        rows, columns = design.shape
        check_options("raise", None, ridge)
        if rows < columns and ridge > 0:
            # Ridge is the shortest (x, r / sqrt(ridge)) with A x + r = b, whose factor is small.
            self._row_roots = np.ones(rows) if weights is None else np.sqrt(weights, dtype=float)
            weighted = design.array() * self._row_roots[:, None]
            design = take(
                np.hstack([weighted, np.sqrt(ridge) * np.eye(rows)]), "A", complex_ok=True
            )
            weights, ridge = None, 0.0
        self._factored = dense.Factored(
            readable_design(design),
            weights,
            ridge,
            method,
            None,
            False,
            self._row_roots is not None,
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self._design.shape

    @property
    def rank(self) -> int:
        return self._factored.summary[0] if self._row_roots is None else self.shape[1]

    @property
    def cond(self) -> float:
        return self._factored.summary[1]

    @property
    def method(self) -> str:
        return self._factored.summary[2]

    def solve(self, b: Any) -> Solution:
        """Solve for `b`, ``(m,)`` or ``(m, k)``, as accurately as `lstsq` would."""
        try:
            solution = self._factored.solve_if_ready(b) if self._row_roots is None else None
            if solution is not None:
                return solution
        except BadValueError:
            pass  # the general path names it
        given = targets = _take_targets(b, self._design)
        is_complex, form = self._design.is_complex, _result_form(self._design, targets)
        if self._row_roots is not None:
            with np.errstate(invalid="ignore"):
                targets = Data("b", (given.array().T * self._row_roots).T, given.shape)
        try:
            real = self._factored.solve(readable_targets(is_complex, targets), *form)
        except BadValueError:
            raise explain_bad_value(given, missing=None) from None
        solution = _joined(real, targets)
        if self._row_roots is None:
            return solution
        x, scaled_residuals = np.split(solution.x, [self.shape[1]])
        with np.errstate(under="ignore"):
            residuals = np.abs(scaled_residuals).astype(float) * np.sqrt(self._recipe["ridge"])
            rss = np.sum(residuals**2, axis=0)
        return replace(solution, x=x, rss=freeze(rss), rank=self.rank)

    def __repr__(self) -> str:
        return (
            f"Factorization(shape={self.shape}, rank={self.rank}, cond={self.cond:.3g}, "
            f"method={self.method!r})"
        )

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        return 1, {**self._recipe, "shape": self.shape, "index": self._design.index}

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        check_format(self, state[0], 1)
        stored = state[1]
        design = Data("A", stored["A"], stored["shape"], index=stored["index"])
        Factorization.__init__(self, design, stored["weights"], stored["ridge"], stored["method"])


def factor(
    A: Any, *, weights: Any = None, ridge: float = 0.0, method: Method = "auto"
) -> Factorization:
    """Factor `A` once, for right-hand sides that arrive later.

    Parameters
    ----------
    A, weights, ridge, method
        As in `lstsq`.

    Returns
    -------
    Factorization

    Examples
    --------
    >>> fl.factor([[1, 0], [1, 1], [1, 2]]).solve([1, 3, 5]).x
    array([1., 2.])
    """
    design = _take_design(A)
    if design.ndim > 2:
        raise ValueError(f"factor takes one matrix, not a stack; got shape {design.shape}")
    row_weights = take_row_weights(weights, design)
    copies = [np.array(part, order="F") for part in design.parts]
    own = replace(design, values=copies if isinstance(design.values, list) else copies[0])
    own_weights = None if row_weights is None else row_weights.array().copy()
    try:
        with np.errstate(all="ignore"):
            return Factorization(own, own_weights, ridge, method)
    except BadValueError:
        raise explain_bad_value(design, row_weights, missing=None) from None


def pinv(A: Any, *, rcond: float | None = None) -> Array:
    """The Moore-Penrose pseudoinverse, at the rank that `lstsq` would find.

    Parameters
    ----------
    A : (..., m, n) array_like
    rcond : float, optional
        As in `lstsq`.

    Returns
    -------
    (..., n, m) ndarray

    Examples
    --------
    >>> fl.pinv([[1, 2], [1, 2]])
    array([[0.1, 0.1],
           [0.2, 0.2]])
    """
    design = _take_design(A)
    matrix, dtype = readable_design(design), complex if design.is_complex else float
    rows, columns = design.shape[-2:]
    try:
        if design.ndim > 2:
            inverse = invert_stack(matrix, rcond)
        elif rows < columns:
            options = None, 0.0, "auto", rcond, "raise", None, False, False
            inverse = dense.lstsq(matrix, np.eye(rows, dtype=dtype), *options).x
            inverse.setflags(write=True)
        else:
            inverse = np.empty((columns, rows), dtype)  # first, as it may not fit
            dense.Factored(matrix, None, 0.0, "auto", rcond, True).invert(inverse)
    except BadValueError:
        raise explain_bad_value(design, missing=None, stack_axes=design.ndim - 2) from None
    if design.ndim > 2 or rows >= columns:  # a solve checks its own
        parts = inverse.view(float)
        check_range([parts.min(initial=0), parts.max(initial=0)], "the pseudoinverse's entries")
    return to_single(inverse) if design.is_single else inverse
