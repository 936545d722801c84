"""The dense solve: the cheapest route that is provably accurate.

    condition of the scaled columns    route
    up to about 20                     Gram matrix and Cholesky, in one pass
    up to 1e6                          the same, refined against the data
    above, or refinement stalls        Householder QR, refined
    nearly square, many targets        the same at once
    above 1e12 because of the weights  Givens rotations, which keep the light rows
    deficient                          pivoted QR of the triangle; its SVD if the rank is in doubt

Nothing is checked before the first pass. NaN, infinity, a negative weight and overflow all show
in its sums, and only then does a survey of the data look for the cause.
"""

from libc.math cimport INFINITY, NAN, isfinite
from libc.string cimport memcpy

from fastlsq._native.dense.basis cimport (
    Survey, anchor_on_sample, choose_nodes, rescale, start_basis, survey, to_coefficients,
)
from fastlsq._native.dense.factor cimport (
    expand, factor_gram, factor_triangle, new_factor, project, scale_columns,
)
from fastlsq._native.dense.rank cimport certainly_full_rank, column_offset, settle_rank
from fastlsq._native.dense.reduce cimport (
    new_reduction, reduce_by_reflections, reduce_by_rotations, reduce_to_gram,
)
from fastlsq._native.dense.refine cimport (
    FEW_TARGETS, NORMAL_EQUATIONS, ORTHOGONAL, TRUNCATED, polish,
)
from fastlsq._native.dense.wide cimport load_wide, solve_by_row_gram, solve_wide_ridge, sort_rows
from fastlsq._native.runtime.arena cimport take, take_zeros
from fastlsq._native.runtime.kernels.rounding cimport STIFF_WEIGHT_RATIO
from fastlsq._native.runtime.kernels.small cimport (
    LARGEST_SQUARE, REFINABLE_INFLATION, ROUNDING, SMALLEST_SQUARE, STIFF_INFLATION, dot,
)
from fastlsq._native.runtime.kernels.table cimport Table, is_wide, real_rows
from fastlsq._native.runtime.lapack cimport at, part, view
from fastlsq._native.runtime.status cimport (
    AUTO, CHOLESKY, DEFICIENT, ILL_CONDITIONED, NO_MEMORY, OK, OVERFLOW, QR, SVD,
)

cdef enum Route:
    SUMS
    SUMS_OF_TARGETS
    REFLECTIONS
    ROTATIONS
    ROWS

cdef enum:
    # One for the scales, one for a poor shift, and one to make a constant column exactly zero.
    MAX_REPEATS = 3

# A shift is poor when the mean is this share of a column's square: centring would lose a digit.
cdef double OFF_CENTRE = 0.9
# Beyond this trace Chebyshev's polynomials do not suit the rows.
cdef double CHEBYSHEV_INFLATION = 1e8


cdef Status _run(Solver* solver, Route route) noexcept nogil:
    cdef const Table* table = &solver.table
    cdef Status status
    if route == ROWS:
        return load_wide(solver, &solver.reduction.matrix)
    if route == REFLECTIONS:
        status = reduce_by_reflections(table, &solver.reduction, solver.job)
    elif route == ROTATIONS:
        status = reduce_by_rotations(table, &solver.reduction, solver.job)
    else:
        status = reduce_to_gram(table, route == SUMS_OF_TARGETS, &solver.reduction, solver.job)
    solver.kept = solver.reduction.kept[0]
    solver.log_weights = solver.reduction.log_weights[0]
    return status


cdef inline double _square(const Solver* solver, Route route, Py_ssize_t j) noexcept nogil:
    """The squared length of a working column."""
    cdef Matrix matrix = solver.reduction.matrix
    cdef Py_ssize_t n = solver.table.n
    cdef double tail = solver.reduction.tails[j - n] if j >= n and route != ROWS else 0
    if route == SUMS or route == SUMS_OF_TARGETS:
        return at(matrix, j, j)[0] if j < n else tail
    return dot(at(matrix, 0, j), at(matrix, 0, j), matrix.rows) + tail


