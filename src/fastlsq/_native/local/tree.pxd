from fastlsq._native.local.kernels.points cimport Tree

cdef Py_ssize_t count_nodes(Tree* tree) noexcept nogil
cdef void fill_boxes(Tree* tree) noexcept nogil
cdef void order_in_space(const double* x, Py_ssize_t dimensions, const double* metric,
                         Py_ssize_t* order, Py_ssize_t count) noexcept nogil
