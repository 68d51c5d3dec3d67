"""Hold `learning_curve` against real regressions, where it answers and where it refuses.

python tools/study_learning_curves.py

It prints the table of docs/spectrum.md, from the factors between real and predicted errors. The
limits in `fastntk/learning/validity.py` were fitted on other points, and mostly on other kernels,
sizes and ridges.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import eval_jacobi

from fastntk import NNGP, NTK, ExpPower, Laplace, Matern, learning_curve, multiplicities


class Task(NamedTuple):
    target: dict[int, float]
    noise: float


class Setting(NamedTuple):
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
    points = random.standard_normal((count, dim))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def labels(target, x):
    """Return a function with the given mean squares in the degrees 1 and 2."""
    dim = x.shape[1]
    harmonics = {1: x[:, 0] * dim**0.5, 2: x[:, 0] * x[:, 1] * (dim * (dim + 2)) ** 0.5}
    return sum(power**0.5 * harmonics[degree] for degree, power in target.items())


def zonal_harmonics(dim, degree, cosines):
    """Return the harmonic of mean square 1 that depends only on the cosine to a pole."""
    order = (dim - 3) / 2
    at_pole = math.sqrt(multiplicities(dim, degree)[-1])
    return eval_jacobi(degree, order, order, cosines) * (
        at_pole / eval_jacobi(degree, order, order, 1)
    )


def real_errors(kernel, dim, n, ridges, random, points=POINTS):
    """Return the mean test error for each ridge and task.

    Each of n + 1 points is left out in turn, which leaves the residual (Θ⁻¹y)_i/(Θ⁻¹)_ii. By the
    sphere's symmetry the errors of different degrees add up, and the noise is averaged exactly.
    """
    trials = min(points // n, MOST_TRIALS)
    by_degree = np.zeros((len(ridges), DEGREES[-1] + 1))
    of_noise = np.zeros(len(ridges))
    for _ in range(trials):
        x = on_sphere(random, n + 1, dim)
        values, vectors = np.linalg.eigh(kernel.gram(x))
        inverses = 1 / (values + np.reshape(ridges, (-1, 1)))
        diagonals = inverses @ vectors.T**2
        of_noise += np.mean(inverses**2 @ vectors.T**2 / diagonals**2 - 1, axis=1)
        cosines = x @ on_sphere(random, POLES, dim).T
        for degree in DEGREES:
            along = zonal_harmonics(dim, degree, cosines).T @ vectors
            residuals = np.tensordot(inverses * along[:, None], vectors.T, 1) / diagonals
            by_degree[:, degree] += np.mean(residuals**2, axis=(0, 2))
    errors = [
        noise * of_noise + sum(power * by_degree[:, degree] for degree, power in target.items())
        for target, noise in TASKS
    ]
    return np.transpose(errors) / trials


def is_answered(*arguments):
    try:
        return bool(learning_curve(*arguments))
    except ValueError:
        return False


def settings(dim):
    random = np.random.default_rng(200 + dim)
    for kernel, n in itertools.product(KERNELS, SAMPLES):
        ridges = RIDGES * kernel(1.0)
        for ridge, errors in zip(ridges, real_errors(kernel, dim, n, ridges, random), strict=True):
            for (target, noise), real in zip(TASKS, errors, strict=True):
                arguments = kernel, dim, n, target, ridge, noise
                theory = learning_curve(*arguments, check=False).error
                yield Setting(max(real / theory, theory / real), is_answered(*arguments))


def row(dim):
    factors, answered = map(np.array, zip(*settings(dim), strict=True))
    cells = [str(dim)]
    for chosen in (factors <= GOOD, factors > FAR_OFF):
        cells.append(f"{np.sum(chosen & ~answered):,} of {chosen.sum():,}")
    for chosen in (answered, ~answered):
        cells.append(f"{factors[chosen].max():.2g}" if chosen.any() else "")
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print(
        f"| dim | Refused, within {GOOD} times | Refused, off by over {FAR_OFF} times "
        "| Worst factor answered | Worst factor refused |"
    )
    for dim in DIMS:
        print(row(dim), flush=True)
