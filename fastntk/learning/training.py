"""`training_curve`, and the `TrainingCurve` that it returns.

`flow` has the equations. This module puts them in units in which the largest eigenvalue is 1, as a
kernel's own scale may be far outside float64's range.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastntk._arguments import checks, limits
from fastntk._numerics import multiprecision
from fastntk._runtime.progress import track
from fastntk._runtime.types import Floats
from fastntk.kernels.base import Kernel, check_kernel
from fastntk.learning import curve, flow, shapes, validity
from fastntk.learning.curve import CheckedTarget
from fastntk.spectrum.record import Spectra

_RANGE = 1e100  # of a time, in units of one over the largest eigenvalue; training has ended by then
_LOG_LEAST_KAPPA = -0.8 * math.log(_RANGE)  # in those units; below it, training might not have
_MOST_STEPS = 10**15  # which float64 still counts exactly
_TINY = 1e-300  # the least time or learning rate, whose logarithm must exist
_HUGE = 1e300  # the greatest one
_LEAST_LAST_TIME = 1e-290  # of a curve, so that its earlier times are in range too
_LOG_ROUNDING = 6e-4  # more than rounding to four digits can add to a number


@dataclass(frozen=True, eq=False)
class TrainingCurve:
    """Each attribute is a float, or an array of the shape of `times`.

    Attributes
    ----------
    times
        With a learning rate, these count steps.
    error, bias, variance
        The same as in a `LearningCurve`.
    train_error
        The mean squared error on the training points, with their labels' noise.
    """

    times: Any
    error: Any
    bias: Any
    variance: Any
    train_error: Any


def times_up_to(last: Any, are_steps: bool) -> Floats:
    """Return times that are spaced evenly in the logarithm, from 1 or over two decades."""
    if are_steps:
        last = checks.real("times", last, 1, _MOST_STEPS)
        return np.unique(curve.log_spaced(1, last).round())
    last = checks.real("times", last, _LEAST_LAST_TIME, _HUGE)
    return curve.log_spaced(min(1, last / 100), last)


class _ScaledProblem(NamedTuple):
    """A problem in units of the largest eigenvalue, and the logarithm of that eigenvalue."""

    problem: flow.Problem
    log_unit: float


def _checked_samples(samples: Any) -> float:
    if checks.scalar(samples) == math.inf:
        return math.inf
    return checks.real("samples", samples, 1, limits.SAMPLES, "a number from 1 to 1e12, or inf")


def _endless_problem(spectra: Spectra, target: CheckedTarget, noise: float) -> _ScaledProblem:
    """Return the problem for n = ∞, where all that is divided by n vanishes."""
    logs = spectra.logs(int(target.degrees.max(initial=1)))
    log_unit = logs.max()  # each parity falls, so the largest is in degree 0 or 1
    problem = flow.Problem(
        eigenvalues=np.ones(1),
        shares=np.zeros(1),
        remainder=0.0,
        ridge=0.0,
        target_eigenvalues=np.exp(logs[target.degrees.astype(np.int64)] - log_unit),
        powers=target.powers,
        noise=noise,
    )
    return _ScaledProblem(problem, log_unit)


def _finite_problem(
    spectra: Spectra,
    n: float,
    longest_time: float,
    target: CheckedTarget,
    ridge: float,
    noise: float,
    check: bool,
) -> _ScaledProblem:
    """Return the problem for n samples, with the degrees that count until the longest time.

    Stopping at a time t acts much as a further ridge of n/t does. So the learning curve at that
    ridge says which degrees count, and whether the theory holds.
    """
    sizes = np.array([n])
    log_ridge = curve.log_of(ridge)
    log_effective_ridge = np.logaddexp(log_ridge, math.log(n) - math.log(longest_time))
    regression, solution = curve.solve(spectra, sizes, target, log_effective_ridge, noise)
    if check:
        validity.check(regression, sizes, solution)
    spectrum = regression.spectrum
    log_unit = spectrum.logs.max()
    if solution.log_kappa[0] < log_unit + _LOG_LEAST_KAPPA and spectrum.log_remainder > -math.inf:
        raise ValueError(
            "the eigenvalues fall too steeply for float64 to follow training so far; use a ridge, "
            "or earlier times"
        )
    log_divisor = log_unit + math.log(n)
    problem = flow.Problem(
        eigenvalues=np.exp(spectrum.logs - log_unit),
        shares=np.exp(spectrum.logs + spectrum.log_counts - log_divisor),
        remainder=np.exp(min(spectrum.log_remainder - log_divisor, math.log(_RANGE))),
        ridge=np.exp(min(log_ridge - log_divisor, math.log(_RANGE))),
        target_eigenvalues=np.exp(regression.target_logs - log_unit),
        powers=target.powers,
        noise=noise,
    )
    return _ScaledProblem(problem, log_unit)


def _scaled_rate(learning_rate: float, problem: flow.Problem, log_unit: float) -> float:
    """Return a learning rate in the problem's units, unless it makes training diverge."""
    log_limit = math.log(2 / (flow.largest_eigenvalue(problem) + problem.ridge)) - log_unit
    if math.log(learning_rate) >= log_limit:
        most = multiprecision.text(log_limit - _LOG_ROUNDING, 4)
        raise ValueError(f"learning_rate must be at most {most}, or training diverges")
    return max(math.exp(math.log(learning_rate) + log_unit), 1 / _RANGE)


