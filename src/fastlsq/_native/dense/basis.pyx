"""The working basis: the scales and shifts that make a table safe to sum, and the way back.

Scales are powers of two, so they are exact; they are 1 unless squares would leave float64's range.
With an intercept each column is shifted by about its mean, which takes the offset out of
timestamps and prices. A constant column is shifted by exactly its value, and becomes zero.
"""

from libc.math cimport INFINITY, fabs, frexp, isfinite, isnan, ldexp, sqrt

from fastlsq._native.dense.kernels.coefficients cimport (
    MAX_TERMS, Frame, expand_in_powers, scaled_by, write_coefficients,
)
from fastlsq._native.dense.kernels.tiles cimport widen_range
from fastlsq._native.dense.sweep cimport Sweep, new_sweep, run_sweep
from fastlsq._native.runtime.arena cimport Arena, rewind, take
from fastlsq._native.runtime.kernels.rounding cimport differ_by_rounding
from fastlsq._native.runtime.kernels.table cimport (
    STORED, Basis, Block, Tile, stored_columns, value_at, weight_if_kept,
)
from fastlsq._native.runtime.kernels.twofold cimport Twofold
from fastlsq._native.runtime.pool cimport should_stop
from fastlsq._native.runtime.status cimport INTERRUPTED, NEGATIVE_WEIGHT, NO_MEMORY, NOT_FINITE, OK


cdef Status start_basis(Table* table, Job* job) noexcept nogil:
    """Give the table the identity basis."""
    cdef Basis* basis = &table.basis
    cdef Py_ssize_t j, stored = stored_columns(table)
    cdef Py_ssize_t square = table.n * table.n if table.polynomial else 0
    cdef Py_ssize_t terms = table.n if table.polynomial else 0
    basis.scale = take(&job.arena, 2 * (stored + terms) + square)
    if job.arena.failed:
        return NO_MEMORY
    basis.shift = basis.scale + stored
    basis.powers = basis.shift + stored
    basis.nodes = basis.powers + square
    basis.gains = basis.nodes + terms
    basis.distinct = 0
    for j in range(stored):
        basis.scale[j] = 1
        basis.shift[j] = 0
    basis.stretch = basis.root_weight_scale = 1
    basis.identity = True
    return OK


cdef inline int _exponent(double value) noexcept nogil:
    cdef int exponent = 1
    if value != 1:
        frexp(value, &exponent)
    return exponent


cdef inline double _unit_scale(double size) noexcept nogil:
    """The power of two that takes `size` to about 1."""
    return ldexp(1, -max(min(_exponent(size), 1022), -1022))


cdef inline double _safe_scale(double size) noexcept nogil:
    return 1 if 1e-20 < size < 1e20 else _unit_scale(size)


cdef inline Frame _frame(const Table* table) noexcept nogil:
    cdef Frame frame
    frame.n, frame.intercept, frame.polynomial = table.n, table.intercept, table.polynomial
    frame.shift, frame.stretch = table.basis.shift, table.basis.stretch
    frame.nodes = table.basis.nodes if table.basis.distinct else NULL
    return frame


cdef void _tabulate_powers(Table* table) noexcept nogil:
    """Expand each basis polynomial in powers of the scaled predictor."""
    cdef Frame frame = _frame(table)
    cdef Twofold[MAX_TERMS] powers
    cdef Py_ssize_t i, j, n = table.n
    cdef double* column
    for j in range(n):
        column = table.basis.powers + j * n
        for i in range(n):
            column[i] = i == j
        expand_in_powers(&frame, column, NULL, j + 1, powers)
        for i in range(j + 1):
            column[i] = powers[i].high


cdef void _span_polynomial(Table* table, double low, double high) noexcept nogil:
    """Map [low, high] to [-1, 1]."""
    cdef Basis* basis = &table.basis
    if low <= high:
        basis.scale[0] = _unit_scale(max(fabs(low), fabs(high)))
        low *= basis.scale[0]
        high *= basis.scale[0]
        basis.shift[0] = low + (high - low) / 2
        basis.stretch = 2 / (high - low) if high > low else 1
    _tabulate_powers(table)


