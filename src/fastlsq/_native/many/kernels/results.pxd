# Where fits are written. Each array has the fit as its first axis, and NULL means not wanted.

from libc.stdint cimport int32_t, int64_t, uint8_t

cdef struct Results:
    double* coef  # per fit, n x k with these strides
    Py_ssize_t coefficient_stride
    Py_ssize_t target_stride
    double* rss  # k; both sums are in working units
    double* tss
    int64_t* rank
    int64_t* kept
    double* log_weights
    double* cond
    uint8_t* method  # starts as zeros, which mean Cholesky
    # For predictions and covariances without cancellation, the fit in its working basis:
    double* inner  # k x n, in the caller's units of y and with y's shift added
    double* shift  # per stored predictor
    double* stretch
    double* root  # root_columns x n, starting as zeros: a row is a column of P
    Py_ssize_t root_columns
    double* meat  # k x root_columns x root_columns; the robust covariance is P meat P'
    double* clusters  # how many; under decay, how many of equal weight they are worth
    double* mass  # under decay, the sum of the rows' decay factors
    double* effective_rows  # and how many rows of equal weight they are worth
    # These start as zeros, and only unusual fits write to them and raise their flag.
    int32_t* exponents  # of the scales: per stored column, and then the root weights'
    uint8_t* unidentified  # n
    double* null  # n: a direction that the rows cannot see, as `rounding.pxd` describes
    double* nodes  # 2 x n: Newton's nodes and gains
    bint rescaled
    bint has_nodes
    bint deficient
