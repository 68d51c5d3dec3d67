"""The coefficients of tanh, sigmoid, SiLU and softplus networks.

They fall like exp(−c√n), from a singularity at 1 that no contour can get around, so these kernels
have a table and no tail.
"""

import math

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients, panels
from fastntk.coefficients.laws import Finite, Law, Stretched
from fastntk.kernels.networks.smooth import hermite
from fastntk.kernels.networks.smooth.composition import compose
from fastntk.kernels.networks.smooth.network import Network
from fastntk.kernels.networks.smooth.origin import Origin
from fastntk.series import composition
from fastntk.series.scaled import Steep

_STAGES = (128, 1024, 3072, limits.TABLED_ORDER + 1)  # lengths of series; the cost is length^2.5
_NEGLIGIBLE = 45.0  # a logarithm


class TabledCoefficients(Coefficients):
    seam, last, passes = 2**14, limits.TABLED_ORDER, 10**4

    def __init__(self, network: Network, origins: list[Origin]) -> None:
        self._network, self._origins = network, origins
        self.why_no_further = f"networks of {network.activation} have a table and no tail"

    def _change(self, origin: Origin, rise: Steep) -> Steep:
        """Return D less its constant term, as a series in x = rise/gap composed with x."""
        gap = Scaled.of(*origin.gap)
        inner = rise.terms / Scaled(gap.mantissa, gap.exponent + origin.exponent)
        is_line, logs = not inner.mantissa[2:].any(), inner.log()
        # A power of x has no coefficient above 1, so a term of the outer series that is far below
        # what its first terms give at every order adds nothing.
        floor = -math.inf if is_line else 2 * logs[np.isfinite(logs)].min() - _NEGLIGIBLE
        cosine, relative = origin.covariance / origin.variance, gap / Scaled.of(origin.variance)
        outer = hermite.about(
            self._network.row, origin.variance, cosine, relative, len(inner), floor
        )
        change = outer if is_line else composition.compose(outer, inner)
        return Steep(change).times(self._network.weight_var, origin.exponent)

    def series(self, order: int) -> Scaled:
        rise = Steep.line(max(order + 1, 4), *math.frexp(self._network.input_var))
        with np.errstate(under="ignore"):
            return compose(self._network, self._origins, rise, self._change)[: order + 1]

    def stage(self, first: int, stop: int) -> int:
        return min(length for length in _STAGES if length > first)

    def bound(self, n: int, method: str) -> float:
        return 1e-14 * max(n, 100)

    def log_radii(self) -> Floats:
        return panels.NONE.log_radii

    def laws(self) -> tuple[Law, Law]:
        parity = self._network.vanishing_parity()
        return Finite(1) if parity == 0 else Stretched(), Finite(1) if parity == 1 else Stretched()
