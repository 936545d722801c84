"""The one fast gate: which calls may skip the intake, and go straight to their binding.

It only says yes or no. An admitted call runs the binding that the general path would, on the same
arrays, so it gives the same bits. It is admitted only if every option that it uses is on a list
here, so a new option takes the general path until someone adds it.
"""

cimport numpy as cnp
from libc.math cimport fabs

from fastlsq._native.runtime.call cimport array_block, is_complex, is_readable
from fastlsq._native.runtime.kernels.table cimport INT64, Block, element
from fastlsq._native.runtime.spec cimport (
    COVARIANCE, DROP, INTERCEPT, METHOD, POLYNOMIAL, RCOND, RIDGE, WEIGHTS, WORKERS, Spec,
)

cnp.import_array()

cdef enum:
    ONE_TARGET = RIDGE | RCOND | WORKERS | WEIGHTS | METHOD | DROP
    SEVERAL_TARGETS = RIDGE | RCOND | WORKERS | WEIGHTS | METHOD  # each would have its own gaps
    COMPLEX = RIDGE | RCOND | WORKERS | WEIGHTS  # a gap drops two rows; a sketch reads real ones
    STACK = RIDGE | RCOND | WORKERS | METHOD
    REGRESSION = RIDGE | WORKERS | WEIGHTS | DROP | INTERCEPT | POLYNOMIAL | COVARIANCE


cdef inline bint _allows(int allowed, Spec spec) noexcept:
    return spec.options & ~allowed == 0


cdef inline bint _has_axes(object array, int least, int most) noexcept:
    return is_readable(array) and least <= cnp.PyArray_NDIM(array) <= most


cdef inline bint _share_rows(object X, object y, object weights) noexcept:
    cdef Py_ssize_t rows = cnp.PyArray_DIM(X, 0)
    return cnp.PyArray_DIM(y, 0) == rows and (weights is None or (
        _has_axes(weights, 1, 1) and not is_complex(weights)
        and cnp.PyArray_DIM(weights, 0) == rows))


cdef bint _may_be_rounded(object array, Spec spec) noexcept:
    """Whether it may hold integers whose differences float64 would lose.

    If every row counts, one small value in a column shows that its spread dwarfs any rounding.
    """
    cdef Block block = array_block(array, 0)
    cdef Py_ssize_t j
    if block.dtype != INT64:
        return False
    for j in range(block.columns):
        if not fabs(element(block.data + j * block.column_stride, INT64)) < 2.0 ** 52:
            return True
    return spec.options & (WEIGHTS | DROP)


def admits_solve(A, b, weights, Spec spec not None):
    """One matrix, with one right-hand side or several."""
    if not (_has_axes(A, 2, 2) and _has_axes(b, 1, 2) and is_complex(A) == is_complex(b)
            and _share_rows(A, b, weights)):
        return False
    return _allows(COMPLEX if is_complex(A) else ONE_TARGET if cnp.PyArray_NDIM(b) == 1
                   else SEVERAL_TARGETS, spec)


def admits_stack(A, b, Spec spec not None):
    """Real problems along one axis, each with its own right-hand sides."""
    return (_allows(STACK, spec) and _has_axes(A, 3, 3) and _has_axes(b, 2, 3)
            and not (is_complex(A) or is_complex(b))
            and 0 < cnp.PyArray_DIM(A, 0) == cnp.PyArray_DIM(b, 0)
            and cnp.PyArray_DIM(A, 1) == cnp.PyArray_DIM(b, 1))


def admits_regression(X, y, weights, Spec spec not None):
    """One fit with an intercept, to one target."""
    return (_allows(REGRESSION, spec) and spec.intercept
            and _has_axes(X, 1, 2 if spec.degree is None else 1) and _has_axes(y, 1, 1)
            and not (is_complex(X) or is_complex(y)) and _share_rows(X, y, weights)
            and cnp.PyArray_DIM(X, 0) > 0
            and not (_may_be_rounded(X, spec) or _may_be_rounded(y, spec)))
