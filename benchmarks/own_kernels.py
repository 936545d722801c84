"""Time whole calls with our small factorisations, and with LAPACK's in their place.

The argument is a folder with the other build, which `make compare-lapack` makes.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import fastlsq as fl

from .peers.harness import best_time, duration


def jobs() -> Iterator[tuple[str, Callable[[], Any]]]:
    rng = np.random.default_rng(0)
    for m, n in (200, 24), (2_000, 100), (20_000, 300), (5_000, 1_000):
        A, b = rng.normal(size=(m, n)), rng.normal(size=m)
        yield f"Cholesky | `lstsq` {m:,} x {n:,}", lambda: fl.lstsq(A, b)
    for m, n, k in (20, 3, 1), (200, 12, 8), (500, 12, 500), (20_000, 100, 50):
        A, b = rng.normal(size=(m, n)), rng.normal(size=(m, k))
        name = f"triangular solves | `lstsq` {m:,} x {n}, {k} right-hand sides, QR"
        yield name, lambda: fl.lstsq(A, b, method="qr")
    for m, n in (20, 4), (1_000, 50), (20_000, 300):
        A, b = rng.normal(size=(m, n)), rng.normal(size=m)
        A[:, -1] = A[:, 0]
        yield f"pivoted QR | deficient `lstsq` {m:,} x {n}", lambda: fl.lstsq(A, b)


def times_with(path: str) -> dict[str, float]:
    command = [sys.executable, "-m", __spec__.name]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}))


if len(sys.argv) == 1:
    print(json.dumps({name: best_time(run)[0] for name, run in jobs()}))
else:
    ours, theirs = times_with(""), times_with(sys.argv[1])
    print("| kernel | job | ours | with LAPACK | ratio |\n|---|---|---|---|---|")
    for name, time in ours.items():
        print(
            f"| {name} | {duration(time)} | {duration(theirs[name])} | {theirs[name] / time:.2f}x |"
        )
