from typing import Any, final

from fastlsq._numbers import Array

COVARIANCES: tuple[str | None, ...]

@final
class Fits:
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
        self, window: int, least_rows: int, log_decay: float, cov: str | None
    ) -> dict[str, Array]: ...
    def working_rows(self) -> tuple[Array, Array]: ...
    def triangle(self) -> tuple[Array, Array, int, float]: ...
    def regress_prepared(
        self,
        rows: Array,
        basis: Array,
        single: bool,
        kept: int,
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
