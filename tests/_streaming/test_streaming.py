"""`Accumulator`, and Dask on top of it."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from reference import conditioned, exact_solve, gels, relative_error

import fastlsq as fl

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1000, 3)) + np.array([0, 1.7e9, 5])
Y, W = RNG.normal(size=1000) + X[:, 0], RNG.uniform(0, 2, 1000).round(1)


def assert_same(fit, expected):
    assert fit.names == expected.names
    for name in "coef", "stderr", "rss", "r2", "adj_r2", "fvalue", "aic", "nobs", "rank":
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-10, err_msg=name)


def accumulate(X, y, step, weights=None, intercept=True):
    accumulator = fl.Accumulator(intercept)
    for first in range(0, len(y), step):
        rows = slice(first, first + step)
        accumulator.update(X[rows], y[rows], None if weights is None else weights[rows])
    return accumulator


@pytest.mark.parametrize("step", [1, 7, 1000])
@pytest.mark.parametrize("constant", ["intercept", "column", "none"])
@pytest.mark.parametrize("targets", [Y, np.column_stack([Y, Y**2])])
def test_any_chunks_give_the_whole_fit(step, constant, targets):
    design = X if constant == "intercept" else X - [0, 1.7e9, 0]
    if constant == "column":
        design = np.insert(design, 1, 2.0, axis=1)
    intercept = constant == "intercept"
    accumulator = accumulate(design, targets, step, W, intercept)
    for ridge in 0, 3:
        whole = fl.regress(design, targets, weights=W, intercept=intercept, ridge=ridge)
        assert_same(accumulator.fit(ridge), whole)
    assert len(pickle.dumps(accumulator)) < 40_000


@pytest.mark.parametrize("step", [1, 13, 59, 62])
def test_chunks_with_fewer_rows_than_columns(step):
    rng = np.random.default_rng(step)
    design, y = rng.normal(size=(1000, 60)) + 1e6, np.column_stack([Y, Y**2])
    accumulator = pickle.loads(pickle.dumps(accumulate(design, y, step, W)))
    assert_same(accumulator.fit(), fl.regress(design, y, weights=W))
    few = accumulate(design[:20], Y[:20], step).fit(ridge=2)
    assert_allclose(few.coef, fl.regress(design[:20], Y[:20], ridge=2).coef, rtol=1e-9)


def test_a_row_takes_no_triangle():
    assert len(pickle.dumps(accumulate(np.ones((3, 2000)), Y[:3], 1))) < 200_000


@pytest.mark.parametrize("condition", [1e3, 1e12])
def test_accuracy_of_qr(condition):
    A, b = conditioned(np.random.default_rng(1), 200, 5, condition, 1e-6)
    exact = exact_solve(A, b)[0]
    error = relative_error(accumulate(A, b, 3, intercept=False).fit().coef, exact)
    assert error <= max(1e-13, 10 * relative_error(gels(A, b), exact))


def test_rank_after_many_chunks():
    design = np.column_stack([X[:, 0], X[:, 2], X[:, 0] + X[:, 2], np.full(1000, 0.1)])
    with pytest.warns(fl.RankWarning):
        assert accumulate(np.tile(design, (5, 1)), np.tile(Y, 5), 1).fit().rank == 3


@pytest.mark.parametrize("step", [3, 250, 1000])
@pytest.mark.parametrize("constant", [0, 1e-200, 0.1])
def test_a_column_that_varies_only_in_dropped_rows(step, constant):
    gaps = np.arange(1000) % 5 == 0
    design, y = np.c_[X[:, 0], np.where(gaps, 1, constant), X[:, 2]], np.where(gaps, np.nan, Y)
    accumulator = fl.Accumulator()
    for first in range(0, 1000, step):
        accumulator.update(design[first : first + step], y[first : first + step], missing="drop")
    with pytest.warns(fl.RankWarning):
        fits = accumulator.fit(), fl.regress(design, y, missing="drop")
    expected = np.insert(fl.regress(design[~gaps, ::2], y[~gaps]).coef, 2, 0)
    for fit in fits:
        assert fit.rank == 3
        assert_allclose(fit.coef, expected, atol=1e-13)


def test_chunks_of_unlike_scale():
    x = np.r_[np.zeros(5), X[:20, 0] * 1e-200, X[20:40, 0] * 1e-170]
    assert_same(accumulate(x, Y[:45] * 1e120, 5).fit(), fl.regress(x, Y[:45] * 1e120))


def test_merge_in_any_order_and_by_name():
    frame = pd.DataFrame(X, columns=list("abc"))
    parts = [
        accumulate(frame[i::9][list("bca" if i % 2 else "abc")], Y[i::9], 40) for i in range(9)
    ]
    for order in range(9), [8, 3, 5, 1, 0, 7, 2, 6, 4]:
        merged = fl.Accumulator()
        for i in order:
            merged.merge(pickle.loads(pickle.dumps(parts[i])))
        assert_same(merged.fit(), fl.regress(frame, Y))


def test_threads():
    accumulator = fl.Accumulator()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(accumulator.update, X, Y))
    assert_same(accumulator.fit(), fl.regress(X, Y))


def test_a_rejected_chunk_changes_nothing():
    accumulator = accumulate(X, Y, 300)
    before = pickle.dumps(accumulator)
    for chunk, message in (
        ((X, Y * np.nan), "y has NaN or null in row 0"),
        ((X[:, :2], Y), "X has 2 columns"),
        ((X[:, :2], Y, 0 * W), "X has 2 columns"),
        ((X, Y, -W), "negative"),
        ((X, Y[:5]), "1000 rows"),
    ):
        with pytest.raises(ValueError, match=message):
            accumulator.update(*chunk)
    with pytest.raises(ValueError, match="intercept"):
        accumulator.merge(fl.Accumulator(False))
    assert pickle.dumps(accumulator) == before
    with pytest.raises(ValueError, match="no rows"):
        fl.Accumulator().fit()


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as local, Client(local) as client:
        yield client


@pytest.mark.parametrize("y", [Y, da.from_array(Y, 100), da.from_array(Y, ((0, 333, 0, 667),))])
def test_dask_arrays(cluster, y):
    design = da.from_array(X, (100, 2))
    assert_same(fl.regress(design, y, weights=da.from_array(W, 77)), fl.regress(X, Y, weights=W))
    solution, whole = fl.lstsq(design, y, ridge=2), fl.lstsq(X, Y, ridge=2)
    assert_allclose(solution.x, whole.x, rtol=1e-10)
    assert solution.rss == pytest.approx(whole.rss)


@pytest.mark.parametrize("y_chunk", [100, 101, 250])
def test_unknown_chunk_sizes(cluster, y_chunk):
    kept = (W > 0.5) & (np.arange(1000) // 100 != 4)
    design, y = da.from_array(X, (100, 3)), da.from_array(Y, y_chunk)
    fit = fl.regress(design[da.from_array(kept, 100)], y[da.from_array(kept, y_chunk)])
    assert_same(fit, fl.regress(X[kept], Y[kept]))


def test_dask_frames(cluster):
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=Y)
    frame.loc[5, "a"] = np.nan
    lazy = dd.from_pandas(frame, 10)
    lazy, frame = (
        lazy.map_partitions(lambda part: part[part.index // 100 != 3]),
        frame[frame.index // 100 != 3],
    )
    whole = fl.regress(frame[["a", "b"]], frame["y"], missing="drop")
    for y in lazy["y"], lazy["y"].repartition(npartitions=3), frame["y"]:
        assert_same(fl.regress(lazy[["a", "b"]], y, missing="drop"), whole)
    with pytest.raises(ValueError, match="in chunk 0: X has NaN or null in row 5, column 'a'"):
        fl.regress(lazy[["a", "b"]], lazy["y"])
    with pytest.raises(ValueError, match="indexes of X and y differ"):
        fl.regress(lazy[["b"]], frame["y"][::-1])


def test_a_worker_dies_on_the_way(cluster, tmp_path):
    marker = tmp_path / "died"

    def fragile(block, block_id=None):
        if block_id[0] == 7 and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    design = da.from_array(X, (50, 3)).map_blocks(fragile, meta=X[:0])
    assert_same(fl.regress(design, da.from_array(Y, 50)), fl.regress(X, Y))
    assert marker.exists()


def test_each_chunk_is_read_once():
    reads = []
    table = da.from_array(np.c_[X, Y], (100, 4)).map_blocks(lambda b: reads.append(1) or b, meta=X)
    with dask.config.set(scheduler="synchronous"):
        assert_array_equal(fl.regress(table[:, :3], table[:, 3]).nobs, 1000)
    assert len(reads) == 10


def test_what_one_pass_cannot_do():
    design = da.from_array(X, 100)
    with pytest.raises(ValueError, match="more than one pass"):
        fl.regress(design, Y, cov="hc1")
    with pytest.raises(ValueError, match="read once"):
        fl.lstsq(design, Y, method="sketch")
    with pytest.raises(ValueError, match="X has 1000, y has 5"):
        fl.regress(design, Y[:5])
    with pytest.raises(TypeError, match="cannot be a Dask collection"):
        fl.lowess(design, Y)


@pytest.mark.filterwarnings("ignore::fastlsq.RankWarning")
def test_many_dummies_have_the_rank_of_their_rows():
    rng = np.random.default_rng(1)
    A, rows = np.zeros((1000, 800)), rng.integers(0, 500, 800)
    A[rows, np.arange(800)] = rng.uniform(0.5, 1, 800)
    accumulator = fl.Accumulator(intercept=False)
    accumulator.update(A, np.ones(1000))
    assert accumulator.fit().rank == fl.regress(A, np.arange(1000)).rank - 1 == len(set(rows))
    assert_allclose(accumulator.fit().coef, np.linalg.lstsq(A, np.ones(1000))[0], atol=1e-10)


def test_complex_dask():
    rng = np.random.default_rng(2)
    A, b = rng.normal(size=(30, 3, 2)) @ [1, 1j], rng.normal(size=(30, 2, 2)) @ [1, 1j]
    for matrix, right in (A, b), (A.real, b[:, 0]), (A.astype("F"), b.real.astype("f")):
        lazy, eager = fl.lstsq(da.from_array(matrix, 7), right), fl.lstsq(matrix, right)
        assert_allclose(lazy.x, eager.x, rtol=1e-6, strict=True)
        assert_allclose(lazy.rss, eager.rss)
    b[9, 1] = np.nan
    with pytest.raises(ValueError, match="chunk 1: b has NaN or null in row 2"):
        fl.lstsq(da.from_array(A, 7), b)
