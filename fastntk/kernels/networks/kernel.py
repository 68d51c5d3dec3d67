"""The classes `NTK` and `NNGP`."""

import math
from dataclasses import KW_ONLY
from types import MappingProxyType
from typing import Annotated, Any, ClassVar

from fastntk._arguments import checks, limits
from fastntk._arguments.parameters import Choice, Flag, Real, Whole
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients
from fastntk.gram import surface
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.surface import Surface
from fastntk.kernels.base import Kernel
from fastntk.kernels.networks.activations import catalogue
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.own import Activation
from fastntk.kernels.networks.engine import Engine, engine_for
from fastntk.kernels.networks.network import Layer, Network, Run
from fastntk.kernels.registry import frozen

_SLOPES = Real(-1, math.nextafter(1, 0), words="a number from -1 up to but not including 1")
_VARIANCES = Real(limits.VARIANCE_MIN, limits.VARIANCE_MAX, tuned=(1e-5, 1e5))
_BIAS_VARIANCES = Real(limits.BIAS_VAR_MIN, limits.VARIANCE_MAX, tuned=(1e-5, 1e5), or_zero=True)
_CONVERSION = (
    "a network of neural-tangents whose every Dense has W_std and b_std, on inputs of width d, is "
    "weight_var=W_std**2, bias_var=b_std**2, input_var=W_std**2/d"
)
_HARMLESS = math.log(1e8)  # a magnification that leaves a rounding far below 1e-6


class _Activations(Choice):
    """A name, or an `Activation`."""

    def check(self, name: str, value: object) -> Any:
        if callable(value):
            raise TypeError(
                f"{name} must be a name or an Activation; wrap a function f(x, m) of mpmath "
                "numbers as fastntk.Activation(f, kinks=[...])"
            )
        return value if isinstance(value, Activation) else super().check(name, value)


def _row(activation: str | Activation) -> Nonlinearity:
    return catalogue.ROWS[activation] if isinstance(activation, str) else activation._general


@frozen
class _Network(Kernel):
    depth: Annotated[int, Whole(0, limits.DEPTH)]
    _: KW_ONLY
    activation: Annotated[str | Activation, _Activations(catalogue.ROWS)] = "relu"
    slope: Annotated[float | None, _SLOPES] = None
    weight_var: Annotated[float | None, _VARIANCES] = None
    bias_var: Annotated[float, _BIAS_VARIANCES] = 0.0
    input_var: Annotated[float, _VARIANCES] = 1.0
    residual: Annotated[bool, Flag()] = False

    _overflow_remedy = "a smaller weight_var"
    _foreign_names = MappingProxyType({"wstd": _CONVERSION, "bstd": _CONVERSION})
    _tangent: ClassVar[bool]

    def __post_init__(self) -> None:
        super().__post_init__()
        activation = self._activation
        if self.depth > activation.deepest:
            past = f"; that is the limit for {self.activation}"
            checks.whole("depth", self.depth, 0, activation.deepest, past=past)
        if self._tangent and self.depth and (place := activation.jump()) is not None:
            raise ValueError(
                f"activation {self.activation} jumps at x = {place:g}, so its derivative has no "
                "mean square and the network has no NTK; its NNGP exists"
            )
        self.__dict__["slope"] = activation.slope
        if self.weight_var is None:
            self.__dict__["weight_var"] = activation.variance_preserving_weight
            if (deepest := self._deepest_with_default()) < self.depth:
                raise ValueError(
                    f"depth must be at most {deepest} with the default weight_var, as a variance "
                    f"of 1 is unstable for {self.activation}, and more layers magnify the "
                    "default's own rounding past 1e-6 of K(1); give a weight_var yourself"
                )

    @cached
    def _activation(self) -> Nonlinearity:
        row = _row(self.activation)
        return row if self.slope is None else row.with_slope(self.slope)

    @property
    def _network(self) -> Network:
        layer = Layer(self._activation, self.weight_var or 0.0, self.bias_var, float(self.residual))
        runs = (Run(layer, self.depth),) if self.depth else ()
        beta = abs(getattr(self, "beta", 0.0))
        return Network(self.input_var, self.bias_var, runs, self._tangent, beta)

    def _deepest_with_default(self) -> int:
        if self.depth * math.log(self._activation.instability) < _HARMLESS:
            return self.depth
        from fastntk.kernels.networks.smooth.variances import deepest_with_default

        return deepest_with_default(self._network)

    def _model_arguments(self) -> dict[str, Any]:
        if isinstance(self.activation, Activation):
            self.activation._general.check_unchanged()
            self._trace()  # which examines the function, as the reference does not
        return self.parameters()

    def _defaults(self) -> dict[str, Any]:
        defaults = super()._defaults() | {"slope": _row(self.activation).slope}
        is_default = self.weight_var == self._activation.variance_preserving_weight
        if is_default and self._deepest_with_default() == self.depth:
            defaults["weight_var"] = self.weight_var
        return defaults

    @cached
    def _engine(self) -> Engine:
        return engine_for(self._network)

    def _expand(self) -> Coefficients:
        return self._engine.coefficients()

    @cached
    def _top(self) -> Scaled:
        return self._engine.trace()

    def _trace(self) -> Scaled:
        return self._top

    @cached
    def _plain(self) -> Surface:
        return self._engine.surface()

    def _values(self, u: Floats) -> Floats:
        self._refuse_overflow()
        return self._plain.values(u) if len(u) else u

    def _diagonal(self, points: Rows) -> Floats:
        return self._plain.diagonal(points)

    def _entries(self, left: Rows, right: Rows, by_log: str | None) -> Entries:
        return self._plain.entries(left, right, by_log)

    def _over_trace(self) -> Surface:
        if not (unit := self._engine.unit_near(self._top)):
            return super()._over_trace()
        top = Scaled(self._top.mantissa, self._top.exponent - 2 * unit)
        return surface.weighted([self._engine.surface(unit)], [1 / float(top.value())])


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
    activation : str or Activation
        "relu", "leaky_relu" or "abs"; with up to 1,000 layers "erf" or "gelu"; and with up to 100
        "tanh", "sigmoid", "silu", "softplus", "elu", "selu", "relu2", "step" (which has no NTK),
        "hard_tanh", "relu6", "sin", "mish", "gelu_tanh" or an `Activation` of your own.
    slope : float, optional
        That of "leaky_relu" left of 0, in [−1, 1); by default 0.01.
    weight_var : float, optional
        The weights' variance times the width, from 1e-12 to 1e12. The default, 1/E[φ(z)²] for
        standard normal z, maps a variance of 1 to 1. Where that point is unstable, as for GELU,
        the default is refused at a depth that would magnify its rounding past 1e-6.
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

    word, _tangent = "ntk", True
    reference = "fastntk.reference.networks:tangent_kernel"

    def nngp(self) -> "NNGP":
        """Return the covariance of the same network before training, in which β plays no part.

        Examples
        --------
        >>> fastntk.NTK(3, beta=1, bias_var=0.1).nngp()
        NNGP(depth=3, bias_var=0.1)
        """
        return NNGP(**{name: x for name, x in self.parameters().items() if name != "beta"})


@frozen
class NNGP(_Network):
    """The Gaussian process kernel Σ_depth of the same network.

    It takes the parameters of `NTK` but `beta`. By default it is κ₁ iterated `depth` times.

    Examples
    --------
    >>> round(fastntk.NNGP(depth=1)(0.0), 6)  # 1/π
    0.31831
    """

    word, _tangent = "nngp", False
    reference = "fastntk.reference.networks:process_kernel"
