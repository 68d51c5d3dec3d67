"""The decay laws of the coefficients of a network of any activation.

A parity whose part of the kernel is a polynomial ends. Otherwise its law comes from the slowest of
the `singular` terms at u = ±1 that does not cancel between the two ends. By Darboux's method (DLMF
§2.10(iv)), A·(1 − u)^α stands for the coefficients A·n^(−1−α)/Γ(−α), and for none if α is whole.
Kinks in two places add terms that swing, which the law leaves out. Without a singular term, all
that is known is what the activations say of themselves.
"""

import functools
import math
from fractions import Fraction

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big
from fastntk.coefficients.interface import FAR
from fastntk.coefficients.laws import Factorial, Finite, Law, Power, slower
from fastntk.kernels.networks.sphere.general import singular
from fastntk.kernels.networks.sphere.general.polynomials import degrees
from fastntk.kernels.networks.sphere.general.sine import SineDual
from fastntk.kernels.networks.sphere.general.singular import Terms
from fastntk.kernels.networks.sphere.general.sphere import Sphere

_CANCELLED = 1e-13  # the two ends' sum, over either, below which it is only their rounding
_SETTLED = 80  # α·log n, past which a term of the power 2α is gone


def power_law(alpha: Fraction, size: Big) -> Power:
    """Return the law of the coefficients of size·(1 − u)^α."""
    big = multiprecision.precise()
    constant = size / big.gamma(-big.mpf(alpha.numerator) / alpha.denominator)
    settled = max(math.log(FAR), _SETTLED / float(alpha))
    return Power(multiprecision.scaled(constant), -1 - alpha, settled)


def _by_singular_terms(right: Terms, left: Terms, parity: int) -> Power | None:
    """Return the law of one parity, if the terms at the two ends leave it any."""
    for alpha in sorted({*right, *left}):
        size_on_right = right.get(alpha, 0)
        size = size_on_right + (-1) ** parity * left.get(alpha, 0)
        if alpha.denominator > 1 and abs(size) > _CANCELLED * abs(size_on_right):
            return power_law(alpha, size)
    return None


def _of_one_sine_layer(sphere: Sphere, parity: int) -> Factorial:
    """Return the law of Σ = w·e^−q·sinh Σ₀, or of N, whose leading term is N₀·w·e^−q·cosh Σ₀."""
    big = multiprecision.precise()
    network = sphere.network
    first = network.input
    ((layer, dual),) = sphere.layers
    front = layer.weight_var * big.exp(-dual.exact_variance)
    size = big.cosh(first.bias_var) if parity else big.sinh(first.bias_var)
    if not size:  # without a bias, only the β² in N₀ gives even orders
        size = big.mpf(network.beta) ** 2 * first.beta_gain
        return Factorial(multiprecision.scaled(front * size), first.weight_var)
    if network.is_ntk:
        size *= first.gain
    return Factorial(multiprecision.scaled(front * size), first.weight_var, network.is_ntk)


def _without_singular_terms(sphere: Sphere, parity: int) -> Law:
    duals = [dual for _, dual in sphere.layers]
    if len(duals) == 1 and isinstance(duals[0], SineDual):
        return _of_one_sine_layer(sphere, parity)
    return functools.reduce(slower, [dual.activation.law() for dual in duals])


def laws(sphere: Sphere, last: int) -> tuple[Law, Law]:
    """Return the laws of the even and the odd orders, for a table that ends at the order `last`."""
    right: Terms = {}
    left: Terms = {}
    if any(len(dual.shape.kinks) for _, dual in sphere.layers):
        right = singular.end(sphere, 1).terms
        left = singular.end(sphere, -1).terms

    def law(parity: int, degree: float) -> Law:
        if degree <= last:
            return Finite(int(max(degree, 1)))
        return _by_singular_terms(right, left, parity) or _without_singular_terms(sphere, parity)

    even, odd = degrees(sphere.network, lambda shape: shape.degrees)
    return law(0, even), law(1, odd)
