"""The loops along a row for a first attempt at a slice, which carries Σ itself and no deficits.

That takes about 0.6 of the time, and is as good wherever few pairs of pixels are nearly parallel.
Each activation finds the largest risk of any pair, as later layers may leave no other. If that is
too large, `walk` takes the slice again by `rows`. An attempt's last activation writes the deficits.
"""

from typing import Any

from fastntk._runtime.jit import inline, uncounted
from fastntk._runtime.simd import choose, load, repeat, store
from fastntk.kernels.convolutional import memory as access
from fastntk.kernels.convolutional import step
from fastntk.kernels.convolutional.layout import PIXEL, WIDTH
from fastntk.kernels.convolutional.lines import ITEM, PLACE, at
from fastntk.kernels.convolutional.memory import Memory, Row, Taps
from fastntk.kernels.convolutional.schedule import PAIR
from fastntk.kernels.convolutional.step import Pair


@inline
def _read(memory: Memory, index: int) -> tuple[Any, Any]:
    return load(memory.work, index, WIDTH), load(memory.work, index + WIDTH, WIDTH)


@inline
def _write(memory: Memory, index: int, covariance: Any, tangent: Any) -> None:
    store(memory.work, index, covariance)
    store(memory.work, index + WIDTH, tangent)


@inline
def _write_activated(memory: Memory, index: int, pair: Pair, size: Any, is_last: bool) -> None:
    _write(memory, index, pair.below if is_last else size - pair.below, pair.tangent)


@uncounted
def from_pixels(memory: Memory, layer: Any, channels: int, row: Row) -> None:
    sheet, pitch, carry = layer.after, layer.after_pitch, layer.carry
    width = pitch // PIXEL - 1
    for n in range(row.length):
        cosine = repeat(0.0, WIDTH)
        for channel in range(channels):
            x_entry, y_entry = access.unit_entries(memory, width, channels, channel, row, n)
            cosine += x_entry * y_entry
        x, y = access.pixels(memory, sheet, pitch, row, n)
        covariance = x.root * y.root * cosine
        _write(memory, access.place(row, n), covariance, carry * covariance)


@uncounted
def _sums(memory: Memory, first: int, size: int, start: int) -> tuple[Any, Any]:
    """Return the sums of Σ and of T, over so many taps of a list."""
    covariance, tangent = _read(memory, start + at(memory.lists, first + PLACE))
    for n in range(1, size):
        of_tap = _read(memory, start + at(memory.lists, first + n * ITEM + PLACE))
        covariance += of_tap[0]
        tangent += of_tap[1]
    return covariance, tangent


@uncounted
def stack_down(memory: Memory, taps: Taps, row: Row) -> None:
    for n in range(row.length):
        covariance, tangent = _sums(memory, taps.first, taps.size, taps.start + (n + 1) * PAIR)
        _write(memory, access.place(row, n), covariance, tangent)


@uncounted
def stack_across(memory: Memory, layer: Any, taps: Taps, row: Row) -> None:
    scale, bias_var, constant, carry = layer.scale, layer.bias_var, layer.constant, layer.carry
    for n in range(row.length):
        covariance, tangent = _sums(
            memory, taps.first + n * taps.size * ITEM, taps.size, taps.start
        )
        covariance = scale * covariance + bias_var
        _write(
            memory,
            access.place(row, n),
            covariance,
            scale * tangent + constant + carry * covariance,
        )


@uncounted
def activate(
    memory: Memory, layer: Any, row: Row, is_relu: bool, is_signed: bool, risks: int
) -> None:
    sheet, activated, pitch = layer.after, layer.activated, layer.after_pitch
    slope, carry, is_last = layer.slope, layer.activation_carry, layer.ends_attempt != 0
    largest = load(memory.work, risks, WIDTH)
    least_sine = repeat(1.0, WIDTH)
    for n in range(row.length):
        index = access.place(row, n)
        x, y = access.pixels(memory, sheet, pitch, row, n)
        covariance, tangent = _read(memory, index)
        size = x.root * y.root
        pair = Pair(size - covariance, tangent, size + covariance)
        if is_relu:
            pair, sine = step.relu(pair, x, y, slope, carry, is_signed)
            least_sine = choose(sine - least_sine, least_sine, sine)
        else:
            x_after, y_after = access.pixels(memory, activated, pitch, row, n)
            pair, risk = step.erf(pair, x, y, x_after.root, y_after.root, carry)
            size = x_after.root * y_after.root
            largest = choose(risk - largest, risk, largest)
        _write_activated(memory, index, pair, size, is_last)
        if is_signed and is_last:
            store(memory.work, index + memory.above, pair.above)
    risk = step.relu_risk(least_sine)
    store(memory.work, risks, choose(risk - largest, risk, largest))
