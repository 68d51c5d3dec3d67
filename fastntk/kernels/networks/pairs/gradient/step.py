"""One layer on one pair of rows, with two derivatives. All here is pure.

The values go as in `general.step`: a layer's output is a unit vector of three `Parts`, and

    c ← skipped₁·skipped₂·c + activated₁·activated₂·C + bias₁·bias₂.

The *radial* derivative is by log ‖x‖ at a fixed angle, and so is a row's *rate*. The *angular* one
is by the cosine of the angle, at fixed lengths. The parts' squares add up to 1, so what their rates
add to that of c is a sum of terms that all vanish for equal rows:

    −Σ_parts rate·(part₁ − part₂) − Σ_parts rate·part₂·(1 − c_part).

That keeps its digits beside a cusp, which divides it by the angle.
"""

from typing import Any, NamedTuple

from fastntk._numerics.tiny import NOT_ZERO
from fastntk._runtime.jit import inline
from fastntk._runtime.simd import choose, like, sqrt
from fastntk.kernels.networks.pairs.general import step as values
from fastntk.kernels.networks.pairs.general.step import Gaps, InputRow, Parts
from fastntk.kernels.networks.pairs.gradient.activated import ROUNDING, Activated, Entering

PARALLEL = 1e-15  # rows that differ by less, in angle or in relative length, differ by rounding


class Row(NamedTuple):
    """One row, between two layers."""

    variance: Any
    rate: Any  # of log σ
    is_alive: Any  # 0 while a row of zeros has the variance 0, for which a tiny one stands
    magnified: Any  # the error of σ, in roundings


class Stage(NamedTuple):
    """One row, within a layer."""

    variance: Any  # these three are those of `Entering`
    norm: Any
    power: Any
    rate: Any  # of the logarithm of the σ that enters the activation
    scale: Any  # the factor of layer normalisation
    scale_rate: Any  # of its logarithm
    skipped: Any  # the `Parts`
    activated: Any
    bias: Any
    skipped_rate: Any
    activated_rate: Any
    bias_rate: Any
    is_alive: Any
    magnified: Any


class Pair(NamedTuple):
    """A pair of rows, between two layers."""

    below: Any  # 1 − c
    above: Any  # 1 + c
    c_radial: Any
    c_angular: Any
    entry: Any  # K
    radial: Any
    angular: Any
    is_apart: Any  # 0 for equal rows, and else 1
    error: Any  # of the gaps
    wobble: Any  # the error of `c_radial`, in roundings
    doubt: Any  # an estimate of the derivatives' relative error


@inline
def magnitude(x: Any) -> Any:
    return choose(x, x, 0.0 - x)


@inline
def _larger(a: Any, b: Any) -> Any:
    return choose(a - b, a, b)


@inline
def start_row(first: Any, length: Any, is_nonzero: Any) -> Row:
    signal = first.weight_var * length * length
    variance = signal + first.bias_var
    is_alive = choose(is_nonzero + first.bias_var, 1.0, 0.0)
    return Row(variance, signal / variance, is_alive, like(variance, 1.0))


@inline
def input_row(first: Any, length: Any, length_low: Any) -> InputRow:
    over_deviation = 1.0 / sqrt(first.weight_var * length * length + first.bias_var)
    per_length = sqrt(first.weight_var) * over_deviation
    sine = sqrt(first.bias_var) * over_deviation
    return InputRow(length, length_low, length * per_length, sine, per_length)


@inline
def start(first: Any, x: InputRow, y: InputRow, signed_gap: Any) -> Pair:
    """Return the pair after the input layer, whose bias turns each row by an angle ψ.

    There c = cos ψ cos ψ′ cos θ + sin ψ sin ψ′, and the rate of ψ is −sin ψ cos ψ.
    """
    gap = magnitude(signed_gap)
    is_oblique = choose(gap - PARALLEL**2 / 2, 1.0, 0.0)
    gap = gap * is_oblique
    shorter = (y.length - x.length) + (y.length_low - x.length_low)  # by which x is
    is_unlike = choose(magnitude(shorter) - PARALLEL * x.length, 1.0, is_oblique)
    is_apart = choose(signed_gap, is_unlike, 1.0)

    to_one = choose(signed_gap, gap, 2.0 - gap)  # 1 − cos θ
    sine_of_difference = shorter * x.per_length * y.sine
    below, above = values.turned(x, y, sine_of_difference, signed_gap, gap, 1.0)
    c_radial = x.sine * x.cosine * (sine_of_difference - x.sine * y.cosine * to_one)
    size = first.of_product * x.length * y.length
    product = size * choose(signed_gap, 1.0 - gap, gap - 1.0)
    zero = like(gap, 0.0)
    return Pair(
        below=below * is_apart,
        above=above,
        c_radial=c_radial * is_apart,
        c_angular=x.cosine * y.cosine * is_oblique,
        entry=product + first.constant,
        radial=product,
        angular=size * is_oblique,
        is_apart=is_apart,
        error=zero,
        wobble=zero,
        doubt=zero,
    )


