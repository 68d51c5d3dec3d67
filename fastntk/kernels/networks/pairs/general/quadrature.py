"""The summaries and outcomes of `columns` for any activation, by Gauss–Legendre panels.

Write the two pre-activations as f = σ₁U and g = σ₂(U cos θ + ξ sin θ), with independent standard
normal U and ξ. The inner integral, over ξ, gives the mean m(U) and the variance v(U) of φ̂(g) at
each U, where the hat means over its norm. It serves every σ₁. The outer integral then gives

    1 ∓ c = E(φ̂(f) ∓ φ̂(g))²/2 = E[(φ̂(f) ∓ m(U))² + v(U)]/2.

That is a sum of squares, so the angle after the activation is right to a rounding however small it
is. See "Any activation" in docs/methods.md.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics.tiny import NOT_ZERO
from fastntk._runtime.jit import helper, inline, jit, jit_sums
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.networks.activations.examination import panels
from fastntk.kernels.networks.activations.examination.cells import Cells
from fastntk.kernels.networks.activations.examination.panels import NORMAL_BAND, ORDER, RADIANS
from fastntk.kernels.networks.activations.examination.shape import Shape
from fastntk.kernels.networks.pairs.general.columns import (
    ABOVE,
    BELOW,
    DEVIATION,
    MEAN,
    MEAN_SLOPE,
    NORM,
    OUTCOME,
    POWER,
    ROOT,
    SLOPE,
    SLOPE_NORM,
    SLOPE_POWER,
    SUMMARY,
)

NEAREST = 4  # standard deviations, within which one cell keeps the digits of φ
_KEPT_BITS = 58  # at which a cell's series ends
_LEAST_NORM = 1e-165  # is not 0, but its square is
_PANEL = 1.7  # the width of a panel, over the distance of φ's nearest singularity
_RESOLVED_BLURS = 4  # standard deviations of a smoothing that one panel resolves, whatever φ is
_SPREAD = 9.0  # of those, past which a smoothing carries nothing
AROUND_KINKS = np.linspace(-_SPREAD, _SPREAD, 5)  # breaks, in those standard deviations
VALUE, DERIVATIVE = range(2)  # the orders of φ and φ′ in the cells


class Integrand(NamedTuple):
    """An activation, prepared for standard deviations of about one size."""

    cells: Cells
    widths: Floats  # of a panel that resolves each cell
    kinks: Floats
    jumps: Floats  # of φ itself, at each kink
    reach: float  # in standard deviations, past which no mean gets anything


class _Smoothed(NamedTuple):
    """The moments of φ and of φ′ at a Gaussian argument."""

    mean: float
    variance: float
    mean_slope: float
    mean_square_slope: float
    size: int  # the number of nodes, which are still in the workspace


class _Workspace(NamedTuple):
    """Room for the nodes of one inner integral."""

    nodes: Floats  # with the rows that `panels.lay` fills
    homes: Integers  # the cell of each panel
    values: Floats  # of φ
    slopes: Floats  # of φ′


def integrand_for(shape: Shape, least_root: float, most_root: float) -> Integrand:
    """Prepare an activation for a range of σ.

    A Chebyshev series falls by the parameter of its Bernstein ellipse with each term. So its
    length tells how far from its cell the nearest singularity is.
    """
    reach = shape.reach(least_root, most_root)
    cells = shape.cells(NEAREST * least_root, most_root * reach)
    ellipse = 2.0 ** (_KEPT_BITS / np.maximum(cells.lengths[:, VALUE], 1))
    distance = np.diff(cells.edges) * (ellipse - 1 / ellipse) / 4  # its minor half axis
    return Integrand(cells, _PANEL * distance, shape.kinks, shape.jumps[:, 0].copy(), reach)


@inline
def workspace(integrand: Integrand, band: float) -> _Workspace:
    most = panels.most_panels(integrand.cells.edges, integrand.reach, band)
    size = most * ORDER
    nodes = np.empty((panels.HALF + 1, size))
    return _Workspace(nodes, np.empty(most, np.int64), np.empty(size), np.empty(size))


@jit_sums
def _weighted_sums(
    weights: Floats, values: Floats, slopes: Floats, centre: float
) -> tuple[float, float, float, float]:
    """Return the weighted sums of φ − centre, of its square, of φ′ and of its square."""
    offset = 0.0
    square = 0.0
    slope = 0.0
    square_slope = 0.0
    for i in range(len(weights)):
        offset += weights[i] * (values[i] - centre)
        square += weights[i] * (values[i] - centre) ** 2
        slope += weights[i] * slopes[i]
        square_slope += weights[i] * slopes[i] ** 2
    return offset, square, slope, square_slope


@inline
def _sample(
    integrand: Integrand, middle: float, width: float, reach: float, work: _Workspace
) -> int:
    """Fill a workspace for the argument middle + width·ξ, and return the number of its nodes."""
    cells = integrand.cells
    band = NORMAL_BAND * integrand.reach
    count = panels.lay(cells.edges, 0.0, middle, width, reach, band, work.nodes, work.homes)
    places = work.nodes[panels.PLACE]
    for panel in range(count):
        cell = work.homes[panel]
        panels.clenshaw(cells, cell, VALUE, places, panel * ORDER, work.values)
        panels.clenshaw(cells, cell, DERIVATIVE, places, panel * ORDER, work.slopes)
    return count * ORDER


@helper
def _smoothed(
    integrand: Integrand, middle: float, width: float, reach: float, work: _Workspace
) -> _Smoothed:
    """Return the moments at the argument middle + width·ξ, from the ξ within the reach."""
    size = _sample(integrand, middle, width, reach, work)
    if not size:
        return _Smoothed(0.0, 0.0, 0.0, 0.0, size)

    # The sums are taken about φ(middle), so that a small variance keeps its digits.
    nearest = min(int(np.searchsorted(work.nodes[panels.Z, :size], 0.0)), size - 1)
    centre = work.values[nearest]
    weights = work.nodes[panels.WEIGHT, :size]
    offset, square, slope, square_slope = _weighted_sums(weights, work.values, work.slopes, centre)
    variance = max(square - offset * offset, 0.0)
    return _Smoothed(centre + offset, variance, slope, square_slope, size)


@jit_sums
def _power(nodes: Floats, size: int, values: Floats, norm: float) -> float:
    """Return d log norm/d log σ, from d E[ψ(σz)²]/d log σ = E[(z² − 1)·ψ(σz)²]."""
    total = 0.0
    for i in range(size):
        z = nodes[panels.Z, i]
        total += nodes[panels.WEIGHT, i] * (z * z - 1) * values[i] * values[i]
    return total / norm / norm / 2


@jit
def summaries(integrand: Integrand, roots: Floats) -> Floats:
    """Return the summary of each σ."""
    work = workspace(integrand, NORMAL_BAND * integrand.reach)
    out = np.empty((len(roots), SUMMARY))
    for i, root in enumerate(roots):
        moments = _smoothed(integrand, 0.0, root, integrand.reach, work)
        out[i, ROOT] = root
        out[i, NORM] = max(math.sqrt(moments.mean * moments.mean + moments.variance), _LEAST_NORM)
        out[i, SLOPE_NORM] = max(math.sqrt(moments.mean_square_slope), _LEAST_NORM)
        out[i, MEAN] = moments.mean
        out[i, MEAN_SLOPE] = moments.mean_slope
        out[i, DEVIATION] = math.sqrt(moments.variance)
        out[i, POWER] = _power(work.nodes, moments.size, work.values, out[i, NORM])
        out[i, SLOPE_POWER] = _power(work.nodes, moments.size, work.slopes, out[i, SLOPE_NORM])
    return out


@helper
def _room(integrand: Integrand, factor: float, start: float, blur: float) -> float:
    """Return how far past `start` one panel resolves φ(factor·U), smoothed over a width `blur`.

    Each cell ahead lets the panel come up to its own edge, or be as wide as that cell allows. The
    smoothing carries what a cell holds some way past both of its edges.
    """
    edges = integrand.cells.edges
    direction = 1 if factor > 0 else -1
    x = factor * start
    spread = _SPREAD * blur
    cell = min(max(int(np.searchsorted(edges, x - direction * spread)) - 1, 0), len(edges) - 2)
    to_cell = 0.0
    room = np.inf
    while 0 <= cell < len(edges) - 1 and to_cell < room:
        room = min(room, max(to_cell, integrand.widths[cell], _RESOLVED_BLURS * blur))
        to_cell = direction * (edges[cell + (direction > 0)] - x) - spread
        cell += direction
    return float(room / abs(factor))


@helper
def _breaks(
    first: Integrand, roots: Floats, second: Integrand, root: float, cosine: float, sine: float
) -> list[float]:
    """Return the U at which a panel must end: the reach, each kink of φ(f), and around φ(g)'s."""
    breaks = [max(first.reach, second.reach)]
    for kink in first.kinks:
        for root_of_f in roots:
            breaks.append(kink / root_of_f)
    if _RESOLVED_BLURS * abs(cosine) > sine:  # or else ξ has smoothed them away
        for kink in second.kinks:
            for distance in AROUND_KINKS:
                breaks.append((kink / root + distance * sine) / cosine)
    return breaks


