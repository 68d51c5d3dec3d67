"""What `pairs` gives by quadrature, for the activations that have it in closed form."""

import math

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.general import Sine, Step
from fastntk.kernels.networks.activations.piecewise import PiecewiseLinear
from fastntk.kernels.networks.layers.piecewise.arc_cosine import local
from fastntk.kernels.networks.pairs.general.pairs import NORM, ROOT, SLOPE_NORM


class OfSine:
    """E[φφ] = e^(−(p+q)/2) sinh Σ, and E[φ′φ′] is the same with cosh."""

    def with_norms(self, roots: Floats) -> Floats:
        square = -np.expm1(-2 * roots * roots) / 2
        means = np.zeros(len(roots)), np.exp(-roots * roots / 2)
        return np.column_stack([roots, np.sqrt(square), np.sqrt(1 - square), *means])

    def moments(self, x: Floats, y: Floats, angles: Floats, is_far: bool) -> Floats:
        """Return the three results of each pair, at angles from 0, or from π."""
        a, b, sizes = x[:, ROOT], y[:, ROOT], x[:, NORM] * y[:, NORM]
        apart, total, less = abs(a - b), a + b, np.minimum(a, b)
        level, fall = np.exp(-apart * apart / 2) / 2, 2 * a * b * np.sin(angles / 2) ** 2
        aligned = -level * np.expm1(-2 * a * b)  # E[φφ] at θ = 0
        determinant = np.expm1(-apart * apart) * np.expm1(-total * total)
        determinant -= np.exp(-2 * less * less) * np.expm1(-apart * total) ** 2
        lack = np.where(apart < less, determinant / (4 * (sizes + aligned)), sizes - aligned)
        near = (
            np.maximum(lack, 0) - level * np.expm1(-fall) * (1 + np.exp(fall - 2 * a * b))
        ) / sizes
        slope = (
            level * (np.exp(-fall) + np.exp(fall - 2 * a * b)) / x[:, SLOPE_NORM] / y[:, SLOPE_NORM]
        )
        return np.column_stack([2 - near, near, slope] if is_far else [near, 2 - near, slope])


class OfPiecewiseLinear:
    def __init__(self, left_slope: float) -> None:
        self._slope, self._square = left_slope, (1 + left_slope**2) / 2

    def with_norms(self, roots: Floats) -> Floats:
        norm, ones, s = math.sqrt(self._square), np.ones(len(roots)), self._slope
        means = roots * (1 - s) / math.sqrt(2 * math.pi), ones * (1 + s) / 2
        return np.column_stack([roots, roots * norm, ones * norm, *means])

    def moments(self, x: Floats, y: Floats, angles: Floats, is_far: bool) -> Floats:
        near = 2 * np.sin(angles / 2) ** 2
        gaps = (2 - near, near) if is_far else (near, 2 - near)
        below, above, (slope,) = local(self._slope, *gaps, count=1)
        return np.column_stack([x / self._square for x in (np.maximum(below, 0), above, slope)])


class OfStep:
    """E[φφ] = (π − θ)/2π. It has no NTK, so its slopes mean nothing."""

    def with_norms(self, roots: Floats) -> Floats:
        ones = np.ones(len(roots))
        return np.column_stack([roots, ones * math.sqrt(0.5), ones, ones / 2, 0 * ones])

    def moments(self, x: Floats, y: Floats, angles: Floats, is_far: bool) -> Floats:
        below = 1 - angles / math.pi if is_far else angles / math.pi
        return np.column_stack([below, 2 - below, 0 * below])


def of(activation: Nonlinearity) -> OfSine | OfPiecewiseLinear | OfStep | None:
    if isinstance(activation, Step):
        return OfStep()
    if isinstance(activation, PiecewiseLinear):
        return OfPiecewiseLinear(activation.left_slope)
    return OfSine() if isinstance(activation, Sine) else None
