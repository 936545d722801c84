"""Show a fit: as a table for a terminal or a notebook, or as a data frame."""

import html
import itertools
import math
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np

from fastlsq._data.design import Labels
from fastlsq._native.runtime.arrays import Array, freeze

if TYPE_CHECKING:
    from fastlsq._regression.fit import Fit

_MOST_FITS_SHOWN = 5

Rows = list[list[str]]


class Summary(str):
    """Text that a notebook shows as tables."""

    markup: str = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.markup


def _printable(label: Any) -> str:
    """A name cannot break a line or steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(label))


def _text(rows: Rows, left_aligned: tuple[int, ...]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if j in left_aligned else cell.rjust(width)
            for j, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    ]


def _table(rows: Rows, headers: tuple[int, ...], *, header_row: bool) -> str:
    def cell(i: int, j: int) -> str:
        tag = "th" if j in headers or (header_row and i == 0) else "td"
        return f"<{tag}>{html.escape(rows[i][j].strip())}</{tag}>"

    lines = ("".join(cell(i, j) for j in range(len(row))) for i, row in enumerate(rows))
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def _section(fit: "Fit", title: str) -> tuple[str, str]:
    facts = [
        ["Observations", f"{fit.nobs}", "  R-squared", f"{fit.r2:.6g}"],
        ["Residual dof", f"{np.round(fit.dof, 2)}", "  Adjusted R-squared", f"{fit.adj_r2:.6g}"],
        ["Rank", f"{fit.rank}", "  F statistic", f"{fit.fvalue:.6g}"],
        ["Covariance", f"{fit.cov_type}", "  P(F)", f"{fit.f_pvalue:.3g}"],
        ["Residual sum", f"{fit.rss:.6g}", "  Log-likelihood", f"{fit.loglik:.6g}"],
        ["AIC", f"{fit.aic:.6g}", "  BIC", f"{fit.bic:.6g}"],
    ]
    columns = {"coef": (fit.coef, 6)}
    notes = []
    if fit._spec.ridge:
        notes.append(f"Ridge {fit._spec.ridge:g}: the estimates are biased, so no inference.")
    elif fit.cov_type is not None:
        lower, upper = fit.conf_int().T
        columns |= {"stderr": (fit.stderr, 4), "t": (fit.tvalues, 4), "P>|t|": (fit.pvalues, 3)}
        columns |= {"2.5%": (lower, 4), "97.5%": (upper, 4)}
    if not fit._constant:
        notes.append("There is no constant, so R-squared is uncentred.")
    if fit._estimates.unidentified is not None and fit._estimates.unidentified.any():
        notes.append("The columns are dependent: this is the solution of minimum norm.")
    table = [["", *columns]] + [
        [_printable(name), *(f"{values[j]:.{digits}g}" for values, digits in columns.values())]
        for j, name in enumerate(fit.names)
    ]
    above, (header, *below) = _text(facts, (0, 2)), _text(table, (0,))
    rule = "-" * max(len(above[0]), len(header))
    text = "\n".join([title, rule, *above, rule, header, *below, rule, *notes])
    markup = (
        f"<p><b>{html.escape(title)}</b></p>{_table(facts, (0, 2), header_row=False)}"
        f"{_table(table, (0,), header_row=True)}" + "".join(f"<p>{note}</p>" for note in notes)
    )
    return text, markup


def _axis_labels(fit: "Fit") -> list[tuple[str, Any]]:
    """For each of the fits' axes, its name and its labels."""
    (_, targets, _, first), shape = fit._labels, fit.shape
    axes: list[tuple[str, Any]] = [
        ("fit" if len(shape) == 1 else f"axis{a}", np.arange(size)) for a, size in enumerate(shape)
    ]
    if len(shape) > (first is not None) and targets is not None:
        axes[-1] = "target", np.array([str(label) for label in targets])
    if first is not None:
        axes[0] = first.name, axes[0][1] if first.labels is None else first.labels
    return axes


