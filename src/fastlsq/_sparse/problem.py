"""`lstsq` for a sparse matrix: check and weigh the rows, and hand them to the sparse ladder."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastlsq._entry import dense
from fastlsq._entry.call import check_options
from fastlsq._entry.many import Fits
from fastlsq._errors import BadValueError, check_range, to_single
from fastlsq._faults import explain_bad_value
from fastlsq._intake import Data, check_axes, check_rows, take, take_row_weights
from fastlsq._numbers import Array
from fastlsq._solution import Solution
from fastlsq._sparse.ladder import METHODS, Answer, solve_system
from fastlsq._sparse.system import EPSILON, System, Unconverged
from fastlsq._stored import freeze
from fastlsq._streaming.summary import Summary, merge, summarise

# As a last resort, up to this many columns are solved through their dense triangle.
MOST_TRIANGLE_COLUMNS = 4000
_EVEN_WEIGHTS = 1e4  # a ratio below which weights cannot lower the rank
_BLOCK_VALUES = 1 << 22


class Rows(NamedTuple):
    """The rows that count, not yet weighted. The matrix may share the caller's memory."""

    matrix: Any  # canonical CSR
    targets: Array  # m x k
    weights: Array | None
    kept: Array | None  # a mask; None for all
    single: bool


def take_sparse(source: Any, name: str, complex_ok: bool = False) -> Any:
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
    source: Any, name: str, targets: Data, weights: Any, missing: str, complex_ok: bool = False
) -> list[Rows]:
    """One set of rows, or one for each target if their gaps differ."""
    matrix = take_sparse(source, name, complex_ok)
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
    single = source.dtype.char in "fF"
    if usable.all():
        return [Rows(matrix, values, w, None, single)]
    columns: list[Any] = [slice(None)]
    if (usable != usable[:, :1]).any():
        columns = [slice(t, t + 1) for t in range(values.shape[1])]
    masks = [usable[:, chosen][:, 0] for chosen in columns]
    return [
        Rows(matrix[kept], values[kept, chosen], None if w is None else w[kept], kept, single)
        for kept, chosen in zip(masks, columns, strict=True)
    ]


def weighted(rows: Rows) -> tuple[Any, Array]:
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


