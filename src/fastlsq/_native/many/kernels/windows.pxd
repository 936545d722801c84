from fastlsq._native.many.kernels.lanes cimport Demands
from fastlsq._native.many.kernels.results cimport Results
from fastlsq._native.runtime.kernels.table cimport Table

cdef enum:
    MAX_TREE_LEVELS = 64

cdef extern from *:
    # Rows that have decayed this far are gone: the squares of their weights would soon underflow.
    const double FORGOTTEN "1e-100"

cdef struct HardWindow:
    # A window that is not solved in its lane, as a prepared table of n + 1 rows.
    Py_ssize_t row
    double* matrix  # (n + 1) x (n + 1), column-major
    double* shift
    double kept
    double log_weights

cdef struct Windows:
    # The series is cut into segments. A tree holds the summaries of runs of 2^level segments.
    const Table* table  # with one target
    const Demands* demands
    Results* results
    Py_ssize_t window  # 0 to expand
    Py_ssize_t least_rows
    Py_ssize_t first_ready  # no earlier row has a fit
    bint only_reduce  # hand over every window that has a fit
    double log_decay  # per row; 0 or negative
    const double* floors  # under decay, per predictor: a centred square below this is forgotten
    Py_ssize_t segment_rows
    Py_ssize_t segments
    Py_ssize_t core_segments  # the whole segments before one that all its windows hold
    int levels
    Py_ssize_t[MAX_TREE_LEVELS] level_start
    double* tree
    void* context
    void (*redo)(void* context, int worker, const HardWindow* window) noexcept nogil

cdef Py_ssize_t summary_size(Py_ssize_t n) noexcept nogil
cdef Py_ssize_t windows_workspace(const Windows* windows) noexcept nogil
cdef void summarise(const Windows* windows, int level, Py_ssize_t first,
                    double* workspace) noexcept nogil
cdef void fit_windows(const Windows* windows, Py_ssize_t first, int worker,
                      double* workspace) noexcept nogil
