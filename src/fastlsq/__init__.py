"""Linear least squares and locally weighted regression: fast, and accurate by default."""

from fastlsq._linalg import Factorization, factor, lstsq, pinv
from fastlsq._local.api import local_regression, loess, lowess
from fastlsq._local.result import LocalFit
from fastlsq._solution import Solution

__version__ = "0.1.0"

__all__ = ["Factorization", "LocalFit", "Solution", "factor", "local_regression", "loess", "lowess", "lstsq", "pinv"]

# Pickles name a class by its module, so that must be the public one.
for _name in __all__:
    globals()[_name].__module__ = __name__
