"""Local regression."""

from collections.abc import Iterator

import numpy as np

import fastlsq as fl

from ..suite.data import curve
from .harness import Job, Peer


def jobs() -> Iterator[Job]:
    from fastloess import Loess
    from fastlowess import Lowess
    from kernelsmooth import LocalLinearRegression
    from statsmodels.nonparametric.kernel_regression import KernelReg

    same_job = {"boundary_policy": "noboundary", "scaling_method": "mar"}
    for points, delta, target in (200, 0, 2), (10_000, 0, 100), (1_000_000, 0.1, 1):
        x, y = curve(points)
        peers = [
            Peer(
                f"fastlowess, `delta={delta}`" + ", serial" * (not parallel),
                lambda parallel=parallel: Lowess(
                    0.3, iterations=3, delta=delta, parallel=parallel, **same_job
                ).fit(x, y),
                target,
                5e-2 if delta else 1e-6,
                lambda result: np.interp(x, np.sort(result.x), result.y[result.x.argsort()]),
            )
            for parallel in ([True, False] if points == 200 else [True])
        ]
        yield Job(f"`lowess` {points:,} points", lambda: fl.lowess(x, y, span=0.3).fitted, peers)

    def kernelsmooth(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        x = x.reshape(len(x), -1)
        model = LocalLinearRegression(0.3 / x.std(axis=0, ddof=1), diag_cov=True)
        return model.fit(x, y).predict(x)

    x, y = curve(10_000)
    yield Job(
        "Gaussian, 10,000 points",
        lambda: fl.local_regression(x, y, bandwidth=0.3).fitted,
        [
            Peer("statsmodels `KernelReg`", lambda: KernelReg(y, x, "c", bw=[0.3]).fit()[0], 300),
            Peer("kernelsmooth", lambda: kernelsmooth(x, y), 300, 1e-4),
        ],
    )
    x, y = curve(5000, 2)
    yield Job(
        "Gaussian, 5,000 points, 2 predictors",
        lambda: fl.local_regression(x, y, bandwidth=0.3).fitted,
        [Peer("kernelsmooth", lambda: kernelsmooth(x, y), 8, 1e-4)],
    )
    options = {"degree": "quadratic", "dimensions": 2, "surface_mode": "direct", "iterations": 0}
    yield Job(
        "`loess` 5,000 points, 2 predictors",
        lambda: fl.loess(x, y, span=0.3).fitted,
        [
            # It scales the predictors by their ranges, so its neighbours differ a little.
            Peer(
                "fastloess", lambda: Loess(0.3, **options, **same_job).fit(x.ravel(), y).y, 10, 0.02
            )
        ],
    )
    x, y = curve(2000)
    yield Job(
        "cross-validated bandwidth, 2,000 points",
        lambda: [fl.local_regression(x, y).bandwidth],
        [Peer("statsmodels `KernelReg`", lambda: np.abs(KernelReg(y, x, "c").bw), 300, 0.02)],
    )
    fit = fl.lowess(*curve(1_000_000), span=0.3)
    yield Job("one point from a `lowess` of 1,000,000", lambda: fit.predict(4.2))
