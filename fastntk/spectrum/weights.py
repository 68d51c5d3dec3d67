"""The eigenvalue of degree ℓ of the kernel uⁿ, where n = ℓ + 2s, on the sphere of R^d:

    W = n! Γ(d/2) / (2ⁿ s! Γ(s + ℓ + d/2)) = [C(n, s)/2ⁿ] / C(s + ℓ + d/2 − 1, s + ℓ)

That is the Funk–Hecke integral of uⁿ. Differences of lgamma would lose log₁₀(n log n) digits. Here
Stirling's main terms are combined by hand into a few terms of one sign, so each logarithm is right
to a few eps of its own size. The binomial follows Loader, Fast and accurate computation of binomial
probabilities, 2000.
"""

import math

from fastntk._numerics.elementary import exp, log, log1p
from fastntk._numerics.stirling import LARGE, LOG_TWO_PI, any_stirling_error, stirling_error
from fastntk._runtime.jit import helper, inline
from fastntk._runtime.types import Floats

_LOG_ZERO = -1e300  # stands for −inf, so that differences are numbers
_LEAST_PRODUCT = 1e-20  # of ratios, between two exact values of W; its logarithm keeps the digits
_LARGEST_PRODUCT = 1e20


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
def _deviance(degree: float, s: float) -> float:
    """Return D = m·log(2m/n) + s·log(2s/n), the main term of −log(C(n, s)/2ⁿ).

    With m = ℓ + s and x = ℓ/n, D has two forms, and each keeps its digits where the other cancels:

        D = (n·log(1 − x²) + ℓ·log(m/s))/2     for small x,     D = n·log(1 + x) − s·log(m/s).
    """
    n = degree + 2 * s
    x = degree / n
    is_central = x < 0.5
    first_log = log1p(-x * x if is_central else x)
    log_ratio = log1p(degree / s)
    central = (n * first_log + degree * log_ratio) / 2
    skewed = n * first_log - s * log_ratio
    return float(central if is_central else skewed)


@inline
def log_weight(degree: float, s: float, half_dim: float, half_dim_error: float) -> float:
    """Return log W for real s from `stirling.LARGE` on, given Stirling's error at half_dim.

    With m = ℓ + s and q = d/2, and D as above, it is Stirling's errors plus

        log √(n·(m + q)/(s·q)) − D − m·log(1 + q/m) − q·log(1 + m/q).

    It has no branch, so that a loop over it vectorises.
    """
    m = degree + s
    n = degree + 2 * s
    q = half_dim
    multiset = m * log1p(q / m) + q * log1p(m / q)
    errors = stirling_error(n) - stirling_error(s) - stirling_error(m + q) + half_dim_error
    return float((errors + log(n / s * ((m + q) / q)) / 2) - _deviance(degree, s) - multiset)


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
def log_sum(logs: Floats) -> float:
    """Return log Σ e^logs, adding the last and usually smallest terms first."""
    top = _LOG_ZERO
    for term in logs:
        top = max(top, term)
    total = 0.0
    for s in range(len(logs) - 1, -1, -1):
        total += exp(logs[s] - top)
    return top + math.log(total)


@helper
def log_weighted_sum(logs: Floats, degree: float, half_dim: float) -> float:
    """Return log Σ_s e^logs[s]·W, and use `logs` up.

    W is a running product of its ratios, times an exact value that is renewed now and then.
    """
    half_dim_error = any_stirling_error(half_dim)
    log_exact = log_first_weight(degree, half_dim)
    product = 1.0
    for s in range(len(logs)):
        if s >= LARGE and not _LEAST_PRODUCT < product < _LARGEST_PRODUCT:
            log_exact = log_weight(degree, float(s), half_dim, half_dim_error)
            product = 1.0
        logs[s] += log_exact + math.log(product)
        product *= weight_ratio(degree, float(s), half_dim)
    return log_sum(logs)
