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
from typing import Self

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Big, Flags, Floats
from fastntk.kernels.networks.general.kinks import SIDED
from fastntk.kernels.networks.general.shape import Shape

_FAR = 6.0  # standard deviations; floats are enough for a nearer kink
_SHADOWED = 400.0  # a² less that of the nearest kink, past which a kink adds nothing
_RADIUS = 80.0  # times σ²/a; then a curved piece's last jump is 1e-16 of its first in each h_m
_NORMAL_REACH = 9.0  # standard deviations, and radians for each, of a normal density
_INVISIBLE = -700.0  # the logarithm of a term that floats leave out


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
    """Return the h_m/γ(x) of a kink at x, for m past its jumps, where the variance is the gap."""
    polynomials = [np.ones(x.shape), x]
    for n in range(1, count):
        polynomials.append(x * polynomials[n] - n * polynomials[n - 1])
    terms = np.zeros((count, *x.shape))
    for k in np.flatnonzero(jumps).tolist():
        for m in range(k + 1, count):
            terms[m] += (
                jumps[k] * gaps ** (k / 2) / math.sqrt(math.factorial(m)) * polynomials[m - 1 - k]
            )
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
        self._places = [place / root for place in places[counts].tolist()]
        with np.errstate(under="ignore", over="ignore"):
            powers = float(root) ** np.arange(SIDED)
            self._jumps = np.multiply(
                jumps[counts], powers, where=jumps[counts] != 0, out=0 * jumps[counts]
            )
        # Whether `jets` has every term past the polynomial's degree and the line
        self.has_jets = not self._jumps[:, int(max(self.degree, 1)) + 1 :].any()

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
        for place, jumps in zip(self._places, self._jumps, strict=True):
            total = total + _coefficients(place, jumps, count)
        return total * total * Scaled.of(4.0 * self.gives(count))

    def gives(self, count: int) -> Flags:
        """Say which h_j come from the kinks alone."""
        j = np.arange(count)
        return np.asarray((j > self.degree) & (j % 2 == self.part))

    def jets(self, gaps: Floats, count: int, log_unit: Big) -> Floats:
        """Return the dual's series about each c = 1 − gap, over e^log_unit, past the degree.

        As in `by_parts`, a term is a mean of h_m(y)² over the inputs' common part y. For two kinks
        that is the bivariate density at (a, b) times the normal mean of a polynomial, which the
        trapezoid rule takes.
        """
        band = 2 * math.sqrt(count) + _NORMAL_REACH
        step = 2 * math.pi / band
        u = step * np.arange(-math.ceil(band / step), math.ceil(band / step) + 1)
        weights = step * np.exp(-u * u / 2) / math.sqrt(2 * math.pi)
        mirror = -((-1.0) ** (self.part + np.arange(SIDED)))
        right = list(zip(self._places, self._jumps, strict=True))
        left = [(-place, mirror * jumps) for place, jumps in right]
        terms = np.zeros((count, len(gaps)))
        for (first, of_first), (second, of_second) in itertools.product(right, right + left):
            a, b, apart = float(first), float(second), float(first - second)
            # The density's exponent is split so that its large part is exact.
            logs = float(-first * second / 2 - log_unit) - a * b * gaps / (4 - 2 * gaps)
            logs -= apart * apart / (2 * gaps * (2 - gaps))
            if not (seen := logs > _INVISIBLE).any():
                continue
            g = gaps[seen, None]
            offsets = u * np.sqrt((1 - g) / (2 - g))
            x = (a * g + (1 - g) * apart) / ((2 - g) * np.sqrt(g)) - offsets
            y = (b * g - (1 - g) * apart) / ((2 - g) * np.sqrt(g)) - offsets
            means = (_smoothed(x, of_first, g, count) * _smoothed(y, of_second, g, count)) @ weights
            terms[:, seen] += means * np.exp(logs[seen]) * np.sqrt(g / (2 - g))[:, 0] / math.pi
        return terms
