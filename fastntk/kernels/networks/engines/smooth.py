"""The `Engine` of smooth networks."""

from functools import partial

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.cached import cached, memoised
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients
from fastntk.gram import pairs
from fastntk.gram.direction import Direction
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.surface import Surface
from fastntk.gram.tile import LANES, gaps_of
from fastntk.kernels.networks.activations.closed import Closed
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.pairs.smooth import gram
from fastntk.kernels.networks.sphere.smooth.base_points import BasePoints, base_points
from fastntk.kernels.networks.sphere.smooth.closed import ClosedCoefficients
from fastntk.kernels.networks.sphere.smooth.tabled import TabledCoefficients

_LARGE = 900  # an exponent of two, above any variance's
_ROUGHEST = 1e-10  # error of an entry, up to which the complex step beats a difference
_CHUNK = 1 << 24  # nanoseconds of work on cosines at a time


def _side(stack: gram.Stack, points: Rows) -> gram.Side:
    if stack not in points.known:
        points.known[stack] = gram.Side(stack, points.name, points.norm, pairs.norm_errors(points))
    side: gram.Side = points.known[stack]
    return side


def _values(stack: gram.Stack, u: Floats) -> Floats:
    row = gram.Side(stack, "the sphere", np.ones(1), np.zeros(1))
    count = min(len(u), max(int(_CHUNK / gram.Entries(row, row, None).cost), LANES), 1 << 12)
    entries = gram.Entries(
        row, gram.Side(stack, "the sphere", np.ones(count), np.zeros(count)), None
    )

    def evaluate(span: slice) -> None:
        gaps, taken = gaps_of(u[span]), slice(0, span.stop - span.start)
        gaps[gaps == 0] = np.copysign(1e-100, gaps[gaps == 0])
        u[span] = entries.of(gaps, slice(0, 1), taken)[0, taken]

    threads.for_each(evaluate, threads.spans(0, len(u), count))
    return u


def _diagonal(stack: gram.Stack, points: Rows) -> Floats:
    return _side(stack, points).diagonal if len(points) else np.empty(0)


def _entries(stack: gram.Stack, left: Rows, right: Rows, direction: Direction | None) -> Entries:
    down = _side(stack, left)
    found = gram.Entries(down, down if right is left else _side(stack, right), direction)
    return Entries(lambda tile: found.of(tile.gaps(), tile.rows, tile.columns), found.cost)


class SmoothEngine:
    def __init__(self, network: Network) -> None:
        self._network = network

    @cached
    def _points(self) -> BasePoints:
        return base_points(self._network)

    @memoised
    def _stack(self, unit: int) -> gram.Stack:
        return gram.Stack(self._network, unit)

    def has_derivatives(self, points: Rows) -> bool:
        """The complex step takes no care of nearly parallel rows, as `near_pairs` does."""
        side = _side(self._stack(0), points)
        return bool((side.doubts <= _ROUGHEST * side.diagonal).all())

    def coefficients(self) -> Coefficients:
        is_closed = all(isinstance(layer.activation, Closed) for layer, _ in self._network.runs)
        return (ClosedCoefficients if is_closed else TabledCoefficients)(
            self._network, self._points
        )

    def trace(self) -> Scaled:
        last = self._points.at_one[-1]
        excess = self._points.excess
        beta = Scaled.of(self._network.beta)
        if not self._network.tangent:
            return Scaled.of(last.variance, last.exponent)
        of_beta = Scaled.of(last.of_beta, excess) * beta * beta
        return Scaled.of(last.tangent, last.exponent + excess) + of_beta

    def surface(self, unit: int = 0) -> Surface:
        stack = self._stack(unit)
        return Surface(partial(_values, stack), partial(_diagonal, stack), partial(_entries, stack))

    def unit_near(self, trace: Scaled) -> int:
        """Only a large N has a unit of its own, as the variances cannot be scaled."""
        return int(trace.exponent // 2) if trace.exponent > _LARGE else 0
