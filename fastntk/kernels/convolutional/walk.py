"""The loops that follow a `Schedule`, for a block of pairs of images.

A slice lies in one of two parts of the workspace, and a convolution writes it into the other. It
does so a row at a time, by its taps down, then those across, and then the activation. So all three
find that row in the first cache. The row and the column at the place 0 stay zero, for the padding.
"""

from typing import Any


from fastntk._runtime.jit import helper, jit, uncounted
from fastntk._runtime.types import Floats
from fastntk.kernels.convolutional import lines, rows
from fastntk.kernels.convolutional.layout import PIXEL, WIDTH
from fastntk.kernels.convolutional.lines import PLACE, SUM, TERM, Line, X, Y, entry
from fastntk.kernels.convolutional.rows import Images, Row, Taps
from fastntk.kernels.convolutional.schedule import (
    ADD_TO_POOL,
    BOUND_POOL,
    DELICATE_ERF,
    FROM_PIXELS,
    FROM_POOL,
    NO_ACTIVATION,
    PAIR,
    RELU,
    Schedule,
)

# The rows of the results. Each operation's doubt follows.
BELOW, TANGENT, FIRST_DOUBT = range(3)


@uncounted
def _stack(
    work: Floats, images: Images, layer: Any, taps: Taps, row: Row, is_down: bool, is_signed: bool
) -> None:
    if is_down:
        rows.stack_down(work, images, layer, taps, row, is_signed)
    else:
        rows.stack_across(work, images, layer, taps, row, is_signed)


@helper
def _stack_quickly(
    work: Floats, images: Images, layer: Any, taps: Taps, row: Row, is_down: bool
) -> None:
    """Call `_stack`. The usual cases get constants, for which the compiler writes the taps out."""
    if not images.is_one or taps.count != 3:
        _stack(work, images, layer, taps, row, is_down, layer.is_signed != 0)
        return
    with_one = Images(images.x, images.y, True)
    three = Taps(taps.rows, taps.first, 3, taps.x_start, taps.y_start, taps.start)
    if layer.is_signed:
        _stack(work, with_one, layer, three, row, is_down, True)
    else:
        _stack(work, with_one, layer, three, row, is_down, False)


@helper
def _activate(work: Floats, images: Images, layer: Any, row: Row, doubts: int) -> None:
    if layer.activation != RELU:
        at = doubts + 2 * WIDTH * layer.activation_operation
        rows.erf(work, images, layer, row, layer.activation == DELICATE_ERF, at)
    elif layer.is_signed:
        rows.relu(work, images, layer, row, True)
    else:
        rows.relu(work, images, layer, row, False)


@helper
def _add_to_pool(
    schedule: Schedule,
    k: int,
    work: Floats,
    source: int,
    down: Line,
    height: int,
    across: Line,
    width: int,
) -> None:
    """Add a slice to the sums of the pool that is pass k. Rows that share a sum are added first."""
    layer = schedule.passes[k]
    count = lines.write_terms(schedule.indices, schedule.axes[k, 0], down.pairs, height, down.taps)
    terms = lines.write_terms(
        schedule.indices, schedule.axes[k, 1], across.pairs, width, across.taps
    )
    spare = 2 * schedule.slice_size
    n = 0
    while n < count:
        place = entry(down.taps, n, SUM)
        start = source + entry(down.taps, n, TERM) * schedule.pitch
        n += 1
        while n < count and entry(down.taps, n, SUM) == place:
            other = source + entry(down.taps, n, TERM) * schedule.pitch
            rows.add_rows(work, start, other, spare, width)
            start = spare
            n += 1
        sums = layer.sums + (place - 1) * layer.sums_pitch
        rows.add_to_sums(work, layer, start, across.taps, terms, sums)


