from fastlsq._native.dense.solver cimport Solver
from fastlsq._native.runtime.lapack cimport Matrix
from fastlsq._native.runtime.status cimport Status

cdef Status solve(Solver* solver) noexcept nogil
cdef Status solve_again(Solver* solver, const Solver* factored) noexcept nogil
cdef Status write_targets(const Solver* solver, Py_ssize_t first, Py_ssize_t count, double* x,
                          Py_ssize_t coefficient_stride, Py_ssize_t target_stride,
                          double* rss) noexcept nogil
cdef Status write_solution(const Solver* solver, double* x, Py_ssize_t coefficient_stride,
                           Py_ssize_t target_stride, double* rss) noexcept nogil
cdef void working_root(const Solver* solver, Matrix out) noexcept nogil
cdef Status triangulate(Solver* solver, bint stiff) noexcept nogil
cdef Py_ssize_t solve_workspace(Py_ssize_t m, Py_ssize_t n, Py_ssize_t k) noexcept nogil
