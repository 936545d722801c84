"""Several predictors: each query's nearest site, and the distance to its k-th nearest row.

The lanes hold neighbouring queries, which walk the tree together. The k-th distance moves no
faster than the query does, so one group brackets the next, and only a ring of sites is searched.
"""

from libc.math cimport INFINITY

from fastlsq._native.local.kernels.geometry cimport box_squares, point_square
from fastlsq._native.local.kernels.points cimport node_box, node_end, node_start
from fastlsq._native.runtime.kernels.vec cimport (
    ALL_LANES, LANES, MAX_LANES, lane, lanes_less, load_repeating, splat, store_doubles, total, vec,
    vmax, vmin, vsqrt, where_less,
)

cdef struct Search:
    const Tree* tree
    vec* query
    vec* metric
    vec best  # the squared distance of the nearest site so far
    vec best_site
    vec low  # the k-th squared distance lies in (low, high]
    vec high
    vec inside  # rows within `low` that are not in the ring
    vec* ring  # squared distances
    double* ring_rows
    Py_ssize_t ring_size

# Far above the rounding error of a distance, and too small to add to the ring.
cdef double SLACK = 1e-9


cdef Py_ssize_t placing_workspace(const Tree* tree, double neighbours) noexcept nogil:
    return MAX_LANES * (2 * tree.dimensions + (2 * tree.count if neighbours > 0 else 0))


cdef inline vec _near(const Search* search, int level, Py_ssize_t index) noexcept nogil:
    cdef vec near, far
    if node_start(level, index) >= search.tree.count:
        return splat(INFINITY)
    box_squares(node_box(search.tree, level, index), search.tree.dimensions, search.query,
                search.metric, &near, &far)
    return near


cdef inline Py_ssize_t _nearer_child(const Search* search, int level,
                                     Py_ssize_t index) noexcept nogil:
    return 2 * index + (total(_near(search, level - 1, 2 * index + 1))
                        < total(_near(search, level - 1, 2 * index)))


cdef void _find_nearest(Search* search, int level, Py_ssize_t index) noexcept nogil:
    cdef const Tree* tree = search.tree
    cdef Py_ssize_t site
    cdef vec square
    if not lanes_less(_near(search, level, index), search.best):
        return
    if level > 0:
        index = _nearer_child(search, level, index)
        _find_nearest(search, level - 1, index)
        _find_nearest(search, level - 1, index ^ 1)
        return
    for site in range(node_start(0, index), node_end(tree, 0, index)):
        square = point_square(tree.x + site * tree.dimensions, tree.dimensions, search.query,
                              search.metric)
        search.best_site = where_less(square, search.best, splat(site), search.best_site)
        search.best = vmin(square, search.best)


cdef inline double _rows(const Tree* tree, int level, Py_ssize_t index) noexcept nogil:
    return (tree.rows_before[node_end(tree, level, index)]
            - tree.rows_before[node_start(level, index)])


cdef vec _enclosing_square(const Search* search, double neighbours) noexcept nogil:
    """A squared distance that holds enough rows: to the far corner of a nearby node that does."""
    cdef const Tree* tree = search.tree
    cdef Py_ssize_t child, index = 0
    cdef int level = tree.top
    cdef vec near, far
    while level > 0:
        child = _nearer_child(search, level, index)
        if _rows(tree, level - 1, child) < neighbours:
            break
        level, index = level - 1, child
    box_squares(node_box(tree, level, index), tree.dimensions, search.query, search.metric, &near,
                &far)
    return far


cdef void _collect_ring(Search* search, int level, Py_ssize_t index) noexcept nogil:
    cdef const Tree* tree = search.tree
    cdef Py_ssize_t site
    cdef vec near, far, square
    if node_start(level, index) >= tree.count:
        return
    box_squares(node_box(tree, level, index), tree.dimensions, search.query, search.metric, &near,
                &far)
    if lanes_less(far, search.low) | lanes_less(search.high, near) == ALL_LANES:
        search.inside += where_less(far, search.low, splat(_rows(tree, level, index)), splat(0))
    elif level > 0:
        _collect_ring(search, level - 1, 2 * index)
        _collect_ring(search, level - 1, 2 * index + 1)
    else:
        for site in range(node_start(0, index), node_end(tree, 0, index)):
            square = point_square(tree.x + site * tree.dimensions, tree.dimensions, search.query,
                                  search.metric)
            search.ring[search.ring_size] = square
            search.ring_rows[search.ring_size] = tree.rows_before[site + 1] - tree.rows_before[site]
            search.ring_size += 1


cdef vec _select(Search* search, double neighbours) noexcept nogil:
    """Bisect each lane's bracket, whose ends snap to distances in the ring, until they meet.

    Sites that no lane's bracket holds any more are dropped as it goes.
    """
    cdef vec low = vmax(search.low, splat(0)), high = search.high
    cdef vec middle, square, rows, below, above, count
    cdef Py_ssize_t i, kept
    while lanes_less(low, high):
        middle = 0.5 * (low + high)
        middle = where_less(middle, high, middle, low)
        count, below, above, kept = splat(0), low, high, 0
        for i in range(search.ring_size):
            square, rows = search.ring[i], splat(search.ring_rows[i])
            if lanes_less(square, low) | lanes_less(high, square) == ALL_LANES:
                search.inside += where_less(square, low, rows, splat(0))
                continue
            count += where_less(middle, square, splat(0), rows)
            below = where_less(middle, square, below, vmax(square, below))
            above = where_less(middle, square, vmin(square, above), above)
            search.ring[kept], search.ring_rows[kept] = square, search.ring_rows[i]
            kept += 1
        search.ring_size = kept
        count += search.inside
        low = where_less(count, splat(neighbours), above, low)
        high = where_less(count, splat(neighbours), high, below)
    return vsqrt(high)


cdef void place_in_space(const Tree* tree, const double* queries, Py_ssize_t count,
                         double neighbours, double* radii, Py_ssize_t* nearest,
                         double* workspace) noexcept nogil:
    """Fill `nearest` unless it is NULL, and `radii` if `neighbours` is positive."""
    cdef Py_ssize_t first, k, d = tree.dimensions
    cdef int i, some
    cdef vec moved, slack, low, high
    cdef Search search
    search.tree = tree
    search.query = <vec*>workspace
    search.metric = search.query + d
    search.ring = search.metric + d
    search.ring_rows = <double*>(search.ring + tree.count)
    for first from 0 <= first < count by LANES:
        some = min(count - first, LANES)
        for k in range(d):
            search.query[k] = load_repeating(queries + first * d + k, d, some)
            search.metric[k] = splat(tree.metric[k])
        if nearest != NULL:
            search.best, search.best_site = splat(INFINITY), splat(0)
            _find_nearest(&search, tree.top, 0)
            for i in range(some):
                nearest[first + i] = <Py_ssize_t>lane(search.best_site, i)
        if neighbours == 0:
            continue
        low, high = splat(0), vsqrt(_enclosing_square(&search, neighbours)) * (1 + SLACK)
        for k in range(max(first - LANES, 0), first):
            moved = vsqrt(point_square(queries + k * d, d, search.query, search.metric))
            slack = moved + SLACK * (moved + radii[k])
            low, high = vmax(radii[k] - slack, low), vmin(radii[k] + slack, high)
        search.low, search.high = low * low, high * high
        search.inside, search.ring_size = splat(0), 0
        _collect_ring(&search, tree.top, 0)
        store_doubles(radii + first, _select(&search, neighbours), some)
