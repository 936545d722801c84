"""`regress` for a sparse X. The intercept is one more column, so nothing fills in."""

from typing import Any

import numpy as np
from scipy import sparse

from fastlsq._data.design import Design
from fastlsq._data.intake import (
    Data,
    check_rows,
    take,
)
from fastlsq._native.dense.rank_rules import column_noises, null_of_constant
from fastlsq._native.many.covariance import coefficients
from fastlsq._native.many.estimates import Estimates
from fastlsq._native.runtime.arrays import Array
from fastlsq._native.runtime.spec import Spec
from fastlsq._regression.constant import with_constant
from fastlsq._regression.fit import Fit
from fastlsq._regression.fitting import Given, conclude, fit_dense, take_errors
from fastlsq._regression.gram import Gram, sparse_meat
from fastlsq._sparse import fallback
from fastlsq._sparse.ladder import Answer
from fastlsq._sparse.problem import KeptRows, solve_rows, take_rows, take_sparse, weighted
from fastlsq._sparse.system import Unconverged

_GRAM_CONDITION = 1e4  # up to here a covariance from the Gram matrix has eight digits
_SIZES = 1e-70, 1e70  # of entries, whose fourth powers a robust covariance sums


def _has_fallback(matrix: Any, spec: Spec) -> bool:
    """A triangle is enough for the classical covariance only."""
    return fallback.fits_whole(matrix) if spec.is_robust else fallback.has_fallback(matrix)


def _offsets(columns: Array) -> Array:
    """Each one's length over its centred length, whatever the weights."""
    with np.errstate(all="ignore"):
        scaled = columns / np.abs(columns).max(axis=0)
        return np.hypot(1, np.nan_to_num(scaled.mean(axis=0) / (scaled - scaled[0]).std(axis=0)))


def _centred(rows: KeptRows) -> tuple[KeptRows, Array, Array]:
    """Put ones in front, and shift y and the columns that are mostly full, such as timestamps."""
    matrix, (m, p) = rows.matrix, rows.matrix.shape
    full = np.flatnonzero(np.bincount(matrix.indices, minlength=p) > m / 2)
    columns = matrix[:, full]
    values = np.hstack([columns.toarray(), rows.targets])
    means = values[0] + np.average(values - values[0], axis=0, weights=rows.weights)
    shifts = np.zeros(p)
    shifts[full] = means[: len(full)]
    ones, noise = sparse.csr_array(np.ones((m, 1))), np.zeros(p) + rows.noises()
    if len(full):
        noise[full] = column_noises(rows.precisions(columns), _offsets(values[:, : len(full)]))
        matrix = matrix - ones @ sparse.csr_array(shifts[None])
        matrix.data[np.isinf(noise)[matrix.indices]] = 0  # it varies only by rounding
    matrix, level = sparse.hstack([ones, matrix], format="csr"), means[len(full) :]
    centred = rows._replace(matrix=matrix, targets=rows.targets - level, noise=np.append(0, noise))
    return centred, shifts, level


def _no_fit(n: int, predictors: int, targets: int) -> Estimates:
    unknown, sums, zero = np.full((targets, n), np.nan), np.zeros(targets), np.array(0)
    return Estimates(unknown, sums, sums, zero, zero, inner=unknown, shift=np.zeros(predictors))


def _with_null(estimates: Estimates, answer: Answer, rows: KeptRows, spec: Spec) -> Estimates:
    """Of a deficient fit. An intercept absorbs a constant column, and stays identified."""
    flags, null = answer.involved, answer.null
    if spec.intercept:
        matrix, shifts = rows.matrix, np.append(-1, estimates.shift)  # type: ignore[arg-type]
        constant = np.bincount(matrix.indices, matrix.data != 0, len(null)) == 0
        moves = shifts * np.where(flags & ~constant, null, 0)
        doubt = max(1e-8, 32 * rows.noise[~constant].max())
        flags[0] = abs(moves.sum()) > doubt * np.abs(moves).sum()
        mass = matrix.shape[0] if rows.weights is None else rows.weights.sum()
        for j in np.flatnonzero(constant & (shifts != 0)).tolist():
            null[j] = null_of_constant(j, shifts[j] * mass**0.5)
    return estimates.replace(unidentified=flags, null=null)


