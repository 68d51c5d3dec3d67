"""What a kernel asks of an *engine*, and which engine takes which network.

An engine is the code that takes a network through its layers. The general one takes any network.
The other two are far quicker, for piecewise linear activations and for smooth ones. Only the
piecewise one is imported at once, so that ReLU need not wait for the others.
"""

from typing import Protocol

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.kernels.networks.activations.closed import Closed
from fastntk.kernels.networks.activations.piecewise import PiecewiseLinear
from fastntk.kernels.networks.activations.smooth import Tabled
from fastntk.kernels.networks.engines.piecewise import PiecewiseEngine
from fastntk.kernels.networks.layers import normalisation
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.layers.variation import Variation


class Gram(Protocol):
    """A network's kernel at pairs of points, divided by 4^unit."""

    def values(self, u: Floats) -> Floats:
        """Return the values at cosines on the unit sphere. They may take the cosines' place."""

    def diagonal(self, points: Rows) -> Floats:
        """Return K(x, x) for each row."""

    def entries(self, left: Rows, right: Rows, variation: Variation | None) -> Entries:
        """Return the entries of a Gram matrix, or their derivatives along a variation."""

    def has_derivatives(self, points: Rows) -> bool:
        """Say whether `entries` takes a variation at these rows, if all gains are 1."""


class Engine(Protocol):
    """All that is computed of one network."""

    def coefficients(self) -> Coefficients:
        """Return the kernel's Maclaurin coefficients on the unit sphere."""

    def trace(self) -> Scaled:
        """Return K(1)."""

    def gram(self, unit: int) -> Gram:
        """Return the kernel at pairs of points, divided by 4^unit."""

    def unit_near(self, trace: Scaled) -> int:
        """Return a unit in which the entries are in range, where K(1) itself may not be."""


def _all_are(network: Network, activation_class: type) -> bool:
    return all(isinstance(run.layer.activation, activation_class) for run in network.runs)


def _has_one_activation(network: Network) -> bool:
    return len({run.layer.activation for run in network.runs}) == 1


def _smooth(network: Network) -> Engine:
    from fastntk.kernels.networks.engines.smooth import SmoothEngine

    return SmoothEngine(network)


def _general(network: Network) -> Engine:
    from fastntk.kernels.networks.engines.general import GeneralEngine

    return GeneralEngine(network)


def engine_for(network: Network) -> Engine:
    """Return the quickest engine for the unit sphere."""
    network = normalisation.folded(network)
    if _all_are(network, PiecewiseLinear):
        return PiecewiseEngine(network)
    if _all_are(network, Tabled) or (_all_are(network, Closed) and _has_one_activation(network)):
        return _smooth(network)
    return _general(network)


def engine_for_rows(network: Network, on_sphere: Engine) -> Engine:
    """Return the quickest engine for rows of any length, given that for the unit sphere.

    Off the sphere, only the general engine normalises layers or mixes smooth activations.
    """
    is_normalised = network.norm_eps is not None
    is_mixed = not (_all_are(network, PiecewiseLinear) or _has_one_activation(network))
    return _general(network) if is_normalised or is_mixed else on_sphere
