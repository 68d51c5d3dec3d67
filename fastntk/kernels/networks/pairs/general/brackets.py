"""An activation, prepared for a *bracket* of standard deviations.

Brackets have fixed ends, so that they outlast a call and serve any network of their activation.

If φ is smooth but for a kink at 0, the functions z ↦ φ(σz) of one bracket span only some thirty
dimensions, to float64's accuracy. So each is a combination of those at a few σ_a, the bracket's
*skeleton*:

    φ̂(σz) = Σ_a u_a(σ)·φ̂(σ_a·z),

where the hat means over its norm. The same *coordinates* u_a serve φ′. This is an interpolative
decomposition (Cheng, Gimbutas, Martinsson and Rokhlin, SIAM J. Sci. Comput. 26, 2005).
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics import chebyshev
from fastntk._numerics.tiny import NOT_ZERO
from fastntk._runtime.cached import cached
from fastntk._runtime.jit import jit
from fastntk._runtime.simd import fma
from fastntk._runtime.types import Floats, Integers
from fastntk.gram import dense
from fastntk.kernels.networks.activations.examination import panels
from fastntk.kernels.networks.activations.examination.faults import RangeError
from fastntk.kernels.networks.activations.examination.shape import Shape
from fastntk.kernels.networks.pairs.general import means, mehler
from fastntk.kernels.networks.pairs.general.columns import NORM, ROOT, SLOPE_NORM, gains

_OCTAVES = 4  # of a bracket, so that the one from 1/4 to 4 holds most standardised data
_MANY_CELLS = 64  # more than a function has that settles far from 0
_ONE_VALUE = 2.0**-48  # a bracket of this relative width holds rows that were normalised in float64

_POINTS = 96  # Chebyshev's points in log σ, from which the skeleton is chosen
_POINT_BITS = 52  # to which they are rounded
_LAST_TERMS = 4  # of the series in log σ, which show whether it has converged
_NEGLIGIBLE = 1.5e-15  # a norm, beside those of the functions, which are √2
_NEGLIGIBLE_TERM = 2e-16  # likewise, that of a term of their series
_PANEL = 2.0  # the widest, in standard deviations


class Skeleton(NamedTuple):
    summaries: Floats  # of the σ_a
    series: Floats  # [a, term]: each coordinate, as a series in `Bracket.polynomials`


@jit
def _polynomials(roots: Floats, low: float, high: float, count: int) -> Floats:
    middle = math.sqrt(low) * math.sqrt(high)
    stretch = 2 / (math.log(high / low) + NOT_ZERO)
    polynomials = np.ones((len(roots), count))
    if count > 1:
        for i, root in enumerate(roots):
            polynomials[i, 1] = math.log(root / middle) * stretch
    for k in range(2, count):
        for i in range(len(roots)):
            twice = 2 * polynomials[i, 1]
            polynomials[i, k] = fma(twice, polynomials[i, k - 1], -polynomials[i, k - 2])
    return polynomials


def normal_rule(ends: Floats) -> tuple[Floats, Floats]:
    """Return nodes and weights for a standard normal mean, from panels that keep to some ends."""
    z, weights = panels.rule(panels.ends_between(ends, _PANEL))
    return z, weights * panels.normal(z, 1.0)


class Bracket:
    """An activation at the σ from `low` to `high`."""

    def __init__(self, shape: Shape, low: float, high: float) -> None:
        self.shape = shape
        self.low = low
        self.high = high
        self.integrand = means.integrand_for(shape, low, high)

    def summaries(self, roots: Floats) -> Floats:
        return means.summaries(self.integrand, roots)

    def polynomials(self, roots: Floats, count: int) -> Floats:
        """Return a row of Chebyshev's polynomials for each σ, in log σ over the bracket."""
        return _polynomials(roots.clip(self.low, self.high), self.low, self.high, count)

    @cached
    def is_straight(self) -> bool:
        """Whether φ is continuous and made of straight lines, also as far as these σ reach."""
        return self.shape.is_piecewise_linear and not self.integrand.cells.lengths[:, 2].any()

    def ends(self) -> Floats:
        """Return ends of panels in z, symmetric about 0, that resolve φ(σz) at all of these σ."""
        reach = self.integrand.reach
        octaves = math.ceil(math.log2(self.high / self.low))
        edges = np.outer(
            self.integrand.cells.edges, 1 / np.geomspace(self.low, self.high, octaves + 1)
        )
        inner = edges[abs(edges) < reach]
        return np.union1d([-reach, *inner], [reach, *-inner])

    def values(self, summaries: Floats, z: Floats) -> Floats:
        """Return φ̂(σz) and φ̂′(σz) as [summary, order, node], at the nodes of some panels."""
        cells = self.integrand.cells
        if z[-1] > self.integrand.reach:
            cells = self.shape.cells(means.NEAREST * self.low, self.high * z[-1])
        values = means.on_panels(cells, summaries[:, ROOT].copy(), z)
        return np.asarray(values / summaries[:, [NORM, SLOPE_NORM], None])

    def sampled(self, summaries: Floats, ends: Floats) -> Floats:
        """Return the `values` between some ends, weighted so that means are inner products."""
        z, weights = normal_rule(ends)
        return np.asarray(self.values(summaries, z) * np.sqrt(weights))

    def write_terms(self, summaries: Floats, terms: Floats) -> None:
        """Write a row of Mehler's terms for each summary. The coordinates give them far sooner."""
        if terms.shape[1] != mehler.SHORT or self.skeleton is None:
            mehler.write_terms(self.integrand, summaries, terms)
            return
        series = self._series_of_terms
        dense.products(self.polynomials(summaries[:, ROOT], series.shape[1]), series, terms)
        terms *= gains(summaries)[:, None]

    @cached
    def _series_of_terms(self) -> Floats:
        """Each of Mehler's terms over the gain, which is linear in φ̂′, as a series."""
        assert self.skeleton
        summaries, series = self.skeleton
        terms = np.empty((len(summaries), mehler.SHORT))
        mehler.write_terms(self.integrand, summaries, terms)
        over_gains = terms / gains(summaries)[:, None]
        return np.ascontiguousarray(np.einsum("aj,ak->jk", over_gains, series))

    @cached
    def skeleton(self) -> Skeleton | None:
        """The skeleton, or None if φ(σz) is not smooth enough in σ to have one."""
        if self.shape.jump is not None:
            return None
        if self.low == self.high:
            return Skeleton(self.summaries(np.array([self.low])), np.ones((1, 1)))
        if self.shape.kinks.any():  # which move with σ
            return None
        return self._decomposed()

    def _decomposed(self) -> Skeleton | None:
        from scipy import linalg

        fit = chebyshev.Fit(chebyshev.points(_POINTS, _POINT_BITS), _POINTS)
        middle = math.sqrt(self.low) * math.sqrt(self.high)
        roots = middle * math.sqrt(self.high / self.low) ** fit.points
        summaries = self.summaries(roots)
        functions = self.sampled(summaries, self.ends()).reshape(_POINTS, -1).T
        triangle, order = linalg.qr(functions, mode="r", pivoting=True)
        rank = np.count_nonzero(abs(triangle.diagonal()) > _NEGLIGIBLE)
        in_axes = triangle[:rank, order.argsort()]  # the functions, in orthonormal axes

        term_sizes = np.linalg.norm(fit.series(in_axes), axis=0)
        terms = np.flatnonzero(term_sizes > _NEGLIGIBLE_TERM)[-1] + 1
        if terms > _POINTS - _LAST_TERMS:
            return None
        coordinates = linalg.solve_triangular(triangle[:rank, :rank], in_axes)
        return Skeleton(summaries[order[:rank]], fit.series(coordinates)[:, :terms].copy())


