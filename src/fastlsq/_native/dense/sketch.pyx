"""Least squares through a random sketch S of the rows.

S keeps the length of every vector in the range of [A b] to within a factor near 1. So the dense
ladder, run on S [A b], gives the rank, a first solution, and a root P that makes A P well
conditioned. Conjugate gradients on A P then converge at a rate of sqrt(n / sketch rows) a pass.
One such solve is only forward stable. A second, on the fresh residual, is backward stable: this
is SPIR, of Epperly, Meier and Nakatsukasa.
"""

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from fastlsq._native.dense.basis cimport rescale, start_basis
from fastlsq._native.dense.factor cimport expand, project
from fastlsq._native.dense.gradients cimport Iteration, conjugate_gradients
from fastlsq._native.dense.kernels.embedding cimport PANEL_COLUMNS, SIGNS_PER_ROW, embed_tile
from fastlsq._native.dense.ladder cimport solve
from fastlsq._native.dense.precision cimport find_precisions
from fastlsq._native.dense.refine cimport plain_gradient
from fastlsq._native.dense.sweep cimport Sweep, new_sweep, run_sweep
from fastlsq._native.runtime.arena cimport Arena, rewind, take
from fastlsq._native.runtime.kernels.small cimport (
    LARGEST_SQUARE, ROUNDING, SMALLEST_SQUARE, STIFF_INFLATION, dot,
)
from fastlsq._native.runtime.kernels.table cimport (
    STORED, WEIGHTED, Block, Table, Tile, block_of, prepare_table, stored_columns,
)
from fastlsq._native.runtime.kernels.vec cimport round_up
from fastlsq._native.runtime.lapack cimport Matrix, at, view
from fastlsq._native.runtime.pool cimport Job
from fastlsq._native.runtime.status cimport (
    AUTO, CHOLESKY, ILL_CONDITIONED, NO_MEMORY, OK, SKETCH, SKETCH_ONLY,
)

cdef enum:
    FEWEST_ROWS = 256  # a sketch of a few columns is otherwise too often unlucky
    MOST_PASSES = 100  # a sketch of 4 n rows needs 53
    # From this shape on the sketch was measured ahead of QR: see the benchmarks.
    AUTO_COLUMNS = 750
    AUTO_ROWS_PER_COLUMN = 40


cdef Py_ssize_t sketch_rows(Py_ssize_t rows, Py_ssize_t n) noexcept nogil:
    """More rows save passes over A, and cost a larger QR. The taller A is, the more that pays."""
    cdef double factor = min(max(sqrt(600.0 * rows) / max(n, 1), 4), 12)
    return round_up(max(<Py_ssize_t>(factor * n), FEWEST_ROWS), SIGNS_PER_ROW)


