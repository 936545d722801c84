"""The middle of a robust covariance P M P', in one more pass.

With Q = A P orthonormal, row i has leverage h = |Q_i|² and score r_i Q_i. M sums the scores' outer
products, after dividing by a power of 1 - h or adding up each cluster. In this basis M is well
conditioned whatever A is. The small-sample factors are left to `covariance.pyx`.
"""

from libc.math cimport NAN, exp, sqrt
from libc.string cimport memset

from fastlsq._native.dense.sweep cimport Sweep, new_sweep, run_sweep
from fastlsq._native.runtime.arena cimport Arena, take, take_zeros
from fastlsq._native.runtime.kernels.products cimport add_products, subtract_products
from fastlsq._native.runtime.kernels.table cimport BLOCK, WEIGHTED, Tile, value_at
from fastlsq._native.runtime.kernels.vec cimport round_up
from fastlsq._native.runtime.lapack cimport at, view
from fastlsq._native.runtime.spec cimport CLUSTER, HC2, HC3
from fastlsq._native.runtime.status cimport NO_MEMORY

# A row with less freedom than this has its own coefficient, and its residual says nothing.
cdef double LEAST_FREEDOM = 1e-10

cdef struct Meat:
    const Table* table
    Matrix z
    Covariance kind
    Matrix root
    Py_ssize_t ld
    const Block* clusters  # each row's code
    # A hash table with a column per slot: the code plus 1, the cluster's weight, and then each
    # target's score. Its size follows the rows, so a window does not pay for others' clusters.
    Matrix scores

cdef enum:
    CODE
    WEIGHT
    SCORES


cdef double residual_factor(Covariance kind, double leverage) noexcept nogil:
    """What a row's residual is multiplied by in its score."""
    return _residual_factor(kind, leverage)


cdef inline double _residual_factor(Covariance kind, double leverage) noexcept nogil:
    if kind != HC2 and kind != HC3:
        return 1
    cdef double inflation = 1 / (1 - leverage) if 1 - leverage > LEAST_FREEDOM else NAN
    return sqrt(inflation) if kind == HC2 else inflation


cdef inline double* _scores_of(const Meat* meat, double code) noexcept nogil:
    cdef Py_ssize_t mask = meat.scores.columns - 1, slot = <Py_ssize_t>code & mask
    while at(meat.scores, CODE, slot)[0] != 0 and at(meat.scores, CODE, slot)[0] != code + 1:
        slot = 5 * slot + 1 & mask  # this visits every slot, and leaves a run of codes at once
    at(meat.scores, CODE, slot)[0] = code + 1
    return at(meat.scores, 0, slot)


cdef void _add_to_clusters(const Sweep* sweep, const Tile* tile, Py_ssize_t first,
                           const double* q) noexcept nogil:
    cdef const Meat* meat = <const Meat*>sweep.context
    cdef Py_ssize_t i, j, t, rank = meat.root.columns, n = sweep.table.n, ld = tile.ld
    cdef double* score
    cdef double residual
    for i in range(min(tile.rows, sweep.table.rows - first)):
        if tile.weighted and tile.roots[i] == 0:
            continue
        score = _scores_of(meat, value_at(sweep.table, meat.clusters, first + i, 0))
        score[WEIGHT] = 1  # under decay, that of its latest row
        if sweep.table.log_decay:
            score[WEIGHT] = exp(sweep.table.log_decay * (sweep.table.rows - 1 - first - i))
        for t in range(sweep.table.targets):
            residual = tile.data[(n + t) * ld + i]
            for j in range(rank):
                score[SCORES + t * rank + j] += q[j * ld + i] * residual


cdef void _start_clusters(Meat* meat, Arena* arena) noexcept nogil:
    cdef const Table* table = meat.table
    cdef Py_ssize_t i, slots = 1, size = SCORES + table.targets * meat.root.columns
    cdef double code, low = value_at(table, meat.clusters, 0, 0), high = low
    for i in range(table.rows):
        code = value_at(table, meat.clusters, i, 0)
        low, high = min(low, code), max(high, code)
    while slots < min(high + 1 - low, 1.5 * table.rows):
        slots *= 2
    meat.scores = view(take_zeros(arena, size * slots), size, slots, size)


cdef double _sum_clusters(const Meat* meat, double* sums) noexcept nogil:
    """Returns how many clusters of equal weight they are worth: without decay, their count."""
    cdef Py_ssize_t c, i, j, t, rank = meat.root.columns
    cdef const double* score
    cdef double weight, mass = 0, squares = 0
    for c in range(meat.scores.columns):
        weight = at(meat.scores, WEIGHT, c)[0]
        if weight == 0:
            continue
        mass, squares = mass + weight, squares + weight * weight
        for t in range(meat.table.targets):
            score = at(meat.scores, SCORES + t * rank, c)
            for j in range(rank):
                for i in range(j + 1):
                    sums[(t * meat.ld + j) * meat.ld + i] += score[i] * score[j]
    return mass * (mass / squares)


cdef void _meat_tile(const Sweep* sweep, Tile* tile, Py_ssize_t first, double* state,
                     double* scratch) noexcept nogil:
    cdef const Meat* meat = <const Meat*>sweep.context
    cdef Matrix z = meat.z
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
        _add_to_clusters(sweep, tile, first, q)
        return
    if meat.kind >= HC2:
        for j in range(rank):
            for i in range(rows):
                factors[i] += q[j * ld + i] * q[j * ld + i]
        for i in range(rows):
            factors[i] = _residual_factor(meat.kind, factors[i])
    for t in range(z.columns):
        if meat.kind >= HC2:
            for i in range(rows):
                residuals[t * ld + i] *= factors[i]
        for j in range(rank):
            for i in range(rows):
                scores.data[j * ld + i] = q[j * ld + i] * residuals[t * ld + i]
        add_products(&scores, 0, rank, 0, rank, state + t * meat.ld * meat.ld, meat.ld)


cdef Status sum_meat(const Table* table, Matrix z, Matrix root, Covariance kind,
                     const Block* clusters, Py_ssize_t ld, double* out, double* cluster_count,
                     Job* job) noexcept nogil:
    """Write each target's M, in working units, to the corner of an ld x ld matrix."""
    cdef Py_ssize_t i, j, t, rank = root.columns, k = table.targets
    cdef Meat meat
    meat.table, meat.z, meat.root, meat.kind, meat.clusters = table, z, root, kind, clusters
    meat.ld = round_up(rank, BLOCK)
    if kind == CLUSTER:
        _start_clusters(&meat, &job.arena)
    cdef Sweep sweep = new_sweep(table, WEIGHTED, k * meat.ld * meat.ld)
    sweep.context = &meat
    sweep.absorb = _meat_tile
    sweep.scratch_columns = rank + 1 + meat.ld
    sweep.work_per_row = rank * (table.n + k * (rank + 4))
    sweep.serial = kind == CLUSTER
    cdef double* sums = take(&job.arena, sweep.state_size)
    if job.arena.failed:
        return NO_MEMORY
    cdef Status status = run_sweep(&sweep, sums, job)
    if kind == CLUSTER:
        cluster_count[0] = _sum_clusters(&meat, sums)
    for t in range(k):
        for j in range(rank):
            for i in range(rank):
                out[(t * ld + j) * ld + i] = sums[(t * meat.ld + max(i, j)) * meat.ld + min(i, j)]
    return status
