"""The Taylor series of a dual activation about any correlation c ≥ 0, in float64.

Two inputs with the variance q and the correlation c are y + sξ and y + sξ′. Their common part y
has the variance q·c, ξ and ξ′ are standard normal, and s² = q·(1 − c). Let e_m = He_m/√m!, and let
h_m(y) = E[φ(y + sξ)·e_m(ξ)] be the Hermite coefficients around y. Then

    K(c + (1 − c)·x) = Σ_m E[h_m(y)²]·x^m.

The integral for h_m cancels, the more so the smoother φ is. Integrating r times by parts takes
that out. With J_k(a) the jump of φ⁽ᵏ⁾ at the kink a, and γ the normal density,

    h_m = Σ_{k<r} s^k √((m−k−1)!/m!) Σ_a J_k(a)·(γ e_{m−1−k})((a − y)/s)      the kinks' terms
          + s^r √((m−r)!/m!)·E[φ⁽ʳ⁾(y + sξ)·e_{m−r}(ξ)]                        the integral.

Each m gets the r at which these terms are smallest. Where kinks dominate, the integral soon drops
out. The *inner* rule takes the mean over ξ, and the *outer* rule the mean over y. All results are
in units of s², and apart for the even and the odd part of φ. See "Any activation" in
docs/methods.md.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._runtime import threads
from fastntk._runtime.cached import cached
from fastntk._runtime.jit import helper, inline, jit, jit_sums, unsigned
from fastntk._runtime.simd import fma, load, repeat, store
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.networks.activations.examination import panels
from fastntk.kernels.networks.activations.examination.cells import ORDERS, Cells
from fastntk.kernels.networks.activations.examination.panels import NORMAL_BAND, ORDER, RADIANS
from fastntk.kernels.networks.activations.examination.shape import Shape

_ROUNDING = 3e-16  # the error of an integral, over the mean size of its integrand
_TYPICAL_SIZE = 3  # allows for the spread of that size over y, and for the size of e_m
_DROPPED = 1e-19  # the integral is left out where it is this far below the kinks' terms
_UNDERFLOW = 1e-300  # a smaller term has lost digits to underflow

# Reaches, in standard deviations
_NORMAL_REACH = 9  # past it, γ is below a rounding of its peak
_HERMITE_REACH = 12.7  # past it, γ·e_m is negligible for every m
_REACH_A_RADIAN = 0.8  # between those two, the reach of γ·e_m grows by this times √m
_DENSITY_REACH = 37.0  # past it, γ is no float
_SPARE_REACH = 4  # by which the cells go further than φ needs, to leave room for e_m
_KINK_ZONE = 10  # in units of s; so near a kink, h_m(y) swings

_NARROW_CELL = 4  # in units of s; a narrower cell holds a feature that acts like a kink
_SWING_MARGIN = 8  # radians in s, by which h_m(y)² may be quicker than 2√m
_FULL_PREFERENCE = 2.0  # r = m may cost so much more, as only then a polynomial drops out exactly
_CALL_STEPS = 1 << 26  # steps of the recurrence in one compiled call, so that Ctrl-C is heard
_CALL_NODES = 256  # the most values of y in such a call, so that all threads get some
_LANES = 32  # the length of a vector that holds a panel's nodes and its right end

# The rows of the workspace. The first four are those that `panels.lay` fills.
_VALUES = 4
_EARLIER = 5
_CURRENT = 6
_AT_KINK = 7
_WORK_ROWS = 8


def _running_integrals() -> Floats:
    """Return the matrix that integrates values at a panel's nodes, from −1 to each node and to 1.

    It has a row for each value, and its columns past the nodes all stand for the right end.
    """
    legendre = np.polynomial.legendre
    upper_limits = np.append(panels.NODES, np.ones(_LANES - ORDER))
    projections = legendre.legvander(panels.NODES, ORDER - 1).T * panels.WEIGHTS
    series = projections * (np.arange(ORDER) + 0.5)[:, None]
    integrals = legendre.legint(series, lbnd=-1)
    return np.ascontiguousarray(legendre.legval(upper_limits, integrals))


_RUNNING_INTEGRALS = _running_integrals()


class Plan(NamedTuple):
    """How the h_m/s are computed at one s. It is the same for all y."""

    width: float  # s
    derivatives: Integers  # r, for each m
    integral_factors: Floats  # s^(r−1)·√((m−r)!/m!), for each m
    integral_count: int  # the m from which the integral is left out
    kinks: Floats  # the places a
    kink_factors: Floats  # [kink, k, m], what multiplies γ·e_{m−1−k}
    edge_jumps: Floats  # the jump of φ itself at each edge of the cells
    roots: Floats  # √m, for the recurrence of e_m
    over_roots: Floats  # 1/√(m + 1), likewise
    reach: float  # of the inner rule, in ξ
    band: float  # the highest frequency in ξ that the inner rule must resolve


class OuterRule(NamedTuple):
    """Nodes y = anchor + offset > 0, and weights for the mean of an even function of y.

    The anchor is the nearest kink or 0. The two are kept apart, as s may be far below a rounding
    of their sum.
    """

    anchors: Floats
    offsets: Floats
    weights: Floats


class Series(NamedTuple):
    """The series of K about one correlation c, over s²."""

    terms: Floats  # [part, m], for φ's even and odd part
    noise: Floats  # the error in the square root of each term
    deficit: float  # K(1) − K(c), which is the sum of all terms but the first, however many


@jit
def _choose_derivatives(sizes: Floats, jump_sizes: Floats, width: float, count: int) -> Floats:
    """Return three rows, with r, the integral's factor and the size of the kinks' terms for each m.

    `sizes[r]` is E|φ⁽ʳ⁾|, and `jump_sizes[r]` is what the jumps of φ⁽ʳ⁻¹⁾ add to that as Dirac
    masses. From one m to the next, r stays or grows by 1. So m − r grows by 1 or stays, and one
    pass of the recurrence for e_{m−r} serves all m.
    """
    choices = np.zeros((3, count))
    derivatives = choices[0]
    factors = choices[1]
    kink_sizes = choices[2]
    previous = 0
    for m in range(count):
        factor = 1 / width
        kink_size = 0.0
        least_cost = np.inf
        for r in range(min(previous + 2, m + 1, len(sizes))):
            kink_size += factor * jump_sizes[r]
            if r >= previous:
                cost = kink_size + factor * sizes[r]
                preference = _FULL_PREFERENCE if r == m else 1.0
                if cost <= least_cost * preference:
                    least_cost = cost
                    derivatives[m] = r
                    factors[m] = factor
                    kink_sizes[m] = kink_size
                if sizes[r] == 0:  # no integral is left to shrink
                    break
            factor *= width / math.sqrt(max(m - r, 1))
        previous = int(derivatives[m])
    return choices


@jit_sums
def _next_hermite(z: Floats, weights: Floats, earlier: Floats, current: Floats, k: int) -> float:
    """Write e_{k+1} = (z·e_k − √k·e_{k−1})/√(k + 1) over e_{k−1}, and return its weighted sum."""
    root = math.sqrt(k)
    inverse = 1 / math.sqrt(k + 1)
    total = 0.0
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
def _add_kinks(plan: Plan, anchor: float, offset: float, at_kink: Floats, h: Floats) -> None:
    """Add the kinks' terms to the h_m/s. `at_kink` is room for γ·e_k at z = (a − y)/s."""
    for kink in range(len(plan.kinks)):
        z = ((plan.kinks[kink] - anchor) - offset) / plan.width
        if abs(z) >= _DENSITY_REACH:
            continue
        earlier = 0.0
        current = panels.density(z)
        for k in range(len(h)):
            at_kink[k] = current
            following = (z * current - plan.roots[k] * earlier) * plan.over_roots[k]
            earlier, current = current, following
        for k in range(plan.kink_factors.shape[1]):
            for m in range(unsigned(k + 1), unsigned(len(h))):
                h[m] += plan.kink_factors[kink, k, m] * at_kink[m - unsigned(k + 1)]


