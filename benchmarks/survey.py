"""Time random cases that were not tuned for, each beside the usual peer, and check the answers.

The arguments are a seed, the number of cases, and optionally words that choose kinds of case.
"""

import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import scipy.linalg
import statsmodels.api as sm
from scipy import sparse
from scipy.sparse.linalg import lsmr
from sklearn import linear_model
from statsmodels.regression.rolling import RollingOLS

import fastlsq as fl
import fastlsq.sklearn
from fastlsq import compat

from .peers.harness import PAUSE, difference, duration

# What a case is, our call, the peer's, and a map from an answer to what is compared.
Case = tuple[str, Callable[[], Any], Callable[[], Any], Callable[[Any], Any]]
MOST_VALUES = 3e7
MOST_WORK = 8e9  # multiply-adds, so that a peer takes seconds at most


class Draw:
    def __init__(self, seed: tuple[int, int]) -> None:
        self.rng = np.random.default_rng(seed)
        self.tolerance = 1e-6

    def size(self, low: float, high: float) -> int:
        return int(np.exp(self.rng.uniform(np.log(low), np.log(max(high, low) + 1))))

    def choice(self, *options: Any) -> Any:
        return options[self.rng.integers(len(options))]

    def shape(self, tall: bool, most_columns: int = 2000) -> tuple[int, int]:
        n = self.size(1, most_columns)
        m = self.size(n + 3 if tall else 1, min(1e7, MOST_VALUES / n, MOST_WORK / n**2))
        return (n if not tall and self.rng.random() < 0.1 else m), n

    def problem(self, m: int, n: int, k: int = 0, plain: bool = False) -> tuple[Any, Any, str]:
        """A and b, in some layout and dtype and with some quirk. `plain` is real, of full rank."""
        rng = self.rng
        dtype = self.choice("f8", "f8", "f8", "f4", "i8", "f8" if plain else "c16")
        quirk = self.choice("noisy", "noisy", "exact", "offset", "noisy" if plain else "deficient")
        A = rng.standard_normal((m, n)) * (1000 if dtype == "i8" else 1)
        A = A + 1j * rng.standard_normal((m, n)) if dtype == "c16" else A
        A = (A + 100 * (quirk == "offset") * np.abs(A).mean()).astype(dtype)
        if quirk == "deficient":
            A[:, -1] = 2 * A[:, 0]
        b = A @ rng.standard_normal((n, k) if k else n)
        b = b + (quirk != "exact") * rng.standard_normal(b.shape)
        if dtype == "f4":
            b, self.tolerance = b.astype("f4"), 1e-2
        layout = self.choice("C", "C", "F", "strided")
        A = A.repeat(2, axis=1)[:, ::2] if layout == "strided" else np.asarray(A, order=layout)
        return A, b, f"{m} x {n}" + f" x {k}" * bool(k) + f" {dtype} {layout} {quirk}"

    def curve(self, most: float) -> tuple[np.ndarray, np.ndarray, str]:
        points, kind = self.size(30, most), self.choice("uniform", "normal", "lognormal")
        x = getattr(self.rng, kind)(size=points)
        return x, np.sin(3 * x) + 0.3 * self.rng.standard_normal(points), f"{points} {kind}"


def dense(draw: Draw) -> Case:
    m, n = draw.shape(False)
    k = draw.choice(0, 0, draw.size(1, min(5000, MOST_VALUES / max(m, n), MOST_WORK / (4 * m * n))))
    A, b, name = draw.problem(m, n, k)
    door = draw.choice("lstsq", "lstsq", "compat.lstsq")
    ours = (lambda: fl.lstsq(A, b).x) if door == "lstsq" else (lambda: compat.lstsq(A, b)[0])
    return f"{door} {name}", ours, lambda: np.linalg.lstsq(A, b)[0], np.asarray


def inverse(draw: Draw) -> Case:
    A, _, name = draw.problem(*draw.shape(False, 1000))
    cut = 1e-6 if A.dtype == "f4" else 1e-13
    return f"pinv {name}", lambda: fl.pinv(A), lambda: np.linalg.pinv(A, cut), np.asarray


def factored(draw: Draw) -> Case:
    A, b, name = draw.problem(*draw.shape(True), plain=True)

    def ours() -> Any:
        factor = fl.factor(A)
        return [factor.solve(b).x for _ in range(5)]

    def theirs() -> Any:
        q, r = scipy.linalg.qr(A, mode="economic")
        return [scipy.linalg.solve_triangular(r, q.T @ b) for _ in range(5)]

    return f"factor and 5 solves {name}", ours, theirs, np.asarray


