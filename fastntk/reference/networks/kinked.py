"""The named activations that have kinks, with their Gaussian means in closed form.

But for the squared ReLU, each is a sum of *pieces*: steps, ramps and exponentials on half-lines.
The mean of a product of two pieces is a mean over a quadrant of the bivariate normal distribution.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from fastntk._runtime.types import Big
from fastntk.reference import local
from fastntk.reference.networks.activation import Activation
from fastntk.reference.networks.bivariate import Quadrants
from fastntk.reference.networks.rectifiers import Elu, Ramp, Rectifier, SquaredRamp
from fastntk.reference.tools import context

RIGHT = 1
LEFT = -1


class Piece(NamedTuple):
    """factor·e^(rate·x)·|x − start|^power on one side of `start`, and 0 on the other."""

    factor: float
    side: int  # RIGHT or LEFT
    start: float = 0.0
    power: int = 0  # or 1
    rate: float = 0.0

    def at(self, x: Big, big: Any) -> Big:
        distance = self.side * (x - self.start)
        if distance <= 0:
            return 0
        return self.factor * big.exp(self.rate * x) * distance**self.power


def _mean_of_product(
    big: Any, quadrants: Quadrants, first: Piece, a: Big, second: Piece, b: Big
) -> Big:
    """Return E[first(aU)·second(bV)], for standard normal U and V with the quadrants' correlation.

    The factor e^(sU + tV) only shifts the Gaussian, by s + ct in U and by t + cs in V.
    """
    c = quadrants.c
    s = first.rate * a
    t = second.rate * b
    h = first.side * (s + c * t - first.start / a)
    k = second.side * (t + c * s - second.start / b)
    mean = quadrants.mean(h, k, first.side * second.side, first.power, second.power)
    scale = big.exp((s * s + t * t) / 2 + c * s * t) * a**first.power * b**second.power
    return mean * scale * first.factor * second.factor


class Pieces(Activation):
    """φ is `scale` times the sum of the pieces in `values`; φ′ has those in `slopes`."""

    def __init__(
        self,
        values: Sequence[Piece],
        slopes: Sequence[Piece],
        scale: float = 1.0,
        rectifier: Rectifier | None = None,
    ) -> None:
        super().__init__(lambda x, m: scale * m.fsum(piece.at(x, m) for piece in values))
        self._values = values
        self._slopes = slopes
        self._scale = scale
        self.rectifier = rectifier
        self.kinks = tuple(sorted({piece.start for piece in values}))
        self.goes_past_one = not self.has_far_features

    def _cancelled_digits(self, big: Any, p: Big, q: Big) -> float:
        """Return the digits that the pieces' means may cancel, at two variances."""
        rate = max(piece.rate for piece in self._values)
        digits = rate**2 * float(p + q)  # a huge exponential meets a tiny quadrant
        if rate or self.has_far_features:  # pieces of size 1 add up to a φ as small as x
            digits += max(-float(big.log10(min(p, q))), 0)
        return digits

    def moments(self, big: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
        has_zero_factor = not (p and q)  # as φ(0) = 0
        p = p or big.eps**2
        q = q or big.eps**2
        fine = context(big.dps + 10 + self._cancelled_digits(big, p, q))
        a = fine.sqrt(p)
        b = fine.sqrt(q)
        root_pq = fine.convert(p) if p == q else a * b
        quadrants = Quadrants(fine, fine.convert(covariance) / root_pq)

        def mean(pieces: Sequence[Piece]) -> Big:
            total = fine.fsum(
                _mean_of_product(fine, quadrants, first, a, second, b)
                for first, second in itertools.product(pieces, repeat=2)
            )
            return big.convert(total * self._scale * self._scale)

        return big.zero if has_zero_factor else mean(self._values), mean(self._slopes)


class SquaredRelu(Activation):
    """Its moments are the arc-cosine kernels of Cho and Saul (2009), of degrees 2 and 1."""

    kinks = (0.0,)
    goes_past_one = True
    rectifier = SquaredRamp()

    def moments(self, big: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
        root_pq = p if p == q else big.sqrt(p * q)
        angle = Quadrants(big, covariance / root_pq if root_pq else big.zero)
        supplement = big.pi / 2 + angle.arcsine  # π − θ, where c = cos θ
        of_values = p * q * (3 * angle.sine * angle.c + supplement * (1 + 2 * angle.c**2))
        of_slopes = 2 * root_pq * (angle.sine + supplement * angle.c)
        return of_values / (2 * big.pi), of_slopes / big.pi


@functools.lru_cache(maxsize=64)
def leaky_relu(slope: float) -> Pieces:
    """Return the activation that is x right of 0, and slope·x left of it."""
    return Pieces(
        values=[Piece(1, RIGHT, power=1), Piece(-slope, LEFT, power=1)],
        slopes=[Piece(1, RIGHT), Piece(slope, LEFT)],
        rectifier=Ramp(local.exact(slope)),
    )


def _elu(scale: float = 1.0, alpha: float = 1.0) -> Pieces:
    """Return `scale` times the activation that is x right of 0, and α(e^x − 1) left of it."""
    exponential = Piece(alpha, LEFT, rate=1.0)
    return Pieces(
        values=[Piece(1, RIGHT, power=1), exponential, Piece(-alpha, LEFT)],
        slopes=[Piece(1, RIGHT), exponential],
        scale=scale,
        rectifier=Elu(scale, alpha),
    )


def _clipped_line(lower: float, upper: float) -> Pieces:
    """Return the activation that clips x to the range from `lower` to `upper`."""
    ramps = [Piece(1, RIGHT, lower, power=1), Piece(-1, RIGHT, upper, power=1)]
    constant = [Piece(lower, RIGHT, lower), Piece(lower, LEFT, lower)] if lower else []
    return Pieces(values=ramps + constant, slopes=[Piece(1, RIGHT, lower), Piece(-1, RIGHT, upper)])


BY_NAME = {
    "elu": _elu(),
    "selu": _elu(scale=1.0507009873554805, alpha=1.6732632423543772),
    "relu2": SquaredRelu(lambda x, m: x * x if x > 0 else 0),
    "step": Pieces(values=[Piece(1, RIGHT)], slopes=[]),
    "hard_tanh": _clipped_line(-1, 1),
    "relu6": _clipped_line(0, 6),
}
