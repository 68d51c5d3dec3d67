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
from fastntk.coefficients import Coefficients, bounds
from fastntk.coefficients.laws import Law
from fastntk.kernels.networks import jets
from fastntk.kernels.networks.general import laws, rests
from fastntk.kernels.networks.general.sphere import Sphere
from fastntk.kernels.networks.network import Network, Run
from fastntk.series.jets import MOST, Jets

_LINEAR = 100.0  # the logarithm by which the magnified terms stay below the polynomial's
_LEAST_TERM = 2  # of the jets that `spectrum.tabled` takes for degree 0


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

    def _central_degrees(self, shape: Any) -> laws.Degrees:
        even, odd = (shape.central_degrees[k] if k in self._parts else -math.inf for k in range(2))
        return even, odd

    @cached
    def _degrees(self) -> laws.Degrees:
        return laws.degrees(self._piece.network, self._central_degrees)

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
        terms = np.where(degrees, np.minimum(degrees, MOST - 1), _LEAST_TERM)
        return self._is_past_polynomial(degrees) & (terms > max(*self._degrees, 1)) & (not is_flat)

    def series(self, order: int) -> Scaled:
        is_kept = self._is_past_polynomial(np.arange(order + 1.0))
        return self._whole.series(order) * Scaled.of(1.0 * is_kept)

    def jets(self, t: Floats, counts: Integers) -> Jets | None:
        """Their terms up to the polynomial's degree mean nothing."""
        big, count = multiprecision.precise(), int(counts.max())
        log_unit = big.mpf(min(_LINEAR - min(x.nearest for x in self._kinks) ** 2 / 2, 0.0))

        def at(k: int, below: Floats, above: Floats) -> jets.Local:
            return self._duals[k].local(below, above, count, self._piece.part, log_unit)

        if (magnified := jets.through(self._piece.network, at, t, count)) is None:
            return None
        return magnified._replace(unit=magnified.unit * multiprecision.scaled(big.exp(log_unit)))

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
