# What every pass reads: a table that points into the caller's memory, and the tiles cut from it.
#
# The *stored* columns are the caller's predictors followed by the targets. The *working* columns
# are the ones that are solved for: [1 | predictors | targets], each scaled by a power of two and
# shifted. For a polynomial, basis polynomials of the one predictor take the predictors' place.

from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from fastlsq._native.runtime.kernels.vec cimport (
    MAX_LANES, load_doubles, load_floats, load_integers, round_up, vec,
)

cdef enum Dtype:
    FLOAT64
    FLOAT32
    INT64
    INT32
    UINT8

cdef struct Block:
    const char* data  # NULL for absent weights
    Py_ssize_t row_stride  # in bytes
    Py_ssize_t column_stride
    Py_ssize_t columns
    Dtype dtype

cdef struct Basis:
    # working value = stored value * scale - shift
    double* scale  # one per stored column
    double* shift
    bint identity  # all scales are 1 and all shifts 0
    double stretch  # takes a polynomial's shifted predictor to [-1, 1]
    double root_weight_scale  # multiplies the square roots of the weights
    # For a polynomial: n x n, column j is working column j in powers of the scaled predictor.
    double* powers
    # Newton's basis, where Chebyshev's does not suit the rows. Working column j + 1 is column j
    # times (x - nodes[j]) gains[j]. The gains follow the nodes in memory.
    double* nodes
    double* gains
    Py_ssize_t distinct  # how many of the nodes are; 0 for Chebyshev's basis

cdef struct Table:
    Py_ssize_t rows
    const Py_ssize_t* index  # row i is the blocks' row index[i]; NULL for all rows in order
    Py_ssize_t predictors  # stored
    Py_ssize_t targets
    Py_ssize_t n  # working columns before the targets
    const Block* blocks  # the predictors' and then the targets'; none holds both
    # A complex problem is [Re A, -Im A | Re b] above [Im A, Re A | Im b]. These are the blocks of
    # the lower half, and the second of `blocks` is negated. NULL for a real problem.
    const Block* imaginary_blocks
    Py_ssize_t block_count
    Block weights
    bint equal_weights  # read every positive weight as 1
    bint intercept  # working column 0 is constant and is never penalised
    bint polynomial
    bint prepared  # the blocks hold the working columns themselves, the constant included
    # For rows that stand for others: each predictor's precision in those. NULL to look at the data.
    const double* precisions
    double rounding  # relative error that making those rows may have added to a column
    double log_decay  # a row's weight falls by this much, in logarithm, for each row after it
    bint drop  # leave out the rows that are not finite
    double ridge
    Basis basis

cdef enum Form:
    STORED  # the stored columns as they are
    WEIGHTED  # the working columns times the square roots of the weights
    EXACT  # the working columns in double-double, with the weights apart

cdef struct Tile:
    # Column-major and zero-padded: to a multiple of MAX_LANES rows, and by BLOCK - 1 columns.
    double* data
    double* low  # the low parts in EXACT form
    double* weights  # zero for a row that is left out or is padding
    double* roots  # of the weights
    double* spare  # one column
    Py_ssize_t ld
    Py_ssize_t rows  # with the padding
    Py_ssize_t kept  # rows of data with a positive weight
    bint weighted  # `weights` is filled in
    bint penalty  # the rows are the ridge penalty's, not data
    # If the lanes hold different problems: each one's shifts and then its stretch. Else NULL.
    const double* lane_basis
    # The memory that the next tile will be read from, which kernels fetch while they compute.
    const char* ahead
    const char* ahead_end

cdef extern from *:
    enum:
        BLOCK "4"  # matrix kernels work on BLOCK x BLOCK pieces


cdef inline double element(const char* address, Dtype dtype) noexcept nogil:
    if dtype == FLOAT64:
        return (<const double*>address)[0]
    if dtype == FLOAT32:
        return (<const float*>address)[0]
    if dtype == INT64:
        return <double>(<const int64_t*>address)[0]
    if dtype == INT32:
        return (<const int32_t*>address)[0]
    return (<const uint8_t*>address)[0]


cdef inline Py_ssize_t item_size(Dtype dtype) noexcept nogil:
    return 1 if dtype == UINT8 else 4 if dtype == FLOAT32 or dtype == INT32 else 8


cdef inline Block block_of(const void* data, Py_ssize_t columns, Py_ssize_t row_stride,
                           Py_ssize_t column_stride) noexcept nogil:
    """A block of doubles, with its strides in elements."""
    cdef Block block
    block.data = <const char*>data
    block.columns = columns
    block.row_stride = row_stride * <Py_ssize_t>sizeof(double)
    block.column_stride = column_stride * <Py_ssize_t>sizeof(double)
    block.dtype = FLOAT64
    return block


