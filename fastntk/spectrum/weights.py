"""The eigenvalue of degree ℓ of the kernel uⁿ, where n = ℓ + 2s, on the sphere of R^d:

    W = n! Γ(d/2) / (2ⁿ s! Γ(s + ℓ + d/2)) = [C(n, s)/2ⁿ] / C(s + ℓ + d/2 − 1, s + ℓ)

Differences of lgamma would lose log₁₀(n log n) digits. Here Stirling's main terms are combined by
hand into a few terms of one sign, so each logarithm is right to a few eps of its own size.
"""

import math

from fastntk._numerics.elementary import exp, log, log1p
from fastntk._numerics.stirling import LARGE, LOG_TWO_PI, any_stirling_error, stirling_error
from fastntk._runtime.jit import helper, inline
from fastntk._runtime.types import Floats


@helper
def log_multiset(m: float, q: float) -> float:
    """Return log C(m + q − 1, m) = log Γ(m + q)/(Γ(m + 1) Γ(q))."""
    if m == 0 or q == 1:
        return 0.0
    main = m * math.log1p(q / m) + q * math.log1p(m / q)
    errors = any_stirling_error(m + q) - any_stirling_error(m) - any_stirling_error(q)
    return main + errors + (math.log(q / (m * (m + q))) - LOG_TWO_PI) / 2


@inline
def log_first_weight(degree: float, half_dim: float) -> float:
    """Return log W at s = 0."""
    if degree == 1:
        return -math.log(2 * half_dim)
    return -degree * math.log(2) - log_multiset(degree, half_dim)


@inline
def weight_ratio(degree: float, s: float, half_dim: float) -> float:
    """Return W at s + 1 over W at s."""
    n = degree + 2 * s
    return (n + 1) * (n + 2) / (4 * (s + 1) * (s + degree + half_dim))


@inline
def log_weight(degree: float, s: float, half_dim: float, its_error: float) -> float:
    """Return log W for real s from `stirling.LARGE` on, given Stirling's error at half_dim.

    It has no branch, so that a loop over it vectorises.
    """
    m, n, q = degree + s, degree + 2 * s, half_dim
    skew = degree / n
    central = skew < 0.5
    first, second = log1p(-skew * skew if central else skew), log1p(degree / s)
    deviance = (n * first + degree * second) / 2 if central else n * first - s * second
    multiset = m * log1p(q / m) + q * log1p(m / q)
    errors = stirling_error(n) - stirling_error(s) - stirling_error(m + q) + its_error
    return float((errors + log(n / s * ((m + q) / q)) / 2) - deviance - multiset)


@inline
def any_log_weight(degree: float, s: float, half_dim: float) -> float:
    """Return log W for any real s from 0 on."""
    if s >= LARGE:
        return log_weight(degree, s, half_dim, any_stirling_error(half_dim))
    binomial = log_multiset(s, s + degree + 1) - (degree + 2 * s) * math.log(2)
    return binomial - log_multiset(s + degree, half_dim)


@inline
def peak_of_weight(degree: float, half_dim: float) -> float:
    """Return the s at which `weight_ratio` is 1, moved half a step on. W rises up to there."""
    return (degree * (degree - 1) + 2 - 4 * half_dim) / (4 * half_dim - 2) + 0.5


@helper
def log_sum(terms: Floats) -> float:
    top, total = -1e300, 0.0
    for term in terms:
        top = max(top, term)
    for s in range(len(terms) - 1, -1, -1):
        total += exp(terms[s] - top)
    return top + math.log(total)


@helper
def log_weighted_sum(terms: Floats, degree: float, half_dim: float) -> float:
    """Return log Σ_s e^terms[s]·W, with W as a product of ratios between a few exact values."""
    anchor, product = log_first_weight(degree, half_dim), 1.0
    error = any_stirling_error(half_dim)
    for s in range(len(terms)):
        if s >= LARGE and not 1e-20 < product < 1e20:
            anchor, product = log_weight(degree, float(s), half_dim, error), 1.0
        terms[s] += anchor + math.log(product)
        product *= weight_ratio(degree, float(s), half_dim)
    return log_sum(terms)
