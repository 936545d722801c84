from fastlsq._native.dense.solver cimport Solver
from fastlsq._native.runtime.lapack cimport Matrix
from fastlsq._native.runtime.status cimport Status

cdef struct Truncation:
    # The slopes' part of a triangle, in columns scaled so that one threshold judges them all.
    Matrix block  # those columns, and then their pivoted R at the rank
    Py_ssize_t* order  # of R's columns
    Matrix right  # the targets, under the same transformations
    double* factors  # that took each scaled column to its judged length
    double* means  # the judged columns' parts along the intercept, before any shift
    double* constant  # per slope: nothing but rounding is left once the intercept is out
    double cutoff  # singular values up to this were dropped
    double dropped  # the size of those that there were
    # Results:
    Matrix whole  # the root, n x rank
    Matrix root  # its part for the slopes
    double* identified  # n
    double* null  # n; so far a null vector of the judged columns
    double amplification  # as in `Echelon`
    double perturbation

cdef Status shortest_root(const Solver* solver, Truncation* cut) noexcept nogil
cdef Status shortest_polynomial(const Solver* solver, Matrix null, Truncation* cut) noexcept nogil
cdef bint is_harmless(double noise, double before, double after) noexcept nogil
