"""Triangular solves and pivoted QR for matrices that fit in cache.

At these sizes OpenBLAS spends longer waking and joining its threads than on the arithmetic.
"""

from libc.math cimport copysign, sqrt

from fastlsq._native.runtime.kernels.products cimport inner_product
from fastlsq._native.runtime.kernels.vec cimport (
    LANES, MAX_LANES, load, load_doubles, splat, store, store_doubles, total, transpose, vec,
)

cdef enum:
    # A step of substitution updates ROWS x VECTORS sums, which every instruction set can hold.
    ROWS = 4
    VECTORS = 2

# A square below this is near underflow. Its root is below any pivot that callers accept.
cdef double UNDERFLOWING_SQUARE = 1e-304

cdef struct Walk:
    # A triangle and its unknowns, seen in the order of elimination, in which it is lower.
    const double* corner
    Py_ssize_t down
    Py_ssize_t across
    const double* inverse_pivot
    vec* unknowns
    Py_ssize_t direction


cdef inline void _substitute_rows(const Walk* walk, Py_ssize_t first, int count) noexcept nogil:
    cdef vec[ROWS * VECTORS] sums
    cdef const double* row = walk.corner + first * walk.down
    cdef Py_ssize_t k, step = walk.direction * VECTORS
    cdef vec* x = walk.unknowns
    cdef int i, v
    for i in range(count):
        for v in range(VECTORS):
            sums[i * VECTORS + v] = x[(first + i) * step + v]
    for k in range(first):
        for i in range(count):
            for v in range(VECTORS):
                sums[i * VECTORS + v] -= x[k * step + v] * row[i * walk.down + k * walk.across]
    for i in range(count):
        for v in range(VECTORS):
            for k in range(i):
                sums[i * VECTORS + v] -= (sums[k * VECTORS + v]
                                          * row[i * walk.down + (first + k) * walk.across])
            sums[i * VECTORS + v] *= walk.inverse_pivot[(first + i) * walk.direction]
            x[(first + i) * step + v] = sums[i * VECTORS + v]


cdef inline void _exchange(double* x, Py_ssize_t n, Py_ssize_t count, Py_ssize_t ld, vec* rows,
                           bint to_lanes) noexcept nogil:
    """Move up to LANES columns of x to the lanes of every VECTORS-th of `rows`, or back."""
    cdef vec[MAX_LANES] square
    cdef Py_ssize_t top
    cdef int i, height
    for top from 0 <= top < n by LANES:
        height = min(n - top, LANES)
        for i in range(LANES):
            square[i] = (rows[(top + i) * VECTORS] if not to_lanes
                         else load_doubles(x + i * ld + top, height) if i < count else splat(0))
        transpose(square)
        for i in range(LANES):
            if to_lanes:
                rows[(top + i) * VECTORS] = square[i]
            elif i < count:
                store_doubles(x + i * ld + top, square[i], height)


