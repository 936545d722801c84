# The small solve and its guard, written once on `vec`.
#
# The dense ladder runs this with one lane. Stacks, windows and local fits run it with a different
# problem in each lane, so nothing here branches on the data: a failed pivot turns into NaN, and
# NaN fails every test of the guard.
#
# Matrices are column-major and upper triangular. Columns are scaled to unit length, so
# H = inverse(R'R) = P P' is free of units, and H[j, j] is the variance inflation of column j.

from fastlsq._native.runtime.kernels.vec cimport splat, vec, vmax, vsqrt, where_less

cdef extern from *:
    # Error of one entry of a scaled Gram matrix or triangle: four unit roundoffs, as the sums are
    # pairwise. The accuracy sweep in the tests checks the estimates that are built on it.
    const double ROUNDING "4.44e-16"
    # The relative error that the accuracy promise always allows.
    const double PROMISED_ERROR "1e-13"
    # Up to this norm of H, normal equations are within a factor sqrt(9) of QR's error.
    const double HARMLESS_INFLATION "9.0"
    # Refinement from a Gram matrix gains -log10(ROUNDING trace(H)) digits a pass: at least three.
    const double REFINABLE_INFLATION "1e12"
    # Beyond this trace (condition 1e12) refinement is slow, and uneven weights may be the cause.
    const double STIFF_INFLATION "1e24"
    # The relative error allowed in a residual sum that is taken from the Gram matrix.
    const double RSS_ERROR "1e-10"
    # A covariance from the Gram matrix has error ROUNDING |H|; this keeps ten digits.
    const double COVARIANCE_INFLATION "2e5"
    # Squared column lengths in this range leave room for every product that is formed from them.
    const double SMALLEST_SQUARE "1e-120"
    const double LARGEST_SQUARE "1e120"


cdef inline void scale_gram(vec* gram, Py_ssize_t n, Py_ssize_t ld,
                            vec* inverse_length) noexcept nogil:
    """Scale a Gram matrix to a unit diagonal."""
    cdef Py_ssize_t i, j
    for j in range(n):
        inverse_length[j] = splat(1) / vsqrt(gram[j * ld + j])
    for j in range(n):
        for i in range(j + 1):
            gram[j * ld + i] *= inverse_length[i] * inverse_length[j]


cdef inline void cholesky(vec* gram, Py_ssize_t n, Py_ssize_t ld,
                          vec* inverse_pivot) noexcept nogil:
    """Overwrite a Gram matrix with R, row by row, so that a row's entries are independent."""
    cdef Py_ssize_t i, j, k
    cdef vec value
    for i in range(n):
        for j in range(i, n):
            value = gram[j * ld + i]
            for k in range(i):
                value -= gram[i * ld + k] * gram[j * ld + k]
            if j == i:
                gram[i * ld + i] = vsqrt(value)
                inverse_pivot[i] = gram[i * ld + i] * (splat(1) / value)
            else:
                gram[j * ld + i] = value * inverse_pivot[i]


cdef inline void invert(const vec* triangle, Py_ssize_t n, Py_ssize_t ld,
                        const vec* inverse_pivot, vec* root) noexcept nogil:
    """root = inverse(R), n x n. Only its upper triangle is written."""
    cdef Py_ssize_t i, j, k
    cdef vec value
    for j in range(n):
        for i in range(j):
            value = splat(0)
            for k in range(i, j):
                value -= root[k * n + i] * triangle[j * ld + k]
            root[j * n + i] = value * inverse_pivot[j]
        root[j * n + j] = inverse_pivot[j]


cdef inline void forward_substitute(const vec* triangle, Py_ssize_t n, Py_ssize_t ld,
                                    const vec* inverse_pivot, vec* x) noexcept nogil:
    """x = inverse(R') x."""
    cdef Py_ssize_t i, k
    cdef vec value
    for i in range(n):
        value = x[i]
        for k in range(i):
            value -= triangle[i * ld + k] * x[k]
        x[i] = value * inverse_pivot[i]


cdef inline void back_substitute(const vec* triangle, Py_ssize_t n, Py_ssize_t ld,
                                 const vec* inverse_pivot, vec* x) noexcept nogil:
    """x = inverse(R) x."""
    cdef Py_ssize_t i, k
    cdef vec value
    for k in range(n - 1, -1, -1):
        value = x[k] * inverse_pivot[k]
        x[k] = value
        for i in range(k):
            x[i] -= triangle[k * ld + i] * value


cdef inline vec dot(const vec* a, const vec* b, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef vec value = splat(0)
    for i in range(n):
        value += a[i] * b[i]
    return value


cdef inline vec row_squares(const vec* matrix, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t ld,
                            bint upper, vec* squares) noexcept nogil:
    """The squared length of each row, and their sum: for P, the diagonal and the trace of H."""
    cdef Py_ssize_t i, j
    cdef vec trace = splat(0)
    for i in range(rows):
        squares[i] = splat(0)
    for j in range(columns):
        for i in range(j + 1 if upper else rows):
            squares[i] += matrix[j * ld + i] * matrix[j * ld + i]
    for i in range(rows):
        trace += squares[i]
    return trace


cdef inline vec squared_norm(const vec* matrix, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t ld,
                             bint upper, const vec* squares, vec* scratch) noexcept nogil:
    """Estimate the squared 2-norm from below, by a power step from the longest row.

    `squares` comes from `row_squares`; `scratch` holds 2 * rows.
    """
    cdef vec* chosen = scratch
    cdef vec* image = scratch + rows
    cdef Py_ssize_t i, j
    cdef vec entry, longest = splat(0), taken = splat(0)
    for i in range(rows):
        longest = vmax(longest, squares[i])
    for i in range(rows):
        chosen[i] = where_less(squares[i], longest, splat(0), 1.0 - taken)
        taken += chosen[i]
        image[i] = splat(0)
    for j in range(columns):
        entry = dot(chosen, matrix + j * ld, j + 1 if upper else rows)
        for i in range(j + 1 if upper else rows):
            image[i] += matrix[j * ld + i] * entry
    return dot(image, image, rows) / longest


cdef inline vec unscaled_condition(const vec* variance, const vec* units,
                                   Py_ssize_t n) noexcept nogil:
    """A bound on the squared condition number of the columns at lengths 1 / units."""
    cdef Py_ssize_t j
    cdef vec largest = splat(0), inverse = splat(0)
    for j in range(n):
        largest += splat(1) / (units[j] * units[j])
        inverse += variance[j] * units[j] * units[j]
    return largest * inverse


cdef inline vec normal_equations_error(vec size, vec inflation) noexcept nogil:
    """Estimate |R e|² for the error e of the scaled solution, so that e[j]² <= H[j, j] |R e|².

    `size` is |scaled solution|² + |b|², and `inflation` the norm of H.
    """
    return (ROUNDING * ROUNDING) * inflation * size


cdef inline vec excess_error(vec error, const vec* solution, const vec* inverse_length,
                             const vec* variance, Py_ssize_t n) noexcept nogil:
    """The squared relative error of the unscaled solution over the promised one."""
    cdef Py_ssize_t j
    cdef vec unit, spread = splat(0), size = splat(1e-300)
    for j in range(n):
        unit = inverse_length[j] * inverse_length[j]
        spread += variance[j] * unit
        size += solution[j] * solution[j] * unit
    return error * spread / (size * (PROMISED_ERROR * PROMISED_ERROR))


cdef inline vec rss_floor(vec size) noexcept nogil:
    """Below this, |b|² - |c|² has cancelled too far: take the sum from the residuals."""
    return size * (ROUNDING / RSS_ERROR)
