"""The `Gram` of a network with one smooth activation, which joins its sides and its walks."""

from fastntk.gram.rows import Rows
from fastntk.gram.tile import LANES
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.layers.variation import Variation
from fastntk.kernels.networks.pairs.driver import Driver, Lengths, Walk
from fastntk.kernels.networks.pairs.smooth.plan import SmoothPlan
from fastntk.kernels.networks.pairs.smooth.side import SmoothSide
from fastntk.kernels.networks.pairs.smooth.walk import SmoothWalk

_ROUGHEST = 1e-10  # the error of an entry, up to which the complex step beats a difference
_BATCH_WORK = 1 << 24  # nanoseconds of work on cosines at a time, so that Ctrl-C is heard
_MOST_COSINES = 1 << 12  # at a time, as each has its own copy of all the terms


class SmoothGram(Driver[SmoothSide]):
    """The entries of the smooth engine, divided by 4^unit."""

    def __init__(self, network: Network, unit: int) -> None:
        self._plan = SmoothPlan(network, unit)

    def make_side(self, lengths: Lengths) -> SmoothSide:
        return SmoothSide(self._plan, lengths)

    def make_walk(
        self, left: SmoothSide, right: SmoothSide, variation: Variation | None, pair_count: float
    ) -> Walk:
        return SmoothWalk(left, right, variation)

    def batch_size(self, walk: Walk) -> int:
        return min(max(int(_BATCH_WORK / walk.cost), LANES), _MOST_COSINES)

    def has_derivatives(self, points: Rows) -> bool:
        """The complex step goes by `step`, which takes no care of nearly parallel rows."""
        return self.side(points).is_within(_ROUGHEST)