@helper
def _variance(
    plan: Plan, homes: Integers, halves: Floats, weights: Floats, slopes: Floats, rises: Floats
) -> float:
    """Return the variance of φ(y + sξ)/s over ξ, given φ′ at the nodes of the inner rule.

    Differences of φ would cancel at a small s. So `rises` gets φ/s less its value at the left end,
    as the integral of φ′ over ξ plus the jumps of φ/s on the way.
    """
    level = 0.0  # the rise up to the start of a panel
    for panel in range(len(homes)):
        first = panel * ORDER
        if panel and homes[panel] != homes[panel - 1]:
            level += plan.edge_jumps[homes[panel]] / plan.width
        half = halves[panel]
        running = repeat(0.0, _LANES)
        for i in range(ORDER):
            row = load(_RUNNING_INTEGRALS, i * _LANES, _LANES)
            running = fma(row, half * slopes[first + i], running)
        store(rises, first, running + level)
        level = rises[first + ORDER]
    mean = _dot(weights, rises)
    for i in range(len(weights)):
        rises[i] = (rises[i] - mean) ** 2
    return _dot(weights, rises)


@inline
def _derivative(cells: Cells, homes: Integers, order: int, places: Floats, out: Floats) -> None:
    """Write a derivative of φ at all nodes of the inner rule."""
    for panel in range(len(homes)):
        panels.clenshaw(cells, homes[panel], order, places, panel * ORDER, out)


