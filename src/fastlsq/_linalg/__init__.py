"""Least squares on dense arrays, without statistics.

`row_sets` says which rows feed which problem. `solve`, `stacks` and `factorization` solve them,
through `complex` if need be. `triangle` holds rows that have been reduced, and merges them as in
Demmel, Grigori, Hoemmen and Langou, "Communication-optimal parallel and sequential QR and LU
factorizations" (2012).
"""
