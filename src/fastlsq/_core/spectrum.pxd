from fastlsq._core.solver cimport Solver
from fastlsq._core.status cimport Status

cdef Status write_spectrum(Solver* solver, double* values) noexcept nogil
