"""The jump of a formula's even or odd part across the cut, and the coefficients that it gives.

    J(t) = Im[f(z) ± f(−z)] at z = e^t + i0

With t = 2^−s, the slope of log J at ever larger s is the exponent α of J ~ c·t^α. J/t^α is fitted
in s, so mpmath is called some hundreds of times whatever the orders. Where the fit fails, J has a
kink: another branch point, which spoils the orders up to about 1/t.
"""

import functools
import itertools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.progress import track
from fastntk._runtime.types import Big, Floats
from fastntk.coefficients import cuts
from fastntk.coefficients.laws import Analytic, Law, Power, Unknown
from fastntk.kernels.formula import pieces
from fastntk.kernels.formula.function import FROM_M, ROUNDED, Function, context, log2

_PROBES = (16, 32, 64, 128, 256, 512, 1024, 2048, 4096)  # of s
_ALWAYS = 256  # the probes go so far even if the slope has settled, as it may change again
_SETTLED = 1e-18
_FLATTEST = 1e-6  # a jump with a smaller α does not vanish at ±1
_WIDEST = 128  # octaves either way, within which a function's own scale is sought
_KINK = 0.25  # the width in s of a piece that is not halved again


def sides(function: Function) -> Callable[[float, int], tuple[Big, Big]]:
    """Return what gives f(z) and f(−z) at s, to so many bits; both parities share its values."""

    @functools.cache
    def values(s: float, bits: int) -> tuple[Big, Big]:
        big = context(bits + s + 32)
        t = big.mpf(2) ** -big.mpf(s)
        z = big.mpc(big.exp(t), big.ldexp(t, -bits))
        return function(big, z), function(big, -z)

    return values


class Rounded(Unknown):
    """The slowest term is so faint that it should probably have cancelled."""

    words = (
        "end on a term as faint as a rounding, as float constants leave where terms should cancel; "
        f"{FROM_M}, and add a faint term that is meant as a kernel of its own"
    )


def is_faint(function: Function, law: Power) -> bool:
    """Say whether a law's term is still faint where the function has changed by half its size."""
    big, top = context(256), function.top
    size = float(law.constant.exponent) - log2(top)
    last = min((-ROUNDED - size) / float(-1 - law.exponent), _WIDEST)
    places = (big.mpc(1, big.ldexp(1, k)) for k in range(-_WIDEST, math.ceil(last), 2))
    return any(abs(function(big, u) - top) > abs(top) / 2 for u in places)


class Jump:
    """`law` is what is known of one parity. `start` is the least s on which the tail may draw, and
    inf if there is no tail."""

    def __init__(self, values: Callable[[float, int], tuple[Big, Big]], parity: int) -> None:
        self._values, self._sign = values, (-1) ** parity
        self.law: Law = Unknown()
        self.start, self.exponent, self._unit = math.inf, 0.0, 0
        self._pieces: list[pieces.Piece] = []
        self._bits = {0: 128}  # that were enough, by s
        if not (first := self._at(_PROBES[0], tries=6)):
            self.law = Analytic()
        elif found := self._probe(first):
            self._fit(*found)

    def _at(self, s: float, tries: int = 3) -> Big:
        """Return J to float64's digits and a few more, or 0 if it only shrinks as the bits grow."""
        known = max(place for place in self._bits if place <= s)
        bits = self._bits[known] + 64 * math.ceil(self.exponent * (s - known) / 64)
        for _ in range(tries):
            pairs = self._values(s, bits), self._values(s, bits + 64)
            big = context(bits)
            rough, fine = (big.im(right) + self._sign * big.im(left) for right, left in pairs)
            if fine and big.isfinite(fine) and log2(rough - fine) < log2(fine) - 72:
                if s in _PROBES:
                    self._bits[int(s)] = bits
                return fine
            bits *= 2
        return 0

    def _probe(self, first: Big) -> tuple[int, Any] | None:
        """Find the law. Return an s past which J follows it, and J there; or None for no tail."""
        slopes, jumps, settled = [], [first], None
        for s in _PROBES:
            here, further = jumps[-1] if s == _PROBES[0] else self._at(s), self._at(s + 1)
            if not (here and further):
                return None
            big = context(128)
            slopes.append(big.log(abs(here / further), 2))
            self.exponent = max(float(slopes[-1]), 0.0)
            if s > _PROBES[0]:
                jumps.append(here)
                steady = abs(slopes[-1] - slopes[-2]) < _SETTLED * (1 + self.exponent)
                settled = (settled or s // 2) if steady else None
            if settled and s >= _ALWAYS:
                break
        if self.exponent < _FLATTEST:
            return None
        if not settled:
            constant = jumps[_PROBES.index(_ALWAYS)] * big.mpf(2) ** (_ALWAYS * slopes[-1])
            return _ALWAYS + cuts.STEEP_DEPTH + 4, constant
        alpha = (big.log(abs(jumps[-2] / jumps[-1]), 2)) / (s // 2)
        constant = jumps[-1] * big.mpf(2) ** (s * alpha)
        front = multiprecision.scaled(constant * big.gamma(alpha + 1) / big.pi)
        self.law = Power(front, -1 - Fraction(self.exponent), max(settled * math.log(2), 40))
        return settled, constant

    def _fit(self, deepest: int, constant: Big) -> None:
        self._unit = log2(constant)

        def sample(places: Floats) -> Floats:
            jumps, big = [self._at(s) for s in places.tolist()], context(128)
            powers = (big.mpf(s) * self.exponent - self._unit for s in places.tolist())
            return np.array(
                [x * big.mpf(2) ** p for x, p in zip(jumps, powers, strict=True)], float
            )

        edges = [deepest, *(2**k for k in range((deepest - 1).bit_length() - 1, 1, -1)), 0]
        for high, low in track(list(itertools.pairwise(edges)), "mpmath"):
            found = pieces.fit(sample, low, high, _KINK)
            self._pieces += found
            self.start = found[-1].low if found else high
            if self.start > low:
                break

    def masses(self, reduced: Floats, octaves: Floats) -> Scaled:
        """Return n·a_n at n = reduced·2^octave, with `reduced` in [1, 2); they may be negative."""
        profile = functools.partial(pieces.evaluate, self._pieces)
        masses = cuts.steep_masses(profile, self.exponent, reduced, octaves)
        return Scaled(masses.mantissa, masses.exponent + self._unit)
