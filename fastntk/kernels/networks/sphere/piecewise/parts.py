"""A piecewise linear network's kernel as a sum of parts, chosen so that no coefficient cancels.

The coefficients of one parity are the sum of what two cuts give, and those of the other are the
difference. A network of one layer, or one that starts with abs, is *symmetric*: but for a line, its
kernel is even in the input's correlation, except for an odd term that a constant in N₀ adds. That
term may be far smaller or far larger than the even one, so the two go through the layers apart.
Any other kernel is a single part.
"""

import math
from typing import NamedTuple

from fastntk._runtime.types import Floats
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.layers.piecewise import scales
from fastntk.kernels.networks.layers.piecewise.block import Block
from fastntk.kernels.networks.layers.piecewise.scales import Plan, Sources

# A part's `symmetry` in the input's correlation, which is its second cut's jump over its first's.
EVEN = 1.0
ODD = -1.0
NEITHER = 0.0  # then the second cut is computed by itself

_LARGE = 1000  # the exponent of two of a K(1), up to which no coefficient overflows


class Part(NamedTuple):
    """A term of the kernel."""

    plan: Plan
    symmetry: float
    weights: tuple[float, float]  # its plan's unit over that of the even and the odd coefficients


class Parts(NamedTuple):
    terms: list[Part]
    units: tuple[float, float]  # the exponents of two in which even and odd coefficients are summed
    may_overflow: bool


def _bias_constant(network: Network) -> float:
    """Return what N₀ has besides β² and a multiple of Σ₀. If that is negative, R is above 3."""
    first = network.input
    return first.bias_var * (first.bias_gain - first.gain)


def is_symmetric(network: Network, depth: int, first: Block) -> bool:
    """Say whether the kernel is an even and an odd term, with no negative coefficient in either."""
    first_is_even = not first.orthogonal_factor  # as abs is, without a skip connection
    return (depth == 1 or first_is_even) and _bias_constant(network) >= 0


def split(network: Network, blocks: Floats, symmetric: bool) -> Parts:
    """Return the kernel's parts, with their plans."""
    has_constant = network.beta * network.input.beta_gain or _bias_constant(network)
    if symmetric and network.runs and has_constant:
        return _even_and_odd(network, blocks)
    plan = scales.plan_for(network, blocks)
    mantissa = float(plan.unit.mantissa)
    exponent = float(plan.unit.exponent)
    whole = Part(plan, EVEN if symmetric else NEITHER, (mantissa, mantissa))
    return Parts([whole], (exponent, exponent), bool(plan.top.exponent > _LARGE))


def _even_and_odd(network: Network, blocks: Floats) -> Parts:
    """Put all that is constant in N₀ into the odd part, as if it were the β of that layer alone."""
    first = network.input
    first_beta = math.hypot(network.beta, math.sqrt(_bias_constant(network) / first.beta_gain))
    network = network._replace(input=first._replace(bias_gain=first.gain))
    even = scales.plan_for(network, blocks, Sources(1.0, first_beta=0.0, later_beta=network.beta))
    odd = scales.plan_for(network, blocks, Sources(0.0, first_beta=first_beta, later_beta=0.0))

    units = float(even.unit.exponent), float(odd.unit.exponent)
    if first.bias_var:  # then the correlation is not odd in u, and each part has both parities
        units = max(units), max(units)

    def part(plan: Plan, symmetry: float) -> Part:
        # A part that is larger than a parity's unit adds exactly 0 to it, whatever its weight.
        for_even, for_odd = (
            plan.unit.mantissa * 2.0 ** min(float(plan.unit.exponent) - unit, 0) for unit in units
        )
        return Part(plan, symmetry, (for_even, for_odd))

    return Parts([part(even, EVEN), part(odd, ODD)], units, may_overflow=True)
