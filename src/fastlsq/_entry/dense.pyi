from typing import Any, final

from fastlsq._numbers import Array
from fastlsq._solution import Solution

def lstsq(
    A: Any,
    b: Any,
    weights: Array | None,
    ridge: float,
    method: str,
    rcond: float | None,
    missing: str,
    workers: int | None,
    one_target: bool,
    single: bool,
    precisions: Array | None = None,
    full_rank: bool = False,
) -> Solution: ...
def lstsq_if_ready(
    A: object,
    b: object,
    weights: object,
    ridge: float,
    method: str,
    rcond: float | None,
    missing: str,
    workers: int | None,
) -> Solution | None: ...
def spectrum_if_ready(A: object, b: object, rcond: float | None) -> Any: ...
def lstsq_with_spectrum(A: Any, b: Any, rcond: float | None) -> Any: ...

@final
class Factored:
    def __init__(
        self,
        A: Any,
        weights: Array | None,
        ridge: float,
        method: str,
        rcond: float | None,
        for_inverse: bool,
        exact_columns: bool = False,
    ) -> None: ...
    @property
    def summary(self) -> tuple[int, float, str]: ...
    def solve_if_ready(self, b: object) -> Solution | None: ...
    def solve(self, b: Any, one_target: bool, single: bool) -> Solution: ...
    def root(self) -> Array: ...
    def invert(self, out: Array) -> None: ...
