from fastlsq._native.runtime.arena cimport Arena
from fastlsq._native.runtime.status cimport Status

cdef struct Matrix:
    # A column-major view.
    double* data
    Py_ssize_t rows
    Py_ssize_t columns
    Py_ssize_t ld

cdef bint fits(Py_ssize_t size) noexcept nogil
cdef void multiply(double alpha, Matrix a, char op_a, Matrix b, char op_b, double beta,
                   Matrix c) noexcept nogil
cdef void gram_of_rows(Matrix a, Matrix c) noexcept nogil
cdef void solve_upper(char op, Matrix triangle, Matrix b) noexcept nogil
cdef bint cholesky_upper(Matrix a) noexcept nogil
cdef Status semidefinite_root(Matrix a, Matrix root, Arena* arena) noexcept nogil
cdef void invert_upper(Matrix a) noexcept nogil
cdef void eliminate_first_column(Matrix a, double* work) noexcept nogil
cdef Py_ssize_t stacked_qr_work(Py_ssize_t width) noexcept nogil
cdef void stacked_qr(Matrix trapezoid, Matrix below, double* work) noexcept nogil
cdef Status pivoted_qr(Matrix a, Matrix b, Py_ssize_t* order, Arena* arena) noexcept nogil
cdef Status qr_solve(Matrix a, Matrix b, Arena* arena) noexcept nogil
cdef Status svd(Matrix a, double* values, Matrix u, Matrix vt, Arena* arena) noexcept nogil
cdef Status complex_singular_values(Matrix a, double* values, Arena* arena) noexcept nogil


cdef inline Matrix view(const double* data, Py_ssize_t rows, Py_ssize_t columns,
                        Py_ssize_t ld) noexcept nogil:
    cdef Matrix matrix
    matrix.data = <double*>data
    matrix.rows = rows
    matrix.columns = columns
    matrix.ld = max(ld, 1)
    return matrix


cdef inline double* at(Matrix a, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return a.data + column * a.ld + row


cdef inline Matrix part(Matrix a, Py_ssize_t row, Py_ssize_t column, Py_ssize_t rows,
                        Py_ssize_t columns) noexcept nogil:
    return view(at(a, row, column), rows, columns, a.ld)


cdef inline void copy(Matrix source, Matrix target) noexcept nogil:
    cdef Py_ssize_t i, j
    for j in range(source.columns):
        for i in range(source.rows):
            at(target, i, j)[0] = at(source, i, j)[0]


cdef inline bint all_finite(Matrix a) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef bint finite = True
    for j in range(a.columns):
        for i in range(a.rows):
            finite &= at(a, i, j)[0] * 0 == 0
    return finite
