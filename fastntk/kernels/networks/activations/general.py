"""An activation of which only a function in mpmath is known, and where its kinks are.

The engine in `general/` takes these. It is imported when one is first used.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fastntk._arguments import limits
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Big
from fastntk.coefficients.laws import Law, Rapid
from fastntk.kernels import samples
from fastntk.kernels.networks.activations.base import Nonlinearity

if TYPE_CHECKING:
    from fastntk.kernels.networks.general.shape import Shape

_SAMPLED = (3, 19, 83, 337)  # elevenths, on either side of 0


def _sample_points(big: Any) -> list[Big]:
    return [big.mpf(sign * k) / 11 for k in _SAMPLED for sign in (1, -1)]


class General(Nonlinearity):
    """`law` is what is known of the coefficients if there is no kink."""

    deepest = limits.TABLED_DEPTH

    def __init__(
        self, function: samples.InMpmath, kinks: Sequence[float] = (), law: type[Law] = Rapid
    ) -> None:
        self.function, self.kinks, self.law = function, tuple(kinks), law

    @cached
    def samples(self) -> tuple[str, ...]:
        return samples.take(self.function, _sample_points)

    def check_unchanged(self) -> None:
        """Call this before each new batch of values."""
        if samples.take(self.function, _sample_points) != self.samples:
            raise ValueError(
                "the activation no longer gives the values that it gave when it was made, as when "
                "a variable that it reads has changed; make a new Activation, or bind the "
                "variable, as in lambda x, m, c=c: m.tanh(c * x)"
            )

    def __call__(self, big: Any, x: Big) -> Big:
        """Return φ(x), or say why there is no such real number."""
        try:
            value = self.function(x, big)
        except ZeroDivisionError:
            value = big.inf
        except (TypeError, AttributeError, ValueError, OverflowError) as error:
            raise ValueError(
                f"the activation fails on the mpmath number x = {float(x):.6g}: {error}. That is "
                f"also what happens if it drops to float64; {samples.USE_M}"
            ) from error
        if type(value) is not big.mpf:
            try:
                value = big.convert(value)
            except TypeError:
                raise TypeError(f"the activation must return a number, not {value!r}") from None
            if not (big.im(value) or big.isnan(value)):
                value = big.re(value)
        if type(value) is not big.mpf or not big.isfinite(value):
            fault = "NaN" if big.isnan(value) else "complex" if big.im(value) else "infinite"
            raise ValueError(
                f"the activation is {fault} at x = {float(x):.6g}, but must be real and finite "
                "for every real x"
            )
        return value

    @cached
    def shape(self) -> "Shape":
        """What examining the function has found."""
        from fastntk.kernels.networks.general.shape import Shape

        return Shape(self)

    def mean_square(self, big: Any, q: Big) -> Big:
        from fastntk.kernels.networks.general import precise

        return big.convert(precise.mean_and_mean_square(self.shape, q)[1])

    def diagonal_moments(self, big: Any, q: Big) -> tuple[Big, Big]:
        """The second has the digits of a float."""
        from fastntk.kernels.networks.general.dual import dual_of

        dual = dual_of(self, q)
        return big.convert(dual.mean_square), big.mpf(dual.slope_square)

    def jump(self) -> float | None:
        return self.shape.jump if self.kinks else None


class Sine(General):
    """Its moments have closed forms, which serve at any variance."""

    def mean_square(self, big: Any, q: Big) -> Big:
        return -big.expm1(-2 * q) / 2
