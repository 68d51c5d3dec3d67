"""`training_curve`, held against its equations in mpmath."""

import math
from collections.abc import Iterator

import fastntk
from fastntk._numerics.multiprecision import precise
from fastntk.campaign.families import Random
from fastntk.kernels.base import Kernel
from fastntk.reference import training
from fastntk.validation import Check, summarise

_DEGREES = 10, 20, 40, 80  # at which the reference's spectrum may end
_NEGLECTED = 1e-11  # of Σ m·min(λ, κ)², by taking the further degrees as a trace alone
_LEAST = 1e-12  # of the first error; smaller errors are held against that


def _modes(kernel: Kernel, dim: int, time: float) -> tuple[list[tuple[float, int]], float] | None:
    """Return enough modes for a time, and the trace left, in units of the largest eigenvalue."""
    big = precise()
    for degree in _DEGREES:
        logs = kernel.eigenvalues(dim, degree, log=True)
        values = [big.exp(big.mpf(x) - logs.max()) for x in logs]
        rest = big.exp(big.mpf(kernel.remainder(degree, dim, log=True)) - logs.max())
        modes = list(zip(values, map(int, fastntk.multiplicities(dim, degree)), strict=True))
        if rest * max(values[-2:]) <= _NEGLECTED * sum(m * min(x, 1 / time) ** 2 for x, m in modes):
            return modes, rest
    return None


def check(kernel: Kernel, draws: Random) -> Iterator[Check]:
    """Check a flow or some steps of descent, on eigenvalues that other checks answer for."""
    dim, samples = int(draws.spread(4, 1000)), draws.spread(1, 1e9)
    target = {degree: draws.spread(1e-3, 1) for degree in draws.sample(range(6), 3)}
    noise, ridge = (draws.choice([0, draws.spread(1e-6, 1)]) for _ in range(2))
    time, rate = draws.spread(1e-3, 1e7), None
    try:
        unit = kernel.eigenvalues(dim, 1).max()  # λ_(k+2) is at most λ_k
        if unit == 0:  # below the least float, where no time is long enough
            return
        if draws.random() < 0.3:  # no eigenvalue of the Gram matrix is above this one's inverse
            most = 1 / (2 + (2 * kernel.trace() / unit + ridge) / samples)
            time, rate = int(draws.spread(1, 100)), most * draws.spread(0.01, 1.9)
        if not (found := _modes(kernel, dim, time * (rate or 1))):
            return
        times, learning_rate = (time, rate / unit) if rate else (time / unit, None)
        curve = fastntk.training_curve(
            kernel,
            dim,
            samples,
            times,
            target,
            ridge * unit,
            noise,
            learning_rate=learning_rate,
            check=False,
        )
    except ValueError:  # as where the kernel has no spectrum
        return
    error, train_error = training.errors(
        training.Task(*found, samples, target, ridge, noise), time, rate
    )
    first, place = math.fsum(target.values()) + noise, [f"{times:.3g}"]
    missed = (curve.error - error) / max(error, _LEAST * first)
    yield summarise("test errors in training", [missed], 1e-8, place)
    missed = (curve.train_error - train_error) / first
    yield summarise("train errors in training", [missed], 1e-10, place)
