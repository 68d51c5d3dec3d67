"""The `Engine` of networks of erf, GELU, tanh, sigmoid, SiLU and softplus."""

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached, memoised
from fastntk.coefficients import Coefficients
from fastntk.kernels.networks.activations.closed import Closed
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.pairs.smooth.gram import SmoothGram
from fastntk.kernels.networks.sphere.smooth.base_points import BasePoints, base_points
from fastntk.kernels.networks.sphere.smooth.closed import ClosedCoefficients
from fastntk.kernels.networks.sphere.smooth.tabled import TabledCoefficients

_LARGE_EXPONENT = 900  # of two; it is above that of any variance, and near the end of float64


class SmoothEngine:
    def __init__(self, network: Network) -> None:
        self._network = network

    @cached
    def _points(self) -> BasePoints:
        return base_points(self._network)

    def coefficients(self) -> Coefficients:
        if all(isinstance(run.layer.activation, Closed) for run in self._network.runs):
            return ClosedCoefficients(self._network, self._points)
        return TabledCoefficients(self._network, self._points)

    def trace(self) -> Scaled:
        last = self._points.at_one[-1]
        if not self._network.is_ntk:
            return Scaled.of(last.variance, last.exponent)
        excess = self._points.excess
        beta = Scaled.of(self._network.beta)
        of_beta = Scaled.of(last.of_beta, excess) * beta * beta
        return Scaled.of(last.tangent, last.exponent + excess) + of_beta

    @memoised
    def gram(self, unit: int) -> SmoothGram:
        return SmoothGram(self._network, unit)

    def unit_near(self, trace: Scaled) -> int:
        """Only a large N has a unit of its own, as the variances cannot be scaled."""
        return int(trace.exponent // 2) if trace.exponent > _LARGE_EXPONENT else 0
