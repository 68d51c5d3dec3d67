"""The `Engine` of networks of any activation."""

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk.coefficients import Coefficients
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.pairs.general.gram import GeneralGram
from fastntk.kernels.networks.sphere.general.coefficients import GeneralCoefficients
from fastntk.kernels.networks.sphere.general.sphere import Sphere


class GeneralEngine:
    def __init__(self, network: Network) -> None:
        self._network = network

    @cached
    def _sphere(self) -> Sphere:
        return Sphere(self._network)

    def coefficients(self) -> Coefficients:
        return GeneralCoefficients(self._sphere)

    def trace(self) -> Scaled:
        return multiprecision.scaled(self._sphere.trace)

    def gram(self, unit: int) -> GeneralGram:
        """Return the kernel at pairs of points. The unit is 0, as `unit_near` gives no other."""
        return GeneralGram(self._network)

    def unit_near(self, trace: Scaled) -> int:
        """The variances cannot be scaled, so a K(1) out of range is refused."""
        return 0
