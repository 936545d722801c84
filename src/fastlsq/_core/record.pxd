from fastlsq._core.sandwich cimport Covariance
from fastlsq._core.solver cimport Options, Solver
from fastlsq._core.status cimport Status
from fastlsq._kernels.lanes cimport Demands
from fastlsq._kernels.results cimport Results
from fastlsq._kernels.table cimport Block, Table

cdef Demands lane_demands(const Table* table, const Options* options) noexcept nogil
cdef void record_scales(const Table* table, Results* results, Py_ssize_t fit) noexcept nogil
cdef Status record(const Solver* solver, Covariance covariance, const Block* clusters,
                   Results* results, Py_ssize_t fit) noexcept nogil
