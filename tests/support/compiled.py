"""Call the compiled interface through ctypes."""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address

# n is Py_ssize_t, i is int, d is double; c, p and N point to const double, double and Py_ssize_t.
# Programs are compiled against these, so a change here breaks them.
SIGNATURES = {
    "lstsq_workspace": "n nnn",
    "lstsq": "i nnn cnn cnn cd ppN pn",
    "lstsq_stack_workspace": "n nn",
    "lstsq_stack": "i nnn cnnn cnn cd ppN pn",
    "local_fit_workspace": "n nn",
    "local_fit": "i n cn cn c iidd ncn p pn",
}
C_NAMES = {"n": "Py_ssize_t", "i": "int", "d": "double", "c": "double const *", "p": "double *"}
C_TYPES = {"n": ctypes.c_ssize_t, "i": ctypes.c_int, "d": ctypes.c_double}
OK, NOT_FINITE, NEGATIVE_WEIGHT, WORKSPACE_TOO_SMALL, _, BAD_ARGUMENT = range(6)


def function(name):
    types = [C_TYPES.get(code, ctypes.c_void_p) for code in SIGNATURES[name].replace(" ", "")]
    return ctypes.CFUNCTYPE(*types)(get_cython_function_address("fastlsq.cython_api", name))


def call(name, *arguments):
    return function(name)(*(a.ctypes.data if isinstance(a, np.ndarray) else a for a in arguments))
