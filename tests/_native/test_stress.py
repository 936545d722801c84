"""Threads, processes, signals and memory."""

import multiprocessing
import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import fastlsq as fl
from fastlsq._native.runtime.workers import allowed_workers

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def everything(seed=0):
    """Each of these is large enough to use the pool."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(40_000, 4)), rng.normal(size=40_000)
    return np.concatenate(
        [
            fl.lstsq(X, y).x,
            fl.regress_rolling(X, y, 300).coef[-1],
            fl.regress_groups(X, y, np.arange(40_000) % 500).coef[-1],
            fl.lowess(X[:, 0], y).fitted[:4],
        ]
    )


def run_python(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=120, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@linux_only
def test_eight_threads_share_one_pool():
    expected = [everything(seed % 4) for seed in range(4)] * 8
    before = len(os.listdir("/proc/self/task"))
    with ThreadPoolExecutor(8) as pool:
        assert_array_equal(list(pool.map(everything, np.arange(32) % 4)), expected)
        assert len(os.listdir("/proc/self/task")) <= before + 8


def test_threads_share_a_factor_and_a_local_fit():
    x = np.linspace(0, 9, 20_000)
    factored, fit = fl.factor(np.vander(x, 5)), fl.lowess(x, np.sin(x))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: (*factored.solve(x).x, *fit.interval(3.0)), range(32)))
    assert len(set(results)) == 1


@pytest.mark.filterwarnings("ignore:This process.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_processes_started_while_the_pool_is_busy(start):
    expected, stop = everything(), threading.Event()

    def keep_busy():
        ones = np.broadcast_to(1.0, (10**7, 1))
        while not stop.is_set():
            fl.lstsq(ones, ones)

    busy = threading.Thread(target=keep_busy)
    busy.start()
    try:
        with multiprocessing.get_context(start).Pool(2) as pool:
            found = pool.map_async(everything, [0] * 4).get(timeout=100)
    finally:
        stop.set()
        busy.join()
    assert_array_equal(found, [expected] * 4)


def test_joblib_workers_take_only_their_share():
    with joblib.Parallel(n_jobs=2) as parallel:
        assert_array_equal(
            parallel(joblib.delayed(everything)() for _ in range(2)), [everything()] * 2
        )
        shares = parallel(joblib.delayed(allowed_workers)() for _ in range(2))
    assert max(shares) <= max(os.cpu_count() // 2, 1)


def test_limits_on_workers(monkeypatch):
    with threadpool_limits(1):
        assert allowed_workers() == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1,4")
    assert allowed_workers() == 1


@pytest.mark.resources
@pytest.mark.parametrize(
    "call",
    [
        "fl.lstsq(endless(10**13, 3), endless(10**13))",
        "fl.lstsq(endless(10**9, 600), endless(10**9))",
        "fl.lstsq(endless(10**9, 300), endless(10**9), method='qr')",
        "fl.lstsq(endless(10**12, 20), endless(10**12), method='sketch')",
        "fl.lstsq(np.broadcast_to(noise(400, 30), (10**6, 400, 30)), noise(400), method='svd')",
        "fl.regress_rolling(noise(200_000, 120), noise(200_000), 500)",
        "fl.loess(noise(300_000, 3), noise(300_000)).fitted",
        "fl.loess(noise(30_000, 25), noise(30_000)).fitted",
        "fl.lowess(noise(10**6), np.sin(np.arange(1e6)), iterations=10**6).fitted",
    ],
)
def test_ctrl_c_stops_a_long_call(call):
    """Uninterrupted, each call would outlast the subprocess's time limit or come close."""
    code = f"""
        import signal
        import numpy as np, fastlsq as fl
        endless = lambda *shape: np.broadcast_to(1.0, shape)
        noise = lambda *shape: np.random.default_rng(len(shape)).random(shape)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.7)
        try:
            {call}
        except KeyboardInterrupt:
            print("stopped", fl.lstsq(endless(10**7, 1), 2 * endless(10**7)).x.round(9))
    """
    assert run_python(code) == "stopped [2.]\n"


@linux_only
@pytest.mark.resources
def test_sizes_that_cannot_be_served():
    code = """
        import resource
        import numpy as np, fastlsq as fl
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
        endless = lambda *shape: np.broadcast_to(1.0, shape)
        for call in (
            lambda: fl.lstsq(endless(10**6, 10**6), endless(10**6)),
            lambda: fl.lstsq(endless(2, 2**31 + 5), endless(2)),
            lambda: fl.lstsq(endless(9, 3), endless(9, 2**33)),
            lambda: fl.lstsq(endless(10**11, 4, 2), endless(4)),
            lambda: fl.pinv(endless(10**10, 3)),
            lambda: fl.factor(endless(10**10, 3)),
            lambda: fl.polyfit([1, 2], [1, 2], 10**12),
            lambda: fl.regress(endless(10**5, 10**5), endless(10**5)),
            lambda: fl.regress_rolling(endless(10**10), endless(10**10), 5),
            lambda: fl.regress_rolling(endless(9, 10**5), endless(9), 5),
            lambda: fl.lowess(endless(10**10), endless(10**10)),
        ):
            try:
                call()
            except (MemoryError, ValueError):
                continue
            raise AssertionError(call.__code__.co_firstlineno)
        print(fl.lstsq([[2]], [4]).x)
    """
    assert run_python(code, OPENBLAS_NUM_THREADS="1") == "[2.]\n"


@linux_only
@pytest.mark.resources
def test_memory_is_flat():
    code = f"""
        import contextlib, resource
        import numpy as np, fastlsq as fl
        from fastlsq import compat
        x = np.arange(40.0)
        A, bad, wide = np.vander(x, 9), x * np.nan, np.ones((40, 90))
        calls = [
            lambda: fl.lstsq(A, x), lambda: fl.lstsq(wide, bad), lambda: fl.factor(A).solve(x),
            lambda: fl.lstsq(A, x, method="cholesky"), lambda: fl.regress(x, x).stderr,
            lambda: fl.polyfit(x, bad, 2), lambda: fl.lowess(x, x).predict(3), lambda: fl.pinv(A),
            lambda: fl.regress_rolling(x, x, 5), lambda: compat.lstsq(A, x),
        ]
        def peak(rounds):
            for call in (call for _ in range(rounds) for call in calls):
                with contextlib.suppress(ValueError):
                    call()
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(-peak(500) + peak({int(os.environ.get("FASTLSQ_CALLS", 50_000))} // 10))
    """
    assert int(run_python(code)) < 300  # kB


def test_import_loads_no_extra():
    code = """
        import sys, scipy.linalg
        before = {name.partition(".")[0] for name in sys.modules}
        import fastlsq
        added = {name.partition(".")[0] for name in sys.modules} - before - sys.stdlib_module_names
        print(*[name for name in added if not name.startswith("_")], "scipy.sparse" in sys.modules)
    """
    assert run_python(code) == "fastlsq False\n"


def test_show_config_and_the_cap():
    shown = run_python("import fastlsq; fastlsq.show_config()", FASTLSQ_MAX_ISA="baseline")
    assert "kernels: baseline" in shown
    assert f"fastlsq-core {fl.__version__}," in shown
