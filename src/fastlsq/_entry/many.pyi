from collections.abc import Callable
from typing import Any, final

from fastlsq._numbers import Array

COVARIANCES: tuple[str | None, ...]

@final
class Fits:
    keep_basis: bool
    def __init__(
        self,
        X: Any,
        y: Any,
        weights: Array | None,
        intercept: bool,
        degree: int,
        ridge: float,
        missing: str,
        workers: int | None,
    ) -> None: ...
    def stack(self, shape: tuple[int, ...], steps: Array, strides: Array) -> None: ...
    def ranges(self, starts: Array, ends: Array, order: Array | None) -> None: ...
    def select(self, index: Array | None, clusters: Array | None) -> None: ...
    def lstsq(
        self, one_target: bool, method: str, rcond: float | None, for_inverse: bool
    ) -> dict[str, Array]: ...
    def regress(self, one_target: bool, cov: str | None) -> dict[str, Array]: ...
    def roll(
        self, window: int, least_rows: int, first_ready: int, log_decay: float, cov: str | None
    ) -> dict[str, Array]: ...
    def triangle(
        self, stiff: bool = False, equal_weights: bool = False
    ) -> tuple[Array, Array, int, float, Array]: ...
    def regress_summary(
        self, summary: Any, rows: Array, full_rank: bool, one_target: bool, cov: str | None
    ) -> dict[str, Array]: ...
    def regress_whitened(
        self,
        whiten: Callable[[Array], Array],
        amplification: float,
        log_weights: float,
        one_target: bool,
        cov: str | None,
    ) -> dict[str, Array]: ...

def regress_if_ready(
    X: object,
    y: object,
    weights: object,
    intercept: bool,
    degree: int,
    ridge: float,
    cov: str | None,
    missing: str,
    workers: int | None,
) -> dict[str, Array] | None: ...
def stack_if_ready(
    A: object,
    b: object,
    weights: object,
    ridge: float,
    method: str,
    rcond: float | None,
    missing: str,
    workers: int | None,
) -> dict[str, Array] | None: ...