cdef Status choose_nodes(Table* table, Job* job) noexcept nogil:
    """Change to Newton's basis on Leja's points: each is where the last weighted column is largest.

    That is elimination with pivoting, so the columns are far from dependent however x and the
    weights are spread: over many decades, in clumps, or with a far row. The table has been scaled.
    """
    cdef Arena mark = job.arena
    cdef Basis* basis = &table.basis
    cdef double* x = take(&job.arena, 2 * table.rows)
    cdef double* column = x + table.rows
    cdef Py_ssize_t i, j, peak = 0, distinct = 0
    cdef double node, gain, largest = 0
    if job.arena.failed:
        return NO_MEMORY
    for i in range(table.rows):
        column[i] = sqrt(weight_if_kept(table, i)) * basis.root_weight_scale
        x[i] = value_at(table, table.blocks, i, 0) if column[i] > 0 else 0
        if not table.intercept:
            column[i] *= fabs(x[i] * basis.scale[0])
        if column[i] > largest:
            peak, largest = i, column[i]
    cdef double size = largest
    gain = 1
    for j in range(table.n):
        if should_stop(job, 0):
            return INTERRUPTED
        distinct += largest > 0
        node, largest = x[peak], 0
        for i in range(table.rows):
            column[i] *= (0 if differ_by_rounding(x[i], node)
                          else fabs(x[i] * basis.scale[0] - node * basis.scale[0]) * gain)
            if column[i] > largest:
                peak, largest = i, column[i]
        gain = _unit_scale(largest / size) if largest > 0 else 1
        basis.nodes[j], basis.gains[j] = node * basis.scale[0], gain
    basis.distinct = distinct
    _tabulate_powers(table)
    rewind(&job.arena, mark)
    return OK


