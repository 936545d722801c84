"""The rank rule, and the solve at that rank.

Rank is the number of singular values above the tolerance, once the intercept is eliminated and the
columns are scaled to equal length. A column whose own rounding is coarser than the tolerance
(float32, or a large offset) is scaled shorter in proportion, so that one threshold serves all.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, hypot, pow, sqrt

from fastlsq._core.arena cimport Arena, rewind, take, take_zeros
from fastlsq._core.basis cimport column_noise, largest_noise, rank_tolerance
from fastlsq._core.echelon cimport Echelon, minimum_norm, to_echelon
from fastlsq._core.factor cimport Factor, estimate_squared_norm, expand, measure_root
from fastlsq._core.lapack cimport at, copy, multiply, part, pivoted_qr, qr_solve, svd, view
from fastlsq._core.status cimport DEFICIENT, NO_MEMORY, OK, QR, SVD
from fastlsq._kernels.small cimport ROUNDING, dot, unscaled_condition
from fastlsq._kernels.table cimport Table


cdef bint certainly_full_rank(const Solver* solver) noexcept nogil:
    """Whether the factor's bound on the smallest singular value spares us the SVD."""
    cdef const Factor* factor = &solver.factor
    cdef double noise = solver.options.rcond
    cdef Py_ssize_t j, n = solver.table.n
    if noise < 0 or factor.trace == INFINITY:
        noise = largest_noise(&solver.table)
        return factor.trace * noise * noise < 1
    for j in range(n):
        factor.scratch[j] = factor.inverse_length[j] * solver.table.basis.scale[j]
    return unscaled_condition(factor.variance, factor.scratch, n) * noise * noise < 1


cdef void caller_units(const Solver* solver, const double* factors, double* units) noexcept nogil:
    """Per slope, in proportion, the coefficient for which its scaled unknown is `factors`."""
    cdef const Table* table = &solver.table
    cdef const double* inverse_length = solver.factor.inverse_length + table.intercept
    cdef double top = 0
    cdef Py_ssize_t j, slopes = table.n - table.intercept
    for j in range(slopes):
        units[j] = sqrt(factors[j] * inverse_length[j]) * sqrt(table.basis.scale[j])
        top = max(top, units[j])
    for j in range(slopes):
        units[j] = 1e140 * max((units[j] / top) * (units[j] / top), 1e-280)


cdef void _rank_scales(const Solver* solver, Matrix reduced, double* factors,
                       double* means) noexcept nogil:
    """The factor that takes each slope's column to the length at which rank is judged.

    `means` gets the columns' parts along the intercept before any shift, at that length.
    """
    cdef const Table* table = &solver.table
    cdef const double* inverse_length = solver.factor.inverse_length
    cdef Py_ssize_t j, first = table.intercept, slopes = table.n - first
    cdef double* column
    cdef double length, mean = 0, shortest = INFINITY
    for j in range(slopes):
        column = at(reduced, first, first + j)
        length = sqrt(dot(column, column, reduced.rows - first))
        if first and not table.polynomial:
            mean = at(reduced, 0, 1 + j)[0] + (reduced.data[0] * table.basis.shift[j]
                                               * inverse_length[j + 1] / inverse_length[0])
        factors[j] = 1
        means[j] = 0  # the intercept absorbs a constant column, and stays identified
        # Chebyshev columns are not shifted, so the centred part of one may be only rounding.
        if length > 0 and not table.polynomial:
            factors[j] /= length * max(column_noise(table, j, hypot(length, mean) / length)
                                       / rank_tolerance(table.n), 1)
            means[j] = mean * factors[j]
            if solver.options.rcond >= 0:
                shortest = min(shortest, inverse_length[j] * table.basis.scale[j])
    if shortest < INFINITY:  # NumPy's rule looks at the columns as they were given
        for j in range(slopes):
            factors[j] = min(shortest / (inverse_length[j] * table.basis.scale[j]), 1)


cdef void _mark_identified(const Solver* solver, const Echelon* form, const double* factors,
                           const double* means, double* identified) noexcept nogil:
    """A coefficient is identified if no direction of the null space moves it."""
    cdef Matrix links = form.links
    cdef Py_ssize_t i, j, free, first = solver.table.intercept
    cdef double drift, size, threshold = sqrt(largest_noise(&solver.table))
    for j in range(solver.table.n):
        identified[j] = True
    for j in range(links.columns):
        free = form.order[links.rows + j]
        identified[first + free] = False
        drift = means[free]
        size = fabs(drift) + factors[free]
        for i in range(links.rows):
            if at(links, i, j)[0] != 0:
                identified[first + form.order[i]] = False
                drift -= at(links, i, j)[0] * means[form.order[i]]
                size += fabs(at(links, i, j)[0] * means[form.order[i]])
        if first and fabs(drift) > threshold * threshold * size:
            identified[0] = False


