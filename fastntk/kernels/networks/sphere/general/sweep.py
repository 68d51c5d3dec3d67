"""The jets of a dual activation at many gaps, from the double integrals of `by_parts` at fewer.

Each term of a jet is a positive and analytic function of log g, and toward g = 0 it is ever more
nearly a power of g. So on a *stretch* of log g, the logarithm of its ratio to a power is a short
Chebyshev series, and the stretches widen as the gap shrinks. A stretch is fitted if more gaps are
wanted in it than a fit takes. Where that does not converge, each gap gets its own integral.
"""

from typing import NamedTuple

import numpy as np

from fastntk._numerics import chebyshev
from fastntk._runtime import threads
from fastntk._runtime.cached import memoised
from fastntk._runtime.types import Floats
from fastntk.kernels.networks.sphere.general.by_parts import ByParts, Series
from fastntk.kernels.networks.sphere.general.dual_jets import DualJets

_EDGES = np.array([1, 2, 3.25, 4.75, 6.75, 9.25, 12.5, 17, 24, 34, 48, 68, 96, 136])  # of −log g
_POINTS = 22  # of a stretch
_FIT = chebyshev.Fit(chebyshev.points(_POINTS, 40), _POINTS)
_LAST_TERMS = 2  # of a series, which show whether it has converged
_CONVERGED = 2e-15  # their size, beside what the integrals' own noise puts there
_ROUNDING = 2e-16  # of the sums from which both parts are taken
_NOISE_OF_EXPONENT = 4e-17  # what a far kink's density loses, for each unit of its logarithm
_LEAST = 1e-280  # a smaller value has lost digits to underflow


class _Stretch(NamedTuple):
    """Rows of values as middle·(g/gap)^power·exp(series), in t = log(g/gap)/half_width."""

    gap: float
    half_width: float
    middles: Floats
    powers: Floats
    series: Floats

    def at(self, gaps: Floats) -> Floats:
        ratios = gaps / self.gap
        logs = np.polynomial.chebyshev.chebval(np.log(ratios) / self.half_width, self.series.T)
        return np.asarray(self.middles * ratios**self.powers * np.exp(logs))


class Sweep:
    """The jets of one `ByParts`. Which gaps are interpolated does not depend on earlier calls."""

    def __init__(self, floats: ByParts, variance: float) -> None:
        self._floats = floats
        self._variance = variance

    def _integrals(self, gaps: Floats, count: int) -> tuple[Floats, Floats]:
        """Return a column for each gap, of both parts' terms and the deficit; and their noise."""
        series: dict[int, Series] = {}

        def integrate(k: int) -> None:
            gap = float(gaps[k])
            series[k] = self._floats.series(1 - gap, gap, count)

        threads.for_each(integrate, range(len(gaps)))
        values = np.empty((2 * count + 1, len(gaps)))
        noise = np.zeros_like(values)  # in the root of each value
        for k, one in series.items():
            values[:, k] = np.append(one.terms, one.deficit)
            of_other_part = _ROUNDING * np.sqrt(one.terms.sum(axis=0))
            noise[:-1, k] = np.tile(one.noise + of_other_part, 2)
        return values, noise

    @memoised
    def _stretch(self, index: int, count: int) -> _Stretch | None:
        half_width = (_EDGES[index + 1] - _EDGES[index]) / 2
        gap = np.exp(-_EDGES[index] - half_width)
        ratios = np.exp(half_width * _FIT.points)
        values, noise = self._integrals(gap * ratios, count)
        is_zero = ~values.any(axis=1, keepdims=True)
        values = values + is_zero
        if values.min() < _LEAST:
            return None

        middles = values[:, _POINTS // 2, None]
        slopes = (np.log(values[:, :1]) - np.log(values[:, -1:])) / np.log(ratios[0] / ratios[-1])
        powers = np.rint(2 * slopes) / 2
        series = _FIT.series(np.log(values / middles / ratios**powers))
        relative_noise = noise / np.sqrt(values) + _NOISE_OF_EXPONENT * abs(np.log(values))
        allowed = _CONVERGED + relative_noise.max(axis=1)
        if not (abs(series[:, -_LAST_TERMS:]).max(axis=1) <= allowed).all():
            return None
        return _Stretch(gap, half_width, np.where(is_zero, 0.0, middles), powers, series)

    def jets(self, gaps: Floats, count: int) -> DualJets:
        """Return `count` terms at each of some distinct gaps."""
        values = np.empty((2 * count + 1, len(gaps)))
        is_open = np.ones(len(gaps), bool)
        indices = _EDGES.searchsorted(-np.log(gaps), "right") - 1
        for index in range(len(_EDGES) - 1):
            is_inside = indices == index
            if np.count_nonzero(is_inside) < _POINTS // 2:  # as a fit serves later calls too
                continue
            with np.errstate(all="ignore"):
                stretch = self._stretch(index, count)
                if stretch is not None:
                    values[:, is_inside] = stretch.at(gaps[is_inside])
                    is_open &= ~is_inside
        values[:, is_open], _ = self._integrals(gaps[is_open], count)
        return DualJets(values[-1] * gaps * self._variance, values[:-1].reshape(2, count, -1))
