"""The *shape* of an activation is what examining it finds: cells, kinks, symmetry and growth.

An activation has one `Shape`, and coefficients, spectra, Gram entries and phases all ask that. A
*part* of φ is its even part, numbered 0, or its odd part, numbered 1. Whether a part vanishes or
is a polynomial decides which coefficients are exactly 0, so that is tested with care: a series is
fitted near 0, and compared with the function at *witnesses*, which lie in every cell and far out.
See "Any activation" in docs/methods.md.
"""

import contextlib
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._arguments import limits
from fastntk._runtime.cached import cached, memoised
from fastntk._runtime.types import Big, Flags, Floats
from fastntk.kernels.networks.activations.examination import cells, faults, fixed_point, reach
from fastntk.kernels.networks.activations.examination.cells import WORKING_BITS, Cell, Cells
from fastntk.kernels.networks.activations.examination.faults import RangeError
from fastntk.kernels.networks.activations.examination.fixed_point import Series
from fastntk.kernels.networks.activations.examination.function import Function
from fastntk.kernels.networks.activations.examination.kinks import ROUNDED, SIDED, Kink

_SMALL_ROOT = 2.0**-4  # a standard deviation at which any activation must have a Gaussian mean
_FLOAT_CHECKS = (-12, -4, -1, 0, 1, 4, 12)  # a drop to float64 is looked for between these
_FINEST = 2.0  # |x|, down to which the examination goes by octaves
_LOOKED_AHEAD = 128.0  # |x|, up to which a mean looks for features past its usual reach
_POLYNOMIAL_AHEAD = 4  # a piecewise polynomial is cheap, and is examined so much further at once
_HIGHEST_DEGREE = 16  # of a polynomial that is recognised as one
_PER_OCTAVE = 16  # witnesses past the first cells
_NEAR_ZERO = 2.0**-6  # |x|; even within this, no ordinary curve passes for a polynomial


class Polynomial(NamedTuple):
    """The polynomial that a part of φ is near 0."""

    degree: float  # −inf for zero, and inf if the part is no polynomial
    end: float  # the first |x| at which the part was seen to leave it, or inf


class JumpsByParity(NamedTuple):
    places: Floats  # the kinks with their mirror images, ascending
    jumps: Floats  # [part, place, derivative]


def _twice_part(part: int, right: list[Big], left: list[Big]) -> list[Big]:
    """Return twice a part of φ, from φ's values at x and at −x."""
    sign = (-1) ** part
    return [a + sign * b for a, b in zip(right, left, strict=True)]


