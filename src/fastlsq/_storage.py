"""What each public class stores in a pickle, and how every earlier format opens.

A pickle names the class by its public path, and holds ``(format, {field: value})`` with only NumPy
arrays, built-in values and the user's own labels inside. The classes know nothing of it: this
module gives each its ``__getstate__`` and ``__setstate__``, so their insides may change freely.

To change what is stored, add a migration to the class's schema, which raises its format, and add a
file of examples to ``tests/stored``.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlsq._data.design import Axis, Labels
from fastlsq._data.intake import Data
from fastlsq._linalg.factorization import Factorization
from fastlsq._linalg.triangle import Basis, Triangle
from fastlsq._local.result import LocalFit
from fastlsq._native.dense.solution import Solution
from fastlsq._native.many.estimates import Estimates
from fastlsq._native.runtime.arrays import Array, freeze
from fastlsq._native.runtime.spec import Spec, specify
from fastlsq._regression.covariance import Covariance
from fastlsq._regression.fit import Fit
from fastlsq._regression.gram import Gram
from fastlsq._streaming.accumulator import Accumulator, Columns

Fields = dict[str, Any]


class _Schema(NamedTuple):
    save: Callable[[Any], Fields]
    load: Callable[[Any, Fields], None]  # into an empty instance
    migrations: tuple[Callable[[Fields], Fields], ...] = ()  # from format 1 to 2, and so on

    def install(self, owner: Any) -> None:
        newest = 1 + len(self.migrations)

        def set_state(instance: Any, state: tuple[int, Fields]) -> None:
            found, fields = state
            if found > newest:
                raise ValueError(
                    f"this {type(instance).__name__} was stored in format {found} by a newer "
                    f"fastlsq; this one reads formats up to {newest}"
                )
            for migrate in self.migrations[found - 1 :]:
                fields = migrate(fields)
            self.load(instance, fields)

        owner.__getstate__ = lambda instance: (newest, self.save(instance))
        owner.__setstate__ = set_state


def _attributes(names: str, *migrations: Callable[[Fields], Fields]) -> _Schema:
    """For a frozen dataclass that stores these attributes as they are."""

    def load(instance: Any, fields: Fields) -> None:
        for name in names.split():
            object.__setattr__(instance, name, freeze(fields[name]))

    return _Schema(lambda it: {name: getattr(it, name) for name in names.split()}, load, migrations)


# Factorization: its input, which is factored again.


def _save_factorization(it: Factorization) -> Fields:
    matrix = {"A": it._matrix.values, "shape": it.shape, "index": it._matrix.index}
    return matrix | {"weights": it._weights, "ridge": it._spec.ridge, "method": it._spec.method}


def _load_factorization(it: Factorization, fields: Fields) -> None:
    matrix = Data("A", fields["A"], fields["shape"], index=fields["index"])
    spec = specify(ridge=fields["ridge"], method=fields["method"], weights=fields["weights"])
    Factorization.__init__(it, matrix, fields["weights"], spec)


# Fit: those of these arrays that it has, its options and its labels.

_FIT_ARRAYS = (
    *("coef", "rss", "tss", "rank", "nobs", "log_weights", "inner", "origin", "exponents", "shift"),
    *("stretch", "nodes", "root", "meat", "basic", "clusters", "mass", "effective_rows"),
    *("unidentified", "null", "constant", "wald"),
)
_FIT_OPTIONS = "intercept", "degree", "ridge", "cov", "missing", "workers"


def _compact(values: Array) -> Array:
    """In the narrowest type that holds them exactly, as counts and column numbers allow."""
    with np.errstate(all="ignore"):
        narrow = (values.astype(dtype) for dtype in ("u1", "u2", "f4"))
        return next((each for each in narrow if (each == values).all()), values)


def _save_fit(fit: Fit) -> Fields:
    estimates, spec, labels = fit._estimates, fit._spec, fit._labels
    arrays = {name: getattr(estimates, name) for name in _FIT_ARRAYS}
    return {
        "arrays": {name: array for name, array in arrays.items() if array is not None},
        "options": {name: getattr(spec, name) for name in _FIT_OPTIONS},
        "weighted": spec.is_weighted,
        "labels": (labels.columns, labels.targets, labels.library),
        "axis": labels.axis and (labels.axis.name, labels.axis.labels, labels.axis.of_groups),
        "gram": fit._gram and tuple(map(_compact, fit._gram)),
    }


def _fit_parts(fields: Fields) -> tuple[Estimates, Spec, Labels, Gram | None]:
    estimates = Estimates(**{name: freeze(array) for name, array in fields["arrays"].items()})
    weights, clusters = fields["weighted"], fields["options"]["cov"] == "cluster"
    spec = specify(**fields["options"], weights=weights or None, clusters=clusters or None)
    axis = fields["axis"] and Axis(*map(freeze, fields["axis"]))
    gram = fields["gram"] and Gram(*map(np.ndarray.astype, fields["gram"], ("f8", "i4", "i8")))
    return estimates, spec, Labels(*fields["labels"], axis), gram  # type: ignore[call-arg]


def _fit_from_1(old: Fields) -> Fields:
    arrays, model = dict(old["_arrays"]), old["_model"]
    constant_column = arrays.pop("constant_column", None)
    if "clusters" in arrays:
        arrays["clusters"] = arrays["clusters"].astype(float)
    options = {name: model[name] for name in _FIT_OPTIONS}
    fields = {
        "arrays": arrays,
        "options": options | {"degree": None if model["degree"] < 0 else model["degree"]},
        "weighted": _had_weights(arrays, model),
        "labels": (model["labels"], model["targets"], model["library"]),
        "axis": None,
        "gram": None,
    }
    if "axis" in model:
        fields["axis"] = model["axis"], model.get("groups", model.get("index")), "groups" in model
    if "gram" in model:  # both triangles, of which only the upper is read; or nothing
        fields["gram"] = model["gram"] or (np.empty(0), np.empty(0), np.zeros(1))
    if constant_column is not None and "meat" in arrays and not model["intercept"]:
        arrays["wald"] = _wald_without(constant_column, *_fit_parts(fields)[:2])
    return fields


def _had_weights(arrays: Fields, model: Fields) -> bool:
    """Format 1 kept only their logs' sum. Decay alone makes that a multiple of the summed ages."""
    logs, ages = arrays.get("log_weights", 0.0), arrays["nobs"] * (arrays["nobs"] - 1.0)
    if model.get("axis") == "row" and np.any(logs) and ages.max() > 0:
        return not np.allclose(logs, ages * min(np.sum(logs) / ages.sum(), 0), rtol=1e-9, atol=0)
    return bool(np.any(logs))


