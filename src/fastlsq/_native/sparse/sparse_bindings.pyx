"""Passes over a sparse matrix. The chief one gives r = b - A x and A'r together, on the pool."""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from fastlsq._native.dense.factor cimport Factor, factor_gram, new_factor
from fastlsq._native.dense.gradients cimport Iteration, conjugate_gradients
from fastlsq._native.dense.sketch cimport sketch_rows
from fastlsq._native.runtime.arena cimport take, take_zeros
from fastlsq._native.runtime.call cimport check, doubles, end_job, indices, new_array, start_job
from fastlsq._native.runtime.kernels.table cimport BLOCK, tile_ld
from fastlsq._native.runtime.kernels.vec cimport prefetch
from fastlsq._native.runtime.lapack cimport Matrix, at, multiply, view
from fastlsq._native.runtime.pool cimport WORK_PER_TASK, Job, run_tasks, should_stop
from fastlsq._native.runtime.status cimport (
    AUTO, ILL_CONDITIONED, INTERRUPTED, NO_MEMORY, OK, Status,
)

import numpy as np

from fastlsq._native.many.keys import sort_rows

cnp.import_array()

ctypedef fused Index:
    int32_t
    int64_t

cdef enum:
    MOST_CHUNKS = 16
    SORTED_ROWS = 512
    WIDEST = 4  # right-hand sides that share one read of the matrix
    WORK_PER_ENTRY = 16  # in multiply-adds of a dense kernel

cdef struct Product:
    const void* starts
    const void* columns
    const double* values
    bint narrow  # 32-bit indices
    Py_ssize_t n
    Py_ssize_t k
    Py_ssize_t counted  # rows in the residual sums; the rest are a penalty's
    const double* x  # n x k, row-major, as are b and the gradients
    const double* b
    Job* job
    Py_ssize_t chunks
    const Py_ssize_t* order
    const Py_ssize_t* bounds  # of the chunks, in that order
    double* sums  # per chunk, a gradient and then the residual sums


