"""Gauss–Legendre panels over an activation's cells, for compiled code."""

import math

import numpy as np

from fastntk._numerics import elementary
from fastntk._runtime.jit import helper, inline, jit
from fastntk._runtime.simd import fma, load, repeat, store
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.networks.activations.examination import precise
from fastntk.kernels.networks.activations.examination.cells import Cells

ORDER = 24  # nodes of a panel
RADIANS = 32.0  # that a panel resolves to eps
NORMAL_BAND = 0.6  # radians for each standard deviation, over the reach of a normal density
NODES, WEIGHTS = (np.array(x / 2**128, float) for x in precise.legendre(ORDER, 128))
Z, WEIGHT, PLACE, HALF = range(4)  # of each node, and the half length of each panel in z
_THIRD = ORDER // 3


@inline
def density(z: float) -> float:
    return float(elementary.exp(-0.5 * z * z) * (1 / math.sqrt(2 * math.pi)))


@inline
def place_in(edges: Floats, cell: int, x: float) -> float:
    """Return a cell's own variable, which runs from −1 to 1."""
    low, high = edges[cell], edges[cell + 1]
    return float((x - (low + high) / 2) * (2 / (high - low)))


@helper
def clenshaw(cells: Cells, cell: int, order: int, places: Floats, at: int, out: Floats) -> None:
    """Write a derivative at the nodes of the panel that starts at places[at] in a cell."""
    series = cells.series[cell, order]
    s = load(places, at, _THIRD) * 2.0  # in three vectors
    t = load(places, at + _THIRD, _THIRD) * 2.0
    u = load(places, at + 2 * _THIRD, _THIRD) * 2.0
    a = b = c = last_a = last_b = last_c = repeat(0.0, _THIRD)
    for k in range(cells.lengths[cell, order] - 1, 0, -1):
        a, last_a = fma(s, a, series[k] - last_a), a
        b, last_b = fma(t, b, series[k] - last_b), b
        c, last_c = fma(u, c, series[k] - last_c), c
    store(out, at, fma(s * 0.5, a, series[0] - last_a))
    store(out, at + _THIRD, fma(t * 0.5, b, series[0] - last_b))
    store(out, at + 2 * _THIRD, fma(u * 0.5, c, series[0] - last_c))


@helper
def lay(
    edges: Floats,
    anchor: float,
    offset: float,
    width: float,
    reach: float,
    band: float,
    nodes: Floats,
    homes: Integers,
) -> int:
    """Lay panels over |z| < reach, for a mean of φ(anchor + offset + width·z) at standard normal z.

    Return their number. `homes` gets the cell of each, and `nodes` its rows Z to HALF. The offset
    may be too small to be added. A whole cell gets its places and its length from its edges alone,
    as x and z have too few digits for a narrow one.
    """
    z, weights, places, halves = nodes[Z], nodes[WEIGHT], nodes[PLACE], nodes[HALF]
    count, low = 0, -reach
    cell = max(int(np.searchsorted(edges, anchor + (offset - width * reach))) - 2, 0)
    while low < reach and cell < len(edges) - 1:
        high = min(((edges[cell + 1] - anchor) - offset) / width, reach)
        if high > low:
            span, length = edges[cell + 1] - edges[cell], high - low
            first, stretch = -1.0, 2 * width / span
            if low == -reach:
                first = place_in(edges, cell, anchor + (offset + width * low))
            elif high < reach:
                length = span / width
            pieces = math.ceil(length * band / RADIANS)
            half = length / (2 * pieces)
            for piece in range(pieces):
                middle, at = (2 * piece + 1) * half, count * ORDER
                for i in range(ORDER):
                    z[at + i] = (low + middle) + half * NODES[i]
                    weights[at + i] = half * WEIGHTS[i] * density(z[at + i])
                    places[at + i] = (first + middle * stretch) + half * stretch * NODES[i]
                homes[count], halves[count] = cell, half
                count += 1
            low = high
        cell += 1
    return count


@inline
def most_panels(edges: Floats, reach: float, band: float) -> int:
    return len(edges) + math.ceil(2 * reach * band / RADIANS)


@jit
def derivatives(cells: Cells, ends: Floats) -> Floats:
    """Return all that the cells hold at the nodes of panels, of which none leaves a cell."""
    places = np.empty(ORDER * (len(ends) - 1))
    values = np.empty((cells.series.shape[1], len(places)))
    for panel in range(len(ends) - 1):
        cell = np.searchsorted(cells.edges, (ends[panel] + ends[panel + 1]) / 2) - 1
        first = place_in(cells.edges, cell, ends[panel])
        last = place_in(cells.edges, cell, ends[panel + 1])
        for i in range(ORDER):
            places[panel * ORDER + i] = (first + last) / 2 + (last - first) / 2 * NODES[i]
        for order in range(len(values)):
            clenshaw(cells, cell, order, places, panel * ORDER, values[order])
    return values


def ends_between(edges: Floats, widest: Floats | float) -> Floats:
    """Return the ends of panels that fill each interval evenly, and are no wider."""
    return precise.split(edges, np.maximum(np.ceil(np.diff(edges) / widest), 1).astype(np.int64))


def rule(ends: Floats) -> tuple[Floats, Floats]:
    """Return the nodes and weights of the panels between these ends."""
    halves = np.diff(ends)[:, None] / 2
    return (ends[:-1, None] + halves * (1 + NODES)).ravel(), (halves * WEIGHTS).ravel()


def normal(x: Floats, root: float) -> Floats:
    """Return the density of the normal distribution with this standard deviation."""
    with np.errstate(under="ignore"):
        return np.asarray(np.exp(-0.5 * (x / root) ** 2) / (root * math.sqrt(2 * math.pi)))