cdef Status _reduce(Solver* solver, Route route) noexcept nogil:
    """Reduce the rows, again if the result shows that the basis needs mending."""
    cdef Table* table = &solver.table
    cdef Py_ssize_t j, stored, n = table.n, first = n if route == SUMS_OF_TARGETS else 0
    cdef double square, mean, explained, probe
    cdef bint in_range, moved
    cdef Matrix matrix
    cdef Status status
    cdef int repeats
    for repeats in range(MAX_REPEATS, -1, -1):
        status = _run(solver, route)
        if status != OK:
            return status
        matrix = solver.reduction.matrix
        in_range, moved, probe = True, False, 0
        for j in range(first, matrix.columns):
            square = _square(solver, route, j)
            probe += square
            in_range &= SMALLEST_SQUARE < square < LARGEST_SQUARE
            explained = 0
            if table.intercept and j > 0 and solver.kept > 0:
                mean = at(matrix, 0, j)[0] / matrix.data[0]
                explained = at(matrix, 0, j)[0] * (mean if route == SUMS else at(matrix, 0, j)[0])
                stored = j - n + table.predictors
                if (explained > OFF_CENTRE * square and repeats > 0 and not table.prepared
                        and (j >= n or not table.polynomial)):
                    moved |= table.basis.shift[stored] + mean != table.basis.shift[stored]
                    table.basis.shift[stored] += mean
            if j >= n:
                solver.size[j - n] = square
                solver.tss[j - n] = max(square - explained, 0)
        if not in_range and not solver.rescaled and not table.prepared and repeats > 0:
            solver.rescaled = True
            status = rescale(table, first, solver.job)
            if status != OK:
                return status
        elif not moved:
            break
    return OK if isfinite(probe) else OVERFLOW


cdef Status _solve_normal_equations(Solver* solver) noexcept nogil:
    """From the factor and the sums A'b and b'b."""
    cdef Py_ssize_t t, n = solver.table.n, k = solver.table.targets
    cdef Py_ssize_t rank = solver.factor.root.columns
    cdef Matrix projected = view(solver.z_low.data, rank, k, rank)
    project(&solver.factor, part(solver.reduction.matrix, 0, n, n, k), projected)
    for t in range(k):
        solver.rss[t] = solver.size[t] - dot(at(projected, 0, t), at(projected, 0, t), rank)
    expand(&solver.factor, projected, solver.z)
    return polish(solver, NORMAL_EQUATIONS)


cdef inline Matrix _triangle(const Solver* solver) noexcept nogil:
    return part(solver.reduction.matrix, 0, 0, solver.table.n, solver.table.n)


cdef Status _by_gram(Solver* solver) noexcept nogil:
    cdef Status status = _reduce(solver, SUMS)
    if status != OK or solver.kept == 0:
        return status
    status = factor_gram(&solver.factor, _triangle(solver), &solver.job.arena)
    if status != OK:
        return status
    if not (solver.factor.trace <= REFINABLE_INFLATION
            and solver.factor.inflation <= solver.options.gram_limit
            and certainly_full_rank(solver)):
        return ILL_CONDITIONED
    return _solve_normal_equations(solver)


cdef Status _triangularise(Solver* solver, Route route) noexcept nogil:
    cdef Status status = _reduce(solver, route)
    if status != OK:
        return status
    solver.rank = solver.table.n
    return factor_triangle(&solver.factor, _triangle(solver), &solver.job.arena)


cdef Status _judge_without_weights(Solver* solver) noexcept nogil:
    """Weights never lower the rank. If they may be why it is in doubt, judge it without them."""
    cdef Table* table = &solver.table
    cdef Survey ranges
    cdef Py_ssize_t j, weights = table.predictors + table.targets
    cdef double ratio = STIFF_WEIGHT_RATIO if solver.factor.trace > STIFF_INFLATION else 4
    cdef double* offsets = take(&solver.job.arena, table.predictors)
    cdef Status status = survey(table, &ranges, solver.job)
    if status != OK or not ranges.high[weights] > ratio * ranges.low[weights]:
        return status
    cdef double root_weight_scale = table.basis.root_weight_scale
    table.equal_weights, table.basis.root_weight_scale = True, 1
    status = _triangularise(solver, REFLECTIONS)
    table.equal_weights, table.basis.root_weight_scale = False, root_weight_scale
    if status == OK and not certainly_full_rank(solver):
        if not table.polynomial:
            for j in range(table.predictors):
                offsets[j] = column_offset(solver, solver.reduction.matrix, j)
        solver.offsets = offsets
        status = settle_rank(solver, solver.reduction.matrix)
    solver.full_rank = solver.rank == table.n
    return _triangularise(solver, REFLECTIONS) if status == OK else status


cdef Status _by_triangle(Solver* solver) noexcept nogil:
    cdef const Table* table = &solver.table
    cdef Status status = _triangularise(solver, REFLECTIONS)
    if status != OK or solver.kept == 0:
        return status
    if table.weights.data != NULL and solver.options.rcond < 0 and (
            solver.factor.trace > STIFF_INFLATION or not certainly_full_rank(solver)):
        status = _judge_without_weights(solver)
    if status == OK and solver.full_rank and solver.factor.trace > STIFF_INFLATION:
        status = _triangularise(solver, ROTATIONS)
        solver.refinable = solver.factor.trace == INFINITY
    if status == OK and (not certainly_full_rank(solver)
                         or (solver.options.method == SVD and not solver.full_rank)):
        status = settle_rank(solver, solver.reduction.matrix)
    if status != OK:
        return status
    if solver.rank < min(table.n, solver.kept) and solver.options.method == QR:
        return DEFICIENT
    if solver.factor.triangular:
        expand(&solver.factor, part(solver.reduction.matrix, 0, table.n, table.n, table.targets),
               solver.z)
    memcpy(solver.rss, solver.reduction.tails, table.targets * sizeof(double))
    return polish(solver, ORTHOGONAL if solver.rank == table.n else TRUNCATED)


