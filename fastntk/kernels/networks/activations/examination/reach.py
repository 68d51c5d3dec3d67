"""The *reach* of a Gaussian mean of an activation: how many standard deviations it must cover.

A sample of φ at z standard deviations has a *contribution*, which is φ² times the density times the
width that it stands for. Contributions below e^−nats of the largest are negligible. If one lies e^d
above that level, and φ grows no further, then the density takes until √(z² + 2d) to bring it down.
So each sample asks for a reach, and the largest is taken.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.kernels.networks.activations.examination import cells
from fastntk.kernels.networks.activations.examination.cells import Cell, Cells
from fastntk.kernels.networks.activations.examination.faults import RangeError
from fastntk.kernels.networks.activations.examination.function import Function

FLOAT_NATS = 40.0  # floats can do without e^−40 of a mean
LEAST = math.sqrt(2 * FLOAT_NATS)  # the reach of a constant, to that accuracy
LAST = 38.5  # standard deviations, past which the normal density is no float
FARTHEST = 4096.0  # |x|; further out, some harmless formulas would take mpmath very long
_FAR_SAMPLES = (48, 64, 128, 256, 512)  # standard deviations at which growth is watched too
_BITS = 88  # of a sample, of which only the size is needed
_BETWEEN = 0.5  # is added to a reach, for what φ may grow from one sample to the next
_ROOTS = 32  # so many standard deviations stand for a range of them
_LOG_LARGEST = 1300.0  # of a mean square whose root is a float
_LOG_LEAST = math.log(2.0**-1022)  # of a mean square that has all its digits
_HUGE = 1 << 60  # stands for any larger exponent


class Samples(NamedTuple):
    distances: Floats  # |x|
    logs: Floats  # of φ²
    widths: Floats  # in x, for which they stand


def _log_square(big: Any, function: Function, x: float) -> float:
    """Return about the larger of log φ(x)² and log φ(−x)²."""
    size = max(abs(function(big, sign * big.mpf(x))) for sign in (-1, 1))
    if not size:
        return -math.inf
    return float(max(min(big.mag(size), _HUGE), -_HUGE) * math.log(4))


def _evenly(function: Function, root: float) -> Samples:
    """Return a sample for each standard deviation, and a few far out."""
    big = cells.context_for(_BITS, root)
    places = [k + 1 / math.pi for k in range(math.ceil(LAST) + 1)]
    places += [z for z in _FAR_SAMPLES if root * z <= FARTHEST]
    logs = []
    for z in places:
        logs.append(_log_square(big, function, root * z))
        if logs[-1] - z * z / 2 > _LOG_LARGEST:  # hopeless, and the next may take mpmath for ever
            break
    return Samples(root * np.array(places[: len(logs)]), np.array(logs), np.full(len(logs), root))


def _of_peaks(examined: list[Cell]) -> Samples:
    """Return a sample for the peak of each cell, which shows any narrow feature."""
    distances = np.array([abs(cell.peak_place) for cell in examined])
    peaks = np.array([cell.peak for cell in examined])
    widths = np.array([cell.high - cell.low for cell in examined])
    with np.errstate(divide="ignore"):
        return Samples(distances, 2 * np.log(peaks), widths)


def _log_contributions(samples: Samples, root: Floats | float) -> Floats:
    z = samples.distances / root
    return np.asarray(samples.logs - z * z / 2 + np.log(np.minimum(samples.widths / root, 1)))


def _reaches(z: Floats, log_contributions: Floats, nats: float) -> Floats:
    """Return the reach that each sample asks for, given a row of contributions for each mean."""
    with np.errstate(invalid="ignore"):
        excess = log_contributions - log_contributions.max(axis=1, keepdims=True) + nats
        return np.where(excess > 0, np.sqrt(z * z + 2 * excess) + _BETWEEN, 0.0)


def check_growth(function: Function, root: float) -> None:
    """Refuse a function that has no Gaussian mean, before anything else is asked of it."""
    of_values(function, [], root, root, FLOAT_NATS)


def of_values(
    function: Function, examined: list[Cell], low: float, high: float, nats: float
) -> float:
    """Return the z past which e^−nats of E[φ(σz)²] is left, for every σ from `low` to `high`."""
    sets = [_evenly(function, root) for root in {low, high}]
    if examined:
        sets.append(_of_peaks(examined))
    samples = Samples(*np.hstack(sets))
    roots = np.geomspace(low, high, _ROOTS if low < high else 1)[:, None]
    z = samples.distances / roots
    log_contributions = _log_contributions(samples, roots)
    reaches = np.where(
        log_contributions > -(LAST**2) / 2, _reaches(z, log_contributions, nats), 0.0
    )

    is_out_of_reach = (reaches > 0) & (z > LAST) & (log_contributions > _LOG_LEAST)
    is_refused = is_out_of_reach | (log_contributions > _LOG_LARGEST)
    if is_refused.any():
        root_index, sample_index = np.argwhere(is_refused)[0]
        raise RangeError(
            f"the activation grows too fast for a Gaussian mean at the variance "
            f"{roots[root_index, 0] ** 2:.3g}, as φ(x)² still outweighs the density at |x| = "
            f"{samples.distances[sample_index]:.3g}; use smaller variances, or a function that "
            "grows more slowly"
        )
    return float(np.clip(reaches.max(), math.sqrt(2 * nats), LAST))


def of_derivatives(examined: Cells, root: float, nats: float) -> float:
    """Return the largest reach that the mean square of any derivative in the cells needs.

    A far feature that is nothing beside φ may still be all of a high derivative.
    """
    lows = examined.edges[:-1]
    highs = examined.edges[1:]
    with np.errstate(divide="ignore"):
        logs = 2 * np.log(abs(examined.series[:, 1:]).sum(axis=2)).T  # [derivative, cell]
    samples = Samples(np.minimum(abs(lows), abs(highs)), logs, highs - lows)
    z = samples.distances / root
    log_contributions = np.where(z < LAST, _log_contributions(samples, root), -np.inf)
    return float(_reaches(z, log_contributions, nats).max())
