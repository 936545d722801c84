"""One dense least-squares problem, its stored factor, and its pseudoinverse."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject_GenericSetAttr
from libc.float cimport FLT_MAX
from libc.math cimport fabsf

from fastlsq._core.arena cimport take
from fastlsq._core.inverse cimport write_inverse
from fastlsq._core.ladder cimport solve, solve_again, working_root, write_solution, write_targets
from fastlsq._core.lapack cimport view
from fastlsq._core.pool cimport Job
from fastlsq._core.sketch cimport solve_or_sketch
from fastlsq._core.solver cimport Solver
from fastlsq._core.spectrum cimport write_spectrum
from fastlsq._core.status cimport AUTO, ILL_CONDITIONED, NO_MEMORY, OK, Status
from fastlsq._entry.call cimport (
    STACK_BYTES, check, doubles, end_job, frozen, hire, is_complex, is_ready, is_single,
    method_name, new_array, parse_missing, parse_options, parse_ridge, point_table, start_job,
    table_work, without_sketch,
)
from fastlsq._kernels.small cimport COVARIANCE_INFLATION, PROMISED_ERROR, ROUNDING
from fastlsq._kernels.table cimport count_halves

from fastlsq._errors import to_single
from fastlsq._solution import Solution

cnp.import_array()

cdef object solution_type = Solution
cdef object new_object = object.__new__


cdef enum:
    TARGETS_AT_ONCE = 16  # written row by row, they fill whole cache lines of x


cdef cnp.ndarray _write_x(const Solver* solver, bint one_target, double* rss):
    """Row-major. A complex x is joined from the real form's halves."""
    cdef Py_ssize_t parts = count_halves(&solver.table)
    cdef Py_ssize_t first, count, i, part, t, n = solver.table.n, k = solver.table.targets
    cdef cnp.npy_intp[2] shape = [n // parts, k]
    x = cnp.PyArray_EMPTY(2 - one_target, shape,
                          cnp.NPY_COMPLEX128 if parts == 2 else cnp.NPY_FLOAT64, False)
    cdef double* out = doubles(x)
    if parts == 1 and k <= TARGETS_AT_ONCE:
        check(write_solution(solver, out, k, 1, rss), solver.options.method)
        return x
    cdef double* staged = take(&solver.job.arena, n * min(k, TARGETS_AT_ONCE))
    check(NO_MEMORY if solver.job.arena.failed else OK, AUTO)
    for first from 0 <= first < k by TARGETS_AT_ONCE:
        count = min(k - first, TARGETS_AT_ONCE)
        check(write_targets(solver, first, count, staged, 1, n, rss + first), solver.options.method)
        for i in range(shape[0]):
            for part in range(parts):
                for t in range(count):
                    out[(i * k + first + t) * parts + part] = staged[t * n + part * shape[0] + i]
    return x


cdef inline Py_ssize_t _rank(const Solver* solver) noexcept:
    """The real form of a complex matrix has each singular value twice."""
    return solver.rank if solver.table.imaginary_blocks == NULL else (solver.rank + 1) // 2


cdef cnp.ndarray _rounded(cnp.ndarray x):
    """`to_single`, at a tenth of its cost where x fits."""
    cdef int beyond = False
    cdef Py_ssize_t i, size = cnp.PyArray_SIZE(x) * (1 + is_complex(x))
    single = cnp.PyArray_EMPTY(cnp.PyArray_NDIM(x), cnp.PyArray_DIMS(x),
                               cnp.NPY_COMPLEX64 if is_complex(x) else cnp.NPY_FLOAT32, False)
    cdef const double* values = doubles(x)
    cdef float* out = <float*>cnp.PyArray_DATA(single)
    for i in range(size):
        out[i] = <float>values[i]
        beyond |= fabsf(out[i]) > FLT_MAX
    return to_single(x) if beyond else single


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
            precisions=None, bint full_rank=False):
    """Solve for input that has been through intake; see `point_table` for its forms.

    With `single`, x is float32. If A stands for other rows, the rest is what is known of those.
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
        solver.table.precisions, solver.options.full_rank = doubles(precisions), full_rank
        hire(&job, workers, table_work(&solver.table))
        with nogil:
            status = solve_or_sketch(&solver)
        check(status, solver.options.method)
        return _solution(&solver, one_target, single)
    finally:
        end_job(&job)


def lstsq_if_ready(A, b, weights, ridge, method, rcond, missing, workers):
    """Solve at once if the arguments are plain arrays that need no intake; otherwise None."""
    if not (is_ready(A, 2, b, 2, weights, True) and cnp.PyArray_NDIM(A) == 2):
        return None
    if is_complex(A) and (method != "auto" or parse_missing(missing)):
        return None  # a sketch reads real rows only, and a gap must drop both halves
    if cnp.PyArray_NDIM(b) == 2 and parse_missing(missing):
        return None  # each column of b has its own gaps
    return lstsq(A, b, weights, ridge, method, rcond, missing, workers, cnp.PyArray_NDIM(b) == 1,
                 is_single(A) and is_single(b))


def spectrum_if_ready(A, b, rcond):
    """`lstsq_with_spectrum`, if the arguments are arrays that need no intake; otherwise None."""
    if not (is_ready(A, 2, b, 2, None, True) and cnp.PyArray_NDIM(A) == 2):
        return None
    return lstsq_with_spectrum(A, b, rcond)


cpdef lstsq_with_spectrum(A, b, rcond):
    """NumPy's x, residual sums, rank and singular values. Only a tall A may be a list."""
    cdef char[STACK_BYTES] buffer
    cdef Solver solver
    cdef Status status
    solver.options = parse_options("auto", rcond)
    solver.options.gram_limit = COVARIANCE_INFLATION
    cdef Job job = start_job(buffer, STACK_BYTES, None, 0)
    cdef Py_ssize_t rows, n
    cdef double* spectrum
    cdef bint known = True
    solver.job = &job
    try:
        point_table(&solver.table, A, b, None, &job)
        hire(&job, None, table_work(&solver.table))
        rows, n = solver.table.rows, solver.table.n // count_halves(&solver.table)
        rss, values = new_array(1, solver.table.targets, 0), new_array(1, min(rows, n), 0)
        spectrum = doubles(values)
        with nogil:
            status = solve(&solver)
            if status == OK:
                status = write_spectrum(&solver, spectrum)
                known = status != ILL_CONDITIONED
        check(status if known else OK, AUTO)
        x = _write_x(&solver, cnp.PyArray_NDIM(b) == 1, doubles(rss))
    finally:
        end_job(&job)
    if not known:
        values = lstsq_with_spectrum(A.T, A.T[:, :0], None)[3]
    if not _rank(&solver) == n < rows:
        rss = new_array(1, 0, 0)
    return x, rss, _rank(&solver), values


