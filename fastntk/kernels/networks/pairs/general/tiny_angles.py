"""What an angle too small for quadrature does to a pair's gaps.

A jump of φ turns an angle θ into one of about √θ, so a few layers bring any angle into view. By
Price's theorem, turning two inputs by θ from equal or opposite ones changes E[φφ] by

    σ₁σ₂·E[φ′φ′]·θ²/2 + Σ_a J(a)·J(±a)·γ(a/σ)·θ/√(2π),

where J is the jump, and the sum has the places at which both inputs cross one together.
"""

import math

import numpy as np

from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.networks.activations.examination.shape import Shape
from fastntk.kernels.networks.pairs.general.pairs import ABOVE, BELOW, NORM, ROOT, SLOPE, SLOPE_NORM

LARGEST = 1e-15  # angle; the next term is about as much smaller
_ROUNDING = 1e-29  # a smaller gap from quadrature is only noise


def turned(
    shape: Shape, x: Floats, y: Floats, results: Floats, angles: Floats, ways: Integers
) -> Floats:
    """Return the results of `pairs` at angles from 0 (way 1) or π (−1), given those at none."""
    slopes = results[:, SLOPE] * x[:, SLOPE_NORM] * y[:, SLOPE_NORM]
    change = x[:, ROOT] * y[:, ROOT] * slopes * angles * angles / 2
    jumps = dict(zip(shape.kinks.tolist(), shape.jumps[:, 0].tolist(), strict=True))
    for place, jump in jumps.items():
        products = jump * np.where(ways > 0, jump, jumps.get(-place, 0.0))
        z = place / x[:, ROOT]
        together = z == place / y[:, ROOT]
        change += together * products * np.exp(-z * z / 2) * angles / (2 * math.pi)
    change = ways * change / x[:, NORM] / y[:, NORM]  # in this order, as both may be next to 0
    results = results.copy()
    for side, sign in ((BELOW, 1), (ABOVE, -1)):
        gaps = np.where(results[:, side] > _ROUNDING, results[:, side], 0.0)
        results[:, side] = np.maximum(gaps + sign * change, 0.0)
    return results
