"""The user's function at any precision, and the checks that it can be a kernel at all.

The checks rest on Pringsheim's theorem: a series with no negative coefficient has its nearest
singularity on the positive real axis. Up to there the function is real, and it rises.
"""

import contextlib
from typing import Any

import mpmath

from fastntk._runtime import contexts
from fastntk._runtime.types import Big
from fastntk.kernels.samples import USE_M, InMpmath, drops_to_floats, take

ROUNDED = 40  # a term below 2^−40 of the function's size may be what a float constant has left
CHECK_BITS = 256  # of the values that checks compare
NOISE_BITS = 100  # a difference below 2^−100 of such a value may be the formula's own cancellation
FROM_M = "take constants from m, as in m.sqrt(5), m.pi or m.mpf(5) / 3"

_MOVED = 44  # a singularity within 2^−44 of 1 may have been moved there by a float constant
_END_BITS = 2048  # each square root of a rounding error at u = ±1 halves them
_LIMIT_BITS = 60  # on which two values near an end must agree, to count as its limit
_LOG2_OF_ZERO = -(1 << 40)


def context(bits: float) -> Any:
    """Return this thread's context for formulas. There is just one, whose precision this sets."""
    return contexts.context(int(bits), owner="formula")


def log2(x: Big) -> int:
    """Return the exponent of a power of two just above |x|, and a very negative one for 0."""
    return int(mpmath.mag(x)) if x else _LOG2_OF_ZERO


def toward_one(big: Any) -> list[Big]:
    """Return 1/2, 3/4, 7/8, …, as near to 1 as a singularity is surely not a rounding."""
    return [1 - big.ldexp(1, -k) for k in range(1, _MOVED)]


def _sample_points(big: Any) -> list[Big]:
    """Return a point off the axes, and two near ±1, which feel the terms of high order."""
    near_one = 1 - big.mpf(2) ** -20 / 3
    return [big.mpc(3, 2) / 11, near_one, -near_one]


def samples_of(function: InMpmath) -> tuple[str, ...]:
    """Return the values by which a formula is known."""
    return take(function, _sample_points)


def check_unchanged(function: InMpmath, samples: tuple[str, ...]) -> None:
    if samples_of(function) != samples:
        raise ValueError(
            "the formula no longer gives the values that it gave when this kernel was made, as "
            "when a variable that it reads has changed; make a new Formula, or bind the variable, "
            "as in lambda u, m, c=c: m.exp(c * u)"
        )


class Function:
    """A user's formula that has passed the first checks. `top` is f(1), and `bottom` is f(−1)."""

    def __init__(self, function: InMpmath, samples: tuple[str, ...]) -> None:
        self._function = function
        self._samples = samples
        self.check_unchanged()
        if drops_to_floats(self.finite, (3 + 2j) / 11):
            raise ValueError(f"the formula drops to float64; {USE_M}")
        self._check_real_axis()
        self.top = self.end(1, _END_BITS)
        self.bottom = self.end(-1, _END_BITS)
        if not self.top.real > 0:
            raise ValueError(
                f"the formula must be positive at u = 1, not {mpmath.nstr(self.top.real)}, or it "
                "has a negative coefficient or none at all"
            )

    def __call__(self, big: Any, u: Big) -> Big:
        """Return f(u), which may be infinite."""
        try:
            value = self._function(u, big)
        except ZeroDivisionError:
            value = big.inf
        except (TypeError, AttributeError) as error:
            raise ValueError(
                f"the formula fails on a complex mpmath number: {error}. That is also what happens "
                f"if it drops to float64; {USE_M}"
            ) from error
        try:
            value = big.convert(value)
        except TypeError:
            raise TypeError(f"the formula must return a number, not {value!r}") from None
        if big.isnan(value):
            raise ValueError(f"the formula gives NaN at u = {mpmath.nstr(u)}")
        return value

    def finite(self, big: Any, u: Big) -> Big:
        """Return f(u) inside the unit disc, where it must be finite."""
        value = self(big, u)
        if not big.isfinite(value):
            raise ValueError(
                f"the formula has a singularity at u = {mpmath.nstr(u)}, in the unit disc"
            )
        return value

    def end(self, sign: int, bits: int) -> Big:
        """Return f(sign) for a sign of ±1, or its limit where the formula is 0·∞ or 0/0 there."""
        big = context(bits)
        with contextlib.suppress(ValueError):
            value = self(big, big.mpf(sign))
            if big.isfinite(value):
                return value
        big = context(4 * bits)
        near = self(big, sign * (1 - big.ldexp(1, -(bits // 2))))
        nearer = self(big, sign * (1 - big.ldexp(1, -bits)))
        if not abs(near - nearer) <= big.ldexp(abs(nearer), -_LIMIT_BITS):
            raise ValueError(
                f"the formula has a singularity at u = {sign} with no finite value, so it is no "
                "kernel on the sphere"
            )
        return nearer

    def check_unchanged(self) -> None:
        """Refuse a formula whose values have changed. Call this before each batch of values."""
        check_unchanged(self._function, self._samples)

    def _check_real_axis(self) -> None:
        big = context(CHECK_BITS)
        for u in toward_one(big):
            value = self.finite(big, u)
            if abs(big.im(value)) > big.ldexp(abs(value), -NOISE_BITS):
                raise ValueError(
                    f"the formula is not real at u = {mpmath.nstr(u, 15)}, so it has a singularity "
                    "inside the unit disc, or complex coefficients"
                )
