"""One local fit by Givens rotations, for a query whose sums the guard rejected.

This is where a poor window loses the terms that it cannot support, and where Gaussian weights that
span hundreds of digits are all heard. Sites are taken in shells of growing distance until the next
could not matter. A node whose own points are well spread enters as the few rows of its triangle,
so that a window of tight clusters does not cost its number of points.
"""

from libc.math cimport INFINITY, NAN, exp, fabs, hypot, log, sqrt
from libc.string cimport memset

from fastlsq._native.local.kernels.geometry cimport expand_terms, slope_at, term_degree
from fastlsq._native.local.kernels.points cimport (
    Points, Series, Tree, count_terms, gives_up, nearest_site, node_box, node_end, node_proxies,
    node_start, proxy_points,
)
from fastlsq._native.local.kernels.weight_functions cimport (
    EDGE, GAUSSIAN, kernel_weight, too_coarse,
)
from fastlsq._native.runtime.kernels.small cimport (
    back_substitute, cholesky, dot, forward_substitute,
)
from fastlsq._native.runtime.lapack cimport Matrix, at, view
from fastlsq._native.runtime.rotations cimport rotate_in

# In squared bandwidths, twice the fall in the logarithm of a Gaussian weight:
cdef double SHELL = 60
cdef double WIDEST_GAP = 400  # a wider one changes nothing, and is closed up to this
cdef double DEEPEST = 2400  # the roots of the weights stay above 1e-261
# A shell counts while it could add this share to the square of a pivot.
cdef double NEGLIGIBLE = 1e-18
# Points this close to a line or a conic, relative to their spread, lie on it.
cdef double FLAT = 1e-9
# The least pivot² over its mass at which a node's sums are good to 1e-12.
cdef double WELL_SPREAD = 1e-4

cdef struct Window:
    # Squared distances are in bandwidths, and are taken relative to the anchor's.
    const Smoothing* smoothing
    Py_ssize_t dimensions
    Py_ssize_t terms
    Py_ssize_t sites  # that have been added, with several predictors
    const double* anchor
    double* metric
    double* gap
    double* offsets
    double* row
    double base  # the anchor's own squared distance
    double level
    double bend
    double inner  # the shell being added is (inner, outer]
    double outer
    # The Gaussian's weight is exp(-depth / 2) at `start`. It is taken from there, since a narrow
    # kernel's squares are too large to keep the digits of their differences.
    double start
    double depth
    bint flat  # every site of the shell weighs the same
    double best  # of `_find_next`
    Py_ssize_t best_site
    # [R c], and for variances [R c T N]. The noise in c is T times independent errors: it goes
    # through the same rotations, so heavy rows cannot drown it. N is room for new rows' noise.
    Matrix fit
    Matrix shape  # R for equal weights, which shows the rank


cdef Py_ssize_t hard_query_workspace(const Smoothing* smoothing) noexcept nogil:
    cdef Py_ssize_t d = smoothing.tree.dimensions, p = count_terms(d, smoothing.degree)
    return 4 * p * p + 6 * p + 3 * d + 4


cdef inline double _site_square(Window* window, Py_ssize_t site) noexcept nogil:
    """Also leaves the site's offsets."""
    cdef Py_ssize_t k, d = window.dimensions
    cdef double square = 0
    for k in range(d):
        window.offsets[k] = ((window.smoothing.tree.x[site * d + k] - window.anchor[k])
                             * window.metric[k])
        square += window.offsets[k] * (window.offsets[k] + 2 * window.gap[k])
    return square


