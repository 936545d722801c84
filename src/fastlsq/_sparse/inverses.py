"""The sparse methods. Each is only an approximate inverse of A'A, which `System` refines."""

import sys
from typing import Any

import numpy as np
from scipy import sparse

from fastlsq._native.dense import dense_bindings as dense
from fastlsq._native.runtime.arrays import Array
from fastlsq._native.runtime.spec import specify
from fastlsq._native.sparse.sparse_bindings import count_sketch_rows, gram_root
from fastlsq._sparse.system import EPSILON, Inverse, System, Unconverged, lengths

# Factors are of A'A - SHIFT I, which exists for a deficient A and whose pivots' signs count the
# null space. It is a few hundred roundings, so these methods reach a condition of about 1e6.
SHIFT = 1e-13
ALPHAS = 1e-3, 1e-7, 1e-11  # each serves a condition near 1 / alpha
_REDUCTION = 1e-9  # by conjugate gradients: one call makes a probe vanish, and two reach rounding
LONG_ROW = 32  # entries
MOST_SKETCH_COLUMNS = 5000  # the sketch is dense: 1.6 GB at this many


def _factor_symmetric(upper: Any) -> tuple[Any, int]:
    """L D L' in a fill-reducing order, and the number of negative pivots."""
    import qdldl

    try:
        solver = qdldl.Solver(sparse.csc_matrix(upper), upper=True)
    except (RuntimeError, ValueError) as error:
        raise Unconverged("its factor is singular") from error
    return solver, int(np.sum(solver.factors()[1] < 0))


def _shift(system: System) -> Any:
    # Dummies round alike, so their errors add up: down a long column, and over many alike ones.
    terms = np.bincount(system.parts[1], minlength=system.n)
    least = np.maximum(SHIFT, EPSILON * (terms + 32 * system.squared_norm))
    return sparse.diags_array(np.maximum(least, 4 * system.noises**2))


class DenseGram(Inverse):
    """Cholesky of A'A as a dense matrix, for few columns of full rank and modest condition."""

    method = "cholesky"
    nullity: int | None = 0
    reduction: float | None = _REDUCTION  # ample for the rounding of the Gram matrix's sums

    def __init__(self, system: System) -> None:
        # Far from the shift, so that the rounding of a long sum cannot pass for a pivot.
        root = gram_root(*system.parts, system.n, min(1e-5 / SHIFT, 0.025 / system.noise**2))
        if root is None:
            raise Unconverged("the matrix is too ill-conditioned for it")
        self._root = root

    def __call__(self, gradient: Array, noise: Array) -> Array:
        projected = np.einsum("ij,ki->kj", self._root, gradient.T.copy())
        return np.einsum("ij,kj->ik", self._root, projected)


class Symmetric(Inverse):
    """The augmented system [[I, A], [A', shift]] [r, x] = [0, -g], factored without pivoting.

    Eliminating a row of A from it adds that row's outer product to the normal equations. Short rows
    are eliminated beforehand. Long ones would fill A'A, so they stay: "cholesky" is none staying.
    """

    reduction: float | None = None

    def __init__(self, system: System, method: str) -> None:
        A, self.method = system.matrix, method
        long = np.diff(A.indptr) > (LONG_ROW if method == "augmented" else system.n)
        self._rows = int(long.sum())
        short = A[~long] if self._rows else A
        upper = sparse.triu(_shift(system) - short.T @ short)
        if self._rows:
            upper = sparse.block_array([[sparse.eye_array(self._rows), A[long]], [None, upper]])
        self._solver, rank = _factor_symmetric(upper)
        self.nullity: int | None = system.n - rank

    def __call__(self, gradient: Array, noise: Array) -> Array:
        return _solve_augmented(self._solver, self._rows, gradient)[self._rows :]


class Pivoted(Inverse):
    """The whole of [[alpha I, A], [A', -shift / alpha]], factored with pivoting.

    For an alpha near the smallest singular value its condition is that of A rather than of A'A.
    Only the mildest alpha gets the shift, without which A must have full rank.
    """

    method = "augmented"
    reduction: float | None = None
    nullity: int | None = None

    def __init__(self, system: System, alpha: float) -> None:
        from scipy.sparse.linalg import splu

        if alpha != ALPHAS[0] and system.shape[0] < system.n:
            raise Unconverged("the matrix is both wide and ill-conditioned")
        A, self._alpha, self._rows = system.matrix, alpha, system.matrix.shape[0]
        # SuperLU calls BLAS with illegal sizes if a column has no pivot, so there is always one.
        shift = _shift(system) if alpha == ALPHAS[0] else EPSILON**2 * sparse.eye_array(system.n)
        blocks = [[alpha * sparse.eye_array(self._rows), A], [A.T, -shift / alpha]]
        try:
            self._solver = splu(sparse.block_array(blocks, format="csc"))
        except RuntimeError as error:
            raise Unconverged("the matrix is both deficient and ill-conditioned") from error

    def __call__(self, gradient: Array, noise: Array) -> Array:
        return _solve_augmented(self._solver, self._rows, gradient / self._alpha)[self._rows :]

    def shortest(self, system: System, right: Array) -> Array:
        """It is the system's upper unknown, so the condition number is not squared."""
        return -_solve_augmented(self._solver, self._rows, right)[: self._rows]


def _solve_augmented(solver: Any, rows: int, gradient: Array) -> Array:
    right = np.zeros((gradient.shape[1], rows + len(gradient)))
    right[:, rows:] = -gradient.T
    return np.column_stack([solver.solve(each) for each in right])


class ConjugateGradients(Inverse):
    """Preconditioned by the columns' lengths. `budget` bounds the products over all calls."""

    method = "iterative"
    nullity: int | None = None
    _root: Array | None = None
    reduction: float | None = _REDUCTION

    def __init__(self, system: System, budget: float, patience: int = sys.maxsize) -> None:
        """After `patience` products of one call, it gives up if convergence is not quick."""
        self._rows, self._budget, self._patience = system.rows, int(budget), patience

    def __call__(self, gradient: Array, noise: Array) -> Array:
        residual = np.array(gradient if self._root is None else self._root.T @ gradient, order="F")
        goals = np.maximum(_REDUCTION * lengths(residual), noise) ** 2
        step, self._budget = self._rows.iterate(
            residual, goals, self._root, self._budget, self._patience
        )
        if step is None:
            raise Unconverged("it converges too slowly")
        return step if self._root is None else self._root @ step


class Sketched(ConjugateGradients):
    """Preconditioned by the factor of a sparse sign embedding of the rows."""

    method = "sketch"

    def __init__(self, system: System) -> None:
        if system.n > MOST_SKETCH_COLUMNS:
            raise ValueError(
                f"method='sketch' takes at most {MOST_SKETCH_COLUMNS} columns of a sparse matrix; "
                f"got {system.n}"
            )
        super().__init__(system, 2000)  # about 30 a call
        rows, random = system.matrix.shape[0], np.random.default_rng(0)
        stripe = count_sketch_rows(rows, system.n) // 8
        targets = random.integers(stripe, size=(rows, 8)) + stripe * np.arange(8)
        signs = random.choice([-(8**-0.5), 8**-0.5], 8 * rows)
        embedding = sparse.csr_array(
            (signs, targets.ravel(), 8 * np.arange(rows + 1)), (rows, 8 * stripe)
        )
        sketch = (embedding.T @ system.matrix).toarray()
        self._root = dense.Factored(
            sketch, None, specify(rcond=min(system.noise, 1e-6)), for_inverse=True
        ).root()
        self.nullity = system.n - self._root.shape[1]
