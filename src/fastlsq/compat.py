"""Drop-in replacements for `numpy.linalg.lstsq`, `numpy.polyfit` and statsmodels' `lowess`.

Arguments, returns, warnings and exception types are the originals'. The manual's page on moving
from NumPy or statsmodels lists where the answers differ on purpose.
"""

import math
import warnings
from typing import Any, Literal, overload

import numpy as np
from numpy.linalg import LinAlgError

from fastlsq._data.faults import explain_bad_value
from fastlsq._data.frames import native_kind
from fastlsq._data.intake import Data, take
from fastlsq._data.options import whole_number
from fastlsq._linalg.complex import readable
from fastlsq._linalg.triangle import Triangle
from fastlsq._local.series import Placed
from fastlsq._local.smoother import Rule, Smoother, SortedRows
from fastlsq._native.dense import dense_bindings as dense
from fastlsq._native.local.local_bindings import Curve, knots
from fastlsq._native.many.covariance import in_coefficients
from fastlsq._native.many.estimates import Estimates
from fastlsq._native.many.many_bindings import regress_one
from fastlsq._native.runtime.arrays import Array
from fastlsq._native.runtime.call import readable as is_readable
from fastlsq._native.runtime.errors import BadValueError
from fastlsq._native.runtime.gate import admits_solve
from fastlsq._native.runtime.spec import Spec, specify
from fastlsq._regression.polynomial import MAX_DEGREE

__all__ = ["lowess", "lstsq", "polyfit"]


_EPSILON = float(np.finfo(float).eps)
# Powers hold a fit while their rounding is within this share of its residuals, or of y.
_HELD_RESIDUALS = 1e-2
_HELD_VALUES = 1e-12


def _take(source: Any, name: str) -> Data:
    """The originals take rows and columns by position, whatever their labels."""
    if native_kind(source) == ("pandas", "DataFrame") and not source.columns.is_unique:
        source = source.set_axis(range(source.shape[1]), axis=1)
    return take(source, name, complex_ok=True)


def _by_position(source: Any, name: str) -> Array:
    return source if is_readable(source) else _take(source, name).array()


def _number(value: Any) -> Any:
    """NumPy takes an array of one element for an option."""
    return value.item() if isinstance(value, np.ndarray) else value


def _take_system(a: Any, b: Any) -> tuple[Data, Data]:
    A, B = _take(a, "a"), _take(b, "b")
    if A.ndim != 2 or B.ndim not in (1, 2):
        axes = B.ndim if A.ndim == 2 else A.ndim
        raise LinAlgError(f"{axes}-dimensional array given. Array must be two-dimensional")
    if A.shape[0] != B.shape[0]:
        raise LinAlgError(
            f"Incompatible dimensions: a has {A.shape[0]} rows, and b has {B.shape[0]}"
        )
    return A, B


def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Array, Array, np.int32, Array]:
    """Like `numpy.linalg.lstsq`.

    Parameters
    ----------
    a : (m, n) array_like
    b : (m,) or (m, k) array_like
    rcond : float, optional
        By default the rank is judged on scaled columns, as in `fastlsq.lstsq`.

    Returns
    -------
    x : (n,) or (n, k) ndarray
    residuals : (1,), (k,) or (0,) ndarray
        Empty unless `a` is tall and has full rank.
    rank : int
    s : (min(m, n),) ndarray
        The singular values of `a`.

    Examples
    --------
    >>> from fastlsq.compat import lstsq
    >>> x, residuals, rank, s = lstsq([[1, 0], [1, 1], [1, 2]], [0, 0, 3])
    >>> x, residuals
    (array([-0.5,  1.5]), array([1.5]))
    """
    spec = specify(rcond=None if rcond is None else _number(rcond))
    try:
        if admits_solve(a, b, None, spec):
            result = dense.lstsq_with_spectrum(a, b, spec)
            single = a.dtype.char in "fF" and b.dtype.char in "fF"
        else:
            A, B = _take_system(a, b)
            single = A.is_single and B.is_single
            matrix, right = A.values if A.shape[0] >= A.shape[1] else A.array(), B.array()
            if A.is_complex or B.is_complex:
                matrix, right = readable(A, as_complex=True), readable(B, as_complex=True)
            result = dense.lstsq_with_spectrum(matrix, right, spec)
    except BadValueError:
        raise LinAlgError(*explain_bad_value(*_take_system(a, b), missing=None).args) from None
    x, rss, rank, s = result
    if single:
        x, rss, s = x.astype("F" if x.dtype.kind == "c" else "f"), rss.astype("f"), s.astype("f")
    if type(b) is not np.ndarray and isinstance(b, np.ndarray):
        x, rss = b.__array_wrap__(x), b.__array_wrap__(rss)
    return x, rss, np.int32(rank), s


