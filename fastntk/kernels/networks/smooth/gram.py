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
from typing import Any, cast

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics import multiprecision
from fastntk._runtime import threads
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Flags, Floats, named
from fastntk.gram.tile import LANES, filled
from fastntk.kernels.networks.activations.smooth import Smooth, Tabled
from fastntk.kernels.networks.network import COMPLEX_STEP, Network, advance
from fastntk.kernels.networks.smooth import pairs, sampled
from fastntk.kernels.networks.smooth.variances import exact_variances

_ROUNDING = 3e-16  # of a correlation or a variance, in one layer
_TRUSTED = 3e-13  # the most that the estimate of an error may be
_SAME = 1e-40  # a smaller gap, between rows of one length, means the same row
_CLOSE = 1e-10  # a squared distance over a variance, of which float64 keeps too few digits
_PARTED = 1e-6  # of K(x, x)
_CACHED_TERMS = 1 << 22  # Hermite coefficients that are computed once, and not for each tile
_MOST_EXACT = 10**6  # closed forms in mpmath for one tile, which is about a minute
_BATCH = 1 << 22  # closed forms in one compiled call


class Stack:
    """A network as compiled code takes it, with its results in the unit 4^unit."""

    def __init__(self, network: Network, unit: int) -> None:
        self.network, self.depth, self.unit = network, network.depth, unit
        self.activation = cast(Smooth, network.runs[0].layer.activation)
        self.mixture = self.activation.mixture
        given = [(network.input_var, network.input_bias_var, 0), *(x[1:] for x in network.layers)]
        shifts = -2 * unit * np.arange(self.depth + 1) // self.depth
        with np.errstate(under="ignore"):
            damping, signal = np.ldexp(1.0, np.diff(shifts, prepend=0)), np.ldexp(1.0, shifts)
            sources = np.ldexp(network.beta**2, shifts)
        self._table = np.column_stack([given, damping, signal, sources, 0 * signal])

    @cached
    def noisy_rows(self) -> Any:
        """Roundings add up like a random walk, so the later ones count for less."""
        rows = named(self._table.astype(complex), pairs.FIELDS)
        rows["noise"] = 1j * COMPLEX_STEP / np.sqrt(np.maximum(np.arange(len(rows)), 1))
        return rows

    def rows(self, by_log: str | None = None) -> Any:
        """Return the layers, with a complex step in one parameter's logarithm."""
        rows = named(self._table.astype(complex) if by_log else self._table, pairs.FIELDS)
        if by_log:
            weights, step = rows["weight_var"], COMPLEX_STEP * (1 + (by_log == "beta"))
            fields = {"input_var": weights[:1], "weight_var": weights[1:], "beta": rows["source"]}
            fields.get(by_log, rows["bias_var"])[:] *= 1 + 1j * step
        return rows


@functools.lru_cache(maxsize=16)
def _exact_orbit(network: Network, length: float, error: float) -> tuple[Floats, Floats]:
    """Return a row's variances, and their derivatives by the logarithm of its length."""
    big = multiprecision.precise()
    exact, nudge = big.mpf(length) + error, big.ldexp(1, -90)
    orbit = exact_variances(big, network, exact**2)
    nudged = exact_variances(big, network, (exact * (1 + nudge)) ** 2)
    slopes = [(y - x) / nudge for x, y in zip(orbit, nudged, strict=True)]
    return np.array(orbit, float), np.array(slopes, float)


