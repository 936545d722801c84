"""`regress` for a sparse X. The intercept is one more column, so nothing fills in."""

from typing import Any

import numpy as np
from scipy import sparse

from fastlsq._entry.call import check_options
from fastlsq._entry.rounding import column_noises, null_of_constant
from fastlsq._intake import Data, check_indexes, check_rows, take, take_weights
from fastlsq._numbers import Array
from fastlsq._regression.estimate import Arrays, Model, conclude, join, with_constant
from fastlsq._regression.fit import PER_TARGET, Fit
from fastlsq._regression.gram import root_from_gram
from fastlsq._regression.keys import take_keys
from fastlsq._sparse import dense
from fastlsq._sparse.problem import Rows, solve_rows, take_rows, take_sparse, weighted
from fastlsq._sparse.system import Unconverged
from fastlsq._stored import freeze

_BLOCK_VALUES = 1 << 22
_GRAM_CONDITION = 1e4  # up to here a covariance from the Gram matrix has eight digits
_SIZES = 1e-70, 1e70  # of entries, whose fourth powers a robust covariance sums


def _has_fallback(matrix: Any, model: Model) -> bool:
    """A triangle is enough for the classical covariance only."""
    classical = model["cov"] in (None, "classical")
    return dense.has_fallback(matrix) if classical else dense.fits_whole(matrix)


def _offsets(columns: Array) -> Array:
    """Each one's length over its centred length, whatever the weights."""
    with np.errstate(all="ignore"):
        scaled = columns / np.abs(columns).max(axis=0)
        return np.hypot(1, np.nan_to_num(scaled.mean(axis=0) / (scaled - scaled[0]).std(axis=0)))


def _centred(rows: Rows) -> tuple[Rows, Array, Array]:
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


def _meat(matrix: Any, residuals: Array, root: Array, cov: str, clusters: Array | None) -> Array:
    """As in `sandwich.pyx`, for each target."""
    if cov in ("hc2", "hc3"):
        step = _BLOCK_VALUES // len(root) + 1
        blocks = (matrix[first : first + step] @ root.T for first in range(0, len(residuals), step))
        freedom = 1 - np.concatenate([np.sum(block**2, axis=1) for block in blocks])
        freedom[freedom < 1e-10] = np.nan
        residuals = residuals / freedom[:, None] ** (0.5 if cov == "hc2" else 1)
    rows = np.arange(len(residuals))
    meats = []
    for residual in residuals.T:
        scores = (
            sparse.csr_array((residual, (rows if clusters is None else clusters, rows))) @ matrix
        )
        meats.append(root @ ((scores.T @ scores) @ root.T))
    return np.array(meats)


