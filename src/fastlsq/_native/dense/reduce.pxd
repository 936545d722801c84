from fastlsq._native.runtime.kernels.table cimport Table, Tile
from fastlsq._native.runtime.lapack cimport Matrix
from fastlsq._native.runtime.pool cimport Job
from fastlsq._native.runtime.status cimport Status

cdef struct Reduction:
    # What is left of the rows of [A b]. For the Gram matrix, `matrix` is [A'A A'b] and `tails`
    # are b'b. For QR, `matrix` is [R Q'b] and `tails` are the residual sums.
    Matrix matrix
    double* tails
    double* kept  # rows with a positive weight
    double* log_weights  # the sum of the logarithms of their weights
    double* state  # all of the above, in one piece

cdef Status new_reduction(const Table* table, Reduction* reduction, Job* job) noexcept nogil
cdef Status reduce_to_gram(const Table* table, bint targets_only, Reduction* reduction,
                           Job* job) noexcept nogil
cdef Status reduce_by_reflections(const Table* table, Reduction* reduction,
                                  Job* job) noexcept nogil
cdef Status reduce_by_rotations(const Table* table, Reduction* reduction, Job* job) noexcept nogil
cdef void count_rows(const Table* table, const Tile* tile, double* kept,
                     double* log_weights) noexcept nogil
