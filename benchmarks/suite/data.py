"""Seeded problems for the benchmarks."""

import numpy as np
from scipy import sparse


def linear(*shape: int, condition: float = 1, walk: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """A noisy problem, or a stack of them. With `walk`, the columns are prices."""
    rng = np.random.default_rng(shape)
    n = shape[-1]
    A = rng.standard_normal(shape)
    if condition > 1:
        A = (A * np.geomspace(1, 1 / condition, n)) @ np.linalg.qr(rng.standard_normal((n, n)))[0]
    if walk:
        A = 100 + A.cumsum(axis=-2)
    return A, A @ rng.standard_normal(n) + rng.standard_normal(shape[:-1])


def curve(points: int, predictors: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """A noisy wave over unsorted points: a vector, or a matrix with that many predictors."""
    rng = np.random.default_rng(points)
    x = rng.uniform(0, 10, (points, predictors or 1))
    y = np.sin(x).sum(axis=1) + 0.3 * rng.standard_normal(points)
    return (x if predictors else x[:, 0].copy()), y


def keys(rows: int, groups: int) -> np.ndarray:
    return np.random.default_rng(groups).integers(groups, size=rows)


def sparse_problem(kind: str, size: int) -> tuple[sparse.csr_array, np.ndarray]:
    rng = np.random.default_rng(size)
    if kind == "grid":  # the gradient of a size x size image
        step = sparse.eye_array(size - 1, size, k=1) - sparse.eye_array(size - 1, size)
        same = sparse.eye_array(size)
        A = sparse.vstack([sparse.kron(step, same), sparse.kron(same, step)])
    elif kind == "effects":  # two-way fixed effects
        levels = [size // 30, 200]
        A = sparse.hstack([sparse.eye_array(n).tocsr()[rng.integers(n, size=size)] for n in levels])
    else:
        shape = size, size // 20
        A = sparse.random_array(
            shape, density=100 / size, rng=rng, data_sampler=rng.standard_normal
        )
    return sparse.csr_array(A), A @ rng.standard_normal(A.shape[1]) + rng.standard_normal(
        A.shape[0]
    )
