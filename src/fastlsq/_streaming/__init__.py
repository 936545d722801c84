"""Rows that arrive in pieces.

An `accumulator` merges the pieces' triangles. `dask` runs a tree of accumulators, over the runs of
rows that `pairing` cuts.
"""
