from typing import Any

from fastlsq._intake import Array

def order_rows(starts: Array) -> Array: ...
def count_chunks(entries: int, n: int) -> int: ...
def gradient(
    matrix: Any,
    order: Array,
    bounds: Array,
    counted: int,
    x: Array,
    b: Array | None,
    workers: int | None,
) -> tuple[Array, Array]: ...
def count_sketch_rows(rows: int, n: int) -> int: ...
