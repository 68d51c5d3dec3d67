"""The eigenvalues of all degrees up to a last one, from the sums for a few.

For each parity, log λ_ℓ is smooth in log ℓ. So on a *stretch* of degrees of one parity, a
polynomial through two dozen of them gives the hundreds or thousands between. A stretch on which it
does not settle is halved, and one whose logarithms are too large to be interpolated within the
bound is summed degree by degree. See "Eigenvalues" in docs/methods.md.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics import chebyshev, elementary
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats, Integers
from fastntk.coefficients import Expansion
from fastntk.spectrum import tabled
from fastntk.spectrum.eigenvalues import DegreeError, Eigenvalues

_ALWAYS_SUMMED = 64  # of the lowest degrees
_EDGES = (_ALWAYS_SUMMED, *(10**k + 1 for k in range(3, 17)))  # of the first stretches
_TERMS = 24
_SHORTEST = 4 * _TERMS  # degrees in a stretch; with fewer, Chebyshev's points would not be whole
_POINTS = np.cos(np.pi / 2 * np.arange(_TERMS) / (_TERMS - 1)) ** 2  # Chebyshev's, from 1 to 0
_TOLERANCE = 2e-13  # on the last three Chebyshev coefficients
_EPS = 2.0**-52
_NOISE = 8 * _EPS  # of an interpolated logarithm, over its size


def bound(dim: int, degree: Any) -> Any:
    """Return the relative error that is promised of an eigenvalue, for one degree or an array."""
    return np.where((dim <= 10**4) & (degree <= 1000), 1e-11, 1e-9)


class Stretch(NamedTuple):
    """The degrees first, first + 2, … last. On it, x = 1 + slope·log(ℓ/last) goes from −1 to 1."""

    first: int
    last: int

    @property
    def length(self) -> int:
        return (self.last - self.first) // 2 + 1

    @property
    def slope(self) -> float:
        return 2 / math.log(self.last / self.first)

    def degrees(self) -> Integers:
        return np.arange(self.first, self.last + 1, 2)

    def nodes(self) -> Integers:
        """Return distinct ascending degrees near Chebyshev's points in x."""
        ideal = self.last * (self.first / self.last) ** _POINTS
        nearest = np.rint((ideal - self.first) / 2).astype(np.int64)  # as indices into the stretch
        # Node k is k plus the number of degrees skipped so far. That may neither fall, nor leave
        # too few degrees for the later nodes.
        k = np.arange(_TERMS)
        skipped = np.minimum(np.maximum.accumulate(nearest - k), self.length - _TERMS)
        return self.first + 2 * (skipped + k)

    def halves(self) -> list["Stretch"]:
        """Return the two halves in log ℓ."""
        middle = self.first + 2 * int((math.sqrt(self.first * self.last) - self.first) / 2)
        return [Stretch(self.first, middle), Stretch(middle + 2, self.last)]

    def fit(self, nodes: Integers, logs: Floats) -> "Curve | None":
        """Return the polynomial through the logarithms at the nodes, if it has settled."""
        series, middle = chebyshev.interpolate(1 + self.slope * np.log(nodes / self.last), logs)
        has_settled = abs(series[-3:]).max() <= _TOLERANCE + _EPS * abs(logs).max()
        return Curve(self, series, middle) if has_settled else None


@jit
def _clenshaw(series: Floats, offset: float, last: float, slope: float, degrees: Floats) -> None:
    """Replace each degree ℓ by offset + Σ series[k]·T_k(x), where x = 1 + slope·log(ℓ/last)."""
    for i in range(len(degrees)):
        x = 1 + slope * elementary.log(degrees[i] / last)
        current = previous = 0.0
        for k in range(_TERMS - 1, 0, -1):
            current, previous = 2 * x * current + (series[k] - previous), current
        degrees[i] = offset + (x * current + (series[0] - previous))