cdef Status _shortest_root(Solver* solver, Matrix system, Py_ssize_t* order, const double* factors,
                           const double* means, double noise, Matrix root,
                           Echelon* form) noexcept nogil:
    """The right inverse of a pivoted R whose coefficients are shortest in the caller's units."""
    cdef Arena* arena = &solver.job.arena
    cdef Py_ssize_t i, rank = system.rows
    cdef Matrix identity = view(take_zeros(arena, rank * rank), rank, rank, rank)
    cdef double* units = take(arena, system.columns)
    if arena.failed:
        return NO_MEMORY
    for i in range(rank):
        at(identity, i, i)[0] = 1
    if solver.options.exact_columns:
        noise = min(noise, DBL_EPSILON / 16)  # `to_echelon` then zeroes links of two roundings
    cdef Status status = to_echelon(system, order, identity, noise, form, arena)
    if status != OK:
        return status
    _mark_identified(solver, form, factors, means, solver.factor.identified)
    caller_units(solver, factors, units)
    return minimum_norm(form, units, root, arena)


cdef Status _shortest_polynomial(Solver* solver, Matrix null, const double* factors,
                                 Matrix root) noexcept nogil:
    """Move the root along the null space (in rows) until the powers' coefficients are shortest.

    That map is too ill-conditioned to invert, but a move along the null space cannot harm the fit.
    """
    cdef const Table* table = &solver.table
    cdef Arena* arena = &solver.job.arena
    cdef Py_ssize_t i, j, first = table.intercept, slopes = root.rows
    cdef Matrix powers = view(take(arena, slopes * slopes), slopes, slopes, slopes)
    cdef Matrix moves = view(take(arena, slopes * null.rows), slopes, null.rows, slopes)
    cdef Matrix sizes = view(take(arena, slopes * root.columns), slopes, root.columns, slopes)
    cdef double probe = 0
    if arena.failed:
        return NO_MEMORY
    for j in range(slopes):
        for i in range(slopes):
            at(powers, i, j)[0] = (table.basis.powers[(j + first) * table.n + i + first]
                                   * pow(table.basis.scale[0], i) * factors[j]
                                   * solver.factor.inverse_length[j + first])
            probe += at(powers, i, j)[0] * 1e100 * 0
    if probe != 0:
        return OK
    multiply(1, powers, b"N", null, b"T", 0, moves)
    multiply(1, powers, b"N", root, b"N", 0, sizes)
    cdef Status status = qr_solve(moves, sizes, arena)
    if status == OK:
        multiply(-1, null, b"T", part(sizes, 0, 0, null.rows, root.columns), b"N", 1, root)
    return OK if status == DEFICIENT else status


cdef Py_ssize_t _rows_above(Matrix r, double cutoff) noexcept nogil:
    """How many rows of an upper trapezoid are left without a last part of norm below `cutoff`."""
    cdef Py_ssize_t j, rows = min(r.rows, r.columns)
    cdef double square = 0
    while rows > 0:
        for j in range(rows - 1, r.columns):
            square += at(r, rows - 1, j)[0] * at(r, rows - 1, j)[0]
        if square > cutoff * cutoff:
            break
        rows -= 1
    return rows


