"""A wide sparse matrix of full row rank, solved through its tall transpose.

A'A would be large and mostly null space. A A' is small and regular, and the shortest x is A' y.
"""

import numpy as np

from fastlsq._numbers import Array
from fastlsq._sparse.ladder import Answer, answer, first_that_works, shortener, transposed
from fastlsq._sparse.system import BACKWARD_ERROR, EPSILON, Inverse, System, Unconverged, lengths

_MOST_ROUNDS = 30


def _shortest(dual: System, inverse: Inverse, right: Array) -> Array:
    """The shortest v with D'v = right, for the dual's matrix D."""
    v, previous = np.zeros((dual.shape[0], right.shape[1])), np.inf
    for _ in range(_MOST_ROUNDS):
        left = right - dual.matrix.T @ v
        error = np.max(lengths(left) / (lengths(v) + lengths(right) + 1e-300))
        if not EPSILON < error < previous / 2:
            break
        v, previous = v + inverse.shortest(dual, left), error
    if not error <= BACKWARD_ERROR:
        raise Unconverged("refinement did not reach a small backward error")
    return v


def solve_wide(system: System, b: Array, method: str, free_first: bool) -> Answer | None:
    """None if the rows are dependent, or the columns' units are too uneven for this route."""
    dual, units = transposed(system), system.lengths[:, None] / system.lengths.max()

    def solve(inverse: Inverse) -> Answer | None:
        if dual.probe(inverse, dual.random_vectors(1)).size:
            return None

        def null_part(x: Array) -> Array:
            return x - _shortest(dual, inverse, dual.matrix.T @ x)

        x = _shortest(dual, inverse, b[dual.used] / dual.lengths[:, None]) * units
        if free_first:
            x = shortener(system, null_part, free_first)(x)
        found = null_part(system.random_vectors(1) / units) * units
        system.largest, system.smallest = dual.largest, dual.smallest
        rss = system.gradient(x, b)[1]
        if (rss > np.sum(np.delete(b, dual.used, 0) ** 2, axis=0) + 1e-12 * lengths(b) ** 2).any():
            return None
        return answer(system, x, rss, dual.n, inverse.method, found)

    try:
        return first_that_works(dual, method, solve)
    except Unconverged:
        return None
