"""Reduce the rows of [A b] to a small matrix: by sums, by reflections or by rotations."""

from libc.math cimport log
from libc.string cimport memset

from fastlsq._native.dense.kernels.tiles cimport load_penalty, load_tile, sum_of_logs
from fastlsq._native.dense.sweep cimport Sweep, new_sweep, run_sweep
from fastlsq._native.runtime.arena cimport Arena, rewind, take
from fastlsq._native.runtime.kernels.products cimport add_products, add_squares, reflect_into
from fastlsq._native.runtime.kernels.table cimport BLOCK, WEIGHTED, place_tile, tile_ld, tile_size
from fastlsq._native.runtime.kernels.vec cimport MAX_LANES, round_up
from fastlsq._native.runtime.lapack cimport fits, stacked_qr, stacked_qr_work, view
from fastlsq._native.runtime.pool cimport run_tasks
from fastlsq._native.runtime.rotations cimport rotate_in
from fastlsq._native.runtime.status cimport INTERRUPTED, NO_MEMORY, OK, TOO_LARGE

cdef enum:
    # Beyond this size a Gram matrix outgrows the L2 cache, and the workers share one copy.
    SHARED_GRAM_DOUBLES = 1 << 16
    SLAB_DOUBLES = 1 << 21
    STRIP_ROWS = 64  # of a slab, loaded by one task
    STRIPS = 8
    SLAB_ROWS = STRIPS * STRIP_ROWS
    PATCH_COLUMNS = 128  # a slab's columns that stay in the L2 cache during one task
    # Beyond this many columns LAPACK's wider panels beat ours.
    LAPACK_QR_COLUMNS = 700


cdef inline Reduction _laid_out(const Table* table, double* state) noexcept nogil:
    cdef Reduction reduction
    reduction.state = reduction.kept = state
    reduction.log_weights = state + 1
    reduction.tails = state + 2
    reduction.matrix = view(state + round_up(2 + table.targets, MAX_LANES), table.n,
                            table.n + table.targets, tile_ld(table.n))
    return reduction


cdef inline Py_ssize_t _state_size(const Table* table) noexcept nogil:
    return (round_up(2 + table.targets, MAX_LANES)
            + tile_ld(table.n) * (table.n + table.targets + BLOCK - 1))


cdef Status new_reduction(const Table* table, Reduction* reduction, Job* job) noexcept nogil:
    if not fits(table.n + table.targets + SLAB_ROWS):
        return TOO_LARGE
    cdef double* state = take(&job.arena, _state_size(table))
    if job.arena.failed:
        return NO_MEMORY
    reduction[0] = _laid_out(table, state)
    return OK


cdef void count_rows(const Table* table, const Tile* tile, double* kept,
                     double* log_weights) noexcept nogil:
    kept[0] += tile.kept
    if table.weights.data != NULL and not tile.penalty:
        log_weights[0] += (sum_of_logs(tile.weights, tile.rows)
                           - 2 * tile.kept * log(table.basis.root_weight_scale))


cdef void _sum_tile(const Sweep* sweep, Tile* tile, Py_ssize_t first, double* state,
                    double* scratch) noexcept nogil:
    cdef const Table* table = sweep.table
    cdef Reduction sums = _laid_out(table, state)
    count_rows(table, tile, sums.kept, sums.log_weights)
    add_products(tile, 0, table.n, (<const Py_ssize_t*>sweep.context)[0], sums.matrix.columns,
                 sums.matrix.data, sums.matrix.ld)
    add_squares(tile, table.n, table.targets, sums.tails)


cdef struct Slab:
    const Table* table
    Reduction* sums
    Tile tile
    bint imaginary
    Py_ssize_t first
    Py_ssize_t count
    Py_ssize_t row_patches
    double[STRIPS] kept
    double[STRIPS] log_weights


cdef void _load_strip(void* context, Py_ssize_t index, int worker) noexcept nogil:
    cdef Slab* slab = <Slab*>context
    cdef Tile strip = slab.tile
    cdef Py_ssize_t offset = index * STRIP_ROWS
    strip.data += offset
    strip.weights += offset
    strip.roots += offset
    strip.spare += offset
    load_tile(slab.table, WEIGHTED, slab.imaginary, slab.first + offset,
              min(STRIP_ROWS, slab.count - offset), &strip)
    count_rows(slab.table, &strip, &slab.kept[index], &slab.log_weights[index])


cdef void _sum_patch(void* context, Py_ssize_t index, int worker) noexcept nogil:
    cdef Slab* slab = <Slab*>context
    cdef Tile tile = slab.tile
    cdef Matrix gram = slab.sums.matrix
    cdef Py_ssize_t row = index % slab.row_patches * PATCH_COLUMNS
    cdef Py_ssize_t column = index // slab.row_patches * PATCH_COLUMNS
    cdef Py_ssize_t end = min(column + PATCH_COLUMNS, gram.columns)
    add_products(&tile, row, min(row + PATCH_COLUMNS, gram.rows), column, end, gram.data, gram.ld)
    if row == 0:
        column = max(column, gram.rows)
        add_squares(&tile, column, end - column, slab.sums.tails + column - gram.rows)


