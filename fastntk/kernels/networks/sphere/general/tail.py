"""The far coefficients of a network whose only kinks are at 0, from its jumps across two cuts.

    a_n = (1/π) ∫₀^∞ (Im K(e^t) + (−1)ⁿ Im K(−e^t))·e^(−nt) dt        with t just above the axis.

The rule is the trapezoid rule in log t, as in `coefficients.cuts`. But on the second cut each
layer's correlation may pass ±1 at a t of its own, so that cut is split there, and the nodes
crowd toward both ends of each stretch. If the gap passes 0 from above, the branch point lies off
the axis, and the tail starts where that no longer counts.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics.quadrature import gauss_rule
from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Complexes, Floats
from fastntk.coefficients.interface import FAR, Coefficients, seam_from
from fastntk.coefficients.laws import Law, Power
from fastntk.kernels.networks.layers.network import advance
from fastntk.kernels.networks.sphere.general import laws
from fastntk.kernels.networks.sphere.general.near_one import TRUNCATION, NearOne
from fastntk.kernels.networks.sphere.general.sphere import Sphere

_STEP = math.log(2) / 4  # in log t, which is enough for a jump like t⁷
_GONE = 60.0  # n·t, past which a jump like t⁷ adds nothing
_UNSEEN = 44.0  # n·t at the first node past a branch point that the cuts leave out
_CROWDED = 38.0  # the logarithm by which nodes come nearer to an end than its scale
_HALVINGS = 56  # of a bracket around a branch point
_MOST_CANCELLED = 1000.0  # between the two cuts; a faint bias makes that less at later orders
_FAINTEST = 1e-180  # jump, over K(1)
_SETTLED = 2.0**100  # the least n from which the law may stand in
_FAR_NODES = 14
_ASLEEP = -150.0  # the logarithm of a gap that is its leading term


class _Walk(NamedTuple):
    jumps: Floats  # a row for each piece of the kernel
    error: Floats
    gaps: Complexes  # the nearer one of each layer that has a kink


def _stretch(start: float, stop: float, nearest: float, last: float) -> Floats:
    """Return nodes and weights from start + nearest to `stop`, which may be inf, or to `last`."""
    top = math.log(stop - start) + _CROWDED if stop < math.inf else math.log(last)
    s = _STEP * np.arange(math.floor(math.log(nearest) / _STEP), top / _STEP)
    offsets = 1 / (np.exp(-s) + 1 / (stop - start))
    return np.array([start + offsets, _STEP * offsets * offsets * np.exp(-s) / math.pi])


@functools.cache
def _far_rule() -> tuple[Floats, Floats]:
    """Return Gauss's rule in log(n·t), for a jump that changes as slowly as t^(1/4)."""
    logs = np.arange(-150, 5, _STEP / 2)
    return gauss_rule(logs, np.exp(logs - np.exp(logs)), _FAR_NODES)


