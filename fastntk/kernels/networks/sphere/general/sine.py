"""The dual of sin, for which everything has a closed form.

The mean of a Gaussian's cosine is E cos f = e^(−Var f/2), so at the variance q

    K(c) = E[sin f·sin g] = e^−q sinh(q·c).

About c₀ = 1 − gap, the term in x^m of K(c₀ + gap·x) is then

    e^−r·r^m/m! × e^(−q·c₀)·(sinh or cosh)(q·c₀)        r = q·gap,

with sinh for an even m. The first factor is Poisson's probability of m at the rate r.
"""

import math
from typing import Any

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Big, Floats
from fastntk.kernels.networks.activations.examination import precise
from fastntk.kernels.networks.activations.examination.cells import ORDERS
from fastntk.kernels.networks.sphere.general.digits import NO_FLOOR, Floor
from fastntk.kernels.networks.sphere.general.dual import MOST_SQUARES, Dual
from fastntk.kernels.networks.sphere.general.dual_jets import DualJets


class SineDual(Dual):
    @cached
    def mean_square(self) -> Big:
        """K(1) = E[sin²], beyond float64."""
        return self.activation.mean_square(multiprecision.precise(), self.exact_variance)

    @property
    def mean_squares(self) -> Floats:
        """E[(φ⁽ʳ⁾)²] for the even part, which is 0, and for the odd one: sin and cos in turn."""
        square = float(self.mean_square)
        odd = np.resize([square, 1 - square], ORDERS)
        return np.array([np.zeros(ORDERS), odd])

    def deficit(self, cosine: Any, gap: Any) -> Any:
        """Return K(1) − K(cosine) as a product, for numbers or arrays."""
        q = self.variance
        return -np.expm1(-q * gap) * (1 + np.exp(-q * (1 + cosine))) / 2

    def _hyperbolic(self, cosine: Any, count: int) -> Floats:
        """Return `count` rows of sinh and cosh of q·cosine in turn, over e^(q·cosine)."""
        sinh = -np.expm1(-2 * self.variance * np.asarray(cosine)) / 2
        cosh = 1 - sinh
        return np.array([sinh, cosh])[np.arange(count) % 2]

    def about(self, cosine: float, gap: float, count: int, floor: Floor = NO_FLOOR) -> Scaled:
        """Return `count` terms of K(cosine + gap·x). All have their digits, whatever the floor."""
        big = multiprecision.precise()
        exact_gap = gap if gap < cosine else 1 - big.mpf(cosine)  # the smaller gives the other
        rate = self.exact_variance * exact_gap
        mantissas = np.empty(count)
        exponents = np.empty(count)
        probability = big.exp(-rate)
        for m in range(count):
            mantissas[m], exponents[m] = big.frexp(probability)
            probability *= rate / (m + 1)
        return Scaled.of(mantissas, exponents) * Scaled.of(self._hyperbolic(cosine, count))

    def squares(self, count: int) -> Floats:
        """Return the h_j², which are e^−q·q^j/j! for odd j."""
        return self.about(0.0, 1.0, count).value()

    def precise_squares(
        self, count: int, nats: float, part: int | None = None, patience: float = precise.PATIENCE
    ) -> precise.Squares | None:
        """Return the h_j² down to e^−nats, or `count` of them, but at least to j = 2q.

        From there on they at least halve with each j, so the last one bounds the remainder.
        """
        last_order = math.ceil(max(2 * self.variance, min(count, 2 * nats))) | 1  # which is odd
        if last_order > MOST_SQUARES:
            return None
        terms = self.about(0.0, 1.0, last_order + 1)
        remainder = multiprecision.precise().ldexp(terms.mantissa[-1], int(terms.exponent[-1]))
        return precise.Squares(terms, remainder)

    def _is_drowned(self, part: int) -> bool:
        """Say no, as the closed forms keep the digits of both parts."""
        return False

    def _jets(self, gaps: Floats, count: int) -> DualJets:
        """Return `count` terms at each gap, over the rate q·gap."""
        rates = self.variance * gaps
        ratios = rates / np.arange(1.0, count)[:, None]  # of each probability to the one before
        probabilities = np.vstack([np.exp(-rates) / rates, ratios]).cumprod(axis=0)
        odd = probabilities * self._hyperbolic(1 - gaps, count)
        return DualJets(self.deficit(1 - gaps, gaps), np.array([np.zeros_like(odd), odd]))
