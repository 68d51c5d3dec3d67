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
def _record(names: tuple[str, ...], kind: Any) -> Any:
    return np.dtype([(name, kind) for name in names])


def named(table: Any, names: tuple[str, ...]) -> Any:
    """Return a view of a real or complex table as records, whose fields compiled code can name."""
    return table.view(_record(names, table.dtype))[:, 0]
