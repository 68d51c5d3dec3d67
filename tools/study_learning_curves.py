"""Hold `learning_curve` against real regressions, where it answers and where it refuses.

python tools/study_learning_curves.py

It prints the table of docs/spectrum.md: the worst factor between the real and the predicted error.
"""

import itertools

import numpy as np

from fastntk import NNGP, NTK, ExpPower, Laplace, Matern, learning_curve

KERNELS = [NTK(3, 0.1), NNGP(2), Laplace(), NTK(2, 0.5, activation="erf")]
KERNELS += [Matern(2.5), Matern(5.5), ExpPower(2), ExpPower(2, 8)]
DIMS, SAMPLES = (2, 3, 4, 5, 6, 8), (10, 30, 100, 300)
SHARES = np.array([0.1, 0.169, 0.249, 0.369, 0.499, 0.75, 0.9, 0.99])  # of n, that go into modes
TASKS = [({1: 1}, 0), ({1: 1, 2: 0.5}, 0), ({1: 1, 2: 0.5}, 0.1)]  # targets and noises
TRIALS, TEST_POINTS = 100, 200
LEAST_RIDGE = 1e-11  # of n·K(1); float64 cannot run a regression with less


def on_sphere(random, count, dim):
    points = random.standard_normal((count, dim))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def labels(target, x):
    dim = x.shape[1]
    harmonics = {1: x[:, 0] * dim**0.5, 2: x[:, 0] * x[:, 1] * (dim * (dim + 2)) ** 0.5}
    return sum(power**0.5 * harmonics[degree] for degree, power in target.items())


def real_errors(kernel, dim, n, ridges, random):
    """Return the mean test error for each ridge and task; the noise is averaged exactly."""
    errors = np.zeros((len(ridges), len(TASKS)))
    for _ in range(TRIALS):
        x, z = on_sphere(random, n, dim), on_sphere(random, TEST_POINTS, dim)
        values, vectors = np.linalg.eigh(kernel.gram(x))
        across = kernel.gram(z, x) @ vectors
        for (i, ridge), (j, (target, noise)) in itertools.product(
            enumerate(ridges), enumerate(TASKS)
        ):
            smoother = across / (values + ridge)
            misses = smoother @ (vectors.T @ labels(target, x)) - labels(target, z)
            errors[i, j] += np.mean(misses**2 + noise * (smoother**2).sum(axis=1)) / TRIALS
    return errors


def is_answered(*task):
    try:
        return bool(learning_curve(*task))
    except ValueError:
        return False


def factors(dim):
    """Return those of the settings that are answered, and of those that are refused."""
    random, found = np.random.default_rng(dim), {True: [], False: []}
    for kernel, n in itertools.product(KERNELS, SAMPLES):
        ridges = (1 - SHARES) * n * learning_curve(kernel, dim, n * SHARES, [1], check=False).kappa
        ridges = ridges[ridges > LEAST_RIDGE * n * kernel(1.0)]
        for ridge, errors in zip(ridges, real_errors(kernel, dim, n, ridges, random), strict=True):
            for (target, noise), real in zip(TASKS, errors, strict=True):
                task = kernel, dim, n, target, ridge, noise
                theory = learning_curve(*task, check=False).error
                found[is_answered(*task)].append(max(real / theory, theory / real))
    return found[True], found[False]


if __name__ == "__main__":
    print("| dim | Answered | Worst factor | Refused | Worst factor |")
    for dim in DIMS:
        cells = (f"{len(x)} | {max(x):.2g}" if x else "0 | " for x in factors(dim))
        print(f"| {dim} |", " | ".join(cells), "|", flush=True)
