"""The `Engine` of networks of ReLU, leaky ReLU and abs."""

from fastntk._numerics.scaled import Scaled
from fastntk.coefficients import Coefficients
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.layers.piecewise import scales
from fastntk.kernels.networks.layers.piecewise.block import blocks_of
from fastntk.kernels.networks.pairs.piecewise.gram import PiecewiseGram
from fastntk.kernels.networks.sphere.piecewise.coefficients import NetworkCoefficients


class PiecewiseEngine:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._blocks = blocks_of(network)

    def coefficients(self) -> Coefficients:
        return NetworkCoefficients(self._network, self._blocks)

    def trace(self) -> Scaled:
        return scales.plan_for(self._network, self._blocks).top

    def gram(self, unit: int) -> PiecewiseGram:
        return PiecewiseGram(self._network, self._blocks, unit)

    def unit_near(self, trace: Scaled) -> int:
        """Return the unit that brings K(1) near 1. The activations are homogeneous, so any does."""
        return int(trace.exponent // 2)
