"""Proven bounds as text. They are rounded outward, so that the text is proven too."""

import mpmath

from fastntk._runtime.types import Big
from fastntk.proof import balls
from fastntk.proof.balls import arb

_SPARE_DIGITS = 2  # so that the rounding widens the bounds by little
_PLAIN_EXPONENTS = range(-4, 16)  # are written without one, as Python writes floats


def _text(digits: str, exponent: int) -> str:
    """Return d.ddd × 10^exponent, without zeros at its end."""
    if exponent not in _PLAIN_EXPONENTS:
        mantissa = f"{digits[0]}.{digits[1:]}".rstrip("0").removesuffix(".")
        return f"{mantissa}e{exponent:+03d}"
    if exponent < 0:
        return f"0.{'0' * (-exponent - 1)}{digits}".rstrip("0")
    digits = digits.ljust(exponent + 1, "0")
    return f"{digits[: exponent + 1]}.{digits[exponent + 1 :]}".rstrip("0").removesuffix(".")


def _rounded(bound: Big, digits: int, upward: bool) -> str:
    if mpmath.isinf(bound):
        return "inf"
    if not bound:
        return "0"
    mantissa, binary_exponent = map(int, bound.man_exp)
    with balls.precision(mantissa.bit_length() + 4 * digits + 128):
        number = mantissa * arb(2) ** binary_exponent
        leading = int(number.log_base(10).mid().floor().unique_fmpz())
        shift = digits - 1 - leading
        scaled = number * arb(10) ** shift if shift >= 0 else number / arb(10) ** -shift
        whole = scaled.upper().ceil() if upward else scaled.lower().floor()
        text = str(whole.unique_fmpz())
    return _text(text, len(text) - 1 - shift)


def outward_decimals(bounds: tuple[Big, Big], digits: int) -> tuple[str, str]:
    """Return decimals at or below the first of two bounds ≥ 0, and at or above the second."""
    lower, upper = bounds
    shown = digits + _SPARE_DIGITS
    return _rounded(lower, shown, upward=False), _rounded(upper, shown, upward=True)
