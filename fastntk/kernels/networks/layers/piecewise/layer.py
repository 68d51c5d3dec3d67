"""One layer, for real and complex numbers and vectors alike, and a walk through them all.

The state is the gap, which stands for Σ, and the shortfall, which stands for N; see `scales`. Each
layer is a small increment to a compensated sum, so that rounding errors do not grow with depth.
"""

from typing import Any, NamedTuple

from fastntk._numerics.compensated import Compensated, add
from fastntk._runtime.jit import inline
from fastntk._runtime.simd import choose
from fastntk.kernels.networks.layers.piecewise.block import bend


class State(NamedTuple):
    gap: Compensated
    shortfall: Compensated


class Step(NamedTuple):
    """The fields of a row of a `Plan`, and one that only rows of different lengths need."""

    share: Any
    kink: Any
    kink_low: Any
    scale: float
    root: float
    keep: float
    ceiling: float
    weight: Any
    constant: Any  # added to the shortfall


@inline
def advance(step: Step, state: State, tangent: bool) -> State:
    gap, shortfall = state
    deficit, coarse_excess, fine_excess = bend(step.kink, step.kink_low, gap, step.scale, step.root)
    if tangent:
        kept = Compensated(shortfall.total * step.keep, shortfall.error * step.keep)
        earlier = (step.ceiling - step.root * kept.total) - step.root * kept.error  # N_{k−1}
        branch = step.share * gap.total - coarse_excess - fine_excess
        shortfall = add(kept, deficit * earlier + (step.weight * branch + step.constant))
    rest = gap.total - coarse_excess
    gap = add(
        Compensated(rest, gap.error + ((gap.total - rest) - coarse_excess)), 0.0 - fine_excess
    )
    return State(gap, shortfall)


@inline
def gap_of(to_one: Any, to_minus_one: Any, nearer_to_minus_one: Any) -> Compensated:
    """Return 1 − c from it and 1 + c, with the digits of the second if the test is positive."""
    total = choose(nearer_to_minus_one, 2.0 - to_minus_one, to_one)
    return Compensated(total, choose(nearer_to_minus_one, (2.0 - total) - to_minus_one, 0.0))