@inline
def square_scale(norm_eps: float, row: Row) -> Any:
    """Return what layer normalisation multiplies a variance by. It leaves a variance of 0 alone."""
    if norm_eps < 0:
        return like(row.variance, 1.0)
    return choose(row.is_alive + norm_eps, 1.0 / (row.variance + norm_eps), 1.0)


@inline
def advance_row(layer: Any, norm_eps: float, row: Row, entering: Entering) -> tuple[Stage, Row]:
    """Return a row within a hidden layer and after it. No rate is a difference of large terms."""
    scale = like(row.variance, 1.0)
    passed = like(row.variance, 1.0)  # the derivative of log σ after normalisation, by that before
    scale_rate = like(row.variance, 0.0)
    if norm_eps >= 0:
        square = square_scale(norm_eps, row)
        scale = choose(row.is_alive + norm_eps, sqrt(square), 0.0)
        passed = norm_eps * square
        scale_rate = 0.0 - row.rate * entering.variance
    rate = row.rate * passed
    norm_rate = rate * entering.power

    through_skip = layer.skip * row.variance
    through_weights = layer.weight_var * entering.norm * entering.norm
    variance = through_skip + through_weights + layer.bias_var + NOT_ZERO
    of_skip = through_skip / variance
    of_weights = through_weights / variance  # which is exactly 1 if it is all
    of_bias = layer.bias_var / variance
    growth = of_skip + of_weights * passed * entering.power  # of an error in log σ
    skipped = sqrt(of_skip)
    activated = sqrt(of_weights)
    bias = sqrt(of_bias)
    stage = Stage(
        entering.variance,
        entering.norm,
        entering.power,
        rate,
        scale,
        scale_rate,
        skipped,
        activated,
        bias,
        skipped * (of_bias * row.rate + of_weights * (row.rate - norm_rate)),
        activated * (of_bias * norm_rate + of_skip * (norm_rate - row.rate)),
        0.0 - bias * growth * row.rate,
        row.is_alive,
        row.magnified,
    )
    is_alive = choose(row.is_alive + (layer.bias_var + layer.revives), 1.0, 0.0)
    return stage, Row(variance, growth * row.rate, is_alive, 1.0 + growth * row.magnified)


@inline
def advance(layer: Any, x: Stage, y: Stage, pair: Pair, activated: Activated) -> Pair:
    """Return the pair after a hidden layer, given what its activation makes of it."""
    after = activated.gaps
    C = (after.above - after.below) * 0.5
    C_radial = activated.stretch * pair.c_radial + activated.drift * x.rate
    C_angular = activated.stretch * pair.c_angular

    # K ← size·C + constant + factor·K
    size = layer.of_product * x.norm * y.norm
    of_slope = layer.of_slope * x.scale * y.scale
    factor = layer.of_skip + of_slope * activated.slope
    slope_radial = activated.bend * pair.c_radial + activated.slope_rate * x.rate
    slope_radial += activated.slope * x.scale_rate
    carried = of_slope * pair.entry
    radial = size * (C_radial + C * (x.power * x.rate)) + carried * slope_radial
    angular = size * C_angular + carried * (activated.bend * pair.c_angular)

    gaps = values.advance(
        Parts(x.skipped, x.activated, x.bias),
        Parts(y.skipped, y.activated, y.bias),
        Gaps(pair.below, pair.above),
        after,
    )
    skipped = x.skipped * y.skipped
    through = x.activated * y.activated
    of_parts = (
        x.skipped_rate * (x.skipped - y.skipped + y.skipped * pair.below)
        + x.activated_rate * (x.activated - y.activated + y.activated * after.below)
        + x.bias_rate * (x.bias - y.bias)
    )

    # Errors grow as an angle does. Each part's rounding reaches `c_radial` times the part's rate.
    growth = skipped + through * magnitude(activated.stretch)
    rates = magnitude(x.skipped_rate) + magnitude(x.activated_rate) + magnitude(x.bias_rate)
    doubt = pair.error * activated.sharpness + ROUNDING * pair.wobble * activated.cusp
    doubt += activated.rounding * (x.magnified + y.magnified)
    return Pair(
        below=gaps.below * pair.is_apart,
        above=gaps.above,
        c_radial=(skipped * pair.c_radial + through * C_radial - of_parts) * pair.is_apart,
        c_angular=skipped * pair.c_angular + through * C_angular,
        entry=size * C + layer.constant + factor * pair.entry,
        radial=radial + factor * pair.radial,
        angular=angular + factor * pair.angular,
        is_apart=pair.is_apart,
        error=(growth * pair.error + through * activated.rounding) * pair.is_apart,
        wobble=(growth * pair.wobble + rates) * pair.is_apart,
        doubt=_larger(doubt, pair.doubt),
    )
