"""The `Engine` of piecewise linear networks."""

from fastntk._numerics.scaled import Scaled
from fastntk.coefficients import Coefficients
from fastntk.gram.surface import Surface
from fastntk.kernels.networks.network import Network
from fastntk.kernels.networks.piecewise import scales
from fastntk.kernels.networks.piecewise.coefficients import NetworkCoefficients
from fastntk.kernels.networks.piecewise.gram import Gram


class PiecewiseEngine:
    def __init__(self, network: Network) -> None:
        self._network = network

    def coefficients(self) -> Coefficients:
        return NetworkCoefficients(self._network)

    def trace(self) -> Scaled:
        return scales.make(self._network).top

    def surface(self, unit: int = 0) -> Surface:
        gram = Gram(self._network, unit)
        return Surface(gram.on_sphere, gram.diagonal, gram.entries)

    def unit_near(self, trace: Scaled) -> int:
        return int(trace.exponent // 2)
