"""The networks' Gram matrices."""

from fastntk._runtime.types import Floats
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.tile import Tile
from fastntk.kernels.networks.network import Network
from fastntk.kernels.networks.values import Values, beside_zeros

# A cosine's rounding error reaches an entry magnified by about min(depth/θ, 1/θ²).
_NEAR_PER_LAYER, _NEAR_AT_MOST = 0.004, 0.25
_LOOK_UP = 5  # nanoseconds


def near(network: Network) -> float:
    return min(_NEAR_PER_LAYER * (network.depth + 1), _NEAR_AT_MOST)


def diagonal(network: Network, values: Values, points: Rows) -> Floats:
    found = values.diagonal(points.norm)
    if not points.norm.all():
        found[points.norm == 0] = beside_zeros(network)
    return found


def entries(
    network: Network, values: Values, left: Rows, right: Rows, by_log: str | None
) -> Entries:
    x, y = (values.amplitudes(points.norm) * (not by_log) for points in (left, right))
    at_zero = None if left.norm.all() and right.norm.all() else beside_zeros(network)

    def of(tile: Tile) -> Floats:
        found = values.profile.evaluate(tile.gaps(near(network)), x[tile.rows], tile.across(y))
        if at_zero is not None:
            x_norm, y_norm = tile.norms()
            found[x_norm == 0], found[:, y_norm == 0] = at_zero, at_zero
        return 2 * found if by_log else found

    return Entries(of, _LOOK_UP)
