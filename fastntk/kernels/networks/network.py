"""A network, as the code that walks through its layers takes it.

With w the weights' variance, b the biases' and (f, g) Gaussian with the covariance Σ_{k−1},

    Σ₀ = input_var·x·y + b               N₀ = Σ₀ + β²
    B = w E[φ(f) φ(g)] + b               D = w E[φ′(f) φ′(g)]
    plain:      Σ_k = B                  N_k = B + D N_{k−1} + β²
    residual:   Σ_k = Σ_{k−1} + B        N_k = B + (1 + D) N_{k−1} + β²
"""

from typing import NamedTuple

from fastntk.kernels.networks.activations.interface import Activation

IMAGINARY_STEP = 2.0**-80  # gives a derivative in the imaginary part, as its square rounds away
NOT_ZERO = 1e-300  # is added to what may be 0 below a fraction bar


class Sources(NamedTuple):
    """N is linear in what its recursion adds, so a part of N is named by the terms it keeps."""

    signal: float  # 1 with Σ₀ and every B, and 0 without
    first_beta: float  # the β of N₀
    later_beta: float


class Network(NamedTuple):
    depth: int
    tangent: bool  # whether the kernel is N_depth, or else Σ_depth
    activation: Activation
    beta: float
    bias_var: float
    input_var: float
    half: float = 0.0  # values and entries come in the unit 4^half

    @property
    def sources(self) -> Sources:
        return Sources(1.0, self.beta, self.beta)

    @property
    def is_plain_relu(self) -> bool:
        """Whether this is the network of Chen and Xu, whose layers round nothing systematically."""
        block = self.activation
        return (block.growth, block.share, block.clearance, self.bias_var) == (1, 1, 1, 0)
