"""Time contenders on one job, in one run, and check that they agree."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# OpenBLAS's idle threads spin for about 0.1 s, which would slow whoever is timed next.
PAUSE = 0.25


@dataclass
class Peer:
    name: str
    run: Callable[[], Any]  # returns what our answer is compared with
    target: float | None = None  # the least ratio of its time to ours
    tolerance: float | None = 1e-8  # of the largest entry; None if it does another job
    answer: Callable[[Any], Any] = np.asarray  # applied outside the timing


@dataclass
class Job:
    name: str
    ours: Callable[[], Any]
    peers: list[Peer] = field(default_factory=list)


def best_time(run: Callable[[], Any], budget: float = 0.4) -> tuple[float, Any]:
    """The least seconds per call over about `budget` seconds, after a warm-up, and the result."""
    time.sleep(PAUSE)
    start = time.perf_counter()
    result = run()
    first = time.perf_counter() - start
    calls, best, rounds = 1, first, 0
    deadline = time.perf_counter() + budget
    while first < 5 and (rounds < 2 or time.perf_counter() < deadline):
        start = time.perf_counter()
        for _ in range(calls):
            run()
        best = min(best, (time.perf_counter() - start) / calls)
        calls, rounds = int(1e-3 / best) + 1, rounds + 1
    return best, result


def difference(ours: Any, theirs: Any) -> float:
    """The largest difference over the largest entry. Both must have NaN in the same places."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.shape != theirs.shape or (np.isnan(ours) != np.isnan(theirs)).any():
        return np.inf
    return float(np.nanmax(np.abs(ours - theirs), initial=0) / (np.nanmax(np.abs(theirs)) or 1))


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"
