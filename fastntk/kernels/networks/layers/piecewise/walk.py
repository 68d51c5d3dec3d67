"""Arrays of states, and the loop that takes them through the layers on the sphere."""

from typing import Any

from fastntk._numerics.compensated import Compensated
from fastntk._runtime import allowance, threads
from fastntk._runtime.jit import inline, jit
from fastntk._runtime.progress import track
from fastntk._runtime.simd import load, store
from fastntk.gram.tile import LANES
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.layers.piecewise.layer import State, Step, advance

# The rows of an array of states, which has a column for each point.
GAP, GAP_ERROR, SHORTFALL, SHORTFALL_ERROR = range(4)
ROWS = 4
_WORK = 1 << 22  # layers times points in one compiled call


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
        block = row["share"], row["kink"], row["kink_low"]
        step = Step(
            *block, row["scale"], row["root"], row["keep"], row["ceiling"], row["weight"], -0.0
        )
        for at in range(start, stop, LANES):
            write(states, at, advance(step, read(states, at), tangent))


def through_layers(network: Network, layers: Any, states: Any) -> None:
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