cdef void _embed(const Sweep* sweep, Tile* tile, Py_ssize_t first, double* state,
                 double* scratch) noexcept nogil:
    embed_tile(tile, first, sweep.state_size // (SIGNS_PER_ROW * PANEL_COLUMNS), state)


cdef void _keep_weights(const Sweep* sweep, Tile* tile, Py_ssize_t first, double* state,
                        double* scratch) noexcept nogil:
    memcpy(<double*>sweep.context + first, tile.weights,
           min(tile.rows, sweep.table.rows - first) * sizeof(double))


cdef Status _sketch(const Table* table, Matrix out, Job* job) noexcept nogil:
    """A panel of columns at a time, so that its part of the sketch stays in cache."""
    cdef Arena mark = job.arena
    cdef Block[PANEL_COLUMNS] blocks
    cdef Table panel = table[0]
    cdef Py_ssize_t first, i, j, width = out.columns, b = 0, skipped = 0
    cdef double* state = take(&job.arena, out.rows * PANEL_COLUMNS)
    cdef double* weights = take(&job.arena, table.rows * table.drop)
    cdef Sweep sweep = new_sweep(table, STORED, 1)
    cdef Status status = NO_MEMORY if job.arena.failed else OK
    if status == OK and table.drop:  # a panel cannot see the gaps in the others
        sweep.penalty, sweep.context, sweep.absorb = False, weights, _keep_weights
        status = run_sweep(&sweep, state, job)
        panel.weights = block_of(weights, 1, 1, 0)
    panel.n = panel.predictors = PANEL_COLUMNS
    panel.targets, panel.blocks = 0, blocks
    cdef double[2 * PANEL_COLUMNS] basis
    memset(basis, 0, sizeof(basis))
    panel.basis.scale, panel.basis.shift = basis, &basis[PANEL_COLUMNS]
    sweep = new_sweep(&panel, WEIGHTED, out.rows * PANEL_COLUMNS)
    sweep.penalty, sweep.absorb, sweep.work_per_row = False, _embed, 64 * PANEL_COLUMNS
    for first from 0 <= first < width by PANEL_COLUMNS:
        panel.block_count = j = 0
        while j < PANEL_COLUMNS:
            blocks[panel.block_count] = table.blocks[b]
            blocks[panel.block_count].data += skipped * table.blocks[b].column_stride
            i = min(table.blocks[b].columns - skipped, PANEL_COLUMNS - j)
            if first + j >= width:  # the last panel is filled up with the first column
                blocks[panel.block_count] = table.blocks[0]
                blocks[panel.block_count].column_stride, i = 0, PANEL_COLUMNS - j
            blocks[panel.block_count].columns = i
            panel.block_count += i > 0
            j, skipped = j + i, skipped + i
            if skipped == table.blocks[b].columns and b + 1 < table.block_count:
                b, skipped = b + 1, 0
        for j in range(PANEL_COLUMNS):
            basis[j] = table.basis.scale[first + j if first + j < width else 0]
        if status == OK:
            status = run_sweep(&sweep, state, job)
        if status == OK:
            for j in range(min(width - first, PANEL_COLUMNS)):
                for i in range(out.rows):
                    at(out, i, first + j)[0] = state[i * PANEL_COLUMNS + j]
    rewind(&job.arena, mark)
    return status


cdef struct Preconditioned:
    Solver* solver
    Matrix full  # scratch, in the unknowns
    double* sums


cdef Status _apply(void* context, Matrix directions, Matrix images) noexcept nogil:
    cdef Preconditioned* problem = <Preconditioned*>context
    cdef Solver* solver = problem.solver
    _unscaled(solver, directions, problem.full)
    cdef Status status = plain_gradient(&solver.table, problem.full, False, problem.full,
                                        problem.sums, solver.job)
    project(&solver.factor, problem.full, images)
    return status


cdef Status _improve(Solver* solver, bint first_round) noexcept nogil:
    """Conjugate gradients on P'A'A P y = P'A'r, and then z += P y."""
    cdef Job* job = solver.job
    cdef Py_ssize_t i, t, n = solver.table.n, k = solver.table.targets, rank = solver.rank
    cdef Preconditioned problem
    problem.solver, problem.full = solver, view(take(&job.arena, n * k), n, k, n)
    cdef Matrix residual = view(take(&job.arena, rank * k), rank, k, rank)
    cdef Matrix step = view(take(&job.arena, rank * k), rank, k, rank)
    cdef double* goals = take(&job.arena, 2 * k)
    cdef double scaled
    if job.arena.failed:
        return NO_MEMORY
    cdef Status status = plain_gradient(&solver.table, solver.z, True, problem.full, solver.rss,
                                        job)
    if status != OK:
        return status
    project(&solver.factor, problem.full, residual)
    for t in range(k):  # the first round stops at QR's forward error, the second at its backward
        goals[t] = solver.rss[t] * (solver.factor.inflation if first_round else 1)
        for i in range(n):
            scaled = at(solver.z, i, t)[0] / solver.factor.inverse_length[i]
            goals[t] += scaled * scaled
        goals[t] *= ROUNDING * ROUNDING / 64
    problem.sums = goals + k
    cdef Iteration iteration = Iteration(_apply, &problem, MOST_PASSES, MOST_PASSES)
    status = conjugate_gradients(&iteration, residual, goals, step, &job.arena)
    if status == OK:
        _unscaled(solver, step, problem.full)
        for i in range(n * k):
            solver.z.data[i] += problem.full.data[i]
    return status


cdef inline void _unscaled(const Solver* solver, Matrix projected, Matrix out) noexcept nogil:
    cdef Py_ssize_t i, t
    expand(&solver.factor, projected, out)
    for t in range(out.columns):
        for i in range(out.rows):
            at(out, i, t)[0] *= solver.factor.inverse_length[i]


cdef Status _by_sketch(Solver* solver) noexcept nogil:
    cdef Job* job = solver.job
    cdef Table table = solver.table
    cdef Py_ssize_t j, width = stored_columns(&table), rows = sketch_rows(table.rows, table.n)
    cdef Matrix sketch = view(take(&job.arena, rows * width), rows, width, rows)
    cdef Matrix unused = view(take(&job.arena, table.n * table.targets), table.n, table.targets,
                              table.n)
    cdef double* precisions = take(&job.arena, table.n)
    cdef double square
    cdef Block block = block_of(sketch.data, width, 1, rows)
    cdef bint in_range = True, exact = solver.options.method != SKETCH_ONLY
    cdef Status status = start_basis(&table, job)
    if status == OK:
        status = _sketch(&table, sketch, job)
    if status == OK:
        for j in range(width):
            square = dot(at(sketch, 0, j), at(sketch, 0, j), rows)
            in_range &= SMALLEST_SQUARE < square < LARGEST_SQUARE
    if not in_range:
        status = rescale(&table, 0, job)
        if status == OK:
            status = _sketch(&table, sketch, job)
    if status != OK:
        return status

    solver.table = table
    find_precisions(&table, precisions)
    prepare_table(&solver.table, &block, rows, precisions)
    solver.options.method, solver.options.gram_limit = AUTO, 1e10
    status = solve(solver)
    solver.table = table
    solver.factor.method = SKETCH if exact else SKETCH_ONLY
    if exact:
        for j in range(2):
            if status == OK:
                status = _improve(solver, j == 0)
    memset(solver.z_low.data, 0, table.n * table.targets * sizeof(double))
    if status != OK:
        return status
    return plain_gradient(&table, solver.z, True, unused, solver.rss, job)


cdef Status solve_or_sketch(Solver* solver) noexcept nogil:
    """The dense ladder for a real problem with no intercept, with the sketch as one more rung."""
    cdef const Table* table = &solver.table
    cdef Solver start = solver[0]
    cdef Status status = ILL_CONDITIONED
    cdef bint named = solver.options.method >= SKETCH
    if (solver.options.method == AUTO and table.n >= AUTO_COLUMNS and table.targets == 1
            and table.rows >= AUTO_ROWS_PER_COLUMN * table.n and table.imaginary_blocks == NULL
            and solver.options.rcond < 0):
        solver.options.method = CHOLESKY
        status = solve(solver)
        if status != ILL_CONDITIONED:
            return status
        solver[0] = start
        status = _by_sketch(solver)
    elif named and table.rows >= table.n > 0:
        status = _by_sketch(solver)
    # Near the rank tolerance the sketch's distortion could decide, and it cannot tell a deficient
    # matrix from one with stiff weights. Both are left to the ladder.
    if status == OK and ((solver.factor.trace > STIFF_INFLATION and not named) or (
            table.weights.data != NULL and solver.rank < table.n)):
        status = ILL_CONDITIONED
    if status != ILL_CONDITIONED:
        return status
    solver[0] = start
    if named:
        solver.options.method = AUTO
    return solve(solver)
