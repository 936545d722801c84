from fastlsq._native.dense.solver cimport Solver
from fastlsq._native.runtime.status cimport Status

cdef Status write_spectrum(Solver* solver, double* values) noexcept nogil
