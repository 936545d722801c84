from fastlsq._native.runtime.arena cimport Arena
from fastlsq._native.runtime.lapack cimport Matrix
from fastlsq._native.runtime.status cimport Status

cdef struct Iteration:
    # `apply` writes minus a positive semidefinite operator times each direction.
    Status (*apply)(void* context, Matrix directions, Matrix images) noexcept nogil
    void* context
    Py_ssize_t budget  # of applications; it is counted down
    Py_ssize_t patience  # after this many, give up unless each has cut the square to a third

cdef Status conjugate_gradients(Iteration* iteration, Matrix residual, const double* goals,
                                Matrix step, Arena* arena) noexcept nogil
