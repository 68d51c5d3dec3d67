"""The activations and the rows that several benchmarks share."""

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits

from fastntk import NNGP, NTK, Activation
from fastntk.kernels.networks.activations.catalogue import BY_NAME

MIXTURE = ("relu", "tanh", "elu")
NAMES = [*BY_NAME, "mixture", "softsign"]


def _standardised(columns):
    columns = columns[:, columns.std(axis=0) > 0]
    return (columns - columns.mean(axis=0)) / columns.std(axis=0) / np.sqrt(columns.shape[1])


CANCER = _standardised(load_breast_cancer().data)
DIGITS = _standardised(load_digits().data)


def cancer_rows(count):
    """Return real rows, and past the 569 that there are, real ones with a little noise."""
    if count <= len(CANCER):
        return CANCER[:count]
    draws = np.random.default_rng(0)
    chosen = CANCER[draws.integers(len(CANCER), size=count)]
    return chosen + 0.02 * draws.standard_normal(chosen.shape)


def forget():
    """Drop what has been found out about the named activations, and with it all their tables."""
    for activation in BY_NAME.values():
        vars(activation).pop("shape", None)


def network(name, depth=3, **keywords):
    """Return a network with `bias_var=0.1`. Softsign is made anew, so it has no tables yet."""
    activation = name
    if name == "mixture":
        activation = [MIXTURE[k % len(MIXTURE)] for k in range(depth)]
    if name == "softsign":
        activation = Activation(lambda x, m: x / (1 + abs(x)), kinks=[0])
    family = NNGP if name == "step" else NTK
    return family(depth, activation=activation, bias_var=0.1, **keywords)
