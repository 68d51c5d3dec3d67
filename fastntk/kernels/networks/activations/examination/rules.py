"""Quadrature rules for the standard normal distribution, to any number of bits.

Their nodes are whole numbers over a power of two, so that the recurrence of the Hermite polynomials
can run on `limbs`. Gauss–Legendre panels take kinks and narrow features. The trapezoid rule needs
far fewer nodes for a function that is analytic in a wide strip (Trefethen and Weideman, SIAM
Review 56, 2014).
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._runtime.types import Big, Floats, Integers

_GUESS_BITS = 60  # to which a node in floats is scaled
_SURE_BITS = 40  # of those that are right, which each step of Newton's iteration doubles
_ROUNDED_FROM = 128  # the bits of a rule from which one in floats is taken
_STEP_BITS = 16  # that a trapezoid rule's step has


class Rule(NamedTuple):
    """E[f(z)] ≈ Σ weight·f(node/2^point), for a standard normal z."""

    nodes: list[int]
    point: int
    weights: list[Big]


@functools.lru_cache(maxsize=16)
def legendre(count: int, bits: int) -> tuple[Any, Any]:
    """Return Gauss's nodes and weights on [−1, 1], as whole numbers over 2^bits.

    Newton's iteration finds the zeros of P_n, with P_n′ = n·(P_{n−1} − x·P_n)/(1 − x²). The weights
    are 2/((1 − x²)·P_n′²).
    """
    one = 1 << bits
    guesses, _ = np.polynomial.legendre.leggauss(count)
    x = np.array(
        [int(guess * 2.0**_GUESS_BITS) << (bits - _GUESS_BITS) for guess in guesses], object
    )
    for _ in range(math.ceil(math.log2(bits / _SURE_BITS)) + 1):
        earlier = 0 * x + one
        value = x
        for k in range(1, count):
            earlier, value = value, ((2 * k + 1) * (x * value >> bits) - k * earlier) // (k + 1)
        sine_square = one - (x * x >> bits)
        slope = count * (earlier - (x * value >> bits)) * one // sine_square
        x = x - value * one // slope
    return x, (2 * one**4) // (sine_square * slope * slope)


def legendre_in_floats(count: int) -> tuple[Floats, Floats]:
    """Return the same nodes and weights, correctly rounded. NumPy's are a few roundings off."""
    nodes, weights = legendre(count, _ROUNDED_FROM)
    return np.array(nodes / 2**_ROUNDED_FROM, float), np.array(weights / 2**_ROUNDED_FROM, float)


def split(edges: Floats, pieces: Integers) -> Floats:
    """Return the edges after each interval is cut into its number of equal pieces."""
    old_indices = np.append(0, pieces.cumsum())
    return np.asarray(np.interp(np.arange(old_indices[-1] + 1), old_indices, edges))


def by_panels(big: Any, edges: list[float], root: Big, count: int, bits: int) -> Rule:
    """Return the rule that has `count` of Gauss's nodes between each two edges/root."""
    unit_nodes, unit_weights = legendre(count, bits)
    ends = [int(big.ldexp(edge / root, bits)) for edge in edges]
    front = big.ldexp(1 / big.sqrt(2 * big.pi), -2 * bits - 1)
    nodes = []
    weights = []
    for low, high in itertools.pairwise(ends):
        panel = ((low + high) + ((high - low) * unit_nodes >> bits)) >> 1
        densities = [big.exp(big.ldexp(-z * z, -2 * bits - 1)) for z in panel]
        nodes += list(panel)
        weights += list((high - low) * unit_weights * densities * front)
    return Rule(nodes, bits, weights)


def trapezoid(big: Any, reach: float, band: float) -> Rule:
    """Return the symmetric rule over ±reach whose first alias lies at the frequency `band`.

    Its nodes (k + 1/2)·h have few bits, so that a product with one is no dearer than a sum. From
    one node to the next, the density falls by e^(−k·h²).
    """
    point = _STEP_BITS + max(math.frexp(band)[1], 0)
    half_step = int(math.ldexp(2 * math.pi / band, point - 1))
    count = math.ceil(math.ldexp(reach, point - 1) / half_step)  # on either side
    step = big.ldexp(2 * half_step, -point)
    weights = [step * big.npdf(step / 2)]
    with big.extraprec(2 * count.bit_length()):  # as the roundings add up like count²
        first_fall = big.exp(-step * step)
        fall = big.one
        while len(weights) < count:
            fall *= first_fall
            weights.append(weights[-1] * fall)
    nodes = [(2 * k + 1) * half_step for k in range(-count, count)]
    return Rule(nodes, point, weights[::-1] + weights)
