from fastlsq._native.dense.solver cimport Options, Solver
from fastlsq._native.many.kernels.lanes cimport Demands
from fastlsq._native.many.kernels.results cimport Results
from fastlsq._native.runtime.kernels.table cimport Block, Table
from fastlsq._native.runtime.spec cimport Covariance
from fastlsq._native.runtime.status cimport Status

cdef struct Triangle:
    # Rows in a working basis that stand for others: their R, or themselves once whitened.
    Block rows
    Py_ssize_t count
    const double* precisions  # of the predictors as they were given
    double kept  # of the rows that they stand for
    double log_weights
    bint full_rank  # is known

cdef Demands lane_demands(const Table* table, const Options* options) noexcept nogil
cdef Status write_fit(const Solver* solver, Covariance covariance, const Block* clusters,
                      Results* results, Py_ssize_t fit) noexcept nogil
cdef Status fit_triangle(Solver* solver, const Triangle* triangle, Covariance covariance,
                         const Block* clusters, Results* results, Py_ssize_t fit) noexcept nogil
