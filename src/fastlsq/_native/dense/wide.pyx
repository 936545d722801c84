"""Fewer rows than columns. The rows are their own reduction, and nothing n x n is formed."""

from libc.math cimport INFINITY, fabs, sqrt

from fastlsq._native.dense.echelon cimport Echelon, minimum_norm, to_echelon
from fastlsq._native.dense.factor cimport (
    Factor, expand, factor_gram, new_factor, project, scale_columns,
)
from fastlsq._native.dense.kernels.tiles cimport load_tile
from fastlsq._native.dense.precision cimport coarsest_precision, uncentred_noise
from fastlsq._native.dense.reduce cimport count_rows
from fastlsq._native.runtime.arena cimport Arena, rewind, take, take_zeros
from fastlsq._native.runtime.kernels.small cimport (
    HARMLESS_INFLATION, PROMISED_ERROR, REFINABLE_INFLATION, ROUNDING, dot, row_squares,
    unscaled_condition,
)
from fastlsq._native.runtime.kernels.table cimport (
    BLOCK, WEIGHTED, Table, Tile, count_halves, place_tile, tile_ld, tile_size,
)
from fastlsq._native.runtime.lapack cimport (
    at, copy, eliminate_first_column, fits, gram_of_rows, multiply, part, pivoted_qr, view,
)
from fastlsq._native.runtime.status cimport CHOLESKY, ILL_CONDITIONED, NO_MEMORY, OK, QR, TOO_LARGE

cdef double HARMLESS_SPREAD = 16  # of the rows' lengths


cdef Status load_wide(Solver* solver, Matrix* rows) noexcept nogil:
    """The kept rows of [A b] in the working basis, with an intercept's column eliminated."""
    cdef const Table* table = &solver.table
    cdef Arena* arena = &solver.job.arena
    cdef Py_ssize_t half, i, j, width = table.n + table.targets
    cdef Py_ssize_t halves = count_halves(table)
    if not fits(width + halves * table.rows):
        return TOO_LARGE
    cdef double* memory = take(arena, tile_size(table, WEIGHTED, table.rows))
    cdef double* work = take(arena, width)
    if arena.failed:
        return NO_MEMORY
    cdef Tile tile = place_tile(table, table.rows, memory)
    rows[0] = view(tile.data, 0, width, tile.ld)
    if halves == 2:
        rows[0] = view(take(arena, 2 * table.rows * width), 0, width, 2 * table.rows)
        if arena.failed:
            return NO_MEMORY
    solver.kept = solver.log_weights = 0
    for half in range(halves):
        load_tile(table, WEIGHTED, half, 0, table.rows, &tile)
        count_rows(table, &tile, &solver.kept, &solver.log_weights)
        for i in range(table.rows):
            # A row of no weight stays if it holds NaN, for the caller to find.
            if tile.weighted and tile.roots[i] == 0:
                for j in range(width):
                    work[j] = tile.data[j * tile.ld + i]
                if dot(work, work, width) == 0:
                    continue
            if halves == 2 or rows.rows < i:
                copy(view(tile.data + i, 1, width, tile.ld), part(rows[0], rows.rows, 0, 1, width))
            rows.rows += 1
    if table.intercept and rows.rows > 0:
        eliminate_first_column(rows[0], work)
    return OK


cdef Status sort_rows(Solver* solver, Matrix rows) noexcept nogil:
    """Put the long rows first, so that pivoted QR keeps what the short ones say."""
    cdef Py_ssize_t i, j, longest, first = solver.table.intercept
    cdef double* squares = take(&solver.job.arena, rows.rows)
    if solver.job.arena.failed:
        return NO_MEMORY
    row_squares(rows.data, rows.rows, solver.table.n, rows.ld, False, squares)
    for i in range(first, rows.rows):
        longest = i
        for j in range(i, rows.rows):
            if squares[j] > 16 * squares[longest]:  # an order this rough moves few rows
                longest = j
        squares[longest] = squares[i]
        if longest != i:
            for j in range(rows.columns):
                at(rows, i, j)[0], at(rows, longest, j)[0] = (at(rows, longest, j)[0],
                                                              at(rows, i, j)[0])
    return OK


cdef void _complete(Solver* solver, Matrix rows, Matrix residuals) noexcept nogil:
    """Given the slopes, add the intercept and the residual sums."""
    cdef Py_ssize_t j, t, n = solver.table.n
    cdef double intercept
    for t in range(solver.z.columns):
        solver.rss[t] = dot(at(residuals, 0, t), at(residuals, 0, t), residuals.rows)
        if solver.table.intercept:
            intercept = at(rows, 0, n + t)[0]
            for j in range(1, n):
                intercept -= at(rows, 0, j)[0] * at(solver.z, j, t)[0]
            at(solver.z, 0, t)[0] = intercept / rows.data[0]
    solver.rank = n if solver.table.ridge > 0 else rows.rows
    solver.refinable = False


cdef double _spread(const double* sizes, Py_ssize_t count) noexcept nogil:
    """The largest over the smallest."""
    cdef Py_ssize_t i
    cdef double low = INFINITY, high = 0
    for i in range(count):
        low, high = min(low, sizes[i]), max(high, sizes[i])
    return high / low


