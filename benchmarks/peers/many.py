"""Stacks, groups and rolling windows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.linalg

import fastlsq as fl

from ..suite.data import keys, linear
from .harness import Job, Peer


def numba_loop() -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Unguarded normal equations, written out by hand with no allocation per fit."""
    import numba

    @numba.njit(parallel=True, fastmath=True)
    def solve(A: np.ndarray, b: np.ndarray) -> np.ndarray:
        fits, m, n = A.shape
        x = np.zeros((fits, n))
        for chunk in numba.prange(64):
            G = np.empty((n, n))
            for f in range(fits * chunk // 64, fits * (chunk + 1) // 64):
                G[:] = 0
                for r in range(m):
                    for i in range(n):
                        x[f, i] += A[f, r, i] * b[f, r]
                        for j in range(i + 1):
                            G[i, j] += A[f, r, i] * A[f, r, j]
                for i in range(n):
                    for j in range(i + 1):
                        for k in range(j):
                            G[i, j] -= G[i, k] * G[j, k]
                        G[i, j] = np.sqrt(G[i, i]) if i == j else G[i, j] / G[j, j]
                    for k in range(i):
                        x[f, i] -= G[i, k] * x[f, k]
                    x[f, i] /= G[i, i]
                for i in range(n - 1, -1, -1):
                    for k in range(i + 1, n):
                        x[f, i] -= G[k, i] * x[f, k]
                    x[f, i] /= G[i, i]
        return x

    return solve


def variants(name: str, shape: tuple[int, ...], fit: Callable[..., Any]) -> Iterator[Job]:
    """The same job with an intercept, on data that is less kind."""
    X, y = linear(*shape)
    yield Job(f"{name}, intercept", lambda: fit(X, y))
    w = 1 + np.abs(y)
    yield Job(f"{name}, weights", lambda: fit(X, y, weights=w))
    gappy = np.where(np.random.default_rng(0).random(y.shape) < 0.05, np.nan, y)
    yield Job(f"{name}, 5% gaps", lambda: fit(X, gappy, missing="drop"))
    X, y = X.astype(np.float32), y.astype(np.float32)
    yield Job(f"{name}, float32", lambda: fit(X, y))
    X, y = linear(*shape, walk=True)
    yield Job(f"{name}, random walks", lambda: fit(X, y))


def jobs() -> Iterator[Job]:
    import polars as pl
    import polars_ds
    import polars_ols

    loop = numba_loop()
    for *shape, against_scipy, against_numpy in (
        (100_000, 16, 3, 20, 4),
        (50_000, 64, 6, 15, 3),
        (5000, 256, 16, 15, 3),
    ):
        A, b = linear(*shape)
        At, column = A.swapaxes(1, 2), b[..., None]
        name = "{:,} fits of {} x {}".format(*shape)
        peers = [
            Peer("SciPy `lstsq`", lambda: scipy.linalg.lstsq(A, column)[0][..., 0], against_scipy),
            Peer(
                "normal equations",
                lambda: np.linalg.solve(At @ A, At @ column)[..., 0],
                against_numpy,
            ),
            Peer("Numba loop", lambda: loop(A, b), 1.5),
        ]
        yield Job(name, lambda: fl.lstsq(A, b).x, peers)
        yield from variants(name, tuple(shape), lambda *a, **k: fl.regress(*a, cov=None, **k))

    X, y = linear(1_000_000, 5)
    g, names = keys(len(y), 10_000), list("abcde")
    frame = pl.DataFrame(X, schema=names).with_columns(y=y, g=g)
    name = "1,000,000 x 5 in 10,000 groups"
    by_group = polars_ds.lin_reg(*names, target="y", add_bias=True).alias("coef")
    peer = Peer(
        "polars-ds",
        lambda: frame.group_by("g").agg(by_group),
        8,
        answer=lambda result: np.roll(result.sort("g")["coef"].to_list(), 1, axis=1),
    )
    yield Job(name, lambda: fl.regress_groups(X, y, g).coef, [peer])
    yield Job(f"{name}, polars", lambda: fl.regress_groups(frame[names], frame["y"], frame["g"]))
    yield from variants(name, X.shape, lambda *a, **k: fl.regress_groups(*a, g, **k))

    name = "rolling 1,000,000 x 5, window 250"
    rolling_ds = polars_ds.rolling_lin_reg(*names, target="y", window_size=250).alias("fit")
    rolling_ols = polars_ols.compute_rolling_least_squares(
        "y", *names, mode="coefficients", rolling_kwargs=polars_ols.RollingKwargs(window_size=250)
    )
    peers = [
        Peer(
            "polars-ds",
            lambda: frame.select(rolling_ds),
            20,
            1e-6,
            lambda result: result["fit"].struct.field("coeffs")[-9:].to_list(),
        ),
        Peer(
            "polars-ols",
            lambda: frame.select(rolling_ols),
            20,
            1e-6,
            lambda result: result[-9:].unnest("coefficients").to_numpy(),
        ),
    ]
    yield Job(name, lambda: fl.regress_rolling(X, y, 250, intercept=False).coef[-9:], peers)
    yield from variants(
        name, X.shape, lambda *a, **k: fl.regress_rolling(*a, 250, min_rows=200, **k)
    )
    yield Job("rolling, window 100,000", lambda: fl.regress_rolling(X, y, 100_000))
    yield Job("rolling, halflife 50", lambda: fl.regress_rolling(X, y, None, halflife=50))
