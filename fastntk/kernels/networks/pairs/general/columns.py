"""The arrays that say what an activation makes of rows, and of pairs of rows.

Two rows have the Gaussian pre-activations f and g, with the standard deviations σ₁ and σ₂ and the
correlation cos θ. A *chord* is the square root of a gap 1 ∓ cos θ, and outlasts it in underflow.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from fastntk._runtime.jit import inline, interpreted
from fastntk._runtime.types import Flags, Floats, Integers

# The *summary* of one row.
ROOT = 0  # σ
NORM = 1  # √E[φ²], which is divided by, and so never quite 0
SLOPE_NORM = 2  # √E[φ′²], likewise
MEAN = 3  # E φ
MEAN_SLOPE = 4  # E φ′
DEVIATION = 5  # the standard deviation of φ
POWER = 6  # d log NORM/d log σ
SLOPE_POWER = 7  # d log SLOPE_NORM/d log σ
SUMMARY = 8  # how many these are

# The *outcome* of a pair, in which c is E[φ(f) φ(g)] over the two norms. A tile's outcomes have the
# axes [one of these, row, column], and its chords have the first two of them.
BELOW = 0  # the gap 1 − c
ABOVE = 1  # the gap 1 + c, which is that of −c
SLOPE = 2  # E[φ′(f) φ′(g)] over the two norms of φ′
OUTCOME = 3  # how many these are


@inline
def gain(summaries: Floats, i: Any) -> Any:
    """Return row i's norm of σ·φ′ over that of φ, by which φ stretches a small angle."""
    return summaries[i, ROOT] * summaries[i, SLOPE_NORM] / summaries[i, NORM]


def gains(summaries: Floats) -> Floats:
    """Return the `gain` of every row."""
    return np.asarray(interpreted(gain)(summaries, slice(None)))


class Near(NamedTuple):
    """Some pairs of a tile, row by row, whose angles are all near 0 or all near π."""

    i: Integers  # the row of each
    j: Integers  # its column
    chords: Floats  # its shorter one
    sign: float  # of the cosines

    def only(self, chosen: Flags | slice) -> Self:
        return self._replace(i=self.i[chosen], j=self.j[chosen], chords=self.chords[chosen])
