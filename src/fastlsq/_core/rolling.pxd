from fastlsq._core.batch cimport Batch
from fastlsq._core.pool cimport Job
from fastlsq._core.status cimport Status

cdef Status solve_rolling(const Batch* batch, Py_ssize_t window, Py_ssize_t least_rows,
                          double log_decay, Job* job) noexcept nogil
