"""Take the root of a fit's covariance from the working basis to the caller's coefficients."""

cimport numpy as cnp
from libc.math cimport NAN, fabs, frexp, ldexp, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from fastlsq._core.lapack cimport Matrix, all_finite, multiply, semidefinite_root, view
from fastlsq._core.pool cimport Job
from fastlsq._core.status cimport AUTO
from fastlsq._entry.call cimport STACK_BYTES, check, doubles, end_job, frozen, new_array, start_job
from fastlsq._kernels.small cimport chebyshev_to_powers, dot, newton_to_powers

cnp.import_array()

cdef struct Mapping:
    Py_ssize_t n
    Py_ssize_t predictors
    bint intercept
    const double* shift
    const double* stretch  # NULL unless it is a polynomial
    const double* nodes  # and then the gains; NULL or zeros for Chebyshev's basis
    const int32_t* exponents  # NULL if nothing was scaled
    const uint8_t* unidentified


cdef inline const void* _data(dict arrays, str name) except? NULL:
    array = arrays.get(name)
    return NULL if array is None else cnp.PyArray_DATA(array)


cdef inline void _map_row(const Mapping* mapping, const double* row, double* out,
                          double* scratch) noexcept nogil:
    cdef Py_ssize_t j, n = mapping.n
    cdef int exponent, extra = 0
    cdef double stretch
    if mapping.stretch != NULL:
        # In powers of x over about its range, which cannot overflow on the way.
        stretch = frexp(mapping.stretch[0], &extra)
        if mapping.nodes == NULL or mapping.nodes[n] == 0:
            chebyshev_to_powers(row, n, ldexp(mapping.shift[0], extra), stretch, out, scratch)
        else:
            for j in range(2 * n):
                scratch[j] = ldexp(mapping.nodes[j], extra if j < n else -extra)
            newton_to_powers(row, n, scratch, scratch + n, out)
    else:
        memcpy(out, row, n * sizeof(double))
        if mapping.intercept:
            out[0] -= dot(row + 1, mapping.shift, n - 1)
    for j in range(n if extra or mapping.exponents != NULL else 0):
        exponent = j * extra
        if mapping.exponents != NULL and mapping.stretch != NULL:
            exponent += (j + 1 - mapping.intercept) * mapping.exponents[0]
        elif mapping.exponents != NULL and j >= mapping.intercept:
            exponent += mapping.exponents[j - mapping.intercept]
        out[j] = ldexp(out[j], exponent)
    for j in range(n if mapping.unidentified != NULL else 0):
        if mapping.unidentified[j]:
            out[j] = NAN


