"""The dual of sin, for which everything has a closed form."""

import math
from typing import Any

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.kernels.networks.activations.examination import precise
from fastntk.kernels.networks.activations.examination.cells import ORDERS
from fastntk.kernels.networks.sphere.general.digits import NO_FLOOR, Floor
from fastntk.kernels.networks.sphere.general.dual import MOST_SQUARES, Dual
from fastntk.kernels.networks.sphere.general.dual_jets import DualJets


class SineDual(Dual):
    """K(c) = e^−q sinh(q·c)."""

    mean_square = cached(
        lambda x: x.activation.mean_square(multiprecision.precise(), x.exact_variance)
    )

    @property
    def mean_squares(self) -> Floats:
        square = float(self.mean_square)
        return np.outer([0, 1], np.resize([square, 1 - square], ORDERS))

    def _hyperbolic(self, cosine: Any, count: int) -> Floats:
        """Return sinh and cosh of q·cosine in turn, over e^(q·cosine)."""
        sinh = -np.expm1(-2 * self.variance * np.asarray(cosine)) / 2
        return np.array([sinh, 1 - sinh])[np.arange(count) % 2]

    def about(self, cosine: float, gap: float, count: int, floor: Floor = NO_FLOOR) -> Scaled:
        big = multiprecision.precise()
        rate = self.exact_variance * (gap if gap < cosine else 1 - big.mpf(cosine))
        term, poisson = big.exp(-rate), []
        for m in range(count):
            poisson.append(big.frexp(term))
            term *= rate / (m + 1)
        return Scaled.of(*np.array(poisson, float).T) * Scaled.of(self._hyperbolic(cosine, count))

    def squares(self, count: int) -> Floats:
        return self.about(0.0, 1.0, count).value()

    def precise_squares(
        self, count: int, log: float, part: int | None = None, patience: float = precise.PATIENCE
    ) -> precise.Squares | None:
        """They are Poisson's probabilities, which past 2q at least halve with each step."""
        length = math.ceil(max(2 * self.variance, min(count, 2 * log))) | 1
        if length > MOST_SQUARES:
            return None
        terms = self.about(0.0, 1.0, length + 1)
        last = multiprecision.precise().ldexp(terms.mantissa[-1], int(terms.exponent[-1]))
        return precise.Squares(terms, last)

    def _is_drowned(self, part: int) -> bool:
        return False

    def fall(self, cosine: Any, gap: Any) -> Any:
        q = self.variance
        return -np.expm1(-q * gap) * (1 + np.exp(-q * (1 + cosine))) / 2

    def _jets(self, gaps: Floats, count: int) -> DualJets:
        rate = self.variance * gaps
        ratios = np.vstack([np.exp(-rate) / rate, rate / np.arange(1.0, count)[:, None]])
        odd = ratios.cumprod(axis=0) * self._hyperbolic(1 - gaps, count)
        return DualJets(self.fall(1 - gaps, gaps), np.array([0 * odd, odd]))
