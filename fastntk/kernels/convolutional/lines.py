"""The pairs of one strand at one pass, written out as lists that the loops of `walk` can follow.

Such a *line* takes a few steps for each of its pairs, and then serves a whole row or column of the
slice. So no table need be kept that grows with the square of an axis.
"""

from typing import Any, NamedTuple

import numpy as np

from fastntk._runtime.jit import helper, inline, uncounted, unsigned
from fastntk._runtime.types import Integers


class Line(NamedTuple):
    """Each list has the columns below. The pair at the place p is in row p − 1 of `pairs`."""

    pairs: Integers
    taps: Integers  # for each of those pairs in turn, those that it reads


X, Y, PLACE = range(3)  # the two pixels' indices, and the place of the pair; 0 stands for padding


@helper
def empty(longest: int) -> Line:
    return Line(np.empty((longest, 3), np.int64), np.empty((longest, 3), np.int64))


@inline
def entry(rows: Integers, n: int, column: int) -> int:
    return int(rows[unsigned(n), column])


@inline
def _at(indices: Integers, n: int) -> int:
    return int(indices[unsigned(n)])


@uncounted
def write_pairs(indices: Integers, axis: Any, strand: int, pairs: Integers) -> int:
    """Write the pairs of a pass's output, and return their number. Places are the pool's, if any."""
    count = 0
    for run in range(_at(indices, axis.runs + strand), _at(indices, axis.runs + strand + 1)):
        offset = _at(indices, axis.runs + run)
        base = _at(indices, axis.places + offset + axis.outputs - 1) if axis.places else 0
        for i in range(max(-offset, 0), axis.outputs - max(offset, 0)):
            pairs[unsigned(count), X] = i
            pairs[unsigned(count), Y] = i + offset
            pairs[unsigned(count), PLACE] = base + i
            count += 1
    return count


@uncounted
def write_taps(
    indices: Integers, axis: Any, line: Line, count: int, pixel_step: int, place_step: int
) -> None:
    """Write the taps of so many pairs, with their pixels and places multiplied by these steps."""
    n = 0
    for pair in range(count):
        of_x = axis.taps + entry(line.pairs, pair, X) * axis.size
        of_y = axis.taps + entry(line.pairs, pair, Y) * axis.size
        for tap in range(axis.size):
            i = _at(indices, of_x + tap)
            j = _at(indices, of_y + tap)
            place = 0
            if max(i, j) < axis.length:
                place = _at(indices, axis.bases + j - i + axis.length - 1) + i
            line.taps[unsigned(n), X] = i * pixel_step
            line.taps[unsigned(n), Y] = j * pixel_step
            line.taps[unsigned(n), PLACE] = place * place_step
            n += 1


TERM, SUM = range(2)  # the columns of `write_terms`


@uncounted
def write_terms(indices: Integers, axis: Any, pairs: Integers, count: int, terms: Integers) -> int:
    """Write which of so many pairs go into which of a pool's sums, as places. Return the rows."""
    n = 0
    for pair in range(count):
        of_x = axis.readers + entry(pairs, pair, X)
        of_y = axis.readers + entry(pairs, pair, Y)
        for x_reader in range(_at(indices, of_x), _at(indices, of_x + 1)):
            i = _at(indices, axis.readers + x_reader)
            for y_reader in range(_at(indices, of_y), _at(indices, of_y + 1)):
                j = _at(indices, axis.readers + y_reader)
                place = _at(indices, axis.places + j - i + axis.outputs - 1) + i
                if place > 0:
                    terms[unsigned(n), TERM] = pair + 1
                    terms[unsigned(n), SUM] = place
                    n += 1
    return n
