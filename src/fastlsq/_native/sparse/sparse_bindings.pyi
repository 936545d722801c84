from typing import final

from fastlsq._native.runtime.arrays import Array

@final
class CsrProducts:
    def __init__(
        self,
        starts: Array,
        columns: Array,
        values: Array,
        n: int,
        counted: int,
        workers: int | None,
    ) -> None: ...
    def gradient(self, x: Array, b: Array | None) -> tuple[Array, Array]: ...
    def iterate(
        self, residual: Array, goals: Array, root: Array | None, budget: int, patience: int
    ) -> tuple[Array | None, int]: ...

def unit_columns(columns: Array, values: Array, n: int) -> tuple[Array, Array]: ...
def gram_root(
    starts: Array, columns: Array, values: Array, n: int, most_trace: float
) -> Array | None: ...
def count_sketch_rows(rows: int, n: int) -> int: ...
