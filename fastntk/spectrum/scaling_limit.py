"""Eigenvalues in the limit of large degrees, for comparisons."""

import math

import numpy as np

from fastntk._numerics.quadrature import log_integrals
from fastntk._runtime.types import Floats, Integers
from fastntk.coefficients import Expansion
from fastntk.spectrum.eigenvalues import LAST_LOG_ORDER


def log_distant(expansion: Expansion, dim: int, log_degrees: Floats, parity: int) -> Floats:
    """Return log λ_ℓ, less a term that no kernel affects, where the orders far past ℓ carry it.

    There W·n ∝ exp(−q (u + e^−u − 1)), with q = (d − 1)/2 and u = log(2qn/ℓ²).
    """
    q, origin = (dim - 1) / 2, 10.0  # the integral runs over u + origin, which is positive
    centres = 2 * log_degrees - math.log(2 * q)

    def log_integrand(i: Integers, v: Floats) -> Floats:
        u = v - origin
        mass = expansion.fitted_log_mass((centres[i, None] + u).ravel(), parity).reshape(u.shape)
        return mass - q * (u + np.expm1(-u))

    reach = min(expansion.laws[parity].settled, LAST_LOG_ORDER) + 100
    edges = origin + np.array([-6 / max(1, q**0.5 / 4), 0, 12 / q**0.5, reach])
    return log_integrals(log_integrand, np.tile(edges, (len(centres), 1)))
