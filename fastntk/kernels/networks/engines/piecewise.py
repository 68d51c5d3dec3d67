"""The `Engine` of piecewise linear networks."""

from fastntk._numerics.scaled import Scaled
from fastntk.coefficients import Coefficients
from fastntk.gram.rows import Rows
from fastntk.gram.surface import Surface
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.layers.piecewise import scales
from fastntk.kernels.networks.layers.piecewise.block import blocks_of
from fastntk.kernels.networks.pairs.piecewise.gram import Gram
from fastntk.kernels.networks.sphere.piecewise.coefficients import NetworkCoefficients


class PiecewiseEngine:
    def __init__(self, network: Network) -> None:
        self._network, self._blocks = network, blocks_of(network)

    def has_derivatives(self, points: Rows) -> bool:
        return True

    def coefficients(self) -> Coefficients:
        return NetworkCoefficients(self._network, self._blocks)

    def trace(self) -> Scaled:
        return scales.plan_for(self._network, self._blocks).top

    def surface(self, unit: int = 0) -> Surface:
        gram = Gram(self._network, self._blocks, unit)
        return Surface(lambda u: gram.on_sphere(u), gram.diagonal, gram.entries)

    def unit_near(self, trace: Scaled) -> int:
        return int(trace.exponent // 2)
