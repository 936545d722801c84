"""Local regression."""

import fastlsq as fl
from fastlsq import compat

from .data import curve


class Scaling:
    """Ten times the points should cost about ten times the time and the memory."""

    params = ([10**4, 10**5, 10**6, 10**7],)
    param_names = ("points",)

    def setup(self, points):
        self.x, self.y = curve(points)

    def time_lowess(self, points):
        return fl.lowess(self.x, self.y, span=0.3).fitted

    def time_gaussian(self, points):
        return fl.local_regression(self.x, self.y, bandwidth=0.3).fitted

    def peakmem_lowess(self, points):
        return self.time_lowess(points)


class Local:
    def setup(self):
        self.x, self.y = curve(2000)
        self.points, self.values = curve(5000, 2)
        self.fit = fl.loess(self.x, self.y)
        self.fit.interval(1.0)

    def time_loess_surface(self):
        return fl.loess(self.points, self.values, span=0.3).fitted

    def time_cross_validation(self):
        fl.local_regression(self.x, self.y)

    def time_one_point(self):
        self.fit.predict(1.0)

    def time_derivative(self):
        self.fit.derivative(self.x)

    def time_interval(self):
        self.fit.interval(self.x)

    def time_compat_lowess(self):
        compat.lowess(self.y, self.x)
