"""Count how often scikit-learn's Gaussian process takes all of a network's labels for noise.

It prints the figures of docs/learning.md, for 100 seeded problems and default settings. The
constants of `fastntk/learning/tuning.py` were chosen on the seeds from 1,000 on.
"""

import argparse
import itertools
import math
import warnings
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import WhiteKernel

from fastntk.sklearn import NNGP, NTK

PROBLEMS = 100
ROWS = 50
TEST_ROWS = 200
QUICK = ["relu", "leaky_relu", "abs", "erf", "gelu"]  # whose Gram matrices have closed forms
ACTIVATIONS = [*QUICK, *QUICK, "tanh", "sigmoid", "silu", "softplus"]
COLLAPSED = 0.5  # R² on the training rows; the labels' noise leaves over 0.97 to be had


class Problem(NamedTuple):
    network: object
    X: np.ndarray  # the training rows, then the test rows
    y: np.ndarray


class Scores(NamedTuple):
    train: float  # R² on the training rows
    test: float  # and on fresh ones


class Candidate(NamedTuple):
    """A setting of the variances and the noise."""

    log_likelihood: float
    score: float  # R² on fresh rows


def draw_network(random, dim):
    keywords = {
        "depth": int(random.integers(1, 31)),
        "activation": str(random.choice(ACTIVATIONS)),
        "weight_var": float(random.choice([1, 1.5, 2, 2, 3])),
        "bias_var": float(random.choice([0.01, 0.1, 0.1, 1])),
    }
    if random.random() < 0.2:
        keywords["input_var"] = 1 / dim
    if random.random() < 0.3:
        return NNGP(**keywords)
    return NTK(beta=float(random.choice([0, 0, 0, 0.5])), **keywords)


def draw(seed):
    random = np.random.default_rng(seed)
    dim = int(random.choice([1, 2, 3, 5]))
    X = random.standard_normal((ROWS + TEST_ROWS, dim))
    targets = [np.sin(X[:, 0]), X.sum(axis=1) / math.sqrt(dim), np.tanh(2 * X[:, 0]) + 1]
    y = targets[random.integers(len(targets))]
    y = y + random.choice([0, 0.1]) * random.standard_normal(len(y))
    scale = 10 ** random.uniform(-2, 2)
    return Problem(draw_network(random, dim), X, scale * y)


def scores(problem):
    """Fit a Gaussian process with its default settings, and score it."""
    network, X, y = problem
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # clean labels end at the least noise
        process = GaussianProcessRegressor(network + WhiteKernel(0.1)).fit(X[:ROWS], y[:ROWS])
    return Scores(process.score(X[:ROWS], y[:ROWS]), process.score(X[ROWS:], y[ROWS:]))


def candidates(gram, y):
    """Yield one for each noise, given the kernel between all rows and the training rows.

    With the training rows' eigenvalues λ, and the labels' components p along their eigenvectors,
    the log-likelihood is −Σ (p²/(λ + noise) + log(λ + noise))/2, but for a constant.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(gram[:ROWS])
    components = y[:ROWS] @ eigenvectors
    to_fresh_rows = gram[ROWS:] @ eigenvectors
    for noise in np.geomspace(1e-5, 1e5, 41):
        variances = abs(eigenvalues) + noise
        log_likelihood = -np.sum(components**2 / variances + np.log(variances)) / 2
        misses = to_fresh_rows @ (components / variances) - y[ROWS:]
        yield Candidate(log_likelihood, 1 - np.mean(misses**2) / y[ROWS:].var())


def available_score(problem):
    """Return R² on fresh rows where the likelihood is highest on a grid of all settings."""
    X = problem.X[: 2 * ROWS]
    y = problem.y[: 2 * ROWS]
    grid = []
    for weight_var, bias_var in itertools.product(np.geomspace(0.1, 1e5, 61), (1e-5, 1, 100)):
        network = clone(problem.network).set_params(weight_var=weight_var, bias_var=bias_var)
        try:
            gram = network(X, X[:ROWS])
        except ValueError:  # a variance past its limit
            continue
        grid += candidates(gram, y)
    return max(grid).score


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first_seed", nargs="?", type=int, default=0)
    first_seed = parser.parse_args().first_seed
    problems = [draw(seed) for seed in range(first_seed, first_seed + PROBLEMS)]
    train, test = np.transpose([scores(problem) for problem in problems])
    poor = list(itertools.compress(problems, train < COLLAPSED))
    collapsed = [problem for problem in poor if available_score(problem) >= COLLAPSED]
    print(f"R² below {COLLAPSED} on the training rows: {len(poor)} of {PROBLEMS}")
    print(f"Of those, collapsed, as the likeliest setting predicts well: {len(collapsed)}")
    print(f"R² over {COLLAPSED} on fresh rows: {np.sum(test > COLLAPSED)} of {PROBLEMS}")
    print(f"Median R² on fresh rows: {np.median(test):.3f}")


if __name__ == "__main__":
    main()
