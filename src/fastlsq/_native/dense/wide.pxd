from fastlsq._native.dense.solver cimport Solver
from fastlsq._native.runtime.lapack cimport Matrix
from fastlsq._native.runtime.status cimport Status

cdef Status load_wide(Solver* solver, Matrix* rows) noexcept nogil
cdef Status sort_rows(Solver* solver, Matrix rows) noexcept nogil
cdef Status solve_by_row_gram(Solver* solver, Matrix rows) noexcept nogil
cdef Status solve_wide_ridge(Solver* solver, Matrix rows) noexcept nogil
