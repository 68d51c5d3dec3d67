"""A function that a user wrote in mpmath, held as a value.

Python cannot compare two functions, and a function may read a variable that later changes. So a
function is known by its values at a few points, its *samples*. This module also tells whether a
function keeps the precision that it is called with.
"""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from fastntk._arguments import checks
from fastntk._runtime import contexts
from fastntk._runtime.types import Big

InMpmath = Callable[[Any, Any], Any]  # of a number and a context

_SAMPLE_BITS = 400
_SAMPLE_DIGITS = 60  # far from the last bits, which may vary
_PRECISIONS = 800, 1600  # bits; a formula that cancels looks like a float at one of them at most
# The steps of three difference quotients are 2 to the minus these.
_WIDE_BITS = 30
_SHORT_BITS = 40  # float64 still resolves this step
_TINY_BITS = 400  # and cannot resolve this one
USE_M = (
    "take every function from its second argument, as in m.exp, and none from math, numpy or the "
    "global mpmath"
)


def check_signature(function: Any, argument: str, example: str) -> None:
    try:
        inspect.signature(function).bind(0, 0)
    except (TypeError, ValueError):
        raise TypeError(
            f"f must be a function of {argument} and an mpmath context, such as {example}, not "
            f"{checks.shown(function)}"
        ) from None


def name_of(function: InMpmath) -> str:
    return getattr(function, "__name__", None) or repr(function)


def take(function: InMpmath, points: Callable[[Any], Iterable[Big]]) -> tuple[str, ...]:
    """Return values that change if a variable that the function reads does.

    Faults are named later, when the function is examined.
    """
    big = contexts.context(_SAMPLE_BITS, owner="samples")
    samples = []
    for point in points(big):
        try:
            samples.append(big.nstr(big.convert(function(point, big)), _SAMPLE_DIGITS))
        except Exception as error:
            samples.append(type(error).__name__)
    return tuple(samples)


def _looks_rounded(big: Any, function: Callable[[Big], Big], point: Big) -> bool:
    """Say whether the slopes over a short and a tiny step differ by more than they should.

    A part in float64 does not move over the tiny step, so they do. Curvature makes them differ too,
    but then the slope over a wide step differs far more.
    """

    def slope(step: Big) -> Big:
        return (function(point + step) - function(point - step)) / step

    wide = big.ldexp(1, -_WIDE_BITS)
    short = big.ldexp(1, -_SHORT_BITS)
    tiny = big.ldexp(1, -_TINY_BITS)
    true_slope = slope(tiny)
    noise = abs(true_slope) * short**1.5 + abs(function(point)) * tiny**0.75
    by_curvature = abs(slope(wide) - true_slope) * short / wide
    return bool(abs(slope(short) - true_slope) > noise + by_curvature)


def drops_to_floats(function: Callable[[Any, Big], Big], point: complex) -> bool:
    """Say whether `function(big, x)` has a part in float64 near a point."""
    precisions = (contexts.context(bits, owner="samples") for bits in _PRECISIONS)
    return all(
        _looks_rounded(big, partial(function, big), big.convert(point)) for big in precisions
    )
