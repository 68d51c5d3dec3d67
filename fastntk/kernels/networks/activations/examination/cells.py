"""An activation as piecewise Chebyshev series, from which every path takes what it knows of it.

A cell is halved until its series has converged far beyond float64, and agrees with the function
at its two ends and at the `probes` between its nodes. Where that does not end, or where two cells
disagree at their common edge, the function has a fault, and this is where it is found.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big, Floats, Integers
from fastntk.kernels.networks.activations.examination import faults, fixed_point
from fastntk.kernels.networks.activations.examination.faults import RangeError
from fastntk.kernels.networks.activations.examination.fixed_point import BITS, NODES, Series
from fastntk.kernels.networks.activations.examination.function import Function
from fastntk.kernels.networks.activations.examination.probes import OFF_KINK, Probes

ORDERS = 18  # derivatives that a cell holds, counting the function itself
WIDEST = 32.0  # of a cell that ends at 0, or its nodes would miss what is there
WORKING_BITS = BITS + 24
SAME = 1e-9  # of the size of a derivative in two cells, at their common edge
_CONVERGED = 170  # bits by which the last terms are below the function's size
ERROR = 2.0 ** (12 - _CONVERGED)  # of a series, over that size
_BITS_A_STEP = 64  # by which the precision rises, so that probes can be used again
_KEPT = 2.0**-58  # of a derivative's largest term in a cell
_NARROWEST = 2.0**-22  # of a cell, over its distance from 0
_NEAREST = 2.0**-40  # and of one that ends at 0, over what it was halved from
_INSIDE = 2.0**-44  # of a cell's width, at which its ends are checked
_MOST_CELLS = 1024  # in one octave
_SCATTERED = (0.21, 0.58, 0.86)  # places in an octave that show whether it would take more
_GROWTH = 64  # of |φ| across a cell, as the rounding of its largest value is the error of all
_THINNEST = 2.0**-10  # of a cell over its distance from 0; no float density falls much across it
_LARGEST = 1e140  # value, so that its square is a float
_SMALLEST = 2.0**-544  # and one whose square is 0
_STRIP = 0.85  # of the least height of the cells' Bernstein ellipses


class Cell(NamedTuple):
    low: float
    high: float
    series: Floats  # a row for each derivative by x
    size: float  # of the function around here
    peak_place: float  # the node at which |φ| is largest
    peak: float


class Cells(NamedTuple):
    """Cells end to end, as compiled code takes them."""

    edges: Floats
    series: Floats  # [cell, derivative, term]
    lengths: Integers  # [cell, derivative]; 0 where a derivative vanishes


def joined(cells: list[Cell]) -> Cells:
    series = np.array([cell.series for cell in cells])
    with np.errstate(under="ignore"):
        counts = abs(series) > _KEPT * abs(series).max(axis=2, keepdims=True)
    lengths = (counts * np.arange(1, NODES + 1)).max(axis=2)
    return Cells(np.array([*(cell.low for cell in cells), cells[-1].high]), series, lengths)


def strip(cells: list[Cell]) -> float:
    """Return how far from the real axis φ is analytic, by the rate at which its series fall."""
    middle, last = NODES // 2, NODES - 4
    sizes = abs(np.array([cell.series[0] for cell in cells]))
    at_middle = sizes[:, middle:].max(axis=1)
    at_last = sizes[:, last:].max(axis=1)
    ends = at_last == 0  # in the working precision, so such a cell only shows a lower bound
    falls = np.where(ends, 2.0**-120, at_last / np.where(ends, 1, at_middle))
    ellipses = np.maximum(falls ** (-1 / (last - middle)), 6)
    heights = np.array([cell.high - cell.low for cell in cells]) * (ellipses - 1 / ellipses) / 4
    return _STRIP * float(heights[~ends].min(initial=heights.max()))


def context_for(bits: int, width: float) -> Any:
    """A formula such as e^x − 1 cancels near 0, and a narrow cell far from 0 in its own places."""
    return multiprecision.context(bits + 2 * max(-math.frexp(width)[1], 0), owner="cells")


def _check_edge(left: Cell, right: Cell) -> None:
    """Each derivative magnifies the error of a series, by as much as Markov's inequality says."""
    k = np.arange(ORDERS - 1)
    steps = right.series @ (-1.0) ** np.arange(NODES) - left.series.sum(axis=1)
    half = min(left.high - left.low, right.high - right.low) / 2
    error = max(left.size, right.size) * ERROR
    with np.errstate(over="ignore", under="ignore"):
        noise = np.append(error, (NODES**2 - k**2) / (2 * k + 1) / half).cumprod()
        differ = abs(steps) > noise + SAME * (abs(left.series) + abs(right.series)).sum(axis=1)
    if differ.any():
        raise faults.undeclared(left.high, "a jump" if differ[0] else "a kink")


