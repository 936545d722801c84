"""A fit for each group of rows, or for each window of them."""

import math
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastlsq._errors import BadValueError
from fastlsq._faults import explain_bad_value
from fastlsq._intake import Data, Missing, check_axes, check_rows, take, take_row_weights
from fastlsq._numbers import Array
from fastlsq._options import positive_number, whole_number
from fastlsq._problems import Problems, gaps_differ
from fastlsq._regression.api import Covariance, take_error_structure
from fastlsq._regression.estimate import (
    Arrays,
    Model,
    Solve,
    conclude,
    describe,
    estimate,
    join,
    labels_of,
    open_fits,
    warn_if_deficient,
)
from fastlsq._regression.fit import Fit
from fastlsq._regression.keys import rows_by_key, take_keys
from fastlsq._regression.origins import Origins, about_origins, restore
from fastlsq._stored import freeze


def regress_groups(
    X: Any,
    y: Any,
    groups: Any,
    *,
    intercept: bool = True,
    weights: Any = None,
    sigma: Any = None,
    ridge: float = 0.0,
    cov: Covariance = None,
    clusters: Any = None,
    missing: Missing = "raise",
    workers: int | None = None,
) -> Fit:
    """A regression for each group of rows.

    Parameters
    ----------
    X : (m,) or (m, p) array_like, or data frame
    y : (m,) or (m, k) array_like
    groups : (m,) array_like
        Each row's key: numbers, text, dates, categories or structs, in any order.
    intercept, weights, sigma, ridge, cov, clusters, missing, workers
        As in `regress`, with one weight a row. Pass `cov` if you want standard errors.

    Returns
    -------
    Fit
        Fit g belongs to ``fit.groups[g]``, which are sorted; ordered categories keep their order.

    Examples
    --------
    >>> fit = fl.regress_groups([0, 0, 1, 1], [1, 5, 3, 4], ["b", "a", "b", "a"])
    >>> fit.groups.tolist(), fit.coef.tolist()
    (['a', 'b'], [[5.0, -1.0], [1.0, 2.0]])
    """
    design, targets, row_weights = _take_table(X, y, weights)
    model = describe(intercept, -1, ridge, cov, missing, workers, weights is not None)
    model |= labels_of(design, targets)
    solve, cluster_keys = take_error_structure(design, y, weights, sigma, clusters, model, groups)
    keys = take_keys(groups, "groups", missing)
    check_rows(design.shape[0], design, targets, keys.data)
    model |= {"groups": keys.labels, "axis": str((keys.data.labels or ["group"])[0])}

    table = _Table.of(design, targets, row_weights, model, (keys.codes, len(keys.labels)))
    problems = table.problems()
    if cluster_keys is not None:
        # A cluster's part of each group is a cluster of its own, so a group's codes are a run.
        pairs = keys.codes * (len(cluster_keys.labels) + 1) + cluster_keys.codes
        problems.index = cluster_keys.keyed_rows()
        problems.clusters = take_keys(pairs, "clusters", None).codes
    problems.index, starts = rows_by_key(keys, problems.index)
    sizes = np.diff(starts)
    # NumPy sorts 16-bit integers in linear time.
    order = sizes.astype(np.min_scalar_type(sizes.max(initial=0))).argsort(kind="stable")
    problems.ranges = starts[:-1], starts[1:], order
    split = gaps_differ(targets, missing) if targets.ndim == 2 else False
    return warn_if_deficient(table.fit(problems, model, solve, split, None))


