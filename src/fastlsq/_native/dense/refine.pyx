"""Judge a first solution, and refine it against the data where the estimate asks.

A pass computes r = b - A z and A'r together, and corrects z by P P' A'r. In working precision
this takes normal equations to the accuracy of QR. In double-double it takes any route to full
precision, at ten times the arithmetic, which only a few right-hand sides can hide behind the
time to read A.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memset

from fastlsq._native.dense.basis cimport coefficient_errors, to_coefficients
from fastlsq._native.dense.factor cimport Factor, expand, project
from fastlsq._native.dense.kernels.compensated cimport add_exact_gradient
from fastlsq._native.dense.sweep cimport Sweep, new_sweep, run_sweep
from fastlsq._native.runtime.arena cimport Arena, rewind, take, take_zeros
from fastlsq._native.runtime.kernels.products cimport add_products, add_squares, subtract_products
from fastlsq._native.runtime.kernels.small cimport (
    HARMLESS_INFLATION, PROMISED_ERROR, REFINABLE_INFLATION, ROUNDING, RSS_ERROR, dot, excess_error,
    normal_equations_error, rss_floor,
)
from fastlsq._native.runtime.kernels.table cimport BLOCK, EXACT, WEIGHTED, Tile
from fastlsq._native.runtime.kernels.twofold cimport Twofold, accumulate, normalised, twofold
from fastlsq._native.runtime.kernels.vec cimport round_up
from fastlsq._native.runtime.lapack cimport at, copy, view
from fastlsq._native.runtime.status cimport ILL_CONDITIONED, NO_MEMORY, OK

cdef enum:
    MAX_PASSES = 12  # condition 1e14 gains about a digit a pass

# Once a pass is being paid for, go on until the error is this share of the promised one.
cdef double MARGIN = 1e-2

cdef enum Need:
    NOTHING
    RESIDUAL_SUM  # the solution will do, and the residuals are far above their rounding
    CORRECTION

cdef struct Pass:
    # Its state is the residual sums, then the gradients, then their low parts.
    Matrix z
    Matrix z_low
    bint with_targets  # else the residual is of a b of zeros
    const double* previous  # per target, the last |P'A'r|²; zero once the target is done
    Py_ssize_t ld
    Py_ssize_t low_offset


cdef void _plain_tile(const Sweep* sweep, Tile* tile, Py_ssize_t first, double* state,
                      double* scratch) noexcept nogil:
    cdef const Pass* refinement = <const Pass*>sweep.context
    cdef Matrix z = refinement.z
    if not refinement.with_targets:
        memset(tile.data + z.rows * tile.ld, 0, z.columns * tile.ld * sizeof(double))
    subtract_products(tile, z.rows, z.data, z.ld, z.columns, tile.data + z.rows * tile.ld)
    add_products(tile, 0, z.rows, z.rows, z.rows + z.columns,
                 state + z.columns - z.rows * refinement.ld, refinement.ld)
    if not tile.penalty:
        add_squares(tile, z.rows, z.columns, state)


cdef void _exact_tile(const Sweep* sweep, Tile* tile, Py_ssize_t first, double* state,
                      double* scratch) noexcept nogil:
    cdef const Pass* refinement = <const Pass*>sweep.context
    cdef Matrix z = refinement.z
    cdef Py_ssize_t t
    cdef double* gradient
    cdef double squares
    for t in range(z.columns):
        if refinement.previous[t] > 0:
            gradient = state + z.columns + t * refinement.ld
            squares = add_exact_gradient(tile, z.rows, t, at(z, 0, t), at(refinement.z_low, 0, t),
                                         gradient, gradient + refinement.low_offset)
            if not tile.penalty:
                state[t] += squares


cdef void _merge_exactly(const Sweep* sweep, double* state, double* later) noexcept nogil:
    cdef Py_ssize_t i, low = (<const Pass*>sweep.context).low_offset
    cdef Twofold value
    for i in range(low):
        value = normalised(accumulate(twofold(state[i], state[low + i]),
                                      twofold(later[i], later[low + i])))
        state[i], state[low + i] = value.high, value.low


cdef Sweep _residual_sweep(const Table* table, Matrix z, bint compensated,
                           Pass* refinement) noexcept nogil:
    cdef Py_ssize_t k = z.columns
    refinement.z, refinement.with_targets, refinement.ld = z, True, round_up(z.rows, BLOCK)
    refinement.low_offset = k + refinement.ld * (k if compensated else round_up(k, BLOCK))
    cdef Sweep sweep = new_sweep(table, EXACT if compensated else WEIGHTED,
                                 (1 + compensated) * refinement.low_offset)
    sweep.context = refinement
    sweep.work_per_row = z.rows * k * (20 if compensated else 2)
    sweep.absorb = _plain_tile
    if compensated:
        sweep.absorb = _exact_tile
        sweep.merge = _merge_exactly
    return sweep


cdef Status plain_gradient(const Table* table, Matrix z, bint with_targets, Matrix gradient,
                           double* rss, Job* job) noexcept nogil:
    """A'r and |r|² in working precision, for r = b - A z or for r = -A z. `gradient` may be z."""
    cdef Arena mark = job.arena
    cdef Pass refinement
    cdef Sweep sweep = _residual_sweep(table, z, False, &refinement)
    refinement.with_targets = with_targets
    cdef double* sums = take(&job.arena, sweep.state_size)
    cdef Status status = NO_MEMORY if job.arena.failed else run_sweep(&sweep, sums, job)
    if status == OK:
        memcpy(rss, sums, z.columns * sizeof(double))
        copy(view(sums + z.columns, z.rows, z.columns, refinement.ld), gradient)
    rewind(&job.arena, mark)
    return status


