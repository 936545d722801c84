"""One regression and many."""

import numpy as np

import fastlsq as fl
from fastlsq import compat

from .data import curve, keys, linear


class Regress:
    params = ([200, 1_000_000],)
    param_names = ("rows",)

    def setup(self, rows):
        self.X, self.y = linear(rows, 5)
        self.x, self.v = curve(rows)
        self.fit = fl.regress(self.X, self.y)

    def time_regress(self, rows):
        return fl.regress(self.X, self.y).stderr

    def time_robust(self, rows):
        return fl.regress(self.X, self.y, cov="hc3").stderr

    def time_predict(self, rows):
        self.fit.predict(self.X)

    def time_polyfit(self, rows):
        fl.polyfit(self.x, self.v, 3)

    def time_compat_polyfit(self, rows):
        compat.polyfit(self.x, self.v, 3)

    def time_accumulator(self, rows):
        accumulator = fl.Accumulator()
        for X, y in zip(np.split(self.X, 10), np.split(self.y, 10), strict=True):
            accumulator.update(X, y)
        accumulator.fit()

    def peakmem_regress(self, rows):
        fl.regress(self.X, self.y)


class Many:
    params = ([1_000_000, 10_000_000],)
    param_names = ("rows",)

    def setup(self, rows):
        self.X, self.y = linear(rows, 5)
        self.keys = keys(rows, rows // 100)

    def time_stack(self, rows):
        fl.lstsq(self.X.reshape(-1, 20, 5), self.y.reshape(-1, 20))

    def time_groups(self, rows):
        fl.regress_groups(self.X, self.y, self.keys)

    def time_rolling(self, rows):
        fl.regress_rolling(self.X, self.y, 250)

    def peakmem_stack(self, rows):
        self.time_stack(rows)

    def peakmem_groups(self, rows):
        self.time_groups(rows)

    def peakmem_rolling(self, rows):
        self.time_rolling(rows)


class OtherLibraries:
    def setup(self):
        import dask.array as da
        import pandas as pd

        from fastlsq import plot, sklearn

        self.X, self.y = linear(200_000, 5)
        self.frame, self.lazy = pd.DataFrame(self.X), da.from_array(self.X, (20_000, 5))
        self.plot, self.sklearn = plot, sklearn

    def time_pandas(self):
        fl.regress(self.frame, self.y)

    def time_dask(self):
        fl.regress(self.lazy, self.y)

    def time_sklearn(self):
        self.sklearn.LinearRegression().fit(self.X, self.y)
        self.sklearn.Ridge().fit(self.X, self.y)
        self.sklearn.LocalRegressor(bandwidth=0.1).fit(self.X[:, :1], self.y).predict([[0]])

    def time_plot(self):
        from matplotlib.figure import Figure

        (x, y), ax = curve(1000), Figure().subplots()
        self.plot.fit(fl.polyfit(x, y, 3), x, y, ax=ax)
        self.plot.residuals(fl.polyfit(x, y, 3), x, y, ax=ax)
        self.plot.smooth(fl.lowess(x, y), ax=ax)

    def timeraw_import(self):
        return "import fastlsq", "import scipy.linalg"
