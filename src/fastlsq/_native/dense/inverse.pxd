from fastlsq._native.dense.solver cimport Solver
from fastlsq._native.runtime.status cimport Status

cdef Status write_inverse(const Solver* solver, double* out) noexcept nogil