@helper
def _outer_edges(
    first: Integrand, roots: Floats, second: Integrand, root: float, cosine: float, sine: float
) -> list[float]:
    """Return the ends of the panels in U, for several σ₁ and one σ₂.

    A panel must resolve φ(f), m(U) and the density at once, so their frequencies add in quadrature.
    """
    reach = max(first.reach, second.reach)
    breaks = _breaks(first, roots, second, root, cosine, sine)
    least = roots.min()
    most = roots.max()
    of_density = NORMAL_BAND * reach / RADIANS
    low = -reach
    edges = [low]
    while low < reach:
        room_of_f = np.inf
        for root_of_f in (least, math.sqrt(least * most), most):
            room_of_f = min(room_of_f, _room(first, root_of_f, low, 0.0))
        room_of_g = _room(second, root * cosine, low, root * sine)
        high = low + 1 / math.sqrt(room_of_f**-2 + room_of_g**-2 + of_density**2)
        for end in breaks:
            if low < end < high:
                high = end
        edges.append(high)
        low = high
    return edges


@helper
def _evaluate(cells: Cells, x: Floats, out: Floats, spare: Floats) -> None:
    """Write φ and φ′, as rows, at the ascending nodes of a panel that may span several cells."""
    last = len(cells.edges) - 2
    cell = min(max(np.searchsorted(cells.edges, x[0]) - 1, 0), last)
    start = 0
    while start < ORDER:
        stop = start  # the cell has the nodes from start to stop
        while stop < ORDER and (x[stop] <= cells.edges[cell + 1] or cell == last):
            stop += 1
        if stop > start:
            for order in (VALUE, DERIVATIVE):
                for i in range(ORDER):
                    spare[i] = panels.place_in(cells.edges, cell, x[i])
                panels.clenshaw(cells, cell, order, spare, 0, spare)
                for i in range(start, stop):
                    out[order, i] = spare[i]
        start = stop
        cell += 1


