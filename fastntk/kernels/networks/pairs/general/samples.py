"""E[φ′φ′] for each two σ of two skeletons, at one angle after another.

This is the double integral of `quadrature`, for a whole matrix of pairs at about the price of one.
The functions z ↦ φ̂′(σ_b·z) of the second skeleton are written as Chebyshev series on cells that
they all share. An inner integral then needs only the Gaussian means of Chebyshev's polynomials,
which serve every σ_b. The outer integral is one product of matrices.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics import chebyshev
from fastntk._numerics.tiny import NOT_ZERO
from fastntk._runtime import threads
from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import fma, lane_sum, load, store
from fastntk._runtime.types import Floats
from fastntk.gram import dense
from fastntk.gram.tile import LANES, filled
from fastntk.kernels.networks.activations.examination import panels, rules
from fastntk.kernels.networks.activations.examination.panels import NORMAL_BAND, ORDER, THIRD
from fastntk.kernels.networks.pairs.general.brackets import Bracket, Skeleton, normal_rule
from fastntk.kernels.networks.pairs.general.means import DERIVATIVE
from fastntk.kernels.networks.pairs.general.quadrature import AROUND_KINKS

_LAST_TERMS = 2  # of a cell's series, which show whether it has converged
_CONVERGED = 2e-16  # their size, times the root of the cell's probability
_MOST_HALVINGS = 6
_FIT = chebyshev.Fit(panels.NODES, ORDER)


@inline
def _polynomial_means(places: Floats, weights: Floats, at: int, means: Floats) -> None:
    """Write Σ weight·T_k(place) over the panel that starts at an index."""
    twice_t1 = load(places, at, THIRD) * 2.0
    twice_t2 = load(places, at + THIRD, THIRD) * 2.0
    twice_t3 = load(places, at + 2 * THIRD, THIRD) * 2.0
    p1 = load(weights, at, THIRD)
    p2 = load(weights, at + THIRD, THIRD)
    p3 = load(weights, at + 2 * THIRD, THIRD)
    earlier1 = p1 * twice_t1 * 0.5  # as T_{−1} = T_1
    earlier2 = p2 * twice_t2 * 0.5
    earlier3 = p3 * twice_t3 * 0.5
    for k in range(ORDER):
        means[k] = lane_sum(p1 + p2 + p3)
        earlier1, p1 = p1, twice_t1 * p1 - earlier1
        earlier2, p2 = p2, twice_t2 * p2 - earlier2
        earlier3, p3 = p3, twice_t3 * p3 - earlier3


@jit
def _smoothed(edges: Floats, series: Floats, u: Floats, cosine: float, sine: float) -> Floats:
    """Return the means [u, b] at u·cos θ + ξ·sin θ, of the series [cell, term, b]."""
    reach = edges[-1]
    band = NORMAL_BAND * reach
    most = panels.most_panels(edges, reach, band)
    nodes = np.empty((panels.HALF + 1, most * ORDER))
    homes = np.empty(most, np.int64)
    places = nodes[panels.PLACE]
    weights = nodes[panels.WEIGHT]
    means = np.empty(ORDER)
    width = series.shape[2]
    out = np.zeros((len(u), width))
    for n in range(len(u)):
        inner_reach = math.sqrt(max(reach * reach - u[n] * u[n], 1.0))  # within a disc
        count = panels.lay(edges, 0.0, u[n] * cosine, sine, inner_reach, band, nodes, homes)
        for panel in range(count):
            _polynomial_means(places, weights, panel * ORDER, means)
            first = homes[panel] * ORDER * width
            for b in range(0, width, LANES):
                total = load(series, first + (ORDER - 1) * width + b, LANES) * means[ORDER - 1]
                for k in range(ORDER - 2, -1, -1):
                    total = fma(load(series, first + k * width + b, LANES), means[k], total)
                store(out, n * width + b, load(out, n * width + b, LANES) + total)
    return out


class _Cells(NamedTuple):
    """The φ̂′(σz) of one skeleton, on cells in z."""

    edges: Floats
    series: Floats  # [cell, term, σ], filled up to whole LANES


def _first_edges(bracket: Bracket, reach: float) -> Floats:
    """Return the edges to start from. A bracket that has a range of σ has no narrow features."""
    if bracket.low == bracket.high:
        return np.union1d(bracket.ends(), [-reach, reach])
    of_function = abs(bracket.integrand.cells.edges)
    innermost = of_function[of_function > 0].min() / bracket.high
    octaves = 2.0 ** np.arange(math.floor(math.log2(innermost)), math.log2(reach) - 1)
    return np.concatenate([[-reach], -octaves[::-1], [0.0], octaves, [reach]])


def _cells(bracket: Bracket, skeleton: Skeleton, reach: float) -> _Cells | None:
    """Halve cells until all the series have converged, or else return None."""
    edges = _first_edges(bracket, reach)
    for _ in range(_MOST_HALVINGS):
        z, weights = panels.rule(edges)
        slopes = bracket.values(skeleton.summaries, z)[:, DERIVATIVE]
        series = _FIT.series(slopes.reshape(len(slopes), -1, ORDER))
        probabilities = (weights * panels.normal(z, 1.0)).reshape(-1, ORDER).sum(axis=1)
        errors = abs(series[..., -_LAST_TERMS:]).max(axis=(0, 2)) * np.sqrt(probabilities)
        if errors.max() < _CONVERGED:
            return _Cells(edges, filled(series.transpose(1, 2, 0)))
        edges = rules.split(edges, 1 + (errors >= _CONVERGED))
    return None


class Samples:
    """The samples of two brackets, at cosines of one sign. Take none unless they `are_resolved`."""

    def __init__(self, first: Bracket, second: Bracket, sign: float) -> None:
        assert first.skeleton
        assert second.skeleton
        self.first = first
        self.second = second
        self.rows = first.skeleton
        self.columns = second.skeleton
        self.sign = sign
        self._reach = max(first.integrand.reach, second.integrand.reach)
        self._row_cells = _cells(first, self.rows, self._reach)
        self._column_cells = _cells(second, self.columns, self._reach)
        self.are_resolved = bool(self._row_cells and self._column_cells)

    def _at(self, chord: float) -> Floats:
        assert self._row_cells
        assert self._column_cells
        edges, series = self._column_cells
        cosine = self.sign * (1 - chord * chord)
        sine = max(chord * math.sqrt(2 - chord * chord), NOT_ZERO)

        # The second function's features lie at u = z/cos θ. Only narrow ones need that exactly.
        has_one_root = self.second.low == self.second.high
        features = edges / cosine if has_one_root else edges * self.sign
        kinks = self.second.integrand.kinks / self.second.low  # there is at most one, at 0, if not
        around_kinks = np.add.outer(kinks, AROUND_KINKS * sine) / cosine
        of_second = np.append(features, around_kinks).clip(-self._reach, self._reach)
        u, weights = normal_rule(np.union1d(self._row_cells.edges, of_second))

        of_rows = self.first.values(self.rows.summaries, u)[:, DERIVATIVE] * weights
        of_columns = _smoothed(edges, series, u, cosine, sine).T.copy()
        slopes = np.empty((len(of_rows), len(of_columns)))
        dense.products(of_rows, of_columns, slopes)
        return slopes[:, : len(self.columns.summaries)]

    def at(self, chords: Floats) -> Floats:
        """Return the outcomes' slopes, as [a, b, chord]."""
        slopes = np.empty((len(self.rows.summaries), len(self.columns.summaries), len(chords)))

        def sample(k: int) -> None:
            with np.errstate(under="ignore"):
                slopes[..., k] = self._at(chords[k])

        threads.for_each(sample, range(len(chords)))
        return slopes
