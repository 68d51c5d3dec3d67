"""The jump of a formula's even or odd part across the cut, and the coefficients that it gives.

    J(t) = Im[f(z) ± f(−z)] at z = e^t + i0

Let t = 2^−s. The slope of −log₂ J at ever larger s is the exponent α of J ~ c·t^α, and by Watson's
lemma (DLMF §2.3(ii)) the coefficients end like c·Γ(α + 1)/π·n^(−1−α). The *amplitude* J/t^α is
fitted in s and handed to `coefficients.cuts`, so mpmath is called some hundreds of times whatever
the orders. Where the fit fails, J has a kink: another branch point, which spoils the orders up to
about 1/t.
"""

import functools
import itertools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.progress import track
from fastntk._runtime.types import Big, Floats
from fastntk.coefficients import cuts
from fastntk.coefficients.laws import Analytic, Law, Power, Unknown
from fastntk.kernels.formula import pieces
from fastntk.kernels.formula.function import FROM_M, ROUNDED, Function, context, log2

Sides = Callable[[float, int], tuple[Big, Big]]  # gives f(z) and f(−z) at s, to so many bits

_PROBES = (16, 32, 64, 128, 256, 512, 1024, 2048, 4096)  # the s at which the slope is measured
_ALWAYS_PROBED = 256  # the probes go so far even if the slope has settled, as it may change again
_STEADY = 1e-18  # the relative change between two probes of a slope that has settled
_LEAST_SETTLED = 40  # log n, from which a law's corrections of size 1/n are below eps
_FLATTEST = 1e-6  # a jump with a smaller α does not vanish at ±1
_WIDEST = 128  # octaves either way, within which a function's own scale is sought
_KINK_WIDTH = 0.25  # in s, of a piece that is not halved again

_BITS = 128  # of the first try at J, and of all arithmetic on its values
_MORE_BITS = 64  # of the second evaluation that checks each try; also the unit of all precisions
_AGREED_BITS = 72  # on which the two must agree: float64's digits and a few more
_GUARD_BITS = 32  # beyond the s bits that 1 − z loses


def sides(function: Function) -> Sides:
    """Return the function's values just above its two cuts, cached for both parities."""

    @functools.cache
    def values(s: float, bits: int) -> tuple[Big, Big]:
        big = context(bits + s + _GUARD_BITS)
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
    """Say whether a law's term c·t^α is still a rounding where the function has changed by half.

    The function's change is sought at u = 1 + i·t, which keeps away from its cuts.
    """
    big = context(2 * _WIDEST)
    alpha = float(-1 - law.exponent)
    log2_constant = float(law.constant.exponent) - log2(function.top)  # of c/f(1)
    log2_reach = min((-ROUNDED - log2_constant) / alpha, _WIDEST)  # the term is faint up to this t
    points = (big.mpc(1, big.ldexp(1, k)) for k in range(-_WIDEST, math.ceil(log2_reach), 2))
    return any(abs(function(big, u) - function.top) > abs(function.top) / 2 for u in points)


class _Probe(NamedTuple):
    """J at one s, and the slope of −log₂ J from there to s + 1."""

    s: int
    jump: Big
    slope: Big

    @property
    def exponent(self) -> float:
        return max(float(self.slope), 0.0)


def _settled_from(probes: list[_Probe]) -> int | None:
    """Return the s from which all the probes have the same slope, if the last two do."""
    settled = None
    for earlier, later in itertools.pairwise(probes):
        if abs(later.slope - earlier.slope) >= _STEADY * (1 + later.exponent):
            settled = None
        elif settled is None:
            settled = earlier.s
    return settled


