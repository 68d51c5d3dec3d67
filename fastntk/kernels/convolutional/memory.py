"""How the loops along a row of a slice find their pairs and their pixels, by flat indices."""

from typing import Any, NamedTuple

from fastntk._runtime.jit import inline
from fastntk._runtime.simd import load, repeat, store
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.convolutional.layout import PIXEL, WIDTH
from fastntk.kernels.convolutional.lines import ITEM, X, Y, at
from fastntk.kernels.convolutional.schedule import PAIR
from fastntk.kernels.convolutional.step import Pixel


class Memory(NamedTuple):
    """All that the loops read and write, for a block of images y.

    Each of those goes with the x in the same lane of another block, or all go with one x.
    """

    work: Floats
    lists: Integers  # of `lines`
    x: Floats  # the tables of a block, or those of one image, without the lanes
    y: Floats
    is_one: bool
    above: int  # how far past a pair's other numbers its `above` lies


class Row(NamedTuple):
    """One row of a slice."""

    start: int  # of its place 0, in the workspace
    i: int  # the row of pixels in x
    j: int  # that in y
    pairs: int  # where their list starts
    length: int


class Taps(NamedTuple):
    """Where a list of so many taps starts, and what their three numbers are added to."""

    first: int
    size: int
    x_start: int
    y_start: int
    start: int


@inline
def of_x(memory: Memory, index: int) -> Any:
    if memory.is_one:
        return repeat(load(memory.x, index // WIDTH, 1), WIDTH)
    return load(memory.x, index, WIDTH)


@inline
def columns(memory: Memory, row: Row, n: int) -> tuple[int, int]:
    """Return the columns of pixels that a row's nth pair has in x and in y."""
    return at(memory.lists, row.pairs + n * ITEM + X), at(memory.lists, row.pairs + n * ITEM + Y)


@inline
def pixels(memory: Memory, sheet: int, pitch: int, row: Row, n: int) -> tuple[Pixel, Pixel]:
    """Return the two pixels of a row's nth pair."""
    x_column, y_column = columns(memory, row, n)
    in_x = sheet + row.i * pitch + x_column * PIXEL
    in_y = sheet + row.j * pitch + y_column * PIXEL
    x = Pixel(of_x(memory, in_x), of_x(memory, in_x + WIDTH))
    return x, Pixel(load(memory.y, in_y, WIDTH), load(memory.y, in_y + WIDTH, WIDTH))


@inline
def unit_entries(
    memory: Memory, width: int, channels: int, channel: int, row: Row, n: int
) -> tuple[Any, Any]:
    """Return one channel of the unit vectors of a row's nth pair, in images of some width."""
    x_column, y_column = columns(memory, row, n)
    in_x = ((row.i * width + x_column) * channels + channel) * WIDTH
    in_y = ((row.j * width + y_column) * channels + channel) * WIDTH
    return of_x(memory, in_x), load(memory.y, in_y, WIDTH)


@inline
def place(row: Row, n: int) -> int:
    return row.start + (n + 1) * PAIR


@inline
def add(work: Floats, index: int, values: Any) -> None:
    store(work, index, load(work, index, WIDTH) + values)
