"""The operations of `network` on one pair of pixels. All here is pure.

The two pixels have the standard deviations σ and σ′. A ReLU's factor 1 − θ/π needs their angle θ
to all digits, and a Σ near ±σσ′ has lost half of them. So Σ is carried as its *deficits*

    below = σσ′ − Σ        above = σσ′ + Σ,

which a convolution gives as sums of positive terms. Where Σ cannot be negative, as after a ReLU,
the pair is not *signed*, and its `above` is not kept. See "Convolutions" in docs/methods.md.

An activation's *risk* is by how much it would magnify a rounding of Σ/σσ′, in T. erf returns that
beside its pair, and a ReLU the sin θ that gives it.
"""

import math
from typing import Any, NamedTuple

from fastntk._numerics.chebyshev import economised
from fastntk._numerics.tiny import NOT_ZERO
from fastntk._runtime.jit import inline
from fastntk._runtime.simd import choose, fma, horner, like, sqrt
from fastntk.kernels.networks.activations import mixture
from fastntk.kernels.networks.layers.piecewise.block import bent

ROUNDING = 2.0**-52
_LEAST_SINE = 1e-8  # the angle that a rounding of its cosine stands for
_ERF_WIDTH = 0.5  # the square of erf's width, as a `mixture.STEP`

# θ/(π sin θ) in v = 1 − cos θ, for acute angles. It is a cubic in v, of four series in v⁴.
_OVER_SINE = economised(
    [2**k / (math.comb(2 * k, k) * (2 * k + 1) * math.pi) for k in range(60)], terms=20
)
_CUBIC, _QUADRATIC, _LINEAR, _CONSTANT = (_OVER_SINE[k::4] for k in range(4))


class Pixel(NamedTuple):
    root: Any  # σ
    inverse: Any  # 1/σ, or 0 if σ is


class Pair(NamedTuple):
    below: Any
    tangent: Any
    above: Any


class Sums(NamedTuple):
    """The sums over some of a convolution's taps."""

    below: Any
    tangent: Any
    above: Any
    mismatch: Any  # of (σ_tap·σ′/σ − σ′_tap)², where σ and σ′ are the output's


class Weights(NamedTuple):
    """The numbers of a `Convolution`."""

    scale: float
    bias_root: float  # √(bias_var/scale), which is the σ of the bias as one more tap
    constant: float
    carry: float


@inline
def _lesser(a: Any, b: Any) -> Any:
    return choose(a - b, b, a)


@inline
def from_pixels(x: Pixel, y: Pixel, apart: Any, together: Any, carry: float) -> Pair:
    """Return the pair at the input, given ‖x̂ − ŷ‖² and ‖x̂ + ŷ‖² of the pixels' unit vectors."""
    half_size = 0.5 * x.root * y.root
    below = half_size * apart
    above = half_size * together
    return Pair(below, (above - below) * (0.5 * carry), above)


@inline
def ratio(x: Pixel, y: Pixel) -> Any:
    return x.inverse * y.root


@inline
def of_tap(pair: Pair, x_root: Any, y_root: Any, ratio: Any) -> Sums:
    """Return the sums of one tap whose pixels have these σ, given the `ratio` of the output's."""
    difference = x_root * ratio - y_root
    return Sums(pair.below, pair.tangent, pair.above, difference * difference)


@inline
def added(first: Sums, second: Sums) -> Sums:
    return Sums(
        first.below + second.below,
        first.tangent + second.tangent,
        first.above + second.above,
        first.mismatch + second.mismatch,
    )


@inline
def stacked(sums: Sums, x: Pixel, y: Pixel) -> Pair:
    """Return the pair whose Σ is the sum of the taps'.

    The taps' σ make a vector for each image, and these have the lengths σ and σ′. Their inner
    product falls short of σσ′ by σ/2σ′ times the mismatch, and that adds to both deficits.
    """
    share = (0.5 * x.root) * y.inverse
    below = fma(share, sums.mismatch, sums.below)
    return Pair(below, sums.tangent, fma(share, sums.mismatch, sums.above))


@inline
def convolved(sums: Sums, x: Pixel, y: Pixel, weights: Weights) -> Pair:
    """Return the pair after a convolution. Its bias is one more tap, whose two pixels are equal."""
    root = weights.bias_root
    difference = root * ratio(x, y) - root
    mismatch = fma(difference, difference, sums.mismatch)
    pair = stacked(Sums(sums.below, sums.tangent, sums.above + 2 * root * root, mismatch), x, y)
    below = weights.scale * pair.below
    tangent = weights.scale * pair.tangent + weights.constant
    if weights.carry:
        tangent += weights.carry * (x.root * y.root - below)
    return Pair(below, tangent, weights.scale * pair.above)


