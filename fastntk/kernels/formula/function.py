"""The user's function at any precision, and the checks that it can be a kernel at all."""

from collections.abc import Callable
from typing import Any

import mpmath

from fastntk._runtime import contexts
from fastntk._runtime.types import Big
from fastntk.kernels.samples import USE_M, drops_to_floats, take

MOVED = 44  # a singularity within 2^−44 of 1 was put there by a rounded constant
ROUNDED = 40  # and a term below 2^−40 of the function's size may be all that is left of one
_END_BITS = 2048  # each square root of a rounding error at u = ±1 halves them
FROM_M = "take constants from m, as in m.sqrt(5), m.pi or m.mpf(5) / 3"


def context(bits: float) -> Any:
    return contexts.context(int(bits), owner="formula")


def log2(x: Big) -> int:
    """Return the power of two just above |x|, and a very low one for 0."""
    return int(mpmath.mag(x)) if x else -(1 << 40)


def _sample_points(big: Any) -> list[Big]:
    """Those near ±1 feel the terms of high order."""
    near_one = 1 - big.mpf(2) ** -20 / 3
    return [big.mpc(3, 2) / 11, near_one, -near_one]


def samples_of(function: Callable[[Any, Any], Any]) -> tuple[str, ...]:
    return take(function, _sample_points)


def check_unchanged(function: Callable[[Any, Any], Any], samples: tuple[str, ...]) -> None:
    if samples_of(function) != samples:
        raise ValueError(
            "the formula no longer gives the values that it gave when this kernel was made, as "
            "when a variable that it reads has changed; make a new Formula, or bind the variable, "
            "as in lambda u, m, c=c: m.exp(c * u)"
        )


class Function:
    """Making one checks the function, and finds its values at ±1."""

    def __init__(self, function: Callable[[Any, Any], Any], samples: tuple[str, ...]) -> None:
        self._function, self._samples = function, samples
        self.check_unchanged()
        self._check_precision()
        self._check_real_axis()
        self.top, self.bottom = self.end(1, _END_BITS), self.end(-1, _END_BITS)
        if not self.top.real > 0:
            raise ValueError(
                f"the formula must be positive at u = 1, not {mpmath.nstr(self.top.real)}, or it "
                "has a negative coefficient or none at all"
            )

    def __call__(self, big: Any, u: Big) -> Big:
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

    def check_unchanged(self) -> None:
        """Call this before each new batch of values."""
        check_unchanged(self._function, self._samples)

    def finite(self, big: Any, u: Big) -> Big:
        if not big.isfinite(value := self(big, u)):
            raise ValueError(
                f"the formula has a singularity at u = {mpmath.nstr(u)}, in the unit disc"
            )
        return value

    def _check_precision(self) -> None:
        if drops_to_floats(self.finite, (3 + 2j) / 11):
            raise ValueError(f"the formula drops to float64; {USE_M}")

    def _check_real_axis(self) -> None:
        """With no negative coefficient the nearest singularity is on the positive axis, and up to
        there the function is real."""
        big = context(256)
        for k in range(1, MOVED):
            u = 1 - big.ldexp(1, -k)
            if abs(big.im(value := self.finite(big, u))) > big.ldexp(abs(value), -100):
                raise ValueError(
                    f"the formula is not real at u = {mpmath.nstr(u, 15)}, so it has a singularity "
                    "inside the unit disc, or complex coefficients"
                )

    def end(self, sign: int, bits: int) -> Big:
        """Return f(±1), or its limit where the formula is 0·∞ or 0/0 there."""
        big = context(bits)
        try:
            if big.isfinite(value := self(big, big.mpf(sign))):
                return value
        except ValueError:
            pass
        big = context(4 * bits)
        near, nearer = (self(big, sign * (1 - big.ldexp(1, -k))) for k in (bits // 2, bits))
        if not abs(near - nearer) <= big.ldexp(abs(nearer), -60):
            raise ValueError(
                f"the formula has a singularity at u = {sign} with no finite value, so it is no "
                "kernel on the sphere"
            )
        return nearer
