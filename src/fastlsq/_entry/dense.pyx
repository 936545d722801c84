"""One dense least-squares problem, its stored factor, and its pseudoinverse."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject_GenericSetAttr
from libc.float cimport FLT_EPSILON, FLT_MAX
from libc.math cimport fabs, isfinite
from libc.string cimport memset

from fastlsq._core.arena cimport take
from fastlsq._core.ladder cimport solve, solve_again, working_root, write_solution
from fastlsq._core.lapack cimport Matrix, at, svd, view
from fastlsq._core.pool cimport Job
from fastlsq._core.sketch cimport solve_or_sketch
from fastlsq._core.solver cimport Solver
from fastlsq._core.status cimport AUTO, ILL_CONDITIONED, NO_MEMORY, OK, OVERFLOW, Status
from fastlsq._core.sweep cimport Sweep, new_sweep, run_sweep
from fastlsq._entry.call cimport (
    STACK_BYTES, check, doubles, end_job, frozen, hire, is_readable, method_name, new_array,
    parse_missing, parse_options, parse_ridge, point_table, start_job, table_work, without_sketch,
)
from fastlsq._kernels.products cimport subtract_products
from fastlsq._kernels.small cimport COVARIANCE_INFLATION, PROMISED_ERROR, ROUNDING
from fastlsq._kernels.table cimport WEIGHTED, Tile

import numpy as np

from fastlsq._errors import to_single
from fastlsq._solution import Solution

cnp.import_array()

cdef object solution_type = Solution
cdef object new_object = object.__new__


cdef cnp.ndarray _write_x(const Solver* solver, bint one_target, double* rss):
    cdef Py_ssize_t i, n = solver.table.n, k = solver.table.targets
    cdef cnp.ndarray x = new_array(2 - one_target, n, k)
    cdef const double* halves = doubles(x)
    check(write_solution(solver, doubles(x), k, 1, rss), solver.options.method)
    if solver.table.imaginary_blocks == NULL:
        return x
    cdef cnp.npy_intp[2] shape = [n // 2, k]
    joined = cnp.PyArray_EMPTY(2 - one_target, shape, cnp.NPY_COMPLEX128, False)
    for i in range(n // 2 * k):
        doubles(joined)[2 * i], doubles(joined)[2 * i + 1] = halves[i], halves[n // 2 * k + i]
    return joined


cdef inline Py_ssize_t _rank(const Solver* solver) noexcept:
    """The real form of a complex matrix has each singular value twice."""
    return solver.rank if solver.table.imaginary_blocks == NULL else (solver.rank + 1) // 2


cdef cnp.ndarray _rounded(cnp.ndarray x):
    """`to_single`, at a tenth of its cost where a real x fits."""
    cdef Py_ssize_t i
    cdef bint fits = not cnp.PyArray_ISCOMPLEX(x)
    for i in range(cnp.PyArray_SIZE(x)):
        fits &= fabs(doubles(x)[i]) <= FLT_MAX
    return cnp.PyArray_Cast(x, cnp.NPY_FLOAT32) if fits else to_single(x)


cdef object _solution(const Solver* solver, bint one_target, bint single):
    cdef double only_rss = 0
    rss = None if one_target else frozen(new_array(1, solver.table.targets, 0))
    cdef cnp.ndarray x = _write_x(solver, one_target, &only_rss if one_target else doubles(rss))
    if one_target:
        rss = only_rss
    if single:
        x = _rounded(x)
    # A frozen dataclass's own constructor would take as long as the whole of a small solve.
    solution = new_object(solution_type)
    PyObject_GenericSetAttr(solution, "x", frozen(x))
    PyObject_GenericSetAttr(solution, "rss", rss)
    PyObject_GenericSetAttr(solution, "rank", _rank(solver))
    PyObject_GenericSetAttr(solution, "cond", solver.factor.cond)
    PyObject_GenericSetAttr(solution, "method", method_name(solver.factor.method))
    return solution


cpdef lstsq(A, b, weights, ridge, method, rcond, missing, workers, bint one_target, bint single,
            bint from_single=False):
    """Solve for input that has been through intake; see `point_table` for its forms.

    With `single`, x is float32. With `from_single`, A was made from float32, whose rank it has.
    """
    cdef char[STACK_BYTES] buffer
    cdef Solver solver
    cdef Status status
    solver.options = parse_options(method, rcond)
    cdef Job job = start_job(buffer, STACK_BYTES, None, 0)
    solver.job = &job
    try:
        point_table(&solver.table, A, b, weights, &job)
        solver.table.ridge = parse_ridge(ridge)
        solver.table.drop = parse_missing(missing)
        if from_single:
            solver.table.precision = FLT_EPSILON
        hire(&job, workers, table_work(&solver.table))
        with nogil:
            status = solve_or_sketch(&solver)
        check(status, solver.options.method)
        return _solution(&solver, one_target, single)
    finally:
        end_job(&job)


def lstsq_if_ready(A, b, weights, ridge, method, rcond, missing, workers):
    """Solve at once if the arguments are plain arrays that need no intake; otherwise None."""
    if not (is_readable(A, 2) and is_readable(b, 2) and cnp.PyArray_NDIM(A) == 2
            and cnp.PyArray_DIM(A, 0) == cnp.PyArray_DIM(b, 0)):
        return None
    if weights is not None and not (
            is_readable(weights, 1) and cnp.PyArray_DIM(weights, 0) == cnp.PyArray_DIM(b, 0)):
        return None
    if cnp.PyArray_NDIM(b) == 2 and parse_missing(missing):
        return None  # each column of b has its own gaps
    return lstsq(A, b, weights, ridge, method, rcond, missing, workers, cnp.PyArray_NDIM(b) == 1,
                 cnp.PyArray_TYPE(A) == cnp.PyArray_TYPE(b) == cnp.NPY_FLOAT32)


cdef Status _spectrum(Solver* solver, double* values) noexcept nogil:
    """The singular values of a tall design, from the triangle that its solve left behind."""
    cdef Py_ssize_t i, j, n = solver.table.n
    cdef Matrix triangle = solver.reduction.matrix, none = view(NULL, 0, 0, 1)
    triangle.columns = n
    for j in range(n):
        for i in range(n):
            at(triangle, i, j)[0] = (at(triangle, i, j)[0] / solver.factor.inverse_length[j]
                                     / solver.table.basis.scale[j] if i <= j else 0)
            if not isfinite(at(triangle, i, j)[0]):
                return OVERFLOW
    return svd(triangle, values, none, none, &solver.job.arena) if n else OK


def lstsq_with_spectrum(A, b, rcond, bint one_target):
    """x, the residual sums, the rank and the singular values, for a tall A. All are writable."""
    cdef char[STACK_BYTES] buffer
    cdef Solver solver
    cdef Status status
    solver.options = parse_options("auto", rcond)
    solver.options.gram_limit = COVARIANCE_INFLATION
    cdef Job job = start_job(buffer, STACK_BYTES, None, 0)
    cdef double* spectrum
    solver.job = &job
    try:
        point_table(&solver.table, A, b, None, &job)
        hire(&job, None, table_work(&solver.table))
        rss, values = new_array(1, solver.table.targets, 0), new_array(1, solver.table.n, 0)
        spectrum = doubles(values)
        with nogil:
            status = solve(&solver)
            if status == OK:
                status = _spectrum(&solver, spectrum)
        check(status, AUTO)
        if type(A) is tuple:
            values = values[::2].copy()
        return _write_x(&solver, one_target, doubles(rss)), rss, _rank(&solver), values
    finally:
        end_job(&job)


cdef struct Inverse:
    Matrix root
    Matrix left  # the root in the caller's units
    double* out  # n x m, row-major


cdef void _invert_tile(const Sweep* sweep, Tile* tile, Py_ssize_t first, double* state,
                       double* scratch) noexcept nogil:
    """The pseudoinverse is P (A P)', and A P has orthonormal columns."""
    cdef const Inverse* inverse = <const Inverse*>sweep.context
    cdef Matrix root = inverse.root
    cdef Py_ssize_t i, j, m = sweep.table.rows
    cdef Tile orthonormal = tile[0]
    orthonormal.data = scratch
    memset(scratch, 0, root.columns * tile.ld * sizeof(double))
    subtract_products(tile, root.rows, root.data, root.ld, root.columns, scratch)
    memset(tile.data, 0, root.rows * tile.ld * sizeof(double))
    subtract_products(&orthonormal, root.columns, inverse.left.data, inverse.left.ld, root.rows,
                      tile.data)
    for j in range(root.rows):
        for i in range(min(tile.rows, m - first)):
            inverse.out[j * m + first + i] = tile.data[j * tile.ld + i]