cdef Status solve_by_row_gram(Solver* solver, Matrix rows) noexcept nogil:
    """x = S' inverse(S S' + ridge) b, refined; ILL_CONDITIONED where that may not be accurate."""
    cdef const Table* table = &solver.table
    cdef Arena* arena = &solver.job.arena
    cdef Arena mark = arena[0]
    cdef Py_ssize_t i, t, first = table.intercept, m = rows.rows - first, k = table.targets
    cdef Matrix s = part(rows, first, first, m, table.n - first)
    cdef Matrix slopes = part(solver.z, first, 0, s.columns, k)
    cdef Matrix gram = view(take_zeros(arena, tile_ld(m) * (m + BLOCK)), m, m, tile_ld(m))
    cdef Matrix dual = view(take_zeros(arena, m * k), m, k, m)
    cdef Matrix step = view(take(arena, m * k), m, k, m)
    cdef Factor factor
    if new_factor(&factor, m, arena) != OK:
        return NO_MEMORY
    gram_of_rows(s, gram)
    cdef double left = 1, noise = uncentred_noise(table)
    for i in range(m):
        at(gram, i, i)[0] += table.ridge
    if factor_gram(&factor, gram, arena) != OK:
        return NO_MEMORY
    if solver.options.rcond >= 0:
        noise = solver.options.rcond
    elif table.intercept and m > 0:  # the offsets' rounding, as a share of the centred rows' norm
        noise += 2 * coarsest_precision(table) * fabs(rows.data[0]) * factor.inverse_length[0] * (
            sqrt(dot(table.basis.shift, table.basis.shift, table.predictors)))
    # Refinement leaves an error of ROUNDING times the condition number of the unscaled columns.
    # Scaling them cannot raise it past this bound, so the rank rule is met.
    if not (factor.trace <= REFINABLE_INFLATION
            and unscaled_condition(factor.variance, factor.inverse_length, m) * noise * noise < 1
            and (ROUNDING * sqrt(factor.inflation) <= PROMISED_ERROR
                 or solver.options.method == CHOLESKY)):
        rewind(arena, mark)
        return ILL_CONDITIONED

    # The first step is accurate only in norm, and a far longer row than the rest magnifies that.
    cdef double spread = _spread(factor.inverse_length, m)
    cdef bint settled = factor.inflation <= HARMLESS_INFLATION and spread <= HARMLESS_SPREAD
    while left * max(spread / HARMLESS_SPREAD, 1) > ROUNDING * sqrt(
            HARMLESS_INFLATION * factor.trace * m):
        copy(part(rows, first, table.n, m, k), step)
        if left < 1:
            multiply(-1, s, b"N", slopes, b"N", 1, step)
            for i in range(m * k):
                step.data[i] -= table.ridge * dual.data[i]
        project(&factor, step, step)
        expand(&factor, step, step)
        for t in range(k):
            for i in range(m):
                at(step, i, t)[0] *= factor.inverse_length[i]
                at(dual, i, t)[0] += at(step, i, t)[0]
        multiply(1, s, b"T", step, b"N", left < 1, slopes)
        left = 0 if settled else left * min(factor.contraction, 0.1)
    for i in range(m * k):
        dual.data[i] *= table.ridge  # the residuals
    _complete(solver, rows, dual)
    solver.factor.method = CHOLESKY
    solver.factor.cond = factor.cond
    solver.row_factor = factor
    return OK


cdef Status solve_wide_ridge(Solver* solver, Matrix rows) noexcept nogil:
    """Ridge is the shortest (x, r / sqrt(ridge)) with S x + r = b, a system of full row rank."""
    cdef const Table* table = &solver.table
    cdef Arena* arena = &solver.job.arena
    cdef Py_ssize_t i, t, first = table.intercept, m = rows.rows - first, k = table.targets
    cdef Py_ssize_t slopes = table.n - first, width = slopes + m
    cdef Matrix system = view(take_zeros(arena, m * width), m, width, m)
    cdef Matrix right = view(take(arena, m * k), m, k, m)
    cdef Matrix out = view(take(arena, width * k), width, k, width)
    cdef double* units = take(arena, width)
    cdef Py_ssize_t* order = <Py_ssize_t*>take(arena, width)
    cdef double* inverse_length = solver.factor.inverse_length
    cdef double root = sqrt(table.ridge) * table.basis.root_weight_scale, longest = 1
    cdef Echelon form
    if arena.failed:
        return NO_MEMORY
    copy(part(rows, first, first, m, slopes), system)
    copy(part(rows, first, table.n, m, k), right)
    scale_columns(&solver.factor, part(system, 0, 0, m, slopes))
    for i in range(slopes):
        units[i] = min(max(inverse_length[i] * table.basis.scale[i] * root, 1e-140), 1e140)
        longest = max(longest, 1 / units[i])
    for i in range(m):
        at(system, i, slopes + i)[0] = units[slopes + i] = 1
    cdef Status status = pivoted_qr(system, right, order, arena)
    if status == OK:
        status = to_echelon(system, order, right, 0, &form, NULL, arena)
    if status == OK:
        status = minimum_norm(&form, units, out, arena)
    if status != OK:
        return status
    for t in range(k):
        for i in range(slopes):
            at(solver.z, first + i, t)[0] = at(out, i, t)[0] * inverse_length[i]
    _complete(solver, rows, part(out, slopes, 0, m, k))
    solver.factor.method = QR
    solver.factor.cond = longest
    return OK