@helper
def _coefficients(
    cells: Cells, plan: Plan, anchor: float, offset: float, work: Floats, homes: Integers, h: Floats
) -> float:
    """Write the h_m/s at y = anchor + offset, and return the sum of their squares over all m ≥ 1.

    By Parseval's identity, that sum is the variance of φ(y + sξ)/s.
    """
    count = panels.lay(cells.edges, anchor, offset, plan.width, plan.reach, plan.band, work, homes)
    homes = homes[:count]
    size = count * ORDER
    z = work[panels.Z, :size]
    weights = work[panels.WEIGHT, :size]
    places = work[panels.PLACE]
    values = work[_VALUES, :size]

    _derivative(cells, homes, 1, places, values)
    variance = _variance(plan, homes, work[panels.HALF], weights, values, work[_CURRENT])

    earlier = work[_EARLIER, :size]
    current = work[_CURRENT, :size]  # e_{m−r} at the nodes
    earlier[:] = 0.0
    current[:] = 1.0
    h[:] = 0.0
    for m in range(plan.integral_count):
        r = plan.derivatives[m]
        if m and r == plan.derivatives[m - 1]:  # the same derivative, and the next polynomial
            integral = _next_hermite(z, values, earlier, current, m - r - 1)
            earlier, current = current, earlier
        else:  # the next derivative, and the same polynomial
            _derivative(cells, homes, r, places, values)
            for i in range(size):
                values[i] *= weights[i]
            integral = _dot(values, current)
        h[m] = plan.integral_factors[m] * integral
    _add_kinks(plan, anchor, offset, work[_AT_KINK], h)
    return variance


@jit
def _outer_sums(cells: Cells, plan: Plan, rule: OuterRule) -> Floats:
    """Return the rule's sums of (h_m/s)², in rows for φ's even and odd part.

    The even part's h_m(y) is (h_m(y) + (−1)^m·h_m(−y))/2, and the odd part's has the other sign.
    The first row has one more entry, which is the sum of the variances of all of φ.
    """
    count = len(plan.derivatives)
    most_panels = panels.most_panels(cells.edges, plan.reach, plan.band)
    work = np.empty((_WORK_ROWS, max(most_panels * ORDER + _LANES, count)))
    homes = np.empty(most_panels, np.int64)
    right = np.empty(count)
    left = np.empty(count)
    sums = np.zeros((2, count + 1))
    for i in range(len(rule.weights)):
        weight = rule.weights[i]
        for sign in (-1.0, 1.0):
            h = right if sign > 0 else left
            anchor = sign * rule.anchors[i]
            offset = sign * rule.offsets[i]
            sums[0, count] += (
                weight * _coefficients(cells, plan, anchor, offset, work, homes, h) / 2
            )
        for m in range(count):
            parity = m & 1
            sums[parity, m] += weight * ((right[m] + left[m]) / 2) ** 2
            sums[1 - parity, m] += weight * ((right[m] - left[m]) / 2) ** 2
    return sums


