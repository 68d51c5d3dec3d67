"""The coefficients of erf and GELU networks, which fall like n^α·R^−n.

The head is composed in u/R, where the series is flat, so that Fourier transforms keep its digits.
`radius` finds R and the laws, and `contour` gives the tail. See "Smooth activations" in
docs/methods.md.
"""

import math
from typing import Any

import numpy as np

from fastntk import series
from fastntk._arguments import limits
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients
from fastntk.coefficients.interface import OVERLAP
from fastntk.coefficients.laws import Law
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.sphere.base_point import BasePoint
from fastntk.kernels.networks.sphere.series import compose
from fastntk.kernels.networks.sphere.smooth import contour, radius
from fastntk.kernels.networks.sphere.smooth.base_points import BasePoints
from fastntk.kernels.networks.sphere.smooth.parity import with_vanishing_parity
from fastntk.series import blocks
from fastntk.series.scaled import Flat

_LINEAR = -300  # a layer is linear in a rise of 2^_LINEAR, so that stands for any smaller one
_LEAST_LOG_RADIUS = 1e-50  # with a smaller one, orders count that lie past those that are summed
_SHALLOW = 4  # layers, up to which the series keeps the tail's bound as far as _SHALLOW_SEAM
_SHALLOW_SEAM = 1024
_SHORTEST = 3  # terms of a series, so that it is more than a line


def _change(layer: Any, origin: BasePoint, rise: Flat) -> Flat:
    """Return w·E[φ′φ′] less its constant term.

    With P = q + s², the activation gives it from the series of ρ = Σ/P and r = (1 − ρ²)^(−1/2).
    For ρ = ρ₀ + δ,

        1 − ρ² = (1 − ρ₀)(1 + ρ₀) − 2ρ₀δ − δ²        1 − ρ₀ = (s² + deficit)/P.
    """
    square_width = layer.activation.square_width
    size = origin.variance + square_width
    lift = max(_LINEAR - rise.exponent, 0)
    rho_0 = origin.covariance / size
    delta = rise.terms * (2.0 ** (rise.exponent + lift) / size)

    complement = delta * (-2 * rho_0) - series.square(delta)
    complement[0] = (square_width + float(origin.deficit.value())) / size * (1 + rho_0)
    one = np.eye(1, len(delta))[0]
    r = series.divide(one, series.square_root(complement))

    rho = delta  # whose work is done
    rho[0] = rho_0
    terms = layer.activation.slope_series(size, rho, r)  # times 2π
    terms[0] = 0.0
    return Flat(terms, -lift).times(layer.weight_var / (2 * math.pi)).tidy()


class ClosedCoefficients(Coefficients):
    seam = 256

    def __init__(self, network: Network, points: BasePoints) -> None:
        self._network = network
        self._origins = points.at_zero
        self._integrands: dict[int, contour.Integrand] = {}  # by octave
        self.passes = 2 * network.depth
        if network.depth <= _SHALLOW:
            self.seam = _SHALLOW_SEAM

    @cached
    def singularity(self) -> radius.Singularity:
        return radius.singularity(self._network)

    def series(self, order: int) -> Scaled:
        network = self._network
        length = max(order + 1, _SHORTEST)
        variances = [origin.variance for origin in self._origins]
        rough_radius = radius.rough_radius(network, variances) or float(self.singularity.radius)
        inverse_radius = 1 / rough_radius
        rise = Flat.line(length, *math.frexp(network.input_var / inverse_radius))
        with blocks.keeping_memory(), np.errstate(under="ignore"):
            flat = compose(network, self._origins, rise, _change)
        return (flat * Scaled.powers(inverse_radius, length - 1))[: order + 1]

    def stage(self, first: int, stop: int) -> int:
        """Stop at the seam, as far as which series take direct sums, with the same bits."""
        if stop <= self.seam:
            return stop
        return self.seam if first < self.seam else self.seam + OVERLAP

    def bound(self, n: int, method: str) -> float:
        by_depth = max(1, self._network.depth / limits.TABLED_DEPTH)
        if method == "series":
            return by_depth * (1e-14 * max(n, 100))
        return by_depth * 1e-12

    def tail(self, n: Floats) -> Scaled:
        octaves = np.frexp(n)[1] - 1
        wanted = np.unique(octaves).tolist()
        missing = [octave for octave in wanted if octave not in self._integrands]
        values = Scaled(np.empty((2, len(n))), np.empty((2, len(n))))
        with np.errstate(under="ignore"):
            if missing:  # one pass through the layers serves them all
                integrands = contour.integrands(self._network, self.singularity, np.array(missing))
                self._integrands.update(zip(missing, integrands, strict=True))
            for octave in wanted:
                chosen = octaves == octave
                integrand = self._integrands[octave]
                values[:, chosen] = contour.integrate(integrand, self._network.beta, n[chosen])
        return values

    def require(self, purpose: str) -> None:
        if self.singularity.laws[0].log_radius.high < _LEAST_LOG_RADIUS:
            raise ValueError(
                f"this network is too chaotic for the {purpose}: its series converges to within "
                f"{_LEAST_LOG_RADIUS} of 1 only; use a smaller weight_var or depth"
            )

    def log_radii(self) -> Floats:
        return np.array([law.log_radius for law in self.singularity.laws])

    def laws(self) -> tuple[Law, Law]:
        return with_vanishing_parity(self._network, *self.singularity.laws)
