"""`lstsq` for a sparse matrix: check and weigh the rows, and hand them to the sparse ladder."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastlsq._data.faults import explain_bad_value
from fastlsq._data.intake import Data, check_axes, check_rows, take, take_row_weights
from fastlsq._linalg.complex import complex_solution, real_form, real_targets, real_weights
from fastlsq._linalg.solve import solve_dense
from fastlsq._native.dense.rank_rules import (
    STIFF_WEIGHTS,
    column_noises,
    null_of_constant,
    sparse_precisions,
)
from fastlsq._native.dense.solution import Solution
from fastlsq._native.runtime.arrays import Array
from fastlsq._native.runtime.errors import BadValueError, check_range, to_single
from fastlsq._native.runtime.spec import Spec, specify
from fastlsq._sparse import fallback
from fastlsq._sparse.ladder import METHODS, Answer, solve_system
from fastlsq._sparse.system import System, Unconverged
from fastlsq._sparse.wide import solve_wide

_EVEN_WEIGHTS = 1e4  # a ratio below which weights cannot lower the rank
# Beyond these conditions the sparse methods have few digits left, at full rank and below it.
_CONDITION = 1e11
_DEFICIENT_CONDITION = 1e6


class KeptRows(NamedTuple):
    """The rows that count, not yet weighted. The matrix may share the caller's memory."""

    matrix: Any  # canonical CSR
    targets: Array  # m x k
    weights: Array | None
    kept: Array | None  # a mask; None for all
    single: bool  # the matrix was float32
    noise: Any = None  # of each column, if it was centred

    def precisions(self, matrix: Any) -> Array:
        """Of some of the columns."""
        precision = float(np.finfo("f" if self.single else "d").eps)
        columns = matrix.indices.astype(np.intp)
        return sparse_precisions(columns, matrix.data, matrix.shape[1], precision)

    def noises(self) -> Any:
        """Without an offset, float64's rounding is within the rank's tolerance."""
        if self.noise is not None or not self.single:
            return 0.0 if self.noise is None else self.noise
        return column_noises(self.precisions(self.matrix), np.ones(self.matrix.shape[1]))

    def as_given(self) -> Any:
        return self.matrix.astype(np.float32) if self.single else self.matrix


def take_sparse(source: Any, name: str, *, complex_ok: bool = False) -> Any:
    """A valid CSR array in double precision with no duplicates."""
    if source.ndim != 2:
        raise ValueError(f"{name} must be a matrix; got shape {source.shape}")
    if source.dtype.kind == "c" and not complex_ok:
        raise TypeError(f"{name} must be real; only lstsq, factor and pinv take complex input")
    matrix = source.astype(complex if source.dtype.kind == "c" else float, copy=False)
    matrix = matrix if isinstance(matrix, sparse.csr_array) else sparse.csr_array(matrix)
    matrix.check_format(full_check=True)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def take_rows(
    matrix: Any, name: str, targets: Data, weights: Any, missing: str, *, single: bool
) -> list[KeptRows]:
    """One set of rows, or one for each target if their gaps differ."""
    design = Data(name, [], matrix.shape)
    check_axes(targets)
    check_rows(matrix.shape[0], design, targets)
    given = take_row_weights(weights, design, targets)
    w = None if given is None else given.floats()
    values = targets.array().reshape(matrix.shape[0], math.prod(targets.shape[1:]))
    usable = np.isfinite(values)
    bad_entries = np.flatnonzero(~np.isfinite(matrix.data))
    bad_rows = matrix.indptr.searchsorted(bad_entries, "right") - 1
    if len(bad_rows) and missing != "drop":
        found = "NaN" if np.isnan(matrix.data[bad_entries[0]]) else "infinity"
        raise ValueError(
            f"{name} has {found} in row {bad_rows[0]}, column {matrix.indices[bad_entries[0]]}; "
            "pass missing='drop' to leave such rows out"
        )
    if w is not None:
        usable &= np.isfinite(w)[:, None]
    if (missing != "drop" and not usable.all()) or (
        w is not None and (w[np.isfinite(w)] < 0).any()
    ):
        raise explain_bad_value(targets, given, missing=missing)
    usable[bad_rows] = False
    if w is not None:
        usable[w == 0] = False
    if usable.all():
        return [KeptRows(matrix, values, w, None, single)]
    columns: list[Any] = [slice(None)]
    if (usable != usable[:, :1]).any():
        columns = [slice(t, t + 1) for t in range(values.shape[1])]
    masks = [usable[:, chosen][:, 0] for chosen in columns]
    return [
        KeptRows(matrix[kept], values[kept, chosen], None if w is None else w[kept], kept, single)
        for kept, chosen in zip(masks, columns, strict=True)
    ]


def weighted(rows: KeptRows) -> tuple[Any, Array]:
    if rows.weights is None:
        return rows.matrix, rows.targets
    roots, matrix = np.sqrt(rows.weights), rows.matrix
    with np.errstate(over="ignore"):
        values, b = (
            matrix.data * roots.repeat(np.diff(matrix.indptr)),
            rows.targets * roots[:, None],
        )
    for each in values, b:
        check_range(each, "the weighted values")
    scaled = sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
    return scaled, b


