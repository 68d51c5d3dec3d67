"""The dense part of one layer on one pair of rows, for any activation. All here is pure.

A row is carried as its standard deviation σ, and a pair as its two gaps 1 ∓ c. A layer's output
over its σ is a unit vector of three orthogonal `Parts`. The next gaps are half the squared
distances between one row's vector and plus or minus the other's. So they are sums of positive
terms, and keep their digits however small they are.

A *chord* is the square root of a gap. It is there for gaps that would underflow.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._runtime.jit import inline
from fastntk._runtime.types import Floats
from fastntk.kernels.networks.layers.network import Input

_ROUNDED_MISMATCH = 1e-30  # a smaller one is only the rounding of the parts


class Gaps(NamedTuple):
    below: Any  # 1 − c
    above: Any  # 1 + c


class Chords(NamedTuple):
    below: Floats  # √(1 − c)
    above: Floats  # √(1 + c)


class Parts(NamedTuple):
    """The sizes of the three parts of a layer's output, over its σ. Their squares add up to 1."""

    skipped: Any
    activated: Any
    bias: Any


class InputRows(NamedTuple):
    """One row of each pair, in the input layer."""

    length: Floats
    length_low: Floats
    root: Floats  # σ₀


def chords_of(signed_gaps: Floats, shorter: Floats) -> Chords:
    """Return the chords of the rows' own angles, given the signed gaps and their roots."""
    longer = np.sqrt(2 - abs(signed_gaps))
    is_obtuse = np.signbit(signed_gaps)
    return Chords(np.where(is_obtuse, longer, shorter), np.where(is_obtuse, shorter, longer))


def with_input_bias(first: Input, x: InputRows, y: InputRows, chords: Chords) -> Chords:
    """Return the chords after the input layer, given those of the rows.

    This is `advance` for the parts cos ψ = √w·length/σ and sin ψ = √b/σ. But its mismatch,
    sin²(ψ − ψ′)/(1 + cos(ψ − ψ′)), keeps all the digits of the difference of the lengths.
    """
    weight = math.sqrt(first.weight_var)
    bias = math.sqrt(first.bias_var)
    cosines = (weight * x.length / x.root) * (weight * y.length / y.root)
    sines = (bias / x.root) * (bias / y.root)
    difference = (x.length - y.length) + (x.length_low - y.length_low)
    sine_of_difference = (weight * difference / x.root) * (bias / y.root)
    root_of_mismatch = sine_of_difference / np.sqrt(1 + cosines + sines)

    root_of_cosines = np.sqrt(cosines)
    below = np.hypot(root_of_mismatch, root_of_cosines * chords.below)
    above = np.hypot(root_of_mismatch, root_of_cosines * chords.above)
    return Chords(below, np.hypot(above, np.sqrt(2 * sines)))


@inline
def advance(x: Parts, y: Parts, earlier: Gaps, activated: Gaps) -> Gaps:
    """Return the gaps after a layer, given those before it and those after its activation.

        1 ∓ c = ‖x − y‖²/2 + Σ_parts x_part·y_part·(1 ∓ c_part)

    The first term is the *mismatch* of the rows' parts. The biases have c_part = 1.
    """
    mismatch = (
        (x.skipped - y.skipped) ** 2 + (x.activated - y.activated) ** 2 + (x.bias - y.bias) ** 2
    ) / 2
    if mismatch <= _ROUNDED_MISMATCH:
        mismatch = 0.0
    of_skipped = x.skipped * y.skipped
    of_activated = x.activated * y.activated
    of_bias = x.bias * y.bias
    return Gaps(
        mismatch + of_skipped * earlier.below + of_activated * activated.below,
        mismatch + of_skipped * earlier.above + of_activated * activated.above + 2 * of_bias,
    )