def _errors(
    scaled: _ScaledProblem, n: float, times: Floats, learning_rate: float | None
) -> list[flow.Errors]:
    """Return the errors at each of the user's times, or numbers of steps."""
    problem, log_unit = scaled
    if learning_rate is None:
        rate = None
        latest = _RANGE if n < math.inf else _HUGE
        times = np.minimum(np.exp(np.log(times) + log_unit), latest)
    else:
        rate = _scaled_rate(learning_rate, problem, log_unit)
    errors = []
    for time in track(times.tolist(), "times"):
        if n < math.inf and time > 1 / _RANGE:
            errors.append(flow.errors(problem, time, rate))
        else:  # at the very start, the choice of the samples does not show yet
            errors.append(flow.errors_of_endless_samples(problem, time, rate))
    return errors


def training_curve(
    kernel: Kernel,
    dim: int,
    samples: float,
    times: ArrayLike,
    target: curve.Target,
    ridge: float = 0,
    noise: float = 0,
    *,
    learning_rate: float | None = None,
    check: bool = True,
) -> TrainingCurve:
    """Predict the test and train errors during training, on uniform points of a sphere.

    The loss and the time are those of `fit`. The result solves the theory's equations to a relative
    1e-8, and the train error to 1e-10 of its starting value.

    Parameters
    ----------
    kernel, dim, target, ridge, noise
        As for `learning_curve`, to which the error tends.
    samples : float
        The size of the training set, from 1 to 1e12, or inf.
    times : float or array_like
        From 0 to inf; with a learning rate, whole numbers of steps.
    learning_rate : float, optional
        Take steps of gradient descent in place of the flow. The loss is half the mean squared
        error, so this is twice the rate that goes with PyTorch's `nn.MSELoss`.
    check : bool
        As for `learning_curve`, with ridge + samples/time as the ridge.

    Examples
    --------
    >>> k = fastntk.NTK(3, beta=0.1).normalized()
    >>> fastntk.training_curve(k, 8, 1000, [0, 1], {1: 1, 2: 0.5}, noise=0.01).error.round(4)
    array([1.5   , 1.4336])
    """
    kernel = check_kernel("kernel", kernel)
    dim = checks.dim(dim)
    checked_target = curve.check_target(target)
    n = _checked_samples(samples)
    ridge = checks.amount("ridge", ridge)
    noise = checks.amount("noise", noise)
    if learning_rate is None:
        times = checks.reals("times", times, 0, math.inf)
        longest_time = times.max(initial=0)
    else:
        times = checks.wholes("times, which count steps,", times, _MOST_STEPS)
        learning_rate = checks.real("learning_rate", learning_rate, _TINY, _HUGE)
        longest_time = learning_rate * float(times.max(initial=0))
    longest_time = min(max(longest_time, _TINY), _HUGE)
    check = checks.flag("check", check)

    with np.errstate(under="ignore", over="ignore", divide="ignore"):
        spectra = kernel._spectra(dim)
        if n == math.inf:
            scaled = _endless_problem(spectra, checked_target, noise)
        else:
            scaled = _finite_problem(spectra, n, longest_time, checked_target, ridge, noise, check)
        errors = _errors(scaled, n, times.ravel(), learning_rate)
    bias, variance, train_error = np.reshape(errors, (times.size, len(flow.Errors._fields))).T
    return TrainingCurve(
        times=shapes.like(times, times),
        error=shapes.like(times, bias + variance),
        bias=shapes.like(times, bias),
        variance=shapes.like(times, variance),
        train_error=shapes.like(times, train_error),
    )
