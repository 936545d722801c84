"""Drive the rolling kernel: cut the series, build its tree, and redo the hard windows."""

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport sqrt

from fastlsq._core.arena cimport arena_on, rewind, take
from fastlsq._core.basis cimport Survey, has_single_precision, start_basis, survey
from fastlsq._core.batch cimport solve_member
from fastlsq._core.ladder cimport solve
from fastlsq._core.pool cimport WORK_PER_TASK, job_on, run_tasks, should_stop, workers_for
from fastlsq._core.record cimport lane_demands, record
from fastlsq._core.solver cimport Solver
from fastlsq._core.status cimport NO_MEMORY, OK, OUT_OF_RANGE
from fastlsq._kernels.lanes cimport Demands
from fastlsq._kernels.small cimport LARGEST_SQUARE, dot
from fastlsq._kernels.stacks cimport lane_count
from fastlsq._kernels.table cimport Block, Table, block_of, prepare_table, stored_columns
from fastlsq._kernels.vec cimport MAX_LANES, round_up
from fastlsq._kernels.windows cimport (
    HardWindow, Windows, fit_windows, summarise, summary_size, windows_workspace,
)

cdef enum:
    SEGMENT_ROWS = 128  # a longer window gets a core; the tails of a segment fit the L2 cache
    TAIL_DOUBLES = 1 << 22  # per worker; wide problems get shorter segments
    LADDER_DOUBLES = 1 << 14

# Up to 256 rows enter a summary in sequence, which leaves about this much rounding error.
cdef double SUMMARY_PRECISION = 16 * DBL_EPSILON

cdef struct Run:
    const Batch* batch
    Table table
    Windows windows
    Job* job
    int level  # of the tree to build, or -1 to fit
    Py_ssize_t count
    Py_ssize_t per_task
    double* workspace
    Py_ssize_t stride
    bint underflows
    Status failure


cdef Status _solve_from_rows(const Run* run, Py_ssize_t row, Job* job) noexcept nogil:
    """For a window whose summary is out of range. The ladder can scale it."""
    if run.windows.log_decay or not run.windows.window:
        return OUT_OF_RANGE
    cdef Batch one = run.batch[0]
    cdef Py_ssize_t start = max(row + 1 - run.windows.window, 0), end = row + 1
    one.starts, one.ends = &start - row, &end - row
    return solve_member(&one, row, job)


cdef void _redo(void* context, int worker, const HardWindow* hard) noexcept nogil:
    cdef Run* run = <Run*>context
    cdef Py_ssize_t size = run.table.n + 1
    cdef Block block = block_of(hard.matrix, size, 1, size)
    cdef Job job = job_on(arena_on(run.workspace + (worker + 1) * run.stride - LADDER_DOUBLES,
                                   LADDER_DOUBLES * sizeof(double), True), 1, False)
    cdef Solver solver
    cdef Status status
    if run.failure != OK or should_stop(run.job, worker):
        return
    if (not run.underflows
            and dot(hard.matrix, hard.matrix, size * size) < LARGEST_SQUARE * LARGEST_SQUARE):
        solver.table, solver.options, solver.job = run.table, run.batch.options, &job
        solver.table.basis.shift = hard.shift
        prepare_table(&solver.table, &block, size)
        status = solve(&solver)
        solver.kept, solver.log_weights = hard.kept, hard.log_weights
        if status == OK:
            status = record(&solver, run.batch.covariance, NULL, run.batch.results, hard.row)
    else:
        status = _solve_from_rows(run, hard.row, &job)
    rewind(&job.arena, arena_on(NULL, 0, True))
    if status != OK:
        run.failure = status


cdef void _run_task(void* context, Py_ssize_t index, int worker) noexcept nogil:
    cdef Run* run = <Run*>context
    cdef Py_ssize_t first = index * run.per_task, last = min(first + run.per_task, run.count)
    while first < last:
        if run.level < 0:
            fit_windows(&run.windows, first, worker, run.workspace + worker * run.stride)
        else:
            summarise(&run.windows, run.level, first, run.workspace + worker * run.stride)
        first += lane_count()


cdef bint _underflows(const Table* table, const Survey* ranges) noexcept nogil:
    """Whether some column is so small that a summary would take it for zero."""
    cdef Py_ssize_t j, stored = stored_columns(table)
    cdef double size, root = sqrt(ranges.high[stored])
    for j in range(stored):
        size = max(-ranges.low[j], ranges.high[j])
        if size > 0 and size * root < 1e-100 or root < 1e-100:
            return True
    return False


cdef Status _run_level(Run* run, int level, Py_ssize_t count) noexcept nogil:
    run.level, run.count = level, count
    return run_tasks(run.job, _run_task, run, (count + run.per_task - 1) // run.per_task)


cdef Status solve_rolling(const Batch* batch, Py_ssize_t window, Py_ssize_t least_rows,
                          double log_decay, Job* job) noexcept nogil:
    """Fit the window that ends at each row of the batch's table. A window of 0 expands."""
    cdef Run run
    cdef Windows* windows = &run.windows
    cdef Survey ranges
    cdef Py_ssize_t nodes = 0, rows = batch.table.rows, size = summary_size(batch.table.n)
    run.batch, run.table, run.job, run.failure = batch, batch.table, job, OK
    cdef Status status = start_basis(&run.table, job)
    if status == OK:
        status = survey(&run.table, &ranges, job)
    if status != OK:
        return status
    run.table.precision = FLT_EPSILON if has_single_precision(&run.table) else SUMMARY_PRECISION
    cdef Demands demands = lane_demands(&run.table, &batch.options)
    run.underflows = _underflows(&run.table, &ranges)
    if run.underflows:
        demands.trace_limit = 0
    windows.table, windows.demands, windows.results = &run.table, &demands, batch.results
    windows.window = window if window < rows else 0
    windows.least_rows, windows.log_decay = least_rows, log_decay
    windows.context, windows.redo = &run, _redo
    windows.segment_rows = max(min(SEGMENT_ROWS, TAIL_DOUBLES // (MAX_LANES * size),
                                   (rows + MAX_LANES - 1) // MAX_LANES), 1)
    if 0 < windows.window <= 2 * windows.segment_rows:
        windows.segment_rows = windows.window
    windows.segments = (rows + windows.segment_rows - 1) // windows.segment_rows
    windows.core_segments = (windows.window // windows.segment_rows - 1 if windows.window
                             else windows.segments - 1)
    windows.levels = 0
    while windows.core_segments >> windows.levels > 0:
        windows.level_start[windows.levels] = nodes
        nodes += windows.segments >> windows.levels
        windows.levels += 1

    run.per_task = round_up(WORK_PER_TASK // (20 * size * windows.segment_rows) + 1, MAX_LANES)
    run.stride = round_up(windows_workspace(windows), MAX_LANES) + LADDER_DOUBLES
    windows.tree = take(&job.arena, nodes * size)
    run.workspace = take(&job.arena,
                         workers_for(job, windows.segments // run.per_task + 1) * run.stride)
    if job.arena.failed:
        return NO_MEMORY
    cdef int level
    for level in range(windows.levels):
        if status == OK:
            status = _run_level(&run, level, windows.segments >> level)
    if status == OK:
        status = _run_level(&run, -1, windows.segments)
    return run.failure if status == OK else status
