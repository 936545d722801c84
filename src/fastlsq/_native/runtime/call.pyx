"""What every binding needs: a job, tables that point at arrays, and errors."""

from fastlsq._native.runtime.arena cimport arena_on, rewind, take
from fastlsq._native.runtime.kernels.table cimport (
    FLOAT32, FLOAT64, INT32, INT64, UINT8, Dtype, item_size, start_table,
)
from fastlsq._native.runtime.pool cimport MAX_WORKERS, WORK_PER_TASK, job_on
from fastlsq._native.runtime.spec cimport DROP, METHOD, parse_workers
from fastlsq._native.runtime.status cimport (
    AUTO, CHOLESKY, DEFICIENT, ILL_CONDITIONED, INTERRUPTED, NEGATIVE_WEIGHT, NO_CONVERGENCE,
    NO_MEMORY, NOT_FINITE, OK, OUT_OF_RANGE, TOO_LARGE,
)

from numpy.linalg import LinAlgError

from fastlsq._native.runtime.errors import BadValueError
from fastlsq._native.runtime.workers import allowed_workers

cdef extern from "numpy/arrayobject.h":
    void PyArray_CLEARFLAGS(cnp.ndarray array, int flags)

cnp.import_array()

# In the order of the enum.
cdef tuple METHODS = ("auto", "cholesky", "qr", "svd", "sketch", "sketch_only")


cdef int check(Status status, Method method) except -1:
    """Turn a status into its exception."""
    if status == OK:
        return 0
    if status == INTERRUPTED:
        return -1
    if status == NOT_FINITE or status == NEGATIVE_WEIGHT:
        raise BadValueError
    if status == NO_MEMORY:
        raise MemoryError("not enough memory for the solver's workspace")
    if status == TOO_LARGE:
        raise ValueError("the problem has too many columns for LAPACK's integers")
    if status == ILL_CONDITIONED or (status == DEFICIENT and method == CHOLESKY):
        raise LinAlgError("the matrix is too ill-conditioned for method='cholesky' to be accurate; "
                          "use method='auto', 'qr' or 'svd'")
    if status == DEFICIENT:
        raise LinAlgError(f"the matrix is rank deficient, which method={METHODS[method]!r} cannot "
                          "solve; use method='auto' or 'svd'")
    if status == NO_CONVERGENCE:
        raise LinAlgError("LAPACK's SVD did not converge")
    if status == OUT_OF_RANGE:
        raise OverflowError("an expanding or decaying window needs weighted values between about "
                            "1e-100 and 1e100 in size; rescale the data")
    raise OverflowError("the coefficients are too large for float64; rescale the data")


cdef str method_name(Method method):
    return METHODS[method]


cdef Method dense_method(Spec spec) except *:
    if not spec.options & METHOD:
        return AUTO
    if not isinstance(spec.method, str) or spec.method not in METHODS:
        raise ValueError(f"method must be one of {METHODS} for a dense matrix; got {spec.method!r}")
    return <Method><int>METHODS.index(spec.method)


cdef void hire(Job* job, object workers, double work) except *:
    """Give the job its workers, for about `work` multiply-adds."""
    job.workers = parse_workers(workers)
    if work < 2 * WORK_PER_TASK:
        job.workers = 1
    elif job.workers == 0:
        job.workers = min(allowed_workers(), MAX_WORKERS)


cdef Job start_job(void* buffer, Py_ssize_t size, object workers, double work) except *:
    """Pair with `end_job`."""
    cdef Job job = job_on(arena_on(buffer, size, True), 1, True)
    hire(&job, workers, work)
    return job


cdef double table_work(const Table* table) noexcept:
    return <double>table.rows * (table.n + table.targets + 3) * (table.n / 2.0 + 8)


cdef void end_job(Job* job) noexcept:
    rewind(&job.arena, arena_on(NULL, 0, True))


cdef inline int _dtype(cnp.ndarray array) noexcept:
    """For complex numbers, that of their parts."""
    cdef int number = cnp.PyArray_TYPE(array)
    if number == cnp.NPY_FLOAT64 or number == cnp.NPY_COMPLEX128:
        return FLOAT64
    if number == cnp.NPY_FLOAT32 or number == cnp.NPY_COMPLEX64:
        return FLOAT32
    if cnp.PyTypeNum_ISSIGNED(number) and cnp.PyArray_ITEMSIZE(array) >= 4:
        return INT64 if cnp.PyArray_ITEMSIZE(array) == 8 else INT32
    return UINT8 if number == cnp.NPY_UINT8 or number == cnp.NPY_BOOL else -1


