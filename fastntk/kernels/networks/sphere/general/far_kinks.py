"""The Hermite coefficients and the jets of a function that is a polynomial up to a far kink.

Past that polynomial's degree, the kinks give everything. Let ψ(z) = φ(σz) have the jump j_k of its
k-th derivative at z = a, and let G_n = γ·He_n = (−1)ⁿγ⁽ⁿ⁾, where γ is the normal density. Then

    √m!·h_m = Σ_a Σ_k j_k·G_{m−1−k}(a),

in which G_n for n < 0 is a repeated integral of γ's tail. A kink at a = 600 leaves h_m² near
e^−360000, so these are `Scaled` numbers, and nothing cancels. φ's even and odd part go apart, as
one may have a kink at 0 and the other none, as in ReLU6.
"""

import itertools
import math
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Big, Flags, Floats
from fastntk.kernels.networks.activations.examination.kinks import SIDED
from fastntk.kernels.networks.activations.examination.shape import Shape

_FAR = 6.0  # standard deviations; floats are enough for a nearer kink
_SHADOWED = 400.0  # a² less that of the nearest kink, past which a kink adds nothing
_RADIUS = 80.0  # times σ²/a; then a curved piece's last jump is 1e-16 of its first in each h_m
_NORMAL_REACH = 9.0  # standard deviations, and radians for each, of a normal density
_FIRST_TERM = 2  # of the jets; a line is never faint beside itself
_PAST_KINK = 150.0  # times σ²/a, past which the normal density has left a curved piece nothing
_BATCH = 32  # gaps that share a rule
_INVISIBLE = -700.0  # the logarithm of a term that floats leave out


class Kink(NamedTuple):
    place: Big  # in standard deviations
    jumps: Floats  # of ψ's derivatives


@jit
def _hermite_polynomials(z: float, mantissa: Floats, exponent: Floats) -> None:
    """Write He_n(z)/√n!."""
    earlier, current, power = 0.0, 1.0, 0.0
    for n in range(len(mantissa)):
        mantissa[n], exponent[n] = current, power
        following = (z * current - math.sqrt(n) * earlier) / math.sqrt(n + 1)
        shift = math.frexp(max(abs(following), abs(current)))[1]
        earlier, current = math.ldexp(current, -shift), math.ldexp(following, -shift)
        power += shift


def _first_coefficients(z: Big, jumps: Floats) -> list[Big]:
    """Return one kink's part of the h_m for m < SIDED. The recurrence for n < 0 cancels."""
    big = multiprecision.context(128 + 2 * SIDED * math.frexp(z)[1], owner="far kinks")
    z, last = big.mpf(z), int(np.flatnonzero(jumps)[-1])
    g = {-1: big.ncdf(-z), 0: big.npdf(z)}
    for n in range(SIDED):
        g[n + 1] = z * g[n] - n * g[n - 1]
    for n in range(-1, -last - 1, -1):
        g[n - 1] = (z * g[n] - g[n + 1]) / n
    return [
        big.fsum(float(jumps[k]) * g[m - 1 - k] for k in range(last + 1)) / big.sqrt(big.fac(m))
        for m in range(SIDED)
    ]


def _coefficients(z: Big, jumps: Floats, count: int) -> Scaled:
    """Return one kink's part of the h_m, with their signs."""
    big = multiprecision.precise()
    first = np.array([big.frexp(x) for x in _first_coefficients(z, jumps)], float)
    m = np.arange(SIDED, max(count, SIDED))
    polynomials = Scaled.of(np.zeros(SIDED + len(m)))
    _hermite_polynomials(float(z), polynomials.mantissa, polynomials.exponent)
    later, factors = Scaled.of(np.zeros(len(m))), np.ones(len(m))
    for k, jump in enumerate(np.trim_zeros(jumps, "b")):
        factors /= np.sqrt(m - k)
        later = later + polynomials[m - 1 - k] * Scaled.of(factors) * Scaled.of(jump)
    return Scaled.join(Scaled.of(*first.T), later * multiprecision.scaled(big.npdf(z)))[:count]


def _smoothed(x: Floats, jumps: Floats, gaps: Floats, count: int) -> Floats:
    """Return the h_m from m = 2 on of a kink at x, where the variance is the gap, over γ(x₊)."""
    last, roots = int(np.flatnonzero(jumps)[-1]), np.sqrt(gaps)
    g = {0: np.exp(-(np.minimum(x, 0) ** 2) / 2)}
    g[1] = x * g[0]
    for n in range(1, count - 1):
        g[n + 1] = x * g[n] - n * g[n - 1]
    # G_n·gap^(−n/2) for n < 0, which stays in range far past the kink
    tails = {0: g[0]}
    if last >= _FIRST_TERM:
        tail = np.where(x > 0, special.erfcx(abs(x) / math.sqrt(2)), special.erfc(x / math.sqrt(2)))
        tails[-1] = math.sqrt(math.pi / 2) * tail * roots
        for n in range(-1, _FIRST_TERM - 1 - last, -1):
            tails[n - 1] = (x * roots * tails[n] - gaps * tails[n + 1]) / n
    terms = np.zeros((count, *x.shape))
    for m, k in itertools.product(range(_FIRST_TERM, count), np.flatnonzero(jumps).tolist()):
        factor = jumps[k] / math.sqrt(math.factorial(m)) * roots ** min(k, m - 1)
        terms[m] += factor * (g if k < m else tails)[m - 1 - k]
    return terms


