"""The Hermite coefficients g_j of φ′, for rows of moderate variance, by the trapezoid rule.

With the normalised Hermite polynomials H_j and a standard normal z, g_j(q) = E[φ′(√q·z) H_j(z)].
Gram entries need them only to an absolute accuracy. The trapezoid rule on the real line gives
that, as it converges geometrically for analytic integrands (Trefethen and Weideman, 2014).
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._runtime.types import Floats, Integers
from fastntk.gram import dense
from fastntk.kernels.networks.activations.smooth import Smooth, Tabled

MOST_TERMS = 2048
_DECAY = 20.5  # the pole·√(j/q) from which on g_j² is negligible
_SPARE_TERMS = 8  # for small variances, where that law has not set in
# The numbers of terms that have a rule. Past the last, the mixture's closed forms are quicker.
_COUNTS = np.array([16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, MOST_TERMS, 0])
_LEFT_OUT = 0.05  # the share of rows that may be too wide; each takes 15 others to the mixture
_REACH = 9.0  # at which the normal density, and its Fourier transform, have fallen to 1e-18
_SPARE_FREQUENCY = 9  # for that of φ′ itself
_SPARE_REACH = 4  # for the growth of the polynomials


class _Rule(NamedTuple):
    """Means of functions of one parity, as weighted sums of their values at nodes z ≥ 0."""

    nodes: Floats
    of_mean: Floats  # the weights for the mean of an even function
    of_terms: Floats  # a row of weights for each g_j


def count(activation: Smooth, variances: Floats, may_leave_out: bool) -> int:
    """Return how many terms of one parity reach 1e-15 in a layer, or 0 if the mixture is quicker.

    That is so if a row is too wide for any rule, unless a few such rows may be left to the mixture.
    """
    if not isinstance(activation, Tabled):
        return 0
    own_counts = _own_counts(activation, variances)
    too_wide = np.count_nonzero(own_counts == 0)
    if too_wide > may_leave_out * _LEFT_OUT * len(variances):
        return 0
    return int(own_counts.max())


def _own_counts(activation: Tabled, variances: Floats) -> Any:
    """Return what rows need beside their like, as the g_j fall like exp(−pole·√(j/q))."""
    return _rounded_up(variances * ((_DECAY / activation.pole) ** 2 / 2))


def _rounded_up(terms: Any) -> Any:
    return _COUNTS[_COUNTS[:-1].searchsorted(terms + _SPARE_TERMS)]


def counts(activation: Tabled, variances: Floats, most: int) -> Integers:
    """Return how many terms rows need in a layer whose `count` is `most`, or 0 if too many.

    A product of two g_j falls by the sum of their rates, so one wide row costs the others little.
    """
    with np.errstate(divide="ignore"):
        own_rates = activation.pole / _DECAY * np.sqrt(2 / variances)  # 1/√count
    least_rate = 1 / math.sqrt(most - _SPARE_TERMS)
    needed = np.minimum((2 / (own_rates + least_rate)) ** 2, most - _SPARE_TERMS)
    return np.where(_own_counts(activation, variances), _rounded_up(needed), 0)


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


def _sums(values: Any, weights: Floats) -> Any:
    """Return values·weightsᵀ, for real or complex values. BLAS would start threads of its own."""
    if np.iscomplexobj(values):
        return _sums(values.real.copy(), weights) + 1j * _sums(values.imag.copy(), weights)
    sums = np.empty((len(values), len(weights)))
    dense.products(values, weights, sums)
    return sums


def coefficients(activation: Tabled, variances: Any, terms: int) -> Any:
    """Return a row for each real or complex variance, with E φ and then so many g_j."""
    rule = _rule(terms, 1 if activation.linear else 0)
    x = np.outer(np.sqrt(variances), rule.nodes)
    if activation.linear:
        even_part = activation.value(np, x) - activation.linear * x
        means = np.einsum("k,nk->n", rule.of_mean, even_part)
    else:
        means = np.full_like(variances, activation.mixture.constant)
    return np.column_stack([means, _sums(activation.derivative(x), rule.of_terms)])
