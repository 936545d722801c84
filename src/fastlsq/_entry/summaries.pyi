from typing import Any

from fastlsq._numbers import Array

def merge_triangles(
    summaries: list[Any], predictors: int, stiff: bool
) -> tuple[Array, Array, Array, float, int, float]: ...