cdef bint _meets_promise(const Solver* solver, Py_ssize_t t, double error,
                         double* scratch) noexcept nogil:
    """Whether an estimated |R e|² of `error` leaves the solution within the promised error."""
    cdef const Factor* factor = &solver.factor
    cdef Py_ssize_t j, n = solver.z.rows
    if solver.rescaled:
        # The norm in the caller's units may be out of range. Each coefficient is the safe test.
        return _each_meets_promise(solver, t, error, scratch)
    for j in range(n):
        scratch[j] = at(solver.z, j, t)[0] / factor.inverse_length[j]
    return (excess_error(error, scratch, factor.inverse_length, factor.variance, n) <= 1
            and (not solver.options.every_coefficient
                 or _each_meets_promise(solver, t, error, scratch)))


cdef bint _each_meets_promise(const Solver* solver, Py_ssize_t t, double error,
                              double* scratch) noexcept nogil:
    cdef const Factor* factor = &solver.factor
    cdef Py_ssize_t j, n = solver.z.rows
    cdef double* errors = scratch + n
    # A coefficient that is truly zero comes out near 1 / sqrt(rows) of the others. The rounding
    # errors of its sums average out in the same way, which the estimate does not know.
    cdef double allowed = (PROMISED_ERROR * max(sqrt(solver.kept) / 8, 1)
                           * solver.table.basis.scale[solver.table.predictors + t])
    for j in range(n):
        errors[j] = sqrt(error * factor.variance[j]) * factor.inverse_length[j]
    coefficient_errors(&solver.table, errors)
    to_coefficients(&solver.table, t, at(solver.z, 0, t), at(solver.z_low, 0, t), scratch, 1)
    for j in range(n):
        if errors[j] > allowed * fabs(scratch[j]):
            return False
    return True


cdef Need _need(const Solver* solver, Py_ssize_t t, Origin origin, bint compensated,
                double* scratch) noexcept nogil:
    cdef double error, plain_error, size = solver.size[t], inflation = solver.factor.inflation
    cdef Need if_accurate = NOTHING
    if size == 0:
        return NOTHING
    if origin == TRUNCATED:
        return CORRECTION
    if ((origin == NORMAL_EQUATIONS or solver.table.ridge > 0)
            and solver.rss[t] < rss_floor(size)):
        plain_error = ROUNDING * sqrt(size / max(solver.rss[t], 0))  # of a sum of plain residuals
        if not plain_error <= RSS_ERROR or origin != NORMAL_EQUATIONS:
            return CORRECTION
        if_accurate = RESIDUAL_SUM
    if origin == NORMAL_EQUATIONS:
        error = normal_equations_error(size, inflation)
    elif compensated:
        error = ROUNDING * ROUNDING * (size + inflation * solver.rss[t])
    else:
        return NOTHING
    if inflation > HARMLESS_INFLATION:
        return if_accurate if _meets_promise(solver, t, error, scratch) else CORRECTION
    if solver.options.every_coefficient and not _each_meets_promise(solver, t, error, scratch):
        return CORRECTION
    return if_accurate


cdef bint _has_converged(const Solver* solver, Py_ssize_t t, double step, double contraction,
                         bint compensated, double* scratch) noexcept nogil:
    """`step` is |R dz|² of the correction that was just made."""
    cdef double rounding = ROUNDING * ROUNDING * solver.size[t]
    cdef double left = contraction * contraction * step
    # Under ridge the residual sum is that of the solution before the step.
    cdef double rss_error = (2 * sqrt(step * solver.rss[t]) + step if solver.table.ridge > 0
                             else contraction * step)
    if rss_error > MARGIN * RSS_ERROR * solver.rss[t] and step > rounding:
        return False
    return (left <= MARGIN * rounding * (ROUNDING if compensated else 1)
            or _meets_promise(solver, t, left / (MARGIN * MARGIN), scratch))


