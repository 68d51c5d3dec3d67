"""The outcomes of the pairs that are not near, by Mehler's formula (DLMF §18.18).

With the normalised Hermite polynomials H_j, let h_j = E[φ(σz)·H_j(z)] over the norm of φ. Then

    c = Σ_j h_j(σ₁)·h_j(σ₂)·cos^j θ,

and by Price's theorem its derivative by cos θ is σ₁σ₂·E[φ′φ′] over the two norms. A row's *terms*
are its h_1, h_2, …. Their squares add up to at most 1, so what follows the Jth adds less
than |cos θ|^J.
"""

import math

import numpy as np

from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import choose, fma, lane_sum, load, repeat, store
from fastntk._runtime.types import Floats, Integers
from fastntk.gram.tile import LANES
from fastntk.kernels.networks.activations.examination import panels
from fastntk.kernels.networks.activations.examination.panels import NORMAL_BAND, ORDER, THIRD
from fastntk.kernels.networks.pairs.general import means
from fastntk.kernels.networks.pairs.general.columns import (
    ABOVE,
    BELOW,
    DEVIATION,
    MEAN,
    NORM,
    ROOT,
    SLOPE,
    gain,
)
from fastntk.kernels.networks.pairs.general.means import DERIVATIVE, Integrand

SHORT = 160  # terms, which reach |cos θ| = 0.8; from there on `price` and `tables` are quicker
LONG = 1024  # terms, which reach 0.966, where nothing but quadrature would follow

_NATS = 35.5  # by which |cos θ|^J must fall; e^−35.5 is two roundings
_LEAST_GAIN = 1e-150  # stands for a smaller one, whose product with another would underflow


def near_chord(count: int) -> float:
    """Return the chord below which a pair needs more than so many terms."""
    return math.sqrt(2 * _NATS / (2 * count + _NATS))


@inline
def _terms_for(chord: float) -> int:
    """Return a J that is enough at a chord. It rests on −log c ≥ 2(1 − c)/(1 + c)."""
    return math.ceil(_NATS * (1 / (chord * chord) - 0.5)) + 1


@inline
def _add_panel(
    z: Floats, weighted: Floats, over_roots: Floats, ratios: Floats, sums: Floats
) -> None:
    """Add weighted·H_j(z) to the jth vector of sums, by √(j+1)·H_{j+1} = z·H_j − √j·H_{j−1}.

    A panel is three vectors, whose recurrences hide each other's latency.
    """
    z1, z2, z3 = load(z, 0, THIRD), load(z, THIRD, THIRD), load(z, 2 * THIRD, THIRD)
    h1 = load(weighted, 0, THIRD)
    h2 = load(weighted, THIRD, THIRD)
    h3 = load(weighted, 2 * THIRD, THIRD)
    earlier1 = earlier2 = earlier3 = repeat(0.0, THIRD)
    for j in range(len(over_roots)):
        store(sums, j * THIRD, load(sums, j * THIRD, THIRD) + (h1 + h2 + h3))
        over_root = load(over_roots, j, 1)
        ratio = 0.0 - load(ratios, j, 1)
        earlier1, h1 = h1, fma(z1 * over_root, h1, earlier1 * ratio)
        earlier2, h2 = h2, fma(z2 * over_root, h2, earlier2 * ratio)
        earlier3, h3 = h3, fma(z3 * over_root, h3, earlier3 * ratio)


@jit
def write_terms(integrand: Integrand, summaries: Floats, terms: Floats) -> None:
    """Write a row of terms for each summary, as h_{j+1} = σ·E[φ′(σz)·H_j(z)]/√(j + 1).

    So they keep their digits beside a far larger mean. A jump of φ is a point mass in φ′. The later
    terms are integrated more roughly, as the powers of cos θ damp them.
    """
    count = terms.shape[1]
    over_roots = np.empty(count)
    ratios = np.empty(count)
    for j in range(count):
        over_roots[j] = 1 / math.sqrt(j + 1)
        ratios[j] = math.sqrt(j / (j + 1))
    cells = integrand.cells
    reach = integrand.reach
    band = max(math.sqrt(count), NORMAL_BAND * reach)
    nodes, homes, _, slopes = means.workspace(integrand, band)
    places = nodes[panels.PLACE]
    sums = np.empty((count, THIRD))
    z = np.empty(ORDER)
    weighted = np.empty(ORDER)
    for i in range(len(summaries)):
        root = summaries[i, ROOT]
        sums[:] = 0.0
        for panel in range(panels.lay(cells.edges, 0.0, 0.0, root, reach, band, nodes, homes)):
            at = panel * ORDER
            if cells.lengths[homes[panel], DERIVATIVE]:
                panels.clenshaw(cells, homes[panel], DERIVATIVE, places, at, slopes)
                for n in range(ORDER):
                    z[n] = nodes[panels.Z, at + n]
                    weighted[n] = nodes[panels.WEIGHT, at + n] * slopes[at + n]
                _add_panel(z, weighted, over_roots, ratios, sums)
        for k, jump in enumerate(integrand.jumps):
            if jump and abs(integrand.kinks[k]) < reach * root:
                z[:] = integrand.kinks[k] / root
                weighted[:] = 0.0
                weighted[0] = jump * panels.density(z[0]) / root
                _add_panel(z, weighted, over_roots, ratios, sums)
        factor = root / summaries[i, NORM]
        for j in range(count):
            terms[i, j] = lane_sum(load(sums, j * THIRD, THIRD)) * over_roots[j] * factor


