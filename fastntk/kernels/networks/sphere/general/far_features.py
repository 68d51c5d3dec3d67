"""The Hermite coefficients that only the tail of a far, smooth feature gives.

At a small variance, the even part of tanh x + exp(−400·(x − 3)²) is below e^−3000 wherever inputs
fall. Whole numbers would need as many bits at every node. But the remainder δ, which is such a part
less the polynomial that it seems to be near 0, times the density, has a narrow peak. So only the
values of δ need those bits, and only around the peak.
"""

import functools
import itertools
import math
from typing import Any, Self

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Big, Flags
from fastntk.kernels.networks.activations.examination.shape import Shape

_FAR = 16.0  # standard deviations, within which the part must seem to be a polynomial
_GUARD = 320  # bits, for the size of φ and for the polynomial far from its points
_MOST_BITS = 1 << 16  # of a value; with more, a few hundred of them would take minutes
_KEPT = 40.0  # the logarithm by which an h_j must be above its error
_SWING = 0.25  # for each j, the logarithm by which He_j may outgrow z^j past the peak
_GOLDEN = (3 - math.sqrt(5)) / 2


class FarFeature:
    """φ's even or odd part at one variance, whose h_j past the polynomial are those of δ."""

    def __init__(self, shape: Shape, part: int, variance: Big) -> None:
        self._shape = shape
        self._part = part
        self._variance = variance
        self._root = math.sqrt(variance)
        self._centre = shape.centre(part)
        self._at_points = functools.cache(self._values_at_points)

    @classmethod
    def of(cls, shape: Shape, part: int, variance: Big) -> Self | None:
        """Return None unless the part has no kink, and seems to be a polynomial until far out."""
        if not shape.leaves_polynomial(part):
            return None
        is_far = _FAR * math.sqrt(variance) < shape.centre(part).end < math.inf
        return cls(shape, part, variance) if is_far else None

    def gives(self, count: int) -> Flags:
        """Say which h_j come from the feature alone."""
        j = np.arange(count)
        return np.asarray((j > self._centre.degree) & (j % 2 == self._part))

    def _even_value(self, big: Any, z: float) -> Big:
        """Return the part at σz, over z if it is the odd one."""
        x = big.sqrt(self._variance) * z
        function = self._shape.activation
        return (function(big, x) + (-1) ** self._part * function(big, -x)) / (2 * z**self._part)

    def _values_at_points(self, bits: int) -> dict[float, Big]:
        """Return those through which the polynomial goes, by z²."""
        big = multiprecision.context(bits, owner="far features")
        points = [(k + 1) / 16 for k in range(int(max(self._centre.degree, -2)) // 2 + 1)]
        return {z * z: self._even_value(big, z) for z in points}

    def _weighted(self, z: float, least: float) -> Big:
        """Return δ(σz)·e^(−z²/2), with an error below e^least."""
        bits = _GUARD * (2 + math.floor(max(-z * z / 2 - least, 0) / math.log(2) / _GUARD))
        if bits > _MOST_BITS:
            raise ValueError(
                f"the variance {float(self._variance):.3g} is too small for this activation, as "
                "some coefficients come only from the tail of a narrow feature far out; use a "
                "larger input_var or weight_var"
            )
        known = self._at_points(bits)
        big = multiprecision.context(bits, owner="far features")
        remainder, square = self._even_value(big, z), big.mpf(z) ** 2
        for point, value in known.items():  # Lagrange's form of the polynomial
            others = (x for x in known if x != point)
            remainder -= value * big.fprod((square - x) / (point - x) for x in others)
        return remainder * z**self._part * big.exp(-square / 2)

    def _peak(self) -> tuple[float, float]:
        """Return its z and its logarithm, by golden sections inside the feature's near edge."""

        def height(z: float, least: float) -> float:
            """It is right if it is above `least`, and takes no more bits than it needs."""
            depth = _GUARD
            while True:
                level = max(-z * z / 2 - depth, least)
                log = float(multiprecision.precise().ln(abs(self._weighted(z, level))))
                if log > level or level == least:
                    return log
                depth *= 2

        high = self._centre.end / self._root
        low, place = 0.0, high
        top = height(high, -high * high / 2)
        while high - low > 1 / 64:
            is_left = place - low > high - place
            trial = place + _GOLDEN * ((low if is_left else high) - place)
            if (value := height(trial, top)) > top:
                low, high = (low, place) if is_left else (place, high)
                place, top = trial, value
            else:
                low, high = (trial, high) if is_left else (low, trial)
        return place, top

    def _rule(self, place: float, top: float, count: int, log: float) -> dict[float, Big]:
        """Return the trapezoid rule's terms that are within e^−log of the peak for some j.

        Outward they go on until no feature could count, and inward until this one has fallen.
        """
        strip = self._shape.strip(2 * self._centre.end, math.inf) / self._root
        band = log / min(strip, math.sqrt(log)) + math.sqrt(log) + math.sqrt(count)
        step = 2.0 ** math.floor(math.log2(2 * math.pi / band))
        first, terms = math.floor(place / step), {}
        for indices in (itertools.count(first), range(first - 1, -1, -1)):
            for index in indices:
                z = (index + 0.5) * step
                least = top - log - count * (math.log(max(z / max(place, 1), 1)) + _SWING)
                term = self._weighted(z, least)
                if abs(term) > multiprecision.precise().exp(least):
                    terms[z] = term * step
                elif z < place or -z * z / 2 < least - _KEPT:
                    break
        return terms

    def squares(self, count: int) -> Scaled:
        """Return the h_j² past the degree, and 0 at other orders."""
        place, top = self._peak()
        log = 2 * _KEPT
        is_given = self.gives(count)
        while True:
            rule = self._rule(place, top, count, log)
            big = multiprecision.context(math.ceil(2 * log), owner="far features")
            z = np.array([big.mpf(x) for x in rule], object)
            current = np.array([+big.mpf(x) for x in rule.values()], object)
            earlier, squares, lost = 0 * z, np.zeros((count, 2)), 0.0
            for j in range(count):
                if is_given[j]:
                    total = big.fsum(current)
                    squares[j] = big.frexp(2 * total * total / big.pi / big.fac(j))
                    lost = max(lost, float(big.ln(big.fsum(current, absolute=True) / abs(total))))
                earlier, current = current, z * current - j * earlier
            if lost + _KEPT <= log:
                return Scaled.of(*squares.T)
            log = 2 * log
