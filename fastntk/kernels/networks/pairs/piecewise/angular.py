"""The kernel where it is a function of the angle alone, but for the rows' lengths as factors.

Without random biases it is ‖x‖‖y‖·A(θ) + B(θ), where B comes from β. With them, rows of one length
still give a function of θ. Either way a `Profile` fits the functions by polynomials, so the depth
drops out of the cost of a pair. See "Gram matrices" in docs/methods.md.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats
from fastntk.gram.profile import Profile
from fastntk.gram.tile import gaps_of
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.layers.piecewise import layer, scales, walk
from fastntk.kernels.networks.layers.piecewise.block import Blocks
from fastntk.kernels.networks.layers.piecewise.scales import Plan, Sources
from fastntk.kernels.networks.layers.piecewise.walk import (
    GAP,
    GAP_ERROR,
    SHORTFALL,
    SHORTFALL_ERROR,
)

_BATCH = 1 << 15  # cosines in hand at a time, which stay in the cache


class _Term(NamedTuple):
    """A or B, as top − unit·shortfall. For Σ, the gap takes the place of the shortfall."""

    layers: Any  # of its plan
    top: float
    unit: float


def in_unit(x: Scaled, unit: float) -> float:
    """Return x/4^unit."""
    return float(Scaled(x.mantissa, x.exponent - 2 * unit).value())


def _term(plan: Plan, unit: int) -> _Term:
    """Return the term that a plan gives, over 4^unit."""
    return _Term(plan.layers, in_unit(plan.top, unit), in_unit(plan.unit, unit))


@jit
def _start(layers: Any, signed_gaps: Floats) -> Floats:
    """Return the states after the input layer, whose correlation is c = retained·cos θ + fresh."""
    first = layers[0]
    states = np.zeros((walk.ROWS, len(signed_gaps)))
    for j, signed_gap in enumerate(signed_gaps):
        if signed_gap < 0:
            to_one = first.retained * (2 + signed_gap)
            to_minus_one = 2 * first.fresh - first.retained * signed_gap
            gap = layer.gap_of(to_one, to_minus_one, to_one - 1)
            states[GAP, j], states[GAP_ERROR, j] = gap
        else:
            states[GAP, j] = first.retained * signed_gap
        states[SHORTFALL, j] = first.weight * states[GAP, j]
    return states


def _shortfalls(network: Network, terms: list[_Term], signed_gaps: Floats) -> Floats:
    """Return by how much A and B fall short of their values at θ = 0, in two rows."""
    total, error = (SHORTFALL, SHORTFALL_ERROR) if network.is_ntk else (GAP, GAP_ERROR)
    shortfalls = np.zeros((2, len(signed_gaps)))
    for row, term in enumerate(terms):
        states = _start(term.layers, signed_gaps)
        walk.through_layers(network, term.layers, states)
        with np.errstate(under="ignore"):
            shortfalls[row] = (states[total] + states[error]) * term.unit
    return shortfalls


class Angular:
    """The kernel over 4^unit, as amplitude(x)·amplitude(y)·A(θ) + B(θ).

    A(0) is near 1, and the amplitudes hold the kernel's size. With random biases, the rows must
    have the length 1, and all of the kernel is in A.
    """

    def __init__(self, network: Network, blocks: Blocks, unit: int) -> None:
        beta = network.beta
        has_b = beta != 0 and not network.has_random_biases
        plan_of_a = scales.plan_for(network, blocks, Sources(1.0, 0.0, 0.0) if has_b else None)
        unit_of_a = int(plan_of_a.top.exponent // 2)
        self._amplitude_exponent = unit_of_a - unit

        terms = [_term(plan_of_a, unit_of_a)]
        if has_b:
            terms.append(_term(scales.plan_for(network, blocks, Sources(0.0, beta, beta)), unit))
        self._top_of_a = terms[0].top
        self._top_of_b = terms[1].top if has_b else 0.0
        shortfalls = functools.partial(_shortfalls, network, terms)
        self.profile = Profile((self._top_of_a, self._top_of_b), shortfalls)

    def amplitudes(self, lengths: Floats) -> Floats:
        """Return the amplitudes of rows of these lengths."""
        return Scaled.of(lengths, self._amplitude_exponent).value()

    def values(self, u: Floats) -> Floats:
        """Overwrite cosines with the values on the unit sphere."""
        amplitude = self.amplitudes(np.ones(1))

        def evaluate(span: slice) -> None:
            gaps = gaps_of(u[span])
            values = self.profile.evaluate(gaps, amplitude, amplitude.repeat(gaps.size))
            u[span] = values[0, : span.stop - span.start]

        threads.for_each(evaluate, threads.spans(0, len(u), _BATCH))
        return u

    def diagonal(self, lengths: Floats) -> Floats:
        """Return K(x, x) for rows of these lengths."""
        amplitudes = self.amplitudes(lengths)
        with np.errstate(over="ignore", under="ignore"):
            return amplitudes * amplitudes * self._top_of_a + self._top_of_b
