"""The coefficients of networks of `Tabled` activations, such as tanh.

They fall like exp(−c√n), from a singularity at 1 that no contour can get around, so these kernels
have a table and no tail. What lies past the table is bounded by Markov's inequality,

    a_n + a_{n+1} + … ≤ B_m/C(n, m)        B_m = Σ_j a_j C(j, m),

where the B_m are the Taylor coefficients at u = 1, which the same composition gives.
"""

import math
from typing import Any

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Floats, Integers
from fastntk.coefficients import Coefficients, bounds, panels
from fastntk.coefficients.laws import Finite, Law, Stretched
from fastntk.kernels.networks.activations.mixture import mean_square
from fastntk.kernels.networks.layers.deficits import Local
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.sphere import jets
from fastntk.kernels.networks.sphere.base_point import BasePoint, BasePoints
from fastntk.kernels.networks.sphere.series import STAGES, compose, vanishing_parity
from fastntk.kernels.networks.sphere.smooth import hermite
from fastntk.series import composition
from fastntk.series.jets import Jets
from fastntk.series.scaled import Steep

_NEGLIGIBLE = 45.0  # a logarithm
_MOST_MOMENTS = 1536
_WIDEST = 1e9  # a larger variance has moments too large to bound anything


class TabledCoefficients(Coefficients):
    seam, last, passes = 2**14, limits.TABLED_ORDER, 10**4

    why_no_further = "networks of this activation have a table and no tail"

    def __init__(self, network: Network, points: BasePoints) -> None:
        self._network, self._points = network, points

    def _change(self, layer: Any, origin: BasePoint, rise: Steep) -> Steep:
        """Return D less its constant term, as a series in x = rise/gap composed with x."""
        gap = origin.deficit
        inner = rise.terms / Scaled(gap.mantissa, gap.exponent + origin.exponent)
        is_line, logs = not inner.mantissa[2:].any(), inner.log()
        # A power of x has no coefficient above 1, so a term of the outer series that is far below
        # what its first terms give at every order adds nothing.
        floor = -math.inf if is_line else 2 * logs[np.isfinite(logs)].min() - _NEGLIGIBLE
        cosine, relative = origin.covariance / origin.variance, gap / Scaled.of(origin.variance)
        outer = hermite.about(
            layer.activation, origin.variance, cosine, relative, len(inner), floor
        )
        change = outer if is_line else composition.compose(outer, inner)
        return Steep(change).times(layer.weight_var, origin.exponent)

    def series(self, order: int) -> Scaled:
        rise = Steep.line(max(order + 1, 4), *math.frexp(self._network.input_var))
        with np.errstate(under="ignore"):
            return compose(self._network, self._points.at_zero, rise, self._change)[: order + 1]

    def _change_at_one(self, layer: Any, origin: BasePoint, rise: Steep) -> Steep:
        inner = rise.terms / Scaled.of(origin.variance, origin.exponent)
        outer = hermite.moments(layer.activation, origin.variance, len(inner))
        change = composition.compose_scaled(outer, inner)
        return Steep(change).times(layer.weight_var, origin.exponent)

    def log_rests(self, stop: int) -> Floats:
        n, tops = bounds.ladder(stop), self._points.at_one
        if self._points.excess or max(top.variance for top in tops[:-1]) > _WIDEST:
            return np.full((2, len(n)), np.inf)
        count = min(stop // 2, _MOST_MOMENTS)
        rise = Steep.line(count, *math.frexp(self._network.input_var))
        moments = compose(self._network, tops, rise, self._change_at_one).log()
        by_moment = moments[1:, None] - hermite.log_binomials(n, count)
        return np.tile(by_moment.min(axis=0), (2, 1))

    def jets(self, t: Floats, counts: Integers) -> Jets | None:
        layers: Any = self._network.layers
        points, count = self._points.at_one, int(counts.max())

        def at(k: int, below: Floats, above: Floats) -> Local:
            activation, q = layers[k].activation, points[k].variance
            return hermite.local(
                activation, q, mean_square(activation.mixture, q), below, above, count
            )

        return None if points[-1].exponent else jets.through(self._network, at, t, count)

    def seconds(self, length: int) -> float:
        return float(0.005 * self._network.depth * (self.stage(length - 1, length) / 1024) ** 2.5)

    def stage(self, first: int, stop: int) -> int:
        return min(length for length in STAGES if length > first)

    def bound(self, n: int, method: str) -> float:
        return 1e-14 * max(n, 100)

    def log_radii(self) -> Floats:
        return panels.ZERO_LOG_RADII

    def laws(self) -> tuple[Law, Law]:
        parity = vanishing_parity(self._network)
        return Finite(1) if parity == 0 else Stretched(), Finite(1) if parity == 1 else Stretched()