cdef bint is_readable(object array) noexcept:
    return (cnp.PyArray_CheckExact(array) and cnp.PyArray_NDIM(array) >= 1 and _dtype(array) >= 0
            and cnp.PyArray_ISBEHAVED_RO(array))


def readable(array):
    """Whether the kernels can read this object in place."""
    return is_readable(array)


cdef Block array_block(cnp.ndarray array, int row_axis) noexcept:
    """The rows of a readable array, and its columns if an axis follows."""
    cdef Block block
    cdef bint has_columns = cnp.PyArray_NDIM(array) > row_axis + 1
    block.data = cnp.PyArray_BYTES(array)
    block.dtype = <Dtype>_dtype(array)
    block.row_stride = cnp.PyArray_STRIDE(array, row_axis)
    block.columns = cnp.PyArray_DIM(array, row_axis + 1) if has_columns else 1
    block.column_stride = cnp.PyArray_STRIDE(array, row_axis + 1) if has_columns else 0
    return block


cdef Py_ssize_t _add_blocks(object arrays, Block* blocks, Py_ssize_t* count) except -1:
    """Append an array or a list of arrays, and return the number of columns.

    A data frame's columns are often evenly spaced in one buffer. They are joined again here.
    """
    cdef Py_ssize_t columns = 0
    cdef Block block
    cdef Block* last = NULL
    if cnp.PyArray_CheckExact(arrays):
        block = blocks[count[0]] = array_block(arrays, 0)
        count[0] += 1
        if not is_complex(arrays):
            return block.columns
        block.data += item_size(block.dtype)
        blocks[count[0]] = block
        count[0] += 1
        return 2 * block.columns
    for array in arrays:
        block = array_block(array, 0)
        columns += block.columns
        if (last != NULL and block.columns == 1 and block.dtype == last.dtype
                and block.row_stride == last.row_stride):
            if last.columns == 1:
                last.column_stride = block.data - last.data
            if block.data == last.data + last.columns * last.column_stride:
                last.columns += 1
                continue
        last = blocks + count[0]
        last[0] = block
        count[0] += 1
    return columns


cdef inline Py_ssize_t _parts(object arrays) except -1:
    return 1 + is_complex(arrays) if cnp.PyArray_CheckExact(arrays) else len(arrays)


cdef int point_table(Table* table, object predictors, object targets, object weights, Spec spec,
                     Job* job) except -1:
    """Each side is a readable array, or a list of real ones side by side.

    Complex predictors need complex targets. For real ones, the targets' parts stand side by side.
    """
    cdef Py_ssize_t n, k, count = 0, most = _parts(predictors) + _parts(targets)
    cdef Block* blocks = <Block*>take(&job.arena, (most + 2) * sizeof(Block) // sizeof(double))
    if job.arena.failed:
        raise MemoryError
    n = _add_blocks(predictors, blocks, &count)
    k = _add_blocks(targets, blocks, &count)
    first = targets if cnp.PyArray_CheckExact(targets) else targets[0]
    start_table(table, cnp.PyArray_DIM(first, 0), n, k, blocks, count)
    if is_complex(predictors):
        blocks[5] = blocks[3]
        blocks[3] = blocks[1]
        blocks[4] = blocks[0]
        table.imaginary_blocks = blocks + 3
        table.block_count = 3
        table.targets = k // 2
    if weights is not None:
        table.weights = array_block(weights, 0)
    table.intercept, table.polynomial = spec.intercept, spec.degree is not None
    table.n = spec.intercept + (<Py_ssize_t>spec.degree if table.polynomial else n)
    table.ridge, table.drop = spec.ridge, spec.options & DROP != 0
    return 0


cdef cnp.ndarray new_array(int axes, Py_ssize_t first, Py_ssize_t second):
    cdef cnp.npy_intp[2] shape = [first, second]
    return cnp.PyArray_EMPTY(axes, shape, cnp.NPY_FLOAT64, False)


cdef object frozen(cnp.ndarray array):
    PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
    return array
