"""The part of a kernel that only far kinks give, for its eigenvalues.

With small variances, a network of hard tanh is a polynomial kernel but for terms of about
e^(−a²/2q). Its eigenvalues past that polynomial's degree depend on those terms alone, which may be
far below any float. So they get jets in a unit of their own. The layers are linear in so small a
change, which lets the kinks' terms go through them magnified by a common factor.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Flags, Floats, Integers
from fastntk.coefficients import Coefficients, Expansion, bounds
from fastntk.coefficients.laws import Law
from fastntk.kernels.networks.layers.deficits import Local
from fastntk.kernels.networks.layers.network import Network, Run
from fastntk.kernels.networks.sphere import jets
from fastntk.kernels.networks.sphere.general import polynomials, rests
from fastntk.kernels.networks.sphere.general.sphere import Sphere
from fastntk.series.jets import Jets
from fastntk.spectrum import rodrigues, tabled

_LINEAR = 100.0  # the logarithm by which the magnified terms stay below the polynomial's
_LOG_T = np.arange(3.75, -115, -1.0)  # from where c is 0 to a rounding, to the depth of the caps
_NEGLIGIBLE = 45.0  # the logarithm by which an integrand has fallen at the last node
_CANCELLED = 150.0  # the factor by which its integral may cancel
_SLACK = 600.0  # the logarithm by which a bound may overstate a mass far past the table


class Piece(NamedTuple):
    """A network, with all of each activation or with only the even or the odd part."""

    network: Network
    part: int | None


def pieces(network: Network) -> list[Piece]:
    """Return the kernel's even and odd part, if those of φ give them, or else the whole."""
    if network.depth > 1 or network.input_bias_var or network.beta:
        return [Piece(network, None)]
    layer = network.runs[0].layer
    halves = layer._replace(skip=0.0), layer._replace(bias_var=0.0)
    return [Piece(network._replace(runs=(Run(x, 1),)), part) for part, x in enumerate(halves)]


