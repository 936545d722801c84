"""Solve, judge and write a reduced problem in each lane: the back end of stacks and windows.

The solve and the guard are `small.pxd`'s. A lane that the guard rejects is left to the dense
ladder. The one deficiency that is common, a column of zeros, is settled here.
"""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t

from fastlsq._native.dense.kernels.coefficients cimport Frame, write_coefficients
from fastlsq._native.runtime.kernels.rounding cimport null_of_constant
from fastlsq._native.runtime.kernels.small cimport (
    HARMLESS_INFLATION, LARGEST_SQUARE, REFINABLE_INFLATION, SMALLEST_SQUARE, back_substitute,
    cholesky, dot, excess_error, forward_substitute, invert, normal_equations_error, row_squares,
    rss_floor, scale_gram, squared_norm, unscaled_condition,
)
from fastlsq._native.runtime.kernels.table cimport stored_columns
from fastlsq._native.runtime.kernels.vec cimport (
    ALL_LANES, LANES, lane, lanes_less, splat, store_doubles, transpose, vmax, vsqrt, where_less,
)

cdef enum:
    REGISTER_ORDER = 6  # up to here the loops are unrolled


cdef Py_ssize_t lane_fit_size(const Table* table) noexcept nogil:
    cdef Py_ssize_t n = table.n, k = table.targets
    return MAX_LANES * (4 * n * n + 3 * n * k + 4 * k + 10 * n + table.predictors + 1)


cdef void place_lane_fit(LaneFit* fit, const Table* table, const Demands* demands,
                         double* memory) noexcept nogil:
    cdef Py_ssize_t j, n = table.n, k = table.targets
    fit.table, fit.demands = table, demands
    fit.matrix = <vec*>memory
    fit.tails = fit.matrix + n * (n + k)
    fit.basis = fit.tails + k
    fit.present = fit.basis + stored_columns(table) + 1
    fit.solution = fit.present + n
    fit.coefficients = fit.solution + n * k
    fit.rss = fit.coefficients + n * k
    fit.tss = fit.rss + k
    fit.root = fit.tss + k
    fit.inverse_length = fit.root + n * n
    fit.scratch = fit.inverse_length + n
    fit.log_weights = splat(0)
    for j in range(stored_columns(table) + 1):
        fit.basis[j] = splat(0)


cdef inline int _in_range(vec square) noexcept nogil:
    """Zero passes: the reducer sees to it that it is no underflow."""
    return lanes_less(square, splat(LARGEST_SQUARE)) & (
        lanes_less(splat(SMALLEST_SQUARE), square) | ~lanes_less(splat(0), square))


