"""The direct loop of local regression: weigh points, sum, solve and judge, a query to a lane.

Weighing and summing are separate loops over a small stage, so each is compiled for its own cases:
the first per kernel, the second per basis.
"""

from libc.math cimport exp

from fastlsq._native.local.kernels.geometry cimport expand_terms, slope_at, term_degree
from fastlsq._native.local.kernels.points cimport (
    LEAF_SITES, Tree, count_terms, gives_up, nearest_site, node_box, node_end, node_proxies,
    node_start, proxy_points, site_points,
)
from fastlsq._native.local.kernels.weight_functions cimport (
    BISQUARE, EPANECHNIKOV, GAUSSIAN, TRICUBE, Kernel, distance_to, kernel_weight, too_coarse,
)
from fastlsq._native.runtime.kernels.small cimport (
    ROUNDING, back_substitute, cholesky, dot, forward_substitute, invert, row_squares, scale_gram,
)
from fastlsq._native.runtime.kernels.vec cimport (
    ALL_LANES, LANES, MAX_LANES, lanes_less, load, load_repeating, splat, store_doubles,
    store_strided, vabs, vmax, vsqrt, where_finite, where_less,
)

cdef enum:
    STAGE_POINTS = 64
    REGISTER_TERMS = 6  # a basis this small is summed in registers

# A tenth of the promised 1e-9, in units of the rounding error of the sums.
cdef double ALLOWED_AMPLIFICATION = 1e-10 / ROUNDING
# Up to here `hard_queries.pyx` would do no better, however far the fit is extrapolated.
cdef double HARMLESS_AMPLIFICATION = 300
cdef double VARIANCE_ERROR = 1e-7  # relative


cdef Py_ssize_t group_workspace(const Smoothing* smoothing) noexcept nogil:
    cdef Py_ssize_t d = smoothing.tree.dimensions, p = count_terms(d, smoothing.degree)
    return MAX_LANES * (4 * d + STAGE_POINTS * (3 + d) + 4 * p * p + 8 * p)


cdef void place_group(Group* group, const Smoothing* smoothing, double* workspace) noexcept nogil:
    cdef Py_ssize_t d = smoothing.tree.dimensions, p = count_terms(d, smoothing.degree)
    group.smoothing = smoothing
    group.dimensions = d
    group.terms = p
    group.sum_count = p * p + p + (p * p if smoothing.variances != NULL else 0)
    group.anchor = <vec*>workspace
    group.metric = group.anchor + d
    group.gap = group.metric + d
    group.stage = group.gap + d
    group.sums = group.stage + STAGE_POINTS * (3 + d)
    group.scratch = group.sums + group.sum_count


cdef void clear(Group* group) noexcept nogil:
    """Start the sums. The bound starts with what the Gaussian leaves out beyond its reach."""
    cdef const Smoothing* smoothing = group.smoothing
    cdef Py_ssize_t i
    cdef vec left_out = splat(1e-250), extent = splat(1)
    group.staged = 0
    group.reach = splat(1)
    for i in range(group.sum_count):
        group.sums[i] = splat(0)
    if smoothing.kernel == GAUSSIAN:
        group.reach = group.nearest * group.nearest + 2 * smoothing.series.cutoff
        left_out += smoothing.series.mass * exp(-smoothing.series.cutoff) / ROUNDING
        extent = (group.reach + 3.0 * dot(group.gap, group.gap, group.dimensions)
                  + group.bend * group.bend)
    for i in range(3):
        group.bound[i] = left_out
        left_out *= extent


cdef inline vec _at_nearest(const Smoothing* smoothing, const double* values, Py_ssize_t stride,
                            Py_ssize_t first, int count) noexcept nogil:
    cdef double[MAX_LANES] found
    cdef int i
    if smoothing.nearest == NULL:
        return load_repeating(values + first * stride, stride, count)
    for i in range(LANES):
        found[i] = values[nearest_site(smoothing, first + min(i, count - 1)) * stride]
    return load(found)


cdef void aim(Group* group, Py_ssize_t first, int count) noexcept nogil:
    """Take the queries from `first` on, each anchored at its nearest site."""
    cdef const Smoothing* smoothing = group.smoothing
    cdef Py_ssize_t k, d = group.dimensions
    cdef vec inverse = splat(1) / load_repeating(smoothing.radii + first, 1, count)
    for k in range(d):
        group.metric[k] = inverse * smoothing.tree.metric[k]
        group.anchor[k] = _at_nearest(smoothing, smoothing.tree.x + k, d, first, count)
        group.gap[k] = group.metric[k] * (
            group.anchor[k] - load_repeating(smoothing.queries + first * d + k, d, count))
    group.level = _at_nearest(smoothing, smoothing.series.values, 1, first, count)
    group.nearest = vabs(group.gap[0]) if d == 1 else vsqrt(dot(group.gap, group.gap, d))
    group.lift = group.bend = splat(0)


