"""A wide sparse matrix, solved through its tall transpose.

A'A would be large and mostly null space. A A' is small, and the shortest x is A' y. If the rows
are dependent, the part of b that they cannot reach is taken out first.
"""

import numpy as np

from fastlsq._native.runtime.arrays import Array
from fastlsq._native.runtime.spec import Spec
from fastlsq._sparse.ladder import (
    MOST_PROBES,
    Answer,
    answer,
    first_that_works,
    null_basis,
    project,
    shortener,
    transposed,
)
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


def solve_wide(system: System, b: Array, spec: Spec) -> Answer | None:
    """None if the columns' units are too uneven for this route, or too many rows are dependent."""
    dual, units = transposed(system), system.lengths[:, None] / system.lengths.max()

    def solve(inverse: Inverse) -> Answer | None:
        reachable, rank = b[dual.used], dual.n
        found = dual.probe(inverse, dual.random_vectors(1))
        if found.size:
            basis = null_basis(dual, inverse, found, MOST_PROBES)
            if basis is None:
                return None
            basis = basis / dual.lengths[:, None]
            # Rank is judged on scaled columns, of which the dual's probes may not see the shortest.
            allowed = 16 * system.noise * system.squared_norm**0.5 * lengths(basis)
            if (lengths(system.matrix[dual.used].T @ basis) > allowed).any():
                return None
            reachable, rank = reachable - project(basis, reachable), rank - basis.shape[1]

        def null_part(x: Array) -> Array:
            return x - _shortest(dual, inverse, dual.matrix.T @ x)

        x = _shortest(dual, inverse, reachable / dual.lengths[:, None]) * units
        if spec.intercept:
            x = shortener(system, null_part, spec)(x)
        found = null_part(system.random_vectors(1) / units) * units
        system.largest, system.smallest = dual.largest, dual.smallest
        if (lengths(system.matrix[dual.used] @ x - reachable) > 1e-6 * lengths(b)).any():
            return None  # x is so long on scaled columns that its rounding spoils the fit
        return answer(system, x, system.gradient(x, b)[1], rank, inverse.method, found)

    try:
        return first_that_works(dual, spec.method, solve)
    except Unconverged:
        return None
