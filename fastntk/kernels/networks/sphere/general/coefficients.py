"""The coefficients of a network of any activation.

The head is each dual's series about the layer's correlation at u = 0, composed with the series so
far. If all kinks are at 0 there is a tail. Otherwise the table is all, and the kernel's jets give
what it leaves out.
"""

import math
from typing import Any

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached, memoised
from fastntk._runtime.types import Floats, Integers
from fastntk.coefficients import Coefficients, bounds, panels
from fastntk.coefficients.interface import OVERLAP
from fastntk.coefficients.laws import Law, Power
from fastntk.kernels.networks.activations.examination.cells import ERROR
from fastntk.kernels.networks.layers.deficits import Local
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.sphere import jets
from fastntk.kernels.networks.sphere.base_point import BasePoint
from fastntk.kernels.networks.sphere.general import faint, laws, rests
from fastntk.kernels.networks.sphere.general.digits import Floor
from fastntk.kernels.networks.sphere.general.dual import Dual
from fastntk.kernels.networks.sphere.general.sphere import Sphere, series_at
from fastntk.kernels.networks.sphere.general.tail import Tail
from fastntk.kernels.networks.sphere.series import STAGES, compose
from fastntk.series import composition
from fastntk.series.jets import Jets
from fastntk.series.scaled import Steep

_LATEST_SEAM = 1 << 15
_CHEAP_SEAM = 3072
_NO_SEAM = 1 << 14
_TAIL_BOUND = 1e-12
_NOISE_OF_CANCELLING = 2e-17  # a rounding, as the panels allow 16 times the noise
_SHALLOW = 10  # layers, past which the bounds grow in proportion
_STAGES = (128, 256, 512, *STAGES[1:])
_SHORT_STAGE = 32  # terms, for layers whose later terms need thousands of bits
_NARROW = 1 / 64  # 1 − the correlation at u = 0, below which a smooth layer is such a one
_SURE = 0.7  # of the logarithm by which a table falls, that the bound on its rests aims at
_MIXING = -12.0  # the logarithm of the least share of one parity that a later layer gives the other
_FIRST_ORDERS = 4  # of which some are past a line, and none has fallen far in the usual way
_OUT_OF_REACH = -330.0  # their logarithm, if all that a far feature gives is too small for jets
_STEEP = 40.0  # that logarithm, from which the bound is worth its time


def _change(dual: Dual, first: Floats, origin: BasePoint, rise: Steep, mixing: float) -> Steep:
    """Return E[φ′φ′] less its constant term, as a series in x = rise/gap composed with x.

    A power of x has no coefficient above 1, so the outer series needs no digits below what its
    terms in x and x² give at every order. `first` has the logarithms of the dual's first terms.
    """
    inner = rise.terms / origin.deficit
    logs, ends = inner.log(), not inner.mantissa[-2:].any()
    given = np.array([first[2], first[3] + logs[1:3].max()])
    given, floor = given[given > -np.inf], -math.inf
    if len(given) and not ends:
        floor = given.min() + logs[logs > -np.inf].min()
    count = len(inner)
    terms = series_at(dual, origin, count + 1, Floor(floor, mixing))
    outer = terms[1:] * Scaled.of(np.append(0.0, np.arange(2.0, count + 1))) / origin.deficit
    if ends or not outer.mantissa.any():
        return Steep(composition.compose_scaled(outer, inner))
    return Steep(composition.compose(outer, inner))


