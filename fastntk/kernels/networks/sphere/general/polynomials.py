"""Bounds on the degrees of a kernel's even and odd part, as polynomials in u.

A dual activation has the same degrees as its activation. So the recursion of the layers is run on
degrees in place of functions: a sum takes the larger, and a product adds them. All coefficients are
positive, so no term cancels. A finite degree tells that the later coefficients of a parity are 0.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from fastntk.kernels.networks.activations.examination.shape import Shape
from fastntk.kernels.networks.layers.network import Network

# Of an even and an odd part: −inf for zero, and inf for what is no polynomial.
Degrees = tuple[float, float]

_ZERO = -math.inf, -math.inf
_ONE = 0.0, -math.inf
_LINE = -math.inf, 1.0


def _constant(value: float) -> Degrees:
    return _ONE if value else _ZERO


def _sum(*terms: Degrees) -> Degrees:
    return max(even for even, _ in terms), max(odd for _, odd in terms)


def _product(first: Degrees, second: Degrees) -> Degrees:
    def added(x: float, y: float) -> float:
        return -math.inf if -math.inf in (x, y) else x + y

    first_even, first_odd = first
    second_even, second_odd = second
    even = max(added(first_even, second_even), added(first_odd, second_odd))
    odd = max(added(first_even, second_odd), added(first_odd, second_even))
    return even, odd


def _power(base: Degrees, exponent: int) -> Degrees:
    return functools.reduce(_product, [base] * exponent, _ONE)


def _part_composed(degree: float, parity: int, inner: Degrees) -> Degrees:
    """Return the degrees of f(inner), for an f of one parity that has this degree."""
    if degree < 0:
        return _ZERO
    if degree < math.inf:
        return _power(inner, int(degree))
    # All higher powers of this parity have the parts that the square, or the cube, has.
    even, odd = (math.inf if x >= 0 else x for x in _power(inner, 2 + parity))
    return even, odd


def _composed(outer: Degrees, inner: Degrees) -> Degrees:
    even, odd = outer
    return _sum(_part_composed(even, 0, inner), _part_composed(odd, 1, inner))


def degrees(network: Network, of_activation: Callable[[Shape], Degrees]) -> Degrees:
    """Return bounds on the kernel's degrees, given a function that tells each activation's."""
    beta = _constant(network.beta)
    covariance = _sum(_constant(network.input_bias_var), _LINE)
    tangent = _sum(covariance, beta) if network.input.gain else _ZERO
    layers: Any = network.layers
    for layer in layers:
        even, odd = of_activation(layer.activation.shape)
        derivative = odd - 1, even - 1
        skip = _constant(layer.skip)
        branch = _sum(_composed((even, odd), covariance), _constant(layer.bias_var))
        factor = _sum(_composed(derivative, covariance), skip)
        trained = _sum(branch, beta) if layer.gain else _ZERO
        tangent = _sum(trained, _product(factor, tangent))
        covariance = _sum(branch, _product(skip, covariance))
    return tangent if network.is_ntk else covariance
