"""Replace the points of an interval by a few proxies at Chebyshev nodes.

With l_j the Lagrange polynomials of the nodes, proxy j weighs W_j = sum of w_i l_j(x_i). Then
sum of w_i f(x_i) = sum of W_j f(node_j) for every polynomial f of degree below the order. On one
side of a query a compact kernel's sums are such polynomials, and over one bandwidth the Gaussian's
are to rounding error. So the direct loop runs on proxies as it would on the points, and gets the
same sums. Proxies are points too, so they can be compressed again.
"""

from libc.math cimport M_PI, cos

from fastlsq._native.local.kernels.points cimport (
    LEAF_SITES, MAX_ORDER, node_end, node_proxies, node_start, proxy_points, site_points,
)
from fastlsq._native.runtime.kernels.vec cimport (
    LANES, load, load_doubles, round_up, splat, store, store_doubles, total, totals, vabs, vec,
    where_less,
)

# Row p is for the even order p. With t in [0, 1] and s = t - 1/2, nodes j and p / 2 + j lie at
# s = r_j and s = -r_j. Their Lagrange polynomials are c_j (r_j + s) q_j and c_j (r_j - s) q_j,
# where q_j is the product of s² - r_i² over i != j. Taking them in pairs halves the work.
cdef double[MAX_ORDER + 1][MAX_ORDER] NODES
cdef double[MAX_ORDER + 1][MAX_ORDER] RADII
cdef double[MAX_ORDER + 1][MAX_ORDER] NORMALISERS


cdef void _tabulate() noexcept:
    cdef int order, i, j
    cdef double* r
    for order in range(2, MAX_ORDER + 1, 2):
        r = RADII[order]
        for j in range(order // 2):
            NODES[order][j] = 0.5 + cos(M_PI * (j + 0.5) / order) / 2
            r[j] = NODES[order][j] - 0.5
            NODES[order][order // 2 + j] = 0.5 - r[j]
        for j in range(order // 2):
            NORMALISERS[order][j] = 0.5 / r[j]
            for i in range(order // 2):
                if i != j:
                    NORMALISERS[order][j] /= (r[j] - r[i]) * (r[j] + r[i])


_tabulate()


cdef const double* chebyshev_nodes(int order) noexcept nogil:
    return NODES[order]


cdef inline void _pair_products(int order, vec s, vec* products) noexcept nogil:
    cdef vec[MAX_ORDER] factors
    cdef vec before = splat(1), after = splat(1)
    cdef int j
    for j in range(order // 2):
        factors[j] = s * s - RADII[order][j] * RADII[order][j]
        products[j] = before
        before *= factors[j]
    for j in range(order // 2 - 1, -1, -1):
        products[j] *= after
        after *= factors[j]


cdef void lagrange_basis(int order, const double* t, double* basis) noexcept nogil:
    """The Lagrange polynomials at a vector of t, as `order` vectors."""
    cdef vec[MAX_ORDER] products
    cdef vec s = load(t) - 0.5
    cdef int j
    _pair_products(order, s, products)
    for j in range(order // 2):
        products[j] *= NORMALISERS[order][j]
        store(basis + j * LANES, products[j] * (RADII[order][j] + s))
        store(basis + (order // 2 + j) * LANES, products[j] * (RADII[order][j] - s))


cdef inline void _compress(int order, const Points* parts, int count, double* out) noexcept nogil:
    cdef vec[2 * MAX_ORDER] sums  # of w q, w s q, w y q and w y s q
    cdef vec[MAX_ORDER] products
    cdef vec s, w, wy, mass = splat(0)
    cdef double inverse = 1 / out[1] if out[1] > 0 else 0
    cdef const Points* part
    cdef Py_ssize_t i
    cdef int p, j, some, half = order // 2
    for j in range(2 * order):
        sums[j] = splat(0)
    for p in range(count):
        part = parts + p
        for i from 0 <= i < part.count by LANES:
            some = min(part.count - i, LANES)
            w = load_doubles(part.w + i, some)
            s = (load_doubles(part.x + i, some) * part.stretch + (part.origin - out[0])) * inverse
            s = where_less(splat(0), vabs(w), s - 0.5, splat(0))  # spare lanes lie anywhere
            wy = w * (load_doubles(part.y + i, some) + (part.level - out[2]))
            mass += w
            _pair_products(order, s, products)
            for j in range(half):
                sums[j] += w * products[j]
                sums[half + j] += (w * s) * products[j]
                sums[order + j] += wy * products[j]
                sums[order + half + j] += (wy * s) * products[j]
    for j in range(2 * half):  # from pairs to single nodes
        i = j // half * order + j % half
        w, s = sums[i] * RADII[order][j % half], sums[i + half]
        sums[i] = (w + s) * NORMALISERS[order][j % half]
        sums[i + half] = (w - s) * NORMALISERS[order][j % half]
    totals(sums, 2 * order)
    out[3] = total(mass)
    # A proxy's value is its share of the sum of w y over its weight, which must not vanish.
    mass = splat(1e-40 * out[3])
    for j from 0 <= j < order by LANES:
        some = min(order - j, LANES)
        w = load_doubles(<double*>sums + j, some)
        w = where_less(vabs(w), mass, mass, w)
        wy = load_doubles(<double*>sums + order + j, some)
        store_doubles(out + 4 + j, w, some)
        store_doubles(out + 4 + order + j, where_less(splat(0), mass, wy / w, splat(0)), some)


cdef void compress(const Series* series, const Points* parts, int count, double low, double high,
                   double level, double* out) noexcept nogil:
    """Store the proxies on [low, high] of all the parts, with their values relative to `level`."""
    out[0], out[1], out[2] = low, high - low, level
    if series.order == 12:
        _compress(12, parts, count, out)
    elif series.order == 16:
        _compress(16, parts, count, out)
    else:
        _compress(series.order, parts, count, out)


cdef void compress_node(const Tree* tree, const Series* series, int level,
                        Py_ssize_t index) noexcept nogil:
    """From the node's sites if it is a leaf, and else from its children's proxies."""
    cdef Py_ssize_t child, first = node_start(level, index), last = node_end(tree, level, index)
    cdef Points[2] parts
    cdef int count = 0
    if level == 0:
        parts[0] = site_points(tree, series, first, last)
        count = 1
    for child in range(2 * index, 2 * index + 2):
        if level > 0 and node_start(level - 1, child) < last:
            parts[count] = proxy_points(series, node_proxies(tree, series, level - 1, child))
            count += 1
    compress(series, parts, count, tree.x[first], tree.x[last - 1], series.values[first],
             node_proxies(tree, series, level, index))


cdef int cover(const Tree* tree, const Series* series, Py_ssize_t first, Py_ssize_t last,
               Points* parts) noexcept nogil:
    """List a range of sites as whole nodes and two ragged ends: at most 2 MAX_LEVELS parts."""
    cdef Py_ssize_t low = round_up(first, LEAF_SITES) // LEAF_SITES, high = last // LEAF_SITES
    cdef int level = 0, count = 2
    if high - low < 2:
        parts[0] = site_points(tree, series, first, last)
        return last > first
    parts[0] = site_points(tree, series, first, low * LEAF_SITES)
    parts[1] = site_points(tree, series, high * LEAF_SITES, last)
    while low < high:
        if low % 2:
            parts[count] = proxy_points(series, node_proxies(tree, series, level, low))
            count += 1
        if high % 2:
            parts[count] = proxy_points(series, node_proxies(tree, series, level, high - 1))
            count += 1
        low, high, level = (low + 1) // 2, high // 2, level + 1
    return count
