"""The loops that apply the functions of `step` along one row of a slice.

They have no mathematics. Slices and sums lie in the workspace, and are addressed by flat indices.
"""

from typing import Any, NamedTuple

from fastntk._runtime.jit import inline, uncounted
from fastntk._runtime.simd import like, load, repeat, store
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.convolutional import step
from fastntk.kernels.convolutional.layout import PIXEL, WIDTH
from fastntk.kernels.convolutional.lines import PLACE, SUM, TERM, X, Y, entry
from fastntk.kernels.convolutional.schedule import BOUND_ABOVE, BOUND_BELOW, PAIR
from fastntk.kernels.convolutional.step import Pair, Pixel


class Images(NamedTuple):
    """A block of images y, each with the x in the same lane of a block, or all with one x."""

    x: Floats  # the tables of a block, or those of one image, without the lanes
    y: Floats
    is_one: bool


class Row(NamedTuple):
    """One row of a slice."""

    start: int  # of its place 0, in the workspace
    i: int  # the row of pixels in x
    j: int  # that in y
    columns: Integers  # the `pairs` of its line
    length: int


@inline
def _of_x(images: Images, at: int) -> Any:
    if images.is_one:
        return repeat(load(images.x, at // WIDTH, 1), WIDTH)
    return load(images.x, at, WIDTH)


@inline
def _pixels(images: Images, x_at: int, y_at: int) -> tuple[Pixel, Pixel]:
    x = Pixel(_of_x(images, x_at), _of_x(images, x_at + WIDTH))
    return x, Pixel(load(images.y, y_at, WIDTH), load(images.y, y_at + WIDTH, WIDTH))


@inline
def _pixels_of(images: Images, sheet: int, pitch: int, row: Row, n: int) -> tuple[Pixel, Pixel]:
    """Return the two pixels of a row's nth pair."""
    x_at = sheet + row.i * pitch + entry(row.columns, n, X) * PIXEL
    y_at = sheet + row.j * pitch + entry(row.columns, n, Y) * PIXEL
    return _pixels(images, x_at, y_at)


@inline
def _place(row: Row, n: int) -> int:
    return row.start + (n + 1) * PAIR


@inline
def _read(work: Floats, at: int, is_signed: bool) -> Pair:
    below = load(work, at, WIDTH)
    above = load(work, at + 2 * WIDTH, WIDTH) if is_signed else like(below, 0.0)
    return Pair(below, load(work, at + WIDTH, WIDTH), above)


@inline
def _write(work: Floats, at: int, pair: Pair, is_signed: bool) -> None:
    store(work, at, pair.below)
    store(work, at + WIDTH, pair.tangent)
    if is_signed:
        store(work, at + 2 * WIDTH, pair.above)


@inline
def _add(work: Floats, at: int, values: Any) -> None:
    store(work, at, load(work, at, WIDTH) + values)


@uncounted
def from_pixels(work: Floats, images: Images, layer: Any, channels: int, row: Row) -> None:
    width = layer.after_pitch // PIXEL - 1
    for n in range(row.length):
        x_at = (row.i * width + entry(row.columns, n, X)) * channels * WIDTH
        y_at = (row.j * width + entry(row.columns, n, Y)) * channels * WIDTH
        apart = together = repeat(0.0, WIDTH)
        for channel in range(channels):
            x_entry = _of_x(images, x_at + channel * WIDTH)
            y_entry = load(images.y, y_at + channel * WIDTH, WIDTH)
            apart += (x_entry - y_entry) * (x_entry - y_entry)
            together += (x_entry + y_entry) * (x_entry + y_entry)
        x, y = _pixels_of(images, layer.after, layer.after_pitch, row, n)
        _write(work, _place(row, n), step.from_pixels(x, y, apart, together, layer.carry), True)


@uncounted
def from_pool(work: Floats, images: Images, layer: Any, sums: int, row: Row, doubts: int) -> None:
    """Write a row from that of the pool's sums which starts at `sums`, and add up its doubts."""
    square_scale = layer.scale * layer.scale
    for n in range(row.length):
        at = sums + (entry(row.columns, n, PLACE) - 1) * layer.sums_pair
        x, y = _pixels_of(images, layer.after, layer.after_pitch, row, n)
        x_means, y_means = _pixels_of(images, layer.means, layer.after_pitch, row, n)
        size = x.root * y.root
        below, tangent, _ = _read(work, at, False)
        means = Pair(below * square_scale, tangent * square_scale, size)
        most_above = load(work, at + BOUND_ABOVE, WIDTH) if layer.is_signed else 2.0 * size
        bounds = Pair(load(work, at + BOUND_BELOW, WIDTH), size, most_above)
        pair, doubt = step.pooled(means, bounds, x, y, x_means.root, y_means.root, layer.roundings)
        _write(work, _place(row, n), pair, layer.is_signed)
        _add(work, doubts, doubt)
        _add(work, doubts + WIDTH, size)


class Taps(NamedTuple):
    """The taps of one pair are `count` rows of a list from `first` on, plus three starts."""

    rows: Integers
    first: int
    count: int  # type: ignore[assignment]
    x_start: int
    y_start: int
    start: int


@inline
def _tap(work: Floats, images: Images, taps: Taps, n: int, x: Pixel, y: Pixel, signed: bool) -> Any:
    pair = _read(work, taps.start + entry(taps.rows, taps.first + n, PLACE), signed)
    x_root = _of_x(images, taps.x_start + entry(taps.rows, taps.first + n, X))
    y_root = load(images.y, taps.y_start + entry(taps.rows, taps.first + n, Y), WIDTH)
    return step.first_tap(pair, x_root, y_root, x, y)


@uncounted
def _stacked(work: Floats, images: Images, taps: Taps, x: Pixel, y: Pixel, signed: bool) -> Pair:
    sums = _tap(work, images, taps, 0, x, y, signed)
    for n in range(1, taps.count):
        sums = step.added(sums, _tap(work, images, taps, n, x, y, signed))
    return step.stacked(sums, x, y)


@uncounted
def stack_down(
    work: Floats, images: Images, layer: Any, taps: Taps, row: Row, is_signed: bool
) -> None:
    """Write a row that has the output's pixels down, and the input's across."""
    for n in range(row.length):
        x, y = _pixels_of(images, layer.stacked, layer.before_pitch, row, n)
        of_pair = Taps(
            taps.rows,
            taps.first,
            taps.count,
            layer.before + entry(row.columns, n, X) * PIXEL,
            layer.before + entry(row.columns, n, Y) * PIXEL,
            taps.start + (n + 1) * PAIR,
        )
        _write(work, _place(row, n), _stacked(work, images, of_pair, x, y, is_signed), is_signed)


@uncounted
def stack_across(
    work: Floats, images: Images, layer: Any, taps: Taps, row: Row, is_signed: bool
) -> None:
    """Finish a row of a convolution, from the row that `stack_down` has written."""
    for n in range(row.length):
        x, y = _pixels_of(images, layer.after, layer.after_pitch, row, n)
        of_pair = Taps(
            taps.rows, n * taps.count, taps.count, taps.x_start, taps.y_start, taps.start
        )
        pair = step.weighted(_stacked(work, images, of_pair, x, y, is_signed), x, y, layer)
        _write(work, _place(row, n), pair, is_signed)


@uncounted
def keep_as_bounds(work: Floats, layer: Any, sums: int, row: Row) -> None:
    """Copy a row's deficits into that of the pool's sums which starts at `sums`."""
    for n in range(row.length):
        pair = _read(work, _place(row, n), layer.is_signed)
        at = sums + (entry(row.columns, n, PLACE) - 1) * layer.sums_pair
        store(work, at + BOUND_BELOW, pair.below)
        if layer.is_signed:
            store(work, at + BOUND_ABOVE, pair.above)


@uncounted
def relu(work: Floats, images: Images, layer: Any, row: Row, is_signed: bool) -> None:
    slope = layer.slope
    carry = layer.activation_carry
    for n in range(row.length):
        x, y = _pixels_of(images, layer.after, layer.after_pitch, row, n)
        pair = step.relu(_read(work, _place(row, n), is_signed), x, y, slope, carry, is_signed)
        _write(work, _place(row, n), pair, is_signed)


@uncounted
def erf(work: Floats, images: Images, layer: Any, row: Row, is_delicate: bool, doubts: int) -> None:
    for n in range(row.length):
        x, y = _pixels_of(images, layer.after, layer.after_pitch, row, n)
        x_after, y_after = _pixels_of(images, layer.activated, layer.after_pitch, row, n)
        before = _read(work, _place(row, n), layer.is_signed)
        if not layer.is_signed:
            before = Pair(before.below, before.tangent, 2.0 * x.root * y.root - before.below)
        pair = step.erf(before, x, y, x_after.root, y_after.root, layer.activation_carry)
        if is_delicate:
            pair, doubt = step.with_small_deficit(pair, before, x, y, x_after.root, y_after.root)
            _add(work, doubts, doubt)
            _add(work, doubts + WIDTH, x_after.root * y_after.root)
        _write(work, _place(row, n), pair, layer.is_signed)


@uncounted
def add_rows(work: Floats, first: int, second: int, out: int, length: int) -> None:
    """Write the sums of `below` and T in two rows, which start at these indices."""
    for at in range(PAIR, (length + 1) * PAIR, PAIR):
        below, tangent, _ = _read(work, first + at, False)
        other = _read(work, second + at, False)
        _write(work, out + at, Pair(below + other.below, tangent + other.tangent, below), False)


@uncounted
def add_to_sums(
    work: Floats, layer: Any, start: int, terms: Integers, count: int, sums: int
) -> None:
    """Add a row's terms to a row of a pool's sums. Neighbours that share a sum are added first."""
    below = tangent = repeat(0.0, WIDTH)
    for n in range(count):
        pair = _read(work, start + entry(terms, n, TERM) * PAIR, False)
        below += pair.below
        tangent += pair.tangent
        if n + 1 == count or entry(terms, n + 1, SUM) != entry(terms, n, SUM):
            at = sums + (entry(terms, n, SUM) - 1) * layer.sums_pair
            _add(work, at, below)
            _add(work, at + WIDTH, tangent)
            below = tangent = repeat(0.0, WIDTH)