class GeneralCoefficients(Coefficients):
    passes, noise, drifts = 10**4, 2e-15, True

    def __init__(self, sphere: Sphere) -> None:
        self._sphere, self._network = sphere, sphere.network
        kinks = np.concatenate([dual.shape.kinks for _, dual in sphere.layers])
        self._is_smooth, self.swings, self._tail = not len(kinks), bool(kinks.any()), None
        self.seam, self.last = _NO_SEAM, limits.TABLED_ORDER
        if self._is_smooth:
            self.last = STAGES[-2] - 1
            self.why_no_further = "networks of this activation have a table and no tail"
        elif self.swings:
            self.why_no_further = "a kink away from 0 leaves a network a table and no tail"
        elif (tail := self._find_tail()) is None:
            self.why_no_further = (
                "this network has a table and no tail, as its variances are too far from 1, its "
                "layers too chaotic or its biases too faint"
            )
        else:
            self._tail, self.seam, self.last = tail, int(tail.seam), limits.ORDER
            self.noise = max(self.noise, _NOISE_OF_CANCELLING * tail.cancelled)
            self.has_dear_tail = self.seam > _CHEAP_SEAM
        self.last_by_series = min(self.last, limits.TABLED_ORDER)

    def _find_tail(self) -> Tail | None:
        both = self.laws()
        live = [law for law in both if not law.vanishes]
        if not (live and all(isinstance(law, Power) for law in live)):
            return None
        tail = Tail(self._sphere, both, _LATEST_SEAM)
        return tail if tail.seam < math.inf else None

    @memoised
    def series(self, order: int) -> Scaled:
        origins, firsts = zip(*self._sphere.origins, strict=True)
        steps = zip(self._sphere.layers, firsts, strict=False)

        def change_of(layer: Any, origin: BasePoint, rise: Steep) -> Steep:
            (_, dual), first = next(steps)
            mixing = _MIXING if len(dual.shape.kinks) and origin is not origins[-2] else -math.inf
            return _change(dual, first.log(), origin, rise, mixing).times(layer.weight_var)

        rise = Steep.line(max(order + 1, 8), *math.frexp(self._network.input_var))
        with np.errstate(under="ignore"):
            return compose(self._network, list(origins), rise, change_of)[: order + 1]

    def tail(self, n: Floats) -> Scaled:
        return self._tail.at(n) if self._tail else super().tail(n)

    def far(self, log_n: Floats, law: Law) -> Scaled:
        return self._tail.far(log_n, law) if self._tail else law.mass(log_n)

    @memoised
    def laws(self) -> tuple[Law, Law]:
        with np.errstate(under="ignore"):
            return laws.laws(self._sphere, min(self.last, limits.TABLED_ORDER))

    def log_radii(self) -> Floats:
        return panels.ZERO_LOG_RADII

    def jets(self, t: Floats, counts: Integers) -> Jets | None:
        """One layer's parts go apart, as a far kink may be all that one of them has."""
        count = int(counts.max())

        def through(network: Network, part: int | None) -> Jets | None:
            def at(k: int, below: Floats, above: Floats) -> Local:
                return self._sphere.layers[k][1].local(below, above, count, part)

            whole = jets.through(network, at, t, count)
            return whole and whole._replace(floor=max(whole.floor, self._floor))

        pieces = [through(*piece) for piece in faint.pieces(self._network)]
        if len(pieces) == 1:
            return pieces[0]
        unit = multiprecision.scaled(self._sphere.trace)
        zeros = np.zeros((count, len(t)))
        even, odd = (zeros if x is None else x.right * (x.unit / unit).value() for x in pieces)
        whole = Jets(even + odd, even - odd, unit, parts=np.array([even, odd]))
        return whole._replace(floor=max(whole.floor, self._floor))

    @cached
    def _floor(self) -> float:
        """That of the jets. The cells resolve no tail of a feature below their own error."""
        shapes = {dual.shape for _, dual in self._sphere.layers}
        return ERROR**2 * any(shape.leaves_polynomial(k) for shape in shapes for k in range(2))

    @cached
    def _faint(self) -> list[faint.Faint]:
        return [faint.Faint(self, self._sphere, piece) for piece in faint.pieces(self._network)]

    def faint_eigenvalues(self, dim: int, degrees: Floats) -> Floats:
        logs = np.full(len(degrees), np.nan)
        for part in self._faint:
            if (chosen := part.serves(degrees)).any():
                logs[chosen] = part.log_eigenvalues(dim, degrees[chosen])
        return logs

    @cached
    def _by_jets(self) -> rests.ByJets:
        return rests.ByJets(self)

    def _check_far_features(self) -> None:
        """Their jets may lie below the floor, and then no table is long enough to do without."""
        if not self._floor:
            return
        logs = self.series(_STAGES[0] - 1).log()[:_FIRST_ORDERS] - math.log(self._sphere.trace)
        if ((logs > -np.inf) & (logs < _OUT_OF_REACH)).any():
            raise ValueError(
                "this network has coefficients but no eigenvalues or remainders, as some come only "
                "from a narrow feature of its activation that lies too many standard deviations "
                "out; use a larger input_var"
            )

    @memoised
    def log_rests(self, stop: int) -> Floats:
        self._check_far_features()
        n = bounds.ladder(stop)
        found = self._by_jets.at(n)
        if self._is_smooth:
            last = self.series(self.stage(stop - 1, stop) - 1)[stop - 2 : stop].log().max()
            if _STEEP < (fall := math.log(self._sphere.trace) - last) < math.inf:
                found = np.minimum(found, rests.by_truncation(self._sphere, stop, _SURE * fall))
        return np.tile(found, (2, 1))

    def log_range(self, stop: int, n: Floats) -> Floats | None:
        """Coefficients that swing have no floor."""
        if not self.swings:
            return None
        most = self.log_rests(stop)[:, bounds.ladder(stop).searchsorted(n, "right") - 1]
        return np.array([np.full(most.shape, -np.inf), most])

    @cached
    def _has_narrow_layer(self) -> bool:
        points = [point for point, _ in self._sphere.origins[:-1]]
        return any(point.deficit.value() < _NARROW * point.variance for point in points)

    def short_tables(self) -> tuple[int, ...]:
        return (_SHORT_STAGE,) if self._is_smooth and self._has_narrow_layer else ()

    def seconds(self, length: int) -> float:
        return float(0.02 * self._network.depth * (self.stage(length - 1, length) / 1024) ** 2)

    def stage(self, first: int, stop: int) -> int:
        stages = [*self.short_tables(), *_STAGES[: 2 if self._tail else None], self.seam + OVERLAP]
        return min(length for length in stages if length > first)

    def bound(self, n: int, method: str) -> float:
        """Each layer's roundings move the head's singularity a little further."""
        if self._tail and method == "auto":
            return _TAIL_BOUND * max(self._network.depth / _SHALLOW, 1)
        return 1e-14 * max(n, 100) * max(self._network.depth / _SHALLOW, 1)
