"""Time and extra peak memory at sizes too large for the other benchmarks. Linux only."""

import re
import time
from collections.abc import Callable
from pathlib import Path

import fastlsq as fl

from .suite.data import curve, keys, linear


def megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def measure(name: str, run: Callable[[], object]) -> None:
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = megabytes("VmRSS"), time.perf_counter()
    run()
    seconds = time.perf_counter() - start
    print(f"| {name} | {seconds:.3g} s | {max(megabytes('VmHWM') - before, 0):.0f} MB |")


def stream() -> None:
    accumulator, (X, y) = fl.Accumulator(), linear(1_000_000, 5)
    for step in range(1000):
        accumulator.update(X, y + step % 2)
    assert accumulator.fit().nobs == 10**9


print("| job | time | peak memory beyond the input |\n|---|---|---|")
measure("`Accumulator`, 1e9 x 5 in chunks of 1e6, input included", stream)
for shape in (10**7, 10), (10**5, 1000):
    A, b = linear(*shape)
    measure("`lstsq` {:,} x {:,} (800 MB)".format(*shape), lambda: fl.lstsq(A, b))
A, b = linear(10**7, 5)
groups = keys(10**7, 10**5)
measure("500,000 fits of 20 x 5", lambda: fl.lstsq(A.reshape(-1, 20, 5), b.reshape(-1, 20)))
measure("1e7 x 5 in 100,000 groups", lambda: fl.regress_groups(A, b, groups))
measure("rolling 1e7 x 5 (800 MB of results)", lambda: fl.regress_rolling(A, b, 250))
for points in 10**5, 10**6, 10**7:
    x, y = curve(points)
    measure(f"`lowess` {points:,} points", lambda: fl.lowess(x, y, span=0.3).fitted)
