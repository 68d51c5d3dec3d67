"""All that a kernel asks of a piecewise linear network."""

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients
from fastntk.gram import surface
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.tile import gaps_of
from fastntk.kernels.networks.network import Network
from fastntk.kernels.networks.piecewise import gram, scales
from fastntk.kernels.networks.piecewise.coefficients import NetworkCoefficients
from fastntk.kernels.networks.piecewise.values import Values

_CHUNK = 1 << 15  # cosines in hand at a time


class PiecewiseEngine:
    def __init__(self, network: Network) -> None:
        self._network = network

    @cached
    def _on_sphere(self) -> Values:
        return Values(self._network)

    def coefficients(self) -> Coefficients:
        return NetworkCoefficients(self._network)

    def trace(self) -> Scaled:
        return Scaled.of(*scales.make(self._network, self._network.sources).top)

    def level(self) -> surface.Surface:
        """Return K/K(1), however large or small K(1) is."""
        trace = self.trace()
        half = float(trace.exponent // 2)
        near = PiecewiseEngine(self._network._replace(half=half))
        top = float(Scaled(trace.mantissa, trace.exponent - 2 * half).value())
        return surface.weighted(
            [surface.Surface(near.values, near.diagonal, near.entries)], [1 / top]
        )

    def require(self, source: Coefficients, purpose: str) -> None:
        """Every such network has eigenvalues and comparisons, as far as its orders reach."""

    def values(self, u: Floats) -> Floats:
        values = self._on_sphere
        amplitude = values.amplitudes(np.ones(1))

        def evaluate(span: slice) -> None:
            gaps = gaps_of(u[span])
            values.profile.evaluate(gaps, amplitude, amplitude.repeat(gaps.size))
            u[span] = gaps[0, : span.stop - span.start]

        threads.for_each(evaluate, threads.spans(0, len(u), _CHUNK))
        return u

    def diagonal(self, points: Rows) -> Floats:
        return gram.diagonal(self._network, self._on_sphere, points)

    def entries(self, left: Rows, right: Rows, by_log: str | None) -> Entries:
        return gram.entries(self._network, self._on_sphere, left, right, by_log)
