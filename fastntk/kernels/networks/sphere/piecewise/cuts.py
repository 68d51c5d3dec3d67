"""The kernel's jumps across its two branch cuts, where the input's correlation is beyond ±1."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._runtime.jit import jit
from fastntk._runtime.types import Complexes, Floats
from fastntk.coefficients import cuts
from fastntk.gram.tile import LANES
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.layers.piecewise import layer, walk
from fastntk.kernels.networks.layers.piecewise.scales import Plan
from fastntk.kernels.networks.layers.piecewise.walk import GAP, GAP_ERROR, SHORTFALL

_HAIR = 2.0**-400  # an imaginary part, over the real one, that picks a side and changes no digit


class Part(NamedTuple):
    """A term of the kernel. If it is even or odd in the input's correlation, but for a line, its
    second cut mirrors the first, and `symmetry` is 1 or −1; otherwise that is 0."""

    plan: Plan
    symmetry: float
    weights: tuple[float, float]  # its unit over that of the even and of the odd coefficients


@jit
def _start(layers: Any, first: int, count: int, states: Complexes) -> None:
    """Set zeros to the states at correlations 1 + x + i0 and, if there is room, −1 − x − i0."""
    line, sides = layers[0], states.shape[1] // count
    for j in range(count):
        x = line["retained"] * math.expm1(cuts.node(first + j))
        near = complex(-x, -x * _HAIR)
        for side in range(sides):
            gap, at = layer.gap_of(near, near, float(side)), side * count + j
            states[GAP, at], states[GAP_ERROR, at] = gap
            states[SHORTFALL, at] = line["weight"] * gap.total


@jit
def _add_jumps(
    jumps: Floats, states: Complexes, row: int, symmetry: float, weights: tuple[float, float]
) -> None:
    count = jumps.shape[1]
    for j in range(count):
        first, first_error = -states[row, j].imag, -states[row + 1, j].imag
        second, second_error = symmetry * first, symmetry * first_error
        if states.shape[1] > count:
            second, second_error = -states[row, count + j].imag, -states[row + 1, count + j].imag
        for parity in range(2):
            sign, weight = 1 - 2 * parity, weights[parity]
            both = (first + sign * second) + (first_error + sign * second_error)
            jumps[cuts.BOTH + parity, j] += weight * both
            if len(jumps) > cuts.LAG:
                jumps[cuts.FIRST + parity, j] += weight * first
                jumps[cuts.SECOND + parity, j] += weight * sign * second


def jumps(network: Network, parts: list[Part], first: int, stop: int, lead: float) -> Floats:
    """Return the table that `cuts` takes, for at least the nodes first … stop − 1.

    The second cut starts at −1 − lead; if that is inf, it is left out.
    """
    count, lagging = -(-(stop - first) // LANES) * LANES, 0 < lead < math.inf
    table = np.zeros((cuts.LAG + 1 if lagging else 2, count))
    if lagging:
        cuts.set_lags(table[cuts.LAG], first, lead)
    for part in parts:
        second = lead < math.inf
        sides = 2 if second and not part.symmetry else 1
        states = np.zeros((walk.ROWS, sides * count), np.complex128)
        _start(part.plan.layers, first, count, states)
        walk.through_layers(network, part.plan.layers, states)
        row = SHORTFALL if network.tangent else GAP
        _add_jumps(table, states, row, part.symmetry * second, part.weights)
    return table
