"""From laid-out problems to a `Fit`: the steps that every regression shares."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastlsq._entry.many import COVARIANCES
from fastlsq._errors import RankWarning
from fastlsq._intake import Data
from fastlsq._numbers import Array
from fastlsq._problems import Problems
from fastlsq._regression.fit import Fit
from fastlsq._regression.polynomial import PolynomialFit
from fastlsq._stored import freeze

Arrays = dict[str, Array]
Model = dict[str, Any]
Solve = Callable[[Problems, Model], Arrays]

# Ones lie in the span of the columns if this share of their square is left: float32's rounding.
SPANS_ONES = 1e-13
_MOST_NAMED = 12


def describe(
    intercept: bool, degree: int, ridge: float, cov: str | None, missing: str, workers: int | None
) -> Model:
    """The model, in built-in types: the options, and room for labels. A degree of -1 is linear."""
    if cov not in COVARIANCES:
        if not isinstance(cov, str) or cov.lower() not in COVARIANCES:
            raise ValueError(f"cov must be one of {COVARIANCES}; got {cov!r}")
        cov = cov.lower()
    if intercept is not True and intercept not in (False, True):
        raise TypeError(f"intercept must be True or False; got {intercept!r}")
    return {
        "intercept": bool(intercept),
        "degree": degree,
        "ridge": ridge,
        "cov": cov,
        "missing": missing,
        "workers": workers,
        "labels": None,
        "targets": None,
        "library": None,
    }


def labels_of(design: Data, targets: Data) -> Model:
    library = design.library or targets.library
    return {"labels": design.labels, "targets": targets.labels, "library": library}


def open_fits(problems: Problems, model: Model) -> Any:
    return problems.open(
        model["intercept"], model["degree"], model["ridge"], model["missing"], model["workers"]
    )


def solve_directly(problems: Problems, model: Model) -> Arrays:
    return open_fits(problems, model).regress(problems.one_target, model["cov"])


def join(parts: list[Arrays], shape: tuple[int, ...], axis: int = 0) -> Arrays:
    """Stack results on new axes of that shape. What a part lacks, it has as zeros."""
    joined = {}
    for name in {name for part in parts for name in part}:
        present = [part[name] for part in parts if name in part]
        own = tuple(map(max, zip(*(array.shape for array in present), strict=True)))
        stacked = np.zeros((len(parts), *own), present[0].dtype)
        for i, part in enumerate(parts):
            if name in part:
                stacked[i : i + 1][:, *map(slice, part[name].shape)] = part[name]
        stacked = stacked.reshape(shape + own)
        joined[name] = freeze(np.moveaxis(stacked, 0, axis).copy() if axis else stacked)
    return joined


def members(problems: Problems) -> Iterator[Problems]:
    """Each problem on its own, for the options that have no compiled loop."""
    alone = replace(problems, shape=(), strides=None, ranges=None)
    if problems.ranges is not None:
        index = np.arange(problems.rows) if problems.index is None else problems.index
        for start, end in zip(*problems.ranges[:2], strict=True):
            yield replace(alone, index=index[start:end])
        return
    sides = [_whole_stack(problems, side) for side in range(3)]
    for position in np.ndindex(problems.shape):
        X, y, weights = (side[position] if isinstance(side, np.ndarray) else side for side in sides)
        yield replace(alone, X=X, y=y, weights=weights)


def _whole_stack(problems: Problems, side: int) -> Any:
    first = (problems.X, problems.y, problems.weights)[side]
    if problems.strides is None or not isinstance(first, np.ndarray):
        return first
    strides = (*problems.strides[side], *first.strides)
    return np.lib.stride_tricks.as_strided(first, problems.shape + first.shape, strides)


def _with_side(problems: Problems, side: str, values: Array) -> Problems:
    """Swap X or y for one array that all the problems share."""
    strides = problems.strides
    if strides is not None:
        strides = strides * (np.arange(3) != "Xy".index(side))[:, None]
    return replace(problems, strides=strides, **{side: values})  # type: ignore[arg-type]


def _spans_ones(problems: Problems, model: Model, solve: Solve) -> tuple[Array, Array]:
    """Whether each problem's columns span a constant, and which column is one."""
    ones = _with_side(problems, "y", np.broadcast_to(1.0, problems.rows))
    if model["missing"] == "drop" and problems.one_target:  # on the rows that y leaves
        y = _whole_stack(problems, 1)
        ones = replace(problems, y=np.where(np.isfinite(y), 1.0, np.nan))
        if problems.strides is not None:
            strides = problems.strides.copy()
            strides[1] = ones.y.strides[:-1]
            ones = replace(ones, y=ones.y[(0,) * len(problems.shape)], strides=strides)
    cov = None if model["cov"] in (None, "classical") else "classical"  # Wald's F needs the column
    arrays = solve(replace(ones, one_target=True), {**model, "ridge": 0.0, "cov": cov})
    spans = np.asarray(arrays["rss"] <= SPANS_ONES * arrays["tss"])
    if "root" not in arrays:
        return spans, spans[..., None]
    # In units of its standard error, only a constant column's coefficient is more than rounding.
    scores = np.abs(arrays["inner"]) / (np.linalg.norm(arrays["root"], axis=-2) + 1e-300)
    return spans, (scores > 1e-6 * scores.max(axis=-1, keepdims=True)) & spans[..., None]


