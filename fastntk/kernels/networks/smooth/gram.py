"""Gram entries of smooth networks.

Two things can make float64 too short. Near an unstable fixed point, the layers magnify an error in
a row's variance; and in a chaotic network, or at a large variance, they magnify an error in the
correlation of two nearly parallel rows. Both are measured, by a tiny imaginary noise, and the few
rows or pairs that need it are computed in mpmath.

A network may be so chaotic that rounding alone parts a row from itself. Noise shows nothing there,
as the harm is done, so then all pairs that start too close for float64 go to mpmath.
"""

import functools
import math
from typing import Any

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics import multiprecision
from fastntk._runtime import threads
from fastntk._runtime.types import Flags, Floats
from fastntk.gram.tile import LANES, filled
from fastntk.kernels.networks.activations import smooth
from fastntk.kernels.networks.network import IMAGINARY_STEP
from fastntk.kernels.networks.smooth import pairs, sampled
from fastntk.kernels.networks.smooth.network import Network, Weights, exact_variances

_ROUNDING = 3e-16  # of a correlation or a variance, in one layer
_TRUSTED = 3e-13  # the most that the estimate of an error may be
_SAME = 1e-40  # a smaller gap, between rows of one length, means the same row
_CLOSE = 1e-10  # a squared distance over a variance, of which float64 keeps too few digits
_PARTED = 1e-6  # of K(x, x)
_KEPT_TERMS = 1 << 22  # Hermite coefficients that are computed once, and not for each tile
_MOST_EXACT = 10**6  # closed forms in mpmath for one tile, which is about a minute
_BATCH = 1 << 22  # closed forms in one compiled call


def _noise(network: Network) -> Any:
    """Roundings add up like a random walk, so the later ones count for less."""
    return 1j * IMAGINARY_STEP / np.sqrt(np.maximum(np.arange(network.depth + 1.0), 1))


def _weights(network: Network, by_log: str | None) -> Weights:
    """Give one parameter's logarithm an imaginary step; "" only makes them complex."""
    if by_log is None:
        return network.weights
    steps = {"weight_var": 1, "bias_var": 1, "input_var": 1, "beta": 2}
    values = (
        x * (1 + 1j * IMAGINARY_STEP * n * (name == by_log))
        for x, (name, n) in zip(network.weights, steps.items(), strict=False)
    )
    w, b, input_var, square_beta = values
    return Weights(w, b, input_var, square_beta, network.skip, network.damping)


@functools.lru_cache(maxsize=16)
def _exact_orbit(network: Network, length: float, error: float) -> tuple[Floats, Floats]:
    """Return a row's variances, and their derivatives by the logarithm of its length."""
    big = multiprecision.precise()
    exact, nudge = big.mpf(length) + error, big.ldexp(1, -90)
    orbit = exact_variances(big, network, exact**2, network.depth)
    nudged = exact_variances(big, network, (exact * (1 + nudge)) ** 2, network.depth)
    slopes = [(y - x) / nudge for x, y in zip(orbit, nudged, strict=True)]
    return np.array(orbit, float), np.array(slopes, float)


