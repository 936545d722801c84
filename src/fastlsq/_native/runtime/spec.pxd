cimport cython

cdef enum Option:
    # What a call asks for, beyond plain least squares. Each is a bit of `Spec.options`.
    INTERCEPT = 1 << 0
    POLYNOMIAL = 1 << 1
    RIDGE = 1 << 2
    COVARIANCE = 1 << 3
    DROP = 1 << 4
    WORKERS = 1 << 5
    METHOD = 1 << 6
    RCOND = 1 << 7
    WEIGHTS = 1 << 8
    SIGMA = 1 << 9
    CLUSTERS = 1 << 10

cdef enum Covariance:
    NO_COVARIANCE
    CLASSICAL
    HC0
    HC1
    HC2
    HC3
    CLUSTER


@cython.final
cdef class Spec:
    cdef int options
    cdef Covariance covariance
    cdef readonly bint intercept
    cdef readonly double ridge
    cdef readonly object degree, workers, method, rcond

cdef int parse_workers(object workers) except -1
