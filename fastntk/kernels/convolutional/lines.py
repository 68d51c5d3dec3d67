"""The pairs of one strand at one pass, written out as lists that the loops of `rows` can follow.

Such a *line* takes a few steps for each of its pairs, and then serves a whole row or column of the
slice. So no table need be kept that grows with the square of an axis. All lines lie in one array.
Each has a head, a list of its pairs, and a list of the taps that those read. An item of a list has
three numbers.
"""

from typing import Any

from fastntk._runtime.jit import inline, uncounted, unsigned
from fastntk._runtime.types import Integers

ITEM = 3
STRAND, COUNT, TERMS = range(ITEM)  # the head: the strand that is written, and the lists' lengths
X, Y, PLACE = range(ITEM)  # two pixels, and the place of their pair; the place 0 is the padding
TERM, SUM = range(
    2
)  # in place of a tap, the place of a pair and that of the pool's sum that gets it
NO_STRAND = -1


@inline
def at(numbers: Integers, n: int) -> int:
    return int(numbers[unsigned(n)])


@inline
def pair(axis: Any, n: int) -> int:
    """Return where a line has its nth pair, whose place in the slice is n + 1."""
    return int(axis.line + ITEM * (n + 1))


@uncounted
def _write_pairs(indices: Integers, axis: Any, strand: int, lists: Integers) -> int:
    """Write the pairs of a pass's output, and return their number. Places are any pool's."""
    count = 0
    for run in range(at(indices, axis.runs + strand), at(indices, axis.runs + strand + 1)):
        offset = at(indices, axis.runs + run)
        base = at(indices, axis.places + offset + axis.outputs - 1) if axis.places else 0
        item = pair(axis, count)
        for i in range(max(-offset, 0), axis.outputs - max(offset, 0)):
            lists[unsigned(item + X)] = i
            lists[unsigned(item + Y)] = i + offset
            lists[unsigned(item + PLACE)] = base + i
            item += ITEM
        count += axis.outputs - abs(offset)
    return count


@uncounted
def _write_taps(
    indices: Integers, axis: Any, count: int, pixel_step: int, place_step: int, lists: Integers
) -> None:
    """Write the taps of so many pairs, with their pixels and places multiplied by these steps."""
    size = axis.size
    length = axis.length
    taps = axis.taps
    bases = axis.bases + length - 1
    item = axis.line_taps
    for n in range(count):
        of_x = taps + at(lists, pair(axis, n) + X) * size
        of_y = taps + at(lists, pair(axis, n) + Y) * size
        for tap in range(size):
            i = at(indices, of_x + tap)
            j = at(indices, of_y + tap)
            place = at(indices, bases + j - i) + i if max(i, j) < length else 0
            lists[unsigned(item + X)] = i * pixel_step
            lists[unsigned(item + Y)] = j * pixel_step
            lists[unsigned(item + PLACE)] = place * place_step
            item += ITEM


@uncounted
def write(
    indices: Integers, axis: Any, strand: int, pixel_step: int, place_step: int, lists: Integers
) -> int:
    """Write a pass's line for a strand, unless it is there already. Return its number of pairs."""
    if at(lists, axis.line + STRAND) != strand:
        count = _write_pairs(indices, axis, strand, lists)
        if axis.size:
            _write_taps(indices, axis, count, pixel_step, place_step, lists)
        lists[axis.line + STRAND] = strand
        lists[axis.line + COUNT] = count
    return at(lists, axis.line + COUNT)


@uncounted
def write_terms(indices: Integers, axis: Any, earlier: Any, strand: int, lists: Integers) -> int:
    """Write which pairs of an earlier line go into which of a pool's sums. Return how many do."""
    if at(lists, axis.line + STRAND) == strand:
        return at(lists, axis.line + TERMS)
    readers = axis.readers
    places = axis.places + axis.outputs - 1
    item = axis.line_taps
    for n in range(at(lists, earlier.line + COUNT)):
        of_x = readers + at(lists, pair(earlier, n) + X)
        of_y = readers + at(lists, pair(earlier, n) + Y)
        for x_reader in range(at(indices, of_x), at(indices, of_x + 1)):
            i = at(indices, readers + x_reader)
            for y_reader in range(at(indices, of_y), at(indices, of_y + 1)):
                place = at(indices, places + at(indices, readers + y_reader) - i) + i
                if place > 0:
                    lists[unsigned(item + TERM)] = n + 1
                    lists[unsigned(item + SUM)] = place
                    item += ITEM
    lists[axis.line + STRAND] = strand
    lists[axis.line + TERMS] = (item - axis.line_taps) // ITEM
    return at(lists, axis.line + TERMS)
