# From the working basis to the caller's coefficients, for every route. Far from zero the terms
# cancel heavily, so they are summed in double-double.

from fastlsq._native.runtime.kernels.twofold cimport (
    Twofold, accumulate, normalised, scaled, times, twofold,
)
from fastlsq._native.runtime.kernels.vec cimport splat, vec

cdef enum:
    MAX_TERMS = 101  # of a polynomial

cdef struct Frame:
    # What the working columns are, as in `table.pxd`, for a fit or for one in each lane.
    Py_ssize_t n
    bint intercept
    bint polynomial
    const vec* shift
    vec stretch
    const vec* nodes  # and then the gains, n of each; NULL for Chebyshev's basis


cdef inline Twofold _term(const vec* z, const vec* z_low, Py_ssize_t j) noexcept nogil:
    return twofold(z[j], splat(0) if z_low == NULL else z_low[j])


cdef inline void expand_in_powers(const Frame* frame, const vec* z, const vec* z_low,
                                  Py_ssize_t terms, Twofold* powers) noexcept nogil:
    """Of the first `terms` basis polynomials: Clenshaw's or Horner's rule, on polynomials."""
    cdef Twofold[MAX_TERMS] later
    cdef Twofold value, centre, factor, zero = twofold(splat(0), splat(0))
    cdef Py_ssize_t i, j
    for i in range(terms):
        powers[i] = later[i] = zero
    for j in range(terms - 1, -1, -1):
        if frame.nodes == NULL:
            centre = twofold(-frame.shift[0], splat(0))
            factor = twofold(frame.stretch * (2.0 if j else 1.0), splat(0))
        else:
            centre = twofold(-frame.nodes[j], splat(0))
            factor = twofold(frame.nodes[frame.n + j], splat(0))
        if j < terms - 1:
            for i in range(terms - 1 - j, -1, -1):
                value = times(accumulate(powers[i - 1] if i else zero, times(centre, powers[i])),
                              factor)
                if frame.nodes == NULL:
                    value, later[i] = accumulate(value, scaled(later[i], -1)), powers[i]
                powers[i] = normalised(value)
        powers[0] = normalised(accumulate(powers[0], _term(z, z_low, j)))


cdef inline void write_coefficients(const Frame* frame, const vec* z, const vec* z_low, vec level,
                                    vec* out, Py_ssize_t stride) noexcept nogil:
    """For the scaled columns. `z_low` may be NULL, and `level` is the target's shift."""
    cdef Twofold[MAX_TERMS] powers
    cdef Twofold first, term
    cdef Py_ssize_t j
    if frame.polynomial:
        expand_in_powers(frame, z, z_low, frame.n, powers)
    for j in range(frame.n):
        term = powers[j] if frame.polynomial else _term(z, z_low, j)
        out[j * stride] = term.high + term.low
        if j == 0:
            first = term
        elif frame.intercept and not frame.polynomial:
            first = accumulate(first, times(twofold(-frame.shift[j - 1], splat(0)), term))
    if frame.intercept:
        first = accumulate(first, twofold(level, splat(0)))
        out[0] = first.high + first.low


cdef inline Py_ssize_t scaled_by(const Frame* frame, Py_ssize_t j, int* power) noexcept nogil:
    """The stored column whose scale coefficient j has, to this power."""
    if frame.polynomial:
        power[0] = j + 1 - frame.intercept
        return 0
    power[0] = j >= frame.intercept
    return max(j - frame.intercept, 0)
