"""Matrix kernels on one tile, with its rows in the vector lanes.

Two register-blocked loops do all the work: inner products of BLOCK columns with BLOCK others, and
subtracting a combination of BLOCK columns from BLOCK others. The Gram matrix needs the first,
residuals the second, and Householder QR both.
"""

from libc.math cimport copysign, sqrt

from fastlsq._native.runtime.kernels.table cimport BLOCK
from fastlsq._native.runtime.kernels.vec cimport (
    LANES, load, load_doubles, prefetch, rounded, splat, store, total, totals, vec, vsqrt,
    where_less,
)

cdef extern from *:
    enum:
        # Right-hand columns a step: AVX2 and SSE have too few registers for 16 sums.
        STEP "(LANES == 8 ? 4 : 2)"
        CACHE_LINE "64"

# A column this short is rounding noise of rounding noise, and its square is near underflow.
cdef double NEGLIGIBLE_SQUARE = 1e-290


cdef inline void _sum_rows(Tile* tile, const double* left, const double* right, int count,
                           bint upper, vec* sums) noexcept nogil:
    """sums[BLOCK j + i] += left_i right_j, in one loop whose sums must all fit in registers."""
    cdef vec[BLOCK] b
    cdef vec a
    cdef Py_ssize_t row, ld = tile.ld
    cdef const char* ahead = tile.ahead
    cdef const char* ahead_end = tile.ahead_end
    cdef int i, j
    for row from 0 <= row < tile.rows by LANES:
        if ahead < ahead_end:
            prefetch(ahead, 0, 2)
            if LANES == 8:
                prefetch(ahead + CACHE_LINE, 0, 2)
            ahead += (1 + (LANES == 8)) * CACHE_LINE
        for j in range(count):
            b[j] = load(right + j * ld + row)
        for i in range(BLOCK):
            a = b[i] if upper else rounded(load(left + i * ld + row))  # loaded once, not per use
            for j in range(count):
                if i <= j or not upper:
                    sums[BLOCK * j + i] += a * b[j]
    tile.ahead = ahead


