"""Tables of Hermite coefficients for rows of moderate variance, by the trapezoid rule."""

import functools
import math
from typing import Any

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.kernels.networks.activations.smooth import Smooth, Tabled

_MOST = 800  # terms; more would take as long as the mixture's closed forms
_REACH = 9.0  # in z, where the normal density has fallen to 1e-18


def count(activation: Smooth, variance: float) -> int:
    """Return how many terms of one parity reach 1e-15, or 0 if the mixture is quicker.

    g_j² falls like exp(−2·pole·√(j/q)), times a power.
    """
    if not isinstance(activation, Tabled):
        return 0
    terms = 16 * math.ceil((variance * (20.5 / activation.pole) ** 2 / 2 + 8) / 16)
    return terms if terms <= _MOST else 0


@functools.cache
def _rule(terms: int, first: int) -> tuple[Floats, Floats]:
    """Return nodes z ≥ 0, and a column for the mean and each g_j, for the even or odd j."""
    step = 2 * math.pi / (2 * math.sqrt(2 * terms) + _REACH + 9)
    z = np.arange(0, _REACH + 4, step)
    weights = np.where(z, 2, 1) * step * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    polynomials = [np.ones(len(z)), z]
    for j in range(1, 2 * terms):
        polynomials.append(
            (z * polynomials[j] - math.sqrt(j) * polynomials[j - 1]) / math.sqrt(j + 1)
        )
    return z, weights * np.array([polynomials[0], *polynomials[first : 2 * terms : 2]])


def table(activation: Tabled, variances: Any, terms: int) -> Any:
    """Return a row of E φ and rows of the g_j, with a column for each real or complex variance."""
    z, weights = _rule(terms, int(bool(activation.linear)))
    x = np.outer(z, np.sqrt(variances))
    means = activation.mixture.constant + 0 * variances
    if activation.linear:
        means = np.einsum("k,kn->n", weights[0], activation.value(np, x) - activation.linear * x)
    return np.vstack([means, np.einsum("jk,kn->jn", weights[1:], activation.derivative(x))])
