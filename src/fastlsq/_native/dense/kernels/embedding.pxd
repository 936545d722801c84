from fastlsq._native.runtime.kernels.table cimport Tile

cdef extern from *:
    enum:
        SIGNS_PER_ROW "8"
        PANEL_COLUMNS "16"

cdef void embed_tile(const Tile* tile, Py_ssize_t first, Py_ssize_t stripe,
                     double* sketch) noexcept nogil
