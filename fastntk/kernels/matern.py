"""The class `Matern`, which is a mixture of Gaussian kernels.

With T drawn from the Gamma distribution of shape ν, and λ = c/T for c = ν/σ²,

    K(u) = E exp(−λ(1 − u))        a_n = E[e^−λ λⁿ/n!].

That is a positive integral with one peak in log λ, at any real n. At a distance r the kernel is a₀
for c = ν·r²/2σ², and its derivative by log σ is 2a₁. So no Bessel function is needed.
"""

import functools
import math
from fractions import Fraction
from types import MappingProxyType
from typing import Annotated

import numpy as np

from fastntk._arguments import checks
from fastntk._arguments.parameters import Real
from fastntk._numerics import double_double as dd
from fastntk._numerics import elementary
from fastntk._numerics.double_double import Double, add, divide, multiply, of, subtract
from fastntk._numerics.elementary import expm1mx
from fastntk._numerics.scaled import Scaled
from fastntk._numerics.stirling import LARGE, any_stirling_error, stirling_error
from fastntk._runtime import threads
from fastntk._runtime.jit import helper, jit
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients
from fastntk.coefficients.laws import Law, Power
from fastntk.gram.direction import Direction
from fastntk.gram.matrix import Entries
from fastntk.gram.profile import Profile
from fastntk.gram.rows import Rows
from fastntk.gram.tile import Tile, gaps_of
from fastntk.kernels.base import Kernel
from fastntk.kernels.registry import frozen

_UNIT = 1024.0  # of x = √(2ν)·r/σ, as a profile takes it; at twice that the kernel is 0.0
_TINY = 2.0**-130  # of x; below it, the kernel is the first two terms of its series
_CHUNK = 1 << 14  # integrals in one compiled call


@helper
def _deviance(n: float, mean: Double) -> Double:
    """Return n·log(mean/n) − (mean − n), for n > 0."""
    excess = subtract(mean, of(n))
    ratio = divide(excess, of(n))
    if abs(ratio.high) < 1e-8:
        return multiply(
            multiply(excess, ratio), add(of(-0.5), of(ratio.high * (1 / 3 - ratio.high / 4)))
        )
    log = dd.log1p(ratio) if abs(ratio.high) < 0.5 else dd.log(divide(mean, of(n)))
    return subtract(multiply(of(n), log), excess)


@helper
def _mixture(nu: float, c: Double, n: float) -> dd.Wide:
    """Return a_n: the integrand at its peak, to 31 digits, times the trapezoid rule around it."""
    apart = n - nu
    root = math.sqrt(apart * apart + 4 * c.high)
    shape = 2 * c.high / (root + apart) if apart > 0 else (root - apart) / 2  # T at the peak
    rate = add(of(n), of(shape - nu)) if n > 2 * nu else of(c.high / shape)
    time = divide(c, rate)
    slope = add(subtract(of(n), rate), subtract(time, of(nu))).high
    step, total = min(0.2, 0.5 / math.sqrt(rate.high + time.high)), 1.0
    for direction in (step, -step):
        count, term = 1, 1.0
        while term > 1e-18:
            y = count * direction
            term = elementary.exp(slope * y - rate.high * expm1mx(y) - time.high * expm1mx(-y))
            total, count = total + term, count + 1
    height = _deviance(n, rate) if n else subtract(of(0.0), rate)
    size = total * step * math.sqrt(nu / (2 * math.pi)) * math.exp(-any_stirling_error(nu))
    if n >= LARGE:  # either way this is nⁿ e^−n/n!
        front = size * math.exp(-stirling_error(n)) / math.sqrt(2 * math.pi * n)
    else:
        front = size * n**n * math.exp(-n) / math.gamma(n + 1)
    return dd.times(dd.exp(add(height, _deviance(nu, time))), dd.wide(of(front), 0.0))


@jit
def _mixtures(
    nu: float, high: Floats, low: float, n: Floats, mantissa: Floats, exponent: Floats
) -> None:
    for i in range(len(n)):
        mantissa[i], _, exponent[i] = _mixture(nu, Double(high[i], low), n[i])


def _integrals(nu: float, high: Floats | float, low: float, orders: Floats | float) -> Scaled:
    """Return a_n for c = high + low, where either the c or the orders are many."""
    c, n = (x.astype(np.float64) for x in np.broadcast_arrays(high, orders))
    found = Scaled(np.empty(len(n)), np.empty(len(n)))
    threads.for_each(
        lambda span: _mixtures(
            nu, c[span], low, n[span], found.mantissa[span], found.exponent[span]
        ),
        threads.spans(0, len(n), _CHUNK),
    )
    return found


@functools.lru_cache(maxsize=8)  # as σ is tuned, one serves a whole fit
def _profile(nu: float, order: int) -> Profile:
    """Return log a₀, or log 2a₁, as a function of x/_UNIT."""

    def shortfalls(gaps: Floats) -> Floats:
        logs = _integrals(nu, (gaps * (_UNIT / 2)) ** 2, 0.0, order).log()
        return np.array([-logs - order * math.log(2), np.zeros(len(gaps))])

    return Profile((0.0, 0.0), shortfalls, sizes=(50.0, 0.0))