def _fit_rows(rows: Rows, model: Model, clusters: Array | None) -> tuple[Arrays, Any]:
    """The arrays of a fit with an axis for the targets, and its Gram matrix if that is wanted."""
    intercept, (m, p), k = model["intercept"], rows.matrix.shape, rows.targets.shape[1]
    shifts, level = np.zeros(p), np.zeros(k)
    if not m:
        empty = {name: np.full((k, intercept + p), np.nan) for name in ("coef", "inner")}
        zeros = {
            "rss": level,
            "tss": level,
            "shift": shifts,
            "rank": np.array(0),
            "nobs": np.array(0),
        }
        return empty | zeros, None
    # Powers of two bring y to about 1, so that its sums of squares stay in range.
    exponents = -np.frexp(np.abs(rows.targets).max(axis=0).astype(float))[1]
    rows = rows._replace(targets=np.ldexp(rows.targets.astype(float), exponents))
    if intercept:
        rows, shifts, level = _centred(rows)
    answer = solve_rows(rows, model["ridge"], "auto", model["workers"], intercept)
    matrix, b = weighted(rows)
    ones = np.ones((m, 1)) if rows.weights is None else np.sqrt(rows.weights)[:, None]
    spread = b - ones * (np.sum(ones * b, axis=0) / np.sum(ones**2)) if intercept else b
    inner, coef = answer.x.T.copy(), answer.x.T.copy()
    if intercept:
        inner[:, 0] += level
        coef[:, 0] = inner[:, 0] - np.sum(inner[:, 1:] * shifts, axis=1)
    arrays = {
        "coef": np.ldexp(coef, -exponents[:, None]), "inner": np.ldexp(inner, -exponents[:, None]),
        "shift": shifts, "rss": answer.rss, "tss": np.sum(spread**2, axis=0),
        "rank": np.array(answer.rank), "nobs": np.array(m),
        "log_weights": np.array(2 * np.log(ones).sum()),
        "exponents": np.concatenate([np.zeros(p), exponents, [0]]).astype(np.int32),
    }  # fmt: skip
    if answer.rank < matrix.shape[1]:
        arrays["unidentified"], arrays["null"] = answer.involved, answer.null
        if intercept:  # it absorbs a constant column, and stays identified
            constant = np.bincount(matrix.indices, matrix.data != 0, p + 1) == 0
            moves = np.append(1, -shifts) * np.where(answer.involved & ~constant, answer.null, 0)
            doubt = max(1e-8, 32 * rows.noise[~constant].max())
            arrays["unidentified"][0] = abs(moves.sum()) > doubt * np.abs(moves).sum()
            for j in np.flatnonzero(constant[1:] & (shifts != 0)).tolist():
                answer.null[j + 1] = null_of_constant(j, shifts[j] * np.linalg.norm(ones))
    if model["cov"] is None or model["ridge"]:
        return arrays, None
    sizes = np.abs(matrix.data[matrix.data != 0])
    in_range = _SIZES[0] < sizes.min(initial=1) and sizes.max(initial=1) < _SIZES[1]
    if (answer.scaled_cond > _GRAM_CONDITION or not in_range) and _has_fallback(matrix, model):
        raise Unconverged("the matrix is too ill-conditioned for inference in sparse form")
    gram = None
    if min(np.sum(np.diff(matrix.indptr).astype(float) ** 2), p * p) < 50 * matrix.nnz + 1e8:
        product = sparse.csr_array(matrix.T @ matrix)
        gram = product.data, product.indices, product.indptr
    if model["cov"] == "classical":
        return arrays, gram or ()
    arrays["root"] = root = root_from_gram(gram or (), answer.rank)
    arrays["basic"] = np.ldexp((root @ (matrix.T @ b)).T @ root, -exponents[:, None])
    arrays["meat"] = _meat(matrix, b - matrix @ answer.x, root, model["cov"], clusters)
    if clusters is not None:
        arrays["clusters"] = np.array(len(np.unique(clusters)))
    return arrays, None


def _fit_set(rows: Rows, model: Model, clusters: Array | None) -> tuple[Arrays, Any]:
    arrays, gram = _fit_rows(rows, model, clusters)
    if not model["intercept"] and rows.matrix.shape[0] and np.diff(rows.matrix.indptr).all():
        arrays = with_constant(arrays, model, lambda other: _fit_rows(rows, other, clusters)[0])
    return dict(arrays), gram


def regress_sparse(
    X: Any, y: Any, weights: Any, sigma: Any, clusters: Any, model: Model
) -> Fit | None:
    """None if the dense solver is the one for this problem."""
    check_options(model["missing"], model["workers"], model["ridge"])
    if sigma is not None:
        raise ValueError("sigma would make a sparse X dense; pass X.toarray()")
    if (clusters is None) == (model["cov"] == "cluster"):
        raise ValueError("cov='cluster' and clusters must be given together")
    matrix = take_sparse(X, "X")
    if dense.is_small(matrix):
        return None
    targets = take(y, "y")
    model |= {"targets": targets.labels, "library": targets.library}
    codes = None
    if clusters is not None:
        keys = take_keys(clusters, "clusters", model["missing"])
        check_rows(X.shape[0], Data("X", [], X.shape), targets, keys.data)
        check_indexes(keys.data, take_weights(weights))
        codes, values = keys.codes, targets.array()
        if keys.sizes[-1]:
            targets.values = np.where(codes < len(keys.labels), values.T, np.nan).T
    parts = []
    sets = take_rows(matrix, X.dtype.char == "f", "X", targets, weights, model["missing"])
    for rows in sets:
        kept_codes = codes if codes is None or rows.kept is None else codes[rows.kept]
        try:
            arrays, gram = _fit_set(rows, model, kept_codes)
        except Unconverged as error:
            if dense.fits_whole(matrix):
                return None
            if not _has_fallback(matrix, model):
                raise dense.refusal("auto", error) from None
            blocks = dense.accumulate(
                rows.as_given(), rows.targets, rows.weights, model["intercept"]
            )
            arrays, gram = dict(blocks._fit(dict(model))._arrays), None
        if gram is not None and len(sets) == 1:
            model["gram"] = gram  # inverted only if inference is read
        elif gram is not None:
            arrays["root"] = root_from_gram(gram, int(arrays["rank"]))
        if targets.ndim == 1 or len(sets) > 1:
            arrays |= {name: arrays[name][0, ...] for name in PER_TARGET if name in arrays}
        parts.append(arrays)
    arrays = freeze(parts[0]) if len(sets) == 1 else join(parts, (len(parts),))
    return conclude(arrays, model)
