"""Row i of X meets row i of y, whatever Dask does upstream."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import fastlsq as fl


def merged_frame():
    a = np.random.default_rng(0).normal(size=2000)
    rows = dd.from_pandas(pd.DataFrame({"a": a, "y": 2 * a, "k": np.arange(2000) % 20}), 20)
    return rows.merge(dd.from_pandas(pd.DataFrame({"k": range(20), "w": 1.0}), 10), on="k")


@pytest.mark.parametrize("arrays", ["", "X", "y", "Xy"])
@pytest.mark.parametrize("shuffle", [merged_frame, lambda: merged_frame().shuffle("y")])
def test_rows_stay_paired_after_a_shuffle(arrays, shuffle):
    frame = shuffle()
    X, y = frame[["a"]], frame.y + 1
    X = X.to_dask_array() if "X" in arrays else X
    y = y.to_dask_array(lengths=True) if "y" in arrays else y
    assert_allclose(fl.regress(X, y, weights=frame.w).coef, [1, 2])


def test_a_clusters_shuffles_keep_their_order():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as local, Client(local):
        frame = merged_frame()
        assert_allclose(fl.regress(frame[["a"]], frame.y + 1).coef, [1, 2])
        assert_allclose(fl.lstsq(frame[["a"]].to_dask_array(), frame.y.to_dask_array()).x, [2])


def test_upstream_tasks_run_once():
    calls = []

    def load(number):
        calls.append(number)
        return pd.DataFrame({"a": [0.0, number], "b": [1.0, number**2], "y": [1, 2.0]})

    frame = dd.from_map(load, range(6), meta=load(0)).map_partitions(lambda part: part + 1)
    calls.clear()
    fl.regress(frame[["a", "b"]], frame.y, weights=frame.b)
    assert sorted(calls) == list(range(6))
