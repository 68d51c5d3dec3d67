"""The summaries and outcomes of `columns`, for the activations that have them in closed form."""

import math
from typing import Protocol

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.general import Sine, Step
from fastntk.kernels.networks.activations.piecewise import PiecewiseLinear
from fastntk.kernels.networks.layers.piecewise.arc_cosine import local
from fastntk.kernels.networks.pairs.general.columns import (
    ABOVE,
    BELOW,
    MEAN,
    MEAN_SLOPE,
    NORM,
    OUTCOME,
    ROOT,
    SLOPE,
    SLOPE_NORM,
    SUMMARY,
)


class ClosedForms(Protocol):
    def summaries(self, roots: Floats) -> Floats:
        """Return the summary of each σ."""

    def outcomes(self, x: Floats, y: Floats, angles: Floats, is_obtuse: bool) -> Floats:
        """Return the outcome of each pair of summaries, at angles from 0, or else from π."""


class _OfSine:
    """With the standard deviations a and b, and Σ = a·b·cos θ,

    E[φφ] = exp(−(a² + b²)/2)·sinh Σ        E[φ′φ′] = exp(−(a² + b²)/2)·cosh Σ.
    """

    def summaries(self, roots: Floats) -> Floats:
        mean_square = -np.expm1(-2 * roots * roots) / 2
        summaries = np.empty((len(roots), SUMMARY))
        summaries[:, ROOT] = roots
        summaries[:, NORM] = np.sqrt(mean_square)
        summaries[:, SLOPE_NORM] = np.sqrt(1 - mean_square)
        summaries[:, MEAN] = 0.0
        summaries[:, MEAN_SLOPE] = np.exp(-roots * roots / 2)
        return summaries

    def outcomes(self, x: Floats, y: Floats, angles: Floats, is_obtuse: bool) -> Floats:
        """The smaller gap has one positive term from a − b, and one from the angle."""
        a = x[:, ROOT]
        b = y[:, ROOT]
        norms = x[:, NORM] * y[:, NORM]
        difference = abs(a - b)
        total = a + b
        lesser = np.minimum(a, b)
        level = np.exp(-difference * difference / 2) / 2
        aligned = -level * np.expm1(-2 * a * b)  # E[φφ] at θ = 0

        # Where a is near b, norms − aligned comes from 4·(norms² − aligned²), which cancels less.
        of_squares = np.expm1(-difference * difference) * np.expm1(-total * total)
        of_squares -= np.exp(-2 * lesser * lesser) * np.expm1(-difference * total) ** 2
        of_roots = np.where(
            difference < lesser, of_squares / (4 * (norms + aligned)), norms - aligned
        )
        deficit = 2 * a * b * np.sin(angles / 2) ** 2  # a·b − |Σ|
        mirrored = np.exp(deficit - 2 * a * b)
        of_angle = -level * np.expm1(-deficit) * (1 + mirrored)
        gap = (np.maximum(of_roots, 0) + of_angle) / norms

        outcomes = np.empty((len(angles), OUTCOME))
        outcomes[:, BELOW] = 2 - gap if is_obtuse else gap
        outcomes[:, ABOVE] = gap if is_obtuse else 2 - gap
        slope = level * (np.exp(-deficit) + mirrored)
        outcomes[:, SLOPE] = slope / x[:, SLOPE_NORM] / y[:, SLOPE_NORM]
        return outcomes


class _OfPiecewiseLinear:
    """The outcomes do not depend on σ. `arc_cosine` has their formulas."""

    def __init__(self, left_slope: float) -> None:
        self._slope = left_slope
        self._mean_square = (1 + left_slope**2) / 2  # of φ′, and of φ at σ = 1

    def summaries(self, roots: Floats) -> Floats:
        norm = math.sqrt(self._mean_square)
        summaries = np.empty((len(roots), SUMMARY))
        summaries[:, ROOT] = roots
        summaries[:, NORM] = roots * norm
        summaries[:, SLOPE_NORM] = norm
        summaries[:, MEAN] = roots * (1 - self._slope) / math.sqrt(2 * math.pi)
        summaries[:, MEAN_SLOPE] = (1 + self._slope) / 2
        return summaries

    def outcomes(self, x: Floats, y: Floats, angles: Floats, is_obtuse: bool) -> Floats:
        gap = 2 * np.sin(angles / 2) ** 2
        below, above = (2 - gap, gap) if is_obtuse else (gap, 2 - gap)
        activated = local(self._slope, below, above, count=1)
        outcomes = np.empty((len(angles), OUTCOME))
        outcomes[:, BELOW] = np.maximum(activated.below, 0)
        outcomes[:, ABOVE] = activated.above
        outcomes[:, SLOPE] = activated.slope[0]
        return outcomes / self._mean_square


class _OfStep:
    """E[φφ] = (π − θ)/2π. The step has no NTK, so its slopes mean nothing."""

    def summaries(self, roots: Floats) -> Floats:
        summaries = np.empty((len(roots), SUMMARY))
        summaries[:, ROOT] = roots
        summaries[:, NORM] = math.sqrt(0.5)
        summaries[:, SLOPE_NORM] = 1.0
        summaries[:, MEAN] = 0.5
        summaries[:, MEAN_SLOPE] = 0.0
        return summaries

    def outcomes(self, x: Floats, y: Floats, angles: Floats, is_obtuse: bool) -> Floats:
        outcomes = np.empty((len(angles), OUTCOME))
        outcomes[:, BELOW] = 1 - angles / math.pi if is_obtuse else angles / math.pi
        outcomes[:, ABOVE] = 2 - outcomes[:, BELOW]
        outcomes[:, SLOPE] = 0.0
        return outcomes


def of(activation: Nonlinearity) -> ClosedForms | None:
    """Return the closed forms of an activation, if it has any."""
    if isinstance(activation, Step):
        return _OfStep()
    if isinstance(activation, PiecewiseLinear):
        return _OfPiecewiseLinear(activation.left_slope)
    if isinstance(activation, Sine):
        return _OfSine()
    return None
