"""Dask arrays and data frames, as a tree of accumulators. Dask is imported only for them."""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastlsq._errors import to_single
from fastlsq._frames import as_frame
from fastlsq._intake import Missing, is_sparse
from fastlsq._regression.fit import Fit
from fastlsq._solution import Solution
from fastlsq._stored import freeze
from fastlsq._streaming.accumulator import Accumulator

_FAN_IN = 8


class _UnevenPieces(ValueError):
    """Pieces of unknown size were paired, and did not match."""


def _pieces(source: Any) -> tuple[list[Any], list[float]]:
    """Delayed runs of whole rows, and their lengths, which are NaN where unknown."""
    import dask

    if not dask.is_dask_collection(source):
        in_memory = np.asanyarray(source) if as_frame(source) is None else source
        if not in_memory.shape:
            raise ValueError("each argument must have a value a row; got one number")
        return [in_memory], [len(in_memory)]
    if not hasattr(source, "chunks"):
        return source.to_delayed(), [math.nan] * source.npartitions
    if is_sparse(source._meta):
        raise TypeError("the chunks of a Dask array must be dense")
    if source.ndim not in (1, 2):
        raise ValueError(f"a Dask array must have one or two axes; got shape {source.shape}")
    # Optimising each argument apart would compute what X and y share twice.
    grid = source.to_delayed(optimize_graph=False).reshape(source.numblocks[0], -1)
    join = dask.delayed(np.ma.hstack if np.ma.isMaskedArray(source._meta) else np.hstack)
    return [row[0] if len(row) == 1 else join(list(row)) for row in grid], list(source.chunks[0])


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


def _leaf(number: int, intercept: bool, missing: Missing, workers: int, *given: Any) -> Accumulator:
    if len({len(piece) for piece in given}) > 1:
        raise _UnevenPieces
    accumulator = Accumulator(intercept)
    try:
        accumulator.update(*given, missing=missing, workers=workers)
    except ValueError as error:
        raise ValueError(f"in chunk {number}: {error}") from None
    return accumulator


def _branch(*parts: Accumulator) -> Accumulator:
    """A new accumulator, so that the task can be run again if its worker dies."""
    merged = Accumulator(parts[0].intercept)
    for part in parts:
        merged.merge(part)
    return merged


def _reduce(columns: list[list[Any]], *options: Any) -> Accumulator:
    import dask

    leaf, branch = dask.delayed(_leaf), dask.delayed(_branch)
    tasks = [leaf(i, *options, *given) for i, given in enumerate(zip(*columns, strict=True))]
    while len(tasks) > 1:
        tasks = [branch(*tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)]
    return tasks[0].compute()


def _accumulate(
    named: dict[str, Any], intercept: bool, missing: str, workers: int | None
) -> Accumulator:
    """One pass, unless chunks of unknown size do not pair up: then one more measures them."""
    import dask

    named = {name: source for name, source in named.items() if source is not None}
    pieces, lengths = map(list, zip(*map(_pieces, named.values()), strict=True))
    options = intercept, missing, workers or 1  # Dask's threads already fill the cores
    if any(np.isnan(each).any() for each in lengths):
        if len(set(map(len, pieces))) == 1:
            try:
                return _reduce(pieces, *options)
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
    return _reduce([_recut(*each, wanted) for each in zip(pieces, lengths, strict=True)], *options)


def regress_dask(
    X: Any, y: Any, weights: Any, sigma: Any, clusters: Any, model: dict[str, Any]
) -> Fit:
    if sigma is not None or clusters is not None or model["cov"] not in (None, "classical"):
        raise ValueError(
            "sigma and robust covariances need more than one pass, so they cannot be used with "
            "Dask input; use cov='classical', or compute the data first"
        )
    named = {"X": X, "y": y, "weights": weights}
    accumulator = _accumulate(named, model["intercept"], model["missing"], model["workers"])
    return accumulator._fit(model["ridge"], model["cov"], model["missing"])


def lstsq_dask(
    A: Any, b: Any, weights: Any, ridge: float, method: str, rcond: Any, missing: str, workers: Any
) -> Solution:
    if method not in ("auto", "qr", "svd"):
        raise ValueError(
            f"with Dask input, which is read once, method must be 'auto', 'qr' or 'svd'; "
            f"got {method!r}"
        )
    accumulator = _accumulate({"A": A, "b": b, "weights": weights}, False, missing, workers)
    solution = accumulator._lstsq(ridge, method, rcond)
    single = all(getattr(side, "dtype", None) == np.float32 for side in (A, b))
    x = freeze(to_single(solution.x)) if single else solution.x
    return replace(solution, x=x, method="svd" if solution.method == "svd" else "qr")
