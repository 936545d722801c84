"""`lstsq`, `factor` and `pinv`."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fastlsq._data.frames import is_dask
from fastlsq._data.intake import Missing, is_sparse
from fastlsq._linalg.factorization import Factorization, factor_copy
from fastlsq._linalg.solve import invert, solve_dense
from fastlsq._linalg.stacks import stack_solution
from fastlsq._native.dense.dense_bindings import lstsq as lstsq_one
from fastlsq._native.dense.solution import Solution
from fastlsq._native.many.many_bindings import lstsq_stack
from fastlsq._native.runtime.errors import BadValueError
from fastlsq._native.runtime.gate import admits_solve, admits_stack
from fastlsq._native.runtime.spec import specify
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
    spec = specify(
        ridge=ridge, missing=missing, workers=workers, weights=weights, method=method, rcond=rcond
    )
    try:
        if admits_solve(A, b, weights, spec):
            return lstsq_one(A, b, weights, spec)
        if admits_stack(A, b, spec):
            return stack_solution(
                lstsq_stack(A, b, spec), single=A.dtype.char == b.dtype.char == "f"
            )
    except BadValueError:
        pass  # the general path names it
    if is_sparse(A):
        from fastlsq._sparse.problem import lstsq_sparse  # which imports scipy.sparse

        return lstsq_sparse(A, b, weights, spec)
    if is_dask(A) or is_dask(b) or is_dask(weights):
        return lstsq_dask(A, b, weights, spec)
    return solve_dense(A, b, weights, spec)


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
    return factor_copy(A, weights, specify(ridge=ridge, weights=weights, method=method))


def pinv(A: Any, *, rcond: float | None = None) -> NDArray[np.inexact[Any]]:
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
    return invert(A, specify(rcond=rcond))