def _fit_rows(rows: KeptRows, spec: Spec, clusters: Array | None) -> tuple[Estimates, Gram | None]:
    """With an axis for the targets. The Gram matrix is for a classical covariance."""
    (m, p), k = rows.matrix.shape, rows.targets.shape[1]
    if not m:
        return _no_fit(spec.intercept + p, p, k), None
    # Powers of two bring y to about 1, so that its sums of squares stay in range.
    exponents = -np.frexp(np.abs(rows.targets).max(axis=0).astype(float))[1]
    rows = rows._replace(targets=np.ldexp(rows.targets.astype(float), exponents))
    shifts, level = np.zeros(p), np.zeros(k)
    if spec.intercept:
        rows, shifts, level = _centred(rows)
    answer = solve_rows(rows, spec)
    (matrix, b), inner = weighted(rows), answer.x.T.copy()
    ones = np.ones((m, 1)) if rows.weights is None else np.sqrt(rows.weights)[:, None]
    spread = b - ones * (np.sum(ones * b, axis=0) / np.sum(ones**2)) if spec.intercept else b
    inner[:, :1] += level[:, None]
    inner = np.ldexp(inner, -exponents[:, None])
    estimates = Estimates(
        coef=inner,
        rss=np.ascontiguousarray(answer.rss),
        tss=np.sum(spread**2, axis=0),
        rank=np.array(answer.rank, np.int64),
        nobs=np.array(m, np.int64),
        log_weights=np.array(2 * np.log(ones).sum()),
        inner=inner,
        exponents=np.concatenate([np.zeros(p), exponents, [0]]).astype(np.int32),
        shift=shifts,
    )
    estimates = estimates.replace(coef=coefficients(estimates, spec))
    if answer.rank < matrix.shape[1]:
        estimates = _with_null(estimates, answer, rows, spec)
    if spec.cov is None or spec.ridge:
        return estimates, None
    sizes = np.abs(matrix.data[matrix.data != 0])
    in_range = _SIZES[0] < sizes.min(initial=1) and sizes.max(initial=1) < _SIZES[1]
    loses_digits = answer.scaled_cond > _GRAM_CONDITION and fallback.is_affordable(matrix)
    if (loses_digits or not in_range) and _has_fallback(matrix, spec):
        raise Unconverged("the matrix is too ill-conditioned for inference in sparse form")
    gram = Gram.of(matrix)
    if not spec.is_robust:
        return estimates, gram
    root = gram.root(answer.rank)
    return estimates.replace(
        root=root,
        basic=np.ldexp((root @ (matrix.T @ b)).T @ root, -exponents[:, None]),
        meat=sparse_meat(matrix, b - matrix @ answer.x, root, spec, clusters),
        clusters=None if clusters is None else float(len(np.unique(clusters))),
    ), None


def _fit_set(rows: KeptRows, spec: Spec, clusters: Array | None) -> tuple[Estimates, Gram | None]:
    estimates, gram = _fit_rows(rows, spec, clusters)
    if not spec.intercept and rows.matrix.shape[0] and np.diff(rows.matrix.indptr).all():
        estimates = with_constant(
            estimates, spec, lambda other: _fit_rows(rows, other, clusters)[0]
        )
    return estimates, gram


def regress_sparse(given: Given, spec: Spec) -> Fit:
    if spec.has_sigma:
        raise ValueError("sigma would make a sparse X dense; pass X.toarray()")
    matrix = take_sparse(given.X, "X")
    if fallback.is_small(matrix):
        return fit_dense(given._replace(X=fallback.whole(given.X)), spec)
    design = Design(Data("X", [], matrix.shape), take(given.y, "y"), None)
    check_rows(design.rows, design.X, design.y)
    _, keys = take_errors(given, design, spec)
    targets = design.y if keys is None else keys.gaps_in(design.y)
    single = given.X.dtype.char == "f"
    sets = take_rows(matrix, "X", targets, given.weights, spec.missing, single=single)
    parts = []
    for rows in sets:
        codes = None if keys is None else keys.codes if rows.kept is None else keys.codes[rows.kept]
        try:
            estimates, gram = _fit_set(rows, spec, codes)
        except Unconverged as error:
            if fallback.fits_whole(matrix):
                return fit_dense(given._replace(X=fallback.whole(given.X)), spec)
            if not _has_fallback(matrix, spec):
                raise fallback.refusal("auto", error) from None
            blocks = fallback.accumulate(rows.as_given(), rows.targets, rows.weights)
            estimates, gram = blocks._estimate(spec)[0], None
        if gram is not None and len(sets) > 1:
            estimates, gram = estimates.replace(root=gram.root(int(estimates.rank))), None
        parts.append(estimates[(0,)] if targets.ndim == 1 or len(sets) > 1 else estimates)
    estimates = parts[0] if len(sets) == 1 else Estimates.joined(parts, (len(parts),))
    return conclude(estimates, spec, design.labels(), gram)
