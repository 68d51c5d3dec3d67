"""The derivatives of an activation on either side of a declared kink, and their jumps.

They come from forward differences with a tiny step, in enough bits to survive all the cancelling.
A declared place is a float, so the true kink may lie a rounding away. The differences start past
that, and any jump that so small a shift explains is taken for 0.
"""

import itertools

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big, Floats
from fastntk.kernels.networks.activations.examination import cells
from fastntk.kernels.networks.activations.examination.cells import SAME, Cells
from fastntk.kernels.networks.activations.examination.function import Function

SIDED = 34  # derivatives that are known on either side of a kink, counting φ itself
ROUNDED = 2.0**-48  # a smaller relative change in a place or a constant may be a float's rounding
_STEP_BITS = 80  # the step of the differences is 2^−80, and each order cancels as many bits
_COMPARED = 6  # the first derivatives, which are compared with those of the cells


def _one_sided(function: Function, kink: float, side: int) -> list[Big]:
    """Return the derivatives at a kink of the piece to its right (side 1) or left (side −1)."""
    big = multiprecision.context(_STEP_BITS * (SIDED + 3), owner="kinks")
    step = big.ldexp(side, -_STEP_BITS)
    offset = side * big.mpf(abs(kink) * ROUNDED) + step
    differences = [function(big, kink + offset + k * step) for k in range(SIDED + 1)]
    noise = big.ldexp(max(map(abs, differences)), _STEP_BITS - big.prec)
    quotients = []
    for order in range(SIDED + 1):
        first = differences[0]
        quotients.append(first / step**order if abs(first) > noise else big.zero)
        differences = [b - a for a, b in itertools.pairwise(differences)]
    # Each quotient is the derivative in the middle of its points. The next takes it to the kink.
    return [quotients[k] - (offset + k * step / 2) * quotients[k + 1] for k in range(SIDED)]


class Kink:
    """A declared kink, which may turn out to have no jump at all."""

    def __init__(self, function: Function, place: float) -> None:
        self.place = place
        self._left = np.array(_one_sided(function, place, -1), object)
        self._right = np.array(_one_sided(function, place, 1), object)

    def check_place(self, fitted: Cells) -> None:
        """Refuse a kink whose true place lies between this one and the nearest nodes of a cell.

        The derivatives here are then those of the other piece, and differ from the cell's.
        """
        right_cell = int(fitted.edges.searchsorted(self.place))
        left = fitted.series[right_cell - 1, :_COMPARED]
        right = fitted.series[right_cell, :_COMPARED]
        by_cells = np.array([cells.at_right_end(left), cells.at_left_end(right)])
        by_differences = np.array([self._left, self._right], float)[:, :_COMPARED]
        sizes = (abs(left) + abs(right)).sum(axis=1)
        if (abs(by_cells - by_differences) > SAME * (sizes + SAME * sizes[0])).any():
            raise ValueError(
                f"the activation has a kink or a jump near x = {self.place!r}, but not quite "
                "there; give its place to all the digits of a float"
            )

    def right_of_parts(self) -> Floats:
        """Return the derivatives of φ's even and odd part just right of a kink at 0."""
        mirrored = self._left * (-1) ** np.arange(SIDED)
        return np.array([(self._right + mirrored) / 2, (self._right - mirrored) / 2], float)

    def _noise(self, jumps: Floats, sizes: Floats) -> Floats:
        """Return the jumps that a slightly wrong place would feign, by Taylor's formula."""
        shift = ROUNDED * abs(self.place) + SIDED * 2.0**-_STEP_BITS
        noise: Floats = shift * np.append(abs(jumps[1:]), 0)
        for power in range(2, SIDED):
            noise[:-power] += shift**power * sizes[power:]
        noise[-2:] = np.inf  # these would need derivatives that are not known
        return noise

    def jumps(self) -> Floats:
        """Return the right side less the left, for each derivative.

        A jump is 0 if the differences or the rounding of the place account for it. One as small as
        the rounding of a constant is 0 too, but only beside a larger one that makes the kink real.
        At 0 the two must belong to the same part of φ, unless the small one is that of φ itself.
        """
        jumps = np.array(self._right - self._left, float)
        sizes = np.array(abs(self._right) + abs(self._left), float)
        with np.errstate(under="ignore"):
            jumps[abs(jumps) <= self._noise(jumps, sizes)] = 0.0
            is_large = abs(jumps) > ROUNDED * sizes
        is_beside_large = np.full(SIDED, is_large.any())
        if self.place == 0:
            is_beside_large[1::2] = is_large[1::2].any()
            is_beside_large[2::2] = is_large[0::2].any()
        return np.where(is_beside_large & ~is_large, 0.0, jumps)
