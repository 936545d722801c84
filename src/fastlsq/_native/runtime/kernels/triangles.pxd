cdef enum:
    SUBSTITUTION_ORDER = 320  # the most rows for `substitute_columns`: they go on the stack

cdef void substitute_columns(const double* triangle, Py_ssize_t n, Py_ssize_t ld,
                             const double* inverse_pivot, bint transposed, double* x,
                             Py_ssize_t count, Py_ssize_t x_ld) noexcept nogil
cdef void reflect_with_pivots(double* a, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t ld,
                              double* b, Py_ssize_t count, Py_ssize_t b_ld, Py_ssize_t* order,
                              double* squares) noexcept nogil
