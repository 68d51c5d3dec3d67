"""Gram entries of smooth networks.

Two things can make float64 too short. Near an unstable fixed point, the layers magnify an error in
a row's variance; a tiny imaginary noise measures that, and those rows' variances come from mpmath.
And in a chaotic network, or at a large variance, they magnify an error in the correlation of two
nearly parallel rows. Such a network goes by `near_pairs`, and the few entries that even that
leaves in doubt are computed in double-double, or if that is too short, in mpmath.
"""

import math
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics import multiprecision
from fastntk._numerics.precise_arrays import DOUBLE_DOUBLE, Arithmetic, of_mpmath
from fastntk._runtime import threads
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats, named
from fastntk.gram.direction import Direction
from fastntk.gram.tile import LANES, filled
from fastntk.kernels.networks.activations.smooth import Smooth, Tabled
from fastntk.kernels.networks.layers.network import COMPLEX_STEP, Network, advance
from fastntk.kernels.networks.layers.variances import check_rows, exact_orbit
from fastntk.kernels.networks.pairs.smooth import near_pairs, pairs, sampled

_ROUNDING = 3e-16  # of a correlation or a variance, in one layer
_TRUSTED = 3e-13  # the most that the estimate of an error may be
_SAME = 1e-40  # a smaller gap, between rows of one length, means the same row
_CACHED_TERMS = 1 << 22  # Hermite coefficients that are computed once, and not for each tile
_DOUBLED = 1e-15  # a rounding of double-double, over that of a float
_PRECISE_TERMS = 1 << 15  # closed forms in hand at a time
_MOST_EXACT = 10**6  # closed forms in mpmath for one tile, which is about a minute
_BATCH = 1 << 22  # closed forms in one compiled call


class Stack:
    """A network as compiled code takes it, with its results in the unit 4^unit."""

    def __init__(self, network: Network, unit: int) -> None:
        self.network, self.depth = network, network.depth
        self.activation = cast(Smooth, network.runs[0].layer.activation)
        self.mixture = self.activation.mixture
        given = [network.input, *(x[1:] for x in network.layers)]
        shifts = -2 * unit * np.arange(self.depth + 1) // self.depth
        with np.errstate(under="ignore"):
            damping, signal = np.ldexp(1.0, np.diff(shifts, prepend=0)), np.ldexp(1.0, shifts)
            sources = np.ldexp(network.beta**2, shifts)
        # Roundings add up like a random walk, so the later ones count for less.
        roundings = _ROUNDING / np.sqrt(np.maximum(np.arange(self.depth + 1), 1))
        self._table = np.column_stack([given, damping, signal, sources, roundings, 0 * signal])

    @cached
    def noisy_rows(self) -> Any:
        rows = named(self._table.astype(complex), pairs.FIELDS)
        rows["noise"] = 1j * COMPLEX_STEP * rows["rounding"]
        return rows

    def rows(self, direction: Direction | None = None) -> Any:
        """Return the layers, with a complex step in one parameter's logarithm."""
        rows = named(self._table.astype(complex) if direction else self._table, pairs.FIELDS)
        if direction:
            weights, step = rows["weight_var"], COMPLEX_STEP * (1 + (direction.parameter == "beta"))
            fields = {"input_var": weights[:1], "weight_var": weights[1:], "beta": rows["source"]}
            fields.get(direction.parameter, rows["bias_var"])[:] *= 1 + 1j * step
        return rows


