"""The steps of a local fit, on the pool: place the queries, gather a series, and smooth."""

from libc.math cimport fabs, log
from libc.string cimport memset

from fastlsq._native.local.hard_queries cimport fit_hard_query, hard_query_workspace
from fastlsq._native.local.kernels.compression cimport compress_node
from fastlsq._native.local.kernels.direct cimport group_workspace
from fastlsq._native.local.kernels.neighbours cimport place_in_space, placing_workspace
from fastlsq._native.local.kernels.shared_sums cimport smooth_queries
from fastlsq._native.runtime.arena cimport Arena, rewind, take
from fastlsq._native.runtime.kernels.rounding cimport differ_by_rounding
from fastlsq._native.runtime.kernels.vec cimport MAX_LANES, round_up
from fastlsq._native.runtime.pool cimport Task, run_tasks, should_stop, workers_for
from fastlsq._native.runtime.status cimport NO_MEMORY

cdef enum:
    LINE_TASK = 512  # queries; their first cores cost about as much as 30 of them
    SPACE_TASK = 64
    SUBTREE_LEVELS = 6

cdef struct Work:
    const void* request
    Job* job
    Py_ssize_t count
    Py_ssize_t per_task
    double* workspace
    Py_ssize_t workspace_stride
    char* doubtful

cdef struct Asker:
    Job* job
    int worker

# A window this narrow beside the range already holds only the nearest sites. The fourth powers of
# distances in it stay finite.
cdef double NARROWEST = 1e-70


cdef Py_ssize_t find_ties(const double* x, Py_ssize_t count, Py_ssize_t dimensions,
                          double* rows_before) noexcept nogil:
    """Count the sites of rows in which equal ones are adjacent, and fill the tree's `rows_before`.

    With one predictor, values such as 0.1 + 0.2 and 0.3 are tied too: they differ by their own
    rounding, and by nothing beside the spacing.
    """
    cdef Py_ssize_t i, k, sites = 1, d = dimensions
    cdef double slight = 0
    cdef bint differs
    if d == 1:
        slight = (x[count - 1] - x[0]) * (1 if differ_by_rounding(x[0], x[count - 1])
                                          else 1e-11 / count)
    rows_before[0] = 0
    for i in range(1, count):
        differs = False
        for k in range(i * d, (i + 1) * d):
            differs |= fabs(x[k] - x[k - d]) > slight or not differ_by_rounding(x[k], x[k - d])
        rows_before[sites] = i
        sites += differs
    rows_before[sites] = count
    return sites


