"""The quantities that tests/data holds, from `fastntk.reference` and their definitions.

Nothing here calls the fast code: a kernel is only a record of its parameters. What several values
share, such as a spectrum, is computed once.
"""

import functools
import itertools
import math
from typing import NamedTuple

import mpmath
import numpy as np

from fastntk import reference
from fastntk.reference import training

DIGITS = 22  # two more than any file holds
BIG = mpmath.MPContext()
BIG.dps = 2 * DIGITS


def coefficient(kernel, order):
    return reference.coefficient(kernel, order, DIGITS)


@functools.cache
def eigenvalues(kernel, dim, last_degree, domain="sphere"):
    return reference.eigenvalues(kernel, dim, last_degree, DIGITS, domain=domain)


def eigenvalue(kernel, dim, degree, domain="sphere"):
    return eigenvalues(kernel, dim, degree, domain)[degree]


def entry(kernel, x, y):
    """Return K(x, y)."""
    rows = [x] if x == y else [x, y]
    return reference.gram(kernel, rows, DIGITS)[0][-1]


def trace(kernel):
    """Return K(1)."""
    return BIG.mpf(entry(kernel, [1], [1]))


def at_cosine(kernel, cosine):
    """Return K(u)."""
    sine = BIG.sqrt(1 - BIG.mpf(cosine) ** 2)
    return entry(kernel, [1, 0], [cosine, sine])


def multiplicity(dim, degree, domain="sphere"):
    """Return the number of harmonics of a degree."""
    if domain == "cube":
        return math.comb(dim, degree)
    monomials = math.comb(degree + dim - 1, degree)
    return monomials - math.comb(degree + dim - 3, dim - 1) if degree else 1


def share(kernel, dim, degree, domain):
    """Return the part of K(1) that lies in a degree."""
    count = multiplicity(dim, degree, domain)
    return count * BIG.mpf(eigenvalue(kernel, dim, degree, domain)) / trace(kernel)


def stable_density(a, t):
    """Return the one-sided stable density Σ (−1)^j t^(−aj − 1)/(j! Γ(−aj)), over j ≥ 1.

    The series converges at every t, but cancels at small ones, so digits are added until it holds.
    """
    big = mpmath.MPContext()
    big.dps = 2 * DIGITS
    while True:
        ratio = -(big.mpf(t) ** -big.mpf(a))
        power = 1 / big.mpf(t)  # (−1)^j t^(−aj − 1)/j!
        total = big.zero
        largest = big.zero
        for j in itertools.count(1):
            power *= ratio / j
            size = power * big.gamma(1 + big.mpf(a) * j)  # 1/Γ(−x) = −Γ(1 + x)·sin(πx)/π
            total -= size * big.sinpi(big.mpf(a) * j) / big.pi
            largest = max(largest, abs(size))
            if abs(size) < big.eps * largest:
                break
        if total > largest * big.eps * 10 ** (DIGITS + 5):
            return total
        big.dps *= 2


def gram(kernel, rows):
    """Return the Gram matrix, rounded to float64."""
    return _gram(kernel, tuple(map(tuple, rows)))


@functools.cache
def _gram(kernel, rows):
    return np.array(reference.gram(kernel, rows, DIGITS), float)


def predictions(kernel, prior, X, y, Z, ridge, time):
    """Return the mean and the covariance at rows Z after gradient flow on rows X, by their names.

    With Θ = K(X, X) + ridge and A = K(Z, X)·Θ⁻¹·(1 − exp(−Θ·time/n)), a network that starts as f
    ends as f(Z) + A·(y − f(X)). The start is drawn from `prior`; if that is None, the covariance is
    that of the Gaussian process. The algebra is in float64.
    """
    count = len(X)
    matrix = gram(kernel, [*X, *Z])
    across = matrix[count:, :count]
    values, vectors = np.linalg.eigh(matrix[:count, :count] + ridge * np.eye(count))

    def smoother(time):
        gains = -np.expm1(-values * time / count) / values
        return across @ (vectors * gains) @ vectors.T

    if prior is None:
        covariance = matrix[count:, count:] - smoother(2 * time) @ across.T
    else:
        from_start = np.hstack([-smoother(time), np.eye(len(Z))])
        covariance = from_start @ gram(prior, [*X, *Z]) @ from_start.T
    return {"mean": smoother(time) @ y, "covariance": covariance}


class Task(NamedTuple):
    """A regression on the sphere, as `learning_curve` and `training_curve` take it."""

    kernel: object
    dim: int
    samples: float
    target: dict[int, float]  # its power in each degree
    noise: float
    last_degree: int  # all later degrees count only by their trace, as a ridge would


class Spectrum(NamedTuple):
    modes: list  # the eigenvalue and the multiplicity of each degree
    remainder: object  # the trace of all later degrees


def _spectrum(task):
    values = eigenvalues(task.kernel, task.dim, task.last_degree)
    modes = [(BIG.mpf(x), multiplicity(task.dim, degree)) for degree, x in enumerate(values)]
    return Spectrum(modes, trace(task.kernel) - BIG.fdot(modes))


def learning_curve(task):
    """Return the error, bias, variance and kappa of regression with no ridge, by their names.

    κ solves n = Σ mλ/(λ + κ). With γ = Σ mλ²/(λ + κ)²/n, the bias is Σ vκ²/(λ + κ)² over the
    target's powers v, and the error is (bias + noise)/(1 − γ) − noise.
    """
    modes, remainder = _spectrum(task)

    def excess(log_kappa):
        kappa = BIG.exp(log_kappa)
        learned = sum(count * value / (value + kappa) for value, count in modes)
        return BIG.log((learned + remainder / kappa) / task.samples)

    kappa = BIG.exp(BIG.findroot(excess, BIG.log(trace(task.kernel) / task.samples)))
    unlearned = [kappa / (value + kappa) for value, _ in modes]
    gamma = sum(count * (value / (value + kappa)) ** 2 for value, count in modes) / task.samples
    bias = sum(power * unlearned[degree] ** 2 for degree, power in task.target.items())
    error = (bias + task.noise) / (1 - gamma) - task.noise
    return {"error": error, "bias": bias, "variance": error - bias, "kappa": kappa}


def training_curve(task, time, learning_rate):
    """Return the error and train_error with no ridge, after a time or so many steps, by name."""
    modes, remainder = _spectrum(task)
    unit = max(value for value, _ in modes)  # the reference takes the largest eigenvalue as 1
    modes = [(value / unit, count) for value, count in modes]
    scaled = training.Task(modes, remainder / unit, task.samples, task.target, 0, task.noise)
    if learning_rate is None:
        error, train_error = training.errors(scaled, time * unit, None)
    else:
        error, train_error = training.errors(scaled, time, learning_rate * unit)
    return {"error": error, "train_error": train_error}
