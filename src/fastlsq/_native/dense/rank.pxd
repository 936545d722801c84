from fastlsq._native.dense.solver cimport Solver
from fastlsq._native.runtime.lapack cimport Matrix
from fastlsq._native.runtime.status cimport Status

cdef bint certainly_full_rank(const Solver* solver) noexcept nogil
cdef double column_offset(const Solver* solver, Matrix reduced, Py_ssize_t slope) noexcept nogil
cdef Status settle_rank(Solver* solver, Matrix reduced) noexcept nogil
