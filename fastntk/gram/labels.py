"""Labelled columns, which are taken by position and must therefore come in one order."""

from types import SimpleNamespace
from typing import Any

import numpy as np


def _is_xarray(data: Any) -> bool:
    return hasattr(data, "coords") and hasattr(data, "dims")


def _own_labels(data: Any) -> list[Any] | None:
    if hasattr(data, "column_names"):  # Arrow, whose `columns` are the data
        return list(data.column_names)
    if _is_xarray(data) and data.dims:
        axis = data.dims[-1]
        return list(np.asarray(data.coords[axis]).tolist()) if axis in data.coords else None
    if hasattr(data, "columns"):  # pandas, Polars, Dask
        return list(data.columns)
    if hasattr(data, "_fields"):  # a named tuple as a row
        return list(data._fields)
    return list(data.index) if hasattr(data, "iloc") else None  # a Series as a row


def _agree(first: list[Any], second: list[Any]) -> bool:
    """Labels are compared as text too: a year may have been through a CSV file, or be NaN."""
    texts = [list(map(str, labels)) for labels in (first, second)]
    counting = list(map(str, range(len(first))))  # what a frame has if nobody labelled it
    if texts[0] == texts[1] or (counting in texts and set(texts[0]).isdisjoint(texts[1])):
        return True
    return set(enumerate(first)) == set(enumerate(second))  # by hash, as pandas.NA has no truth


def _dimensions(data: Any) -> tuple[Any, ...]:
    """xarray pairs dimensions by name, so its users do not expect their order to count."""
    return tuple(data.dims) if _is_xarray(data) else ()


def _check_dimensions(x: Any, y: Any, other: str) -> None:
    ours, theirs = _dimensions(x), _dimensions(y)
    if len(ours) == len(theirs) == 2 and (ours[0] == theirs[1] or ours[1] == theirs[0]):
        raise ValueError(
            f"X and {other} must both have their points along the first dimension, but X has "
            f"{ours} and {other} has {theirs}; transpose one of them"
        )


def check_outputs(x: Any, y: Any) -> None:
    """Refuse labels y whose dimension names say that they do not run along the rows of X."""
    ours, theirs = _dimensions(x), _dimensions(y)
    if (
        len(ours) == 2
        and theirs
        and theirs[0] != ours[0]
        and (ours[0] in theirs or theirs[0] == ours[1])
    ):
        raise ValueError(
            f"X and y must both have their points along the first dimension, but X has {ours} and "
            f"y has {theirs}; transpose one of them"
        )


def header(data: Any) -> Any:
    """Return what the checks need of a table, so that the table itself need not be kept."""
    first = data[0] if isinstance(data, list | tuple) and len(data) else data
    columns = _own_labels(first)
    if _is_xarray(data):
        coords = {} if columns is None else {data.dims[-1]: np.fromiter(columns, object)}
        return SimpleNamespace(dims=tuple(data.dims), coords=coords)
    return None if columns is None else SimpleNamespace(columns=columns)


def check_rows(name: str, data: Any) -> None:
    """Refuse a list of rows whose columns are labelled differently."""
    _check_columns({name: data})


def check(x: Any, y: Any, other: str = "Y") -> None:
    """Refuse two tables, or rows of lists, whose columns are labelled differently."""
    _check_dimensions(x, y, other)
    _check_columns({"X": x, other: y})


def _check_columns(tables: dict[str, Any]) -> None:
    first = None
    for name, data in tables.items():
        for part in data if isinstance(data, list | tuple) else [data]:
            labels = None if type(part) in (list, tuple) else _own_labels(part)
            if labels is not None and first is None:
                first, owner = labels, name
            elif labels is not None and first is not None and not _agree(first, labels):
                if owner == name:
                    raise ValueError(f"the rows of {name} must have the same columns in one order")
                raise ValueError(
                    f"X and {name} must have the same columns in one order; use {name}[X.columns]"
                )
