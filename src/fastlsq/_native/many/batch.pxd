from fastlsq._native.dense.solver cimport Options
from fastlsq._native.many.kernels.results cimport Results
from fastlsq._native.runtime.kernels.table cimport Block, Table
from fastlsq._native.runtime.pool cimport Job
from fastlsq._native.runtime.spec cimport Covariance
from fastlsq._native.runtime.status cimport Status

cdef struct Batch:
    # Many problems with the same columns: the members of a stack, or sets of one table's rows.
    Table table  # of the first member of a stack, or of all the rows
    Options options
    Covariance covariance
    Block clusters
    Results* results
    Py_ssize_t count
    int axes
    const Py_ssize_t* shape
    const Py_ssize_t* strides  # SIDES x axes, in bytes
    const Py_ssize_t* starts  # member i has the rows from starts[i] to ends[i]; NULL for a stack
    const Py_ssize_t* ends
    const Py_ssize_t* order  # the members from the fewest rows to the most; NULL if they are so

cdef Status solve_rows(const Batch* batch, Py_ssize_t member, Py_ssize_t start, Py_ssize_t rows,
                       Job* job) noexcept nogil
cdef Status narrow_to_rows(const Batch* batch, Py_ssize_t member, Py_ssize_t start, Py_ssize_t rows,
                           Table* table, Block* clusters, Job* job) noexcept nogil
cdef Status solve_member(const Batch* batch, Py_ssize_t member, Job* job) noexcept nogil
cdef Status solve_batch(const Batch* batch, Job* job) noexcept nogil
cdef Py_ssize_t batch_workspace(const Table* table) noexcept nogil
