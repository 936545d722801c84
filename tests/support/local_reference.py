"""Local regression straight from its definition, in extended precision."""

import itertools

import mpmath
import numpy as np

COMPACT = {
    "tricube": lambda u: (1 - u**3) ** 3,
    "epanechnikov": lambda u: 1 - u**2,
    "bisquare": lambda u: (1 - u**2) ** 2,
}


def design(offsets, degree):
    """1, the offsets, and their products."""
    columns = range(offsets.shape[1])
    powers = (itertools.combinations_with_replacement(columns, d) for d in range(degree + 1))
    return np.column_stack([offsets[:, list(p)].prod(axis=1) for p in itertools.chain(*powers)])


def window(x, query, kernel, bandwidth, span):
    offsets = x - query
    if span is None:
        u = np.sqrt(((offsets / bandwidth) ** 2).sum(axis=1))
    else:
        distances = np.sqrt((offsets**2).sum(axis=1))
        u = distances / np.sort(distances)[int(span * len(x) + 1e-9) - 1]
    if kernel == "gaussian":
        return np.exp((u.min() ** 2 - u**2) / 2)
    return np.where(u < 1 - 1e-12, COMPACT[kernel](u), 0)


def smoother_rows(x, query, weights, degree):
    """The rows that map y to the value and the slopes, by Gram-Schmidt done twice."""
    degree = min(degree, len(np.unique(x[:, 0])) - 1)
    centre = weights @ x / weights.sum()
    basis = design(x - centre, degree) * np.sqrt(weights)[:, None]
    to_basis = np.eye(basis.shape[1], dtype=np.longdouble)
    for j in range(basis.shape[1]):
        for _ in range(2):
            overlaps = basis[:, :j].T @ basis[:, j]
            basis[:, j] -= basis[:, :j] @ overlaps
            to_basis[:, j] -= to_basis[:, :j] @ overlaps
        length = np.sqrt(basis[:, j] @ basis[:, j])
        basis[:, j] /= length
        to_basis[:, j] /= length
    at, steps = (query - centre)[None], np.eye(len(query)) * (np.abs(x - centre).max() or 1)
    slopes = (design(at + steps, degree) - design(at - steps, degree)) / (2 * steps.max())
    return np.vstack([design(at, degree), slopes]) @ to_basis @ (basis.T * np.sqrt(weights))


def brute_force(
    x, y, at, *, kernel="gaussian", bandwidth=None, span=None, degree=1, weights=1.0, rows=False
):
    """Values, slopes and y's spread in each window; or with `rows`, the smoother matrix."""
    x = np.asarray(x, np.longdouble).reshape(len(x), -1)
    at = np.asarray(at, np.longdouble).reshape(len(at), -1)
    floor = 1e-14 if kernel == "gaussian" else 0  # of the weights that make up the window
    out = []
    for query in at:
        w = window(x, query, kernel, bandwidth, span) * weights
        inside = w > 1e-40 * w.max()
        operator = smoother_rows(x[inside], query, w[inside], degree)
        if rows:
            out.append(np.zeros(len(x)))
            out[-1][inside] = operator[0]
            continue
        level = np.longdouble(y[w.argmax()])
        value, *slopes = operator @ (y[inside] - level)
        out.append([level + value, *slopes, np.ptp(y[w > floor * w.max()])])
    out = np.array(out, float)
    return out if rows else (out[:, 0], out[:, 1:-1].squeeze(), out[:, -1])


def robust_weights(x, y, iterations, weights=1.0, **options):
    robustness = 1.0
    for _ in range(iterations):
        sizes = np.abs(y - brute_force(x, y, x, weights=weights * robustness, **options)[0])
        robustness = np.maximum(1 - (sizes / (6 * np.median(sizes))) ** 2, 0) ** 2
    return weights * robustness


def gaussian_in_many_digits(x, y, query, bandwidth, degree):
    """For weights that span thousands of digits."""
    with mpmath.workdps(4000):
        offsets = [mpmath.mpf(value) - query for value in x]
        w = mpmath.diag([mpmath.exp(-((e / bandwidth) ** 2) / 2) for e in offsets])
        basis = mpmath.matrix([[e**p for p in range(degree + 1)] for e in offsets])
        gram = basis.T * w * basis
        right = basis.T * w * mpmath.matrix(list(y))
        return float(mpmath.lu_solve(gram / gram[0, 0], right / gram[0, 0])[0])
