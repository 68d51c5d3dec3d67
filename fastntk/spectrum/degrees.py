"""The eigenvalues of all degrees up to a last one, from the sums for a few.

For each parity, log λ_ℓ is smooth in log ℓ. So a polynomial through two dozen degrees gives the
hundreds or thousands between them. A stretch on which it does not settle is halved, and one whose
logarithms are too large to be interpolated within the bound is summed degree by degree.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics import elementary
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats, Integers
from fastntk.coefficients import Expansion
from fastntk.spectrum.sums import Spectrum

_EDGES = (64, 1001, 10_001, 100_001)  # of the first stretches
_TERMS = 24
_SHORTEST = 4 * _TERMS  # degrees in a stretch; with fewer, Chebyshev's points would not be whole
_FRACTIONS = np.cos(np.pi / 2 * np.arange(_TERMS) / (_TERMS - 1)) ** 2
_TOLERANCE = 2e-13  # on the last Chebyshev coefficients
_EPS = 2.0**-52
_NOISE = 8 * _EPS  # of an interpolated logarithm, over its size


def bound(dim: int, degree: int) -> float:
    """Return the relative error that is promised of an eigenvalue."""
    return 1e-11 if dim <= 10**4 and degree <= 1000 else 1e-9


@jit
def _interpolate(
    series: Floats, degrees: Floats, last: float, stretch: float, level: float
) -> None:
    """Replace degrees by level + Σ series[k]·T_k(1 + stretch·log(degree/last))."""
    for i in range(len(degrees)):
        x = 1 + stretch * elementary.log(degrees[i] / last)
        current = previous = 0.0
        for k in range(_TERMS - 1, 0, -1):
            current, previous = 2 * x * current + (series[k] - previous), current
        degrees[i] = level + (x * current + (series[0] - previous))


class _Stretch(NamedTuple):
    """The degrees first, first + 2, … last."""

    first: int
    last: int

    @property
    def length(self) -> int:
        return (self.last - self.first) // 2 + 1

    def degrees(self) -> Integers:
        return np.arange(self.first, self.last + 1, 2)

    def nodes(self) -> Integers:
        """Return distinct degrees near Chebyshev's points in log ℓ."""
        ideal = self.last * (self.first / self.last) ** _FRACTIONS
        spare = np.rint((ideal - self.first) / 2).astype(np.int64) - np.arange(_TERMS)
        places = np.minimum(np.maximum.accumulate(spare), self.length - _TERMS) + np.arange(_TERMS)
        return self.first + 2 * places

    def halves(self) -> list["_Stretch"]:
        middle = self.first + 2 * int((math.sqrt(self.first * self.last) - self.first) / 2)
        return [_Stretch(self.first, middle), _Stretch(middle + 2, self.last)]

    def fit(self, nodes: Integers, logs: Floats) -> bool:
        """Fill in `logs` between the nodes, if a polynomial fits them."""
        samples, stretch = logs[nodes], 2 / math.log(self.last / self.first)
        level, angles = (
            samples[_TERMS // 2],
            np.arccos(np.maximum(1 + stretch * np.log(nodes / self.last), -1)),
        )
        series = np.linalg.solve(np.cos(np.outer(angles, np.arange(_TERMS))), samples - level)
        if not abs(series[-3:]).max() <= _TOLERANCE + _EPS * abs(samples).max():
            return False
        values = self.degrees().astype(np.float64)
        _interpolate(series, values, float(self.last), stretch, level)
        logs[self.first : self.last + 1 : 2] = values
        return True


def all_logs(expansion: Expansion, dim: int, last: int) -> Floats:
    """Return log λ_0 … log λ_last."""
    spectrum = Spectrum(expansion, dim, last)
    if not expansion.has_tail or last < _EDGES[0] + 2 * _SHORTEST:
        return spectrum.logs(np.arange(last + 1.0))
    logs, summed, stretches = np.empty(last + 1), [np.arange(_EDGES[0])], []
    for start, stop in itertools.pairwise(_EDGES):
        for first in range(start, min(start + 2, last + 1)):
            stretch = _Stretch(first, first + (min(stop - 1, last) - first) // 2 * 2)
            if expansion.laws[first % 2].vanishes:
                summed.append(stretch.degrees())
            else:
                stretches.append(stretch)
    while stretches or summed:
        summed += [stretch.degrees() for stretch in stretches if stretch.length < _SHORTEST]
        nodes = {stretch: stretch.nodes() for stretch in stretches if stretch.length >= _SHORTEST}
        degrees = np.concatenate([*summed, *nodes.values()])
        logs[degrees] = spectrum.logs(degrees.astype(np.float64))
        summed, stretches = [], []
        for stretch, places in nodes.items():
            if _NOISE * abs(logs[places]).max() > bound(dim, stretch.first):
                summed.append(stretch.degrees())
            elif not stretch.fit(places, logs):
                stretches += stretch.halves()
    return logs