class Side:
    """The rows of X or of Y, by their lengths: their variances in every layer, and K(x, x)."""

    def __init__(self, stack: Stack, name: str, lengths: Floats, errors: Floats) -> None:
        """`errors` are what rounding has left out of the lengths."""
        self.stack, self.lengths, self.errors = stack, lengths, errors
        noisy, _ = self.orbits(stack.noisy_rows)
        if not (fits := (noisy.real <= limits.SMOOTH_VARIANCE).all(axis=0)).all():
            raise ValueError(
                f"{name} must have rows whose variance stays below {limits.SMOOTH_VARIANCE:.0e} in "
                f"every layer, but row {fits.argmin()} does not; use shorter rows, or a smaller "
                "weight_var"
            )
        self.variances = noisy.real.copy()
        self._mend((abs(noisy.imag) / (noisy.real + 1e-300)).max(axis=0) / COMPLEX_STEP)
        self.diagonal = self.variances[-1]
        if stack.network.tangent:
            _, self.diagonal = self.orbits(stack.rows(), self.variances)

    def orbits(self, layers: Any, given: Any = None) -> tuple[Any, Any]:
        """Return the variances and N(x, x), each distinct length going through the layers once."""
        mixture, first = self.stack.mixture, layers[0]
        distinct, places = np.unique(self.lengths, return_inverse=True)
        if given is not None:
            distinct, places = self.lengths, np.arange(len(self.lengths))
        variances = np.zeros((len(layers), len(distinct)), layers["noise"].dtype)
        tops = np.empty_like(variances[0])
        with np.errstate(all="ignore"):
            variances[0] = distinct**2 * first["weight_var"] + first["bias_var"]
            variances[0] *= 1 + first["noise"]
        variances = variances if given is None else given

        def run(span: slice) -> None:
            part, count = filled(variances[:, span]), span.stop - span.start
            found = np.empty(part.shape[1], part.dtype)
            pairs.orbits(mixture, layers, given is not None, part, found)
            variances[:, span], tops[span] = part[:, :count], found[:count]

        work = len(layers) * len(mixture.squares) ** 2
        threads.for_each(run, threads.spans(0, len(distinct), min(_BATCH // work + LANES, 1024)))
        return variances[:, places], tops[places]

    def _mend(self, magnified: Floats) -> None:
        """Recompute the variances that float64 has lost. Nearly equal rows share the work."""
        todo = np.flatnonzero(magnified * _ROUNDING > _TRUSTED / 4)
        while len(todo):
            first = todo[0]
            length, error = self.lengths[first], self.errors[first]
            centre, slopes = _exact_orbit(self.stack.network, length, error)
            apart = ((self.lengths[todo] - length) + (self.errors[todo] - error)) / length
            near = abs(apart) * (abs(slopes) / (centre + 1e-300)).max() < 1e-8
            self.variances[:, todo[near]] = centre[:, None] + np.outer(slopes, apart[near])
            todo = todo[~near]


class Entries:
    """The entries between two sides, or their derivatives by the logarithm of a parameter."""

    def __init__(self, left: Side, right: Side, by_log: str | None) -> None:
        self._left, self._right, self._by_log = left, right, by_log
        stack = self._stack = left.stack
        self._network, self._layers = stack.network, stack.rows(by_log)
        self._variances = [side.variances for side in (left, right)]
        if by_log:
            steps = (side.orbits(self._layers)[0].imag for side in (left, right))
            self._variances = [x + 1j * y for x, y in zip(self._variances, steps, strict=True)]
        largest = np.maximum(left.variances.max(axis=1), right.variances.max(axis=1))
        self._counts = [sampled.count(stack.activation, q) for q in largest[:-1].tolist()]
        self._most_error = _TRUSTED * max(1, stack.depth / limits.TABLED_DEPTH) ** 2
        twins = np.ones(1) if by_log else self._twins()
        self._parts_twins = not (abs(twins.real - 1) < _PARTED).all()
        self.is_delicate = self._parts_twins or self._is_doubtful(twins).any()
        if self.is_delicate:  # then the noise must meet the same formulas as the variances did
            self._counts = [0] * stack.depth
        self._starts = np.cumsum([0, *(count and count + 1 for count in self._counts)])
        self._tables: list[Any] = [None, None]
        if self._starts[-1] * (len(left.lengths) + len(right.lengths)) < _CACHED_TERMS:
            table = self._table(0, slice(None))
            self._tables = [table, table if right is left else self._table(1, slice(None))]
        closed = 5 * len(stack.mixture.squares) ** 2
        passes = 5 if by_log or self.is_delicate else 1
        self.cost = passes * sum(count / 5 or closed for count in self._counts)

    def _table(self, which: int, span: slice) -> Any:
        if self._tables[which] is not None:
            return self._tables[which][:, span]
        variances = self._variances[which][:, span]
        activation = cast(Tabled, self._stack.activation)
        counts = zip(variances, self._counts, strict=False)
        tables = [sampled.table(activation, q, count) for q, count in counts if count]
        return np.vstack([variances[:0], *tables])

    def _walk(self, layers: Any, gaps: Floats, lengths: Any, variances: Any, tables: Any) -> Any:
        """The last three arguments are pairs, for the rows and for the columns."""
        stack, kind = self._stack, layers["noise"].dtype
        starts = self._starts if len(tables[0]) else np.zeros(len(layers), np.int64)
        lengths, variances, tables = [
            (x.T.astype(kind, order="C"), filled(y.astype(kind, copy=False)))
            for x, y in (lengths, variances, tables)
        ]
        values, tangent = gaps.astype(kind), self._network.tangent
        pairs.walk(
            stack.mixture,
            stack.activation.linear,
            layers,
            lengths,
            variances,
            tables,
            starts,
            tangent,
            values,
        )
        return values

    def _noisy(self, gaps: Floats, rows: Any, columns: Any, sides: tuple[Side, Side]) -> Any:
        """Return the entries over √(K_ii K_jj), with the noise in their imaginary parts."""
        left, right = sides
        lengths = left.lengths[rows], right.lengths[columns]
        variances = left.variances[:, rows], right.variances[:, columns]
        no_tables = variances[0][:0], variances[1][:0]
        values = self._walk(self._stack.noisy_rows, gaps, lengths, variances, no_tables)
        sizes = np.outer(np.sqrt(left.diagonal[rows]), np.sqrt(right.diagonal[columns]))
        return np.where(sizes > 1e-290, values[:, : sizes.shape[1]] / (sizes + 1e-300), 1.0)

    def _is_doubtful(self, noisy: Any) -> Flags:
        doubtful: Flags = ~(abs(noisy.imag) * (_ROUNDING / COMPLEX_STEP) < self._most_error)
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
        input_var, b = self._network.input_var, self._network.input_bias_var
        distance = input_var * ((x - y) ** 2 + 2 * x * y * abs(gaps)) + 4 * b * np.signbit(gaps)
        close: Flags = distance < _CLOSE * (input_var * x * y + b)
        return close

    def _exactly(self, gaps: Floats, i: Any, j: Any) -> list[float]:
        network, mix, layers = self._network, self._stack.mixture, self._network.layers
        if len(gaps) * len(layers) * len(mix.squares) ** 2 > _MOST_EXACT:
            raise ValueError(
                "too many pairs of rows are so nearly parallel that this network magnifies "
                "float64's rounding past the bound; use fewer such rows, fewer layers or a smaller "
                "weight_var"
            )
        q = layers[0].weight_var + layers[0].bias_var
        found = mix.exact_moments(multiprecision.precise(), q, q, q)
        growth = math.log2(advance(layers[0], found, 0, 1, signal=0)[1] + 1)
        big = multiprecision.context(300 + 64 * math.ceil(max(4, growth) * len(layers) / 64))
        square_beta, entries = big.mpf(network.beta) ** 2, []

        @functools.cache
        def orbit(length: Any) -> list[Any]:
            variances = [network.input_var * length**2 + network.input_bias_var]
            for layer in layers[:-1]:
                q = variances[-1]
                variances.append(advance(layer, mix.exact_moments(big, q, q, q), q, 0)[0])
            return variances

        for gap, row, column in zip(gaps.tolist(), i, j, strict=True):
            x = big.mpf(self._left.lengths[row]) + self._left.errors[row]
            y = big.mpf(self._right.lengths[column]) + self._right.errors[column]
            cosine = math.copysign(1, gap) - big.mpf(gap if abs(gap) > _SAME else 0)
            covariance = network.input_var * x * y * cosine + network.input_bias_var
            total = covariance + square_beta
            for layer, p, q in zip(layers, orbit(x), orbit(y), strict=True):
                found = mix.exact_moments(big, p, q, covariance)
                covariance, total = advance(layer, found, covariance, total, square_beta)
            total = big.ldexp(total, -2 * self._stack.unit)
            entries.append(float(total if network.tangent else covariance))
        return entries

    def of(self, gaps: Floats, rows: slice, columns: slice) -> Floats:
        """Return the entries of a tile with these gaps."""
        left, right, width = self._left, self._right, len(self._right.lengths[columns])
        lengths = left.lengths[rows], right.lengths[columns]
        variances = self._variances[0][:, rows], self._variances[1][:, columns]
        tables = self._table(0, rows), self._table(1, columns)
        values = self._walk(self._layers, gaps, lengths, variances, tables)
        if self._by_log:
            return np.asarray(values.imag / COMPLEX_STEP)
        if self.is_delicate:
            doubtful = self._is_doubtful(self._noisy(gaps, rows, columns, (left, right)))
            if self._parts_twins:
                doubtful |= self._are_close(gaps[:, :width], rows, columns)
            i, j = np.nonzero(doubtful | (abs(gaps[:, :width]) < _SAME))
            row, column = rows.start + i, columns.start + j
            same_length = left.lengths[row] == right.lengths[column]
            same_length &= left.errors[row] == right.errors[column]
            parallel = (abs(gaps[i, j]) < _SAME) & ~np.signbit(gaps[i, j])
            same = same_length & (parallel | (left.lengths[row] == 0))
            values[i[same], j[same]] = left.diagonal[row[same]]
            if (hard := doubtful[i, j] & ~same).any():
                i, j = i[hard], j[hard]
                values[i, j] = self._exactly(gaps[i, j], row[hard], column[hard])
        return np.asarray(values)
