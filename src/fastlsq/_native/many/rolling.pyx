"""Drive the rolling kernel: cut the series, build its tree, and redo the hard windows.

Decay is not a variance, so under it even the classical covariance is a sandwich. With P the root of
a fit and S the triangle of its rows under the squared decay, the middle is (S P)'(S P). So a second
run at twice the rate gives it, at a cost per row that is still free of the half-life.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport log, sqrt
from libc.string cimport memcpy, memset

from fastlsq._native.dense.basis cimport Survey, start_basis, survey
from fastlsq._native.dense.precision cimport find_precisions
from fastlsq._native.dense.solver cimport Solver
from fastlsq._native.many.batch cimport narrow_to_rows, solve_rows
from fastlsq._native.many.kernels.lanes cimport Demands
from fastlsq._native.many.kernels.results cimport Results
from fastlsq._native.many.kernels.stacks cimport lane_count
from fastlsq._native.many.kernels.windows cimport (
    FORGOTTEN, HardWindow, Windows, fit_windows, summarise, summary_size, windows_workspace,
)
from fastlsq._native.many.sandwich cimport sum_meat
from fastlsq._native.many.write_fit cimport Triangle, fit_triangle, lane_demands
from fastlsq._native.runtime.arena cimport arena_on, rewind, take
from fastlsq._native.runtime.kernels.rounding cimport STIFF_WEIGHT_RATIO
from fastlsq._native.runtime.kernels.small cimport LARGEST_SQUARE, dot
from fastlsq._native.runtime.kernels.table cimport Block, Table, block_of, stored_columns
from fastlsq._native.runtime.kernels.vec cimport MAX_LANES, round_up
from fastlsq._native.runtime.lapack cimport Matrix, at, multiply, view
from fastlsq._native.runtime.pool cimport WORK_PER_TASK, job_on, run_tasks, should_stop, workers_for
from fastlsq._native.runtime.spec cimport CLASSICAL, CLUSTER, NO_COVARIANCE
from fastlsq._native.runtime.status cimport NO_MEMORY, OK, OUT_OF_RANGE

cdef enum:
    SEGMENT_ROWS = 128  # a longer window gets a core; the tails of a segment fit the L2 cache
    TAIL_DOUBLES = 1 << 22  # per worker; wide problems get shorter segments
    LADDER_DOUBLES = 1 << 14

# Up to 256 rows enter a summary in sequence, which leaves about this much rounding error.
cdef double SUMMARY_ROUNDING = 32 * DBL_EPSILON
# A robust covariance reads a window's rows until they count less than this: their decay squared,
# or for the number of clusters their decay.
cdef double FAINTEST = 1e-12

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
    bint ranked  # the results hold each window's rank under even weights
    Status failure


cdef Status _solve_hard(const Run* run, const HardWindow* hard, Job* job) noexcept nogil:
    cdef Results* results = run.batch.results
    cdef Py_ssize_t start, n = run.table.n
    cdef Triangle triangle = Triangle(
        block_of(hard.matrix, n + 1, 1, n + 1), n + 1, run.table.precisions, hard.kept,
        hard.log_weights, run.ranked and results.rank[hard.row] == n)
    cdef Solver solver
    if run.underflows or not (dot(hard.matrix, hard.matrix, (n + 1) * (n + 1))
                              < LARGEST_SQUARE * LARGEST_SQUARE):
        if run.windows.log_decay or not run.windows.window:
            return OUT_OF_RANGE
        start = max(hard.row + 1 - run.windows.window, 0)  # the ladder can scale the rows
        return solve_rows(run.batch, hard.row, start, hard.row + 1 - start, job)
    solver.table, solver.options, solver.job = run.table, run.batch.options, job
    solver.table.basis.shift = hard.shift
    if run.ranked and results.root != NULL:
        memset(results.root + hard.row * n * n, 0, n * n * sizeof(double))
    return fit_triangle(&solver, &triangle, NO_COVARIANCE, NULL, results, hard.row)


cdef Status _decayed_meat(const Run* run, const HardWindow* squared, Job* job) noexcept nogil:
    """The middle of a fit's covariance, given its window under the squared decay."""
    cdef Results* results = run.batch.results
    cdef Py_ssize_t i, j, row = squared.row, n = run.table.n, rank = results.rank[row]
    cdef Matrix root = view(results.root + row * n * n, n, rank, n)
    cdef Matrix triangle = view(squared.matrix, n, n, n + 1)
    cdef Matrix image = view(take(&job.arena, n * n), n, rank, n)
    cdef double* meat = results.meat + row * n * n
    cdef double least = 1
    if job.arena.failed:
        return NO_MEMORY
    if run.table.intercept:  # to the fit's own shifts
        for j in range(1, n):
            at(triangle, 0, j)[0] += triangle.data[0] * (squared.shift[j - 1]
                                                         - results.shift[row * (n - 1) + j - 1])
    multiply(1, triangle, b"N", root, b"N", 0, image)
    multiply(1, image, b"T", image, b"N", 0, view(meat, rank, rank, n))
    if run.batch.covariance == CLASSICAL or rank == 0:
        return OK
    for i in range(rank):  # a direction that only old rows show needs a longer look back
        least = min(least, max(meat[i * n + i], 1e-100))
    cdef double power = 1 if run.batch.covariance == CLUSTER else 2
    cdef double reach = 1 + (log(FAINTEST) / power + log(least)) / (run.windows.log_decay / 2)
    return _robust_meat(run, row, <Py_ssize_t>min(reach, row + 1, run.windows.window or row + 1),
                        root, job)