def regress_rolling(
    X: Any,
    y: Any,
    window: int | None,
    *,
    min_rows: int | None = None,
    halflife: float | None = None,
    intercept: bool = True,
    weights: Any = None,
    sigma: Any = None,
    ridge: float = 0.0,
    cov: Covariance = None,
    clusters: Any = None,
    missing: Missing = "raise",
    workers: int | None = None,
) -> Fit:
    """A regression for the window that ends at each row, at a cost that ignores its length.

    Parameters
    ----------
    X : (m,) or (m, p) array_like, or data frame
    y : (m,) or (m, k) array_like
    window : int or None
        Fit i has the rows from ``i - window + 1`` to i. None takes all rows so far.
    min_rows : int, optional
        A fit with fewer usable rows is NaN. By default, a fit needs as many as it has
        coefficients, and `window` rows to have passed.
    halflife : float, optional
        In rows: each row's weight halves that often. Inference counts the rows by that weight.
    intercept, weights, sigma, ridge, cov, clusters, missing, workers
        As in `regress`, with one weight a row. Pass `cov` if you want standard errors. `sigma`
        and robust covariances cost a window's length per row. `sigma` excludes `halflife`.

    Returns
    -------
    Fit

    Examples
    --------
    >>> fl.regress_rolling([0, 1, 2, 3], [0, 1, 4, 9], 2).coef[:, 1]
    array([nan,  1.,  3.,  5.])
    """
    design, targets, row_weights = _take_table(X, y, weights)
    model = describe(intercept, -1, ridge, cov, missing, workers, weights is not None)
    model |= labels_of(design, targets)
    solve, keys = take_error_structure(design, y, weights, sigma, clusters, model)
    rows = design.shape[0]
    index = targets.index if design.index is None else design.index
    model |= {"axis": "row", "index": None if index is None else index.copy(deep=True)}
    if window is not None:
        window = whole_number(window, "window", 1)
    length, first_ready = min(window or rows, rows), 0
    if min_rows is None:
        coefficients = max(math.prod(design.shape[1:]) + model["intercept"], 1)
        min_rows, first_ready = (
            min(coefficients, window or coefficients),
            min(window or 1, rows + 1) - 1,
        )
    least = min(whole_number(min_rows, "min_rows", 1, window or math.inf), rows + 1)
    log_decay = 0 if halflife is None else -math.log(2) / positive_number(halflife, "halflife")
    if log_decay and sigma is not None:
        raise ValueError("halflife cannot be combined with sigma")

    def by_summaries(problems: Problems, model: Model) -> Arrays:
        return open_fits(problems, model).roll(length, least, first_ready, log_decay, model["cov"])

    def by_rows(problems: Problems, model: Model) -> Arrays:
        ends = np.arange(1, rows + 1)
        starts = np.maximum(ends - length, 0)
        order = (ends - starts).argsort(kind="stable")
        arrays = solve(replace(problems, ranges=(starts, ends, order)), model)
        return _blanked(arrays, (arrays["nobs"] < least) | (ends <= first_ready))

    table = _Table.of(design, targets, row_weights, model)
    if keys is not None and keys.sizes[-1]:  # a row with no cluster is a gap
        keyed = np.where(keys.codes < len(keys.labels), 0.0, np.nan)
        targets = replace(table.targets, values=(table.targets.array().T + keyed).T)
        table = table._replace(targets=targets)
    problems = table.problems()
    problems.clusters = None if keys is None else keys.codes
    summaries_do = log_decay or (sigma is None and model["cov"] in (None, "classical"))
    route = by_summaries if summaries_do else by_rows
    return warn_if_deficient(table.fit(problems, model, route, True, length))


def _blanked(arrays: Arrays, short: Array) -> Arrays:
    for name, blank in {"coef": np.nan, "inner": np.nan, "rss": np.nan, "rank": 0}.items():
        if name in arrays:
            arrays[name] = np.where(short, blank, arrays[name].T).T.copy()
    if "unidentified" in arrays:
        flags = arrays.pop("unidentified") & ~short[:, None]
        arrays |= {"unidentified": flags} if flags.any() else {}
    return freeze(arrays)


def _take_table(X: Any, y: Any, weights: Any) -> tuple[Data, Data, Data | None]:
    design, targets = take(X, "X", times=True), take(y, "y")
    check_axes(design, targets)
    if not design.shape[0]:
        raise ValueError("there are no rows to fit")
    return design, targets, take_row_weights(weights, design, targets)


class _Table(NamedTuple):
    """The rows that the subsets are taken from."""

    design: Data
    targets: Data
    weights: Data | None
    origins: Origins

    @classmethod
    def of(
        cls,
        design: Data,
        targets: Data,
        weights: Data | None,
        model: Model,
        groups: tuple[Array, int] | None = None,
    ) -> Self:
        origins = Origins(None, None)
        if model["intercept"]:
            design, targets, origins = about_origins(design, targets, groups)
        return cls(design, targets, weights, origins)

    def problems(self) -> Problems:
        w = None if self.weights is None else self.weights.array()
        X, y = self.design.values, self.targets.values
        return Problems(X, y, w, self.targets.ndim == 1, keep_basis=bool(self.origins))

    def fit(
        self,
        problems: Problems,
        model: Model,
        solve: Solve,
        one_target_at_a_time: bool,
        window: int | None,
    ) -> Fit:
        try:
            if problems.one_target or not one_target_at_a_time:
                arrays = estimate(problems, model, solve, window)
            else:
                each = [replace(problems, y=y, one_target=True) for y in self.targets.array().T]
                if not each:
                    raise ValueError(f"y must have a column; got shape {self.targets.shape}")
                arrays = join(
                    [estimate(one, model, solve, window) for one in each], (len(each),), 1
                )
        except BadValueError:
            raise explain_bad_value(*self[:3], missing=model["missing"]) from None
        return conclude(restore(arrays, self.origins) if self.origins else arrays, model)