class Tail:
    """Its `seam` is inf if the cuts cannot give the coefficients to their bound.

    The cuts' sum is smaller than either by a factor of up to `cancelled`.
    """

    def __init__(self, sphere: Sphere, both: tuple[Law, Law], latest: int) -> None:
        self._sphere, self._laws = sphere, both
        # One layer's two cuts cancel in one parity, so there φ's parts go apart.
        pieces = [(0,), (1,)] if len(sphere.layers) == 1 else [(0, 1)]
        self._duals = [[NearOne(dual, parts) for _, dual in sphere.layers] for parts in pieces]
        powers = [law for law in both if isinstance(law, Power)]
        floor = math.log(sphere.trace * _FAINTEST)
        in_range = [(floor - law.constant.log()) / float(law.exponent + 1) for law in powers]
        self._last = math.exp(np.min([*in_range, math.log(FAR) + 1]))
        self.seam, self.cancelled = math.inf, 1.0
        if self._last >= _SETTLED:
            with np.errstate(all="ignore"):
                self._lay_out(latest)

    def _walk(self, sign: int, t: Floats, gaps: list[Complexes] | None = None) -> _Walk:
        """Take u = sign·e^t through the layers. Where given `gaps` are not NaN, they count."""
        network, jumps, error, nearer = self._sphere.network, [], np.zeros(len(t)), []
        near, far = network.input_var * np.array([-np.expm1(t), 1 + np.exp(t)], complex)
        for duals in self._duals:
            below, above = (near, far) if sign > 0 else (far, near)
            above = above + 2 * network.input_bias_var
            tangent, of_beta = network.first_tangent(sign * np.exp(t)), network.input.beta_gain
            for k, (layer, dual) in enumerate(self._sphere.layers):
                if gaps:
                    below = np.where(np.isnan(gaps[k]), below, gaps[k] * dual.variance)
                if len(dual.shape.kinks) and duals is self._duals[0]:
                    nearer.append(np.where(below.real <= above.real, below, above))
                found = duals[k].at(below, above)
                moments = (found.above - found.below) / 2, found.slope
                tangent = advance(layer, moments, 0, tangent)[1]
                of_beta = advance(layer, moments, 0, of_beta, source=1.0, signal=0.0)[1]
                below = layer.skip * below + layer.weight_var * found.below
                above = layer.skip * above + layer.weight_var * found.above + 2 * layer.bias_var
                error = np.maximum(error, found.error)
            if network.tangent:
                jumps += [tangent.imag, of_beta.imag * network.beta**2]
            else:
                jumps.append((above - below).imag / 2)
        return _Walk(np.array(jumps), error, np.array(nearer))

    def _branch_points(self, t: Floats, gaps: Floats) -> list[float]:
        """Return where each kinked layer's gap first falls below 0 on the second cut."""
        layers = np.flatnonzero((gaps[:, 0] > 0) & (gaps < 0).any(axis=1))
        places = (gaps[layers] < 0).argmax(axis=1)
        low, high = t[places - 1], t[places]
        for _ in range(_HALVINGS * bool(len(layers))):
            middle = (low + high) / 2
            is_past = self._walk(-1, middle).gaps[layers, np.arange(len(layers))].real < 0
            low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
        return list(np.unique(low).tolist())

    def _lay_out(self, latest: int) -> None:
        nearest = math.exp(-_CROWDED) / self._last
        whole = _stretch(0, math.inf, nearest, _GONE / Coefficients.seam)
        t, (first, second) = whole[0], (self._walk(sign, whole[0]) for sign in (1, -1))
        excess = np.log(np.maximum(first.error, second.error) / TRUNCATION)
        # The nodes count like x^shape·e^−x in x = n·t, and one far past the peak needs few digits.
        shape = max(-float(law.exponent) for law in self._laws if isinstance(law, Power))
        past_peak = shape + shape * np.log1p(excess / shape + np.sqrt(2 * excess / shape))
        needed = np.where(excess <= 0, 0, np.fmin(excess + past_peak, _GONE)) / t
        is_off_axis = ((second.gaps.real < 0) & (second.gaps.imag > 0)).any(axis=0)
        needed = np.maximum(needed, is_off_axis * _UNSEEN / t)
        if (seam := seam_from(min(needed.max(), 2 * latest))) > latest:
            return
        kept = t < _GONE / seam
        self._cuts = [(whole[:, kept], walk.jumps[:, kept]) for walk in (first, second)]
        if points := self._branch_points(t[kept], second.gaps[:, kept].real):
            stretches = [
                _stretch(a, b, a * math.exp(-_CROWDED) or nearest, _GONE / seam)
                for a, b in itertools.pairwise([0.0, *points, math.inf])
            ]
            rule = np.hstack(stretches)
            rule = rule[:, rule[0] < _GONE / seam]
            self._cuts[1] = rule, self._walk(-1, rule[0]).jumps
        n = np.geomspace(seam, self._last, 100)
        cancelled = self._cancelled(n)
        clear = np.flatnonzero(np.append(True, ~(cancelled < _MOST_CANCELLED)))[-1]
        if clear < len(n) and (seam := seam_from(min(n[clear], 2 * latest))) <= latest:
            self.seam, self.cancelled = seam, cancelled[clear:].max()

    def _cancelled(self, n: Floats) -> Floats:
        """Return by what factor the cuts' sum is smaller than the first, in either parity."""
        (right, left), factors = self._masses(n), np.ones(len(n))
        for parity, law in enumerate(self._laws):
            if not law.vanishes:
                totals = right + (-1) ** parity * left
                sizes = np.where(totals != 0, abs(right), 0).sum(axis=0)
                factors = np.maximum(factors, sizes / np.maximum(totals.sum(axis=0), 0))
        return factors

    def _masses(self, n: Floats) -> Floats:
        """Return what each cut adds to n·a_n, for each piece."""
        found = np.empty((2, len(self._cuts[0][1]), len(n)))
        for masses, ((t, weights), jumps) in zip(found, self._cuts, strict=True):
            for span in threads.spans(0, len(n), (1 << 16) // len(t) + 1):
                shares = np.exp(-np.outer(n[span], t)) * np.outer(n[span], weights)
                masses[:, span] = (jumps[:, None] * shares).sum(axis=2)
        return found

    def at(self, n: Floats) -> Scaled:
        """Return the even and the odd a_n."""
        with np.errstate(under="ignore"):
            right, left = self._masses(np.minimum(n, self._last))
        masses = Scaled.of(np.array([right + left, right - left]).sum(axis=1))
        for parity, law in enumerate(self._laws):
            by_law = (n > self._last) | law.vanishes
            masses[parity, by_law] = law.mass(np.log(n[by_law]))
        return masses / Scaled.of(n)

    @cached
    def _right_end(self) -> laws.End:
        return laws.end(self._sphere, 1)

    def far(self, log_n: Floats, law: Law) -> Scaled:
        """Return n·a_n past FAR, where only the first cut, and perhaps its mirror image, is left.

        Each activation that jumps halves the order of the law, which then settles twice as late.
        """
        masses = law.mass(log_n)
        if not (
            isinstance(law, Power) and law.exponent > -1.5 and (early := log_n < law.settled).any()
        ):
            return masses
        end, (nodes, weights) = self._right_end, _far_rule()
        log_t = (nodes - log_n[early, None]).ravel()
        with np.errstate(all="ignore"):
            logs = [float(order) * (log_t - 1j * math.pi) + math.log(x) for order, x in end.gaps]
            gaps = [np.where(x.real < _ASLEEP, np.exp(x), np.nan) for x in logs]
            jumps = self._walk(1, np.exp(log_t), gaps).jumps.sum(axis=0)
        share = law.constant / laws.power_law(*min(end.terms.items())).constant
        found = (jumps.reshape(-1, len(nodes)) * weights).sum(axis=1) / math.pi
        masses[early] = Scaled.of(found) * share
        return masses
