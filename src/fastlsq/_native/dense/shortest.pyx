"""Of all the solutions of a deficient problem, the shortest that keeps the fit.

The null space is known only to rounding, and so is A x. A move that shortens x in the caller's
units may lengthen it enormously in scaled ones, and then ruins the fit. So the move is checked, and
where it does harm the solution is the one that is shortest on the scaled columns.
"""

from libc.math cimport fabs, pow, sqrt
from libc.string cimport memcpy

from fastlsq._native.dense.echelon cimport Echelon, minimum_norm, to_echelon
from fastlsq._native.dense.precision cimport coarsest_precision
from fastlsq._native.runtime.arena cimport Arena, take, take_zeros
from fastlsq._native.runtime.kernels.rounding cimport null_share, rank_tolerance
from fastlsq._native.runtime.kernels.small cimport dot
from fastlsq._native.runtime.kernels.table cimport Table
from fastlsq._native.runtime.lapack cimport at, copy, multiply, part, qr_solve, view
from fastlsq._native.runtime.status cimport DEFICIENT, NO_MEMORY, OK


cdef bint is_harmless(double noise, double before, double after) noexcept nogil:
    """Whether a solution may grow so, on scaled columns and for a b of length 1.

    It disturbs the fit by `noise` times its length. That must be invisible in the residual sum, or
    about what the problem's own condition costs.
    """
    return noise * after <= max(1e-9, min(100 * noise * before, 1e-2), 2 * noise * before)


cdef double _length(Matrix matrix) noexcept nogil:
    cdef Py_ssize_t j
    cdef double square = 0
    for j in range(matrix.columns):
        square += dot(at(matrix, 0, j), at(matrix, 0, j), matrix.rows)
    return sqrt(square)


cdef void _caller_units(const Solver* solver, const double* factors, double* units) noexcept nogil:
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


cdef void _mark_identified(const Solver* solver, const Echelon* form,
                           Truncation* cut) noexcept nogil:
    """A coefficient is identified if no direction of the null space moves it."""
    cdef Matrix links = form.links
    cdef Py_ssize_t i, j, free, first = solver.table.intercept
    cdef double drift, size, doubt = min(2 * sqrt(coarsest_precision(&solver.table)),
                                         32 * cut.cutoff * max(form.amplification, 1))
    for j in range(solver.table.n):
        cut.identified[j] = True
    for j in range(links.columns):
        free = form.order[links.rows + j]
        cut.identified[first + free] = False
        drift = cut.means[free]
        size = fabs(drift) + cut.factors[free]
        for i in range(links.rows):
            if at(links, i, j)[0] != 0:
                cut.identified[first + form.order[i]] = False
                drift -= at(links, i, j)[0] * cut.means[form.order[i]]
                size += fabs(at(links, i, j)[0] * cut.means[form.order[i]])
        if first and fabs(drift) > doubt * size:
            cut.identified[0] = False


cdef double _noise(const Solver* solver, const Truncation* cut) noexcept nogil:
    """Coarse columns are short. If they depend exactly all the same, only our rounding is noise."""
    cdef Py_ssize_t j, n = solver.table.n, rank = cut.block.rows
    cdef double longest = 0, tolerance = rank_tolerance(n)
    for j in range(rank, cut.block.columns):
        longest = max(longest, _length(part(cut.block, 0, j, rank, 1)))
    cdef double rounding = tolerance * min(longest, 1)
    return rounding if cut.dropped <= rounding * sqrt(<double>n) else tolerance


cdef Status _copy_form(const Echelon* form, Echelon* twin, Arena* arena) noexcept nogil:
    cdef Py_ssize_t rank = form.links.rows, others = form.links.columns
    twin.links = view(take(arena, rank * others), rank, others, rank)
    twin.images = view(take(arena, rank * rank), rank, rank, rank)
    twin.order = <Py_ssize_t*>take(arena, rank + others)
    if arena.failed:
        return NO_MEMORY
    copy(form.links, twin.links)
    copy(form.images, twin.images)
    memcpy(twin.order, form.order, (rank + others) * sizeof(Py_ssize_t))
    return OK


cdef Status shortest_root(const Solver* solver, Truncation* cut) noexcept nogil:
    """The right inverse of the pivoted R that gives the shortest coefficients."""
    cdef Arena* arena = &solver.job.arena
    cdef Py_ssize_t i, rank = cut.block.rows, slopes = cut.block.columns
    cdef Matrix identity = view(take_zeros(arena, rank * rank), rank, rank, rank)
    cdef double* units = take(arena, slopes)
    cdef double* null = cut.null + solver.table.intercept
    cdef Echelon form, twin
    if arena.failed:
        return NO_MEMORY
    for i in range(rank):
        at(identity, i, i)[0] = 1
    for i in range(slopes):
        null[i] = 0 if cut.constant[i] else null_share(i)
    cdef double noise = _noise(solver, cut)
    cdef Status status = to_echelon(cut.block, cut.order, identity, noise, &form, null, arena)
    if status == OK:
        status = _copy_form(&form, &twin, arena)
    if status != OK:
        return status
    cut.amplification, cut.perturbation = form.amplification, form.perturbation
    _mark_identified(solver, &form, cut)
    _caller_units(solver, cut.factors, units)
    status = minimum_norm(&twin, units, cut.root, arena)
    cdef double length = _length(cut.root)
    # Refinement mends the zeroed links, if the move has not made too much of them.
    if status == OK and (rank == 0 or (
            is_harmless(noise, form.amplification, length)
            and form.perturbation * length <= 0.1 * form.amplification)):
        cut.perturbation *= max(length / form.amplification, 1) if rank else 0
        return OK
    for i in range(slopes):
        units[i] = 1
    return minimum_norm(&form, units, cut.root, arena)


cdef Status shortest_polynomial(const Solver* solver, Matrix null, Truncation* cut) noexcept nogil:
    """Move the root along the null space (in rows) until the powers' coefficients are shortest.

    The map to the powers is too ill-conditioned to invert, so only the move goes through it.
    """
    cdef const Table* table = &solver.table
    cdef Arena* arena = &solver.job.arena
    cdef Matrix root = cut.root
    cdef Py_ssize_t i, j, first = table.intercept, slopes = root.rows
    cdef Matrix powers = view(take(arena, slopes * slopes), slopes, slopes, slopes)
    cdef Matrix moves = view(take(arena, slopes * null.rows), slopes, null.rows, slopes)
    cdef Matrix sizes = view(take(arena, slopes * root.columns), slopes, root.columns, slopes)
    cdef double probe = 0
    if arena.failed:
        return NO_MEMORY
    for j in range(slopes):
        for i in range(null.rows):
            cut.null[first + j] += null_share(i) * at(null, i, j)[0]
        for i in range(slopes):
            at(powers, i, j)[0] = (table.basis.powers[(j + first) * table.n + i + first]
                                   * pow(table.basis.scale[0], i) * cut.factors[j]
                                   * solver.factor.inverse_length[j + first])
            probe += at(powers, i, j)[0] * 1e100 * 0
    if probe != 0 or root.columns == 0:
        return OK
    multiply(1, powers, b"N", null, b"T", 0, moves)
    multiply(1, powers, b"N", root, b"N", 0, sizes)
    cdef Status status = qr_solve(moves, sizes, arena)
    sizes.rows = null.rows
    if status == OK and is_harmless(cut.cutoff, _length(root), _length(sizes)):
        multiply(-1, null, b"T", sizes, b"N", 1, root)
    return OK if status == DEFICIENT else status
