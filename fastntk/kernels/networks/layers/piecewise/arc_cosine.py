"""The Taylor series of a piecewise linear activation's moments, about any correlation c = cos θ.

They are made of the arc-cosine kernels of Cho and Saul (2009),

    κ₀(c) = 1 − θ/π        κ₁(c) = (sin θ + (π − θ) cos θ)/π.

For the left slope s, the variance q and kink = (1 − s)²/2,

    E[φφ] = q·((1 + s²)·c/2 + kink·(κ₁(c) − c))        E[φ′φ′] = s + kink·κ₀(c).

Only acute angles are computed, and the left half follows by reflection.
"""

from typing import Any

import numpy as np

from fastntk._numerics.elementary import sin_minus_x_cos
from fastntk._runtime.types import Floats
from fastntk.kernels.networks.layers.deficits import Local


def next_slope_term(p: Any, n: int, earlier: Any, latest: Any) -> Any:
    """Return y_n from y_{n−2} and y_{n−1}, where Σ y_n xⁿ is κ₀′ at c + (1 − c)·x, for c ≥ 0.

    With p = 2c/(1 + c), that is a multiple of ((1 − x)(1 + (1 − p)·x))^(−1/2), so

        n·y_n = p·(n − ½)·y_{n−1} + (1 − p)·(n − 1)·y_{n−2}.

    It is written as a weighted mean and a small correction. The two weights then add up to 1
    exactly, and no rounding of them builds up over millions of terms. This serves for numbers and
    arrays, compiled or not.
    """
    mean = earlier + p * (latest - earlier)
    return mean - (mean - p / 2 * latest) * (1 / n)


def local(s: float, below: Floats, above: Floats, count: int) -> Local:
    """Return the moments for the left slope s, at q ∓ Σ, with `count` terms of E[φ′φ′]."""
    is_acute = below <= above
    near = np.minimum(below, above)
    far = np.maximum(below, above)
    variance = (near + far) / 2
    ratio = near / far  # (1 − |c|)/(1 + |c|), which is tan²(θ/2) for the acute angle θ
    angle = 2 * np.arctan(np.sqrt(ratio))
    kink = (1 - s) ** 2 / 2

    slope = np.empty((count, len(ratio)))
    slope[0] = s + kink * np.where(is_acute, 1 - angle / np.pi, angle / np.pi)
    p = 1 - ratio
    earlier = np.zeros(len(ratio))
    latest = np.where(is_acute, kink, -kink) / np.pi * np.sqrt(ratio)
    for n in range(1, count):
        slope[n] = latest / n
        earlier, latest = latest, next_slope_term(p, n, earlier, latest)

    excess = kink / np.pi * variance * sin_minus_x_cos(angle)  # q·kink·(κ₁(|c|) − |c|)
    gain = (1 + s * s) / 2  # E[φ²]/q
    reflected = (1 + s) ** 2 / 2 * variance - s * near
    return Local(
        below=np.where(is_acute, gain * near, reflected) - excess,
        above=gain * above + excess + np.where(is_acute, 0, kink * (far - near) / 2),
        slope=slope,
    )
