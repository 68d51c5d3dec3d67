"""`training_curve`, held against its equations in mpmath.

The reference takes the fast code's eigenvalues, as other checks answer for those. It works in units
of the largest eigenvalue, and so the ridge, the time and the learning rate are drawn in those.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import fastntk
from fastntk._numerics.multiprecision import precise
from fastntk._runtime.types import Big
from fastntk.campaign.chance import Random
from fastntk.kernels.base import Kernel
from fastntk.reference import training
from fastntk.validation import Check, summarise

_LAST_DEGREES = (10, 20, 40, 80)  # at which the reference's spectrum may end
_NEGLECTED = 1e-11  # the relative error that may come of taking the later degrees as a trace alone
_TEST_BOUND = 1e-8  # of a test error, relative to itself
_LEAST_TEST_ERROR = 1e-12  # of the error at time 0; a smaller test error is held against that
_TRAIN_BOUND = 1e-10  # of a train error, relative to the error at time 0


class _Spectrum(NamedTuple):
    """A spectrum in units of its largest eigenvalue."""

    modes: list[tuple[Big, int]]  # the eigenvalue and the multiplicity of each of the first degrees
    remainder: Big  # the trace of all later degrees


def _spectrum(kernel: Kernel, dim: int, time: float) -> _Spectrum | None:
    """Return enough of the spectrum for a time, or None if the reference cannot afford that.

    With multiplicities m, the equations hold sums like Σ m·min(λ, 1/t)². The later degrees add at
    most their trace times their largest λ, which the last even and the last odd degree bound.
    """
    big = precise()
    for degree in _LAST_DEGREES:
        logs = kernel.eigenvalues(dim, degree, log=True)
        log_unit = logs.max()
        eigenvalues = [big.exp(big.mpf(log) - log_unit) for log in logs]
        remainder = big.exp(big.mpf(kernel.remainder(degree, dim, log=True)) - log_unit)
        multiplicities = map(int, fastntk.multiplicities(dim, degree))
        modes = list(zip(eigenvalues, multiplicities, strict=True))
        kept = sum(m * min(eigenvalue, 1 / time) ** 2 for eigenvalue, m in modes)
        if remainder * max(eigenvalues[-2:]) <= _NEGLECTED * kept:
            return _Spectrum(modes, remainder)
    return None


def check(kernel: Kernel, draws: Random) -> Iterator[Check]:
    """Check the test and the train error at one time of a flow, or after some steps of descent."""
    dim = int(draws.log_uniform(4, 1000))
    samples = draws.log_uniform(1, 1e9)
    target = {degree: draws.log_uniform(1e-3, 1) for degree in draws.sample(range(6), 3)}
    noise = draws.choice([0, draws.log_uniform(1e-6, 1)])
    ridge = draws.choice([0, draws.log_uniform(1e-6, 1)])
    time = draws.log_uniform(1e-3, 1e7)  # or a number of steps, if there is a rate
    rate = None
    try:
        unit = kernel.eigenvalues(dim, 1).max()  # the largest of all, as λ_(k+2) is at most λ_k
        if unit == 0:  # below the least float, where no time is long enough
            return
        if draws.happens(0.3):
            # Descent is stable below 2 over the largest eigenvalue of the loss, which this bounds.
            curvature = 2 + (2 * kernel.trace() / unit + ridge) / samples
            time = int(draws.log_uniform(1, 100))
            rate = 1 / curvature * draws.log_uniform(0.01, 1.9)
        spectrum = _spectrum(kernel, dim, time if rate is None else time * rate)
        if spectrum is None:
            return
        kernels_time = time / unit if rate is None else time
        kernels_rate = None if rate is None else rate / unit
        curve = fastntk.training_curve(
            kernel,
            dim,
            samples,
            kernels_time,
            target,
            ridge * unit,
            noise,
            learning_rate=kernels_rate,
            check=False,
        )
    except ValueError:  # as where the kernel has no spectrum
        return
    task = training.Task(spectrum.modes, spectrum.remainder, samples, target, ridge, noise)
    test_error, train_error = training.errors(task, time, rate)
    first_error = math.fsum(target.values()) + noise
    where = [f"{kernels_time:.3g}"]
    miss = (curve.error - test_error) / max(test_error, _LEAST_TEST_ERROR * first_error)
    yield summarise("test errors in training", [miss], _TEST_BOUND, where)
    miss = (curve.train_error - train_error) / first_error
    yield summarise("train errors in training", [miss], _TRAIN_BOUND, where)
