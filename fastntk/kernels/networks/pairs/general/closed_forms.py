"""The summaries and outcomes of `columns`, for the activations that have them in closed form."""

import math
from typing import Protocol

import numpy as np

from fastntk._numerics.elementary import exp, expm1
from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import Vector, choose, horner, load, store
from fastntk._runtime.types import Floats
from fastntk.gram.tile import LANES
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.general import Sine, Step
from fastntk.kernels.networks.activations.piecewise import PiecewiseLinear
from fastntk.kernels.networks.layers.piecewise.block import ANGLE, EXCESS, bent
from fastntk.kernels.networks.pairs.general.columns import (
    ABOVE,
    BELOW,
    MEAN,
    MEAN_SLOPE,
    NORM,
    POWER,
    ROOT,
    SLOPE,
    SLOPE_NORM,
    SUMMARY,
)


class ClosedForms(Protocol):
    def summaries(self, roots: Floats) -> Floats:
        """Return the summary of each σ. Only `mehler` needs a DEVIATION, so here it is 0."""

    def write(self, x: Floats, y: Floats, chords: Floats, outcomes: Floats) -> None:
        """Write the outcomes of a tile, whose rows and columns have the summaries x and y."""


@inline
def _sine_gap_and_slope(a: float, b: float, norms: float, gap: float) -> tuple[float, float]:
    """Return the smaller gap after sin, and E[φ′φ′]. With σ = a and b, and Σ = a·b·cos θ,

        E[φφ] = exp(−(a² + b²)/2)·sinh Σ        E[φ′φ′] = exp(−(a² + b²)/2)·cosh Σ.

    The gap has one positive term from a − b, and one from the angle.
    """
    difference = abs(a - b)
    total = a + b
    lesser = min(a, b)
    level = exp(-difference * difference / 2) / 2
    aligned = -level * expm1(-2 * a * b)  # E[φφ] at θ = 0

    # Where a is near b, norms − aligned comes from 4·(norms² − aligned²), which cancels less.
    of_squares = expm1(-difference * difference) * expm1(-total * total)
    of_squares -= exp(-2 * lesser * lesser) * expm1(-difference * total) ** 2
    of_roots = of_squares / (4 * (norms + aligned)) if difference < lesser else norms - aligned
    deficit = a * b * gap  # a·b − |Σ|
    mirrored = exp(deficit - 2 * a * b)
    of_angle = -level * expm1(-deficit) * (1 + mirrored)
    return (max(of_roots, 0.0) + of_angle) / norms, level * (exp(-deficit) + mirrored)


@jit
def _write_sine(x: Floats, by_column: Floats, chords: Floats, outcomes: Floats) -> None:
    """Write a tile's outcomes. The summaries of its columns come transposed."""
    width = chords.shape[2]
    gaps = np.empty(width)
    slopes = np.empty(width)
    for i in range(len(x)):
        a = x[i, ROOT]
        norm = x[i, NORM]
        for j in range(width):
            chord = min(chords[BELOW, i, j], chords[ABOVE, i, j])
            norms = norm * by_column[NORM, j]
            gaps[j], slopes[j] = _sine_gap_and_slope(a, by_column[ROOT, j], norms, chord * chord)
        for j in range(width):
            is_obtuse = chords[BELOW, i, j] > chords[ABOVE, i, j]
            outcomes[BELOW, i, j] = 2 - gaps[j] if is_obtuse else gaps[j]
            outcomes[ABOVE, i, j] = gaps[j] if is_obtuse else 2 - gaps[j]
            outcomes[SLOPE, i, j] = slopes[j] / (x[i, SLOPE_NORM] * by_column[SLOPE_NORM, j])


