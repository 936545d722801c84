from fastlsq._native.runtime.kernels.table cimport Table
from fastlsq._native.runtime.pool cimport Job
from fastlsq._native.runtime.status cimport Status

cdef struct Survey:
    # Ranges over the rows that are kept: one per stored column, and then the weights'.
    double* low
    double* high

cdef Status start_basis(Table* table, Job* job) noexcept nogil
cdef Status anchor_on_sample(Table* table, Job* job) noexcept nogil
cdef Status choose_nodes(Table* table, Job* job) noexcept nogil
cdef Status survey(const Table* table, Survey* ranges, Job* job) noexcept nogil
cdef Status rescale(Table* table, Py_ssize_t first_column, Job* job) noexcept nogil
cdef bint to_coefficients(const Table* table, Py_ssize_t target, const double* z,
                          const double* z_low, double* coefficients,
                          Py_ssize_t stride) noexcept nogil
cdef void coefficient_errors(const Table* table, double* errors) noexcept nogil
