"""What an angle too small for quadrature does to a pair's gaps.

A jump of φ turns an angle θ into one of about √θ, so a few layers bring any angle into view. By
Price's theorem (Price, 1958), turning two inputs by θ from equal or opposite ones moves E[φφ] by

    σ₁σ₂·E[φ′φ′]·θ²/2 + Σ_a J(a)·J(±a)·exp(−a²/2σ²)·θ/2π,

down from equal inputs and up from opposite ones. Here J(a) is the jump at a, and the sum has the a
at which both inputs cross a jump together.
"""

import math

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.kernels.networks.activations.examination.shape import Shape
from fastntk.kernels.networks.pairs.general.columns import (
    ABOVE,
    BELOW,
    NORM,
    ROOT,
    SLOPE,
    SLOPE_NORM,
)

LARGEST = 1e-15  # of the angles; the formula's next term is about as much smaller
_NOISE = 1e-29  # a smaller gap from quadrature is only its rounding


def _without_noise(gaps: Floats) -> Floats:
    return np.where(gaps > _NOISE, gaps, 0.0)


def turned(
    shape: Shape, x: Floats, y: Floats, unturned: Floats, angles: Floats, is_obtuse: bool
) -> Floats:
    """Return the outcomes of pairs of summaries at angles from 0 or π, given those at no angle."""
    slopes = unturned[:, SLOPE] * x[:, SLOPE_NORM] * y[:, SLOPE_NORM]
    change = x[:, ROOT] * y[:, ROOT] * slopes * angles * angles / 2
    jump_at = dict(zip(shape.kinks.tolist(), shape.jumps[:, 0].tolist(), strict=True))
    for a, jump in jump_at.items():
        jumps = jump * (jump_at.get(-a, 0.0) if is_obtuse else jump)
        z = a / x[:, ROOT]
        are_together = z == a / y[:, ROOT]
        change += np.where(are_together, jumps, 0.0) * np.exp(-z * z / 2) * angles / (2 * math.pi)

    # One norm at a time, as their product may underflow.
    fall = (-change if is_obtuse else change) / x[:, NORM] / y[:, NORM]
    outcomes = unturned.copy()
    outcomes[:, BELOW] = np.maximum(_without_noise(unturned[:, BELOW]) + fall, 0.0)
    outcomes[:, ABOVE] = np.maximum(_without_noise(unturned[:, ABOVE]) - fall, 0.0)
    return outcomes
