"""Everything that is compiled. Each folder imports only from those before it in this list.

    runtime   memory, threads, LAPACK, options, and the vector type
    dense     one problem: the ladder of routes
    many      stacks, groups and windows; what a fit reports; covariances
    local     local regression
    sparse    passes over a sparse matrix

A folder has three layers. *Bindings* point tables at arrays, allocate results and release the GIL.
*Drivers* are scalar `nogil` code that returns a status. `kernels` are vector code, compiled once
per instruction set. The chosen build of each kernel module is registered here under the module's
plain name, so the drivers `cimport` it like any other.
"""

import os
import sys
from importlib import import_module

from fastlsq._native.runtime.cpu import supported

_LEVELS = ("baseline", "avx2", "avx512")
# Each comes after those that it cimports.
_KERNELS = {
    "runtime": ("products", "triangles"),
    "dense": ("tiles", "compensated", "embedding"),
    "many": ("lanes", "stacks", "windows"),
    "local": ("compression", "neighbours", "direct", "shared_sums"),
}


def _choose() -> str:
    cap = os.environ.get("FASTLSQ_MAX_ISA") or _LEVELS[-1]
    if cap not in _LEVELS:
        raise ValueError(f"FASTLSQ_MAX_ISA must be one of {', '.join(_LEVELS)}; got {cap!r}")
    return supported()[: _LEVELS.index(cap) + 1][-1]


INSTRUCTION_SET = _choose()

for _folder, _names in _KERNELS.items():
    for _name in _names:
        _module = f"{__name__}.{_folder}.kernels.{_name}"
        sys.modules[_module] = import_module(f"{_module}_{INSTRUCTION_SET}")
