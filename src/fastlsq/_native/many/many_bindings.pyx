"""Regressions and batches of solves: allocate what each fit reports, and run the drivers."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject_GenericSetAttr
from libc.math cimport hypot, sqrt
from libc.string cimport memcpy

from fastlsq._native.dense.basis cimport start_basis
from fastlsq._native.dense.dense_bindings cimport options_without_sketch
from fastlsq._native.dense.kernels.tiles cimport load_tile
from fastlsq._native.dense.ladder cimport solve, triangulate
from fastlsq._native.dense.precision cimport column_precision, find_precisions
from fastlsq._native.dense.solver cimport Solver, default_options
from fastlsq._native.many.batch cimport Batch, solve_batch, solve_member
from fastlsq._native.many.kernels.results cimport Results
from fastlsq._native.many.rolling cimport Rolling, solve_rolling
from fastlsq._native.many.write_fit cimport Triangle, fit_triangle
from fastlsq._native.runtime.call cimport (
    STACK_BYTES, array_block, check, doubles, end_job, frozen, hire, indices, is_vector, new_array,
    point_table, start_job, table_work,
)
from fastlsq._native.runtime.kernels.rounding cimport rank_tolerance
from fastlsq._native.runtime.kernels.small cimport (
    COVARIANCE_INFLATION, PROMISED_ERROR, ROUNDING, dot,
)
from fastlsq._native.runtime.kernels.table cimport (
    WEIGHTED, Table, Tile, place_tile, stored_columns, tile_size,
)
from fastlsq._native.runtime.lapack cimport Matrix, at, copy, view
from fastlsq._native.runtime.pool cimport Job
from fastlsq._native.runtime.spec cimport CLASSICAL, CLUSTER, NO_COVARIANCE, Spec
from fastlsq._native.runtime.status cimport AUTO, Status

from fastlsq._native.many.estimates import Estimates

cnp.import_array()

cdef object estimates_type = Estimates
cdef object new_object = object.__new__


@cython.final
cdef class Fits:
    """One call's problems and results. Describe the problems, then call one of the solvers."""

    cdef Batch batch
    cdef Results results
    cdef Job job
    cdef dict arrays
    cdef Spec spec
    cdef object alive
    cdef bint one_target
    cdef cnp.npy_intp[40] dims  # the fits' axes, and then each result's own
    cdef int axes
    cdef Py_ssize_t most_rows
    cdef public bint keep_basis  # even for many fits without a covariance

    def __init__(self, X, y, weights, Spec spec not None):
        """The first problem, as for `point_table`."""
        self._describe(X, y, weights, spec)

    cdef int _describe(self, X, y, weights, Spec spec) except -1:
        cdef Table* table = &self.batch.table
        self.job = start_job(NULL, 0, None, 0)
        self.arrays, self.spec, self.alive = {}, spec, [X, y, weights]
        self.one_target = is_vector(y)
        point_table(table, X, y, weights, spec, &self.job)
        self.batch.options = default_options()
        self.batch.results = &self.results
        self.batch.count = 1
        self.most_rows = table.rows
        return 0

    def __dealloc__(self):
        end_job(&self.job)

    def stack(self, shape, steps, strides):
        """The fits have `shape`. In memory they are `steps`, with 3 x len(steps) byte `strides`."""
        self.alive += steps, strides
        self.batch.axes, self.batch.shape = len(steps), indices(steps)
        self.batch.strides = indices(strides)
        self._set_shape(shape)

    def ranges(self, starts, ends, order):
        """Fit i has the rows from starts[i] to ends[i]. `order` sorts the fits by their size."""
        self.alive += starts, ends, order
        self.batch.starts, self.batch.ends = indices(starts), indices(ends)
        self.batch.order = indices(order)
        self.most_rows = (ends - starts).max(initial=0)
        self._set_shape(starts.shape)

    def select(self, index, clusters):
        """Read only the rows in `index`, if given. `clusters` has a code for each of all rows."""
        self.alive += index, clusters
        if index is not None:
            self.batch.table.index = indices(index)
            self.batch.table.rows = self.most_rows = len(index)
        if clusters is not None:
            self.batch.clusters = array_block(clusters, 0)

    cdef int _set_shape(self, shape) except -1:
        if len(shape) > 32:
            raise ValueError(f"a stack may have at most 32 axes; got {len(shape)}")
        self.axes, self.batch.count = len(shape), 1
        for axis, size in enumerate(shape):
            self.dims[axis] = size
            self.batch.count *= size
        return 0

    cdef void* _new(self, str name, int dtype, bint zeros, Py_ssize_t first=-1,
                    Py_ssize_t second=-1, Py_ssize_t third=-1) except NULL:
        """A result with the fits' axes and then those of the sizes that are not negative."""
        cdef int axes = self.axes
        cdef Py_ssize_t[3] sizes = [first, second, third]
        cdef int i
        for i in range(3):
            self.dims[axes] = sizes[i]
            axes += sizes[i] >= 0
        array = (cnp.PyArray_ZEROS(axes, self.dims, dtype, False) if zeros
                 else cnp.PyArray_EMPTY(axes, self.dims, dtype, False))
        self.arrays[name] = frozen(array)
        return cnp.PyArray_DATA(array)

    cdef double* _doubles(self, str name, Py_ssize_t first=-1, Py_ssize_t second=-1) except NULL:
        return <double*>self._new(name, cnp.NPY_FLOAT64, False, first, second)

    cdef int _hire(self, double extra_work) except -1:
        cdef Table* table = &self.batch.table
        cdef double members = self.batch.count if self.batch.starts == NULL else 1
        hire(&self.job, self.spec.workers,
             members * table_work(table) + self.batch.count * extra_work)
        return 0

    cdef int _want_root(self) except -1:
        cdef Py_ssize_t n = self.batch.table.n
        self.results.root_columns = min(n, self.most_rows)
        self.results.root = <double*>self._new("root", cnp.NPY_FLOAT64, True,
                                               self.results.root_columns, n)
        return 0

    cdef int _want_exponents(self) except -1:
        self.results.exponents = <cnp.int32_t*>self._new(
            "exponents", cnp.NPY_INT32, True, stored_columns(&self.batch.table) + 1)
        return 0

    cdef int _want_regression(self) except -1:
        cdef Results* results = &self.results
        cdef Table* table = &self.batch.table
        cdef Py_ssize_t n = table.n, k = -1 if self.one_target else table.targets
        self.batch.options.every_coefficient = True
        self.batch.covariance = self.spec.covariance
        results.coef = self._doubles("coef", k, n)
        results.coefficient_stride, results.target_stride = 1, n
        results.rss, results.tss = self._doubles("rss", k), self._doubles("tss", k)
        results.rank = <cnp.int64_t*>self._new("rank", cnp.NPY_INT64, False)
        results.kept = <cnp.int64_t*>self._new("nobs", cnp.NPY_INT64, False)
        results.unidentified = <cnp.uint8_t*>self._new("unidentified", cnp.NPY_BOOL, True, n)
        self._want_exponents()
        if table.weights.data != NULL:
            results.log_weights = self._doubles("log_weights")
        if self.batch.covariance or table.polynomial or self.axes == 0 or self.keep_basis:
            results.inner = self._doubles("inner", k, n)
            results.shift = self._doubles("shift", table.predictors)
        if table.polynomial:
            results.stretch = self._doubles("stretch")
            results.nodes = <double*>self._new("nodes", cnp.NPY_FLOAT64, True, 2, n)
        if table.ridge > 0:
            self.batch.covariance = NO_COVARIANCE
        if self.batch.covariance >= CLASSICAL:
            self.batch.options.gram_limit = COVARIANCE_INFLATION
            self._want_root()
            results.null = <double*>self._new("null", cnp.NPY_FLOAT64, True, n)
        # Under decay the classical covariance is a sandwich too.
        if self.batch.covariance > CLASSICAL or (results.root != NULL and results.mass != NULL):
            results.meat = <double*>self._new("meat", cnp.NPY_FLOAT64, True, k,
                                              results.root_columns, results.root_columns)
        if self.batch.covariance == CLUSTER:
            results.clusters = <double*>self._new("clusters", cnp.NPY_FLOAT64, True)
        return 0

    cdef object _estimates(self):
        if not self.results.rescaled:
            self.arrays.pop("exponents", None)
        if not self.results.deficient:
            self.arrays.pop("unidentified", None)
            self.arrays.pop("null", None)
        if not self.results.has_nodes:
            self.arrays.pop("nodes", None)
        estimates = new_object(estimates_type)  # its constructor would take as long as a small fit
        PyObject_GenericSetAttr(estimates, "__dict__", self.arrays)
        return estimates

    cdef int _solve(self) except -1:
        cdef char[STACK_BYTES] buffer
        cdef Status status
        self._hire(1000)
        self.job.arena.cursor = buffer  # nothing is taken from the arena after this call
        self.job.arena.end = self.job.arena.cursor + STACK_BYTES
        with nogil:
            status = (solve_batch(&self.batch, &self.job) if self.axes
                      else solve_member(&self.batch, 0, &self.job))
        return check(status, self.batch.options.method)

    cdef int _want_solution(self) except -1:
        cdef Results* results = &self.results
        cdef Py_ssize_t k = self.batch.table.targets
        self.batch.options = options_without_sketch(self.spec, "many problems at once")
        results.coef = self._doubles("x", self.batch.table.n, -1 if self.one_target else k)
        results.coefficient_stride, results.target_stride = k, 1
        results.rss = self._doubles("rss", -1 if self.one_target else k)
        results.rank = <cnp.int64_t*>self._new("rank", cnp.NPY_INT64, False)
        results.cond = self._doubles("cond")
        results.method = <cnp.uint8_t*>self._new("method", cnp.NPY_UINT8, True)
        return 0

    cpdef tuple lstsq(self):
        """The fields of a `Solution`, with a code for the method."""
        self._want_solution()
        self._solve()
        return tuple(self.arrays.values())

    def inverse_root(self):
        """P' of each member, with P P' the inverse Gram matrix, and its columns' exponents."""
        self._want_solution()
        self.batch.options.needs_root = True
        self.batch.options.gram_limit = PROMISED_ERROR / ROUNDING
        self._want_root()
        self._want_exponents()
        self._solve()
        return self.arrays["root"], self.arrays["exponents"] if self.results.rescaled else None

    cpdef regress(self):
        self._want_regression()
        self._solve()
        return self._estimates()

    def roll(self, windows):
        """Fit `row_sets.Windows`. Only under decay may the covariance be robust."""
        cdef Rolling rolling = Rolling(windows.length, windows.least_rows, windows.first_ready,
                                       windows.log_decay)
        cdef Status status
        self._set_shape((self.batch.table.rows,))
        self.most_rows = self.batch.table.n
        if rolling.log_decay:
            self.results.mass = self._doubles("mass")
            self.results.effective_rows = self._doubles("effective_rows")
        self._want_regression()
        self.batch.options.every_coefficient = False
        self.batch.count = 1
        self._hire(self.batch.table.rows * 500.0)
        with nogil:
            status = solve_rolling(&self.batch, rolling, &self.job)
        check(status, AUTO)
        return self._estimates()

    def triangle(self, *, bint stiff=False, bint equal_weights=False):
        """A `Triangle`'s first five fields, its basis as a tuple. `stiff` is `triangulate`'s."""
        cdef Solver solver
        cdef Status status
        cdef Py_ssize_t t, n = self.batch.table.n, k = self.batch.table.targets
        self._hire(table_work(&self.batch.table))
        solver.table, solver.options, solver.job = self.batch.table, self.batch.options, &self.job
        solver.table.equal_weights = equal_weights
        with nogil:
            status = triangulate(&solver, stiff)
        check(status, AUTO)
        cdef bint has_tails = solver.reduction.tails != NULL
        cdef cnp.npy_intp[2] shape = [solver.reduction.matrix.rows + has_tails, n + k]
        rows = cnp.PyArray_ZEROS(2, shape, cnp.NPY_FLOAT64, True)
        cdef double* out = <double*>cnp.PyArray_DATA(rows)
        copy(solver.reduction.matrix, view(out, n, n + k, shape[0]))
        for t in range(k * has_tails):
            out[(n + t) * (n + 1) + n] = sqrt(solver.reduction.tails[t])
        cdef Py_ssize_t stored = stored_columns(&solver.table)
        scales, shifts = new_array(1, stored, 0), new_array(1, stored, 0)
        memcpy(doubles(scales), solver.table.basis.scale, stored * sizeof(double))
        memcpy(doubles(shifts), solver.table.basis.shift, stored * sizeof(double))
        basis = scales, shifts, solver.table.basis.root_weight_scale, solver.table.basis.stretch
        return (rows, basis, int(solver.kept), solver.log_weights,
                _precisions(&solver.table, solver.reduction.matrix))

    cdef object _fit_triangle(self, Solver* solver, Triangle triangle):
        cdef Status status
        self.most_rows = triangle.count
        self._want_regression()
        self.results.log_weights = self._doubles("log_weights")
        solver.options, solver.job = self.batch.options, &self.job
        with nogil:
            status = fit_triangle(solver, &triangle, self.batch.covariance, &self.batch.clusters,
                                  &self.results, 0)
        check(status, AUTO)
        return self._estimates()

    def regress_triangle(self, triangle, *, bint full_rank):
        """Like `regress`, from a `Triangle` of the working columns in place of the data."""
        cdef Solver solver
        cdef Table* table = &solver.table
        table[0] = self.batch.table
        check(start_basis(table, &self.job), AUTO)
        scales, shifts, table.basis.root_weight_scale, table.basis.stretch = triangle.basis
        for j in range(stored_columns(table)):
            table.basis.scale[j], table.basis.shift[j] = scales[j], shifts[j]
        table.rows = len(triangle.rows)
        hire(&self.job, self.spec.workers, table_work(table))
        return self._fit_triangle(&solver, Triangle(
            array_block(triangle.rows, 0), table.rows, doubles(triangle.precisions), triangle.kept,
            triangle.log_weights, full_rank))

    def regress_whitened(self, whiten, *, double amplification, double log_weights):
        """Like `regress`, on whiten(the weighted working rows). All rows must be kept.

        Whitening cannot change the rank, but multiplies rounding errors by up to `amplification`.
        So a plain solve comes first, and gives the basis and the rank.
        """
        cdef Solver solver
        cdef Table* table = &solver.table
        cdef Status status
        self._hire(0)
        table[0], solver.options, solver.job = self.batch.table, self.batch.options, &self.job
        with nogil:
            status = solve(&solver)
        check(status, AUTO)
        memory = new_array(1, tile_size(table, WEIGHTED, table.rows), 0)
        cdef Tile tile = place_tile(table, table.rows, doubles(memory))
        load_tile(table, WEIGHTED, False, 0, table.rows, &tile)
        columns = memory.reshape(-1, tile.ld)[(tile.data - tile.weights) // tile.ld:]
        rows = whiten(columns[:table.n + table.targets, :table.rows].T)
        precisions = new_array(1, table.predictors, 0)
        find_precisions(table, doubles(precisions))
        table.rounding = rank_tolerance(table.n) * amplification
        return self._fit_triangle(&solver, Triangle(
            array_block(rows, 0), len(rows), doubles(precisions), len(rows), log_weights,
            solver.rank == table.n))


cdef object _precisions(const Table* table, Matrix reduced):
    """Of a linear table with an intercept, whose offsets its triangle shows."""
    cdef cnp.npy_intp count = table.predictors
    precisions = cnp.PyArray_ZEROS(1, &count, cnp.NPY_FLOAT64, 0)
    if not table.intercept or table.polynomial or reduced.rows == 0:
        return precisions
    cdef const double* column
    cdef double length, mean
    cdef Py_ssize_t j
    for j in range(table.predictors):
        column = at(reduced, 0, 1 + j)
        length = sqrt(dot(column + 1, column + 1, reduced.rows - 1))
        mean = column[0] + reduced.data[0] * table.basis.shift[j]
        doubles(precisions)[j] = column_precision(table, j, hypot(1, mean / length))
    return precisions


def regress_one(X, y, weights, Spec spec not None):
    """`Fits.regress` in one call."""
    cdef Fits fits = Fits.__new__(Fits)
    fits._describe(X, y, weights, spec)
    return fits.regress()


def lstsq_stack(cnp.ndarray A, cnp.ndarray b, Spec spec not None):
    """`Fits.lstsq` in one call, for the problems along the first axis."""
    cdef Py_ssize_t count = cnp.PyArray_DIM(A, 0)
    cdef Py_ssize_t[3] strides = [cnp.PyArray_STRIDE(A, 0), cnp.PyArray_STRIDE(b, 0), 0]
    cdef Fits fits = Fits.__new__(Fits)
    fits._describe(A[0], b[0], None, spec)
    fits.batch.axes, fits.batch.shape, fits.batch.strides = 1, &count, strides
    fits._set_shape((count,))
    return fits.lstsq()
