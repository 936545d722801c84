"""A query in each lane. `points` has the data's types, `weight_functions` the smoothing kernels,
`geometry` the local basis, and `neighbours` the search for a span's radius.
"""
