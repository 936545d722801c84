from fastlsq._native.runtime.kernels.table cimport Block, Table
from fastlsq._native.runtime.lapack cimport Matrix
from fastlsq._native.runtime.pool cimport Job
from fastlsq._native.runtime.spec cimport Covariance
from fastlsq._native.runtime.status cimport Status

cdef double residual_factor(Covariance kind, double leverage) noexcept nogil
cdef Status sum_meat(const Table* table, Matrix z, Matrix root, Covariance kind,
                     const Block* clusters, Py_ssize_t ld, double* out, double* cluster_count,
                     Job* job) noexcept nogil
