from fastlsq._kernels.sites cimport Smoothing

cdef Py_ssize_t careful_workspace(const Smoothing* smoothing) noexcept nogil
cdef void fit_carefully(const Smoothing* smoothing, Py_ssize_t query, bint leave_out,
                        double* workspace) noexcept nogil