cdef Status _robust_meat(const Run* run, Py_ssize_t row, Py_ssize_t rows, Matrix root,
                         Job* job) noexcept nogil:
    cdef Results* results = run.batch.results
    cdef Py_ssize_t n = run.table.n, p = run.table.predictors
    cdef Table table
    cdef Block clusters
    cdef double count = 0
    cdef Status status = narrow_to_rows(run.batch, row, row + 1 - rows, rows, &table, &clusters,
                                        job)
    if status == OK:
        status = start_basis(&table, job)
    if status != OK:
        return status
    table.log_decay, table.basis.identity = run.windows.log_decay / 2, False
    cdef double* z = take(&job.arena, n)
    if job.arena.failed:
        return NO_MEMORY
    memcpy(table.basis.shift, results.shift + row * p, p * sizeof(double))
    memcpy(z, results.inner + row * n, n * sizeof(double))
    if table.intercept:
        table.basis.shift[p], z[0] = z[0], 0
    status = sum_meat(&table, view(z, n, 1, n), root, run.batch.covariance, &clusters, n,
                      results.meat + row * n * n, &count, job)
    if results.clusters != NULL:
        results.clusters[row] = count
    return status


cdef void _redo(void* context, int worker, const HardWindow* hard) noexcept nogil:
    cdef Run* run = <Run*>context
    cdef Job job = job_on(arena_on(run.workspace + (worker + 1) * run.stride - LADDER_DOUBLES,
                                   LADDER_DOUBLES * sizeof(double), True), 1, False)
    if run.failure != OK or should_stop(run.job, worker):
        return
    cdef Status status = (_decayed_meat(run, hard, &job) if run.windows.only_reduce
                          else _solve_hard(run, hard, &job))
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


cdef Status _run_all(Run* run) noexcept nogil:
    """Build the tree, and then visit every window."""
    cdef Status status = OK
    cdef int level
    for level in range(run.windows.levels):
        if status == OK:
            status = _run_level(run, level, run.windows.segments >> level)
    if status == OK:
        status = _run_level(run, -1, run.windows.segments)
    return run.failure if status == OK else status


cdef Status solve_rolling(const Batch* batch, Rolling rolling, Job* job) noexcept nogil:
    """Fit the window that ends at each row of the batch's table."""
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
    cdef double* precisions = take(&job.arena, run.table.predictors)
    cdef double* floors = take(&job.arena, run.table.predictors)
    cdef Py_ssize_t j, weights = stored_columns(&run.table)
    if job.arena.failed:
        return NO_MEMORY
    for j in range(run.table.predictors):
        floors[j] = FORGOTTEN * ranges.low[weights] * max(-ranges.low[j], ranges.high[j]) ** 2
    windows.floors = floors
    find_precisions(&run.table, precisions)
    run.table.precisions, run.table.rounding = precisions, SUMMARY_ROUNDING
    cdef Demands demands = lane_demands(&run.table, &batch.options)
    run.underflows = _underflows(&run.table, &ranges)
    if run.underflows:
        demands.trace_limit = 0
    windows.table, windows.demands, windows.results = &run.table, &demands, batch.results
    windows.window = rolling.window if rolling.window < rows else 0
    windows.least_rows, windows.first_ready = rolling.least_rows, rolling.first_ready
    windows.log_decay, windows.only_reduce, run.ranked = rolling.log_decay, False, False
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
    if ranges.high[weights] > STIFF_WEIGHT_RATIO * ranges.low[weights]:
        run.table.equal_weights = True  # weights never lower the rank
        status = _run_all(&run)
        run.table.equal_weights, run.ranked = False, True
    if status == OK:
        status = _run_all(&run)
    if status == OK and rolling.log_decay and batch.covariance != NO_COVARIANCE:
        windows.log_decay, windows.only_reduce = 2 * rolling.log_decay, True
        status = _run_all(&run)
    return status
