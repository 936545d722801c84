"""The vector type (`vec`, `twofold`), the view of the caller's memory (`table`), what counts as
rounding (`rounding`), and matrix arithmetic in cache (`small`, `products`, `triangles`).

Double-double arithmetic is Dekker's, "A floating-point technique for extending the available
precision" (1971).
"""