@jit
def _to_gaps(distances: Floats, factor: float) -> int:
    """Scale the distances for a profile, and count those that are too short for it."""
    count = 0
    for i in range(len(distances)):
        distances[i] = min(distances[i] * factor, 1.99)
        count += distances[i] < _TINY / _UNIT
    return count


class _Mixture(Coefficients):
    may_overflow = False

    def __init__(self, nu: float, sigma: float) -> None:
        self._nu, self._c = nu, dd.nearest(Fraction(nu) / Fraction(sigma) ** 2)

    def series(self, order: int) -> Scaled:
        return _integrals(self._nu, *self._c, np.arange(order + 1.0))

    def tail(self, n: Floats) -> Scaled:
        values = _integrals(self._nu, *self._c, n)
        return Scaled(np.tile(values.mantissa, (2, 1)), np.tile(values.exponent, (2, 1)))

    def laws(self) -> tuple[Law, Law]:
        """a_n ~ c^ν/Γ(ν)·n^(−1−ν), by way of the exact power of two in c."""
        nu, (fraction, shift) = self._nu, math.frexp(self._c.high)
        whole, rest = divmod(shift * Fraction(nu), 1)
        constant = Scaled.of(fraction**nu * 2 ** float(rest) / math.gamma(nu), whole)
        law = Power(constant, -1 - Fraction(nu), 40 + math.log1p(self._c.high + nu * nu))
        return law, law

    def breakpoints(self) -> Floats:
        """A large ν has its peak near n = 1/σ², and it is 1/√ν wide."""
        marks = math.log(self._c.high / self._nu) + np.arange(-6.0, 7) / math.sqrt(self._nu)
        return marks[marks > math.log(self.seam)] if self._nu > 8 else np.empty(0)


@frozen
class Matern(Kernel):
    """The Matérn kernel, as scikit-learn's `Matern(length_scale=sigma, nu=nu)`.

    It is 2^(1−ν)/Γ(ν)·z^ν K_ν(z) at z = √(2ν)·‖x − y‖/σ, and `Laplace(sigma)` at ν = 1/2.

    Parameters
    ----------
    nu : float
        The smoothness, from 0.01 to 100.
    sigma : float
        The length scale, from 1e-6 to 1e12.

    Examples
    --------
    >>> fastntk.Matern(nu=1.5).asymptotics().exponent
    -2.5
    """

    nu: Annotated[float, Real(0.01, 100)]
    sigma: Annotated[float, Real(1e-6, 1e12, tuned=(1e-5, 1e5))] = 1.0

    word, stationary = "matern", True
    reference = "fastntk.reference.matern:MaternModel"
    _foreign_names = MappingProxyType({"lengthscale": "here that is sigma"})

    def __post_init__(self) -> None:
        if checks.scalar(self.nu) == math.inf:
            raise ValueError(
                "nu must be finite; its limit is the Gaussian kernel, which here is "
                "ExpPower(gamma=2, sigma=2 * sigma**2)"
            )
        super().__post_init__()

    def _expand(self) -> Coefficients:
        return _Mixture(self.nu, self.sigma)

    def _close(self, distances: Floats, order: int) -> Floats:
        """Below _TINY, 1 − K is Γ(1 − ν)/Γ(1 + ν)·(x/2)^2ν, which counts only for a small ν."""
        nu, shortfall = self.nu, np.zeros(len(distances))
        if nu < 0.5:
            front = math.gamma(1 - nu) / math.gamma(1 + nu) * (nu / 2 / self.sigma**2) ** nu
            shortfall = front * distances ** (2 * nu)
        return 2 * nu * shortfall if order else 1 - shortfall

    def _at(self, distances: Floats, order: int) -> Floats:
        """Return the kernel, or its derivative by log σ, on a tile of distances."""
        gaps, factor = distances.copy(), math.sqrt(2 * self.nu) / self.sigma / _UNIT
        if has_close := _to_gaps(gaps.reshape(-1), factor):
            close = gaps < _TINY / _UNIT
            gaps[close] = 1 / _UNIT
        elementary.exponentials(_profile(self.nu, order).values(gaps).reshape(-1), 1.0)
        if has_close:
            gaps[close] = self._close(distances[close], order)
        return gaps

    def _values(self, u: Floats) -> Floats:
        distances = np.ones_like(gaps_of(u))
        distances[0, : len(u)] = np.sqrt(2 * (1 - u))
        return self._at(distances, 0)[0, : len(u)]

    def _diagonal(self, points: Rows) -> Floats:
        return np.ones(len(points))

    def _entries(self, left: Rows, right: Rows, direction: Direction | None) -> Entries:
        def of(tile: Tile) -> Floats:
            return self._at(tile.distances(), int(direction is not None))

        return Entries(of, cost=16)
