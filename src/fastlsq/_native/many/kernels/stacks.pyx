"""Small problems side by side, one in each lane.

A tile's row is then a vector that holds the same row of every problem. Past the copy that makes
it so, the loader and the product kernels are the ones that a single matrix uses.
"""

from libc.math cimport INFINITY, sqrt

from fastlsq._native.dense.kernels.tiles cimport to_working_basis, weigh_rows
from fastlsq._native.many.kernels.lanes cimport (
    LaneFit, emit_lanes, lane_fit_size, place_lane_fit, solve_lanes,
)
from fastlsq._native.runtime.kernels.products cimport gram_by_lane, orthogonalise_by_lane
from fastlsq._native.runtime.kernels.table cimport (
    FLOAT32, FLOAT64, WEIGHTED, Block, Dtype, element, item_size, load_elements, place_tile, slot,
    stored_columns, tile_size,
)
from fastlsq._native.runtime.kernels.vec cimport (
    LANES, lanes_less, load, log_of_weight, prefetch, splat, store, transpose, vabs, vec, vmax,
    vmin, where_less,
)

cdef enum:
    AHEAD = 96  # scattered rows, over all lanes, that are fetched early


cdef int lane_count() noexcept nogil:
    return LANES


cdef inline void _load_square(const char** starts, Py_ssize_t offset, Dtype dtype, int count,
                              vec* square) noexcept nogil:
    """square[e] is element offset + e of every lane."""
    cdef int i
    for i in range(LANES):
        square[i] = load_elements(starts[i] + offset * item_size(dtype), dtype, count)
    transpose(square)


cdef inline void _copy_flat(const char** starts, Py_ssize_t rows, Py_ssize_t columns, Dtype dtype,
                            double* out, Py_ssize_t ld) noexcept nogil:
    """Each lane's rows are one contiguous run."""
    cdef vec[MAX_LANES] square
    cdef Py_ssize_t first, total = rows * columns, place = 0, last = (columns - 1) * ld
    cdef Py_ssize_t ahead = (starts[1] - starts[0]) * LANES  # where the next members will be
    cdef int i
    for first from 0 <= first < total by LANES:
        for i in range(LANES):
            prefetch(starts[i] + first * item_size(dtype) + ahead, 0, 2)
        _load_square(starts, first, dtype, min(total - first, LANES), square)
        for i in range(LANES):
            if first + i < total:
                store(out + place, square[i])
                out += LANES * (place == last)
                place = 0 if place == last else place + ld


cdef void _copy_run(const char** starts, Py_ssize_t rows, Py_ssize_t columns, Dtype dtype,
                    double* out, Py_ssize_t ld) noexcept nogil:
    if dtype == FLOAT64 and columns == 1:
        _copy_flat(starts, rows, 1, FLOAT64, out, 1)
    elif dtype == FLOAT64:
        _copy_flat(starts, rows, columns, FLOAT64, out, ld)
    else:
        _copy_flat(starts, rows, columns, FLOAT32, out, ld)


cdef void _list_rows(const Table* table, const Members* members, Py_ssize_t* rows) noexcept nogil:
    """Each lane's rows. One that does not exist repeats one that does."""
    cdef Py_ssize_t row, chosen
    cdef int i
    for i in range(LANES):
        for row in range(members.rows):
            chosen = min(max(members.first[i] + row, members.begin[i]), members.end[i] - 1)
            rows[row * LANES + i] = chosen if table.index == NULL else table.index[chosen]


cdef inline void _gather_column(const char** starts, const Py_ssize_t* rows, Py_ssize_t count,
                                Py_ssize_t down, Py_ssize_t offset, Dtype dtype,
                                double* out) noexcept nogil:
    cdef Py_ssize_t place
    cdef int i
    for place from 0 <= place < count by LANES:
        for i in range(LANES):
            prefetch(starts[i] + offset + rows[min(place + AHEAD, count - LANES) + i] * down, 0, 3)
            out[place + i] = element(starts[i] + offset + rows[place + i] * down, dtype)


