"""Cut Dask collections into runs of rows, so that row i of each is the same observation.

Dask optimises each collection apart. Two columns of one merged frame then go through two shuffles,
and the local one leaves its rows in whatever order they arrived. So frames are optimised together,
and shuffles that are already apart are made to take their rows in order, as a cluster's do.
"""

import math
from typing import Any

import numpy as np

from fastlsq._data.frames import as_frame
from fastlsq._data.intake import is_sparse
from fastlsq._data.numbers import as_array


def _is_array(collection: Any) -> bool:
    return hasattr(type(collection), "chunks")  # a frame may have a column of that name


def _together(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def _frame_pieces(frames: list[Any]) -> list[list[Any]]:
    """Each frame's partitions. Work that they share is done once."""
    if len({frame.npartitions for frame in frames}) > 1:
        return [frame.to_delayed(optimize_graph=False) for frame in frames]
    first, *others = frames
    joint = first.map_partitions(
        _together, *others, meta=first._meta, enforce_metadata=False, transform_divisions=False
    )
    partitions = joint.to_delayed()
    return [[partition[i] for partition in partitions] for i in range(len(frames))]


def _array_pieces(array: Any) -> list[Any]:
    import dask

    if is_sparse(array._meta):
        raise TypeError("the chunks of a Dask array must be dense")
    if array.ndim not in (1, 2):
        raise ValueError(f"a Dask array must have one or two axes; got shape {array.shape}")
    grid = array.to_delayed(optimize_graph=False).reshape(array.numblocks[0], -1)
    join = dask.delayed(np.ma.hstack if np.ma.isMaskedArray(array._meta) else np.hstack)
    return [row[0] if len(row) == 1 else join(list(row)) for row in grid]


def _keys_named(graph: Any, prefix: str) -> set[Any]:
    names = ((key, key[0] if isinstance(key, tuple) else key) for key in graph)
    return {key for key, name in names if str(name).startswith(prefix)}


def _after(result: Any, earlier: Any) -> Any:
    return result


def _with_ordered_shuffles(pieces: list[Any], graph: Any) -> list[Any]:
    """Make each partition wait for the one before it, to be appended to a disk shuffle's store."""
    from dask.delayed import Delayed
    from dask.highlevelgraph import HighLevelGraph

    tasks = dict(graph)
    for name, number in _keys_named(graph, "shuffle-partition-"):
        if number > 0:
            tasks[name, number] = _after, tasks[name, number], (name, number - 1)
    layer = f"ordered-{pieces[0].key}"
    ordered = HighLevelGraph.from_collections(layer, tasks)
    return [Delayed(piece.key, ordered, layer=layer) for piece in pieces]


def _pair_shuffles(lazy: list[list[Any]]) -> list[list[Any]]:
    import dask

    graphs = [dask.delayed(tuple)(pieces).dask for pieces in lazy]
    if len({frozenset(_keys_named(graph, "shuffle-partition-")) for graph in graphs}) == 1:
        return lazy
    return [_with_ordered_shuffles(*each) for each in zip(lazy, graphs, strict=True)]


def paired_pieces(sources: list[Any]) -> tuple[list[list[Any]], list[list[float]]]:
    """For each source, runs of whole rows, and their lengths, which are NaN where unknown."""
    import dask

    frames = [s for s in sources if dask.is_dask_collection(s) and not _is_array(s)]
    frame_pieces = iter(_frame_pieces(frames) if frames else ())
    pieces: list[list[Any]] = []
    lengths: list[list[float]] = []
    for source in sources:
        if not dask.is_dask_collection(source):
            whole = as_array(source, "each argument") if as_frame(source) is None else source
            if not whole.shape:
                raise ValueError("each argument must have a value a row; got one number")
            pieces.append([whole])
            lengths.append([len(whole)])
        elif _is_array(source):
            pieces.append(_array_pieces(source))
            lengths.append(list(source.chunks[0]))
        else:
            pieces.append(next(frame_pieces))
            lengths.append([math.nan] * len(pieces[-1]))
    lazy = [i for i, source in enumerate(sources) if dask.is_dask_collection(source)]
    if len(lazy) > 1:
        for i, ordered in zip(lazy, _pair_shuffles([pieces[i] for i in lazy]), strict=True):
            pieces[i] = ordered
    return pieces, lengths
