"""Arrays of states, and the loop that takes them through the layers on the sphere.

This module has no mathematics: `layer` has the step, and `scales` the numbers of each layer.
"""

import functools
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

_WORK = 1 << 22  # layers times points between steps of the progress bar, where Ctrl-C is heard
_SMALL_WORK = 1 << 16  # layers times points that are done before a thread could start
_MOST_POINTS = 1024  # in one compiled call, so that their states stay in the cache


@inline
def read(states: Any, at: int) -> State:
    """Return the states of LANES points, from the column `at` on."""
    width = states.shape[1]
    gap = Compensated(
        load(states, GAP * width + at, LANES), load(states, GAP_ERROR * width + at, LANES)
    )
    shortfall = Compensated(
        load(states, SHORTFALL * width + at, LANES),
        load(states, SHORTFALL_ERROR * width + at, LANES),
    )
    return State(gap, shortfall)


@inline
def write(states: Any, at: int, state: State) -> None:
    """Write the states of LANES points, from the column `at` on."""
    width = states.shape[1]
    store(states, GAP * width + at, state.gap.total)
    store(states, GAP_ERROR * width + at, state.gap.error)
    store(states, SHORTFALL * width + at, state.shortfall.total)
    store(states, SHORTFALL_ERROR * width + at, state.shortfall.error)


@jit
def _walk(layers: Any, states: Any, start: int, stop: int, with_tangent: bool) -> None:
    for k in range(len(layers)):
        record = layers[k]
        step = Step(
            share=record.share,
            kink=record.kink,
            kink_low=record.kink_low,
            scale=record.scale,
            root=record.root,
            keep=record.keep,
            ceiling=record.ceiling,
            weight=record.weight,
            constant=-0.0,  # with this sign, the compiler may leave the addition out
        )
        for at in range(start, stop, LANES):
            write(states, at, advance(step, read(states, at), with_tangent))


def _walk_span(layers: Any, states: Any, with_tangent: bool, points: slice) -> None:
    _walk(layers, states, points.start, points.stop, with_tangent)


def through_layers(network: Network, layers: Any, states: Any) -> None:
    """Take states, a multiple of LANES of them, from the input through the layers of a plan."""
    count = states.shape[1]
    if count * len(layers) < _SMALL_WORK:
        _walk(layers[1:], states, 0, count, network.is_ntk)
        return
    vectors_a_thread = -(-count // (LANES * allowance.threads()))
    point_spans = threads.spans(0, count, min(vectors_a_thread * LANES, _MOST_POINTS))
    layer_spans = threads.spans(1, len(layers), max(_WORK // count, 1))
    for span in track(layer_spans, "layers"):
        walk_span = functools.partial(_walk_span, layers[span], states, network.is_ntk)
        threads.for_each(walk_span, point_spans)
