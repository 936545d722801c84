"""The rank rule, and the solve at that rank.

Rank is the number of singular values above the tolerance, once the intercept is eliminated and the
columns are scaled to equal length. A column whose own rounding is coarser than the tolerance
(float32, or a large offset) is scaled shorter in proportion, so that one threshold serves all.

Pivoted QR costs a quarter of the SVD, and bounds the singular values on both sides of a gap. The
SVD decides where those bounds leave the rank in doubt.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, hypot, sqrt

from fastlsq._native.dense.factor cimport Factor, estimate_squared_norm, expand, measure_root
from fastlsq._native.dense.precision cimport coarsest_precision, column_precision, uncentred_noise
from fastlsq._native.dense.shortest cimport Truncation, shortest_polynomial, shortest_root
from fastlsq._native.runtime.arena cimport Arena, rewind, take, take_zeros
from fastlsq._native.runtime.kernels.rounding cimport (
    NULL_MARGIN, column_noise, differ_by_rounding, null_of_constant, rank_tolerance,
)
from fastlsq._native.runtime.kernels.small cimport ROUNDING, dot, unscaled_condition
from fastlsq._native.runtime.kernels.table cimport Table
from fastlsq._native.runtime.lapack cimport at, copy, multiply, part, pivoted_qr, svd, view
from fastlsq._native.runtime.status cimport DEFICIENT, NO_MEMORY, OK, QR, SVD


cdef bint certainly_full_rank(const Solver* solver) noexcept nogil:
    """Whether the factor's bound on the smallest singular value spares us the SVD."""
    cdef const Factor* factor = &solver.factor
    cdef const Table* table = &solver.table
    cdef Py_ssize_t j, n = table.n
    if factor.trace == INFINITY or solver.full_rank:
        return factor.trace < INFINITY
    cdef double noise = solver.options.rcond
    if noise >= 0:
        for j in range(n):
            factor.scratch[j] = factor.inverse_length[j] * table.basis.scale[j]
        return unscaled_condition(factor.variance, factor.scratch, n) * noise * noise < 1
    noise = uncentred_noise(table)
    cdef double offset, doubt = factor.trace * noise * noise
    if table.polynomial and table.basis.distinct:
        return doubt < 1 and (table.basis.distinct == n or table.ridge > 0)
    if table.polynomial:  # its range may be only rounding
        return doubt < 1 and (n == 1 or not differ_by_rounding(
            table.basis.shift[0], table.basis.shift[0] + 1 / table.basis.stretch))
    if table.intercept:
        noise = 2 * coarsest_precision(table) / factor.inverse_length[0]
        for j in range(1, n):
            offset = table.basis.shift[j - 1] * factor.inverse_length[j] * noise
            doubt += factor.variance[j] * offset * offset
    return doubt < 1


cdef inline double _centred_length(const Solver* solver, Matrix reduced,
                                   Py_ssize_t slope) noexcept nogil:
    cdef Py_ssize_t first = solver.table.intercept
    cdef const double* column = at(reduced, first, first + slope)
    return sqrt(dot(column, column, reduced.rows - first))


cdef inline double _mean(const Solver* solver, Matrix reduced, Py_ssize_t slope) noexcept nogil:
    """A scaled column's part along the intercept, before any shift."""
    cdef const double* inverse_length = solver.factor.inverse_length
    if not solver.table.intercept:
        return 0
    return at(reduced, 0, 1 + slope)[0] + (reduced.data[0] * solver.table.basis.shift[slope]
                                           * inverse_length[slope + 1] / inverse_length[0])


cdef double column_offset(const Solver* solver, Matrix reduced, Py_ssize_t slope) noexcept nogil:
    return hypot(1, _mean(solver, reduced, slope) / _centred_length(solver, reduced, slope))


cdef void _judge_columns(const Solver* solver, Matrix reduced, Truncation* cut) noexcept nogil:
    """Copy each slope's column at the length at which rank is judged. A constant one is zero."""
    cdef const Table* table = &solver.table
    cdef const double* inverse_length = solver.factor.inverse_length
    cdef Py_ssize_t i, j, first = table.intercept
    cdef double length, offset, noise, shortest = INFINITY
    for j in range(cut.block.columns):
        length = _centred_length(solver, reduced, j)
        cut.factors[j], cut.constant[j] = 1, length == 0
        cut.means[j] = 0  # the intercept absorbs a constant column, and stays identified
        if table.polynomial:  # its columns are not shifted, so a centred part may be only rounding
            cut.constant[j] = table.ridge == 0 and 0 < table.basis.distinct <= first + j
        elif length > 0:
            offset = (column_offset(solver, reduced, j) if solver.offsets == NULL
                      else solver.offsets[j])
            noise = max(column_noise(column_precision(table, j, offset), offset), table.rounding)
            cut.constant[j] = noise == INFINITY
            if not cut.constant[j]:
                cut.factors[j] /= length * max(noise / rank_tolerance(table.n), 1)
                cut.means[j] = _mean(solver, reduced, j) * cut.factors[j]
            if solver.options.rcond >= 0:
                shortest = min(shortest, inverse_length[j] * table.basis.scale[j])
    for j in range(cut.block.columns):
        if shortest < INFINITY:  # NumPy's rule looks at the columns as they were given
            cut.factors[j] = min(shortest / (inverse_length[j] * table.basis.scale[j]), 1)
        for i in range(cut.block.rows):
            at(cut.block, i, j)[0] = (0 if cut.constant[j]
                                      else at(reduced, first + i, first + j)[0] * cut.factors[j])


