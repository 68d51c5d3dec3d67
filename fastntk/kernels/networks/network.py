"""A network, as the engines take it: an input layer and a sequence of layers.

With a layer's variances w and b, and (f, g) Gaussian with the covariance Σ_{k−1},

    Σ₀ = input_var·x·y + b₀              N₀ = Σ₀ + β²
    B = w E[φ(f) φ(g)] + b               D = w E[φ′(f) φ′(g)]
    Σ_k = skip·Σ_{k−1} + B               N_k = B + β² + (skip + D) N_{k−1}
"""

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


class Run(NamedTuple):
    """Equal layers in a row, of which there may be too many to list."""

    layer: Layer
    length: int


class Network(NamedTuple):
    input_var: float
    input_bias_var: float
    runs: tuple[Run, ...]
    tangent: bool  # whether the kernel is N_depth, or else Σ_depth
    beta: float = 0.0

    @property
    def depth(self) -> int:
        return sum([run.length for run in self.runs])

    @property
    def layers(self) -> list[Layer]:
        return [layer for layer, length in self.runs for _ in range(length)]

    @property
    def has_random_biases(self) -> bool:
        return bool(self.input_bias_var) or any(layer.bias_var for layer, _ in self.runs)

    def scaled(self, name: str, factor: float) -> Self:
        """Return the network with a parameter multiplied, in every layer that has it."""

        def changed(record: Any, *fields: str) -> Any:
            moved = {x: getattr(record, x) * factor for x in fields if x in record._fields}
            return record._replace(**moved)

        runs = tuple(Run(changed(layer, name), length) for layer, length in self.runs)
        network: Self = changed(self._replace(runs=runs), name, f"input_{name}")
        return network

    def without_biases(self) -> Self:
        runs = tuple(Run(layer._replace(bias_var=0.0), length) for layer, length in self.runs)
        return self._replace(input_bias_var=0.0, runs=runs, beta=0.0)


def advance(
    layer: Any, moments: Any, covariance: Any, tangent: Any, source: Any = 0.0, signal: Any = 1.0
) -> tuple[Any, Any]:
    """Return Σ_k and N_k, given E[φφ] and E[φ′φ′], for any kind of number, compiled or not.

    N is linear in what the layers add to it, signal·B + source. So (1, β²) gives the kernel, (0, 1)
    what a β of 1 adds, and a multiple of either gives that in another unit.
    """
    product, slope = moments
    branch, factor = product * layer.weight_var + layer.bias_var, slope * layer.weight_var
    return covariance * layer.skip + branch, branch * signal + source + (
        factor + layer.skip
    ) * tangent
