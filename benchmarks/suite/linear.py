"""One matrix, dense or sparse."""

import numpy as np

import fastlsq as fl
from fastlsq import compat

from .data import linear, sparse_problem


class Dense:
    params = (
        [(20, 3), (1000, 10), (1_000_000, 10), (100_000, 50), (5000, 400), (100, 2000)],
        ["auto", "qr"],
    )
    param_names = ("shape", "method")

    def setup(self, shape, method):
        self.A, self.b = linear(*shape)

    def time_lstsq(self, shape, method):
        fl.lstsq(self.A, self.b, method=method)

    def peakmem_lstsq(self, shape, method):
        fl.lstsq(self.A, self.b, method=method)


class OtherDoors:
    params = ([(20, 3), (20_000, 30)],)
    param_names = ("shape",)

    def setup(self, shape):
        self.A, self.b = linear(*shape)
        self.factored = fl.factor(self.A)

    def time_factor(self, shape):
        fl.factor(self.A)

    def time_factored_solve(self, shape):
        self.factored.solve(self.b)

    def time_pinv(self, shape):
        fl.pinv(self.A)

    def time_compat_lstsq(self, shape):
        compat.lstsq(self.A, self.b)


class IllConditioned:
    params = (["auto", "svd", "sketch", "sketch_only"],)
    param_names = ("method",)

    def setup(self, method):
        self.A, self.b = linear(50_000, 100, condition=1e10)

    def time_lstsq(self, method):
        fl.lstsq(self.A, self.b, method=method)


class Sparse:
    params = ([("grid", 100), ("effects", 100_000), ("random", 100_000)],)
    param_names = ("problem",)

    def setup(self, problem):
        self.A, self.b = sparse_problem(*problem)

    def time_lstsq(self, problem):
        fl.lstsq(self.A, self.b)

    def peakmem_lstsq(self, problem):
        fl.lstsq(self.A, self.b)


class Digits:
    """Integer problems whose exact answers are all ones. Tracked as 17 less the correct digits,
    because asv takes a rise for a regression.
    """

    params = ([3, 6, 9],)
    param_names = ("degree",)
    unit = "digits lost"

    def setup(self, degree):
        self.x = np.arange(21.0)
        self.A = np.vander(self.x, degree + 1, increasing=True)
        self.b = self.A.sum(axis=1)

    @staticmethod
    def _lost(x):
        return 17 + float(np.log10(max(np.abs(x - 1).max(), 1e-15)))

    def track_lstsq(self, degree):
        return self._lost(fl.lstsq(self.A, self.b).x)

    def track_regress(self, degree):
        return self._lost(fl.regress(self.A[:, 1:], self.b).coef)

    def track_polyfit(self, degree):
        return self._lost(fl.polyfit(self.x, self.b, degree).coef)

    def track_stack(self, degree):
        return self._lost(fl.lstsq(self.A[None], self.b).x)

    def track_local(self, degree):
        x = np.linspace(1, 2, 10**degree // 10**4 + 200)
        return self._lost(fl.loess(x, x**2).fitted / x**2)
