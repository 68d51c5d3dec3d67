"""The kernel at real points where it is a function of the angle alone, or nearly so.

Without random biases it is ‖x‖‖y‖·A(θ) + B(θ), where B comes from β. With them, rows of one length
still give a function of θ. Either way a `Profile` takes the depth out of the cost of a pair.
"""

import functools
from typing import Any

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats
from fastntk.gram.profile import Profile
from fastntk.gram.tile import gaps_of
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.layers.piecewise import layer, scales, walk
from fastntk.kernels.networks.layers.piecewise.scales import Plan, Sources
from fastntk.kernels.networks.layers.piecewise.walk import GAP, GAP_ERROR, SHORTFALL

_CHUNK = 1 << 15  # cosines in hand at a time


@jit
def _start(layers: Any, gaps: Floats) -> Floats:
    line, states = layers[0], np.zeros((walk.ROWS, len(gaps)))
    for j, given in enumerate(gaps):
        to_one = line["retained"] * (2 + given if given < 0 else given)
        to_minus_one = 2 * line["fresh"] - line["retained"] * given
        gap = layer.gap_of(to_one, to_minus_one, to_one - 1 if given < 0 else 0.0)
        states[GAP, j], states[GAP_ERROR, j] = gap
        states[SHORTFALL, j] = line["weight"] * gap.total
    return states


def in_unit(x: Scaled, unit: float) -> float:
    """Return x/4^unit."""
    return float(Scaled(x.mantissa, x.exponent - 2 * unit).value())


def _shortfalls(network: Network, terms: list[tuple[Plan, float]], gaps: Floats) -> Floats:
    rows = np.zeros((2, len(gaps)))
    for row, (part, unit) in zip(rows, terms, strict=False):
        states = _start(part.layers, gaps)
        walk.through_layers(network, part.layers, states)
        first = SHORTFALL if network.tangent else GAP
        with np.errstate(under="ignore"):
            row[:] = (states[first] + states[first + 1]) * unit
    return rows


class Values:
    """The kernel as amplitude(x)·amplitude(y)·A + B, where A is near 1 whatever its size."""

    def __init__(self, network: Network, blocks: Floats, unit: int) -> None:
        beta = network.beta
        apart = beta and not network.has_random_biases
        main = scales.plan_for(network, blocks, Sources(1.0, 0.0, 0.0) if apart else None)
        own_unit = int(main.top.exponent // 2)
        self._shift = own_unit - unit
        terms = [(main, in_unit(main.unit, own_unit))]
        self.tops = in_unit(main.top, own_unit), 0.0
        if apart:
            of_beta = scales.plan_for(network, blocks, Sources(0.0, beta, beta))
            terms.append((of_beta, in_unit(of_beta.unit, unit)))
            self.tops = self.tops[0], in_unit(of_beta.top, unit)
        self.profile = Profile(self.tops, functools.partial(_shortfalls, network, terms))

    def amplitudes(self, lengths: Floats) -> Floats:
        """Take the rows' lengths over the one that the network's `input_var` was meant for."""
        return Scaled.of(lengths, self._shift).value()

    def __call__(self, u: Floats) -> Floats:
        amplitude = self.amplitudes(np.ones(1))

        def evaluate(span: slice) -> None:
            gaps = gaps_of(u[span])
            self.profile.evaluate(gaps, amplitude, amplitude.repeat(gaps.size))
            u[span] = gaps[0, : span.stop - span.start]

        threads.for_each(evaluate, threads.spans(0, len(u), _CHUNK))
        return u

    def diagonal(self, lengths: Floats) -> Floats:
        amplitudes, (top_a, top_b) = self.amplitudes(lengths), self.tops
        with np.errstate(over="ignore", under="ignore"):
            return amplitudes * amplitudes * top_a + top_b
