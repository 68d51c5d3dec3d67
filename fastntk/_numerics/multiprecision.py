"""Single numbers beyond float64's range, as users get them: an `mpmath.mpf`, or text."""

import math
from typing import Any

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.contexts import context as context

_LOG_SMALLEST, _LOG_LARGEST = -708.39, 709.78  # of the normal floats


def precise() -> Any:
    """Return a private mpmath context with three times the digits of a float."""
    return context(160)


def _fits(log: float) -> bool:
    return math.isinf(log) or _LOG_SMALLEST < log < _LOG_LARGEST


def _rounded(value: Any) -> Any:
    from fastntk._runtime import mpf

    return mpf.rounded(value, 53)


def exp(log: float) -> Any:
    """Return e^log as a float, or as an `mpmath.mpf` if no normal float holds it."""
    return math.exp(log) if _fits(log) else _rounded(precise().exp(log))


def number(x: Scaled) -> Any:
    """Return a single scaled number likewise."""
    if _fits(float(x.log())):
        return float(x.value())
    return _rounded(precise().ldexp(float(x.mantissa), int(x.exponent)))


def scaled(x: Any) -> Scaled:
    """Return an mpmath number as a scaled one."""
    mantissa, exponent = precise().frexp(x)
    return Scaled.of(float(mantissa), exponent)


def text(log: float, digits: int) -> str:
    """Return e^log in decimal, however large or small."""
    if _fits(log):
        return f"{math.exp(log):.{digits}g}"
    if abs(log) > 1e20:  # the exponent would fill the line
        return f"exp({log:.{digits}g})"
    return str(precise().nstr(precise().exp(log), digits))