cdef void recentre(Group* group) noexcept nogil:
    """Move the anchor and the level to the weighted means that the sums show."""
    cdef Py_ssize_t k
    cdef vec step, moved = group.level + group.sums[group.terms * group.terms] / group.sums[0]
    group.level = where_finite(moved, moved, group.level)
    if group.terms > 1:
        for k in range(group.dimensions):
            moved = group.anchor[k] + (group.sums[(1 + k) * group.terms]
                                       / (group.sums[0] * group.metric[k]))
            moved = where_finite(moved, moved, group.anchor[k])
            step = (moved - group.anchor[k]) * group.metric[k]
            group.lift += step * (step + 2.0 * group.gap[k])
            group.gap[k] += step
            group.anchor[k] = moved


cdef vec second_centre(const Group* group) noexcept nogil:
    """For one predictor and degree 2, the bend that makes e (e - bend) orthogonal to e.

    If the window is two tight clusters, the anchor is in one and this is the other.
    """
    return group.sums[2 * 3 + 1] / group.sums[3 + 1]


cdef inline void _weigh(Group* group, const Points* points, Py_ssize_t first, Py_ssize_t count,
                        Kernel kernel, Py_ssize_t d) noexcept nogil:
    cdef vec* out = group.stage + group.staged * (3 + d)
    cdef const double* x = points.x + first * d
    cdef const double* w = points.w + first
    cdef const double* y = points.y + first
    cdef vec offset, distance, square, weight, lift = group.lift
    cdef vec level = points.level - group.level
    # The first predictor stays in registers. Only it can have proxies.
    cdef vec origin = points.origin - group.anchor[0], metric = group.metric[0], gap = group.gap[0]
    cdef double stretch = points.stretch
    cdef bint variances = group.smoothing.variances != NULL
    cdef Py_ssize_t i, k
    for i in range(count):
        offset = (x[i * d] * stretch + origin) * metric
        out[3] = offset
        distance = offset + gap
        square = lift + offset * (distance + gap) if kernel == GAUSSIAN else distance * distance
        for k in range(1, d):
            offset = (x[i * d + k] - group.anchor[k]) * group.metric[k]
            out[3 + k] = offset
            distance = offset + group.gap[k]
            square += (offset * (distance + group.gap[k]) if kernel == GAUSSIAN
                       else distance * distance)
        weight = kernel_weight(kernel, square, vabs(distance) if d == 1 else vsqrt(square))
        out[0] = weight * w[i]
        if variances:
            out[1] = weight * weight * w[i]
        out[2] = y[i] + level
        out += 3 + d


cdef inline void _weigh_by(Group* group, const Points* points, Py_ssize_t first, Py_ssize_t count,
                           Kernel kernel) noexcept nogil:
    if group.dimensions == 1:
        _weigh(group, points, first, count, kernel, 1)
    elif group.dimensions == 2:
        _weigh(group, points, first, count, kernel, 2)
    else:
        _weigh(group, points, first, count, kernel, group.dimensions)


cdef inline void _sum(const Group* group, Py_ssize_t d, int degree, int weights, vec* running,
                      vec* terms, vec* gram) noexcept nogil:
    """Add the staged points to `gram`, and for the first kind of weights to what follows it."""
    cdef Py_ssize_t _, a, b, p = count_terms(d, degree), rows = p + (weights == 0)
    cdef const vec* point = group.stage
    cdef vec weighted, bend = group.bend
    for b in range(rows):
        for a in range(min(b + 1, p)):
            running[b * p + a] = splat(0)
    for _ in range(group.staged):
        expand_terms(point + 3, d, degree, bend, terms)
        terms[p] = point[2]
        for a in range(p):
            weighted = point[weights] * terms[a]
            for b in range(a, rows):
                running[b * p + a] += weighted * terms[b]
        point += 3 + d
    for b in range(rows):
        for a in range(min(b + 1, p)):
            gram[b * p + a] += running[b * p + a]


cdef inline void _sum_in_registers(const Group* group, int d, int degree) noexcept nogil:
    cdef vec[REGISTER_TERMS * (REGISTER_TERMS + 1)] running
    cdef vec[REGISTER_TERMS + 1] terms
    _sum(group, d, degree, 0, running, terms, group.sums)