class _OfSine:
    def summaries(self, roots: Floats) -> Floats:
        variances = roots * roots
        mean_square = -np.expm1(-2 * variances) / 2
        summaries = np.zeros((len(roots), SUMMARY))  # SLOPE_POWER counts only where it is 0
        summaries[:, ROOT] = roots
        summaries[:, NORM] = np.sqrt(mean_square)
        summaries[:, SLOPE_NORM] = np.sqrt(1 - mean_square)
        summaries[:, MEAN_SLOPE] = np.exp(-variances / 2)
        summaries[:, POWER] = variances * np.exp(-2 * variances) / mean_square
        return summaries

    def write(self, x: Floats, y: Floats, chords: Floats, outcomes: Floats) -> None:
        _write_sine(x, y.T.copy(), chords, outcomes)


@inline
def _shorter_chords(chords: Floats, size: int, at: int) -> tuple[Vector, Vector]:
    """Return those of LANES pairs in a tile of some size, and a mask of the obtuse angles."""
    below = load(chords, BELOW * size + at, LANES)
    above = load(chords, ABOVE * size + at, LANES)
    return choose(below - above, above, below), below - above


@inline
def piecewise_linear(s: float, chord: Vector, obtuse: Vector) -> tuple[Vector, Vector, Vector]:
    """Return the outcome for the left slope s, given the shorter chord."""
    v = chord * chord
    return bent(s, v, chord * horner(ANGLE, v), v * chord * horner(EXCESS, v), obtuse)


@jit
def _write_piecewise_linear(s: float, chords: Floats, outcomes: Floats) -> None:
    size = chords[BELOW].size
    for at in range(0, size, LANES):
        chord, obtuse = _shorter_chords(chords, size, at)
        below, above, slope = piecewise_linear(s, chord, obtuse)
        store(outcomes, BELOW * size + at, below)
        store(outcomes, ABOVE * size + at, above)
        store(outcomes, SLOPE * size + at, slope)


class _OfPiecewiseLinear:
    """The outcomes do not depend on σ."""

    def __init__(self, left_slope: float) -> None:
        self._slope = float(left_slope)

    def summaries(self, roots: Floats) -> Floats:
        norm = math.sqrt((1 + self._slope**2) / 2)  # of φ′, and of φ at σ = 1
        summaries = np.zeros((len(roots), SUMMARY))
        summaries[:, ROOT] = roots
        summaries[:, NORM] = roots * norm
        summaries[:, SLOPE_NORM] = norm
        summaries[:, MEAN] = roots * ((1 - self._slope) / math.sqrt(2 * math.pi))
        summaries[:, MEAN_SLOPE] = (1 + self._slope) / 2
        summaries[:, POWER] = 1.0
        return summaries

    def write(self, x: Floats, y: Floats, chords: Floats, outcomes: Floats) -> None:
        _write_piecewise_linear(self._slope, chords, outcomes)


@jit
def _write_step(chords: Floats, outcomes: Floats) -> None:
    """Write a tile's outcomes, from c = 1 − θ/π."""
    size = chords[BELOW].size
    for at in range(0, size, LANES):
        chord, obtuse = _shorter_chords(chords, size, at)
        angle = chord * horner(ANGLE, chord * chord)
        store(outcomes, BELOW * size + at, choose(obtuse, 1.0 - angle, angle))
        store(outcomes, ABOVE * size + at, choose(obtuse, 1.0 + angle, 2.0 - angle))


class _OfStep:
    """The step has no NTK, so its slopes mean nothing."""

    def summaries(self, roots: Floats) -> Floats:
        summaries = np.zeros((len(roots), SUMMARY))
        summaries[:, ROOT] = roots
        summaries[:, NORM] = math.sqrt(0.5)
        summaries[:, SLOPE_NORM] = 1.0
        summaries[:, MEAN] = 0.5
        return summaries

    def write(self, x: Floats, y: Floats, chords: Floats, outcomes: Floats) -> None:
        _write_step(chords, outcomes)


def of(activation: Nonlinearity) -> ClosedForms | None:
    """Return the closed forms of an activation, if it has any."""
    if isinstance(activation, Step):
        return _OfStep()
    if isinstance(activation, PiecewiseLinear):
        return _OfPiecewiseLinear(activation.left_slope)
    if isinstance(activation, Sine):
        return _OfSine()
    return None
