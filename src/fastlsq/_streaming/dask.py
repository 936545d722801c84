"""Dask arrays and data frames, as a tree of accumulators. Dask is imported only for them."""

import itertools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastlsq._data.faults import explain_bad_value
from fastlsq._data.intake import take
from fastlsq._linalg.complex import complex_solution, real_form, real_targets, real_weights
from fastlsq._native.dense.solution import Solution
from fastlsq._native.runtime.arrays import freeze
from fastlsq._native.runtime.errors import to_single
from fastlsq._native.runtime.spec import Spec
from fastlsq._regression.fit import Fit
from fastlsq._regression.fitting import Given
from fastlsq._streaming.accumulator import Accumulator
from fastlsq._streaming.pairing import paired_pieces

_FAN_IN = 8


class _Options(NamedTuple):
    spec: Spec
    is_complex: bool = False


class _UnevenPieces(ValueError):
    """Pieces of unknown size were paired, and did not match."""


def _cut(piece: Any, start: int, end: int) -> Any:
    return getattr(piece, "iloc", piece)[start:end]


def _concatenate(parts: list[Any]) -> Any:
    if hasattr(parts[0], "iloc"):
        import pandas as pd

        return pd.concat(parts)
    return np.ma.concatenate(parts)


def _recut(pieces: list[Any], lengths: list[float], wanted: list[float]) -> list[Any]:
    """The same rows in pieces of the wanted lengths."""
    import dask

    if lengths == wanted:
        return pieces
    if not dask.is_dask_collection(pieces[0]):
        cut, join = _cut, _concatenate
    else:
        cut, join = dask.delayed(_cut), dask.delayed(_concatenate)
    edges, out = np.cumsum([0, *lengths], dtype=int), []
    for start, end in itertools.pairwise(np.cumsum([0, *wanted], dtype=int)):
        first = min(int(edges.searchsorted(start, "right")), len(pieces)) - 1
        last = max(int(edges.searchsorted(end)), first + 1)
        parts = [
            cut(pieces[i], max(start - edges[i], 0), end - edges[i]) for i in range(first, last)
        ]
        out.append(parts[0] if len(parts) == 1 else join(parts))
    return out


def _real_problem(given: tuple[Any, ...], missing: str) -> tuple[Any, ...]:
    names = "A", "b", "weights"
    data = [take(piece, name, complex_ok=True) for piece, name in zip(given, names, strict=False)]
    if missing != "drop" and not all(np.isfinite(each.array()).all() for each in data):
        raise explain_bad_value(*data)  # while the rows and columns are still the caller's
    A, b, *weights = (each.array() for each in data)
    return real_form(A.reshape(len(A), -1)), real_targets(b), *map(real_weights, weights)


def _leaf(number: int, options: _Options, *given: Any) -> Accumulator:
    if len({len(piece) for piece in given}) > 1:
        raise _UnevenPieces
    accumulator = Accumulator(options.spec.intercept)
    try:
        if options.is_complex:
            given = _real_problem(given, options.spec.missing)
        workers = options.spec.workers or 1  # Dask's threads already fill the cores
        accumulator.update(*given, missing=options.spec.missing, workers=workers)
    except ValueError as error:
        raise ValueError(f"in chunk {number}: {error}") from None
    return accumulator


def _branch(*parts: Accumulator) -> Accumulator:
    """A new accumulator, so that the task can be run again if its worker dies."""
    merged = Accumulator(parts[0].intercept)
    for part in parts:
        merged.merge(part)
    return merged


def _reduce(columns: list[list[Any]], options: _Options) -> Accumulator:
    import dask

    leaf, branch = dask.delayed(_leaf), dask.delayed(_branch)
    tasks = [leaf(i, options, *given) for i, given in enumerate(zip(*columns, strict=True))]
    while len(tasks) > 1:
        tasks = [branch(*tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)]
    return tasks[0].compute()


def _accumulate(named: dict[str, Any], options: _Options) -> Accumulator:
    """One pass, unless chunks of unknown size do not pair up: then one more measures them."""
    import dask

    named = {name: source for name, source in named.items() if source is not None}
    pieces, lengths = paired_pieces(list(named.values()))
    if any(np.isnan(each).any() for each in lengths):
        if len(set(map(len, pieces))) == 1:
            try:
                return _reduce(pieces, options)
            except _UnevenPieces:
                pass
        measure = dask.delayed(len)
        lengths = list(dask.compute(*(
            [measure(piece) for piece in each] if np.isnan(known).any() else known
            for each, known in zip(pieces, lengths, strict=True)
        )))  # fmt: skip
    if len(set(map(sum, lengths))) > 1:
        rows = ", ".join(f"{name} has {sum(n)}" for name, n in zip(named, lengths, strict=True))
        raise ValueError(f"the numbers of rows differ: {rows}")
    wanted = next(
        n for n, s in zip(lengths, named.values(), strict=True) if dask.is_dask_collection(s)
    )
    return _reduce([_recut(*each, wanted) for each in zip(pieces, lengths, strict=True)], options)


def regress_dask(given: Given, spec: Spec) -> Fit:
    if spec.has_sigma or spec.is_robust:
        raise ValueError(
            "sigma and robust covariances need more than one pass, so they cannot be used with "
            "Dask input; use cov='classical', or compute the data first"
        )
    named = {"X": given.X, "y": given.y, "weights": given.weights}
    return _accumulate(named, _Options(spec))._fit(spec)


def lstsq_dask(A: Any, b: Any, weights: Any, spec: Spec) -> Solution:
    if spec.method not in ("auto", "qr", "svd"):
        raise ValueError(
            f"with Dask input, which is read once, method must be 'auto', 'qr' or 'svd'; "
            f"got {spec.method!r}"
        )
    dtypes = [_dtype(side) for side in (A, b)]
    is_complex = any(dtype.kind == "c" for dtype in dtypes)
    named = {"A": A, "b": b, "weights": weights}
    solution = _accumulate(named, _Options(spec, is_complex))._lstsq(spec)
    if all(dtype.char in "fF" for dtype in dtypes):
        solution = replace(solution, x=freeze(to_single(solution.x)))
    return complex_solution(solution) if is_complex else solution


def _dtype(source: Any) -> np.dtype[Any]:
    """Of any argument's values, without computing them."""
    data = take(getattr(source, "_meta", source), "each argument", times=True, complex_ok=True)
    return np.result_type(*data.parts)