def _reduced_vandermonde(x: Array, y: Array, w: Array | None, order: int) -> tuple[Array, Array]:
    """A few rows with the least squares of the weighted Vandermonde matrix, in falling powers."""
    if x.dtype.kind == "c" or y.dtype.kind == "c" or len(x) <= order + 1:
        roots = np.ones(len(x)) if w is None else np.sqrt(w)
        return np.vander(x.astype(np.promote_types(x.dtype, float)), order) * roots[:, None], (
            y.T * roots
        ).T
    rows, basis = Triangle.of(x, y, w, specify(intercept=True, degree=order - 1))[:2]
    scales, shifts, unit, stretch = basis
    x_in_t = np.array([shifts[0], 1 / stretch]) / scales[0]
    powers, power = np.zeros((order, order)), np.ones(1)
    for j in reversed(range(order)):
        powers[: len(power), j], power = power, np.polynomial.chebyshev.chebmul(power, x_in_t)
    right = (rows[:, order:] + rows[:, :1] * shifts[1:]) / scales[1:]
    return rows[:, :order] @ powers / unit, right.reshape(-1, *y.shape[1:]) / unit


def _numpy_does_better(
    fit: Any, coef: Array, x: Array, y: Array, w: Array | None, rcond: float | None
) -> bool:
    """Whether the exact coefficients cancel so badly in `polyval` that NumPy's are more use.

    NumPy cuts the rank where they would, and warns.
    """
    reach = 2 * (abs(fit.shift.item()) + 1 / fit.stretch.item())  # a sample's, so doubled
    exponents = [0] if fit.exponents is None else fit.exponents.tolist()
    reach *= 2.0 ** -exponents[0]
    if not any(exponents[1:]):  # a bound spares ordinary fits the passes below
        rounding: Any = 0.0
        for term in coef if y.ndim > 1 else coef.tolist():
            rounding = rounding * reach + abs(term) * _EPSILON
        rounding *= math.sqrt(len(x)) * (1 if w is None else float(np.abs(w).max()))
        unseen = (
            rounding <= _HELD_RESIDUALS / 2 * (fit.rss if y.ndim > 1 else float(fit.rss)) ** 0.5
        )
        if unseen if y.ndim == 1 else unseen.all():
            return False
    with np.errstate(all="ignore"):
        roots = np.ones(len(x)) if w is None else np.abs(w)

        def misfit(coefficients: Array) -> Array:
            values = np.polyval(coefficients, x if y.ndim == 1 else x[:, None])
            return np.sum(((y - values).T * roots) ** 2, axis=-1)

        ours = misfit(coef)
        held = np.atleast_1d(fit.given_rss()) * (1 + _HELD_RESIDUALS) + _HELD_VALUES**2 * misfit(
            coef * 0
        )
        overflows = not np.isfinite(np.float64(reach) ** (2 * len(coef) - 2))  # in NumPy's solve
        if overflows or (ours <= held).all():
            return False
        theirs, _, rank, *_ = np.polyfit(x, y, len(coef) - 1, rcond, full=True, w=w)
        return bool(rank < len(coef) or not (ours <= misfit(theirs)).all())


