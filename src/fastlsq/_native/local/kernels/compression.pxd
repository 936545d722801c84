from fastlsq._native.local.kernels.points cimport Points, Series, Tree

cdef const double* chebyshev_nodes(int order) noexcept nogil
cdef void lagrange_basis(int order, const double* t, double* basis) noexcept nogil
cdef void compress(const Series* series, const Points* parts, int count, double low, double high,
                   double level, double* out) noexcept nogil
cdef void compress_node(const Tree* tree, const Series* series, int level,
                        Py_ssize_t index) noexcept nogil
cdef int cover(const Tree* tree, const Series* series, Py_ssize_t first, Py_ssize_t last,
               Points* parts) noexcept nogil
