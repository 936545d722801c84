"""Rolling fits, with a segment of the series in each lane.

A window that ends in a segment is a *head* (the segment's rows so far), a *core* (whole earlier
segments, from a tree of summaries) and a *tail* (the rows before those). Heads grow forwards and
tails backwards, and each window merges one of each. No row is ever subtracted, so a row that has
left a window leaves no trace, and the cost per row does not depend on the window's length.

A summary is the QR triangle in Gentleman's form R = sqrt(D) U, with U of unit diagonal. Adding a
row takes no square root, and decay only scales D. With an intercept, U's first row is the weighted
means, which are kept relative to an origin that follows them, so offsets cost no digits.
"""

from libc.math cimport NAN, exp

from fastlsq._native.many.kernels.lanes cimport (
    LaneFit, emit_lanes, lane_fit_size, place_lane_fit, solve_lanes,
)
from fastlsq._native.many.kernels.stacks cimport SIDES, Members, load_members
from fastlsq._native.runtime.kernels.table cimport STORED, Tile, place_tile, tile_size
from fastlsq._native.runtime.kernels.vec cimport (
    LANES, MAX_LANES, lane, lanes_less, load, log_of_weight, round_up, splat, vec, vsqrt,
    where_less,
)

cdef enum:
    # A summary: these, then n + 1 origins, then for each row of the triangle D and the rest of U.
    KEPT
    # Under decay, sums over the rows with each one's decay factor d:
    SQUARED_MASS  # of d²
    MASS  # of d
    LOG_WEIGHTS  # of d log(weight)
    RSS
    ORIGINS
    REGISTER_ORDER = 6
    OUTWEIGHS = 1024  # a summary's rows by this factor, and its origin is no longer fit to use

cdef struct Scratch:
    Tile tile
    LaneFit fit
    vec* head
    vec* merged
    vec* penalised
    vec* row
    vec* tails
    HardWindow hard


cdef inline Py_ssize_t _size(Py_ssize_t n) noexcept nogil:
    return ORIGINS + n + 1 + n * (n + 3) // 2


cdef Py_ssize_t summary_size(Py_ssize_t n) noexcept nogil:
    return _size(n)


cdef inline Py_ssize_t _row_start(Py_ssize_t n, Py_ssize_t i) noexcept nogil:
    """D[i] is at this index plus i, and U[i, j] at this index plus j."""
    return ORIGINS + n + 1 + i * n - i * (i - 1) // 2


cdef inline void _rotate(vec* summary, Py_ssize_t n, vec* row, Py_ssize_t first,
                         vec weight) noexcept nogil:
    """Add a row whose entries before `first` are zero."""
    cdef Py_ssize_t i, j
    cdef vec* stored
    cdef vec pivot, grown, inverse, keep, take, entry
    for i in range(first, n):
        stored = summary + _row_start(n, i)
        pivot = row[i]
        grown = stored[i] + weight * pivot * pivot
        inverse = where_less(grown, splat(1e-290), splat(0), splat(1) / grown)
        keep = where_less(grown, splat(1e-290), splat(1), stored[i] * inverse)
        take = weight * pivot * inverse
        weight *= keep
        stored[i] = where_less(grown, splat(1e-290), splat(0), grown)
        for j in range(i + 1, n + 1):
            entry = row[j]
            row[j] = entry - pivot * stored[j]
            stored[j] = keep * stored[j] + take * entry
    summary[RSS] += weight * row[n] * row[n]


