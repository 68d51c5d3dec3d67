"""What examining an activation finds: its cells, its kinks, its symmetry and its growth.

An activation has one `Shape`, and coefficients, spectra, Gram entries and phases all ask that.
"""

import contextlib
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._arguments import limits
from fastntk._runtime.cached import cached, memoised
from fastntk._runtime.types import Big, Floats
from fastntk.kernels.networks.activations.examination import cells, faults, fixed_point, reach
from fastntk.kernels.networks.activations.examination.cells import Cell, Cells
from fastntk.kernels.networks.activations.examination.faults import RangeError
from fastntk.kernels.networks.activations.examination.fixed_point import Series
from fastntk.kernels.networks.activations.examination.function import Function
from fastntk.kernels.networks.activations.examination.kinks import ROUNDED, SIDED, Kink

_FLOAT_CHECKS = (-12, -4, -1, 0, 1, 4, 12)  # a part in float64 is looked for between these
_HIGHEST_DEGREE = 16  # of a polynomial that is known as one
_FINEST = 2.0  # |x|, down to which the first examination takes octaves
_LOOKED_AHEAD = 128.0  # |x|, up to which a mean looks for features past the usual reach
_PER_OCTAVE = 16  # points that check a symmetry past the first cells
_NEAR_ZERO = 2.0**-6  # |x|, within which no ordinary curve passes for a polynomial
_DEPTH = 40.0  # the logarithm of the share of a mean that floats can do without


class Polynomial(NamedTuple):
    degree: float
    end: float  # the first |x| at which the function was seen to leave it


def _twice_part(sign: int, right: list[Big], left: list[Big]) -> list[Big]:
    """Return twice the even or the odd part, from values at x and −x."""
    return [a + sign * b for a, b in zip(right, left, strict=True)]


