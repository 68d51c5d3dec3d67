"""One layer, for real and complex numbers and vectors alike, and a walk through them all.

The state is the gap, which stands for Σ, and the shortfall, which stands for N; see `plan`. Each
layer is a small increment to a compensated sum, so that rounding errors do not grow with depth.
"""

from typing import Any, NamedTuple

from fastntk._numerics.compensated import Sum, add
from fastntk._runtime import threads
from fastntk._runtime.jit import inline, jit
from fastntk._runtime.progress import track
from fastntk._runtime.simd import choose, load, store
from fastntk.gram.tile import LANES
from fastntk.kernels.networks.activations.interface import Activation
from fastntk.kernels.networks.network import Network

GAP, SHORTFALL, ROWS = 0, 2, 4  # of an array of states; a total's row is followed by its error's
_WORK = 1 << 22  # layers times points in one compiled call


class State(NamedTuple):
    gap: Sum
    shortfall: Sum


class Layer(NamedTuple):
    """The fields of a row of a `Plan`, and one that only rows of different lengths need."""

    scale: float
    root: float
    keep: float
    ceiling: float
    weight: Any
    constant: Any  # added to the shortfall


@inline
def advance(activation: Activation, layer: Layer, state: State, tangent: bool) -> State:
    gap, shortfall = state
    loss, coarse_gain, fine_gain = activation.bend(gap, layer.scale, layer.root)
    if tangent:
        kept = Sum(shortfall.total * layer.keep, shortfall.error * layer.keep)
        earlier = (layer.ceiling - layer.root * kept.total) - layer.root * kept.error  # N_{k−1}
        branch = activation.share * gap.total - coarse_gain - fine_gain
        shortfall = add(kept, loss * earlier + (layer.weight * branch + layer.constant))
    rest = gap.total - coarse_gain
    gap = add(Sum(rest, gap.error + ((gap.total - rest) - coarse_gain)), 0.0 - fine_gain)
    return State(gap, shortfall)


@inline
def gap_of(to_one: Any, to_minus_one: Any, nearer_to_minus_one: Any) -> Sum:
    """Return 1 − c from it and 1 + c, with the digits of the second if the test is positive."""
    total = choose(nearer_to_minus_one, 2.0 - to_minus_one, to_one)
    return Sum(total, choose(nearer_to_minus_one, (2.0 - total) - to_minus_one, 0.0))


@inline
def read(states: Any, at: int) -> State:
    row = states.shape[1]
    return State(
        Sum(load(states, at, LANES), load(states, at + row, LANES)),
        Sum(load(states, at + 2 * row, LANES), load(states, at + 3 * row, LANES)),
    )


@inline
def write(states: Any, at: int, state: State) -> None:
    row = states.shape[1]
    store(states, at, state.gap.total)
    store(states, at + row, state.gap.error)
    store(states, at + 2 * row, state.shortfall.total)
    store(states, at + 3 * row, state.shortfall.error)


@jit
def _walk(
    activation: Activation, layers: Any, states: Any, start: int, stop: int, tangent: bool
) -> None:
    for k in range(len(layers)):
        row = layers[k]
        layer = Layer(row["scale"], row["root"], row["keep"], row["ceiling"], row["weight"], -0.0)
        for at in range(start, stop, LANES):
            write(states, at, advance(activation, layer, read(states, at), tangent))


def walk(network: Network, layers: Any, states: Any) -> None:
    """Take states on the sphere, a multiple of LANES of them, through the layers of a plan."""
    activation, count, tangent = network.activation, states.shape[1], network.tangent
    if count * network.depth < _WORK // 64:
        _walk(activation, layers[1:], states, 0, count, tangent)
        return
    share = min(-(-count // (LANES * threads.COUNT)) * LANES, 1024)
    for some in track(threads.spans(1, len(layers), max(_WORK // count, 1)), "layers"):

        def advance_points(points: slice, some: slice = some) -> None:
            _walk(activation, layers[some], states, points.start, points.stop, tangent)

        threads.for_each(advance_points, threads.spans(0, count, share))
