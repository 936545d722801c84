"""The factor of a reduced problem, with the estimates that say how far to trust it.

Whatever the route, the factor applies a root P of the inverse Gram matrix: a solution, or a
correction to one, is P (P' A'r).
"""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memset

from fastlsq._native.runtime.arena cimport take
from fastlsq._native.runtime.kernels.products cimport subtract_inner_products
from fastlsq._native.runtime.kernels.small cimport (
    ROUNDING, back_substitute, cholesky, dot, forward_substitute, invert, row_squares, scale_gram,
    squared_norm,
)
from fastlsq._native.runtime.kernels.table cimport BLOCK
from fastlsq._native.runtime.lapack cimport (
    at, cholesky_upper, copy, invert_upper, multiply, solve_upper, view,
)
from fastlsq._native.runtime.status cimport CHOLESKY, NO_MEMORY, OK, QR

cdef extern from *:
    """
    #ifndef PANEL_ORDER
    #define PANEL_ORDER 1200
    #endif
    """
    # Up to here, panels on our own kernel. LAPACK wakes BLAS's threads, which then spin for 0.1 s
    # and take half the speed from our next pass. `make compare-lapack` measures it.
    const Py_ssize_t PANEL_ORDER

cdef enum:
    SMALL_ORDER = 16  # up to here, plain loops
    PANEL = 8
    FEW_TARGETS = 4


cdef Status new_factor(Factor* factor, Py_ssize_t n, Arena* arena) noexcept nogil:
    factor.inverse_length = take(arena, 6 * n)
    if arena.failed:
        return NO_MEMORY
    factor.inverse_pivot = factor.inverse_length + n
    factor.variance = factor.inverse_pivot + n
    factor.scratch = factor.variance + n
    factor.identified = factor.root.data = NULL
    return OK


cdef double estimate_squared_norm(Matrix matrix, bint upper, double* scratch) noexcept nogil:
    if row_squares(matrix.data, matrix.rows, matrix.columns, matrix.ld, upper, scratch) == 0:
        return 1
    return squared_norm(matrix.data, matrix.rows, matrix.columns, matrix.ld, upper, scratch,
                        scratch + matrix.rows)


cdef void measure_root(Factor* factor) noexcept nogil:
    factor.inflation = estimate_squared_norm(factor.root, factor.triangular, factor.scratch)
    factor.trace = 0
    cdef Py_ssize_t j
    for j in range(factor.root.rows):
        factor.variance[j] = factor.scratch[j]
        factor.trace += factor.scratch[j]
    if not factor.trace < INFINITY:
        factor.trace = factor.inflation = INFINITY


cdef inline void _subtract_panel(Matrix triangle, Py_ssize_t first, Py_ssize_t top,
                                 double* columns, Py_ssize_t count) noexcept nogil:
    """From the panel's rows of `columns`, take out the rows from `first` to the panel's `top`."""
    subtract_inner_products(at(triangle, first, top), min(triangle.rows - top, PANEL),
                            columns + first, count, top - first, triangle.ld, columns + top)


cdef void _cholesky_by_panels(Matrix gram, double* inverse_pivot) noexcept nogil:
    cdef Py_ssize_t top, j, n = gram.rows
    for top from 0 <= top < n by PANEL:
        for j from top <= j < n by BLOCK:
            _subtract_panel(gram, 0, top, at(gram, 0, j), min(n - j, BLOCK))
        cholesky(at(gram, top, top), min(n - top, PANEL), gram.ld, inverse_pivot + top)
        for j in range(top + PANEL, n):
            forward_substitute(at(gram, top, top), PANEL, gram.ld, inverse_pivot + top,
                               at(gram, top, j))


