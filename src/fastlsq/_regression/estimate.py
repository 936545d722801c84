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
from fastlsq._regression.constant import centre_where_spanned, witnesses
from fastlsq._regression.fit import Fit
from fastlsq._regression.polynomial import PolynomialFit
from fastlsq._stored import freeze

Arrays = dict[str, Array]
Model = dict[str, Any]
Solve = Callable[[Problems, Model], Arrays]

_MOST_NAMED = 12


def describe(
    intercept: bool,
    degree: int,
    ridge: float,
    cov: str | None,
    missing: str,
    workers: int | None,
    weighted: bool = False,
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
        "weighted": weighted,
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


def _may_span_constant(
    problems: Problems, model: Model, arrays: Arrays, window: int | None
) -> bool:
    """False only if a few rows of each fit prove that it does not, which spares a second solve."""
    n = arrays["coef"].shape[-1]
    if not np.any(arrays["rank"]):
        return False
    if np.any((arrays["rank"] > 0) & (arrays["rank"] < np.minimum(arrays["nobs"], n))):
        return True
    plain = model | {"intercept": True, "ridge": 0.0, "cov": None}
    few = solve_directly(witnesses(problems, n + 1, window), plain)
    return bool(np.any(few["rank"] <= n))


def estimate(problems: Problems, model: Model, solve: Solve, window: int | None = None) -> Arrays:
    """Solve. Without an intercept, also centre R² wherever the columns span a constant.

    `window` is the length of rolling windows, which `solve` makes of the rows.
    """
    arrays = solve(problems, model)
    if model["intercept"] or not _may_span_constant(problems, model, arrays, window):
        return arrays
    return with_constant(arrays, model, lambda changed: solve(problems, changed))


def with_constant(arrays: Arrays, model: Model, solve: Callable[[Model], Arrays]) -> Arrays:
    """Complete a fit without an intercept, given a way to fit its rows under other options."""
    plain = model | {"ridge": 0.0, "cov": model["cov"] if "meat" in arrays else None}
    rank = (solve(plain) if model["ridge"] else arrays)["rank"]
    return centre_where_spanned(arrays, rank, solve(plain | {"intercept": True}), model)


def conclude(arrays: Arrays, model: Model) -> Fit:
    if not (arrays["nobs"].ndim or arrays["nobs"]):
        raise ValueError("there are no rows to fit, once gaps and zero weights are left out")
    return (Fit if model["degree"] < 0 else PolynomialFit)(arrays, model)


def warn_if_deficient(fit: Fit) -> Any:
    """The last step of a public function, which warns its caller once."""
    arrays = fit._arrays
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
            stacklevel=3,
        )
    return fit
