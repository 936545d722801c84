"""Share work between neighbouring queries, so that one predictor takes linear time.

Compact kernels: the sites that every query of a batch has on its left, and those on its right, are
compressed into two *cores*. Each part of the batch grows them by the sites that only it shares. A
query then sums two cores and a few ragged sites. Sums are only ever added to, never subtracted.

The Gaussian: its sums are smooth in the query, so over one bandwidth they follow, to rounding
error, from their values at Chebyshev nodes.

A query that fails the guard is tried again on finer proxies and in a better basis, and is
then left as doubtful.
"""

from libc.math cimport fabs

from fastlsq._native.local.kernels.compression cimport (
    chebyshev_nodes, compress, cover, lagrange_basis,
)
from fastlsq._native.local.kernels.direct cimport (
    Group, add_proxies, add_range, aim, clear, finish, flush, place_group, recentre, second_centre,
)
from fastlsq._native.local.kernels.points cimport (
    MAX_LEVELS, MAX_ORDER, Points, Series, Tree, first_beyond, gives_up, nearest_site, proxy_points,
)
from fastlsq._native.local.kernels.weight_functions cimport GAUSSIAN, GAUSSIAN_WIDTH
from fastlsq._native.runtime.kernels.vec cimport (
    LANES, MAX_LANES, largest, load, load_repeating, round_up, splat, vec,
)

cdef enum:
    SMALLEST_BATCH = 32  # smaller ones would spend more on their cores than on ragged sites
    PARTS = 4
    SMALLEST_CORE = 32
    SMALLEST_INTERPOLATION = 40
    MOST_SUMS = 21  # for degree 2 with variances

cdef struct Core:
    Py_ssize_t first
    Py_ssize_t last  # equal to `first` if there is none
    double[4 + 2 * MAX_ORDER] proxies

cdef struct Batch:
    # Sites from which the first and the last query's windows start, pass the query, and end.
    Py_ssize_t[2] start
    Py_ssize_t[2] middle
    Py_ssize_t[2] end
    Core left
    Core right


cdef inline int _retry(Group* group, Py_ssize_t first, int count, Py_ssize_t start,
                       Py_ssize_t end) noexcept nogil:
    clear(group)
    add_range(group, start, end, True)
    flush(group)
    return finish(group, first, count)


cdef inline void _conclude(Group* group, Py_ssize_t first, int count, Py_ssize_t start,
                           Py_ssize_t end, char* doubtful) noexcept nogil:
    """Solve the summed group. The sites from `start` to `end` hold its windows."""
    cdef int i, failed = finish(group, first, count)
    if failed and group.dimensions == 1 and group.terms == 3:
        group.bend = second_centre(group)
        failed = _retry(group, first, count, start, end)
        group.bend = splat(0)
    if failed:
        recentre(group)
        failed = _retry(group, first, count, start, end)
    for i in range(count):
        doubtful[first + i] = failed >> i & 1


cdef void _walk(Group* group, Py_ssize_t first, Py_ssize_t last, char* doubtful) noexcept nogil:
    """Each group of queries walks the tree on its own."""
    cdef Py_ssize_t query, sites = group.smoothing.tree.count
    for query from first <= query < last by LANES:
        aim(group, query, min(last - query, LANES))
        clear(group)
        add_range(group, 0, sites, False)
        if gives_up(group.smoothing, group.terms):
            return
        flush(group)
        _conclude(group, query, min(last - query, LANES), 0, sites, doubtful)


cdef void _grow(const Smoothing* smoothing, const Core* parent, Py_ssize_t first, Py_ssize_t last,
                Core* core) noexcept nogil:
    cdef const Tree* tree = smoothing.tree
    cdef const Series* series = smoothing.series
    cdef Points[4 * MAX_LEVELS] parts
    cdef int count = 0
    core.first = core.last = first
    if last - first < SMALLEST_CORE or series.proxies == NULL:
        return
    core.last = last
    if first <= parent.first < parent.last <= last:
        parts[0] = proxy_points(series, parent.proxies)
        count = 1 + cover(tree, series, first, parent.first, parts + 1)
        first = parent.last
    count += cover(tree, series, first, last, parts + count)
    compress(series, parts, count, tree.x[core.first], tree.x[last - 1],
             series.values[core.first], core.proxies)


cdef inline Py_ssize_t _add_core(Group* group, Py_ssize_t position,
                                 const Core* core) noexcept nogil:
    """Add the sites from `position` to the end of the core, and return that end."""
    cdef Points proxies
    if core.first == core.last:
        return position
    add_range(group, position, core.first, False)
    proxies = proxy_points(group.smoothing.series, core.proxies)
    add_proxies(group, &proxies)
    return core.last


