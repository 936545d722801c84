from fastlsq._core.lapack cimport Matrix
from fastlsq._core.solver cimport Solver
from fastlsq._core.status cimport Status
from fastlsq._kernels.table cimport Block

cdef enum Covariance:
    NO_COVARIANCE
    CLASSICAL
    HC0
    HC1
    HC2
    HC3
    CLUSTER

cdef Status sum_meat(const Solver* solver, Covariance kind, const Block* clusters, Matrix root,
                     Py_ssize_t ld, double* out, double* cluster_count) noexcept nogil
