"""A pass over the rows of a table, in tiles, on the pool.

Tiles are combined pairwise, so rounding error does not grow with the number of rows. The tree
depends on the table's shape alone, so the result is the same for any number of workers.
"""

from libc.string cimport memset

from fastlsq._native.dense.kernels.tiles cimport load_penalty, load_tile
from fastlsq._native.runtime.arena cimport Arena, rewind, take
from fastlsq._native.runtime.kernels.table cimport (
    EXACT, count_halves, place_tile, tile_columns, tile_ld, tile_size,
)
from fastlsq._native.runtime.kernels.vec cimport MAX_LANES, round_up
from fastlsq._native.runtime.pool cimport WORK_PER_TASK, run_tasks, should_stop, workers_for
from fastlsq._native.runtime.status cimport INTERRUPTED, NO_MEMORY, OK

cdef enum:
    TILE_ROWS = 256  # amortises the sums across lanes, and keeps narrow tiles in the L1 cache
    FEWEST_TILE_ROWS = 32
    TILE_DOUBLES = 1 << 16  # half of an L2 cache
    TILES_IN_SEQUENCE = 8  # the leaves of the pairwise tree
    MAX_CHUNKS = 64
    SPARE_DOUBLES = 1 << 20  # for the states of all chunks
    PAIRWISE_DOUBLES = 1 << 15  # larger states are not kept once per level of the tree

cdef struct Plan:
    const Sweep* sweep
    Job* job
    Py_ssize_t tile_rows
    Py_ssize_t data_tiles  # in each half of a complex problem
    Py_ssize_t halves
    Py_ssize_t tiles
    Py_ssize_t chunks
    Py_ssize_t leaf_tiles
    Py_ssize_t state_stride
    double* first_state
    double* other_states
    double* workspace  # per worker: a tile, the scratch, and a state per level
    Py_ssize_t workspace_stride


cdef void _add(const Sweep* sweep, double* state, double* later) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(sweep.state_size):
        state[i] += later[i]


cdef Sweep new_sweep(const Table* table, Form form, Py_ssize_t state_size) noexcept nogil:
    """A pass whose states add. The caller sets `absorb`."""
    cdef Sweep sweep
    sweep.table = table
    sweep.form = form
    sweep.penalty = table.ridge > 0
    sweep.state_size = state_size
    sweep.scratch_columns = 0
    sweep.work_per_row = 0
    sweep.serial = False
    sweep.context = NULL
    sweep.absorb = NULL
    sweep.merge = _add
    return sweep


cdef inline void _absorb(const Plan* plan, Py_ssize_t index, Tile* tile, double* state,
                         double* scratch) noexcept nogil:
    cdef const Sweep* sweep = plan.sweep
    cdef const Table* table = sweep.table
    cdef Py_ssize_t first, rows = plan.tile_rows
    cdef bint imaginary = index >= plan.data_tiles
    if index < plan.halves * plan.data_tiles:
        first = (index - imaginary * plan.data_tiles) * rows
        load_tile(table, sweep.form, imaginary, first, min(rows, table.rows - first), tile)
    else:
        first = (index - plan.halves * plan.data_tiles) * rows
        load_penalty(table, sweep.form, first, min(rows, table.n - first), tile)
    sweep.absorb(sweep, tile, first, state, scratch)


cdef void _reduce(const Plan* plan, Py_ssize_t first, Py_ssize_t last, int worker, Tile* tile,
                  double* state, double* scratch, double* spare_state) noexcept nogil:
    cdef Py_ssize_t index, middle = (first + last) // 2
    if plan.job.stopped:
        return
    if last - first > plan.leaf_tiles:
        _reduce(plan, first, middle, worker, tile, state, scratch, spare_state)
        _reduce(plan, middle, last, worker, tile, spare_state, scratch,
                spare_state + plan.state_stride)
        plan.sweep.merge(plan.sweep, state, spare_state)
        return
    memset(state, 0, plan.sweep.state_size * sizeof(double))
    for index in range(first, last):
        if (index - first) % TILES_IN_SEQUENCE == 1 and should_stop(plan.job, worker):
            return
        _absorb(plan, index, tile, state, scratch)