cdef Status _solve_at_rank(Solver* solver, Matrix reduced, bint by_svd) noexcept nogil:
    """Solve [R C], with R scaled and its first column eliminated if that is an intercept.

    Leaves the rank, the factor and the scaled solution in the solver. If R proves to have full
    rank and its triangular factor will do, only the rank is set.

    Pivoted QR costs a quarter of the SVD, and bounds the singular values on both sides of a gap.
    Without `by_svd`, DEFICIENT says that the bounds leave the rank in doubt.
    """
    cdef const Table* table = &solver.table
    cdef Factor* factor = &solver.factor
    cdef Arena* arena = &solver.job.arena
    cdef Py_ssize_t i, j, first = table.intercept, n = table.n, k = table.targets
    cdef Py_ssize_t rows = reduced.rows - first, slopes = n - first, rank = min(rows, slopes)
    cdef Matrix block = view(take(arena, rows * slopes), rows, slopes, rows)
    cdef Matrix right = view(take(arena, (rows + 1) * k) + first, rows, k, rows + 1)
    cdef Matrix u = view(take(arena, rows * rank * by_svd), rows, rank, rows)
    cdef Matrix vt = view(take(arena, rank * slopes * by_svd), rank, slopes, rank)
    cdef Py_ssize_t* order = <Py_ssize_t*>take(arena, slopes)
    cdef double* values = take(arena, rank)
    cdef double* factors = take(arena, 2 * slopes)
    cdef double* means = factors + slopes
    cdef double cutoff = rank_tolerance(n), longest = 0
    cdef Status status = OK
    if arena.failed:
        return NO_MEMORY
    _rank_scales(solver, reduced, factors, means)
    for j in range(slopes):
        for i in range(rows):
            at(block, i, j)[0] = at(reduced, first + i, first + j)[0] * factors[j]
        longest = max(longest, sqrt(dot(at(block, 0, j), at(block, 0, j), rows)))
    # Coarse columns are short. If their dependencies are exact all the same, only the
    # arithmetic's own rounding is noise.
    cdef double rounding = cutoff * min(longest, 1)
    cdef bint exact = True
    copy(part(reduced, 0, n, first if by_svd else reduced.rows, k), part(right, -first, 0, 0, 0))
    if not by_svd:
        status = pivoted_qr(block, right, order, arena)
        rank = _rows_above(block, cutoff)
        exact = rank >= _rows_above(block, rounding * sqrt(<double>n))  # a Frobenius norm
    elif rank > 0:
        status = svd(block, values, u, vt, arena)
        cutoff = (solver.options.rcond * values[0] if solver.options.rcond >= 0
                  else cutoff * max(values[0], 1))
        while status == OK and rank > 0 and not values[rank - 1] > max(cutoff, 1e-150):
            rank -= 1
            exact = values[rank] <= max(rounding, rank_tolerance(n) * values[0])
    if status != OK:
        return status
    if table.ridge == 0:
        rank = min(rank, <Py_ssize_t>solver.kept - first)
    solver.rank = first + rank
    if rank == slopes and solver.options.method != SVD and factor.trace < INFINITY:
        return OK if by_svd else DEFICIENT

    cdef Matrix whole = view(take_zeros(arena, n * solver.rank), n, solver.rank, n)
    factor.identified = take_zeros(arena, n) if rank < slopes else NULL
    if arena.failed:
        return NO_MEMORY
    cdef Matrix root = part(whole, first, first, slopes, rank)
    cdef Echelon form
    form.perturbation = 0
    right.rows = rank
    if by_svd:
        multiply(1, part(u, 0, 0, rows, rank), b"T", part(reduced, first, n, rows, k), b"N", 0,
                 right)
    if by_svd and (rank == slopes or solver.options.rcond >= 0 or table.polynomial):
        for j in range(rank):
            for i in range(slopes):
                at(root, i, j)[0] = at(vt, j, i)[0] / values[j]
        if table.polynomial and 0 < rank < slopes:
            status = _shortest_polynomial(solver, part(vt, rank, 0, slopes - rank, slopes),
                                          factors, root)
    else:
        block.rows = rank
        if by_svd:
            for j in range(slopes):
                for i in range(rank):
                    at(block, i, j)[0] = at(vt, i, j)[0] * values[i]
            status = pivoted_qr(block, right, order, arena)
        if status == OK:
            status = _shortest_root(solver, block, order, factors, means,
                                    rounding if exact else rank_tolerance(n), root, &form)
        if status == OK and not (by_svd or form.amplification * cutoff * sqrt(<double>n) < 1):
            status = DEFICIENT
    if status != OK:
        return status

    factor.root = whole
    for j in range(rank):
        for i in range(slopes):
            at(root, i, j)[0] *= factors[i]
            if first:
                at(factor.root, 0, 1 + j)[0] -= (at(reduced, 0, 1 + i)[0] * at(root, i, j)[0]
                                                 / reduced.data[0])
    if first:
        factor.root.data[0] = 1 / reduced.data[0]
    factor.triangular = False
    factor.method = SVD if by_svd else QR
    measure_root(factor)
    factor.cond = sqrt(factor.inflation * estimate_squared_norm(
        part(reduced, 0, 0, reduced.rows, n), False, factor.scratch))
    factor.contraction = max(ROUNDING * max(sqrt(factor.trace), factor.cond) * 10,
                             form.perturbation)
    if solver.rank < min(reduced.rows, n):
        factor.cond = INFINITY
    expand(factor, part(right, -first, 0, solver.rank, k), solver.z)
    return OK


cdef Status settle_rank(Solver* solver, Matrix reduced) noexcept nogil:
    """Find the rank and solve at it: by pivoted QR where that may do, and else by the SVD."""
    cdef Arena mark = solver.job.arena
    cdef Status status = DEFICIENT
    if (solver.options.method != SVD and solver.options.rcond < 0 and not solver.table.polynomial
            and solver.table.n > solver.table.intercept):
        status = _solve_at_rank(solver, reduced, False)
    if status != DEFICIENT:
        return status
    rewind(&solver.job.arena, mark)
    solver.factor.identified = NULL
    return _solve_at_rank(solver, reduced, True)
