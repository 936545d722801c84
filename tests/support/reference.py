"""Independent references: exact rational arithmetic, and matrices with a chosen spectrum."""

import os
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg

RAMP_X = np.arange(-6.0, 7.0)
RAMP_Y = np.array([-4, -3, -2, -1, 0, 0, 0, 0, 0, 1, 2, 3, 4.0])

rational = np.frompyfunc(Fraction, 1, 1)


def shared_data(name):
    """A folder of public reference data, which is not part of the project."""
    folder = Path(__file__).resolve().parents[3] / "shared" / "data" / name
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"the public {name} data is not in ../shared/data")
    return folder


def echelon(matrix):
    """The nonzero rows of the reduced row echelon form, and their pivot columns."""
    rows = matrix.copy()
    pivots = []
    for column in range(rows.shape[1]):
        top = len(pivots)
        found = next((i for i in range(top, len(rows)) if rows[i, column] != 0), None)
        if found is None:
            continue
        rows[[top, found]] = rows[[found, top]]
        rows[top] /= rows[top, column]
        for i in range(len(rows)):
            if i != top:
                rows[i] -= rows[i, column] * rows[top]
        pivots.append(column)
    return rows[: len(pivots)], pivots


def exact_solve(A, b, weights=None, ridge=0.0, free=0):
    """The exact minimum-norm solution and its residual sum. The first `free` are not penalised."""
    A, b = rational(np.asarray(A, object)), rational(np.asarray(b, object))
    w = rational(np.ones(len(b)) if weights is None else np.asarray(weights, float))
    gram = A.T @ (A * w[:, None])
    for j in range(free, A.shape[1]):
        gram[j, j] += Fraction(ridge)
    solved, pivots = echelon(np.column_stack([gram, A.T @ (w * b)]))
    x = rational(np.zeros(A.shape[1]))
    x[pivots] = solved[:, -1]
    others = [j for j in range(A.shape[1]) if j not in pivots]
    if others:
        null = rational(np.eye(A.shape[1]))[:, others]
        null[pivots] = -solved[:, others]
        move = echelon(null[free:].T @ np.column_stack([null[free:], x[free:]]))[0][:, -1]
        x = x - null @ move
    residual = b - A @ x
    return x.astype(float), float(np.sum(w * residual * residual))


def conditioned(rng, m, n, condition, residual=0.0):
    """A with that condition number, and b whose residual is that share of the fitted part."""
    k = min(m, n)
    u = np.linalg.qr(rng.normal(size=(m, min(k + 1, m))))[0]
    v = np.linalg.qr(rng.normal(size=(n, k)))[0]
    A = (u[:, :k] * np.geomspace(1, 1 / condition, k)) @ v.T
    b = A @ rng.normal(size=n)
    return A, b + (residual * np.linalg.norm(b) * u[:, -1] if m > n else 0)


def gels(A, b, weights=None):
    if weights is not None:
        A, b = A * np.sqrt(weights)[:, None], b * np.sqrt(weights)
    padded = np.concatenate([b, np.zeros(max(A.shape[1] - len(b), 0))])
    return scipy.linalg.lapack.dgels(A, padded)[1][: A.shape[1]]


def relative_error(x, exact):
    return np.linalg.norm(x - exact) / np.linalg.norm(exact)
