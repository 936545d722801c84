from fastlsq._native.local.kernels.points cimport Series, Smoothing, Tree
from fastlsq._native.runtime.pool cimport Job
from fastlsq._native.runtime.status cimport Status

cdef struct Placing:
    # Find the queries' radii, and their nearest sites unless `nearest` is NULL.
    const Tree* tree
    const double* rows  # one predictor: x with its ties, sorted
    double neighbours
    double radius  # times the distance to the `neighbours`-th row, unless that is 0
    Py_ssize_t count
    const double* queries
    double* radii
    Py_ssize_t* nearest

cdef Py_ssize_t find_ties(const double* x, Py_ssize_t count, Py_ssize_t dimensions,
                          double* rows_before) noexcept nogil
cdef Status place(const Placing* placing, Job* job) noexcept nogil
cdef void gather_series(const Tree* tree, const Py_ssize_t* site_of_row, const double* y,
                        const double* weights, Py_ssize_t rows, int degree,
                        Series* series) noexcept nogil
cdef Status build_proxies(const Tree* tree, const Series* series, Job* job) noexcept nogil
cdef Status smooth(const Smoothing* smoothing, Job* job) noexcept nogil