cdef Status _start(Solver* solver, Matrix reduced, Truncation* cut) noexcept nogil:
    cdef Arena* arena = &solver.job.arena
    cdef Py_ssize_t first = solver.table.intercept, n = solver.table.n, k = solver.table.targets
    cdef Py_ssize_t rows = reduced.rows - first, slopes = n - first
    cut.block = view(take(arena, rows * slopes), rows, slopes, rows)
    cdef Matrix right = view(take(arena, reduced.rows * k), reduced.rows, k, reduced.rows)
    cut.order = <Py_ssize_t*>take(arena, slopes)
    cut.factors, cut.means = take(arena, slopes), take(arena, slopes)
    cut.constant = take(arena, slopes)
    if arena.failed:
        return NO_MEMORY
    copy(part(reduced, 0, n, reduced.rows, k), right)
    cut.right = part(right, first, 0, rows, k)
    _judge_columns(solver, reduced, cut)
    cut.cutoff, cut.dropped, cut.perturbation = rank_tolerance(n), 0, 0
    return OK


cdef bint _keeps_triangle(Solver* solver, Py_ssize_t rank) noexcept nogil:
    """Set the rank from that of the slopes, and say whether the triangular factor will do."""
    if solver.table.ridge == 0:
        rank = min(rank, <Py_ssize_t>solver.kept - solver.table.intercept)
    solver.rank = solver.table.intercept + rank
    return (solver.rank == solver.table.n and solver.options.method != SVD
            and solver.factor.trace < INFINITY)


cdef Status _make_room(Solver* solver, Truncation* cut) noexcept nogil:
    """For the root at the solver's rank, and for what a deficient solve reports."""
    cdef Arena* arena = &solver.job.arena
    cdef Py_ssize_t n = solver.table.n, first = solver.table.intercept
    cut.whole = view(take_zeros(arena, n * solver.rank), n, solver.rank, n)
    cut.identified, cut.null = take_zeros(arena, n), take_zeros(arena, n)
    if arena.failed:
        return NO_MEMORY
    cut.root = part(cut.whole, first, first, n - first, solver.rank - first)
    cut.block.rows = cut.right.rows = solver.rank - first
    return OK


cdef void _finish_null(const Solver* solver, Matrix reduced, Truncation* cut) noexcept nogil:
    """Take it from the judged columns to the working basis."""
    cdef const Table* table = &solver.table
    cdef const double* inverse_length = solver.factor.inverse_length
    cdef Py_ssize_t j, first = table.intercept
    cdef double* slopes = cut.null + first
    cdef double unit = NULL_MARGIN * cut.cutoff * sqrt(dot(slopes, slopes, cut.root.rows)) + 1e-300
    for j in range(cut.root.rows):
        if cut.constant[j] and table.polynomial:  # all of it is rounding
            slopes[j] = null_of_constant(j, (_centred_length(solver, reduced, j) > 0)
                                         / (DBL_EPSILON * inverse_length[first + j]))
            continue
        if cut.constant[j]:
            slopes[j] = null_of_constant(j, first * table.basis.shift[j] / inverse_length[0])
            continue
        slopes[j] *= cut.factors[j] / unit
        if first:
            cut.null[0] -= at(reduced, 0, 1 + j)[0] * slopes[j] / reduced.data[0]
        slopes[j] *= inverse_length[first + j]
    if first:
        cut.null[0] *= inverse_length[0]


cdef void _finish(Solver* solver, Matrix reduced, Truncation* cut) noexcept nogil:
    """From the slopes' root, leave the factor and the scaled solution in the solver."""
    cdef Factor* factor = &solver.factor
    cdef Py_ssize_t i, j, first = solver.table.intercept, n = solver.table.n
    factor.root = cut.whole
    for j in range(cut.root.columns):
        for i in range(cut.root.rows):
            at(cut.root, i, j)[0] *= cut.factors[i]
            if first:
                at(factor.root, 0, 1 + j)[0] -= (at(reduced, 0, 1 + i)[0] * at(cut.root, i, j)[0]
                                                 / reduced.data[0])
    if first:
        factor.root.data[0] = 1 / reduced.data[0]
    if solver.rank < n:
        _finish_null(solver, reduced, cut)
        factor.identified, factor.null = cut.identified, cut.null
    factor.triangular = False
    measure_root(factor)
    factor.cond = sqrt(factor.inflation * estimate_squared_norm(
        part(reduced, 0, 0, reduced.rows, n), False, factor.scratch))
    factor.contraction = max(ROUNDING * max(sqrt(factor.trace), factor.cond) * 10,
                             cut.perturbation)
    if solver.rank < min(reduced.rows, n):
        factor.cond = INFINITY
    expand(factor, part(cut.right, -first, 0, solver.rank, cut.right.columns), solver.z)


