"""An activation at one variance, as its dual K(c) = E[φ(f) φ(g)] = Σ h_j² c^j.

The name is that of Daniely, Frostig and Singer (2016). All that a network needs on the sphere is a
Taylor series of K about some point. Floats are tried first. Where their noise would show, terms
come from `far_kinks` or `far_features` if those alone give them, and otherwise from whole numbers.
"""

import functools
import math
import operator
from typing import NamedTuple

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached, memoised
from fastntk._runtime.types import Big, Flags, Floats
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.examination import precise
from fastntk.kernels.networks.activations.examination.cells import ERROR
from fastntk.kernels.networks.layers.deficits import Local
from fastntk.kernels.networks.sphere.general.by_parts import ByParts
from fastntk.kernels.networks.sphere.general.differences import Differences
from fastntk.kernels.networks.sphere.general.digits import NO_FLOOR, Floor, are_known, extrapolated
from fastntk.kernels.networks.sphere.general.far_features import FarFeature
from fastntk.kernels.networks.sphere.general.far_kinks import FarKinks
from fastntk.series import jets, shift

_SHARED_OUT = 80.0  # the logarithm below which an h_j² has no share in a term that floats resolve
_SHIFTED = 4, 2500  # h_j for each term, and in addition, past which the double integral is quicker
_BY_DESIGN = 16  # h_j that may have been made to cancel
_DIP, _ZERO = 1e-8, 1e-64  # of the next square of its parity: one is in doubt, or is 0
_MEAN_NOISE = 2.0 ** (8 - precise.BITS)  # of h_0, over √K(1)
_MOST_SHIFTED = 2e9  # h_j² of far kinks times terms, which take a few seconds
_DEEPER = 0.4  # of its bits, that are added when a try in whole numbers had too few
_DROWNED = 1e-6  # of one part's jets over the other's, which leaves them 12 digits
_PROBING_GAP = 1 / 64  # at which those are compared
_CENTRAL_REACH = 13.0  # standard deviations, for a mean of a polynomial of degree 16 squared
_DIGITS = 52  # bits of an h_j that the least term needs
MOST_SQUARES = 1 << 17  # h_j of a smooth activation


class Request(NamedTuple):
    """The terms of K(cosine + gap·x), for all of φ or for its even or odd part."""

    cosine: float
    gap: float
    part: int | None
    floor: Floor


