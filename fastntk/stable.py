"""The one-sided stable density f, whose Laplace transform is exp(−s^a).

With b = 1 − a and M = b·(a/t)^(a/b), three forms of t·f(t) cover the line without cancellation:

    t^−a ≤ 1/2     (1/π) Σ_{j≥1} Γ(aj + 1) sin(πbj) t^(−aj)/j!
    M < e^−45      (1/π) ∫₀^∞ exp(−r + r^a t^−a cos πb) sin(r^a t^−a sin πb) dr     (only a near 1)
    otherwise      (a/πb) M e^−M ∫₀^π V exp(−M (V − 1)) dφ

where V = (sin aφ/(a sin φ))^(a/b) · sin bφ/(b sin φ) rises from 1 to infinity. The second form is
the inverse transform along the cut of s^a, and the first is its series (Pollard, The representation
of e^(−x^λ) as a Laplace integral, 1946). The third is Zolotarev's (One-dimensional Stable
Distributions, 1986).
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastntk._arguments import checks
from fastntk._numerics import double_double as dd
from fastntk._numerics.quadrature import log_integrals
from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.jit import jit
from fastntk._runtime.simd import fma
from fastntk._runtime.types import Floats, Integers

_SERIES_TERMS = 60  # each is at most about half the one before

_CUT_BELOW = -45.0  # log M; the second form's integrand has fallen to M where it first changes sign
_CUT_FALL = 60  # its integral ends where the exponent has fallen by so much, or else at
_CUT_END = 0.999  # this multiple of r = 1/b, just before that change of sign
_CUT_EDGES = [1e-12, 1e-5, 1e-2, 1]  # first guesses, as fractions of that end

_LARGEST_LOG_M = 707.0  # beyond it even the density's logarithm leaves float64
_LARGEST_LOG_V = 600.0  # the integrand is long gone there, and V is still a float
_SMALLEST_PHI = 1e-100  # stands for φ = 0, where the formula for V is 0/0
_GAUSSIAN_ABOVE = 1e12  # a·M; Zolotarev's integrand is a Gaussian but for a relative 1/(a·M)
_ZOLOTAREV_EDGES = np.array([1e-18, 1e-6, 1e-2, 0.4, 1.6, np.pi])  # first guesses, in ψ = π − φ
_EXCESS_TERMS = 16  # of the series of a sine, enough up to φ = π
_BATCH = 256  # integrals that a thread takes at a time


def _by_series(a: float, log_t: Floats) -> Scaled:
    """Return t·f(t) by the first form."""
    j = np.arange(1, _SERIES_TERMS + 1)
    # sin πbj = (−1)^(j+1) sin πaj, and the smaller of a and b gives it to more digits.
    sines = np.sin(np.pi * (1 - a) * j) if a > 0.5 else np.sin(np.pi * a * j) * (-1.0) ** (j + 1)
    terms = sines * [math.gamma(a * k + 1) / math.factorial(k) / math.pi for k in j]
    power = Scaled.exp(-a * log_t)
    with np.errstate(under="ignore"):
        return power * Scaled.of(np.polyval(terms[::-1], power.value()))


def _by_cut(a: float, log_t: Floats) -> Scaled:
    """Return t·f(t) by the second form, as far in r as its integrand is positive."""
    b = 1 - a
    log_cosine = math.log1p(-2 * math.sin(math.pi * b / 2) ** 2)  # of πb

    def log_integrand(i: Integers, r: Floats) -> Floats:
        log_ratio = -a * log_t[i, None] - b * np.log(r)  # log(r^a t^−a / r)
        phase = r * np.exp(log_ratio) * math.sin(math.pi * b)
        logs: Floats = r * np.expm1(log_ratio + log_cosine) + np.log(np.sin(phase))
        return logs

    ends = np.minimum(-_CUT_FALL / np.expm1(-a * log_t), _CUT_END / b)
    logs = log_integrals(log_integrand, np.outer(ends, _CUT_EDGES))
    return Scaled.exp(logs - math.log(math.pi))


def _excess_series(p: float, complement: float) -> Floats:
    """Return the series of (sin(pφ)/p − sin φ)/φ³ in φ², highest power first, given 1 − p too.

    The term of φ^(2k−2) is (−1)^k (p^2k − 1)/(2k + 1)!.
    """
    k = np.arange(_EXCESS_TERMS, 0, -1)
    log_p = math.log1p(-complement) if complement < 0.5 else math.log(p)
    sine_terms = [(-1) ** j / math.factorial(2 * j + 1) for j in k.tolist()]
    series: Floats = np.expm1(2 * k * log_p) * sine_terms
    return series


@jit
def _log_zolotarev_integrand(
    psi: Floats, m: Floats, a_over_b: float, a_series: Floats, b_series: Floats
) -> Floats:
    """Return log V − M (V − 1) at φ = π − ψ, with one M for each row.

    Each factor of V is 1 + (sin(pφ)/p − sin φ)/sin φ, so `_excess_series` keeps the digits of V −
    1.
    """
    logs = np.empty(psi.shape)
    for i in range(psi.shape[0]):
        for j in range(psi.shape[1]):
            phi = max(math.pi - psi[i, j], _SMALLEST_PHI)
            cube_over_sine = phi * phi * phi / math.sin(min(phi, psi[i, j]))
            a_excess = b_excess = 0.0
            for k in range(_EXCESS_TERMS):
                a_excess = fma(a_excess, phi * phi, a_series[k])
                b_excess = fma(b_excess, phi * phi, b_series[k])
            a_excess *= cube_over_sine
            b_excess *= cube_over_sine
            log_v = min(a_over_b * math.log1p(a_excess) + math.log1p(b_excess), _LARGEST_LOG_V)
            logs[i, j] = log_v - m[i] * math.expm1(log_v)
    return logs


@jit
def _write_peaks(
    a: float, t_mantissa: Floats, t_exponent: Floats, mantissa: Floats, exponent: Floats
) -> None:
    """Write M e^−M, with log M = log b + (a/b) log(a/t) to 31 digits, as e^−M needs them."""
    b = dd.subtract(dd.of(1.0), dd.of(a))
    log_b = dd.log(b)
    a_over_b = dd.divide(dd.of(a), b)
    for i in range(len(mantissa)):
        log_a_over_t = dd.subtract(
            dd.log(dd.divide(dd.of(a), dd.of(t_mantissa[i]))),
            dd.multiply(dd.of(t_exponent[i]), dd.LN2),
        )
        log_m = dd.add(log_b, dd.multiply(a_over_b, log_a_over_t))
        if not log_m.high < _LARGEST_LOG_M:
            log_m = dd.of(_LARGEST_LOG_M)
        m = dd.narrow(dd.exp(log_m), 0.0)
        peak = dd.exp(dd.subtract(log_m, m))
        mantissa[i] = peak.high
        exponent[i] = peak.exponent


def _by_zolotarev(a: float, t: Scaled, log_m: Floats) -> Scaled:
    """Return t·f(t) by the third form."""
    b = 1 - a
    m = np.exp(np.minimum(log_m, _LARGEST_LOG_M))
    peaks = Scaled.empty(len(m))
    _write_peaks(a, t.mantissa, t.exponent, peaks.mantissa, peaks.exponent)

    log_areas = (math.log(math.pi / (2 * a)) - log_m) / 2  # of the Gaussian, as V ≈ 1 + aφ²/2
    not_gaussian = np.flatnonzero(a * m < _GAUSSIAN_ABOVE)
    a_series = _excess_series(a, b)
    b_series = _excess_series(b, a)

    def integrate(span: slice) -> None:
        batch = not_gaussian[span]
        log_areas[batch] = log_integrals(
            lambda i, psi: _log_zolotarev_integrand(psi, m[batch[i]], a / b, a_series, b_series),
            np.tile(_ZOLOTAREV_EDGES, (len(batch), 1)),
        )

    threads.for_each(integrate, threads.spans(0, len(not_gaussian), _BATCH))
    return peaks * Scaled.exp(log_areas) * Scaled.of(a / (math.pi * b))


def mass_density(a: float, t: Scaled) -> Scaled:
    """Return t·f(t), the density in log t, for a vector of positive t."""
    log_t = t.log()
    log_m = math.log1p(-a) + a / (1 - a) * (math.log(a) - log_t)
    by_series = a * log_t >= math.log(2)
    by_cut = ~by_series & (log_m < _CUT_BELOW)
    by_zolotarev = ~by_series & ~by_cut

    density = Scaled.zeros(len(log_t))
    density[by_series] = _by_series(a, log_t[by_series])
    if by_cut.any():
        density[by_cut] = _by_cut(a, log_t[by_cut])
    density[by_zolotarev] = _by_zolotarev(a, t[by_zolotarev], log_m[by_zolotarev])
    return density


@jit
def _root(a: float, sigma: float) -> tuple[float, float]:
    """Return the mantissa and the exponent of σ^(1/a)."""
    root = dd.exp(dd.divide(dd.log(dd.of(sigma)), dd.of(a)))
    return root.high, root.exponent


def scale(a: float, sigma: float) -> Scaled:
    """Return c = σ^(1/a). The density whose Laplace transform is exp(−s^a/σ) is c·f(c·t)."""
    return Scaled.of(*_root(a, sigma))


def stable_density(a: float, t: ArrayLike) -> Any:
    """Return the one-sided stable density: the inverse Laplace transform of exp(−s^a).

    Parameters
    ----------
    a : float
        The index, strictly between 0 and 1.
    t : float or array_like
        The points. The density is 0 for t ≤ 0.

    Returns
    -------
    float or ndarray
        Shaped like `t`, each value right to a relative 1e-12, in both tails too.

    Examples
    --------
    >>> round(fastntk.stable_density(0.5, 1.0), 12)  # exp(−1/4)/(2√π)
    0.219695644734
    """
    a = checks.real("a", a, math.ulp(0), math.nextafter(1, 0), "strictly between 0 and 1")
    points = checks.numeric("t", t).astype(np.float64)
    if np.isnan(points).any():
        raise ValueError("t must hold real numbers, not NaN")
    inside = (points > 0) & (points < np.inf)
    positive = Scaled.of(points[inside])
    density = np.zeros(points.shape)
    density[inside] = (mass_density(a, positive) / positive).value()
    return density if density.ndim else float(density)
