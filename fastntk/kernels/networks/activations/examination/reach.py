"""How many standard deviations a Gaussian mean of an activation must cover.

Where φ is at most v past z, what lies beyond √(z² + 2·d) is e^−d of v² times the density at z. So
each sample of φ asks for a reach, by how far it lies above the level that is negligible.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.kernels.networks.activations.examination import cells
from fastntk.kernels.networks.activations.examination.cells import Cell, Cells
from fastntk.kernels.networks.activations.examination.faults import RangeError
from fastntk.kernels.networks.activations.examination.function import Function

LAST = 38.5  # standard deviations, past which the normal density is no float
FARTHEST = 4096.0  # |x|; further out, some harmless formulas would take mpmath very long
_FAR = (48, 64, 128, 256, 512)  # standard deviations at which growth is watched too
_BETWEEN = 0.5  # is added for what φ may grow from one sample to the next
_ROOTS = 32  # standard deviations that stand for a range of them
_LOG_LARGEST = 1300.0  # of a mean square whose root is a float
_LOG_LEAST = math.log(2.0**-1022)  # of one that has all its digits
_HUGE = 1 << 60  # stands for any larger exponent


class Samples(NamedTuple):
    distances: Floats  # |x|
    logs: Floats  # of φ²
    widths: Floats  # in x, for which they stand


def _evenly(activation: Function, root: float) -> Samples:
    """Return one for each standard deviation, and a few far out."""
    big = cells.context_for(88, root)
    steps = [k + 1 / math.pi for k in range(math.ceil(LAST) + 1)]
    steps += [z for z in _FAR if root * z <= FARTHEST]
    logs = []
    for z in steps:
        size = max(abs(activation(big, way * big.mpf(root * z))) for way in (-1, 1))
        logs.append(max(min(big.mag(size), _HUGE), -_HUGE) * math.log(4) if size else -math.inf)
        if logs[-1] - z * z / 2 > _LOG_LARGEST:  # and the next may take mpmath for ever
            break
    return Samples(root * np.array(steps[: len(logs)]), np.array(logs), np.full(len(logs), root))


def _of_peaks(examined: list[Cell]) -> Samples:
    places, peaks, widths = np.array([(x.peak_place, x.peak, x.high - x.low) for x in examined]).T
    with np.errstate(divide="ignore"):
        return Samples(abs(places), 2 * np.log(peaks), widths)


def _needed(z: Floats, masses: Floats, depth: float) -> Floats:
    """Return the reach that each sample asks for, given a row of logarithms for each mean."""
    with np.errstate(invalid="ignore"):
        excess = masses - masses.max(axis=1, keepdims=True) + depth
        return np.where(excess > 0, np.sqrt(z * z + 2 * excess) + _BETWEEN, 0.0)


def check_growth(activation: Function, root: float) -> None:
    """Refuse a function that has no Gaussian mean, before anything else is asked of it."""
    of_values(activation, [], root, root, 40.0)


def of_values(
    activation: Function, examined: list[Cell], low: float, high: float, depth: float
) -> float:
    """Return the z past which e^−depth of E[φ(σz)²] is left, for every σ from `low` to `high`."""
    parts = [_evenly(activation, root) for root in {low, high}]
    if examined:
        parts.append(_of_peaks(examined))
    distances, logs, widths = np.hstack(parts)
    roots = np.geomspace(low, high, _ROOTS if low < high else 1)[:, None]
    z = distances / roots
    masses = logs - z * z / 2 + np.log(np.minimum(widths / roots, 1))
    needed = np.where(masses > -(LAST**2) / 2, _needed(z, masses, depth), 0.0)
    is_out_of_reach = (needed > 0) & (z > LAST) & (masses > _LOG_LEAST)
    if (is_lost := is_out_of_reach | (masses > _LOG_LARGEST)).any():
        row, column = np.argwhere(is_lost)[0]
        raise RangeError(
            f"the activation grows too fast for a Gaussian mean at the variance "
            f"{roots[row, 0] ** 2:.3g}, as φ(x)² still outweighs the density at |x| = "
            f"{distances[column]:.3g}; use smaller variances, or a function that grows more slowly"
        )
    return float(np.clip(needed.max(), math.sqrt(2 * depth), LAST))


def of_derivatives(examined: Cells, root: float, depth: float) -> float:
    """Return the same for all derivatives, as those of a faint feature may still be all."""
    low, high = examined.edges[:-1], examined.edges[1:]
    z = np.minimum(abs(low), abs(high)) / root
    with np.errstate(divide="ignore"):
        logs = 2 * np.log(abs(examined.series[:, 1:]).sum(axis=2)).T
    masses = logs - z * z / 2 + np.log(np.minimum((high - low) / root, 1))
    return float(_needed(z, np.where(z < LAST, masses, -np.inf), depth).max())
