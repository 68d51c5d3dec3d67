"""An activation as a function in mpmath, with the places of its kinks."""

from collections.abc import Sequence
from typing import Any

from fastntk._runtime.cached import cached
from fastntk._runtime.types import Big
from fastntk.kernels import samples

_SAMPLED = (3, 19, 83, 337)  # elevenths, on either side of 0


def _sample_points(big: Any) -> list[Big]:
    return [big.mpf(sign * k) / 11 for k in _SAMPLED for sign in (1, -1)]


class Function:
    def __init__(
        self, f: samples.InMpmath, kinks: Sequence[float] = (), is_own: bool = False
    ) -> None:
        self.f = f
        self.kinks = tuple(kinks)
        self.is_own = is_own  # a user's, which must be searched for narrow features

    @cached
    def samples(self) -> tuple[str, ...]:
        return samples.take(self.f, _sample_points)

    def check_unchanged(self) -> None:
        """Call this before each new batch of values."""
        if samples.take(self.f, _sample_points) != self.samples:
            raise ValueError(
                "the activation no longer gives the values that it gave when it was made, as when "
                "a variable that it reads has changed; make a new Activation, or bind the "
                "variable, as in lambda x, m, c=c: m.tanh(c * x)"
            )

    def __call__(self, big: Any, x: Big) -> Big:
        """Return φ(x), or say why there is no such real number."""
        try:
            value = self.f(x, big)
        except ZeroDivisionError:
            value = big.inf
        except (TypeError, AttributeError, ValueError, OverflowError) as error:
            raise ValueError(
                f"the activation fails on the mpmath number x = {float(x):.6g}: {error}. Use "
                f"Python's own min, max and abs, and otherwise {samples.USE_M}"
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
