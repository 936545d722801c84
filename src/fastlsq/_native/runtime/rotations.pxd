# Givens rotations: QR one row at a time, in any order, for rows of wildly different weight.

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, hypot, sqrt

from fastlsq._native.runtime.lapack cimport Matrix, at


cdef inline void rotate_in(Matrix trapezoid, double* row, Py_ssize_t stride) noexcept nogil:
    """Add a row to an upper trapezoid. What it cannot explain is left in the row's last entries.

    An entry that cancels to rounding level is set to zero: otherwise the noise from a repeated
    heavy row would drown what the light rows say.
    """
    cdef Py_ssize_t i, j
    cdef double length, cosine, sine, above, below, left
    for i in range(trapezoid.rows):
        above, below = at(trapezoid, i, i)[0], row[i * stride]
        if below == 0:
            continue
        length = sqrt(above * above + below * below)
        if not 1e-150 < length < 1e150:
            length = hypot(above, below)
        cosine, sine = above / length, below / length
        at(trapezoid, i, i)[0] = length
        for j in range(i + 1, trapezoid.columns):
            above, below = at(trapezoid, i, j)[0], row[j * stride]
            at(trapezoid, i, j)[0] = cosine * above + sine * below
            left = cosine * below - sine * above
            row[j * stride] = 0 if fabs(left) < 8 * DBL_EPSILON * fabs(sine * above) else left
