"""The eigenvalues that only far kinks give.

With small variances, a network of hard tanh is a polynomial kernel but for *faint* terms of about
e^(−a²/2), where its kinks lie a standard deviations out. The eigenvalues past that polynomial's
degree depend on the faint terms alone, which may be far below any float. So those get jets in a
unit of their own. The layers are linear in so small a change, which lets the faint terms go through
them *magnified* by a common factor. Rodrigues's formula then turns the jets into eigenvalues, as in
`spectrum/rodrigues.py`. See "Any activation" in docs/methods.md.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Flags, Floats, Integers
from fastntk.coefficients import Coefficients, Expansion, bounds, caps
from fastntk.coefficients.laws import Law
from fastntk.kernels.networks.activations.examination.shape import Shape
from fastntk.kernels.networks.layers.deficits import Local
from fastntk.kernels.networks.layers.network import Network, Run
from fastntk.kernels.networks.sphere import jets
from fastntk.kernels.networks.sphere.general import dual_jets, polynomials, rests
from fastntk.kernels.networks.sphere.general.by_parts import ByParts
from fastntk.kernels.networks.sphere.general.dual import Dual
from fastntk.kernels.networks.sphere.general.dual_jets import DualJets
from fastntk.kernels.networks.sphere.general.far_kinks import FarKinks
from fastntk.kernels.networks.sphere.general.sphere import Sphere
from fastntk.kernels.networks.sphere.general.sweep import Sweep
from fastntk.series.jets import Jets
from fastntk.spectrum import rodrigues, tabled

_LINEAR = 100.0  # magnified terms stay e^−100 below the polynomial's, so that the layers are linear
_CENTRAL_REACH = 13.0  # standard deviations, for the mean of a polynomial of degree 16 squared
_LOG_T = np.arange(3.75, -115, -1.0)  # from where u = e^−t is 0 to a rounding, to the caps' end
_NEGLIGIBLE = 45.0  # the logarithm by which an integrand has fallen at the last node
_CANCELLED = 150.0  # the factor by which an integral may cancel
_SLACK = 600.0  # the logarithm by which a bound may overstate a mass far past the table


class Piece(NamedTuple):
    """A network, with all of each activation or with only its even or its odd part."""

    network: Network
    part: int | None

    @property
    def parts(self) -> list[int]:
        return [0, 1] if self.part is None else [self.part]


def pieces(network: Network) -> list[Piece]:
    """Return the kernel's even and odd part if those of φ give them, and else the whole kernel.

    They do in one layer whose input is odd in u. Its bias is then even, and its skip is odd.
    """
    if network.depth > 1 or network.input_bias_var or network.beta:
        return [Piece(network, None)]
    layer = network.runs[0].layer
    even = network._replace(runs=(Run(layer._replace(skip=0.0), 1),))
    odd = network._replace(runs=(Run(layer._replace(bias_var=0.0), 1),))
    return [Piece(even, 0), Piece(odd, 1)]


class _MagnifiedDual:
    """One layer of a piece. Its jets are those of its polynomial, and then the magnified terms."""

    def __init__(self, dual: Dual, piece: Piece) -> None:
        self._dual = dual
        self.kinks = [kinks for part in piece.parts if (kinks := dual.far_kinks[part])]
        # How many first terms come from the polynomial. A part alone needs none of them, as no
        # later layer mixes them in.
        self._central_count = 0
        if piece.part is None:
            self._central_count = int(max(*dual.shape.central_degrees, 1)) + 1

    @cached
    def _central_floats(self) -> ByParts:
        """The quadrature for the polynomial's terms, beside which its far kinks are nothing."""
        return ByParts(self._dual.shape, math.sqrt(self._dual.variance), _CENTRAL_REACH)

    def _jets(self, gaps: Floats, count: int, log_units: Floats) -> DualJets:
        variance = self._dual.variance
        central_count = self._central_count
        deficits, terms = DualJets.zeros(max(count, central_count), gaps)
        if central_count:
            central = Sweep(self._central_floats, variance).jets(gaps, central_count)
            deficits = central.deficits
            terms[:, :central_count] = central.terms
        if count > central_count:
            for kinks in self.kinks:
                faint = kinks.jets(gaps, count, log_units)[kinks.first_term :]
                terms[kinks.part, kinks.first_term :] = faint / (gaps * variance)
        return DualJets(deficits, terms[:, :count])

    def local(self, below: Floats, above: Floats, count: int, log_units: Floats) -> Local:
        """Return what `Dual.local` does, but with the faint terms over e^log_units."""
        gaps = dual_jets.gaps_of(below, above)
        pairs = gaps + 1j * log_units  # each distinct one is computed once
        _, distinct, indices = np.unique(pairs, return_index=True, return_inverse=True)
        at_gaps = self._jets(gaps[distinct], count + 1, log_units[distinct])
        return dual_jets.local(at_gaps.at(indices), self._dual.variance, below, above)


