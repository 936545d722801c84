"""One regression."""

from collections.abc import Iterator

import numpy as np

import fastlsq as fl

from ..suite.data import curve, keys, linear
from .harness import Job, Peer


def jobs() -> Iterator[Job]:
    import pandas as pd
    import polars as pl
    import statsmodels.api as sm
    from sklearn.linear_model import LinearRegression

    for rows, target in (1_000_000, 30), (200, 15):
        X, y = linear(rows, 5)
        design, w = sm.add_constant(X), 1 + np.arange(rows) % 3.0
        name = f"`regress` {rows:,} x 5"
        ols = Peer("statsmodels `OLS`", lambda: sm.OLS(y, design).fit().bse, target)
        yield Job(f"{name} with standard errors", lambda: fl.regress(X, y).stderr, [ols])
        frame, table = pd.DataFrame(X), pd.DataFrame(design)
        ols = Peer("statsmodels `OLS`", lambda: sm.OLS(y, table).fit().bse)
        yield Job(f"{name}, pandas", lambda: fl.regress(frame, y).stderr, [ols])
        frame = pl.DataFrame(X)
        yield Job(f"{name}, polars", lambda: fl.regress(frame, y).stderr)
        wls = Peer("statsmodels `WLS`", lambda: sm.WLS(y, design, w).fit().bse)
        yield Job(f"{name}, weights", lambda: fl.regress(X, y, weights=w).stderr, [wls])
        far = X + 1e9
        yield Job(f"{name}, offset 1e9", lambda: fl.regress(far, y).stderr)

    X, y = linear(1_000_000, 5)
    design, clusters = sm.add_constant(X), keys(len(y), 1000)
    peer = Peer("scikit-learn", lambda: LinearRegression().fit(X, y).coef_, 15)
    yield Job("`regress` 1,000,000 x 5", lambda: fl.regress(X, y).coef[1:], [peer])
    peer = Peer("statsmodels `OLS`", lambda: sm.OLS(y, design).fit(cov_type="HC1").bse)
    yield Job("`regress` 1,000,000 x 5, HC1", lambda: fl.regress(X, y, cov="hc1").stderr, [peer])
    options = {"cov_type": "cluster", "cov_kwds": {"groups": clusters}}
    yield Job(
        "`regress` 1,000,000 x 5, 1,000 clusters",
        lambda: fl.regress(X, y, cov="cluster", clusters=clusters).stderr,
        [Peer("statsmodels `OLS`", lambda: sm.OLS(y, design).fit(**options).bse)],
    )
    for points, target in (1_000_000, 20), (50, 3):
        x, y = curve(points)
        peer = Peer("`numpy.polyfit`", lambda: np.polyfit(x, y, 3), target, answer=np.flip)
        yield Job(f"`polyfit` cubic, {points:,} points", lambda: fl.polyfit(x, y, 3).coef, [peer])
