# What a local fit reads: the distinct points in a tree, a series on them, and the queries.

from fastlsq._native.local.kernels.weight_functions cimport GAUSSIAN, Kernel, polynomial_degree
from fastlsq._native.runtime.kernels.vec cimport round_up

cdef enum:
    LEAF_SITES = 32
    MAX_LEVELS = 64
    MAX_ORDER = 24
    MANY_TERMS = 32

cdef struct Tree:
    # Sites are the distinct rows of x: sorted for one predictor, in k-d order for several. Node j
    # of level l holds the sites from j * (LEAF_SITES << l) on.
    Py_ssize_t count
    Py_ssize_t dimensions
    const double* x  # count x dimensions
    const double* metric  # per predictor, what turns a difference into a distance
    const double* rows_before  # count + 1: how many rows of data the earlier sites hold
    int top  # the root's level
    Py_ssize_t[MAX_LEVELS] level_start
    double* boxes  # per node, the low corner and then the high one

cdef struct Points:
    # Weighted points at origin + stretch * x, with values level + y. Either sites, or proxies.
    const double* x
    const double* w
    const double* y
    Py_ssize_t count
    double origin
    double stretch
    double level
    double mass  # of the sites that proxies stand for

cdef struct Series:
    const double* weights  # per site, summed over its rows
    const double* values  # their weighted mean; a neighbour's, where the weight is zero
    double mass
    double cutoff  # Gaussian weights below exp(-cutoff) of the nearest point's may be left out
    bint refitted  # a window of no weight gives NaN, for the caller to fill from the plain fit
    # One predictor: `order` proxies per node, at `nodes` in [0, 1]. NULL if windows are small.
    double* proxies
    const double* nodes
    int order

cdef struct Smoothing:
    # Queries in the tree's kind of order, and where their results go. NULL results are skipped.
    const Tree* tree
    const Series* series
    Kernel kernel
    int degree
    bint constant_radius
    bint irregular  # a later query's window may start or end before an earlier one's
    Py_ssize_t count
    const double* queries  # count x dimensions
    const double* radii
    const Py_ssize_t* nearest  # NULL if query i is site i
    double* values
    double* slopes  # count x dimensions
    double* leverages  # the hat value of a unit weight at the query
    double* variances  # of the value, for errors of variance 1 / weight
    # Whether to give up. With many terms one query takes long, so it asks as it goes.
    bint (*stopped)(void* asker) noexcept nogil
    void* asker


cdef inline Py_ssize_t count_terms(Py_ssize_t dimensions, int degree) noexcept nogil:
    """The basis is 1, then each offset, then the products e[j] e[k] with j <= k."""
    if degree < 2:
        return 1 + degree * dimensions
    return (dimensions + 1) * (dimensions + 2) // 2


cdef inline bint gives_up(const Smoothing* smoothing, Py_ssize_t terms) noexcept nogil:
    return terms > MANY_TERMS and smoothing.stopped(smoothing.asker)


cdef inline int proxy_order(Kernel kernel, int degree, bint variances) noexcept nogil:
    """Enough nodes to interpolate the weight, or its square, times two terms of the basis."""
    if kernel == GAUSSIAN:
        return MAX_ORDER if variances else 16
    return round_up(polynomial_degree(kernel) * (1 + variances) + 2 * degree + 1, 4)


cdef inline Py_ssize_t node_start(int level, Py_ssize_t index) noexcept nogil:
    return index * LEAF_SITES << level


cdef inline Py_ssize_t node_end(const Tree* tree, int level, Py_ssize_t index) noexcept nogil:
    return min(node_start(level, index + 1), tree.count)


cdef inline double* node_box(const Tree* tree, int level, Py_ssize_t index) noexcept nogil:
    return tree.boxes + (tree.level_start[level] + index) * 2 * tree.dimensions


cdef inline Py_ssize_t proxy_size(int order) noexcept nogil:
    """A proxy set is stored as [origin, stretch, level, mass, weights, values]."""
    return 4 + 2 * order


cdef inline Points proxy_points(const Series* series, const double* stored) noexcept nogil:
    cdef Points points
    points.origin, points.stretch = stored[0], stored[1]
    points.level, points.mass = stored[2], stored[3]
    points.x = series.nodes
    points.w = stored + 4
    points.y = points.w + series.order
    points.count = series.order
    return points


cdef inline double* node_proxies(const Tree* tree, const Series* series, int level,
                                 Py_ssize_t index) noexcept nogil:
    return series.proxies + (tree.level_start[level] + index) * proxy_size(series.order)


cdef inline Points site_points(const Tree* tree, const Series* series, Py_ssize_t first,
                               Py_ssize_t last) noexcept nogil:
    cdef Points points
    points.x = tree.x + first * tree.dimensions
    points.w = series.weights + first
    points.y = series.values + first
    points.count = last - first
    points.origin = points.level = points.mass = 0
    points.stretch = 1
    return points


cdef inline Py_ssize_t nearest_site(const Smoothing* smoothing, Py_ssize_t query) noexcept nogil:
    return query if smoothing.nearest == NULL else smoothing.nearest[query]


cdef inline Py_ssize_t first_beyond(const double* x, Py_ssize_t first, Py_ssize_t last,
                                    double query, double offset) noexcept nogil:
    """The first sorted x in the range with x - query > offset, or `last`."""
    cdef Py_ssize_t half, count = last - first
    while count > 1:
        half = count // 2
        first += half * (x[first + half - 1] - query <= offset)
        count -= half
    return first + (count > 0 and x[first] - query <= offset)