class Faint(Coefficients):
    """The coefficients of a piece past the `degrees` that it would have without its kinks."""

    def __init__(self, whole: Coefficients, sphere: Sphere, piece: Piece) -> None:
        self._whole = whole
        self._duals = [dual for _, dual in sphere.layers]
        self._piece = piece
        self.seam = whole.seam
        self.last = whole.last
        self._parts = range(2) if piece.part is None else [piece.part]

    def _central_degrees(self, shape: Any) -> polynomials.Degrees:
        even, odd = (shape.central_degrees[k] if k in self._parts else -math.inf for k in range(2))
        return even, odd

    @cached
    def _degrees(self) -> polynomials.Degrees:
        return polynomials.degrees(self._piece.network, self._central_degrees)

    @cached
    def _kinks(self) -> list[Any]:
        """Those of every part of every layer that has any; None for any that are not far."""
        return [
            dual.far_kinks[part]
            for dual in self._duals
            for part in self._parts
            if dual.shape.degrees[part] == math.inf
        ]

    def _is_past_polynomial(self, orders: Floats) -> Flags:
        parities = orders.astype(np.int64) % 2
        return np.isin(parities, self._parts) & (orders > np.array(self._degrees)[parities])

    def serves(self, degrees: Floats) -> Flags:
        """Say which eigenvalues it has in common with the kernel, and can give."""
        if not (self._kinks and all(kinks and kinks.has_jets for kinks in self._kinks)):
            return np.zeros(len(degrees), bool)
        is_flat = any(max(dual.shape.central_degrees) < 1 for dual in self._duals)
        terms = rodrigues.jet_terms(degrees)
        return self._is_past_polynomial(degrees) & (terms > max(*self._degrees, 1)) & (not is_flat)

    def series(self, order: int) -> Scaled:
        is_kept = self._is_past_polynomial(np.arange(order + 1.0))
        return self._whole.series(order) * Scaled.of(1.0 * is_kept)

    def _magnified(self, t: Floats, count: int, log_units: Floats) -> Jets | None:
        """Return the jets over e^log_units. Terms up to the polynomial's degree mean nothing."""

        def at(k: int, below: Floats, above: Floats) -> Local:
            return self._duals[k].local(
                below, above, count, self._piece.part, np.tile(log_units, 2)
            )

        return jets.through(self._piece.network, at, t, count)

    def jets(self, t: Floats, counts: Integers) -> Jets | None:
        log_unit = min(_LINEAR - min(kinks.nearest for kinks in self._kinks) ** 2 / 2, 0.0)
        if (magnified := self._magnified(t, int(counts.max()), np.full(len(t), log_unit))) is None:
            return None
        unit = multiprecision.scaled(multiprecision.precise().exp(log_unit))
        return magnified._replace(unit=magnified.unit * unit)

    def _log_sizes(self, t: Floats) -> Floats:
        """Return the largest exponent −a²/(1 + |c|) that a kink has in any layer, at each t."""
        sizes = [np.full(len(t), -np.inf)]

        def at(k: int, below: Floats, above: Floats) -> Local:
            dual = self._duals[k]
            sums = 2 * np.maximum(below, above) / (below + above)
            for kinks in filter(None, (dual.far_kinks[part] for part in self._parts)):
                sizes.extend((-(kinks.nearest**2) / sums).reshape(2, -1))
            if k + 1 == len(self._duals):  # whose output is not needed
                return Local(below, above, np.ones((1, len(below))))
            return dual.local(below, above, 1, log_units=np.zeros(len(below)))

        jets.through(self._piece.network, at, t, 1)
        return np.asarray(np.max(sizes, axis=0))

    def _by_rodrigues(self, dim: int, degrees: Floats) -> Floats:
        """Integrate the jets over all gaps, each in its own unit. NaN where that cancels."""
        terms, power = rodrigues.jet_terms(degrees), (dim - 1) / 2
        t = np.exp(_LOG_T)
        sizes = self._log_sizes(t)
        heights = sizes + power * np.log(-np.expm1(-2 * t))
        # A term is larger than its exponential by the square of a Hermite polynomial at most.
        slack = terms.max() * np.log(2 + sizes.max() - sizes)
        is_live = heights + slack > heights.max() - _NEGLIGIBLE
        first, last = np.flatnonzero(np.convolve(is_live, [1, 1, 1], "same"))[[0, -1]]
        band = math.sqrt(76 * (terms.max() + power)) + 14 + (degrees - terms).max(initial=0)
        step = 2 * math.pi / band
        t = np.exp(np.arange(_LOG_T[first], _LOG_T[last], -step))
        log_units = np.minimum(self._log_sizes(t) + _LINEAR, 0)
        if (whole := self._magnified(t, terms.max() + 1, log_units)) is None:
            return np.full(len(degrees), np.nan)
        logs, gegenbauers = rodrigues.weights(dim, degrees, -np.expm1(-t))
        logs += (log_units - log_units.max()) + np.log(step * t / np.expm1(t))
        tops = logs.max(axis=1)
        weights = np.exp(logs - tops[:, None]) * gegenbauers
        parts = (whole.right[terms] + (-1) ** degrees[:, None] * whole.left[terms]) / 2
        totals = (parts * weights).sum(axis=1)
        is_good = _CANCELLED * totals > (whole.right[terms] * abs(weights)).sum(axis=1)
        log_unit = whole.unit.log() + log_units.max()
        return np.asarray(np.log(np.where(is_good, totals, np.nan)) + tops + log_unit)

    def log_eigenvalues(self, dim: int, degrees: Floats) -> Floats:
        """High degrees cancel less once a table is taken out of the jets."""
        with np.errstate(under="ignore"):
            logs = self._by_rodrigues(dim, degrees)
        is_open = np.isnan(logs)
        is_mean = ~is_open & (degrees == 0)  # whose integral by parts leaves out the constant
        logs[is_mean] = np.logaddexp(logs[is_mean], self.series(self.stage(0, 1) - 1)[0].log())
        if is_open.any():
            logs[is_open] = tabled.logs(Expansion(self), dim, degrees[is_open], _SLACK)
        return logs

    @cached
    def _by_jets(self) -> rests.ByJets:
        return rests.ByJets(self, least=max(self._degrees) + 1)

    def log_rests(self, stop: int) -> Floats:
        return np.tile(self._by_jets.at(bounds.ladder(stop)), (2, 1))

    def laws(self) -> tuple[Law, Law]:
        return self._whole.laws()

    def seconds(self, length: int) -> float:
        return self._whole.seconds(length)

    def stage(self, first: int, stop: int) -> int:
        return self._whole.stage(first, stop)
