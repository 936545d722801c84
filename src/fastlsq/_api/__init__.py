"""The public functions: their signatures, their docstrings, and where each kind of input goes.

Each one checks its options into a `Spec`. If the gate admits its arrays, it calls a binding at
once. Otherwise it hands sparse input to `_sparse`, Dask input to `_streaming`, and the rest to
`_linalg`, `_regression` or `_local`.
"""
