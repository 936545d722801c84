"""Vector kernels, compiled once per instruction set.

The chosen build of each module is registered under the module's plain name, so the layers above
`cimport` it like any other.
"""

import os
import sys
from importlib import import_module

from fastlsq._kernels.cpu import supported

_LEVELS = ("baseline", "avx2", "avx512")
# Each comes after those that it cimports.
_MODULES = (
    *("tiles", "products", "compensated", "embedding", "triangles"),
    *("lanes", "stacks", "windows"),
    *("proxies", "neighbours", "direct", "batches"),
)


def _choose() -> str:
    cap = os.environ.get("FASTLSQ_MAX_ISA") or _LEVELS[-1]
    if cap not in _LEVELS:
        raise ValueError(f"FASTLSQ_MAX_ISA must be one of {', '.join(_LEVELS)}; got {cap!r}")
    return supported()[: _LEVELS.index(cap) + 1][-1]


INSTRUCTION_SET = _choose()

for _name in _MODULES:
    sys.modules[f"{__name__}.{_name}"] = import_module(f"{__name__}.{_name}_{INSTRUCTION_SET}")
