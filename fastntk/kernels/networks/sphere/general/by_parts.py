"""The Taylor series of a dual activation about any correlation c, in float64.

Two inputs with the correlation c ≥ 0 are y + sξ and y + sξ′, where y has the variance q·c, and
s² = q·(1 − c). So with h_m(y) the Hermite coefficients of ξ ↦ φ(y + sξ),

    K(c + (1 − c)·x) = Σ_m E[h_m(y)²]·x^m.

The integral for h_m cancels, the more so the smoother φ is. Integrating r times by parts takes
that out: with J_k(a) the jump of φ⁽ᵏ⁾ at the kink a, and γ the normal density,

    h_m = Σ_{k<r} s^k √((m−k−1)!/m!) Σ_a J_k(a)·(γ e_{m−1−k})((a − y)/s)
          + s^r √((m−r)!/m!)·E[φ⁽ʳ⁾(y + sξ) e_{m−r}(ξ)].

Each m gets the r at which the terms are smallest. Where kinks dominate, the last term soon drops
out. All results are in units of s², and apart for the even and the odd part of φ.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._runtime import threads
from fastntk._runtime.jit import helper, inline, jit, jit_sums
from fastntk._runtime.simd import fma, load, repeat, store
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.networks.activations.examination import panels
from fastntk.kernels.networks.activations.examination.cells import ORDERS, Cells
from fastntk.kernels.networks.activations.examination.panels import ORDER, RADIANS
from fastntk.kernels.networks.activations.examination.shape import Shape

_ROUNDING = 3e-16  # of an integral, over the mean size of its terms
_DROPPED = 1e-19  # the last term may be left out where it is so far below the kinks' terms
_HERMITE_REACH = 12.7  # |ξ|, past which γ·e_m is negligible for every m
_DENSITY_REACH = 37.0  # and past which γ is no float
_WORK = 1 << 26  # steps of the recurrence in one compiled call
_KEEPING_UP = 2.0  # in noise, that r = m is worth, as only then does a polynomial drop out at once
_TINY = 1e-300
_LANES = 32


def _running_integrals() -> Floats:
    """Return the matrix from values at a panel's nodes to their integrals up to each, and to 1."""
    legendre, ends = np.polynomial.legendre, np.append(panels.NODES, np.ones(_LANES - ORDER))
    to_series = legendre.legvander(panels.NODES, ORDER - 1).T * panels.WEIGHTS
    series = legendre.legint(to_series * (np.arange(ORDER) + 0.5)[:, None], lbnd=-1)
    return np.ascontiguousarray(legendre.legval(ends, series))


_RUNNING = _running_integrals()


class Plan(NamedTuple):
    """How the h_m/s are computed at one s."""

    width: float  # s
    parts: Integers  # r, for each m
    fronts: Floats  # the factor of the last term
    integrated: int  # the m from which that is left out
    kinks: Floats
    of_kinks: Floats  # [kink, k, m], the factors of γ·e_{m−1−k}
    steps: Floats  # J_0 at each edge of the cells
    reach: float
    band: float


class Series(NamedTuple):
    terms: Floats  # rows for φ's even and odd part
    noise: Floats  # of the root of each term
    rest: float  # the sum of all terms but the first, which is K(1) − K(c)


@jit
def _choose_parts(sizes: Floats, kinks: Floats, width: float, count: int) -> Floats:
    """Return rows of r, of the last term's factor, and of the size of the kinks' terms.

    `sizes` are E|φ⁽ʳ⁾|, and `kinks` what the jumps add to them. As r grows by at most 1 with m,
    one pass of the recurrence serves all m.
    """
    found, r = np.zeros((3, count)), 0
    for m in range(count):
        front, of_kinks, least = 1 / width, 0.0, np.inf
        for trial in range(min(r + 2, m + 1, len(sizes))):
            of_kinks += front * kinks[trial]
            cost = of_kinks + front * sizes[trial]
            if trial >= r and cost <= least * (_KEEPING_UP if trial == m else 1):
                least, found[0, m], found[1, m], found[2, m] = cost, trial, front, of_kinks
            if sizes[trial] == 0 and trial >= r:
                break
            front *= width / math.sqrt(max(m - trial, 1))
        r = int(found[0, m])
    return found