@jit
def on_panels(cells: Cells, roots: Floats, z: Floats) -> Floats:
    """Return φ(σz) and φ′(σz) as [σ, order, node], where the nodes are those of some panels."""
    out = np.empty((len(roots), 2, len(z)))
    x = np.empty(ORDER)
    of_panel = np.empty((2, ORDER))
    spare = np.empty(ORDER)
    for k, root in enumerate(roots):
        for at in range(0, len(z), ORDER):
            for i in range(ORDER):
                x[i] = root * z[at + i]
            _evaluate(cells, x, of_panel, spare)
            for i in range(ORDER):
                out[k, VALUE, at + i] = of_panel[VALUE, i]
                out[k, DERIVATIVE, at + i] = of_panel[DERIVATIVE, i]
    return out


class _OuterPanel(NamedTuple):
    """The nodes of one panel in U, and what the inner integrals give at them."""

    nodes: Floats
    weights: Floats  # with the density
    means: Floats  # m(U)
    slopes: Floats  # the mean of φ′(g), over its norm


@inline
def _integrate_inner(
    second: Integrand,
    column: Floats,
    cosine: float,
    sine: float,
    reach: float,
    work: _Workspace,
    panel: _OuterPanel,
) -> float:
    """Write a panel's means and slopes, for the summary of σ₂. Return its part of E v(U)."""
    root = column[ROOT]
    width = max(root * sine, NOT_ZERO)
    variance = 0.0
    for i in range(ORDER):
        u = panel.nodes[i]
        inner_reach = min(math.sqrt(max(reach**2 - u * u, 1.0)), second.reach)  # within a disc
        moments = _smoothed(second, root * cosine * u, width, inner_reach, work)
        panel.means[i] = moments.mean / column[NORM]
        panel.slopes[i] = moments.mean_slope / column[SLOPE_NORM]
        variance += panel.weights[i] * moments.variance / column[NORM] / column[NORM]
    return variance


