"""The eigenvalue of degree ℓ of the kernel uⁿ, where n = ℓ + 2s, on the sphere of R^d:

    W = n! Γ(d/2) / (2ⁿ s! Γ(s + ℓ + d/2)) = [C(n, s)/2ⁿ] / C(s + ℓ + d/2 − 1, s + ℓ)

Differences of lgamma would lose log₁₀(n log n) digits. Here Stirling's main terms are combined by
hand into a few terms of one sign, so each logarithm is right to a few eps of its own size.
"""

import math

from fastntk._runtime.jit import inline, jit

_STIRLING = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_STIRLING_FROM = 12.0  # where the next term is below eps
_LOG_TWO_PI = math.log(2 * math.pi)


@inline
def _stirling_error(x: float) -> float:
    """Return log Γ(x) − (x − 1/2) log x + x − log √(2π)."""
    if x < _STIRLING_FROM:
        return math.lgamma(x) - (x - 0.5) * math.log(x) + x - _LOG_TWO_PI / 2
    inverse, total = 1 / x, 0.0
    for coefficient in _STIRLING:
        total = total * (inverse * inverse) + coefficient
    return total * inverse


@jit
def log_multiset(m: float, q: float) -> float:
    """Return log C(m + q − 1, m) = log Γ(m + q)/(Γ(m + 1) Γ(q))."""
    if m == 0 or q == 1:
        return 0.0
    main = m * math.log1p(q / m) + q * math.log1p(m / q)
    errors = _stirling_error(m + q) - _stirling_error(m) - _stirling_error(q)
    return main + errors + (math.log(q / (m * (m + q))) - _LOG_TWO_PI) / 2


@jit
def log_weight(degree: float, s: float, half_dim: float) -> float:
    """Return log W, for real s ≥ 0."""
    m, n = degree + s, degree + 2 * s
    if s == 0:
        return -n * math.log(2) - log_multiset(m, half_dim)
    skew = degree / n
    if skew < 0.5:
        deviance = n / 2 * math.log1p(-skew * skew) + degree * math.atanh(skew)
    else:
        deviance = s * math.log(2 * s / n) + m * math.log1p(skew)
    errors = _stirling_error(n) - _stirling_error(s) - _stirling_error(m)
    binomial = errors - deviance + (math.log(n / (s * m)) - _LOG_TWO_PI) / 2
    return binomial - log_multiset(m, half_dim)