cdef void _copy_members(const Members* members, const Py_ssize_t* rows, const Block* block,
                        Side side, double* out, Py_ssize_t ld) noexcept nogil:
    """`rows` is NULL if each lane's are consecutive, and the block holds floats."""
    cdef const char* starts[MAX_LANES]
    cdef const char* row_starts[MAX_LANES]
    cdef vec[MAX_LANES] square
    cdef Py_ssize_t place, j, size = item_size(block.dtype), columns = block.columns
    cdef Py_ssize_t down = block.row_stride, across = block.column_stride
    cdef Py_ssize_t count = members.rows * LANES
    cdef int i
    for i in range(LANES):
        starts[i] = block.data + members.offsets[<int>side][i]
        row_starts[i] = starts[i] + members.first[i] * down
    if rows == NULL and down != size:
        _copy_run(row_starts, members.rows, columns, block.dtype, out, ld)
    elif rows == NULL:
        for j in range(columns):
            _copy_run(row_starts, members.rows, 1, block.dtype, out + j * ld, ld)
            for i in range(LANES):
                row_starts[i] += across
    elif block.dtype == FLOAT64 and across == size and columns > 2:
        for place from 0 <= place < count by LANES:
            for i in range(LANES):
                row_starts[i] = starts[i] + rows[min(place + AHEAD, count - LANES) + i] * down
                prefetch(row_starts[i], 0, 3)
                prefetch(row_starts[i] + (columns - 1) * across, 0, 3)
                row_starts[i] = starts[i] + rows[place + i] * down
            for j from 0 <= j < columns by LANES:
                _load_square(row_starts, j, FLOAT64, min(columns - j, LANES), square)
                for i in range(LANES):
                    if j + i < columns:
                        store(out + (j + i) * ld + place, square[i])
    else:
        for j in range(columns):
            if block.dtype == FLOAT64:
                _gather_column(starts, rows, count, down, j * across, FLOAT64, out + j * ld)
            else:
                _gather_column(starts, rows, count, down, j * across, block.dtype, out + j * ld)


cdef inline bint _is_contiguous(const Block* block) noexcept nogil:
    """Floats, in one run or in a run per column."""
    cdef Py_ssize_t size = item_size(block.dtype)
    return (block.dtype == FLOAT64 or block.dtype == FLOAT32) and (block.row_stride == size or (
        block.row_stride == size * block.columns and block.column_stride == size))


cdef void load_members(const Table* table, const Members* members, Form form,
                       Tile* tile) noexcept nogil:
    """Load the stored columns to their slots for that form, and weigh the rows if need be."""
    cdef double[MAX_LANES] begin, end
    cdef Py_ssize_t b, row, stored = 0
    cdef bint ragged = False
    cdef const Block* block
    cdef Side side
    cdef vec weight
    cdef int i
    for i in range(LANES):
        begin[i], end[i] = members.begin[i] - members.first[i], members.end[i] - members.first[i]
        ragged |= begin[i] > 0 or end[i] < members.rows
    tile.rows = members.rows * LANES
    cdef Py_ssize_t* rows = <Py_ssize_t*>tile.roots  # which are not needed yet
    cdef bint listed = ragged or table.index != NULL
    cdef bint weighted = table.weights.data != NULL
    cdef bint contiguous = not weighted or _is_contiguous(&table.weights)
    for b in range(table.block_count):
        contiguous &= _is_contiguous(table.blocks + b)
    if listed or not contiguous:
        _list_rows(table, members, rows)
    for b in range(table.block_count + weighted):
        block = table.blocks + b if b < table.block_count else &table.weights
        side = (PREDICTORS if stored < table.predictors
                else TARGETS if b < table.block_count else WEIGHTS)
        _copy_members(members, rows if listed or not _is_contiguous(block) else NULL, block, side,
                      tile.weights if side == WEIGHTS else slot(table, form, tile, stored), tile.ld)
        stored += block.columns
    tile.weighted = (ragged or weighted or table.drop or table.intercept
                     or table.polynomial or form != WEIGHTED)
    if not tile.weighted:
        return
    for row in range(members.rows):
        weight = load(tile.weights + row * LANES) if weighted else splat(1)
        if ragged:
            weight = where_less(splat(row), load(end), weight, splat(0))
            weight = where_less(splat(row), load(begin), splat(0), weight)
        store(tile.weights + row * LANES, weight)
    weigh_rows(table, form, tile)


