"""Why a function cannot be an activation, in words for its author."""

import math

from fastntk.kernels import samples
from fastntk.kernels.networks.activations.examination.function import Function


class RangeError(ValueError):
    """The function cannot be followed so far from 0."""


def check_precision(activation: Function, x: float) -> None:
    if samples.drops_to_floats(activation, x):
        raise ValueError(f"the activation drops to float64 near x = {x:.3g}; {samples.USE_M}")


def undeclared(x: float, what: str) -> ValueError:
    return ValueError(
        f"the activation has {what} at about x = {x:.6g} that is not declared; give the place of "
        "every kink and jump exactly, as in Activation(f, kinks=[-1, 1])"
    )


def too_quick(activation: Function, low: float, high: float) -> RangeError:
    """Say why no series fits anywhere in a span."""
    check_precision(activation, low + (high - low) / math.pi)
    return RangeError(
        f"the activation varies too quickly to be followed from x = {low:.3g} to {high:.3g}, "
        "where a layer's inputs still count; use smaller variances"
    )


def singular(activation: Function, low: float, high: float, start: float) -> ValueError:
    """Say why no series fits a cell, which has been halved from the width `start`."""
    for way in (-1, 1):
        check_precision(activation, low + way * start / math.pi**5)
    for kink in {low, high} & {*activation.kinks}:
        return ValueError(
            f"the activation is not analytic up to its kink at x = {kink:.6g}, as a root or a "
            "logarithm is not; each piece must go on smoothly past its ends"
        )
    place = 0.0 if not low * high else (low + high) / 2
    return undeclared(place, "a kink, a jump or a singularity")
