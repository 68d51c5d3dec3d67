"""A network, as the engines take it: an input layer and a sequence of layers.

With a layer's variances w and b, and (f, g) Gaussian with the covariance Σ_{k−1},

    Σ₀ = input_var·x·y + b₀              N₀ = t₀·x·y + τ₀
    Σ_k = skip·Σ_{k−1} + w E[φφ] + b     N_k = t E[φφ] + τ + (skip + w E[φ′φ′]) N_{k−1}

What training the layer's own parameters adds is t = gain·w and τ = bias_gain·b + beta_gain·β². The
three gains are 1 in the NTK parameterization.
"""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from fastntk.kernels.networks.activations.base import Nonlinearity

COMPLEX_STEP = 2.0**-80  # gives a derivative in the imaginary part, as its square rounds away
NOT_ZERO = 1e-300  # is added to what may be 0 below a fraction bar


class Layer(NamedTuple):
    """An activation, and the dense layer after it."""

    activation: Nonlinearity
    weight_var: float
    bias_var: float = 0.0
    skip: float = 0.0  # 1 with a skip connection
    gain: float = 1.0
    bias_gain: float = 1.0
    beta_gain: float = 1.0


class Run(NamedTuple):
    """Equal layers in a row, of which there may be too many to list."""

    layer: Layer
    length: int


class Input(NamedTuple):
    """The first dense layer, which `advance` takes with the moments x·y and 0."""

    weight_var: float
    bias_var: float = 0.0
    skip: float = 0.0
    gain: float = 1.0
    bias_gain: float = 1.0
    beta_gain: float = 1.0


class Network(NamedTuple):
    input: Input
    runs: tuple[Run, ...]
    tangent: bool  # whether the kernel is N_depth, or else Σ_depth
    beta: float = 0.0
    norm_eps: float | None = None  # of layer normalisation, which `normalisation` folds away

    @property
    def input_var(self) -> float:
        return self.input.weight_var

    @property
    def input_bias_var(self) -> float:
        return self.input.bias_var

    def first_tangent(self, product: Any, source: Any = 0.0) -> Any:
        """Return N₀ at x·y = product, with `source` as in `advance`."""
        return advance(self.input, (product, 0), 0, 0, source)[1]

    def for_length(self, length: float) -> Self:
        """Return the network that gives on the unit sphere what this does for rows of a length."""
        return self._replace(input=self.input._replace(weight_var=self.input_var * length**2))

    @property
    def depth(self) -> int:
        return sum([run.length for run in self.runs])

    @property
    def layers(self) -> list[Layer]:
        return [layer for layer, length in self.runs for _ in range(length)]

    @property
    def has_random_biases(self) -> bool:
        return bool(self.input_bias_var) or any(layer.bias_var for layer, _ in self.runs)


class Kernels(NamedTuple):
    """The two kernels of one layer, as numbers of any kind."""

    covariance: Any  # Σ_k
    tangent: Any  # N_k


def runs_of(layers: Iterable[Layer]) -> tuple[Run, ...]:
    return tuple([Run._make((layer, len([*equal]))) for layer, equal in itertools.groupby(layers)])


def advance(
    layer: Any, moments: Any, covariance: Any, tangent: Any, source: Any = 0.0, signal: Any = 1.0
) -> Kernels:
    """Return Σ_k and N_k, given E[φφ] and E[φ′φ′], for any kind of number, compiled or not.

    N is linear in what the layers add to it: `signal` times the part of the weights and the random
    biases, and `source` for β². So (β², 1) gives the kernel, (1, 0) what a β of 1 adds, and a
    multiple of either gives that in another unit.
    """
    (product, slope), w, b = moments, layer.weight_var, layer.bias_var
    constant = source * layer.beta_gain + signal * (layer.bias_gain * b)
    trained = product * (signal * (layer.gain * w)) + constant
    return Kernels(
        covariance * layer.skip + (product * w + b), trained + (slope * w + layer.skip) * tangent
    )