@overload
def polyfit(
    x: Any, y: Any, deg: int, rcond: float | None = None, full: Literal[False] = False,
    w: Any = None, cov: Literal[False] = False,
) -> Array: ...  # fmt: skip
@overload
def polyfit(
    x: Any, y: Any, deg: int, rcond: float | None = None, full: bool = False, w: Any = None,
    cov: bool | str = False,
) -> tuple[Array, ...]: ...  # fmt: skip
def polyfit(
    x: Any,
    y: Any,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: Any = None,
    cov: bool | str = False,
) -> Any:
    """Like `numpy.polyfit`: the coefficients come in falling powers.

    Parameters
    ----------
    x : (m,) array_like
    y : (m,) or (m, k) array_like
    deg : int
    rcond : float, optional
        By default the rank is that of a well-conditioned basis, as long as powers of `x` can hold
        the fit. Where they cannot, the result and the warning are NumPy's.
    full : bool
        Also return the residuals, the rank, the scaled Vandermonde matrix's singular values and
        `rcond`.
    w : (m,) array_like, optional
        Multiply the residuals before squaring: one over the standard deviations.
    cov : bool or "unscaled"
        Also return the covariance matrix.

    Returns
    -------
    ndarray or tuple

    Examples
    --------
    >>> from fastlsq.compat import polyfit
    >>> polyfit([0, 1, 2], [1, 6, 17], 2)
    array([3., 2., 1.])
    """
    order = int(deg) + 1
    x, y = _by_position(x, "x"), _by_position(y, "y")
    if deg < 0 or order > MAX_DEGREE + 1:
        raise ValueError(f"expected deg >= 0 and deg <= {MAX_DEGREE}")
    if x.ndim != 1 or x.size == 0:
        raise TypeError("expected a non-empty 1D vector for x")
    if y.ndim not in (1, 2) or len(x) != len(y):
        raise TypeError("expected a 1D or 2D array for y, of the same length as x")
    roots = None
    if w is not None:
        w = roots = _by_position(w, "w")
        if w.shape != x.shape:
            raise TypeError("expected a 1-d array for weights, of the same length as y")
        w = np.square(np.abs(w), dtype=float)

    spec = specify(intercept=True, degree=order - 1, cov="classical" if cov else None)
    fit, rank = None, 0
    try:
        if x.dtype.kind != "c" and y.dtype.kind != "c":
            fit = regress_one(x, y, w, spec)
            coef, rank = fit.coef.T[::-1].copy(), int(fit.rank)
        elif not all(np.isfinite(each).all() for each in (x, y, 0 if w is None else w)):
            raise BadValueError
    except BadValueError:
        given = (take(v, name, complex_ok=True) for v, name in ((x, "x"), (y, "y"), (w, "w"))
                 if v is not None)  # fmt: skip
        raise LinAlgError(*explain_bad_value(*given, missing=None).args) from None
    if fit is not None and _numpy_does_better(fit, coef, x, y, roots, rcond):
        return np.polyfit(x, y, deg, rcond, full, roots, cov)  # type: ignore[call-overload]
    if rank == order and not (full or cov or rcond is not None):
        return coef

    # NumPy's extras, and its choice among the solutions of a deficient fit, are in scaled powers.
    lhs, rhs = _reduced_vandermonde(x, y, w, order)
    scale = np.linalg.norm(lhs, axis=0)
    scale[scale == 0] = 1
    scaled_coef, rss, scaled_rank, s = lstsq(lhs / scale, rhs, rcond)
    if fit is None or rank < order or (rcond is not None and scaled_rank < order):
        fit, coef, rank = None, (scaled_coef.T / scale).T, int(scaled_rank)
    elif len(x) > order:
        rss = np.atleast_1d(fit.given_rss())
    if full:
        default = len(x) * np.finfo(x.dtype if x.dtype.kind in "fc" else float).eps
        return coef, rss, np.int32(rank), s[:order], default if rcond is None else rcond
    if rank != order:
        warnings.warn("Polyfit may be poorly conditioned", np.exceptions.RankWarning, stacklevel=2)
    if not cov:
        return coef
    if cov != "unscaled" and len(x) <= order:
        raise ValueError(
            "the number of data points must exceed order to scale the covariance matrix"
        )
    if rank != order:
        raise LinAlgError("Singular matrix: a deficient fit has no covariance")
    covariance = _unscaled_covariance(fit, spec, lhs / scale, scale)
    factor = 1 if cov == "unscaled" else rss / (len(x) - order)
    return coef, covariance * factor if y.ndim == 1 else covariance[:, :, None] * factor


def _unscaled_covariance(fit: Estimates | None, spec: Spec, lhs: Array, scale: Array) -> Array:
    if fit is None:
        return np.linalg.inv(lhs.T @ lhs) / np.outer(scale, scale)
    exponents = fit.exponents
    if exponents is not None:  # as for one target that was not scaled, under unscaled weights
        exponents = np.array([exponents[0], -exponents[-1], 0], np.int32)
    unit = fit.replace(rss=1.0, nobs=fit.rank + 1, exponents=exponents)
    assert unit.root is not None
    rows = in_coefficients(unit, spec, unit.root, whole=True)[:, ::-1]
    return rows.T @ rows


