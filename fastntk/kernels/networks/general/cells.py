"""An activation as piecewise Chebyshev series, from which compiled code takes its derivatives.

A cell is halved until its series has converged far beyond float64, and the series is differentiated
in whole numbers before it is rounded. Where that does not end, or where two cells disagree at their
common edge, the function has a fault, and this is where it is found.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big, Floats, Integers
from fastntk.kernels import samples
from fastntk.kernels.networks.activations.function import Function

EXAMINED = 32.0  # |x|; a cell that ends at 0 is no wider, or its nodes would miss what is there
_GUARD = 40  # bits at the end of the working precision that are taken for noise
_KEPT = 2.0**-58  # of a derivative's largest term in a cell
_NARROWEST = 2.0**-22  # of a cell, over its distance from 0
_NEAREST = 2.0**-40  # and of one that ends at 0, over what it was halved from
_MOST_CELLS = 4096  # in one octave
_SAME = 1e-9  # of the size of a derivative in two cells, at their common edge
_AT_KINKS = 6  # derivatives that are compared
_MARGIN = 12  # bits, between the last terms of a series and its error
_LARGEST = 1e140  # value, so that its square is a float


class RangeError(ValueError):
    """The function cannot be followed so far from 0."""


class Resolution(NamedTuple):
    nodes: int
    converged: int  # bits by which the last terms are below the function's size
    bits: int  # of the working precision
    orders: int  # derivatives, counting the function itself


COARSE = Resolution(nodes=36, converged=60, bits=128, orders=2)
FINE = Resolution(nodes=64, converged=170, bits=320, orders=18)


class Cell(NamedTuple):
    low: float
    high: float
    series: Floats  # a row for each derivative by x
    size: float  # of the function around here


class Cells(NamedTuple):
    """Cells end to end, as compiled code takes them."""

    edges: Floats
    series: Floats  # [cell, derivative, term]
    lengths: Integers  # [cell, derivative]; 0 where a derivative vanishes


@functools.cache
def _transform(nodes: int, bits: int) -> tuple[list[int], Any]:
    """Return Chebyshev's points, and the matrix from values to terms, both times 2^bits."""
    big, turn = multiprecision.context(bits + 16, owner="cosines"), 4 * nodes
    cosines = [int(big.ldexp(big.cospi(big.mpf(2 * k) / turn), bits)) for k in range(turn)]
    odd = range(1, 2 * nodes, 2)
    rows = [[cosines[k * i % turn] * (2 if k else 1) // nodes for i in odd] for k in range(nodes)]
    return [cosines[i] for i in odd], np.array(rows, object)


def chebyshev_terms(big: Any, values: list[Big], unit: int, bits: int) -> list[int]:
    """Return the series through the values at `points`, in units of 2^(unit − bits)."""
    whole = np.array([int(big.ldexp(value, bits - unit)) for value in values], object)
    terms = _transform(len(values), bits)[1].dot(whole) >> bits
    return [term if abs(term) >> _GUARD else 0 for term in terms]


def points(big: Any, low: float, high: float, nodes: int, bits: int) -> list[Big]:
    middle, half = (big.mpf(low) + high) / 2, big.ldexp(big.mpf(high) - low, -1 - bits)
    return [middle + half * cosine for cosine in _transform(nodes, bits)[0]]


def context_for(bits: int, width: float) -> Any:
    """A formula such as e^x − 1 cancels near 0, and a narrow cell far from 0 in its own places."""
    return multiprecision.context(bits + 24 + 2 * max(-math.frexp(width)[1], 0), owner="cells")


def _derivative(terms: list[int]) -> list[int]:
    found = [0] * (len(terms) + 1)
    for k in range(len(terms) - 1, 0, -1):
        found[k - 1] = found[k + 1] + 2 * k * terms[k]
    return [found[0] // 2, *found[1:-1]]


def _fit(activation: Function, resolution: Resolution, low: float, high: float) -> Cell | None:
    nodes, converged, bits, orders = resolution
    big = context_for(bits, high - low)
    values = [activation(big, x) for x in points(big, low, high, nodes, bits)]
    nearby = big.mpf(min(max(-low, high), 1)) * 7 / 11  # so that a tail need not keep its digits
    size = max(map(abs, [*values, activation(big, nearby), activation(big, -nearby)]))
    if size > _LARGEST:
        raise RangeError(
            f"the activation grows too fast for its Gaussian means: it passes {_LARGEST:.0e} "
            f"between x = {low:.3g} and {high:.3g}"
        )
    unit, series = big.mag(size) if size else 0, np.zeros((orders, nodes))
    terms = chebyshev_terms(big, values, unit, bits)
    if max(map(abs, terms[-4:])) >> (bits - converged):
        return None
    scale, half = big.ldexp(1, unit - bits), (big.mpf(high) - low) / 2
    for row in series:
        mantissa, exponent = big.frexp(scale)
        row[:] = np.ldexp(np.array(terms, float) * float(mantissa), exponent)
        terms, scale = _derivative(terms), scale / half
        if not any(terms):
            break
    return Cell(low, high, series, float(size))


def check_precision(activation: Function, x: float) -> None:
    big = multiprecision.context(800, owner="cells")
    if samples.drops_to_floats(big, lambda y: activation(big, y), big.mpf(x)):
        raise ValueError(f"the activation drops to float64 near x = {x:.3g}; {samples.USE_M}")


def _undeclared(x: float, what: str) -> ValueError:
    return ValueError(
        f"the activation has {what} at about x = {x:.6g} that is not declared; give the place of "
        "every kink and jump exactly, as in Activation(f, kinks=[-1, 1])"
    )


def _fault(activation: Function, low: float, high: float, start: float) -> ValueError:
    """Say why no series fits a cell, which has been halved from the width `start`."""
    for way in (-1, 1):
        check_precision(activation, low + way * start / math.pi**5)
    for kink in {low, high} & {*activation.kinks}:
        return ValueError(
            f"the activation is not analytic up to its kink at x = {kink:.6g}, as a root or a "
            "logarithm is not; each piece must go on smoothly past its ends"
        )
    place = 0.0 if not low * high else (low + high) / 2
    return _undeclared(place, "a kink, a jump or a singularity")


def _halved(activation: Function, resolution: Resolution, low: float, high: float) -> list[Cell]:
    found, spans = [], [(low, high)]
    while spans:
        a, b = spans.pop()
        if (cell := _fit(activation, resolution, a, b)) is not None:
            found.append(cell)
        elif b - a < (_NARROWEST * max(-a, b) if a * b else _NEAREST * (high - low)):
            raise _fault(activation, a, b, high - low)
        elif len(found) > _MOST_CELLS:
            raise RangeError(
                f"the activation varies too quickly to be followed from x = {low:.3g} to "
                f"{high:.3g}, where a layer's inputs still count; use smaller variances"
            )
        else:
            spans += [((a + b) / 2, b), (a, (a + b) / 2)]
    return found


def _check_edge(left: Cell, right: Cell, resolution: Resolution) -> None:
    """Each derivative magnifies the error of a series, by as much as Markov's inequality says."""
    nodes, k = resolution.nodes, np.arange(resolution.orders - 1)
    steps = right.series @ (-1.0) ** np.arange(nodes) - left.series.sum(axis=1)
    half = min(left.high - left.low, right.high - right.low) / 2
    error = max(left.size, right.size) * 2.0 ** (_MARGIN - resolution.converged)
    with np.errstate(over="ignore"):
        noise = np.append(error, (nodes**2 - k**2) / (2 * k + 1) / half).cumprod()
    differ = abs(steps) > noise + _SAME * (abs(left.series) + abs(right.series)).sum(axis=1)
    if differ.any():
        raise _undeclared(left.high, "a jump" if differ[0] else "a kink")


def check_kink(found: Cells, kink: float, sides: Floats) -> None:
    """Hold the cells on either side to the derivatives at a kink, as their nodes keep off it."""
    after, nodes = int(found.edges.searchsorted(kink)), found.series.shape[2]
    left, right = found.series[after - 1 : after + 1, :_AT_KINKS]
    ends = np.array([left.sum(axis=1), right @ (-1.0) ** np.arange(nodes)])
    sizes = (abs(left) + abs(right)).sum(axis=1)
    if (abs(ends - sides[:, :_AT_KINKS]) > _SAME * (sizes + _SAME * sizes[0])).any():
        raise ValueError(
            f"the activation has a kink or a jump near x = {kink!r}, but not quite there; give its "
            "place to all the digits of a float"
        )


class Proxy:
    """The cells of one activation at one resolution. Each octave is fitted when first needed."""

    def __init__(self, activation: Function, resolution: Resolution) -> None:
        self._activation, self._resolution = activation, resolution
        self._spans: dict[tuple[float, float], list[Cell]] = {}

    def _span(self, low: float, high: float) -> list[Cell]:
        if (low, high) not in self._spans:
            self._activation.check_unchanged()
            self._spans[low, high] = _halved(self._activation, self._resolution, low, high)
        return self._spans[low, high]

    def cells(self, nearest: float, furthest: float) -> Cells:
        """Cover ±furthest, with octaves that keep φ's digits down to |x| near `nearest`."""
        first = math.ceil(math.log2(min(nearest, EXAMINED)))
        last = max(math.ceil(math.log2(furthest)), first)
        octaves, kinks = 2.0 ** np.arange(first, last + 1), self._activation.kinks
        ends = np.union1d([0, *octaves, *-octaves], np.clip(kinks, -(2.0**last), 2.0**last))
        found = [cell for span in itertools.pairwise(ends.tolist()) for cell in self._span(*span)]
        for left, right in itertools.pairwise(found):
            if left.high not in kinks:
                _check_edge(left, right, self._resolution)
        series = np.array([cell.series for cell in found])
        counts = abs(series) > _KEPT * abs(series).max(axis=2, keepdims=True)
        lengths = (counts * np.arange(1, series.shape[2] + 1)).max(axis=2)
        return Cells(np.array([*(cell.low for cell in found), ends[-1]]), series, lengths)
