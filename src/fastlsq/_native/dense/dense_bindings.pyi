from typing import final

from fastlsq._native.dense.solution import Solution
from fastlsq._native.runtime.arrays import Array, Side
from fastlsq._native.runtime.spec import Spec

def lstsq(
    A: Side,
    b: Side,
    weights: Array | None,
    spec: Spec,
    *,
    precisions: Array | None = None,
    full_rank: bool = False,
) -> Solution: ...
def lstsq_with_spectrum(A: Side, b: Side, spec: Spec) -> tuple[Array, Array, int, Array]: ...

@final
class Factored:
    def __init__(
        self, A: Side, weights: Array | None, spec: Spec, *, for_inverse: bool = False
    ) -> None: ...
    @property
    def summary(self) -> tuple[int, float, str]: ...
    def solve(self, b: Side) -> Solution: ...
    def root(self) -> Array: ...
    def invert(self, out: Array) -> None: ...