class _Interpolating(Smoother):
    """Fits only at knots about `delta` apart, and joins them with lines."""

    def __init__(self, rows: SortedRows, rule: Rule, delta: float) -> None:
        super().__init__(rows, rule, None)
        self._knots = Placed(*self.sites.place(knots(rows.x, delta / rows.x_units[0])))
        self._positions = rows.x[rows.rows_before[:-1].astype(np.intp), 0]

    def fit_sites(self, curve: Curve) -> Array:
        return np.interp(self._positions, self._knots.queries[:, 0], self._knots.fit(curve)[0])


def _as_floats(source: Any, name: str, like: Any = None) -> Array:
    """Dates and durations in their own unit, or in that of `like`."""
    array = np.asarray(source)
    if array.dtype.kind not in "mM":
        given = array if isinstance(source, np.ndarray) else source
        return take(given, name, times=True).floats()
    if like is not None and np.asarray(like).dtype.kind == array.dtype.kind:
        return (array - np.zeros((), array.dtype)) / np.ones((), _ticks(np.asarray(like)))
    return np.where(np.isnat(array), np.nan, array.astype(float))


def _ticks(times: Array) -> str:
    unit, count = np.datetime_data(times.dtype)
    return f"m8[{count}{unit}]"


def lowess(
    endog: Any,
    exog: Any,
    frac: float = 2.0 / 3.0,
    it: int = 3,
    delta: float = 0.0,
    xvals: Any = None,
    is_sorted: bool = False,
    missing: str = "drop",
    return_sorted: bool = True,
) -> Array:
    """Like `statsmodels.nonparametric.smoothers_lowess.lowess`. Note that y comes first.

    Parameters
    ----------
    endog, exog : (n,) array_like
        y and x.
    frac : float
        The span.
    it : int
        The number of robust refits.
    delta : float
        Interpolate between points this close. It saves little here, and costs exactness.
    xvals : (q,) array_like, optional
        Evaluate here instead.
    is_sorted : bool
        Has no effect: sorted input is noticed.
    missing : {"drop", "raise", "none"}
    return_sorted : bool

    Returns
    -------
    ndarray
        The sorted x beside the fit; or, with `xvals` or without `return_sorted`, the fit alone in
        the order given.

    Examples
    --------
    >>> from fastlsq.compat import lowess
    >>> lowess([5, 1, 3, 7], [2, 0, 1, 3], frac=1)
    array([[0., 1.],
           [1., 3.],
           [2., 5.],
           [3., 7.]])
    """
    # As in statsmodels, dates count in their own unit, and masks are ignored.
    x, y = _as_floats(exog, "exog"), _as_floats(endog, "endog")
    at = None if xvals is None else _as_floats(xvals, "xvals", like=exog)
    if x.ndim != 1 or y.shape != x.shape or (at is not None and at.ndim != 1):
        raise ValueError("exog, endog and xvals must be vectors, the first two of the same length")
    if missing not in ("drop", "raise", "none"):
        raise ValueError("missing can only be 'none', 'drop' or 'raise'")
    if not 0 <= frac <= 1:
        raise ValueError("Lowess `frac` must be in the range [0,1]!")
    if at is not None and delta != 0:
        raise ValueError("Cannot have non-zero 'delta' and 'xvals' values")
    kept = np.isfinite(x) & np.isfinite(y)
    wanted = kept if at is None else np.isfinite(at)
    count = int(np.count_nonzero(kept))
    if missing != "drop" and not (count == len(x) and wanted.all()):
        raise ValueError("nan or inf found in data")
    out = np.full(len(wanted), np.nan)
    if count == 0:
        return np.empty((0, 2)) if at is None and return_sorted else out
    if count < len(x):
        x, y = x[kept], y[kept]

    rows = SortedRows(x[:, None], y[None], None)
    span = min(max(int(frac * count + 1e-10), 2), count) / count
    rule = Rule("tricube", 1, whole_number(it, "it", 0), span=span)
    smoother = _Interpolating(rows, rule, delta) if delta > 0 else Smoother(rows, rule, None)
    if at is not None:
        out[wanted] = smoother.values(at[wanted, None])[0]
        return out
    fitted = np.empty((1, count))
    smoother.fitted(fitted)
    if return_sorted:
        return np.array([x.take(rows.order), fitted[0].take(rows.order)]).T
    out[kept] = fitted[0]
    return out
