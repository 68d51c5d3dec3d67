"""The derivatives of an activation on either side of a declared kink, and their jumps."""

import itertools

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big, Floats
from fastntk.kernels.networks.activations.examination.cells import SAME, Cells
from fastntk.kernels.networks.activations.examination.function import Function

SIDED = 34  # derivatives that are known on either side of a kink
ROUNDED = 2.0**-48  # of a kink's place or of a constant; less may be a float's rounding
_STEP = 80  # bits below 1, of the step of the differences
_COMPARED = 6  # derivatives, with those of the cells


def _one_sided(activation: Function, kink: float, way: int) -> list[Big]:
    """Return the derivatives of the piece on one side, by differences just past the kink."""
    big = multiprecision.context(_STEP * (SIDED + 3), owner="kinks")
    step = big.ldexp(way, -_STEP)
    offset = way * big.mpf(abs(kink) * ROUNDED) + step
    values = [activation(big, kink + offset + k * step) for k in range(SIDED + 1)]
    noise = big.ldexp(max(map(abs, values)), _STEP - big.prec)
    quotients = []
    for order in range(SIDED + 1):
        quotients.append(values[0] / step**order if abs(values[0]) > noise else big.zero)
        values = [b - a for a, b in itertools.pairwise(values)]
    # Each quotient is the derivative in the middle of its points, to second order.
    return [quotients[k] - (offset + k * step / 2) * quotients[k + 1] for k in range(SIDED)]


class Kink:
    def __init__(self, activation: Function, place: float) -> None:
        self.place = place
        self._left = np.array(_one_sided(activation, place, -1), object)
        self._right = np.array(_one_sided(activation, place, 1), object)

    def check_place(self, cells: Cells) -> None:
        """Hold the cells on either side to the derivatives, as their nodes keep off the kink."""
        after = int(cells.edges.searchsorted(self.place))
        left, right = cells.series[after - 1 : after + 1, :_COMPARED]
        ends = np.array([left.sum(axis=1), right @ (-1.0) ** np.arange(right.shape[1])])
        sides = np.array([self._left, self._right], float)[:, :_COMPARED]
        sizes = (abs(left) + abs(right)).sum(axis=1)
        if (abs(ends - sides) > SAME * (sizes + SAME * sizes[0])).any():
            raise ValueError(
                f"the activation has a kink or a jump near x = {self.place!r}, but not quite "
                "there; give its place to all the digits of a float"
            )

    def right_of_parts(self) -> Floats:
        """Return the derivatives of φ's even and odd part just right of a kink at 0."""
        mirrored = self._left * (-1) ** np.arange(SIDED)
        return np.array([(self._right + mirrored) / 2, (self._right - mirrored) / 2], float)

    def jumps(self) -> Floats:
        """Return right less left, for each derivative.

        A jump is 0 if the differences or the rounding of the place account for it. One as small as
        the rounding of a constant is 0 too, but only beside a larger one that makes the kink real.
        At 0 the two must belong to the same part of φ, unless the small one is that of φ itself.
        """
        jumps = np.array(self._right - self._left, float)
        sizes = np.array(abs(self._right) + abs(self._left), float)
        offset = ROUNDED * abs(self.place) + SIDED * 2.0**-_STEP
        with np.errstate(under="ignore"):
            noise = offset * np.append(abs(jumps[1:]), 0)
            for power in range(2, SIDED):
                noise[:-power] += offset**power * sizes[power:]
            noise[-2:] = np.inf  # as what the differences leave in those is not known
            jumps[abs(jumps) <= noise] = 0.0
            is_large = abs(jumps) > ROUNDED * sizes
        has_larger = np.full(SIDED, is_large.any())
        if not self.place:
            has_larger[1::2] = is_large[1::2].any()
            has_larger[2::2] = is_large[0::2].any()
        return np.where(is_large | ~has_larger, jumps, 0.0)
