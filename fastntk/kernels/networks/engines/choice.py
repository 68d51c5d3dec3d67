"""What a kernel asks of the code that takes a network through its layers."""

from typing import Protocol

from fastntk._numerics.scaled import Scaled
from fastntk.coefficients import Coefficients
from fastntk.gram.rows import Rows
from fastntk.gram.surface import Surface
from fastntk.kernels.networks.activations.closed import Closed
from fastntk.kernels.networks.activations.piecewise import PiecewiseLinear
from fastntk.kernels.networks.activations.smooth import Tabled
from fastntk.kernels.networks.engines.piecewise import PiecewiseEngine
from fastntk.kernels.networks.layers import normalisation
from fastntk.kernels.networks.layers.network import Network


class Engine(Protocol):
    def has_derivatives(self, points: Rows) -> bool:
        """Say whether its entries at these rows have some by the variances and β, at gains of 1."""

    def coefficients(self) -> Coefficients: ...

    def trace(self) -> Scaled:
        """Return K(1)."""

    def surface(self, unit: int = 0) -> Surface:
        """Return the values and the Gram entries, divided by 4^unit."""

    def unit_near(self, trace: Scaled) -> int:
        """Return a unit in which those are in range, where K(1) itself may not be."""


def _all(network: Network, kind: type) -> bool:
    return all(isinstance(layer.activation, kind) for layer, _ in network.runs)


def _has_one_activation(network: Network) -> bool:
    return len({layer.activation for layer, _ in network.runs}) == 1


def _general(network: Network) -> Engine:
    from fastntk.kernels.networks.engines.general import GeneralEngine

    return GeneralEngine(network)


def engine_for(network: Network) -> Engine:
    """Return the quickest one for the unit sphere. ReLU need not wait for the others' import."""
    network = normalisation.folded(network)
    if _all(network, PiecewiseLinear):
        return PiecewiseEngine(network)
    if _all(network, Tabled) or (_all(network, Closed) and _has_one_activation(network)):
        from fastntk.kernels.networks.engines.smooth import SmoothEngine

        return SmoothEngine(network)
    return _general(network)


def engine_for_rows(network: Network, on_sphere: Engine) -> Engine:
    """Return the one for rows of any length, where normalisation does not fold away."""
    is_plain = _all(network, PiecewiseLinear) or _has_one_activation(network)
    return on_sphere if is_plain and network.norm_eps is None else _general(network)
