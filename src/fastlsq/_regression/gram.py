"""The covariance of a sparse regression, which is dense, from its sparse matrices."""

from typing import Any, NamedTuple

import numpy as np

from fastlsq._native.many.covariance import residual_factors
from fastlsq._native.runtime.arrays import Array
from fastlsq._native.runtime.spec import Spec

MOST_COLUMNS = 12_000  # the root takes 1.2 GB
_LARGEST_INFLATION = 1e10  # the covariance then keeps six digits
_BLOCK_VALUES = 1 << 22


class Gram(NamedTuple):
    """A'A's upper triangle in CSR form. It is empty if it would have been too large."""

    values: Array
    columns: Array
    starts: Array

    @classmethod
    def of(cls, matrix: Any) -> "Gram":
        from scipy import sparse

        pairs = np.sum(np.diff(matrix.indptr).astype(float) ** 2)
        if min(pairs, matrix.shape[1] ** 2) >= 50 * matrix.nnz + 1e8:
            return cls(np.empty(0), np.empty(0, int), np.zeros(1, int))
        upper = sparse.triu(matrix.T @ matrix, format="csr")
        return cls(upper.data, upper.indices, upper.indptr)

    def root(self, rank: int) -> Array:
        """Rows whose outer products sum to a generalised inverse.

        Every generalised inverse gives the same variance to whatever the data can identify. This
        one inverts the `rank` columns that pivoted Cholesky chooses.
        """
        from scipy import sparse
        from scipy.linalg import lapack

        n = len(self.starts) - 1
        if not 0 < n <= MOST_COLUMNS:
            raise ValueError(
                f"inference for a sparse X needs at most {MOST_COLUMNS} columns and no very dense "
                "rows"
            )
        matrix = sparse.csr_array(tuple(self), (n, n)).toarray(order="F")
        scales = 1 / np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
        scales[0] *= 1.001  # so that an intercept is chosen
        matrix *= scales
        matrix *= scales[:, None]
        factor, pivots, found, _ = lapack.dpstrf(
            matrix, tol=1 / _LARGEST_INFLATION, overwrite_a=True
        )
        if found < rank:
            raise np.linalg.LinAlgError(
                "X is too ill-conditioned for inference in sparse form; centre any column with a "
                "large offset before you multiply it by dummies, or pass X.toarray()"
            )
        chosen, root = pivots[:rank] - 1, np.zeros((max(rank, 1), n))
        if rank:
            root[:, chosen] = np.triu(lapack.dtrtri(factor[:rank, :rank])[0]).T * scales[chosen]
        return root


def sparse_meat(
    matrix: Any, residuals: Array, root: Array, spec: Spec, clusters: Array | None
) -> Array:
    """The sums of `sandwich.pyx` for each target, by sparse products."""
    from scipy import sparse

    rows = np.arange(len(residuals))
    if residual_factors(np.array([0.5]), spec)[0] != 1:  # leverage matters
        step = _BLOCK_VALUES // len(root) + 1
        blocks = (matrix[first : first + step] @ root.T for first in range(0, len(rows), step))
        leverages = np.concatenate([np.sum(block**2, axis=1) for block in blocks])
        residuals = residuals * residual_factors(leverages, spec)[:, None]
    meats = []
    for residual in residuals.T:
        scores = (
            sparse.csr_array((residual, (rows if clusters is None else clusters, rows))) @ matrix
        )
        meats.append(root @ ((scores.T @ scores) @ root.T))
    return np.array(meats)
