from fastlsq._core.lapack cimport Matrix
from fastlsq._core.pool cimport Job
from fastlsq._core.status cimport Status
from fastlsq._kernels.table cimport Block, Table

cdef enum Covariance:
    NO_COVARIANCE
    CLASSICAL
    HC0
    HC1
    HC2
    HC3
    CLUSTER

cdef Status sum_meat(const Table* table, Matrix z, Matrix root, Covariance kind,
                     const Block* clusters, Py_ssize_t ld, double* out, double* cluster_count,
                     Job* job) noexcept nogil
