"""`regress` for a sparse X. The intercept is one more column, so nothing fills in."""

from typing import Any

import numpy as np
from scipy import sparse

from fastlsq._entry.call import check_options
from fastlsq._intake import Data, check_indexes, check_rows, take, take_weights
from fastlsq._numbers import Array
from fastlsq._regression.estimate import SPANS_ONES, Arrays, Model, conclude, join
from fastlsq._regression.fit import PER_TARGET, Fit
from fastlsq._regression.gram import root_from_gram
from fastlsq._regression.keys import take_keys
from fastlsq._sparse.problem import Rows, solve_rows, take_rows, weighted
from fastlsq._stored import freeze

_BLOCK_VALUES = 1 << 22


def _centred(rows: Rows) -> tuple[Rows, Array, Array]:
    """Put ones in front, and shift y and the columns that are mostly full, such as timestamps."""
    matrix, (m, p) = rows.matrix, rows.matrix.shape
    full = np.flatnonzero(np.bincount(matrix.indices, minlength=p) > m / 2)
    values = np.hstack([matrix[:, full].toarray(), rows.targets])
    means = values[0] + np.average(values - values[0], axis=0, weights=rows.weights)
    shifts = np.zeros(p)
    shifts[full] = means[: len(full)]
    ones = sparse.csr_array(np.ones((m, 1)))
    if len(full):
        matrix = matrix - ones @ sparse.csr_array(shifts[None])
    matrix, level = sparse.hstack([ones, matrix], format="csr"), means[len(full) :]
    return rows._replace(matrix=matrix, targets=rows.targets - level), shifts, level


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
    constant, constant_column = intercept, np.arange(matrix.shape[1]) < intercept
    if not intercept and np.diff(matrix.indptr).all():
        to_ones = solve_rows(rows._replace(targets=np.ones((m, 1))), 0, "auto", model["workers"])
        constant = bool(to_ones.rss[0] <= SPANS_ONES * np.sum(ones**2))
        shares = np.abs(to_ones.x[:, 0]) * abs(matrix).sum(axis=0)
        constant_column = (shares > 1e-6 * shares.max()) & constant
    spread = b - ones * (np.sum(ones * b, axis=0) / np.sum(ones**2)) if constant else b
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
        "constant": np.array(constant), "constant_column": constant_column,
    }  # fmt: skip
    if answer.rank < matrix.shape[1]:
        arrays["unidentified"] = answer.null != 0
        if intercept:  # it absorbs a constant column, and stays identified
            moves = np.append(answer.null[0], -shifts * answer.null[1:])
            moves[np.bincount(matrix.indices, matrix.data != 0, len(moves)) == 0] = 0
            arrays["unidentified"][0] = abs(moves.sum()) > 1e-8 * np.abs(moves).sum()
    if model["cov"] is None or model["ridge"]:
        return arrays, None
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


def regress_sparse(X: Any, y: Any, weights: Any, sigma: Any, clusters: Any, model: Model) -> Fit:
    check_options(model["missing"], model["workers"], model["ridge"])
    if sigma is not None:
        raise ValueError("sigma would make a sparse X dense; pass X.toarray()")
    if (clusters is None) == (model["cov"] == "cluster"):
        raise ValueError("cov='cluster' and clusters must be given together")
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
    sets = take_rows(X, "X", targets, weights, model["missing"])
    for rows in sets:
        kept_codes = codes if codes is None or rows.kept is None else codes[rows.kept]
        arrays, gram = _fit_rows(rows, model, kept_codes)
        if gram is not None and len(sets) == 1:
            model["gram"] = gram  # inverted only if inference is read
        elif gram is not None:
            arrays["root"] = root_from_gram(gram, int(arrays["rank"]))
        if targets.ndim == 1 or len(sets) > 1:
            arrays |= {name: arrays[name][0, ...] for name in PER_TARGET if name in arrays}
        parts.append(arrays)
    arrays = freeze(parts[0]) if len(sets) == 1 else join(parts, (len(parts),))
    return conclude(arrays, model, 4)
