"""Labelled columns, which are taken by position and must therefore come in one order."""

from typing import Any


def _own_labels(data: Any) -> list[Any] | None:
    if hasattr(data, "column_names"):  # Arrow, whose `columns` are the data
        return list(data.column_names)
    if hasattr(data, "coords") and hasattr(data, "dims"):  # xarray
        axis = data.dims[-1]
        return list(data.coords[axis].values.tolist()) if axis in data.coords else None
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


def check(x: Any, y: Any) -> None:
    """Refuse tables, or rows of a list, whose columns are labelled differently."""
    first = None
    for name, data in (("X", x), ("Y", y)):
        for part in data if isinstance(data, list | tuple) else [data]:
            labels = None if type(part) in (list, tuple) else _own_labels(part)
            if labels is not None and first is None:
                first, owner = labels, name
            elif labels is not None and first is not None and not _agree(first, labels):
                if owner == name:
                    raise ValueError(f"the rows of {name} must have the same columns in one order")
                raise ValueError(
                    "X and Y must have the same columns in one order; use Y[X.columns]"
                )
