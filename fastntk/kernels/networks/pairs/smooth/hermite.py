"""The Hermite coefficients g_j of φ′, for rows of moderate variance, by the trapezoid rule.

With the normalised Hermite polynomials H_j and a standard normal z, g_j(q) = E[φ′(√q·z) H_j(z)].
Gram entries need them only to an absolute accuracy. The trapezoid rule on the real line gives
that, as it converges geometrically for analytic integrands (Trefethen and Weideman, 2014).
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.kernels.networks.activations.smooth import Smooth, Tabled

_MOST_TERMS = 800  # more would take as long as the mixture's closed forms
_DECAY = 20.5  # the pole·√(j/q) from which on g_j² is negligible
_SPARE_TERMS = 8  # for small variances, where that law has not set in
_GRANULE = 16  # counts are multiples of this, so that few rules are ever made
_REACH = 9.0  # at which the normal density, and its Fourier transform, have fallen to 1e-18
_SPARE_FREQUENCY = 9  # for that of φ′ itself
_SPARE_REACH = 4  # for the growth of the polynomials


class _Rule(NamedTuple):
    """Means of functions of one parity, as weighted sums of their values at nodes z ≥ 0."""

    nodes: Floats
    of_mean: Floats  # the weights for the mean of an even function
    of_terms: Floats  # a row of weights for each g_j


def count(activation: Smooth, variance: float) -> int:
    """Return how many terms of one parity reach 1e-15, or 0 if the mixture is quicker.

    The g_j² fall like exp(−2·pole·√(j/q)), times a power.
    """
    if not isinstance(activation, Tabled):
        return 0
    last_order = variance * (_DECAY / activation.pole) ** 2
    terms = _GRANULE * math.ceil((last_order / 2 + _SPARE_TERMS) / _GRANULE)
    return terms if terms <= _MOST_TERMS else 0


@functools.cache
def _rule(terms: int, parity: int) -> _Rule:
    """Return the rule for so many g_j. Its step resolves the frequency 2√j of the last."""
    step = 2 * math.pi / (2 * math.sqrt(2 * terms) + _REACH + _SPARE_FREQUENCY)
    z = np.arange(0, _REACH + _SPARE_REACH, step)
    copies = np.where(z, 2, 1)  # each node but 0 stands for −z too
    weights = copies * step * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)

    polynomials = [np.ones(len(z)), z]  # √(j + 1)·H_{j+1} = z·H_j − √j·H_{j−1}
    for j in range(1, 2 * terms):
        following = z * polynomials[j] - math.sqrt(j) * polynomials[j - 1]
        polynomials.append(following / math.sqrt(j + 1))
    return _Rule(z, weights, weights * np.array(polynomials[parity : 2 * terms : 2]))


def coefficients(activation: Tabled, variances: Any, terms: int) -> Any:
    """Return a row of E φ and a row for each g_j, with a column for each real or complex variance.

    The sums go by `einsum`, as BLAS would start threads of its own.
    """
    rule = _rule(terms, 1 if activation.linear else 0)
    x = np.outer(rule.nodes, np.sqrt(variances))
    if activation.linear:
        even_part = activation.value(np, x) - activation.linear * x
        means = np.einsum("k,kn->n", rule.of_mean, even_part)
    else:
        means = np.full_like(variances, activation.mixture.constant)
    return np.vstack([means, np.einsum("jk,kn->jn", rule.of_terms, activation.derivative(x))])
