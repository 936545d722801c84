from fastlsq._native.local.kernels.points cimport Tree

cdef Py_ssize_t placing_workspace(const Tree* tree, double neighbours) noexcept nogil
cdef void place_in_space(const Tree* tree, const double* queries, Py_ssize_t count,
                         double neighbours, double* radii, Py_ssize_t* nearest,
                         double* workspace) noexcept nogil
