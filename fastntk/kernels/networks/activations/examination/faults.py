"""Why a function cannot be an activation, in words for its author.

A fit also fails where the function computes some part in float64, whose roundings look like
countless jumps. So that cause is ruled out before any other is named.
"""

import math

from fastntk.kernels import samples
from fastntk.kernels.networks.activations.examination.function import Function

_BESIDE = math.pi**5  # a span's width over this is a short and unremarkable distance


class RangeError(ValueError):
    """The function cannot be followed so far from 0."""


def ordinary_point(low: float, high: float) -> float:
    """Return a point between two places that is unlikely to be special to any function."""
    return low + (high - low) / math.pi


def check_precision(function: Function, x: float) -> None:
    """Refuse a function that has only the digits of a float near x."""
    if samples.drops_to_floats(function, x):
        raise ValueError(f"the activation drops to float64 near x = {x:.3g}; {samples.USE_M}")


def undeclared(x: float, what: str) -> ValueError:
    """Return the error for `what` is at x, such as "a kink"."""
    return ValueError(
        f"the activation has {what} at about x = {x:.6g} that is not declared; give the place of "
        "every kink and jump exactly, as in Activation(f, kinks=[-1, 1])"
    )


def too_quick(function: Function, low: float, high: float) -> RangeError:
    """Return the error for a span that would need too many cells."""
    check_precision(function, ordinary_point(low, high))
    return RangeError(
        f"the activation varies too quickly to be followed from x = {low:.3g} to {high:.3g}, "
        "where a layer's inputs still count; use smaller variances"
    )


def singular(function: Function, low: float, high: float, span_width: float) -> ValueError:
    """Return the error for a cell that no series fits, however often its span was halved."""
    for sign in (-1, 1):
        check_precision(function, low + sign * span_width / _BESIDE)
    for edge in (low, high):
        if edge in function.kinks:
            return ValueError(
                f"the activation is not analytic up to its kink at x = {edge:.6g}, as a root or a "
                "logarithm is not; each piece must go on smoothly past its ends"
            )
    place = 0.0 if 0 in (low, high) else (low + high) / 2
    return undeclared(place, "a kink, a jump or a singularity")
