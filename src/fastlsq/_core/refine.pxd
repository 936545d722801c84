from fastlsq._core.solver cimport Solver
from fastlsq._core.status cimport Status

cdef enum Origin:
    # How the first solution was found, which sets its error.
    NORMAL_EQUATIONS
    ORTHOGONAL
    TRUNCATED  # orthogonal, at less than full rank

cdef Status polish(Solver* solver, Origin origin) noexcept nogil
