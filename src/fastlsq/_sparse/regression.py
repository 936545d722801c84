"""`regress` for a sparse X. The intercept is one more column, so nothing fills in."""

from typing import Any

import numpy as np
from scipy import sparse

from fastlsq._entry.call import check_options
from fastlsq._intake import Array, take
from fastlsq._regression.estimate import SPANS_ONES, Arrays, Model, conclude, join
from fastlsq._regression.fit import PER_TARGET, Fit
from fastlsq._regression.gram import root_from_gram
from fastlsq._regression.keys import take_keys
from fastlsq._sparse.problem import Rows, solve_weighted, take_rows, weighted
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
    intercept, (m, p) = model["intercept"], rows.matrix.shape
    if not m:
        raise ValueError("there are no rows to fit, once gaps and zero weights are left out")
    rows = rows._replace(targets=rows.targets.astype(float))
    shifts, level = np.zeros(p), np.zeros(rows.targets.shape[1])
    if intercept:
        rows, shifts, level = _centred(rows)
    matrix, b = weighted(rows)
    ones = np.ones((m, 1)) if rows.weights is None else np.sqrt(rows.weights)[:, None]
    options = "auto", model["workers"], rows.single
    answer = solve_weighted(matrix, b, model["ridge"], *options, intercept)
    constant = intercept or (
        np.diff(matrix.indptr).all()
        and solve_weighted(matrix, ones, 0, *options).rss[0] <= SPANS_ONES * np.sum(ones**2)
    )
    spread = b - ones * (np.sum(ones * b, axis=0) / np.sum(ones**2)) if constant else b
    inner, coef = answer.x.T.copy(), answer.x.T.copy()
    if intercept:
        inner[:, 0] += level
        coef[:, 0] = inner[:, 0] - np.sum(inner[:, 1:] * shifts, axis=1)
    arrays = {
        "coef": coef, "inner": inner, "shift": shifts, "rss": answer.rss,
        "tss": np.sum(spread**2, axis=0), "rank": np.array(answer.rank), "nobs": np.array(m),
        "log_weights": np.array(2 * np.log(ones).sum()), "constant": np.array(bool(constant)),
    }  # fmt: skip
    if answer.rank < matrix.shape[1]:
        arrays["unidentified"] = answer.unidentified
        answer.unidentified[0] |= intercept and shifts[answer.unidentified[1:]].any()
    if model["cov"] is None or model["ridge"]:
        return arrays, None
    gram = None
    if min(np.sum(np.diff(matrix.indptr).astype(float) ** 2), p * p) < 50 * matrix.nnz + 1e8:
        product = sparse.csr_array(matrix.T @ matrix)
        gram = product.data, product.indices, product.indptr
    if model["cov"] == "classical":
        return arrays, gram or ()
    arrays["root"] = root = root_from_gram(gram or (), answer.rank)
    arrays["basic"] = (root @ (matrix.T @ b)).T @ root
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
    codes = None if clusters is None else take_keys(clusters, "clusters", None).codes
    if codes is not None and len(codes) != X.shape[0]:
        raise ValueError(f"X has {X.shape[0]} rows, but clusters has {len(codes)}")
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
