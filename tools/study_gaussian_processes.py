"""Count how often scikit-learn's Gaussian process takes all of a network's labels for noise.

python tools/study_gaussian_processes.py [FIRST_SEED]

It prints the figures of docs/learning.md, for 100 seeded problems and default settings. The
constants of `fastntk/learning/tuning.py` were chosen on the seeds from 1,000 on.
"""

import itertools
import math
import sys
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
    train: float
    test: float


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
    network, X, y = problem
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # clean labels end at the least noise
        process = GaussianProcessRegressor(network + WhiteKernel(0.1)).fit(X[:ROWS], y[:ROWS])
    return Scores(process.score(X[:ROWS], y[:ROWS]), process.score(X[ROWS:], y[ROWS:]))


def available_score(problem):
    """Return R² on fresh rows where the likelihood is highest on a grid of all settings."""
    X = problem.X[: 2 * ROWS]
    y = problem.y[: 2 * ROWS]
    noises = np.geomspace(1e-5, 1e5, 41)[:, None]
    tried = []
    for weight_var, bias_var in itertools.product(np.geomspace(0.1, 1e5, 61), (1e-5, 1, 100)):
        changed = clone(problem.network).set_params(weight_var=weight_var, bias_var=bias_var)
        try:
            gram = changed(X, X[:ROWS])
        except ValueError:  # a variance past its limit
            continue
        values, vectors = np.linalg.eigh(gram[:ROWS])
        variances = abs(values) + noises
        along = y[:ROWS] @ vectors
        likelihoods = -np.sum(along**2 / variances + np.log(variances), axis=1) / 2
        misses = (along / variances) @ (gram[ROWS:] @ vectors).T - y[ROWS:]
        tried += zip(likelihoods, 1 - np.mean(misses**2, axis=1) / y[ROWS:].var(), strict=True)
    return max(tried)[1]


if __name__ == "__main__":
    first = int(sys.argv[1]) if sys.argv[1:] else 0
    problems = [draw(seed) for seed in range(first, first + PROBLEMS)]
    train, test = np.transpose([scores(problem) for problem in problems])
    poor = list(itertools.compress(problems, train < COLLAPSED))
    collapsed = [problem for problem in poor if available_score(problem) >= COLLAPSED]
    print(f"R² below {COLLAPSED} on the training rows: {len(poor)} of {PROBLEMS}")
    print(f"Of those, collapsed, as the likeliest setting predicts well: {len(collapsed)}")
    print(f"R² over {COLLAPSED} on fresh rows: {np.sum(test > COLLAPSED)} of {PROBLEMS}")
    print(f"Median R² on fresh rows: {np.median(test):.3f}")
