"""Pictures of fits. They need matplotlib, which the `plot` extra installs.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastlsq._data.frames import select_columns
from fastlsq._data.intake import Data, check_rows, is_sparse, take
from fastlsq._local.result import LocalFit
from fastlsq._native.runtime.arrays import Array
from fastlsq._regression.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["fit", "residuals", "smooth"]

_CURVE_POINTS = 400
_MANY_POINTS = 2000  # beyond these, points get fainter and are drawn as an image


def _axes(ax: "Axes | None", x_label: Any, y_label: Any) -> "Axes":
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    ax.set_xlabel(str(x_label), parse_math=False)  # a dollar sign in a name is only that
    ax.set_ylabel(str(y_label), parse_math=False)
    return ax


def _on_axis(x: Array, *, dates: bool) -> Array:
    return (x * 1e6).astype("M8[us]") if dates else x


def _points(ax: "Axes", x: Array, y: Array) -> None:
    crowd = max(len(x) / _MANY_POINTS, 1)
    size = 5 if len(x) <= 100 else 2.5
    ax.plot(x, y, "o", color="0.45", ms=size, mew=0, alpha=max(0.7 / crowd**0.5, 0.05),
            rasterized=crowd > 1, zorder=1)  # fmt: skip


def _curve(
    ax: "Axes", model: Any, x: Array, level: float | None, style: Any, *, dates: bool
) -> None:
    grid = np.linspace(x[np.isfinite(x)].min(), x[np.isfinite(x)].max(), _CURVE_POINTS)
    lines = ax.plot(_on_axis(grid, dates=dates), model.predict(grid), **style)
    if level is not None:
        bands = model.interval(grid, level).reshape(_CURVE_POINTS, -1, 2).transpose(1, 2, 0)
        for line, band in zip(lines, bands, strict=True):
            ax.fill_between(
                _on_axis(grid, dates=dates), *band, color=line.get_color(), alpha=0.2, lw=0
            )
    if dates:
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        ax.xaxis.set_major_locator(AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))


def _observed(model: Fit, X: Any, y: Any) -> tuple[Data, Data, Array]:
    if not isinstance(model, Fit):
        raise TypeError(f"fit must be a Fit; got {type(model).__name__}. See also plot.smooth")
    X = X.toarray() if is_sparse(X) else X
    if model.shape:
        raise ValueError("only one fit can be drawn; choose it with fit[i]")
    design, target = (
        take(select_columns(X, "X", model._labels.columns), "X", times=True),
        take(y, "y"),
    )
    if target.ndim != 1:
        raise ValueError(f"y must be a vector; got shape {target.shape}")
    check_rows(target.shape[0], target, design)
    return design, target, np.column_stack([design.floats()])


def fit(
    fit: Fit, X: Any, y: Any, *, level: float | None = 0.95, ax: "Axes | None" = None, **style: Any
) -> "Axes":
    """The data with the fitted curve; for several predictors, y against its fitted values.

    Parameters
    ----------
    fit : Fit
    X, y : array_like
        The data, which a fit does not keep.
    level : float or None
        Of the confidence band around a curve.
    ax : matplotlib.axes.Axes, optional
    **style
        For the line, such as `label` or `color`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    design, target, points = _observed(fit, X, y)
    y_label = (target.labels or "y")[0]
    if points.shape[1] != 1:
        ax, fitted = _axes(ax, "fitted", y_label), fit.predict(points)
        _points(ax, fitted, target.floats())
        ends = [np.nanmin(fitted), np.nanmax(fitted)]
        ax.plot(ends, ends, **style)
        return ax
    ax = _axes(ax, (design.labels or "x")[0], y_label)
    _points(ax, _on_axis(points[:, 0], dates=design.dates), target.floats())
    _curve(ax, fit, points[:, 0], level if fit.cov_type else None, style, dates=design.dates)
    return ax


def residuals(fit: Fit, X: Any, y: Any, *, ax: "Axes | None" = None) -> "Axes":
    """The residuals against the fitted values, which shows curvature and uneven variance.

    Parameters
    ----------
    fit, X, y, ax
        As in `fit`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    _, target, points = _observed(fit, X, y)
    ax, fitted = _axes(ax, "fitted", "residual"), fit.predict(points)
    _points(ax, fitted, target.floats() - fitted)
    ax.axhline(0, linewidth=1)
    return ax


def smooth(
    fit: LocalFit, *, level: float | None = 0.95, ax: "Axes | None" = None, **style: Any
) -> "Axes":
    """A local fit of one predictor, with its data and its pointwise confidence band.

    Parameters
    ----------
    fit : LocalFit
    level, ax, **style
        As in `fit`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(fit, LocalFit):
        raise TypeError(f"fit must be a LocalFit; got {type(fit).__name__}. See also plot.fit")
    if fit.x.shape[1] != 1:
        raise ValueError(f"only a fit of one predictor can be drawn; this has {fit.x.shape[1]}")
    ax, x = _axes(ax, (fit._labels or "x")[0], fit._target), fit.x[:, 0]
    _points(ax, _on_axis(x, dates=fit._dates), fit.y)
    _curve(ax, fit, x, level, style, dates=fit._dates)
    return ax