cdef void flush(Group* group) noexcept nogil:
    """Sum what is staged."""
    cdef Py_ssize_t d = group.dimensions, p = group.terms
    cdef int degree = group.smoothing.degree
    cdef vec* terms = group.scratch + p * p + p
    if d == 1 and degree == 1:
        _sum_in_registers(group, 1, 1)
    elif d == 1 and degree == 2:
        _sum_in_registers(group, 1, 2)
    elif d == 2 and degree == 1:
        _sum_in_registers(group, 2, 1)
    elif d == 2 and degree == 2:
        _sum_in_registers(group, 2, 2)
    elif d == 3 and degree == 1:
        _sum_in_registers(group, 3, 1)
    elif degree == 0:
        _sum_in_registers(group, d, 0)
    else:
        _sum(group, d, degree, 0, group.scratch, terms, group.sums)
    if group.smoothing.variances != NULL:
        _sum(group, d, degree, 1, group.scratch, terms, group.sums + p * p + p)
    group.staged = 0


cdef void add_points(Group* group, const Points* points) noexcept nogil:
    cdef Kernel kernel = group.smoothing.kernel
    cdef Py_ssize_t count, first = 0
    while first < points.count:
        if group.staged == STAGE_POINTS:
            flush(group)
        count = min(points.count - first, STAGE_POINTS - group.staged)
        if kernel == GAUSSIAN:
            _weigh_by(group, points, first, count, GAUSSIAN)
        elif kernel == TRICUBE:
            _weigh_by(group, points, first, count, TRICUBE)
        elif kernel == EPANECHNIKOV:
            _weigh_by(group, points, first, count, EPANECHNIKOV)
        else:
            _weigh_by(group, points, first, count, BISQUARE)
        group.staged += count
        first += count


cdef void add_proxies(Group* group, const Points* proxies) noexcept nogil:
    """Proxies' weights cancel, so their error follows the largest term that a point could have."""
    cdef Kernel kernel = group.smoothing.kernel
    cdef vec low = (proxies.origin - group.anchor[0]) * group.metric[0], gap = group.gap[0]
    cdef vec width = proxies.stretch * group.metric[0], extent = vmax(-low, low + width)
    cdef vec near = distance_to(low + gap, low + width + gap), square = near * near, size
    cdef vec margin = splat(0)
    if proxies.mass == 0:
        return
    if kernel == GAUSSIAN:
        # Interpolation adds 2 (width / 4)^16 He_16(near) / 16! of the weight: this, in ROUNDING.
        size = width * width * (0.5 * square + 7.0)
        size *= size
        size *= size
        size = (1.0 + 5e-8 * size * size) * kernel_weight(
            GAUSSIAN, (near - group.nearest) * (near + group.nearest), near)
        margin = width
        extent += margin
    else:
        size = kernel_weight(kernel, square, near)
    size = where_less(square, group.reach, size * proxies.mass, splat(0))
    group.bound[0] += size
    group.bound[1] += size * extent * extent
    extent *= vmax(group.bend - low, low + width - group.bend) + margin
    group.bound[2] += size * extent * extent
    add_points(group, proxies)


cdef void _add_node(Group* group, int level, Py_ssize_t index, Py_ssize_t first, Py_ssize_t last,
                    bint strict) noexcept nogil:
    cdef const Smoothing* smoothing = group.smoothing
    cdef const Tree* tree = smoothing.tree
    cdef Py_ssize_t k, start = node_start(level, index), end = node_end(tree, level, index)
    cdef const double* box = node_box(tree, level, index)
    cdef vec low = splat(0), high = splat(0), near, square = splat(0)
    cdef Points points
    if start >= last or end <= first or gives_up(smoothing, group.terms):
        return
    for k in range(group.dimensions):
        low = (box[k] - group.anchor[k]) * group.metric[k]
        high = (box[group.dimensions + k] - group.anchor[k]) * group.metric[k]
        near = distance_to(low + group.gap[k], high + group.gap[k])
        square += near * near
    cdef int reached = lanes_less(square, group.reach)
    if not reached:
        return
    if smoothing.series.proxies != NULL and first <= start and end <= last:
        points = proxy_points(smoothing.series, node_proxies(tree, smoothing.series, level, index))
        if points.mass == 0 or not reached & lanes_less(splat(0), too_coarse(
                smoothing.kernel, low, high, group.gap[0], group.nearest, group.bend, strict)):
            add_proxies(group, &points)
            return
    if level == 0:
        points = site_points(tree, smoothing.series, max(start, first), min(end, last))
        add_points(group, &points)
    else:
        _add_node(group, level - 1, 2 * index, first, last, strict)
        _add_node(group, level - 1, 2 * index + 1, first, last, strict)