class Shape:
    """Making one examines the function, and refuses it if it has a fault."""

    def __init__(self, activation: Function) -> None:
        self.activation = activation
        activation.check_unchanged()
        reach.check_growth(activation, 2.0**-4)
        for low, high in itertools.pairwise(np.union1d(activation.kinks, _FLOAT_CHECKS).tolist()):
            faults.check_precision(activation, low + (high - low) / math.pi)
        self._proxy = cells.Proxy(activation)
        self._extent = max(cells.WIDEST, 2 * max(map(abs, activation.kinks), default=0))
        self._first_cells = self._proxy.covering(_FINEST, self._extent)
        declared = {x: Kink(activation, x) for x in activation.kinks}
        for kink in declared.values():
            kink.check_place(cells.joined(self._first_cells))
        jumps = {x: row for x, kink in declared.items() if (row := kink.jumps()).any()}
        self.kinks = np.array(list(jumps), float)  # those that are real
        self.jumps = np.array(list(jumps.values())).reshape(-1, SIDED)  # [kink, derivative]
        self.jump = next((x for x, row in jumps.items() if row[0]), None)
        # The derivatives of the even and the odd part, just right of a kink at 0
        self.at_zero = declared[0].right_of_parts() if 0 in declared else np.zeros((2, SIDED))
        self.examined(4 * self._extent if self.is_piecewise_polynomial else self._extent)
        if self.degrees == (-math.inf, -math.inf):
            raise ValueError("the activation is 0 everywhere, so its networks have no kernel")

    def cells(self, nearest: float, furthest: float) -> Cells:
        """Cover ±furthest, with octaves that keep φ's digits down to |x| near `nearest`."""
        return cells.joined(self._proxy.covering(nearest, furthest))

    def examined(self, furthest: float) -> list[Cell]:
        """Return cells toward ±furthest, as far as it is cheap and possible to follow φ."""
        end = min(furthest, max(_LOOKED_AHEAD, self._extent))
        while end > self._extent:
            try:
                return self._proxy.covering(_FINEST, end)
            except RangeError:
                end /= 2
        return [cell for cell in self._first_cells if -end < cell.high and cell.low < end]

    def strip(self, needed: float, furthest: float) -> float:
        """Return how far off the real axis φ is analytic, within ±needed and toward ±furthest."""
        within = self._proxy.covering(_FINEST, needed)
        return min(cells.strip(within), cells.strip(self.examined(furthest)))

    def reach(self, root: float, largest: float | None = None, depth: float = _DEPTH) -> float:
        """Return the z past which e^−depth of E[φ(σz)²] is left, for σ from `root` to `largest`."""
        high = largest or root
        return reach.of_values(self.activation, self.examined(reach.LAST * high), root, high, depth)

    def reach_of_derivatives(self, root: float) -> float:
        """Return the same for φ and all the derivatives that the cells hold."""
        own = self.reach(root)
        examined = self.examined(reach.LAST * root)
        if examined[-1].high < own * root:
            examined = self._proxy.covering(_FINEST, own * root)
        return max(own, reach.of_derivatives(cells.joined(examined), root, _DEPTH))

    @cached
    def is_piecewise_polynomial(self) -> bool:
        return not any(cell.series[-1].any() for cell in self._first_cells)

    def _witnesses(self, end: float) -> list[float]:
        """Return ascending x > 0, of which some show any feature of φ that is found at all."""
        inside = [abs(x.low + (x.high - x.low) / math.pi) for x in self._first_cells]
        last = limits.KINK if self.is_piecewise_polynomial else reach.FARTHEST
        powers = np.arange(1 / math.pi, _PER_OCTAVE * math.log2(last / cells.WIDEST))
        far = cells.WIDEST * 2 ** (powers / _PER_OCTAVE)
        places = [*inside, *self._proxy.probes.between(self._extent, end), *far.tolist()]
        return sorted(x for x in places if x < end)

    def _polynomial(self, sign: int, half: float, end: float) -> Polynomial:
        """Fit φ's even or odd part within ±half, and see how far toward ±end that holds."""
        big = cells.context_for(cells.WORKING_BITS, half)
        values = [self.activation(big, x) for x in fixed_point.points(big, -half, half)]
        size = max(map(abs, values))
        unit = big.mag(size) if size else 0
        series = Series.through(-half, half, _twice_part(sign, values, values[::-1]), unit)
        if series.degree > _HIGHEST_DEGREE:
            return Polynomial(math.inf, 0.0)
        places = self._witnesses(end)
        for start in range(0, len(places), _PER_OCTAVE):  # far values may be dear, and needless
            x = places[start : start + _PER_OCTAVE]
            right = self._proxy.probes.values(x, cells.WORKING_BITS)
            left = self._proxy.probes.values([-place for place in x], cells.WORKING_BITS)
            sizes = [
                (abs(a) + abs(b)) / big.ldexp(1, unit) for a, b in zip(right, left, strict=True)
            ]
            allowed = cells.ERROR * (1 + np.array(sizes, float))
            if (is_off := series.errors(x, _twice_part(sign, right, left)) > allowed).any():
                with contextlib.suppress(RangeError):  # it may be a fault that shows there
                    self._proxy.covering(_FINEST, max(x[is_off.argmax()], self._extent))
                return Polynomial(series.degree, x[is_off.argmax()])
        return Polynomial(series.degree, math.inf)

    def _degree(self, sign: int, end: float) -> float:
        """Return that of φ's even or odd part within ±end."""
        polynomial = self._polynomial(sign, min(end, 1.0), end)
        return polynomial.degree if polynomial.end == math.inf else math.inf

    @memoised
    def centre(self, part: int) -> Polynomial:
        """Return the polynomial that φ's even or odd part seems to be near 0."""
        return self._polynomial((-1) ** part, _NEAR_ZERO, math.inf)

    def leaves_polynomial(self, part: int) -> bool:
        """Say whether a part has no kink, and seems to be a polynomial near 0 but is none."""
        is_smooth = self.degrees[part] == self.nearest_kinks[part] == math.inf
        return is_smooth and self.centre(part).degree < math.inf

    @cached
    def degrees(self) -> tuple[float, float]:
        """Those of φ's even and odd parts: −inf for zero, and inf for what is no polynomial."""
        even, odd = (
            math.inf if jumps.any() else self._degree(sign, math.inf)
            for sign, jumps in zip((1, -1), self.jumps_by_parity[1], strict=True)
        )
        return even, odd

    @memoised
    def part(self, parity: int) -> "Shape":
        """Return φ's even or odd part, whose cells keep its digits beside a far larger other."""
        whole, sign = self.activation, (-1) ** parity
        kinks = np.union1d(whole.kinks, np.negative(whole.kinks)) + 0.0

        def values(x: Big, big: Any) -> Big:
            return (whole(big, x) + sign * whole(big, -x)) / 2

        return Shape(Function(values, kinks.tolist(), whole.is_own))

    @cached
    def nearest_kinks(self) -> tuple[float, float]:
        """The least |x| at which the even and the odd part have a kink, or inf."""
        places, parts = self.jumps_by_parity
        even, odd = (float(abs(places[x.any(axis=1)]).min(initial=np.inf)) for x in parts)
        return even, odd

    @cached
    def central_degrees(self) -> tuple[float, float]:
        """The `degrees` between those kinks."""
        even, odd = (
            degree if kink == math.inf else self._degree(sign, kink) if kink else math.inf
            for sign, kink, degree in zip((1, -1), self.nearest_kinks, self.degrees, strict=True)
        )
        return even, odd

    @cached
    def jumps_by_parity(self) -> tuple[Floats, Floats]:
        """The kinks with their mirror images, and there the jumps of the even and the odd part."""
        places = np.union1d(self.kinks, -self.kinks)
        own = np.zeros((len(places), SIDED))
        own[places.searchsorted(self.kinks)] = self.jumps
        mirrored = -own[::-1] * (-1.0) ** np.arange(SIDED)
        parts = np.array([own + mirrored, own - mirrored]) / 2
        return places, np.where(abs(parts) > ROUNDED * abs(own), parts, 0.0)