cdef inline void start_table(Table* table, Py_ssize_t rows, Py_ssize_t predictors,
                             Py_ssize_t targets, const Block* blocks,
                             Py_ssize_t block_count) noexcept nogil:
    """A plain linear problem: no weights, intercept or penalty."""
    table.rows = rows
    table.n = table.predictors = predictors
    table.targets = targets
    table.blocks = blocks
    table.block_count = block_count
    table.imaginary_blocks = NULL
    table.index = NULL
    table.weights.data = NULL
    table.equal_weights = table.intercept = table.polynomial = table.prepared = table.drop = False
    table.precisions = NULL
    table.ridge = table.rounding = table.log_decay = 0


cdef inline void prepare_table(Table* table, const Block* block, Py_ssize_t rows,
                               const double* precisions) noexcept nogil:
    """Swap the table's data for weighted rows in its working basis, such as their triangle."""
    table.precisions = precisions
    table.blocks = block
    table.block_count = 1
    table.rows = rows
    table.index = NULL
    table.weights.data = NULL
    table.drop = False
    table.prepared = True
    table.basis.identity = False


cdef inline double value_at(const Table* table, const Block* block, Py_ssize_t row,
                            Py_ssize_t column) noexcept nogil:
    if table.index != NULL:
        row = table.index[row]
    return element(block.data + row * block.row_stride + column * block.column_stride, block.dtype)


cdef inline double weight_if_kept(const Table* table, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t b, c
    if table.drop:
        for b in range(table.block_count):
            for c in range(table.blocks[b].columns):
                if not isfinite(value_at(table, table.blocks + b, row, c)):
                    return 0
    cdef double weight = 1
    if table.weights.data != NULL:
        weight = value_at(table, &table.weights, row, 0)
    return weight if isfinite(weight) else 0


cdef inline Py_ssize_t count_halves(const Table* table) noexcept nogil:
    """Of the real form: 2 for a complex problem, and else 1."""
    return 1 + (table.imaginary_blocks != NULL)


cdef inline Py_ssize_t real_rows(const Table* table) noexcept nogil:
    return table.rows * count_halves(table)


cdef inline bint is_wide(const Table* table) noexcept nogil:
    return real_rows(table) < table.n and not table.polynomial


cdef inline Py_ssize_t stored_columns(const Table* table) noexcept nogil:
    return table.predictors + table.targets


cdef inline Py_ssize_t tile_columns(const Table* table) noexcept nogil:
    return max(table.n, table.predictors) + table.targets + BLOCK - 1


cdef inline double* slot(const Table* table, Form form, const Tile* tile,
                         Py_ssize_t stored) noexcept nogil:
    """Where a stored column lands in a tile."""
    if form == STORED or table.prepared:
        return tile.data + stored * tile.ld
    if table.polynomial and stored == 0:
        return tile.spare
    return tile.data + (stored + table.n - table.predictors) * tile.ld


cdef inline vec load_elements(const char* address, Dtype dtype, int count) noexcept nogil:
    """The first lanes from contiguous FLOAT64, FLOAT32 or INT64."""
    if dtype == INT64:
        return load_integers(<const int64_t*>address, count)
    if dtype == FLOAT64:
        return load_doubles(<const double*>address, count)
    return load_floats(<const float*>address, count)


cdef inline Py_ssize_t tile_ld(Py_ssize_t rows) noexcept nogil:
    """An odd number of cache lines, so that columns do not compete for the same cache sets."""
    return round_up(rows, MAX_LANES) | MAX_LANES


cdef inline Py_ssize_t tile_size(const Table* table, Form form, Py_ssize_t rows) noexcept nogil:
    return tile_ld(rows) * (tile_columns(table) * (2 if form == EXACT else 1) + 3)


cdef inline Tile place_tile(const Table* table, Py_ssize_t rows, double* memory) noexcept nogil:
    cdef Tile tile
    tile.ld = tile_ld(rows)
    tile.weights = memory
    tile.roots = memory + tile.ld
    tile.spare = memory + 2 * tile.ld
    tile.data = memory + 3 * tile.ld
    tile.low = tile.data + tile.ld * tile_columns(table)
    tile.ahead = tile.ahead_end = NULL
    tile.rows = tile.kept = 0
    tile.lane_basis = NULL
    tile.weighted = tile.penalty = False
    memset(tile.low - (BLOCK - 1) * tile.ld, 0, (BLOCK - 1) * tile.ld * sizeof(double))
    return tile
