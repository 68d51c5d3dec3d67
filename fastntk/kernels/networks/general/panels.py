"""Gauss–Legendre panels over an activation's cells, for compiled code."""

import math

import numpy as np

from fastntk._numerics import elementary
from fastntk._runtime.jit import helper, inline, jit
from fastntk._runtime.simd import fma, load, repeat, store
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.networks.general import precise
from fastntk.kernels.networks.general.cells import Cells

ORDER = 24  # nodes of a panel
RADIANS = 32.0  # that a panel resolves to eps
NORMAL_BAND = 0.6  # radians for each standard deviation, over the reach of a normal density
NODES, WEIGHTS = (np.array(x / 2**128, float) for x in precise.legendre(ORDER, 128))
_THIRD = ORDER // 3


@inline
def density(z: float) -> float:
    return float(elementary.exp(-0.5 * z * z) * (1 / math.sqrt(2 * math.pi)))


@helper
def clenshaw(cells: Cells, cell: int, order: int, x: Floats, at: int, out: Floats) -> None:
    """Write a derivative at the nodes of the panel that starts at x[at], and lies in one cell."""
    low, high = cells.edges[cell], cells.edges[cell + 1]
    middle, scale, series = (low + high) / 2, 4 / (high - low), cells.series[cell, order]
    s = (load(x, at, _THIRD) - middle) * scale  # twice the cell's own variable, in three vectors
    t = (load(x, at + _THIRD, _THIRD) - middle) * scale
    u = (load(x, at + 2 * _THIRD, _THIRD) - middle) * scale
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
    z: Floats,
    weights: Floats,
    homes: Integers,
) -> int:
    """Lay panels over |z| < reach, for a mean of φ(anchor + offset + width·z) at standard normal z.

    Return their number; `homes` gets the cell of each. The offset may be too small to be added.
    """
    count, low = 0, -reach
    cell = max(int(np.searchsorted(edges, anchor + (offset - width * reach))) - 2, 0)
    while low < reach and cell < len(edges) - 1:
        high = min(((edges[cell + 1] - anchor) - offset) / width, reach)
        if high > low:
            pieces = math.ceil((high - low) * band / RADIANS)
            half = (high - low) / (2 * pieces)
            for piece in range(pieces):
                middle, at = low + (2 * piece + 1) * half, count * ORDER
                for i in range(ORDER):
                    z[at + i] = middle + half * NODES[i]
                    weights[at + i] = half * WEIGHTS[i] * density(z[at + i])
                homes[count] = cell
                count += 1
            low = high
        cell += 1
    return count


@inline
def most_panels(edges: Floats, reach: float, band: float) -> int:
    return len(edges) + math.ceil(2 * reach * band / RADIANS)


@jit
def derivatives(cells: Cells, x: Floats) -> Floats:
    """Return all that the cells hold at the nodes of panels, of which none leaves a cell."""
    found = np.empty((cells.series.shape[1], len(x)))
    for at in range(0, len(x), ORDER):
        cell = np.searchsorted(cells.edges, x[at + ORDER // 2]) - 1
        for order in range(len(found)):
            clenshaw(cells, cell, order, x, at, found[order])
    return found


def nodes_between(edges: Floats, widest: Floats | float) -> tuple[Floats, Floats]:
    """Return nodes and weights of panels that fill each interval evenly, and are no wider."""
    pieces = np.maximum(np.ceil(np.diff(edges) / widest), 1).astype(np.int64)
    ends = precise.split(edges, pieces)
    halves = np.diff(ends)[:, None] / 2
    return (ends[:-1, None] + halves * (1 + NODES)).ravel(), (halves * WEIGHTS).ravel()


def normal(x: Floats, root: float) -> Floats:
    """Return the density of the normal distribution with this standard deviation."""
    with np.errstate(under="ignore"):
        return np.asarray(np.exp(-0.5 * (x / root) ** 2) / (root * math.sqrt(2 * math.pi)))