cdef void _choose_basis(const Table* table, const Tile* tile, LaneFit* fit) noexcept nogil:
    """Count the rows. Shift each column by its weighted mean; a constant one becomes exactly 0."""
    cdef Py_ssize_t i, j
    cdef const double* column
    cdef vec weight, low, high, mass = splat(0), kept = splat(0), logs = splat(0), deviation
    for i from 0 <= i < tile.rows by LANES:
        weight = load(tile.weights + i)
        mass += weight
        kept += where_less(splat(0), weight, splat(1), splat(0))
    if table.weights.data != NULL:
        for i from 0 <= i < tile.rows by LANES:
            logs += log_of_weight(load(tile.weights + i))
    fit.kept, fit.log_weights = kept, logs
    mass = where_less(splat(0), mass, splat(1) / mass, splat(0))
    for j in range(stored_columns(table) if table.intercept else table.polynomial):
        column = slot(table, WEIGHTED, tile, j)
        low, high, deviation = splat(INFINITY), splat(-INFINITY), splat(0)
        for i from 0 <= i < tile.rows by LANES:
            weight = load(tile.weights + i)
            low = vmin(where_less(splat(0), weight, load(column + i), splat(INFINITY)), low)
            high = vmax(where_less(splat(0), weight, load(column + i), splat(-INFINITY)), high)
            deviation += weight * load(column + i)
        fit.basis[j] = vmax(low, vmin(high, deviation * mass))
        if table.polynomial and j == 0:
            fit.basis[0] = low + 0.5 * (high - low)
            fit.basis[stored_columns(table)] = where_less(low, high, splat(2) / (high - low),
                                                          splat(1))
        fit.basis[j] = where_less(splat(0), kept, fit.basis[j], splat(0))


cdef void _add_penalty(const Table* table, Tile* tile) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(table.intercept, table.n):
        for j in range(table.n + table.targets):
            store(tile.data + j * tile.ld + tile.rows, splat(sqrt(table.ridge) if i == j else 0))
        tile.rows += LANES


cdef int _underflowing(const Tile* tile, Py_ssize_t width) noexcept nogil:
    """The lanes with a column that is not zero, though its square may be."""
    cdef Py_ssize_t i, j
    cdef vec size
    cdef int lanes = 0
    for j in range(width):
        size = splat(0)
        for i from 0 <= i < tile.rows by LANES:
            size = vmax(size, vabs(load(tile.data + j * tile.ld + i)))
        lanes |= lanes_less(splat(0), size) & lanes_less(size, splat(1e-100))
    return lanes


cdef Py_ssize_t members_workspace(const Table* table, Py_ssize_t rows) noexcept nogil:
    return lane_fit_size(table) + tile_size(table, WEIGHTED, (rows + table.n) * LANES)


cdef int fit_members(const Table* table, const Demands* demands, const Members* members, int lanes,
                     Results* results, double* workspace) noexcept nogil:
    """Fit the members in `lanes`, by their Gram matrix and else by QR. Returns those left over."""
    cdef Py_ssize_t j, n = table.n, width = n + table.targets
    cdef Tile tile = place_tile(table, (members.rows + n * (table.ridge > 0)) * LANES,
                                workspace + lane_fit_size(table))
    cdef LaneFit fit
    cdef int i, good, suspect = 0
    place_lane_fit(&fit, table, demands, workspace)
    for i in range(LANES):
        fit.members[i] = members.numbers[i]
    load_members(table, members, WEIGHTED, &tile)
    fit.kept = splat(members.rows)
    if tile.weighted:
        _choose_basis(table, &tile, &fit)
        tile.lane_basis = <double*>fit.basis
        to_working_basis(table, WEIGHTED, &tile)
    if table.ridge > 0:
        _add_penalty(table, &tile)

    gram_by_lane(&tile, n, width, <double*>fit.matrix, <double*>fit.tails)
    for j in range(width):
        suspect |= lanes_less(fit.matrix[j * n + j] if j < n else fit.tails[j - n], splat(1e-300))
    suspect = _underflowing(&tile, width) if suspect else 0
    if demands.by_gram:
        good = lanes & solve_lanes(&fit, True, results.cond != NULL) & ~suspect
        emit_lanes(&fit, True, good, results)
        lanes &= ~good
    if table.ridge == 0:
        suspect |= lanes_less(fit.kept, splat(n))
    if demands.by_triangle and lanes & ~suspect:
        orthogonalise_by_lane(&tile, n, width, <double*>fit.matrix, <double*>fit.tails)
        good = lanes & solve_lanes(&fit, False, results.cond != NULL) & ~suspect
        emit_lanes(&fit, False, good, results)
        lanes &= ~good
    return lanes
