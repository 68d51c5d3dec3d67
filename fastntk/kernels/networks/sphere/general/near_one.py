"""The dual of an activation whose only kink is at 0, at complex correlations near ±1.

With ψ(z) = φ(√q·z), let K_m be the dual of ψ⁽ᵐ⁾ and J_m the jump of ψ⁽ᵐ⁾ at 0. At c = cos θ, and
for a standard normal ξ, Price's theorem (1958) gives

    dK_m/dc = K_{m+1} + √(2/π)·J_m·E ψ⁽ᵐ⁺¹⁾(ξ sin θ) + J_m²/(2π sin θ)        K_m(1) = E (ψ⁽ᵐ⁾)².

This is integrated from a high m down to 0, as series in the *chord* w = 2 sin(θ/2) = √(2(1 − c)),
whose odd powers are the singular terms. The even and the odd part of ψ go apart, so that their
parities give the dual near −1. Away from ±1, and inside the unit disc, the Hermite series serves.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._runtime.jit import jit
from fastntk._runtime.types import Complexes, Floats
from fastntk.kernels.networks.layers.deficits import Deficits
from fastntk.kernels.networks.sphere.general.dual import Dual

TRUNCATION = 2e-15  # the error of a series up to its radius, over its leading singular term
_TERMS = 33  # of a series in the chord, which take the first 16 derivatives
_LAST_TERMS = 4  # from which its error is estimated
_LARGEST_RADIUS = 0.7  # in the chord; the series have a singularity at 2
_CONVERGED = 46.0  # the logarithm by which a Hermite series' terms must have fallen
_FEWEST_SQUARES = 64  # terms of a Hermite series, or this times a power of two
_MOST_SQUARES = 1 << 18


def _secant_series() -> Floats:
    """Return the series of w/sin θ = (1 − w²/4)^(−1/2)."""
    j = np.arange(1, _TERMS // 2 + 1)
    secant = np.zeros(_TERMS)
    secant[::2] = np.append(1, ((2 * j - 1) / (8 * j)).cumprod())
    return secant


def _moment_series(secant: Floats) -> Floats:
    """Return the series of E|ξ sin θ|^k/k!, with a row for each k."""
    sine = np.convolve(secant, [0, 1, 0, -1 / 4])[:_TERMS]  # (w − w³/4)·w/sin θ
    powers = [np.eye(1, _TERMS)[0]]
    while len(powers) < _TERMS:
        powers.append(np.convolve(powers[-1], sine)[:_TERMS])
    normal_moments = np.array([2 ** (-k / 2) / math.gamma(1 + k / 2) for k in range(_TERMS)])
    return np.asarray(np.array(powers) * normal_moments[:, None])


_SECANT = _secant_series()
_MOMENTS = _moment_series(_SECANT)


def _times_root_powers(values: Floats, variance: float, power: int) -> Floats:
    """Return values[m]·√q^(power·m), in which a 0 stays so even if its factor overflows."""
    factors = math.sqrt(variance) ** (power * np.arange(len(values)))
    return np.asarray(np.multiply(values, factors, where=values != 0, out=0 * values))


def _chord_series(dual: Dual, part: int) -> Floats:
    """Return the series of E[φφ] = K_0 and of E[φ′φ′] = K_1/q in two rows, for one part of φ.

    As dc = −w·dw, each K_m is K_m(1) − ∫ w·dK_m/dc dw.
    """
    q = dual.variance
    _, jumps_of_parts = dual.shape.jumps_by_parity
    derivatives = _times_root_powers(dual.shape.at_zero[part], q, 1)  # ψ⁽ᵐ⁾ just right of 0
    jumps = _times_root_powers(jumps_of_parts[part].sum(axis=0), q, 1)
    mean_squares = _times_root_powers(dual.mean_squares[part], q, 2)

    higher = current = np.zeros(_TERMS)
    for m in range(_TERMS // 2, -1, -1):
        higher = current  # K_{m+1}
        # Where ψ⁽ᵐ⁾ jumps it is odd, so ψ⁽ᵐ⁺¹⁾ is a Taylor series in |ξ sin θ|.
        later = derivatives[m + 1 :]
        mean = later @ _MOMENTS[: len(later)]
        smooth_terms = higher + math.sqrt(2 / math.pi) * jumps[m] * mean
        by_chord = -np.append(0, smooth_terms[:-1]) - jumps[m] ** 2 / (2 * math.pi) * _SECANT
        current = np.append(mean_squares[m], by_chord[:-1] / np.arange(1, _TERMS))
    return np.array([current, higher / q])


@jit
def _polynomial(terms: Floats, z: Complexes) -> Complexes:
    """Return Σ terms[k]·z^k by Horner's rule, at all the z together so that it vectorises."""
    total = np.zeros(len(z), np.complex128)
    for k in range(len(terms) - 1, -1, -1):
        for i in range(len(z)):
            total[i] = total[i] * z[i] + terms[k]
    return total