@helper
def _take_slice(
    schedule: Schedule,
    stage: Any,
    number: int,
    work: Floats,
    images: Images,
    four_lines: tuple[Line, Line, Line, Line],
) -> None:
    """Take one slice through the passes of its stage."""
    strand_down, strand_across = divmod(number, stage.strands_across)
    indices = schedule.indices
    down, across, earlier_down, earlier_across = four_lines
    earlier_height = earlier_width = 0
    source, target, spare = schedule.slice_size, 0, 2 * schedule.slice_size
    for k in range(stage.first_pass, stage.stop_pass):
        layer = schedule.passes[k]
        if layer.kind == ADD_TO_POOL:
            _add_to_pool(
                schedule,
                k,
                work,
                source,
                earlier_down,
                earlier_height,
                earlier_across,
                earlier_width,
            )
            return
        of_down = schedule.axes[k, 0]
        of_across = schedule.axes[k, 1]
        height = lines.write_pairs(indices, of_down, strand_down, down.pairs)
        width = lines.write_pairs(indices, of_across, strand_across, across.pairs)
        if layer.kind > FROM_POOL:
            lines.write_taps(indices, of_down, down, height, layer.before_pitch, schedule.pitch)
            lines.write_taps(indices, of_across, across, width, PIXEL, PAIR)

        for n in range(height if width else 0):
            i = entry(down.pairs, n, X)
            j = entry(down.pairs, n, Y)
            row = Row(target + (n + 1) * schedule.pitch, i, j, across.pairs, width)
            sums = layer.sums + (entry(down.pairs, n, PLACE) - 1) * layer.sums_pitch
            if layer.kind == FROM_PIXELS:
                rows.from_pixels(work, images, layer, schedule.channels, row)
            elif layer.kind == FROM_POOL:
                doubts = schedule.doubts + 2 * WIDTH * layer.operation
                rows.from_pool(work, images, layer, sums, row, doubts)
            else:
                stacked = source + (n + 1) * schedule.pitch
                if layer.stacks:
                    taps = Taps(down.taps, n * of_down.size, of_down.size, 0, 0, source)
                    half_way = Row(spare, i, j, earlier_across.pairs, earlier_width)
                    _stack_quickly(work, images, layer, taps, half_way, True)
                    stacked = spare
                x_start = layer.stacked + i * layer.before_pitch
                y_start = layer.stacked + j * layer.before_pitch
                taps = Taps(across.taps, 0, of_across.size, x_start, y_start, stacked)
                _stack_quickly(work, images, layer, taps, row, False)
            if layer.kind == BOUND_POOL:
                rows.keep_as_bounds(work, layer, sums, row)
            elif layer.activation != NO_ACTIVATION:
                _activate(work, images, layer, row, schedule.doubts)

        if layer.kind != BOUND_POOL:  # after which the pool reads the same slice again
            source, target = target, source
            down, earlier_down = earlier_down, down
            across, earlier_across = earlier_across, across
            earlier_height, earlier_width = height, width


@jit
def walk(
    schedule: Schedule, work: Floats, x: Floats, y: Floats, first: int, stop: int, out: Floats
) -> None:
    """Take the steps from `first` to `stop`, where each row of x has a step for each slice.

    Those rows are the tables of single images, or else the one row is those of a block. After a row's
    last slice, `out` gets the first of the last pool's sums and the doubts, as [row, result, lane].
    """
    longest = schedule.longest_line
    four_lines = (
        lines.empty(longest),
        lines.empty(longest),
        lines.empty(longest),
        lines.empty(longest),
    )
    doubts = work[schedule.doubts : schedule.doubts + 2 * WIDTH * schedule.operations]
    for n in range(first, stop):
        image, number = divmod(n, schedule.slices)
        s = 0
        while s + 1 < len(schedule.stages) and schedule.stages[s + 1].first_slice <= number:
            s += 1
        stage = schedule.stages[s]
        pool = schedule.passes[stage.stop_pass - 1]
        if number == 0:
            doubts[:] = 0.0
        if number == stage.first_slice:
            work[pool.sums : pool.sums + pool.sums_size] = 0.0
        images = Images(x[image], y, x.shape[1] < len(y))
        _take_slice(schedule, stage, number - stage.first_slice, work, images, four_lines)
        if number + 1 < schedule.slices:
            continue
        for lane in range(WIDTH):
            out[image, BELOW, lane] = work[pool.sums + lane]
            out[image, TANGENT, lane] = work[pool.sums + WIDTH + lane]
            for k in range(schedule.operations):
                size = doubts[(2 * k + 1) * WIDTH + lane]
                doubt = doubts[2 * k * WIDTH + lane]
                out[image, FIRST_DOUBT + k, lane] = doubt / size if size else doubt