@jit_sums
def _advance(z: Floats, weights: Floats, earlier: Floats, current: Floats, k: int) -> float:
    """Write e_{k+1} over e_{k−1}, and return its weighted sum."""
    total, root, inverse = 0.0, math.sqrt(k), 1 / math.sqrt(k + 1)
    for i in range(len(z)):
        earlier[i] = (z[i] * current[i] - root * earlier[i]) * inverse
        total += earlier[i] * weights[i]
    return total


@jit_sums
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper
def _add_kinks(plan: Plan, anchor: float, offset: float, scaled: Floats, h: Floats) -> None:
    for a in range(len(plan.kinks)):
        z = ((plan.kinks[a] - anchor) - offset) / plan.width
        if abs(z) < _DENSITY_REACH:
            earlier, current = 0.0, panels.density(z)
            for k in range(len(h)):
                scaled[k] = current
                earlier, current = (
                    current,
                    (z * current - math.sqrt(k) * earlier) / math.sqrt(k + 1),
                )
            for k in range(plan.of_kinks.shape[1]):
                factors = plan.of_kinks[a, k]
                for m in range(k + 1, len(h)):
                    h[m] += factors[m] * scaled[m - 1 - k]


@helper
def _variance(
    plan: Plan,
    homes: Integers,
    halves: Floats,
    weights: Floats,
    slopes: Floats,
    rises: Floats,
) -> float:
    """Return that of φ(y + sξ)/s, from running integrals of φ′, which keep their digits."""
    level = 0.0
    for panel in range(len(homes)):
        at = panel * ORDER
        if panel and homes[panel] != homes[panel - 1]:
            level += plan.steps[homes[panel]] / plan.width
        half = halves[panel]
        running = repeat(0.0, _LANES)
        for i in range(ORDER):
            running = fma(load(_RUNNING, i * _LANES, _LANES), half * slopes[at + i], running)
        store(rises, at, running + level)
        level = rises[at + ORDER]
    mean = _dot(weights, rises)
    for i in range(len(weights)):
        rises[i] = (rises[i] - mean) ** 2
    return _dot(weights, rises)


@inline
def _derivative(cells: Cells, homes: Integers, order: int, places: Floats, out: Floats) -> None:
    for panel in range(len(homes)):
        panels.clenshaw(cells, homes[panel], order, places, panel * ORDER, out)


@helper
def _coefficients(
    cells: Cells, plan: Plan, anchor: float, offset: float, work: Floats, homes: Integers, h: Floats
) -> float:
    """Write the h_m/s at y = anchor + offset, and return the sum of their squares from m = 1 on."""
    count = panels.lay(cells.edges, anchor, offset, plan.width, plan.reach, plan.band, work, homes)
    homes = homes[:count]
    size = count * ORDER
    z, weights, places = work[panels.Z, :size], work[panels.WEIGHT, :size], work[panels.PLACE]
    values, earlier, current = work[4, :size], work[5, :size], work[6, :size]
    _derivative(cells, homes, 1, places, values)
    variance = _variance(plan, homes, work[panels.HALF], weights, values, work[6])
    earlier[:], current[:], h[:] = 0.0, 1.0, 0.0
    for m in range(plan.integrated):
        r = plan.parts[m]
        if m and r == plan.parts[m - 1]:
            total = _advance(z, values, earlier, current, m - r - 1)
            earlier, current = current, earlier
        else:
            _derivative(cells, homes, r, places, values)
            for i in range(size):
                values[i] *= weights[i]
            total = _dot(values, current)
        h[m] = plan.fronts[m] * total
    _add_kinks(plan, anchor, offset, work[7], h)
    return variance


