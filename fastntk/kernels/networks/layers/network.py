"""A network, as the engines take it: an input layer and a sequence of layers.

At infinite width a layer's pre-activations at two inputs x and y are Gaussian, with the covariance
Σ_k, and N_k is the neural tangent kernel up to that layer (Jacot, Gabriel and Hongler, 2018). With
a layer's variances w and b, and (f, g) Gaussian with the covariance Σ_{k−1},

    Σ₀ = input_var·x·y + b₀              N₀ = t₀·x·y + τ₀
    Σ_k = skip·Σ_{k−1} + w E[φφ] + b     N_k = t E[φφ] + τ + (skip + w E[φ′φ′]) N_{k−1}

The *moments* E[φφ] and E[φ′φ′] are short for E[φ(f) φ(g)] and E[φ′(f) φ′(g)]. What training the
layer's own parameters adds is t = gain·w and τ = bias_gain·b + beta_gain·β². Here β scales biases
that are trained but start at zero, so it enters N alone. The three *gains* are 1 by default. The
standard parameterization changes the first two, and `normalisation.folded` the third. In a frozen
layer all three are 0. In names, `covariance` is Σ and `tangent` is N.
"""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from fastntk._runtime.jit import inline
from fastntk.kernels.networks.activations.base import Nonlinearity


class Layer(NamedTuple):
    """An activation, and the dense layer after it."""

    activation: Nonlinearity
    weight_var: float
    bias_var: float = 0.0
    skip: float = 0.0  # 1 with a skip connection, or any multiple after `normalisation.folded`
    gain: float = 1.0
    bias_gain: float = 1.0
    beta_gain: float = 1.0


class Run(NamedTuple):
    """Equal layers in a row, of which there may be too many to list."""

    layer: Layer
    length: int


class Input(NamedTuple):
    """The first dense layer. It has the numbers of a `Layer`, so that `advance` takes it too."""

    weight_var: float
    bias_var: float = 0.0
    skip: float = 0.0
    gain: float = 1.0
    bias_gain: float = 1.0
    beta_gain: float = 1.0


class Network(NamedTuple):
    """The layers of a network, and which of its two kernels is meant."""

    input: Input
    runs: tuple[Run, ...]
    is_ntk: bool  # whether the kernel is N_depth, or else Σ_depth
    beta: float = 0.0
    norm_eps: float | None = None  # of layer normalisation, until `normalisation.folded` removes it

    @property
    def input_var(self) -> float:
        return self.input.weight_var

    @property
    def input_bias_var(self) -> float:
        return self.input.bias_var

    @property
    def depth(self) -> int:
        return sum([run.length for run in self.runs])

    @property
    def layers(self) -> list[Layer]:
        return [layer for layer, length in self.runs for _ in range(length)]

    @property
    def has_random_biases(self) -> bool:
        return bool(self.input_bias_var) or any(run.layer.bias_var for run in self.runs)

    def input_tangent(self, inner_product: Any, square_beta: Any) -> Any:
        """Return N₀ at an x·y, for a β² that the caller gives in its own kind of number."""
        return advance(self.input, (inner_product, 0), 0, 0, square_beta).tangent

    def for_length(self, length: float) -> Self:
        """Return the network whose kernel at x and y is this one's at length·x and length·y."""
        return self._replace(input=self.input._replace(weight_var=self.input_var * length**2))


class LayerValues(NamedTuple):
    """The two kernels of one layer, as numbers of any kind."""

    covariance: Any  # Σ_k
    tangent: Any  # N_k


def runs_of(layers: Iterable[Layer]) -> tuple[Run, ...]:
    """Group a sequence of layers into runs."""
    return tuple([Run(layer, len(list(equal))) for layer, equal in itertools.groupby(layers)])


def advance(
    layer: Any,
    moments: Any,
    covariance: Any,
    tangent: Any,
    square_beta: Any = 0.0,
    weights_factor: Any = 1.0,
) -> LayerValues:
    """Return Σ_k and N_k, from the pair of moments, Σ_{k−1} and N_{k−1}.

    This is the module's recursion, for any kind of number, compiled or not. The input layer has
    the moments x·y and 0.

    N is linear in what the layers add to it, so its parts can be followed apart. What the weights
    and the random biases add is multiplied by `weights_factor`. With 0 there, and 1 for β², the
    result is what a β of 1 adds to N. Multiplying those two and `tangent` by one number gives N in
    another unit, and leaves Σ as it is.
    """
    value_moment, derivative_moment = moments
    w = layer.weight_var
    b = layer.bias_var
    of_weights = value_moment * (weights_factor * (layer.gain * w))  # t E[φφ]
    of_biases = square_beta * layer.beta_gain + weights_factor * (layer.bias_gain * b)  # τ
    return LayerValues(
        covariance * layer.skip + (value_moment * w + b),
        (of_weights + of_biases) + (derivative_moment * w + layer.skip) * tangent,
    )


compiled_advance = inline(advance)
