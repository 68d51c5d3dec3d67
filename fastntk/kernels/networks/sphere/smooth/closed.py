"""The coefficients of erf and GELU networks, which fall like n^α·R^−n.

Their series is composed in u/R, where it is flat.
"""

import math
from typing import Any

import numpy as np

from fastntk import series
from fastntk._arguments import limits
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Complexes, Floats
from fastntk.coefficients import Coefficients
from fastntk.coefficients.interface import OVERLAP
from fastntk.coefficients.laws import Finite, Law
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.sphere.base_point import BasePoint, BasePoints
from fastntk.kernels.networks.sphere.series import compose, vanishing_parity
from fastntk.kernels.networks.sphere.smooth import contour, radius
from fastntk.series import blocks
from fastntk.series.scaled import Flat

_LINEAR = -300  # a rise of 2^_LINEAR or less acts as it would at any smaller size
_NEAREST_RADIUS = 1e-50  # log R; with a smaller one, orders past those that are integrated count
_SHALLOW, _SHALLOW_SEAM = 4, 1024  # so few layers compose that far within the bound


class ClosedCoefficients(Coefficients):
    seam = 256

    def __init__(self, network: Network, points: BasePoints) -> None:
        self._network, self._origins, self.passes = network, points.at_zero, 2 * network.depth
        self._integrands: dict[int, tuple[Complexes, int]] = {}  # by octave
        if network.depth <= _SHALLOW:
            self.seam = _SHALLOW_SEAM

    def _change(self, layer: Any, origin: BasePoint, rise: Flat) -> Flat:
        """Return D less its constant term."""
        width = layer.activation.square_width
        size, lift = origin.variance + width, max(_LINEAR - rise.exponent, 0)
        start = origin.covariance / size
        rho = rise.terms * (2.0 ** (rise.exponent + lift) / size)
        square = rho * (-2 * start) - series.square(rho)
        square[0] = (width + float(origin.deficit.value())) / size * (1 + start)
        r = series.divide(np.eye(1, len(rho))[0], series.square_root(square))
        rho[0] = start
        terms = layer.activation.slope_series(size, rho, r)
        terms[0] = 0.0
        return Flat(terms, -lift).times(layer.weight_var / (2 * math.pi)).tidy()

    def series(self, order: int) -> Scaled:
        network, length = self._network, max(order + 1, 3)
        variances = [origin.variance for origin in self._origins]
        shrink = 1 / (radius.rough_radius(network, variances) or float(self.singularity.radius))
        rise = Flat.line(length, *math.frexp(network.input_var / shrink))
        with blocks.keeping_memory(), np.errstate(under="ignore"):
            flat = compose(network, self._origins, rise, self._change)
        return (flat * Scaled.powers(shrink, length - 1))[: order + 1]

    def stage(self, first: int, stop: int) -> int:
        """Direct sums, whose bits do not depend on the length, reach all of the head."""
        return (
            stop if stop <= self.seam else self.seam if first < self.seam else self.seam + OVERLAP
        )

    def bound(self, n: int, method: str) -> float:
        by_depth = max(1, self._network.depth / limits.TABLED_DEPTH)
        return by_depth * (1e-14 * max(n, 100) if method == "series" else 1e-12)

    @cached
    def singularity(self) -> radius.Singularity:
        return radius.singularity(self._network)

    def tail(self, n: Floats) -> Scaled:
        octaves, values = np.frexp(n)[1] - 1, Scaled(np.empty((2, len(n))), np.empty((2, len(n))))
        wanted = np.unique(octaves).tolist()
        with np.errstate(under="ignore"):
            if missing := [octave for octave in wanted if octave not in self._integrands]:
                found, exponents = contour.integrands(
                    self._network, self.singularity, np.array(missing)
                )
                self._integrands.update(
                    zip(missing, zip(found, exponents.tolist(), strict=True), strict=True)
                )
            for octave in wanted:
                chosen = octaves == octave
                values[:, chosen] = contour.integrate(
                    self._network.beta, *self._integrands[octave], n[chosen], octave
                )
        return values

    def require(self, purpose: str) -> None:
        if self.log_radii()[0, 0] < _NEAREST_RADIUS:
            raise ValueError(
                f"this network is too chaotic for the {purpose}: its series converges to within "
                f"{_NEAREST_RADIUS} of 1 only; use a smaller weight_var or depth"
            )

    def log_radii(self) -> Floats:
        return np.array([law.log_radius for law in self.singularity.laws])

    def laws(self) -> tuple[Law, Law]:
        laws: list[Law] = list(self.singularity.laws)
        if (parity := vanishing_parity(self._network)) is not None:
            laws[parity] = Finite(1)
        return laws[0], laws[1]