cdef void _descend(Group* group, const Batch* parent, Py_ssize_t first, Py_ssize_t last,
                   char* doubtful) noexcept nogil:
    cdef const Smoothing* smoothing = group.smoothing
    cdef const double* x = smoothing.tree.x
    cdef Py_ssize_t query, position, step
    cdef double at, radius
    cdef int side, count
    cdef Batch batch
    for side in range(2):  # windows move right as the query does
        query = last - 1 if side else first
        at, radius = smoothing.queries[query], smoothing.radii[query]
        batch.start[side] = first_beyond(x, parent.start[0], parent.start[1], at, -radius)
        batch.middle[side] = first_beyond(x, parent.middle[0], parent.middle[1], at, 0)
        batch.end[side] = first_beyond(x, parent.end[0], parent.end[1], at, radius)
    batch.start[0] = min(batch.start[0], batch.start[1])  # in case rounding says otherwise
    batch.end[1] = max(batch.end[0], batch.end[1])
    _grow(smoothing, &parent.left, batch.start[1], batch.middle[0], &batch.left)
    _grow(smoothing, &parent.right, batch.middle[1], batch.end[0], &batch.right)

    if last - first > SMALLEST_BATCH:
        step = SMALLEST_BATCH
        while step * PARTS < last - first:
            step *= PARTS
        for query from first <= query < last by step:
            _descend(group, &batch, query, min(query + step, last), doubtful)
        return
    for query from first <= query < last by LANES:
        count = min(last - query, LANES)
        aim(group, query, count)
        clear(group)
        position = _add_core(group, _add_core(group, batch.start[0], &batch.left), &batch.right)
        add_range(group, position, batch.end[1], False)
        flush(group)
        _conclude(group, query, count, batch.start[0], batch.end[1], doubtful)


cdef inline void _share_anchor(Group* group, Py_ssize_t site, double origin,
                               vec offsets) noexcept nogil:
    """Put the queries at origin + offsets, all on one anchor and with absolute weights."""
    cdef const Smoothing* smoothing = group.smoothing
    group.metric[0] = splat(smoothing.tree.metric[0] / smoothing.radii[0])
    group.anchor[0] = splat(smoothing.tree.x[site])
    group.level = splat(smoothing.series.values[site])
    group.gap[0] = ((smoothing.tree.x[site] - origin) - offsets) * group.metric[0]
    group.lift = group.gap[0] * group.gap[0]
    group.nearest = group.bend = splat(0)


cdef void _interpolate(Group* group, Py_ssize_t first, Py_ssize_t last, Py_ssize_t site,
                       char* doubtful) noexcept nogil:
    cdef const Smoothing* smoothing = group.smoothing
    cdef double[MOST_SUMS][MAX_ORDER] sums
    cdef double[3] bound = [0, 0, 0]
    cdef vec[MAX_ORDER] basis
    cdef vec offsets, value
    cdef double origin = smoothing.queries[first], width = smoothing.queries[last - 1] - origin
    cdef int a, j, i, count, order = smoothing.series.order
    cdef Py_ssize_t query
    for j from 0 <= j < order by LANES:
        _share_anchor(group, site, origin, load(chebyshev_nodes(order) + j) * width)
        clear(group)
        add_range(group, 0, smoothing.tree.count, False)
        flush(group)
        for a in range(group.sum_count):
            (<vec*>&sums[a][j])[0] = group.sums[a]
        for a in range(3):
            # Interpolating has its own error, which follows the largest sums, this one's and, by
            # its derivatives, the mass.
            value = group.bound[a] + group.sums[0]
            if a < group.terms:
                value += group.sums[a * group.terms + a]
            bound[a] = max(bound[a], 4 * largest(value))
    for query from first <= query < last by LANES:
        count = min(last - query, LANES)
        offsets = load_repeating(smoothing.queries + query, 1, count) - origin
        _share_anchor(group, site, origin, offsets)
        offsets *= 1 / width if width > 0 else 0
        lagrange_basis(order, <double*>&offsets, <double*>basis)
        for a in range(group.sum_count):
            value = splat(0)
            for j in range(order):
                value += basis[j] * sums[a][j]
            group.sums[a] = value
        for a in range(3):
            group.bound[a] = splat(bound[a])
        if finish(group, query, count):
            _walk(group, query, query + count, doubtful)
        else:
            for i in range(count):
                doubtful[query + i] = False


cdef void _smooth_gaussian(Group* group, Py_ssize_t first, Py_ssize_t last,
                           char* doubtful) noexcept nogil:
    cdef const Smoothing* smoothing = group.smoothing
    cdef const double* queries = smoothing.queries
    cdef double width = GAUSSIAN_WIDTH * smoothing.radii[0] / smoothing.tree.metric[0]
    cdef Py_ssize_t end, site
    while first < last:
        end = first_beyond(queries, first, last, queries[first], width)
        if end < last:
            end -= (end - first) % MAX_LANES
        site = nearest_site(smoothing, (first + end) // 2)
        if (end - first >= SMALLEST_INTERPOLATION
                and fabs(smoothing.tree.x[site] - queries[(first + end) // 2]) < width):
            _interpolate(group, first, end, site, doubtful)
        else:
            end = min(first + round_up(max(end - first, 1), MAX_LANES), last)
            _walk(group, first, end, doubtful)
        first = end


cdef void smooth_queries(const Smoothing* smoothing, Py_ssize_t first, Py_ssize_t last,
                         char* doubtful, double* workspace) noexcept nogil:
    """Fit a range of queries, and set doubtful[query] for those that the guard rejects."""
    cdef Group group
    cdef Batch everything
    place_group(&group, smoothing, workspace)
    if smoothing.irregular:
        _walk(&group, first, last, doubtful)
    elif smoothing.tree.dimensions == 1 and smoothing.kernel != GAUSSIAN:
        everything.start[0] = everything.middle[0] = everything.end[0] = 0
        everything.start[1] = everything.middle[1] = everything.end[1] = smoothing.tree.count
        everything.left.first = everything.left.last = 0
        everything.right.first = everything.right.last = 0
        _descend(&group, &everything, first, last, doubtful)
    elif smoothing.constant_radius and smoothing.series.proxies != NULL:
        _smooth_gaussian(&group, first, last, doubtful)
    else:
        _walk(&group, first, last, doubtful)
