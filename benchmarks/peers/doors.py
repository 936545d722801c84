"""The drop-ins, and the compiled interface."""

import ctypes
from collections.abc import Iterator

import numpy as np

from fastlsq import compat

from ..suite.data import curve, linear
from .harness import Job, Peer


def jobs() -> Iterator[Job]:
    import numba
    from numba.extending import get_cython_function_address
    from statsmodels.nonparametric.smoothers_lowess import lowess

    for rows, columns, points, target in (20, 3, 20, 1), (100_000, 50, 5000, 3):
        A, b = linear(rows, columns)
        peer = Peer("`numpy.linalg.lstsq`", lambda: np.linalg.lstsq(A, b)[0], target)
        yield Job(f"`compat.lstsq` {rows:,} x {columns}", lambda: compat.lstsq(A, b)[0], [peer])
        x, y = curve(rows)
        peer = Peer("`numpy.polyfit`", lambda: np.polyfit(x, y, 3), target)
        yield Job(f"`compat.polyfit` {rows:,} points", lambda: compat.polyfit(x, y, 3), [peer])
        x, y = curve(points)
        peer = Peer("statsmodels `lowess`", lambda: lowess(y, x), target)
        yield Job(f"`compat.lowess` {points:,} points", lambda: compat.lowess(y, x), [peer])

    size, pointer = ctypes.c_ssize_t, ctypes.c_void_p
    arguments = [size] * 3 + [pointer, size, size] * 2 + [pointer, ctypes.c_double]
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, *arguments, *[pointer] * 4, size)
    lstsq = prototype(get_cython_function_address("fastlsq.cython_api", "lstsq"))

    @numba.njit
    def solve_each(A: np.ndarray, b: np.ndarray, rank: np.ndarray, work: np.ndarray) -> np.ndarray:
        x = np.empty((len(A), 4))  # each solution, and then its residual sum
        for i in range(len(A)):
            problem = 20, 3, 1, A[i].ctypes.data, 3, 1, b[i].ctypes.data, 1, 0, 0, 0.0
            out = x[i].ctypes.data, x[i, 3:].ctypes.data, rank.ctypes.data
            lstsq(*problem, *out, work.ctypes.data, len(work))
        return x[:, :3]

    A, b = linear(1000, 20, 3)
    rank, work = np.empty(1, np.intp), np.empty(20_000)
    peer = Peer("`numpy.linalg.lstsq`", lambda: [x[0] for x in map(np.linalg.lstsq, A, b)], 10)
    yield Job(
        "`cython_api.lstsq` 20 x 3, 1,000 calls", lambda: solve_each(A, b, rank, work), [peer]
    )