cdef Status _refine(Solver* solver, Origin origin, bint compensated, double* previous,
                    double* scratch) noexcept nogil:
    cdef const Factor* factor = &solver.factor
    cdef Py_ssize_t j, t, n = solver.z.rows, k = solver.z.columns, rank = factor.root.columns
    cdef Pass refinement
    cdef Sweep sweep = _residual_sweep(&solver.table, solver.z, compensated, &refinement)
    refinement.z_low, refinement.previous = solver.z_low, previous
    cdef double* sums = take(&solver.job.arena, sweep.state_size)
    cdef Matrix projected = view(take(&solver.job.arena, rank * k), rank, k, rank)
    if solver.job.arena.failed:
        return NO_MEMORY
    cdef Matrix gradient = view(sums + k, n, k, refinement.ld)
    cdef double step, contraction, noise
    cdef Twofold value
    cdef bint unfinished
    cdef Status status
    cdef int passes

    for passes in range(1, MAX_PASSES + 1):
        status = run_sweep(&sweep, sums, solver.job)
        if status != OK:
            return status
        project(factor, gradient, projected)
        expand(factor, projected, gradient)
        unfinished = False
        for t in range(k):
            if previous[t] == 0:
                continue
            step = dot(at(projected, 0, t), at(projected, 0, t), rank)
            solver.rss[t] = sums[t]
            if step < previous[t]:
                for j in range(n):
                    value = normalised(accumulate(
                        twofold(at(solver.z, j, t)[0], at(solver.z_low, j, t)[0]),
                        twofold(at(gradient, j, t)[0] * factor.inverse_length[j], 0)))
                    at(solver.z, j, t)[0] = value.high
                    at(solver.z_low, j, t)[0] = value.low * compensated
                if solver.table.ridge == 0:
                    solver.rss[t] = max(sums[t] - step, 0)
            contraction = min(max(factor.contraction, sqrt(step / previous[t])), 1)
            if _has_converged(solver, t, step, contraction, compensated, scratch):
                previous[t] = 0
            elif step < previous[t] / 4 and passes < MAX_PASSES:
                previous[t] = step
                unfinished = True
            else:
                # Stalled. That is success if the steps are down to the error that QR would leave.
                noise = ROUNDING * ROUNDING * (solver.size[t] + factor.inflation * sums[t])
                if origin == NORMAL_EQUATIONS and not step <= noise:
                    return ILL_CONDITIONED
                previous[t] = 0
        if not unfinished:
            break
    return OK


cdef Status polish(Solver* solver, Origin origin) noexcept nogil:
    """Finish a solve whose z holds the scaled solution, `size` |b|² and `rss` the penalised sum.

    ILL_CONDITIONED means that refinement from normal equations stalled.
    """
    cdef const Factor* factor = &solver.factor
    cdef Arena mark = solver.job.arena
    cdef Py_ssize_t j, t, n = solver.z.rows, k = solver.z.columns
    cdef bint compensated = (k <= FEW_TARGETS or solver.options.every_coefficient or (
        origin == NORMAL_EQUATIONS and factor.inflation > REFINABLE_INFLATION))
    cdef Need need, most = NOTHING
    cdef double* previous = take_zeros(&solver.job.arena, k)
    cdef double* scratch = take(&solver.job.arena, 2 * n)
    cdef double* z
    cdef Status status = OK
    if solver.job.arena.failed:
        return NO_MEMORY
    memset(solver.z_low.data, 0, n * k * sizeof(double))
    for t in range(k):
        z = at(solver.z, 0, t)
        solver.size[t] += dot(z, z, n)
        for j in range(n):
            z[j] *= factor.inverse_length[j]
        if solver.table.ridge > 0:
            solver.rss[t] = max(solver.rss[t] - _penalty(solver, t, scratch), 0)
        need = _need(solver, t, origin, compensated, scratch) if solver.refinable else NOTHING
        if need != NOTHING:
            previous[t] = INFINITY
            most = max(most, need)
    if most != NOTHING:
        status = _refine(solver, origin, compensated and most == CORRECTION, previous, scratch)
    rewind(&solver.job.arena, mark)
    return status


cdef double _penalty(const Solver* solver, Py_ssize_t t, double* scratch) noexcept nogil:
    """The ridge penalty, in the units of the working residual sum."""
    cdef Py_ssize_t j, first = solver.table.intercept, n = solver.z.rows
    cdef double root = sqrt(solver.table.ridge) * solver.table.basis.root_weight_scale
    to_coefficients(&solver.table, t, at(solver.z, 0, t), at(solver.z_low, 0, t), scratch, 1)
    for j in range(n):
        scratch[j] *= solver.table.basis.scale[solver.table.predictors + t] * root
    return dot(scratch + first, scratch + first, n - first)
