"""The classes `NTK` and `NNGP`."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Any, ClassVar

import numpy as np

from fastntk._arguments import checks, limits
from fastntk._arguments.parameters import Choice, Each, Flag, Real, Whole, text
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients
from fastntk.gram import surface
from fastntk.gram.direction import Direction
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.space import Space
from fastntk.gram.surface import Surface
from fastntk.kernels.base import Kernel
from fastntk.kernels.networks import foreign, space, stack
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.own import Activation
from fastntk.kernels.networks.engines.choice import Engine, engine_for, engine_for_rows
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.stack import Named
from fastntk.kernels.registry import frozen

_VARIANCES = Real(limits.VARIANCE_MIN, limits.VARIANCE_MAX, tuned=(1e-5, 1e5))
_BIAS_VARIANCES = Real(limits.BIAS_VAR_MIN, limits.VARIANCE_MAX, tuned=(1e-5, 1e5), or_zero=True)
_EPSILONS = Real(limits.BIAS_VAR_MIN, limits.VARIANCE_MAX, or_zero=True)
_NORM_EPS = 1e-5
_HARMLESS = math.log(1e8)  # a magnification that leaves a rounding far below 1e-6
_STEP = 2.0**-18  # in a parameter's logarithm, for its derivative

Numbers = float | tuple[float, ...]


@frozen
class _Network(Kernel):
    depth: Annotated[int, Whole(0, limits.DEPTH)]
    _: KW_ONLY
    activation: Annotated[Named | tuple[Named, ...], Each(stack.ACTIVATIONS)] = "relu"
    slope: Annotated[Numbers | None, Each(stack.SLOPES)] = None
    weight_var: Annotated[Numbers | None, Each(_VARIANCES)] = None
    bias_var: Annotated[Numbers, Each(_BIAS_VARIANCES)] = 0.0
    input_var: Annotated[float, _VARIANCES] = 1.0
    residual: Annotated[bool, Flag()] = False
    layer_norm: Annotated[bool, Flag()] = False
    norm_eps: Annotated[float, _EPSILONS] = _NORM_EPS
    parameterization: Annotated[str, Choice(("ntk", "standard"))] = "ntk"
    width: Annotated[int | tuple[int, ...] | None, Each(Whole(1, limits.WIDTH))] = None

    _overflow_remedy = "a smaller weight_var"
    _foreign_names = foreign.ADVICE
    _tangent: ClassVar[bool]
    _activations: ClassVar[tuple[Nonlinearity, ...]]  # of each kernel: for each layer, or for all

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.__dict__
        for name in stack.LISTED:
            if type(given[name]) is tuple:
                given[name] = stack.checked_list(name, given[name], self.depth)
        given["_activations"] = stack.activations(self.activation, self.slope)
        given["slope"] = stack.slopes(self._activations, self.slope)
        self._check_combination()
        if self.weight_var is None:
            given["weight_var"] = self._default_weight
            if (deepest := self._deepest_with_default()) < self.depth:
                raise ValueError(
                    f"depth must be at most {deepest} with the default weight_var, as a variance "
                    f"of 1 is unstable for {text(self.activation)}, and more layers magnify the "
                    "default's own rounding past 1e-6 of K(1); give a weight_var yourself"
                )

    def _check_combination(self) -> None:
        deepest, cause = stack.deepest(self._activations), self.activation
        if self.layer_norm and deepest > limits.NORMALISED_DEPTH:
            deepest, cause = limits.NORMALISED_DEPTH, "layer_norm"
        if self.depth > deepest:
            past = f"; that is the limit for {text(cause)}"
            checks.whole("depth", self.depth, 0, deepest, past=past)
        if self.layer_norm and self.residual:
            raise ValueError("layer_norm is not supported together with residual")
        if self.norm_eps != _NORM_EPS and not self.layer_norm:
            raise ValueError("norm_eps needs layer_norm=True")
        if self.parameterization == "ntk" and self.width is not None:
            raise ValueError("width needs parameterization='standard', as no other depends on it")
        if self.parameterization == "standard" and self.width is None and self.depth:
            raise ValueError(
                "parameterization='standard' needs width, as one number or one for each layer"
            )
        for activation in self._activations if self._tangent and self.depth else ():
            if (place := activation.jump()) is not None:
                raise ValueError(
                    f"activation {text(self.activation)} jumps at x = {place:g}, so its "
                    "derivative has no mean square and the network has no NTK; its NNGP exists"
                )

    @property
    def _default_weight(self) -> Numbers:
        weight: Numbers = stack.joined([x.variance_preserving_weight for x in self._activations])
        return weight

    @cached
    def _network(self) -> Network:
        return stack.network(self._activations, self._tangent, self.__dict__)

    def _deepest_with_default(self) -> int:
        instability = max([x.instability for x in self._activations])
        if self.layer_norm or self.depth * math.log(max(instability, 1)) < _HARMLESS:
            return self.depth
        from fastntk.kernels.networks.layers.variances import deepest_with_default

        return deepest_with_default(self._network)

    def _model_arguments(self) -> dict[str, Any]:
        if own := [x for x in stack.listed(self.activation) if isinstance(x, Activation)]:
            self._trace()  # which examines the functions, as the reference does not
        for activation in own:
            activation._general.function.check_unchanged()
        arguments = self.parameters()
        if arguments["weight_var"] == self._default_weight:
            arguments["weight_var"] = stack.exact_default_weight(self._activations, self.slope)
        return arguments

    def _defaults(self) -> dict[str, Any]:
        defaults = super()._defaults()
        defaults["slope"] = stack.slopes(stack.activations(self.activation, None))
        if self.weight_var == self._default_weight and self._deepest_with_default() == self.depth:
            defaults["weight_var"] = self.weight_var
        return defaults

    @cached
    def _engine(self) -> Engine:
        return engine_for(self._network)

    @cached
    def _row_engine(self) -> Engine:
        return engine_for_rows(self._network, self._engine)

    def _expand(self) -> Coefficients:
        return self._engine.coefficients()

    @cached
    def _top(self) -> Scaled:
        return self._engine.trace()

    def _trace(self) -> Scaled:
        return self._top

    @cached
    def _plain(self) -> Surface:
        return self._row_engine.surface()

    def _values(self, u: Floats) -> Floats:
        self._refuse_overflow()
        return self._plain.values(u) if len(u) else u

    def _diagonal(self, points: Rows) -> Floats:
        return self._plain.diagonal(points)

    def _entries(self, left: Rows, right: Rows, direction: Direction | None) -> Entries:
        if direction:
            is_plain = direction.entry is None and self.parameterization == "ntk"
            if not (is_plain and all(map(self._row_engine.has_derivatives, (left, right)))):
                return self._by_differences(direction).entries(left, right, None)
        return self._plain.entries(left, right, direction)

    def _space(self) -> Space:
        return self._functions

    @cached
    def _functions(self) -> Space:
        return space.of(self._network, self._relative_diagonal)

    def _by_differences(self, direction: Direction) -> Surface:
        """Return the derivative as a central difference."""
        name = direction.parameter
        entry = direction.entry

        def moved(steps: int) -> Surface:
            values = np.array(getattr(self, name))
            if entry is not None:
                values = values * np.ones(stack.length(name, self.depth))
            values[... if entry is None else entry] *= math.exp(steps * _STEP)
            value = tuple(values.tolist()) if values.ndim else float(values)
            network = stack.network(self._activations, self._tangent, self.__dict__ | {name: value})
            return engine_for_rows(network, engine_for(network)).surface()

        return surface.weighted([moved(1), moved(-1)], [0.5 / _STEP, -0.5 / _STEP])

    def _over_trace(self) -> Surface:
        if not (unit := self._row_engine.unit_near(self._top)):
            return super()._over_trace()
        top = Scaled(self._top.mantissa, self._top.exponent - 2 * unit)
        return surface.weighted([self._row_engine.surface(unit)], [1 / float(top.value())])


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
    activation : str or Activation, or a list of `depth`
        "relu", "leaky_relu" or "abs"; with up to 1,000 layers "erf" or "gelu"; and with up to 100
        "tanh", "sigmoid", "silu", "softplus", "elu", "selu", "relu2", "step" (which has no NTK),
        "hard_tanh", "relu6", "sin", "mish", "gelu_tanh" or an `Activation` of your own.
    slope : float, or a list of `depth`, optional
        That of "leaky_relu" left of 0, in [−1, 1); by default 0.01. Other layers ignore theirs.
    weight_var : float, or a list of `depth`, optional
        The variance of the weights after each activation, times the width, from 1e-12 to 1e12. The
        default, 1/E[φ(z)²] for standard normal z, maps a variance of 1 to 1. Where that point is
        unstable, as for GELU, it is refused at a depth that would magnify its rounding past 1e-6.
    bias_var : float, or a list of `depth` + 1
        The variance of random biases, the input layer's first: 0, or from 1e-30 to 1e12.
    input_var : float
        The variance of the first layer's weights, from 1e-12 to 1e12.
    residual : bool
        Add each block to its input.
    layer_norm : bool
        Before each activation, divide by the root of `norm_eps` plus the layer's variance. There is
        no trained gain. It takes at most 1,000 layers, and no skip connections.
    norm_eps : float
    parameterization : {"ntk", "standard"}
        With "standard", as in PyTorch, the variances are only those of the initial weights. Then
        the B in N_k becomes width·E[φφ], plus 1 if the layer has a random bias, and N₀ likewise.
    width : int, or a list of `depth`
        That of the hidden layers, for "standard" only.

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
