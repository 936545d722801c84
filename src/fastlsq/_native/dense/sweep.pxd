from fastlsq._native.runtime.kernels.table cimport Form, Table, Tile
from fastlsq._native.runtime.pool cimport Job
from fastlsq._native.runtime.status cimport Status

cdef struct Sweep:
    # One pass over a table: fold each tile into a state, a vector that starts as zeros.
    const Table* table
    Form form
    bint penalty  # the ridge rows follow the data
    Py_ssize_t state_size
    Py_ssize_t scratch_columns  # of the tile's height, for `absorb`
    Py_ssize_t work_per_row  # roughly, in multiply-adds
    bint serial  # `absorb` calls BLAS, or writes outside the state
    const void* context
    void (*absorb)(const Sweep*, Tile* tile, Py_ssize_t first, double* state,
                   double* scratch) noexcept nogil
    void (*merge)(const Sweep*, double* state, double* later) noexcept nogil  # may destroy `later`

cdef Sweep new_sweep(const Table* table, Form form, Py_ssize_t state_size) noexcept nogil
cdef Status run_sweep(const Sweep* sweep, double* state, Job* job) noexcept nogil