class Dual:
    def __init__(self, activation: Nonlinearity, variance: Big) -> None:
        self.activation, self.exact_variance = activation, variance
        self.variance, self.shape = float(variance), activation.shape

    @cached
    def mean_square(self) -> Big:
        """K(1)."""
        return precise.mean_and_mean_square(self.shape, self.exact_variance)[1]

    @cached
    def _floats(self) -> ByParts:
        return ByParts(self.shape, math.sqrt(self.variance))

    @property
    def mean_squares(self) -> Floats:
        """E[(φ⁽ʳ⁾)²] away from the kinks, in rows for φ's even and odd part."""
        vanishes = np.arange(self._floats.mean_squares.shape[1]) > np.c_[list(self.shape.degrees)]
        return np.where(vanishes, 0.0, self._floats.mean_squares)

    @property
    def slope_square(self) -> float:
        return float(self.mean_squares[:, 1].sum())

    def _vanishes(self, count: int) -> Flags:
        """Say which h_j are zero."""
        j = np.arange(count)
        return np.asarray(j > np.array(self.shape.degrees)[j % 2])

    @cached
    def _cell_noise(self) -> Floats:
        """What the cells' own errors leave in an h_j of each part. A kink at 0 outweighs them."""
        is_exact = self.shape.is_piecewise_polynomial | (np.array(self.shape.nearest_kinks) == 0)
        return np.where(is_exact, 0.0, ERROR * math.sqrt(self.mean_square))

    @memoised
    def _squares(self, count: int, floor: float) -> tuple[Floats, Floats]:
        """Return the h_j², and their errors.

        The first few may have been made to cancel: SELU's h_0 to a rounding, and those of a Hermite
        polynomial altogether.
        """
        terms, noise, _ = self._floats.series(0.0, 1.0, count, floor / self.variance)
        squares = terms.sum(axis=0) * self.variance
        noise = noise * math.sqrt(self.variance) + self._cell_noise[np.arange(count) % 2]
        if not self._vanishes(1)[0]:
            squares[0] = precise.mean_and_mean_square(self.shape, self.exact_variance)[0] ** 2
            noise[0] = _MEAN_NOISE * math.sqrt(self.mean_square)
        noise[self._vanishes(count)] = 0.0
        own = squares[:-2][:_BY_DESIGN]
        following = np.where(np.sqrt(squares) * _DIP > noise, squares, 0.0)[2:][:_BY_DESIGN]
        is_noisy = noise[: len(own)] > np.finfo(float).eps * np.sqrt(own)
        if len(dips := np.flatnonzero((own < _DIP * following) & is_noisy)):
            log = math.log(self.mean_square / following[dips].min() / _ZERO)
            if found := self.precise_squares(_BY_DESIGN, log):
                dips = dips[dips < len(found.terms)]
                squares[dips], noise[dips] = found.terms[dips].value(), 0.0
        own[own < _ZERO * following] = 0.0
        with np.errstate(under="ignore"):
            return squares, noise * (2 * np.sqrt(squares) + noise)

    def squares(self, count: int) -> Floats:
        """Return the h_j², each to a rounding of the largest or better."""
        return self._squares(count, 0.0)[0]

    def _in_floats(self, cosine: float, gap: float, count: int, floor: float) -> list[Scaled]:
        """Return the terms, and their errors."""
        needed = shift.length(cosine, gap, count, _SHARED_OUT)
        is_live = np.arange(count) <= max(self.shape.degrees)
        if needed <= _SHIFTED[0] * count + _SHIFTED[1]:
            found = self._squares(int(needed), floor)
            shifted, doubts = (shift.about(Scaled.of(x), cosine, gap, count) for x in found)
            if cosine and min(self.shape.nearest_kinks):  # then later h_j² may be far larger
                left_out = math.exp(-_SHARED_OUT) * float(self.mean_square) * is_live
                doubts = doubts + Scaled.of(left_out)
            return [shifted, doubts]
        unit = self.variance * gap
        parts, noise, _ = self._floats.series(cosine, gap, count, floor / unit)
        terms = parts.sum(axis=0)
        noise = noise + self._cell_noise.min() / math.sqrt(unit)
        with np.errstate(under="ignore"):
            errors = noise * (2 * np.sqrt(terms) + noise) * is_live
        return [Scaled.of(x) * Scaled.of(unit) for x in (terms, errors)]

    def precise_squares(
        self, count: int, log: float, part: int | None = None, patience: float = precise.PATIENCE
    ) -> precise.Squares | None:
        """Return at most so many h_j², with all the digits of those above e^−log·K(1)."""
        bits = 32 * math.ceil((log / math.log(4) + _DIGITS) / 32)
        if found := precise.squares(self.shape, self.exact_variance, count, bits, part, patience):
            found.terms.mantissa[self._vanishes(len(found.terms))] = 0.0
        return found

    def _in_whole_numbers(self, request: Request, count: int, least: float) -> Scaled:
        """Return the terms, of which those above e^least have all their digits."""
        cosine, gap, part, _ = request
        log = max(math.log(self.mean_square) - least, 0.0)
        needed = min(shift.length(cosine, gap, count, log + _DIGITS), 2.0**60)
        if cosine > gap and not self.shape.is_piecewise_polynomial:
            differences = Differences(self.shape, self.exact_variance, cosine, gap, count, log)
            if differences.seconds < precise.PATIENCE:
                if squares := self.precise_squares(int(needed), log, part, differences.seconds):
                    return shift.about(squares.terms, cosine, gap, count)
                if (terms := differences.terms(self.mean_square, precise.PATIENCE)) is not None:
                    return terms
        if (squares := self.precise_squares(int(needed), log, part)) is None:
            raise ValueError(
                f"the order must be lower, as {count} terms of a layer with the variance "
                f"{self.variance:.3g} and the correlation 1 − {gap:.3g} at u = 0 would take too "
                "long; a variance nearer to 1 and a smaller bias_var go further"
            )
        return shift.about(squares.terms, cosine, gap, count)

    @cached
    def far_kinks(self) -> list[FarKinks | None]:
        """Those of φ's even and odd part."""
        return [FarKinks.of(self.shape, part, self.exact_variance) for part in range(2)]

    @cached
    def _far_features(self) -> list[FarFeature]:
        features = (FarFeature.of(self.shape, part, self.exact_variance) for part in range(2))
        return list(filter(None, features))

    def _from_afar(self, cosine: float, gap: float, is_lost: Flags) -> tuple[Flags, Scaled]:
        """Say which terms only far kinks or features give, and return those."""
        count = len(is_lost)
        far = [kinks for kinks in self.far_kinks if kinks]
        given, squares = np.zeros(count, bool), Scaled.of(np.zeros(count))
        if not cosine:
            sources: list[FarKinks | FarFeature] = [*far, *self._far_features]
            for source in sources:
                if (source.gives(count) & is_lost).any():
                    given |= source.gives(count)
                    squares = squares + source.squares(count)
            return given, squares
        if not far or len(far) < self.shape.degrees.count(math.inf):
            return given, squares
        # The h_j² rise to e^(−a²/2), and the terms are about e^(−a²/(1 + c)).
        rise = min(kinks.nearest for kinks in far) ** 2 * gap / (2 + 2 * cosine)
        needed = shift.length(cosine, gap, count, _SHARED_OUT + rise)
        if needed * count > _MOST_SHIFTED:
            return given, squares
        squares = functools.reduce(operator.add, [kinks.squares(int(needed)) for kinks in far])
        given = np.arange(count) > max(self.shape.central_degrees)
        return given, shift.about(squares, cosine, gap, count)

    def about(self, cosine: float, gap: float, count: int, floor: Floor = NO_FLOOR) -> Scaled:
        """Return terms of K(cosine + gap·x), for cosine ≥ 0."""
        terms, errors = self._in_floats(cosine, gap, count, math.exp(floor.absolute))
        if not (is_lost := ~are_known(terms, errors, floor)).any():
            return terms
        given, far = self._from_afar(cosine, gap, is_lost)
        terms[given] = far[given]
        errors.mantissa[given] = 0.0
        is_lost = ~are_known(terms, errors, floor)
        if cosine or self.shape.nearest_kinks.count(0.0) != 1:
            self._redo(terms, errors, is_lost, Request(cosine, gap, None, floor))
            return terms
        for part in range(2):  # each gives one parity, and the one without a kink is far quicker
            is_own = np.arange(count) % 2 == part
            self._redo(terms, errors, is_lost & is_own, Request(cosine, gap, part, floor))
        return terms

    def _redo(self, terms: Scaled, errors: Scaled, wanted: Flags, request: Request) -> None:
        """Write the wanted terms from whole numbers, with more bits until they have enough."""
        if not wanted.any():
            return
        stop = min(np.flatnonzero(wanted)[-1] + 3, len(terms))
        top = math.log(self.mean_square)
        counts = errors.mantissa > 0  # and not what is 0, or what far kinks have given
        if request.part is not None:
            counts[1 - request.part :: 2] = False
        is_seen = counts & (errors.log() < terms.log() - 1)
        # If floats see the last terms, a kink or a narrow feature keeps them from falling on.
        lowest = terms.log()[is_seen].min() if is_seen[-2:].any() else -math.inf
        least, is_lost = top, wanted
        while is_lost.any():
            logs = np.where(counts, terms.log() - top, -np.inf)[:stop]
            guess = max(top + 1.1 * extrapolated(logs, ~is_lost), lowest) - 10
            least = max(min(guess, least - _DEEPER * (top - least) - 30), request.floor.absolute)
            terms[wanted] = self._in_whole_numbers(request, stop, least)[wanted[:stop]]
            is_lost = wanted & (request.floor.sizes(terms.log()) < least)

    def fall(self, cosine: float, gap: float) -> float:
        """Return K(1) − K(cosine), for cosine ≥ 0."""
        return self._floats.series(cosine, gap, 2).rest * self.variance * gap

    @cached
    def _all_squares(self) -> Floats | None:
        """So many h_j² that Parseval's identity holds for the last derivative that jets need."""
        order, count = jets.MOST, 256
        if len(self.shape.kinks) or self.variance * count > MOST_SQUARES:
            return None
        total = self.mean_squares[:, order].sum() * self.variance**order
        while (count := 2 * count) <= MOST_SQUARES:
            squares, j = self.squares(count), np.arange(float(count))
            falling = np.maximum(j - np.arange(order)[:, None], 0).prod(axis=0)
            if total - squares @ falling <= 2e-14 * total:
                return squares
        return None

    def _jets_by(self, floats: ByParts, gaps: Floats, count: int) -> tuple[Floats, Floats]:
        series = [floats.series(1 - gap, gap, count) for gap in gaps.tolist()]
        falls = np.array([x.rest for x in series]) * gaps * self.variance
        return falls, np.stack([x.terms for x in series], axis=-1)

    def _jets(self, gaps: Floats, count: int) -> tuple[Floats, Floats]:
        """Return K(1) − K(1 − gap), and the series there over gap·variance, for each part of φ."""
        if (squares := self._all_squares) is None:
            return self._jets_by(self._floats, gaps, count)
        j, t = np.arange(float(len(squares))), -np.log1p(-np.minimum(gaps, 1 - 2.0**-53))
        falls = np.array([-np.expm1(-j * x) @ squares for x in t])
        parts = [jets.of_terms(j[k::2], squares[k::2] / self.variance, t, count) for k in range(2)]
        return falls, np.array(parts) / gaps

    @memoised
    def _floats_of_part(self, part: int) -> ByParts:
        return ByParts(self.shape.part(part), math.sqrt(self.variance))

    @memoised
    def _is_drowned(self, part: int) -> bool:
        """Say whether, past a line, one part of φ is lost in the rounding of the other."""
        if self.shape.is_piecewise_polynomial or self.shape.degrees[part] < math.inf:
            return False
        terms = self._floats.series(1 - _PROBING_GAP, _PROBING_GAP, jets.MOST).terms[:, 2:]
        return bool((terms[part] < _DROWNED * terms[1 - part]).any())

    def _jets_of_part(self, gaps: Floats, count: int, part: int) -> Floats:
        if not self._is_drowned(part):
            return np.asarray(self._jets(gaps, count)[1][part])
        return np.asarray(self._jets_by(self._floats_of_part(part), gaps, count)[1][part])

    @cached
    def _central_floats(self) -> ByParts:
        """For the terms that a polynomial gives, beside which its far kinks are nothing."""
        return ByParts(self.shape, math.sqrt(self.variance), _CENTRAL_REACH)

    def _magnified_jets(
        self, gaps: Floats, count: int, part: int | None, log_units: Floats
    ) -> tuple[Floats, Floats]:
        """Return `_jets`, but over e^log_units for the terms that only far kinks give.

        A part alone needs no earlier terms, as no later layer mixes them in.
        """
        near = int(max(*self.shape.central_degrees, 1)) + 1 if part is None else 0
        falls, terms = np.zeros(len(gaps)), np.zeros((2, max(count, near), len(gaps)))
        if near:
            falls, terms[:, :near] = self._jets_by(self._central_floats, gaps, near)
        for kinks in self.far_kinks:
            if kinks and part in (None, kinks.part) and count > near:
                start = int(max(kinks.degree, 1)) + 1
                far = kinks.jets(gaps, terms.shape[1], log_units)
                terms[kinks.part, start:] = far[start:] / (gaps * self.variance)
        return falls, terms[:, :count]

    def local(
        self,
        below: Floats,
        above: Floats,
        count: int,
        part: int | None = None,
        log_units: Floats | None = None,
    ) -> Local:
        """Return what `jets.through` asks of a layer, or of φ's even or odd `part` alone.

        A part's K(1) is left out, which leaves its jets as they are. `log_units` is for `faint`.
        """
        nearer = 2 * np.minimum(below, above) / (below + above)
        keys = nearer if log_units is None else nearer + 1j * log_units
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        gaps = nearer[firsts]
        falls, terms = np.zeros(len(gaps)), np.zeros((2, count + 1, len(gaps)))
        if log_units is not None:
            falls, terms = self._magnified_jets(gaps, count + 1, part, log_units[firsts])
        elif part is None:
            falls, terms = self._jets(gaps, count + 1)
        elif self.shape.degrees[part] > -math.inf:
            terms[part] = self._jets_of_part(gaps, count + 1, part)
        falls, (even, odd) = falls[places], terms[..., places]
        is_right, unit = below <= above, 2 * nearer * self.variance
        slope = (np.where(is_right, 1, -1) * even + odd)[1:] * np.arange(1.0, count + 1)[:, None]
        return Local(
            falls + unit * np.where(is_right, 0, odd[0]),
            falls + unit * (even[0] + np.where(is_right, odd[0], 0)),
            slope,
        )
