from fastlsq._native.many.batch cimport Batch
from fastlsq._native.runtime.pool cimport Job
from fastlsq._native.runtime.status cimport Status

cdef struct Rolling:
    Py_ssize_t window  # in rows; all of them to expand
    Py_ssize_t least_rows  # usable ones, for a window to have a fit
    Py_ssize_t first_ready  # no earlier row has a fit
    double log_decay  # per row; 0 or negative

cdef Status solve_rolling(const Batch* batch, Rolling rolling, Job* job) noexcept nogil
