"""The classes `NTK` and `NNGP`."""

import math
from dataclasses import KW_ONLY
from types import MappingProxyType
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from fastntk._arguments import limits
from fastntk._arguments.draws import Draws
from fastntk._arguments.parameters import Choice, Flag, Real, Whole
from fastntk._runtime import threads
from fastntk._runtime.types import Floats
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.tile import gaps_of
from fastntk.kernels.base import Kernel
from fastntk.kernels.networks import matrices, plan
from fastntk.kernels.networks.activations import catalogue
from fastntk.kernels.networks.coefficients import NetworkCoefficients
from fastntk.kernels.networks.network import Network
from fastntk.kernels.networks.values import Values
from fastntk.kernels.registry import frozen

_CHUNK = 1 << 15  # cosines in hand at a time
_SLOPES = Real(-1, math.nextafter(1, 0), words="a number from -1 up to but not including 1")
_VARIANCES = Real(limits.VARIANCE_MIN, limits.VARIANCE_MAX, tuned=(1e-5, 1e5))
_BIAS_VARIANCES = Real(limits.BIAS_VAR_MIN, limits.VARIANCE_MAX, tuned=(1e-5, 1e5), or_zero=True)
_CONVERSION = (
    "a network of neural-tangents whose every Dense has W_std and b_std, on inputs of width d, is "
    "weight_var=W_std**2, bias_var=b_std**2, input_var=W_std**2/d"
)
_AFFORDABLE_DIGITS = 400  # of the growth over all layers, which the reference has to carry


@frozen
class _Network(Kernel):
    depth: Annotated[int, Whole(0, limits.DEPTH)]
    _: KW_ONLY
    activation: Annotated[str, Choice(catalogue.NAMES)] = "relu"
    slope: Annotated[float | None, _SLOPES] = None
    weight_var: Annotated[float | None, _VARIANCES] = None
    bias_var: Annotated[float, _BIAS_VARIANCES] = 0.0
    input_var: Annotated[float, _VARIANCES] = 1.0
    residual: Annotated[bool, Flag()] = False

    on_sphere_only, overflow_remedy = False, "a smaller weight_var"
    foreign_names = MappingProxyType({"wstd": _CONVERSION, "bstd": _CONVERSION})
    _tangent: ClassVar[bool]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.activation == catalogue.ADJUSTABLE and self.slope is None:
            self.__dict__["slope"] = catalogue.SLOPES[self.activation]
        elif self.activation != catalogue.ADJUSTABLE and self.slope is not None:
            raise ValueError(
                f"slope needs activation={catalogue.ADJUSTABLE!r}, not {self.activation!r}"
            )
        if self.weight_var is None:
            self.__dict__["weight_var"] = catalogue.critical_variance(self.activation, self.slope)

    def _defaults(self) -> dict[str, Any]:
        slope = catalogue.SLOPES[self.activation] if self.slope is not None else None
        weight_var = catalogue.critical_variance(self.activation, self.slope)
        return super()._defaults() | {"slope": slope, "weight_var": weight_var}

    @property
    def _network(self) -> Network:
        block = catalogue.block(self.activation, self.slope, self.weight_var or 0.0, self.residual)
        beta = abs(getattr(self, "beta", 0.0))
        return Network(self.depth, self._tangent, block, beta, self.bias_var, self.input_var)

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
        if values.diagonal(np.ones(1))[0] == math.inf:
            raise ValueError(
                f"the values of {self} overflow float64; its coefficients and spectrum are there "
                f"with log=True, or use {self.overflow_remedy}"
            )

        def evaluate(span: slice) -> None:
            gaps = gaps_of(u[span])
            values.profile.evaluate(gaps, amplitude, amplitude.repeat(gaps.size))
            u[span] = gaps[0, : span.stop - span.start]

        threads.for_each(evaluate, threads.spans(0, len(u), _CHUNK))
        return u

    def log_trace(self) -> float:
        return plan.make(self._network, self._network.sources).top.log()

    def _diagonal(self, points: Rows) -> Floats:
        return matrices.diagonal(self._network, self._on_sphere, points)

    def _entries(self, left: Rows, right: Rows, by_log: str | None) -> Entries:
        return matrices.entries(self._network, self._on_sphere, left, right, by_log)

    @classmethod
    def _drawn(cls, draws: Draws) -> dict[str, Any]:
        spread = draws.spread
        depth = draws.weighted(
            (1, 0), (3, 1), (14, int(spread(2, 30))), (6, int(spread(30, 1e5))), (1, limits.DEPTH)
        )
        if draws.random() < 0.4:
            return {"depth": depth}
        name, residual = draws.choice(["relu", *catalogue.NAMES]), draws.random() < 0.4
        near_an_end = draws.choice([-1, 1]) * (1 - spread(1e-16, 0.3) ** draws.choice([1, 0.1]))
        slope = draws.choice([None, draws.uniform(-1, 1), min(near_an_end, _SLOPES.high)])
        anywhere = limits.VARIANCE_MIN, limits.VARIANCE_MAX
        weight_var = draws.weighted((1, None), (4, spread(0.02, 8)), (1, spread(*anywhere)))
        # The reference walks through every layer.
        most = _AFFORDABLE_DIGITS / max(abs(math.log10(weight_var or 1)), 1)
        return {
            "depth": min(depth, int(spread(2, min(most, 100)))),
            "activation": name,
            "slope": slope if name == catalogue.ADJUSTABLE else None,
            "weight_var": weight_var,
            "bias_var": draws.weighted((2, 0), (3, spread(1e-4, 10)), (2, spread(1e-30, 1e12))),
            "input_var": draws.weighted((2, 1), (2, spread(1e-3, 10)), (1, spread(*anywhere))),
            "residual": residual,
        }

    @classmethod
    def draw(cls, draws: Draws) -> Self:
        """Draw from the whole allowed range, with most weight where people work."""
        return cls(**cls._drawn(draws))