cdef inline bint _node_squares(const Window* window, int level, Py_ssize_t index, double* near,
                               double* far) noexcept nogil:
    """Bounds on a node's squared distances. False if it is absent or weighs nothing."""
    cdef const Tree* tree = window.smoothing.tree
    cdef const Series* series = window.smoothing.series
    cdef const double* box = node_box(tree, level, index)
    cdef Py_ssize_t k
    cdef double low, high, closest, gap
    if node_start(level, index) >= tree.count or (
            series.proxies != NULL
            and proxy_points(series, node_proxies(tree, series, level, index)).mass == 0):
        return False
    near[0] = far[0] = 0
    for k in range(window.dimensions):
        gap = window.gap[k]
        low = (box[k] - window.anchor[k]) * window.metric[k]
        high = (box[window.dimensions + k] - window.anchor[k]) * window.metric[k]
        closest = min(max(-gap, low), high)
        near[0] += closest * (closest + 2 * gap)
        far[0] += max(low * (low + 2 * gap), high * (high + 2 * gap))
    near[0] -= EDGE * fabs(near[0])
    far[0] += EDGE * fabs(far[0])
    return True


cdef void _find_next(Window* window, int level, Py_ssize_t index) noexcept nogil:
    """Lower `best` to the nearest site with a weight beyond the shells so far."""
    cdef const Tree* tree = window.smoothing.tree
    cdef double near, far, other, square
    cdef Py_ssize_t site
    if (not _node_squares(window, level, index, &near, &far) or far <= window.outer
            or near >= window.best):
        return
    if level > 0:
        index = 2 * index + (_node_squares(window, level - 1, 2 * index + 1, &other, &far)
                             and _node_squares(window, level - 1, 2 * index, &near, &far)
                             and other < near)
        _find_next(window, level - 1, index)
        _find_next(window, level - 1, index ^ 1)
        return
    for site in range(node_start(0, index), node_end(tree, 0, index)):
        square = _site_square(window, site)
        if window.outer < square < window.best and window.smoothing.series.weights[site] > 0:
            window.best, window.best_site = square, site


cdef inline bint _has_next(Window* window) noexcept nogil:
    window.best = INFINITY
    _find_next(window, window.smoothing.tree.top, 0)
    return window.best < INFINITY


cdef inline double _root_weight(const Window* window, double square) noexcept nogil:
    if window.flat:
        return 1
    if window.smoothing.kernel == GAUSSIAN:
        return exp(-0.25 * (window.depth + (square - window.start)))
    square = max(square + window.base, 0)
    return sqrt(kernel_weight(window.smoothing.kernel, square, sqrt(square)))


cdef inline void _add_row(Window* window, Matrix triangle, double factor, double value,
                          double noise) noexcept nogil:
    cdef Py_ssize_t a, p = window.terms
    expand_terms(window.offsets, window.dimensions, window.smoothing.degree, window.bend,
                 window.row)
    window.row[p] = value
    for a in range(p + 1):
        window.row[a] *= factor
    if triangle.columns > p + 1:
        triangle.columns = 2 * p + 2
        memset(window.row + p + 1, 0, p * sizeof(double))
        window.row[2 * p + 1] = noise
    rotate_in(triangle, window.row, 1)


cdef void _fold_noise(Window* window, Py_ssize_t count) noexcept nogil:
    """Rotate the first columns of N into the lower triangle T, which keeps T T' + N N'."""
    cdef Py_ssize_t column, a, i, p = window.terms
    cdef double length, cosine, sine
    cdef double* kept
    cdef double* new
    if window.smoothing.variances == NULL:
        return
    for column in range(count):
        new = at(window.fit, 0, 2 * p + 1 + column)
        for a in range(p):
            if new[a] == 0:
                continue
            kept = at(window.fit, 0, p + 1 + a)
            length = hypot(kept[a], new[a])
            cosine, sine = kept[a] / length, new[a] / length
            for i in range(a, p):
                kept[i], new[i] = cosine * kept[i] + sine * new[i], cosine * new[i] - sine * kept[i]
            new[a] = 0


cdef void _add_site(Window* window, Py_ssize_t site) noexcept nogil:
    cdef const Series* series = window.smoothing.series
    cdef double square = _site_square(window, site)
    if not window.inner < square <= window.outer:
        return
    cdef double kernel = _root_weight(window, square), root = kernel * sqrt(series.weights[site])
    if root > 0:
        _add_row(window, window.fit, root, series.values[site] - window.level, kernel)
        _fold_noise(window, 1)
        if window.dimensions > 1:
            _add_row(window, window.shape, 1, 0, 0)
            window.sites += 1


