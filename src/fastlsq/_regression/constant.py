"""Whether the columns of a fit without an intercept span a constant.

They do if adding an intercept leaves the rank as it is. Both fits are then the same model, so R²
and the F test are those of the fit with the intercept.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fastlsq._numbers import Array
from fastlsq._problems import Problems
from fastlsq._regression.fit import Fit
from fastlsq._stored import freeze

Arrays = dict[str, Array]


def _head(side: Any, rows: int) -> Any:
    if isinstance(side, list):
        return [part[:rows] for part in side]
    return None if side is None else side[:rows]


def witnesses(problems: Problems, rows: int, window: int | None) -> Problems:
    """Sets of `rows` rows, such that every fit with as many holds one.

    If [1 X] has full rank on a set, then no fit that holds it spans a constant.
    """
    problems = replace(problems, clusters=None)
    if window is not None:
        count = problems.rows if problems.index is None else len(problems.index)
        step = max(window - rows + 1, 1) if problems.index is None else 1
        starts = np.arange(0, count - rows + 1 if window >= rows else 0, step)
    elif problems.ranges is not None:
        starts, ends, _ = problems.ranges
        starts = starts[ends - starts >= rows]
    elif problems.index is not None:
        return replace(problems, index=problems.index[:rows])
    else:
        X, y, weights = (_head(side, rows) for side in (problems.X, problems.y, problems.weights))
        return replace(problems, X=X, y=y, weights=weights)
    return replace(problems, ranges=(starts, starts + rows, None))


def _scale_of_y(arrays: Arrays) -> Any:
    """The exponent of the power of two that scaled each target's weighted values."""
    if "exponents" not in arrays:
        return 0
    exponents = arrays["exponents"]
    several = arrays["rss"].ndim == exponents.ndim
    targets = exponents[..., -1 - (arrays["rss"].shape[-1] if several else 1) : -1]
    return (targets + exponents[..., -1:]).reshape(arrays["rss"].shape)


def centre_where_spanned(
    arrays: Arrays, rank: Array, with_intercept: Arrays, model: dict[str, Any]
) -> Arrays:
    """`rank` and `with_intercept` are without any penalty.

    A fit through all its rows spans anything, which says nothing of its columns.
    """
    constant = np.asarray((with_intercept["rank"] <= rank) & (rank > 0) & (rank < arrays["nobs"]))
    if not constant.any():
        return arrays
    chosen = constant if constant.ndim == arrays["tss"].ndim else constant[..., None]
    tss = np.ldexp(with_intercept["tss"], 2 * (_scale_of_y(arrays) - _scale_of_y(with_intercept)))
    arrays = arrays | {"constant": constant, "tss": np.where(chosen, tss, arrays["tss"])}
    if "meat" in arrays:
        arrays["wald"] = np.asarray(Fit(with_intercept, model | {"intercept": True}).fvalue)
    return freeze(arrays)
