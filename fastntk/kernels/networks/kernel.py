"""The classes `NTK` and `NNGP`."""

import math
from dataclasses import KW_ONLY
from types import MappingProxyType
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from fastntk._arguments import checks, limits
from fastntk._arguments.draws import Draws
from fastntk._arguments.parameters import Choice, Flag, Real, Whole
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.surface import Surface
from fastntk.kernels.base import Kernel
from fastntk.kernels.family import LOG_SAFE
from fastntk.kernels.networks.activations import catalogue, smooth
from fastntk.kernels.networks.activations.piecewise import Piecewise
from fastntk.kernels.networks.network import Network
from fastntk.kernels.networks.piecewise.engine import PiecewiseEngine
from fastntk.kernels.registry import frozen

if TYPE_CHECKING:
    from fastntk.kernels.networks.smooth.engine import SmoothEngine
    from fastntk.kernels.networks.smooth.network import Network as SmoothNetwork

_SLOPES = Real(-1, math.nextafter(1, 0), words="a number from -1 up to but not including 1")
_VARIANCES = Real(limits.VARIANCE_MIN, limits.VARIANCE_MAX, tuned=(1e-5, 1e5))
_BIAS_VARIANCES = Real(limits.BIAS_VAR_MIN, limits.VARIANCE_MAX, tuned=(1e-5, 1e5), or_zero=True)
_CONVERSION = (
    "a network of neural-tangents whose every Dense has W_std and b_std, on inputs of width d, is "
    "weight_var=W_std**2, bias_var=b_std**2, input_var=W_std**2/d"
)
_DRAWN = [  # activations with their weights; the reference takes longest for the mixtures
    (6 if name in catalogue.SLOPES else 3 if smooth.ROWS[name].is_closed else 1, name)
    for name in catalogue.NAMES
]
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
        if row := smooth.ROWS.get(self.activation):
            past = f"; that is the limit for {self.activation}"
            checks.whole("depth", self.depth, 0, limits.SMOOTH_DEPTH[row.is_closed], past=past)
        if self.weight_var is None:
            self.__dict__["weight_var"] = catalogue.critical_variance(self.activation, self.slope)
            if (deepest := self._deepest_with_default()) < self.depth:
                raise ValueError(
                    f"depth must be at most {deepest} with the default weight_var, as a variance "
                    f"of 1 is unstable for {self.activation}, and more layers magnify the "
                    "default's own rounding past 1e-6 of K(1); give a weight_var yourself"
                )

    def _deepest_with_default(self) -> int:
        if self.activation not in smooth.ROWS:
            return self.depth
        from fastntk.kernels.networks.smooth.network import deepest_with_default

        return deepest_with_default(self._smooth_network())

    def _smooth_network(self) -> "SmoothNetwork":
        from fastntk.kernels.networks.smooth.network import Network

        beta, weight_var = abs(getattr(self, "beta", 0.0)), self.weight_var or 0.0
        variances = weight_var, self.bias_var, self.input_var
        return Network(
            self.depth, self._tangent, self.activation, beta, *variances, float(self.residual)
        )

    def _defaults(self) -> dict[str, Any]:
        slope = catalogue.SLOPES[self.activation] if self.slope is not None else None
        weight_var = catalogue.critical_variance(self.activation, self.slope)
        is_default = self.weight_var == weight_var and self._deepest_with_default() == self.depth
        return super()._defaults() | {"slope": slope, "weight_var": weight_var * is_default}

    @cached
    def _engine(self) -> "PiecewiseEngine | SmoothEngine":
        beta, weight_var = abs(getattr(self, "beta", 0.0)), self.weight_var or 0.0
        if self.activation in catalogue.SLOPES or self.depth == 0:
            block = Piecewise.of(
                catalogue.slope_of(self.activation, self.slope), weight_var, self.residual
            )
            return PiecewiseEngine(
                Network(self.depth, self._tangent, block, beta, self.bias_var, self.input_var)
            )
        from fastntk.kernels.networks.smooth.engine import SmoothEngine

        return SmoothEngine(self._smooth_network())

    def _expand(self) -> Coefficients:
        return self._engine.coefficients()

    def _values(self, u: Floats) -> Floats:
        self._refuse_overflow()
        return self._engine.values(u) if len(u) else u

    @cached
    def _trace(self) -> Scaled:
        return self._engine.trace()

    def trace(self) -> Scaled:
        return self._trace

    def _level(self) -> Surface:
        engine = self._engine
        if isinstance(engine, PiecewiseEngine) or self.log_trace() > LOG_SAFE:
            return engine.level()
        return super()._level()

    def require(self, purpose: str) -> None:
        self._engine.require(self.expansion.source, purpose)

    def longest_row(self) -> float:
        if self.activation in catalogue.SLOPES:
            return math.inf
        return math.sqrt((1e8 if smooth.ROWS[self.activation].is_closed else 2) / self.input_var)

    def _diagonal(self, points: Rows) -> Floats:
        return self._engine.diagonal(points)

    def _entries(self, left: Rows, right: Rows, by_log: str | None) -> Entries:
        return self._engine.entries(left, right, by_log)

    @classmethod
    def _drawn(cls, draws: Draws) -> dict[str, Any]:
        spread = draws.spread
        depth = draws.weighted(
            (1, 0), (3, 1), (14, int(spread(2, 30))), (3, int(spread(30, 1e5))), (0.3, limits.DEPTH)
        )
        if draws.random() < 0.4:
            return {"depth": depth}
        name, residual = draws.weighted(*_DRAWN), draws.random() < 0.4
        if row := smooth.ROWS.get(name):
            return {
                "depth": min(depth, int(spread(1, 16 if row.is_closed else 3))),
                "activation": name,
                "weight_var": draws.choice([None, spread(0.2, 5 if row.is_closed else 2)]),
                "bias_var": draws.choice(
                    [0, spread(1e-3, 1), spread(1e-30 if row.is_closed else 1e-6, 1e-3)]
                ),
                "input_var": draws.choice([1, spread(0.03, 30 if row.is_closed else 2)]),
                "residual": residual,
            }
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
    activation : {"relu", "leaky_relu", "abs", "erf", "gelu", "tanh", "sigmoid", "silu", "softplus"}
        erf and GELU take up to 1,000 layers, and the last four up to 100.
    slope : float, optional
        That of "leaky_relu" left of 0, in [−1, 1); by default 0.01.
    weight_var : float, optional
        The weights' variance times the width, from 1e-12 to 1e12. The default, 1/E[φ(z)²] for
        standard normal z, maps a variance of 1 to 1. For GELU and SiLU that point is unstable,
        so the default is refused at a depth that would magnify its rounding past 1e-6.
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
        drawn = super()._drawn(draws)
        most = 1e6 if drawn.get("activation") in smooth.ROWS else limits.BETA
        usual, extreme = draws.spread(0.01, 100), draws.spread(1 / most, most)
        return drawn | {"beta": draws.weighted((2, 0), (1, 1), (5, usual), (2, extreme))}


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
