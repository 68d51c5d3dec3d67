"""Gaussian means of an activation by its Hermite series.

Let φ(√q·z) = Σ h_j(q)·He_j(z)/√j!. For the correlation c, Mehler's formula (DLMF 18.18.28) gives

    E[φ(f) φ(g)] = Σ h_j(p) h_j(q) c^j,

and E[φ′(f) φ′(g)] is the derivative of that by the covariance. Each h_j is an integral on the real
line. There may be a hundred thousand of them, so the sums are in fixed point: Python's integers
stand for multiples of 2^−bits.
"""

import functools
import math
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastntk._runtime.progress import track
from fastntk._runtime.types import Big
from fastntk.reference.networks.activation import Activation, Function
from fastntk.reference.tools import Rule, context

_MOST_TERMS = 1 << 17  # of a series; more would take too long
_GUARD_BITS = 16
_WIDEST_STRIP = 3.0  # a function that is analytic further from the real axis gains nothing by it


def _to_fixed(big: Any, values: Iterable[Big], bits: int) -> Any:
    return np.array([int(big.ldexp(x, bits)) for x in values], object)


def _value_and_derivative(big: Any, series: list[int], c: Big, bits: int) -> tuple[Big, Big]:
    """Return Σ series[j]·c^j and its derivative, by Horner's rule in complex fixed point."""
    x = int(big.ldexp(big.re(c), bits))
    y = int(big.ldexp(big.im(c), bits))
    real = imag = slope_real = slope_imag = 0
    for term in reversed(series):
        slope_real, slope_imag = (
            ((slope_real * x - slope_imag * y) >> bits) + real,
            ((slope_real * y + slope_imag * x) >> bits) + imag,
        )
        real, imag = ((real * x - imag * y) >> bits) + term, (real * y + imag * x) >> bits
    if y:
        return big.mpc(real, imag) / 2**bits, big.mpc(slope_real, slope_imag) / 2**bits
    return big.mpf(real) / 2**bits, big.mpf(slope_real) / 2**bits