cdef inline void _follow_means(vec* summary, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    cdef vec moved
    for j in range(1, n + 1):
        moved = summary[ORIGINS + j] + summary[_row_start(n, 0) + j]
        summary[_row_start(n, 0) + j] -= moved - summary[ORIGINS + j]
        summary[ORIGINS + j] = moved


cdef void _yield_origin(vec* summary, Py_ssize_t n, const vec* origin, vec weight) noexcept nogil:
    """Move to the origin of what outweighs the summary, whose own rows may be far outliers."""
    cdef Py_ssize_t j
    cdef vec moved, zero = splat(0), mass = summary[_row_start(n, 0)]
    for j in range(1, n + 1):
        moved = where_less(mass * splat(OUTWEIGHS), weight, origin[j], summary[ORIGINS + j])
        moved = where_less(zero, mass, moved, summary[ORIGINS + j])
        summary[_row_start(n, 0) + j] += summary[ORIGINS + j] - moved
        summary[ORIGINS + j] = moved


cdef inline void _add_row(const Windows* windows, Scratch* scratch, Py_ssize_t index,
                          double log_age, vec* summary, Py_ssize_t n, vec* row) noexcept nogil:
    """Add a row of the tile, with its weight times exp(log_age)."""
    cdef const Table* table = windows.table
    cdef const Tile* tile = &scratch.tile
    cdef Py_ssize_t j
    cdef vec weight = load(tile.weights + index * LANES), zero = splat(0)
    cdef vec present = where_less(zero, weight, splat(1), zero)
    cdef double decay = exp(log_age) if log_age else 1
    if table.intercept and lanes_less(summary[_row_start(n, 0)] * splat(OUTWEIGHS), weight * decay):
        for j in range(n):
            scratch.row[1 + j] = load(tile.data + j * tile.ld + index * LANES)
        _yield_origin(summary, n, scratch.row, weight * decay)
    for j in range(n + 1):
        if j == 0 and table.intercept:
            row[0] = splat(1)
            continue
        row[j] = load(tile.data + (j - table.intercept) * tile.ld + index * LANES)
        if table.intercept:  # the first row is the origin, so a constant column is exactly zero
            summary[ORIGINS + j] = where_less(zero, summary[_row_start(n, 0)], summary[ORIGINS + j],
                                              where_less(zero, weight, row[j], zero))
        row[j] = where_less(zero, weight, row[j] - summary[ORIGINS + j], zero)
    summary[KEPT] += present
    if windows.log_decay:
        summary[MASS] += present * decay
        summary[SQUARED_MASS] += present * (decay * decay)
    if table.weights.data != NULL:
        summary[LOG_WEIGHTS] += log_of_weight(weight) * decay
    _rotate(summary, n, row, 0, weight * decay)
    if table.intercept:
        _follow_means(summary, n)


cdef inline void _age(vec* summary, Py_ssize_t n, vec factor) noexcept nogil:
    cdef Py_ssize_t i
    summary[SQUARED_MASS] *= factor
    for i in range(SQUARED_MASS, ORIGINS):
        summary[i] *= factor
    for i in range(n):
        summary[_row_start(n, i) + i] *= factor


cdef inline void _merge(bint intercept, vec* summary, const vec* other, Py_ssize_t n,
                        vec* row) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef const vec* stored
    for i in range(ORIGINS):
        summary[i] += other[i]
    if intercept and lanes_less(summary[_row_start(n, 0)] * splat(OUTWEIGHS),
                                other[_row_start(n, 0)]):
        _yield_origin(summary, n, other + ORIGINS, other[_row_start(n, 0)])
    for i in range(n):
        stored = other + _row_start(n, i)
        row[i] = splat(1)
        for j in range(i + 1, n + 1):
            row[j] = stored[j]
            if i == 0 and intercept:
                summary[ORIGINS + j] = where_less(splat(0), summary[_row_start(n, 0)],
                                                  summary[ORIGINS + j], other[ORIGINS + j])
                row[j] += where_less(splat(0), stored[0],
                                     other[ORIGINS + j] - summary[ORIGINS + j], splat(0))
        _rotate(summary, n, row, i, stored[i])
    if intercept:
        _follow_means(summary, n)


cdef void _merge_any(bint intercept, vec* summary, const vec* other, Py_ssize_t n,
                     vec* row) noexcept nogil:
    """`_merge`, compiled once for the places where its speed does not matter."""
    _merge(intercept, summary, other, n, row)


cdef inline void _assign(vec* summary, const vec* other, Py_ssize_t n) noexcept nogil:
    """NULL is the empty summary."""
    cdef Py_ssize_t i
    for i in range(_size(n)):
        summary[i] = splat(0) if other == NULL else other[i]


cdef inline Py_ssize_t _tail_rows(const Windows* windows) noexcept nogil:
    if windows.window == 0:
        return 0
    return windows.window - 1 - windows.core_segments * windows.segment_rows


cdef inline Py_ssize_t _tile_rows(const Windows* windows) noexcept nogil:
    return max(windows.segment_rows, _tail_rows(windows)) * LANES


cdef Py_ssize_t windows_workspace(const Windows* windows) noexcept nogil:
    cdef Py_ssize_t n = windows.table.n
    return (lane_fit_size(windows.table) + tile_size(windows.table, STORED, _tile_rows(windows))
            + MAX_LANES * ((3 + windows.segment_rows * (windows.window > 0)) * _size(n) + n + 1)
            + round_up((n + 2) * (n + 1), MAX_LANES))


cdef void _place(const Windows* windows, Scratch* scratch, double* memory) noexcept nogil:
    cdef const Table* table = windows.table
    cdef Py_ssize_t n = table.n
    place_lane_fit(&scratch.fit, table, windows.demands, memory)
    memory += lane_fit_size(table)
    scratch.tile = place_tile(table, _tile_rows(windows), memory)
    scratch.hard.matrix = memory + tile_size(table, STORED, _tile_rows(windows))
    scratch.hard.shift = scratch.hard.matrix + (n + 1) * (n + 1)
    scratch.head = <vec*>(scratch.hard.matrix + round_up((n + 2) * (n + 1), MAX_LANES))
    scratch.merged = scratch.head + _size(n)
    scratch.penalised = scratch.merged + _size(n)
    scratch.row = scratch.penalised + _size(n)
    scratch.tails = scratch.row + n + 1


cdef void _load(const Windows* windows, Py_ssize_t segment, Py_ssize_t offset, Py_ssize_t rows,
                Tile* tile) noexcept nogil:
    """For the segments from this one on, the rows that start `offset` from each one's first."""
    cdef Members members
    cdef int i, side
    members.rows = rows
    for i in range(LANES):
        members.first[i] = (segment + i) * windows.segment_rows + offset
        members.begin[i], members.end[i] = 0, windows.table.rows
        for side in range(<int>SIDES):
            members.offsets[side][i] = 0
    load_members(windows.table, &members, STORED, tile)


cdef void _gather(const Windows* windows, int level, const Py_ssize_t* nodes, const double* ages,
                  vec* out) noexcept nogil:
    """Each lane's node of the tree, older by its age in rows. A negative node is empty."""
    cdef Py_ssize_t e, n = windows.table.n, size = _size(n)
    cdef double* values = <double*>out
    cdef const double* node
    cdef double[MAX_LANES] factors
    cdef int i
    _assign(out, NULL, n)
    for i in range(LANES):
        factors[i] = 1
        if not 0 <= nodes[i] < windows.segments >> level:
            continue
        node = windows.tree + (windows.level_start[level] + nodes[i]) * size
        factors[i] = exp(windows.log_decay * ages[i])
        for e in range(size):
            values[e * LANES + i] = node[e]
    _age(out, n, load(factors))


cdef inline void _advance(const Windows* windows, Scratch* scratch, Py_ssize_t index, double decay,
                          Py_ssize_t n, vec* row) noexcept nogil:
    if windows.log_decay:
        _age(scratch.head, n, splat(decay))
    _add_row(windows, scratch, index, 0, scratch.head, n, row)


cdef void summarise(const Windows* windows, int level, Py_ssize_t first,
                    double* workspace) noexcept nogil:
    """Fill a vector of the tree's nodes, from the rows or from the level below."""
    cdef Py_ssize_t index, n = windows.table.n, size = _size(n)
    cdef Py_ssize_t[MAX_LANES] nodes
    cdef double[MAX_LANES] ages
    cdef Scratch scratch
    cdef double decay = exp(windows.log_decay)
    cdef int i, side
    _place(windows, &scratch, workspace)
    if level == 0:
        _assign(scratch.head, NULL, n)
        _load(windows, first, 0, windows.segment_rows, &scratch.tile)
        for index in range(windows.segment_rows):
            _advance(windows, &scratch, index, decay, n, scratch.row)
    else:
        for side in range(2):
            for i in range(LANES):
                nodes[i] = 2 * (first + i) + side
                ages[i] = 0 if side else windows.segment_rows << level - 1
            _gather(windows, level - 1, nodes, ages, scratch.head if side else scratch.merged)
        _merge_any(windows.table.intercept, scratch.head, scratch.merged, n, scratch.row)
    for i in range(min((windows.segments >> level) - first, LANES)):
        for index in range(size):
            windows.tree[(windows.level_start[level] + first + i) * size + index] = lane(
                scratch.head[index], i)


cdef void _start_heads(const Windows* windows, Scratch* scratch, Py_ssize_t first) noexcept nogil:
    """Start each head as its core, which takes at most two nodes from each level."""
    cdef Py_ssize_t[MAX_LANES] low, high, nodes
    cdef double[MAX_LANES] ages
    cdef int i, level, side
    cdef bint wanted
    _assign(scratch.head, NULL, windows.table.n)
    for i in range(LANES):
        low[i], high[i] = max(first + i - windows.core_segments, 0), first + i
    for level in range(windows.levels):
        for side in range(2):
            wanted = False
            for i in range(LANES):
                nodes[i] = -1
                if low[i] < high[i] and (high[i] if side else low[i]) % 2:
                    nodes[i] = high[i] - 1 if side else low[i]
                    wanted = True
                ages[i] = (first + i - (nodes[i] + 1 << level)) * windows.segment_rows
            if wanted:
                _gather(windows, level, nodes, ages, scratch.merged)
                _merge_any(windows.table.intercept, scratch.head, scratch.merged, windows.table.n,
                           scratch.row)
        for i in range(LANES):
            low[i], high[i] = (low[i] + 1) // 2, high[i] // 2


cdef inline void _to_triangle(const vec* summary, Py_ssize_t n, LaneFit* fit) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef vec root
    for i in range(n):
        root = vsqrt(summary[_row_start(n, i) + i])
        fit.matrix[i * n + i] = root
        for j in range(i + 1, n + 1):
            fit.matrix[j * n + i] = root * summary[_row_start(n, i) + j]
    if fit.table.intercept:
        for j in range(n):
            fit.basis[j] = summary[ORIGINS + 1 + j]
    fit.tails[0], fit.kept, fit.log_weights = summary[RSS], summary[KEPT], summary[LOG_WEIGHTS]


cdef void _penalise(const Windows* windows, Scratch* scratch, const vec* summary) noexcept nogil:
    cdef const Table* table = windows.table
    cdef Py_ssize_t i, j, n = table.n
    _assign(scratch.penalised, summary, n)
    for i in range(table.intercept, n):
        for j in range(n + 1):
            scratch.row[j] = splat(i == j)
        _rotate(scratch.penalised, n, scratch.row, i, splat(table.ridge))
    _to_triangle(scratch.penalised, n, &scratch.fit)


cdef void _hand_over(const Windows* windows, Scratch* scratch, const vec* summary, int lanes,
                     int worker) noexcept nogil:
    cdef LaneFit* fit = &scratch.fit
    cdef HardWindow* hard = &scratch.hard
    cdef Py_ssize_t a, b, n = windows.table.n
    cdef int i
    _to_triangle(summary, n, fit)
    for i in range(LANES):
        if not lanes >> i & 1:
            continue
        for b in range(n + 1):
            hard.shift[b] = lane(fit.basis[b], i)
            for a in range(n + 1):
                hard.matrix[b * (n + 1) + a] = (lane(fit.matrix[b * n + a], i) if a <= min(b, n - 1)
                                                else 0)
        hard.matrix[(n + 1) * (n + 1) - 1] = lane(vsqrt(fit.tails[0]), i)
        hard.row, hard.kept = fit.members[i], lane(fit.kept, i)
        hard.log_weights = lane(fit.log_weights, i)
        windows.redo(windows.context, worker, hard)


cdef void _forget(const Windows* windows, vec* summary) noexcept nogil:
    """Make a column constant once only forgotten rows say that it is not."""
    cdef Py_ssize_t i, j, n = windows.table.n, first = windows.table.intercept
    cdef vec* stored
    cdef vec square, floor
    for j in range(first, n):
        square, floor = summary[_row_start(n, j) + j], splat(windows.floors[j - first])
        for i in range(first, j):
            stored = summary + _row_start(n, i)
            square += stored[i] * stored[j] * stored[j]
        if lanes_less(square, floor):
            for i in range(j + 1):
                stored = summary + _row_start(n, i)
                stored[j] = where_less(square, floor, splat(0), stored[j])


cdef void _write_masses(const LaneFit* fit, const vec* summary, int lanes,
                        Results* results) noexcept nogil:
    cdef vec effective = summary[MASS] * summary[MASS] / summary[SQUARED_MASS]
    cdef int i
    for i in range(LANES):
        if lanes >> i & 1:
            results.mass[fit.members[i]] = lane(summary[MASS], i)
            results.effective_rows[fit.members[i]] = lane(effective, i)


cdef void _conclude(const Windows* windows, Scratch* scratch, const vec* summary, int lanes,
                    int worker) noexcept nogil:
    """Solve and write the windows whose triangles are in the lane fit."""
    cdef LaneFit* fit = &scratch.fit
    cdef double[MAX_LANES] ready
    cdef int i
    for i in range(LANES):
        ready[i] = fit.members[i] >= windows.first_ready
    # Too few rows, or all of them decayed to nothing, is no fit.
    cdef vec rows = fit.kept * load(ready)
    if windows.log_decay and not windows.only_reduce:
        rows = where_less(splat(FORGOTTEN), summary[MASS], rows, splat(0))
    cdef int short = lanes_less(rows, splat(windows.least_rows))
    if windows.only_reduce:
        _hand_over(windows, scratch, summary, lanes & ~short, worker)
        return
    if windows.log_decay:
        _write_masses(fit, summary, lanes, windows.results)
    if windows.table.ridge > 0:
        _penalise(windows, scratch, summary)
    cdef int good = solve_lanes(fit, False, False)
    if lanes & short:
        fit.rank = where_less(rows, splat(windows.least_rows), splat(0), fit.rank)
        fit.rss[0] = where_less(rows, splat(windows.least_rows), splat(NAN), fit.rss[0])
    emit_lanes(fit, False, lanes & (good | short), windows.results)
    if lanes & ~(good | short):
        _hand_over(windows, scratch, summary, lanes & ~(good | short), worker)


cdef inline void _fit(const Windows* windows, Scratch* scratch, Py_ssize_t first, int worker,
                      Py_ssize_t n, vec* row) noexcept nogil:
    cdef Py_ssize_t index, rows = windows.segment_rows, tail_rows = _tail_rows(windows)
    cdef double decay = exp(windows.log_decay)
    cdef vec* summary = scratch.head
    cdef int i, lanes
    if windows.window:
        _assign(scratch.merged, NULL, n)
        _load(windows, first, 1 - windows.window, tail_rows, &scratch.tile)
        for index in range(tail_rows, -1, -1):  # the tail from this row on, as of the head's start
            if index < tail_rows:
                _add_row(windows, scratch, index,
                         windows.log_decay * (windows.window - 2 - index), scratch.merged, n, row)
            if index < rows:
                _assign(scratch.tails + index * _size(n), scratch.merged, n)
    _load(windows, first, 0, rows, &scratch.tile)
    for index in range(rows):
        _advance(windows, scratch, index, decay, n, row)
        if windows.window:
            summary = scratch.tails + index * _size(n)
            if windows.log_decay:
                _age(summary, n, splat(exp(windows.log_decay * (index + 1))))
            _merge(windows.table.intercept, summary, scratch.head, n, row)
        if windows.log_decay and not windows.only_reduce:
            _forget(windows, summary)
        lanes = 0
        for i in range(LANES):
            scratch.fit.members[i] = (first + i) * rows + index
            lanes |= (scratch.fit.members[i] < windows.table.rows) << i
        _to_triangle(summary, n, &scratch.fit)
        _conclude(windows, scratch, summary, lanes, worker)


cdef void fit_windows(const Windows* windows, Py_ssize_t first, int worker,
                      double* workspace) noexcept nogil:
    """Fit every window that ends in a vector of segments."""
    cdef vec[REGISTER_ORDER + 1] row
    cdef Py_ssize_t n = windows.table.n
    cdef Scratch scratch
    _place(windows, &scratch, workspace)
    _start_heads(windows, &scratch, first)
    if n == 2:
        _fit(windows, &scratch, first, worker, 2, row)
    elif n == 3:
        _fit(windows, &scratch, first, worker, 3, row)
    elif n == 4:
        _fit(windows, &scratch, first, worker, 4, row)
    elif n == 5:
        _fit(windows, &scratch, first, worker, 5, row)
    elif n == 6:
        _fit(windows, &scratch, first, worker, 6, row)
    else:
        _fit(windows, &scratch, first, worker, n, scratch.row)
