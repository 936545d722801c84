"""Conjugate gradients, for several right-hand sides that share each product."""

from libc.string cimport memset

from fastlsq._native.runtime.arena cimport rewind, take
from fastlsq._native.runtime.kernels.products cimport inner_product
from fastlsq._native.runtime.lapack cimport at, copy, view
from fastlsq._native.runtime.status cimport ILL_CONDITIONED, NO_MEMORY, OK


cdef Status conjugate_gradients(Iteration* iteration, Matrix residual, const double* goals,
                                Matrix step, Arena* arena) noexcept nogil:
    """Solve for `step` until each residual's square is down to its goal. Both are contiguous.

    ILL_CONDITIONED means that the budget or the patience ran out.
    """
    cdef Arena mark = arena[0]
    cdef Py_ssize_t i, t, passes = 0, n = residual.rows, k = residual.columns
    cdef Matrix directions = view(take(arena, 2 * (n + 1) * k), n, k, n)
    if arena.failed:
        return NO_MEMORY
    cdef Matrix images = view(directions.data + n * k, n, k, n)
    cdef double* squares = images.data + n * k
    cdef double* pace = squares + k
    cdef double* r
    cdef double* p
    cdef double curvature, length, previous
    cdef bint active, slow
    cdef Status status = OK
    memset(step.data, 0, n * k * sizeof(double))
    copy(residual, directions)
    for t in range(k):
        pace[t] = squares[t] = inner_product(at(residual, 0, t), at(residual, 0, t), n)
    while status == OK:
        active = slow = False
        for t in range(k):
            active |= squares[t] > goals[t]
            slow |= squares[t] > max(goals[t], pace[t]) and passes >= iteration.patience
            pace[t] /= 3
        if not active:
            break
        passes, iteration.budget = passes + 1, iteration.budget - 1
        status = (ILL_CONDITIONED if slow or iteration.budget < 0
                  else iteration.apply(iteration.context, directions, images))
        if status == OK:
            for t in range(k):
                r, p = at(residual, 0, t), at(directions, 0, t)
                curvature = -inner_product(p, at(images, 0, t), n)
                if not (squares[t] > goals[t] and curvature > 0):
                    squares[t] = 0  # done, or only noise in the null space is left
                    continue
                length = squares[t] / curvature
                for i in range(n):
                    at(step, i, t)[0] += length * p[i]
                    r[i] += length * at(images, i, t)[0]
                previous, squares[t] = squares[t], inner_product(r, r, n)
                length = squares[t] / previous
                for i in range(n):
                    p[i] = r[i] + length * p[i]
    rewind(arena, mark)
    return status
