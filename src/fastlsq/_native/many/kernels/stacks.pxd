from fastlsq._native.many.kernels.lanes cimport Demands
from fastlsq._native.many.kernels.results cimport Results
from fastlsq._native.runtime.kernels.table cimport Form, Table, Tile
from fastlsq._native.runtime.kernels.vec cimport MAX_LANES

cdef enum Side:
    PREDICTORS
    TARGETS
    WEIGHTS
    SIDES

cdef struct Members:
    # A problem for each lane: the table's blocks moved by `offsets`, at rows first .. first + rows.
    # Only rows from `begin` to `end` exist, at least one, and the others get no weight.
    Py_ssize_t[MAX_LANES] numbers
    Py_ssize_t[SIDES][MAX_LANES] offsets  # in bytes
    Py_ssize_t[MAX_LANES] first
    Py_ssize_t[MAX_LANES] begin
    Py_ssize_t[MAX_LANES] end
    Py_ssize_t rows

cdef int lane_count() noexcept nogil
cdef void load_members(const Table* table, const Members* members, Form form,
                       Tile* tile) noexcept nogil
cdef Py_ssize_t members_workspace(const Table* table, Py_ssize_t rows) noexcept nogil
cdef int fit_members(const Table* table, const Demands* demands, const Members* members, int lanes,
                     Results* results, double* workspace) noexcept nogil
