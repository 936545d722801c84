"""The pictures hold the right lines."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from reference import RAMP_X, RAMP_Y

import fastlsq as fl
from fastlsq import plot


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO())


def test_fit(ax):
    fit = fl.polyfit(RAMP_X, RAMP_Y, 3)
    assert plot.fit(fit, RAMP_X, RAMP_Y, ax=ax, label="cubic") is ax
    points, curve = ax.lines
    assert_allclose(points.get_ydata(), RAMP_Y)
    assert_allclose(curve.get_ydata(), fit(curve.get_xdata()))
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        fit.interval(6)[1]
    )


def test_several_predictors_and_residuals(ax):
    frame = pd.DataFrame({"a": RAMP_X, "b": RAMP_X**3})
    fit = fl.regress(frame, RAMP_Y)
    plot.fit(fit, frame[["b", "a"]], RAMP_Y, ax=ax)
    assert_allclose(ax.lines[0].get_xdata(), fit.predict(frame))
    assert plot.residuals(fit, frame, RAMP_Y, ax=ax) is ax
    assert np.sum(ax.lines[2].get_ydata() ** 2) == pytest.approx(fit.rss)


def test_smooth_with_dates_and_a_name_that_looks_like_mathematics(ax):
    days = pd.Series(pd.date_range("2024", periods=13), name=r"$\notacommand$")
    fit = fl.lowess(days, RAMP_Y)
    assert plot.smooth(fit, ax=ax) is ax
    assert ax.get_xlabel() == days.name
    assert ax.lines[1].get_xdata()[-1] == days.iloc[-1]
    assert ax.lines[1].get_ydata()[-1] == pytest.approx(fit.fitted[-1])
    assert len(ax.collections) == 1