class Faint(Coefficients):
    """The coefficients of a piece, past the degrees that it would have without its kinks.

    `whole` has the coefficients of the whole kernel.
    """

    def __init__(self, whole: Coefficients, sphere: Sphere, piece: Piece) -> None:
        self._whole = whole
        self._duals = [dual for _, dual in sphere.layers]
        self._piece = piece
        self.seam = whole.seam
        self.last = whole.last

    @cached
    def _degrees(self) -> polynomials.Degrees:
        """The degrees that the piece's even and odd part would have without the kinks."""

        def central_degrees(shape: Shape) -> polynomials.Degrees:
            even, odd = (
                shape.central_degrees[part] if part in self._piece.parts else -math.inf
                for part in range(2)
            )
            return even, odd

        return polynomials.degrees(self._piece.network, central_degrees)

    @cached
    def _layers(self) -> list[_MagnifiedDual]:
        return [_MagnifiedDual(dual, self._piece) for dual in self._duals]

    @cached
    def _has_jets(self) -> bool:
        """Whether the piece has kinks, all are far, and each layer hands on some of its input."""
        far_kinks: list[FarKinks | None] = [
            dual.far_kinks[part]
            for dual in self._duals
            for part in self._piece.parts
            if dual.shape.degrees[part] == math.inf
        ]
        if not far_kinks or not all(kinks and kinks.has_jets for kinks in far_kinks):
            return False
        return all(max(dual.shape.central_degrees) >= 1 for dual in self._duals)

    def _is_past_polynomial(self, orders: Floats) -> Flags:
        parities = orders.astype(np.int64) % 2
        return np.isin(parities, self._piece.parts) & (orders > np.array(self._degrees)[parities])

    def serves(self, degrees: Floats) -> Flags:
        """Say which of the kernel's eigenvalues are faint ones that `log_eigenvalues` can give."""
        if not self._has_jets:
            return np.zeros(len(degrees), bool)
        takes_faint_term = rodrigues.jet_terms(degrees) > max(*self._degrees, 1)
        return self._is_past_polynomial(degrees) & takes_faint_term

    def _magnified_jets(self, t: Floats, count: int, log_units: Floats) -> Jets | None:
        """Return the jets over e^log_units. Terms up to the polynomial's degree mean nothing."""
        at_both_ends = np.tile(log_units, 2)

        def local(k: int, below: Floats, above: Floats) -> Local:
            return self._layers[k].local(below, above, count, at_both_ends)

        return jets.through(self._piece.network, local, t, count)

    def _log_sizes(self, t: Floats) -> Floats:
        """Return the largest exponent −a²/(1 + |c|) that any kink of any layer has at u = ±e^−t."""
        exponents = [np.full(len(t), -np.inf)]

        def local(k: int, below: Floats, above: Floats) -> Local:
            layer = self._layers[k]
            one_plus_cosine = 2 * np.maximum(below, above) / (below + above)
            for kinks in layer.kinks:
                exponents.extend((-(kinks.nearest**2) / one_plus_cosine).reshape(2, -1))
            if layer is self._layers[-1]:  # whose output is not needed
                return Local(below, above, np.ones((1, len(below))))
            return layer.local(below, above, 1, log_units=np.zeros(len(below)))

        jets.through(self._piece.network, local, t, 1)
        return np.asarray(np.max(exponents, axis=0))

    def _rule(self, dim: int, degrees: Floats) -> tuple[Floats, float]:
        """Return the nodes t and the step in log t of a trapezoid rule for Rodrigues's integrals.

        A coarse survey shows where the faint terms times the sphere's weight are not negligible.
        """
        terms = rodrigues.jet_terms(degrees)
        power = (dim - 1) / 2  # of 1 − u² in that weight
        t = np.exp(_LOG_T)
        log_sizes = self._log_sizes(t)
        log_heights = log_sizes + power * np.log(-np.expm1(-2 * t))
        # A term is larger than its exponential by the square of a Hermite polynomial at most.
        log_polynomials = terms.max() * np.log(2 + log_sizes.max() - log_sizes)
        is_needed = log_heights + log_polynomials > log_heights.max() - _NEGLIGIBLE
        with_neighbours = np.flatnonzero(np.convolve(is_needed, [1, 1, 1], "same"))

        gegenbauer_degree = (degrees - terms).max(initial=0)
        band = caps.gamma_bandwidth(terms.max() + power) + gegenbauer_degree
        step = 2 * math.pi / band
        log_t = np.arange(_LOG_T[with_neighbours[0]], _LOG_T[with_neighbours[-1]], -step)
        return np.exp(log_t), step

    def _by_rodrigues(self, dim: int, degrees: Floats) -> Floats:
        """Return log λ_ℓ from jets that each have their own unit, or NaN where the sum cancels."""
        terms = rodrigues.jet_terms(degrees)
        t, step = self._rule(dim, degrees)
        log_units = np.minimum(self._log_sizes(t) + _LINEAR, 0)
        magnified = self._magnified_jets(t, terms.max() + 1, log_units)
        if magnified is None:
            return np.full(len(degrees), np.nan)

        log_weights, gegenbauers = rodrigues.weights(dim, degrees, -np.expm1(-t))
        log_weights += (log_units - log_units.max()) + np.log(step * t / np.expm1(t))
        log_largest = log_weights.max(axis=1)
        weights = np.exp(log_weights - log_largest[:, None]) * gegenbauers

        right = magnified.right[terms]
        of_parity = (right + (-1) ** degrees[:, None] * magnified.left[terms]) / 2
        integrals = (of_parity * weights).sum(axis=1)
        has_digits = _CANCELLED * integrals > (right * abs(weights)).sum(axis=1)
        log_unit = magnified.unit.log() + log_units.max()
        return np.asarray(np.log(np.where(has_digits, integrals, np.nan)) + log_largest + log_unit)

    def log_eigenvalues(self, dim: int, degrees: Floats) -> Floats:
        """Return log λ_ℓ at degrees that it `serves`, or NaN where no table is long enough."""
        with np.errstate(under="ignore"):
            logs = self._by_rodrigues(dim, degrees)
        has_cancelled = np.isnan(logs)

        # The integrals for the degrees 0 and 1 leave out the kernel's constant and its line.
        is_low = (degrees < 2) & ~has_cancelled
        left_out = self.series(self.stage(0, 1) - 1)[:2].log() - [0, math.log(dim)]  # a_0, a_1/d
        logs[is_low] = np.logaddexp(logs[is_low], left_out[degrees[is_low].astype(np.int64)])

        if has_cancelled.any():  # high degrees cancel less once a table is taken out of the jets
            logs[has_cancelled] = tabled.logs(Expansion(self), dim, degrees[has_cancelled], _SLACK)
        return logs

    # What `tabled.logs` asks of any coefficients

    def series(self, order: int) -> Scaled:
        is_kept = self._is_past_polynomial(np.arange(order + 1.0))
        return self._whole.series(order) * Scaled.of(is_kept.astype(float))

    def jets(self, t: Floats, counts: Integers) -> Jets | None:
        nearest = min(kinks.nearest for layer in self._layers for kinks in layer.kinks)
        log_unit = min(_LINEAR - nearest**2 / 2, 0.0)
        magnified = self._magnified_jets(t, int(counts.max()), np.full(len(t), log_unit))
        if magnified is None:
            return None
        unit = multiprecision.scaled(multiprecision.precise().exp(log_unit))
        return magnified._replace(unit=magnified.unit * unit)

    @cached
    def _jet_bounds(self) -> rests.JetBounds:
        return rests.JetBounds(self, first_term=max(self._degrees) + 1)

    def log_rests(self, stop: int) -> Floats:
        return np.tile(self._jet_bounds.at(bounds.ladder(stop)), (2, 1))

    def laws(self) -> tuple[Law, Law]:
        return self._whole.laws()

    def seconds(self, length: int) -> float:
        return self._whole.seconds(length)

    def stage(self, first: int, stop: int) -> int:
        return self._whole.stage(first, stop)
