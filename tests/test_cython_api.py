"""The compiled interface, from Cython, Numba and ctypes."""

import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from compiled import (
    BAD_ARGUMENT,
    C_NAMES,
    NEGATIVE_WEIGHT,
    NOT_FINITE,
    OK,
    SIGNATURES,
    WORKSPACE_TOO_SMALL,
    call,
    function,
)
from numpy.testing import assert_allclose, assert_array_equal
from reference import conditioned

import fastlsq as fl
from fastlsq import cython_api


def test_signatures():
    found = {name: re.search('"(.*)"', repr(c))[1] for name, c in cython_api.__pyx_capi__.items()}
    expected = {}
    for name, codes in SIGNATURES.items():
        result, *arguments = (C_NAMES.get(code, "Py_ssize_t *") for code in codes.replace(" ", ""))
        expected[name] = f"{result} ({', '.join(arguments)})"
    assert found == expected


def solve(A, b, weights=None, ridge=0.0, size=None):
    (m, n), k = A.shape, b.shape[1]
    size = call("lstsq_workspace", m, n, k) if size is None else size
    x, rss, rank, work = np.empty((n, k)), np.empty(k), np.empty(1, np.intp), np.zeros(size + 64)
    a_strides, b_strides = ([stride // 8 for stride in each.strides] for each in (A, b))
    status = call(
        "lstsq", m, n, k, A, *a_strides, b, *b_strides, weights, ridge, x, rss, rank, work, size
    )
    assert not work[size:].any()
    return status, x, rss, rank[0]


@pytest.mark.parametrize(
    "shape", [(1, 1), (20, 3), (3, 20), (70, 70), (40, 300), (9000, 12), (900, 280)]
)
@pytest.mark.parametrize("condition", [1, 1e9, 1e20])
@pytest.mark.parametrize("k", [1, 60])
@pytest.mark.parametrize("ridge", [0, 1e-30])
def test_the_workspace_suffices_on_every_rung(shape, condition, k, ridge):
    rng = np.random.default_rng(0)
    A, b = conditioned(rng, *shape, condition)[0][::-1], rng.normal(size=(k, shape[0])).T
    weights = 10.0 ** rng.uniform(-9, 9, shape[0]) if condition > 1 else None
    status, x, rss, rank = solve(A, b, weights, ridge)
    expected = fl.lstsq(A, b, weights=weights, ridge=ridge)
    assert (status, rank) == (OK, expected.rank)
    assert_allclose(x, expected.x, rtol=1e-9)
    assert_allclose(rss, expected.rss, rtol=1e-9, atol=1e-20)


def test_statuses():
    A, b = np.ones((5, 2)), np.ones((5, 1))
    assert solve(A * np.nan, b)[0] == NOT_FINITE
    assert solve(A, b, -np.ones(5))[0] == NEGATIVE_WEIGHT
    assert solve(A, b, ridge=-1)[0] == BAD_ARGUMENT
    outcomes = {solve(A, b, size=size)[0] for size in range(0, 3000, 7)}
    assert outcomes == {WORKSPACE_TOO_SMALL, OK}


@pytest.mark.parametrize(("m", "n"), [(16, 3), (2, 5), (600, 50)])
def test_stack(m, n):
    rng = np.random.default_rng(1)
    A, b, w = rng.normal(size=(19, m, n)), rng.normal(size=(19, m)), rng.uniform(1, 2, (19, m))
    A[4, :, 1] = A[4, :, 0]
    size = call("lstsq_stack_workspace", m, n)
    out = np.empty((19, n)), np.empty(19), np.empty(19, np.intp)
    assert (
        call("lstsq_stack", 19, m, n, A, m * n, n, 1, b, m, 1, w, 0, *out, np.empty(size), size)
        == OK
    )
    expected = fl.lstsq(A, b, weights=w)
    for found, name in zip(out, ["x", "rss", "rank"], strict=True):
        assert_array_equal(found, getattr(expected, name))


@pytest.mark.parametrize("n", [1, 33, 5000])
@pytest.mark.parametrize(("code", "kernel"), [(0, "gaussian"), (1, "tricube"), (3, "bisquare")])
@pytest.mark.parametrize("window", [{"bandwidth": 0.2}, {"span": 0.3}])
def test_local_fit(n, code, kernel, window):
    rng = np.random.default_rng(2)
    data, at = rng.uniform(size=(n, 2)).round(4), rng.uniform(size=700)
    w, values, size = (1.0 + np.arange(n)) % 4, np.empty(700), call("local_fit_workspace", n, 700)
    rule = code, 2, window.get("bandwidth", 0), window.get("span", 0)
    status = call(
        "local_fit", n, data, 2, data[:, 1], 2, w, *rule, 700, at, 1, values, np.empty(size), size
    )
    assert status == OK
    expected = fl.local_regression(*data.T, weights=w, kernel=kernel, degree=2, **window)
    assert_allclose(values, expected.predict(at), rtol=1e-9)


def test_from_numba():
    workspace, lstsq = function("lstsq_workspace"), function("lstsq")

    @numba.njit(nogil=True)
    def slope(A, b):
        m, n = A.shape
        work, x, rss, rank = (
            np.empty(workspace(m, n, 1)),
            np.empty(n),
            np.empty(1),
            np.empty(1, np.intp),
        )
        outputs = x.ctypes.data, rss.ctypes.data, rank.ctypes.data, work.ctypes.data, len(work)
        status = lstsq(m, n, 1, A.ctypes.data, n, 1, b.ctypes.data, 1, 0, 0, 0.0, *outputs)
        return status, x[1], rss, rank, work  # which keeps them alive during the call

    assert slope(np.vander(1.7e9 + np.arange(4), 2, True), np.array([1.0, 3, 5, 7]))[:2] == (OK, 2)


def test_from_a_downstream_project(tmp_path, monkeypatch):
    """It builds against the installed wheel: an editable install hides the .pxd file."""
    if not Path(cython_api.__file__).with_name("cython_api.pxd").exists():
        pytest.skip("fastlsq is installed in editable mode")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    source = Path(__file__).parent / "downstream"
    subprocess.run(["meson", "setup", tmp_path, source], check=True, capture_output=True)
    subprocess.run(["meson", "compile", "-C", tmp_path], check=True, capture_output=True)
    monkeypatch.syspath_prepend(tmp_path)
    rng = np.random.default_rng(3)
    A, b, x = rng.normal(size=(50, 20, 3)), rng.normal(size=(50, 20)), np.empty((50, 3))
    assert importlib.import_module("downstream").solve_each(A, b, x) == OK
    assert_allclose(x, (np.linalg.pinv(A) @ b[..., None])[..., 0], atol=1e-14)


def test_local_fit_finds_the_same_ties():
    x, y, at = np.array([0.1 + 0.2, 0.3, 5, 6]), np.arange(1.0, 5), np.array([0.35])
    value, work = np.empty(1), np.empty(call("local_fit_workspace", 4, 1))
    assert (
        call("local_fit", 4, x, 1, y, 1, None, 1, 1, 1, 0, 1, at, 1, value, work, len(work)) == OK
    )
    assert value[0] == pytest.approx(1.5)
