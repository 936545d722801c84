from fastlsq._native.runtime.kernels.table cimport Block, Form, Table, Tile

cdef void copy_block(const Block* block, const Py_ssize_t* index, Py_ssize_t first,
                     Py_ssize_t count, double* out, Py_ssize_t ld) noexcept nogil
cdef void weigh_rows(const Table* table, Form form, Tile* tile) noexcept nogil
cdef void to_working_basis(const Table* table, Form form, Tile* tile) noexcept nogil
cdef void load_tile(const Table* table, Form form, bint imaginary, Py_ssize_t first,
                    Py_ssize_t count, Tile* tile) noexcept nogil
cdef void load_penalty(const Table* table, Form form, Py_ssize_t first, Py_ssize_t count,
                       Tile* tile) noexcept nogil
cdef void widen_range(const double* values, const double* weights, Py_ssize_t rows,
                      double* low, double* high) noexcept nogil
cdef double sum_of_logs(const double* weights, Py_ssize_t rows) noexcept nogil