cdef Status _mend_polynomial(Solver* solver) noexcept nogil:
    """Find a better basis, and solve in it. ILL_CONDITIONED leaves that to QR."""
    cdef Status status = OK
    cdef bint unsuited = not (solver.factor.trace <= CHEBYSHEV_INFLATION
                              and certainly_full_rank(solver))
    if not solver.rescaled:  # the sample may have missed the ends of the range
        solver.rescaled = True
        status = rescale(&solver.table, 0, solver.job)
    if status == OK and unsuited:
        status = choose_nodes(&solver.table, solver.job)
        return _by_gram(solver) if status == OK else status
    return ILL_CONDITIONED if status == OK else status


cdef Status _tall(Solver* solver) noexcept nogil:
    cdef Status status = new_reduction(&solver.table, &solver.reduction, solver.job)
    if status != OK:
        return status
    # A nearly square system nearly always needs refinement after normal equations. For many
    # targets one such pass costs as much as QR.
    cdef const Table* table = &solver.table
    cdef bint qr_is_cheaper = (4 * real_rows(table) <= 5 * table.n and not table.polynomial
                               and table.targets > max(FEW_TARGETS, table.n // 2))
    if solver.options.method == CHOLESKY or (solver.options.method == AUTO and not qr_is_cheaper):
        status = _by_gram(solver)
        if status != ILL_CONDITIONED or solver.options.method == CHOLESKY:
            return status
        if table.polynomial and not table.prepared:
            status = _mend_polynomial(solver)
            if status != ILL_CONDITIONED:
                return status
    return _by_triangle(solver)


cdef Status _wide(Solver* solver) noexcept nogil:
    cdef Status status = _reduce(solver, ROWS)
    cdef Matrix rows = solver.reduction.matrix
    cdef const Table* table = &solver.table
    cdef bint scaled = table.basis.root_weight_scale != 1
    cdef Py_ssize_t j
    if status != OK or solver.kept == 0:
        return status
    if solver.options.method <= CHOLESKY and not solver.options.needs_root:
        # The rows' Gram matrix needs the columns in the caller's units.
        for j in range(table.predictors):
            scaled |= table.basis.scale[j] != 1
        status = ILL_CONDITIONED if scaled else solve_by_row_gram(solver, rows)
        if status != ILL_CONDITIONED or solver.options.method == CHOLESKY:
            return status
    if table.ridge > 0:
        return solve_wide_ridge(solver, rows)

    scale_columns(&solver.factor, part(rows, 0, 0, rows.rows, table.n))
    solver.factor.trace = INFINITY
    status = sort_rows(solver, rows)
    if status == OK:
        status = settle_rank(solver, rows)
    if status == OK and solver.rank < rows.rows and AUTO < solver.options.method < SVD:
        return DEFICIENT
    if status != OK:
        return status
    solver.z_low = view(take(&solver.job.arena, table.n * table.targets), table.n, table.targets,
                        table.n)
    return NO_MEMORY if solver.job.arena.failed else polish(solver, TRUNCATED)


cdef Status _start(Solver* solver, bint by_rows) noexcept nogil:
    cdef Py_ssize_t n = solver.table.n, k = solver.table.targets
    # Wide problems are seldom refined. Until one is, its targets share a low part of zeros.
    cdef Py_ssize_t lows = min(k, 1) if by_rows else k
    cdef double* memory = take_zeros(&solver.job.arena, n * (k + lows) + 3 * k)
    if solver.job.arena.failed:
        return NO_MEMORY
    solver.z = view(memory, n, k, n)
    solver.z_low = view(memory + n * k, n, k, n)
    if lows < k:
        solver.z_low.ld = 0  # `_wide` replaces it before anything writes to it
    solver.rss = memory + n * (k + lows)
    solver.tss = solver.rss + k
    solver.size = solver.tss + k
    solver.rescaled = False
    solver.refinable = True
    solver.full_rank, solver.offsets = solver.options.full_rank, NULL
    solver.rank = n
    return OK if solver.table.prepared else start_basis(&solver.table, solver.job)


cdef Status _start_afresh(Solver* solver) noexcept nogil:
    cdef Table* table = &solver.table
    cdef Status status = _start(solver, is_wide(table))
    if status == OK and (table.intercept or table.polynomial) and not table.prepared:
        status = anchor_on_sample(table, solver.job)
    return new_factor(&solver.factor, table.n, &solver.job.arena) if status == OK else status


cdef Status triangulate(Solver* solver, bint stiff) noexcept nogil:
    """Only reduce the rows to [R Q'b], in a sound basis; if they are `stiff`, by rotations.

    Otherwise, fewer rows than columns have only an intercept eliminated, and no `tails`.
    """
    cdef Status status = _start_afresh(solver)
    if status == OK and is_wide(&solver.table) and not stiff:
        solver.reduction.tails = NULL
        return _reduce(solver, ROWS)
    if status == OK:
        status = new_reduction(&solver.table, &solver.reduction, solver.job)
    return _reduce(solver, ROTATIONS if stiff else REFLECTIONS) if status == OK else status


cdef Status solve(Solver* solver) noexcept nogil:
    """Solve the solver's table under its options. With no rows the solution is 0 and the rank 0."""
    cdef Status status = _start_afresh(solver)
    if status != OK:
        return status
    status = _wide(solver) if is_wide(&solver.table) else _tall(solver)
    if status == OK and solver.kept == 0:
        solver.rank = 0
        solver.refinable = False
        solver.factor.cond = NAN
        solver.factor.method = solver.options.method if solver.options.method != AUTO else SVD
    return status


cdef Status solve_again(Solver* solver, const Solver* factored) noexcept nogil:
    """Solve for new targets, with the factor from a solve of the same plain design.

    This is seminormal equations, refined. ILL_CONDITIONED asks for a fresh solve.
    """
    cdef Table* table = &solver.table
    # Below full rank, refinement is confined to the range of P, whose own error is then squared.
    cdef double limit = STIFF_INFLATION if factored.factor.triangular else 1 / ROUNDING
    if not (factored.refinable and factored.factor.trace < limit):
        return ILL_CONDITIONED
    cdef Status status = _start(solver, False)
    if status == OK:
        status = new_reduction(table, &solver.reduction, solver.job)
    if status != OK:
        return status
    memcpy(table.basis.scale, factored.table.basis.scale, table.predictors * sizeof(double))
    table.basis.root_weight_scale = factored.table.basis.root_weight_scale
    table.basis.identity = factored.table.basis.identity
    solver.factor = factored.factor
    solver.rank = factored.rank
    status = _reduce(solver, SUMS_OF_TARGETS)
    solver.rescaled |= factored.rescaled
    return _solve_normal_equations(solver) if status == OK else status


cdef Status write_targets(const Solver* solver, Py_ssize_t first, Py_ssize_t count, double* x,
                          Py_ssize_t coefficient_stride, Py_ssize_t target_stride,
                          double* rss) noexcept nogil:
    """The coefficients and the residual sums of some targets, in the caller's units."""
    cdef const Table* table = &solver.table
    cdef Py_ssize_t t
    cdef double unit
    for t in range(first, first + count):
        if not to_coefficients(table, t, at(solver.z, 0, t), at(solver.z_low, 0, t),
                               x + (t - first) * target_stride, coefficient_stride):
            return OVERFLOW
        unit = table.basis.scale[table.predictors + t] * table.basis.root_weight_scale
        rss[t - first] = solver.rss[t] / unit / unit
    return OK


cdef Status write_solution(const Solver* solver, double* x, Py_ssize_t coefficient_stride,
                           Py_ssize_t target_stride, double* rss) noexcept nogil:
    return write_targets(solver, 0, solver.table.targets, x, coefficient_stride, target_stride, rss)


cdef void working_root(const Solver* solver, Matrix out) noexcept nogil:
    """The root of the inverse Gram matrix in the working basis, n x rank, written in full."""
    cdef Py_ssize_t i, j
    for j in range(solver.rank):
        for i in range(solver.table.n):
            at(out, i, j)[0] = (0 if solver.factor.triangular and i > j else
                                at(solver.factor.root, i, j)[0] * solver.factor.inverse_length[i])


cdef Py_ssize_t solve_workspace(Py_ssize_t m, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """A generous bound on the doubles that one worker takes for a plain problem, on any rung."""
    cdef Py_ssize_t width = n + k + 16, states = 0, tiles = m // 2048
    while tiles:  # the levels of the pairwise tree
        states, tiles = states + 2, tiles // 2
    return ((min(m, n) + 16) * width * (24 + states)  # triangles, factors and LAPACK's work
            + 2 * (min(max(m, n), 512) + 64) * width  # a tile
            + min(m * width, max(1 << 20, m * n // 64)))  # the chunks' states
