from typing import Any

from fastlsq._native.runtime.arrays import Array

def merge_triangles(
    triangles: list[Any], predictors: int, *, stiff: bool
) -> tuple[Array, tuple[Array, Array, float, float], int, float]: ...
