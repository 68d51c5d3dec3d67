"""`training_curve`, and what it returns."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastntk._arguments import checks, limits
from fastntk._numerics import multiprecision
from fastntk._runtime.progress import track
from fastntk._runtime.types import Floats
from fastntk.kernels.base import Kernel, check_kernel
from fastntk.learning import curve, flow, validity
from fastntk.spectrum.record import Spectra

_RANGE = 1e100  # of a time, in units of one over the largest eigenvalue; training has ended by then
_MOST_STEPS = 10**15


@dataclass(frozen=True, eq=False)
class TrainingCurve:
    """Each attribute is a float, or an array of the shape of `times`.

    Attributes
    ----------
    times
        With a learning rate, these count steps.
    error, bias, variance
        As those of a `LearningCurve`.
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
    least, most = (1, _MOST_STEPS) if are_steps else (1e-290, 1e300)
    last = checks.real("times", last, least, most)
    times = curve.spaced(1 if are_steps else min(1, last / 100), last)
    return np.unique(times.round()) if are_steps else times


def _problem(
    spectra: Spectra, n: float, longest: float, target: Any, ridge: float, noise: float, check: bool
) -> tuple[flow.Problem, float]:
    """Return the problem in units of the largest eigenvalue, and the logarithm of that unit.

    Stopping at a time t acts much as a ridge of n/t does, which says how many degrees count.
    """
    wanted, powers = target
    if n == math.inf:
        logs = spectra.logs(int(wanted.max(initial=1)))
        unit = logs.max()
        learned = np.exp(logs[wanted.astype(np.int64)] - unit)
        return flow.Problem(np.ones(1), np.zeros(1), 0.0, 0.0, learned, powers, noise), unit
    sizes = np.array([n])
    log_ridge = curve.log_of(ridge)
    stopped = np.logaddexp(log_ridge, math.log(n) - math.log(longest))
    regression, solution = curve.solve(spectra, sizes, target, stopped, noise)
    if check:
        validity.check(regression, sizes, solution)
    spectrum = regression.spectrum
    unit = spectrum.logs.max()
    if solution.log_kappa[0] < unit - 0.8 * math.log(_RANGE) and spectrum.log_remainder > -math.inf:
        raise ValueError(
            "the eigenvalues fall too steeply for float64 to follow training so far; use a ridge, "
            "or earlier times"
        )
    over_n = unit + math.log(n)
    shares = np.exp(spectrum.logs + spectrum.log_counts - over_n)
    rest, rho = np.exp(
        np.minimum([spectrum.log_remainder - over_n, log_ridge - over_n], math.log(_RANGE))
    )
    values = np.exp(spectrum.logs - unit)
    learned = np.exp(regression.logs - unit)
    return flow.Problem(values, shares, rest, rho, learned, powers, noise), unit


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
    kernel, dim, target = (
        check_kernel("kernel", kernel),
        checks.dim(dim),
        curve.check_target(target),
    )
    n = (
        math.inf
        if checks.scalar(samples) == math.inf
        else checks.real("samples", samples, 1, limits.SAMPLES, "a number from 1 to 1e12, or inf")
    )
    ridge, noise = checks.amount("ridge", ridge), checks.amount("noise", noise)
    if learning_rate is None:
        given, step = checks.reals("times", times, 0, math.inf), 1.0
    else:
        given = checks.wholes("times, which count steps,", times, _MOST_STEPS)
        step = checks.real("learning_rate", learning_rate, 1e-300, 1e300)
    longest, check = (
        min(max(step * given.max(initial=0), 1e-300), 1e300),
        checks.flag("check", check),
    )
    with np.errstate(under="ignore", over="ignore", divide="ignore"):
        problem, unit = _problem(kernel._spectra(dim), n, longest, target, ridge, noise, check)
        latest = _RANGE if n < math.inf else 1e300
        scaled, rate = np.minimum(np.exp(np.log(given.ravel()) + unit), latest), None
        if learning_rate is not None:
            log_most = math.log(2 / (flow.largest_eigenvalue(problem) + problem.ridge)) - unit
            if math.log(step) >= log_most:
                most = multiprecision.text(log_most - 6e-4, 4)  # which rounds to less
                raise ValueError(f"learning_rate must be at most {most}, or training diverges")
            scaled, rate = given.ravel(), max(math.exp(math.log(step) + unit), 1 / _RANGE)
        found = np.empty((given.size, 3))
        for row, time in zip(found, track(scaled.tolist(), "times"), strict=True):
            if n < math.inf and time > 1 / _RANGE:
                row[:] = flow.errors(problem, time, rate)
            else:
                bias = problem.powers @ flow.unlearned(problem, time, rate) ** 2
                row[:] = bias, 0.0, bias + noise
    bias, variance, train_error = found.T.reshape(3, *given.shape)
    columns = given, bias + variance, bias, variance, train_error
    return TrainingCurve(*(x if x.ndim else float(x) for x in columns))
