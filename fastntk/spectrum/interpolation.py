"""The eigenvalues of all degrees up to a last one, from the sums for a few.

For each parity, log λ_ℓ is smooth in log ℓ. So a polynomial through two dozen degrees gives the
hundreds or thousands between them. A stretch on which it does not settle is halved, and one whose
logarithms are too large to be interpolated within the bound is summed degree by degree.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics import elementary
from fastntk._numerics.chebyshev import interpolate
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats, Integers
from fastntk.coefficients import Expansion
from fastntk.spectrum import tabled
from fastntk.spectrum.eigenvalues import DegreeError, Eigenvalues

_EDGES = (64, *(10**k + 1 for k in range(3, 17)))  # of the first stretches
_TERMS = 24
_SHORTEST = 4 * _TERMS  # degrees in a stretch; with fewer, Chebyshev's points would not be whole
_FRACTIONS = np.cos(np.pi / 2 * np.arange(_TERMS) / (_TERMS - 1)) ** 2
_TOLERANCE = 2e-13  # on the last Chebyshev coefficients
_EPS = 2.0**-52
_NOISE = 8 * _EPS  # of an interpolated logarithm, over its size


def bound(dim: int, degree: Any) -> Any:
    """Return the relative error that is promised of an eigenvalue, for one degree or an array."""
    return np.where((dim <= 10**4) & (degree <= 1000), 1e-11, 1e-9)


@jit
def _interpolate(
    series: Floats, degrees: Floats, last: float, stretch: float, offset: float
) -> None:
    """Replace degrees by offset + Σ series[k]·T_k(1 + stretch·log(degree/last))."""
    for i in range(len(degrees)):
        x = 1 + stretch * elementary.log(degrees[i] / last)
        current = previous = 0.0
        for k in range(_TERMS - 1, 0, -1):
            current, previous = 2 * x * current + (series[k] - previous), current
        degrees[i] = offset + (x * current + (series[0] - previous))


class Stretch(NamedTuple):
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

    def halves(self) -> list["Stretch"]:
        middle = self.first + 2 * int((math.sqrt(self.first * self.last) - self.first) / 2)
        return [Stretch(self.first, middle), Stretch(middle + 2, self.last)]

    def fit(self, nodes: Integers, samples: Floats) -> "Curve | None":
        """Return the polynomial through the logarithms at the nodes, if it has settled."""
        stretch = 2 / math.log(self.last / self.first)
        series, offset = interpolate(1 + stretch * np.log(nodes / self.last), samples)
        settled = abs(series[-3:]).max() <= _TOLERANCE + _EPS * abs(samples).max()
        return Curve(self, series, offset) if settled else None


class Curve(NamedTuple):
    """log λ_ℓ at the real degrees within a stretch."""

    stretch: Stretch
    series: Floats
    offset: float

    def __call__(self, degrees: Any) -> Floats:
        (first, last), values = self.stretch, np.array(degrees, np.float64)
        _interpolate(self.series, values, float(last), 2 / math.log(last / first), self.offset)
        return values


class Outline(NamedTuple):
    """A spectrum as single degrees and as curves. The degrees in neither have the eigenvalue 0."""

    degrees: Integers
    logs: Floats
    curves: list[Curve]


def _first_stretches(expansion: Expansion, last: int) -> list[Stretch]:
    stretches = []
    for parity, law in enumerate(expansion.laws):
        end = min(last, int(law.reach(0))) if law.vanishes else last
        for start, stop in itertools.pairwise(_EDGES):
            if (first := start + (start + parity) % 2) <= end:
                stretches.append(Stretch(first, first + (min(stop - 1, end) - first) // 2 * 2))
    return stretches


def outline(expansion: Expansion, dim: int, last: int) -> Outline:
    """Return the degrees up to `last`, of a kernel with a tail."""
    spectrum, stretches = Eigenvalues(expansion, dim, last), _first_stretches(expansion, last)
    singles, degrees, logs, curves = [np.arange(min(_EDGES[0], last + 1))], [], [], []
    while stretches or singles:
        nodes = {}
        for stretch in stretches:
            if stretch.length < _SHORTEST or expansion.laws[stretch.first % 2].vanishes:
                singles.append(stretch.degrees())
            else:
                nodes[stretch] = stretch.nodes()
        found = spectrum.logs(np.concatenate([*singles, *nodes.values()], dtype=np.float64))
        count = sum(map(len, singles))
        degrees += singles
        logs.append(found[:count])
        singles, stretches = [], []
        sampled = zip(nodes.items(), found[count:].reshape(-1, _TERMS), strict=True)
        for (stretch, places), samples in sampled:
            if _NOISE * abs(samples).max() <= bound(dim, stretch.first):
                curve = stretch.fit(places, samples)
                curves += [curve] if curve else []
                stretches += [] if curve else stretch.halves()
            elif stretch.last <= limits.DEGREE:
                singles.append(stretch.degrees())
            else:
                reason = "float64 keeps too few digits of the eigenvalues' logarithms there"
                raise DegreeError("degree must be lower", reason, limits.DEGREE)
    return Outline(np.concatenate(degrees), np.concatenate(logs), curves)


def all_logs(expansion: Expansion, dim: int, last: int) -> Floats:
    """Return log λ_0 … log λ_last."""
    if not expansion.has_tail:
        return Eigenvalues(expansion, dim, last).logs(np.arange(last + 1.0))
    if expansion.by_table and last <= limits.DEGREE_BY_TABLE:
        logs = tabled.logs(expansion, dim, np.arange(last + 1.0))
        if not np.isnan(logs).any():
            return logs
    found, logs = outline(expansion, dim, last), np.full(last + 1, -np.inf)
    logs[found.degrees] = found.logs
    for curve in found.curves:
        stretch = curve.stretch
        logs[stretch.first : stretch.last + 1 : 2] = curve(stretch.degrees())
    return logs
