"""Cut tiles from a table: the one reader of the caller's memory.

Dtypes, strides, weights, gaps, shifts, polynomial bases and the ridge penalty all end here, so
every other kernel sees a small column-major float64 matrix that sits in cache.
"""

from libc.math cimport INFINITY, pow, sqrt
from libc.string cimport memset

from fastlsq._native.runtime.kernels.table cimport (
    EXACT, FLOAT32, FLOAT64, INT64, STORED, WEIGHTED, Dtype, element, item_size, load_elements,
    slot, stored_columns, tile_columns,
)
from fastlsq._native.runtime.kernels.twofold cimport (
    Twofold, chebyshev_step, exact_sum, normalised, scaled, times, twofold,
)
from fastlsq._native.runtime.kernels.vec cimport (
    ALL_LANES, LANES, MAX_LANES, lane, lane_numbers, lanes_less, largest, load, log_of_weight,
    prefetch, round_up, smallest, splat, store, total, transpose, vec, vexp, vmax, vmin, vsqrt,
    where_finite, where_less,
)

cdef enum:
    ROWS_AHEAD = 24  # of scattered rows, fetched early


cdef inline void _copy_columns(const char* start, Py_ssize_t column_stride, Py_ssize_t columns,
                               Dtype dtype, Py_ssize_t count, double* out,
                               Py_ssize_t ld) noexcept nogil:
    """Each column is contiguous."""
    cdef Py_ssize_t i, j, whole = count // LANES * LANES
    cdef const char* column
    for j in range(columns):
        column = start + j * column_stride
        for i from 0 <= i < whole by LANES:
            prefetch(column + (i + count) * item_size(dtype), 0, 2)
            store(out + j * ld + i, load_elements(column + i * item_size(dtype), dtype, LANES))
        if whole < count:
            store(out + j * ld + whole,
                  load_elements(column + whole * item_size(dtype), dtype, count - whole))


