"""The jumps of a piecewise linear network's kernel across its two branch cuts.

The cuts are where the input's correlation is beyond ±1. Complex points just above them go through
the same layers as real ones do, and `coefficients.cuts` integrates the imaginary parts.
"""

import math
from typing import Any

import numpy as np

from fastntk._runtime.jit import jit
from fastntk._runtime.types import Complexes, Floats
from fastntk.coefficients import cuts
from fastntk.gram.tile import LANES
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.layers.piecewise import layer, walk
from fastntk.kernels.networks.layers.piecewise.walk import GAP, GAP_ERROR, SHORTFALL
from fastntk.kernels.networks.sphere.piecewise.parts import NEITHER, Part

_HAIR = 2.0**-400  # an imaginary part, over the real one, that picks a side and changes no digit


@jit
def _set_inputs(layers: Any, first: int, count: int, states: Complexes) -> None:
    """Write the input's states at `count` nodes t from the `first` on, over zeros.

    On the first cut u is e^t, and the correlation is 1 + x + i0. If there is room, the states of
    the second cut follow, at the correlations −1 − x − i0.
    """
    line = layers[0]
    sides = states.shape[1] // count
    for j in range(count):
        x = line["retained"] * math.expm1(cuts.node(first + j))
        to_end = complex(-x, -x * _HAIR)  # 1 − c on the first cut, and 1 + c on the second
        for side in range(sides):
            column = side * count + j
            gap = layer.gap_of(to_end, to_end, float(side))
            states[GAP, column] = gap.total
            states[GAP_ERROR, column] = gap.error
            states[SHORTFALL, column] = line["weight"] * gap.total


@jit
def _add_jumps(
    table: Floats, states: Complexes, row: int, mirror: float, weights: tuple[float, float]
) -> None:
    """Add one part's jumps to the table. They are −Im of a row of states, and of its errors' row.

    If the states hold the first cut alone, the second's jump is `mirror` times the first's.
    """
    count = table.shape[1]
    totals = states[row]
    errors = states[row + 1]
    for j in range(count):
        first = -totals[j].imag
        first_error = -errors[j].imag
        if len(totals) > count:
            second = -totals[count + j].imag
            second_error = -errors[count + j].imag
        else:
            second = mirror * first
            second_error = mirror * first_error
        for parity in range(2):
            sign = 1 - 2 * parity
            weight = weights[parity]
            both = (first + sign * second) + (first_error + sign * second_error)
            table[cuts.BOTH + parity, j] += weight * both
            if len(table) > cuts.LAG:
                table[cuts.FIRST + parity, j] += weight * first
                table[cuts.SECOND + parity, j] += weight * sign * second


def jumps(network: Network, parts: list[Part], first: int, stop: int, rho: float) -> Floats:
    """Return the table that `cuts.integrate` takes, for at least the nodes first … stop − 1.

    The second cut starts at −1 − ρ. If ρ is inf, it is left out.
    """
    count = math.ceil((stop - first) / LANES) * LANES
    has_second_cut = rho < math.inf
    if has_second_cut and rho > 0:
        table = np.zeros((cuts.LAG + 1, count))
        cuts.set_lags(table[cuts.LAG], first, rho)
    else:
        table = np.zeros((2, count))

    row = SHORTFALL if network.is_ntk else GAP
    for plan, symmetry, weights in parts:
        sides = 2 if has_second_cut and symmetry == NEITHER else 1
        states = np.zeros((walk.ROWS, sides * count), np.complex128)
        _set_inputs(plan.layers, first, count, states)
        walk.through_layers(network, plan.layers, states)
        _add_jumps(table, states, row, symmetry if has_second_cut else 0.0, weights)
    return table
