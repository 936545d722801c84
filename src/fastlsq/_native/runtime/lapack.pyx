"""The one door to SciPy's BLAS and LAPACK: arguments by value, workspace from the arena.

Callers check each size with `fits` first, and pass finite numbers only: LAPACK may hang on an
infinity and print on a NaN.
"""

from blas_int cimport blas_int
from libc.math cimport M_SQRT1_2, sqrt
from libc.string cimport memset
from scipy.linalg.cython_blas cimport dgemm, dsyrk, dtrsm
from scipy.linalg.cython_lapack cimport (
    dgels, dgeqp3, dgesdd, dlarf, dlarfg, dormqr, dpotrf, dpstrf, dtpmqrt, dtpqrt, dtrtri, zgesvd,
)

from fastlsq._native.runtime.arena cimport rewind, take
from fastlsq._native.runtime.kernels.small cimport back_substitute, forward_substitute
from fastlsq._native.runtime.kernels.triangles cimport (
    SUBSTITUTION_ORDER, reflect_with_pivots, substitute_columns,
)
from fastlsq._native.runtime.status cimport DEFICIENT, NO_CONVERGENCE, NO_MEMORY, OK, TOO_LARGE

cdef struct Shape:
    blas_int rows
    blas_int columns
    blas_int ld

cdef extern from *:
    """
    #ifndef OWN_SOLVE_WORK
    #define OWN_SOLVE_WORK (1 << 27)
    #endif
    #ifndef OWN_PIVOTING_DOUBLES
    #define OWN_PIVOTING_DOUBLES (1 << 19)
    #endif
    """
    # At about these sizes OpenBLAS on two threads draws level with our own kernels on one.
    # `make compare-lapack` measures it.
    const Py_ssize_t OWN_SOLVE_WORK  # n² k
    const Py_ssize_t OWN_PIVOTING_DOUBLES

cdef enum:
    PANEL = 32  # LAPACK's own block size for QR
    TINY_PRODUCT = 512  # multiply-adds; concurrent calls this small would queue on BLAS's lock
    FEW_COLUMNS = 2  # too few to fill vector lanes


cdef bint fits(Py_ssize_t size) noexcept nogil:
    return <blas_int>size == size


cdef inline Shape _shape(Matrix a) noexcept nogil:
    cdef Shape shape
    shape.rows = <blas_int>a.rows
    shape.columns = <blas_int>a.columns
    shape.ld = <blas_int>a.ld
    return shape


cdef void multiply(double alpha, Matrix a, char op_a, Matrix b, char op_b, double beta,
                   Matrix c) noexcept nogil:
    """c = alpha op(a) op(b) + beta c, where op is b'N' or b'T'."""
    cdef Shape sa = _shape(a), sb = _shape(b), sc = _shape(c)
    cdef Py_ssize_t i, j, k, depth = a.columns if op_a == b"N" else a.rows
    cdef double value
    if <double>c.rows * c.columns * depth <= TINY_PRODUCT:
        for j in range(c.columns):
            for i in range(c.rows):
                value = 0
                for k in range(depth):
                    value += ((at(a, i, k) if op_a == b"N" else at(a, k, i))[0]
                              * (at(b, k, j) if op_b == b"N" else at(b, j, k))[0])
                at(c, i, j)[0] = alpha * value + (beta * at(c, i, j)[0] if beta != 0 else 0)
        return
    dgemm(&op_a, &op_b, &sc.rows, &sc.columns, &sa.columns if op_a == b"N" else &sa.rows, &alpha,
          a.data, &sa.ld, b.data, &sb.ld, &beta, c.data, &sc.ld)


cdef void gram_of_rows(Matrix a, Matrix c) noexcept nogil:
    """The upper triangle of c = a a'."""
    cdef Shape sa = _shape(a), sc = _shape(c)
    cdef double one = 1, zero = 0
    if <double>c.rows * c.rows * a.columns <= TINY_PRODUCT:
        multiply(1, a, b"N", a, b"T", 0, c)
        return
    dsyrk("U", "N", &sa.rows, &sa.columns, &one, a.data, &sa.ld, &zero, c.data, &sc.ld)


