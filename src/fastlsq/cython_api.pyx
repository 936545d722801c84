"""The solvers on plain pointers, to `cimport` or to call from Numba. See `cython_api.pxd`."""

from libc.math cimport INFINITY, fabs, floor, isfinite
from libc.stdint cimport int64_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from fastlsq._native.dense.ladder cimport solve, solve_workspace, write_solution
from fastlsq._native.dense.solver cimport Solver, default_options
from fastlsq._native.local.kernels cimport weight_functions
from fastlsq._native.local.kernels.compression cimport chebyshev_nodes
from fastlsq._native.local.kernels.points cimport Series, Smoothing, Tree, proxy_order, proxy_size
from fastlsq._native.local.smoother cimport (
    Placing, build_proxies, find_ties, gather_series, place, smooth,
)
from fastlsq._native.local.tree cimport count_nodes, fill_boxes
from fastlsq._native.many.batch cimport Batch, batch_workspace, solve_batch
from fastlsq._native.many.kernels.results cimport Results
from fastlsq._native.runtime cimport status
from fastlsq._native.runtime.arena cimport arena_on, take
from fastlsq._native.runtime.kernels.table cimport Block, Table, block_of, start_table
from fastlsq._native.runtime.pool cimport Job, job_on

cdef struct Row:
    double x
    Py_ssize_t number


cdef int _public(status.Status code) noexcept nogil:
    if code == status.OK:
        return OK
    if code == status.NOT_FINITE:
        return NOT_FINITE
    if code == status.NEGATIVE_WEIGHT:
        return NEGATIVE_WEIGHT
    if code == status.NO_MEMORY:
        return WORKSPACE_TOO_SMALL
    if code == status.TOO_LARGE:
        return TOO_LARGE
    return NO_CONVERGENCE if code == status.NO_CONVERGENCE else OUT_OF_RANGE


cdef inline Job _job(double* work, Py_ssize_t size) noexcept nogil:
    return job_on(arena_on(work, size * <Py_ssize_t>sizeof(double), False), 1, False)


cdef inline bint _describe(Table* table, Py_ssize_t m, const Block* blocks, const double* weights,
                           double ridge) noexcept nogil:
    """False for bad arguments."""
    start_table(table, m, blocks[0].columns, blocks[1].columns, blocks, 2)
    table.weights, table.ridge = block_of(weights, 1, 1, 0), ridge
    return min(m, table.n, table.targets) >= 0 and 0 <= ridge < INFINITY


