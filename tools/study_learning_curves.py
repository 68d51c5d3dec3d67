"""Hold `learning_curve` against real regressions, where it answers and where it refuses.

It prints the table of docs/spectrum.md, from the factors between real and predicted errors. The
limits in `fastntk/learning/validity.py` were fitted on other points, and mostly on other kernels,
sizes and ridges.
"""

import argparse
import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import eval_jacobi

from fastntk import NNGP, NTK, ExpPower, Laplace, Matern, learning_curve, multiplicities


class Task(NamedTuple):
    target: dict[int, float]  # its power in each degree
    noise: float


class Outcome(NamedTuple):
    factor: float  # between the real and the predicted error, whichever is larger
    is_answered: bool


KERNELS = [
    NTK(2),
    NTK(5, 0.3),
    NNGP(3, bias_var=0.1),
    NTK(1, 0.2, activation="erf"),
    NTK(2, activation="gelu", bias_var=0.1),
    Laplace(),
    ExpPower(1.8),
    Matern(3.5, 0.7),
    ExpPower(2),
    ExpPower(2, 4),
]
TASKS = [
    Task({1: 1}, noise=0),
    Task({1: 1}, noise=1e-4),
    Task({1: 1, 2: 0.5}, noise=0),
    Task({1: 1, 2: 0.5}, noise=0.1),
    Task({0: 1, 2: 0.3, 5: 0.01}, noise=0.01),
    Task({5: 1}, noise=0),
]
DEGREES = sorted({degree for task in TASKS for degree in task.target})
DIMS = (2, 3, 4, 5, 6, 7)
SAMPLES = (3, 8, 20, 60, 150, 400)
RIDGES = 10.0 ** np.arange(-8, 2)  # over K(1)
POINTS = 12_000  # in all the training sets of one size
MOST_TRIALS = 400
POLES = 4  # harmonics of each degree
GOOD = 1.25  # a factor at which the theory should answer
FAR_OFF = 2.5  # and one past which it should refuse


def on_sphere(random, count, dim):
    """Return points drawn uniformly from the unit sphere."""
    points = random.standard_normal((count, dim))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def labels(target, x):
    """Return a function with the given mean squares in the degrees 1 and 2."""
    dim = x.shape[1]
    harmonics = {1: x[:, 0] * dim**0.5, 2: x[:, 0] * x[:, 1] * (dim * (dim + 2)) ** 0.5}
    return sum(power**0.5 * harmonics[degree] for degree, power in target.items())


def zonal_harmonics(dim, degree, cosines):
    """Return the harmonic of mean square 1 that depends only on the cosine to a pole."""
    alpha = (dim - 3) / 2  # of the Jacobi polynomials, which are Gegenbauer's up to a factor
    at_pole = math.sqrt(multiplicities(dim, degree)[-1])
    scale = at_pole / eval_jacobi(degree, alpha, alpha, 1)
    return scale * eval_jacobi(degree, alpha, alpha, cosines)


class Errors(NamedTuple):
    """The test errors, at each ridge, that a unit of power in the labels leaves."""

    of_noise: np.ndarray
    of_degree: dict[int, np.ndarray]


def errors_of_one_trial(kernel, dim, n, ridges, random):
    """Draw n + 1 points, and leave each out in turn.

    With Θ the Gram matrix plus the ridge, point i then has the residual (Θ⁻¹y)_i/(Θ⁻¹)_ii. Noise of
    variance 1 gives it the mean square (Θ⁻²)_ii/(Θ⁻¹)_ii², of which 1 is the point's own noise.
    """
    x = on_sphere(random, n + 1, dim)
    eigenvalues, eigenvectors = np.linalg.eigh(kernel.gram(x))
    inverses = 1 / (eigenvalues + np.reshape(ridges, (-1, 1)))  # the eigenvalues of each Θ⁻¹
    diagonals = inverses @ eigenvectors.T**2
    of_noise = np.mean(inverses**2 @ eigenvectors.T**2 / diagonals**2 - 1, axis=1)
    cosines = x @ on_sphere(random, POLES, dim).T
    of_degree = {}
    for degree in DEGREES:
        components = zonal_harmonics(dim, degree, cosines).T @ eigenvectors
        weights = np.tensordot(inverses * components[:, None], eigenvectors.T, 1)  # Θ⁻¹y
        residuals = weights / diagonals  # by pole, ridge and point
        of_degree[degree] = np.mean(residuals**2, axis=(0, 2))
    return Errors(of_noise, of_degree)


def real_errors(kernel, dim, n, ridges, random, points=POINTS):
    """Return the mean test error of regressions on n samples, for each ridge and task.

    By the sphere's symmetry, the errors of the noise and of different degrees add up.
    """
    trials = min(points // n, MOST_TRIALS)
    totals = np.zeros((len(ridges), len(TASKS)))
    for _ in range(trials):
        errors = errors_of_one_trial(kernel, dim, n, ridges, random)
        for column, (target, noise) in enumerate(TASKS):
            of_target = sum(power * errors.of_degree[degree] for degree, power in target.items())
            totals[:, column] += noise * errors.of_noise + of_target
    return totals / trials


def is_answered(*arguments):
    """Say whether `learning_curve` takes these arguments."""
    try:
        learning_curve(*arguments)
    except ValueError:
        return False
    return True


def outcomes(dim):
    """Yield one for each kernel, size, ridge and task."""
    random = np.random.default_rng(200 + dim)
    for kernel, n in itertools.product(KERNELS, SAMPLES):
        ridges = RIDGES * kernel(1.0)
        errors = real_errors(kernel, dim, n, ridges, random)
        for (row, column), real in np.ndenumerate(errors):
            target, noise = TASKS[column]
            arguments = kernel, dim, n, target, ridges[row], noise
            theory = learning_curve(*arguments, check=False).error
            yield Outcome(max(real / theory, theory / real), is_answered(*arguments))


def table_row(dim):
    factors, answered = map(np.array, zip(*outcomes(dim), strict=True))

    def refused_among(chosen):
        return f"{np.sum(chosen & ~answered):,} of {chosen.sum():,}"

    def worst_among(chosen):
        return f"{factors[chosen].max():.2g}" if chosen.any() else ""

    cells = [
        str(dim),
        refused_among(factors <= GOOD),
        refused_among(factors > FAR_OFF),
        worst_among(answered),
        worst_among(~answered),
    ]
    return f"| {' | '.join(cells)} |"


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(
        f"| dim | Refused, within {GOOD} times | Refused, off by over {FAR_OFF} times "
        "| Worst factor answered | Worst factor refused |"
    )
    for dim in DIMS:
        print(table_row(dim), flush=True)


if __name__ == "__main__":
    main()
