"""All that a kernel asks of a smooth network."""

import math

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients
from fastntk.gram import pairs, surface
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.tile import LANES, gaps_of
from fastntk.kernels.networks.smooth import gram
from fastntk.kernels.networks.smooth.base_point import Origin, origins
from fastntk.kernels.networks.smooth.closed import ClosedCoefficients
from fastntk.kernels.networks.smooth.network import Network
from fastntk.kernels.networks.smooth.tabled import TabledCoefficients

_NEAREST_RADIUS = 1e-50  # log R; with a smaller one, orders past those that are integrated count
_CHUNK = 1 << 24  # nanoseconds of work on cosines at a time


def _side(network: Network, points: Rows) -> gram.Side:
    return gram.Side(network, points.name, points.norm, pairs.norm_errors(points))


class SmoothEngine:
    def __init__(self, network: Network) -> None:
        self._network = network

    @cached
    def origins(self) -> list[Origin]:
        return origins(self._network)

    def coefficients(self) -> Coefficients:
        kind = ClosedCoefficients if self._network.row.is_closed else TabledCoefficients
        return kind(self._network, self.origins)

    def trace(self) -> Scaled:
        network, last = self._network, self.origins[-1]
        if not network.tangent:
            return Scaled.of(last.variance, last.exponent)
        square_beta = Scaled.of(network.beta) * Scaled.of(network.beta)
        total = Scaled.of(self.origins[0].variance) + square_beta
        for origin in self.origins[:-1]:
            branch, growth = origin.top
            total = total * Scaled.of(growth) + Scaled.of(branch, origin.exponent) + square_beta
        return total

    def level(self) -> surface.Surface:
        """Return K/K(1), where K(1) is large."""
        damping = math.exp(-float(self.trace().log()) / self._network.depth)
        near = SmoothEngine(self._network._replace(damping=damping))
        top = near.values(np.ones(1))[0]
        return surface.weighted(
            [surface.Surface(near.values, near.diagonal, near.entries)], [1 / top]
        )

    def require(self, source: Coefficients, purpose: str) -> None:
        if isinstance(source, ClosedCoefficients) and source.log_radii()[0, 0] < _NEAREST_RADIUS:
            raise ValueError(
                f"this network is too chaotic for the {purpose}: its series converges to within "
                f"{_NEAREST_RADIUS} of 1 only; use a smaller weight_var or depth"
            )

    def values(self, u: Floats) -> Floats:
        network = self._network
        row = gram.Side(network, "the sphere", np.ones(1), np.zeros(1))
        cost = gram.Entries(row, row, None).cost
        count = min(len(u), max(int(_CHUNK / cost), LANES), 1 << 12)
        columns = gram.Side(network, "the sphere", np.ones(count), np.zeros(count))
        entries = gram.Entries(row, columns, None)

        def evaluate(span: slice) -> None:
            gaps, taken = gaps_of(u[span]), slice(0, span.stop - span.start)
            gaps[gaps == 0] = np.copysign(1e-100, gaps[gaps == 0])
            u[span] = entries.of(gaps, slice(0, 1), taken)[0, taken]

        threads.for_each(evaluate, threads.spans(0, len(u), count))
        return u

    def diagonal(self, points: Rows) -> Floats:
        return _side(self._network, points).diagonal if len(points) else np.empty(0)

    def entries(self, left: Rows, right: Rows, by_log: str | None) -> Entries:
        down = _side(self._network, left)
        found = gram.Entries(down, down if right is left else _side(self._network, right), by_log)
        return Entries(lambda tile: found.of(tile.gaps(), tile.rows, tile.columns), found.cost)
