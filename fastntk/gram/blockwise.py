"""Gram matrices of a kernel that is written as one function of two blocks of rows.

This is the plainest way to write a kernel. The function sees ordinary arrays, and nothing of how
rows are stored or tiles are padded.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.tile import Tile, filled

BlockFunction: TypeAlias = Callable[[Floats, Floats], Floats]  # K(x_i, y_j), from the rows x and y

_DIAGONAL_SIDE = 32  # rows in a block for the diagonal, which trades wasted entries against calls
_COST_OF_A_COLUMN = 2  # nanoseconds for each entry, as for one NumPy operation


def _evaluate(block: BlockFunction, x: Floats, y: Floats) -> Floats:
    values = np.asarray(block(x, y))
    if values.dtype.kind not in "biuf":
        raise TypeError(f"the kernel's _block must return real numbers, not {values.dtype}")
    expected = (len(x), len(y))
    if values.shape != expected:
        raise ValueError(f"the kernel's _block must return shape {expected}, not {values.shape}")
    if np.isnan(values).any():
        raise ValueError("the kernel's _block must return numbers, but it gave NaN for these rows")
    return np.asarray(values, np.float64)


def diagonal(block: BlockFunction, points: Rows) -> Floats:
    """Return K(x, x) for each row."""
    values = np.empty(len(points))
    for span in points.spans(_DIAGONAL_SIDE):
        values[span] = _evaluate(block, points.array(span), points.array(span)).diagonal()
    if (is_negative := values < 0).any():
        raise ValueError(
            f"K(x, x) must not be negative, but it is at row {is_negative.argmax()} of "
            f"{points.name}, where the kernel is therefore not positive definite"
        )
    return values


def entries(block: BlockFunction, left: Rows, right: Rows) -> Entries:
    def of(tile: Tile) -> Floats:
        values = _evaluate(block, left.array(tile.rows), right.array(tile.columns))
        if np.isinf(values).any():  # the diagonal is finite, so no true kernel has such an entry
            raise ValueError("the kernel's _block must return finite numbers, but it gave inf")
        return filled(values)

    return Entries(of, cost=_COST_OF_A_COLUMN * (1 + left.width))
