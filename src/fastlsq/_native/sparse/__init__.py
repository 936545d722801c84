"""Passes over a sparse matrix, for the methods of `fastlsq._sparse`."""
