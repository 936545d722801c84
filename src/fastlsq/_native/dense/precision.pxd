from fastlsq._native.runtime.kernels.table cimport Table

cdef double coarsest_precision(const Table* table) noexcept nogil
cdef double column_precision(const Table* table, Py_ssize_t column, double offset) noexcept nogil
cdef void find_precisions(const Table* table, double* precisions) noexcept nogil
cdef double uncentred_noise(const Table* table) noexcept nogil
