"""What an activation makes of a pair of rows, with its derivatives. All here is pure.

The rows enter with the deviations σ₁ and σ₂ and the correlation c, and leave with the correlation
C, which is E[φφ] over the two rows' *norms* √E[φ²]. A *rate* is a derivative by log σ₁ at fixed c.
"""

import math
from typing import Any, NamedTuple

from fastntk._numerics.tiny import NOT_ZERO
from fastntk._runtime.jit import inline
from fastntk._runtime.simd import choose, like, sqrt
from fastntk.kernels.networks.activations import mixture
from fastntk.kernels.networks.activations.mixture import Mixture
from fastntk.kernels.networks.pairs.general.closed_forms import piecewise_linear
from fastntk.kernels.networks.pairs.general.step import Gaps

ROUNDING = 2.0**-52


class Entering(NamedTuple):
    """One row at an activation."""

    variance: Any  # σ², after any normalisation
    norm: Any
    power: Any  # the rate of the norm's logarithm


class Activated(NamedTuple):
    gaps: Gaps  # 1 ∓ C
    stretch: Any  # dC/dc
    drift: Any  # the rate of C
    slope: Any  # E[φ′φ′]
    bend: Any  # its derivative by c
    slope_rate: Any
    rounding: Any  # the error of the gaps, past their own relative one
    sharpness: Any  # the relative error of these results, for a unit of error in c
    cusp: Any  # 1/√(1 − c²) at a kink, and else 0


@inline
def kinked_row(left_slope: float, variance: Any) -> Entering:
    norm = sqrt(variance * ((1 + left_slope**2) / 2))
    return Entering(variance, norm, like(variance, 1.0))


@inline
def kinked(left_slope: float, gaps: Gaps, are_alive: Any) -> Activated:
    """Return what a piecewise linear activation gives. At c = ±1 the cusp's term is left out.

    A row whose variance is 0 counts as orthogonal to every row.
    """
    obtuse = choose(are_alive, gaps.below - gaps.above, 0.0)
    near = choose(are_alive, choose(obtuse, gaps.above, gaps.below), 1.0)
    chord = sqrt(near)
    below, above, stretch = piecewise_linear(left_slope, chord, obtuse)
    over_sine = 1.0 / (sqrt(near * (2.0 - near)) + NOT_ZERO)
    bend = choose(near * are_alive, over_sine * ((1 - left_slope) ** 2 / (2 * math.pi)), 0.0)
    cusp = choose(chord - ROUNDING, over_sine, 1 / ROUNDING)
    sharpness = cusp * cusp
    zero = like(near, 0.0)
    slope = stretch * ((1 + left_slope**2) / 2)
    return Activated(Gaps(below, above), stretch, zero, slope, bend, zero, zero, sharpness, cusp)


@inline
def smooth_row(mix: Mixture, variance: Any) -> Entering:
    moments = mixture.with_rates(mix, variance, variance, variance, like(variance, 0.0))
    square = moments.product + NOT_ZERO
    return Entering(variance, sqrt(square), moments.product_rate / square)


@inline
def smooth(mix: Mixture, x: Entering, y: Entering, gaps: Gaps) -> Activated:
    """Return what a mixture gives. By Price's theorem, E[φφ] has the derivative E[φ′φ′] by Σ."""
    size = sqrt(x.variance) * sqrt(y.variance)
    covariance = size * ((gaps.above - gaps.below) * 0.5)
    determinant = (size * gaps.below) * (size * gaps.above)
    moments = mixture.with_rates(mix, x.variance, y.variance, covariance, determinant)
    over_norms = 1.0 / (x.norm * y.norm)
    correlation = moments.product * over_norms
    width = mix.square_widths[0]
    # An earlier smooth layer can round a gap to below 0, which must not hide the doubt.
    square_root = choose(determinant, determinant, 0.0) + width * (x.variance + y.variance + width)
    return Activated(
        gaps=Gaps(1.0 - correlation, 1.0 + correlation),
        stretch=size * over_norms * moments.slope,
        drift=moments.product_rate * over_norms - correlation * x.power,
        slope=moments.slope,
        bend=size * moments.bend,
        slope_rate=moments.slope_rate,
        rounding=like(size, ROUNDING),
        sharpness=size * size / square_root,
        cusp=like(size, 0.0),
    )
