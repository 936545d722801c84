"""The middle of a robust covariance P M P', in one more pass.

With Q = A P orthonormal, row i has leverage h = |Q_i|² and score r_i Q_i. M sums the scores' outer
products, after dividing by a power of 1 - h or adding up each cluster. In this basis M is well
conditioned whatever A is. The small-sample factors are left to the result.
"""

from libc.math cimport NAN, sqrt
from libc.string cimport memset

from fastlsq._core.arena cimport take
from fastlsq._core.status cimport NO_MEMORY
from fastlsq._core.sweep cimport Sweep, new_sweep, run_sweep
from fastlsq._kernels.products cimport add_products, subtract_products
from fastlsq._kernels.table cimport BLOCK, WEIGHTED, Tile, value_at
from fastlsq._kernels.vec cimport round_up

# A row with less freedom than this has its own coefficient, and its residual says nothing.
cdef double LEAST_FREEDOM = 1e-10

cdef struct Meat:
    const Solver* solver
    Covariance kind
    const Block* clusters  # codes, in which each cluster's rows are adjacent
    Matrix root
    Py_ssize_t ld
    double* open_scores  # per target, of the cluster that the last row was in
    double open_cluster
    double cluster_count


cdef void _close_cluster(Meat* meat, double* state) noexcept nogil:
    cdef Py_ssize_t i, j, t, rank = meat.root.columns
    cdef double* score
    for t in range(meat.solver.z.columns):
        score = meat.open_scores + t * rank
        for j in range(rank):
            for i in range(j + 1):
                state[(t * meat.ld + j) * meat.ld + i] += score[i] * score[j]
        memset(score, 0, rank * sizeof(double))


cdef void _add_clusters(const Sweep* sweep, const Tile* tile, Py_ssize_t first, const double* q,
                        double* state) noexcept nogil:
    cdef Meat* meat = <Meat*>sweep.context
    cdef Py_ssize_t i, j, t, rank = meat.root.columns, n = sweep.table.n
    cdef double code
    for i in range(min(tile.rows, sweep.table.rows - first)):
        if tile.weighted and tile.roots[i] == 0:
            continue
        code = value_at(sweep.table, meat.clusters, first + i, 0)
        if code != meat.open_cluster:
            _close_cluster(meat, state)
            meat.open_cluster = code
            meat.cluster_count += 1
        for t in range(sweep.table.targets):
            for j in range(rank):
                meat.open_scores[t * rank + j] += (q[j * tile.ld + i]
                                                   * tile.data[(n + t) * tile.ld + i])


cdef void _meat_tile(const Sweep* sweep, Tile* tile, Py_ssize_t first, double* state,
                     double* scratch) noexcept nogil:
    cdef const Meat* meat = <const Meat*>sweep.context
    cdef Matrix z = meat.solver.z
    cdef Py_ssize_t i, j, t, ld = tile.ld, rank = meat.root.columns, rows = tile.rows
    cdef double* q = scratch
    cdef double* factors = q + rank * ld
    cdef double* residuals = tile.data + z.rows * ld
    cdef Tile scores = tile[0]
    scores.data = factors + ld
    memset(scratch, 0, sweep.scratch_columns * ld * sizeof(double))
    subtract_products(tile, z.rows, meat.root.data, meat.root.ld, rank, q)
    subtract_products(tile, z.rows, z.data, z.ld, z.columns, residuals)
    if meat.kind == CLUSTER:
        _add_clusters(sweep, tile, first, q, state)
        return
    if meat.kind >= HC2:
        for j in range(rank):
            for i in range(rows):
                factors[i] += q[j * ld + i] * q[j * ld + i]
        for i in range(rows):
            factors[i] = 1 / (1 - factors[i]) if 1 - factors[i] > LEAST_FREEDOM else NAN
        for i in range(rows if meat.kind == HC2 else 0):
            factors[i] = sqrt(factors[i])
    for t in range(z.columns):
        for i in range(rows if meat.kind >= HC2 else 0):
            residuals[t * ld + i] *= factors[i]
        for j in range(rank):
            for i in range(rows):
                scores.data[j * ld + i] = q[j * ld + i] * residuals[t * ld + i]
        add_products(&scores, 0, rank, 0, rank, state + t * meat.ld * meat.ld, meat.ld)


cdef Status sum_meat(const Solver* solver, Covariance kind, const Block* clusters, Matrix root,
                     Py_ssize_t ld, double* out, double* cluster_count) noexcept nogil:
    """Write each target's M, in working units, to the corner of an ld x ld matrix."""
    cdef Py_ssize_t i, j, t, rank = root.columns, k = solver.table.targets
    cdef Meat meat
    meat.solver, meat.kind, meat.clusters, meat.root = solver, kind, clusters, root
    meat.ld = round_up(rank, BLOCK)
    meat.open_cluster, meat.cluster_count = -1, 0
    cdef Sweep sweep = new_sweep(&solver.table, WEIGHTED, k * meat.ld * meat.ld)
    sweep.context = &meat
    sweep.absorb = _meat_tile
    sweep.scratch_columns = rank + 1 + meat.ld
    sweep.work_per_row = rank * (solver.table.n + k * (rank + 4))
    sweep.serial = kind == CLUSTER
    cdef double* sums = take(&solver.job.arena, sweep.state_size + k * rank)
    if solver.job.arena.failed:
        return NO_MEMORY
    meat.open_scores = sums + sweep.state_size
    memset(meat.open_scores, 0, k * rank * sizeof(double))
    cdef Status status = run_sweep(&sweep, sums, solver.job)
    _close_cluster(&meat, sums)
    cluster_count[0] = meat.cluster_count
    for t in range(k):
        for j in range(rank):
            for i in range(rank):
                out[(t * ld + j) * ld + i] = sums[(t * meat.ld + max(i, j)) * meat.ld + min(i, j)]
    return status
