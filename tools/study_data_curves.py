"""Hold the extrapolations of `data_curve` against regressions on rows that it has not seen.

It prints the table of docs/training.md, for 200 seeded tasks of each regime: with noise; with noise
and a kernel whose interpolation peak is near the rows at hand; and in few dimensions without noise,
where curves are steep. The constants of `fastntk/learning/extrapolation.py` were chosen on the
seeds from 10,000 on.
"""

import argparse
import math
from typing import NamedTuple

import numpy as np

from fastntk import NNGP, NTK, ExpPower, Laplace, Matern, Polynomial, data_curve, fit

WITH_NOISE = "With noise"
NEAR_A_PEAK = "Near a peak"
NO_NOISE = "No noise"
REGIMES = (WITH_NOISE, NEAR_A_PEAK, NO_NOISE)
FEW_DIMS = (1, 2, 3, 5, 10)
DIMS = (*FEW_DIMS, 20, 50, 100, 300)
TASKS = 200
TEST_ROWS = 1500
TRAINING_SETS = 3


class Task(NamedTuple):
    kernel: object
    ridge: float
    rows: np.ndarray  # those at hand come first, then the test rows, then the training sets
    labels: np.ndarray
    at_hand: int  # the rows that `data_curve` sees
    samples: int  # the size that it is asked about


class Outcome(NamedTuple):
    error: float  # nan if the task is refused
    stderr: float
    real: float  # the error of regressions on fresh rows
    is_ordinary: bool


def draw_kernel(random, dim):
    depth = int(random.integers(1, 6))
    length = math.sqrt(dim) * random.choice([0.5, 1, 2])
    kernels = [
        NTK(depth),
        NTK(depth, bias_var=0.1, input_var=1 / dim),
        NNGP(depth, bias_var=0.1, input_var=1 / dim),
        NTK(depth, activation="erf", bias_var=0.1, input_var=1 / dim),
        Laplace(length),
        Matern(2.5, length),
        ExpPower(2, 2 * length**2),
        NTK(0),
        Polynomial([1, 2 / dim, 1 / dim**2]),
    ]
    return kernels[random.integers(len(kernels))]


def draw_rows(random, count, dim):
    """Return normal, uniform, correlated or clustered rows, with columns of variance about 1."""
    rows = random.standard_normal((count, dim))
    shapes = ["normal", "uniform", "correlated", "clustered"]
    shape = shapes[random.integers(len(shapes))]
    if shape == "uniform":
        return random.uniform(-math.sqrt(3), math.sqrt(3), (count, dim))
    if shape == "correlated":
        variances = 1 / np.arange(1, dim + 1)
        return rows * np.sqrt(variances / variances.mean())
    if shape == "clustered":
        centres = random.standard_normal((5, dim))
        return (rows + centres[random.integers(5, size=count)]) / math.sqrt(2)
    return rows


def draw_target(random, rows):
    """Return a function of a few directions, with a variance of 1."""
    projections = rows @ random.standard_normal((rows.shape[1], 3))
    a, b, c = (projections / projections.std(axis=0)).T
    targets = [a, np.sin(2 * a), a + b * c, abs(a) + np.tanh(b), np.sign(a), a + np.cos(b) + c**2]
    target = targets[random.integers(len(targets))]
    return target / target.std()


def draw_nearly_polynomial_kernel(random, peak):
    """Return a dimension, and a kernel whose error peaks at about so many samples."""
    if random.integers(3) == 0:
        dim = max(round(math.sqrt(2 * peak)) - 1, 1)
        return dim, Polynomial([1, 2 / dim, 1 / dim**2])
    dim = round(peak)
    kernels = [NTK(0), ExpPower(2, 30 * dim), NNGP(1, activation="erf", input_var=0.3 / dim)]
    return dim, kernels[random.integers(len(kernels))]


def draw(seed, regime=WITH_NOISE):
    random = np.random.default_rng(seed)
    at_hand = int(random.choice([30, 60, 100, 200, 300, 500]))
    samples = round(at_hand * random.choice([1.25, 1.5, 2, 3, 4]))
    if regime == NEAR_A_PEAK:
        peak = at_hand * 2 ** random.uniform(-2, 3)
        dim, kernel = draw_nearly_polynomial_kernel(random, peak)
    else:
        dim = int(random.choice(FEW_DIMS if regime == NO_NOISE else DIMS))
        kernel = draw_kernel(random, dim)
    rows = draw_rows(random, at_hand + TEST_ROWS + TRAINING_SETS * samples, dim)
    noise = random.choice([0.01, 0.1, 0.3, 0.5, 1])
    if regime == NO_NOISE:
        noise = 0
    labels = draw_target(random, rows) + noise * random.standard_normal(len(rows))
    ridge = random.choice([0, 1e-4, 1e-2, 0.1, 1]) * kernel.diag(rows).mean()
    return Task(kernel, ridge, rows, labels, at_hand, samples)


def real_error(task, samples):
    """Return the mean test error of regressions on fresh rows, or nan if `fit` refuses them."""
    test = slice(task.at_hand, task.at_hand + TEST_ROWS)
    errors = []
    for start in test.stop + samples * np.arange(TRAINING_SETS):
        train = slice(start, start + samples)
        try:
            model = fit(task.kernel, task.rows[train], task.labels[train], task.ridge)
            errors.append(np.mean((model.predict(task.rows[test]) - task.labels[test]) ** 2))
        except ValueError:
            return math.nan
    return np.mean(errors)


def outcome(task):
    """A task is ordinary if its real error, now and later, is at most twice that of guessing 0."""
    real = real_error(task, task.samples)
    worst = np.max([real, real_error(task, task.at_hand)])
    is_ordinary = bool(worst <= 2 * np.mean(task.labels**2))
    rows = task.rows[: task.at_hand]
    labels = task.labels[: task.at_hand]
    try:
        curve = data_curve(task.kernel, rows, labels, task.samples, task.ridge)
    except ValueError:
        return Outcome(math.nan, math.nan, real, is_ordinary)
    return Outcome(curve.error, curve.stderr, real, is_ordinary)


def summary(outcomes):
    """Return a column of the table, by the names of its rows."""
    error, stderr, real, is_ordinary = map(np.array, zip(*outcomes, strict=True))
    is_answered = np.isfinite(error)
    misses = abs(error - real)[is_answered]
    return {
        "Tasks that are ordinary": is_ordinary.mean(),
        "Tasks answered": is_answered.mean(),
        "Ordinary tasks answered": is_answered[is_ordinary].mean(),
        "Answers within two `stderr` of the real error": np.mean(misses <= 2 * stderr[is_answered]),
        "Median `stderr`, over the error": np.median((stderr / error)[is_answered]),
        "Median miss, over the real error": np.nanmedian(misses / real[is_answered]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first_seed", nargs="?", type=int, default=0)
    first_seed = parser.parse_args().first_seed
    seeds = range(first_seed, first_seed + TASKS)
    columns = [summary([outcome(draw(seed, regime)) for seed in seeds]) for regime in REGIMES]
    print("| |", *(f"{regime} |" for regime in REGIMES))
    for name in columns[0]:
        print(f"| {name} |", *(f"{column[name]:.1%} |" for column in columns))


if __name__ == "__main__":
    main()
