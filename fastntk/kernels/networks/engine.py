"""What a kernel asks of the code that takes a network through its layers."""

from typing import Protocol

from fastntk._numerics.scaled import Scaled
from fastntk.coefficients import Coefficients
from fastntk.gram.surface import Surface
from fastntk.kernels.networks.activations.piecewise import PiecewiseLinear
from fastntk.kernels.networks.activations.smooth import Smooth
from fastntk.kernels.networks.network import Network
from fastntk.kernels.networks.piecewise.engine import PiecewiseEngine


class Engine(Protocol):
    def coefficients(self) -> Coefficients: ...

    def trace(self) -> Scaled:
        """Return K(1)."""

    def surface(self, unit: int = 0) -> Surface:
        """Return the values and the Gram entries, divided by 4^unit."""

    def unit_near(self, trace: Scaled) -> int:
        """Return a unit in which those are in range, where K(1) itself may not be."""


def engine_for(network: Network) -> Engine:
    if all(isinstance(layer.activation, PiecewiseLinear) for layer, _ in network.runs):
        return PiecewiseEngine(network)
    # ReLU need not wait for the other engines to be imported.
    if all(isinstance(layer.activation, Smooth) for layer, _ in network.runs):
        from fastntk.kernels.networks.smooth.engine import SmoothEngine

        return SmoothEngine(network)
    from fastntk.kernels.networks.general.engine import GeneralEngine

    return GeneralEngine(network)
