from fastlsq._core.solver cimport Solver
from fastlsq._core.status cimport Status

cdef Status write_inverse(const Solver* solver, double* out) noexcept nogil