cdef inline int _solve(LaneFit* fit, Py_ssize_t n, bint from_gram, bint wants_cond,
                       vec* scratch) noexcept nogil:
    cdef const Table* table = fit.table
    cdef const Demands* demands = fit.demands
    cdef vec* triangle = scratch
    cdef vec* root = triangle + n * n
    cdef vec* inverse_length = root + n * n
    cdef vec* inverse_pivot = inverse_length + n
    cdef vec* variance = inverse_pivot + n
    cdef vec* z = variance + n
    cdef vec* spare = z + n
    cdef const vec* column
    cdef vec square, size, penalty, probe, rank = splat(0), inflation = splat(0)
    cdef Py_ssize_t i, j, t
    cdef int good = ALL_LANES
    for j in range(n):
        column = fit.matrix + j * n
        square = column[j] if from_gram else dot(column, column, j + 1)
        good &= _in_range(square)
        fit.present[j] = where_less(splat(0), square, splat(1), splat(0))
        rank += fit.present[j]
        for i in range(j + 1):
            triangle[j * n + i] = column[i]
        triangle[j * n + j] += 1.0 - fit.present[j]
        if not from_gram:
            inverse_length[j] = splat(1) / vsqrt(square + (1.0 - fit.present[j]))
            for i in range(j + 1):
                triangle[j * n + i] *= inverse_length[j]
            inverse_pivot[j] = splat(1) / triangle[j * n + j]
    if not demands.allow_zero_columns:
        good &= lanes_less(splat(n - 0.5), rank)
    if from_gram:
        scale_gram(triangle, n, n, inverse_length)
        cholesky(triangle, n, n, inverse_pivot)
    invert(triangle, n, n, inverse_pivot, root)
    cdef vec trace = row_squares(root, n, n, n, True, variance)
    good &= lanes_less(trace, splat(demands.trace_limit))
    if table.polynomial:  # its range may be only rounding
        probe = fit.basis[0] * fit.basis[stored_columns(table)] * (4 * demands.precision)
        good &= lanes_less(probe * probe, splat(1))
    elif table.intercept:  # as in `certainly_full_rank`
        square, size = splat(0), splat(2 * demands.precision) / inverse_length[0]
        for j in range(1, n):
            probe = fit.present[j] * fit.basis[j - 1] * inverse_length[j] * size
            square += variance[j] * probe * probe
        good &= lanes_less(square, splat(1))
    if demands.rcond >= 0:
        good &= lanes_less(unscaled_condition(variance, inverse_length, n) * demands.rcond
                           * demands.rcond, splat(1))
    if from_gram or wants_cond:
        inflation = squared_norm(root, n, n, n, True, variance, spare)
    if from_gram:
        good &= (lanes_less(inflation, splat(demands.gram_limit))
                 & lanes_less(trace, splat(REFINABLE_INFLATION)))
    if wants_cond:
        row_squares(triangle, n, n, n, True, z)
        fit.cond = vsqrt(inflation * squared_norm(triangle, n, n, n, True, z, spare))
    fit.rank = where_less(splat(0), fit.kept, rank, splat(0))

    for t in range(table.targets):
        for j in range(n):
            z[j] = fit.matrix[(n + t) * n + j] * (inverse_length[j] if from_gram else splat(1))
        if from_gram:
            forward_substitute(triangle, n, n, inverse_pivot, z)
            square = fit.tails[t]
            fit.rss[t] = square - dot(z, z, n)
        else:
            fit.rss[t] = fit.tails[t]
            square = fit.tails[t] + dot(z, z, n)
        good &= _in_range(square)
        fit.tss[t] = vmax(square - z[0] * z[0], splat(0)) if table.intercept else square
        back_substitute(triangle, n, n, inverse_pivot, z)
        size = square + dot(z, z, n)
        if from_gram:
            good &= lanes_less(inflation, splat(HARMLESS_INFLATION)) | lanes_less(excess_error(
                normal_equations_error(size, inflation), z, inverse_length, variance, n), splat(1))
        penalty = splat(0)
        for j in range(n):
            z[j] *= inverse_length[j]
            fit.solution[t * n + j] = z[j]
            if j >= table.intercept:
                penalty += table.ridge * z[j] * z[j]
        fit.rss[t] -= penalty
        good &= ~lanes_less(fit.rss[t], rss_floor(size if from_gram else penalty))
    for j in range(n):
        fit.inverse_length[j] = inverse_length[j]
        for i in range(j + 1):
            fit.root[j * n + i] = root[j * n + i]
    return good


cdef inline int _solve_by(LaneFit* fit, bint from_gram, bint wants_cond) noexcept nogil:
    cdef vec[2 * REGISTER_ORDER * (REGISTER_ORDER + 3)] registers
    cdef Py_ssize_t n = fit.table.n
    if n == 2:
        return _solve(fit, 2, from_gram, wants_cond, registers)
    if n == 3:
        return _solve(fit, 3, from_gram, wants_cond, registers)
    if n == 4:
        return _solve(fit, 4, from_gram, wants_cond, registers)
    if n == 5:
        return _solve(fit, 5, from_gram, wants_cond, registers)
    if n == 6:
        return _solve(fit, 6, from_gram, wants_cond, registers)
    return _solve(fit, n, from_gram, wants_cond, fit.scratch)


cdef int solve_lanes(LaneFit* fit, bint from_gram, bint wants_cond) noexcept nogil:
    """Returns a bit for each lane that meets the demands."""
    cdef const Table* table = fit.table
    cdef Py_ssize_t j, t, n = table.n
    cdef int good = (_solve_by(fit, True, wants_cond) if from_gram
                     else _solve_by(fit, False, wants_cond))
    cdef Frame frame
    cdef vec level
    frame.n, frame.intercept, frame.polynomial = n, table.intercept, table.polynomial
    frame.shift, frame.stretch, frame.nodes = fit.basis, fit.basis[stored_columns(table)], NULL
    for t in range(table.targets):
        level = fit.basis[table.predictors + t]
        write_coefficients(&frame, fit.solution + t * n, NULL, level, fit.coefficients + t * n, 1)
        if table.intercept:
            fit.solution[t * n] += level
        if table.polynomial:
            for j in range(n):
                good &= lanes_less(fit.coefficients[t * n + j] * 0.0, splat(1))
    return good