class Proxy:
    """The cells of one activation. Each octave is fitted when first needed."""

    def __init__(self, activation: Function) -> None:
        self._activation = activation
        self.probes = Probes(activation)
        self._spans: dict[tuple[float, float], list[Cell] | str] = {}  # or why there are none
        self._checked: set[tuple[float, float, float]] = set()  # pairs of cells

    def _size_near(self, x: float) -> Big:
        """Return the size of φ somewhat nearer to 0, beside which a tail needs no digits."""
        big = context_for(WORKING_BITS, x)
        nearer = big.mpf(min(x, 1)) * 7 / 11
        return max(abs(self._activation(big, nearer)), abs(self._activation(big, -nearer)))

    def _agrees(self, series: Series, bits: int) -> bool:
        """Say whether a series is right between its nodes too, and out to its ends."""
        ends, width = [], series.high - series.low
        for edge, way in ((series.low, 1), (series.high, -1)):
            clearance = OFF_KINK if edge in self._activation.kinks else np.finfo(float).eps
            if (offset := max(_INSIDE * width, clearance * abs(edge))) < width:
                ends.append(edge + way * offset)
        places = self.probes.between(series.low, series.high)
        big = context_for(bits, min([width, *map(abs, ends)]))
        values = [self._activation(big, big.mpf(x)) for x in ends]
        values += self.probes.values(places, bits)
        return bool((series.errors(ends + places, values) <= ERROR).all())

    def _fit(self, low: float, high: float) -> Cell | None:
        """Return None if the cell must be halved."""
        inner, outer = sorted([abs(low), abs(high)])
        nearby = max(self._size_near(inner or outer), _SMALLEST)
        # A small value may be a difference of large ones, as in 1 + erf(x − 9).
        big = context_for(WORKING_BITS, high - low)
        lost = -big.mag(max(nearby, abs(self._activation(big, low + (high - low) / big.pi))))
        lost = -big.mag(_SMALLEST) if lost > _CONVERGED else max(lost, 0)
        bits = WORKING_BITS + _BITS_A_STEP * round(lost / _BITS_A_STEP)
        big = context_for(bits, high - low)
        nodes = fixed_point.points(big, low, high)
        values = [self._activation(big, x) for x in nodes]
        peak, peak_place = max(zip(map(abs, values), nodes, strict=True))
        size = max(peak, nearby)
        if size > _LARGEST:
            raise RangeError(
                f"the activation grows too fast for its Gaussian means: it passes {_LARGEST:.0e} "
                f"between x = {low:.3g} and {high:.3g}"
            )
        innermost = abs(values[-1] if low >= 0 else values[0])
        if inner and high - low > _THINNEST * inner and peak > _GROWTH * max(innermost, nearby):
            return None
        series = Series.through(low, high, values, big.mag(size))
        if max(map(abs, series.terms[-4:])) >> (BITS - _CONVERGED):
            return None
        if not self._agrees(series, bits):
            return None
        derivatives = series.derivatives(ORDERS)
        return Cell(low, high, derivatives, float(size), float(peak_place), float(peak))

    def _check_pace(self, low: float, high: float) -> None:
        """Refuse at once a span that would take too many cells all along."""
        width = (high - low) / _MOST_CELLS
        starts = (low + share * (high - low) for share in _SCATTERED)
        if not any(self._fit(start, start + width) for start in starts):
            raise faults.too_quick(self._activation, low, high)

    def _halved(self, low: float, high: float) -> list[Cell]:
        cells: list[Cell] = []
        spans, is_paced = [(low, high)], False
        while spans:
            a, b = spans.pop()
            if (cell := self._fit(a, b)) is not None:
                cells.append(cell)
                continue
            if not is_paced and (b - a) * math.sqrt(_MOST_CELLS) < high - low:
                self._check_pace(low, high)
                is_paced = True
            if b - a < (_NARROWEST * max(-a, b) if a * b else _NEAREST * (high - low)):
                raise faults.singular(self._activation, a, b, high - low)
            if len(cells) > 2 * _MOST_CELLS:
                raise faults.too_quick(self._activation, low, high)
            spans += [((a + b) / 2, b), (a, (a + b) / 2)]
        return cells

    def _span(self, low: float, high: float) -> list[Cell]:
        if (low, high) not in self._spans:
            self._activation.check_unchanged()
            try:
                self._spans[low, high] = self._halved(low, high)
            except RangeError as error:
                self._spans[low, high] = str(error)
        if isinstance(cells := self._spans[low, high], str):
            raise RangeError(cells)
        return cells

    def covering(self, nearest: float, furthest: float) -> list[Cell]:
        """Cover ±furthest, with octaves that keep φ's digits down to |x| near `nearest`."""
        first = math.ceil(math.log2(min(nearest, WIDEST)))
        last = max(math.ceil(math.log2(furthest)), first)
        octaves = 2.0 ** np.arange(first, last + 1)
        kinks = self._activation.kinks
        ends = np.union1d([0, *octaves, *-octaves], np.clip(kinks, -(2.0**last), 2.0**last))
        spans = list(itertools.pairwise(ends.tolist()))
        for span in (spans[0], spans[-1]):  # if one is out of range, the others are not needed
            self._span(*span)
        cells = [cell for span in spans for cell in self._span(*span)]
        for left, right in itertools.pairwise(cells):
            pair = left.low, left.high, right.high
            if left.high not in kinks and pair not in self._checked:
                _check_edge(left, right)
                self._checked.add(pair)
        return cells
