"""A sparse sign embedding: each row is added, with a random sign, to one row in each of 8 stripes.

The choices are a hash of the row's number, so they need no storage and every call repeats them.
"""

from libc.stdint cimport uint64_t

from fastlsq._native.runtime.kernels.vec cimport LANES, load, store, transpose, vec


cdef inline uint64_t _mix(uint64_t counter) noexcept nogil:
    """Steele, Lea and Flood's SplitMix64 at that position."""
    counter *= 0x9E3779B97F4A7C15ULL
    counter = (counter ^ counter >> 30) * 0xBF58476D1CE4E5B9ULL
    counter = (counter ^ counter >> 27) * 0x94D049BB133111EBULL
    return counter ^ counter >> 31


cdef void embed_tile(const Tile* tile, Py_ssize_t first, Py_ssize_t stripe,
                     double* sketch) noexcept nogil:
    """Add PANEL_COLUMNS columns of the tile to a row-major sketch of 8 `stripe` rows."""
    cdef vec[PANEL_COLUMNS] rows  # square by square
    cdef double[2] signs = [8 ** -0.5, -8 ** -0.5]
    cdef Py_ssize_t row, chosen
    cdef uint64_t bits = 0, draw
    cdef double* target
    cdef int i, j, part
    for row from 0 <= row < tile.rows by LANES:
        for j in range(PANEL_COLUMNS):
            rows[j] = load(tile.data + j * tile.ld + row)
        for j from 0 <= j < PANEL_COLUMNS by LANES:
            transpose(rows + j)
        for i in range(LANES):
            for part in range(SIGNS_PER_ROW):
                bits = _mix(4 * (first + row + i) + part // 2 + 1) if part % 2 == 0 else bits >> 32
                draw = bits & 0xFFFFFFFFULL
                chosen = part * stripe + <Py_ssize_t>(draw * stripe >> 32)
                target = sketch + chosen * PANEL_COLUMNS
                for j from 0 <= j < PANEL_COLUMNS by LANES:
                    store(target + j, load(target + j) + signs[draw & 1] * rows[j + i])