class Shape:
    """Making one examines the function, and refuses it if it has a fault.

    Attributes
    ----------
    kinks
        The declared kinks at which some derivative does jump.
    jumps
        Those jumps, by kink and derivative.
    jump
        The first place at which φ itself jumps, or None.
    at_zero
        The derivatives of each part just right of a kink at 0, or zeros if none is declared there.
    """

    def __init__(self, function: Function) -> None:
        self.function = function
        function.check_unchanged()
        reach.check_growth(function, _SMALL_ROOT)
        for low, high in itertools.pairwise(np.union1d(function.kinks, _FLOAT_CHECKS).tolist()):
            faults.check_precision(function, faults.ordinary_point(low, high))

        # The first cells cover ±extent, whatever the variance, and so all kinks.
        self._proxy = cells.Proxy(function)
        self._extent = max(cells.WIDEST, 2 * max(map(abs, function.kinks), default=0))
        self._first_cells = self._proxy.covering(_FINEST, self._extent)

        declared = {place: Kink(function, place) for place in function.kinks}
        for kink in declared.values():
            kink.check_place(cells.joined(self._first_cells))
        places = np.array(list(declared), float)
        jumps = np.array([kink.jumps() for kink in declared.values()]).reshape(-1, SIDED)
        is_real = jumps.any(axis=1)
        self.kinks = places[is_real]
        self.jumps = jumps[is_real]
        self.jump = next(iter(places[jumps[:, 0] != 0].tolist()), None)
        self.at_zero = declared[0].right_of_parts() if 0 in declared else np.zeros((2, SIDED))

        if self.is_piecewise_polynomial:  # which may hide an undeclared kink further out
            self._examined(_POLYNOMIAL_AHEAD * self._extent)
        if self.degrees == (-math.inf, -math.inf):
            raise ValueError("the activation is 0 everywhere, so its networks have no kernel")

    # Cells

    def cells(self, nearest: float, furthest: float) -> Cells:
        """Return cells over ±furthest, in octaves that keep φ's digits down to |x| = nearest."""
        return cells.joined(self._proxy.covering(nearest, furthest))

    def _examined(self, furthest: float) -> list[Cell]:
        """Return cells toward ±furthest, as far as it is cheap and possible to follow φ."""
        end = min(furthest, max(_LOOKED_AHEAD, self._extent))
        while end > self._extent:
            try:
                return self._proxy.covering(_FINEST, end)
            except RangeError:
                end /= 2
        return [cell for cell in self._first_cells if -end < cell.high and cell.low < end]

    @cached
    def is_piecewise_polynomial(self) -> bool:
        """Whether the highest derivative that the cells hold vanishes in all the first cells."""
        return not any(cell.series[-1].any() for cell in self._first_cells)

    @cached
    def is_piecewise_linear(self) -> bool:
        """Whether φ has no jump, and its second derivative vanishes in all the first cells."""
        return self.jump is None and not any(cell.series[2].any() for cell in self._first_cells)

    def strip(self, needed: float, furthest: float) -> float:
        """Return how far off the real axis φ is analytic, within ±needed and toward ±furthest."""
        within = self._proxy.covering(_FINEST, needed)
        return min(cells.strip(within), cells.strip(self._examined(furthest)))

    # Growth

    @cached
    def central_size(self) -> float:
        """The size of φ for |x| up to 2, which does not depend on the variance."""
        return max(cell.size for cell in self._examined(_FINEST))

    def reach(
        self, root: float, largest: float | None = None, nats: float = reach.FLOAT_NATS
    ) -> float:
        """Return the z past which e^−nats of E[φ(σz)²] is left, for σ from `root` to `largest`."""
        largest = largest or root
        examined = self._examined(reach.LAST * largest)
        return reach.of_values(self.function, examined, root, largest, nats)

    def reach_of_derivatives(self, root: float) -> float:
        """Return the reach that serves φ and all the derivatives that the cells hold."""
        of_values = self.reach(root)
        examined = self._examined(reach.LAST * root)
        if examined[-1].high < of_values * root:
            examined = self._proxy.covering(_FINEST, of_values * root)
        return max(of_values, reach.of_derivatives(cells.joined(examined), root, reach.FLOAT_NATS))

    # The parts and their kinks

    @memoised
    def part(self, part: int) -> "Shape":
        """Return the shape of one part, whose cells keep its digits beside a far larger other."""
        whole = self.function
        sign = (-1) ** part

        def values(x: Big, big: Any) -> Big:
            return (whole(big, x) + sign * whole(big, -x)) / 2

        kinks = np.union1d(whole.kinks, np.negative(whole.kinks)) + 0.0  # which turns −0 into 0
        return Shape(Function(values, kinks.tolist(), whole.is_own))

    @cached
    def jumps_by_parity(self) -> JumpsByParity:
        """The jumps of both parts. One that cancels to a rounding is 0."""
        places = np.union1d(self.kinks, -self.kinks)
        of_whole = np.zeros((len(places), SIDED))
        of_whole[places.searchsorted(self.kinks)] = self.jumps
        of_mirrored = -of_whole[::-1] * (-1.0) ** np.arange(SIDED)  # those of φ(−x)
        jumps = np.array([of_whole + of_mirrored, of_whole - of_mirrored]) / 2
        return JumpsByParity(places, np.where(abs(jumps) > ROUNDED * abs(of_whole), jumps, 0.0))

    @cached
    def nearest_kinks(self) -> tuple[float, float]:
        """The least |x| at which each part has a kink, or inf."""
        places, jumps = self.jumps_by_parity
        distances = np.where(jumps.any(axis=2), abs(places), np.inf)
        even, odd = distances.min(axis=1, initial=np.inf).tolist()
        return even, odd

    # Polynomials

    def _witnesses(self, end: float) -> list[float]:
        """Return ascending x in (0, end), of which some show any feature that is found at all."""
        in_cells = [abs(faults.ordinary_point(cell.low, cell.high)) for cell in self._first_cells]
        probes = self._proxy.probes.between(self._extent, end)
        last = limits.KINK if self.is_piecewise_polynomial else reach.FARTHEST
        steps = np.arange(1 / math.pi, _PER_OCTAVE * math.log2(last / cells.WIDEST))
        far = cells.WIDEST * 2 ** (steps / _PER_OCTAVE)
        return sorted(x for x in [*in_cells, *probes, *far.tolist()] if x < end)

    def _leaves(self, series: Series, part: int, places: list[float]) -> Flags:
        """Say at which places twice a part differs from a series by more than a cell's error."""
        right = self._proxy.probes.values(places, WORKING_BITS)
        left = self._proxy.probes.values([-x for x in places], WORKING_BITS)
        sizes = [
            a.context.ldexp(abs(a) + abs(b), -series.unit) for a, b in zip(right, left, strict=True)
        ]
        allowed = cells.ERROR * (1 + np.array(sizes, float))
        return np.asarray(series.errors(places, _twice_part(part, right, left)) > allowed)

    def _polynomial(self, part: int, half_width: float, end: float) -> Polynomial:
        """Fit a part within ±half_width, and see how far toward ±end it stays that polynomial."""
        big = cells.context_for(WORKING_BITS, half_width)
        values = [self.function(big, x) for x in fixed_point.points(big, -half_width, half_width)]
        size = max(map(abs, values))
        unit = big.mag(size) if size else 0
        twice_part = _twice_part(part, values, values[::-1])
        series = Series.through(-half_width, half_width, twice_part, unit)
        if series.degree > _HIGHEST_DEGREE:
            return Polynomial(math.inf, 0.0)

        witnesses = self._witnesses(end)
        for start in range(0, len(witnesses), _PER_OCTAVE):  # far values may be dear, and needless
            places = witnesses[start : start + _PER_OCTAVE]
            leaves = self._leaves(series, part, places)
            if leaves.any():
                first = places[leaves.argmax()]
                with contextlib.suppress(RangeError):  # cells out to there refuse any fault
                    self._proxy.covering(_FINEST, max(first, self._extent))
                return Polynomial(series.degree, first)
        return Polynomial(series.degree, math.inf)

    def _central_degree(self, part: int) -> float:
        end = self.nearest_kinks[part]
        if end == 0:
            return math.inf
        polynomial = self._polynomial(part, min(end, 1.0), end)
        return polynomial.degree if polynomial.end == math.inf else math.inf

    @cached
    def degrees(self) -> tuple[float, float]:
        """The degree of each part: −inf for zero, and inf for what is no polynomial."""
        even, odd = (
            self._central_degree(part) if self.nearest_kinks[part] == math.inf else math.inf
            for part in range(2)
        )
        return even, odd

    @cached
    def central_degrees(self) -> tuple[float, float]:
        """The degree that each part has between its nearest kinks."""
        even, odd = (
            self.degrees[part]
            if self.nearest_kinks[part] == math.inf
            else self._central_degree(part)
            for part in range(2)
        )
        return even, odd

    @memoised
    def polynomial_near_zero(self, part: int) -> Polynomial:
        """Return the polynomial that a part seems to be near 0, to the cells' precision."""
        return self._polynomial(part, _NEAR_ZERO, math.inf)

    def leaves_polynomial(self, part: int) -> bool:
        """Say whether a part has no kink, and seems to be a polynomial near 0 but is none."""
        is_smooth_curve = self.degrees[part] == self.nearest_kinks[part] == math.inf
        return is_smooth_curve and self.polynomial_near_zero(part).degree < math.inf