cdef inline void _rows(const Product* product, const Index* starts, const Index* columns,
                       Py_ssize_t chunk, Py_ssize_t first, int width, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t place, row, entry, last = product.bounds[chunk + 1]
    cdef double* gradient = product.sums + chunk * (product.n + 1) * k + first
    cdef const double* x = product.x + first
    cdef const double* values = product.values
    cdef double[WIDEST] r, squares, updated
    cdef double* target
    cdef int t
    for t in range(width):
        squares[t] = 0
    for place in range(product.bounds[chunk], last):
        row = product.order[place]
        # The order hides the stream from the processor, so fetch the next block by hand.
        entry = starts[min(place + SORTED_ROWS, last)]
        prefetch(values + entry, 0, 2)
        prefetch(values + entry + 8, 0, 2)
        prefetch(columns + entry, 0, 2)
        for t in range(width):
            r[t] = 0 if product.b == NULL else product.b[row * k + first + t]
        for entry in range(starts[row], starts[row + 1]):
            for t in range(width):
                r[t] -= values[entry] * x[columns[entry] * k + t]
        for entry in range(starts[row], starts[row + 1]):
            target = gradient + columns[entry] * k
            for t in range(width):  # every load before any store, so that they can be one vector
                updated[t] = target[t] + values[entry] * r[t]
            for t in range(width):
                target[t] = updated[t]
        if row < product.counted:
            for t in range(width):
                squares[t] += r[t] * r[t]
    for t in range(width):
        gradient[product.n * k + t] = squares[t]


cdef inline void _chunk(const Product* product, const Index* starts, const Index* columns,
                        Py_ssize_t chunk) noexcept nogil:
    cdef Py_ssize_t first, whole = product.k // WIDEST * WIDEST
    if product.k == 2:  # one right-hand side and a probe, the usual case
        _rows(product, starts, columns, chunk, 0, 2, 2)
        return
    for first from 0 <= first < whole by WIDEST:
        _rows(product, starts, columns, chunk, first, WIDEST, product.k)
    if product.k - whole >= 2:
        _rows(product, starts, columns, chunk, whole, 2, product.k)
    if product.k % 2:
        _rows(product, starts, columns, chunk, product.k - 1, 1, product.k)


cdef void _task(void* context, Py_ssize_t chunk, int worker) noexcept nogil:
    cdef const Product* product = <const Product*>context
    cdef Py_ssize_t size = (product.n + 1) * product.k
    memset(product.sums + chunk * size, 0, size * sizeof(double))
    if product.narrow:
        _chunk(product, <const int32_t*>product.starts, <const int32_t*>product.columns, chunk)
    else:
        _chunk(product, <const int64_t*>product.starts, <const int64_t*>product.columns, chunk)


cdef Status _multiply(Product* product, double* out) noexcept nogil:
    """Write the gradient, and after it the residual sums."""
    cdef Py_ssize_t chunk, i, size = (product.n + 1) * product.k
    cdef Status status = run_tasks(product.job, _task, product, product.chunks)
    memcpy(out, product.sums, size * sizeof(double))
    for chunk in range(1, product.chunks):
        for i in range(size):
            out[i] += product.sums[chunk * size + i]
    return status


cdef struct Normal:
    Product product
    Matrix root  # a preconditioner P, or none
    Matrix unknowns  # scratch: n x k
    double* by_row  # and (n + 1) x k, row-major


cdef Status _apply(void* context, Matrix directions, Matrix images) noexcept nogil:
    cdef Normal* normal = <Normal*>context
    cdef bint preconditioned = normal.root.data != NULL
    cdef Py_ssize_t i, t, k = directions.columns
    cdef Matrix x = normal.unknowns if preconditioned else directions
    cdef Matrix y = normal.unknowns if preconditioned else images
    if should_stop(normal.product.job, 0):
        return INTERRUPTED
    if preconditioned:
        multiply(1, normal.root, b"N", directions, b"N", 0, x)
    for t in range(k):
        for i in range(x.rows):
            normal.by_row[i * k + t] = at(x, i, t)[0]
    cdef Status status = _multiply(&normal.product, normal.by_row)
    for t in range(k):
        for i in range(y.rows):
            at(y, i, t)[0] = normal.by_row[i * k + t]
    if preconditioned:
        multiply(1, normal.root, b"T", y, b"N", 0, images)
    return status


@cython.final
cdef class CsrProducts:
    """A valid CSR matrix, arranged for products. Rows from `counted` on are a penalty's.

    The arrays are contiguous, and both kinds of index have one dtype.
    """

    cdef Product product
    cdef object arrays, workers
    cdef double work

    def __init__(self, starts, columns, values, Py_ssize_t n, Py_ssize_t counted, workers):
        cdef Py_ssize_t chunks = 1, rows = len(starts) - 1, entries = len(values)
        # Each chunk has a gradient of its own, which must be small beside its share of the matrix.
        while (2 * chunks <= MOST_CHUNKS and 2 * chunks * WORK_PER_TASK <= entries * WORK_PER_ENTRY
               and 4 * chunks * n <= entries):
            chunks *= 2
        shares = np.arange(chunks + 1, dtype=starts.dtype) * (entries // chunks)
        bounds = starts.searchsorted(shares)
        bounds[chunks] = rows
        # Rows of equal length in a run spare the processor two wrong guesses a row. Sorting only
        # within blocks keeps the reads local.
        keys = np.minimum(starts[1:] - starts[:rows], 63) + np.arange(rows) // SORTED_ROWS * 64
        sizes = np.bincount(keys)
        order = sort_rows(keys, sizes.cumsum() - sizes)
        self.arrays, self.workers = (starts, columns, values, bounds, order), workers
        self.product.starts, self.product.columns = doubles(starts), doubles(columns)
        self.product.values, self.product.narrow = doubles(values), columns.itemsize == 4
        self.product.n, self.product.counted, self.product.chunks = n, counted, chunks
        self.product.order, self.product.bounds = indices(order), indices(bounds)
        self.work = <double>entries * WORK_PER_ENTRY

    cdef Product _start(self, Job* job, Py_ssize_t k, const double* x, const double* b) except *:
        cdef Product product = self.product
        job[0] = start_job(NULL, 0, self.workers, self.work)
        product.job, product.k, product.x, product.b = job, k, x, b
        product.sums = take(&job.arena, product.chunks * (product.n + 1) * k)
        return product

    def gradient(self, x, b):
        """A'r and the residual sums. x and b are row-major; None is a b of zeros."""
        cdef Job job
        result = new_array(2, len(x) + 1, x.shape[1])
        cdef double* out = doubles(result)
        cdef Product product = self._start(&job, x.shape[1], doubles(x), doubles(b))
        cdef Status status
        with nogil:
            status = NO_MEMORY if job.arena.failed else _multiply(&product, out)
        end_job(&job)
        check(status, AUTO)
        return result[:product.n], result[product.n]

    def iterate(self, residual, goals, root, Py_ssize_t budget, Py_ssize_t patience):
        """Conjugate gradients on P'A'A P y = residual, with P the `root` or the identity.

        The matrices are column-major, and `residual` is destroyed. Returns y, or None if it
        converges too slowly, and the budget that is left.
        """
        cdef Job job
        cdef Normal normal
        cdef Py_ssize_t n = self.product.n, rank = len(residual), k = residual.shape[1]
        step, scratch = np.empty_like(residual, order="F"), new_array(1, (2 * n + 1) * k, 0)
        normal.root = view(doubles(root), n, rank, n)
        normal.unknowns, normal.by_row = view(doubles(scratch), n, k, n), doubles(scratch) + n * k
        normal.product = self._start(&job, k, normal.by_row, NULL)
        cdef Iteration iteration = Iteration(_apply, &normal, budget, patience)
        cdef Matrix right = view(doubles(residual), rank, k, rank)
        cdef Matrix out = view(doubles(step), rank, k, rank)
        cdef const double* limits = doubles(goals)
        cdef Status status = NO_MEMORY
        with nogil:
            if not job.arena.failed:
                status = conjugate_gradients(&iteration, right, limits, out, &job.arena)
        end_job(&job)
        if status != ILL_CONDITIONED:
            check(status, AUTO)
        return None if status == ILL_CONDITIONED else step, iteration.budget


def unit_columns(const Index[::1] columns, const double[::1] values, Py_ssize_t n):
    """The columns' lengths, and the values over them. A column of zeros stays as it is."""
    lengths, peaks, scaled = np.zeros(n), np.full(n, 1e-300), new_array(1, len(values), 0)
    cdef double[::1] length = lengths, peak = peaks, out = scaled
    cdef Py_ssize_t entry, j, extreme = 0
    cdef double size
    with nogil:
        for entry in range(values.shape[0]):
            size = fabs(values[entry])
            length[columns[entry]] += size * size
            extreme += (size > 1e100) | (0 < size < 1e-100)
        if extreme:  # squares are in range once each column is divided by its largest value
            length[:] = 0
            for entry in range(values.shape[0]):
                peak[columns[entry]] = max(peak[columns[entry]], fabs(values[entry]))
            for entry in range(values.shape[0]):
                size = values[entry] / peak[columns[entry]]
                length[columns[entry]] += size * size
        for j in range(n):
            length[j] = sqrt(length[j]) * (peak[j] if extreme else 1)
            peak[j] = length[j] if length[j] > 0 else 1
        for entry in range(values.shape[0]):
            out[entry] = values[entry] / peak[columns[entry]]
    return lengths, scaled


def gram_root(const Index[::1] starts, const Index[::1] columns, const double[::1] values,
              Py_ssize_t n, double most_trace):
    """A dense P with P P' = inverse(A'A), for sorted rows. None if that has a larger trace."""
    cdef Job job = start_job(NULL, 0, 1, 0)
    cdef Py_ssize_t row, i, j, k, ld = tile_ld(n)
    result = np.zeros((n, n))
    cdef Matrix root = view(doubles(result), n, n, n)
    cdef Matrix gram = view(take_zeros(&job.arena, ld * (n + BLOCK)), n, n, ld)
    cdef Factor factor
    cdef Status status = new_factor(&factor, n, &job.arena)
    cdef double* column
    with nogil:
        if status == OK:
            for row in range(starts.shape[0] - 1):
                if row % SORTED_ROWS == 0 and should_stop(&job, 0):
                    status = INTERRUPTED
                    break
                for j in range(starts[row], starts[row + 1]):
                    column = at(gram, 0, columns[j])
                    for i in range(starts[row], j + 1):
                        column[columns[i]] += values[i] * values[j]
        if status == OK:
            status = factor_gram(&factor, gram, &job.arena)
        if status == OK and factor.trace <= most_trace:
            for k in range(n):
                for i in range(k + 1):
                    at(root, i, k)[0] = at(factor.root, i, k)[0] * factor.inverse_length[i]
    end_job(&job)
    check(status, AUTO)
    return result.T if factor.trace <= most_trace else None


def count_sketch_rows(Py_ssize_t rows, Py_ssize_t n):
    return sketch_rows(rows, n)
