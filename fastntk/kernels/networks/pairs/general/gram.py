"""The `Gram` of a network of any activation, which joins its sides and its walks."""

from fastntk.gram.rows import Rows
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.layers.variation import Variation
from fastntk.kernels.networks.pairs.driver import Driver, Lengths, Walk
from fastntk.kernels.networks.pairs.general.side import GeneralSide
from fastntk.kernels.networks.pairs.general.walk import GeneralWalk

_COSINES = 1 << 15  # at a time; so many are about a tile


class GeneralGram(Driver[GeneralSide]):
    """The entries of the general engine, which has no derivatives and no units."""

    def __init__(self, network: Network) -> None:
        self._network = network

    def make_side(self, lengths: Lengths) -> GeneralSide:
        return GeneralSide(self._network, lengths)

    def make_walk(
        self, left: GeneralSide, right: GeneralSide, variation: Variation | None, pair_count: float
    ) -> Walk:
        return GeneralWalk(left, right, pair_count)

    def batch_size(self, walk: Walk) -> int:
        return _COSINES

    def has_derivatives(self, points: Rows) -> bool:
        return False
