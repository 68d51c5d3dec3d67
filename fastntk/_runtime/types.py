"""Names for the array types that the package passes around."""

import functools
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Complexes: TypeAlias = NDArray[np.complex128]
Integers: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Big: TypeAlias = Any  # a number of some mpmath context; mpmath has no type for "any of mine"


@functools.cache
def _record_type(names: tuple[str, ...], field_type: Any) -> Any:
    return np.dtype([(name, field_type) for name in names])


def named(table: Any, names: tuple[str, ...]) -> Any:
    """Return a view of a table with one record for each row, and one named field for each column.

    Compiled code can then write `rows[i].variance` for `table[i, 3]`. The table must be contiguous.
    """
    return table.view(_record_type(names, table.dtype))[:, 0]
