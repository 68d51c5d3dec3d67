"""The few entries that `step` leaves in doubt, by the plain recursion in double-double numbers.

They are those of nearly equal images, where a ReLU follows a pool, and those of images that a pool
nearly cancels. Each array has a row for each needed pair of pixels down, and a column for each
across. One entry takes some hundred times as long as in float64.
"""

from typing import Any

import numpy as np

from fastntk._arguments import checks
from fastntk._numerics.precise_arrays import DOUBLE_DOUBLE, Doubles
from fastntk._runtime import threads
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.convolutional import strands
from fastntk.kernels.convolutional.network import Activation, Convolution, Network, Operation, Pool
from fastntk.kernels.convolutional.strands import Level
from fastntk.kernels.convolutional.windows import Window
from fastntk.kernels.networks.activations.mixture import RAMP, STEP, template_moments

_BAND = 1 << 14  # pairs in hand at a time
_BYTES_A_PAIR = 100  # two arrays, before and after a pass and between its two axes
_NOT_ZERO = 1e-290


class _Pairs:
    """The pairs of pixels along an axis that have some offsets."""

    def __init__(self, length: int, offsets: Integers) -> None:
        level = Level(length, offsets, np.zeros(len(offsets), np.int64))
        self._length = length
        self._bases = level.bases(within_strands=False)
        by_offset = [np.arange(max(-x, 0), length - max(x, 0)) for x in offsets.tolist()]
        self.x = np.concatenate([np.empty(0, np.int64), *by_offset])
        self.y = self.x + offsets.repeat(level.counts)

    def __len__(self) -> int:
        return len(self.x)

    def find(self, x: Integers, y: Integers) -> Integers:
        """Return the indices of some pairs, or the number of all pairs for one in the padding."""
        is_inside = np.maximum(x, y) < self._length
        places = self._bases[np.where(is_inside, y - x, 0) + self._length - 1] + x
        return np.where(is_inside, places - 1, len(self))


def _needed(operations: tuple[Operation, ...], axis: int, last_length: int) -> list[_Pairs]:
    """Return the pairs before each operation, and after the last, where they are equal pixels."""
    offsets = np.zeros(1, np.int64)
    needed = [_Pairs(last_length, offsets)]
    for operation in reversed(operations):
        if isinstance(operation, Activation):
            needed.insert(0, needed[0])
            continue
        window: Any = operation[axis]
        if isinstance(operation, Pool):
            offsets = strands.pool_offsets(window, offsets)
        else:
            offsets = strands.convolution_links(window, offsets)[1]
        offsets = np.union1d(offsets, [0])
        needed.insert(0, _Pairs(window.length, offsets))
    return needed


def _zeros(height: int, width: int) -> Doubles:
    return Doubles(np.zeros((2, height + 1, width + 1)), np.zeros((2, height + 1, width + 1)))


def _put(array: Doubles, index: Any, values: Doubles) -> None:
    array.high[index] = values.high
    array.low[index] = values.low


