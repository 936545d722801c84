"""The solution of an underdetermined system that is shortest in the caller's units.

Rank is decided on scaled columns, but the norm is the caller's, and the two may differ by
hundreds of digits. An orthogonal basis of the null space would then let the rounding error of
one column swamp another that has no part in any dependency. The echelon form keeps such columns
exactly apart, and its zeros say which columns are involved.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, sqrt

from fastlsq._native.runtime.arena cimport take, take_zeros
from fastlsq._native.runtime.kernels.small cimport dot, row_squares
from fastlsq._native.runtime.lapack cimport (
    at, cholesky_upper, gram_of_rows, multiply, part, solve_upper, view,
)
from fastlsq._native.runtime.status cimport DEFICIENT, NO_MEMORY, OK

# The most that zeroing may disturb the system, which one refinement pass then mends.
cdef double HARMLESS_PERTURBATION = 1e-3


cdef Status to_echelon(Matrix system, Py_ssize_t* order, Matrix right, double noise, Echelon* form,
                       double* null, Arena* arena) noexcept nogil:
    """Reduce the R of a pivoted QR and `right` in place, zeroing links that `noise` could explain.

    The amplification is meaningful when `right` is the identity. Unless `null` is NULL it holds
    values for the free unknowns, and is completed to a null vector.
    """
    cdef Py_ssize_t i, j, rank = system.rows
    cdef Matrix basic = part(system, 0, 0, rank, rank)
    form.links = part(system, 0, rank, rank, system.columns - rank)
    form.images, form.order = right, order
    cdef double* reach = take(arena, 2 * rank)
    cdef double* length = reach + rank
    if arena.failed:
        return NO_MEMORY
    for i in range(rank):
        if not fabs(at(basic, i, i)[0]) > 1e-150:
            return DEFICIENT
        length[i] = sqrt(dot(at(basic, 0, i), at(basic, 0, i), i + 1))
    solve_upper(b"N", basic, form.links)
    solve_upper(b"N", basic, right)
    if null != NULL:
        for i in range(rank):
            null[order[i]] = 0
        for j in range(form.links.columns):
            for i in range(rank):
                null[order[i]] -= at(form.links, i, j)[0] * null[order[rank + j]]
    form.amplification = sqrt(row_squares(right.data, rank, right.columns, right.ld, False, reach))
    form.perturbation = 0
    for i in range(rank):
        reach[i] = 32 * noise * sqrt(reach[i])  # ample, as the perturbation is bounded too
        length[i] *= form.amplification

    cdef double link, column_size
    for j in range(form.links.columns):
        column_size = 1 + sqrt(dot(at(form.links, 0, j), at(form.links, 0, j), rank))
        for i in range(rank):
            link = fabs(at(form.links, i, j)[0])
            if link <= reach[i] * column_size and link * length[i] <= HARMLESS_PERTURBATION:
                at(form.links, i, j)[0] = 0
                form.perturbation = max(form.perturbation, link * length[i])
    return OK


cdef void _eliminate(Matrix matrix, Py_ssize_t row, const double* column) noexcept nogil:
    """One Gauss-Jordan step on the pivot column[row]. What cancels to rounding level is zero."""
    cdef Py_ssize_t i, j
    cdef double ratio, term, left
    for j in range(matrix.columns):
        ratio = at(matrix, row, j)[0] / column[row]
        if ratio == 0:
            continue
        for i in range(matrix.rows):
            term = column[i] * ratio
            left = at(matrix, i, j)[0] - term
            at(matrix, i, j)[0] = 0 if fabs(left) < 64 * DBL_EPSILON * fabs(term) else left
        at(matrix, row, j)[0] = ratio


cdef Py_ssize_t _largest(const double* values, Py_ssize_t count, Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t i, found = 0
    for i in range(count):
        if fabs(values[i * stride]) > fabs(values[found * stride]):
            found = i
    return found


cdef void _bound_links(Echelon* form, double* column) noexcept nogil:
    """Exchange unknowns until no link exceeds 2. Each step doubles a determinant, so it ends."""
    cdef Matrix links = form.links
    cdef Py_ssize_t i, j, row, other, rank = links.rows
    cdef bint exchanged = links.columns > 0
    while exchanged:
        exchanged = False
        for i in range(rank):
            row, j = i, _largest(at(links, i, 0), links.columns, links.ld)
            if not fabs(at(links, row, j)[0]) > 2:
                continue
            # Rook pivoting: a large link may be only the rounding of a larger one in its column.
            other = _largest(at(links, 0, j), rank, 1)
            while fabs(at(links, other, j)[0]) > fabs(at(links, row, j)[0]):
                row, j = other, _largest(at(links, other, 0), links.columns, links.ld)
                other = _largest(at(links, 0, j), rank, 1)
            for other in range(rank):
                column[other] = at(links, other, j)[0]
                at(links, other, j)[0] = other == row
            _eliminate(links, row, column)
            _eliminate(form.images, row, column)
            form.order[row], form.order[rank + j] = form.order[rank + j], form.order[row]
            exchanged = True


cdef bint _shorten(Matrix links, Matrix images, Matrix others, Matrix gram) noexcept nogil:
    """The shortest [images, others] that [I W] takes to the images y, by the smaller of two ways.

    others = inverse(I + W'W) W'y and images = y - W others; or images = inverse(I + W W') y and
    others = W' images. Both matrices are well conditioned.
    """
    cdef bint few_others = links.columns < links.rows
    cdef Py_ssize_t i
    if few_others:
        multiply(1, links, b"T", links, b"N", 0, gram)
        multiply(1, links, b"T", images, b"N", 0, others)
    else:
        gram_of_rows(links, gram)
    for i in range(gram.rows):
        at(gram, i, i)[0] += 1
    if not cholesky_upper(gram):
        return False
    solve_upper(b"T", gram, others if few_others else images)
    solve_upper(b"N", gram, others if few_others else images)
    if few_others:
        multiply(-1, links, b"N", others, b"N", 1, images)
    else:
        multiply(1, links, b"T", images, b"N", 0, others)
    return True


cdef Status minimum_norm(Echelon* form, const double* units, Matrix out,
                         Arena* arena) noexcept nogil:
    """For each column of the images, the t that minimises |units * t|. This consumes the form.

    In x = units * t the system is [I W] x = y, with W bounded.
    """
    cdef Matrix links = form.links, images = form.images
    cdef Py_ssize_t i, j, unknown, rank = links.rows, order = min(rank, links.columns)
    cdef Matrix gram = view(take(arena, max(order * order, rank)), order, order, order)
    cdef Matrix others = view(take_zeros(arena, links.columns * images.columns), links.columns,
                              images.columns, links.columns)
    if arena.failed:
        return NO_MEMORY
    for j in range(links.columns):
        for i in range(rank):
            at(links, i, j)[0] *= units[form.order[i]] / units[form.order[rank + j]]
    for j in range(images.columns):
        for i in range(rank):
            at(images, i, j)[0] *= units[form.order[i]]
    _bound_links(form, gram.data)
    if order > 0 and not _shorten(links, images, others, gram):
        return DEFICIENT
    for j in range(images.columns):
        for i in range(out.rows):
            unknown = form.order[i]
            at(out, unknown, j)[0] = (at(images, i, j)[0] if i < rank
                                      else at(others, i - rank, j)[0]) / units[unknown]
    return OK
