"""The one-sided stable density f, whose Laplace transform is exp(−s^a).

With b = 1 − a and M = b·(a/t)^(a/b), three forms of t·f(t) cover the line without cancellation:

    t^−a ≤ 1/2     (1/π) Σ_{j≥1} Γ(aj + 1) sin(πbj) t^(−aj)/j!
    M < e^−45      (1/π) ∫₀^∞ exp(−r + r^a t^−a cos πb) sin(r^a t^−a sin πb) dr     (only a near 1)
    otherwise      (a/πb) M e^−M ∫₀^π V exp(−M (V − 1)) dφ                          (Zolotarev)

where V = (sin aφ/(a sin φ))^(a/b) · sin bφ/(b sin φ) rises from 1 to infinity.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastntk._arguments import checks
from fastntk._numerics import double_double as dd
from fastntk._numerics.chebyshev import horner
from fastntk._numerics.quadrature import log_integrals
from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats, Integers

_SERIES_TERMS = 60  # each is at most about half the one before
_CUT_BELOW = -45.0  # log M; the second form's integrand has fallen to M where it first changes sign
_LARGEST_LOG = 707.0  # log M; beyond it even the density's logarithm leaves float64
_GAUSSIAN_ABOVE = 1e12  # a·M; Zolotarev's integrand is a Gaussian but for a relative 1/(a·M)
_ZOLOTAREV_EDGES = np.array([1e-18, 1e-6, 1e-2, 0.4, 1.6, np.pi])  # in ψ = π − φ
_BATCH = 256


def _by_series(a: float, log_t: Floats) -> Scaled:
    j = np.arange(1, _SERIES_TERMS + 1)
    sines = np.sin(np.pi * (1 - a) * j) if a > 0.5 else np.sin(np.pi * a * j) * (-1.0) ** (j + 1)
    terms = sines * [math.gamma(a * k + 1) / math.factorial(k) / math.pi for k in j]
    power = Scaled.exp(-a * log_t)
    with np.errstate(under="ignore"):
        return power * Scaled.of(np.polyval(terms[::-1], power.value()))


def _by_cut(a: float, log_t: Floats) -> Scaled:
    b = 1 - a
    log_cosine = math.log1p(-2 * math.sin(math.pi * b / 2) ** 2)

    def log_integrand(i: Integers, r: Floats) -> Floats:
        excess = -a * log_t[i, None] - b * np.log(r)  # log(r^a t^−a / r)
        phase = r * np.exp(excess) * math.sin(math.pi * b)
        logs: Floats = r * np.expm1(excess + log_cosine) + np.log(np.sin(phase))
        return logs

    reach = np.minimum(-60 / np.expm1(-a * log_t), 0.999 / b)
    edges = np.outer(reach, [1e-12, 1e-5, 1e-2, 1])
    return Scaled.exp(log_integrals(log_integrand, edges) - math.log(math.pi))


def _excess_series(p: float, q: float) -> Floats:
    """Return the series of (sin pφ/p − sin φ)/φ³ in φ², highest power first; p + q = 1."""
    k = np.arange(16, 0, -1)
    log_p = math.log1p(-q) if q < 0.5 else math.log(p)
    return np.expm1(2 * k * log_p) * [(-1) ** int(j) / math.factorial(2 * j + 1) for j in k]  # type: ignore[no-any-return]


@jit
def _log_zolotarev(psi: Floats, m: Floats, power: float, first: Floats, second: Floats) -> Floats:
    """Return log V − M (V − 1) at φ = π − ψ, with one M for each row."""
    logs = np.empty(psi.shape)
    for i in range(psi.shape[0]):
        for j in range(psi.shape[1]):
            phi = max(math.pi - psi[i, j], 1e-100)
            x, y = horner(first, phi * phi), horner(second, phi * phi)
            factor = phi * phi * phi / math.sin(min(phi, psi[i, j]))
            log_v = min(power * math.log1p(factor * x) + math.log1p(factor * y), 600.0)
            logs[i, j] = log_v - m[i] * math.expm1(log_v)
    return logs


@jit
def _peaks(
    a: float, t_mantissa: Floats, t_exponent: Floats, mantissa: Floats, exponent: Floats
) -> None:
    """Write M e^−M, which needs digits of M that float64 does not have."""
    b = dd.subtract(dd.of(1.0), dd.of(a))
    log_b, power = dd.log(b), dd.divide(dd.of(a), b)
    for i in range(len(mantissa)):
        octaves = dd.multiply(dd.of(t_exponent[i]), dd.LN2)
        log_ratio = dd.log(dd.divide(dd.of(a), dd.of(t_mantissa[i])))
        log_m = dd.add(log_b, dd.multiply(power, dd.subtract(log_ratio, octaves)))
        if not log_m.high < _LARGEST_LOG:
            log_m = dd.of(_LARGEST_LOG)
        m = dd.narrow(dd.exp(log_m), 0.0)
        mantissa[i], _, exponent[i] = dd.exp(dd.subtract(log_m, m))


def _by_zolotarev(a: float, t: Scaled, log_m: Floats) -> Scaled:
    b = 1 - a
    m = np.exp(np.minimum(log_m, _LARGEST_LOG))
    peak = Scaled(np.empty(len(m)), np.empty(len(m)))
    _peaks(a, t.mantissa, t.exponent, peak.mantissa, peak.exponent)
    log_area = (math.log(math.pi / (2 * a)) - log_m) / 2
    wide = np.flatnonzero(a * m < _GAUSSIAN_ABOVE)
    series = _excess_series(a, b), _excess_series(b, a)

    def integrate(span: slice) -> None:
        heights = m[wide[span]]
        log_area[wide[span]] = log_integrals(
            lambda i, psi: _log_zolotarev(psi, heights[i], a / b, *series),
            np.tile(_ZOLOTAREV_EDGES, (len(heights), 1)),
        )

    threads.for_each(integrate, threads.spans(0, len(wide), _BATCH))
    return peak * Scaled.exp(log_area) * Scaled.of(a / (math.pi * b))


def mass_density(a: float, t: Scaled) -> Scaled:
    """Return t·f(t), the density in log t, for a vector of positive t."""
    log_t = t.log()
    log_m = math.log1p(-a) + a / (1 - a) * (math.log(a) - log_t)
    series = a * log_t >= math.log(2)
    cut = ~series & (log_m < _CUT_BELOW)
    rest = ~series & ~cut
    density = Scaled.of(np.zeros(len(log_t)))
    density[series] = _by_series(a, log_t[series])
    if cut.any():
        density[cut] = _by_cut(a, log_t[cut])
    density[rest] = _by_zolotarev(a, t[rest], log_m[rest])
    return density


@jit
def _stretch(a: float, sigma: float) -> tuple[float, float]:
    power = dd.exp(dd.divide(dd.log(dd.of(sigma)), dd.of(a)))
    return power.high, power.exponent


def scale(a: float, sigma: float) -> Scaled:
    """Return τ/t = σ^(1/a): exp(−s^a/σ) is the transform of the density whose mass is τ·f(τ)."""
    return Scaled.of(*_stretch(a, sigma))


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
