"""An activation as a function in mpmath, with the places of its kinks.

A *kink* is a place at which φ or any of its derivatives jumps. Every value of φ that the
examination takes goes through `Function.__call__`, which turns any failure into advice.
"""

from collections.abc import Sequence
from typing import Any

from fastntk._runtime.cached import cached
from fastntk._runtime.types import Big
from fastntk.kernels import samples

_SAMPLED_ELEVENTHS = (3, 19, 83, 337)  # of several sizes, and none a likely place for a kink


def _sample_points(big: Any) -> list[Big]:
    return [big.mpf(sign * k) / 11 for k in _SAMPLED_ELEVENTHS for sign in (1, -1)]


class Function:
    """φ(x) = f(x, m), where m is an mpmath context.

    `is_own` marks a user's function, which must be searched for narrow features.
    """

    def __init__(
        self, f: samples.InMpmath, kinks: Sequence[float] = (), is_own: bool = False
    ) -> None:
        self.f = f
        self.kinks = tuple(kinks)
        self.is_own = is_own

    @cached
    def samples(self) -> tuple[str, ...]:
        """A few values, by which a later change in the function is noticed."""
        return samples.take(self.f, _sample_points)

    def check_unchanged(self) -> None:
        """Refuse a function whose values have changed. Call this before each batch of values."""
        if samples.take(self.f, _sample_points) != self.samples:
            raise ValueError(
                "the activation no longer gives the values that it gave when it was made, as when "
                "a variable that it reads has changed; make a new Activation, or bind the "
                "variable, as in lambda x, m, c=c: m.tanh(c * x)"
            )

    def __call__(self, big: Any, x: Big) -> Big:
        """Return φ(x) in the context `big`, or say why there is no such real number."""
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
            value = _converted(big, value)
        if type(value) is not big.mpf or not big.isfinite(value):
            raise ValueError(
                f"the activation is {_fault_of(big, value)} at x = {float(x):.6g}, but must be "
                "real and finite for every real x"
            )
        return value


def _converted(big: Any, value: Any) -> Big:
    """Return a number of this context, which is real unless it has an imaginary part or is NaN."""
    try:
        number = big.convert(value)
    except TypeError:
        raise TypeError(f"the activation must return a number, not {value!r}") from None
    return number if big.im(number) or big.isnan(number) else big.re(number)


def _fault_of(big: Any, value: Big) -> str:
    if big.isnan(value):
        return "NaN"
    return "complex" if big.im(value) else "infinite"