class ByParts:
    """An activation at one variance, as far as floats take it.

    `root` is the standard deviation √q. Kinks and features that lie more than `horizon` standard
    deviations out are left out.
    """

    def __init__(self, shape: Shape, root: float, horizon: float = _DENSITY_REACH) -> None:
        self._shape = shape
        self._root = root
        self._kinks = shape.jumps_by_parity.places  # with their mirror images
        self._anchors = np.union1d(self._kinks[self._kinks > 0], [0.0])

        # These three are in standard deviations.
        self._function_reach = min(shape.reach_of_derivatives(root), horizon)
        self._furthest_kink = self._anchors[self._anchors < horizon * root].max() / root
        past_kinks = math.hypot(self._furthest_kink, _NORMAL_REACH)
        self._reach = min(max(self._function_reach, past_kinks), _DENSITY_REACH)

        furthest = root * math.hypot(self._reach, self._function_reach + _SPARE_REACH)
        self._cells = shape.cells(2 * root, furthest)
        self._edges = np.union1d(self._cells.edges, -self._cells.edges)

        right, left, weights = self._sampled_derivatives()
        with np.errstate(under="ignore"):
            self._mean_sizes = (abs(right) + abs(left)) @ weights  # E|φ⁽ʳ⁾|
            # E[(φ⁽ʳ⁾)²] away from the kinks, in rows for φ's even and odd part
            self.mean_squares = np.array([right + left, right - left]) ** 2 @ weights / 2

    def _sampled_derivatives(self) -> tuple[Floats, Floats, Floats]:
        """Return the derivatives of φ(x) and of φ(−x) at nodes x > 0, and Gaussian weights."""
        edges = np.unique(self._edges.clip(0, self._root * self._reach))
        ends = panels.ends_between(edges, self._root * RADIANS / (NORMAL_BAND * self._reach))
        x, weights = panels.rule(ends)
        weights *= panels.normal(x, self._root)
        right = panels.derivatives(self._cells, ends)
        left = panels.derivatives(self._cells, -ends) * (-1.0) ** np.arange(ORDERS)[:, None]
        return right, left, weights

    def _kink_factors(self, width: float, derivatives: Integers) -> Floats:
        """Return J_k(a)·s^(k−1)·√((m−k−1)!/m!) where k < r, and 0 elsewhere, by a, k and m."""
        jumps = self._shape.jumps[:, :ORDERS]
        last_jump = np.flatnonzero(jumps.any(axis=0)).max(initial=-1)
        count = min(derivatives.max(), last_jump + 1)
        k = np.arange(count)[:, None]
        m = np.arange(float(len(derivatives)))
        ratios = np.where(k < derivatives, width / np.sqrt(np.maximum(m - k, 1)), 0.0)
        return np.asarray(jumps[:, :count, None] * (ratios.cumprod(axis=0) / width / width))

    @cached
    def _edge_jumps(self) -> Floats:
        """The jump of φ at each edge of the cells."""
        edges = self._cells.edges
        kinks = self._shape.kinks
        is_inside = abs(kinks) < edges[-1]
        jumps = np.zeros(len(edges))
        jumps[edges.searchsorted(kinks[is_inside])] = self._shape.jumps[is_inside, 0]
        return jumps

    def _plan(self, width: float, count: int, floor: float) -> tuple[Plan, Floats]:
        """Return the plan, and the noise in each h_m/s. No square needs digits below `floor`."""
        kinks = self._shape.kinks
        jump_sizes = panels.normal(kinks, self._root) @ abs(self._shape.jumps[:, :ORDERS])
        choices = _choose_derivatives(self._mean_sizes, np.append(0.0, jump_sizes), width, count)
        derivatives, factors, kink_sizes = choices
        derivatives = derivatives.astype(np.int64)

        # Cauchy and Schwarz bound the integrals. Those of h_0 and h_1 are always taken.
        bounds = factors * np.sqrt(self.mean_squares.sum(axis=0))[derivatives]
        is_needed = bounds > np.maximum(_DROPPED * kink_sizes, _ROUNDING * math.sqrt(floor))
        integral_count = int(max(np.flatnonzero(is_needed).max(initial=0) + 1, min(count, 2)))

        # A feature of width s is met by a share s/√q of the y, and is that much taller there.
        concentration = math.sqrt(self._root / width)
        typical = _TYPICAL_SIZE * factors * self._mean_sizes[derivatives] * concentration
        noise = bounds.copy()  # an integral that is left out is all error
        noise[:integral_count] = _ROUNDING * np.minimum(bounds, typical)[:integral_count]

        last = integral_count - 1
        frequency = math.sqrt(last - derivatives[last])  # of the highest polynomial e_{m−r}
        widening = min(_REACH_A_RADIAN * frequency, _HERMITE_REACH - _NORMAL_REACH)
        reach = self._function_reach + widening
        plan = Plan(
            width=width,
            derivatives=derivatives,
            integral_factors=factors,
            integral_count=integral_count,
            kinks=kinks,
            kink_factors=self._kink_factors(width, derivatives),
            edge_jumps=self._edge_jumps,
            roots=np.sqrt(np.arange(count)),
            over_roots=1 / np.sqrt(np.arange(1, count + 1)),
            reach=reach,
            band=NORMAL_BAND * reach + frequency,
        )
        return plan, noise

    def _last_narrow_feature(self, width: float) -> float:
        """Return the largest |x| in any cell that is curved and narrow beside s, or else 0."""
        edges = self._cells.edges
        is_curved = self._cells.lengths[:, -1] > 0
        is_narrow = np.diff(edges) < _NARROW_CELL * width
        return float(np.maximum(-edges[:-1], edges[1:])[is_narrow & is_curved].max(initial=0))

    def _outer_rule(self, spread: float, width: float, count: int) -> OuterRule:
        """Return the rule for a y whose standard deviation is `spread`.

        Near a kink, and out to the last narrow feature, h_m(y) swings like e_m(y/s) and needs
        narrow panels. Elsewhere it is as smooth as φ, and the panels follow the cells.
        """
        if not spread:
            return OuterRule(np.zeros(1), np.zeros(1), np.ones(1))
        # The density of y draws the peak of a far kink's part inward.
        zone = (_KINK_ZONE + self._furthest_kink * width / self._root) * width
        last_feature = self._last_narrow_feature(width)
        features_end = last_feature + zone if last_feature else 0.0
        density_band = NORMAL_BAND * self._reach / spread
        swing_band = (2 * math.sqrt(count) + _SWING_MARGIN) / width

        def around(anchor: float, low: float, high: float) -> OuterRule:
            """Return the nodes for low < y < high. All places in here are offsets."""
            kink_zone = zone if anchor in self._kinks else 0.0
            features_zone = features_end - anchor
            cell_edges = self._edges - anchor
            cell_edges = cell_edges[(abs(cell_edges) > kink_zone) & (cell_edges > features_zone)]
            edges = np.append([-np.inf, -kink_zone, kink_zone, features_zone, np.inf], cell_edges)
            edges = np.unique(edges.clip(low - anchor, high - anchor))
            middles = (edges[1:] + edges[:-1]) / 2
            swings = (abs(middles) < kink_zone) | (middles < features_zone)
            bands = density_band + np.where(swings, swing_band, 0.0)
            offsets, weights = panels.rule(panels.ends_between(edges, RADIANS / bands))
            weights *= 2 * panels.normal(anchor + offsets, spread)
            return OuterRule(np.full(len(offsets), anchor), offsets, weights)

        midpoints = (self._anchors[1:] + self._anchors[:-1]) / 2
        borders = np.array([0, *midpoints, np.inf]).clip(0, spread * self._reach)
        stretches = list(map(around, self._anchors, borders[:-1], borders[1:]))
        return OuterRule(*np.hstack(stretches))

    def _sums_on_threads(self, plan: Plan, rule: OuterRule) -> Floats:
        """Return `_outer_sums`, added in an order that does not depend on the threads."""
        steps_a_node = len(plan.derivatives) + plan.integral_count * plan.reach * plan.band
        nodes_a_call = int(min(_CALL_STEPS / steps_a_node + 1, _CALL_NODES))
        spans = threads.spans(0, len(rule.weights), nodes_a_call)
        sums_by_start: dict[int, Floats] = {}

        def add_up(span: slice) -> None:
            nodes = OuterRule(*(column[span] for column in rule))
            sums_by_start[span.start] = _outer_sums(self._cells, plan, nodes)

        threads.for_each(add_up, spans)
        return np.asarray(np.sum([sums_by_start[span.start] for span in spans], axis=0))

    def series(self, cosine: float, gap: float, count: int, floor: float = 0.0) -> Series:
        """Return `count` terms about c = cosine = 1 − gap. None needs digits below `floor`."""
        spread = self._root * math.sqrt(cosine)
        width = self._root * math.sqrt(gap)
        with np.errstate(under="ignore"):
            plan, noise = self._plan(width, count, floor)
            rule = self._outer_rule(spread, width, count)
        sums = self._sums_on_threads(plan, rule)
        is_past_degree = np.arange(count) > np.array(self._shape.degrees)[:, None]
        terms = np.where(is_past_degree, 0.0, sums[:, :count])
        return Series(terms, noise + math.sqrt(_UNDERFLOW), deficit=float(sums[0, count]))