class Side:
    """The rows of X or of Y, by their lengths: their variances in every layer, and K(x, x)."""

    def __init__(self, network: Network, name: str, lengths: Floats, errors: Floats) -> None:
        """`errors` are what rounding has left out of the lengths."""
        self.network, self.lengths, self.errors = network, lengths, errors
        noisy, _ = self.orbits(_weights(network, ""), _noise(network))
        if not (fits := (noisy.real <= limits.SMOOTH_VARIANCE).all(axis=0)).all():
            raise ValueError(
                f"{name} must have rows whose variance stays below {limits.SMOOTH_VARIANCE:.0e} in "
                f"every layer, but row {fits.argmin()} does not; use shorter rows, or a smaller "
                "weight_var"
            )
        self.variances = noisy.real.copy()
        self._mend((abs(noisy.imag) / (noisy.real + 1e-300)).max(axis=0) / IMAGINARY_STEP)
        self.diagonal = self.variances[-1]
        if network.tangent:
            _, self.diagonal = self.orbits(
                network.weights, np.zeros(network.depth + 1), self.variances
            )

    def orbits(self, weights: Weights, noise: Any, given: Any = None) -> tuple[Any, Any]:
        """Return the variances and N(x, x), each distinct length going through the layers once."""
        network = self.network
        distinct, places = np.unique(self.lengths, return_inverse=True)
        if given is not None:
            distinct, places = self.lengths, np.arange(len(self.lengths))
        variances, tops = (
            np.zeros((network.depth + 1, len(distinct)), noise.dtype),
            np.empty(len(distinct), noise.dtype),
        )
        with np.errstate(all="ignore"):
            variances[0] = (distinct**2 * weights.input_var + weights.bias_var) * (1 + noise[0])
        variances = variances if given is None else given

        def run(span: slice) -> None:
            part, count = filled(variances[:, span]), span.stop - span.start
            found = np.empty(part.shape[1], part.dtype)
            pairs.orbits(network.mixture, weights, noise, given is not None, part, found)
            variances[:, span], tops[span] = part[:, :count], found[:count]

        work = network.depth * len(network.mixture.squares) ** 2
        threads.for_each(run, threads.spans(0, len(distinct), min(_BATCH // work + LANES, 1024)))
        return variances[:, places], tops[places]

    def _mend(self, magnified: Floats) -> None:
        """Recompute the variances that float64 has lost. Nearly equal rows share the work."""
        todo = np.flatnonzero(magnified * _ROUNDING > _TRUSTED / 4)
        while len(todo):
            first = todo[0]
            centre, slopes = _exact_orbit(self.network, self.lengths[first], self.errors[first])
            apart = (
                (self.lengths[todo] - self.lengths[first])
                + (self.errors[todo] - self.errors[first])
            ) / self.lengths[first]
            near = abs(apart) * (abs(slopes) / (centre + 1e-300)).max() < 1e-8
            self.variances[:, todo[near]] = centre[:, None] + np.outer(slopes, apart[near])
            todo = todo[~near]


class Entries:
    """The entries between two sides, or their derivatives by the logarithm of a parameter."""

    def __init__(self, left: Side, right: Side, by_log: str | None) -> None:
        self._left, self._right, self._by_log = left, right, by_log
        network = self._network = left.network
        self._weights = _weights(network, by_log)
        self._noise = np.zeros(network.depth + 1, complex if by_log else float)
        self._variances = [side.variances for side in (left, right)]
        if by_log:
            self._variances = [
                side.variances + 1j * side.orbits(self._weights, self._noise)[0].imag
                for side in (left, right)
            ]
        largest = np.maximum(left.variances.max(axis=1), right.variances.max(axis=1))
        self._counts = [sampled.count(network.row, q) for q in largest[:-1].tolist()]
        self._most_error = _TRUSTED * max(1, network.depth / limits.SMOOTH_DEPTH[False]) ** 2
        twins = np.ones(1) if by_log else self._twins()
        self._parts_twins = not (abs(twins.real - 1) < _PARTED).all()
        self.is_delicate = self._parts_twins or self._is_doubtful(twins).any()
        if self.is_delicate:  # then the noise must meet the same formulas as the variances did
            self._counts = [0] * network.depth
        self._starts = np.cumsum([0, *(count and count + 1 for count in self._counts)])
        self._kept: list[Any] = [None, None]
        if self._starts[-1] * (len(left.lengths) + len(right.lengths)) < _KEPT_TERMS:
            kept = self._table(0, slice(None))
            self._kept = [kept, kept if right is left else self._table(1, slice(None))]
        closed = 5 * len(network.mixture.squares) ** 2
        self.cost = sum(count / 5 or closed for count in self._counts) * (
            5 if by_log or self.is_delicate else 1
        )

    def _table(self, which: int, span: slice) -> Any:
        if self._kept[which] is not None:
            return self._kept[which][:, span]
        variances, row = self._variances[which][:, span], self._network.row
        tables = [
            sampled.table(row, q, n) for q, n in zip(variances, self._counts, strict=False) if n
        ]
        return np.vstack([variances[:0], *tables])

    def _noisy(self, gaps: Floats, rows: Any, columns: Any, sides: tuple[Side, Side]) -> Any:
        """Return the entries over √(K_ii K_jj), with the noise in their imaginary parts."""
        (left, right), network, values = sides, self._network, gaps.astype(complex)
        lengths = (
            left.lengths[rows].astype(complex),
            filled(right.lengths[columns].astype(complex)),
        )
        variances = (
            left.variances[:, rows].T.astype(complex, order="C"),
            filled(right.variances[:, columns].astype(complex)),
        )
        nothing, starts = np.empty((0, 0), complex), np.zeros(network.depth + 1, np.int64)
        pairs.walk(
            network.mixture,
            _weights(network, ""),
            _noise(network),
            lengths,
            variances,
            (nothing, nothing),
            starts,
            network.tangent,
            values,
        )
        sizes = np.outer(np.sqrt(left.diagonal[rows]), np.sqrt(right.diagonal[columns]))
        return np.where(sizes > 1e-290, values[:, : sizes.shape[1]] / (sizes + 1e-300), 1.0)

    def _is_doubtful(self, noisy: Any) -> Flags:
        doubtful: Flags = ~(abs(noisy.imag) * (_ROUNDING / IMAGINARY_STEP) < self._most_error)
        return doubtful

    def _twins(self) -> Any:
        """Try the most delicate pairs, which are the equal ones, on rows of many lengths."""
        found = []
        for side in {self._left, self._right}:
            order = side.lengths.argsort()
            picks = np.unique(order[np.linspace(0, len(order) - 1, LANES).astype(np.int64)])
            gaps = np.full((1, LANES), _SAME)
            found += [self._noisy(gaps, pick, pick, (side, side)) for pick in picks[:, None]]
        return np.array(found)

    def _are_close(self, gaps: Floats, rows: slice, columns: slice) -> Flags:
        """Say which pairs are nearly equal or opposite in the first layer."""
        x, y = self._left.lengths[rows, None], self._right.lengths[columns]
        input_var, b = self._network.input_var, self._network.bias_var
        distance = input_var * ((x - y) ** 2 + 2 * x * y * abs(gaps)) + 4 * b * np.signbit(gaps)
        close: Flags = distance < _CLOSE * (input_var * x * y + b)
        return close

    def _exactly(self, gaps: Floats, i: Any, j: Any) -> list[float]:
        import mpmath

        network, big = self._network, mpmath.MPContext()
        mix, (w, b, input_var, _, skip, damping) = network.mixture, network.weights
        if len(gaps) * network.depth * len(mix.squares) ** 2 > _MOST_EXACT:
            raise ValueError(
                "too many pairs of rows are so nearly parallel that this network magnifies "
                "float64's rounding past the bound; use fewer such rows, fewer layers or a smaller "
                "weight_var"
            )
        growth = math.log2(skip + w * smooth.mixed_moments(big, mix, w + b, w + b, w + b)[1] + 1)
        big.prec, orbits, entries = 300 + int(max(4, growth) * network.depth), {}, []

        def orbit(side: Side, k: int) -> tuple[Any, list[Any]]:
            length = big.mpf(side.lengths[k]) + side.errors[k]
            if length not in orbits:
                orbits[length] = variances = [input_var * length**2 + b]
                while len(variances) < network.depth:
                    q = variances[-1]
                    variances.append(skip * q + w * smooth.mixed_moments(big, mix, q, q, q)[0] + b)
            return length, orbits[length]

        for gap, row, column in zip(gaps.tolist(), i, j, strict=True):
            (x, down), (y, across) = orbit(self._left, row), orbit(self._right, column)
            cosine = math.copysign(1, gap) - big.mpf(gap if abs(gap) > _SAME else 0)
            covariance = input_var * x * y * cosine + b
            total = covariance + big.mpf(network.beta) ** 2
            for p, q in zip(down, across, strict=True):
                product, slope = smooth.mixed_moments(big, mix, p, q, covariance)
                total = w * product + b + (skip + w * slope) * total + big.mpf(network.beta) ** 2
                covariance = skip * covariance + w * product + b
            total *= big.mpf(damping) ** network.depth
            entries.append(float(total if network.tangent else covariance))
        return entries

    def of(self, gaps: Floats, rows: slice, columns: slice) -> Floats:
        """Return the entries of a tile with these gaps."""
        left, right, network, kind = self._left, self._right, self._network, self._noise.dtype
        values, width = gaps.astype(kind), len(right.lengths[columns])
        pairs.walk(
            network.mixture,
            self._weights,
            self._noise,
            (left.lengths[rows].astype(kind), filled(right.lengths[columns].astype(kind))),
            (self._variances[0][:, rows].T.copy(), filled(self._variances[1][:, columns])),
            (self._table(0, rows).T.copy(), filled(self._table(1, columns))),
            self._starts,
            network.tangent,
            values,
        )
        if self._by_log:
            return np.asarray(values.imag / IMAGINARY_STEP)
        if self.is_delicate:
            doubtful = self._is_doubtful(self._noisy(gaps, rows, columns, (left, right)))
            if self._parts_twins:
                doubtful |= self._are_close(gaps[:, :width], rows, columns)
            i, j = np.nonzero(doubtful | (abs(gaps[:, :width]) < _SAME))
            row, column = rows.start + i, columns.start + j
            same = (left.lengths[row] == right.lengths[column]) & (
                left.errors[row] == right.errors[column]
            )
            same &= (abs(gaps[i, j]) < _SAME) & ~np.signbit(gaps[i, j]) | (left.lengths[row] == 0)
            values[i[same], j[same]] = left.diagonal[row[same]]
            if (hard := doubtful[i, j] & ~same).any():
                i, j = i[hard], j[hard]
                values[i, j] = self._exactly(gaps[i, j], row[hard], column[hard])
        return np.asarray(values)
