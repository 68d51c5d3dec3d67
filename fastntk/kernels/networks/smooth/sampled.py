"""Tables of Hermite coefficients for rows of moderate variance, by the trapezoid rule."""

import functools
import math
from typing import Any

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.kernels.networks.activations.smooth import GATE, RAMP, STEP, Smooth

_MOST = 400  # terms; more would take as long as the mixture's closed forms
_REACH = 9.0  # in z, where the normal density has fallen to 1e-18


def count(row: Smooth, variance: float) -> int:
    """Return how many terms of one parity reach 1e-15, or 0 if that is too many.

    g_j² falls like exp(−π·width·√(j/q)), times a power.
    """
    terms = 16 * math.ceil((variance * (41 / (math.pi * row.width)) ** 2 / 2 + 8) / 16)
    return 0 if row.is_closed or not terms <= _MOST else terms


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


def table(row: Smooth, variances: Any, terms: int) -> Any:
    """Return a row of E φ and rows of the g_j, with a column for each real or complex variance."""
    z, weights = _rule(terms, int(row.shape != STEP))
    x = np.outer(z, np.sqrt(variances)) / row.width
    turned = np.tanh(x)
    if row.shape == STEP:
        slopes, means = row.height / row.width * (1 - turned * turned), row.middle + 0 * variances
    else:  # φ′ − 1/2, and the even part of φ
        slopes = (turned + (row.shape == GATE) * x * (1 - turned * turned)) / 2
        even = np.log(2 * np.cosh(x)) if row.shape == RAMP else x * turned
        means = np.einsum("k,kn->n", weights[0], even)
    return np.vstack([means, np.einsum("jk,kn->jn", weights[1:], slopes)])
