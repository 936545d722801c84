"""The residual and its gradient in double-double, which lets refinement reach full precision."""

from fastlsq._native.runtime.kernels.twofold cimport Twofold, accumulate, normalised, times, twofold
from fastlsq._native.runtime.kernels.vec cimport (
    LANES, STAGES, evens, lane, load, odds, prefetch, splat, store, total, vec,
)


cdef inline Twofold _at(const Tile* tile, Py_ssize_t offset) noexcept nogil:
    return twofold(load(tile.data + offset), load(tile.low + offset))


cdef inline Twofold _fold(Twofold v, int width) noexcept nogil:
    return accumulate(twofold(evens(v.high, v.high, width), evens(v.low, v.low, width)),
                      twofold(odds(v.high, v.high, width), odds(v.low, v.low, width)))


cdef double add_exact_gradient(Tile* tile, Py_ssize_t n, Py_ssize_t target, const double* z,
                               const double* z_low, double* gradient,
                               double* gradient_low) noexcept nogil:
    """With r = b - A z on an EXACT tile, add A'W r to the gradient and return r'W r.

    The target's column is overwritten.
    """
    cdef Py_ssize_t row, j, ld = tile.ld, b = (n + target) * ld
    cdef Twofold residual, weighted, running
    cdef vec squares = splat(0)
    cdef const char* ahead = tile.ahead
    cdef int stage
    for row from 0 <= row < tile.rows by LANES:
        residual = _at(tile, b + row)
        for j in range(n):
            residual = accumulate(residual, times(
                _at(tile, j * ld + row), twofold(splat(-z[j]), splat(-z_low[j]))))
        residual = normalised(residual)
        weighted = times(residual, twofold(load(tile.weights + row), splat(0)))
        squares += residual.high * weighted.high
        store(tile.data + b + row, weighted.high)
        store(tile.low + b + row, weighted.low)
    for j in range(n):
        running = twofold(splat(0), splat(0))
        for row from 0 <= row < tile.rows by LANES:
            if ahead < tile.ahead_end:
                prefetch(ahead, 0, 2)
                ahead += LANES * sizeof(double)
            running = accumulate(running, times(_at(tile, j * ld + row), _at(tile, b + row)))
        for stage in range(STAGES):
            running = _fold(running, 1 << stage)
        running = normalised(accumulate(
            running, twofold(splat(gradient[j]), splat(gradient_low[j]))))
        gradient[j] = lane(running.high, 0)
        gradient_low[j] = lane(running.low, 0)
    tile.ahead = ahead
    return total(squares)
