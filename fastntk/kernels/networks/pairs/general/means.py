"""Gaussian means of an activation at one argument, by Gauss–Legendre panels over its cells.

About 0 they are the summaries of `columns`. About any other place they are the inner integrals of
`quadrature`.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._runtime.jit import helper, inline, jit, jit_sums
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.networks.activations.examination import panels
from fastntk.kernels.networks.activations.examination.cells import Cells
from fastntk.kernels.networks.activations.examination.panels import NORMAL_BAND, ORDER
from fastntk.kernels.networks.activations.examination.shape import Shape
from fastntk.kernels.networks.pairs.general.columns import (
    DEVIATION,
    MEAN,
    MEAN_SLOPE,
    NORM,
    POWER,
    ROOT,
    SLOPE_NORM,
    SLOPE_POWER,
    SUMMARY,
)

NEAREST = 4  # standard deviations, within which one cell keeps the digits of φ
_KEPT_BITS = 58  # at which a cell's series ends
_LEAST_NORM = 1e-165  # is not 0, but its square is
_PANEL = 1.7  # the width of a panel, over the distance of φ's nearest singularity
VALUE, DERIVATIVE = range(2)  # the orders of φ and φ′ in the cells


class Integrand(NamedTuple):
    """An activation, prepared for standard deviations of about one size."""

    cells: Cells
    widths: Floats  # of a panel that resolves each cell
    kinks: Floats
    jumps: Floats  # of φ itself, at each kink
    reach: float  # in standard deviations, past which no mean gets anything


class Smoothed(NamedTuple):
    """The moments of φ and of φ′ at a Gaussian argument."""

    mean: float
    variance: float
    mean_slope: float
    mean_square_slope: float
    size: int  # the number of nodes, which are still in the workspace


class Workspace(NamedTuple):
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
def workspace(integrand: Integrand, band: float) -> Workspace:
    most = panels.most_panels(integrand.cells.edges, integrand.reach, band)
    size = most * ORDER
    nodes = np.empty((panels.HALF + 1, size))
    return Workspace(nodes, np.empty(most, np.int64), np.empty(size), np.empty(size))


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
    integrand: Integrand, middle: float, width: float, reach: float, work: Workspace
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
def smoothed(
    integrand: Integrand, middle: float, width: float, reach: float, work: Workspace
) -> Smoothed:
    """Return the moments at the argument middle + width·ξ, from the ξ within the reach."""
    size = _sample(integrand, middle, width, reach, work)
    if not size:
        return Smoothed(0.0, 0.0, 0.0, 0.0, size)

    # The sums are taken about φ(middle), so that a small variance keeps its digits.
    nearest = min(int(np.searchsorted(work.nodes[panels.Z, :size], 0.0)), size - 1)
    centre = work.values[nearest]
    weights = work.nodes[panels.WEIGHT, :size]
    offset, square, slope, square_slope = _weighted_sums(weights, work.values, work.slopes, centre)
    variance = max(square - offset * offset, 0.0)
    return Smoothed(centre + offset, variance, slope, square_slope, size)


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
        moments = smoothed(integrand, 0.0, root, integrand.reach, work)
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
def evaluate(cells: Cells, x: Floats, out: Floats, spare: Floats) -> None:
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
            evaluate(cells, x, of_panel, spare)
            for i in range(ORDER):
                out[k, VALUE, at + i] = of_panel[VALUE, i]
                out[k, DERIVATIVE, at + i] = of_panel[DERIVATIVE, i]
    return out
