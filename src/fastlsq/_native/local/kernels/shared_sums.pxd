from fastlsq._native.local.kernels.points cimport Smoothing

cdef void smooth_queries(const Smoothing* smoothing, Py_ssize_t first, Py_ssize_t last,
                         char* doubtful, double* workspace) noexcept nogil
