# The vector type. Cython takes it for a double, so `vec op vec` and `vec op double` are SIMD
# arithmetic. Two things do not carry over: assign or divide a scalar with `splat`, and compare with
# `where_less` or `lanes_less`. Cython compiles `range` only for a literal step, so loops over
# vectors are written `for i from 0 <= i < n by LANES`.

from libc.stdint cimport int64_t

cdef extern from "vec.h" nogil:
    ctypedef double vec
    const int LANES

    vec splat(double x)
    double lane(vec v, int i)
    vec vabs(vec v)
    vec vsqrt(vec v)
    vec vmin(vec a, vec b)  # b where either is NaN
    vec vmax(vec a, vec b)  # b where either is NaN
    vec where_less(vec a, vec b, vec yes, vec no)
    int lanes_less(vec a, vec b)  # bit i is set where a < b in lane i
    vec load_doubles(const double* p, int count)  # the first `count` lanes; the rest are zero
    vec load_floats(const float* p, int count)
    vec load_integers(const int64_t* p, int count)
    void store_doubles(double* p, vec v, int count)
    vec evens(vec a, vec b, int width)  # groups 0, 2, ... of `width` lanes, from a and b in turn
    vec odds(vec a, vec b, int width)
    vec power_of_two(vec n)  # n is rounded to an integer, which must lie in [-1022, 1023]
    vec exponent_of(vec v)  # floor(log2(v)) of a positive normal number
    vec rounded(vec v)
    vec product_error(vec a, vec b, vec product)
    void prefetch "__builtin_prefetch"(const void* address, int write, int locality)

    void cpu_pause()
    bint cpu_has_avx2()
    bint cpu_has_avx512()

cdef extern from *:
    enum:
        MAX_LANES "8"  # buffers are padded to this, so their layout is the same in every build
        STAGES "__builtin_ctz(LANES)"  # the halvings that leave one lane
        ALL_LANES "((1 << LANES) - 1)"


cdef inline vec load(const double* p) noexcept nogil:
    return (<const vec*>p)[0]


cdef inline void store(double* p, vec v) noexcept nogil:
    (<vec*>p)[0] = v


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t multiple) noexcept nogil:
    return (count + multiple - 1) // multiple * multiple


cdef inline vec lane_numbers() noexcept nogil:
    cdef double[MAX_LANES] numbers
    cdef int i
    for i in range(LANES):
        numbers[i] = i
    return load(numbers)


cdef inline vec where_finite(vec probe, vec yes, vec no) noexcept nogil:
    return where_less(probe * 0.0, splat(1), yes, no)


cdef inline vec fold(vec a, vec b, int width) noexcept nogil:
    """The sums of neighbouring groups of lanes, from a and b in turn."""
    return evens(a, b, width) + odds(a, b, width)


cdef inline double total(vec v) noexcept nogil:
    cdef int stage
    for stage in range(STAGES):
        v = fold(v, v, 1 << stage)
    return lane(v, 0)


cdef inline double smallest(vec v) noexcept nogil:
    cdef int stage
    for stage in range(STAGES):
        v = vmin(evens(v, v, 1 << stage), odds(v, v, 1 << stage))
    return lane(v, 0)


cdef inline double largest(vec v) noexcept nogil:
    return -smallest(-v)


cdef inline void _fold_pairs(vec* v, int count, int width) noexcept nogil:
    cdef int i
    if width < LANES:
        for i in range(count // (2 * width)):
            v[i] = fold(v[2 * i], v[2 * i + 1], width)


cdef inline void totals(vec* v, int count) noexcept nogil:
    """Pack the totals of `count` vectors, a multiple of LANES, into the first count / LANES."""
    _fold_pairs(v, count, 1)
    _fold_pairs(v, count, 2)
    _fold_pairs(v, count, 4)


cdef inline void _exchange_groups(vec* v, int width) noexcept nogil:
    cdef int i
    if width < LANES:
        for i in range(LANES):
            if not i & width:
                v[i], v[i + width] = (evens(v[i], v[i + width], width),
                                      odds(v[i], v[i + width], width))


cdef inline void transpose(vec* v) noexcept nogil:
    """Transpose the square that LANES vectors make. Widest first: unused rows then cost least."""
    _exchange_groups(v, 4)
    _exchange_groups(v, 2)
    _exchange_groups(v, 1)


cdef inline vec load_repeating(const double* p, Py_ssize_t stride, int count) noexcept nogil:
    """`count` strided values. Spare lanes repeat the last, so they pose a problem that is sound."""
    cdef double[MAX_LANES] values
    cdef int i
    if stride == 1 and count == LANES:
        return load(p)
    for i in range(LANES):
        values[i] = p[min(i, count - 1) * stride]
    return load(values)


cdef inline void store_strided(double* p, Py_ssize_t stride, vec v, int count) noexcept nogil:
    cdef int i
    if stride == 1:
        store_doubles(p, v, count)
    else:
        for i in range(count):
            p[i * stride] = lane(v, i)


cdef inline vec log_of_weight(vec weight) noexcept nogil:
    """log(weight), and 0 for 0. With weight = 2^e m, log(m) = 2 atanh((m-1) / (m+1))."""
    cdef vec tiny = where_less(weight, splat(1e-300), splat(100), splat(0))  # may be subnormal
    weight = where_less(splat(0), weight, weight, splat(1)) * power_of_two(tiny)
    cdef vec exponent = exponent_of(weight * 0.7071067811865476)
    cdef vec mantissa = 0.5 * weight * power_of_two(-exponent)
    cdef vec s = (mantissa - 1.0) / (mantissa + 1.0), series = splat(1.0 / 19.0)
    cdef int odd
    for odd in range(17, 0, -2):
        series = series * (s * s) + 1.0 / odd
    return 2.0 * s * series + (exponent + 1.0 - tiny) * 0.6931471805599453


cdef inline vec vexp(vec x) noexcept nogil:
    """exp(x) for x < 700, as 2^n exp(r) with |r| <= log(2) / 2. It is 0 below -300."""
    cdef vec above = where_less(x, splat(-300), splat(0), splat(1))
    x = vmax(splat(-300), x)
    cdef vec n = rounded(x * 1.4426950408889634 + 6755399441055744.0) - 6755399441055744.0
    cdef vec r = (x - n * 0.6931471803691238) - n * 1.9082149292705877e-10
    cdef vec r2 = r * r
    cdef vec even = splat(1.0 / 479001600.0), odd = splat(1.0 / 39916800.0)
    even = even * r2 + 1.0 / 3628800.0
    odd = odd * r2 + 1.0 / 362880.0
    even = even * r2 + 1.0 / 40320.0
    odd = odd * r2 + 1.0 / 5040.0
    even = even * r2 + 1.0 / 720.0
    odd = odd * r2 + 1.0 / 120.0
    even = even * r2 + 1.0 / 24.0
    odd = odd * r2 + 1.0 / 6.0
    even = even * r2 + 0.5
    odd = odd * r2 + 1.0
    return ((even * r + odd) * r + 1.0) * (power_of_two(n) * above)
