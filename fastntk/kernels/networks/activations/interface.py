"""What the layers ask of an activation φ, which is a NamedTuple so that compiled code can take it.

Let c = cos θ be the correlation of two inputs to a block, both of variance q. With the weights'
variance and any skip connection counted in, the block multiplies q by `growth`, and

    gives the covariance        growth·q·(c + gain)      before the bias,
    multiplies the NTK by       growth·(1 − loss),       where loss = −d gain/dc.

Of the covariance's term c, the part `share` went through the weights and the rest was skipped.

Deep layers crowd c against 1, where it has no digits left, so they carry 1 − c = scale·gap. The
`scale` may underflow and the gap does not. Gains are given over `scale`, and losses over its
`root`.
"""

from fractions import Fraction
from typing import Any, NamedTuple, Protocol, Self

from fastntk._numerics.compensated import Sum
from fastntk._runtime.jit import compile_method
from fastntk._runtime.types import Floats


class Bend(NamedTuple):
    """The loss, and the gain in two parts, of which the first may cancel the gap exactly."""

    loss: Any
    coarse_gain: Any
    fine_gain: Any


class Activation(Protocol):
    @property
    def growth(self) -> Any: ...

    @property
    def growth_rest(self) -> float:
        """What rounding left out of `growth`, which is raised to the power of the depth."""

    @property
    def share(self) -> Any: ...

    @property
    def is_even(self) -> bool:
        """Whether c + gain is an even function of c."""

    @property
    def clearance(self) -> float:
        """How far from ±1 a block leaves the correlation −1."""

    def orthogonal_growth(self) -> Fraction:
        """Return growth·(1 − loss) at c = 0, to 30 digits."""

    def perturbed(self, step: complex) -> Self:
        """Return the block with the logarithm of the weights' variance changed by a tiny step."""

    @compile_method
    def bend(self, gap: Sum, scale: float, root: float) -> Bend:
        """Act on real or complex numbers or vectors. Only compiled code calls this."""

    @compile_method
    def first_factor(self, cosine: float, gap: float, out: Floats) -> None:
        """Write the series of 1 − loss at c = cosine + gap·u. Only compiled code calls this."""

    @compile_method
    def recovery(
        self, rise: Floats, slope: Floats, gap: float, cosine: float, scale: float
    ) -> Floats:
        """Return the series of −loss′ at c = cosine + scale·rise(u), where slope = rise′."""