class Side:
    """The rows of X or of Y, by their lengths: their variances in every layer, and K(x, x)."""

    def __init__(self, stack: Stack, name: str, lengths: Floats, errors: Floats) -> None:
        """`errors` are what rounding has left out of the lengths."""
        self.stack, self.lengths, self.errors = stack, lengths, errors
        noisy, _ = self.orbits(stack.noisy_rows)
        check_rows(name, (noisy.real <= limits.SMOOTH_VARIANCE).all(axis=0))
        self.variances = noisy.real.copy()
        self._mend((abs(noisy.imag) / (noisy.real + 1e-300)).max(axis=0) / COMPLEX_STEP)
        tangents, of_covariance, of_tangent = self.orbits(stack.rows(), self.variances)[1]
        self.diagonal = tangents if stack.network.tangent else self.variances[-1]
        self.doubts = of_tangent if stack.network.tangent else of_covariance  # beside the diagonal

    def orbits(self, layers: Any, given: Any = None) -> tuple[Any, Any]:
        """Return what `pairs.orbits` writes; each distinct length goes through the layers once."""
        mixture, first = self.stack.mixture, layers[0]
        keys = self.lengths + 1j * self.errors * (given is not None)
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        distinct = self.lengths[firsts]
        variances = np.zeros((len(layers), len(distinct)), layers["noise"].dtype)
        tops = np.zeros((3, len(distinct)), variances.dtype)
        with np.errstate(all="ignore"):
            fields = SimpleNamespace(**{name: first[name] for name in pairs.FIELDS})
            variances[0], tops[0] = advance(fields, (distinct**2, 0), 0, 0, fields.source)
            variances[0] *= 1 + first["noise"]
        variances = variances if given is None else given[:, firsts]

        def run(span: slice) -> None:
            part, count = filled(variances[:, span]), span.stop - span.start
            found = filled(tops[:, span])
            pairs.orbits(mixture, layers, given is not None, part, found)
            variances[:, span], tops[:, span] = part[:, :count], found[:, :count]

        work = len(layers) * len(mixture.squares) ** 2
        threads.for_each(run, threads.spans(0, len(distinct), min(_BATCH // work + LANES, 1024)))
        return variances[:, places], tops[:, places]

    def _mend(self, errors: Floats) -> None:
        """Recompute the variances that float64 has lost. Nearly equal rows share the work."""
        todo = np.flatnonzero(errors > _TRUSTED / 4)
        while len(todo):
            first = todo[0]
            length, error = self.lengths[first], self.errors[first]
            centre, slopes = exact_orbit(self.stack.network, length, error)
            apart = ((self.lengths[todo] - length) + (self.errors[todo] - error)) / length
            near = abs(apart) * (abs(slopes) / (centre + 1e-300)).max() < 1e-8
            self.variances[:, todo[near]] = centre[:, None] + np.outer(slopes, apart[near])
            todo = todo[~near]


class Entries:
    """The entries between two sides, or their derivatives by the logarithm of a parameter."""

    def __init__(self, left: Side, right: Side, direction: Direction | None) -> None:
        self._left, self._right, self._direction = left, right, direction
        stack = self._stack = left.stack
        self._network, self._layers = stack.network, stack.rows(direction)
        self._variances = [side.variances for side in (left, right)]
        if direction:
            steps = (side.orbits(self._layers)[0].imag for side in (left, right))
            self._variances = [x + 1j * y for x, y in zip(self._variances, steps, strict=True)]
        largest = np.maximum(left.variances.max(axis=1), right.variances.max(axis=1))
        self._counts = [sampled.count(stack.activation, q) for q in largest[:-1].tolist()]
        self._most_error = _TRUSTED * max(1, stack.depth / limits.TABLED_DEPTH) ** 2
        is_safe = all((x.doubts <= self._most_error * x.diagonal).all() for x in (left, right))
        self._is_delicate = not (is_safe or direction)
        self._has_excesses = self._is_delicate and bool(stack.activation.linear)
        self._starts = np.cumsum([0, *(x + 1 if x else self._has_excesses for x in self._counts)])
        self._tables: list[Any] = [None, None]
        if self._starts[-1] * (len(left.lengths) + len(right.lengths)) < _CACHED_TERMS:
            table = self._table(0, slice(None))
            self._tables = [table, table if right is left else self._table(1, slice(None))]
        closed = 5 * len(stack.mixture.squares) ** 2
        passes = 5 if direction else 1 + 2 * self._is_delicate
        self.cost = passes * sum(count / 5 or closed for count in self._counts)

    def _table(self, which: int, span: slice) -> Any:
        if self._tables[which] is not None:
            return self._tables[which][:, span]
        variances = self._variances[which][:, span]
        activation = cast(Tabled, self._stack.activation)
        tables = [variances[:0]]
        for q, count in zip(variances, self._counts, strict=False):
            if count:
                tables.append(sampled.table(activation, q, count))
            elif self._has_excesses:
                tables.append(near_pairs.excesses(self._stack.mixture, filled(q))[:, : len(q)])
        return np.vstack(tables)

    def _arithmetic(self, count: int) -> Arithmetic:
        """Return numbers that are precise enough for so many doubtful pairs."""
        stack, sides = self._stack, (self._left, self._right)
        if all((x.doubts * _DOUBLED <= self._most_error * x.diagonal).all() for x in sides):
            return DOUBLE_DOUBLE
        if count * stack.depth * len(stack.mixture.squares) ** 2 > _MOST_EXACT:
            raise ValueError(
                "too many pairs of rows are so nearly parallel that this network magnifies "
                "float64's rounding past the bound; use fewer such rows, fewer layers or a smaller "
                "weight_var"
            )
        growth = max(4, math.log2(2 + max(layer.weight_var for layer, _ in stack.network.runs)))
        return of_mpmath(multiprecision.context(320 + 64 * math.ceil(growth * stack.depth / 64)))

    def _precisely(self, lib: Arithmetic, gaps: Floats, i: Any, j: Any) -> Floats:
        """Return the entries of some pairs by the plain recursion, in more precise numbers."""
        network, mix = self._network, self._stack.mixture
        ends = (self._left, i), (self._right, j)
        lengths = np.concatenate([side.lengths[k] + 1j * side.errors[k] for side, k in ends])
        distinct, places = np.unique(lengths, return_inverse=True)
        lengths, (i, j) = lib.array(distinct.real) + distinct.imag, places.reshape(2, -1)
        cosines = lib.array(np.copysign(1, gaps)) - np.where(abs(gaps) > _SAME, gaps, 0)
        first, rows = self._layers[0], self._layers[1:]
        q = lengths * lengths * network.input_var + network.input_bias_var
        products = lengths[i] * lengths[j] * cosines
        covariance, total = advance(network.input, (products, 0), 0, 0, float(first["source"]))
        for layer, row in zip(
            network.layers, rows[["damping", "source", "signal"]].tolist(), strict=True
        ):
            found, (damping, *adds) = mix.precise_moments(lib, q[i], q[j], covariance), row
            covariance, total = advance(layer, found, covariance, total * damping, *adds)
            q, _ = advance(layer, mix.precise_moments(lib, q, q, q), q, 0.0)
        return lib.floats(total if network.tangent else covariance)

    def of(self, gaps: Floats, rows: slice, columns: slice) -> Floats:
        """Return the entries of a tile with these gaps."""
        left, right, stack = self._left, self._right, self._stack
        kind = self._layers["noise"].dtype

        def laid_out(down: Any, across: Any) -> tuple[Any, Any]:
            return down.T.astype(kind, order="C"), filled(across.astype(kind, copy=False))

        lengths = laid_out(left.lengths[rows], right.lengths[columns])
        variances = laid_out(self._variances[0][:, rows], self._variances[1][:, columns])
        tables = laid_out(self._table(0, rows), self._table(1, columns))
        values, walk = gaps.astype(kind), near_pairs.walk if self._is_delicate else pairs.walk
        network = stack.mixture, stack.activation.linear, self._layers
        doubts = walk(
            *network, lengths, variances, tables, self._starts, stack.network.tangent, values
        )
        if doubts is not None:
            self._mend(values, doubts, gaps, rows, columns)
        return np.asarray(values.imag / COMPLEX_STEP if self._direction else values)

    def _mend(
        self, values: Floats, doubts: Floats, gaps: Floats, rows: slice, columns: slice
    ) -> None:
        """Give equal rows the diagonal's value, and compute the doubtful entries again."""
        left, right = self._left, self._right
        sizes = np.outer(np.sqrt(left.diagonal[rows]), np.sqrt(right.diagonal[columns]))
        values, doubts, gaps = (x[:, : sizes.shape[1]] for x in (values, doubts, gaps))
        same_length = left.lengths[rows, None] == right.lengths[columns]
        same_length &= left.errors[rows, None] == right.errors[columns]
        parallel = (abs(gaps) < _SAME) & ~np.signbit(gaps)
        same = same_length & (parallel | (left.lengths[rows, None] == 0))
        np.copyto(values, left.diagonal[rows, None], where=same)
        i, j = np.nonzero(~same & ~(doubts <= self._most_error * sizes + 1e-290))
        for span in threads.spans(
            0, len(i), _PRECISE_TERMS // len(self._stack.mixture.squares) ** 2
        ):
            down, across, lib = i[span], j[span], self._arithmetic(len(i))
            found = self._precisely(
                lib, gaps[down, across], rows.start + down, columns.start + across
            )
            values[down, across] = found
