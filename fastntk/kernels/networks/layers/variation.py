"""The direction of a derivative, in the terms of a network."""

from typing import NamedTuple


class Variation(NamedTuple):
    """How fast the logarithm of each of a network's numbers moves, along the direction.

    A variance moves alike in all the layers that have it. So `Variation(beta=1.0)` asks for the
    derivative by log β, and `Variation(weight_var=1.0, bias_var=1.0)` for the sum of two.
    """

    input_var: float = 0.0
    weight_var: float = 0.0
    bias_var: float = 0.0
    beta: float = 0.0

    @property
    def moves_variances(self) -> bool:
        return bool(self.input_var or self.weight_var or self.bias_var)