@inline
def relu(
    pair: Pair, x: Pixel, y: Pixel, slope: float, carry: float, is_signed: bool
) -> tuple[Pair, Any]:
    """Return the pair after a ReLU that keeps the variances, by the dense networks' formulas.

    The bulge (sin θ − θ cos θ)/π is taken as it stands. It cancels at a small angle, but by no more
    than would move that angle by a rounding.
    """
    obtuse = pair.below - pair.above if is_signed else like(pair.below, 0.0)
    v = choose(obtuse, pair.above, pair.below) * (x.inverse * y.inverse)
    square = v * v
    sine = sqrt(v + v - square)
    fourth = square * square
    high = fma(horner(_CUBIC, fourth), v, horner(_QUADRATIC, fourth))
    over_sine = fma(high, square, fma(horner(_LINEAR, fourth), v, horner(_CONSTANT, fourth)))
    bulge = sine * (1 / math.pi - over_sine * (1.0 - v))
    below, above, factor = bent(slope, v, sine * over_sine, bulge, obtuse)
    size = x.root * y.root
    below *= size
    after = Pair(below, factor * pair.tangent + carry * (size - below), size * above)
    return after, choose(size, sine, 1.0)


@inline
def relu_risk(sine: Any) -> Any:
    return 1.0 / (sine + _LEAST_SINE)


@inline
def erf(pair: Pair, x: Pixel, y: Pixel, x_norm: Any, y_norm: Any, carry: float) -> tuple[Pair, Any]:
    """Return the signed pair after erf, whose pixels have the σ `x_norm` and `y_norm`."""
    covariance = (pair.above - pair.below) * 0.5
    p = x.root * x.root
    q = y.root * y.root
    product, slope = mixture.step_moments(p, q, _ERF_WIDTH, covariance, pair.below * pair.above)
    size = x_norm * y_norm
    after = Pair(size - product, slope * pair.tangent + carry * product, size + product)
    steepness = slope * (x.root * y.root) * (math.pi / 2)
    return after, steepness * steepness


@inline
def with_small_deficit(
    after: Pair, before: Pair, x: Pixel, y: Pixel, x_norm: Any, y_norm: Any
) -> tuple[Pair, Any]:
    """Return the pair after erf with the digits of its lesser deficit, and the doubt of its angle.

    That deficit is half of E[(φ(f) ∓ φ(g))²] less the square of the norms' difference. These two
    cancel only where erf is as good as linear, and then the doubt says so.
    """
    obtuse = before.below - before.above
    overlap = choose(obtuse, obtuse, 0.0 - obtuse) * 0.5
    p = x.root * x.root
    q = y.root * y.root
    determinant = before.below * before.above
    distance = mixture.step_distance(p, q, _ERF_WIDTH, _ERF_WIDTH, overlap, determinant)
    size = x_norm * y_norm
    lesser = (distance - (x_norm - y_norm) * (x_norm - y_norm)) * 0.5
    is_near = 0.125 * size - _lesser(after.below, after.above)
    lesser = choose(lesser, lesser, 0.0)
    below = choose(is_near, choose(obtuse, after.below, lesser), after.below)
    above = choose(is_near, choose(obtuse, lesser, after.above), after.above)
    doubt = choose(is_near, _angle_doubt(size, lesser, 4 * ROUNDING * distance, size), 0.0)
    return Pair(below, after.tangent, above), choose(size, doubt, 0.0)


@inline
def _angle_doubt(size: Any, deficit: Any, noise: Any, bound: Any) -> Any:
    """Return σσ′ times the error of an angle, whose deficit has some noise and a sure bound."""
    of_noise = noise / sqrt(2.0 * deficit + 0.5 * noise + NOT_ZERO)
    return sqrt(size) * _lesser(of_noise, sqrt(2.0 * bound))


@inline
def _root_doubt(pixel: Pixel, mean: Any, roundings: float) -> Any:
    """Return the error of a pooled σ, whose square is what is left of the mean σ's."""
    return roundings * mean * mean / (pixel.root + math.sqrt(roundings) * mean + NOT_ZERO)


@inline
def pooled(
    means: Pair, bounds: Pair, x: Pixel, y: Pixel, x_mean: Any, y_mean: Any, roundings: float
) -> tuple[Pair, Any]:
    """Return the pair after a pool, and the doubt of its angle.

    `means` has those of `below` and T over all pairs of taps, and each pixel comes with the mean σ
    of its taps. The deficits that follow from these cancel. But they cannot pass the `bounds`,
    which a convolution over the same taps gives with all digits. So pixels that are equal,
    proportional or opposite throughout their windows stay so.
    """
    size = x.root * y.root
    covariance = x_mean * y_mean - means.below
    below = _lesser(size - covariance, bounds.below)
    above = _lesser(size + covariance, bounds.above)
    pair = Pair(choose(below, below, 0.0), means.tangent, choose(above, above, 0.0))

    noise = _root_doubt(x, x_mean, roundings) * y.root + _root_doubt(y, y_mean, roundings) * x.root
    deficit = _lesser(pair.below, pair.above)
    return pair, noise + _angle_doubt(size, deficit, noise, _lesser(bounds.below, bounds.above))
