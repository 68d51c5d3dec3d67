"""The `Engine` of networks of any activation."""

import math
from functools import partial

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats, Integers
from fastntk.coefficients import Coefficients
from fastntk.gram import pairs
from fastntk.gram.direction import Direction
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.surface import Surface
from fastntk.gram.tile import Tile
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.pairs.general import gram
from fastntk.kernels.networks.sphere.general.coefficients import GeneralCoefficients
from fastntk.kernels.networks.sphere.general.sphere import Sphere

_COST = 30.0  # nanoseconds for a pair in a layer, set low to keep the tiles large
_BLURRED = 1e-12  # the root of a gap, below which a tile's gap has lost digits
_PARALLEL = 1e-20  # and below which it is only rounding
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
        gaps = 1 - abs(u[span])
        u[span] = entries.of(np.copysign(gaps, u[span]), np.sqrt(gaps), first, first)
    return u


def _diagonal(network: Network, points: Rows) -> Floats:
    return _side(network, points).diagonal if len(points) else np.empty(0)


def _chords(network: Network, tile: Tile, signed: Floats, i: Integers, j: Integers) -> Floats:
    """Return the roots of the gaps. Each jump takes another root, so then no angle is too small."""
    chords = np.sqrt(abs(signed))
    is_blurred = chords < _BLURRED
    if is_blurred.any() and any(run.layer.activation.jump() is not None for run in network.runs):
        where = tile.left, tile.rows, tile.right, tile.columns
        chords[is_blurred] = pairs.sines(*where, i[is_blurred], j[is_blurred]) / math.sqrt(2)
        return chords
    return np.where(chords < _PARALLEL, 0.0, chords)


def _entries(network: Network, left: Rows, right: Rows, direction: Direction | None) -> Entries:
    down, is_symmetric = _side(network, left), right is left
    across = down if is_symmetric else _side(network, right)
    entries = gram.Entries(down, across, len(left) * len(right) / (1 + is_symmetric))

    def of(tile: Tile) -> Floats:
        gaps, width = tile.gaps(), tile.columns.stop - tile.columns.start
        is_diagonal = tile.is_diagonal()
        i, j = np.nonzero(np.tri(len(gaps), width, 0 if is_diagonal else width, bool))
        signed = gaps[i, j]
        chords = _chords(network, tile, signed, i, j)
        gaps[i, j] = entries.of(signed, chords, i + tile.rows.start, j + tile.columns.start)
        if is_diagonal:
            gaps[j, i] = gaps[i, j]
        return gaps

    return Entries(of, _COST * network.depth)


def _surface(network: Network) -> Surface:
    return Surface(
        partial(_values, network), partial(_diagonal, network), partial(_entries, network)
    )


class GeneralEngine:
    def __init__(self, network: Network) -> None:
        self._network = network

    @cached
    def _sphere(self) -> Sphere:
        return Sphere(self._network)

    def has_derivatives(self, points: Rows) -> bool:
        return False

    def coefficients(self) -> Coefficients:
        return GeneralCoefficients(self._sphere)

    def trace(self) -> Scaled:
        return multiprecision.scaled(self._sphere.trace)

    def surface(self, unit: int = 0) -> Surface:
        return _surface(self._network)

    def unit_near(self, trace: Scaled) -> int:
        """The variances cannot be scaled, so a K(1) out of range is refused."""
        return 0
