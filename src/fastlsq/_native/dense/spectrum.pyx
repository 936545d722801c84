"""The singular values of a design, from the triangle that its solve left behind."""

from fastlsq._native.dense.factor cimport Factor
from fastlsq._native.runtime.kernels.small cimport COVARIANCE_INFLATION
from fastlsq._native.runtime.kernels.table cimport is_wide
from fastlsq._native.runtime.lapack cimport (
    Matrix, all_finite, at, complex_singular_values, svd, view,
)
from fastlsq._native.runtime.status cimport CHOLESKY, ILL_CONDITIONED, OK, OVERFLOW


cdef Status _of_triangle(Solver* solver, const Factor* factor, Matrix triangle,
                         const double* scales, double* values) noexcept nogil:
    cdef Py_ssize_t i, j, n = triangle.rows
    cdef Matrix none = view(NULL, 0, 0, 1)
    triangle.columns = n
    for j in range(n):
        for i in range(n):
            at(triangle, i, j)[0] = (at(triangle, i, j)[0] / factor.inverse_length[j]
                                     / (1 if scales == NULL else scales[j]) if i <= j else 0)
    if not all_finite(triangle):
        return OVERFLOW
    if n == 0:
        return OK
    if solver.table.imaginary_blocks != NULL:
        return complex_singular_values(triangle, values, &solver.job.arena)
    return svd(triangle, values, none, none, &solver.job.arena)


cdef Status write_spectrum(Solver* solver, double* values) noexcept nogil:
    """The triangle is destroyed. ILL_CONDITIONED: a wide solve left none that is accurate."""
    if not is_wide(&solver.table):
        return _of_triangle(solver, &solver.factor, solver.reduction.matrix,
                            solver.table.basis.scale, values)
    if solver.factor.method != CHOLESKY or solver.row_factor.inflation > COVARIANCE_INFLATION:
        return ILL_CONDITIONED
    return _of_triangle(solver, &solver.row_factor, solver.row_factor.triangle, NULL, values)
