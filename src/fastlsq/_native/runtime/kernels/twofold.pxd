# Double-double arithmetic: a number is the unevaluated sum high + low, good to about 32 digits.

from fastlsq._native.runtime.kernels.vec cimport product_error, rounded, vec

cdef struct Twofold:
    vec high
    vec low


cdef inline Twofold twofold(vec high, vec low) noexcept nogil:
    cdef Twofold out
    out.high = high
    out.low = low
    return out


cdef inline Twofold exact_sum(vec a, vec b) noexcept nogil:
    cdef vec high = a + b
    cdef vec b_part = high - a
    return twofold(high, (a - (high - b_part)) + (b - b_part))


cdef inline Twofold times(Twofold a, Twofold b) noexcept nogil:
    cdef vec high = rounded(a.high * b.high)
    return twofold(high, product_error(a.high, b.high, high) + a.high * b.low + a.low * b.high)


cdef inline Twofold accumulate(Twofold running, Twofold term) noexcept nogil:
    """A sum whose low part may outgrow its rounding error: end with `normalised`."""
    cdef Twofold out = exact_sum(running.high, term.high)
    return twofold(out.high, running.low + (out.low + term.low))


cdef inline Twofold normalised(Twofold a) noexcept nogil:
    return exact_sum(a.high, a.low)


cdef inline Twofold scaled(Twofold a, double factor) noexcept nogil:
    """Exact for a signed power of two."""
    return twofold(a.high * factor, a.low * factor)


cdef inline Twofold chebyshev_step(Twofold t_times_last, Twofold before_last) noexcept nogil:
    """T[j+1] = 2 t T[j] - T[j-1]."""
    return normalised(accumulate(scaled(t_times_last, 2), scaled(before_last, -1)))
