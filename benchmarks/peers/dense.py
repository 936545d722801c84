"""One dense matrix."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.linalg import lapack

import fastlsq as fl

from ..suite.data import linear
from .harness import Job, Peer

# Rows, columns, and the targets against NumPy and against unguarded normal equations.
SHAPES = [
    (20, 3, 5, None),
    (100, 5, 5, None),
    (1000, 10, 8, None),
    (1_000_000, 10, 15, 1.5),
    (100_000, 50, 10, 1.5),
    (100_000, 200, 8, 1),
    (20_000, 1000, 5, 1),
]


def jobs() -> Iterator[Job]:
    pool = ThreadPoolExecutor(2)
    for m, n, against_numpy, against_normal in SHAPES:
        A, b = linear(m, n)
        peers = [
            Peer("`numpy.linalg.lstsq`", lambda: np.linalg.lstsq(A, b)[0], against_numpy),
            Peer("normal equations", lambda: np.linalg.solve(A.T @ A, A.T @ b), against_normal),
        ]
        if m >= 100_000:
            halves = np.array_split(A, 2)
            peers.append(Peer("one read of A", lambda: list(pool.map(np.max, halves)), None, None))
        yield Job(f"`lstsq` {m:,} x {n:,}", lambda: fl.lstsq(A, b).x, peers)
        if m >= 100_000 and n <= 50:
            F, work = np.asfortranarray(A), int(lapack.dgels_lwork(m, n, 1)[0])
            dgels = Peer("LAPACK `dgels`", lambda: lapack.dgels(F, b, lwork=work)[1][:n], 4)
            yield Job(f"`lstsq` {m:,} x {n}, QR", lambda: fl.lstsq(A, b, method="qr").x, [dgels])
    A, b = linear(100_000, 50, condition=1e10)
    numpy = Peer("`numpy.linalg.lstsq`", lambda: np.linalg.lstsq(A, b, 1e-14)[0], 3, 1e-3)
    yield Job("`lstsq` 100,000 x 50, condition 1e10", lambda: fl.lstsq(A, b).x, [numpy])
