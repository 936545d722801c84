from fastlsq._native.many.kernels.results cimport Results
from fastlsq._native.runtime.kernels.table cimport Table
from fastlsq._native.runtime.kernels.vec cimport MAX_LANES, vec

cdef struct Demands:
    # What a fit in a lane must meet, and how it may get there.
    bint by_gram
    bint by_triangle
    bint allow_zero_columns
    double trace_limit  # below which the rank is certainly full
    double precision  # of the coarsest column
    double rcond  # or negative
    double gram_limit

cdef struct LaneFit:
    # A reduced problem in each lane. The reducer fills the first group of fields.
    const Table* table
    const Demands* demands
    vec* matrix  # n x (n + k): the Gram matrix or [R Q'b]
    vec* tails  # b'b, or the residual sums
    vec* basis  # the shifts, and then the stretch
    vec kept
    vec log_weights
    Py_ssize_t[MAX_LANES] members

    vec* present  # per column, 0 if it is all zero and else 1
    vec* solution  # n x k in the working basis
    vec* coefficients
    vec* rss
    vec* tss
    vec* root
    vec* inverse_length
    vec* scratch
    vec rank
    vec cond

cdef Py_ssize_t lane_fit_size(const Table* table) noexcept nogil
cdef void place_lane_fit(LaneFit* fit, const Table* table, const Demands* demands,
                         double* memory) noexcept nogil
cdef int solve_lanes(LaneFit* fit, bint from_gram, bint wants_cond) noexcept nogil
cdef void emit_lanes(LaneFit* fit, bint from_gram, int lanes, Results* results) noexcept nogil