def _normal_rule(count: int, longest: float = 0.0) -> tuple[Floats, Floats]:
    """Return nodes and steps of the trapezoid rule for a normal density times a polynomial.

    To the right they move apart, until they reach `longest`.
    """
    band = 2 * math.sqrt(count) + _NORMAL_REACH
    step = 2 * math.pi / band / (2 if longest else 1)
    v = step * np.arange(-math.ceil(band / step), (band + 2 * math.log(1 + longest)) / step + 1)
    further = np.exp((v - band) / 2) * bool(longest)
    return v + further, step * (1 + further / 2)


def _of_pair(
    first: Kink, second: Kink, way: int, gaps: Floats, count: int, log_units: Floats
) -> Floats:
    """Return twice the mean of the first kink's h_m(y) times the second's h_m(way·y).

    That is the bivariate density at the two kinks times a normal mean. Where a piece is curved,
    h_m does not vanish past the kink, and the rule must go on until y's own density has.
    """
    a, b = float(first.place), way * float(second.place)
    apart = float(first.place - way * second.place)
    # The density's exponent is split so that its large part is exact.
    large = -way * first.place * second.place / 2
    logs = (float(large) - log_units) + float(large - float(large)) - a * b * gaps / (4 - 2 * gaps)
    logs -= apart * apart / (2 * gaps * (2 - gaps))
    is_curved = not apart and first.jumps[_FIRST_TERM:].any()
    terms = np.zeros((count, len(gaps)))
    seen = np.flatnonzero(logs > _INVISIBLE)
    for start in range(0, len(seen), _BATCH):
        chosen = seen[start : start + _BATCH]
        g = gaps[chosen, None]
        u, steps = _normal_rule(count, is_curved * _PAST_KINK / (a * math.sqrt(g.min())))
        spread = np.sqrt((1 - g) / (2 - g))
        centre = (a * g + (1 - g) * apart) / ((2 - g) * np.sqrt(g))
        x = centre - spread * u
        y = way * ((b * g - (1 - g) * apart) / ((2 - g) * np.sqrt(g)) - spread * u)
        exponents = (np.minimum(x, 0) ** 2 + np.minimum(y, 0) ** 2 - u * u) / 2
        if not apart:  # then that cancels past the kink
            beyond = centre * (centre - 2 * spread * u) - u * u * g / (4 - 2 * g)
            exponents = np.where(x < 0, beyond, -u * u / 2)
        weights = steps * np.exp(exponents) / math.sqrt(2 * math.pi)
        x, y = (np.where(weights > 0, v, 0.0) for v in (x, y))
        of_first = _smoothed(x, first.jumps, g, count)
        of_second = _smoothed(y, second.jumps, g, count) if apart else of_first
        means = (of_first * of_second * weights).sum(axis=2)
        terms[:, chosen] = means * np.exp(logs[chosen]) * np.sqrt(g / (2 - g))[:, 0] / math.pi
    return terms


class FarKinks:
    """φ's even or odd part at one variance. Its kinks at a > 0 stand for their mirror images."""

    def __init__(self, shape: Shape, part: int, variance: Big) -> None:
        self.part = part
        self.degree = shape.central_degrees[part]
        root = multiprecision.precise().sqrt(variance)
        places, jumps = shape.jumps_by_parity[0], shape.jumps_by_parity[1][part]
        self.nearest = shape.nearest_kinks[part] / float(root)
        counts = (places > 0) & jumps.any(axis=1)
        counts &= (places / float(root)) ** 2 <= self.nearest**2 + _SHADOWED
        with np.errstate(under="ignore", over="ignore"):
            powers = float(root) ** np.arange(SIDED)
            scaled = np.multiply(jumps, powers, where=jumps != 0, out=0 * jumps)
        self._kinks = [Kink(float(places[k]) / root, scaled[k]) for k in np.flatnonzero(counts)]
        # `jets` leaves out where the curved pieces past two kinks overlap.
        self.has_jets = (
            len(self._kinks) == 1 or not scaled[counts, int(max(self.degree, 1)) + 1 :].any()
        )

    @classmethod
    def of(cls, shape: Shape, part: int, variance: Big) -> Self | None:
        """Return None unless the part is a polynomial up to a far kink, and tame past it."""
        root, kink = math.sqrt(variance), shape.nearest_kinks[part]
        if not _FAR * root <= kink < math.inf or shape.central_degrees[part] == math.inf:
            return None
        if not shape.is_piecewise_polynomial:
            end = math.hypot(kink, math.sqrt(_SHADOWED) * root)
            if shape.strip(end, end) < _RADIUS * root * root / kink:
                return None
        return cls(shape, part, variance)

    def squares(self, count: int) -> Scaled:
        """Return the h_j² past the polynomial's degree, and 0 at other orders."""
        total = Scaled.of(np.zeros(count))
        for place, jumps in self._kinks:
            total = total + _coefficients(place, jumps, count)
        return total * total * Scaled.of(4.0 * self.gives(count))

    def gives(self, count: int) -> Flags:
        """Say which h_j come from the kinks alone."""
        j = np.arange(count)
        return np.asarray((j > self.degree) & (j % 2 == self.part))

    def jets(self, gaps: Floats, count: int, log_units: Floats) -> Floats:
        """Return the dual's series about each c = 1 − gap, over e^log_units, past the degree.

        As in `by_parts`, a term is a mean of h_m(y)² over the inputs' common part y.
        """
        terms = np.zeros((count, len(gaps)))
        with np.errstate(under="ignore"):
            for first, second, way in itertools.product(self._kinks, self._kinks, (1, -1)):
                signs = float(way) ** (np.arange(count) + self.part)
                terms += signs[:, None] * _of_pair(first, second, way, gaps, count, log_units)
        return terms
