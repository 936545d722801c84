"""Build the tree of sites. It is implicit: an order of the points, and a box per node."""

from libc.math cimport INFINITY

from fastlsq._native.local.kernels.points cimport LEAF_SITES, node_box, node_end, node_start
from fastlsq._native.runtime.kernels.vec cimport MAX_LANES


cdef Py_ssize_t count_nodes(Tree* tree) noexcept nogil:
    """Lay out the levels."""
    cdef Py_ssize_t total = 0, nodes = (tree.count + LEAF_SITES - 1) // LEAF_SITES
    tree.top = 0
    while nodes > 1:
        tree.level_start[tree.top] = total
        total, nodes = total + nodes, (nodes + 1) // 2
        tree.top += 1
    tree.level_start[tree.top] = total
    tree.level_start[tree.top + 1] = total + 1
    return total + 1


cdef inline void _enclose(double* box, Py_ssize_t dimensions, const double* points,
                          Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef double low, high
    for k in range(dimensions):
        low, high = INFINITY, -INFINITY
        for i in range(count):
            low, high = min(low, points[i * dimensions + k]), max(high, points[i * dimensions + k])
        box[k], box[dimensions + k] = low, high


cdef void fill_boxes(Tree* tree) noexcept nogil:
    cdef Py_ssize_t index, first, last, d = tree.dimensions
    cdef double* box
    cdef int level
    for level in range(tree.top + 1):
        for index in range(tree.level_start[level + 1] - tree.level_start[level]):
            box = node_box(tree, level, index)
            first, last = node_start(level, index), node_end(tree, level, index)
            if d == 1:
                box[0], box[1] = tree.x[first], tree.x[last - 1]
            elif level == 0:
                _enclose(box, d, tree.x + first * d, last - first)
            else:  # the children's corners are consecutive points
                _enclose(box, d, node_box(tree, level - 1, 2 * index),
                         4 if node_start(level - 1, 2 * index + 1) < last else 2)


cdef void _select(const double* keys, Py_ssize_t stride, Py_ssize_t* order, Py_ssize_t count,
                  Py_ssize_t split) noexcept nogil:
    """Hoare's selection: put the `split` smallest keys first."""
    cdef Py_ssize_t i, j, low = 0, high = count - 1
    cdef size_t seed = 1  # scattered pivots, so that no pattern in the data makes this quadratic
    cdef double pivot
    while low < high:
        seed = seed * 1664525 + 1013904223
        pivot = keys[order[low + <Py_ssize_t>((seed >> 8) % <size_t>(high - low + 1))] * stride]
        i, j = low, high
        while i <= j:
            while keys[order[i] * stride] < pivot:
                i += 1
            while keys[order[j] * stride] > pivot:
                j -= 1
            if i <= j:
                order[i], order[j] = order[j], order[i]
                i, j = i + 1, j - 1
        if j < split:
            low = i
        if split < i:
            high = j


cdef void order_in_space(const double* x, Py_ssize_t dimensions, const double* metric,
                         Py_ssize_t* order, Py_ssize_t count) noexcept nogil:
    """Split along the widest predictor at the nodes' boundaries, down to one group of queries."""
    cdef Py_ssize_t i, k, widest = 0, split = MAX_LANES, step = count // 64 + 1
    cdef double low, high, width = 0
    if count <= split:
        return
    while 2 * split < count:
        split *= 2
    for k in range(dimensions):
        low, high = INFINITY, -INFINITY
        for i from 0 <= i < count by step:
            low = min(low, x[order[i] * dimensions + k])
            high = max(high, x[order[i] * dimensions + k])
        if (high - low) * metric[k] > width:
            widest, width = k, (high - low) * metric[k]
    _select(x + widest, dimensions, order, count, split)
    order_in_space(x, dimensions, metric, order, split)
    order_in_space(x, dimensions, metric, order + split, count - split)