class Jump:
    """The jump of one parity of a formula. Making one examines it, which takes mpmath a while."""

    def __init__(self, values: Sides, parity: int) -> None:
        self.law: Law = Unknown()
        self.exponent = 0.0  # α
        self.start = math.inf  # the least s on which the tail may draw; inf if there is no tail
        self._values = values
        self._sign = (-1) ** parity
        self._enough_bits = {0: _BITS}  # by the s of a probe
        self._pieces: list[pieces.Piece] = []  # of the amplitude over 2^_unit, from large s down
        self._unit = 0

        first_jump = self._at(_PROBES[0], tries=6)  # a 0 here is final, so it is tried harder
        if not first_jump:
            self.law = Analytic()
            return
        probes = self._probe(first_jump)
        if probes and self.exponent >= _FLATTEST:
            self._find_law_and_amplitude(probes)

    def _at(self, s: float, tries: int = 3) -> Big:
        """Return J to float64's digits and a few more, or 0 if it only shrinks as the bits grow."""
        probed = max(known for known in self._enough_bits if known <= s)
        fall = self.exponent * (s - probed)  # in bits, of J since that probe
        bits = self._enough_bits[probed] + _MORE_BITS * math.ceil(fall / _MORE_BITS)
        for _ in range(tries):
            big = context(bits)
            pairs = self._values(s, bits), self._values(s, bits + _MORE_BITS)
            rough, fine = (big.im(right) + self._sign * big.im(left) for right, left in pairs)
            if fine and big.isfinite(fine) and log2(rough - fine) < log2(fine) - _AGREED_BITS:
                if s in _PROBES:
                    self._enough_bits[int(s)] = bits
                return fine
            bits *= 2
        return 0

    def _probe(self, first_jump: Big) -> list[_Probe]:
        """Measure the slope until it settles. Return no probes if J vanishes on the way."""
        probes = []
        for s in _PROBES:
            jump = first_jump if s == _PROBES[0] else self._at(s)
            next_jump = self._at(s + 1)
            if not (jump and next_jump):
                return []
            probes.append(_Probe(s, jump, context(_BITS).log(abs(jump / next_jump), 2)))
            self.exponent = probes[-1].exponent
            if s >= _ALWAYS_PROBED and _settled_from(probes):
                break
        return probes

    def _find_law_and_amplitude(self, probes: list[_Probe]) -> None:
        big = context(_BITS)
        earlier, last = probes[-2:]
        settled = _settled_from(probes)
        if settled is None:  # then there is no law, but a amplitude serves all orders on offer
            probe = probes[_PROBES.index(_ALWAYS_PROBED)]
            size = probe.jump * big.mpf(2) ** (probe.s * last.slope)
            self._fit_amplitude(probe.s + cuts.STEEP_DEPTH + 4, size)
            return
        alpha = big.log(abs(earlier.jump / last.jump), 2) / (last.s - earlier.s)
        c = last.jump * big.mpf(2) ** (last.s * alpha)
        self.law = Power(
            multiprecision.scaled(c * big.gamma(alpha + 1) / big.pi),
            -1 - Fraction(self.exponent),
            max(settled * math.log(2), _LEAST_SETTLED),
        )
        self._fit_amplitude(settled, c)

    def _amplitude(self, s_values: Floats) -> Floats:
        """Return J/t^α over the unit."""
        big = context(_BITS)
        values = [
            self._at(s) * big.mpf(2) ** (big.mpf(s) * self.exponent - self._unit)
            for s in s_values.tolist()
        ]
        return np.array(values, float)

    def _fit_amplitude(self, deepest: int, size: Big) -> None:
        """Fit it from s = deepest, where it has about this size, down to 0 or to a kink."""
        self._unit = log2(size)
        powers_of_two = [2**k for k in range(2, (deepest - 1).bit_length())]
        edges = [deepest, *reversed(powers_of_two), 0]
        for upper, lower in track(list(itertools.pairwise(edges)), "mpmath"):
            fitted = pieces.fit(self._amplitude, lower, upper, _KINK_WIDTH)
            self._pieces += fitted
            self.start = fitted[-1].lower if fitted else upper
            if self.start > lower:
                break

    def masses(self, reduced: Floats, octaves: Floats) -> Scaled:
        """Return n·a_n at n = reduced·2^octave, with `reduced` in [1, 2); they may be negative."""
        amplitude = functools.partial(pieces.evaluate, self._pieces)
        masses = cuts.steep_masses(amplitude, self.exponent, reduced, octaves)
        return Scaled(masses.mantissa, masses.exponent + self._unit)