cdef Py_ssize_t _drop_rows(Truncation* cut) noexcept nogil:
    """How many rows of the pivoted R are left without a last part of norm below the cutoff."""
    cdef Matrix r = cut.block
    cdef Py_ssize_t j, rows = min(r.rows, r.columns)
    cdef double square = 0
    while rows > 0:
        for j in range(rows - 1, r.columns):
            square += at(r, rows - 1, j)[0] * at(r, rows - 1, j)[0]
        if square > cut.cutoff * cut.cutoff:
            break
        rows, cut.dropped = rows - 1, sqrt(square)
    return rows


cdef Status _by_pivoted_qr(Solver* solver, Matrix reduced) noexcept nogil:
    """DEFICIENT says that the rank is in doubt."""
    cdef Truncation cut
    cdef Status status = _start(solver, reduced, &cut)
    if status == OK:
        status = pivoted_qr(cut.block, cut.right, cut.order, &solver.job.arena)
    if status != OK:
        return status
    if _keeps_triangle(solver, _drop_rows(&cut)):
        return DEFICIENT
    status = _make_room(solver, &cut)
    if status == OK:
        status = shortest_root(solver, &cut)
    if status != OK:
        return status
    if not cut.amplification * cut.cutoff * sqrt(<double>solver.table.n) < 1:
        return DEFICIENT
    solver.factor.method = QR
    _finish(solver, reduced, &cut)
    return OK


cdef Status _by_svd(Solver* solver, Matrix reduced) noexcept nogil:
    cdef Arena* arena = &solver.job.arena
    cdef const Table* table = &solver.table
    cdef Truncation cut
    cdef Status status = _start(solver, reduced, &cut)
    cdef Py_ssize_t i, j, rows = cut.block.rows, slopes = cut.block.columns
    cdef Py_ssize_t rank = min(rows, slopes)
    cdef Matrix u = view(take(arena, rows * rank), rows, rank, rows)
    cdef Matrix vt = view(take(arena, rank * slopes), rank, slopes, rank)
    cdef Matrix columns = view(take(arena, rows * slopes), rows, slopes, rows)
    cdef double* values = take(arena, rank)
    if arena.failed:
        return NO_MEMORY
    copy(cut.block, columns)
    if rank > 0:
        status = svd(cut.block, values, u, vt, arena)
        if status != OK:
            return status
        cut.cutoff = (solver.options.rcond * values[0] if solver.options.rcond >= 0
                      else cut.cutoff * max(values[0], 1))
    while rank > 0 and not values[rank - 1] > max(cut.cutoff, 1e-150):
        rank -= 1
        cut.dropped = values[rank]
    if _keeps_triangle(solver, rank):
        return OK
    status = _make_room(solver, &cut)
    if status != OK:
        return status
    rank = cut.root.columns
    multiply(1, part(u, 0, 0, rows, rank), b"T",
             part(reduced, table.intercept, table.n, rows, table.targets), b"N", 0, cut.right)
    if rank == slopes or solver.options.rcond >= 0 or table.polynomial:
        for j in range(rank):
            for i in range(slopes):
                at(cut.root, i, j)[0] = at(vt, j, i)[0] / values[j]
        if table.polynomial and rank < slopes:
            status = shortest_polynomial(solver, part(vt, rank, 0, slopes - rank, slopes), &cut)
    else:
        # U' times the columns, since S V' would lose the short ones' digits.
        multiply(1, part(u, 0, 0, rows, rank), b"T", columns, b"N", 0, cut.block)
        status = pivoted_qr(cut.block, cut.right, cut.order, arena)
        if status == OK:
            status = shortest_root(solver, &cut)
    if status == OK:
        solver.factor.method = SVD
        _finish(solver, reduced, &cut)
    return status


cdef Status settle_rank(Solver* solver, Matrix reduced) noexcept nogil:
    """Solve [R C], with R scaled and its first column eliminated if that is an intercept.

    Leaves the rank, the factor and the scaled solution in the solver. If R proves to have full
    rank and its triangular factor will do, only the rank is set.
    """
    cdef Arena mark = solver.job.arena
    cdef Status status
    if (solver.options.method != SVD and solver.options.rcond < 0 and not solver.table.polynomial
            and solver.table.n > solver.table.intercept):
        status = _by_pivoted_qr(solver, reduced)
        if status != DEFICIENT:
            return status
        rewind(&solver.job.arena, mark)
    return _by_svd(solver, reduced)
