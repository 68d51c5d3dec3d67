"""The classes `NTK` and `NNGP`."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np

from fastntk._arguments import limits
from fastntk._arguments.draws import Draws
from fastntk._arguments.parameters import Real, Whole
from fastntk._runtime import threads
from fastntk._runtime.types import Floats
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.tile import gaps_of
from fastntk.kernels.base import Kernel
from fastntk.kernels.networks import gram, plan
from fastntk.kernels.networks.activations.piecewise import Piecewise
from fastntk.kernels.networks.coefficients import NetworkCoefficients
from fastntk.kernels.networks.network import Network
from fastntk.kernels.networks.values import Values
from fastntk.kernels.registry import frozen

_CHUNK = 1 << 15  # cosines in hand at a time


@frozen
class _Network(Kernel):
    depth: Annotated[int, Whole(0, limits.DEPTH)]

    on_sphere_only = False
    _tangent: ClassVar[bool]

    @property
    def _network(self) -> Network:
        beta = abs(getattr(self, "beta", 0.0))
        return Network(self.depth, self._tangent, Piecewise.of(0.0, 2.0, False), beta, 0.0, 1.0)

    @property
    def _on_sphere(self) -> Values:
        if "_kept_values" not in self.__dict__:
            self.__dict__["_kept_values"] = Values(self._network)
        kept: Values = self.__dict__["_kept_values"]
        return kept

    def _expand(self) -> NetworkCoefficients:
        return NetworkCoefficients(self._network)

    def _values(self, u: Floats) -> Floats:
        values = self._on_sphere
        amplitude = values.amplitudes(np.ones(1))

        def evaluate(span: slice) -> None:
            gaps = gaps_of(u[span])
            values.profile.evaluate(gaps, amplitude, amplitude.repeat(gaps.size))
            u[span] = gaps[0, : span.stop - span.start]

        threads.for_each(evaluate, threads.spans(0, len(u), _CHUNK))
        return u

    def log_trace(self) -> float:
        return plan.make(self._network, self._network.sources).top.log()

    def _diagonal(self, points: Rows) -> Floats:
        return gram.diagonal(self._network, self._on_sphere, points)

    def _entries(self, left: Rows, right: Rows, by_log: str | None) -> Entries:
        return gram.entries(self._network, self._on_sphere, left, right, by_log)

    @classmethod
    def _drawn(cls, draws: Draws) -> dict[str, Any]:
        spread = draws.spread
        depth = draws.weighted(
            (1, 0), (3, 1), (14, int(spread(2, 30))), (6, int(spread(30, 1e5))), (1, limits.DEPTH)
        )
        return {"depth": depth}

    @classmethod
    def draw(cls, draws: Draws) -> Self:
        """Draw from the whole allowed range, with most weight where people work."""
        return cls(**cls._drawn(draws))


@frozen
class NTK(_Network):
    """The neural tangent kernel N_depth of a ReLU network with `depth` hidden layers.

        N₀ = u + β²        N_k = Σ_k + N_{k−1} κ₀(Σ_{k−1}) + β²        Σ_k = κ₁(Σ_{k−1})

    Parameters
    ----------
    depth : int
        From 0 to 1e5.
    beta : float
        The scale of the biases, which are trained but start at zero. This is not the `b_std` of
        neural-tangents.

    Examples
    --------
    >>> round(fastntk.NTK(depth=2, beta=1).coefficient(100) * 100**1.5, 6)
    0.776014
    """

    beta: Annotated[float, Real(-limits.BETA, limits.BETA, tuned=(1e-5, 1e5))] = 0.0

    word, popularity, _tangent = "ntk", 7, True
    reference = "fastntk.reference.networks:tangent_kernel"

    @classmethod
    def _drawn(cls, draws: Draws) -> dict[str, Any]:
        usual, extreme = draws.spread(0.01, 100), draws.spread(1 / limits.BETA, limits.BETA)
        beta = draws.weighted((2, 0), (1, 1), (5, usual), (2, extreme))
        return super()._drawn(draws) | {"beta": beta}


@frozen
class NNGP(_Network):
    """The Gaussian process kernel Σ_depth of the same network: κ₁ iterated `depth` times.

    Parameters
    ----------
    depth : int
        From 0 to 1e5.

    Examples
    --------
    >>> round(fastntk.NNGP(depth=1)(0.0), 6)  # 1/π
    0.31831
    """

    word, popularity, _tangent = "nngp", 3, False
    reference = "fastntk.reference.networks:process_kernel"
