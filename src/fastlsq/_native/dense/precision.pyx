"""How coarsely each predictor of a table was rounded. `rounding.pxd` has the rules."""

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, sqrt

from fastlsq._native.runtime.kernels.rounding cimport is_exact, rank_tolerance
from fastlsq._native.runtime.kernels.table cimport (
    FLOAT32, INT32, UINT8, Block, value_at, weight_if_kept,
)

# Below this offset float64's rounding is within the tolerance, so the rows need not be read.
cdef double HARMLESS_OFFSET = 5


cdef double coarsest_precision(const Table* table) noexcept nogil:
    """A bound that reads no rows. A polynomial's columns are our own."""
    cdef Py_ssize_t b = 0, column = 0
    cdef double precision = DBL_EPSILON
    if table.polynomial:
        return precision
    if table.precisions != NULL:
        for column in range(table.predictors):
            precision = max(precision, table.precisions[column])
        return precision
    while column < table.predictors:
        if table.blocks[b].dtype == FLOAT32:
            return FLT_EPSILON
        column += table.blocks[b].columns
        b += 1
    return precision


cdef bint _all_exact(const Table* table, const Block* block, Py_ssize_t column,
                     double precision) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(table.rows):
        if (not is_exact(value_at(table, block, row, column), precision)
                and weight_if_kept(table, row) > 0):
            return False
    return True


cdef double column_precision(const Table* table, Py_ssize_t column, double offset) noexcept nogil:
    """0 for whole numbers. Ordinary data show in their first row that they are not."""
    cdef Py_ssize_t b = 0
    if table.precisions != NULL:
        return table.precisions[column]
    while column >= table.blocks[b].columns:
        column -= table.blocks[b].columns
        b += 1
    if table.blocks[b].dtype == INT32 or table.blocks[b].dtype == UINT8:
        return 0
    cdef double precision = FLT_EPSILON if table.blocks[b].dtype == FLOAT32 else DBL_EPSILON
    if precision == DBL_EPSILON and offset < HARMLESS_OFFSET:
        return precision
    if _all_exact(table, table.blocks + b, column, precision) and (
            table.imaginary_blocks == NULL
            or _all_exact(table, table.imaginary_blocks + b, column, precision)):
        return 0
    return precision


cdef void find_precisions(const Table* table, double* precisions) noexcept nogil:
    """Of every predictor, for rows that will stand for the table's."""
    cdef Py_ssize_t j
    for j in range(table.predictors):
        precisions[j] = column_precision(table, j, INFINITY if table.intercept else 1)


cdef double uncentred_noise(const Table* table) noexcept nogil:
    """A bound on the noise of a column without offset, and on the tolerance's singular value."""
    return max(2 * coarsest_precision(table), table.rounding,
               rank_tolerance(table.n) * sqrt(<double>table.n))
