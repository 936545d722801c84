"""How many threads this process may use."""

import os
from functools import cache
from typing import Any


@cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController  # small calls never need it

    return ThreadpoolController().select(user_api="blas").lib_controllers


def allowed_workers() -> int:
    """The least of the CPU affinity, `OMP_NUM_THREADS` and threadpoolctl's limit.

    threadpoolctl limits the BLAS libraries, so their thread count is where its limit shows.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores, *(library.num_threads for library in _blas_libraries())]
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal():
        limits.append(int(outermost))
    return min((limit for limit in limits if limit), default=1)
