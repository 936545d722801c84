from fastlsq._kernels.sites cimport Smoothing

cdef Py_ssize_t careful_workspace(const Smoothing* smoothing) noexcept nogil
cdef void fit_carefully(const Smoothing* smoothing, Py_ssize_t query,
                        double* workspace) noexcept nogil
