"""Solve Longley and smooth the Mauna Loa CO2 series, beside NumPy and statsmodels."""

import timeit
from collections.abc import Callable

import numpy as np
import statsmodels.api as sm

import fastlsq as fl


def show(name: str, run: Callable[[], np.ndarray]) -> None:
    calls, seconds = timeit.Timer(run).autorange()
    values = " ".join(f"{value:.11g}" for value in run())
    print(f"  {name:28} {1e6 * seconds / calls:9.1f} µs   {values}")


longley = sm.datasets.longley.load_pandas()
A, b = sm.add_constant(longley.exog.to_numpy()), longley.endog.to_numpy()
print("Longley, 16 x 7: the first three coefficients")
show("fastlsq.lstsq", lambda: fl.lstsq(A, b).x[:3])
show("numpy.linalg.lstsq", lambda: np.linalg.lstsq(A, b)[0][:3])
print(f"\n{fl.regress(longley.exog, longley.endog).summary()}\n")

co2 = sm.datasets.co2.load_pandas().data["co2"].dropna()
years, ppm = (
    1970 + (co2.index.to_numpy() - np.datetime64(0, "D")) / np.timedelta64(1, "Y").astype("m8[s]"),
    co2.to_numpy(),
)
shown = [0, len(ppm) // 2, -1]
print(f"Mauna Loa CO2, {len(ppm)} weeks: ppm at", ", ".join(f"{year:.1f}" for year in years[shown]))
show("fastlsq.lowess", lambda: fl.lowess(years, ppm, span=0.1).fitted[shown])
show("statsmodels lowess", lambda: sm.nonparametric.lowess(ppm, years, 0.1)[shown, 1])
show("fastlsq.local_regression", lambda: fl.local_regression(years, ppm, bandwidth=1).fitted[shown])
peer = sm.nonparametric.KernelReg
show("statsmodels KernelReg", lambda: peer(ppm, years, "c", bw=[1], rng=0).fit()[0][shown])
