# The local polynomial basis, and distances from a query to the boxes of the tree.

from fastlsq._native.local.kernels.weight_functions cimport distance_to
from fastlsq._native.runtime.kernels.vec cimport splat, vec, vmax


cdef inline void expand_terms(const vec* offsets, Py_ssize_t dimensions, int degree, vec bend,
                              vec* terms) noexcept nogil:
    """With one predictor the quadratic term is e (e - bend), which suits two tight clusters."""
    cdef Py_ssize_t j, k, term = 1 + dimensions
    terms[0] = splat(1)
    if degree > 0:
        for k in range(dimensions):
            terms[1 + k] = offsets[k]
    if degree > 1:
        for k in range(dimensions):
            for j in range(k + 1):
                terms[term] = offsets[j] * offsets[k]
                term += 1
    if dimensions == 1 and degree == 2:
        terms[2] = offsets[0] * (offsets[0] - bend)


cdef inline int term_degree(Py_ssize_t term, Py_ssize_t dimensions) noexcept nogil:
    return (term > 0) + (term > dimensions)


cdef inline vec slope_at(const vec* coefficients, const vec* offsets, Py_ssize_t dimensions,
                         int degree, vec bend, Py_ssize_t along) noexcept nogil:
    cdef Py_ssize_t j, k
    cdef vec slope = coefficients[1 + along] if degree > 0 else splat(0)
    if degree > 1:
        for j in range(dimensions):
            k = max(j, along)
            slope += (coefficients[1 + dimensions + k * (k + 1) // 2 + min(j, along)] * offsets[j]
                      * (2.0 if j == along else 1.0))
    return slope - coefficients[2] * bend if dimensions == 1 and degree == 2 else slope


cdef inline void box_squares(const double* box, Py_ssize_t dimensions, const vec* query,
                             const vec* metric, vec* near, vec* far) noexcept nogil:
    """The squared distances to the nearest and the farthest point of a box."""
    cdef Py_ssize_t k
    cdef vec low, high
    near[0] = far[0] = splat(0)
    for k in range(dimensions):
        low = (box[k] - query[k]) * metric[k]
        high = (box[dimensions + k] - query[k]) * metric[k]
        near[0] += distance_to(low, high) * distance_to(low, high)
        far[0] += vmax(-low, high) * vmax(-low, high)


cdef inline vec point_square(const double* point, Py_ssize_t dimensions, const vec* query,
                             const vec* metric) noexcept nogil:
    cdef Py_ssize_t k
    cdef vec offset, square = splat(0)
    for k in range(dimensions):
        offset = (point[k] - query[k]) * metric[k]
        square += offset * offset
    return square