def _bands(height: int, width: int) -> list[slice]:
    return threads.spans(0, height, _BAND // max(width, 1) + 1)


def _transposed(array: Doubles) -> Doubles:
    return Doubles(array.high.swapaxes(1, 2), array.low.swapaxes(1, 2))


def _sum_down(
    values: Doubles, window: Window, is_pool: bool, before: _Pairs, after: _Pairs
) -> Doubles:
    """Return the sums over the taps of a window, along the rows."""
    width = values.high.shape[2]
    x = window.taps[after.x]
    y = window.taps[after.y]
    if is_pool:
        x, y = x.repeat(window.size, axis=1), np.tile(y, window.size)
    sources = before.find(x, y).T  # [tap, pair]
    sums = _zeros(len(after), width - 1)
    for band in _bands(len(after), width * len(sources)):
        for k in range(2):
            total = Doubles.of(0.0)
            for taps in _bands(len(sources), width):
                threads.leave_if_abandoned()
                total = total + values[k][sources[taps, band]].sum(0)
            _put(sums, (k, band), total)
    return sums


def _activated(slope: float | None, p: Doubles, q: Doubles, covariance: Doubles) -> tuple[Any, Any]:
    """Return E[φφ] and E[φ′φ′], where a ReLU keeps the variances. That is s·x + (1 − s)·ramp."""
    lib = DOUBLE_DOUBLE
    if slope is None:
        root = lib.sqrt((p * q - covariance * covariance) + (p + q + 0.5) * 0.5)
        angle = lib.atan(covariance / root)
        moments = template_moments(STEP, p, q, 0.5, 0.5, covariance, root, angle, lib.pi / 2)
        return moments[0] / (2 * lib.pi), moments[1] / (2 * lib.pi)
    size = _root(p) * _root(q)
    root = _root(size - covariance) * _root(size + covariance)
    angle = 2 * lib.atan(covariance / (root + size + _NOT_ZERO))
    product, step = template_moments(RAMP, p, q, 0, 0, covariance, root, angle, lib.pi / 2)
    s = Doubles.of(slope)
    line = 2 * s / (1 + s * s)
    kink = (1 - line) / lib.pi
    return line * covariance + kink * product, line + kink * step


def _root(square: Doubles) -> Doubles:
    """Return a root, or a tiny number for a square that is 0 or that rounding has made negative."""
    is_positive = square.high > _NOT_ZERO
    positive = Doubles(np.where(is_positive, square.high, _NOT_ZERO), square.low * is_positive)
    root: Doubles = DOUBLE_DOUBLE.sqrt(positive) * is_positive.astype(float)
    return root


class _Recursion:
    """The recursion between two images, up to some operation."""

    def __init__(
        self, operations: tuple[Operation, ...], x: Doubles, y: Doubles, carry: float
    ) -> None:
        height, width, channels = x.high.shape
        for operation in operations:
            if not isinstance(operation, Activation):
                height, width = operation.down.outputs, operation.across.outputs
        self._down = _needed(operations, 0, height)
        self._across = _needed(operations, 1, width)
        most = max(map(len, self._down)) * max(map(len, self._across))
        remedy = "leave out nearly equal images, or use smaller ones"
        checks.memory(_BYTES_A_PAIR * most, "an entry that float64 leaves in doubt", remedy)

        down, across = self._down[0], self._across[0]
        self.values = _zeros(len(down), len(across))
        for band in _bands(len(down), len(across) * channels):
            threads.leave_if_abandoned()
            products = x[down.x[band, None], across.x] * y[down.y[band, None], across.y]
            by_channel = Doubles(np.moveaxis(products.high, 2, 0), np.moveaxis(products.low, 2, 0))
            covariance = by_channel.sum(0) / float(channels)
            self._set(band, covariance, Doubles.of(0.0), carry)

    def _set(self, band: slice, covariance: Doubles, tangent: Doubles, carry: float) -> None:
        _put(self.values, (0, band, slice(-1)), covariance)
        _put(self.values, (1, band, slice(-1)), tangent + carry * covariance)

    def variances(self, k: int) -> Doubles:
        """Return those of an image with itself, before the operation k."""
        down, across = self._down[k], self._across[k]
        rows = np.flatnonzero(down.x == down.y)
        return self.values[0, rows[:, None], np.flatnonzero(across.x == across.y)]

    def advance(self, k: int, operation: Operation, p: Doubles, q: Doubles) -> None:
        """Apply the operation k, given the two images' variances before it."""
        down, across = self._down[k + 1], self._across[k + 1]
        if not isinstance(operation, Activation):
            is_pool = isinstance(operation, Pool)
            sums = _sum_down(self.values, operation.down, is_pool, self._down[k], down)
            sums = _sum_down(_transposed(sums), operation.across, is_pool, self._across[k], across)
            self.values = _transposed(sums)
        for band in _bands(len(down), len(across)):
            threads.leave_if_abandoned()
            covariance, tangent = (self.values[n, band, :-1] for n in range(2))
            if isinstance(operation, Pool):
                count = float(operation.taps**2)
                self._set(band, covariance / count, tangent / count, 0.0)
            elif isinstance(operation, Convolution):
                covariance = covariance * operation.scale + operation.bias_var
                tangent = tangent * operation.scale + operation.constant
                self._set(band, covariance, tangent, operation.carry)
            else:
                at_x = p[down.x[band, None], across.x]
                at_y = q[down.y[band, None], across.y]
                product, slope = _activated(operation.slope, at_x, at_y, covariance)
                self._set(band, product, slope * tangent, operation.carry)


def _pooled(image: Floats, pools: tuple[Pool, ...]) -> Doubles:
    pixels = Doubles.of(image)
    for pool in pools:
        for window in pool:
            high, low = (np.pad(x, [(0, 1), (0, 0), (0, 0)]) for x in (pixels.high, pixels.low))
            means = Doubles(high, low)[window.taps.T].sum(0) / float(window.size)
            pixels = Doubles(means.high.swapaxes(0, 1), means.low.swapaxes(0, 1))
    return pixels


def entry(network: Network, x: Floats, y: Floats) -> Floats:
    """Return Σ and T after the last operation, for two images [row, column, channel]."""
    operations = network.operations
    last = max((k for k, x in enumerate(operations) if isinstance(x, Activation)), default=0)
    images = [_pooled(image, network.image_pools) for image in (x, y)]
    between = _Recursion(operations, images[0], images[1], network.input_carry)
    within = [_Recursion(operations[:last], image, image, 0.0) for image in images]
    for k, operation in enumerate(operations):
        p, q = (recursion.variances(min(k, last)) for recursion in within)
        between.advance(k, operation, p, q)
        if k < last:
            within[0].advance(k, operation, p, p)
            within[1].advance(k, operation, q, q)
    return np.asarray(between.values.high[:, 0, 0])