def _solve_weighted(rows: KeptRows, spec: Spec) -> Answer:
    ridge, free_first = spec.ridge, int(spec.intercept)
    matrix, b = weighted(rows)
    (m, n), k = matrix.shape, b.shape[1]
    # Powers of two bring each right-hand side to about 1, so that no square leaves the range.
    units = np.ldexp(1.0, np.frexp(np.abs(b).max(axis=0, initial=0).astype(float))[1] - 1)
    right = np.divide(b, units, order="C")
    if ridge:
        penalty = math.sqrt(ridge) * sparse.eye_array(n - free_first, n, k=free_first)
        matrix = sparse.vstack([matrix, penalty], format="csr")
        right = np.vstack([right, np.zeros((n - free_first, k))])
    system = System(matrix, m, rows.noises(), spec.workers)
    x, null, involved = np.zeros((n, k)), np.zeros(n), np.ones(n, bool)
    for column in np.delete(np.arange(n), system.used):
        null[column] = null_of_constant(column, 0)
    if not (system.n and m):
        return Answer(
            x, np.sum(right**2, axis=0) * units**2, 0, math.inf, "cholesky", null, involved
        )
    try:
        is_wide = system.shape[0] < system.n
        answer = solve_wide(system, right, spec) if is_wide else None
        answer = answer or solve_system(system, right, spec)
    except BadValueError:
        raise Unconverged("it overflows on the way") from None
    null[system.used], involved[system.used] = answer.null, answer.involved
    with np.errstate(over="ignore"):
        x[system.used], rss = answer.x * units, answer.rss * units * units
    check_range(x, "the coefficients")
    cond = math.inf if answer.rank < min(m, n) else answer.cond
    return answer._replace(x=x, rss=rss, cond=cond, null=null, involved=involved)


def solve_rows(rows: KeptRows, spec: Spec) -> Answer:
    """For real rows. An intercept is column 0, and is neither penalised nor shortened."""
    w = rows.weights
    spread = 1 if w is None or not len(w) else float(w.max()) / float(w.min())
    uneven = Unconverged("the weights are so uneven that it loses the light rows")
    if spread > STIFF_WEIGHTS and spec.method == "auto" and fallback.fits_whole(rows.matrix):
        raise uneven
    answer = _solve_weighted(rows, spec)
    limit = _DEFICIENT_CONDITION if answer.cond == math.inf else _CONDITION
    if answer.scaled_cond > limit and spec.method == "auto" and fallback.is_affordable(rows.matrix):
        raise Unconverged("the dense solver is more accurate")
    if spread > _EVEN_WEIGHTS and answer.rank < min(rows.matrix.shape):
        unweighted = rows._replace(weights=None, targets=rows.targets[:, :1])
        if solve_rows(unweighted, specify(workers=spec.workers)).rank > answer.rank:
            raise uneven
    return answer


def _solution(rows: KeptRows, spec: Spec) -> Solution | None:
    """None asks for the whole matrix in dense form."""
    is_complex = rows.matrix.dtype.kind == "c" or rows.targets.dtype.kind == "c"
    real = rows
    if is_complex:
        real = KeptRows(
            real_form(rows.matrix), real_targets(rows.targets), real_weights(rows.weights), None,
            rows.single,
        )  # fmt: skip
    try:
        solution = Solution._of(*solve_rows(real, spec)[:5])
    except Unconverged as error:
        if spec.method != "auto" or not fallback.has_fallback(rows.matrix):
            raise fallback.refusal(spec.method, error) from None
        if fallback.fits_whole(rows.matrix):
            return None
        accumulator = fallback.accumulate(real.as_given(), real.targets, real.weights)
        solution = accumulator._lstsq(spec)
    return complex_solution(solution) if is_complex else solution


def lstsq_sparse(A: Any, b: Any, weights: Any, spec: Spec) -> Solution:
    if spec.method not in METHODS:
        raise ValueError(
            f"method must be one of {METHODS} for a sparse matrix; got {spec.method!r}"
        )
    if spec.rcond is not None:
        raise ValueError("rcond needs an SVD, so it cannot be used with a sparse matrix")
    matrix, single = take_sparse(A, "A", complex_ok=True), A.dtype.char in "fF"
    if spec.method == "auto" and fallback.is_small(matrix):
        return solve_dense(fallback.whole(A), b, weights, spec)
    targets = take(b, "b", complex_ok=True)
    sets = take_rows(matrix, "A", targets, weights, spec.missing, single=single)
    parts = []
    for rows in sets:
        part = _solution(rows, spec)
        if part is None:
            return solve_dense(fallback.whole(A), b, weights, spec)
        is_empty = len(sets) > 1 and not rows.matrix.shape[0]
        parts.append(part._with(x=part.x * np.nan) if is_empty else part)
    x, rss = np.hstack([part.x for part in parts]), np.concatenate([part.rss for part in parts])
    if single and targets.is_single:
        x = to_single(x)
    if len(parts) > 1:
        others = ([getattr(part, name) for part in parts] for name in ("rank", "cond", "method"))
        return Solution._of(x, rss, *map(np.array, others))
    if targets.ndim == 1:
        return parts[0]._with(x=x[:, 0], rss=float(rss[0]))
    return parts[0]._with(x=x, rss=rss)