cdef void add_range(Group* group, Py_ssize_t first, Py_ssize_t last, bint strict) noexcept nogil:
    """Add the sites of a range that are within reach, through their proxies where those will do."""
    cdef Points points
    cdef int level = 0
    if last - first <= 3 * LEAF_SITES:
        points = site_points(group.smoothing.tree, group.smoothing.series, first, last)
        add_points(group, &points)
        return
    while first // node_start(level, 1) != (last - 1) // node_start(level, 1):
        level += 1
    _add_node(group, level, first // node_start(level, 1), first, last, strict)


cdef inline int _finish(Group* group, Py_ssize_t first, int count, Py_ssize_t d, int degree,
                        vec* scratch) noexcept nogil:
    cdef const Smoothing* smoothing = group.smoothing
    cdef Py_ssize_t a, b, p = count_terms(d, degree)
    cdef vec* triangle = scratch
    cdef vec* root = triangle + p * p
    cdef vec* inverse_length = root + p * p
    cdef vec* inverse_pivot = inverse_length + p
    cdef vec* solution = inverse_pivot + p
    cdef vec* at_query = solution + p
    cdef vec* variance = at_query + p
    cdef vec* offsets = variance + p
    cdef vec spread, extent, excess = splat(1)
    cdef int settled = ALL_LANES
    for b in range(p):
        for a in range(b + 1):
            triangle[b * p + a] = group.sums[b * p + a]
    for a in range(d):
        offsets[a] = -group.gap[a]
    expand_terms(offsets, d, degree, group.bend, at_query)
    scale_gram(triangle, p, p, inverse_length)
    for a in range(p):
        excess = vmax(excess, group.bound[term_degree(a, d)] * inverse_length[a]
                      * inverse_length[a])
        solution[a] = group.sums[p * p + a] * inverse_length[a]
        at_query[a] *= inverse_length[a]
    cholesky(triangle, p, p, inverse_pivot)
    invert(triangle, p, p, inverse_pivot, root)
    cdef vec bounded = excess
    excess *= row_squares(root, p, p, p, True, variance)
    forward_substitute(triangle, p, p, inverse_pivot, solution)
    forward_substitute(triangle, p, p, inverse_pivot, at_query)
    cdef vec leverage = dot(at_query, at_query, p)
    store_doubles(smoothing.values + first, group.level + dot(at_query, solution, p), count)
    if smoothing.leverages != NULL:
        store_doubles(smoothing.leverages + first, leverage, count)
    if smoothing.slopes != NULL:
        back_substitute(triangle, p, p, inverse_pivot, solution)
        for a in range(p):
            solution[a] *= inverse_length[a]
        for a in range(d):
            store_strided(smoothing.slopes + first * d + a, d,
                          slope_at(solution, offsets, d, degree, group.bend, a) * group.metric[a],
                          count)
    if smoothing.variances != NULL:
        back_substitute(triangle, p, p, inverse_pivot, at_query)
        spread = extent = splat(0)
        for b in range(p):
            extent += vabs(at_query[b])
            at_query[b] *= inverse_length[b]
            for a in range(b + 1):
                spread += (group.sums[p * p + p + b * p + a] * at_query[a] * at_query[b]
                           * (1.0 if a == b else 2.0))
        store_doubles(smoothing.variances + first, spread, count)
        # Its terms cancel, and the squared weights' sums are no larger than the plain ones.
        settled = lanes_less(extent * extent * bounded * (ROUNDING / VARIANCE_ERROR), spread)
    # Over y's spread in the window, the value's error is at most ROUNDING excess times the root of
    # mass times leverage. Only points inside the window enter the sums, so no other y matters.
    settled &= (lanes_less(excess * excess * group.sums[0] * leverage,
                           splat(ALLOWED_AMPLIFICATION * ALLOWED_AMPLIFICATION))
                | lanes_less(excess + leverage * 0.0, splat(HARMLESS_AMPLIFICATION)))
    return ~settled & ((1 << count) - 1)


cdef int finish(Group* group, Py_ssize_t first, int count) noexcept nogil:
    """Solve and store. Returns a bit for each lane whose result may miss the promise."""
    cdef vec[40] registers
    cdef int degree = group.smoothing.degree
    if group.dimensions == 1 and degree == 1:
        return _finish(group, first, count, 1, 1, registers)
    if group.dimensions == 1 and degree == 2:
        return _finish(group, first, count, 1, 2, registers)
    return _finish(group, first, count, group.dimensions, degree, group.scratch)
