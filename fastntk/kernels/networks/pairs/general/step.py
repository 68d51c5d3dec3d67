"""The dense part of one layer on one pair of rows, for any activation. All here is pure.

A row is carried as its standard deviation σ, and a pair as its two gaps 1 ∓ c. A layer's output
over its σ is a unit vector of three orthogonal `Parts`. The next gaps are half the squared
distances between one row's vector and plus or minus the other's. So they are sums of positive
terms, and keep their digits however small they are.
"""

from typing import Any, NamedTuple

from fastntk._runtime.jit import inline
from fastntk._runtime.simd import choose, sqrt

_ROUNDED_MISMATCH = 1e-30  # a smaller one is only the rounding of the parts
_LIFT = 2.0**500  # times a chord, this has a square that neither underflows nor overflows


class Gaps(NamedTuple):
    below: Any  # 1 − c
    above: Any  # 1 + c


class Chords(NamedTuple):
    below: Any  # √(1 − c)
    above: Any  # √(1 + c)


class Parts(NamedTuple):
    """The sizes of the three parts of a layer's output, over its σ. Their squares add up to 1."""

    skipped: Any
    activated: Any
    bias: Any


class InputRow(NamedTuple):
    """One row in the input layer, whose bias turns it by an angle ψ."""

    length: Any
    length_low: Any
    cosine: Any  # cos ψ = √w·length/σ
    sine: Any  # sin ψ = √b/σ
    per_length: Any  # √w/σ


@inline
def turned(
    x: InputRow, y: InputRow, sine_of_difference: Any, signed_gap: Any, gap: Any, one: float
) -> Gaps:
    """Return the gaps after the input layer, in a unit in which 1 is `one`, as the rows' gap is.

    This is `advance` for the parts cos ψ and sin ψ. But its mismatch,
    sin²(ψ − ψ′)/(1 + cos(ψ − ψ′)), keeps all the digits of the difference of the lengths.
    """
    cosines = x.cosine * y.cosine
    sines = x.sine * y.sine
    mismatch = sine_of_difference * sine_of_difference / (1.0 + cosines + sines)
    other_gap = 2 * one - gap
    below = mismatch + cosines * choose(signed_gap, gap, other_gap)
    above = mismatch + cosines * choose(signed_gap, other_gap, gap) + sines * (2 * one)
    return Gaps(below, above)


@inline
def start(x: InputRow, y: InputRow, signed_gap: Any, shorter_chord: Any) -> Chords:
    """Return the chords after the input layer, given the rows' own gap and its root."""
    difference = (x.length - y.length) + (x.length_low - y.length_low)
    sine_of_difference = difference * x.per_length * y.sine * _LIFT
    gap = (shorter_chord * _LIFT) * (shorter_chord * _LIFT)
    below, above = turned(x, y, sine_of_difference, signed_gap, gap, _LIFT**2)
    return Chords(sqrt(below) * (1 / _LIFT), sqrt(above) * (1 / _LIFT))


@inline
def advance(x: Parts, y: Parts, earlier: Gaps, activated: Gaps) -> Gaps:
    """Return the gaps after a layer, given those before it and those after its activation.

        1 ∓ c = ‖x − y‖²/2 + Σ_parts x_part·y_part·(1 ∓ c_part)

    The first term is the *mismatch* of the rows' parts. The biases have c_part = 1.
    """
    skipped = x.skipped - y.skipped
    through = x.activated - y.activated
    bias = x.bias - y.bias
    mismatch = (skipped * skipped + through * through + bias * bias) * 0.5
    mismatch = choose(mismatch - _ROUNDED_MISMATCH, mismatch, 0.0)
    of_skipped = x.skipped * y.skipped
    of_activated = x.activated * y.activated
    of_bias = x.bias * y.bias
    return Gaps(
        mismatch + of_skipped * earlier.below + of_activated * activated.below,
        mismatch + of_skipped * earlier.above + of_activated * activated.above + 2.0 * of_bias,
    )