class BySeries(Activation):
    """An activation whose moments come from its Hermite series. A subclass gives the rule."""

    @abstractmethod
    def terms_at_one(self, variance: float, bits: int) -> float:
        """Return how many Hermite coefficients count at c = 1."""

    @abstractmethod
    def rule(self, big: Any, variance: Big, bits: int, count: int) -> Rule:
        """Return a rule on z > 0 for ∫ φ(±√variance·z) He_j(z) e^(−z²/2) dz, with j < count."""

    def least_size(self, variance: Big) -> Big:
        """Return roughly the least of the variance and E[φ²], which fixed point must resolve."""
        return variance

    @functools.lru_cache(maxsize=512)  # noqa: B019
    def _coefficients(self, variance: Big, bits: int, count: int) -> Any:
        """Return h_0 … h_{count−1} in fixed point.

        Half of the Gaussian goes with φ, and half with the polynomials. That keeps the functions
        ψ_j = e^(−z²/4)·He_j(z)/√j! below 1, and they obey √(j + 1)·ψ_{j+1} = z·ψ_j − √j·ψ_{j−1}.
        """
        big = context(bits / 3.3 + 10)
        deviation = big.sqrt(variance)
        nodes, weights = zip(*self.rule(big, variance, bits, count), strict=True)
        half_gaussian = [big.exp(-z * z / 4) for z in nodes]
        scales = [g * w / big.sqrt(2 * big.pi) for g, w in zip(half_gaussian, weights, strict=True)]
        right = np.array([self.function(deviation * z, big) for z in nodes], object)
        left = np.array([self.function(-deviation * z, big) for z in nodes], object)
        by_parity = [_to_fixed(big, part * scales, bits) for part in (right + left, right - left)]

        z = _to_fixed(big, nodes, bits)
        previous = 0 * z  # ψ_{j−1}
        current = _to_fixed(big, half_gaussian, bits)  # ψ_j
        root = 0  # √j
        coefficients = []
        for j in track(range(count), "mpmath"):
            coefficients.append(by_parity[j % 2].dot(current) >> bits)
            numerator = (z * current - root * previous) >> bits
            root = math.isqrt((j + 1) << (2 * bits))
            reciprocal = (1 << (2 * bits)) // root
            previous, current = current, (numerator * reciprocal) >> bits
        return np.array(coefficients, object)

    @functools.lru_cache(maxsize=512)  # noqa: B019
    def _series(self, p: Big, q: Big, bits: int, count: int) -> list[int]:
        """Return the products h_j(p)·h_j(q) in fixed point."""
        products = self._coefficients(p, bits, count) * self._coefficients(q, bits, count)
        return list(products >> bits)

    def moments(self, big: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
        has_zero_factor = not (p and q) and not self.function(big.mpf(0), big)
        p = p or big.eps**2
        q = q or big.eps**2
        root_pq = big.sqrt(p * q)
        c = covariance / root_pq

        least = min(self.least_size(p), self.least_size(q))
        leading_zeros = max(-float(big.log(least, 2)), 0)
        # The bits and the count are rounded up, so that many calls share one cached series.
        bits = 32 * math.ceil((big.prec + _GUARD_BITS + leading_zeros) / 32)
        at_one = self.terms_at_one(float(max(p, q)), bits)
        decay = max(-float(big.ln(abs(c) + big.eps)), 1e-9)  # of log c^j, from term to term
        needed = min(at_one, bits * math.log(2) / decay + 8)
        if needed > _MOST_TERMS:
            raise ValueError(
                f"the reference cannot take this function at a variance of {float(max(p, q)):.3g} "
                f"to {big.dps} digits; use shorter rows, smaller variances or fewer layers"
            )
        count = int(min(1 << math.ceil(math.log2(needed)), at_one + 1))

        series = self._series(p, q, bits, count)[: int(needed) + 1]
        of_values, by_correlation = _value_and_derivative(big, series, c, bits)
        return big.zero if has_zero_factor else of_values, by_correlation / root_pq

    def mean_square(self, big: Any, q: Big) -> Big:
        deviation = big.sqrt(q)
        return big.fsum(
            big.convert(self.function(sign * deviation * z, big)) ** 2 * big.npdf(z) * weight
            for z, weight in self.rule(big, q, big.prec, 0)
            for sign in (1, -1)
        )


def _measured_pole(function: Function) -> float:
    """Estimate from below how far from the real axis a function is analytic.

    The trapezoid rule errs by about e^(−2π·pole/step). That error shows as the difference between
    two shifted grids, here for φ times a wide Gaussian, and two steps then give the pole.
    """
    big = context(60)

    def integral(step: float, shift: float) -> Big:
        count = int(64 / step)
        nodes = (big.mpf(step) * (k + shift) for k in range(-count, count))
        return step * big.fsum(function(x, big) * big.exp(-((x - 0.3) ** 2) / 12) for x in nodes)

    step = 0.5
    coarser_error = math.inf
    while True:
        error = abs(integral(step, 0.125) - integral(step, 0.625)) + big.eps
        if error <= 1e-30 and coarser_error <= 1e-9:
            break
        step /= 2
        coarser_error = error
    if error <= 1e-50:  # it may be mere rounding, and shows only that 2π·pole/step > 88
        return 14 * step
    return min(0.8 * step * float(big.ln(coarser_error / error)) / math.pi, _WIDEST_STRIP)


class Smooth(BySeries):
    """An activation that is analytic up to the distance `pole` from the real axis.

    Its h_j fall like exp(−pole·√(j/variance)), and the midpoint rule gives them.
    """

    def __init__(self, function: Function, pole: float | None = None) -> None:
        super().__init__(function)
        self._pole = pole or _measured_pole(function)

    def terms_at_one(self, variance: float, bits: int) -> float:
        return variance * (bits * math.log(2) / (2 * self._pole)) ** 2 + bits

    def rule(self, big: Any, variance: Big, bits: int, count: int) -> Rule:
        log_accuracy = bits * math.log(2)
        # The step resolves the frequencies of the polynomials, the Gaussian and φ, added up.
        of_function = 2 * math.sqrt(self.terms_at_one(float(variance), bits))
        frequency = math.sqrt(count) + math.sqrt(2 * log_accuracy) + of_function
        step = big.mpf(2 * math.pi / frequency)
        # With polynomials, only e^(−z²/4) is left to end the integrand.
        reach = (2 if count else 1.7) * math.sqrt(log_accuracy) + self.drift(variance)
        return [((k + 0.5) * step, step) for k in range(int(reach / step) + 1)]