cdef inline double _length(const double* column, Py_ssize_t count,
                           Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t i
    cdef double size = 1e-300, square = 0
    for i in range(count):
        size = max(size, fabs(column[i * stride]))
    cdef double inverse = 1 / size
    for i in range(count):
        square += (column[i * stride] * inverse) * (column[i * stride] * inverse)
    return size * sqrt(square)


def sandwich_root(cnp.ndarray meat, cnp.ndarray root):
    """For each fit, rows whose outer products sum to P meat P'. `root` holds each design's P'."""
    cdef char[STACK_BYTES] buffer
    cdef int last = cnp.PyArray_NDIM(meat) - 1
    cdef Py_ssize_t fit, i, rank = cnp.PyArray_DIM(meat, last)
    cdef Py_ssize_t n = cnp.PyArray_DIM(root, cnp.PyArray_NDIM(root) - 1)
    cdef cnp.npy_intp[40] dims
    for i in range(last):
        dims[i] = cnp.PyArray_DIM(meat, i)
    dims[last] = n
    result, memory = cnp.PyArray_EMPTY(last + 1, dims, cnp.NPY_FLOAT64, 0), new_array(2, rank, rank)
    cdef Py_ssize_t fits = cnp.PyArray_SIZE(result) // max(rank * n, 1)
    cdef Py_ssize_t targets = cnp.PyArray_SIZE(result) // max(cnp.PyArray_SIZE(root), 1)
    cdef Matrix middle, out, half = view(doubles(memory), rank, rank, rank)
    cdef Job job = start_job(buffer, STACK_BYTES, 1, 0)
    try:
        for fit in range(fits):
            middle = view(doubles(meat) + fit * rank * rank, rank, rank, rank)
            out = view(doubles(result) + fit * rank * n, n, rank, n)
            if all_finite(middle):
                check(semidefinite_root(middle, half, &job.arena), AUTO)
                multiply(1, view(doubles(root) + fit // targets * rank * n, n, rank, n), b"N",
                         half, b"N", 0, out)
            else:
                for i in range(rank * n):
                    out.data[i] = NAN
    finally:
        end_job(&job)
    return result


def spread(dict arrays, cnp.ndarray root, bint intercept, bint classical, bint whole):
    """The standard errors; or if `whole`, rows whose outer products sum to the covariance.

    A classical `root` is the design's, and each target scales it by its own deviation. Otherwise
    there is one per target, ready to use. All arrays are contiguous: see `results.pxd`.
    """
    cdef cnp.ndarray sums = arrays["rss"], ranks = arrays["rank"], shifts = arrays["shift"]
    cdef int axes = cnp.PyArray_NDIM(sums), last = cnp.PyArray_NDIM(root) - 1
    cdef Py_ssize_t rows = cnp.PyArray_DIM(root, last - 1), n = cnp.PyArray_DIM(root, last)
    cdef Py_ssize_t design, fit, i, j, t, designs = cnp.PyArray_SIZE(ranks)
    cdef Py_ssize_t k = cnp.PyArray_SIZE(sums) // max(designs, 1)
    cdef Py_ssize_t p = cnp.PyArray_DIM(shifts, cnp.PyArray_NDIM(shifts) - 1)
    cdef Py_ssize_t size = rows * n if whole else n
    cdef cnp.npy_intp[40] dims
    for i in range(axes):
        dims[i] = cnp.PyArray_DIM(sums, i)
    dims[axes] = rows
    dims[axes + whole] = n
    result = cnp.PyArray_EMPTY(axes + 1 + whole, dims, cnp.NPY_FLOAT64, False)
    memory = new_array(1, (rows + 3) * n, 0)
    cdef double* out = doubles(result)
    cdef double* mapped = doubles(memory)
    cdef double* lengths = mapped + rows * n
    cdef const double* roots = doubles(root)
    cdef const double* rss = doubles(sums)
    cdef const int64_t* rank = <const int64_t*>cnp.PyArray_DATA(ranks)
    cdef const int64_t* kept = <const int64_t*>_data(arrays, "nobs")
    cdef double factor
    cdef Mapping mapping
    mapping.n, mapping.predictors, mapping.intercept = n, p, intercept
    mapping.shift, mapping.stretch = doubles(shifts), <const double*>_data(arrays, "stretch")
    mapping.nodes = <const double*>_data(arrays, "nodes")
    mapping.exponents = <const int32_t*>_data(arrays, "exponents")
    mapping.unidentified = <const uint8_t*>_data(arrays, "unidentified")
    for design in range(designs):
        for t in range(k):
            fit = design * k + t
            if t == 0 or not classical:
                for i in range(rows):
                    _map_row(&mapping, roots + ((design if classical else fit) * rows + i) * n,
                             mapped + i * n, lengths + n)
                for j in range(n):
                    lengths[j] = _length(mapped + j, rows, n)
            factor = 1
            if classical:
                factor = (sqrt(rss[fit] / (kept[design] - rank[design]))
                          if kept[design] > rank[design] else NAN)
            if mapping.exponents != NULL:
                factor = ldexp(factor, -mapping.exponents[p + t])
            for j in range(size):
                out[fit * size + j] = (mapped[j] if whole else lengths[j]) * factor
        mapping.shift += p
        mapping.stretch += mapping.stretch != NULL
        mapping.nodes += 2 * n * (mapping.nodes != NULL)
        mapping.exponents += (p + k + 1) * (mapping.exponents != NULL)
        mapping.unidentified += n * (mapping.unidentified != NULL)
    return frozen(result)