cdef void _invert_by_panels(Matrix triangle, const double* inverse_pivot,
                            Matrix root) noexcept nogil:
    """Solve R' X = I, whose sums run down the columns, and transpose."""
    cdef Py_ssize_t top, i, j, n = triangle.rows
    memset(root.data, 0, root.ld * n * sizeof(double))
    for top from 0 <= top < n by PANEL:
        for j from 0 <= j < top by BLOCK:
            _subtract_panel(triangle, j // PANEL * PANEL, top, at(root, 0, j), BLOCK)
        for j in range(min(top + PANEL, n)):
            if j >= top:
                at(root, j, j)[0] = 1
            forward_substitute(at(triangle, top, top), min(n - top, PANEL), triangle.ld,
                               inverse_pivot + top, at(root, top, j))
    for top from 0 <= top < n by PANEL:
        for j in range(top, n):
            for i in range(top, min(top + PANEL, j)):
                at(root, i, j)[0] = at(root, j, i)[0]


cdef Status _invert(Factor* factor, Matrix triangle, bint regular, Arena* arena) noexcept nogil:
    cdef Py_ssize_t j, n = triangle.rows
    factor.triangular = True
    factor.identified = NULL
    factor.triangle = triangle
    factor.trace = factor.inflation = factor.cond = INFINITY
    for j in range(n):
        regular &= 0 < factor.inverse_pivot[j] * factor.inverse_pivot[j] < INFINITY
    if not regular:
        return OK
    cdef Py_ssize_t ld = n if n <= SMALL_ORDER else triangle.ld
    factor.root = view(take(arena, ld * n), n, n, ld)
    if arena.failed:
        return NO_MEMORY
    if n <= SMALL_ORDER:
        invert(triangle.data, n, triangle.ld, factor.inverse_pivot, factor.root.data)
    elif n <= PANEL_ORDER:
        _invert_by_panels(triangle, factor.inverse_pivot, factor.root)
    else:
        copy(triangle, factor.root)
        invert_upper(factor.root)
    measure_root(factor)
    factor.cond = sqrt(factor.inflation * estimate_squared_norm(triangle, True, factor.scratch))
    return OK


cdef Status factor_gram(Factor* factor, Matrix gram, Arena* arena) noexcept nogil:
    """Cholesky, in place, of a matrix padded like a tile. Success proves nothing: see the trace."""
    cdef Py_ssize_t j, n = gram.rows
    cdef bint regular = True
    scale_gram(gram.data, n, gram.ld, factor.inverse_length)
    if n <= SMALL_ORDER:
        cholesky(gram.data, n, gram.ld, factor.inverse_pivot)
    elif n <= PANEL_ORDER:
        _cholesky_by_panels(gram, factor.inverse_pivot)
    else:
        for j in range(n):
            regular &= factor.inverse_length[j] < INFINITY
        regular = regular and cholesky_upper(gram)
        for j in range(n):
            factor.inverse_pivot[j] = 1 / at(gram, j, j)[0]
    cdef Status status = _invert(factor, gram, regular, arena)
    factor.method = CHOLESKY
    factor.contraction = ROUNDING * max(factor.trace, factor.cond * factor.cond)
    return status


cdef void scale_columns(Factor* factor, Matrix matrix) noexcept nogil:
    """Scale each column to length 1. A zero column stays as it is."""
    cdef Py_ssize_t i, j
    cdef double square
    for j in range(matrix.columns):
        square = dot(at(matrix, 0, j), at(matrix, 0, j), matrix.rows)
        factor.inverse_length[j] = 1 / sqrt(square) if square > 0 else 1
        for i in range(matrix.rows):
            at(matrix, i, j)[0] *= factor.inverse_length[j]


cdef Status factor_triangle(Factor* factor, Matrix triangle, Arena* arena) noexcept nogil:
    """Take the R of a QR factorisation, which is scaled in place."""
    cdef Py_ssize_t j
    scale_columns(factor, triangle)
    for j in range(triangle.rows):
        factor.inverse_pivot[j] = 1 / at(triangle, j, j)[0]
    cdef Status status = _invert(factor, triangle, True, arena)
    factor.method = QR
    factor.contraction = ROUNDING * max(sqrt(factor.trace), factor.cond)
    return status


cdef inline void _substitute(const Factor* factor, char op, Matrix x) noexcept nogil:
    cdef Matrix r = factor.triangle
    cdef Py_ssize_t t
    if x.columns > FEW_TARGETS:
        solve_upper(op, r, x)
        return
    for t in range(x.columns):
        if op == b"T":
            forward_substitute(r.data, r.rows, r.ld, factor.inverse_pivot, at(x, 0, t))
        else:
            back_substitute(r.data, r.rows, r.ld, factor.inverse_pivot, at(x, 0, t))


cdef void project(const Factor* factor, Matrix gradient, Matrix out) noexcept nogil:
    """out = P' gradient, rank x k. The gradient A'r is unscaled, and is destroyed."""
    cdef Matrix scaled = out if factor.triangular else gradient
    cdef Py_ssize_t j, t
    for t in range(gradient.columns):
        for j in range(gradient.rows):
            at(scaled, j, t)[0] = at(gradient, j, t)[0] * factor.inverse_length[j]
    if factor.triangular:
        _substitute(factor, b"T", out)
    else:
        multiply(1, factor.root, b"T", gradient, b"N", 0, out)


cdef void expand(const Factor* factor, Matrix projected, Matrix out) noexcept nogil:
    """out = P projected, n x k, in scaled unknowns."""
    if factor.triangular:
        copy(projected, out)
        _substitute(factor, b"N", out)
    else:
        multiply(1, factor.root, b"N", projected, b"N", 0, out)
