"""The coefficients of the networks' kernels."""

import math

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Floats
from fastntk.kernels.networks import branches
from fastntk.kernels.networks.composition import compose
from fastntk.tail import FAR, POWER, SEAM, VANISHING, Coefficients, Decay, cuts

_HALVINGS = 38  # the integrand falls like t^(3/2) once t is below both 1/n and 1/depth²


class NetworkCoefficients(Coefficients):
    """Those of N_depth if `tangent`, and else those of Σ_depth."""

    def __init__(self, depth: int, beta: float, tangent: bool) -> None:
        self.depth, self.beta, self.tangent = depth, beta, tangent
        self._jumps: Floats | None = None

    def _combine(self, a: Scaled, b: Scaled) -> Scaled:
        """Return A + β²B, where β² may underflow."""
        mantissa, exponent = math.frexp(self.beta)
        return a + Scaled(b.mantissa * mantissa**2, b.exponent + 2 * exponent)

    def series(self, order: int) -> Floats:
        return compose(self.depth, self.beta**2, self.tangent, order)

    def head(self) -> Scaled:
        if self.depth > 1 or not self.tangent:
            return Scaled.of(self.series(SEAM - 1))
        a = compose(self.depth, 0.0, True, SEAM - 1)  # some orders have no term but β²B
        return self._combine(Scaled.of(a), Scaled.of(compose(self.depth, 1.0, True, SEAM - 1) - a))

    def tail(self, n: Floats) -> Scaled:
        if self.depth == 0:
            return Scaled.of(np.zeros((2, len(n))))
        count = cuts.node_count(_HALVINGS + math.log2(max(1, self.depth**2 / SEAM)))
        if self._jumps is None:  # kept, as a pass through 1e5 layers takes a second
            size = cuts.NODES_PER_OCTAVE * int(math.log2(FAR)) + count
            self._jumps = np.full((4 if self.tangent else 2, size), np.nan)
        octaves = cuts.octave(n)
        starts = cuts.first_node(octaves)
        first = starts.min()
        missing = first + np.flatnonzero(np.isnan(self._jumps[0, first : starts.max() + count]))
        if len(missing):
            self._jumps[:, missing] = branches.jumps(self.depth, self.tangent, cuts.nodes(missing))
        parts = Scaled.of(cuts.integrate(n, self._jumps, starts, count), -octaves)
        return self._combine(parts[:2], parts[2:]) if self.tangent else parts

    def decay(self) -> tuple[Decay, Decay]:
        power, none = Decay(POWER, -0.5 if self.tangent else -1.5), Decay(VANISHING, 0.0)
        has_odd = self.depth > 1 or (self.depth == 1 and self.beta != 0)
        return power if self.depth else none, power if has_odd else none

    def constants(self) -> Scaled:
        if self.depth == 0:
            return Scaled.of(np.zeros(2))
        right = self.depth * (self.depth + 1) / 2 if self.tangent else self.depth
        left = branches.left_weight(self.depth)
        a = np.array([right + left, right - left]) / (math.sqrt(2) * math.pi**1.5)
        # For B the left branch point has the other sign, which swaps the parities. Σ has β = 0.
        return self._combine(Scaled.of(a), Scaled.of(a[::-1]))

    def settled(self) -> float:
        return 2 * math.log(self.depth + 1) + 70  # the corrections are of size depth/√n