cdef Status anchor_on_sample(Table* table, Job* job) noexcept nogil:
    """Choose the shifts from evenly spaced rows, which saves a pass. The ladder checks them.

    Only kept rows count: no later correction could take a shift back to exactly zero.
    """
    # Each column's error adds 1 / samples to the intercept's inflation; a polynomial needs its
    # range to within about 1 / degree².
    cdef Py_ssize_t samples = 16 + 2 * table.n * (4 * table.n if table.polynomial else 1)
    cdef Py_ssize_t step = table.rows // samples | 1  # odd, so as not to lock on to a period of 2
    cdef Py_ssize_t b, c, i, j = 0, count = (table.rows + step // 2) // step
    cdef const Block* block
    cdef double value, anchor, deviation, mass, low, high
    cdef double* weights = take(&job.arena, count)
    if job.arena.failed:
        return NO_MEMORY
    for i in range(count):
        weights[i] = weight_if_kept(table, step // 2 + i * step)
    for b in range(table.block_count):
        block = table.blocks + b
        for c in range(block.columns):
            anchor = deviation = mass = 0
            low, high = INFINITY, -INFINITY
            for i in range(count):
                value = value_at(table, block, step // 2 + i * step, c)
                if weights[i] > 0 and isfinite(value * weights[i]):
                    if mass == 0:
                        anchor = value
                    deviation += weights[i] * (value - anchor)
                    mass += weights[i]
                    low, high = min(low, value), max(high, value)
            if table.polynomial and j == 0:
                _span_polynomial(table, low, high)
            elif table.intercept and isfinite(deviation / mass):
                table.basis.shift[j] = anchor + deviation / mass
            j += 1
    table.basis.identity = False
    return OK


# A survey's state is [low, high] for each stored column and the weights, and then two flags.
cdef enum:
    STARTED
    NEGATIVE
    FLAGS


cdef void _survey_tile(const Sweep* sweep, Tile* tile, Py_ssize_t first, double* state,
                       double* scratch) noexcept nogil:
    cdef Py_ssize_t j, count = stored_columns(sweep.table) + 1
    cdef double* low = state + FLAGS
    cdef double* high = low + count
    if not state[STARTED]:
        state[STARTED] = True
        for j in range(count):
            low[j], high[j] = INFINITY, -INFINITY
    for j in range(count):
        widen_range(tile.data + j * tile.ld if j < count - 1 else tile.weights, tile.weights,
                    tile.rows, low + j, high + j)
    if sweep.table.weights.data != NULL:
        for j in range(tile.rows):
            state[NEGATIVE] += tile.weights[j] < 0


cdef void _merge_surveys(const Sweep* sweep, double* state, double* later) noexcept nogil:
    cdef Py_ssize_t j, count = stored_columns(sweep.table) + 1
    state[NEGATIVE] += later[NEGATIVE]
    for j in range(FLAGS, FLAGS + count):
        state[j] = min(state[j], later[j])
        if later[j + count] > state[j + count] or isnan(later[j + count]):
            state[j + count] = later[j + count]


cdef Status survey(const Table* table, Survey* ranges, Job* job) noexcept nogil:
    """Find each column's range, or what is wrong with the input."""
    cdef Py_ssize_t j, count = stored_columns(table) + 1
    cdef Sweep sweep = new_sweep(table, STORED, FLAGS + 2 * count)
    sweep.penalty = False
    sweep.absorb = _survey_tile
    sweep.merge = _merge_surveys
    cdef double* state = take(&job.arena, sweep.state_size)
    cdef Status status = NO_MEMORY if job.arena.failed else run_sweep(&sweep, state, job)
    if status != OK:
        return status
    ranges.low = state + FLAGS
    ranges.high = ranges.low + count
    for j in range(count):
        if isnan(ranges.high[j]):
            return NOT_FINITE
    return NEGATIVE_WEIGHT if state[NEGATIVE] else OK


cdef Status rescale(Table* table, Py_ssize_t first_column, Job* job) noexcept nogil:
    """Survey the table, and scale the stored columns from `first_column` on that need it."""
    cdef Arena mark = job.arena
    cdef Basis* basis = &table.basis
    cdef Survey ranges
    cdef Py_ssize_t j, stored = stored_columns(table)
    cdef double low, high, size, shift
    cdef Status status = survey(table, &ranges, job)
    if status != OK or not ranges.high[stored] > 0:
        return status
    if first_column == 0 and not table.equal_weights:
        basis.root_weight_scale = _safe_scale(sqrt(ranges.high[stored]))
    for j in range(first_column, stored):
        low, high = ranges.low[j], ranges.high[j]
        if table.polynomial and j == 0:
            _span_polynomial(table, low, high)
            continue
        size = max(fabs(low), fabs(high))
        if j < table.predictors:
            size = max(size, min(sqrt(table.ridge) * basis.root_weight_scale, 1e308))
        shift = basis.shift[j] / basis.scale[j]
        basis.scale[j] = _safe_scale(size)
        if table.intercept:
            basis.shift[j] = min(max(shift, low), high) * basis.scale[j]
    basis.identity = False
    rewind(&job.arena, mark)
    return OK


cdef bint to_coefficients(const Table* table, Py_ssize_t target, const double* z,
                          const double* z_low, double* coefficients,
                          Py_ssize_t stride) noexcept nogil:
    """Take a solution from the working basis to the caller's. False if it overflows there."""
    cdef const Basis* basis = &table.basis
    cdef Frame frame = _frame(table)
    cdef Py_ssize_t j, predictor, column = table.predictors + target
    cdef int power, exponent
    cdef bint finite = True
    write_coefficients(&frame, z, z_low, basis.shift[column], coefficients, stride)
    for j in range(table.n):
        if not basis.identity:
            predictor = scaled_by(&frame, j, &power)
            exponent = (power * (_exponent(basis.scale[predictor]) - 1)
                        + 1 - _exponent(basis.scale[column]))
            if exponent != 0:
                coefficients[j * stride] = ldexp(coefficients[j * stride], exponent)
        finite &= fabs(coefficients[j * stride]) < INFINITY
    return finite


cdef void coefficient_errors(const Table* table, double* errors) noexcept nogil:
    """Turn errors in the working basis into errors of the coefficients, for an unscaled target."""
    cdef const Basis* basis = &table.basis
    cdef Py_ssize_t i, j, n = table.n
    cdef double unit = 1
    for i in range(n):
        if table.polynomial:
            errors[i] *= fabs(basis.powers[i * n + i])
            for j in range(i + 1, n):
                errors[i] += fabs(basis.powers[j * n + i]) * errors[j]
        elif table.intercept and i == 0:
            for j in range(1, n):
                errors[0] += fabs(basis.shift[j - 1]) * errors[j]
        if i >= table.intercept:
            unit = unit * basis.scale[0] if table.polynomial else basis.scale[i - table.intercept]
        errors[i] *= unit
