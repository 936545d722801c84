"""A library that builds on fastlsq's compiled interface."""

from libc.stdlib cimport free, malloc

from fastlsq cimport cython_api as fl


def solve_each(const double[:, :, ::1] A, const double[:, ::1] b, double[:, ::1] x):
    cdef Py_ssize_t i, rank, m = A.shape[1], n = A.shape[2], size = fl.lstsq_workspace(m, n, 1)
    cdef double* work = <double*>malloc(size * sizeof(double))
    cdef double rss
    cdef int status = fl.OK
    with nogil:
        for i in range(A.shape[0]):
            status = fl.lstsq(m, n, 1, &A[i, 0, 0], n, 1, &b[i, 0], 1, 0, NULL, 0.0,
                              &x[i, 0], &rss, &rank, work, size)
            if status != fl.OK:
                break
    free(work)
    return status
