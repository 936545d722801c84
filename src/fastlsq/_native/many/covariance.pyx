"""From the sums that a fit keeps to its covariance, whichever route made it.

Every covariance is c P M P', taken from the working basis to the caller's coefficients. P is the
root of the inverse Gram matrix. M is from `sandwich.pyx`, or is the identity. This module owns the
correction c, and the degrees of freedom of the tests.
"""

cimport numpy as cnp
from libc.math cimport NAN, fabs, frexp, isnan, ldexp, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t

from fastlsq._native.dense.kernels.coefficients cimport (
    MAX_TERMS, Frame, scaled_by, write_coefficients,
)
from fastlsq._native.many.sandwich cimport residual_factor
from fastlsq._native.runtime.call cimport (
    STACK_BYTES, check, doubles, end_job, frozen, new_array, start_job,
)
from fastlsq._native.runtime.lapack cimport Matrix, all_finite, multiply, semidefinite_root, view
from fastlsq._native.runtime.pool cimport Job
from fastlsq._native.runtime.spec cimport CLASSICAL, CLUSTER, HC1, Spec
from fastlsq._native.runtime.status cimport AUTO

cnp.import_array()

cdef struct Sums:
    # Of all fits. Fit f has the design f // targets.
    Py_ssize_t designs
    Py_ssize_t targets
    const double* rss
    const int64_t* rank
    const int64_t* kept
    const double* mass  # these are NULL where `Estimates` has None
    const double* effective_rows
    const double* clusters

cdef struct Scaling:
    double residual_freedom  # NaN if there is none, or under ridge
    double variance  # of an error of weight 1, in working units
    double correction
    double freedom  # of t, and of F's denominator

cdef struct Mapping:
    # One design's working basis.
    Frame frame
    Py_ssize_t predictors
    int range_exponent  # a polynomial is expanded in x over about its range, which cannot overflow
    const int32_t* exponents  # NULL if nothing was scaled
    double[2 * MAX_TERMS] nodes


cdef inline const void* _data(object array) noexcept:
    return NULL if array is None else cnp.PyArray_DATA(array)


cdef Sums _sums(object estimates) except *:
    cdef Sums sums
    sums.designs = cnp.PyArray_SIZE(estimates.rank)
    sums.targets = cnp.PyArray_SIZE(estimates.rss) // max(sums.designs, 1)
    sums.rss, sums.clusters = doubles(estimates.rss), doubles(estimates.clusters)
    sums.rank = <const int64_t*>_data(estimates.rank)
    sums.kept = <const int64_t*>_data(estimates.nobs)
    sums.mass, sums.effective_rows = doubles(estimates.mass), doubles(estimates.effective_rows)
    return sums


cdef inline Scaling _scaling(const Sums* sums, Py_ssize_t fit, Spec spec) noexcept:
    cdef Py_ssize_t design = fit // sums.targets
    cdef double rows = sums.kept[design], share = 1
    cdef Scaling out
    if sums.mass != NULL:
        rows = sums.effective_rows[design]
        share = rows / sums.mass[design]
    cdef double dof = rows - sums.rank[design]
    out.freedom = out.residual_freedom = dof = dof if dof > 0 and spec.ridge == 0 else NAN
    out.variance = sums.rss[fit] * share / dof
    out.correction = 1
    if spec.covariance == CLASSICAL:
        out.correction = out.variance
    elif spec.covariance == HC1:
        out.correction = rows / dof
    elif spec.covariance == CLUSTER and sums.clusters != NULL:
        out.freedom = sums.clusters[design] - 1 if sums.clusters[design] > 1 and dof > 0 else NAN
        out.correction = (1 + 1 / out.freedom) * (rows - 1) / dof
    if isnan(out.variance):
        out.correction = NAN
    return out


cdef cnp.ndarray _per_fit(object estimates, int axes, Py_ssize_t first, Py_ssize_t second):
    """A new array with the fits' axes, and then the last `axes` of these two sizes."""
    cdef cnp.ndarray rss = estimates.rss
    cdef cnp.npy_intp[40] dims
    cdef int i, count = cnp.PyArray_NDIM(rss)
    for i in range(count):
        dims[i] = cnp.PyArray_DIM(rss, i)
    dims[count] = first
    dims[count + axes - 1] = second
    return cnp.PyArray_EMPTY(count + axes, dims, cnp.NPY_FLOAT64, 0)


