"""Time whole calls with our small factorisations, and with LAPACK's in their place.

The argument is a folder with the other build, which `make compare-lapack` makes.
"""

import json
import os
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import fastlsq as fl

from .peers.harness import best_time, duration


def jobs() -> Iterator[tuple[str, Callable[[], Any]]]:
    rng = np.random.default_rng(0)
    for shape in (200, 24), (2_000, 100), (5_000, 150), (20_000, 300), (5_000, 1_000):
        A, b = rng.normal(size=shape), rng.normal(size=shape[0])
        yield "Cholesky | `lstsq` {:,} x {:,}".format(*shape), lambda: fl.lstsq(A, b)
    for m, n in (200, 40), (1_000, 200):
        A, b = rng.normal(size=(2, m, n))
        yield f"triangular solves | `lstsq` {m:,} x {n} x {n}", lambda: fl.lstsq(A, b, method="qr")
    A = rng.normal(size=(200, 100, 50))
    yield "triangular solves | `pinv`, 200 of 100 x 50", lambda: fl.pinv(A)
    for m, n in (20, 4), (1_000, 50), (20_000, 300):
        A, b = rng.normal(size=(m, n)), rng.normal(size=m)
        A[:, -1] = A[:, 0]
        yield f"pivoted QR | deficient `lstsq` {m:,} x {n}", lambda: fl.lstsq(A, b)


def median_time(run: Callable[[], Any]) -> float:
    """Of calls back to back. The best of them would hide what BLAS's spinning threads cost."""
    return statistics.median(timeit.repeat(run, number=1, repeat=int(0.5 / best_time(run)[0]) + 5))


def times_with(path: str) -> dict[str, float]:
    command = [sys.executable, "-m", __spec__.name]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}))


if len(sys.argv) == 1:
    print(json.dumps({name: median_time(run) for name, run in jobs()}))
else:
    ours, theirs = times_with(""), times_with(sys.argv[1])
    print("| kernel | job | ours | with LAPACK | ratio |\n|---|---|---|---|---|")
    for name, time in ours.items():
        print(
            f"| {name} | {duration(time)} | {duration(theirs[name])} | {theirs[name] / time:.2f}x |"
        )
