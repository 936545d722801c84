"""Linear least squares and locally weighted regression: fast, and accurate by default."""

from fastlsq import _storage as _storage
from fastlsq._api.config import show_config
from fastlsq._api.local import local_regression, loess, lowess
from fastlsq._api.lstsq import factor, lstsq, pinv
from fastlsq._api.many import regress_groups, regress_rolling
from fastlsq._api.regress import polyfit, regress
from fastlsq._linalg.factorization import Factorization
from fastlsq._local.result import LocalFit
from fastlsq._native.dense.solution import Solution
from fastlsq._native.runtime.errors import RankWarning
from fastlsq._regression.fit import Fit
from fastlsq._regression.polynomial import PolynomialFit
from fastlsq._streaming.accumulator import Accumulator

__version__ = "0.1.0"

__all__ = [
    "Accumulator",
    "Factorization",
    "Fit",
    "LocalFit",
    "PolynomialFit",
    "RankWarning",
    "Solution",
    "factor",
    "local_regression",
    "loess",
    "lowess",
    "lstsq",
    "pinv",
    "polyfit",
    "regress",
    "regress_groups",
    "regress_rolling",
    "show_config",
]

# Pickles name a class by its module, so that must be the public one.
for _name in __all__:
    globals()[_name].__module__ = __name__
