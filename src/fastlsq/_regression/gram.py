"""The covariance of a sparse regression, which is dense, from its sparse Gram matrix."""

import numpy as np

from fastlsq._numbers import Array

MOST_COLUMNS = 12_000  # the root takes 1.2 GB
_LARGEST_INFLATION = 1e10  # the covariance then keeps six digits


def root_from_gram(gram: tuple[Array, ...], rank: int) -> Array:
    """Rows whose outer products sum to a generalised inverse of the CSR matrix in `gram`.

    Every generalised inverse gives the same variance to whatever the data can identify. This one
    inverts the `rank` columns that pivoted Cholesky chooses.
    """
    from scipy import sparse
    from scipy.linalg import lapack

    n = len(gram[2]) - 1 if gram else 0
    if not gram or n > MOST_COLUMNS:
        raise ValueError(
            f"inference for a sparse X needs at most {MOST_COLUMNS} columns and no very dense rows"
        )
    matrix = sparse.csr_array(gram, (n, n)).toarray()
    scales = 1 / np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    scales[0] *= 1.001  # so that an intercept is chosen
    matrix *= scales
    matrix *= scales[:, None]
    factor, pivots, found, _ = lapack.dpstrf(matrix.T, tol=1 / _LARGEST_INFLATION, overwrite_a=True)
    if found < rank:
        raise np.linalg.LinAlgError(
            "X is too ill-conditioned for inference in sparse form; pass X.toarray()"
        )
    chosen, root = pivots[:rank] - 1, np.zeros((max(rank, 1), n))
    if rank:
        root[:, chosen] = np.triu(lapack.dtrtri(factor[:rank, :rank])[0]).T * scales[chosen]
    return root
