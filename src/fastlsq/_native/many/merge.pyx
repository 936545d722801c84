"""Merge the triangles of several chunks of rows. `_linalg/triangle.py` describes their fields."""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs

from fastlsq._native.runtime.call cimport array_block, doubles, new_array
from fastlsq._native.runtime.kernels.table cimport Block, element
from fastlsq._native.runtime.lapack cimport Matrix, at, eliminate_first_column, view

from fastlsq._native.many.many_bindings import Fits
from fastlsq._native.runtime.spec import specify

cnp.import_array()

cdef struct Part:
    # One triangle, copied. Its rows lie in the stack of all.
    Matrix rows
    double* scales
    double* shifts
    double weight  # takes its rows to the common scale of the weights


cdef void _read(object array, Matrix out):
    cdef Block block = array_block(array, 0)
    cdef Py_ssize_t i, j
    for j in range(out.columns):
        for i in range(out.rows):
            at(out, i, j)[0] = element(block.data + i * block.row_stride + j * block.column_stride,
                                       block.dtype)


cdef inline bint _is_occupied(Matrix rows, Py_ssize_t column) noexcept:
    cdef Py_ssize_t i
    for i in range(rows.rows):
        if at(rows, i, column)[0] != 0:
            return True
    return False


cdef void _share_basis(Part* parts, Py_ssize_t count, Py_ssize_t j, Py_ssize_t heaviest,
                       double* scale, double* shift) noexcept:
    """Choose stored column j's scale and shift, and take every part to them."""
    cdef Py_ssize_t i, s
    cdef double ratio, least = INFINITY, most = 0
    cdef double* column
    for s in range(count):
        most = max(most, parts[s].scales[j])
        if parts[s].shifts[j] != 0 or _is_occupied(parts[s].rows, 1 + j):  # zeros have any scale
            least = min(least, parts[s].scales[j])
    scale[0] = min(least, most)
    # The heaviest part's shift is near the mean, and is exact for a constant column.
    shift[0] = parts[heaviest].shifts[j] * min(scale[0] / parts[heaviest].scales[j], 1)
    for s in range(count):
        ratio, column = min(scale[0] / parts[s].scales[j], 1), at(parts[s].rows, 0, 1 + j)
        for i in range(parts[s].rows.rows):
            column[i] = column[i] * ratio * parts[s].weight
        column[0] += parts[s].rows.data[0] * (parts[s].shifts[j] * ratio - shift[0])


cdef object _reduced(cnp.ndarray columns, Py_ssize_t n, bint stiff):
    """At most n + 1 rows with the same fits, and a first column that is zero below its top."""
    cdef Py_ssize_t i, j, width = cnp.PyArray_DIM(columns, 0), height = cnp.PyArray_DIM(columns, 1)
    cdef Matrix matrix = view(doubles(columns), height, width, height)
    if height <= n + 1 and not stiff:
        work = new_array(1, width, 0)
        eliminate_first_column(matrix, doubles(work))
        return columns.T
    fits = Fits(columns[:n].T, columns[n:].T, None, specify())
    rows, (units, _, _, _), _, _, _ = fits.triangle(stiff=stiff)
    matrix = view(doubles(rows), n + 1, width, n + 1)
    for j in range(width):
        for i in range(n + 1):
            at(matrix, i, j)[0] /= doubles(units)[j]
    return rows


def merge_triangles(list triangles, Py_ssize_t predictors, *, bint stiff):
    """A triangle's first four fields: the QR of the stacked rows, once they share a basis."""
    cdef Py_ssize_t j, s, height = 0, heaviest = 0, kept = 0, count = len(triangles)
    cdef Py_ssize_t stored = len(triangles[0].basis.scales)
    cdef double mean, weight_scale = INFINITY, log_weights = 0
    for triangle in triangles:
        height += len(triangle.rows)
        weight_scale = min(weight_scale, <double>triangle.basis.root_weight_scale)
        kept += <Py_ssize_t>triangle.kept
        log_weights += <double>triangle.log_weights
    columns, memory = new_array(2, stored + 1, height), new_array(2, count, sizeof(Part) // 8)
    bases = new_array(2, count, 2 * stored)
    cdef Part* parts = <Part*>doubles(memory)
    cdef double* top = doubles(columns)
    for s, triangle in enumerate(triangles):
        parts[s].rows = view(top, len(triangle.rows), stored + 1, height)
        parts[s].scales = doubles(bases) + 2 * stored * s
        parts[s].shifts = parts[s].scales + stored
        parts[s].weight = weight_scale / <double>triangle.basis.root_weight_scale
        _read(triangle.rows, parts[s].rows)
        _read(triangle.basis.scales, view(parts[s].scales, stored, 1, stored))
        _read(triangle.basis.shifts, view(parts[s].shifts, stored, 1, stored))
        top[0] *= parts[s].weight  # the ones are zero below each first row
        if fabs(top[0]) > fabs(parts[heaviest].rows.data[0]):
            heaviest = s
        top += parts[s].rows.rows

    scales, shifts = new_array(1, stored, 0), new_array(1, stored, 0)
    cdef double* shift = doubles(shifts)
    for j in range(stored):
        _share_basis(parts, count, j, heaviest, doubles(scales) + j, shift + j)
    rows = _reduced(columns, predictors + 1, stiff)
    cdef Matrix merged = view(doubles(rows), len(rows), stored + 1, len(rows))
    for j in range(stored):  # shift by the mean
        mean = shift[j] + at(merged, 0, 1 + j)[0] / merged.data[0]
        at(merged, 0, 1 + j)[0] -= merged.data[0] * (mean - shift[j])
        shift[j] = mean
    return rows, (scales, shifts, weight_scale, 1.0), kept, log_weights
