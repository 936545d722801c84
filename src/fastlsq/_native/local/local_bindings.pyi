from typing import Any, final

from fastlsq._native.runtime.arrays import Array

KERNELS: tuple[str, ...]

def spatial_order(x: Array, metric: Array) -> Array: ...
def find_ties(rows: Array) -> Array: ...
def knots(rows: Array, delta: float) -> Array: ...

@final
class Sites:
    def __init__(
        self,
        x: Array,
        *,
        metric: Array,
        rows_before: Array,
        rows: Array,
        site_of_row: Array | None,
        kernel: str,
        degree: int,
        neighbours: float,
        radius: float,
        workers: int | None,
    ) -> None: ...
    def place(self, queries: Array | None = None) -> tuple[Array, Array, Any]: ...
    def reweigh(self, y: Array, weights: Array | None, fitted: Array, scale: float) -> Array: ...
    def residual_sizes(self, y: Array, fitted: Array) -> Array: ...

@final
class Curve:
    def __init__(
        self,
        sites: Sites,
        y: Array,
        weights: Array | None,
        *,
        refitted: bool = False,
        variances: bool = False,
    ) -> None: ...
    def fit(
        self,
        placed: tuple[Any, ...],
        *,
        slopes: bool = False,
        leverages: bool = False,
        widened: bool = False,
    ) -> tuple[Array, Any, Any, Any]: ...
