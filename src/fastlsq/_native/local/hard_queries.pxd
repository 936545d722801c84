from fastlsq._native.local.kernels.points cimport Smoothing

cdef Py_ssize_t hard_query_workspace(const Smoothing* smoothing) noexcept nogil
cdef void fit_hard_query(const Smoothing* smoothing, Py_ssize_t query,
                         double* workspace) noexcept nogil
