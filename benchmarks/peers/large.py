"""Dask, sparse matrices and the sketch."""

from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np
from scipy.sparse.linalg import lsmr

import fastlsq as fl

from ..suite.data import linear, sparse_problem
from .harness import Job, Peer


def jobs() -> Iterator[Job]:
    import dask.array as da

    A, b = linear(4_000_000, 20)
    lazy_A, lazy_b = da.from_array(A, (100_000, 20), name=False), da.from_array(b, 100_000)
    peer = Peer(
        "`dask.array.linalg.lstsq`", lambda: da.linalg.lstsq(lazy_A, lazy_b)[0].compute(), 10
    )
    yield Job("Dask 4,000,000 x 20", lambda: fl.lstsq(lazy_A, lazy_b).x, [peer])

    for name, kind, size, target in (
        ("gradient of a 300 x 300 grid", "grid", 300, 1.5),
        ("two-way fixed effects, 300,000 rows", "effects", 300_000, 2),
        ("random 200,000 x 10,000", "random", 200_000, 2),
    ):
        S, b = sparse_problem(kind, size)
        peers = [
            Peer(
                "`lsmr` at 1e-12",
                lambda: lsmr(S, b, atol=1e-12, btol=1e-12, maxiter=10**5)[0],
                target,
                1e-6,
            )
        ]
        # It needs SuiteSparse to install, and many minutes where the factor fills in.
        if find_spec("sparseqr") and kind != "random":
            import sparseqr

            triplets = S.tocoo()
            # Its solution of a deficient problem is not the shortest, so compare after projecting.
            peers.append(
                Peer(
                    "SuiteSparseQR",
                    lambda: sparseqr.solve(triplets, b, tolerance=1e-10),
                    target,
                    1e-6,
                    lambda x: fl.lstsq(S, S @ x).x,
                )
            )
        yield Job(f"sparse, {name}", lambda: fl.lstsq(S, b).x, peers)

    for m, n in (100_000, 1000), (30_000, 750), (40_000, 400):
        A, b = linear(m, n, condition=1e10)
        peers = [Peer("our QR", lambda: fl.lstsq(A, b, method="qr").x, None, 1e-3)]
        if m * n == 10**8:
            peers.append(
                Peer("`numpy.linalg.lstsq`", lambda: np.linalg.lstsq(A, b, 1e-14)[0], 3, 1e-3)
            )
        name = f"sketch {m:,} x {n:,}, condition 1e10"
        yield Job(name, lambda: fl.lstsq(A, b, method="sketch").x, peers)