def _wald_without(constant: Array, estimates: Estimates, spec: Spec) -> Array:
    """Format 1 kept the column to leave out of Wald's test, not the result."""
    covariance = Covariance(estimates, spec)
    constant = constant[..., None, :] if estimates.shares_designs else constant
    with np.errstate(all="ignore"):
        root = covariance.working_root()
        lengths = np.linalg.norm(root, axis=-2)
        lengths = np.where(constant | (lengths == 0), np.inf, lengths)
        inverse = np.linalg.pinv(np.nan_to_num(root / lengths[..., None, :]), rcond=1e-7)
        scores = (covariance.working_solution() / lengths)[..., None, :] @ inverse
        statistic = np.sum(scores**2, axis=(-1, -2)) / (estimates.aligned().rank - 1)
    return np.where(constant.sum(axis=-1) == 1, statistic, np.nan)


# Accumulator: what its first chunk fixed, and its levels of triangles.

_TRIANGLE = "rows", "kept", "log_weights", "precisions", "lightest", "heaviest"
_BASIS = "scales", "shifts", "root_weight_scale"


def _save_triangle(triangle: Triangle) -> Fields:
    return (
        {name: getattr(triangle, name) for name in _TRIANGLE}
        | {name: getattr(triangle.basis, name) for name in _BASIS}
        | {"even": triangle.even and _save_triangle(triangle.even)}
    )


def _load_triangle(fields: Fields) -> Triangle:
    basis = Basis(stretch=1.0, **{name: fields[name] for name in _BASIS})
    even = fields["even"] and _load_triangle(fields["even"])
    return Triangle(basis=basis, even=even, **{name: fields[name] for name in _TRIANGLE})


def _save_accumulator(it: Accumulator) -> Fields:
    columns, levels = it._state
    return {
        "intercept": it.intercept,
        "columns": columns
        and {
            "predictors": columns.predictors,
            "target_shape": columns.target_shape,
            "labels": columns.labels.columns,
            "targets": columns.labels.targets,
            "library": columns.labels.library,
        },
        "levels": [list(map(_save_triangle, level)) for level in levels],
    }


def _load_accumulator(it: Accumulator, fields: Fields) -> None:
    Accumulator.__init__(it, fields["intercept"])
    columns = fields["columns"]
    if columns is not None:
        labels = Labels(columns["labels"], columns["targets"], columns["library"])
        levels = tuple(tuple(map(_load_triangle, level)) for level in fields["levels"])
        it._state = Columns(columns["predictors"], columns["target_shape"], labels), levels


def _accumulator_from_1(old: Fields) -> Fields:
    """It had one precision for all predictors, and of the weights only their product."""

    def completed(triangle: Fields) -> Fields:
        columns, typical = old["columns"], math.exp(triangle["log_weights"] / triangle["kept"])
        precision = float(np.finfo("f" if columns["single"] else "d").eps)
        added = {"precisions": np.full(columns["predictors"], precision), "even": None}
        return triangle | added | {"lightest": typical, "heaviest": typical}

    return old | {"levels": [list(map(completed, level)) for level in old["levels"]]}


_SCHEMAS = {
    Solution: _attributes("x rss rank cond method"),
    Factorization: _Schema(_save_factorization, _load_factorization),
    Fit: _Schema(
        _save_fit, lambda it, fields: Fit.__init__(it, *_fit_parts(fields)), (_fit_from_1,)
    ),
    Accumulator: _Schema(_save_accumulator, _load_accumulator, (_accumulator_from_1,)),
    LocalFit: _attributes(
        "x y weights bandwidth span kernel degree iterations "
        "_spreads _labels _target _dates _missing _workers _widens _x_low",
        lambda old: old | {"_widens": False, "_x_low": None},
    ),
}
for _owner, _schema in _SCHEMAS.items():
    _schema.install(_owner)
