# What is rounding and what is signal: the rules that every route shares.
#
# A column's *precision* is the relative rounding of its values as given. Its *offset* is its length
# over its centred length. Its *noise* is the share of the centred column that may be rounding.
#
# A deficient fit keeps one *null* direction: a mix, in irrational proportions, of all that its rows
# cannot see. It is scaled so that rounding gives the weighted rows an image shorter than 1. So the
# data identify a new row a just when |a . null| <= |a P|, with P the root of the covariance.

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, floor, sqrt
from libc.stdint cimport int64_t

cdef extern from *:
    # Weights closer together than this cannot be what made a triangle look singular.
    const double STIFF_WEIGHT_RATIO "1e8"
    # A new row may stray from the fitted rows' span by this many times their own rounding.
    const double NULL_MARGIN "64.0"


cdef inline double rank_tolerance(Py_ssize_t n) noexcept nogil:
    """Singular values below this share of the largest are rounding error of the reduction.

    Exactly dependent columns leave a few eps, for any number of rows, while a small matrix of
    condition 1e14 (45 eps) must keep its rank. Dummies round alike, so their errors add up.
    """
    return (8 + sqrt(<double>n) + min(n, 2000) / 4.0) * DBL_EPSILON


cdef inline bint is_exact(double value, double precision) noexcept nogil:
    """A whole number is, if its type can also hold the next one."""
    return fabs(value) * precision <= 2 and value == <int64_t>value


cdef inline bint differ_by_rounding(double a, double b) noexcept nogil:
    """As 0.1 + 0.2 and 0.3 do."""
    return a == b or (fabs(a - b) <= 4 * DBL_EPSILON * fabs(a)
                      and not (is_exact(a, DBL_EPSILON) and is_exact(b, DBL_EPSILON)))


cdef inline double column_noise(double precision, double offset) noexcept nogil:
    """Infinite for a constant column: one that varies by a last digit, or a few in float64."""
    if precision == 0:
        return 0
    if (precision / 2 + 1.5 * DBL_EPSILON) * offset > 1:
        return INFINITY
    return min(2 * precision * offset, 0.1)


cdef inline double null_share(Py_ssize_t column) noexcept nogil:
    """From 1/2 to 1, and in no simple relation to any other column's."""
    cdef double root = 1000 * sqrt(column + 1.4142135623730951)
    return 1 - (root - floor(root)) / 2


cdef inline double null_of_constant(Py_ssize_t column, double length) noexcept nogil:
    """The null direction's part along a constant column of this uncentred length."""
    return null_share(column) / max(NULL_MARGIN * DBL_EPSILON * fabs(length), 1e-150)
