"""The class `Matern`, which is a mixture of Gaussian kernels.

With T drawn from the Gamma distribution of shape ν, and λ = c/T for c = ν/σ², DLMF 10.32.10 gives

    K(u) = E exp(−λ(1 − u))        a_n = E[e^−λ λⁿ/n!].

That is a positive integral with one peak in log λ, at any real n. At a distance r the kernel is a₀
for c = (x/2)², where x = √(2ν)·r/σ, and its derivative by log σ is 2a₁ for the same c. So no Bessel
function is needed. Gram matrices take the logarithms of those two from a `Profile` in x. The
usual ν, which are half an odd number, need none, as there both are a polynomial times e^−x.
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
from fastntk._numerics.double_double import Double
from fastntk._numerics.elementary import expm1mx
from fastntk._numerics.scaled import Scaled
from fastntk._numerics.stirling import LARGE, any_stirling_error, stirling_error
from fastntk._runtime import threads
from fastntk._runtime.jit import helper, inline, jit
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients
from fastntk.coefficients.laws import Law, Power
from fastntk.gram import gradient
from fastntk.gram.direction import Direction
from fastntk.gram.gradient import GradientEntries, Gradients
from fastntk.gram.matrix import Entries
from fastntk.gram.profile import Profile
from fastntk.gram.rows import Rows
from fastntk.gram.tile import Tile, gaps_of
from fastntk.kernels.base import Kernel
from fastntk.kernels.registry import frozen

# A profile takes arguments below 2, so it is given x/_UNIT. Near that end the kernel is 0.0.
_UNIT = 1024.0
_LAST_ARGUMENT = 1.99
_FIRST_ARGUMENT = 2.0**-130 / _UNIT  # below it, the kernel is the first two terms of its series
_LOG_SIZE = 50.0  # against which the errors of a profile of logarithms count
_HALF_ODD = (0.5, 1.5, 2.5, 3.5)  # the ν that have their polynomials
_POWERS = len(_HALF_ODD) + 1  # of the longest, which is a derivative's

_LONGEST_STEP = 0.2  # in log λ; the integrand is analytic only within π/2 of the real axis
_STEP_IN_WIDTHS = 0.5  # of a narrow peak, whose trapezoid rule then errs by e^−79
_NEGLIGIBLE = 1e-18  # of the peak; a term this small is the last
_BATCH = 1 << 14  # integrals in one compiled call
_NARROW_NU = 8  # past it, the coefficients' bulk is much narrower than an octave


@helper
def _log_against_peak(n: float, x: Double) -> Double:
    """Return n·log(x/n) − (x − n) for n > 0, which is the logarithm of xⁿe^−x over its maximum."""
    excess = dd.subtract(x, dd.of(n))
    r = dd.divide(excess, dd.of(n))
    if abs(r.high) < 1e-8:  # n·(log(1 + r) − r) = n·r²·(−1/2 + r/3 − r²/4 + …)
        series = dd.add(dd.of(-0.5), dd.of(r.high * (1 / 3 - r.high / 4)))
        return dd.multiply(dd.multiply(excess, r), series)
    log = dd.log1p(r) if abs(r.high) < 0.5 else dd.log(dd.divide(x, dd.of(n)))
    return dd.subtract(dd.multiply(dd.of(n), log), excess)


@inline
def _rate_at_peak(nu: float, c: float, n: float) -> Double:
    """Return the λ at which the integrand peaks, where λ − T = n − ν and λT = c."""
    difference = n - nu
    root = math.sqrt(difference * difference + 4 * c)
    # Each form of T is free of cancellation on its side.
    time = 2 * c / (root + difference) if difference > 0 else (root - difference) / 2
    if n > 2 * nu:  # the peak may be narrower than the spacing of floats near n
        return dd.add(dd.of(n), dd.of(time - nu))
    return dd.of(c / time)


@inline
def _area_under_peak(slope: float, rate: float, time: float) -> float:
    """Return ∫ exp(slope·y − λ·E(y) − T·E(−y)) dy by the trapezoid rule; E(y) is e^y − 1 − y."""
    step = min(_LONGEST_STEP, _STEP_IN_WIDTHS / math.sqrt(rate + time))
    total = 1.0
    for signed_step in (step, -step):
        count = 1
        term = 1.0
        while term > _NEGLIGIBLE:
            y = count * signed_step
            term = elementary.exp(slope * y - rate * expm1mx(y) - time * expm1mx(-y))
            total += term
            count += 1
    return total * step


@helper
def _coefficient(nu: float, c: Double, n: float) -> dd.Wide:
    """Return a_n = ∫ (λⁿe^−λ/n!)·(T^ν e^−T/Γ(ν)) d log λ, where λT = c.

    It is the integrand at its peak, with 31 digits in the exponent, times the area under the peak.
    Each of the two factors is taken as its own maximum times what `_log_against_peak` gives.
    """
    rate = _rate_at_peak(nu, c.high, n)  # λ
    time = dd.divide(c, rate)  # T
    # The logarithm of the integrand has this slope there, as the peak's place is rounded.
    slope = dd.add(dd.subtract(dd.of(n), rate), dd.subtract(time, dd.of(nu))).high
    area = _area_under_peak(slope, rate.high, time.high)

    # Multiply by the maxima, ν^ν e^−ν/Γ(ν) and nⁿe^−n/n!.
    factor = area * math.sqrt(nu / (2 * math.pi)) * math.exp(-any_stirling_error(nu))
    if n >= LARGE:
        factor = factor * math.exp(-stirling_error(n)) / math.sqrt(2 * math.pi * n)
    else:
        factor = factor * n**n * math.exp(-n) / math.gamma(n + 1)

    of_poisson = _log_against_peak(n, rate) if n else dd.subtract(dd.of(0.0), rate)
    of_gamma = _log_against_peak(nu, time)
    return dd.times(dd.exp(dd.add(of_poisson, of_gamma)), dd.wide(dd.of(factor), 0.0))


@jit
def _write_coefficients(
    nu: float, c_high: Floats, c_low: float, n: Floats, mantissa: Floats, exponent: Floats
) -> None:
    for i in range(len(n)):
        value = _coefficient(nu, Double(c_high[i], c_low), n[i])
        mantissa[i] = value.high
        exponent[i] = value.exponent


def _coefficients(nu: float, c_high: Floats | float, c_low: float, n: Floats | float) -> Scaled:
    """Return a_n, either for one c at many orders, or for many c at one order."""
    highs, orders = (x.astype(np.float64) for x in np.broadcast_arrays(c_high, n))
    values = Scaled.empty(len(orders))

    def write(batch: slice) -> None:
        mantissa = values.mantissa[batch]
        exponent = values.exponent[batch]
        _write_coefficients(nu, highs[batch], c_low, orders[batch], mantissa, exponent)

    threads.for_each(write, threads.spans(0, len(orders), _BATCH))
    return values


class MaternCoefficients(Coefficients):
    """Head and tail alike are one integral for each order."""

    may_overflow = False  # they add up to 1

    def __init__(self, nu: float, sigma: float) -> None:
        self._nu = nu
        self._c = dd.nearest(Fraction(nu) / Fraction(sigma) ** 2)

    def series(self, order: int) -> Scaled:
        return _coefficients(self._nu, self._c.high, self._c.low, np.arange(order + 1.0))

    def tail(self, n: Floats) -> Scaled:
        values = _coefficients(self._nu, self._c.high, self._c.low, n)
        return Scaled(np.tile(values.mantissa, (2, 1)), np.tile(values.exponent, (2, 1)))

    def laws(self) -> tuple[Law, Law]:
        """Return a_n ~ c^ν/Γ(ν)·n^(−1−ν)."""
        nu = self._nu
        c = self._c.high
        # c^ν may leave float64's range, so the power of two in c is raised to ν exactly.
        c_mantissa, c_exponent = math.frexp(c)
        whole, fraction = divmod(c_exponent * Fraction(nu), 1)
        constant = Scaled.of(c_mantissa**nu * 2 ** float(fraction) / math.gamma(nu), whole)
        settled = 40 + math.log1p(c + nu * nu)  # the log n at which (c + ν²)/n is below eps
        law = Power(constant, -1 - Fraction(nu), settled)
        return law, law

    def breakpoints(self) -> Floats:
        """Return values of log n around the bulk, which is 1/√ν wide and lies near n = 1/σ²."""
        if self._nu <= _NARROW_NU:
            return np.empty(0)
        marks = math.log(self._c.high / self._nu) + np.arange(-6.0, 7) / math.sqrt(self._nu)
        return marks[marks > math.log(self.seam)]


@functools.lru_cache(maxsize=8)  # as σ is tuned, one serves a whole fit
def _profile(nu: float, is_derivative: bool) -> Profile:
    """Return the logarithm of the kernel, or of its derivative by log σ, as a function of x/_UNIT.

    A profile holds two functions, each by how far it is below a constant. Here both constants and
    the second function are 0.
    """

    def shortfalls(arguments: Floats) -> Floats:
        c = (arguments * (_UNIT / 2)) ** 2
        if is_derivative:
            logs = _coefficients(nu, c, 0.0, 1).log() + math.log(2)
        else:
            logs = _coefficients(nu, c, 0.0, 0).log()
        return np.array([-logs, np.zeros(len(arguments))])

    return Profile((0.0, 0.0), shortfalls, sizes=(_LOG_SIZE, 0.0))


@functools.cache
def _polynomial(nu: float, is_derivative: bool) -> Floats:
    """Return the powers, highest first, of P = e^x·K at ν = p + 1/2 (DLMF 10.49.12).

    The derivative by log σ has x·(P − P′) in its place.
    """
    p = int(nu)
    terms = [Fraction(math.comb(p, k) * 2**k, math.perm(2 * p, k)) for k in range(p + 1)]
    if is_derivative:
        of_slope = [k * term for k, term in enumerate(terms)][1:]
        terms = [
            Fraction(0),
            *(a - b for a, b in zip(terms, [*of_slope, Fraction(0)], strict=True)),
        ]
    return np.array([0] * (_POWERS - len(terms)) + terms[::-1], float)


@jit
def _by_polynomial(powers: Floats, distances: Floats, factor: float) -> None:
    """Turn distances into P(x)·e^−x, in place."""
    for i in range(len(distances)):
        x = min(distances[i] * factor, _LAST_ARGUMENT * _UNIT)
        total = 0.0
        for k in range(_POWERS):
            total = total * x + powers[k]
        root = elementary.exp(-x / 2)  # which underflows only after the product has
        distances[i] = total * root * root


@jit
def _to_arguments(distances: Floats, factor: float) -> int:
    """Turn distances into a profile's arguments, in place. Return how many are too small for it."""
    too_small = 0
    for i in range(len(distances)):
        distances[i] = min(distances[i] * factor, _LAST_ARGUMENT)
        too_small += distances[i] < _FIRST_ARGUMENT
    return too_small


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

    word = "matern"
    stationary = True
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
        return MaternCoefficients(self.nu, self.sigma)

    def _near_zero(self, distances: Floats, is_derivative: bool) -> Floats:
        """Return the kernel, or its derivative by log σ, at distances too small for a profile.

        There 1 − K = Γ(1 − ν)/Γ(1 + ν)·(x/2)^2ν, which counts only for a ν below 1.
        """
        nu = self.nu
        complement = np.zeros(len(distances))
        if nu < 1:
            factor = math.gamma(1 - nu) / math.gamma(1 + nu) * (nu / 2 / self.sigma**2) ** nu
            complement = factor * distances ** (2 * nu)
        return 2 * nu * complement if is_derivative else 1 - complement

    def _at(self, distances: Floats, is_derivative: bool) -> Floats:
        """Return the kernel, or its derivative by log σ, on a tile of distances."""
        arguments = distances.copy()
        factor = math.sqrt(2 * self.nu) / self.sigma
        if self.nu in _HALF_ODD:
            _by_polynomial(_polynomial(self.nu, is_derivative), arguments.reshape(-1), factor)
            return arguments
        near_zero = None
        if _to_arguments(arguments.reshape(-1), factor / _UNIT):
            near_zero = arguments < _FIRST_ARGUMENT
            arguments[near_zero] = 1 / _UNIT  # any will do, as these values are replaced
        values = _profile(self.nu, is_derivative).values(arguments)
        elementary.exponentials(values.reshape(-1), 1.0)
        if near_zero is not None:
            values[near_zero] = self._near_zero(distances[near_zero], is_derivative)
        return values

    def _values(self, u: Floats) -> Floats:
        distances = np.ones_like(gaps_of(u))  # one row of a tile, which is padded
        distances[0, : len(u)] = np.sqrt(2 * (1 - u))
        return self._at(distances, is_derivative=False)[0, : len(u)]

    def _diagonal(self, points: Rows) -> Floats:
        return np.ones(len(points))

    def _entries(self, left: Rows, right: Rows, direction: Direction | None) -> Entries:
        is_derivative = direction is not None  # σ is the only parameter that is tuned
        return Entries(lambda tile: self._at(tile.distances(), is_derivative), cost=16)

    def _gradients(self, left: Rows, right: Rows) -> GradientEntries:
        def on_tile(tile: Tile) -> Gradients:
            distances = tile.distances()
            values = self._at(distances, is_derivative=False)
            return gradient.of_distance(values, self._at(distances, is_derivative=True), distances)

        return GradientEntries(on_tile, cost=32)