cdef inline double* _state(const Plan* plan, Py_ssize_t chunk) noexcept nogil:
    return plan.first_state if chunk == 0 else plan.other_states + (chunk - 1) * plan.state_stride


cdef void _reduce_chunk(void* context, Py_ssize_t chunk, int worker) noexcept nogil:
    cdef const Plan* plan = <const Plan*>context
    cdef const Sweep* sweep = plan.sweep
    cdef double* memory = plan.workspace + worker * plan.workspace_stride
    cdef Tile tile = place_tile(sweep.table, plan.tile_rows, memory)
    cdef double* scratch = memory + tile_size(sweep.table, sweep.form, plan.tile_rows)
    _reduce(plan, plan.tiles * chunk // plan.chunks, plan.tiles * (chunk + 1) // plan.chunks,
            worker, &tile, _state(plan, chunk), scratch, scratch + sweep.scratch_columns * tile.ld)


cdef inline Py_ssize_t _count_chunks(const Sweep* sweep, Py_ssize_t tiles) noexcept nogil:
    """A power of two, which shares out evenly and merges as a balanced tree."""
    cdef const Table* table = sweep.table
    # Reading a value costs about as much as eight multiply-adds.
    cdef double work = <double>table.rows * (sweep.work_per_row + 8 * tile_columns(table))
    cdef Py_ssize_t chunks = 1
    while (not sweep.serial and 2 * chunks <= min(MAX_CHUNKS, tiles)
           and 2 * chunks * WORK_PER_TASK <= work
           and 2 * chunks * sweep.state_size <= max(SPARE_DOUBLES, table.rows * table.n // 64)
           # A merge costs about as much as the rows that would fill a state.
           and 4 * chunks * sweep.state_size <= <double>table.rows * tile_columns(table)):
        chunks *= 2
    return chunks


cdef Status run_sweep(const Sweep* sweep, double* state, Job* job) noexcept nogil:
    cdef const Table* table = sweep.table
    cdef Arena mark = job.arena
    cdef Py_ssize_t chunk, step = 1, levels = 0
    cdef Py_ssize_t columns = tile_columns(table) * (2 if sweep.form == EXACT else 1)
    cdef Plan plan
    plan.sweep = sweep
    plan.job = job
    plan.tile_rows = round_up(max(min(table.rows, TILE_ROWS), 1), MAX_LANES)
    while (plan.tile_rows > FEWEST_TILE_ROWS and not sweep.serial
           and plan.tile_rows * columns > TILE_DOUBLES):
        plan.tile_rows = round_up(plan.tile_rows // 2, MAX_LANES)
    plan.data_tiles = (table.rows + plan.tile_rows - 1) // plan.tile_rows
    plan.halves = count_halves(table)
    plan.tiles = plan.halves * plan.data_tiles
    if sweep.penalty:
        plan.tiles += (table.n + plan.tile_rows - 1) // plan.tile_rows
    plan.chunks = _count_chunks(sweep, plan.tiles)
    plan.leaf_tiles = TILES_IN_SEQUENCE if sweep.state_size <= PAIRWISE_DOUBLES else plan.tiles
    while (plan.chunks * plan.leaf_tiles) << levels < plan.tiles:
        levels += 1

    plan.state_stride = round_up(sweep.state_size, MAX_LANES)
    plan.workspace_stride = (tile_size(table, sweep.form, plan.tile_rows)
                             + sweep.scratch_columns * tile_ld(plan.tile_rows)
                             + levels * plan.state_stride)
    plan.first_state = state
    plan.other_states = take(&job.arena, (plan.chunks - 1) * plan.state_stride)
    plan.workspace = take(&job.arena, workers_for(job, plan.chunks) * plan.workspace_stride)
    if job.arena.failed:
        return NO_MEMORY
    if run_tasks(job, _reduce_chunk, &plan, plan.chunks) != OK:
        return INTERRUPTED
    while step < plan.chunks:
        chunk = 0
        while chunk < plan.chunks:
            sweep.merge(sweep, _state(&plan, chunk), _state(&plan, chunk + step))
            chunk += 2 * step
        step *= 2
    rewind(&job.arena, mark)
    return OK