cdef void solve_upper(char op, Matrix triangle, Matrix b) noexcept nogil:
    """b = inverse(op(triangle)) b."""
    cdef Shape st = _shape(triangle), sb = _shape(b)
    cdef double one = 1
    cdef double[SUBSTITUTION_ORDER] inverse_pivot
    cdef Py_ssize_t j, n = triangle.rows
    if n > SUBSTITUTION_ORDER or <double>n * n * b.columns > OWN_SOLVE_WORK:
        dtrsm("L", "U", &op, "N", &sb.rows, &sb.columns, &one, triangle.data, &st.ld, b.data,
              &sb.ld)
        return
    for j in range(n):
        inverse_pivot[j] = 1 / at(triangle, j, j)[0]
    if b.columns > FEW_COLUMNS and n > 0:
        substitute_columns(triangle.data, n, triangle.ld, inverse_pivot, op == b"T", b.data,
                           b.columns, b.ld)
        return
    for j in range(b.columns):
        if op == b"T":
            forward_substitute(triangle.data, n, triangle.ld, inverse_pivot, at(b, 0, j))
        else:
            back_substitute(triangle.data, n, triangle.ld, inverse_pivot, at(b, 0, j))


cdef bint cholesky_upper(Matrix a) noexcept nogil:
    cdef Shape sa = _shape(a)
    cdef blas_int info = 0
    dpotrf("U", &sa.rows, a.data, &sa.ld, &info)
    return info == 0


cdef Status semidefinite_root(Matrix a, Matrix root, Arena* arena) noexcept nogil:
    """root root' = a, by pivoted Cholesky, which stops where only rounding is left of a."""
    cdef Arena mark = arena[0]
    cdef Py_ssize_t i, j, n = a.rows
    cdef Matrix scaled = view(take(arena, n * n), n, n, n)
    cdef double* lengths = take(arena, 3 * n)
    cdef blas_int* pivots = <blas_int*>take(arena, n)
    cdef Shape shape = _shape(scaled)
    cdef blas_int info = 0, rank = 0
    cdef double tolerance = -1  # n eps
    if arena.failed:
        return NO_MEMORY
    for j in range(n):
        lengths[j] = sqrt(at(a, j, j)[0]) if at(a, j, j)[0] > 0 else 1
        for i in range(j + 1):
            at(scaled, j, i)[0] = at(a, i, j)[0] / lengths[i] / lengths[j]
    dpstrf("L", &shape.rows, scaled.data, &shape.ld, pivots, &rank, &tolerance, lengths + n, &info)
    for j in range(n):
        for i in range(n):
            at(root, pivots[i] - 1, j)[0] = (at(scaled, i, j)[0] * lengths[pivots[i] - 1]
                                             if j <= i and j < rank else 0)
    rewind(arena, mark)
    return OK


cdef void invert_upper(Matrix a) noexcept nogil:
    """The diagonal must hold no zero."""
    cdef Shape sa = _shape(a)
    cdef blas_int info = 0
    dtrtri("U", "N", &sa.rows, a.data, &sa.ld, &info)


cdef void eliminate_first_column(Matrix a, double* work) noexcept nogil:
    """One Householder step, which leaves zeros below a[0, 0]."""
    cdef Shape sa = _shape(a)
    cdef blas_int step = 1, others = sa.columns - 1
    cdef double tau = 0, pivot = a.data[0]
    dlarfg(&sa.rows, &pivot, a.data + 1, &step, &tau)
    a.data[0] = 1
    dlarf("L", &sa.rows, &others, a.data, &step, &tau, at(a, 0, 1), &sa.ld, work)
    a.data[0] = pivot
    memset(a.data + 1, 0, (a.rows - 1) * sizeof(double))


cdef Py_ssize_t stacked_qr_work(Py_ssize_t width) noexcept nogil:
    return 2 * PANEL * width


cdef void stacked_qr(Matrix trapezoid, Matrix below, double* work) noexcept nogil:
    """QR of an upper trapezoid stacked on more rows, whose last columns keep the remainder."""
    cdef Shape st = _shape(trapezoid), sb = _shape(below)
    cdef blas_int info = 0, zero = 0, panel = min(PANEL, st.rows), extra = st.columns - st.rows
    cdef double* reflectors = work + PANEL * trapezoid.columns
    dtpqrt(&sb.rows, &st.rows, &zero, &panel, trapezoid.data, &st.ld, below.data, &sb.ld,
           reflectors, &panel, work, &info)
    dtpmqrt("L", "T", &sb.rows, &extra, &st.rows, &zero, &panel, below.data, &sb.ld, reflectors,
            &panel, at(trapezoid, 0, st.rows), &st.ld, at(below, 0, st.rows), &sb.ld, work, &info)