cdef Py_ssize_t lstsq_workspace(Py_ssize_t m, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    return solve_workspace(m, n, k)


cdef int lstsq(Py_ssize_t m, Py_ssize_t n, Py_ssize_t k,
               const double* a, Py_ssize_t a_row_stride, Py_ssize_t a_column_stride,
               const double* b, Py_ssize_t b_row_stride, Py_ssize_t b_column_stride,
               const double* weights, double ridge,
               double* x, double* rss, Py_ssize_t* rank,
               double* work, Py_ssize_t work_size) noexcept nogil:
    cdef Job job = _job(work, work_size)
    cdef Solver solver
    cdef Block[2] blocks
    blocks[0] = block_of(a, n, a_row_stride, a_column_stride)
    blocks[1] = block_of(b, k, b_row_stride, b_column_stride)
    if not _describe(&solver.table, m, blocks, weights, ridge):
        return BAD_ARGUMENT
    solver.options, solver.job = default_options(), &job
    cdef status.Status code = solve(&solver)
    if code != status.OK:
        return _public(code)
    rank[0] = solver.rank
    return _public(write_solution(&solver, x, k, 1, rss))


cdef Py_ssize_t lstsq_stack_workspace(Py_ssize_t m, Py_ssize_t n) noexcept nogil:
    cdef Table table
    start_table(&table, m, n, 1, NULL, 0)
    return batch_workspace(&table)


cdef int lstsq_stack(Py_ssize_t count, Py_ssize_t m, Py_ssize_t n,
                     const double* a, Py_ssize_t a_problem_stride, Py_ssize_t a_row_stride,
                     Py_ssize_t a_column_stride,
                     const double* b, Py_ssize_t b_problem_stride, Py_ssize_t b_row_stride,
                     const double* weights, double ridge,
                     double* x, double* rss, Py_ssize_t* rank,
                     double* work, Py_ssize_t work_size) noexcept nogil:
    cdef Job job = _job(work, work_size)
    cdef Py_ssize_t[3] strides = [8 * a_problem_stride, 8 * b_problem_stride, 8 * m]
    cdef Batch batch
    cdef Results results
    cdef Block[2] blocks
    memset(&batch, 0, sizeof(batch))
    memset(&results, 0, sizeof(results))
    blocks[0] = block_of(a, n, a_row_stride, a_column_stride)
    blocks[1] = block_of(b, 1, b_row_stride, 0)
    if not _describe(&batch.table, m, blocks, weights, ridge) or count < 0:
        return BAD_ARGUMENT
    results.coef, results.coefficient_stride, results.rss = x, 1, rss
    results.rank = <int64_t*>rank
    batch.options, batch.results, batch.count = default_options(), &results, count
    batch.axes, batch.shape, batch.strides = 1, &count, strides
    return _public(solve_batch(&batch, &job))


cdef int _by_x(const void* first, const void* second) noexcept nogil:
    cdef double a = (<const Row*>first).x, b = (<const Row*>second).x
    return (a > b) - (a < b)


cdef Py_ssize_t local_fit_workspace(Py_ssize_t n, Py_ssize_t queries) noexcept nogil:
    return 14 * n + 7 * queries + 8192


cdef int local_fit(Py_ssize_t n, const double* x, Py_ssize_t x_stride,
                   const double* y, Py_ssize_t y_stride, const double* weights,
                   int kernel, int degree, double bandwidth, double span,
                   Py_ssize_t queries, const double* at, Py_ssize_t at_stride, double* values,
                   double* work, Py_ssize_t work_size) noexcept nogil:
    if not (n > 0 and queries >= 0 and GAUSSIAN <= kernel <= BISQUARE and 0 <= degree <= 2 and (
            0 < bandwidth < INFINITY and span == 0 or 0 < span < INFINITY and bandwidth == 0)):
        return BAD_ARGUMENT
    cdef Job job = _job(work, work_size)
    cdef Row* rows = <Row*>take(&job.arena, 2 * (n + queries))
    cdef double* memory = take(&job.arena, 8 * n + 4 * queries + 1)
    if job.arena.failed:
        return WORKSPACE_TOO_SMALL
    cdef Row* asked = rows + n
    cdef Py_ssize_t i, site, count = 0
    cdef double weight, size = 0, one = 1
    for i in range(n):
        weight = 1 if weights == NULL else weights[i]
        if not (isfinite(x[i * x_stride]) and isfinite(y[i * y_stride]) and isfinite(weight)):
            return NOT_FINITE
        if weight < 0:
            return NEGATIVE_WEIGHT
        rows[count].x, rows[count].number = x[i * x_stride], i
        count += weight > 0
        size = max(size, weight, fabs(x[i * x_stride]), fabs(y[i * y_stride]))
    for i in range(queries):
        asked[i].x, asked[i].number = at[i * at_stride], i
        if not isfinite(asked[i].x):
            return NOT_FINITE
    if count == 0 or size > 1e100:
        return OUT_OF_RANGE if count else BAD_ARGUMENT
    qsort(rows, count, sizeof(Row), _by_x)
    qsort(asked, queries, sizeof(Row), _by_x)

    cdef double* sorted_x = memory
    cdef double* sorted_y = sorted_x + n
    cdef double* sorted_weights = sorted_y + n
    cdef double* sites = sorted_weights + n
    cdef double* rows_before = sites + n
    cdef Py_ssize_t* site_of_row = <Py_ssize_t*>(rows_before + n + 1)
    cdef Tree tree
    tree.dimensions, tree.metric = 1, &one
    for i in range(count):
        sorted_x[i], sorted_y[i] = rows[i].x, y[rows[i].number * y_stride]
        sorted_weights[i] = 1 if weights == NULL else weights[rows[i].number]
    tree.count = find_ties(sorted_x, count, 1, rows_before)
    for site in range(tree.count):
        sites[site] = sorted_x[<Py_ssize_t>rows_before[site]]
        for i in range(<Py_ssize_t>rows_before[site], <Py_ssize_t>rows_before[site + 1]):
            site_of_row[i] = site
    tree.x, tree.rows_before = sites, rows_before
    cdef Series series
    series.weights = <double*>(site_of_row + n)
    series.values, series.refitted = series.weights + n, False
    series.order = proxy_order(<weight_functions.Kernel>kernel, degree, False)
    series.nodes = chebyshev_nodes(series.order)
    tree.boxes = take(&job.arena, count_nodes(&tree) * (2 + proxy_size(series.order)))
    if job.arena.failed:
        return WORKSPACE_TOO_SMALL
    series.proxies = tree.boxes + 2 * tree.level_start[tree.top + 1]
    fill_boxes(&tree)
    gather_series(&tree, site_of_row, sorted_y, sorted_weights, count, degree, &series)
    build_proxies(&tree, &series, &job)

    cdef double* sorted_at = <double*>series.values + n
    cdef Placing placing
    placing.tree, placing.rows, placing.count, placing.queries = &tree, sorted_x, queries, sorted_at
    placing.neighbours = min(max(floor(span * count + 1e-9), 1), count) if span else 0
    placing.radii, placing.nearest = sorted_at + queries, <Py_ssize_t*>(sorted_at + 2 * queries)
    placing.radius = max(span, 1) if span else bandwidth
    cdef Smoothing smoothing
    memset(&smoothing, 0, sizeof(smoothing))
    smoothing.tree, smoothing.series, smoothing.count = &tree, &series, queries
    smoothing.kernel, smoothing.degree = <weight_functions.Kernel>kernel, degree
    smoothing.constant_radius, smoothing.queries = span == 0, sorted_at
    smoothing.radii, smoothing.nearest = placing.radii, placing.nearest
    smoothing.values = sorted_at + 3 * queries
    for i in range(queries):
        sorted_at[i] = asked[i].x
    cdef status.Status code = place(&placing, &job)
    if code == status.OK:
        code = smooth(&smoothing, &job)
    if code == status.OK:
        for i in range(queries):
            values[asked[i].number] = smoothing.values[i]
            if not isfinite(smoothing.values[i]):
                return OUT_OF_RANGE
    return _public(code)
