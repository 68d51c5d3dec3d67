"""The dual of an activation whose only kink is at 0, at complex correlations near ±1.

With ψ(z) = φ(√q·z), let K_m be the dual of ψ⁽ᵐ⁾ and J_m the jump of ψ⁽ᵐ⁾. At c = cos θ, Price's
theorem gives

    dK_m/dc = K_{m+1} + √(2/π)·J_m·E ψ⁽ᵐ⁺¹⁾(ξ sin θ) + J_m²/(2π sin θ)        K_m(1) = E (ψ⁽ᵐ⁾)².

This is integrated from a high m down to 0, as series in the chord w = 2 sin(θ/2), for ψ's even and
odd parts apart. Away from ±1, and inside the unit disc, the Hermite series serves.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._runtime.jit import jit
from fastntk._runtime.types import Complexes, Floats
from fastntk.kernels.networks.sphere.general.dual import Dual

_TERMS = 33
TRUNCATION = 2e-15  # of the leading singular term, up to the series' radius
_WIDEST = 0.7  # chord; the series have a singularity at 2
_CONVERGED = 46.0  # the logarithm by which a Hermite series' terms must have fallen
_MOST_TERMS = 1 << 18


def _powers_of_the_sine() -> tuple[Floats, Floats]:
    """Return the series of E|ξ sin θ|^k/k! in rows, and that of w/sin θ."""
    j, secant = np.arange(1, _TERMS // 2 + 1), np.zeros(_TERMS)
    secant[::2] = np.append(1, ((2 * j - 1) / (8 * j)).cumprod())
    sine, powers = np.convolve(secant, [0, 1, 0, -1 / 4])[:_TERMS], [np.eye(1, _TERMS)[0]]
    while len(powers) < _TERMS:
        powers.append(np.convolve(powers[-1], sine)[:_TERMS])
    moments = [2 ** (-k / 2) / math.gamma(1 + k / 2) for k in range(_TERMS)]
    return np.array(powers) * np.c_[moments], secant


_SINES, _SECANT = _powers_of_the_sine()


def _series(dual: Dual, part: int) -> Floats:
    """Return K_0 and K_1/q of one part."""
    right = dual.shape.at_zero[part]
    orders, root = np.arange(len(right)), math.sqrt(dual.variance)
    jumps = dual.shape.jumps_by_parity[1][part].sum(axis=0)
    right, jumps, squares = (
        np.multiply(x, root ** (power * orders[: len(x)]), where=x != 0, out=0 * x)
        for x, power in ((right, 1), (jumps, 1), (dual.mean_squares[part], 2))
    )
    found = [np.zeros(_TERMS)]
    for m in range(_TERMS // 2, -1, -1):
        later = right[m + 1 :]
        slope = found[-1] + math.sqrt(2 / math.pi) * jumps[m] * (later @ _SINES[: len(later)])
        by_chord = -np.append(0, slope[:-1]) - jumps[m] ** 2 / (2 * math.pi) * _SECANT
        found.append(np.append(squares[m], by_chord[:-1] / np.arange(1, _TERMS)))
    return np.array([found[-1], found[-2] / dual.variance])


@jit
def _polynomial(terms: Floats, z: Complexes) -> Complexes:
    total = np.zeros(len(z), np.complex128)
    for k in range(len(terms) - 1, -1, -1):
        for i in range(len(z)):
            total[i] = total[i] * z[i] + terms[k]
    return total


def _radius(series: Floats) -> tuple[float, int]:
    """Return the chord up to which the last terms are negligible, and how fast they then grow."""
    live = np.flatnonzero(series[1:]) + 1
    leading = int(np.append(live[live % 2 == 1], [*live, 0])[0])
    last = live[live >= max(_TERMS - 4, leading + 1)]
    radii = (TRUNCATION * abs(series[leading] / series[last])) ** (1 / (last - leading))
    return float(radii.min(initial=_WIDEST)), _TERMS - leading


class Values(NamedTuple):
    below: Complexes  # K(1) − K
    above: Complexes  # K(1) + K
    slope: Complexes  # E[φ′φ′]
    error: Floats  # relative to the imaginary parts


class NearOne:
    """The dual of φ, or of some of its parts: 0 is the even one, and 1 the odd."""

    def __init__(self, dual: Dual, parts: tuple[int, ...]) -> None:
        self._dual = dual
        with np.errstate(all="ignore"):
            even, odd = (_series(dual, part) * (part in parts) for part in range(2))
            self._tops = even[0, 0], odd[0, 0]
            even[0, 0] = odd[0, 0] = 0.0
            self._right, self._left = even + odd, (even - odd) * np.c_[[1, -1]]
            self._radius, self._growth = min(map(_radius, self._right))

    def _inside(self, c: Complexes) -> tuple[Complexes, Complexes]:
        count = 64 << max(math.frexp(_CONVERGED / -math.log(abs(c).max() + 1e-9) / 64)[1], 0)
        squares = self._dual.squares(count)
        slopes = squares[1:] * np.arange(1, count) / self._dual.variance
        return _polynomial(squares, c), _polynomial(slopes, c)

    def at(self, below: Complexes, above: Complexes) -> Values:
        """Take q ∓ Σ. A gap that is real and negative is taken from below the axis."""
        is_right = below.real <= above.real
        gap = np.where(is_right, below, above) / self._dual.variance
        chord = np.sqrt(2 * gap)
        chord = np.where(gap.imag == 0, chord.real - 1j * abs(chord.imag), chord)
        rise, slope = np.empty((2, len(gap)), complex)
        for chosen, series in ((is_right, self._right), (~is_right, self._left)):
            rise[chosen], slope[chosen] = (_polynomial(x, chord[chosen]) for x in series)
        (even, odd), top = self._tops, sum(self._tops)
        under = np.where(is_right, 0, 2 * odd) - rise
        over = np.where(is_right, 2 * top, 2 * even) + rise
        error = TRUNCATION * (abs(chord) / self._radius) ** self._growth
        margin = max(self._radius**2 / 6, _CONVERGED / _MOST_TERMS)
        if (inside := (error > TRUNCATION) & (abs(1 - gap) < 1 - margin)).any():
            c = (above - below)[inside] / (2 * self._dual.variance)
            value, slope[inside] = self._inside(c)
            under[inside], over[inside], error[inside] = top - value, top + value, 0.0
        return Values(under, over, slope, error)