cdef Status pivoted_qr(Matrix a, Matrix b, Py_ssize_t* order, Arena* arena) noexcept nogil:
    """a[:, order] = Q R for a with no more rows than columns. a becomes R, and b becomes Q'b."""
    cdef Arena mark = arena[0]
    cdef Shape sa = _shape(a), sb = _shape(b)
    cdef Py_ssize_t j, size = (PANEL + 2) * (max(a.columns, b.columns) + 1)
    cdef blas_int info = 0, work_size = <blas_int>size
    if not fits(size):
        return TOO_LARGE
    cdef bint own = a.rows * (a.columns + b.columns) <= OWN_PIVOTING_DOUBLES
    cdef double* work = take(arena, a.columns if own else size)
    cdef double* tau = take(arena, a.rows)
    cdef blas_int* pivots = <blas_int*>take(arena, a.columns)
    if arena.failed:
        return NO_MEMORY
    if own:
        reflect_with_pivots(a.data, a.rows, a.columns, a.ld, b.data, b.columns, b.ld, order, work)
    else:
        for j in range(a.columns):
            pivots[j] = 0
        dgeqp3(&sa.rows, &sa.columns, a.data, &sa.ld, pivots, tau, work, &work_size, &info)
        dormqr("L", "T", &sb.rows, &sb.columns, &sa.rows, a.data, &sa.ld, tau, b.data, &sb.ld,
               work, &work_size, &info)
        for j in range(a.columns):
            order[j] = pivots[j] - 1
    rewind(arena, mark)
    return OK


cdef Status qr_solve(Matrix a, Matrix b, Arena* arena) noexcept nogil:
    """Least squares for a small tall a. The solution replaces the top of b."""
    cdef Shape sa = _shape(a), sb = _shape(b)
    cdef blas_int info = 0, work_size = PANEL * (sa.columns + sb.columns + 1)
    cdef double* work = take(arena, work_size)
    if arena.failed:
        return NO_MEMORY
    dgels("N", &sa.rows, &sa.columns, &sb.columns, a.data, &sa.ld, b.data, &sb.ld, work,
          &work_size, &info)
    return OK if info == 0 else DEFICIENT


cdef Status svd(Matrix a, double* values, Matrix u, Matrix vt, Arena* arena) noexcept nogil:
    """The thin SVD, which destroys a. Only the values if u.data is NULL."""
    cdef Arena mark = arena[0]
    cdef Shape sa = _shape(a), su = _shape(u), sv = _shape(vt)
    cdef char job = b"N" if u.data == NULL else b"S"
    cdef Py_ssize_t short_side = min(a.rows, a.columns)
    cdef blas_int info = 0, work_size = -1
    cdef double wanted = 0
    if not fits(5 * short_side * (short_side + 64) + a.rows + a.columns):
        return TOO_LARGE
    cdef blas_int* integers = <blas_int*>take(arena, 8 * short_side)
    dgesdd(&job, &sa.rows, &sa.columns, a.data, &sa.ld, values, u.data, &su.ld, vt.data, &sv.ld,
           &wanted, &work_size, integers, &info)
    work_size = <blas_int>wanted
    cdef double* work = take(arena, work_size)
    if arena.failed:
        return NO_MEMORY
    dgesdd(&job, &sa.rows, &sa.columns, a.data, &sa.ld, values, u.data, &su.ld, vt.data, &sv.ld,
           work, &work_size, integers, &info)
    rewind(arena, mark)
    return OK if info == 0 else NO_CONVERGENCE


cdef Status complex_singular_values(Matrix a, double* values, Arena* arena) noexcept nogil:
    """Those of a complex matrix, from the 2n x 2n triangle [R1 R2] of its real form.

    (R1 + i R2) / sqrt(2) has the same ones, but only once each, which halves the work.
    """
    cdef Arena mark = arena[0]
    cdef Py_ssize_t i, j, n = a.rows // 2
    cdef Shape shape = _shape(part(a, 0, 0, a.rows, n))
    cdef blas_int info = 0, one = 1, work_size = 4 * PANEL * shape.rows
    cdef double* folded = take(arena, 4 * n * n)
    cdef double complex* work = <double complex*>take(arena, 2 * work_size)
    cdef double* real_work = take(arena, 5 * n)
    if arena.failed:
        return NO_MEMORY
    for j in range(n):
        for i in range(2 * n):
            folded[4 * n * j + 2 * i] = at(a, i, j)[0] * M_SQRT1_2
            folded[4 * n * j + 2 * i + 1] = at(a, i, n + j)[0] * M_SQRT1_2
    zgesvd("N", "N", &shape.rows, &shape.columns, <double complex*>folded, &shape.rows, values,
           NULL, &one, NULL, &one, work, &work_size, real_work, &info)
    rewind(arena, mark)
    return OK if info == 0 else NO_CONVERGENCE