cdef void substitute_columns(const double* triangle, Py_ssize_t n, Py_ssize_t ld,
                             const double* inverse_pivot, bint transposed, double* x,
                             Py_ssize_t count, Py_ssize_t x_ld) noexcept nogil:
    """x = inverse(R) x, or inverse(R') x, with a column of x in each lane."""
    cdef vec[SUBSTITUTION_ORDER * VECTORS] rows
    cdef Py_ssize_t first, i, start = 0 if transposed else n - 1
    cdef Walk walk
    walk.corner, walk.inverse_pivot = triangle + start * (ld + 1), inverse_pivot + start
    walk.unknowns = &rows[start * VECTORS]
    walk.down, walk.across = ld if transposed else -1, 1 if transposed else -ld
    walk.direction = 1 if transposed else -1
    for first from 0 <= first < count by VECTORS * LANES:
        for i in range(VECTORS):
            _exchange(x + (first + i * LANES) * x_ld, n, count - first - i * LANES, x_ld, rows + i,
                      True)
        for i from 0 <= i < n - ROWS + 1 by ROWS:
            _substitute_rows(&walk, i, ROWS)
        for i in range(n // ROWS * ROWS, n):
            _substitute_rows(&walk, i, 1)
        for i in range(VECTORS):
            _exchange(x + (first + i * LANES) * x_ld, n, count - first - i * LANES, x_ld, rows + i,
                      False)


cdef inline void _reflect(const double* below, Py_ssize_t rows, double gain, double* columns,
                          Py_ssize_t ld, int count, double* squares) noexcept nogil:
    """Apply I - gain v v', for v = [1, below]. `squares` gets what is left under the top row."""
    cdef vec[ROWS] sums
    cdef double[ROWS] factors
    cdef Py_ssize_t row, whole = rows // LANES * LANES
    cdef vec value, tail = load_doubles(below + whole, rows - whole)
    cdef double* under = columns + 1
    cdef int j
    for j in range(count):
        sums[j] = tail * load_doubles(under + j * ld + whole, rows - whole)
    for row from 0 <= row < whole by LANES:
        for j in range(count):
            sums[j] += load(below + row) * load(under + j * ld + row)
    for j in range(count):
        factors[j] = gain * (columns[j * ld] + total(sums[j]))
        columns[j * ld] -= factors[j]
        value = load_doubles(under + j * ld + whole, rows - whole) - tail * factors[j]
        store_doubles(under + j * ld + whole, value, rows - whole)
        sums[j] = value * value
    for row from 0 <= row < whole by LANES:
        for j in range(count):
            value = load(under + j * ld + row) - load(below + row) * factors[j]
            store(under + j * ld + row, value)
            sums[j] += value * value
    if squares != NULL:
        for j in range(count):
            squares[j] = total(sums[j])


cdef void _reflect_columns(const double* below, Py_ssize_t rows, double gain, double* columns,
                           Py_ssize_t ld, Py_ssize_t count, double* squares) noexcept nogil:
    cdef Py_ssize_t j
    for j from 0 <= j < count - ROWS + 1 by ROWS:
        _reflect(below, rows, gain, columns + j * ld, ld, ROWS, squares + j if squares else NULL)
    for j in range(count // ROWS * ROWS, count):
        _reflect(below, rows, gain, columns + j * ld, ld, 1, squares + j if squares else NULL)


cdef void reflect_with_pivots(double* a, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t ld,
                              double* b, Py_ssize_t count, Py_ssize_t b_ld, Py_ssize_t* order,
                              double* squares) noexcept nogil:
    """Householder QR that takes the longest remaining column first. Only R's upper part is set.

    Each update sums the new squares as it goes, so there is no downdating to lose accuracy.
    """
    cdef Py_ssize_t i, j, k, longest
    cdef double* column
    cdef double pivot, scale, gain
    for j in range(columns):
        order[j], squares[j] = j, inner_product(a + j * ld, a + j * ld, rows)
    for k in range(rows):
        longest = k
        for j in range(k + 1, columns):
            if squares[j] > squares[longest]:
                longest = j
        if not squares[longest] > UNDERFLOWING_SQUARE:
            return
        if longest != k:
            for i in range(rows):
                a[k * ld + i], a[longest * ld + i] = a[longest * ld + i], a[k * ld + i]
        order[k], order[longest] = order[longest], order[k]
        if k == rows - 1:
            return
        column = a + k * ld + k
        pivot = -copysign(sqrt(squares[longest]), column[0])
        scale, gain = 1 / (column[0] - pivot), (pivot - column[0]) / pivot
        column[0] = pivot
        for i in range(1, rows - k):
            column[i] *= scale
        _reflect_columns(column + 1, rows - k - 1, gain, column + ld, ld, columns - k - 1,
                         squares + k + 1)
        _reflect_columns(column + 1, rows - k - 1, gain, b + k, b_ld, count, NULL)
