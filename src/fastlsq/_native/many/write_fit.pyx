"""The dense ladder as one of many fits: what it asks of the lanes, and how it writes its result."""

from libc.math cimport NAN, ilogb
from libc.string cimport memcpy

from fastlsq._native.dense.ladder cimport solve, working_root, write_solution
from fastlsq._native.dense.precision cimport coarsest_precision, uncentred_noise
from fastlsq._native.many.sandwich cimport sum_meat
from fastlsq._native.runtime.kernels.small cimport STIFF_INFLATION
from fastlsq._native.runtime.kernels.table cimport prepare_table, stored_columns
from fastlsq._native.runtime.lapack cimport Matrix, at, view
from fastlsq._native.runtime.spec cimport CLASSICAL
from fastlsq._native.runtime.status cimport AUTO, CHOLESKY, OK, QR

# Lanes cannot refine, sort their rows or change a polynomial's basis. They leave to the ladder what
# would gain from that: traces beyond these.
cdef double POLYNOMIAL_INFLATION = 1e6
cdef double REGRESSION_INFLATION = 1e15


cdef Demands lane_demands(const Table* table, const Options* options) noexcept nogil:
    cdef Demands demands
    cdef double noise = uncentred_noise(table)
    demands.by_gram = options.method == AUTO or options.method == CHOLESKY
    demands.by_triangle = options.method == AUTO or options.method == QR
    demands.allow_zero_columns = options.method == AUTO and not table.polynomial
    demands.trace_limit = min(1 / (noise * noise), STIFF_INFLATION)
    if table.polynomial:
        demands.trace_limit = POLYNOMIAL_INFLATION
    elif table.intercept or table.weights.data != NULL:
        demands.trace_limit = min(demands.trace_limit, REGRESSION_INFLATION)
    demands.precision = coarsest_precision(table)
    demands.rcond = options.rcond
    demands.gram_limit = options.gram_limit
    return demands


cdef void _write_scales(const Table* table, Results* results, Py_ssize_t fit) noexcept nogil:
    cdef Py_ssize_t j, stored = stored_columns(table)
    cdef double scale
    for j in range(stored + 1):
        scale = table.basis.scale[j] if j < stored else table.basis.root_weight_scale
        if scale != 1:
            results.exponents[fit * (stored + 1) + j] = ilogb(scale)
            results.rescaled = True


cdef void _write_working_basis(const Solver* solver, Results* results,
                               Py_ssize_t fit) noexcept nogil:
    cdef const Table* table = &solver.table
    cdef Py_ssize_t j, t, n = table.n, p = table.predictors
    cdef double value
    for t in range(table.targets):
        for j in range(n):
            value = at(solver.z, j, t)[0] if solver.kept > 0 else NAN
            if j == 0 and table.intercept:
                value += table.basis.shift[p + t]
            results.inner[(fit * table.targets + t) * n + j] = value / table.basis.scale[p + t]
    for j in range(p):
        results.shift[fit * p + j] = table.basis.shift[j]
    if results.stretch != NULL:
        results.stretch[fit] = table.basis.stretch
    if table.basis.distinct:
        memcpy(results.nodes + 2 * fit * n, table.basis.nodes, 2 * n * sizeof(double))
        results.has_nodes = True


cdef Status write_fit(const Solver* solver, Covariance covariance, const Block* clusters,
                      Results* results, Py_ssize_t fit) noexcept nogil:
    """A fit with no rows gets NaN coefficients."""
    cdef const Table* table = &solver.table
    cdef Py_ssize_t j, n = table.n, k = table.targets, columns = results.root_columns
    cdef Status status = write_solution(solver, results.coef + fit * n * k,
                                        results.coefficient_stride, results.target_stride,
                                        results.rss + fit * k)
    if solver.kept == 0:
        for j in range(n * k):
            results.coef[fit * n * k + j] = NAN
    if results.tss != NULL:
        for j in range(k):
            results.rss[fit * k + j], results.tss[fit * k + j] = solver.rss[j], solver.tss[j]
    results.rank[fit] = solver.rank
    if results.kept != NULL:
        results.kept[fit] = <Py_ssize_t>solver.kept
    if results.log_weights != NULL:
        results.log_weights[fit] = solver.log_weights
    if results.cond != NULL:
        results.cond[fit] = solver.factor.cond
    if results.method != NULL:
        results.method[fit] = solver.factor.method - CHOLESKY
    if results.exponents != NULL:
        _write_scales(table, results, fit)
    if results.unidentified != NULL and solver.rank < n and solver.kept > 0:
        results.deficient = True
        for j in range(n):
            results.unidentified[fit * n + j] = (solver.factor.identified == NULL
                                                 or not solver.factor.identified[j])
        if results.null != NULL and solver.factor.identified != NULL:
            memcpy(results.null + fit * n, solver.factor.null, n * sizeof(double))
    if results.inner != NULL:
        _write_working_basis(solver, results, fit)
    if results.root == NULL or solver.factor.root.data == NULL or solver.kept == 0:
        return status

    cdef Matrix root = view(results.root + fit * n * columns, n, solver.rank, n)
    cdef double count = 0
    working_root(solver, root)
    if status == OK and covariance > CLASSICAL:
        status = sum_meat(table, solver.z, root, covariance, clusters, columns,
                          results.meat + fit * k * columns * columns, &count, solver.job)
        if results.clusters != NULL:
            results.clusters[fit] = count
    return status


cdef Status fit_triangle(Solver* solver, const Triangle* triangle, Covariance covariance,
                         const Block* clusters, Results* results, Py_ssize_t fit) noexcept nogil:
    """Solve and write. The solver's table has the model and the triangle's basis."""
    prepare_table(&solver.table, &triangle.rows, triangle.count, triangle.precisions)
    solver.options.full_rank = triangle.full_rank
    cdef Status status = solve(solver)
    solver.kept, solver.log_weights = triangle.kept, triangle.log_weights
    return write_fit(solver, covariance, clusters, results, fit) if status == OK else status
