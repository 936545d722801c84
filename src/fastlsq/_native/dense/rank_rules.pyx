"""The rules of `rounding.pxd` and `shortest.pyx`, for the routes that are written in Python."""

from fastlsq._native.dense.shortest cimport is_harmless
from fastlsq._native.runtime.kernels cimport rounding

import numpy as np

STIFF_WEIGHTS = rounding.STIFF_WEIGHT_RATIO
NULL_MARGIN = rounding.NULL_MARGIN


def rank_tolerance(Py_ssize_t n):
    return rounding.rank_tolerance(n)


def sparse_precisions(const Py_ssize_t[:] columns, const double[:] values, Py_ssize_t n,
                      double precision):
    """Of each column, given its entries and their type's precision."""
    precisions = np.zeros(n)
    cdef double[::1] out = precisions
    cdef Py_ssize_t entry
    for entry in range(values.shape[0]):
        if not rounding.is_exact(values[entry], precision):
            out[columns[entry]] = precision
    return precisions


def column_noises(const double[:] precisions, const double[:] offsets):
    noises = np.empty(precisions.shape[0])
    cdef double[::1] out = noises
    cdef Py_ssize_t j
    for j in range(out.shape[0]):
        out[j] = rounding.column_noise(precisions[j], offsets[j])
    return noises


def null_of_constant(Py_ssize_t column, double length):
    return rounding.null_of_constant(column, length)


def move_is_harmless(double noise, double before, double after):
    return is_harmless(noise, before, after)
