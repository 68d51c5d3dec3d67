"""Where the theory of learning curves describes real regressions.

The theory of `equations` treats the harmonics at the training points as independent. In few
dimensions they are not, and the error in the holes between the points can be far above the
theory's. How far depends on the *saturation* q = Σ m L²/n, which is the share of the theory's error
that is variance. Real errors are at most about these factors above the theory's:

    for the labels' noise       exp(α·(q/q_noise)³)
    for the target's degree ℓ   exp((1 − √(1 − L_ℓ))·(q/q_target)²), or the above if that is more

The second grows with L_ℓ, as the holes stand out only in a degree that is learned well elsewhere.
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
    target_logs: Floats  # log λ at the target's degrees
    powers: Floats  # the target's mean square v in each
    noise: float


def has_limits(dim: int) -> bool:
    """Say whether the theory is ever distrusted in this dimension."""
    return dim in _SATURATIONS


def is_trusted(regression: Regression, n: Floats, solution: Solution) -> Flags:
    """Say for each n whether real errors should be within the worst factor of the theory's.

    The theory's error is (Σ (1 − L_ℓ)²·v_ℓ + q·noise)/(1 − q). Each part of that sum is raised by
    its own factor, and the two sums are compared; the denominator cancels.
    """
    if not has_limits(regression.dim):
        return np.ones(len(n), bool)
    scales = _SATURATIONS[regression.dim]
    q = solution.squares / n
    logs = regression.target_logs[:, None]
    with np.errstate(all="ignore"):
        log_unlearned = np.where(logs > -np.inf, -np.logaddexp(0, logs - solution.log_kappa), 0)
        log_biases = np.log(regression.powers)[:, None] + 2 * log_unlearned
        log_parts = np.vstack([log_biases, np.log(q * regression.noise)])

        alpha = np.fmin(1 + solution.squares / solution.spread, _STEEPEST)
        log_noise_factor = alpha * (q / scales.noise) ** 3
        log_target_factors = -np.expm1(log_unlearned / 2) * (q / scales.target) ** 2
        log_bias_factors = np.maximum(log_target_factors, log_noise_factor)
        log_factors = np.vstack([log_bias_factors, log_noise_factor])

        log_theory = np.logaddexp.reduce(log_parts)
        log_real = np.logaddexp.reduce(log_parts + log_factors)
        return np.asarray(log_real <= log_theory + math.log(_WORST_FACTOR))


def _log_ridge_needed(regression: Regression, n: Floats, solution: Solution) -> float:
    """Return by bisection the logarithm of the least ridge at which every n is trusted."""
    log_scales = np.append(regression.spectrum.logs, solution.log_kappa)
    log_scales = log_scales[np.isfinite(log_scales)]
    too_small = log_scales.min() - _LOG_SPAN
    enough = log_scales.max() + math.log(n.max()) + _LOG_SPAN
    while enough - too_small > _LOG_STEP:
        middle = (too_small + enough) / 2
        if is_trusted(regression, n, equations.solve(regression.spectrum, middle, n)).all():
            enough = middle
        else:
            too_small = middle
    return float(enough)


def check(regression: Regression, n: Floats, solution: Solution) -> None:
    """Refuse a solution that is not trusted, with a ridge at which it would be."""
    doubtful_sizes = n[~is_trusted(regression, n, solution)]
    if not len(doubtful_sizes):
        return
    ridge = multiprecision.text(_log_ridge_needed(regression, n, solution) + _LOG_STEP, 2)
    raise ValueError(
        f"at dim = {regression.dim} and samples = {doubtful_sizes[0]:g}, real errors may be far "
        f"above the theory's; use ridge = {ridge} or more, or pass check=False (--no-check) for "
        "the solution of the equations"
    )
