"""What `pairs` gives by quadrature, in closed form for φ = sin.

E[φφ] = e^(−(p+q)/2) sinh Σ        E[φ′φ′] = e^(−(p+q)/2) cosh Σ
"""

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.kernels.networks.general.pairs import NORM, ROOT, SLOPE_NORM


def with_norms(roots: Floats) -> Floats:
    square = -np.expm1(-2 * roots * roots) / 2
    means = np.zeros(len(roots)), np.exp(-roots * roots / 2)
    return np.column_stack([roots, np.sqrt(square), np.sqrt(1 - square), *means])


def moments(x: Floats, y: Floats, angles: Floats, is_far: bool) -> Floats:
    """Return the three results of each pair, at angles from 0, or from π."""
    a, b, sizes = x[:, ROOT], y[:, ROOT], x[:, NORM] * y[:, NORM]
    apart, total, less = abs(a - b), a + b, np.minimum(a, b)
    level, fall = np.exp(-apart * apart / 2) / 2, 2 * a * b * np.sin(angles / 2) ** 2
    aligned = -level * np.expm1(-2 * a * b)  # E[φφ] at θ = 0
    determinant = np.expm1(-apart * apart) * np.expm1(-total * total)
    determinant -= np.exp(-2 * less * less) * np.expm1(-apart * total) ** 2
    lack = np.where(apart < less, determinant / (4 * (sizes + aligned)), sizes - aligned)
    near = (np.maximum(lack, 0) - level * np.expm1(-fall) * (1 + np.exp(fall - 2 * a * b))) / sizes
    slope = level * (np.exp(-fall) + np.exp(fall - 2 * a * b)) / x[:, SLOPE_NORM] / y[:, SLOPE_NORM]
    return np.column_stack([2 - near, near, slope] if is_far else [near, 2 - near, slope])
