"""The one product that the sparse solvers need: r = b - A x and A'r, in one threaded pass."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from fastlsq._core.arena cimport take
from fastlsq._core.pool cimport WORK_PER_TASK, Job, run_tasks
from fastlsq._core.sketch cimport sketch_rows
from fastlsq._core.status cimport AUTO, NO_MEMORY, Status
from fastlsq._entry.call cimport check, doubles, end_job, indices, new_array, start_job
from fastlsq._kernels.vec cimport prefetch

import numpy as np

from fastlsq._entry.keys import sort_rows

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
    const Py_ssize_t* order
    const Py_ssize_t* bounds  # of the chunks, in that order
    double* sums  # per chunk, a gradient and then the residual sums


cdef inline void _rows(const Product* product, const Index* starts, const Index* columns,
                       Py_ssize_t chunk, Py_ssize_t first, int width) noexcept nogil:
    cdef Py_ssize_t place, row, entry, k = product.k, last = product.bounds[chunk + 1]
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
        for t in range(width if row < product.counted else 0):
            squares[t] += r[t] * r[t]
    for t in range(width):
        gradient[product.n * k + t] = squares[t]


cdef inline void _chunk(const Product* product, const Index* starts, const Index* columns,
                        Py_ssize_t chunk) noexcept nogil:
    cdef Py_ssize_t first, whole = product.k // WIDEST * WIDEST
    for first from 0 <= first < whole by WIDEST:
        _rows(product, starts, columns, chunk, first, WIDEST)
    if product.k - whole >= 2:
        _rows(product, starts, columns, chunk, whole, 2)
    if product.k % 2:
        _rows(product, starts, columns, chunk, product.k - 1, 1)


cdef void _task(void* context, Py_ssize_t chunk, int worker) noexcept nogil:
    cdef const Product* product = <const Product*>context
    cdef Py_ssize_t size = (product.n + 1) * product.k
    memset(product.sums + chunk * size, 0, size * sizeof(double))
    if product.narrow:
        _chunk(product, <const int32_t*>product.starts, <const int32_t*>product.columns, chunk)
    else:
        _chunk(product, <const int64_t*>product.starts, <const int64_t*>product.columns, chunk)


def order_rows(starts):
    """Rows of equal length in a run spare the processor two wrong guesses a row.

    Sorting only within blocks keeps the reads local.
    """
    keys = np.minimum(np.diff(starts), 63) + np.arange(len(starts) - 1) // SORTED_ROWS * 64
    return sort_rows(keys, np.append(0, np.bincount(keys).cumsum()))


def count_chunks(Py_ssize_t entries, Py_ssize_t n):
    """Each chunk has a gradient of its own, which must be small beside its share of the matrix."""
    cdef Py_ssize_t chunks = 1
    while (2 * chunks <= MOST_CHUNKS and 2 * chunks * WORK_PER_TASK <= entries * WORK_PER_ENTRY
           and 4 * chunks * n <= entries):
        chunks *= 2
    return chunks


def gradient(matrix, order, bounds, Py_ssize_t counted, cnp.ndarray x, b, workers):
    """A'r and the residual sums, for a valid CSR matrix whose rows' `order` is cut at `bounds`.

    x and b are contiguous matrices; None is a b of zeros.
    """
    cdef cnp.ndarray starts = matrix.indptr, columns = matrix.indices, values = matrix.data
    cdef Product product
    cdef Py_ssize_t chunk, i, chunks = len(bounds) - 1
    product.starts, product.columns = cnp.PyArray_DATA(starts), cnp.PyArray_DATA(columns)
    product.values, product.narrow = doubles(values), cnp.PyArray_ITEMSIZE(columns) == 4
    product.n, product.k, product.counted = len(x), cnp.PyArray_DIM(x, 1), counted
    product.x, product.b = doubles(x), doubles(b)
    product.order, product.bounds = indices(order), indices(bounds)
    cdef Py_ssize_t size = (product.n + 1) * product.k
    result = new_array(2, product.n + 1, product.k)
    cdef double* out = doubles(result)
    cdef Job job = start_job(NULL, 0, workers, <double>len(values) * WORK_PER_ENTRY)
    cdef Status status = NO_MEMORY
    product.sums = take(&job.arena, chunks * size)
    with nogil:
        if not job.arena.failed:
            status = run_tasks(&job, _task, &product, chunks)
            memset(out, 0, size * sizeof(double))
            for chunk in range(chunks):
                for i in range(size):
                    out[i] += product.sums[chunk * size + i]
    end_job(&job)
    check(status, AUTO)
    return result[:product.n], result[product.n]


def count_sketch_rows(Py_ssize_t rows, Py_ssize_t n):
    return sketch_rows(rows, n)