def regression(draw: Draw) -> Case:
    X, y, name = draw.problem(*draw.shape(True, 1000), plain=True)
    door, cov = (
        draw.choice("array", "pandas", "polars"),
        draw.choice("nonrobust", "nonrobust", "HC1"),
    )
    missing = draw.choice("raise", "raise", "drop") if len(y) > 2 * X.shape[1] + 9 else "raise"
    if missing == "drop":
        y[::20] = np.nan
    given = {"array": np.asarray, "pandas": pd.DataFrame, "polars": pl.DataFrame}[door](X)
    design = sm.add_constant(given if door == "pandas" else X, has_constant="add")

    def ours() -> Any:
        fit = fl.regress(given, y, cov=cov.replace("nonrobust", "classical"), missing=missing)
        return fit.coef, fit.stderr

    def theirs() -> Any:
        exog = sm.add_constant(given.to_numpy(), has_constant="add") if door == "polars" else design
        fit = sm.OLS(y, exog, missing=missing.replace("raise", "none")).fit(cov_type=cov)
        return fit.params, fit.bse

    return f"regress {name} {door} {cov} {missing}", ours, theirs, np.asarray


def estimator(draw: Draw) -> Case:
    X, y, name = draw.problem(*draw.shape(True, 1000), plain=True)
    kind = draw.choice("LinearRegression", "Ridge")
    ours, theirs = getattr(fastlsq.sklearn, kind), getattr(linear_model, kind)
    return f"{kind} {name}", lambda: ours().fit(X, y), lambda: theirs().fit(X, y), lambda e: e.coef_


def polynomial(draw: Draw) -> Case:
    degree = draw.size(1, 8)
    x, y, name = draw.curve(MOST_VALUES / (degree + 2))
    x = np.minimum(x, 9)
    k = draw.choice(0, 0, draw.size(1, min(5000, MOST_VALUES / len(x))))
    y = y[:, None] + draw.rng.standard_normal((len(x), k)) if k else y
    door = draw.choice("polyfit", "compat.polyfit")

    def ours() -> Any:
        return (
            fl.polyfit(x, y, degree).coef.T[::-1]
            if door == "polyfit"
            else compat.polyfit(x, y, degree)
        )

    return (
        f"{door} {name} x {k} degree {degree}",
        ours,
        lambda: np.polyfit(x, y, degree),
        np.asarray,
    )


def stack(draw: Draw) -> Case:
    m, n = draw.size(1, 1000), draw.size(1, 60)
    count = draw.size(2, min(2e5, MOST_VALUES / (3 * m * n)))
    A, b, name = draw.problem(count * m, n)
    A, b = A.reshape(count, m, n), b.reshape(count, m, 1)
    cut = 1e-6 if A.dtype == "f4" else 1e-13
    name = f"stack {count} of {m} x {name.partition(' x ')[2]}"
    return name, lambda: fl.lstsq(A, b).x, lambda: scipy.linalg.lstsq(A, b, cut)[0], np.asarray


def groups(draw: Draw) -> Case:
    n, count = draw.size(1, 30), draw.size(1, 5000)
    X, y, name = draw.problem(count * draw.size(n + 3, 2e5 / count), n, plain=True)
    keys = draw.rng.permutation(len(y)) % count
    keys = pd.Series(draw.choice(keys, np.char.zfill(keys.astype(str), 5)))
    design = np.insert(X, 0, 1, axis=1).astype(float)

    def theirs() -> Any:
        return [np.linalg.lstsq(design[i], y[i])[0] for i in keys.groupby(keys).indices.values()]

    name = f"groups {name}, {count} {keys.dtype}"
    return name, lambda: fl.regress_groups(X, y, keys).coef, theirs, np.asarray


def rolling(draw: Draw) -> Case:
    n = draw.size(1, 40)
    X, y, name = draw.problem(draw.size(3 * n + 9, 5e4), n, plain=True)
    window, design = draw.size(3 * n + 9, len(y) - 1), np.insert(X, 0, 1, axis=1).astype(float)
    draw.tolerance = max(draw.tolerance, 1e-4)  # the peer subtracts from normal equations
    return (
        f"rolling {name}, window {window}",
        lambda: fl.regress_rolling(X, y, window).coef,
        lambda: RollingOLS(y, design, window).fit(params_only=True).params,
        np.asarray,
    )


