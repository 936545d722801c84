from fastlsq._native.runtime.kernels.table cimport Tile

cdef void add_products(Tile* tile, Py_ssize_t first_row, Py_ssize_t last_row,
                       Py_ssize_t first_column, Py_ssize_t last_column, double* out,
                       Py_ssize_t ld) noexcept nogil
cdef void subtract_inner_products(const double* left, Py_ssize_t left_count, const double* right,
                                  Py_ssize_t right_count, Py_ssize_t rows, Py_ssize_t ld,
                                  double* out) noexcept nogil
cdef void add_squares(const Tile* tile, Py_ssize_t first_column, Py_ssize_t count,
                      double* out) noexcept nogil
cdef void subtract_products(const Tile* tile, Py_ssize_t n, const double* factors, Py_ssize_t ld,
                            Py_ssize_t count, double* out) noexcept nogil
cdef void reflect_into(Tile* tile, Py_ssize_t n, Py_ssize_t width, double* triangle,
                       Py_ssize_t ld) noexcept nogil
cdef void gram_by_lane(Tile* tile, Py_ssize_t n, Py_ssize_t width, double* out,
                       double* squares) noexcept nogil
cdef void orthogonalise_by_lane(Tile* tile, Py_ssize_t n, Py_ssize_t width, double* out,
                                double* squares) noexcept nogil
cdef double inner_product(const double* a, const double* b, Py_ssize_t count) noexcept nogil
