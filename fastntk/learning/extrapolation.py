"""From the errors measured on m rows to that on n > m.

By the theory of `learning_curve`, which holds far beyond the sphere, an error is a product

    error = unlearned/(1 − q).

The unlearned part is the labels' noise plus the bias. It never rises with more rows, and levels off
at the noise. The saturation q does not depend on the labels, so labels of pure noise measure it. It
nears 1 at an interpolation peak, and falls like 1/n past the last one. A power law through the
errors themselves would take the far side of a peak for learning, so the two factors are continued
apart, each by its own last slope on logarithmic axes.

The ridge enters through ridge/n, so the errors on s rows are measured with s/n of it. What a
weaker ridge per row will gain is then measured too, and not extrapolated.

The constants are fits to real regressions, and `tools/study_data_curves.py` checks them on others.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

# A floor may be at hand or far away, so the unlearned part falls at half of its last slope.
_CONTINUED = 0.5

# What each of these adds to the standard deviation of the error's logarithm:
_DOUBT_OF_FALL = 0.42  # the whole fall of the unlearned part, at its last slope
_DOUBT_OF_RISE = 0.8  # the whole rise of 1/(1 − q), at the last slope of q
_DOUBT_OF_GAIN = 0.18  # log 1/(1 − q) itself, for each factor e of rows, as large gains scatter
_DOUBT_OF_ANY = 0.04  # each factor e of rows, for what no slope foretells

_STEEPEST = 1.0  # slope of q, which is n/rank before the peak of a finite rank, and rank/n past it
_LARGEST_RISE = 3.0  # of 1/(1 − q); more than that is the foot of a peak, whose height is unknown


class Estimate(NamedTuple):
    """A mean squared error, and how far it can be trusted."""

    error: float
    log_deviation: float  # the standard deviation of its logarithm


class Measurement(NamedTuple):
    """The result of leave-one-out, on training sets of one size."""

    samples: int
    estimate: Estimate
    noise_gain: float  # the mean square of the predictions, for labels of unit noise: q/(1 − q)

    @property
    def saturation(self) -> float:
        """The saturation q."""
        return self.noise_gain / (1 + self.noise_gain)

    @property
    def unlearned(self) -> float:
        """The unlearned part, error·(1 − q)."""
        return self.estimate.error / (1 + self.noise_gain)


def _slope(early: Measurement, late: Measurement, part: Callable[[Measurement], float]) -> float:
    """Return the exponent of the power law through two values of a part, or 0 if one is 0."""
    if not (part(early) and part(late)):
        return 0.0
    return (math.log(part(late)) - math.log(part(early))) / math.log(late.samples / early.samples)


def _gain(last: Measurement, exponent: float, span: float) -> float:
    """Return the factor by which 1/(1 − q) changes, if q ∝ n^exponent while log n grows by `span`.

    It is infinite if q reaches 1 on the way.
    """
    reciprocal = 1 - last.noise_gain * math.expm1(exponent * span)
    return 1 / reciprocal if reciprocal > 0 else math.inf


def _measurements(
    measure: Callable[[int, float], Measurement], rows: int, samples: int, ridge: float
) -> list[Measurement]:
    """Measure on a half, three quarters and all of the rows, at the ridge per row of `samples`."""
    sizes = [rows // 2 - 1, 3 * rows // 4 - 1, rows - 1]
    try:
        return [measure(size, ridge * size / samples) for size in sizes]
    except ValueError as error:
        raise ValueError(
            f"samples = {samples:,} is judged by fits with as little as 1/"
            f"{math.ceil(samples / min(sizes))} of the ridge, and for one of those {error}"
        ) from error


def extrapolate(
    measure: Callable[[int, float], Measurement], rows: int, samples: int, ridge: float
) -> Estimate:
    """Return the error at more samples than there are rows. `measure` takes a size and a ridge."""
    half, three_quarters, last = _measurements(measure, rows, samples, ridge)
    span = math.log(samples / last.samples)

    # The logarithm by which the unlearned part would fall, at its last slope.
    fall = span * max(-_slope(half, last, lambda point: point.unlearned), 0)

    # The saturation is smooth, so its slope can take a nearer point than the noisy unlearned part.
    slope = _slope(three_quarters, last, lambda point: point.saturation)
    slope = min(max(slope, -_STEEPEST), _STEEPEST)
    rise = _gain(last, max(slope, 0), span)
    if rise > _LARGEST_RISE:
        peak = last.samples * last.saturation ** (-1 / slope)  # where q would reach 1
        raise ValueError(
            f"samples = {samples:,} cannot be foreseen from {rows:,} rows, as the error is heading "
            f"for an interpolation peak near {peak:,.0f} samples; use a larger ridge, or samples "
            f"up to {last.samples:,}"
        )

    # Only a rise like n/rank, of slope 1, tends to go on. Squaring damps the gentler ones.
    continued_slope = slope**2 if slope > 0 else slope
    gain = _gain(last, continued_slope, span)
    return Estimate(
        error=last.estimate.error * math.exp(-_CONTINUED * fall) * gain,
        log_deviation=math.hypot(
            last.estimate.log_deviation,
            _DOUBT_OF_FALL * fall,
            _DOUBT_OF_RISE * math.log(rise),
            _DOUBT_OF_GAIN * math.log1p(last.noise_gain) * span,
            _DOUBT_OF_ANY * span,
        ),
    )