def scalings(estimates, Spec spec not None):
    """The fields of each fit's `Scaling`, on a last axis."""
    cdef Sums sums = _sums(estimates)
    result = _per_fit(estimates, 1, 0, sizeof(Scaling) // sizeof(double))
    cdef Py_ssize_t fit
    for fit in range(sums.designs * sums.targets):
        (<Scaling*>doubles(result))[fit] = _scaling(&sums, fit, spec)
    return frozen(result)


def residual_factors(const double[::1] leverages, Spec spec not None):
    """What each row's residual is multiplied by in its score."""
    result = new_array(1, leverages.shape[0], 0)
    cdef Py_ssize_t row
    for row in range(leverages.shape[0]):
        doubles(result)[row] = residual_factor(spec.covariance, leverages[row])
    return result


def sandwich_root(estimates):
    """For each fit, rows whose outer products sum to P M P'."""
    cdef char[STACK_BYTES] buffer
    cdef cnp.ndarray root = estimates.root, meat = estimates.meat
    cdef Sums sums = _sums(estimates)
    cdef Py_ssize_t fit, i, rank = cnp.PyArray_DIM(root, cnp.PyArray_NDIM(root) - 2)
    cdef Py_ssize_t n = cnp.PyArray_DIM(root, cnp.PyArray_NDIM(root) - 1)
    result, memory = _per_fit(estimates, 2, rank, n), new_array(2, rank, rank)
    cdef Matrix middle, out, half = view(doubles(memory), rank, rank, rank)
    if rank * n == 0:
        return result
    cdef Job job = start_job(buffer, STACK_BYTES, 1, 0)
    try:
        for fit in range(sums.designs * sums.targets):
            middle = view(doubles(meat) + fit * rank * rank, rank, rank, rank)
            out = view(doubles(result) + fit * rank * n, n, rank, n)
            if all_finite(middle):
                check(semidefinite_root(middle, half, &job.arena), AUTO)
                multiply(1, view(doubles(root) + fit // sums.targets * rank * n, n, rank, n), b"N",
                         half, b"N", 0, out)
            else:
                for i in range(rank * n):
                    out.data[i] = NAN
    finally:
        end_job(&job)
    return result


cdef class _Bases:
    """The working bases of all designs."""

    cdef Mapping mapping
    cdef Py_ssize_t stored
    cdef const double* shift
    cdef const double* origin
    cdef const double* stretch
    cdef const double* nodes
    cdef const int32_t* exponents
    cdef object shifts  # room for one design's

    cdef int open(self, estimates, Spec spec, Py_ssize_t targets) except -1:
        cdef cnp.ndarray shift = estimates.shift, inner = estimates.inner
        cdef Frame* frame = &self.mapping.frame
        frame.n = cnp.PyArray_DIM(inner, cnp.PyArray_NDIM(inner) - 1)
        frame.intercept, frame.polynomial = spec.intercept, spec.degree is not None
        self.mapping.predictors = cnp.PyArray_DIM(shift, cnp.PyArray_NDIM(shift) - 1)
        self.stored = self.mapping.predictors + targets
        self.shift, self.origin = doubles(shift), doubles(estimates.origin)
        self.stretch, self.nodes = doubles(estimates.stretch), doubles(estimates.nodes)
        self.exponents = <const int32_t*>_data(estimates.exponents)
        if frame.polynomial or self.origin != NULL:
            self.shifts = new_array(1, self.mapping.predictors, 0)
        return 0

    cdef const Mapping* of(self, Py_ssize_t design) noexcept:
        cdef Mapping* mapping = &self.mapping
        cdef Frame* frame = &mapping.frame
        cdef Py_ssize_t j, n = frame.n, p = mapping.predictors
        cdef double* shift = doubles(self.shifts)
        cdef double origin = 0
        mapping.exponents, mapping.range_exponent = NULL, 0
        frame.shift, frame.nodes = self.shift + design * p, NULL
        if self.exponents != NULL:
            mapping.exponents = self.exponents + design * (self.stored + 1)
        if frame.polynomial:
            frame.stretch = frexp(self.stretch[design], &mapping.range_exponent)
        if shift == NULL:
            return mapping
        for j in range(p):
            if self.origin != NULL:
                origin = ldexp(self.origin[design * p + j], _exponent(mapping, j))
            shift[j] = ldexp(frame.shift[j] + origin, mapping.range_exponent)
        frame.shift = shift
        if self.nodes != NULL and self.nodes[(2 * design + 1) * n] != 0:
            for j in range(n):
                mapping.nodes[j] = ldexp(self.nodes[2 * design * n + j] + origin,
                                         mapping.range_exponent)
                mapping.nodes[n + j] = ldexp(self.nodes[(2 * design + 1) * n + j],
                                             -mapping.range_exponent)
            frame.nodes = mapping.nodes
        return mapping


cdef inline int _exponent(const Mapping* mapping, Py_ssize_t stored) noexcept:
    return 0 if mapping.exponents == NULL else mapping.exponents[stored]


cdef inline void _map_row(const Mapping* mapping, const double* row, double* out) noexcept:
    cdef Py_ssize_t j, predictor
    cdef int power
    write_coefficients(&mapping.frame, row, NULL, 0, out, 1)
    if mapping.range_exponent or mapping.exponents != NULL:
        for j in range(mapping.frame.n):
            predictor = scaled_by(&mapping.frame, j, &power)
            out[j] = ldexp(out[j],
                           j * mapping.range_exponent + power * _exponent(mapping, predictor))


def coefficients(estimates, Spec spec not None):
    """`coef`, from the fit in its working basis."""
    cdef Sums sums = _sums(estimates)
    cdef _Bases bases = _Bases.__new__(_Bases)
    bases.open(estimates, spec, sums.targets)
    cdef Py_ssize_t fit, n = bases.mapping.frame.n
    cdef const double* inner = doubles(estimates.inner)
    result = _per_fit(estimates, 1, 0, n)
    for fit in range(sums.designs * sums.targets):
        _map_row(bases.of(fit // sums.targets), inner + fit * n, doubles(result) + fit * n)
    return frozen(result)


cdef inline double _length(const double* column, Py_ssize_t count, Py_ssize_t stride) noexcept:
    cdef Py_ssize_t i
    cdef double size = 1e-300, square = 0
    for i in range(count):
        size = max(size, fabs(column[i * stride]))
    cdef double inverse = 1 / size
    for i in range(count):
        square += (column[i * stride] * inverse) * (column[i * stride] * inverse)
    return size * sqrt(square)


def in_coefficients(estimates, Spec spec not None, cnp.ndarray root, *, bint whole):
    """The standard errors; or if `whole`, rows whose outer products sum to the covariance.

    `root` is that of P M P': one for each design, or one for each fit.
    """
    cdef Sums sums = _sums(estimates)
    cdef _Bases bases = _Bases.__new__(_Bases)
    bases.open(estimates, spec, sums.targets)
    cdef const Mapping* mapping = NULL
    cdef Py_ssize_t rows = cnp.PyArray_DIM(root, cnp.PyArray_NDIM(root) - 2)
    cdef Py_ssize_t design, fit, i, j, n = bases.mapping.frame.n, size = rows * n if whole else n
    cdef bint shared = cnp.PyArray_NDIM(root) - 2 < cnp.PyArray_NDIM(estimates.rss)
    cdef const uint8_t* unidentified = <const uint8_t*>_data(estimates.unidentified)
    result, memory = _per_fit(estimates, 1 + whole, rows, n), new_array(1, (rows + 1) * n, 0)
    cdef double* out = doubles(result)
    cdef double* mapped = doubles(memory)
    cdef double* lengths = mapped + rows * n
    cdef double factor
    for fit in range(sums.designs * sums.targets):
        design = fit // sums.targets
        if not shared or fit == design * sums.targets:
            mapping = bases.of(design)
            for i in range(rows):
                _map_row(mapping, doubles(root) + ((design if shared else fit) * rows + i) * n,
                         mapped + i * n)
            for j in range(n):
                if unidentified != NULL and unidentified[design * n + j]:
                    for i in range(rows):
                        mapped[i * n + j] = NAN
                lengths[j] = _length(mapped + j, rows, n)
        factor = sqrt(_scaling(&sums, fit, spec).correction)
        if mapping.exponents != NULL:
            factor = ldexp(factor, -mapping.exponents[mapping.predictors + fit % sums.targets])
        for j in range(size):
            out[fit * size + j] = (mapped[j] if whole else lengths[j]) * factor
    return frozen(result)