cdef inline void _scatter(const LaneFit* fit, int lanes, const vec* values, Py_ssize_t count,
                          double* out, Py_ssize_t stride) noexcept nogil:
    """Write each lane's `count` values to its member's place."""
    cdef vec[MAX_LANES] square
    cdef Py_ssize_t first
    cdef int i
    if out == NULL:
        return
    if count == 1:
        for i in range(LANES):
            if lanes >> i & 1:
                out[fit.members[i] * stride] = (<const double*>values)[i]
        return
    for first from 0 <= first < count by LANES:
        for i in range(LANES):
            square[i] = values[min(first + i, count - 1)]
        transpose(square)
        for i in range(LANES):
            if lanes >> i & 1:
                store_doubles(out + fit.members[i] * stride + first, square[i],
                              min(count - first, LANES))


cdef inline void _scatter_counts(const LaneFit* fit, int lanes, const vec* values,
                                 int64_t* out) noexcept nogil:
    cdef int i
    for i in range(LANES):
        if lanes >> i & 1 and out != NULL:
            out[fit.members[i]] = <int64_t>(<const double*>values)[i]


cdef void _mark_deficient(LaneFit* fit, int lanes, Results* results) noexcept nogil:
    cdef Py_ssize_t j, n = fit.table.n
    # No rows, or too few for a window, which says so with a residual sum of NaN.
    cdef vec empty = where_less(splat(0), fit.kept, splat(0), splat(NAN))
    if fit.table.targets:
        empty += fit.rss[0] * 0.0
    cdef int i
    cdef double value
    for j in range(n * fit.table.targets):
        fit.coefficients[j] += empty
        fit.solution[j] += empty
    fit.cond = where_less(fit.rank, splat(n), splat(INFINITY), fit.cond) + empty
    for i in range(LANES):
        if lanes >> i & 1 and lane(empty, i) == 0 and results.unidentified != NULL:
            results.deficient = True
            for j in range(n):
                results.unidentified[fit.members[i] * n + j] = lane(fit.present[j], i) == 0
                if lane(fit.present[j], i) == 0 and results.null != NULL:
                    value = lane(fit.basis[j - 1], i) if fit.table.intercept and j > 0 else 0
                    results.null[fit.members[i] * n + j] = null_of_constant(
                        j, value / lane(fit.inverse_length[0], i))


cdef void emit_lanes(LaneFit* fit, bint from_gram, int lanes, Results* results) noexcept nogil:
    cdef const Table* table = fit.table
    cdef Py_ssize_t i, j, t, n = table.n, k = table.targets
    cdef vec* staged = fit.scratch
    cdef int deficient = lanes & lanes_less(fit.rank, splat(n))
    if deficient:
        _mark_deficient(fit, deficient, results)
    if results.coefficient_stride == 1:
        _scatter(fit, lanes, fit.coefficients, n * k, results.coef, n * k)
    else:
        staged = fit.matrix
        for j in range(n):
            for t in range(k):
                staged[j * k + t] = fit.coefficients[t * n + j]
        _scatter(fit, lanes, staged, n * k, results.coef, n * k)
    _scatter(fit, lanes, fit.rss, k, results.rss, k)
    _scatter(fit, lanes, fit.tss, k, results.tss, k)
    _scatter(fit, lanes, &fit.log_weights, 1, results.log_weights, 1)
    _scatter(fit, lanes, &fit.cond, 1, results.cond, 1)
    _scatter_counts(fit, lanes, &fit.rank, results.rank)
    _scatter_counts(fit, lanes, &fit.kept, results.kept)
    if results.method != NULL and not from_gram:
        for i in range(LANES):
            if lanes >> i & 1:
                results.method[fit.members[i]] = 1
    _scatter(fit, lanes, fit.solution, n * k, results.inner, n * k)
    _scatter(fit, lanes, fit.basis, table.predictors, results.shift, table.predictors)
    _scatter(fit, lanes, fit.basis + stored_columns(table), 1, results.stretch, 1)
    if results.root != NULL:
        for j in range(n):
            for i in range(n):
                staged[j * n + i] = (fit.root[j * n + i] * fit.inverse_length[i] * fit.present[j]
                                     if i <= j else splat(0))
        _scatter(fit, lanes, staged, n * n, results.root, n * n)
