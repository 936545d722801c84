"""Many fits in one call.

Small members share vector lanes, and those that the lanes reject are redone by the dense ladder.
Middling members run the ladder, one to a worker. Large ones run it in turn, on every worker.
"""

from fastlsq._native.dense.basis cimport start_basis
from fastlsq._native.dense.ladder cimport solve, solve_workspace
from fastlsq._native.dense.solver cimport Solver
from fastlsq._native.many.kernels.lanes cimport Demands
from fastlsq._native.many.kernels.stacks cimport (
    PREDICTORS, SIDES, TARGETS, WEIGHTS, Members, Side, fit_members, lane_count, members_workspace,
)
from fastlsq._native.many.write_fit cimport lane_demands, write_fit
from fastlsq._native.runtime.arena cimport Arena, arena_on, rewind, take
from fastlsq._native.runtime.kernels.vec cimport MAX_LANES, round_up
from fastlsq._native.runtime.pool cimport WORK_PER_TASK, job_on, run_tasks, should_stop, workers_for
from fastlsq._native.runtime.spec cimport CLASSICAL
from fastlsq._native.runtime.status cimport INTERRUPTED, NO_MEMORY, OK, SVD

cdef enum:
    # The lanes' tile must fit half the L2 cache, and its sums are not pairwise.
    LANE_VALUES = 8192
    LANE_ROWS = 512
    LANE_COLUMNS = 40
    SHORT_ROWS = 64  # a rough bound on members too cheap for idle lanes to matter
    LARGE_WORK = 64 * WORK_PER_TASK  # a member that can keep every worker busy
    LADDER_DOUBLES = 1 << 16  # of workspace per worker, which spares small members the heap

cdef struct Run:
    const Batch* batch
    Table table  # with an identity basis
    Demands demands
    Job* job
    Py_ssize_t first  # positions in the order
    Py_ssize_t last
    Py_ssize_t per_task
    bint in_lanes
    double* workspace
    Py_ssize_t lanes_size
    Py_ssize_t ladder_size
    Status failure


cdef inline Py_ssize_t _offset(const Batch* batch, Py_ssize_t member, Side side) noexcept nogil:
    cdef const Py_ssize_t* strides = batch.strides + <int>side * batch.axes
    cdef Py_ssize_t axis, offset = 0
    for axis in range(batch.axes - 1, 0, -1):
        offset += member % batch.shape[axis] * strides[axis]
        member //= batch.shape[axis]
    return offset + member * strides[0] if batch.axes else 0


cdef inline Py_ssize_t _member(const Batch* batch, Py_ssize_t position) noexcept nogil:
    return position if batch.order == NULL else batch.order[position]


cdef inline Py_ssize_t _start(const Batch* batch, Py_ssize_t member) noexcept nogil:
    return 0 if batch.starts == NULL else batch.starts[member]


cdef inline Py_ssize_t _rows(const Batch* batch, Py_ssize_t member) noexcept nogil:
    return batch.table.rows if batch.starts == NULL else batch.ends[member] - batch.starts[member]


cdef inline double _work(const Batch* batch, Py_ssize_t rows) noexcept nogil:
    cdef double n = batch.table.n, width = n + batch.table.targets
    return rows * width * (n / 2 + 8) + 2 * n * n * min(n, rows) + 100