class _Reach(NamedTuple):
    """A series' relative error at the chord w is about TRUNCATION·(|w|/radius)^growth."""

    radius: float
    growth: int


def _reach(series: Floats) -> _Reach:
    """Hold the last terms of a series against its first odd power, or else its first power."""
    powers = np.flatnonzero(series[1:]) + 1
    candidates = [*powers[powers % 2 == 1], *powers, 0]
    leading = int(candidates[0])
    last = powers[powers >= max(_TERMS - _LAST_TERMS, leading + 1)]
    radii = (TRUNCATION * abs(series[leading] / series[last])) ** (1 / (last - leading))
    return _Reach(float(radii.min(initial=_LARGEST_RADIUS)), _TERMS - leading)


class Moments(NamedTuple):
    """What an activation makes of complex correlations."""

    deficits: Deficits  # E[φ²] ∓ E[φφ]
    slope: Complexes  # E[φ′φ′]
    error: Floats  # relative to the imaginary parts


class NearOne:
    """The dual of the sum of some `parts` of φ: 0 is the even one, and 1 the odd."""

    def __init__(self, dual: Dual, parts: tuple[int, ...]) -> None:
        self._dual = dual
        with np.errstate(all="ignore"):
            even, odd = (_chord_series(dual, part) * (part in parts) for part in range(2))
            # The parts' E[φ²] are kept apart, so that the first rows are the change in E[φφ].
            self._even_square = even[0, 0]
            self._odd_square = odd[0, 0]
            even[0, 0] = odd[0, 0] = 0.0
            self._near_one = even + odd
            self._near_minus_one = (even - odd) * [[1], [-1]]  # a derivative has the other parity
            self._reach = min(_reach(series) for series in self._near_one)

    def _by_hermite_series(self, c: Complexes) -> tuple[Complexes, Complexes]:
        """Return E[φφ] and E[φ′φ′] at correlations inside the unit disc."""
        needed = _CONVERGED / -math.log(abs(c).max() + 1e-9)  # which is finite at c = 0 too
        _, doublings = math.frexp(needed / _FEWEST_SQUARES)
        count = _FEWEST_SQUARES << max(doublings, 0)
        squares = self._dual.squares(count)
        slopes = squares[1:] * np.arange(1, count) / self._dual.variance
        return _polynomial(squares, c), _polynomial(slopes, c)

    def at(self, below: Complexes, above: Complexes) -> Moments:
        """Return the moments at q ∓ Σ. A real and negative deficit is taken from below the axis."""
        q = self._dual.variance
        is_right = below.real <= above.real
        gap = np.where(is_right, below, above) / q
        chord = np.sqrt(2 * gap)
        chord = np.where(gap.imag == 0, chord.real - 1j * abs(chord.imag), chord)

        change = np.empty(len(gap), complex)  # E[φφ] less its value at the nearer end
        slope = np.empty(len(gap), complex)
        for chosen, series in ((is_right, self._near_one), (~is_right, self._near_minus_one)):
            change[chosen], slope[chosen] = (_polynomial(row, chord[chosen]) for row in series)
        square = self._even_square + self._odd_square
        activated = Deficits(
            below=np.where(is_right, 0, 2 * self._odd_square) - change,
            above=np.where(is_right, 2 * square, 2 * self._even_square) + change,
        )
        radius, growth = self._reach
        error = TRUNCATION * (abs(chord) / radius) ** growth

        margin = max(radius**2 / 6, _CONVERGED / _MOST_SQUARES)  # from the unit circle
        is_inside = (error > TRUNCATION) & (abs(1 - gap) < 1 - margin)
        if is_inside.any():
            c = (above - below)[is_inside] / (2 * q)
            product, slope[is_inside] = self._by_hermite_series(c)
            activated.below[is_inside] = square - product
            activated.above[is_inside] = square + product
            error[is_inside] = 0.0
        return Moments(activated, slope, error)
