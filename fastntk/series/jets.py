"""Jets: short Taylor series of a kernel, at many points near ±1 at once.

At u = e^−t, with the gap g = 1 − u, the *jet* of K(u) = Σ a_n uⁿ is its series in x at u + g·x,

    S_m = K⁽ᵐ⁾(u)·g^m/m! = Σ_n a_n C(n, m) g^m u^(n−m).

That is a Taylor shift, which `shift.about_many` takes for a listed series. The S_m are positive and
add up to K(1). They show the coefficients near n = m/g to their own relative accuracy, however far
out that is. "Past the table" in docs/methods.md says what they are for. Arrays have a row for each
m, and a column for each t.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats

MOST = 17  # terms of a jet
STEP = 0.13  # in log n, of a trapezoid rule that sums the shares of the a_n in those terms to eps
_ONSET = 56  # the node of a stretched rule at which its nodes begin to move apart
_ONSET_WIDTH = 10  # the number of nodes over which they begin, so gently that the rule stays exact


class Jets(NamedTuple):
    """The jets of a kernel near both ends."""

    right: Floats  # of K(u), over the unit
    left: Floats  # of K(−u), over the unit
    unit: Scaled  # about K(1)
    floor: float = 1e-290  # the least absolute error that a term may be taken to have
    parts: Floats | None = None  # the jets of K's even and odd part, if each has its own digits


def stretched_rule(last: float, step: float = STEP) -> tuple[Floats, Floats]:
    """Return nodes and weights for f(0) + f(1) + …, where f is smooth in log n, and gone at `last`.

    A sum is a trapezoid rule already, and stays one under a smooth change of variable. With i₀ and
    w for the onset and its width, the nodes are

        n(i) = i + exp(step·(i − i₀) − e^((i₀ − i)/w)),

    and the weights are n′(i). So they start as the whole numbers, and end `step` apart in log n.
    """
    i = np.arange(_ONSET + 2 * _ONSET_WIDTH + math.log(last + 1) / step)
    damping = np.exp((_ONSET - i) / _ONSET_WIDTH)
    stretch = np.exp(step * (i - _ONSET) - damping)
    return i + stretch, 1 + stretch * (step + damping / _ONSET_WIDTH)


@jit
def product(a: Floats, b: Floats) -> Floats:
    """Return the product Σ_j a_j·b_{m−j} of two arrays of jets, with as many terms as `a` has."""
    out = np.zeros(a.shape)
    for m in range(len(a)):
        total = out[m]
        for j in range(m + 1):
            first = a[j]
            second = b[m - j]
            for point in range(len(total)):
                total[point] += first[point] * second[point]
    return out


def compose(outer: Floats, inner: Floats) -> Floats:
    """Return outer(inner(x)) by Horner's rule. The constant term of `inner` counts as 0."""
    total = outer[-1:]
    for m in range(len(outer) - 2, -1, -1):
        total = np.vstack([outer[m], product(total, inner[1:])])
    return total
