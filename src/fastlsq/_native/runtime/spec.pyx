"""A call's options, checked once. Compiled, because a small solve takes under a microsecond."""

cimport cython
from libc.math cimport INFINITY

from fastlsq._native.runtime.pool cimport MAX_WORKERS

from functools import partial
from numbers import Integral, Real

cdef tuple COVARIANCES = (None, "classical", "hc0", "hc1", "hc2", "hc3", "cluster")  # as the enum


@cython.final
cdef class Spec:
    """Made by `specify`. It notes which of weights, sigma and clusters were given, not the data."""

    @property
    def cov(self):
        return COVARIANCES[self.covariance]

    @property
    def missing(self):
        return "drop" if self.options & DROP else "raise"

    @property
    def has_sigma(self):
        return self.options & SIGMA != 0

    @property
    def is_weighted(self):
        """Whether the rows' variances differ."""
        return self.options & (WEIGHTS | SIGMA) != 0

    @property
    def is_robust(self):
        """Whether the covariance needs a second pass over the rows."""
        return self.covariance > CLASSICAL

    def _arguments(self):
        return {
            "intercept": self.intercept, "degree": self.degree, "ridge": self.ridge,
            "cov": self.cov, "missing": self.missing, "workers": self.workers,
            "method": self.method, "rcond": self.rcond,
            "weights": self.options & WEIGHTS or None, "sigma": self.options & SIGMA or None,
            "clusters": self.options & CLUSTERS or None,
        }

    def replace(self, **changes):
        if changes.get("cov", "cluster") != "cluster":
            changes["clusters"] = None
        return specify(**(self._arguments() | changes))

    def __reduce__(self):
        return partial(specify, **self._arguments()), ()


cdef double _real(object value, str name) except? -1:
    if type(value) is float or isinstance(value, Real):
        return value
    raise TypeError(f"{name} must be a real number; got {type(value).__name__}")


cdef bint _drops(object missing) except -1:
    if isinstance(missing, str):
        if <str>missing == "raise":
            return False
        if <str>missing == "drop":
            return True
    raise ValueError(f"missing must be 'raise' or 'drop'; got {missing!r}")


cdef Covariance _covariance(object cov) except *:
    if cov is None:
        return NO_COVARIANCE
    if cov is COVARIANCES[1]:
        return CLASSICAL
    if not isinstance(cov, str) or cov.lower() not in COVARIANCES:
        raise ValueError(f"cov must be one of {COVARIANCES}; got {cov!r}")
    return <Covariance><int>COVARIANCES.index(cov.lower())


cdef int parse_workers(object workers) except -1:
    """0 for the default."""
    if workers is None:
        return 0
    if type(workers) is not int and (not isinstance(workers, Integral) or type(workers) is bool):
        raise TypeError(f"workers must be an integer or None; got {type(workers).__name__}")
    if workers < 1:
        raise ValueError(f"workers must be at least 1; got {workers}")
    return min(workers, MAX_WORKERS)


def specify(*, ridge=0.0, missing="raise", workers=None, weights=None, method="auto", rcond=None,
            intercept=False, cov=None, sigma=None, clusters=None, degree=None):
    """Check the options. The methods depend on the matrix, so its route checks `method`."""
    cdef Spec spec = Spec.__new__(Spec)
    if intercept is not True and intercept is not False and intercept not in (False, True):
        raise TypeError(f"intercept must be True or False; got {intercept!r}")
    spec.intercept, spec.degree, spec.method = intercept, degree, method
    spec.covariance, spec.ridge = _covariance(cov), _real(ridge, "ridge")
    if not 0 <= spec.ridge < INFINITY:
        raise ValueError(f"ridge must be finite and not negative; got {ridge}")
    if rcond is not None:
        spec.rcond = _real(rcond, "rcond")
        if not -INFINITY < spec.rcond < INFINITY:
            raise ValueError(f"rcond must be finite; got {rcond}")
    if workers is not None:
        spec.workers = parse_workers(workers)
    if (clusters is None) == (spec.covariance == CLUSTER):
        raise ValueError("cov='cluster' and clusters must be given together")
    if sigma is not None and weights is not None:
        raise ValueError("give either weights or sigma, not both")
    spec.options = (
        INTERCEPT * spec.intercept | POLYNOMIAL * (degree is not None) | RIDGE * (spec.ridge > 0)
        | COVARIANCE * (cov is not None) | DROP * _drops(missing) | WORKERS * (workers is not None)
        | METHOD * (not isinstance(method, str) or <str>method != "auto")
        | RCOND * (rcond is not None) | WEIGHTS * (weights is not None)
        | SIGMA * (sigma is not None) | CLUSTERS * (clusters is not None))
    return spec
