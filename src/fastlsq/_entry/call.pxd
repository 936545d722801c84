cimport numpy as cnp

from fastlsq._core.pool cimport Job
from fastlsq._core.solver cimport Options
from fastlsq._core.status cimport Method, Status
from fastlsq._kernels.table cimport Block, Table

cdef extern from *:
    enum:
        STACK_BYTES "24576"  # of workspace on the C stack, which spares small calls the heap

cdef int check(Status status, Method method) except -1
cdef str method_name(Method method)
cdef Options parse_options(object method, object rcond) except *
cdef Options without_sketch(Options options, str what) except *
cdef double parse_ridge(object ridge) except -1
cdef bint parse_missing(object missing) except -1
cdef Job start_job(void* buffer, Py_ssize_t size, object workers, double work) except *
cdef double table_work(const Table* table) noexcept
cdef void hire(Job* job, object workers, double work) except *
cdef void end_job(Job* job) noexcept
cdef bint is_readable(object array, int most_axes, bint complex_ok) noexcept
cdef bint is_ready(object X, int x_axes, object y, int y_axes, object weights,
                   bint complex_ok) noexcept
cdef bint is_plain_regression(object X, int x_axes, object y, object weights,
                              object missing) except -1
cdef Block array_block(cnp.ndarray array, int row_axis) noexcept
cdef int point_table(Table* table, object predictors, object targets, object weights,
                     Job* job) except -1
cdef cnp.ndarray new_array(int axes, Py_ssize_t first, Py_ssize_t second)
cdef object frozen(cnp.ndarray array)


cdef inline bint is_complex(object side) noexcept:
    return cnp.PyArray_CheckExact(side) and cnp.PyArray_ISCOMPLEX(side)


cdef inline bint is_single(object array) noexcept:
    cdef int number = cnp.PyArray_TYPE(array)
    return number == cnp.NPY_FLOAT32 or number == cnp.NPY_COMPLEX64


cdef inline double* doubles(object array) noexcept:
    """The data of a contiguous array, and NULL for None."""
    return NULL if array is None else <double*>cnp.PyArray_DATA(array)


cdef inline Py_ssize_t* indices(object array) noexcept:
    return NULL if array is None else <Py_ssize_t*>cnp.PyArray_DATA(array)