@inline
def _least_far_chord(chords: Floats, i: int, j: int, near: float) -> float:
    """Return the least chord of a vector of pairs, less the near ones; or 2 if all are near."""
    least = 2.0
    for lane in range(j, j + LANES):
        chord = min(chords[BELOW, i, lane], chords[ABOVE, i, lane])
        least = min(least, chord if chord >= near else 2.0)
    return least


@jit
def write(
    x: Floats,
    x_terms: Floats,
    rows: Integers,
    y: Floats,
    y_terms: Floats,
    columns: Integers,
    chords: Floats,
    near: float,
    is_symmetric: bool,
    outcomes: Floats,
) -> None:
    """Write the outcomes of a tile, of which those at chords below `near` mean nothing.

    Row i has the summary x[i] and the terms x_terms[rows[i]], and likewise the columns. With the
    mean m and the deviation s of φ over its norm, the gaps keep their digits as

        1 ∓ c = ((m₁ ∓ m₂)² + s₁² + s₂²)/2 ∓ Σ_{j≥1} h_j(σ₁)·h_j(σ₂)·cos^j θ.
    """
    _, height, width = chords.shape
    size = height * width
    count = x_terms.shape[1]
    strip = np.empty((count, LANES))  # the terms of some columns, transposed
    of_strip = np.empty((3, LANES))
    for j in range(0, width, LANES):
        for lane in range(LANES):
            of_strip[0, lane] = y[j + lane, MEAN] / y[j + lane, NORM]
            of_strip[1, lane] = (y[j + lane, DEVIATION] / y[j + lane, NORM]) ** 2
            of_strip[2, lane] = 1 / max(gain(y, j + lane), _LEAST_GAIN)
            for n in range(count):
                strip[n, lane] = y_terms[columns[j + lane], n]
        y_mean = load(of_strip[0], 0, LANES)
        y_variance = load(of_strip[1], 0, LANES)
        y_over_gain = load(of_strip[2], 0, LANES)

        for i in range(j if is_symmetric else 0, height):
            at = i * width + j
            below = load(chords, BELOW * size + at, LANES)
            above = load(chords, ABOVE * size + at, LANES)
            cosine = (above - below) * (above + below) * 0.5
            series = repeat(0.0, LANES)  # Σ h_j·h_j·cos^(j−1) θ, by Horner's rule
            derivative = repeat(0.0, LANES)
            first = rows[i] * count
            needed = min(_terms_for(_least_far_chord(chords, i, j, near)), count)
            for n in range(needed - 1, -1, -1):
                product = load(x_terms, first + n, 1) * load(strip, n * LANES, LANES)
                derivative = fma(derivative, cosine, series)
                series = fma(series, cosine, product)

            x_mean = x[i, MEAN] / x[i, NORM]
            variances = (x[i, DEVIATION] / x[i, NORM]) ** 2 + y_variance
            to_one = ((x_mean - y_mean) * (x_mean - y_mean) + variances) * 0.5 - cosine * series
            to_minus_one = (
                (x_mean + y_mean) * (x_mean + y_mean) + variances
            ) * 0.5 + cosine * series
            slope = (
                fma(derivative, cosine, series) * y_over_gain * (1 / max(gain(x, i), _LEAST_GAIN))
            )
            store(outcomes, BELOW * size + at, choose(to_one, to_one, 0.0))
            store(outcomes, ABOVE * size + at, choose(to_minus_one, to_minus_one, 0.0))
            store(outcomes, SLOPE * size + at, slope)