cdef inline void _inner_products(Tile* tile, const double* left, const double* right, int count,
                                 bint upper, bint by_lane, double* out) noexcept nogil:
    """out[BLOCK j + i] = left_i . right_j for j < count; only for i <= j if `upper`.

    With `by_lane` each entry is a vector: the lanes are different problems and are not added.
    """
    cdef vec[BLOCK * BLOCK] sums
    cdef int i
    for i in range(BLOCK * BLOCK):
        sums[i] = splat(0)
    if upper or count < BLOCK or STEP == BLOCK:
        _sum_rows(tile, left, right, count, upper, sums)
    else:
        _sum_rows(tile, left, right, STEP, False, sums)
        _sum_rows(tile, left, right + STEP * tile.ld, STEP, False, sums + BLOCK * STEP)
    if not by_lane:
        totals(sums, BLOCK * BLOCK)
    for i in range(BLOCK * BLOCK // (1 if by_lane else LANES)):
        store(out + i * LANES, sums[i])


cdef inline void _block_products(Tile* tile, const double* left, const double* right,
                                 Py_ssize_t count, bint by_lane, double* out) noexcept nogil:
    """Choose the loop, so that each is compiled for a known number of sums."""
    if left == right:
        _inner_products(tile, left, right, BLOCK, True, by_lane, out)
    elif count == 1:
        _inner_products(tile, left, right, 1, False, by_lane, out)
    elif count == 2:
        _inner_products(tile, left, right, 2, False, by_lane, out)
    elif count == 3:
        _inner_products(tile, left, right, 3, False, by_lane, out)
    else:
        _inner_products(tile, left, right, BLOCK, False, by_lane, out)


cdef inline void _subtract_block(const Tile* tile, const double* left, int depth,
                                 const double* factors, Py_ssize_t factors_ld, int count,
                                 double* right) noexcept nogil:
    """right_j -= sum over i < depth of left_i factors[i, j], for j < count."""
    cdef vec[BLOCK * BLOCK] f
    cdef vec[BLOCK] a
    cdef vec b
    cdef Py_ssize_t row, ld = tile.ld, rows = tile.rows
    cdef int i, j
    for j in range(count):
        for i in range(depth):
            f[BLOCK * j + i] = splat(factors[factors_ld * j + i])
    for row from 0 <= row < rows by LANES:
        for i in range(depth):
            a[i] = load(left + i * ld + row)
        for j in range(count):
            b = load(right + j * ld + row)
            for i in range(depth):
                b -= a[i] * f[BLOCK * j + i]
            store(right + j * ld + row, b)


cdef inline void _subtract_columns(const Tile* tile, const double* left, const double* factors,
                                   Py_ssize_t ld, Py_ssize_t count, double* right) noexcept nogil:
    cdef Py_ssize_t j
    for j from 0 <= j < count - STEP + 1 by STEP:
        _subtract_block(tile, left, BLOCK, factors + j * ld, ld, STEP, right + j * tile.ld)
    for j in range(count // STEP * STEP, count):
        _subtract_block(tile, left, BLOCK, factors + j * ld, ld, 1, right + j * tile.ld)


cdef inline double _inner_product(const double* a, const double* b, Py_ssize_t rows) noexcept nogil:
    cdef vec[4] sums  # independent, to hide the latency of the additions
    cdef Py_ssize_t row, whole = rows // (4 * LANES) * (4 * LANES)
    cdef int i
    for i in range(4):
        sums[i] = splat(0)
    for row from 0 <= row < whole by 4 * LANES:
        for i in range(4):
            sums[i] += load(a + row + i * LANES) * load(b + row + i * LANES)
    for row from whole <= row < rows by LANES:
        i = min(rows - row, LANES)
        sums[0] += load_doubles(a + row, i) * load_doubles(b + row, i)
    return total((sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef double inner_product(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    return _inner_product(a, b, count)


cdef void add_products(Tile* tile, Py_ssize_t first_row, Py_ssize_t last_row,
                       Py_ssize_t first_column, Py_ssize_t last_column, double* out,
                       Py_ssize_t ld) noexcept nogil:
    """out[i, j] += column_i . column_j in the given ranges, for i <= j.

    `out` is written in whole blocks, so it needs padding below and to the right.
    """
    cdef double[BLOCK * BLOCK] block
    cdef Py_ssize_t i, j, a, b
    for j from first_column <= j < last_column by BLOCK:
        for i from first_row <= i < min(last_row, j + 1) by BLOCK:
            _block_products(tile, tile.data + i * tile.ld, tile.data + j * tile.ld,
                            last_column - j, False, block)
            for b in range(BLOCK):
                for a in range(BLOCK):
                    out[(j + b) * ld + i + a] += block[BLOCK * b + a]


cdef void gram_by_lane(Tile* tile, Py_ssize_t n, Py_ssize_t width, double* out,
                       double* squares) noexcept nogil:
    """For a problem in each lane: the first n rows of the Gram matrix, and the targets' squares."""
    cdef vec[BLOCK * BLOCK] block
    cdef Py_ssize_t i, j, a, b
    for j from 0 <= j < width by BLOCK:
        for i from 0 <= i < j + 1 by BLOCK:
            if n <= i < j:
                continue
            _block_products(tile, tile.data + i * tile.ld, tile.data + j * tile.ld, width - j, True,
                            <double*>block)
            for b in range(BLOCK):
                for a in range(BLOCK):
                    if i + a < n and j + b < width:
                        store(out + ((j + b) * n + i + a) * LANES, block[BLOCK * b + a])
                if i == j and n <= j + b < width:
                    store(squares + (j + b - n) * LANES, block[BLOCK * b + b])


cdef void orthogonalise_by_lane(Tile* tile, Py_ssize_t n, Py_ssize_t width, double* out,
                                double* squares) noexcept nogil:
    """For a problem in each lane: [R Q'b] and the residual sums, by modified Gram-Schmidt.

    Applied to b as well, this is Householder QR of the tile below n rows of zeros.
    """
    cdef vec[BLOCK] sums
    cdef vec inverse = splat(0), inverse_root = splat(0)
    cdef Py_ssize_t i, j, row, ld = tile.ld
    cdef double* pivot
    cdef double* others
    cdef int b
    for i in range(width):
        pivot = tile.data + i * ld
        for j from i <= j < (width if i < n else i + 1) by BLOCK:
            others = tile.data + j * ld
            for b in range(BLOCK):
                sums[b] = splat(0)
            for row from 0 <= row < tile.rows by LANES:
                for b in range(BLOCK):
                    sums[b] += load(pivot + row) * load(others + b * ld + row)
            if i >= n:
                store(squares + (i - n) * LANES, sums[0])
                continue
            if j == i:
                inverse = where_less(splat(0), sums[0], splat(1) / sums[0], splat(0))
                inverse_root = vsqrt(inverse)
            for b in range(min(width - j, BLOCK)):
                store(out + ((j + b) * n + i) * LANES, sums[b] * inverse_root)
                sums[b] *= inverse
                if j + b > i:
                    for row from 0 <= row < tile.rows by LANES:
                        store(others + b * ld + row,
                              load(others + b * ld + row) - sums[b] * load(pivot + row))


cdef void subtract_inner_products(const double* left, Py_ssize_t left_count, const double* right,
                                  Py_ssize_t right_count, Py_ssize_t rows, Py_ssize_t ld,
                                  double* out) noexcept nogil:
    """out[i, j] -= left_i . right_j for j < right_count <= BLOCK. All three share `ld`."""
    cdef double[BLOCK * BLOCK] block
    cdef Py_ssize_t i, a, b
    cdef Tile tile
    tile.ld = ld
    tile.rows = rows
    tile.ahead = tile.ahead_end = NULL
    for i from 0 <= i < left_count by BLOCK:
        _block_products(&tile, left + i * ld, right, right_count, False, block)
        for b in range(right_count):
            for a in range(min(left_count - i, BLOCK)):
                out[b * ld + i + a] -= block[BLOCK * b + a]


cdef void add_squares(const Tile* tile, Py_ssize_t first_column, Py_ssize_t count,
                      double* out) noexcept nogil:
    cdef Py_ssize_t j
    cdef const double* column
    for j in range(count):
        column = tile.data + (first_column + j) * tile.ld
        out[j] += _inner_product(column, column, tile.rows)


cdef void subtract_products(const Tile* tile, Py_ssize_t n, const double* factors, Py_ssize_t ld,
                            Py_ssize_t count, double* out) noexcept nogil:
    """out -= (the tile's first n columns) factors. `out` has `count` columns like the tile's."""
    cdef Py_ssize_t i, j, width
    for j from 0 <= j < count by BLOCK:
        width = min(count - j, BLOCK)
        for i from 0 <= i < n - BLOCK + 1 by BLOCK:
            _subtract_columns(tile, tile.data + i * tile.ld, factors + j * ld + i, ld, width,
                              out + j * tile.ld)
    for j in range(count):
        for i in range(n // BLOCK * BLOCK, n):
            _subtract_block(tile, tile.data + i * tile.ld, 1, factors + j * ld + i, ld, 1,
                            out + j * tile.ld)


cdef inline void _reflect_panel(Tile* tile, double* column, int others, double* corner,
                                Py_ssize_t ld, double* head, double* gain) noexcept nogil:
    """Zero `column` into corner[0], and reflect the `others` columns that follow it.

    The reflector is I - gain v v', where v is `head` in the triangle's row and `column` below.
    """
    cdef vec[BLOCK] sums
    cdef double[BLOCK] factors
    cdef Py_ssize_t row
    cdef int j
    for j in range(others + 1):
        sums[j] = splat(0)
    for row from 0 <= row < tile.rows by LANES:
        for j in range(others + 1):
            sums[j] += load(column + row) * load(column + j * tile.ld + row)
    cdef double square = total(sums[0])
    if square < NEGLIGIBLE_SQUARE:
        head[0] = gain[0] = 0
        return
    cdef double pivot = -copysign(sqrt(corner[0] * corner[0] + square), corner[0])
    head[0] = corner[0] - pivot
    gain[0] = -1 / (pivot * head[0])
    corner[0] = pivot
    for j in range(1, others + 1):
        factors[j] = gain[0] * (head[0] * corner[j * ld] + total(sums[j]))
        corner[j * ld] -= head[0] * factors[j]
    if others:
        _subtract_block(tile, column, 1, factors + 1, 1, others, column + tile.ld)


cdef void reflect_into(Tile* tile, Py_ssize_t n, Py_ssize_t width, double* triangle,
                       Py_ssize_t ld) noexcept nogil:
    """Householder QR of the n x width upper trapezoid `triangle` stacked on the tile.

    What the design cannot explain is left in the tile's columns from n on. This is LAPACK's
    `tpqrt` with panels of BLOCK columns, kept in cache.
    """
    cdef double[BLOCK] head, gain
    cdef double[BLOCK * BLOCK] overlap, factors
    cdef Py_ssize_t start, j, a, b, c, count
    cdef double* panel
    cdef double* corner
    cdef double* top
    cdef double value
    for start from 0 <= start < n by BLOCK:
        panel = tile.data + start * tile.ld
        corner = triangle + start * ld + start
        for a in range(BLOCK):
            head[a] = gain[a] = 0
        # The last panel may reach into the targets or the padding: they are reflected with it.
        _reflect_panel(tile, panel, 3, corner, ld, head, gain)
        if start + 1 < n:
            _reflect_panel(tile, panel + tile.ld, 2, corner + ld + 1, ld, head + 1, gain + 1)
        if start + 2 < n:
            _reflect_panel(tile, panel + 2 * tile.ld, 1, corner + 2 * (ld + 1), ld, head + 2,
                           gain + 2)
        if start + 3 < n:
            _reflect_panel(tile, panel + 3 * tile.ld, 0, corner + 3 * (ld + 1), ld, head + 3,
                           gain + 3)
        if start + BLOCK >= width:
            return
        _inner_products(tile, panel, panel, BLOCK, True, False, overlap)
        for j from start + BLOCK <= j < width by BLOCK:
            count = min(width - j, BLOCK)
            _block_products(tile, panel, tile.data + j * tile.ld, count, False, factors)
            # Apply the reflectors in turn to the inner products alone, then once to the columns.
            for a in range(BLOCK):
                for b in range(BLOCK):
                    top = triangle + (j + b) * ld + start + a
                    value = factors[BLOCK * b + a] + head[a] * top[0]
                    for c in range(a):
                        value -= overlap[BLOCK * a + c] * factors[BLOCK * b + c]
                    factors[BLOCK * b + a] = value * gain[a]
                    top[0] -= head[a] * factors[BLOCK * b + a]
            _subtract_columns(tile, panel, factors, BLOCK, count, tile.data + j * tile.ld)
