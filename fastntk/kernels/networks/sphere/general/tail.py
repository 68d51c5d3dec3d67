"""The far coefficients of a network whose only kinks are at 0, as integrals along its two cuts.

    a_n = (1/π) ∫₀^∞ (Im K(e^t) + (−1)ⁿ Im K(−e^t))·e^(−nt) dt        with t just above the axis.

`cuts` gives the jumps, and a `Rule` of `coefficients.cuts` takes the integral. On the second cut
each layer's correlation may pass ±1 at a t of its own, so that cut is split there into *stretches*,
with nodes that crowd toward both ends of each.

Most of the work is to place the seam. It lies past the orders that feel a t at which the layers'
series are not accurate, past those that feel a branch point off the axis, and past those at which
the two cuts cancel too far. See "Any activation" in docs/methods.md.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics.quadrature import gauss_rule
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.coefficients.cuts import Rule, trapezoid_rule
from fastntk.coefficients.interface import FAR, Coefficients, seam_from
from fastntk.coefficients.laws import Law, Power
from fastntk.kernels.networks.sphere.general import singular
from fastntk.kernels.networks.sphere.general.cuts import Cuts, Jumps
from fastntk.kernels.networks.sphere.general.laws import power_law
from fastntk.kernels.networks.sphere.general.near_one import TRUNCATION
from fastntk.kernels.networks.sphere.general.sphere import Sphere

_STEP = math.log(2) / 4  # in log t, which is enough for a jump like t⁷
_GONE = 60.0  # n·t, past which a jump like t⁷ adds nothing
_UNSEEN = 44.0  # n·t at the first node past a branch point that the cuts leave out
_CROWDED = 38.0  # the logarithm by which nodes come nearer to an end than its scale
_MOST_CANCELLED = 1000.0  # between the two cuts; a faint bias makes that less at later orders
_CHECKED_ORDERS = 100  # at which that is measured
_FAINTEST = 1e-180  # jump, over K(1), that goes through the layers without underflow
_SETTLED = 2.0**100  # the least n from which the law may stand in for the integral
_FAR_NODES = 14  # of Gauss's rule past FAR, which are enough for a jump like t^(1/4)
_LOG_TINY_GAP = -150.0  # below which a layer's gap is its leading term


class _Cut(NamedTuple):
    """A rule along one cut, and the terms of the jump at its nodes."""

    rule: Rule
    jumps: Floats


def _stretch(start: float, stop: float, nearest: float, furthest: float) -> Rule:
    """Return a rule from start + nearest to `stop`, or to start + furthest if that is inf."""
    log_last = math.log(stop - start) + _CROWDED if stop < math.inf else math.log(furthest)
    logs = _STEP * np.arange(math.floor(math.log(nearest) / _STEP), log_last / _STEP)
    return trapezoid_rule(start, stop, logs, _STEP)


def _split_rule(branch_points: list[float], nearest: float, furthest: float) -> Rule:
    """Return a rule from t = nearest to `furthest`, in stretches between the branch points."""
    stretches = [
        _stretch(start, stop, start * math.exp(-_CROWDED) or nearest, furthest)
        for start, stop in itertools.pairwise([0.0, *branch_points, math.inf])
    ]
    t, weights = np.hstack(stretches)
    return Rule(t[t < furthest], weights[t < furthest])


@functools.cache
def _far_rule() -> tuple[Floats, Floats]:
    """Return Gauss's rule for ∫ J·e^−x dx, with its nodes in log x, where x = n·t."""
    logs = np.arange(-150, 5, _STEP / 2)  # as far as x·e^−x counts
    return gauss_rule(logs, np.exp(logs - np.exp(logs)), _FAR_NODES)


def _last_order(sphere: Sphere, powers: list[Power]) -> float:
    """Return the order up to which the integral is taken: FAR, unless its jumps underflow."""
    log_least = math.log(sphere.trace * _FAINTEST)
    log_orders = [(log_least - law.constant.log()) / float(law.exponent + 1) for law in powers]
    return math.exp(np.min([*log_orders, math.log(FAR) + 1]))


def _least_accurate_order(t: Floats, first: Jumps, second: Jumps, powers: list[Power]) -> float:
    """Return the order from which on no node counts whose jump is not to be trusted."""
    # A node counts like x^p·e^−x in x = n·t. If its error is e^excess times what is allowed, it
    # must lie where that has fallen so far below its peak.
    p = max(-float(law.exponent) for law in powers)
    excess = np.log(np.maximum(first.error, second.error) / TRUNCATION)
    past_peak = p + p * np.log1p(excess / p + np.sqrt(2 * excess / p))
    by_error = np.where(excess <= 0, 0, np.fmin(excess + past_peak, _GONE)) / t

    # Where a layer's deficit has passed 0 above the axis, the cut has missed its branch point.
    is_missed = ((second.nearer.real < 0) & (second.nearer.imag > 0)).any(axis=0)
    by_branch_points = np.where(is_missed, _UNSEEN, 0.0) / t
    return float(np.maximum(by_error, by_branch_points).max())