_bracket = functools.lru_cache(maxsize=128)(Bracket)


def _holding(shape: Shape, index: int, roots: Floats) -> Bracket:
    """Return the bracket of that index, or a narrower one that serves these σ better."""
    least = float(roots.min())
    most = float(roots.max())
    low = 2.0 ** (_OCTAVES * (index - 0.5))
    try:
        if shape.function.is_own and index > 0:  # a wave would take long to examine much further
            bracket = _bracket(shape, low, 2.0 ** math.ceil(math.log2(most)))
            if len(bracket.integrand.cells.edges) > _MANY_CELLS:
                return bracket
        bracket = _bracket(shape, low, low * 2**_OCTAVES)
    except RangeError:  # φ may have Gaussian means at these σ, and none at the bracket's end
        return _bracket(shape, least, most)
    if shape.kinks.any() and not bracket.is_straight and most - least <= _ONE_VALUE * most:
        return _bracket(shape, least, least)  # which has a skeleton, wherever the kinks are
    return bracket


def holding(shape: Shape, roots: Floats) -> tuple[list[Bracket], Integers]:
    """Return the brackets that hold some σ, and the index among them of each σ's bracket."""
    indices = np.floor(np.log2(roots) / _OCTAVES + 0.5).astype(np.int64)
    distinct, members = np.unique(indices, return_inverse=True)
    brackets = [_holding(shape, index, roots[indices == index]) for index in distinct.tolist()]
    return brackets, members