def labels_of_chosen(labels: Labels, shape: tuple[int, ...], key: tuple[Any, ...]) -> Labels:
    """For ``fit[key]``. An axis keeps its labels if it stays in place."""
    parts: tuple[Any, ...] = (*key, *[slice(None)] * (len(shape) - len(key)))
    regular = not any(part is None or part is ... or np.ndim(part) > 1 for part in parts)
    regular = regular and sum(map(np.ndim, parts)) <= 1
    kept = [regular and (isinstance(part, slice) or np.ndim(part) == 1) for part in parts]
    axis, targets = labels.axis, labels.targets
    if targets is not None and len(shape) > (axis is not None):
        names = np.fromiter(targets, object)[parts[-1], ...] if regular else None
        whole = kept[-1] or not any(kept)
        targets = tuple(np.atleast_1d(names)) if names is not None and whole else None
    if axis is not None:
        every = np.arange(shape[0]) if axis.labels is None else axis.labels
        axis = axis._replace(labels=freeze(every[parts[0]])) if kept[0] else None
    return labels._replace(targets=targets, axis=axis)


def summarise(fit: "Fit") -> Summary:
    axes = _axis_labels(fit)
    sections = []
    fitted = zip(*np.asarray(fit.rank).nonzero(), strict=True) if fit.shape else [()]
    for position in itertools.islice(fitted, _MOST_FITS_SHOWN):
        labels = [f"{name} {values[i]}" for (name, values), i in zip(axes, position, strict=True)]
        if not fit.shape and fit._labels.targets is not None:
            labels = [str(fit._labels.targets[0])]
        title = _printable(": ".join(["Least squares", *labels]))
        sections.append(_section(fit[position] if position else fit, title))
    if math.prod(fit.shape) > len(sections):
        rest = f"{math.prod(fit.shape) - len(sections)} more fits: see fit[i] or fit.to_frame()."
        sections.append((rest, f"<p>{rest}</p>"))
    summary = Summary("\n\n".join(text for text, _ in sections))
    summary.markup = "".join(markup for _, markup in sections)
    return summary


def _portable(labels: Any) -> Array:
    """Labels in the types that polars and Arrow share."""
    labels = np.asarray(labels.astype(str) if hasattr(labels, "to_timestamp") else labels)
    kind = labels.dtype.kind
    if kind in "mM":
        unit = np.datetime_data(labels.dtype)[0]
        dates = kind == "M" and unit in ("Y", "M", "W", "D")
        return labels.astype(f"{kind}8[{'D' if dates else unit if unit in ('us', 'ns') else 'ms'}]")
    if kind == "O" and len(labels) and isinstance(labels[0], tuple):
        return np.array([{f"field_{j}": part for j, part in enumerate(key)} for key in labels])
    if kind == "O" and any(type(key) is int and abs(key) >= 2**63 for key in labels):
        return np.array(list(map(Decimal, labels)))
    return labels


def to_frame(fit: "Fit", backend: str | None) -> Any:
    import narwhals as nw

    library: Any = backend or fit._labels.library or "pandas"
    columns: dict[str, Any] = {}

    def add(name: str, values: Any) -> str:
        while name in columns:
            name += "_"
        columns[name] = values
        return name

    for j, name in enumerate(fit.names):
        add(name, fit.coef[..., j].flatten())
    for j, name in enumerate(fit.names if fit.cov_type is not None else ()):
        add(f"{name}_stderr", fit.stderr[..., j].flatten())
    for name in "r2", "nobs", "rank":
        add(name, np.array(getattr(fit, name)).flatten())
    axes = _axis_labels(fit)
    if library == "pandas":
        import pandas as pd

        indexes = [
            labels.copy(deep=True)
            if isinstance(labels, pd.Index)
            else pd.Index(labels, name=name, tupleize_cols=False)
            for name, labels in axes
        ]
        if len(indexes) > 1:
            indexes = [pd.MultiIndex.from_product([index.to_flat_index() for index in indexes])]
        return pd.DataFrame(columns, index=indexes[0] if indexes else None)
    positions = np.indices(fit.shape).reshape(len(axes), math.prod(fit.shape))
    keys = [
        add(name, _portable(labels)[chosen])
        for (name, labels), chosen in zip(axes, positions, strict=True)
    ]
    ordered = {name: columns[name] for name in keys} | columns
    plain = {name: v.tolist() if v.dtype.kind == "O" else v for name, v in ordered.items()}
    return nw.from_dict(plain, backend=library).to_native()