@jit
def _sums(cells: Cells, plan: Plan, anchors: Floats, offsets: Floats, weights: Floats) -> Floats:
    """Return the weighted sums over pairs ±y, with the variance's at the end of the first row."""
    count, most = len(plan.parts), panels.most_panels(cells.edges, plan.reach, plan.band)
    work, homes = np.empty((8, max(most * ORDER + _LANES, count))), np.empty(most, np.int64)
    right, left, sums = np.empty(count), np.empty(count), np.zeros((2, count + 1))
    for i in range(len(weights)):
        for side in range(2):
            way, h = (1.0, right) if side else (-1.0, left)
            variance = _coefficients(
                cells, plan, way * anchors[i], way * offsets[i], work, homes, h
            )
            sums[0, count] += weights[i] * variance / 2
        for m in range(count):
            sums[m & 1, m] += weights[i] * ((right[m] + left[m]) / 2) ** 2
            sums[1 - (m & 1), m] += weights[i] * ((right[m] - left[m]) / 2) ** 2
    return sums


class ByParts:
    """An activation at one variance, as far as floats take it."""

    def __init__(self, shape: Shape, root: float, horizon: float = _DENSITY_REACH) -> None:
        """Kinks and features past the `horizon`, in standard deviations, are left out."""
        self._shape, self.root = shape, root
        self._mirrored = np.union1d(shape.jumps_by_parity[0], [0.0])
        self._own_reach = min(shape.reach_of_derivatives(root), horizon)
        places = self._mirrored[self._mirrored < horizon * root]
        self._furthest = places.max() / root  # kink that counts
        self._reach = min(max(self._own_reach, math.hypot(self._furthest, 9)), _DENSITY_REACH)
        self._cells = shape.cells(2 * root, root * math.hypot(self._reach, self._own_reach + 4))
        self._edges = np.union1d(self._cells.edges, -self._cells.edges)
        end = root * self._reach
        ends = panels.ends_between(
            np.unique(self._edges.clip(0, end)), root * RADIANS / (panels.NORMAL_BAND * self._reach)
        )
        x, weights = panels.rule(ends)
        weights *= panels.normal(x, root)
        right, left = (panels.derivatives(self._cells, way * ends) for way in (1, -1))
        left *= (-1.0) ** np.arange(ORDERS)[:, None]
        with np.errstate(under="ignore"):
            self._sizes = (abs(right) + abs(left)) @ weights
            # E[(φ⁽ʳ⁾)²] of the even and the odd part
            self.mean_squares = np.array([right + left, right - left]) ** 2 @ weights / 2

    def _plan(self, width: float, count: int, floor: float) -> tuple[Plan, Floats]:
        """Return it with the noise in each h_m/s, whose square need not be known below `floor`."""
        shape, orders, m = self._shape, ORDERS, np.arange(float(count))
        jumps = shape.jumps[:, :orders]
        at_kinks = np.append(0.0, panels.normal(shape.kinks, self.root) @ abs(jumps))
        parts, fronts, kink_sizes = _choose_parts(self._sizes, at_kinks, width, count)
        parts = parts.astype(np.int64)
        most = fronts * np.sqrt(self.mean_squares.sum(axis=0))[parts]  # of the last term
        counts = most > np.maximum(_DROPPED * kink_sizes, _ROUNDING * math.sqrt(floor))
        integrated = max(np.flatnonzero(counts).max(initial=0) + 1, min(count, 2))
        typical = np.minimum(most, 3 * fronts * self._sizes[parts] * math.sqrt(self.root / width))
        noise = np.where(m < integrated, _ROUNDING * typical, most)

        depth = min(parts.max(), np.flatnonzero(jumps.any(axis=0)).max(initial=-1) + 1)
        k = np.arange(depth)[:, None]
        ratios = np.where(k < parts, width / np.sqrt(np.maximum(m - k, 1)), 0.0)
        of_kinks = jumps[:, :depth, None] * (ratios.cumprod(axis=0) / width / width)
        steps = np.zeros(len(self._cells.edges))
        inside = abs(shape.kinks) < self._cells.edges[-1]
        steps[self._cells.edges.searchsorted(shape.kinks[inside])] = jumps[inside, 0]

        frequency = math.sqrt(integrated - 1 - parts[integrated - 1])
        reach = self._own_reach + min(0.8 * frequency, _HERMITE_REACH - 9)
        band = panels.NORMAL_BAND * reach + frequency
        plan = Plan(
            width, parts, fronts, int(integrated), shape.kinks, of_kinks, steps, reach, band
        )
        return plan, noise

    def _outer_rule(self, spread: float, width: float, count: int) -> tuple[Floats, Floats, Floats]:
        """Return values of y > 0, as the nearest kink and an offset from it, and their weights.

        Within reach of a kink, or of cells that are narrow beside s, h_m swings like e_m(y/s).
        Elsewhere it is as smooth as φ.
        """
        if not spread:
            return np.zeros(1), np.zeros(1), np.ones(1)
        cells, end = self._cells, spread * self._reach
        is_narrow = (np.diff(cells.edges) < 4 * width) & (cells.lengths[:, -1] > 0)
        core = np.maximum(-cells.edges[:-1], cells.edges[1:])[is_narrow].max(initial=0)
        anchors = self._mirrored[self._mirrored >= 0]
        zone = (10 + self._furthest * width / self.root) * width  # the density draws it inward
        borders = np.array([0, *(anchors[1:] + anchors[:-1]) / 2, np.inf]).clip(0, end)
        slow, fast = panels.NORMAL_BAND * self._reach / spread, (2 * math.sqrt(count) + 8) / width
        found = []
        for anchor, low, high in zip(anchors, borders, borders[1:], strict=False):
            own = zone if anchor in self._shape.jumps_by_parity[0] else 0.0
            near = np.array([-own, own, (core + zone if core else 0) - anchor])
            marks = self._edges - anchor
            marks = np.append(near, marks[(abs(marks) > own) & (marks > near[2])])
            edges = np.unique(np.append(marks, [-np.inf, np.inf]).clip(low - anchor, high - anchor))
            middles = (edges[1:] + edges[:-1]) / 2
            swings = (abs(middles) < own) | (middles < near[2])
            ends = panels.ends_between(edges, RADIANS / (slow + fast * swings))
            offsets, weights = panels.rule(ends)
            weights *= 2 * panels.normal(anchor + offsets, spread)
            found.append(np.array([np.full(len(offsets), anchor), offsets, weights]))
        anchors, offsets, weights = np.hstack(found)
        return anchors, offsets, weights

    def series(self, cosine: float, gap: float, count: int, floor: float = 0.0) -> Series:
        """Return so many terms about c = 1 − gap. None needs digits below `floor`."""
        spread, width = self.root * math.sqrt(cosine), self.root * math.sqrt(gap)
        with np.errstate(under="ignore"):
            plan, noise = self._plan(width, count, floor)
            rule = self._outer_rule(spread, width, count)
        work = count + plan.integrated * plan.reach * plan.band
        spans = threads.spans(0, len(rule[0]), int(min(_WORK / work + 1, 256)))
        found: dict[int, Floats] = {}

        def add_up(span: slice) -> None:
            found[span.start] = _sums(self._cells, plan, *(x[span] for x in rule))

        threads.for_each(add_up, spans)
        sums = np.sum([found[span.start] for span in spans], axis=0)
        terms = np.where(
            np.arange(count) <= np.array(self._shape.degrees)[:, None], sums[:, :-1], 0
        )
        return Series(terms, noise + math.sqrt(_TINY), float(sums[0, -1]))
