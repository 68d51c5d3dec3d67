"""The `Engine` of networks of any activation."""

from functools import partial

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients
from fastntk.gram import pairs
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.surface import Surface
from fastntk.gram.tile import Tile
from fastntk.kernels.networks.general import gram
from fastntk.kernels.networks.general.coefficients import GeneralCoefficients
from fastntk.kernels.networks.general.sphere import Sphere
from fastntk.kernels.networks.network import Network

_COST = 30.0  # nanoseconds for a pair in a layer, set low to keep the tiles large
_CHUNK = 1 << 15  # cosines at a time


def _side(network: Network, points: Rows) -> gram.Side:
    if network not in points.known:
        points.known[network] = gram.Side(
            network, points.name, points.norm, pairs.norm_errors(points)
        )
    side: gram.Side = points.known[network]
    return side


def _values(network: Network, u: Floats) -> Floats:
    row = gram.Side(network, "the sphere", np.ones(1), np.zeros(1))
    entries = gram.Entries(row, row, len(u))
    for span in threads.spans(0, len(u), _CHUNK):
        first = np.zeros(span.stop - span.start, np.int64)
        u[span] = entries.of(np.copysign(1 - abs(u[span]), u[span]), first, first)
    return u


def _diagonal(network: Network, points: Rows) -> Floats:
    return _side(network, points).diagonal if len(points) else np.empty(0)


def _entries(network: Network, left: Rows, right: Rows, by_log: str | None) -> Entries:
    down, is_symmetric = _side(network, left), right is left
    across = down if is_symmetric else _side(network, right)
    entries = gram.Entries(down, across, len(left) * len(right) / (1 + is_symmetric))

    def of(tile: Tile) -> Floats:
        gaps, width = tile.gaps(), tile.columns.stop - tile.columns.start
        is_diagonal = tile.is_diagonal()
        i, j = np.nonzero(np.tri(len(gaps), width, 0 if is_diagonal else width, bool))
        gaps[i, j] = entries.of(gaps[i, j], i + tile.rows.start, j + tile.columns.start)
        if is_diagonal:
            gaps[j, i] = gaps[i, j]
        return gaps

    return Entries(of, _COST * network.depth)


def _surface(network: Network) -> Surface:
    return Surface(
        partial(_values, network), partial(_diagonal, network), partial(_entries, network)
    )


class GeneralEngine:
    has_derivatives = False

    def __init__(self, network: Network) -> None:
        self._network = network

    @cached
    def _sphere(self) -> Sphere:
        return Sphere(self._network)

    def coefficients(self) -> Coefficients:
        return GeneralCoefficients(self._sphere)

    def trace(self) -> Scaled:
        return multiprecision.scaled(self._sphere.trace)

    def surface(self, unit: int = 0) -> Surface:
        return _surface(self._network)

    def unit_near(self, trace: Scaled) -> int:
        """The variances cannot be scaled, so a K(1) out of range is refused."""
        return 0
