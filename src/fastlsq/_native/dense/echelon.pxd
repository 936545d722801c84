from fastlsq._native.runtime.arena cimport Arena
from fastlsq._native.runtime.lapack cimport Matrix
from fastlsq._native.runtime.status cimport Status

cdef struct Echelon:
    # E t = c, with E of full row rank, solved for as many basic unknowns as it has rows:
    # t[order[:rows]] + links t[order[rows:]] = images c.
    Matrix links
    Matrix images
    Py_ssize_t* order
    double amplification  # a bound on 1 / the smallest singular value of E
    double perturbation  # how far zeroing the noise in `links` moved E, times the amplification

cdef Status to_echelon(Matrix system, Py_ssize_t* order, Matrix right, double noise, Echelon* form,
                       double* null, Arena* arena) noexcept nogil
cdef Status minimum_norm(Echelon* form, const double* units, Matrix out,
                         Arena* arena) noexcept nogil
