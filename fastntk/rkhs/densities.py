"""The ratio that compares two exponential power kernels with γ < 2 on all of R^d.

Each is a mixture of Gaussian kernels, exp(−r^2a/σ) = ∫ exp(−t·r²) f(t) dt with a = γ/2, where f is
a one-sided stable density. C·b − a is positive definite in every dimension if and only if its own
density is nowhere negative (Schoenberg, Ann. of Math. 39, 1938).

The smoother kernel's density is the smaller at both ends of the line. With τ = σ^(1/a)·t, each
falls like τ^(−1−a) on the right. Toward t = 0 it is about exp(−M), where

    M = (1 − a)(a/τ)^p        p = a/(1 − a).
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk import stable
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Floats
from fastntk.rkhs.search import UNBOUNDED, Bound, Ratio
from fastntk.rkhs.sequences import log_ratio

_OVERFLOW = 700.0  # log M; from here on the logarithm of a density leaves float64
_BULK = np.arange(-50, 8, 0.5)  # the values of log M over which a density changes shape
_TAIL_END = 50  # log τ^a, past which it is its power law to every digit
_TAIL_POINTS = 80
_DENSITIES_ERROR = 2e-12  # of a ratio of two


class Mixture(NamedTuple):
    """An exponential power kernel."""

    stability: float  # a
    sigma: float


class DensityRatio(Ratio):
    """The ratio of two kernels' densities, in x = log t."""

    whole = False

    def __init__(self, first: Mixture, second: Mixture) -> None:
        self._stabilities = [first.stability, second.stability]
        self._scales = [stable.scale(*first), stable.scale(*second)]  # τ/t
        self.head = np.empty(0)
        self.limits = np.array([math.copysign(math.inf, second.stability - first.stability)])
        self.width = 2 / min(self._stabilities)  # of the wider density

        # These arrays have an element for each kernel.
        a = np.array(self._stabilities)
        p = a / (1 - a)
        log_scale = np.array([scale.log() for scale in self._scales])
        intercept = np.log1p(-a) + p * (np.log(a) - log_scale)  # log M = intercept − p·x
        bulk = (intercept[:, None] - _BULK) / p[:, None]
        tails = np.geomspace(1 - a, _TAIL_END, _TAIL_POINTS).T / a[:, None] - log_scale[:, None]
        self.grid = np.append(bulk, tails)

        # The peak cannot lie much left of the x at which the two M have equal slopes p·M.
        balance = (np.diff(intercept + np.log(p)) / np.diff(p)).item()
        self._log_m_at_balance = float((intercept - p * balance).max())
        if 0 < self._log_m_at_balance < _OVERFLOW:
            self.grid = np.append(self.grid, balance + np.linspace(-3, 3, 7) / p.max())

    def error(self, place: float) -> float:
        return _DENSITIES_ERROR

    def curve(self, x: Floats, parity: int) -> Floats:
        t = Scaled.exp(x)
        first, second = (
            stable.mass_density(a, t * scale)
            for a, scale in zip(self._stabilities, self._scales, strict=True)
        )
        return log_ratio(first, second)

    def supremum(self, sign: int) -> Bound:
        if sign * self.limits[0] > 0:
            return UNBOUNDED
        if self._log_m_at_balance >= _OVERFLOW:  # finite, but even its logarithm overflows
            return Bound(math.inf, -math.inf)
        return super().supremum(sign)
