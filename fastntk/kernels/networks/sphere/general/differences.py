"""The series of a smooth dual about a correlation near 1, by central differences in whole numbers.

As in `by_parts`, term m is a mean of h_m(y)² over the inputs' common part y, and with D = d/dy,

    h_m = (sD)^m·exp(s²D²/2)·φ/√m!.

On a grid of step δ, the central difference Δ gives δD = 2·asinh(Δ/2) (Stirling's formula). So only
the differences cancel, and whole numbers hold them. Most of the Gaussian exp(s²D²/2) is B
averagings with the weights 1/4, 1/2 and 1/4, in whole numbers too. What is left is a series in x =
−Δ²/4, and as x is sin²(θ/2) for a wave of θ radians a step, floats can add it up. The cost does not
grow as s → 0.
"""

import math

import numpy as np
from scipy import special

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.progress import track
from fastntk._runtime.types import Big, Floats
from fastntk.kernels.networks.activations.examination.shape import Shape

_TERMS = 40  # of the series in x at low m, for waves of about one radian a step
_ORDERS_A_TERM = 4  # for which that series needs one more term
_AVERAGINGS_A_TERM = 6  # likewise
_ALIAS_FREE = 16  # steps in the width of φ's strip, which leave aliases below e^−60
_PER_DEVIATION = 4  # steps in a standard deviation of y, at least
_SPREAD = 3.0  # radians in s, by which the waves in h_m are quicker than √m
_CAUCHY = 4.0  # the factor by which a bound takes the strip to be narrower than it seems
_NEGLIGIBLE = 40.0  # the logarithm of the share of a term that may be left out
_GUARD = 64  # bits, for a float's digits, and again for the roundings in φ
_FLOAT_BITS = 1000  # of a whole number that becomes a float
_RANGE = 1000.0  # the logarithm by which the density may fall in a chunk, whose root is a float
_WORD = 64  # bits, of which the precisions of φ are multiples
_CHUNK = 1 << 13  # nodes at a time
_OFFSET = 1 / math.pi  # of the nodes, in steps, which keeps them off 0 in sin(x)/x


def _stirling_series(count: int, length: int, ratio: float, averagings: int) -> Floats:
    """Return for each m the series in x of (θ/2√x)^m·exp(−ratio²·θ²/2)/(1 − x)^B."""
    k = np.arange(1.0, length)
    arcsine = np.append(1.0, np.cumprod((2 * k - 1) / (2 * k)) / (2 * k + 1))
    square = 4 * np.convolve(arcsine, arcsine)[: length - 1]  # θ², from x¹ on
    log_slope = averagings - k * square * ratio**2 / 2
    series = np.zeros((count, length))
    series[0, 0] = 1.0
    for n in range(1, length):
        series[0, n] = log_slope[:n] @ series[0, :n][::-1] / n
    for m in range(1, count):
        series[m] = np.convolve(series[m - 1], arcsine)[:length]
    return series


def _count_above(log: float, count: int, width: float, strip: float) -> int:
    """Return from which m on all terms are below e^−log·K(1), by Cauchy's estimate of φ⁽ᵐ⁾."""
    m = np.arange(float(count))
    bounds = special.gammaln(m + 1) + 2 * m * math.log(_CAUCHY * width / strip)
    return int(m[bounds < -log].min(initial=count))


