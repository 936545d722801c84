"""Choose a sparse method, verify it, find the rank, and take the solution to minimum norm."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastlsq._native.dense import dense_bindings as dense
from fastlsq._native.dense.rank_rules import NULL_MARGIN, move_is_harmless
from fastlsq._native.runtime.arrays import Array
from fastlsq._native.runtime.spec import Spec, specify
from fastlsq._sparse.fallback import is_quick
from fastlsq._sparse.inverses import (
    ALPHAS,
    ConjugateGradients,
    DenseGram,
    Pivoted,
    Sketched,
    Symmetric,
)
from fastlsq._sparse.system import BACKWARD_ERROR, EPSILON, Inverse, System, Unconverged, lengths

METHODS = ("auto", "cholesky", "augmented", "iterative", "sketch")
_NULL_BASIS_VALUES = 1 << 24  # a larger null space is never written out
MOST_PROBES = 512
_MOST_DENSE_COLUMNS = 1000  # beyond these, sums into the Gram matrix miss the cache
_MOST_MOVES = 40  # each gains up to 15 digits
_FEW_PROBES = 16  # beyond these, a factor is the cheaper way to count the null space
# A factor's multiply-add costs about this much of a matrix entry in one iteration.
_FACTOR_COST = 0.5
_FREE_ENTRIES = 500_000  # products over this many cost less than setting up any factor


class Answer(NamedTuple):
    x: Array  # n x k
    rss: Array
    rank: int
    cond: float
    method: str
    null: Array  # as in `rounding.pxd`; zeros at full rank
    involved: Array  # whether each column has a part in it
    scaled_cond: float = 1.0  # over the singular values that count, so finite at any rank


def _pairs_in_rows(starts: Array) -> float:
    """The products that A'A sums: each row's entries, squared."""
    sizes = np.subtract(starts[1:], starts[:-1], dtype=float)
    return float(np.einsum("i,i", sizes, sizes))


def _has_dense_rows(matrix: Any) -> bool:
    """Whether A'A would be much larger than A. It has at most n² entries."""
    products = min(_pairs_in_rows(matrix.indptr), matrix.shape[1] ** 2)
    return bool(products > 50 * matrix.nnz + 1e6)


def _dense_gram_is_cheap(system: System) -> bool:
    """Whether it costs less than the twenty products that the easiest iteration takes."""
    if system.n > min(system.shape[0], _MOST_DENSE_COLUMNS):
        return False
    return _pairs_in_rows(system.parts[0]) / 2 + system.n**3 / 40 <= 25 * system.entries


def _iterations_worth_a_factor(matrix: Any) -> float:
    """A factor costs about the cube of a separator: the widest level of a breadth-first search."""
    from scipy.sparse.csgraph import breadth_first_order

    rows = matrix.shape[0]
    links = sparse.csr_array(
        (matrix.data, matrix.indices + rows, np.pad(matrix.indptr, (0, matrix.shape[1]), "edge")),
        (sum(matrix.shape),) * 2,
    )
    order, parents = breadth_first_order(links, rows + matrix.indices[0], directed=False)
    position = np.empty(len(parents), int)
    position[order] = np.arange(len(order))
    # A node waits in the queue behind one level's worth of others.
    is_column = np.cumsum(order >= rows)
    widest = np.max(is_column[1:] - is_column[position[parents[order[1:]]]], initial=1)
    return _FACTOR_COST * float(widest) ** 3 / matrix.nnz


def _candidates(system: System, method: str) -> Iterator[Callable[[], Inverse]]:
    patience = 1000 + 50 * min(system.shape)
    if method == "auto":
        if _dense_gram_is_cheap(system):
            yield lambda: DenseGram(system)
        yield lambda: ConjugateGradients(
            system, patience, 6 + _FREE_ENTRIES // (system.entries + 100)
        )
        worth = _iterations_worth_a_factor(system.matrix)
        if worth > 300:  # without rounding it would end in n steps
            yield lambda: ConjugateGradients(system, min(worth, 1000 + min(system.shape)))
        if not _has_dense_rows(system.matrix):
            yield from _candidates(system, "cholesky")
        if not is_quick(system):
            yield from _candidates(system, "augmented")
    elif method in ("cholesky", "augmented"):
        yield lambda: Symmetric(system, method)
        for alpha in ALPHAS if method == "augmented" else ():
            yield partial(Pivoted, system, alpha)
    elif method == "iterative":
        yield lambda: ConjugateGradients(system, 4 * patience)
    else:
        yield lambda: Sketched(system)