def _by_triangle(matrix: Any, b: Array, ridge: float, free_first: bool, single: bool) -> Answer:
    """QR over blocks of rows, of which only one is dense at a time."""
    n = matrix.shape[1]
    step = max(_BLOCK_VALUES // n, n)
    total: list[Summary] = []
    for first in range(0, matrix.shape[0], step):
        block = matrix[first : first + step].toarray()
        fits = Fits(block, b[first : first + step], None, True, -1, 0.0, "raise", None)
        total = [merge([*total, summarise(fits)], n)]
    rows = total[0].padded(n).in_given_units()
    if free_first:  # one reflection eliminates the unknown that is neither penalised nor shortened
        rows = np.linalg.qr(rows[:, :1], "complete")[0].T @ rows
    A, right = rows[free_first:, free_first:n], rows[free_first:, n:]
    solution = dense.lstsq(A, right, None, ridge, "auto", None, "raise", None, False, False, single)
    x = solution.x
    if free_first:
        x = np.vstack([(rows[0, n:] - rows[0, 1:n] @ x) / rows[0, 0], x])
    rank = solution.rank + free_first
    return Answer(x, solution.rss, rank, solution.cond, "qr", np.full(n, float(rank < n)))


def solve_weighted(
    matrix: Any,
    b: Array,
    ridge: float,
    method: str,
    workers: Any,
    single: bool,
    free_first: bool = False,
) -> Answer:
    """With `free_first`, column 0 is an intercept's: no penalty, and no part of the norm."""
    (m, n), k = matrix.shape, b.shape[1]
    # Powers of two bring each right-hand side to about 1, so that no square leaves the range.
    units = np.ldexp(1.0, np.frexp(np.abs(b).max(axis=0, initial=0))[1] - 1)
    stacked, right = matrix, np.divide(b, units, order="C")
    if ridge:
        penalty = math.sqrt(ridge) * sparse.eye_array(n - free_first, n, k=int(free_first))
        stacked = sparse.vstack([matrix, penalty], format="csr")
        right = np.vstack([right, np.zeros((n - free_first, k))])
    noise = 2 * float(np.finfo(np.float32).eps) if single else 64 * EPSILON
    system = System(stacked, m, noise, workers)
    x, null = np.zeros((n, k)), np.ones(n)
    if not (system.n and m):
        return Answer(x, np.sum(b * b, axis=0), 0, math.inf, "cholesky", null)
    try:
        answer = solve_system(system, right, method, free_first)
    except (Unconverged, BadValueError) as error:  # the second is an overflow on the way
        if method == "auto" and n <= MOST_TRIANGLE_COLUMNS:
            return _by_triangle(matrix, b, ridge, free_first, single)
        remedy = "add a small ridge" if method == "auto" else "use method='auto'"
        raise np.linalg.LinAlgError(
            f"method={method!r} cannot solve this sparse problem accurately: {error}; {remedy}"
        ) from None
    null[system.used] = answer.null
    with np.errstate(over="ignore"):
        x[system.used], rss = answer.x * units, answer.rss * units * units
    check_range(x, "the coefficients")
    cond = math.inf if answer.rank < min(m, n) else answer.cond
    return answer._replace(x=x, rss=rss, cond=cond, null=null)


def solve_rows(
    rows: Rows, ridge: float, method: str, workers: int | None, free_first: bool = False
) -> Answer:
    matrix, b = weighted(rows)
    is_complex = matrix.dtype.kind == "c" or b.dtype.kind == "c"
    if is_complex:
        real, imaginary = matrix.real, matrix.imag
        matrix = sparse.block_array([[real, -imaginary], [imaginary, real]], format="csr")
        matrix.eliminate_zeros()
        b = np.vstack([b.real, b.imag])
    b = b.astype(float, copy=False)
    answer = solve_weighted(matrix, b, ridge, method, workers, rows.single, free_first)
    if is_complex:
        x, imaginary = np.split(answer.x, 2)
        answer = answer._replace(x=x + 1j * imaginary, rank=(answer.rank + 1) // 2)
    w = rows.weights
    if w is not None and answer.rank < min(rows.matrix.shape) and w.max() > _EVEN_WEIGHTS * w.min():
        unweighted = rows._replace(weights=None, targets=rows.targets[:, :1])
        if solve_rows(unweighted, 0, "auto", workers).rank > answer.rank:
            raise np.linalg.LinAlgError(
                "the weights are so uneven that a sparse method loses the light rows; "
                "pass the matrix in dense form"
            )
    return answer


def lstsq_sparse(
    A: Any, b: Any, weights: Any, ridge: float, method: str, rcond: Any, missing: str, workers: Any
) -> Solution:
    check_options(missing, workers, ridge)
    if method not in METHODS:
        raise ValueError(f"method must be one of {METHODS} for a sparse matrix; got {method!r}")
    if rcond is not None:
        raise ValueError("rcond needs an SVD, so it cannot be used with a sparse matrix")
    targets = take(b, "b", complex_ok=True)
    sets = take_rows(A, "A", targets, weights, missing, True)
    answers = [solve_rows(rows, ridge, method, workers) for rows in sets]
    empty = [len(sets) > 1 and not rows.matrix.shape[0] for rows in sets]
    x = np.hstack([a.x * np.nan if e else a.x for a, e in zip(answers, empty, strict=True)])
    rss = np.concatenate([answer.rss for answer in answers])
    if sets[0].single and targets.is_single:
        x = to_single(x)
    if len(answers) > 1:
        others = (freeze(np.array(field)) for field in list(zip(*answers, strict=True))[2:5])
        return Solution(freeze(x), freeze(rss), *others)
    if targets.ndim == 1:
        return Solution(freeze(x[:, 0]), float(rss[0]), *answers[0][2:5])
    return Solution(freeze(x), freeze(rss), *answers[0][2:5])
