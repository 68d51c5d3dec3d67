"""The outcomes of `columns` for any activation, as double integrals by Gauss–Legendre panels.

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
from fastntk._runtime.jit import helper, inline, jit
from fastntk._runtime.types import Floats
from fastntk.kernels.networks.activations.examination import panels
from fastntk.kernels.networks.activations.examination.panels import NORMAL_BAND, ORDER, RADIANS
from fastntk.kernels.networks.pairs.general.columns import (
    ABOVE,
    BELOW,
    NORM,
    OUTCOME,
    ROOT,
    SLOPE,
    SLOPE_NORM,
)
from fastntk.kernels.networks.pairs.general.means import (
    DERIVATIVE,
    VALUE,
    Integrand,
    Workspace,
    evaluate,
    smoothed,
    workspace,
)

_RESOLVED_BLURS = 4  # standard deviations of a smoothing that one panel resolves, whatever φ is
_SPREAD = 9.0  # of those, past which a smoothing carries nothing
AROUND_KINKS = np.linspace(-_SPREAD, _SPREAD, 5)  # breaks, in those standard deviations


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
    work: Workspace,
    panel: _OuterPanel,
) -> float:
    """Write a panel's means and slopes, for the summary of σ₂. Return its part of E v(U)."""
    root = column[ROOT]
    width = max(root * sine, NOT_ZERO)
    variance = 0.0
    for i in range(ORDER):
        u = panel.nodes[i]
        inner_reach = min(math.sqrt(max(reach**2 - u * u, 1.0)), second.reach)  # within a disc
        moments = smoothed(second, root * cosine * u, width, inner_reach, work)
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
            evaluate(first.cells, f, of_f, spare)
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