@cython.final
cdef class Factored:
    """A design, which must not change, with its factor."""

    cdef Solver solver
    cdef Job job  # its arena holds the factor
    cdef object design, weights

    def __init__(self, A, weights, ridge, method, rcond, bint for_inverse,
                 bint exact_columns=False):
        cdef Status status
        self.design = A
        self.weights = weights
        self.solver.options = without_sketch(parse_options(method, rcond), "factor")
        self.solver.options.needs_root = True
        self.solver.options.exact_columns = exact_columns
        if for_inverse:  # nothing refines it
            self.solver.options.gram_limit = PROMISED_ERROR / ROUNDING
        nothing = (A[0][:, None] if type(A) is list else A)[:, :0]
        self.job = start_job(NULL, 0, None, 0)
        self.solver.job = &self.job
        point_table(&self.solver.table, A, nothing, weights, &self.job)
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

    def solve_if_ready(self, b):
        """Solve at once if `b` needs no intake; otherwise None."""
        if not is_ready(self.design, 2, b, 2, None, True):
            return None
        return self.solve(b, cnp.PyArray_NDIM(b) == 1, is_single(self.design) and is_single(b))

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

    def invert(self, cnp.ndarray out):
        """Write the pseudoinverse of an unweighted design to a new row-major array."""
        cdef double* data = doubles(out)
        cdef Status status
        with nogil:
            status = write_inverse(&self.solver, data)
        check(status, self.solver.options.method)
