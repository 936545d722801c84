from fastlsq._native.runtime.arena cimport Arena
from fastlsq._native.runtime.lapack cimport Matrix
from fastlsq._native.runtime.status cimport Method, Status

cdef struct Factor:
    # All in scaled unknowns s = z * length, in which the columns have length 1.
    double* inverse_length
    Matrix root  # P, n x rank, with P P' = H, the (pseudo)inverse of the Gram matrix
    bint triangular  # P = inverse(triangle), and only its upper part is written
    Matrix triangle
    double* inverse_pivot
    double* variance  # the diagonal of H
    double trace  # of H; infinite if the triangle is singular
    double inflation  # an estimate of the norm of H
    double cond
    double contraction  # what a refinement pass is expected to leave of the error
    double* identified  # per coefficient, 0 if the data cannot identify it; NULL at full rank
    double* null  # in the working basis, as in `rounding.pxd`; set along with `identified`
    double* scratch  # 3 n, for the calls that build the factor
    Method method

cdef Status new_factor(Factor* factor, Py_ssize_t n, Arena* arena) noexcept nogil
cdef Status factor_gram(Factor* factor, Matrix gram, Arena* arena) noexcept nogil
cdef void scale_columns(Factor* factor, Matrix matrix) noexcept nogil
cdef Status factor_triangle(Factor* factor, Matrix triangle, Arena* arena) noexcept nogil
cdef void measure_root(Factor* factor) noexcept nogil
cdef double estimate_squared_norm(Matrix matrix, bint upper, double* scratch) noexcept nogil
cdef void project(const Factor* factor, Matrix gradient, Matrix out) noexcept nogil
cdef void expand(const Factor* factor, Matrix projected, Matrix out) noexcept nogil
