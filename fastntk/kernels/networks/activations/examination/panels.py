"""Gauss–Legendre panels over an activation's cells, for Gaussian means in compiled code.

No panel leaves its *home* cell, so φ is one Chebyshev series on it, and kinks cost no accuracy. A
cell is cut into as many panels as the *band* asks for, which is the highest frequency of the other
factors in the integrand.
"""

import math

import numpy as np

from fastntk._numerics import elementary
from fastntk._runtime.jit import helper, inline, jit
from fastntk._runtime.simd import fma, load, repeat, store
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.networks.activations.examination import rules
from fastntk.kernels.networks.activations.examination.cells import Cells

ORDER = 24  # nodes of a panel
RADIANS = 32.0  # that a panel resolves to eps
NORMAL_BAND = 0.6  # times its reach, the band of a normal density in radians a standard deviation
NODES, WEIGHTS = rules.legendre_in_floats(ORDER)
THIRD = ORDER // 3  # a panel is three vectors, whose recurrences hide each other's latency

# The rows that `lay` fills
Z = 0  # each node, in standard deviations
WEIGHT = 1  # its weight, with the density
PLACE = 2  # its place in its cell, from −1 to 1
HALF = 3  # half the length in z of each panel


@inline
def density(z: float) -> float:
    """Return the standard normal density."""
    return float(elementary.exp(-0.5 * z * z) * (1 / math.sqrt(2 * math.pi)))


@inline
def place_in(edges: Floats, cell: int, x: float) -> float:
    """Return x in a cell's own variable t, which runs from −1 to 1."""
    low = edges[cell]
    high = edges[cell + 1]
    return float((x - (low + high) / 2) * (2 / (high - low)))


@helper
def clenshaw(cells: Cells, cell: int, order: int, places: Floats, at: int, out: Floats) -> None:
    """Write φ's derivative of some order at one panel's places t, which start at the index `at`.

    With b_k = 2t·b_{k+1} − b_{k+2} + c_k, the series Σ c_k·T_k(t) is t·b_1 − b_2 + c_0.
    """
    c = cells.series[cell, order]
    twice_t1 = load(places, at, THIRD) * 2.0
    twice_t2 = load(places, at + THIRD, THIRD) * 2.0
    twice_t3 = load(places, at + 2 * THIRD, THIRD) * 2.0
    b1 = b2 = b3 = later1 = later2 = later3 = repeat(0.0, THIRD)
    for k in range(cells.lengths[cell, order] - 1, 0, -1):
        b1, later1 = fma(twice_t1, b1, c[k] - later1), b1
        b2, later2 = fma(twice_t2, b2, c[k] - later2), b2
        b3, later3 = fma(twice_t3, b3, c[k] - later3), b3
    store(out, at, fma(twice_t1 * 0.5, b1, c[0] - later1))
    store(out, at + THIRD, fma(twice_t2 * 0.5, b2, c[0] - later2))
    store(out, at + 2 * THIRD, fma(twice_t3 * 0.5, b3, c[0] - later3))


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

    Return their number. `homes` gets the cell of each, and `nodes` its rows `Z` to `HALF`. The
    offset is apart from the anchor because it may be too small to be added to it.
    """
    z = nodes[Z]
    weights = nodes[WEIGHT]
    places = nodes[PLACE]
    halves = nodes[HALF]
    count = 0
    low = -reach  # the z up to which panels have been laid
    leftmost = anchor + (offset - width * reach)
    first_cell = max(int(np.searchsorted(edges, leftmost)) - 2, 0)  # one early, as that is rounded
    for cell in range(first_cell, len(edges) - 1):
        high = min(((edges[cell + 1] - anchor) - offset) / width, reach)
        if high <= low:
            continue
        cell_width = edges[cell + 1] - edges[cell]
        stretch = 2 * width / cell_width  # dt/dz
        first_place = -1.0
        length = high - low
        if low == -reach:
            first_place = place_in(edges, cell, anchor + (offset + width * low))
        elif high < reach:  # a whole cell; if it is narrow, high − low has too few digits
            length = cell_width / width
        pieces = math.ceil(length * band / RADIANS)
        half = length / (2 * pieces)
        for piece in range(pieces):
            middle = (2 * piece + 1) * half
            at = count * ORDER
            for i in range(ORDER):
                z[at + i] = (low + middle) + half * NODES[i]
                weights[at + i] = half * WEIGHTS[i] * density(z[at + i])
                places[at + i] = (first_place + middle * stretch) + half * stretch * NODES[i]
            homes[count] = cell
            halves[count] = half
            count += 1
        low = high
        if low >= reach:
            break
    return count


@inline
def most_panels(edges: Floats, reach: float, band: float) -> int:
    """Return a bound on the number of panels that `lay` makes."""
    return len(edges) + math.ceil(2 * reach * band / RADIANS)


@jit
def derivatives(cells: Cells, ends: Floats) -> Floats:
    """Return a row for each derivative of φ, at the nodes of the panels between these ends."""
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
    """Return the ends of panels that fill each interval evenly, and are no wider than `widest`."""
    pieces = np.maximum(np.ceil(np.diff(edges) / widest), 1).astype(np.int64)
    return rules.split(edges, pieces)


def rule(ends: Floats) -> tuple[Floats, Floats]:
    """Return the nodes and weights of the panels between these ends."""
    halves = np.diff(ends)[:, None] / 2
    nodes = ends[:-1, None] + halves * (1 + NODES)
    return nodes.ravel(), (halves * WEIGHTS).ravel()


def normal(x: Floats, root: float) -> Floats:
    """Return the density of the normal distribution whose standard deviation is `root`."""
    with np.errstate(under="ignore"):
        return np.asarray(np.exp(-0.5 * (x / root) ** 2) / (root * math.sqrt(2 * math.pi)))
