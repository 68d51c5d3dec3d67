"""Every feature, over all activations, keywords and interfaces"""

import functools
import subprocess
import sys

import numpy as np
from networks import NAMES, cancer_rows, forget, network
from sklearn.gaussian_process import GaussianProcessRegressor

import fastntk
import fastntk.sklearn

SMALL = cancer_rows(200)
LARGE = cancer_rows(3000)
TARGET = {1: 1, 2: 0.5}
SLOW = 3.0  # seconds
WORST = 5


def fit_and_predict(kernel, x):
    model = fastntk.fit(kernel, x, x[:, 0], 1e-3)
    return model.predict(SMALL + 0.01), model.loo_error


def gaussian_process(kernel):
    """Take one step of scikit-learn's search for the hyperparameters."""
    adapter = getattr(fastntk.sklearn, type(kernel).__name__)(**kernel.parameters())
    process = GaussianProcessRegressor(adapter, alpha=1e-2, optimizer=None).fit(SMALL, SMALL[:, 0])
    return process.log_marginal_likelihood(adapter.theta, eval_gradient=True)


def command(kernel, name, *options):
    arguments = [sys.executable, "-m", "fastntk", name, str(kernel), *options]
    done = subprocess.run(arguments, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ValueError(done.stderr)


IN_PYTHON = {
    "100 coefficients": lambda k: k.taylor(100),
    "2,000 coefficients": lambda k: k.taylor(2000),
    "20 eigenvalues at dim 3": lambda k: k.eigenvalues(3, 19),
    "20 eigenvalues at dim 784": lambda k: k.eigenvalues(784, 19),
    "the eigenvalues of the 10-cube": lambda k: k.eigenvalues(10, 10, domain="cube"),
    "a remainder": lambda k: k.remainder(20),
    "a comparison with Laplace": lambda k: fastntk.compare(k, fastntk.Laplace()).relation,
    "a learning curve": lambda k: fastntk.learning_curve(
        k, 16, [10, 100, 1000], TARGET, noise=0.01
    ),
    "a training curve": lambda k: fastntk.training_curve(k, 16, 100, [1, 100, 1e4], TARGET),
    "values at 1,000 cosines": lambda k: k(np.linspace(-1, 1, 1000)),
    "a fit on 200 rows": lambda k: fit_and_predict(k, SMALL),
    "a fit on 3,000 rows": lambda k: fit_and_predict(k, LARGE),
    "a Gaussian process on 200 rows in scikit-learn": gaussian_process,
}
BY_COMMAND = {
    "the command `table`": lambda k: command(k, "table", "--order", "100"),
    "the command `spectrum`": lambda k: command(k, "spectrum", "--dim", "8", "--degree", "20"),
}
# Each keyword goes with one activation of each engine and method.
VARIED = ("relu", "gelu", "tanh", "elu", "hard_tanh", "mish")
KEYWORDS = [
    {"depth": 10},
    {"residual": True},
    {"residual": True, "layer_norm": True},
    {"parameterization": "standard", "width": 256, "weight_var": 1 / 3, "input_var": 1 / 3},
]


def cells():
    """Yield the words of each cell, and its work."""
    for name, keywords in [(x, {}) for x in NAMES] + [(x, y) for x in VARIED for y in KEYWORDS]:
        has_word = name != "softsign"
        features = IN_PYTHON | (BY_COMMAND if has_word and not keywords else {})
        settings = "".join(
            f", {key}={value:.3g}" if isinstance(value, float) else f", {key}={value}"
            for key, value in keywords.items()
        )
        make = functools.partial(network, name, **keywords)
        for feature, work in features.items():
            yield f"{name}{settings}: {feature}", lambda work=work, make=make: work(make())


def test_the_grid(race):
    """Each cell runs once, with no activation examined and no table made."""
    subprocess.run([sys.executable, "-m", "fastntk", "compile"], capture_output=True, check=True)
    times = {}
    refused = []

    def run(words, work):
        try:
            work()
        except ValueError:
            refused.append(words)

    for words, work in cells():
        forget()
        times[words] = race.once(functools.partial(run, words, work), words)

    durations = np.array(list(times.values()))
    race.record(f"the median time of {len(times)} cells", 1e3 * np.median(durations), " ms")
    race.record(f"those that take over {SLOW:g} s", int((durations > SLOW).sum()), "")
    race.record("those that are refused", len(refused), "", "; ".join(refused))
    for words in sorted(times, key=times.get, reverse=True)[:WORST]:
        race.alone(words, times[words])