class Differences:
    """The terms of K(cosine + gap·x), with all the digits of those above e^−log·K(1)."""

    def __init__(
        self, shape: Shape, variance: Big, cosine: float, gap: float, count: int, log: float
    ) -> None:
        root = math.sqrt(variance)
        self._shape = shape
        self._log = log
        self._asked = count
        self._width = root * math.sqrt(gap)  # s
        self._spread = root * math.sqrt(cosine)  # of y
        usual = shape.reach(root)
        self._reach = math.sqrt(2 * (log + _NEGLIGIBLE)) + max(usual - math.sqrt(80), 0)
        strip = shape.strip(root * usual, root * self._reach)
        self._count = _count_above(log + _NEGLIGIBLE, count, self._width, strip)
        band = min((self._count + _ALIAS_FREE) / strip, (math.sqrt(count) + _SPREAD) / self._width)
        self._step = 1 / max(band, _ALIAS_FREE / strip, _PER_DEVIATION / self._spread)

    @property
    def _averagings(self) -> int:
        return math.floor(2 * (self._width / self._step) ** 2)

    @property
    def _length(self) -> int:
        """That of the series in x."""
        return _TERMS + self._count // _ORDERS_A_TERM + self._averagings // _AVERAGINGS_A_TERM

    @property
    def _margin(self) -> int:
        """The nodes on either side of y that its h_m take."""
        return self._averagings + self._count // 2 + self._length

    @property
    def _last_node(self) -> int:
        return math.ceil(self._reach * self._spread / self._step)

    @property
    def seconds(self) -> float:
        """An estimate, which is inf if the grid would meet a kink."""
        end = self._last_node + self._margin + 1
        if min(self._shape.nearest_kinks) <= end * self._step:
            return math.inf
        nodes = 2 * self._last_node * (1 + 2 * self._margin / _CHUNK) + 2 * self._margin
        return float(nodes * (1e-4 * (1 + (self._log / 1000) ** 1.6) + 3e-7 * self._margin))

    def _value(self, index: int, unit: int, bits: int) -> int:
        """Return φ at a node, in units of 2^(unit − bits). Where few y fall, fewer bits count."""
        z = max(abs(index) - self._margin - 1, 0) * self._step / self._spread
        needed = max(bits - int(z * z / math.log(16)), 0) + _GUARD
        big = multiprecision.context(_WORD * math.ceil(needed / _WORD), owner="samples of ψ")
        value = self._shape.activation(big, (index + big.mpf(_OFFSET)) * self._step)
        return int(big.ldexp(value, bits - unit))

    def _table(self, nodes: slice, unit: int, bits: int) -> tuple[Floats, Floats]:
        """Return Δⁿ of the averaged φ as rows of floats, and their exponents.

        An odd row belongs half a step to the right of the nodes.
        """
        indices = range(nodes.start - self._margin, nodes.stop + self._margin)
        row = np.array([self._value(index, unit, bits) for index in indices], object)
        for span in threads.spans(0, 2 * self._averagings, _WORD):
            for _ in range(span.start, span.stop):
                row = row[1:] + row[:-1]
            row >>= span.stop - span.start
        length = nodes.stop - nodes.start
        table = np.empty((self._count + 2 * self._length - 2, length))
        exponents = np.empty(len(table))
        for n in range(len(table)):
            own = row[(len(row) - length + 1) // 2 :][:length]
            size = max(own.max(), -own.min()).bit_length()
            shift = max(size - _FLOAT_BITS, 0)
            table[n] = np.ldexp((own >> shift if shift else own).astype(float), shift - size)
            exponents[n] = size + unit - bits
            row = row[1:] - row[:-1]
        return table, exponents

    def _sums(self, nodes: slice, series: Floats, unit: int, bits: int) -> Scaled:
        """Return Σ h_m²·e^(−z²/2) but for its front, and that of the series' last term alone."""
        table, exponents = self._table(nodes, unit, bits)
        places = np.arange(nodes.start, nodes.stop) + _OFFSET + np.c_[[0.0, 0.5]]
        halvings = (places * self._step / self._spread) ** 2 / math.log(16)
        fewest = math.floor(halvings.min())
        roots = np.exp2(fewest - halvings)  # of the density, times 2^fewest
        k = np.arange(self._length)
        sums = Scaled.of(np.zeros((2, self._count)))
        for m in range(self._count):
            rows = table[m::2][: self._length]
            powers = exponents[m::2][: self._length] - 2 * k
            factors = np.ldexp(series[m] * (-1.0) ** k, (powers - powers.max()).astype(np.int64))
            parts = np.array([np.einsum("k,ky->y", factors, rows), factors[-1] * rows[-1]])
            parts *= roots[m % 2]
            shift = math.frexp(abs(parts).max())[1]
            squares = (np.ldexp(parts, -shift) ** 2).sum(axis=1)
            sums[:, m] = Scaled.of(squares, np.full(2, 2 * (powers.max() + shift - fewest)))
        return sums

    def _on_grid(self, mean_square: Big) -> Scaled | None:
        """Return the terms, or None if the grid is too coarse for the series in x."""
        big = multiprecision.precise()
        ratio = big.mpf(self._width) / self._step
        series = _stirling_series(self._count, self._length, float(ratio), self._averagings)
        if not np.isfinite(abs(series).sum()):
            return None
        weight = self._step / self._spread / math.sqrt(2 * math.pi)
        fronts = [big.frexp(ratio ** (2 * m) / big.fac(m)) for m in range(self._count)]
        front = Scaled.of(*np.array(fronts, float).T)
        # A rounding of φ grows by 2ⁿ in Δⁿ.
        growth = front.log() / 2 + np.log(abs(series).sum(axis=1))
        bits = _GUARD + int(((self._log / 2 + growth) / math.log(2) + np.arange(self._count)).max())
        self._shape.activation.check_unchanged()
        sums = Scaled.of(np.zeros((2, self._count)))
        chunk = min(_CHUNK, math.ceil(_RANGE / self._reach * self._spread / self._step))
        for nodes in track(threads.spans(-self._last_node, self._last_node, chunk), "differences"):
            sums = sums + self._sums(nodes, series, int(big.mag(mean_square)) // 2, bits)
        terms, last = (sums[row] * front * Scaled.of(weight) for row in range(2))
        sizes = np.maximum(terms.log(), math.log(mean_square) - self._log)
        return terms if (last.log() < sizes - 2 * _NEGLIGIBLE).all() else None

    def terms(self, mean_square: Big, patience: float) -> Scaled | None:
        """Return None if they would take more seconds than the `patience`."""
        while self.seconds <= patience:
            with np.errstate(all="ignore"):
                terms = self._on_grid(mean_square)
            if terms is not None:
                return Scaled.join(terms, Scaled.of(np.zeros(self._asked - self._count)))
            self._step /= 2
        return None