def _may_hold_constant(problems: Problems, model: Model, rolling: bool) -> bool:
    """A quick test that spares most fits without an intercept a second solve.

    A sample of one problem shows a constant that all share. One that only some have is a column
    that repeats, or dummies, and shows in two adjacent rows.
    """
    X = _whole_stack(problems, 0)
    parts = [p[..., None] if p.ndim == 1 else p for p in (X if isinstance(X, list) else [X])]
    sample = next(members(problems), None)
    if sample is None or not parts[0].size:
        return False
    size = 2 * sum(part.shape[-1] for part in parts) + 16
    index = np.arange(min(size, sample.rows)) if sample.index is None else sample.index[:size]
    sample = replace(sample, index=index, clusters=None)
    if _spans_ones(sample, {**model, "cov": None}, solve_directly)[0]:
        return True
    if not (rolling or problems.shape or problems.ranges):
        return False
    if problems.rows < 2 or model["missing"] == "drop":
        return True
    if problems.weights is not None and not _whole_stack(problems, 2).all():
        return True
    first: Any = slice(None, -1) if rolling else 0
    second: Any = slice(1, None) if rolling else 1
    if problems.ranges is not None and problems.index is not None:
        starts, ends, _ = problems.ranges
        first, second = problems.index[starts], problems.index[np.minimum(starts + 1, ends - 1)]
    return any(
        (part[..., first, :] == part[..., second, :]).any() or not part[..., first, :].all()
        for part in parts
    )


def estimate(problems: Problems, model: Model, solve: Solve, rolling: bool = False) -> Arrays:
    """Solve. Without an intercept, also centre R² wherever the columns span a constant."""
    arrays = solve(problems, model)
    if model["intercept"] or model["degree"] >= 0:
        return arrays
    if not _may_hold_constant(problems, model, rolling):
        return arrays
    constant, column = _spans_ones(problems, model, solve)
    if constant.any():
        # The mean must be over the same rows, so X's gaps come along as the target's.
        plain = {**model, "intercept": True, "cov": None}
        keep_x = model["missing"] == "drop"
        no_x = problems if keep_x else _with_side(problems, "X", np.empty((problems.rows, 0)))
        centred = solve(no_x, plain)
        spread = np.ldexp(centred["tss"], 2 * (_scale_of_y(arrays) - _scale_of_y(centred)))
        chosen = constant if problems.one_target else constant[..., None]
        arrays["tss"] = np.where(chosen, spread, arrays["tss"])
        arrays["constant"], arrays["constant_column"] = np.asarray(constant), column
    return freeze(arrays)


def _scale_of_y(arrays: Arrays) -> Any:
    """The exponent of the power of two that scaled each target's weighted values."""
    if "exponents" not in arrays:
        return 0
    exponents = arrays["exponents"]
    several = arrays["rss"].ndim == exponents.ndim
    targets = exponents[..., -1 - (arrays["rss"].shape[-1] if several else 1) : -1]
    return (targets + exponents[..., -1:]).reshape(arrays["rss"].shape)


def conclude(arrays: Arrays, model: Model, stacklevel: int) -> Fit:
    """Make the result, and warn once if it is deficient."""
    fit = (Fit if model["degree"] < 0 else PolynomialFit)(arrays, model)
    if not (arrays["nobs"].ndim or arrays["nobs"]):
        raise ValueError("there are no rows to fit, once gaps and zero weights are left out")
    if "unidentified" in arrays:
        flags = arrays["unidentified"].reshape(-1, arrays["unidentified"].shape[-1])
        names = np.array(fit.names[-flags.shape[1] :], object)[flags.any(axis=0)]
        listed = ", ".join(map(repr, names[:_MOST_NAMED]))
        listed += f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
        where = f" in {flags.any(axis=1).sum()} of {len(flags)} fits" * (len(flags) > 1)
        warnings.warn(
            f"the design is rank deficient{where}: the data cannot identify {listed}. "
            "The coefficients are those of minimum norm.",
            RankWarning,
            stacklevel=stacklevel + 1,
        )
    return fit
