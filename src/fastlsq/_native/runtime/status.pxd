# How a driver ends, and which method it used.

cdef enum Status:
    OK
    NOT_FINITE  # NaN or infinity in the input
    NEGATIVE_WEIGHT
    NO_MEMORY
    TOO_LARGE  # a size does not fit LAPACK's integers
    INTERRUPTED  # a signal handler raised, and its exception is pending
    ILL_CONDITIONED  # for the method that was named
    DEFICIENT  # for the method that was named
    NO_CONVERGENCE  # of LAPACK's SVD
    OUT_OF_RANGE  # a running window's squares are beyond float64
    OVERFLOW  # the solution is beyond float64

cdef enum Method:
    AUTO
    CHOLESKY
    QR
    SVD
    SKETCH
    SKETCH_ONLY