def first_that_works(system: System, method: str, job: Callable[[Inverse], Any]) -> Any:
    failure = Unconverged()
    for make in _candidates(system, method):
        system.largest = system.smallest = 1.0
        try:
            return job(make())
        except Unconverged as error:
            failure = error
    raise failure


def project(basis: Array, vectors: Array, *, by_blas: bool = False) -> Array:
    """Orthogonally, onto the span. BLAS leaves its threads spinning, so only large jobs use it."""
    overlaps = dense.lstsq(basis, vectors, None, specify(workers=1)).x
    return np.einsum("ij,jk->ik", basis, overlaps, optimize=by_blas)


def null_basis(system: System, inverse: Inverse, found: Array, most: int) -> Array | None:
    """Add probes until they span the null space. None if that would take more than `most`."""
    most = min(most, _NULL_BASIS_VALUES // system.n)
    if max(inverse.nullity or 0, system.n - system.shape[0]) > most:
        return None
    basis, grew = found / lengths(found), True
    while basis.shape[1] != inverse.nullity:
        known = basis.shape[1]
        if known > most:
            return None
        # Spare probes make the basis well conditioned. Without their known parts they vanish soon.
        count = known if grew else 1
        count = count if inverse.nullity is None else max(inverse.nullity - known, 0) + 3
        probes = system.random_vectors(count)
        probes -= project(basis, probes, by_blas=known > _FEW_PROBES)
        found = system.probe(inverse, probes)
        if found.size:
            vectors, values, _ = np.linalg.svd(
                np.hstack([basis, found / lengths(found)]), full_matrices=False
            )
            basis = vectors[:, values > 1e-6 * values[0]]
        if basis.shape[1] == known:
            break
        grew = basis.shape[1] == known + count
    if inverse.nullity not in (None, basis.shape[1]):
        raise Unconverged("the rank is in doubt")
    return basis


def _by_basis(system: System, basis: Array, vectors: Array) -> Array:
    """The vectors' parts in the null space, orthogonally in the caller's units."""
    basis = np.where(np.abs(basis) > 1e-11 * np.abs(basis).max(axis=0), basis, 0)
    basis /= system.lengths[:, None]
    return project(basis, vectors)


def transposed(system: System) -> System:
    """A', in the caller's units over the longest column's length."""
    unscaled = system.matrix @ sparse.diags_array(system.lengths / system.lengths.max())
    return System(sparse.csr_array(unscaled.T), system.n, system.noise, system.workers)


def _by_transpose(system: System, method: str, rank: int | None) -> tuple[Any, int]:
    """A map to the same parts, as residuals of least squares on A'; and the rank, if unknown."""
    dual = transposed(system)

    def verify(inverse: Inverse) -> tuple[Inverse, int]:
        nullity, found = inverse.nullity, dual.probe(inverse, dual.random_vectors(1))
        # The signs of pivots are the only witness to `rank`, so a wide matrix gets a second.
        if nullity is None and (rank is None or dual.n < system.n):
            basis = null_basis(dual, inverse, found, MOST_PROBES) if found.size else found
            if basis is None:
                raise Unconverged("the null space is too large to count")
            nullity = basis.shape[1]
        if nullity is not None and rank not in (None, dual.n - nullity):
            raise Unconverged("the rank is in doubt")
        return inverse, dual.n - (nullity or 0) if rank is None else rank

    inverse, rank = first_that_works(dual, method if method == "iterative" else "auto", verify)
    return lambda x: x - dual.matrix @ dual.refine(inverse, np.ascontiguousarray(x)), rank


def _shortest(
    system: System, inverse: Inverse, found: Array, spec: Spec
) -> tuple[Callable[[Array], Array], int]:
    """A map from any solution to the shortest, and the rank. `found` lies in the null space."""
    few = spec.method == "auto" and inverse.nullity is None
    basis = null_basis(system, inverse, found, _FEW_PROBES if few else MOST_PROBES)
    rank = None if inverse.nullity is None else system.n - inverse.nullity
    if basis is not None:
        null_part, rank = partial(_by_basis, system, basis), system.n - basis.shape[1]
    elif rank is None and system.n <= system.shape[0]:
        raise Unconverged("the null space is too large to count")
    else:
        null_part, rank = _by_transpose(system, spec.method, rank)
    return shortener(system, null_part, spec), rank


def shortener(
    system: System, null_part: Callable[[Array], Array], spec: Spec
) -> Callable[[Array], Array]:
    """A map from scaled solutions to the shortest, given one to parts in the null space."""
    first = null_part(np.eye(system.n, 1)) if spec.intercept else None

    def shorten(scaled: Array) -> Array:
        x = scaled / system.lengths[:, None]
        for _ in range(_MOST_MOVES):  # a long move leaves its own rounding error to the next
            move = null_part(x)
            x -= move
            if (np.abs(move).max(axis=0) <= 16 * np.abs(x).max(axis=0)).all():
                break
        if first is not None:  # move on along the null space, until the first's size is ignored
            x += first * (x[0] / (1 - first[0]))
        return x * system.lengths[:, None]

    return shorten


def keeps_fit(system: System, b: Array, before: Array, after: Array) -> bool:
    """Whether shortening in the caller's units has left the scaled solutions short enough."""
    sizes = zip(*(lengths(x) / (lengths(b) + 1e-300) for x in (before, after)), strict=True)
    return all(move_is_harmless(float(system.noises.min()), *pair) for pair in sizes)


def answer(system: System, x: Array, rss: Array, rank: int, method: str, found: Array) -> Answer:
    """From scaled solutions, and scaled null vectors."""
    null = found.sum(axis=1)
    doubt = np.clip(32 * system.noise, 1e-9, 1e-2) / np.sqrt(system.n)
    involved = (np.abs(found) > doubt * lengths(found)).any(axis=1)
    image = NULL_MARGIN * np.sqrt(system.largest * np.sum((null * system.noises) ** 2))
    cond = float(np.sqrt(system.largest / system.smallest))
    x, null = x / system.lengths[:, None], null / system.lengths / (image or 1)
    return Answer(x, rss, rank, cond, method, null, involved, cond)


def _solve_with(system: System, inverse: Inverse, b: Array, spec: Spec) -> Answer:
    # A probe rides along with the right-hand sides, and shares their passes over the matrix.
    start = np.hstack([np.zeros((system.n, b.shape[1])), system.random_vectors(1)])
    both = system.refine(inverse, np.hstack([b, np.zeros((len(b), 1))]), start)
    found = system.probe(inverse, both[:, -1:])
    if inverse.nullity is not None and bool(found.size) != bool(inverse.nullity):
        raise Unconverged("the rank is in doubt")
    x, rank, rss = both[:, :-1], system.n, None
    if found.size:
        shorten, rank = _shortest(system, inverse, found, spec)
        shortest = shorten(x)
        if keeps_fit(system, b, x, shortest):
            x = shortest
        else:
            shorten = np.asarray
        # A long move along an inexact null space spoils the fit. The next is short.
        rss = system.check(b, x, 4 * EPSILON)
        if rss is None:
            x = shorten(system.refine(inverse, b, x))
        if rank == system.shape[0]:  # with no residual, refinement adds no noise to the null space
            x, rss = system.refine(inverse, b, x), None
    if rss is None:
        rss = system.check(b, x, max(BACKWARD_ERROR, system.noise if found.size else 0))
    if rss is None:
        raise Unconverged("refinement did not reach a small backward error")
    if (EPSILON * lengths(x) > 1e-3 * lengths(b)).any():  # beside such an x, any error is small
        raise Unconverged("the matrix is too ill-conditioned for it")
    return answer(system, x, rss, rank, inverse.method, found)


def solve_system(system: System, b: Array, spec: Spec) -> Answer:
    """An intercept is the first unknown, and its size is no part of the norm."""
    return first_that_works(
        system, spec.method, lambda inverse: _solve_with(system, inverse, b, spec)
    )
