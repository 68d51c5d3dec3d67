"""What examining an activation finds: its kinks, its symmetry and its growth."""

import contextlib
import itertools
import math
from typing import Any

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics import multiprecision
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Big, Floats
from fastntk.kernels.networks.activations.function import Function
from fastntk.kernels.networks.general import cells

SIDED = 34  # derivatives that are known on either side of a kink
_STEP = 80  # bits below 1, of the step of their differences
_ROUNDED = 2.0**-48  # of a kink's place or a derivative; a smaller jump is a float's rounding
_STRIP = 0.85  # of the least height of the cells' Bernstein ellipses
_PROBED = (-12, -4, -1, 0, 1, 4, 12)  # a part in float64 is looked for between these
_HIGHEST_DEGREE = 16  # of a polynomial that is known as one
_LAST_REACH = 36  # standard deviations, past which the normal density is no float
_FAR = (48, 64, 128, 256, 512)  # standard deviations at which growth is watched too
_FARTHEST = 4096.0  # |x|; further out, some harmless formulas would take mpmath very long


def _one_sided(activation: Function, kink: float, way: int) -> list[Big]:
    """Return the derivatives of the piece on one side, by differences just past the kink."""
    big = multiprecision.context(_STEP * (SIDED + 3), owner="kinks")
    step = big.ldexp(way, -_STEP)
    offset = way * big.mpf(abs(kink) * _ROUNDED) + step
    values = [activation(big, kink + offset + k * step) for k in range(SIDED + 1)]
    noise, found = big.ldexp(max(map(abs, values)), _STEP - big.prec), []
    for order in range(SIDED + 1):
        found.append(values[0] / step**order if abs(values[0]) > noise else big.zero)
        values = [b - a for a, b in itertools.pairwise(values)]
    return [value - offset * slope for value, slope in itertools.pairwise(found)]


def _jumps(kink: float, left: list[Big], right: list[Big]) -> Floats:
    """Return right less left, but 0 where only the step or a rounding tells them apart."""
    jumps = np.array([float(b - a) for a, b in zip(left, right, strict=True)])
    sizes = np.array([float(abs(a) + abs(b)) for a, b in zip(left, right, strict=True)])
    moved = _ROUNDED * (abs(kink) + 2.0**-16) * np.append(sizes[1:], 0)
    return np.where(abs(jumps) > _ROUNDED * sizes + moved, jumps, 0.0)


def _strip(whole: cells.Cells) -> float:
    """Return how far from the real axis φ is analytic, by the rate at which its series fall."""
    terms = np.maximum.accumulate(abs(whole.series[:, 0, ::-1]), axis=1)[:, ::-1]
    middle, last = terms.shape[1] // 2, terms.shape[1] - 4
    ends = terms[:, last] == 0  # in the working precision, which is twice the converged one
    falls = np.where(ends, 2.0**-120, terms[:, last] / np.where(ends, 1, terms[:, middle]))
    ellipse = np.maximum(falls ** (-1 / (last - middle)), 6)
    return _STRIP * float((np.diff(whole.edges) * (ellipse - 1 / ellipse) / 4).min())


class Shape:
    """Making one examines the function, and refuses it if it has a fault."""

    def __init__(self, activation: Function) -> None:
        self.activation, declared = activation, activation.kinks
        activation.check_unchanged()
        self._extent = max(cells.EXAMINED, 2 * max(map(abs, declared), default=0))
        self.reach(2.0**-4)
        for low, high in itertools.pairwise(np.union1d(declared, _PROBED).tolist()):
            cells.check_precision(activation, low + (high - low) / math.pi)
        self.fine = cells.Proxy(activation, cells.FINE)
        self.coarse = cells.Proxy(activation, cells.COARSE)
        self.fine.cells(2.0, self._extent)  # whose many nodes may find a fault that is narrow
        self.strip = _strip(whole := self.fine.cells(self._extent, self._extent))
        sides = {x: [_one_sided(activation, x, way) for way in (-1, 1)] for x in declared}
        for x, both in sides.items():
            cells.check_kink(whole, x, np.array(both, float))
        jumps = {x: found for x in declared if (found := _jumps(x, *sides[x])).any()}
        self.kinks = np.array(list(jumps), float)  # those that are real
        self.jumps = np.array(list(jumps.values())).reshape(-1, SIDED)  # [kink, derivative]
        self.at_zero = np.array(sides.get(0.0, np.zeros((2, SIDED))), float)  # left, then right
        self.jump = next((x for x, found in jumps.items() if found[0]), None)
        is_polynomial = max(self.degrees) < math.inf  # whose law rests on all of the real line
        with contextlib.suppress(cells.RangeError):
            self.coarse.cells(self._extent, limits.KINK if is_polynomial else 4 * self._extent)
        if self.degrees == (-math.inf, -math.inf):
            raise ValueError("the activation is 0 everywhere, so its networks have no kernel")

    def _degree(self, sign: int) -> float:
        nodes, _, bits, _ = cells.FINE
        big, degree = cells.context_for(bits, 1), -math.inf
        for extent in (1.0, self._extent):
            values = [
                self.activation(big, x) for x in cells.points(big, -extent, extent, nodes, bits)
            ]
            part = [a + sign * b for a, b in zip(values, reversed(values), strict=True)]
            size = max(map(abs, values))
            terms = cells.chebyshev_terms(big, part, big.mag(size) if size else 0, bits)
            degree = max([degree, *(k for k, term in enumerate(terms) if term)])
        return degree if degree <= _HIGHEST_DEGREE else math.inf

    @cached
    def degrees(self) -> tuple[float, float]:
        """Those of φ's even and odd parts: −inf for zero, and inf for what is no polynomial."""
        even, odd = (
            math.inf if jumps.any() else self._degree(sign)
            for sign, jumps in zip((1, -1), self.jumps_by_parity[1], strict=True)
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
        return places, np.where(abs(parts) > _ROUNDED * abs(own), parts, 0.0)

    def _log_density(self, big: Any, root: float, z: float) -> float:
        size = max(abs(self.activation(big, way * big.mpf(root * z))) for way in (-1, 1))
        log = min(2 * big.mag(size), 1 << 60) * math.log(2) - z * z / 2 if size else -math.inf
        return log if log > -(_LAST_REACH**2) / 2 else -math.inf

    def reach(self, root: float, depth: float = 40.0) -> float:
        """Return the z past which φ(root·z)² times the normal density is e^−depth of its peak."""
        big = cells.context_for(64, root)
        places = [k + 1 / math.pi for k in (*range(16), *range(16, _LAST_REACH + 1, 2))]
        places += [z for z in _FAR if root * z <= _FARTHEST]
        peak, reach = -math.inf, 0.0
        for z in places:
            log = self._log_density(big, root, z)
            peak = max(peak, log)
            if log > peak - depth:
                reach = z + math.log1p(math.exp(min(log - peak + depth, z))) / (z + 1)
            if reach > _LAST_REACH or peak > _LAST_REACH**2:
                raise cells.RangeError(
                    f"the activation grows too fast for a Gaussian mean at the variance "
                    f"{root * root:.3g}, as φ(x)² still outweighs the density at |x| = "
                    f"{root * z:.3g}; use smaller variances, or a function that grows more slowly"
                )
        return max(reach + 0.5, math.sqrt(2 * depth))
