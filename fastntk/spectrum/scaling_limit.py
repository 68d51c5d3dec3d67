"""Eigenvalues in the limit of large degrees, for comparisons.

As ℓ grows, the orders near n = ℓ²/(2q) carry λ_ℓ, where q = (d − 1)/2. In u = log(2qn/ℓ²) the
weight W of `weights` then has one shape for every ℓ, and up to a factor that no kernel affects,

    λ_ℓ = ∫ n·a_n·exp(−q·(u + e^−u − 1)) du.
"""

import math

import numpy as np

from fastntk._numerics.quadrature import log_integrals
from fastntk._runtime.types import Floats, Integers
from fastntk.coefficients import Expansion
from fastntk.spectrum.eigenvalues import log_span

_ORIGIN = 10.0  # the integral runs over u + _ORIGIN, as `log_integrals` needs positive edges


def log_distant(expansion: Expansion, dim: int, log_degrees: Floats, parity: int) -> Floats:
    """Return the logarithm of the module's integral, at degrees that may be far beyond float64."""
    q = (dim - 1) / 2
    log_peaks = 2 * log_degrees - math.log(2 * q)  # log n at u = 0

    def log_integrand(i: Integers, shifted_u: Floats) -> Floats:
        u = shifted_u - _ORIGIN
        log_n = log_peaks[i, None] + u
        log_mass = expansion.fitted_log_mass(log_n.ravel(), parity).reshape(u.shape)
        return log_mass - q * (u + np.expm1(-u))

    # The peak at u = 0 is 1/√q wide. To its left the weight falls like exp(−q·e^−u).
    lowest = -6 / max(1, q**0.5 / 4)
    edges = _ORIGIN + np.array([lowest, 0, 12 / q**0.5, log_span(expansion.laws[parity])])
    return log_integrals(log_integrand, np.tile(edges, (len(log_peaks), 1)))
