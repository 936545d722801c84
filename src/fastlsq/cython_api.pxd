# fastlsq's guarded solvers, for compiled code.
#
# Every function runs on the calling thread, never touches Python and never allocates. Strides count
# elements, and may be zero or negative. `weights` is NULL or contiguous. `work` is the caller's
# scratch memory of `work_size` doubles; the matching `_workspace` function gives a size that always
# suffices. The result is a Status, and outputs mean something only when it is OK.

cdef enum Status:
    OK = 0
    NOT_FINITE = 1  # NaN or infinity in the input
    NEGATIVE_WEIGHT = 2
    WORKSPACE_TOO_SMALL = 3
    TOO_LARGE = 4  # for LAPACK's integers
    BAD_ARGUMENT = 5  # a negative size, or an option out of range
    NO_CONVERGENCE = 6  # of LAPACK's SVD
    OUT_OF_RANGE = 7  # of float64

cdef enum Kernel:
    GAUSSIAN = 0
    TRICUBE = 1
    EPANECHNIKOV = 2
    BISQUARE = 3

# A is m x n and b is m x k. x is n x k and row-major, and rss has k entries.
cdef Py_ssize_t lstsq_workspace(Py_ssize_t m, Py_ssize_t n, Py_ssize_t k) noexcept nogil
cdef int lstsq(Py_ssize_t m, Py_ssize_t n, Py_ssize_t k,
               const double* a, Py_ssize_t a_row_stride, Py_ssize_t a_column_stride,
               const double* b, Py_ssize_t b_row_stride, Py_ssize_t b_column_stride,
               const double* weights, double ridge,
               double* x, double* rss, Py_ssize_t* rank,
               double* work, Py_ssize_t work_size) noexcept nogil

# `count` problems with one right-hand side each. Weights are count x m, and x is count x n.
cdef Py_ssize_t lstsq_stack_workspace(Py_ssize_t m, Py_ssize_t n) noexcept nogil
cdef int lstsq_stack(Py_ssize_t count, Py_ssize_t m, Py_ssize_t n,
                     const double* a, Py_ssize_t a_problem_stride, Py_ssize_t a_row_stride,
                     Py_ssize_t a_column_stride,
                     const double* b, Py_ssize_t b_problem_stride, Py_ssize_t b_row_stride,
                     const double* weights, double ridge,
                     double* x, double* rss, Py_ssize_t* rank,
                     double* work, Py_ssize_t work_size) noexcept nogil

# One predictor, with points and queries in any order. One of `bandwidth` and `span` is positive,
# and the other is 0. `values` has an entry for each query.
cdef Py_ssize_t local_fit_workspace(Py_ssize_t n, Py_ssize_t queries) noexcept nogil
cdef int local_fit(Py_ssize_t n, const double* x, Py_ssize_t x_stride,
                   const double* y, Py_ssize_t y_stride, const double* weights,
                   int kernel, int degree, double bandwidth, double span,
                   Py_ssize_t queries, const double* at, Py_ssize_t at_stride, double* values,
                   double* work, Py_ssize_t work_size) noexcept nogil
