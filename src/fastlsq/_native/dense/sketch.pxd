from fastlsq._native.dense.solver cimport Solver
from fastlsq._native.runtime.status cimport Status

cdef Py_ssize_t sketch_rows(Py_ssize_t rows, Py_ssize_t n) noexcept nogil
cdef Status solve_or_sketch(Solver* solver) noexcept nogil
