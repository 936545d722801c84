"""The pseudoinverse of a tall design, from its factor and one more pass."""

from libc.string cimport memcpy, memset

from fastlsq._native.dense.ladder cimport working_root
from fastlsq._native.dense.sweep cimport Sweep, new_sweep, run_sweep
from fastlsq._native.runtime.arena cimport take
from fastlsq._native.runtime.kernels.products cimport subtract_products
from fastlsq._native.runtime.kernels.table cimport BLOCK, WEIGHTED, Table, Tile, count_halves
from fastlsq._native.runtime.lapack cimport Matrix, at, view
from fastlsq._native.runtime.status cimport NO_MEMORY

cdef struct Inverse:
    Matrix root
    Matrix left  # its transpose, in the caller's units
    bint triangular
    double* out  # n x m, row-major
    Py_ssize_t parts  # 2 if it is complex


cdef void _invert_tile(const Sweep* sweep, Tile* tile, Py_ssize_t first, double* state,
                       double* scratch) noexcept nogil:
    """The pseudoinverse is P (A P)', and A P has orthonormal columns."""
    cdef const Inverse* inverse = <const Inverse*>sweep.context
    cdef Matrix root = inverse.root
    cdef Py_ssize_t i, j, m = sweep.table.rows
    cdef Tile orthonormal = tile[0]
    memset(scratch, 0, root.columns * tile.ld * sizeof(double))
    for j from 0 <= j < root.columns by BLOCK:
        subtract_products(tile, min(j + BLOCK, root.rows) if inverse.triangular else root.rows,
                          at(root, 0, j), root.ld, min(root.columns - j, BLOCK),
                          scratch + j * tile.ld)
    memset(tile.data, 0, root.rows * tile.ld * sizeof(double))
    for j from 0 <= j < root.rows by BLOCK:
        i = j * inverse.triangular
        orthonormal.data = scratch + i * tile.ld
        subtract_products(&orthonormal, root.columns - i, at(inverse.left, i, j), inverse.left.ld,
                          min(root.rows - j, BLOCK), tile.data + j * tile.ld)
    cdef Py_ssize_t n = root.rows // inverse.parts
    cdef double* row
    for j in range(n):
        row = inverse.out + (j * m + first) * inverse.parts
        if inverse.parts == 1:
            memcpy(row, tile.data + j * tile.ld, min(tile.rows, m - first) * sizeof(double))
            continue
        for i in range(min(tile.rows, m - first)):
            row[2 * i] = tile.data[(n + j) * tile.ld + i]
            row[2 * i + 1] = -tile.data[j * tile.ld + i]


cdef Status write_inverse(const Solver* solver, double* out) noexcept nogil:
    cdef Py_ssize_t i, j, n = solver.table.n, rank = solver.rank
    cdef Inverse inverse
    inverse.root = view(take(&solver.job.arena, n * rank), n, rank, n)
    inverse.left = view(take(&solver.job.arena, n * rank), rank, n, rank)
    inverse.out, inverse.triangular = out, solver.factor.triangular
    if solver.job.arena.failed:
        return NO_MEMORY
    working_root(solver, inverse.root)
    for i in range(n):
        for j in range(rank):
            at(inverse.left, j, i)[0] = at(inverse.root, i, j)[0] * solver.table.basis.scale[i]
    cdef double unused
    # Of a complex matrix only the real form's lower half is needed: it gives [-Im X; Re X].
    cdef Table rows = solver.table
    inverse.parts = count_halves(&rows)
    if inverse.parts == 2:
        rows.blocks, rows.imaginary_blocks = rows.imaginary_blocks, NULL
    cdef Sweep sweep = new_sweep(&rows, WEIGHTED, 1)
    sweep.context = &inverse
    sweep.absorb = _invert_tile
    sweep.scratch_columns = rank
    sweep.work_per_row = 2 * n * rank
    return run_sweep(&sweep, &unused, solver.job)