class Tail:
    """The tail of a network whose laws are powers, if it can begin by the order `latest`."""

    def __init__(self, sphere: Sphere, laws: tuple[Law, Law], latest: int) -> None:
        self.seam = math.inf  # stays so if the cuts cannot give the coefficients to their bound
        self.cancelled = 1.0  # the most by which the cuts' sum is smaller than either
        self._sphere = sphere
        self._laws = laws
        self._cuts = Cuts(sphere)
        self._powers = [law for law in laws if isinstance(law, Power)]
        self._last = _last_order(sphere, self._powers)
        if self._last >= _SETTLED:
            with np.errstate(all="ignore"):
                if seam := self._lay_out_cuts(latest):
                    self._place_seam(seam, latest)

    def _lay_out_cuts(self, latest: int) -> int | None:
        """Compute the jumps, and return the least seam that they serve, unless it is too late."""
        nearest = math.exp(-_CROWDED) / self._last
        t, weights = _stretch(0, math.inf, nearest, _GONE / Coefficients.seam)
        first = self._cuts.jumps(1, t)
        second = self._cuts.jumps(-1, t)
        seam = seam_from(min(_least_accurate_order(t, first, second, self._powers), 2 * latest))
        if seam > latest:
            return None

        furthest = _GONE / seam
        counts = t < furthest
        rule = Rule(t[counts], weights[counts])
        self._first = _Cut(rule, first.terms[:, counts])
        self._second = _Cut(rule, second.terms[:, counts])
        if branch_points := self._cuts.branch_points(rule.t, second.nearer[:, counts].real):
            rule = _split_rule(branch_points, nearest, furthest)
            self._second = _Cut(rule, self._cuts.jumps(-1, rule.t).terms)
        return seam

    def _place_seam(self, earliest: int, latest: int) -> None:
        """Put the seam past the last order at which the two cuts cancel too far."""
        n = np.geomspace(earliest, self._last, _CHECKED_ORDERS)
        cancelled = self._cancellation(n)
        (spoilt,) = np.nonzero(~(cancelled < _MOST_CANCELLED))  # with any NaN
        first_clear = spoilt[-1] + 1 if len(spoilt) else 0
        if first_clear == len(n):
            return
        seam = seam_from(min(n[first_clear], 2 * latest))
        if seam <= latest:
            self.seam = seam
            self.cancelled = cancelled[first_clear:].max()

    def _masses(self, n: Floats) -> tuple[Floats, Floats]:
        """Return what the first and the second cut add to n·a_n, with a row for each term."""
        first, second = (cut.rule.masses(n, cut.jumps) for cut in (self._first, self._second))
        return first, second

    def _cancellation(self, n: Floats) -> Floats:
        """Return by what factor the cuts' sum is smaller than the first, in the worse parity."""
        first, second = self._masses(n)
        factors = np.ones(len(n))
        for parity, law in enumerate(self._laws):
            if not law.vanishes:
                totals = first + (-1) ** parity * second
                sizes = np.where(totals != 0, abs(first), 0)  # what cancels exactly leaves no error
                factors = np.maximum(factors, sizes.sum(axis=0) / np.maximum(totals.sum(axis=0), 0))
        return factors

    def at(self, n: Floats) -> Scaled:
        """Return the even and the odd a_n."""
        with np.errstate(under="ignore"):
            first, second = self._masses(np.minimum(n, self._last))
        masses = Scaled.of(np.array([first + second, first - second]).sum(axis=1))
        for parity, law in enumerate(self._laws):
            by_law = (n > self._last) | law.vanishes
            masses[parity, by_law] = law.mass(np.log(n[by_law]))
        return masses / Scaled.of(n)

    @cached
    def _right_end(self) -> singular.End:
        return singular.end(self._sphere, 1)

    def far(self, log_n: Floats, law: Law) -> Scaled:
        """Return n·a_n past FAR, for the parity that has this law.

        That is the law's own mass, unless activations jump. Each that does halves the law's power,
        which then settles twice as late in log n.
        """
        masses = law.mass(log_n)
        if isinstance(law, Power) and law.exponent > -1.5:
            is_early = log_n < law.settled
            if is_early.any():
                # Only the first cut is left, and perhaps its mirror image.
                alpha, size = min(self._right_end.terms.items())
                over_first_cut = law.constant / power_law(alpha, size).constant
                masses[is_early] = Scaled.of(self._far_masses(log_n[is_early])) * over_first_cut
        return masses

    def _far_masses(self, log_n: Floats) -> Floats:
        """Return what the first cut adds to n·a_n, at orders for which t may underflow."""
        nodes, weights = _far_rule()
        log_t = (nodes - log_n[:, None]).ravel()
        log_to_one = log_t - 1j * math.pi  # of 1 − u, which is −t just below the axis
        gaps = []
        with np.errstate(all="ignore"):
            for power, size in self._right_end.gaps:
                log_gap = float(power) * log_to_one + math.log(size)
                gaps.append(np.where(log_gap.real < _LOG_TINY_GAP, np.exp(log_gap), np.nan))
            jumps = self._cuts.jumps(1, np.exp(log_t), gaps).terms.sum(axis=0)
        return np.asarray((jumps.reshape(-1, len(nodes)) * weights).sum(axis=1) / math.pi)