def streaming(draw: Draw) -> Case:
    X, y, name = draw.problem(*draw.shape(True, 300), plain=True)
    chunks = min(draw.size(1, 100), len(y))
    pieces = list(zip(np.array_split(X, chunks), np.array_split(y, chunks), strict=True))

    def ours() -> Any:
        accumulator = fl.Accumulator(intercept=False)
        for piece in pieces:
            accumulator.update(*piece)
        return accumulator.fit().coef

    def theirs() -> Any:  # the usual recipe: QR of the triangle so far above the next chunk
        r = np.empty((0, X.shape[1] + 1))
        for piece in pieces:
            r = np.linalg.qr(np.vstack([r, np.column_stack(piece)]), "r")
        return scipy.linalg.solve_triangular(r[:-1, :-1], r[:-1, -1])

    return f"Accumulator {name}, {chunks} chunks", ours, theirs, np.asarray


def sparse_matrix(draw: Draw) -> Case:
    n = draw.size(5, 20_000)
    m = n * draw.size(3, min(100, 5e5 / n))
    A = sparse.random_array((m, n), density=min(draw.size(2, 10) / n, 0.5), rng=draw.rng).tocsr()
    b = draw.rng.standard_normal(m)
    return (
        f"sparse {m} x {n}, {A.nnz} entries",
        lambda: fl.lstsq(A, b).x,
        lambda: lsmr(A, b, atol=1e-12, btol=1e-12, conlim=0, maxiter=10**5)[0],
        lambda x: A @ x,
    )


def lowess(draw: Draw) -> Case:
    x, y, name = draw.curve(8000)
    span, it = draw.size(15, len(x)) / len(x), draw.choice(0, 3)
    door = draw.choice("lowess", "compat.lowess")

    def ours() -> Any:
        if door == "lowess":
            return fl.lowess(x, y, span=span, iterations=it).fitted
        return compat.lowess(y, x, span, it, return_sorted=False)

    # The peer has its own rule for the poor windows of the tails.
    inner = np.abs(x - np.median(x)) < 1
    theirs = lambda: sm.nonparametric.lowess(y, x, span, it, return_sorted=False)  # noqa: E731
    draw.tolerance = 1e-2 if it else 1e-6
    return f"{door} {name}, span {span:.2g}, {it} refits", ours, theirs, lambda fit: fit[inner]


def kernel(draw: Draw) -> Case:
    x, y, name = draw.curve(5000)
    d = draw.choice(1, 1, 2, 3)
    x = np.column_stack([x, draw.rng.uniform(size=(len(x), d - 1))])
    bandwidth = draw.choice(0.2, 1, 50)
    inner = np.abs(x[:, 0] - np.median(x[:, 0])) < 0.3
    return (
        f"Gaussian {name}, {d} predictors, bandwidth {bandwidth}",
        lambda: fl.local_regression(x, y, bandwidth=bandwidth).fitted,
        lambda: sm.nonparametric.KernelReg(y, x, "c" * d, bw=[bandwidth] * d).fit()[0],
        lambda fit: fit[inner],
    )


KINDS = [*[dense] * 6, inverse, factored, *[regression] * 3, estimator, *[polynomial] * 2, stack]
KINDS += [stack, groups, rolling, streaming, sparse_matrix, lowess, kernel]


def timed(run: Callable[[], Any]) -> tuple[float, Any]:
    """The best of a few calls, once BLAS's threads have stopped spinning."""
    time.sleep(PAUSE / 2)
    best, spent, calls = np.inf, 0.0, 0
    while (calls < 2 and spent < 0.5) or spent < 0.03:
        start = time.perf_counter()
        result = run()
        seconds = time.perf_counter() - start
        best, spent, calls = min(best, seconds), spent + seconds, calls + 1
    return best, result


def main(seed: str = "1", cases: str = "330", *words: str) -> int:
    warnings.simplefilter("ignore")
    rows, wrong = [], 0
    for number in range(int(cases)):
        kind = KINDS[number % len(KINDS)]
        if words and kind.__name__ not in words:
            continue
        draw = Draw((int(seed), number))
        name, ours, theirs, compared = kind(draw)
        (our_time, answer), (their_time, expected) = timed(ours), timed(theirs)
        gap = difference(compared(answer), compared(expected))
        if not gap <= draw.tolerance:
            print(f"DISAGREES by {gap:.0e}: case {number}, {name}")
            wrong += 1
        rows.append((their_time / our_time, name, our_time))
    ratios = np.array([row[0] for row in rows])
    print(
        f"{len(rows)} cases: {np.sum(ratios < 1)} slower than the peer, {np.mean(ratios >= 2):.0%}",
        end=" ",
    )
    print(f"at least 2x, geometric mean {np.exp(np.log(ratios).mean()):.3g}x\n")
    print("| ratio | case | ours |\n|---|---|---|")
    for ratio, name, seconds in sorted(rows)[: max(10, np.sum(ratios < 2))]:
        print(f"| {ratio:.2f}x | {name} | {duration(seconds)} |")
    return wrong


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
