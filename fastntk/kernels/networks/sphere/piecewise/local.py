"""What a piecewise linear activation makes of correlations, for `jets`.

With the slope s and kink = (1 − s)²/2, E[φφ] = q·((1 + s²)·c/2 + kink·(κ₁(c) − c)), and
E[φ′φ′] = s + kink·κ₀(c). The left half follows by reflection.
"""

import numpy as np

from fastntk._numerics.elementary import sin_minus_x_cos
from fastntk._runtime.types import Floats
from fastntk.kernels.networks.sphere.jets import Local


def local(s: float, below: Floats, above: Floats, count: int) -> Local:
    """For r = (1 − |c|)/(1 + |c|), κ₀′ has the series of ((1 − x)(1 + r·x))^(−1/2), which is

    (n + 1) y_{n+1} = (1 − r)(n + ½) y_n + r·n·y_{n−1}.
    """
    near, far, is_acute = np.minimum(below, above), np.maximum(below, above), below <= above
    kink, r, variance = (1 - s) ** 2 / 2, near / far, (near + far) / 2
    angle = 2 * np.arctan(np.sqrt(r))
    excess = kink / np.pi * variance * sin_minus_x_cos(angle)
    slope, square = np.empty((count, len(r))), (1 + s * s) / 2
    slope[0] = s + kink * np.where(is_acute, 1 - angle / np.pi, angle / np.pi)
    earlier, y = 0 * r, np.where(is_acute, kink, -kink) / np.pi * np.sqrt(r)
    for n in range(1, count):
        slope[n], earlier, y = y / n, y, ((1 - r) * (n - 0.5) * y + r * (n - 1) * earlier) / n
    reflected = (1 + s) ** 2 / 2 * variance - s * near
    return Local(
        np.where(is_acute, square * near, reflected) - excess,
        square * above + excess + np.where(is_acute, 0, kink * (far - near) / 2),
        slope,
    )