cdef Status narrow_to_rows(const Batch* batch, Py_ssize_t member, Py_ssize_t start, Py_ssize_t rows,
                           Table* table, Block* clusters, Job* job) noexcept nogil:
    """Point a table, and the clusters, at some rows of a member."""
    cdef Py_ssize_t b, column = 0, skipped = start
    clusters[0] = batch.clusters
    table[0] = batch.table
    cdef Block* blocks = <Block*>take(&job.arena, table.block_count * sizeof(Block) // 8)
    if job.arena.failed:
        return NO_MEMORY
    table.rows = rows
    if table.index != NULL:
        table.index += skipped
        skipped = 0
    for b in range(table.block_count):
        blocks[b] = table.blocks[b]
        blocks[b].data += skipped * blocks[b].row_stride + _offset(
            batch, member, PREDICTORS if column < table.predictors else TARGETS)
        column += blocks[b].columns
    table.blocks = blocks
    if table.weights.data != NULL:
        table.weights.data += skipped * table.weights.row_stride + _offset(batch, member, WEIGHTS)
    if clusters.data != NULL:
        clusters.data += skipped * clusters.row_stride
    return OK


cdef Status solve_member(const Batch* batch, Py_ssize_t member, Job* job) noexcept nogil:
    return solve_rows(batch, member, _start(batch, member), _rows(batch, member), job)


cdef Status solve_rows(const Batch* batch, Py_ssize_t member, Py_ssize_t start, Py_ssize_t rows,
                       Job* job) noexcept nogil:
    """By the dense ladder."""
    cdef Arena mark = job.arena
    cdef Solver solver
    cdef Block clusters
    solver.options, solver.job = batch.options, job
    cdef Status status = narrow_to_rows(batch, member, start, rows, &solver.table, &clusters, job)
    if status == OK:
        status = solve(&solver)
    if status == OK:
        status = write_fit(&solver, batch.covariance, &clusters, batch.results, member)
    rewind(&job.arena, mark)
    return status


cdef inline int _fit_in_lanes(const Run* run, Py_ssize_t first, int count,
                              double* workspace) noexcept nogil:
    cdef const Batch* batch = run.batch
    cdef Members members
    cdef Py_ssize_t member
    cdef int i, side
    members.rows = 0
    for i in range(MAX_LANES):
        member = members.numbers[i] = _member(batch, first + min(i, count - 1))
        members.first[i] = members.begin[i] = _start(batch, member)
        members.end[i] = members.first[i] + _rows(batch, member)
        members.rows = max(members.rows, _rows(batch, member))
        for side in range(<int>SIDES):
            members.offsets[side][i] = _offset(batch, member, <Side>side)
    return fit_members(&run.table, &run.demands, &members, (1 << count) - 1, batch.results,
                       workspace)


cdef void _run_task(void* context, Py_ssize_t index, int worker) noexcept nogil:
    cdef Run* run = <Run*>context
    cdef double* workspace = run.workspace + worker * (run.lanes_size + run.ladder_size)
    cdef Job job = job_on(arena_on(workspace + run.lanes_size, run.ladder_size * sizeof(double),
                                   run.job.arena.may_spill), 1, False)
    cdef Py_ssize_t position = run.first + index * run.per_task
    cdef Py_ssize_t last = min(position + run.per_task, run.last)
    cdef int i, count, left, lanes = lane_count() if run.in_lanes else 1
    cdef Status status
    while position < last and run.failure == OK:
        count = min(last - position, lanes)
        left = _fit_in_lanes(run, position, count, workspace) if run.in_lanes else 1
        if left:
            for i in range(count):
                if left >> i & 1:
                    status = solve_member(run.batch, _member(run.batch, position + i), &job)
                    if status != OK:
                        run.failure = status
        position += count


cdef inline Py_ssize_t _lane_rows(const Table* table) noexcept nogil:
    """The most rows that a member in a lane may have."""
    if not 0 < table.n <= LANE_COLUMNS:
        return 0
    return min(LANE_VALUES // (table.n + table.targets), LANE_ROWS)


cdef Py_ssize_t batch_workspace(const Table* table) noexcept nogil:
    """The doubles that one worker takes for a stack of plain problems."""
    return (solve_workspace(table.rows, table.n, table.targets) + 2 * (table.n + table.targets) + 64
            + (members_workspace(table, table.rows) if table.rows <= _lane_rows(table) else 0))


cdef Py_ssize_t _first_above(const Batch* batch, Py_ssize_t first, double rows) noexcept nogil:
    """The first position from `first` on whose member has more rows."""
    cdef Py_ssize_t middle, last = batch.count
    while first < last:
        middle = (first + last) // 2
        if _rows(batch, _member(batch, middle)) > rows:
            last = middle
        else:
            first = middle + 1
    return first


cdef Status _run_positions(Run* run) noexcept nogil:
    """Share out members of about the same size."""
    cdef Job* job = run.job
    cdef Arena mark = job.arena
    cdef Py_ssize_t rows = _rows(run.batch, _member(run.batch, run.last - 1))
    run.per_task = <Py_ssize_t>(WORK_PER_TASK / _work(run.batch, rows)) + 1
    run.lanes_size, run.ladder_size = 0, LADDER_DOUBLES
    if not job.arena.may_spill:
        run.ladder_size = solve_workspace(rows, run.table.n, run.table.targets)
    if run.in_lanes:
        run.per_task = round_up(run.per_task, MAX_LANES)
        run.lanes_size = round_up(members_workspace(&run.table, rows), MAX_LANES)
    cdef Py_ssize_t tasks = (run.last - run.first + run.per_task - 1) // run.per_task
    run.workspace = take(&job.arena, workers_for(job, tasks) * (run.lanes_size + run.ladder_size))
    if job.arena.failed:
        return NO_MEMORY
    cdef Status status = run_tasks(job, _run_task, run, tasks)
    rewind(&job.arena, mark)
    return run.failure if status == OK else status


cdef Status solve_batch(const Batch* batch, Job* job) noexcept nogil:
    cdef Run run
    run.batch, run.job, run.table, run.failure, run.first = batch, job, batch.table, OK, 0
    run.demands = lane_demands(&batch.table, &batch.options)
    cdef Status status = start_basis(&run.table, job)
    cdef Py_ssize_t rows, lane_rows = _lane_rows(&batch.table)
    if (batch.covariance > CLASSICAL or batch.options.method == SVD
            or (batch.table.polynomial and batch.table.ridge > 0)
            or (batch.starts == NULL and batch.table.rows < batch.table.n and not batch.table.ridge)
            or (batch.results.root != NULL and batch.results.root_columns < batch.table.n)):
        lane_rows = 0
    if 4 * batch.count <= lane_count():  # most lanes would be idle
        lane_rows = min(lane_rows, SHORT_ROWS)
    while status == OK and run.first < batch.count:
        rows = _rows(batch, _member(batch, run.first))
        if _work(batch, rows) > LARGE_WORK or (batch.count == 1 and rows > lane_rows):
            status = (INTERRUPTED if should_stop(job, 0)
                      else solve_member(batch, _member(batch, run.first), job))
            run.first += 1
            continue
        run.in_lanes = 0 < rows <= lane_rows
        run.last = _first_above(batch, run.first, min(8 * rows, lane_rows) if run.in_lanes
                                else 2 * rows)
        status = _run_positions(&run)
        run.first = run.last
    return status
