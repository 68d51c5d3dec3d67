"""Where a user's activation needs narrow panels.

The function is tabled on even grids, where a high difference shows anything that is not smooth on
the scale of a step. Panels start from there, and are halved until Legendre's series has converged.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastntk._runtime.types import Big
from fastntk.reference.tools import context, gauss_legendre


class Grid(NamedTuple):
    start: int  # |x|
    stop: int
    steps: int  # in a unit of x


_GRIDS = Grid(0, 1, 1000), Grid(1, 10, 200), Grid(10, 100, 20), Grid(100, 1000, 2)
_DIGITS = 50  # of the tables
_ORDER = 24  # of the difference
_ROUGH = 1e-30  # of the function's size; the differences of tanh are below 1e-36
_AROUND = (0, 4, 16, 64)  # steps from a feature, at which the first panels end
_CONVERGED = 0.75  # of the digits; Gauss's rule gives twice as many
_MOST_HALVINGS = 60


class Features:
    def __init__(self, function: Callable[[Big, Any], Big], kinks: Sequence[float]) -> None:
        self._function = function
        self._kinks = tuple(kinks)

    @functools.lru_cache(maxsize=32)  # noqa: B019
    def _table(self, grid: Grid, sign: int) -> tuple[Any, Any]:
        """Return places and values, just off the round numbers, where a quotient may be 0/0."""
        big = context(_DIGITS)
        counts = range(grid.start * grid.steps - _ORDER, grid.stop * grid.steps + _ORDER)
        places = [sign * (k + big.mpf(1e-12)) / grid.steps for k in counts]
        values = [big.convert(self._function(x, big)) for x in places]
        return np.array(places, float), np.array(values, object)

    def _shares(self, values: Any, sizes: Any, order: int) -> Any:
        """Return the differences of an order, over the size of the function around each."""
        big, shares = context(_DIGITS), []
        floor = abs(self._table(_GRIDS[0], 1)[1][-1]) + abs(self._table(_GRIDS[0], -1)[1][-1])
        for start in range(0, len(values) - order, 4 * _ORDER):
            span = slice(start, start + 4 * _ORDER + order)
            unit = big.mag(max(floor, *sizes[span]) or 1) - big.prec
            whole = np.array([int(big.ldexp(x, -unit)) for x in values[span]], object)
            shares += [abs(x) / (1 << big.prec) for x in np.diff(whole, order)]
        return np.array(shares)

    @functools.lru_cache(maxsize=32)  # noqa: B019
    def _centres(self, grid: Grid, sign: int) -> list[float]:
        places, values = self._table(grid, sign)
        shares = self._shares(values, abs(values), _ORDER)
        for kink in self._kinks:
            shares[(places[:-_ORDER] - kink) * (places[_ORDER:] - kink) <= 0] = 0.0
        return [
            places[k + _ORDER // 2]
            for k in np.flatnonzero(shares > _ROUGH)
            if shares[k] == shares[max(k - _ORDER, 0) : k + _ORDER].max()
        ]

    def marks(self, end: float) -> list[float]:
        """Return places around each narrow feature within ±end, and maybe further."""
        return [
            centre + way * distance / grid.steps
            for grid in _GRIDS
            if grid.start < end
            for sign in (1, -1)
            for centre in self._centres(grid, sign)
            for distance in _AROUND
            for way in (1, -1)
        ]

    def has_degree(self, sign: int, degree: int) -> bool:
        """Say whether φ(x) + sign·φ(−x) is a polynomial of a degree on all the grids."""
        for grid in _GRIDS:
            right, left = (self._table(grid, way)[1] for way in (1, -1))
            if self._shares(right + sign * left, abs(right) + abs(left), degree + 1).max() > _ROUGH:
                return False
        return True

    @functools.lru_cache(maxsize=16)  # noqa: B019
    def _last_terms(self, big: Any) -> list[list[Big]]:
        """Return the weights that give the last two terms of a Legendre series."""
        rule = gauss_legendre(big)
        earlier, current = (np.array([x**k for x, _ in rule], object) for k in range(2))
        nodes = current
        for k in range(1, len(rule) - 1):
            earlier, current = current, (nodes * current * (2 * k + 1) - earlier * k) / (k + 1)
        return [[p * w for p, (_, w) in zip(row, rule, strict=True)] for row in (earlier, current)]

    @functools.lru_cache(maxsize=4096)  # noqa: B019
    def _refined(self, big: Any, low: float, high: float, halvings: int = 0) -> list[float]:
        """Return the upper ends of the panels that resolve the function from `low` to `high`."""
        middle, half = (big.mpf(low) + high) / 2, (big.mpf(high) - low) / 2
        values = [
            big.convert(self._function(middle + half * x, big)) for x, _ in gauss_legendre(big)
        ]
        nearby = (big.convert(self._function(way * big.pi / 4, big)) for way in (1, -1))
        allowed = max(map(abs, [*values, *nearby])) * big.eps**_CONVERGED
        if all(abs(big.fdot(values, weights)) <= allowed for weights in self._last_terms(big)):
            return [high]
        if halvings > _MOST_HALVINGS or not low < float(middle) < high:
            if {low, high} & {*self._kinks}:  # whose place is rounded
                return [high]
            raise ValueError(f"the reference finds the activation singular near x = {low:.6g}")
        halves = (low, float(middle)), (float(middle), high)
        return [edge for span in halves for edge in self._refined(big, *span, halvings + 1)]

    def edges(self, big: Any, end: float) -> list[float]:
        """Return those of panels over ±end, on which Gauss's rule has the context's digits."""
        powers = [way * 2.0**k for k in range(max(math.frexp(end)[1], 0) + 1) for way in (1, -1)]
        marks = sorted({0.0, *powers, *self._kinks, *self.marks(end)})
        spans = [(a, b) for a, b in itertools.pairwise(marks) if -end < b and a < end]
        return [spans[0][0], *(edge for span in spans for edge in self._refined(big, *span))]
