"""Single numbers beyond float64's range, as users get them: an `mpmath.mpf`, or text."""

import math
from typing import Any

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.contexts import context as context

_FLOAT_BITS = 53
_PRECISE_BITS = 160  # three times the digits of a float
_LOG_SMALLEST = -708.39  # of the normal floats
_LOG_LARGEST = 709.78
_LOG_UNPRINTABLE = 1e20  # past it a decimal exponent would fill the line


def precise() -> Any:
    """Return a private mpmath context with three times the digits of a float."""
    return context(_PRECISE_BITS)


def _fits_a_float(log: float) -> bool:
    """Say whether e^log is a normal float, or exactly zero or infinite."""
    return math.isinf(log) or _LOG_SMALLEST < log < _LOG_LARGEST


def _public_mpf(value: Any) -> Any:
    """Round a number of a private context to a true `mpmath.mpf` with the digits of a float."""
    from fastntk._runtime import mpf  # which imports mpmath, and so waits until it is needed

    return mpf.rounded(value, _FLOAT_BITS)


def exp(log: float) -> Any:
    """Return e^log as a float, or as an `mpmath.mpf` if no normal float holds it."""
    if _fits_a_float(log):
        return math.exp(log)
    return _public_mpf(precise().exp(log))


def number(x: Scaled) -> Any:
    """Return one scaled number as a float, or as an `mpmath.mpf` if no normal float holds it."""
    if _fits_a_float(float(x.log())):
        return float(x.value())
    return _public_mpf(precise().ldexp(float(x.mantissa), int(x.exponent)))


def scaled(x: Any) -> Scaled:
    """Return an mpmath number as a scaled one."""
    mantissa, exponent = precise().frexp(x)
    return Scaled.of(float(mantissa), exponent)


def text(log: float, digits: int) -> str:
    """Return e^log in decimal, however large or small."""
    if _fits_a_float(log):
        return f"{math.exp(log):.{digits}g}"
    if abs(log) > _LOG_UNPRINTABLE:
        return f"exp({log:.{digits}g})"
    return str(precise().nstr(precise().exp(log), digits))