cdef bint _add_proxies(Window* window, const Points* proxies) noexcept nogil:
    """Add a node as the Cholesky factor of its sums in its own coordinate t in [-1, 1].

    False, with nothing added, if that would lose digits.
    """
    cdef Py_ssize_t a, b, j, p = window.terms
    cdef double[12] sums
    cdef double[9] squared, noise  # the sums under the squared kernel, and the rows' noise
    cdef double[4] terms
    cdef double[3] inverse_pivot, unused
    cdef bint variances = window.smoothing.variances != NULL
    cdef double half = 0.5 * proxies.stretch * window.metric[0], t, offset, kernel, weight
    cdef double centre = (proxies.origin - window.anchor[0]) * window.metric[0] + half
    cdef double top = _root_weight(window, centre * (centre + 2 * window.gap[0]))
    memset(sums, 0, sizeof(sums))
    memset(squared, 0, sizeof(squared))
    for j in range(proxies.count):
        t = 2 * proxies.x[j] - 1
        offset = centre + half * t
        kernel = _root_weight(window, offset * (offset + 2 * window.gap[0])) / top
        weight = kernel * kernel * proxies.w[j]
        expand_terms(&t, 1, window.smoothing.degree, 0, terms)
        terms[p] = proxies.y[j]
        for b in range(p + 1):
            for a in range(min(b + 1, p)):
                sums[b * p + a] += weight * terms[a] * terms[b]
                if variances and b < p:
                    squared[b * p + a] += kernel * kernel * weight * terms[a] * terms[b]
    cholesky(sums, p, p, inverse_pivot)
    if variances:
        cholesky(squared, p, p, unused)
    for a in range(p):
        if not (sums[a * p + a] * sums[a * p + a] > WELL_SPREAD * proxies.mass
                and squared[a * p + a] >= 0):
            return False
    forward_substitute(sums, p, p, inverse_pivot, sums + p * p)
    if variances:
        for j in range(p):
            for a in range(p):
                noise[j * p + a] = squared[a * p + j]
            forward_substitute(sums, p, p, inverse_pivot, noise + j * p)
    for a in range(p):
        for b in range(3):
            terms[b] = sums[b * p + a] if a <= b < p else 0
        window.row[0] = terms[0]
        window.row[1] = centre * terms[0] + half * terms[1]
        window.row[2] = ((centre - window.bend) * window.row[1]
                         + half * (centre * terms[1] + half * terms[2]))
        window.row[p] = sums[p * p + a] + terms[0] * (proxies.level - window.level)
        if variances:
            for j in range(p):
                window.row[p + 1 + j], window.row[2 * p + 1 + j] = 0, noise[j * p + a]
        for b in range(window.fit.columns):
            window.row[b] *= top
        rotate_in(window.fit, window.row, 1)
    _fold_noise(window, p)
    return True


cdef void _add_shell(Window* window, int level, Py_ssize_t index) noexcept nogil:
    cdef const Smoothing* smoothing = window.smoothing
    cdef const Tree* tree = smoothing.tree
    cdef Py_ssize_t site, start = node_start(level, index), end = node_end(tree, level, index)
    cdef double near, far, low
    cdef Points proxies
    if (not _node_squares(window, level, index, &near, &far) or far <= window.inner
            or near > window.outer or gives_up(smoothing, window.terms)):
        return
    if smoothing.series.proxies != NULL and window.inner < near and far <= window.outer:
        proxies = proxy_points(smoothing.series, node_proxies(tree, smoothing.series, level, index))
        low = (proxies.origin - window.anchor[0]) * window.metric[0]
        if (too_coarse(smoothing.kernel, low, low + proxies.stretch * window.metric[0],
                       window.gap[0], 0, window.bend, True) <= 0
                and _add_proxies(window, &proxies)):
            return
    if level > 0:
        _add_shell(window, level - 1, 2 * index)
        _add_shell(window, level - 1, 2 * index + 1)
        return
    for site in range(start, end):
        _add_site(window, site)


cdef inline double _column_length(Matrix triangle, Py_ssize_t a) noexcept nogil:
    return sqrt(dot(at(triangle, 0, a), at(triangle, 0, a), a + 1))


