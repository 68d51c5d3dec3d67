"""A piecewise linear activation with its dense layer and any skip connection, as one block.

Let c = cos θ be the correlation of two inputs, both of variance q. The block multiplies q by
`growth`, and

    gives the covariance     growth·q·(c + excess)      excess = kink·(κ₁(c) − c), before the bias;
    multiplies the NTK by    growth·(1 − deficit)       deficit = kink·(1 − κ₀(c)) = kink·θ/π.

Of the covariance's term c, the part `share` went through the weights and the rest was skipped. For
the slope s, the kink is share·(1 − s)²/(1 + s²). In w = 1 − |c| the excess and the deficit are √w
times a function that is analytic for |w| < 2, so a layer needs one square root and two polynomials.
The left half follows by reflection, as excess(−c) = excess(c) + kink·c.

Deep layers crowd c against 1, where it has no digits left, so they carry 1 − c = scale·gap. The
`scale` may underflow and the gap does not. Excesses are given over `scale`, and deficits over its
`root`.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics import double_double as dd
from fastntk._numerics.chebyshev import economised, horner
from fastntk._numerics.compensated import Compensated
from fastntk._runtime.jit import helper, inline, jit
from fastntk._runtime.simd import choose, sqrt
from fastntk._runtime.types import Floats
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.layers.piecewise.arc_cosine import next_slope_term

_TERMS = 21  # on [0, 1], their Chebyshev coefficients fall 5.8-fold each
_ARCSINE = [math.comb(2 * k, k) / 8**k / (2 * k + 1) * math.sqrt(2) / math.pi for k in range(60)]
_ANGLE = economised(_ARCSINE, _TERMS)  # θ/(π√w)
_EXCESS = economised([c / (k + 1.5) for k, c in enumerate(_ARCSINE)], _TERMS - 2)  # over w√w


@inline
def _constants(slope: float, weight_var: float, skip: float, out: Floats) -> None:
    s, one, half = dd.of(slope), dd.of(1.0), dd.of(weight_var / 2)
    branch = dd.multiply(half, dd.add(one, dd.multiply(s, s)))
    growth, apart = dd.add(branch, dd.of(skip)), dd.subtract(one, s)
    kink = dd.divide(dd.multiply(half, dd.multiply(apart, apart)), growth)
    orthogonal = (skip + weight_var * (1 + slope) ** 2 / 4) / growth.high
    out[0], out[1], out[2] = growth.high, growth.low, branch.high / growth.high
    out[3], out[4], out[5] = kink.high, kink.low, orthogonal


@jit
def _blocks(runs: Floats, blocks: Floats) -> None:
    """A run is a slope, the numbers of a `Layer`, and a length."""
    for k in range(len(runs)):
        _constants(runs[k, 0], runs[k, 1], runs[k, 3], blocks[k])
        blocks[k, 6] = runs[k, 2]
        for field in range(4):
            blocks[k, 7 + field] = runs[k, 4 + field]


class Block(NamedTuple):
    """A run of equal layers. Each `rest` is what rounding left out of the field before it."""

    growth: float
    growth_low: float
    share: float
    kink: float
    kink_low: float
    orthogonal_factor: float  # 1 − kink/2, to its own relative accuracy
    bias_var: float
    gain: float
    bias_gain: float
    beta_gain: float
    length: float

    @property
    def clearance(self) -> float:
        """How far from ±1 the block leaves the correlation −1."""
        return min(self.kink, 2 * self.orthogonal_factor)


def blocks_of(network: Network) -> Floats:
    """Return a row with the fields of a `Block` for each run."""
    runs: Any = network.runs
    numbers: list[float] = []
    for layer, length in runs:
        numbers += (layer.activation.left_slope, *layer[1:], length)
    blocks = np.empty((len(runs), len(Block._fields)))
    _blocks(np.fromiter(numbers, float, len(numbers)).reshape(-1, 8), blocks)
    return blocks


def blocks_in(table: Floats) -> Iterator[Block]:
    return (Block._make(row.tolist()) for row in table)


class Bend(NamedTuple):
    """What a block's kink does at one correlation. The excess is the sum of its two parts."""

    drop: Any  # kink·θ/π, over the root of the scale
    coarse_excess: Any  # kink/scale at an obtuse angle, which may cancel the gap; else 0
    fine_excess: Any


@inline
def bend(kink: Any, kink_low: Any, gap: Compensated, scale: float, root: float) -> Bend:
    """Return the deficit, and the excess in two parts of which the first may cancel the gap."""
    obtuse = scale * gap.total - 1.0
    near = choose(obtuse, (2 / scale - gap.total) - gap.error, gap.total)  # w/scale
    w, radical = scale * near, sqrt(near)
    angle, excess = radical * horner(_ANGLE, w), (root * near) * radical * horner(_EXCESS, w)
    return Bend(
        kink * choose(obtuse, 1 / root - angle, angle),
        choose(obtuse, kink / scale, 0.0),
        kink * choose(obtuse, excess - near, excess) + choose(obtuse, kink_low / scale, 0.0),
    )


_next_slope_term = inline(next_slope_term)


@helper
def first_factor(kink: float, orthogonal: float, cosine: float, gap: float, out: Floats) -> None:
    """Write the series of 1 − deficit at c = cosine + gap·u."""
    sine, p = math.sqrt(gap * (1 + cosine)), 2 * cosine / (1 + cosine)
    out[0] = orthogonal + kink * math.atan2(cosine, sine) / math.pi
    earlier, y = 0.0, kink / math.pi * gap / sine
    for n in range(1, len(out)):
        out[n] = y * (1 / n)
        earlier, y = y, _next_slope_term(p, n, earlier, y)