cdef inline void _copy_square(const char* start, Py_ssize_t row_stride, Dtype dtype, int step,
                              int rows, int span, int most, double* out,
                              Py_ssize_t ld) noexcept nogil:
    """`most` is a constant bound on `span`, which lets the compiler drop unused shuffles."""
    cdef vec[MAX_LANES] square
    cdef int i
    for i in range(LANES):
        square[i] = load_elements(start + i * row_stride, dtype, span) if i < rows else splat(0)
    transpose(square)
    for i in range(most):
        if i < span and i % step == 0:
            store(out + i // step * ld, square[i])


cdef inline void _copy_strip(const char* start, Py_ssize_t row_stride, Py_ssize_t span, Dtype dtype,
                             int step, int rows, double* out, Py_ssize_t ld) noexcept nogil:
    cdef Py_ssize_t j, whole = span // LANES * LANES
    for j from 0 <= j < whole by LANES:
        _copy_square(start + j * item_size(dtype), row_stride, dtype, step, rows, LANES, LANES,
                     out + j // step * ld, ld)
    start += whole * item_size(dtype)
    out += whole // step * ld
    if span - whole > LANES // 2:
        _copy_square(start, row_stride, dtype, step, rows, span - whole, LANES, out, ld)
    elif span - whole > LANES // 4:
        _copy_square(start, row_stride, dtype, step, rows, span - whole, LANES // 2, out, ld)
    elif span > whole:
        _copy_square(start, row_stride, dtype, step, rows, span - whole, LANES // 4, out, ld)


cdef inline void _copy_rows(const char* start, Py_ssize_t row_stride, Py_ssize_t columns,
                            Dtype dtype, int step, Py_ssize_t count, double* out,
                            Py_ssize_t ld) noexcept nogil:
    """Each row is contiguous, or with a `step` of 2 is one part of contiguous complex numbers."""
    cdef Py_ssize_t i, whole = count // LANES * LANES, span = (columns - 1) * step + 1
    for i from 0 <= i < whole by LANES:
        _copy_strip(start + i * row_stride, row_stride, span, dtype, step, LANES, out + i, ld)
    if whole < count:
        _copy_strip(start + whole * row_stride, row_stride, span, dtype, step, count - whole,
                    out + whole, ld)


cdef inline bint _copy_by_vectors(const Block* block, Dtype dtype, const char* start,
                                  Py_ssize_t count, double* out, Py_ssize_t ld) noexcept nogil:
    """False if the block has another dtype, or strides that do not allow it."""
    cdef Py_ssize_t down = block.row_stride, across = block.column_stride, size = item_size(dtype)
    if block.dtype != dtype:
        return False
    if down == size:
        _copy_columns(start, across, block.columns, dtype, count, out, ld)
    elif across == size and block.columns > 1:
        _copy_rows(start, down, block.columns, dtype, 1, count, out, ld)
    elif across == 2 * size and block.columns > 1 and dtype != INT64:
        _copy_rows(start, down, block.columns, dtype, 2, count, out, ld)
    else:
        return False
    return True


cdef inline void _gather(const char* start, Py_ssize_t stride, Dtype dtype, Py_ssize_t count,
                         double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = element(start + i * stride, dtype)


cdef void copy_block(const Block* block, const Py_ssize_t* index, Py_ssize_t first,
                     Py_ssize_t count, double* out, Py_ssize_t ld) noexcept nogil:
    """Copy rows first .. first + count as column-major doubles, zero-padded to MAX_LANES rows."""
    cdef const char* start = block.data + first * block.row_stride
    cdef Py_ssize_t i, j, columns = block.columns
    cdef Py_ssize_t down = block.row_stride, across = block.column_stride
    cdef Py_ssize_t written = round_up(count, LANES)
    cdef Dtype dtype = block.dtype
    if index != NULL:
        written = count
        for i in range(count):
            prefetch(block.data + index[first + min(i + ROWS_AHEAD, count - 1)] * down, 0, 3)
            start = block.data + index[first + i] * down
            for j in range(columns):
                out[j * ld + i] = element(start + j * across, dtype)
    elif not (_copy_by_vectors(block, FLOAT64, start, count, out, ld)
              or _copy_by_vectors(block, FLOAT32, start, count, out, ld)
              or _copy_by_vectors(block, INT64, start, count, out, ld)):
        written = count
        for j in range(columns):
            if dtype == INT64:
                _gather(start + j * across, down, INT64, count, out + j * ld)
            elif dtype == FLOAT64:
                _gather(start + j * across, down, FLOAT64, count, out + j * ld)
            else:
                _gather(start + j * across, down, dtype, count, out + j * ld)
    for i in range(written, round_up(count, MAX_LANES)):
        for j in range(columns):
            out[j * ld + i] = 0


cdef inline void _clear(double* column, Py_ssize_t rows) noexcept nogil:
    memset(column, 0, rows * sizeof(double))


cdef void _drop_rows(const Table* table, Form form, Tile* tile) noexcept nogil:
    """Zero each row that holds NaN or infinity, and its weight."""
    cdef Py_ssize_t i, j
    cdef double* column
    cdef vec probe
    for i from 0 <= i < tile.rows by LANES:
        probe = load(tile.weights + i) * 0.0
        for j in range(stored_columns(table)):
            probe += load(slot(table, form, tile, j) + i) * 0.0
        if lanes_less(probe, splat(1)) == ALL_LANES:
            continue
        store(tile.weights + i, where_finite(probe, load(tile.weights + i), splat(0)))
        for j in range(stored_columns(table)):
            column = slot(table, form, tile, j) + i
            store(column, where_finite(probe, load(column), splat(0)))


cdef void weigh_rows(const Table* table, Form form, Tile* tile) noexcept nogil:
    """Given the stored columns and weights: drop rows, and find the working weights and roots."""
    cdef Py_ssize_t i
    cdef vec weight, present, kept = splat(0)
    cdef double scale = 1 if form == STORED or table.prepared else table.basis.root_weight_scale
    cdef bint uneven = (table.weights.data != NULL and not table.equal_weights) or table.log_decay
    if table.drop:
        _drop_rows(table, form, tile)
    for i from 0 <= i < tile.rows by LANES:
        weight = load(tile.weights + i)
        present = where_less(splat(0), weight, splat(1), splat(0))
        kept += present
        if not uneven:
            weight = present
        # A negative weight becomes NaN here, which sends the ladder to look for the cause.
        store(tile.roots + i, (vsqrt(weight) if uneven else weight) * scale)
        store(tile.weights + i, weight * scale * scale)
    tile.kept = <Py_ssize_t>total(kept)


cdef inline vec _if_kept(vec value, vec root) noexcept nogil:
    """Zero in a row of no weight, whose values may be huge. NaN and infinity still give NaN."""
    return where_less(splat(0), root, value, value * 0.0)


cdef inline vec _shift(const Table* table, const Tile* tile, Py_ssize_t stored) noexcept nogil:
    if tile.lane_basis != NULL:
        return load(tile.lane_basis + stored * LANES)
    return splat(table.basis.shift[stored])


cdef inline void _weigh_column(double* column, const double* roots, Py_ssize_t rows, double scale,
                               vec shift) noexcept nogil:
    cdef Py_ssize_t i
    cdef vec root
    for i from 0 <= i < rows by LANES:
        root = load(roots + i)
        store(column + i, (_if_kept(load(column + i), root) * scale - shift) * root)


cdef inline Twofold _exactly_shifted(vec value, vec root, double scale, vec shift) noexcept nogil:
    return exact_sum(_if_kept(value, root) * scale, _if_kept(-shift, root))


cdef inline vec _first_term(const Table* table, vec x, vec root) noexcept nogil:
    """1 with an intercept, and the predictor without. Even degree 0 must notice NaN."""
    return (splat(1) if table.intercept else _if_kept(x, root) * table.basis.scale[0]) + x * 0.0


cdef void _expand_newton(const Table* table, Form form, Tile* tile) noexcept nogil:
    """Each factor is an exact difference, so even the smallest entries keep their digits."""
    cdef Py_ssize_t i, j
    cdef Twofold term
    cdef vec root, x
    for i from 0 <= i < tile.rows by LANES:
        root, x = load(tile.roots + i), load(tile.spare + i)
        term = twofold(_first_term(table, x, root) * (root if form == WEIGHTED else splat(1)),
                       splat(0))
        for j in range(table.n):
            store(tile.data + j * tile.ld + i, term.high)
            if form == EXACT:
                store(tile.low + j * tile.ld + i, term.low)
            term = normalised(times(term, scaled(_exactly_shifted(
                x, root, table.basis.scale[0], splat(table.basis.nodes[j])), table.basis.gains[j])))


cdef inline void _expand_chebyshev(const Table* table, Form form, Tile* tile) noexcept nogil:
    """Fill the design with T_j(t) times the first term."""
    cdef Py_ssize_t i, j, ld = tile.ld, n = table.n
    cdef Twofold t, last, current, following
    cdef vec root, x, factor, zero = splat(0), shift = _shift(table, tile, 0)
    cdef vec stretch = (splat(table.basis.stretch) if tile.lane_basis == NULL
                        else _shift(table, tile, stored_columns(table)))
    for i from 0 <= i < tile.rows by LANES:
        root = load(tile.roots + i)
        x = load(tile.spare + i)
        t = _exactly_shifted(x, root, table.basis.scale[0], shift)
        factor = _first_term(table, x, root)
        if form == WEIGHTED:
            t.high *= stretch
            current.high = factor * root
            last.high = current.high * t.high  # T[-1] = T[1]
            for j in range(n):
                store(tile.data + j * ld + i, current.high)
                last.high, current.high = current.high, 2.0 * t.high * current.high - last.high
        else:
            t = normalised(times(t, twofold(stretch, zero)))
            current = twofold(factor, zero)
            last = times(current, t)
            for j in range(n):
                store(tile.data + j * ld + i, current.high)
                store(tile.low + j * ld + i, current.low)
                following = chebyshev_step(times(t, current), last)
                last = current
                current = following


cdef void to_working_basis(const Table* table, Form form, Tile* tile) noexcept nogil:
    cdef Py_ssize_t i, j, rows = tile.rows
    cdef double* column
    cdef Twofold value
    if table.polynomial and table.basis.distinct:
        _expand_newton(table, form, tile)
    elif table.polynomial and form == WEIGHTED:
        _expand_chebyshev(table, WEIGHTED, tile)
    elif table.polynomial:
        _expand_chebyshev(table, EXACT, tile)
    elif table.intercept:
        for i from 0 <= i < rows by LANES:
            store(tile.data + i, load(tile.roots + i) if form == WEIGHTED else splat(1))
        if form == EXACT:
            _clear(tile.low, rows)
    for j in range(table.polynomial, stored_columns(table)):
        column = slot(table, form, tile, j)
        if form == WEIGHTED:
            _weigh_column(column, tile.roots, rows, table.basis.scale[j], _shift(table, tile, j))
            continue
        for i from 0 <= i < rows by LANES:
            value = _exactly_shifted(load(column + i), load(tile.roots + i), table.basis.scale[j],
                                     _shift(table, tile, j))
            store(column + i, value.high)
            store(tile.low + (column - tile.data) + i, value.low)


cdef void load_tile(const Table* table, Form form, bint imaginary, Py_ssize_t first,
                    Py_ssize_t count, Tile* tile) noexcept nogil:
    """Load rows first .. first + count; of the lower half of a complex problem if `imaginary`."""
    cdef const Block* blocks = table.imaginary_blocks if imaginary else table.blocks
    cdef Py_ssize_t b, i, j, stored = 0, width = table.n + table.targets
    cdef double* column
    cdef vec age
    cdef bint as_stored = table.prepared or (
        table.basis.identity and not table.intercept and not table.polynomial)
    tile.rows = round_up(count, MAX_LANES)
    tile.kept = count
    tile.penalty = False
    for b in range(table.block_count):
        column = slot(table, form, tile, stored)
        copy_block(blocks + b, table.index, first, count, column, tile.ld)
        stored += blocks[b].columns
        if b == 1 and table.imaginary_blocks != NULL and not imaginary:
            for j in range(blocks[b].columns):
                for i from 0 <= i < tile.rows by LANES:
                    store(column + j * tile.ld + i, -load(column + j * tile.ld + i))
    tile.ahead = tile.ahead_end = blocks[0].data
    if table.index == NULL and 0 < blocks[0].row_stride <= 2 * 8 * blocks[0].columns:
        tile.ahead += (first + count) * blocks[0].row_stride
        tile.ahead_end += min(first + 2 * count, table.rows) * blocks[0].row_stride

    tile.weighted = (table.weights.data != NULL or table.drop or table.log_decay or not as_stored
                     or form != WEIGHTED)
    if not tile.weighted:
        return
    if table.weights.data != NULL:
        copy_block(&table.weights, table.index, first, count, tile.weights, tile.ld)
    else:
        for i from 0 <= i < tile.rows by LANES:
            store(tile.weights + i,
                  where_less(lane_numbers(), splat(count - i), splat(1), splat(0)))
    if table.log_decay:
        for i from 0 <= i < tile.rows by LANES:
            age = vmax(splat(table.rows - 1 - first - i) - lane_numbers(), splat(0))
            store(tile.weights + i, load(tile.weights + i) * vexp(table.log_decay * age))
    weigh_rows(table, form, tile)
    if form == STORED:
        return
    if not table.prepared:
        to_working_basis(table, form, tile)
    elif form == EXACT:
        _clear(tile.low, width * tile.ld)


cdef void load_penalty(const Table* table, Form form, Py_ssize_t first, Py_ssize_t count,
                       Tile* tile) noexcept nogil:
    """Ridge as rows: row i is sqrt(ridge) times the map from the unknowns to coefficient i."""
    cdef Py_ssize_t i, j, n = table.n
    cdef double root = sqrt(table.ridge) * table.basis.root_weight_scale
    tile.rows = round_up(count, MAX_LANES)
    tile.kept = 0
    tile.penalty = True
    tile.weighted = form == EXACT
    _clear(tile.data, tile_columns(table) * tile.ld * (2 if form == EXACT else 1))
    for i in range(tile.rows):
        tile.weights[i] = 1
    for i in range(max(first, <Py_ssize_t>table.intercept), first + count):
        if not table.polynomial:
            tile.data[i * tile.ld + i - first] = root * table.basis.scale[i - table.intercept]
            continue
        for j in range(i, n):
            tile.data[j * tile.ld + i - first] = (
                root * pow(table.basis.scale[0], i + 1 - table.intercept)
                * table.basis.powers[j * n + i])


cdef void widen_range(const double* values, const double* weights, Py_ssize_t rows,
                      double* low, double* high) noexcept nogil:
    """Extend [low, high] over the rows with a weight. Any NaN or infinity makes `high` NaN."""
    cdef Py_ssize_t i
    cdef vec value, weight, poison = splat(0), least = splat(INFINITY), most = splat(-INFINITY)
    for i from 0 <= i < rows by LANES:
        value = load(values + i)
        weight = load(weights + i)
        poison += value * 0.0
        least = vmin(where_less(splat(0), weight, value, least), least)
        most = vmax(where_less(splat(0), weight, value, most), most)
    low[0] = min(low[0], smallest(least))
    high[0] = lane(vmax(splat(largest(most)), splat(high[0])), 0) + total(poison)


cdef double sum_of_logs(const double* weights, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t i
    cdef vec logs = splat(0)
    for i from 0 <= i < rows by LANES:
        logs += log_of_weight(load(weights + i))
    return total(logs)