cdef inline bint _is_dependent(const Window* window, Py_ssize_t a) noexcept nogil:
    """On the terms before it. With one predictor, too few sites leave a pivot exactly zero."""
    if window.dimensions == 1:
        return at(window.fit, a, a)[0] == 0
    return not at(window.shape, a, a)[0] > FLAT * _column_length(window.shape, a)


cdef void _pin(Window* window, Py_ssize_t a, double* null) noexcept nogil:
    """Add the equation that a dependent term's null direction has no part in the fit.

    Only terms of its own degree count, so the result depends on neither the anchor nor the
    directions of the axes. The equation can be met exactly, so its weight does not matter.
    """
    cdef Py_ssize_t b, d = window.dimensions
    cdef Matrix triangle
    cdef double weight
    for b in range(a):
        null[b], window.row[b] = -at(window.shape, b, a)[0], 1 / at(window.shape, b, b)[0]
    back_substitute(window.shape.data, a, window.shape.ld, window.row, null)
    null[a] = 1
    for b in range(d):  # in the Hessian's norm a square counts twice as much as a product
        if count_terms(d, 1) + b * (b + 3) // 2 <= a:
            null[count_terms(d, 1) + b * (b + 3) // 2] *= 2
    for b in range(2):
        triangle = window.fit if b else window.shape
        weight = _column_length(triangle, a) or triangle.data[0]
        memset(window.row, 0, triangle.columns * sizeof(double))
        _copy_scaled(null, count_terms(d, term_degree(a, d) - 1), a + 1, weight, window.row)
        rotate_in(triangle, window.row, 1)


cdef inline void _copy_scaled(const double* values, Py_ssize_t first, Py_ssize_t last,
                              double length, double* out) noexcept nogil:
    cdef double factor = length / sqrt(dot(values + first, values + first, last - first))
    cdef Py_ssize_t i
    for i in range(first, last):
        out[i] = values[i] * factor


cdef int _supported_degree(Window* window, double* scratch) noexcept nogil:
    """Pin the terms that the predictors make dependent. If only too few sites do, drop a degree."""
    cdef Py_ssize_t a, d = window.dimensions, rank = 1
    cdef bint dependent = False
    cdef int degree
    for a in range(1, window.terms):
        degree = term_degree(a, d)
        if d > 1 and _is_dependent(window, a):
            dependent |= _column_length(window.shape, a) > 0  # a constant predictor is no fault
            _pin(window, a, scratch)
        else:
            rank += 1
        if at(window.fit, a, a)[0] == 0 or (
                a + 1 == count_terms(d, degree) and dependent and window.sites <= rank):
            return degree - 1
    return window.smoothing.degree


cdef bint _next_shell_matters(const Window* window) noexcept nogil:
    cdef double root = _root_weight(window, window.best) * sqrt(window.smoothing.series.mass)
    cdef double extent = sqrt(window.best + window.base + SHELL) + sqrt(window.base)
    cdef double[3] size = [root, root * extent, root * extent * extent]
    cdef Py_ssize_t a
    for a in range(window.terms):
        if (size[term_degree(a, window.dimensions)] > sqrt(NEGLIGIBLE) * at(window.fit, a, a)[0]
                or _is_dependent(window, a)):
            return True
    return False


cdef void _anchor_at(Window* window, Py_ssize_t query, Py_ssize_t site) noexcept nogil:
    cdef const Smoothing* smoothing = window.smoothing
    cdef Py_ssize_t k, d = window.dimensions
    window.anchor = smoothing.tree.x + site * d
    window.level = smoothing.series.values[site]
    for k in range(d):
        window.gap[k] = (window.anchor[k] - smoothing.queries[query * d + k]) * window.metric[k]
    window.base = dot(window.gap, window.gap, d)
    window.inner = window.outer = -INFINITY


cdef bint _reduce_window(Window* window, Py_ssize_t query) noexcept nogil:
    """False if the window of a refitted series has no weight."""
    cdef const Smoothing* smoothing = window.smoothing
    cdef double radius = smoothing.radii[query], tie
    cdef bint compact = smoothing.kernel != GAUSSIAN
    cdef Py_ssize_t k, site = nearest_site(smoothing, query)
    for k in range(window.dimensions):
        window.metric[k] = smoothing.tree.metric[k] / (radius if radius > 0 else 1)
    _anchor_at(window, query, site)
    if smoothing.series.weights[site] == 0:
        if not _has_next(window):
            return False
        site = window.best_site
        _anchor_at(window, query, site)
    window.start, window.depth, window.sites = 0, 0, 0
    window.flat = radius == 0 or (compact and not window.base < 1 - 2 * EDGE)
    if window.flat and smoothing.series.refitted and (radius > 0 or window.base > 0):
        return False
    # An empty window is widened until it reaches the nearest sites.
    tie = EDGE * window.base
    window.outer = tie if window.flat else 1 - window.base if compact else SHELL
    _add_shell(window, smoothing.tree.top, 0)
    while not (compact or window.flat) and _has_next(window):
        # The far terms' growth must not make up for the weight that closing a gap gives back.
        window.depth += min(window.best - window.start,
                            SHELL + WIDEST_GAP + 4 * log(window.best / window.outer))
        window.start = window.best
        if window.depth > DEEPEST or not _next_shell_matters(window):
            break
        window.inner, window.outer = window.outer, window.best + SHELL
        _add_shell(window, smoothing.tree.top, 0)
    return True


cdef void fit_hard_query(const Smoothing* smoothing, Py_ssize_t query,
                         double* workspace) noexcept nogil:
    cdef Py_ssize_t a, d = smoothing.tree.dimensions, p = count_terms(d, smoothing.degree)
    cdef Window window
    memset(workspace, 0, hard_query_workspace(smoothing) * sizeof(double))
    window.smoothing = smoothing
    window.dimensions, window.terms = d, p
    window.fit = view(workspace, p, p + 1 if smoothing.variances == NULL else 3 * p + 1, p)
    window.shape = view(workspace + p * window.fit.columns, p, p, p)
    window.metric = window.shape.data + p * p
    window.gap = window.metric + d
    window.offsets = window.gap + d
    window.row = window.offsets + d
    cdef double* inverse_pivot = window.row + 3 * p + 3
    cdef double* solution = at(window.fit, 0, p)
    cdef double* at_query = window.row
    window.bend = 0
    if not _reduce_window(&window, query):
        smoothing.values[query] = NAN
        return
    if d == 1 and p == 3 and 0 < at(window.fit, 2, 2)[0] < 1e-4 * fabs(at(window.fit, 1, 2)[0]):
        # The square is nearly a multiple of the offset, so their coefficients would cancel.
        window.bend = at(window.fit, 1, 2)[0] / at(window.fit, 1, 1)[0]
        memset(workspace, 0, (window.metric - workspace) * sizeof(double))
        _reduce_window(&window, query)

    cdef int degree = _supported_degree(&window, inverse_pivot)
    cdef Py_ssize_t terms = count_terms(d, degree)
    for a in range(terms):
        inverse_pivot[a] = 1 / at(window.fit, a, a)[0]
    for a in range(d):
        window.offsets[a] = -window.gap[a]
    expand_terms(window.offsets, d, degree, window.bend, at_query)
    back_substitute(window.fit.data, terms, p, inverse_pivot, solution)
    smoothing.values[query] = window.level + dot(at_query, solution, terms)
    if smoothing.slopes != NULL:
        for a in range(d):
            smoothing.slopes[query * d + a] = window.metric[a] * slope_at(
                solution, window.offsets, d, degree, window.bend, a)
    forward_substitute(window.fit.data, terms, p, inverse_pivot, at_query)
    if smoothing.leverages != NULL:
        smoothing.leverages[query] = dot(at_query, at_query, terms)
    if smoothing.variances != NULL:
        for a in range(terms):
            solution[a] = dot(at(window.fit, a, p + 1 + a), at_query + a, terms - a)
        smoothing.variances[query] = dot(solution, solution, terms)
