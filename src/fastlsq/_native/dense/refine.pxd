from fastlsq._native.dense.solver cimport Solver
from fastlsq._native.runtime.kernels.table cimport Table
from fastlsq._native.runtime.lapack cimport Matrix
from fastlsq._native.runtime.pool cimport Job
from fastlsq._native.runtime.status cimport Status

cdef enum:
    FEW_TARGETS = 4  # up to here, refinement is in double-double

cdef enum Origin:
    # How the first solution was found, which sets its error.
    NORMAL_EQUATIONS
    ORTHOGONAL
    TRUNCATED  # orthogonal, at less than full rank

cdef Status plain_gradient(const Table* table, Matrix z, bint with_targets, Matrix gradient,
                           double* rss, Job* job) noexcept nogil
cdef Status polish(Solver* solver, Origin origin) noexcept nogil
