"""A function that a user wrote in mpmath, held as a value: it is known by a few samples."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from fastntk._arguments import checks
from fastntk._runtime import contexts
from fastntk._runtime.types import Big

InMpmath = Callable[[Any, Any], Any]  # of a number and a context

_BITS, _DIGITS = 400, 60  # the digits are far from the last bits, which may vary
_PRECISIONS = 800, 1600  # bits; a formula that cancels looks like a float at one of them at most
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
    big, samples = contexts.context(_BITS, owner="samples"), []
    for point in points(big):
        try:
            samples.append(big.nstr(big.convert(function(point, big)), _DIGITS))
        except Exception as error:
            samples.append(type(error).__name__)
    return tuple(samples)


def _looks_rounded(big: Any, function: Callable[[Big], Big], point: Big) -> bool:
    """A part in float64 does not move over a tiny step, so the slopes over two steps differ.

    If its curvature makes them differ, a wider step differs far more.
    """
    wide, short, tiny = (big.ldexp(1, -bits) for bits in (30, 40, 400))
    coarse, rough, fine = (
        (function(point + h) - function(point - h)) / h for h in (wide, short, tiny)
    )
    noise = abs(fine) * short**1.5 + abs(function(point)) * tiny**0.75
    return bool(abs(rough - fine) > noise + abs(coarse - fine) * short / wide)


def drops_to_floats(function: Callable[[Any, Big], Big], point: complex) -> bool:
    """Say whether `function(big, x)` has a part in float64 near a point."""
    precisions = (contexts.context(bits, owner="samples") for bits in _PRECISIONS)
    return all(
        _looks_rounded(big, partial(function, big), big.convert(point)) for big in precisions
    )
