"""The Gaussian means of an activation for rows and for pairs of rows, by quadrature.

With f = σ₁U and g = σ₂(U cos θ + ξ sin θ), the inner integral over ξ gives the mean and the
variance of φ(g) at each U, and serves every σ₁. The angle after the activation comes from
E(φ̂(f) ∓ φ̂(g))², where the hat scales to a mean square of 1, so it is right to a rounding however
small it is.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._runtime.jit import helper, inline, jit, jit_sums
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.networks.activations.examination import panels
from fastntk.kernels.networks.activations.examination.cells import Cells
from fastntk.kernels.networks.activations.examination.panels import NORMAL_BAND, ORDER, RADIANS
from fastntk.kernels.networks.activations.examination.shape import Shape

BELOW, ABOVE, SLOPE = range(3)  # 1 − c, 1 + c, and the correlation of φ′(f) with φ′(g)
ROOT, NORM, SLOPE_NORM, MEAN, MEAN_SLOPE = range(5)  # of a row: σ, √E[φ²], √E[φ′²], E φ and E φ′
_KEPT_BITS = 58  # at which a cell's series ends
_LEAST_NORM = 1e-165  # is not 0, but its square is
_PANEL = 1.7  # its width, over the distance of φ's nearest singularity
_AROUND_KINKS = np.array([-9.0, -4.5, 0.0, 4.5, 9.0])  # times sin θ


class Range(NamedTuple):
    """An activation for standard deviations of about one size."""

    cells: Cells
    widths: Floats  # of a panel that resolves each cell
    kinks: Floats
    reach: float


def range_of(shape: Shape, low: float, high: float) -> Range:
    reach = shape.reach(low, high)
    cells = shape.cells(4 * low, high * reach)
    ellipse = 2.0 ** (_KEPT_BITS / np.maximum(cells.lengths[:, 0], 1))  # Bernstein's
    distance = np.diff(cells.edges) * (ellipse - 1 / ellipse) / 4
    return Range(cells, _PANEL * distance, shape.kinks, reach)


@jit_sums
def _weighted_sums(weights: Floats, values: Floats, slopes: Floats, centre: float) -> Any:
    mean = square = slope = slope_square = 0.0
    for i in range(len(weights)):
        mean += weights[i] * (values[i] - centre)
        square += weights[i] * (values[i] - centre) ** 2
        slope += weights[i] * slopes[i]
        slope_square += weights[i] * slopes[i] ** 2
    return mean, square, slope, slope_square


@inline
def _workspace(scale: Range) -> tuple[Floats, Integers]:
    most = panels.most_panels(scale.cells.edges, scale.reach, NORMAL_BAND * scale.reach)
    return np.empty((6, most * ORDER)), np.empty(most, np.int64)


@helper
def _smoothed(
    scale: Range, middle: float, width: float, reach: float, work: Floats, homes: Integers
) -> tuple[float, float, float, float]:
    """Return the mean and the variance of φ(middle + width·ξ), and E φ′ and E φ′² there."""
    z, weights, places = work[panels.Z], work[panels.WEIGHT], work[panels.PLACE]
    values, slopes = work[-2], work[-1]
    cells, band = scale.cells, NORMAL_BAND * scale.reach
    count = panels.lay(cells.edges, 0.0, middle, width, reach, band, work, homes)
    size = count * ORDER
    for panel in range(count):
        panels.clenshaw(cells, homes[panel], 0, places, panel * ORDER, values)
        panels.clenshaw(cells, homes[panel], 1, places, panel * ORDER, slopes)
    if not count:
        return 0.0, 0.0, 0.0, 0.0
    centre = values[min(np.searchsorted(z[:size], 0.0), size - 1)]
    mean, square, slope, slope_square = _weighted_sums(weights[:size], values, slopes, centre)
    return centre + mean, max(square - mean * mean, 0.0), slope, slope_square


@jit
def with_norms(scale: Range, roots: Floats) -> Floats:
    """Return a row for each σ. Its norms are to divide by, so none is quite 0."""
    found, (work, homes) = np.empty((len(roots), 5)), _workspace(scale)
    for i, root in enumerate(roots):
        mean, variance, slope, slope_square = _smoothed(scale, 0.0, root, scale.reach, work, homes)
        found[i, ROOT], found[i, MEAN], found[i, MEAN_SLOPE] = root, mean, slope
        found[i, NORM] = max(math.sqrt(mean * mean + variance), _LEAST_NORM)
        found[i, SLOPE_NORM] = max(math.sqrt(slope_square), _LEAST_NORM)
    return found


@helper
def _room(scale: Range, factor: float, start: float, blur: float) -> float:
    """Return how far past `start` one panel resolves φ(factor·U), smoothed over a width `blur`."""
    edges, way = scale.cells.edges, 1 if factor > 0 else -1
    x, room = factor * start, np.inf
    cell, ahead = np.searchsorted(edges, x) - 1, 0.0
    while 0 <= cell < len(edges) - 1 and ahead < room:
        room = min(room, max(ahead, scale.widths[cell], 4 * blur))
        cell, ahead = cell + way, abs(edges[cell + (way > 0)] - x)
    return float(room / abs(factor))


@helper
def _anywhere(cells: Cells, x: Floats, out: Floats, spare: Floats) -> None:
    """Write φ and φ′ at the ascending nodes of one panel, which may span several cells."""
    done, last = 0, len(cells.edges) - 2
    cell = min(max(np.searchsorted(cells.edges, x[0]) - 1, 0), last)
    while done < ORDER:
        stop = done
        while stop < ORDER and (x[stop] <= cells.edges[cell + 1] or cell == last):
            stop += 1
        for order in range(2 * (stop > done)):
            for i in range(ORDER):
                spare[i] = panels.place_in(cells.edges, cell, x[i])
            panels.clenshaw(cells, cell, order, spare, 0, spare)
            for i in range(done, stop):
                out[order, i] = spare[i]
        done, cell = stop, cell + 1


@helper
def _outer_edges(
    first: Range, roots: Floats, second: Range, root: float, cosine: float, sine: float
) -> list[float]:
    """Return the ends of the panels in U, which break at each kink and crowd around g's."""
    reach = max(first.reach, second.reach)
    marks, edges, least, most = [reach], [-reach], roots.min(), roots.max()
    for kink in first.kinks:
        for own in roots:
            marks.append(kink / own)
    for kink in second.kinks:
        for distance in _AROUND_KINKS:
            if 4 * abs(cosine) > sine:
                marks.append((kink / root + distance * sine) / cosine)
    low = -reach
    while low < reach:
        room, other = np.inf, _room(second, root * cosine, low, root * sine)
        for each in (least, math.sqrt(least * most), most):
            room = min(room, _room(first, each, low, 0.0))
        high = low + 1 / math.sqrt(room**-2 + other**-2 + (NORMAL_BAND * reach / RADIANS) ** 2)
        for mark in marks:
            high = min(high, mark) if mark > low else high
        edges.append(high)
        low = high
    return edges