cdef Status _over_queries(Work* work, Task task, const Tree* tree,
                          Py_ssize_t workspace) noexcept nogil:
    cdef Arena mark = work.job.arena
    work.per_task = LINE_TASK if tree.dimensions == 1 else SPACE_TASK
    cdef Py_ssize_t tasks = (work.count + work.per_task - 1) // work.per_task
    work.workspace_stride = round_up(workspace, MAX_LANES)
    work.workspace = take(&work.job.arena, workers_for(work.job, tasks) * work.workspace_stride)
    work.doubtful = <char*>take(&work.job.arena, work.count // sizeof(double) + 1)
    if work.job.arena.failed:
        return NO_MEMORY
    cdef Status status = run_tasks(work.job, task, work, tasks)
    rewind(&work.job.arena, mark)
    return status


cdef inline Py_ssize_t _slide(const double* x, Py_ssize_t count, Py_ssize_t width, double query,
                              Py_ssize_t start) noexcept nogil:
    """Where the `width` points nearest to the query begin, which is not before `start`."""
    cdef Py_ssize_t step = 1, middle, end = start
    while end < count - width and x[end + width] - query < query - x[end]:
        start, end, step = end + 1, min(end + step, count - width), 2 * step
    while start < end:
        middle = (start + end) // 2
        if x[middle + width] - query < query - x[middle]:
            start = middle + 1
        else:
            end = middle
    return start


cdef void _place_on_line(const Placing* placing, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const Tree* tree = placing.tree
    cdef Py_ssize_t i, site = 0, start = 0, width = <Py_ssize_t>placing.neighbours
    cdef Py_ssize_t rows = <Py_ssize_t>tree.rows_before[tree.count]
    cdef double query
    for i in range(first, last):
        query = placing.queries[i]
        if placing.nearest != NULL:
            site = placing.nearest[i] = _slide(tree.x, tree.count, 1, query, site)
        if width > 0:
            start = _slide(placing.rows, rows, width, query, start)
            placing.radii[i] = max(query - placing.rows[start],
                                   placing.rows[start + width - 1] - query)


cdef void _place_task(void* context, Py_ssize_t index, int worker) noexcept nogil:
    cdef const Work* work = <const Work*>context
    cdef const Placing* placing = <const Placing*>work.request
    cdef Py_ssize_t first = index * work.per_task, last = min(first + work.per_task, work.count)
    if placing.tree.dimensions == 1:
        _place_on_line(placing, first, last)
    else:
        place_in_space(placing.tree, placing.queries + first * placing.tree.dimensions,
                       last - first, placing.neighbours, placing.radii + first,
                       NULL if placing.nearest == NULL else placing.nearest + first,
                       work.workspace + worker * work.workspace_stride)
    cdef const Tree* tree = placing.tree
    cdef double radius = placing.radius
    if tree.dimensions == 1 and not placing.neighbours:
        radius = max(radius, NARROWEST * (tree.x[tree.count - 1] - tree.x[0]))
    for index in range(first, last):
        placing.radii[index] = radius * (placing.radii[index] if placing.neighbours else 1)


cdef Status place(const Placing* placing, Job* job) noexcept nogil:
    cdef Work work
    work.request, work.job, work.count = placing, job, placing.count
    return _over_queries(&work, _place_task, placing.tree, 0 if placing.tree.dimensions == 1
                         else placing_workspace(placing.tree, placing.neighbours))


cdef void gather_series(const Tree* tree, const Py_ssize_t* site_of_row, const double* y,
                        const double* weights, Py_ssize_t rows, int degree,
                        Series* series) noexcept nogil:
    """Fill the series' weights and values from the rows.

    NULL `weights` are all 1; a NULL `site_of_row` says that row i is site i.
    """
    cdef double* site_weights = <double*>series.weights
    cdef double* values = <double*>series.values
    cdef Py_ssize_t row, site
    cdef double weight, mass = 0, filler = 0, jump, largest = 0, gentle = 0
    if site_of_row == NULL:
        for row in range(rows):
            site_weights[row], values[row] = 1 if weights == NULL else weights[row], y[row]
    else:
        memset(site_weights, 0, tree.count * sizeof(double))
        memset(values, 0, tree.count * sizeof(double))
        for row in range(rows):
            site, weight = site_of_row[row], 1 if weights == NULL else weights[row]
            if weight > 0:
                site_weights[site] += weight
                values[site] += weight / site_weights[site] * (y[row] - values[site])
    for site in range(tree.count):
        if site_weights[site] > 0:
            filler = values[site]
            break
    for site in range(tree.count):
        if not site_weights[site] > 0:
            values[site] = filler
        largest = max(largest, fabs(values[site] - filler))
        filler = values[site]
        mass += site_weights[site]
    series.mass = mass
    # What the Gaussian leaves out must be below rounding error even where a site stands alone,
    # after the basis has grown with the distance, and if it is an outlier in y.
    cdef Py_ssize_t samples = 0, step = tree.count // 16 + 1
    for site from 1 <= site < tree.count by step:
        jump = fabs(values[site] - values[site - 1])
        if jump > 0:
            gentle += log(largest / jump)
            samples += 1
    series.cutoff = (36 + 4 * degree + log(<double>tree.count)
                     + min(max(gentle / max(samples, 1) - 9, 0), 200))


cdef struct Building:
    const Tree* tree
    const Series* series


cdef void _compress_levels(const Building* building, int lowest, int highest,
                           Py_ssize_t root) noexcept nogil:
    cdef const Tree* tree = building.tree
    cdef Py_ssize_t index, nodes
    cdef int level
    for level in range(lowest, highest + 1):
        nodes = tree.level_start[level + 1] - tree.level_start[level]
        for index in range(root << highest - level, min(root + 1 << highest - level, nodes)):
            compress_node(tree, building.series, level, index)


cdef void _compress_subtree(void* context, Py_ssize_t index, int worker) noexcept nogil:
    cdef const Building* building = <const Building*>context
    _compress_levels(building, 0, min(SUBTREE_LEVELS, building.tree.top), index)


cdef Status build_proxies(const Tree* tree, const Series* series, Job* job) noexcept nogil:
    cdef Building building
    building.tree, building.series = tree, series
    cdef int level = min(SUBTREE_LEVELS, tree.top)
    cdef Status status = run_tasks(job, _compress_subtree, &building,
                                   tree.level_start[level + 1] - tree.level_start[level])
    _compress_levels(&building, level + 1, tree.top, 0)
    return status


cdef bint _stopped(void* asker) noexcept nogil:
    return should_stop((<Asker*>asker).job, (<Asker*>asker).worker)


cdef void _smooth_task(void* context, Py_ssize_t index, int worker) noexcept nogil:
    cdef const Work* work = <const Work*>context
    cdef Smoothing smoothing = (<const Smoothing*>work.request)[0]
    cdef Asker asker = Asker(work.job, worker)
    cdef Py_ssize_t query, first = index * work.per_task
    cdef Py_ssize_t last = min(first + work.per_task, work.count)
    cdef double* workspace = work.workspace + worker * work.workspace_stride
    smoothing.stopped, smoothing.asker = _stopped, &asker
    memset(work.doubtful + first, 0, last - first)
    smooth_queries(&smoothing, first, last, work.doubtful, workspace)
    for query in range(first, last):
        if work.doubtful[query] and not should_stop(work.job, worker):
            fit_hard_query(&smoothing, query, workspace)


cdef Status smooth(const Smoothing* smoothing, Job* job) noexcept nogil:
    cdef Work work
    work.request, work.job, work.count = smoothing, job, smoothing.count
    return _over_queries(&work, _smooth_task, smoothing.tree,
                         max(group_workspace(smoothing), hard_query_workspace(smoothing)))
