"""Which pixels a filter reads, along one axis."""

from typing import NamedTuple

import numpy as np

from fastntk._runtime.types import Integers


class Window(NamedTuple):
    """Output i reads the inputs taps[i]. The index `length` stands for the padding."""

    length: int  # of the input
    taps: Integers

    @property
    def outputs(self) -> int:
        return len(self.taps)

    @property
    def size(self) -> int:
        return int(self.taps.shape[1])

    @property
    def is_identity(self) -> bool:
        return np.array_equal(self.taps, identity(self.length).taps)


def identity(length: int) -> Window:
    return Window(length, np.arange(length)[:, None])


def whole(length: int) -> Window:
    return Window(length, np.arange(length)[None])


def sliding(length: int, size: int, stride: int, padding: str | int) -> Window:
    """Return a filter's window. It has no outputs if the filter does not fit."""
    if padding in ("same", "circular"):
        outputs = -(-length // stride)
        before = max((outputs - 1) * stride + size - length, 0) // 2
    else:
        before = 0 if padding == "valid" else int(padding)
        outputs = max((length + 2 * before - size) // stride + 1, 0)
    taps = np.arange(outputs)[:, None] * stride + np.arange(size) - before
    if padding == "circular":
        return Window(length, taps % length)
    return Window(length, np.where((taps >= 0) & (taps < length), taps, length))
