"""The series of a smooth dual about a correlation near 1, by central differences in whole numbers.

As in `by_parts`, term m is the mean of h_m(y)² over the inputs' common part y, and s² is the
variance that they do not share. With D = d/dy,

    h_m = (sD)^m·exp(s²D²/2)·φ/√m!.

On a grid of step δ, the central difference Δ gives δD = 2·asinh(Δ/2), which is the operator form
of Stirling's interpolation formula. A wave of θ radians a step sees x = −Δ²/4 as sin²(θ/2), and one
averaging with the weights 1/4, 1/2 and 1/4 as 1 − x. With ρ = s/δ and B = ⌊2ρ²⌋ averagings,

    h_m = ρ^m/√m! · S_m(x) · Δ^m (1 − x)^B φ        S_m = (θ/2√x)^m·exp(−ρ²θ²/2)/(1 − x)^B.

Only the differences cancel, and whole numbers hold them. The averagings make up most of the
Gaussian exp(s²D²/2), and they are done in whole numbers too. What is left is the power series S_m,
which floats can add up. The trapezoid rule on the same grid takes the mean over y. The cost does
not grow as s → 0, whereas the number of Hermite coefficients that would be needed does.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.progress import track
from fastntk._runtime.types import Big, Floats
from fastntk.kernels.networks.activations.examination import precise, reach
from fastntk.kernels.networks.activations.examination.shape import Shape

# The length of the series S_m
_FIRST_LENGTH = 40  # at low m, for waves of about one radian a step
_ORDERS_A_TERM = 4  # it needs one more term for so many more m
_AVERAGINGS_A_TERM = 6  # and for so many more averagings

# The grid
_STEPS_A_STRIP = 16  # at least, in the height of φ's strip, which leaves aliases below e^−60
_STEPS_A_DEVIATION = 4  # at least, in a standard deviation of y
_EXTRA_RADIANS = 3.0  # in s, by which the waves in h_m are quicker than √m
_OFFSET = 1 / math.pi  # of the nodes, in steps, which keeps them off the 0/0 in sin(x)/x
_CHUNK = 1 << 13  # the most nodes at a time
_LOG_RANGE = 1000.0  # by which the density may fall within a chunk, so that its root is a float

_CAUCHY = 4.0  # Cauchy's estimate takes the strip to be this much narrower than it seems
_NEGLIGIBLE = 40.0  # e^−40 of a term may be left out
_GUARD = 64  # bits, for a float's digits, and as many again for the roundings in φ
_SPARE_BITS = 16  # of that guard, which φ may use up by being larger than √K(1)
_FLOAT_BITS = 1000  # the most that a whole number may have to become a float
_WORD = 64  # bits; precisions are multiples of it, and sums grow by as much between two shifts

# The model of the time
_VALUE_SECONDS = 1e-4  # for one value of φ at a low precision
_DEAR_NATS = 1000  # the accuracy at which that has doubled
_PRODUCT_POWER = 1.6  # of the number of bits, in the time of Karatsuba's multiplication
_SUM_SECONDS = 3e-7  # for each node and each step of its margin


class FixedPoint(NamedTuple):
    """Whole numbers that stand for multiples of 2^(unit − bits)."""

    unit: int  # 2^unit is about √K(1)
    bits: int


def _stirling_series(count: int, length: int, ratio: float, averagings: int) -> Floats:
    """Return S_m in a row for each m < count, with `ratio` for ρ."""
    k = np.arange(1.0, length)
    arcsine = np.append(1.0, np.cumprod((2 * k - 1) / (2 * k)) / (2 * k + 1))  # θ/2√x
    angle_square = 4 * np.convolve(arcsine, arcsine)[: length - 1]  # θ², from x¹ on
    log_slope = averagings - k * angle_square * ratio**2 / 2  # S_0′/S_0
    series = np.zeros((count, length))
    series[0, 0] = 1.0
    for n in range(1, length):
        series[0, n] = log_slope[:n] @ series[0, :n][::-1] / n
    for m in range(1, count):
        series[m] = np.convolve(series[m - 1], arcsine)[:length]
    return series


def _count_above(nats: float, count: int, width: float, strip: float) -> int:
    """Return the m from which all terms are below e^−nats of φ² in its strip, or `count`.

    The terms from m on add up to at most s^2m·E[(φ⁽ᵐ⁾)²]/m!, and Cauchy's estimate bounds φ⁽ᵐ⁾.
    """
    m = np.arange(float(count))
    log_bounds = special.gammaln(m + 1) + 2 * m * math.log(_CAUCHY * width / strip)
    return int(m[log_bounds < -nats].min(initial=count))


class Differences:
    """The terms of K(cosine + gap·x), with all the digits of those above e^−nats·K(1)."""

    def __init__(
        self, shape: Shape, variance: Big, cosine: float, gap: float, count: int, nats: float
    ) -> None:
        root = math.sqrt(variance)
        self._shape = shape
        self._nats = nats
        self._mean_square = precise.means(shape, variance).square  # K(1)
        self._width = root * math.sqrt(gap)  # s
        self._spread = root * math.sqrt(cosine)  # the standard deviation of y

        # The reach is in those standard deviations. A φ that grows needs more than the density.
        usual_reach = shape.reach(root)
        self._reach = math.sqrt(2 * (nats + _NEGLIGIBLE)) + max(usual_reach - reach.LEAST, 0)
        strip = shape.strip(root * usual_reach, root * self._reach)
        # At a small variance, φ may be far larger in its strip than where the inputs fall.
        log_excess = max(2 * math.log(shape.central_size) - math.log(self._mean_square), 0)
        self._count = _count_above(nats + _NEGLIGIBLE + log_excess, count, self._width, strip)
        self._zeros = count - self._count  # the later terms, which are too small to compute

        # The waves that make up h_m peak at m/strip, unless the Gaussian cuts them off sooner.
        by_strip = (self._count + _STEPS_A_STRIP) / strip
        by_gaussian = (math.sqrt(count) + _EXTRA_RADIANS) / self._width
        band = min(by_strip, by_gaussian)
        self._step = 1 / max(band, _STEPS_A_STRIP / strip, _STEPS_A_DEVIATION / self._spread)

    # The sizes that follow from the step, which `terms` may halve

    @property
    def _averagings(self) -> int:
        return math.floor(2 * (self._width / self._step) ** 2)

    @property
    def _series_length(self) -> int:
        for_orders = self._count // _ORDERS_A_TERM
        return _FIRST_LENGTH + for_orders + self._averagings // _AVERAGINGS_A_TERM

    @property
    def _margin(self) -> int:
        """How many nodes on either side of y enter its h_m."""
        return self._averagings + self._count // 2 + self._series_length

    @property
    def _last_node(self) -> int:
        return math.ceil(self._reach * self._spread / self._step)

    @property
    def seconds(self) -> float:
        """An estimate of the time, which is inf if the grid would meet a kink."""
        end = (self._last_node + self._margin + 1) * self._step
        if min(self._shape.nearest_kinks) <= end:
            return math.inf
        nodes = 2 * self._last_node * (1 + 2 * self._margin / _CHUNK) + 2 * self._margin
        for_value = _VALUE_SECONDS * (1 + (self._nats / _DEAR_NATS) ** _PRODUCT_POWER)
        return float(nodes * (for_value + _SUM_SECONDS * self._margin))

    def _halvings(self, place: Floats | float) -> Floats | float:
        """Return log₂ of the fall in the root of y's density, so many steps from 0."""
        return (place * self._step / self._spread) ** 2 / math.log(16)

    def _sample(self, index: int, bits: int) -> Big:
        big = multiprecision.context(_WORD * math.ceil(bits / _WORD), owner="samples of ψ")
        return self._shape.function(big, (index + big.mpf(_OFFSET)) * self._step)

    def _value(self, index: int, scale: FixedPoint) -> int:
        """Return φ at a node, as a whole number. Where few y fall, its last bits may be wrong.

        The error must be small beside 2^unit. But the roundings go with the largest number in φ's
        formula, which is φ itself where that is large, and is not small in e^x − 1 near 0.
        """
        nearest_user = max(abs(index) - self._margin - 1, 0)
        needed = max(scale.bits - int(self._halvings(nearest_user)), 0) + _GUARD
        size = max(math.frexp(self._shape.central_size)[1], scale.unit)  # in bits
        value = self._sample(index, needed + size - scale.unit)
        if value.context.mag(value) > size + _SPARE_BITS:
            value = self._sample(index, needed + value.context.mag(value) - scale.unit)
        return int(value.context.ldexp(value, scale.bits - scale.unit))

    def _differences(self, nodes: slice, scale: FixedPoint) -> tuple[Floats, Floats]:
        """Return Δⁿ(1 − x)^B φ at the nodes as a row of floats for each n, and each row's exponent.

        An odd row belongs half a step to the right of the nodes.
        """
        indices = range(nodes.start - self._margin, nodes.stop + self._margin)
        values = np.array([self._value(index, scale) for index in indices], object)
        for span in threads.spans(0, 2 * self._averagings, _WORD):  # two sums to an averaging
            for _ in range(span.start, span.stop):
                values = values[1:] + values[:-1]
            values >>= span.stop - span.start

        length = nodes.stop - nodes.start
        table = np.empty((self._count + 2 * self._series_length - 2, length))
        exponents = np.empty(len(table))
        for n in range(len(table)):
            at_nodes = values[(len(values) - length + 1) // 2 :][:length]
            bits = max(at_nodes.max(), -at_nodes.min()).bit_length()
            dropped = max(bits - _FLOAT_BITS, 0)
            if dropped:
                at_nodes = at_nodes >> dropped
            table[n] = np.ldexp(at_nodes.astype(float), dropped - bits)
            exponents[n] = bits + scale.unit - scale.bits
            values = values[1:] - values[:-1]
        return table, exponents

    def _sums(self, nodes: slice, series: Floats, scale: FixedPoint) -> Scaled:
        """Return Σ (S_m·Δ^m (1 − x)^B φ)²·exp(−y²/2qc) over the nodes, for each m.

        A second row has the same with only the last term of S_m, which shows the truncation.
        """
        table, exponents = self._differences(nodes, scale)
        places = np.arange(nodes.start, nodes.stop) + _OFFSET + np.c_[[0.0, 0.5]]  # by parity of m
        halvings = np.asarray(self._halvings(places))
        fewest = math.floor(halvings.min())
        density_roots = np.exp2(fewest - halvings)  # times 2^fewest
        k = np.arange(self._series_length)
        sums = Scaled.of(np.zeros((2, self._count)))
        for m in range(self._count):
            # x^k·Δ^m is (−1/4)^k·Δ^(m + 2k).
            rows = table[m::2][: len(k)]
            powers = exponents[m::2][: len(k)] - 2 * k
            factors = np.ldexp(series[m] * (-1.0) ** k, (powers - powers.max()).astype(np.int64))
            whole = np.einsum("k,ky->y", factors, rows)
            last_term = factors[-1] * rows[-1]
            weighted = np.array([whole, last_term]) * density_roots[m % 2]
            shift = math.frexp(abs(weighted).max())[1]
            squares = (np.ldexp(weighted, -shift) ** 2).sum(axis=1)
            sums[:, m] = Scaled.of(squares, np.full(2, 2 * (powers.max() + shift - fewest)))
        return sums

    def _on_grid(self) -> Scaled | None:
        """Return the terms, or None if the grid is too coarse for the series S_m to converge."""
        big = multiprecision.precise()
        ratio = big.mpf(self._width) / self._step
        series = _stirling_series(self._count, self._series_length, float(ratio), self._averagings)
        if not np.isfinite(abs(series).sum()):
            return None
        split_fronts = [big.frexp(ratio ** (2 * m) / big.fac(m)) for m in range(self._count)]
        fronts = Scaled.of(*np.array(split_fronts, float).T)  # ρ^2m/m!

        # A rounding of φ grows by 2^m in Δ^m, and then by the sizes of the front and the series.
        log_growth = fronts.log() / 2 + np.log(abs(series).sum(axis=1))
        lost_bits = (self._nats / 2 + log_growth) / math.log(2) + np.arange(self._count)
        scale = FixedPoint(
            unit=int(big.mag(self._mean_square)) // 2, bits=_GUARD + int(lost_bits.max())
        )

        self._shape.function.check_unchanged()
        chunk = min(_CHUNK, math.ceil(_LOG_RANGE / self._reach * self._spread / self._step))
        sums = Scaled.of(np.zeros((2, self._count)))
        for nodes in track(threads.spans(-self._last_node, self._last_node, chunk), "differences"):
            sums = sums + self._sums(nodes, series, scale)
        weight = Scaled.of(self._step / self._spread / math.sqrt(2 * math.pi))
        terms = sums[0] * fronts * weight
        truncations = sums[1] * fronts * weight  # are squares too
        sizes = np.maximum(terms.log(), math.log(self._mean_square) - self._nats)
        return terms if (truncations.log() < sizes - 2 * _NEGLIGIBLE).all() else None

    def terms(self, patience: float) -> Scaled | None:
        """Return the terms, or None if they would take over `patience` seconds."""
        while self.seconds <= patience:
            with np.errstate(all="ignore"):
                terms = self._on_grid()
            if terms is not None:
                return Scaled.join(terms, Scaled.of(np.zeros(self._zeros)))
            self._step /= 2
        return None