@helper
def _one_angle(
    first: Range,
    rows: Floats,
    second: Range,
    column: Floats,
    cosine: float,
    sine: float,
    out: Floats,
) -> None:
    """Add up the three results for each of the `rows`."""
    root, (work, homes), panel = column[ROOT], _workspace(second), np.empty((7, ORDER))
    weights, means, slopes, x, spare = panel[0], panel[1], panel[2], panel[3], panel[4]
    edges, own = _outer_edges(first, rows[:, ROOT], second, root, cosine, sine), panel[5:]
    width = max(root * sine, 1e-300)
    for k in range(len(edges) - 1):
        middle, half, variance = (edges[k] + edges[k + 1]) / 2, (edges[k + 1] - edges[k]) / 2, 0.0
        for i in range(ORDER):
            u = middle + half * panels.NODES[i]
            weights[i] = half * panels.WEIGHTS[i] * panels.density(u)
            reach = min(math.sqrt(max(edges[-1] ** 2 - u * u, 1.0)), second.reach)
            mean, spread, slope, _ = _smoothed(second, root * cosine * u, width, reach, work, homes)
            means[i], slopes[i] = mean / column[NORM], slope / column[SLOPE_NORM]
            variance += weights[i] * spread / column[NORM] / column[NORM]
        for row in range(len(rows)):
            for i in range(ORDER):
                x[i] = rows[row, ROOT] * (middle + half * panels.NODES[i])
            _anywhere(first.cells, x, own, spare)
            below, above, slope = variance, variance, 0.0
            for i in range(ORDER):
                value = own[0, i] / rows[row, NORM]
                below += weights[i] * (value - means[i]) * (value - means[i])
                above += weights[i] * (value + means[i]) * (value + means[i])
                slope += weights[i] * own[1, i] * slopes[i]
            out[row, BELOW] += below / 2
            out[row, ABOVE] += above / 2
            out[row, SLOPE] += slope / rows[row, SLOPE_NORM]


@jit
def moments(
    first: Range, rows: Floats, second: Range, columns: Floats, cosines: Floats, sines: Floats
) -> Floats:
    """Return [pair, row, result] for rows[pair, row] with columns[pair], at each pair's angle."""
    found = np.zeros((len(columns), rows.shape[1], 3))
    for k in range(len(columns)):
        _one_angle(first, rows[k], second, columns[k], cosines[k], sines[k], found[k])
    return found