cdef Status _write_inverse(const Solver* solver, double* out) noexcept nogil:
    cdef Py_ssize_t i, j, n = solver.table.n, rank = solver.rank
    cdef Inverse inverse
    inverse.root = view(take(&solver.job.arena, n * rank), n, rank, n)
    inverse.left = view(take(&solver.job.arena, n * rank), rank, n, rank)
    inverse.out = out
    if solver.job.arena.failed:
        return NO_MEMORY
    working_root(solver, inverse.root)
    for i in range(n):
        for j in range(rank):
            at(inverse.left, j, i)[0] = at(inverse.root, i, j)[0] * solver.table.basis.scale[i]
    cdef double unused
    cdef Sweep sweep = new_sweep(&solver.table, WEIGHTED, 1)
    sweep.context = &inverse
    sweep.absorb = _invert_tile
    sweep.scratch_columns = rank
    sweep.work_per_row = 2 * n * rank
    return run_sweep(&sweep, &unused, solver.job)


@cython.final
cdef class Factored:
    """A design, which must not change, with its factor."""

    cdef Solver solver
    cdef Job job  # its arena holds the factor
    cdef object design, weights

    def __init__(self, A, weights, ridge, method, rcond, bint for_inverse):
        cdef Status status
        self.design = A
        self.weights = weights
        self.solver.options = without_sketch(parse_options(method, rcond), "factor")
        self.solver.options.needs_root = True
        if for_inverse:  # nothing refines it
            self.solver.options.gram_limit = PROMISED_ERROR / ROUNDING
        nothing = np.empty((len(A if isinstance(A, np.ndarray) else A[0]), 0))
        self.job = start_job(NULL, 0, None, 0)
        self.solver.job = &self.job
        point_table(&self.solver.table, A, (nothing, nothing) if type(A) is tuple else nothing,
                    weights, &self.job)
        self.solver.table.ridge = parse_ridge(ridge)
        hire(&self.job, None, table_work(&self.solver.table))
        with nogil:
            status = solve(&self.solver)
        check(status, self.solver.options.method)

    def __dealloc__(self):
        end_job(&self.job)

    @property
    def summary(self):
        """The rank, the condition estimate and the method."""
        cdef const Solver* solver = &self.solver
        return _rank(solver), solver.factor.cond, method_name(solver.factor.method)

    def solve(self, b, bint one_target, bint single):
        cdef char[STACK_BYTES] buffer
        cdef Solver solver
        cdef Status status
        cdef Job job = start_job(buffer, STACK_BYTES, None, 0)
        solver.job = &job
        solver.options = self.solver.options
        try:
            point_table(&solver.table, self.design, b, self.weights, &job)
            solver.table.ridge = self.solver.table.ridge
            hire(&job, None, table_work(&solver.table))
            with nogil:
                status = solve_again(&solver, &self.solver)
                if status == ILL_CONDITIONED:
                    status = solve(&solver)
            check(status, solver.options.method)
            return _solution(&solver, one_target, single)
        finally:
            end_job(&job)

    def root(self):
        """P, with P P' the pseudoinverse of A'A, for a design that needed no scaling."""
        out = new_array(2, self.solver.rank, self.solver.table.n)
        working_root(&self.solver, view(<double*>cnp.PyArray_DATA(out), self.solver.table.n,
                                        self.solver.rank, self.solver.table.n))
        return out.T

    def inverse(self):
        """The pseudoinverse of a real, unweighted design."""
        cdef cnp.ndarray out = new_array(2, self.solver.table.n, self.solver.table.rows)
        cdef double* data = <double*>cnp.PyArray_DATA(out)
        cdef Status status
        with nogil:
            status = _write_inverse(&self.solver, data)
        check(status, self.solver.options.method)
        return out