class Curve(NamedTuple):
    """log λ_ℓ = offset + Σ series[k]·T_k(x), at the real degrees within a stretch."""

    stretch: Stretch
    series: Floats
    offset: float

    def __call__(self, degrees: Any) -> Floats:
        values = np.array(degrees, np.float64)
        _clenshaw(self.series, self.offset, float(self.stretch.last), self.stretch.slope, values)
        return values


class Outline(NamedTuple):
    """A spectrum as single degrees and as curves. The degrees in neither have the eigenvalue 0."""

    degrees: Integers
    logs: Floats
    curves: list[Curve]


def _first_stretches(expansion: Expansion, last: int) -> list[Stretch]:
    """Return stretches between the `_EDGES`, for all the degrees up to `last` that are not zero."""
    stretches = []
    for parity, law in enumerate(expansion.laws):
        highest = min(last, int(law.reach(0))) if law.vanishes else last
        for start, stop in itertools.pairwise(_EDGES):
            first = start + (start + parity) % 2
            if first <= highest:
                steps = (min(stop - 1, highest) - first) // 2
                stretches.append(Stretch(first, first + 2 * steps))
    return stretches


def outline(expansion: Expansion, dim: int, last: int) -> Outline:
    """Return the degrees up to `last`, of a kernel with a tail.

    Each round sums all that is open in one call: the single degrees, and the nodes of the
    stretches.
    """
    eigenvalues = Eigenvalues(expansion, dim, last)
    open_singles = [np.arange(min(_ALWAYS_SUMMED, last + 1))]
    open_stretches = _first_stretches(expansion, last)
    single_degrees = []
    single_logs = []
    curves = []
    while open_singles or open_stretches:
        nodes_of = {}
        for stretch in open_stretches:
            if stretch.length < _SHORTEST or expansion.laws[stretch.first % 2].vanishes:
                open_singles.append(stretch.degrees())
            else:
                nodes_of[stretch] = stretch.nodes()

        degrees = np.concatenate([*open_singles, *nodes_of.values()], dtype=np.float64)
        logs = eigenvalues.logs(degrees)
        count = sum(map(len, open_singles))
        single_degrees += open_singles
        single_logs.append(logs[:count])

        open_singles = []
        open_stretches = []
        samples = logs[count:].reshape(-1, _TERMS)
        for (stretch, nodes), at_nodes in zip(nodes_of.items(), samples, strict=True):
            if not _NOISE * abs(at_nodes).max() <= bound(dim, stretch.first):
                open_singles.append(_one_by_one(stretch))
            elif curve := stretch.fit(nodes, at_nodes):
                curves.append(curve)
            else:
                open_stretches += stretch.halves()
    return Outline(np.concatenate(single_degrees), np.concatenate(single_logs), curves)


def _one_by_one(stretch: Stretch) -> Integers:
    """Return the degrees of a stretch that cannot be interpolated, unless they are too many."""
    if stretch.last > limits.DEGREE:
        reason = "float64 keeps too few digits of the eigenvalues' logarithms there"
        raise DegreeError("degree must be lower", reason, limits.DEGREE)
    return stretch.degrees()


def all_logs(expansion: Expansion, dim: int, last: int) -> Floats:
    """Return log λ_0 … log λ_last of any kernel, by the quickest way that serves."""
    if not expansion.has_tail:
        return Eigenvalues(expansion, dim, last).logs(np.arange(last + 1.0))
    if expansion.by_table and last <= limits.DEGREE_BY_TABLE:
        logs = tabled.logs(expansion, dim, np.arange(last + 1.0))
        if not np.isnan(logs).any():
            return logs

    spectrum = outline(expansion, dim, last)
    logs = np.full(last + 1, -np.inf)
    logs[spectrum.degrees] = spectrum.logs
    for curve in spectrum.curves:
        stretch = curve.stretch
        logs[stretch.first : stretch.last + 1 : 2] = curve(stretch.degrees())
    return logs
