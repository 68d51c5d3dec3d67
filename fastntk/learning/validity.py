"""Where the theory describes real regressions.

It treats the harmonics at the training points as independent. In few dimensions they are not, and
the error in the gaps between the points can be far above the theory's. How far depends on the
saturation q = Σ m L²/n, which is the share of the theory's error that is variance. Real errors are
at most about these factors above the theory's:

    for the labels' noise       exp(α·(q/q_noise)³)
    for the target's degree ℓ   exp((1 − √(1 − L_ℓ))·(q/q_target)²), or the above if that is more

The second grows with L_ℓ, as the gaps stand out only in a degree that is learned well elsewhere.
α = Σ m L/Σ m L(1 − L) is the power of their index at which the eigenvalues fall.

These are fits to real regressions, and `tools/study_learning_curves.py` checks them on others.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Flags, Floats
from fastntk.learning import equations
from fastntk.learning.equations import Solution
from fastntk.spectrum.record import Spectrum


class Saturations(NamedTuple):
    """The q_target and q_noise of one dimension."""

    target: float
    noise: float


_SATURATIONS = {  # by dim; in more dimensions, no regression was found to be off by the factor
    2: Saturations(target=0.21, noise=0.9),
    3: Saturations(target=0.30, noise=1.1),
    4: Saturations(target=0.40, noise=1.15),
    5: Saturations(target=0.50, noise=1.7),
    6: Saturations(target=0.62, noise=2.4),
}
_WORST_FACTOR = 2.5  # between real errors and those of the theory
_STEEPEST = 30.0  # α; the fit has seen none larger, and a kernel of finite rank has no bound
_LOG_SPAN = math.log(1e3)  # a ridge this far below κ does nothing, and above n·λ leaves q tiny
_LOG_STEP = math.log(1.06)  # more than rounding a ridge to two digits can take from it


class Regression(NamedTuple):
    """All that decides the error, but for the number of samples and the ridge."""

    dim: int
    spectrum: Spectrum
    logs: Floats  # log λ at the target's degrees
    powers: Floats  # the target's mean square in each
    noise: float


def has_limits(dim: int) -> bool:
    return dim in _SATURATIONS


def is_trusted(regression: Regression, n: Floats, solution: Solution) -> Flags:
    """Say for each n whether real errors should be within the worst factor of the theory's."""
    if not has_limits(regression.dim):
        return np.ones(len(n), bool)
    scales = _SATURATIONS[regression.dim]
    saturation = solution.squares / n
    logs = regression.logs[:, None]
    with np.errstate(all="ignore"):
        steepness = np.fmin(1 + solution.squares / solution.spread, _STEEPEST)
        log_unlearned = np.where(logs > -np.inf, -np.logaddexp(0, logs - solution.log_kappa), 0)
        noise_excess = steepness * (saturation / scales.noise) ** 3
        target_excess = -np.expm1(log_unlearned / 2) * (saturation / scales.target) ** 2

        # The error is (Σ (1 − L)²·v + q·noise)/(1 − q), and the denominator cancels.
        parts = np.vstack(
            [
                np.log(regression.powers)[:, None] + 2 * log_unlearned,
                np.log(saturation * regression.noise),
            ]
        )
        excesses = np.vstack([np.maximum(target_excess, noise_excess), noise_excess])
        log_real = np.logaddexp.reduce(parts + excesses)
        trusted: Flags = log_real <= np.logaddexp.reduce(parts) + math.log(_WORST_FACTOR)
    return trusted


def _log_ridge_needed(regression: Regression, n: Floats, solution: Solution) -> float:
    """Return by bisection the logarithm of the least ridge at which every n is trusted."""
    logs = np.append(regression.spectrum.logs, solution.log_kappa)
    logs = logs[np.isfinite(logs)]
    low = logs.min() - _LOG_SPAN
    high = logs.max() + math.log(n.max()) + _LOG_SPAN
    while high - low > _LOG_STEP:
        middle = (low + high) / 2
        if is_trusted(regression, n, equations.solve(regression.spectrum, middle, n)).all():
            high = middle
        else:
            low = middle
    return float(high)


def check(regression: Regression, n: Floats, solution: Solution) -> None:
    """Refuse a solution that is not trusted, with a ridge at which it would be."""
    trusted = is_trusted(regression, n, solution)
    if trusted.all():
        return
    ridge = multiprecision.text(_log_ridge_needed(regression, n, solution) + _LOG_STEP, 2)
    raise ValueError(
        f"at dim = {regression.dim} and samples = {n[~trusted][0]:g}, real errors may be far above "
        f"the theory's; use ridge = {ridge} or more, or pass check=False (--no-check) for the "
        "solution of the equations"
    )
