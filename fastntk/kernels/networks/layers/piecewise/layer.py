"""One layer, for real and complex numbers and vectors alike, and a walk through them all.

The state is the gap, which stands for Σ, and the shortfall, which stands for N; see `scales`. Each
layer is a small increment to a compensated sum, so that rounding errors do not grow with depth.
"""

from typing import Any, NamedTuple

from fastntk._numerics.compensated import Compensated, add
from fastntk._runtime import allowance, threads
from fastntk._runtime.jit import inline, jit
from fastntk._runtime.progress import track
from fastntk._runtime.simd import choose, load, store
from fastntk.gram.tile import LANES
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.layers.piecewise.block import bend

GAP, SHORTFALL, ROWS = 0, 2, 4  # of an array of states; a total's row is followed by its error's
_WORK = 1 << 22  # layers times points in one compiled call


class State(NamedTuple):
    gap: Compensated
    shortfall: Compensated


class Step(NamedTuple):
    """The fields of a row of a `Plan`, and one that only rows of different lengths need."""

    share: Any
    kink: Any
    kink_rest: Any
    scale: float
    root: float
    keep: float
    ceiling: float
    weight: Any
    constant: Any  # added to the shortfall


@inline
def advance(step: Step, state: State, tangent: bool) -> State:
    gap, shortfall = state
    deficit, coarse_excess, fine_excess = bend(
        step.kink, step.kink_rest, gap, step.scale, step.root
    )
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


@inline
def read(states: Any, at: int) -> State:
    row = states.shape[1]
    return State(
        Compensated(load(states, at, LANES), load(states, at + row, LANES)),
        Compensated(load(states, at + 2 * row, LANES), load(states, at + 3 * row, LANES)),
    )


@inline
def write(states: Any, at: int, state: State) -> None:
    row = states.shape[1]
    store(states, at, state.gap.total)
    store(states, at + row, state.gap.error)
    store(states, at + 2 * row, state.shortfall.total)
    store(states, at + 3 * row, state.shortfall.error)


@jit
def _walk(layers: Any, states: Any, start: int, stop: int, tangent: bool) -> None:
    for k in range(len(layers)):
        row = layers[k]
        block = row["share"], row["kink"], row["kink_rest"]
        step = Step(
            *block, row["scale"], row["root"], row["keep"], row["ceiling"], row["weight"], -0.0
        )
        for at in range(start, stop, LANES):
            write(states, at, advance(step, read(states, at), tangent))


def walk(network: Network, layers: Any, states: Any) -> None:
    """Take states on the sphere, a multiple of LANES of them, through the layers of a plan."""
    count, tangent = states.shape[1], network.tangent
    if count * len(layers) < _WORK // 64:
        _walk(layers[1:], states, 0, count, tangent)
        return
    share = min(-(-count // (LANES * allowance.threads())) * LANES, 1024)
    for some in track(threads.spans(1, len(layers), max(_WORK // count, 1)), "layers"):

        def advance_points(points: slice, some: slice = some) -> None:
            _walk(layers[some], states, points.start, points.stop, tangent)

        threads.for_each(advance_points, threads.spans(0, count, share))
