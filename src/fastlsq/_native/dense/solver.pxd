# The state of one dense solve, shared by the ladder and its rungs. It lives in the job's arena.

from fastlsq._native.dense.factor cimport Factor
from fastlsq._native.dense.reduce cimport Reduction
from fastlsq._native.runtime.kernels.small cimport REFINABLE_INFLATION
from fastlsq._native.runtime.kernels.table cimport Table
from fastlsq._native.runtime.lapack cimport Matrix
from fastlsq._native.runtime.pool cimport Job
from fastlsq._native.runtime.status cimport AUTO, Method

cdef struct Options:
    Method method
    double rcond  # negative for our own rank rule
    bint every_coefficient  # hold each coefficient, not only their norm, to the promised error
    bint needs_root  # the caller will use the factor
    bint full_rank  # is known, from the same rows under even weights
    double gram_limit  # the most inflation at which a factor of the Gram matrix will do

cdef struct Solver:
    Table table
    Options options
    Job* job
    bint rescaled  # the input has been surveyed, and has its scales
    Reduction reduction
    Factor factor
    Factor row_factor  # of the rows, once a wide problem has been solved by Cholesky
    bint refinable  # the factor is good enough to solve for another b
    bint full_rank  # whatever the weighted triangle shows
    const double* offsets  # per slope under even weights; NULL to take them from the triangle
    Py_ssize_t rank
    double kept
    double log_weights
    # In the working basis, a column or an entry per target:
    Matrix z
    Matrix z_low
    double* rss
    double* tss  # about the mean if there is an intercept
    double* size  # |scaled solution|² + |b|², which sets the level of rounding error


cdef inline Options default_options() noexcept nogil:
    cdef Options options
    options.method = AUTO
    options.rcond = -1
    options.every_coefficient = options.needs_root = options.full_rank = False
    options.gram_limit = REFINABLE_INFLATION
    return options
