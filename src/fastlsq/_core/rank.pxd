from fastlsq._core.lapack cimport Matrix
from fastlsq._core.solver cimport Solver
from fastlsq._core.status cimport Status

cdef bint certainly_full_rank(const Solver* solver) noexcept nogil
cdef void caller_units(const Solver* solver, const double* factors, double* units) noexcept nogil
cdef Status settle_rank(Solver* solver, Matrix reduced) noexcept nogil
