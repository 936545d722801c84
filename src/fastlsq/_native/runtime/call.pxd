cimport numpy as cnp

from fastlsq._native.runtime.kernels.table cimport Block, Table
from fastlsq._native.runtime.pool cimport Job
from fastlsq._native.runtime.spec cimport Spec
from fastlsq._native.runtime.status cimport Method, Status

cdef extern from *:
    enum:
        STACK_BYTES "24576"  # of workspace on the C stack, which spares small calls the heap

cdef int check(Status status, Method method) except -1
cdef str method_name(Method method)
cdef Method dense_method(Spec spec) except *
cdef Job start_job(void* buffer, Py_ssize_t size, object workers, double work) except *
cdef double table_work(const Table* table) noexcept
cdef void hire(Job* job, object workers, double work) except *
cdef void end_job(Job* job) noexcept
cdef bint is_readable(object array) noexcept
cdef Block array_block(cnp.ndarray array, int row_axis) noexcept
cdef int point_table(Table* table, object predictors, object targets, object weights, Spec spec,
                     Job* job) except -1
cdef cnp.ndarray new_array(int axes, Py_ssize_t first, Py_ssize_t second)
cdef object frozen(cnp.ndarray array)


cdef inline bint is_complex(object side) noexcept:
    return cnp.PyArray_CheckExact(side) and cnp.PyArray_ISCOMPLEX(side)


cdef inline bint is_vector(object side) noexcept:
    return cnp.PyArray_CheckExact(side) and cnp.PyArray_NDIM(side) == 1


cdef inline bint is_single(object side) noexcept:
    """Whether an array, or each of a list, has single precision."""
    if not cnp.PyArray_CheckExact(side):
        for array in side:
            if not is_single(array):
                return False
        return True
    cdef int number = cnp.PyArray_TYPE(side)
    return number == cnp.NPY_FLOAT32 or number == cnp.NPY_COMPLEX64


cdef inline double* doubles(object array) noexcept:
    """The data of a contiguous array, and NULL for None."""
    return NULL if array is None else <double*>cnp.PyArray_DATA(array)


cdef inline Py_ssize_t* indices(object array) noexcept:
    return NULL if array is None else <Py_ssize_t*>cnp.PyArray_DATA(array)
