from fastlsq._native.local.kernels.points cimport Points, Smoothing
from fastlsq._native.runtime.kernels.vec cimport vec

cdef struct Group:
    # One query in each lane. Offsets are taken from an anchor near the query, and in bandwidths.
    const Smoothing* smoothing
    Py_ssize_t dimensions
    Py_ssize_t terms
    Py_ssize_t sum_count
    Py_ssize_t staged
    vec* anchor  # per predictor
    vec* metric
    vec* gap  # from the query to the anchor
    vec* stage  # per staged point: weight, weight for the variance, value, offsets
    vec* sums  # the Gram matrix, the right-hand side, and the Gram matrix of squared weights
    vec* scratch
    vec bend  # of the basis: see `expand_terms`
    vec level  # subtracted from the values
    vec nearest  # the distance to the nearest site
    vec lift  # the Gaussian's squared distance at the anchor, less the nearest site's
    vec reach  # the squared distance beyond which points are left out
    vec[3] bound  # per degree, the size of a diagonal sum that its rounding error follows

cdef Py_ssize_t group_workspace(const Smoothing* smoothing) noexcept nogil
cdef void place_group(Group* group, const Smoothing* smoothing, double* workspace) noexcept nogil
cdef void aim(Group* group, Py_ssize_t first, int count) noexcept nogil
cdef void clear(Group* group) noexcept nogil
cdef void recentre(Group* group) noexcept nogil
cdef vec second_centre(const Group* group) noexcept nogil
cdef void add_points(Group* group, const Points* points) noexcept nogil
cdef void add_proxies(Group* group, const Points* proxies) noexcept nogil
cdef void add_range(Group* group, Py_ssize_t first, Py_ssize_t last, bint strict) noexcept nogil
cdef void flush(Group* group) noexcept nogil
cdef int finish(Group* group, Py_ssize_t first, int count) noexcept nogil
