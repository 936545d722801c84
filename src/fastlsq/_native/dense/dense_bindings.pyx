"""One dense least-squares problem, its stored factor, and its pseudoinverse."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject_GenericSetAttr
from libc.float cimport FLT_MAX
from libc.math cimport fabsf

from fastlsq._native.dense.inverse cimport write_inverse
from fastlsq._native.dense.ladder cimport (
    solve, solve_again, working_root, write_solution, write_targets,
)
from fastlsq._native.dense.sketch cimport solve_or_sketch
from fastlsq._native.dense.solver cimport Solver, default_options
from fastlsq._native.dense.spectrum cimport write_spectrum
from fastlsq._native.runtime.arena cimport take
from fastlsq._native.runtime.call cimport (
    STACK_BYTES, check, dense_method, doubles, end_job, frozen, hire, is_complex, is_single,
    is_vector, method_name, new_array, point_table, start_job, table_work,
)
from fastlsq._native.runtime.kernels.small cimport COVARIANCE_INFLATION, PROMISED_ERROR, ROUNDING
from fastlsq._native.runtime.kernels.table cimport count_halves
from fastlsq._native.runtime.lapack cimport view
from fastlsq._native.runtime.pool cimport Job
from fastlsq._native.runtime.status cimport AUTO, ILL_CONDITIONED, NO_MEMORY, OK, SKETCH, Status

from fastlsq._native.runtime.errors import to_single
from fastlsq._native.dense.solution import Solution

cnp.import_array()

cdef object solution_type = Solution
cdef object new_object = object.__new__


cdef enum:
    TARGETS_AT_ONCE = 16  # written row by row, they fill whole cache lines of x


cdef Options solver_options(Spec spec) except *:
    cdef Options options = default_options()
    options.method = dense_method(spec)
    if spec.rcond is not None:
        options.rcond = spec.rcond
        if not 0 < options.rcond < 1:  # as in NumPy's lstsq: machine precision
            options.rcond = 2.0 ** -53
    return options


cdef Options options_without_sketch(Spec spec, str what) except *:
    cdef Options options = solver_options(spec)
    if options.method >= SKETCH:
        raise ValueError(f"method={spec.method!r} is for one lstsq, not for {what}")
    return options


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


cdef object _solution(const Solver* solver, A, b):
    """For a real A, the halves of a complex b are solved side by side, as separate targets."""
    cdef bint one_target = is_vector(b) and solver.table.targets == 1
    cdef double only_rss = 0
    rss = None if one_target else frozen(new_array(1, solver.table.targets, 0))
    cdef cnp.ndarray x = _write_x(solver, one_target, &only_rss if one_target else doubles(rss))
    if one_target:
        rss = only_rss
    if is_single(A) and is_single(b):
        x = _rounded(x)
    # A frozen dataclass's own constructor would take as long as the whole of a small solve.
    solution = new_object(solution_type)
    PyObject_GenericSetAttr(solution, "x", frozen(x))
    PyObject_GenericSetAttr(solution, "rss", rss)
    PyObject_GenericSetAttr(solution, "rank", _rank(solver))
    PyObject_GenericSetAttr(solution, "cond", solver.factor.cond)
    PyObject_GenericSetAttr(solution, "method", method_name(solver.factor.method))
    return solution


def lstsq(A, b, weights, Spec spec not None, *, precisions=None, bint full_rank=False):
    """See `point_table` for the arrays' forms. If A stands for other rows, the rest is of those."""
    cdef char[STACK_BYTES] buffer
    cdef Solver solver
    cdef Status status
    solver.options = solver_options(spec)
    cdef Job job = start_job(buffer, STACK_BYTES, None, 0)
    solver.job = &job
    try:
        point_table(&solver.table, A, b, weights, spec, &job)
        solver.table.precisions, solver.options.full_rank = doubles(precisions), full_rank
        hire(&job, spec.workers, table_work(&solver.table))
        with nogil:
            status = solve_or_sketch(&solver)
        check(status, solver.options.method)
        return _solution(&solver, A, b)
    finally:
        end_job(&job)


def lstsq_with_spectrum(A, b, Spec spec not None):
    """NumPy's x, residual sums, rank and singular values. Only a tall A may be a list."""
    cdef char[STACK_BYTES] buffer
    cdef Solver solver
    cdef Status status
    solver.options = solver_options(spec)
    solver.options.gram_limit = COVARIANCE_INFLATION
    cdef Job job = start_job(buffer, STACK_BYTES, None, 0)
    cdef Py_ssize_t rows, n
    cdef double* spectrum
    cdef bint known = True
    solver.job = &job
    try:
        point_table(&solver.table, A, b, None, spec, &job)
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
        values = lstsq_with_spectrum(A.T, A.T[:, :0], spec.replace(rcond=None))[3]
    if not _rank(&solver) == n < rows:
        rss = new_array(1, 0, 0)
    return x, rss, _rank(&solver), values


@cython.final
cdef class Factored:
    """A design, which must not change, with its factor."""

    cdef Solver solver
    cdef Job job  # its arena holds the factor
    cdef object design, weights
    cdef Spec spec

    def __init__(self, A, weights, Spec spec not None, *, bint for_inverse=False):
        cdef Status status
        self.design, self.weights, self.spec = A, weights, spec
        self.solver.options = options_without_sketch(spec, "factor")
        self.solver.options.needs_root = True
        if for_inverse:  # nothing refines it
            self.solver.options.gram_limit = PROMISED_ERROR / ROUNDING
        nothing = (A[0][:, None] if type(A) is list else A)[:, :0]
        self.job = start_job(NULL, 0, None, 0)
        self.solver.job = &self.job
        point_table(&self.solver.table, A, nothing, weights, spec, &self.job)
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

    def solve(self, b):
        A = self.design
        cdef char[STACK_BYTES] buffer
        cdef Solver solver
        cdef Status status
        cdef Job job = start_job(buffer, STACK_BYTES, None, 0)
        solver.job = &job
        solver.options = self.solver.options
        try:
            point_table(&solver.table, A, b, self.weights, self.spec, &job)
            hire(&job, None, table_work(&solver.table))
            with nogil:
                status = solve_again(&solver, &self.solver)
                if status == ILL_CONDITIONED:
                    status = solve(&solver)
            check(status, solver.options.method)
            return _solution(&solver, A, b)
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