@inline
def _add_panel(
    panel: _OuterPanel, variance: float, row: Floats, of_f: Floats, outcome: Floats
) -> None:
    """Add a panel's part to an outcome, given the summary of σ₁, and φ(f) and φ′(f) as rows."""
    below = variance
    above = variance
    slope = 0.0
    for i in range(ORDER):
        value = of_f[VALUE, i] / row[NORM]
        below += panel.weights[i] * (value - panel.means[i]) * (value - panel.means[i])
        above += panel.weights[i] * (value + panel.means[i]) * (value + panel.means[i])
        slope += panel.weights[i] * of_f[DERIVATIVE, i] * panel.slopes[i]
    outcome[BELOW] += below / 2
    outcome[ABOVE] += above / 2
    outcome[SLOPE] += slope / row[SLOPE_NORM]


@helper
def _one_angle(
    first: Integrand,
    rows: Floats,
    second: Integrand,
    column: Floats,
    cosine: float,
    sine: float,
    out: Floats,
) -> None:
    """Add to zeros the outcome of each of the summaries `rows` with the one summary `column`."""
    work = workspace(second, NORMAL_BAND * second.reach)
    panel = _OuterPanel(np.empty(ORDER), np.empty(ORDER), np.empty(ORDER), np.empty(ORDER))
    f = np.empty(ORDER)
    of_f = np.empty((2, ORDER))
    spare = np.empty(ORDER)
    edges = _outer_edges(first, rows[:, ROOT], second, column[ROOT], cosine, sine)
    for k in range(len(edges) - 1):
        middle = (edges[k] + edges[k + 1]) / 2
        half = (edges[k + 1] - edges[k]) / 2
        for i in range(ORDER):
            panel.nodes[i] = middle + half * panels.NODES[i]
            panel.weights[i] = half * panels.WEIGHTS[i] * panels.density(panel.nodes[i])
        variance = _integrate_inner(second, column, cosine, sine, edges[-1], work, panel)
        for row in range(len(rows)):
            for i in range(ORDER):
                f[i] = rows[row, ROOT] * panel.nodes[i]
            _evaluate(first.cells, f, of_f, spare)
            _add_panel(panel, variance, rows[row], of_f, out[row])


@jit
def outcomes(
    first: Integrand, rows: Floats, second: Integrand, columns: Floats, chords: Floats, sign: float
) -> Floats:
    """Return the outcomes [k, r] of the summaries rows[k, r] with columns[k], at the kth chord.

    That is the shorter chord, and `sign` is that of all the cosines.
    """
    out = np.zeros((len(columns), rows.shape[1], OUTCOME))
    for k, chord in enumerate(chords):
        cosine = sign * (1 - chord * chord)
        sine = chord * math.sqrt(2 - chord * chord)
        _one_angle(first, rows[k], second, columns[k], cosine, sine, out[k])
    return out