cdef Status _reduce_to_shared_gram(const Table* table, Reduction* sums, Job* job) noexcept nogil:
    """The workers load a slab of rows together, and then each sums its own patches."""
    cdef Arena mark = job.arena
    cdef Py_ssize_t i, part, total, width = sums.matrix.columns
    cdef Py_ssize_t rows = min(SLAB_ROWS, max(SLAB_DOUBLES // width, STRIP_ROWS),
                               max(table.rows, table.n))
    cdef Slab slab
    cdef double* memory = take(&job.arena, tile_size(table, WEIGHTED, rows))
    if job.arena.failed:
        return NO_MEMORY
    memset(&slab, 0, sizeof(slab))
    memset(sums.state, 0, _state_size(table) * sizeof(double))
    slab.table = table
    slab.sums = sums
    slab.tile = place_tile(table, rows, memory)
    slab.row_patches = max((table.n + PATCH_COLUMNS - 1) // PATCH_COLUMNS, 1)
    for part in range(3):  # the data, its imaginary half, the penalty
        slab.imaginary = part == 1
        total = (table.rows if part == 0
                 else table.rows * (table.imaginary_blocks != NULL) if part == 1
                 else table.n * (table.ridge > 0))
        slab.first = 0
        while slab.first < total:
            slab.count = min(rows, total - slab.first)
            if part == 2:
                load_penalty(table, WEIGHTED, slab.first, slab.count, &slab.tile)
            else:
                run_tasks(job, _load_strip, &slab, (slab.count + STRIP_ROWS - 1) // STRIP_ROWS)
            slab.tile.rows = round_up(slab.count, MAX_LANES)
            if run_tasks(job, _sum_patch, &slab,
                         slab.row_patches * ((width + PATCH_COLUMNS - 1) // PATCH_COLUMNS)) != OK:
                return INTERRUPTED
            slab.first += rows
    for i in range(STRIPS):
        sums.kept[0] += slab.kept[i]
        sums.log_weights[0] += slab.log_weights[i]
    rewind(&job.arena, mark)
    return OK


cdef Status reduce_to_gram(const Table* table, bint targets_only, Reduction* reduction,
                           Job* job) noexcept nogil:
    """With `targets_only`, A'A is left out."""
    cdef Py_ssize_t first_column = table.n if targets_only else 0
    cdef Sweep sweep = new_sweep(table, WEIGHTED, _state_size(table))
    if sweep.state_size > SHARED_GRAM_DOUBLES and not targets_only:
        return _reduce_to_shared_gram(table, reduction, job)
    sweep.work_per_row = table.n * ((table.n - first_column) // 2 + table.targets)
    sweep.context = &first_column
    sweep.absorb = _sum_tile
    return run_sweep(&sweep, reduction.state, job)


cdef void _reflect_tile(const Sweep* sweep, Tile* tile, Py_ssize_t first, double* state,
                        double* work) noexcept nogil:
    cdef const Table* table = sweep.table
    cdef Reduction qr = _laid_out(table, state)
    count_rows(table, tile, qr.kept, qr.log_weights)
    if sweep.serial:
        stacked_qr(qr.matrix, view(tile.data, tile.rows, qr.matrix.columns, tile.ld),
                   <double*>sweep.context)
    else:
        reflect_into(tile, table.n, qr.matrix.columns, qr.matrix.data, qr.matrix.ld)
    add_squares(tile, table.n, table.targets, qr.tails)


cdef void _rotate_tile(const Sweep* sweep, Tile* tile, Py_ssize_t first, double* state,
                       double* scratch) noexcept nogil:
    cdef const Table* table = sweep.table
    cdef Reduction qr = _laid_out(table, state)
    cdef Py_ssize_t i
    count_rows(table, tile, qr.kept, qr.log_weights)
    for i in range(tile.rows):
        rotate_in(qr.matrix, tile.data + i, tile.ld)
    add_squares(tile, table.n, table.targets, qr.tails)


cdef void _merge_triangles(const Sweep* sweep, double* state, double* later) noexcept nogil:
    """The later triangle's rows are absorbed like any tile."""
    cdef Matrix triangle = _laid_out(sweep.table, later).matrix
    cdef Py_ssize_t i
    cdef Tile tile
    for i in range(triangle.data - later):
        state[i] += later[i]
    memset(&tile, 0, sizeof(tile))
    tile.data = triangle.data
    tile.ld = triangle.ld
    tile.rows = round_up(triangle.rows, MAX_LANES)
    tile.penalty = True  # its rows have been counted
    sweep.absorb(sweep, &tile, 0, state, NULL)


cdef inline Sweep _triangle_sweep(const Table* table) noexcept nogil:
    cdef Sweep sweep = new_sweep(table, WEIGHTED, _state_size(table))
    sweep.work_per_row = 2 * table.n * (table.n + 2 * table.targets)
    sweep.merge = _merge_triangles
    return sweep


cdef Status reduce_by_reflections(const Table* table, Reduction* reduction,
                                  Job* job) noexcept nogil:
    cdef Sweep sweep = _triangle_sweep(table)
    sweep.absorb = _reflect_tile
    if table.n > LAPACK_QR_COLUMNS:
        sweep.serial = True
        sweep.context = take(&job.arena, stacked_qr_work(reduction.matrix.columns))
    return NO_MEMORY if job.arena.failed else run_sweep(&sweep, reduction.state, job)


cdef Status reduce_by_rotations(const Table* table, Reduction* reduction, Job* job) noexcept nogil:
    cdef Sweep sweep = _triangle_sweep(table)
    sweep.absorb = _rotate_tile
    return run_sweep(&sweep, reduction.state, job)
