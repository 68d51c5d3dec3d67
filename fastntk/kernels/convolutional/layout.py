"""Where an image's tables lie within one array, and which pairs of pixels are signed.

The images of a *block* are the lanes of a vector, so each entry of a table is WIDTH numbers. A
*sheet* is the table of one layer. It has two entries for each pixel, and a last row and column of
zeros for the padding. Those entries are σ and 1/σ, unless a sheet says otherwise.
"""

from typing import NamedTuple

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.kernels.convolutional.network import Activation, Network, Pool

WIDTH = 8  # images in a block
PIXEL = 2 * WIDTH  # numbers for each pixel of a sheet
_LINE = 64  # bytes of a cache line, which a vector should not straddle


def aligned_zeros(length: int) -> Floats:
    """Return zeros that start on a cache line."""
    room = np.zeros(length + WIDTH)
    first = -room.ctypes.data % _LINE // room.itemsize
    return room[first : first + length]


class Sheet(NamedTuple):
    start: int
    height: int
    width: int

    @property
    def pitch(self) -> int:
        """The numbers in one row."""
        return (self.width + 1) * PIXEL

    def within(self, tables: Floats) -> Floats:
        """Return the sheet as a view [row, column, entry, image]."""
        stop = self.start + (self.height + 1) * self.pitch
        return tables[self.start : stop].reshape(self.height + 1, self.width + 1, 2, WIDTH)


class Sheets(NamedTuple):
    """Those of one operation."""

    before: Sheet
    stacked: Sheet  # after the taps down, and before those across
    after: Sheet
    means: Sheet  # of a pool, whose first entry is the mean σ of the taps
    is_signed: bool  # whether the Σ that enters may be negative


class Layout:
    """The tables of a block.

    First come the unit vectors of the input's pixels, as [row, column, channel, image], and then
    the sheets.
    """

    def __init__(self, network: Network) -> None:
        height, width, self.channels = network.shape
        for pool in network.image_pools:
            height, width = pool.down.outputs, pool.across.outputs
        self.length = height * width * self.channels * WIDTH
        self.input = sheet = self._sheet(height, width)
        self.operations: list[Sheets] = []
        is_signed = True
        for operation in network.operations:
            stacked = after = means = sheet
            if not isinstance(operation, Activation):
                height, width = operation.down.outputs, operation.across.outputs
                if not operation.down.is_identity:
                    stacked = self._sheet(height, sheet.width)
                after = self._sheet(height, width)
            elif operation.slope is None:
                after = self._sheet(height, width)
            if isinstance(operation, Pool):
                means = self._sheet(height, width)
            self.operations.append(Sheets(sheet, stacked, after, means, is_signed))
            if isinstance(operation, Activation) and operation.slope is not None:
                is_signed &= operation.slope > 0
            sheet = after
        last = self.operations[-1]
        self.last_pool_cancels = last.is_signed and last.before.height * last.before.width > 1

    def _sheet(self, height: int, width: int) -> Sheet:
        sheet = Sheet(self.length, height, width)
        self.length += (height + 1) * sheet.pitch
        return sheet
