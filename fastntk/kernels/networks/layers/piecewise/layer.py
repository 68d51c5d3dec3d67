"""The step of one block, as a pure function of real or complex numbers or vectors.

The state is the gap, which stands for Σ, and the *shortfall*, which is how far N falls short of a
ceiling. On the sphere that ceiling is N at u = 1, and `scales` gives the units of both. Each layer
adds a small increment to a compensated sum, so that rounding errors do not grow with depth.
"""

from typing import Any, NamedTuple

from fastntk._numerics.compensated import Compensated, add
from fastntk._runtime.jit import inline
from fastntk._runtime.simd import choose
from fastntk.kernels.networks.layers.piecewise.block import bend


class State(NamedTuple):
    """A pair of inputs, between two layers."""

    gap: Compensated
    shortfall: Compensated


class Step(NamedTuple):
    """The numbers of one layer. The first three are those of its `Block`."""

    share: Any
    kink: Any
    kink_low: Any
    scale: float  # the unit of the gap
    root: float  # of the scale
    keep: float  # the shortfall's earlier unit over its new one
    ceiling: float  # root times the earlier ceiling, in the shortfall's new unit
    weight: Any  # what a unit of the gap adds to the shortfall
    constant: Any  # what is added to the shortfall at any gap


@inline
def advance(step: Step, state: State, with_tangent: bool) -> State:
    """Return the state after a layer. Without the tangent kernel, the shortfall stays as it is.

        gap       ← gap − excess
        shortfall ← keep·shortfall + drop·N + weight·(share·gap − excess) + constant

    Here N = ceiling − root·keep·shortfall is the earlier tangent kernel, times the root.
    """
    gap, shortfall = state
    drop, coarse_excess, fine_excess = bend(step.kink, step.kink_low, gap, step.scale, step.root)

    if with_tangent:
        kept = Compensated(shortfall.total * step.keep, shortfall.error * step.keep)
        earlier_tangent = (step.ceiling - step.root * kept.total) - step.root * kept.error
        through_weights = step.share * gap.total - coarse_excess - fine_excess
        increment = drop * earlier_tangent + (step.weight * through_weights + step.constant)
        shortfall = add(kept, increment)

    # The coarse excess may cancel most of the gap, so it is subtracted without any rounding.
    reduced = gap.total - coarse_excess
    rounding = (gap.total - reduced) - coarse_excess
    gap = add(Compensated(reduced, gap.error + rounding), 0.0 - fine_excess)
    return State(gap, shortfall)


@inline
def gap_of(to_one: Any, to_minus_one: Any, nearer_to_minus_one: Any) -> Compensated:
    """Return the gap, given both 1 − c and 1 + c.

    Where the third argument is positive it is formed as 2 − (1 + c), and its two parts then keep
    all the digits of 1 + c.
    """
    total = choose(nearer_to_minus_one, 2.0 - to_minus_one, to_one)
    error = choose(nearer_to_minus_one, (2.0 - total) - to_minus_one, 0.0)
    return Compensated(total, error)
