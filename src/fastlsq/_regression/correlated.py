"""Generalised least squares: with sigma = L L', it is plain least squares on inverse(L) [A b]."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastlsq._data.faults import explain_bad_value
from fastlsq._data.intake import take
from fastlsq._linalg.row_sets import Problems, Ranges, Stack
from fastlsq._native.many.estimates import Estimates
from fastlsq._native.runtime.arrays import Array
from fastlsq._native.runtime.spec import Spec

_ASYMMETRY = 1e-6  # of a correlation; float32's rounding passes
_FOR_A_VECTOR = (
    ". It is a covariance matrix: for standard deviations s pass weights=1 / s**2, "
    "and for variances v pass weights=1 / v"
)


class CorrelatedErrors:
    """Solves problems whose errors have the covariance `sigma`, over whichever rows they keep."""

    def __init__(self, sigma: Any, rows: int) -> None:
        data = take(sigma, "sigma")
        if data.shape != (rows, rows):
            hint = _FOR_A_VECTOR if data.ndim == 1 else ""
            raise ValueError(f"sigma must have shape {(rows, rows)}; got {data.shape}{hint}")
        matrix = data.floats()
        if not np.isfinite(matrix).all():
            raise explain_bad_value(data, missing=None)
        if not (matrix.diagonal() > 0).all():
            raise np.linalg.LinAlgError(
                "sigma must be positive definite, but a variance is not > 0"
            )
        self.deviations = np.sqrt(matrix.diagonal())
        self.correlations = matrix / self.deviations / self.deviations[:, None]
        if np.abs(self.correlations - self.correlations.T).max(initial=0) > _ASYMMETRY:
            raise ValueError("sigma must be symmetric")
        self._last: tuple[bytes, Array, float] | None = None
        self._factor(np.arange(rows))

    def _factor(self, rows: Array) -> tuple[Array, float]:
        """The Cholesky factor of those rows' correlations, and its condition number."""
        from scipy.linalg import lapack

        if self._last is None or self._last[0] != rows.tobytes():
            whole = len(rows) == len(self.deviations)
            matrix = self.correlations if whole else self.correlations[np.ix_(rows, rows)]
            factor, failed = lapack.dpotrf(matrix.T, lower=True)
            # Rounding can leave a singular matrix with tiny positive pivots.
            if failed or (factor.diagonal() ** 2 < 4 * len(rows) * np.finfo(float).eps).any():
                raise np.linalg.LinAlgError("sigma must be positive definite")
            self._last = (
                rows.tobytes(),
                factor,
                1 / lapack.dtrcon(factor, uplo="L")[0] if len(rows) else 1.0,
            )
        return self._last[1:]

    def solve(self, problems: Problems, spec: Spec) -> Estimates:
        sets = problems.sets
        if not isinstance(sets, Stack | Ranges):
            return self._solve_one(problems, spec)
        shape = sets.shape if isinstance(sets, Stack) else sets.starts.shape
        return Estimates.joined([self._solve_one(one, spec) for one in problems.members()], shape)

    def _solve_one(self, problem: Problems, spec: Spec) -> Estimates:
        from scipy.linalg import solve_triangular

        rows = np.arange(problem.rows) if problem.index is None else problem.index
        sides = [side if isinstance(side, list) else [side] for side in (problem.X, problem.y)]
        if spec.missing == "drop":
            for part in *sides[0], *sides[1]:
                rows = rows[np.isfinite(part[rows]).all(axis=tuple(range(1, part.ndim)))]
        factor, condition = self._factor(rows)
        log_weights = -2 * np.sum(np.log(factor.diagonal()) + np.log(self.deviations[rows]))

        def whiten(working: Array) -> Array:
            if not len(rows):
                return working
            return solve_triangular(factor, working, lower=True, check_finite=False)

        # Dividing by the deviations is weighting, so the loader does it, in a safe basis.
        clusters = None if problem.clusters is None else problem.clusters[rows]
        weighted = replace(problem, weights=self.deviations**-2, index=rows, clusters=clusters)
        return weighted.open(spec).regress_whitened(
            whiten, amplification=condition, log_weights=log_weights
        )