@frozen
class NTK(_Network):
    """The neural tangent kernel N_depth of a network with `depth` hidden layers.

    With w = `weight_var`, b = `bias_var`, and (f, g) Gaussian with the covariance Σ_{k−1},

        Σ₀ = input_var·x·y + b               N₀ = Σ₀ + β²
        B = w E[φ(f) φ(g)] + b               D = w E[φ′(f) φ′(g)]
        plain:      Σ_k = B                  N_k = B + D N_{k−1} + β²
        residual:   Σ_k = Σ_{k−1} + B        N_k = B + (1 + D) N_{k−1} + β²

    The defaults give the ReLU network of Chen and Xu.

    Parameters
    ----------
    depth : int
        From 0 to 1e5.
    beta : float
        The scale of biases that are trained but start at zero.
    activation : {"relu", "leaky_relu", "abs"}
    slope : float, optional
        That of "leaky_relu" left of 0, in [−1, 1); by default 0.01.
    weight_var : float, optional
        The weights' variance times the width, from 1e-12 to 1e12. The default, 1/E[φ(z)²] for
        standard normal z, keeps the variance level from layer to layer.
    bias_var : float
        The variance of random biases: 0, or from 1e-30 to 1e12.
    input_var : float
        The variance of the first layer's weights, from 1e-12 to 1e12.
    residual : bool
        Add each block to its input.

    Examples
    --------
    >>> round(fastntk.NTK(depth=2, beta=1).coefficient(100) * 100**1.5, 6)
    0.776014
    >>> fastntk.NTK(3, activation="abs", weight_var=2, bias_var=0.25, residual=True)(1.0)
    108.0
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
    """The Gaussian process kernel Σ_depth of the same network.

    It takes the parameters of `NTK` but `beta`. By default it is κ₁ iterated `depth` times.

    Examples
    --------
    >>> round(fastntk.NNGP(depth=1)(0.0), 6)  # 1/π
    0.31831
    """

    word, popularity, _tangent = "nngp", 3, False
    reference = "fastntk.reference.networks:process_kernel"
