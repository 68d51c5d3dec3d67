"""[zⁿ] exp(−c (1 − z)^a) for a < 1, along the path of steepest descent.

With z = e^−s and w = 1 − z, a_n = (1/π) Im ∫ e^Φ ds, where Φ = n s − c w^a, on a path that leaves
the real saddle point s₀ upward. With b = 1 − a, L = log(w/w₀) and E(x) = e^x − 1 − x,

    Φ − Φ₀ = n E(s₀ − s) − (n/(a z₀)) · w₀ [E(aL) − a E(L)]
           = n E(s₀ − s) − (n/(a z₀)) · w  [E(−bL) − b E(−L)].

The first form is free of cancellation for small a and the second for small b, so only Φ₀ needs more
digits than float64 has. The path is a polygon that stays near Im Φ = 0, where the integrand is
positive. Any polygon gives the same integral, so its corners need not be exact.
"""

import cmath
import functools
import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics import double_double as dd
from fastntk._numerics.double_double import Double
from fastntk._numerics.elementary import expm1mx
from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.jit import helper, inline, jit
from fastntk._runtime.progress import track
from fastntk._runtime.types import Floats

_DROP = 5.0  # of Φ along one side, which sixteen Gauss points integrate to every digit
_STRIDE = 0.7  # the longest side, over its distance from the branch point s = 0
_HUGGING = 1e-7  # n·w₀; a saddle this close to the branch point is as good as on it
_SIDES = 400  # the longest paths have about 120
_BATCH = 32  # integrals in one compiled call


class Saddle(NamedTuple):
    n: float
    a: float
    s: float
    z: float
    w: float
    log_w: float


@inline
def _expm1(x: complex) -> complex:
    return cmath.exp(x) - 1 if x.real**2 + x.imag**2 > 1 else x + complex(expm1mx(x))


@inline
def _softplus(x: float) -> float:
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))


@helper
def _saddle_logit(b: float, log_ratio: float) -> float:
    """Return log(w₀/z₀), where b log w₀ − log z₀ = log(a·c/n); the left side is convex in it."""
    logit = max(log_ratio, 0.0) + 1
    for _ in range(100):
        minus_log_z, minus_log_w = _softplus(logit), _softplus(-logit)
        slope = math.exp(-minus_log_w) + b * math.exp(-minus_log_z)
        step = (minus_log_z - b * minus_log_w - log_ratio) / slope
        logit -= step
        if abs(step) < 1e-10 * max(1.0, abs(logit)):
            break
    return logit


@helper
def _exponent(at: Saddle, offset: complex) -> tuple[complex, complex, complex]:
    """Return Φ − Φ₀, Φ′ and Φ″ at s = s₀ + offset."""
    n, a, b = at.n, at.a, 1 - at.a
    change = -at.z * _expm1(-offset)
    w = at.w + change
    if n * at.w < _HUGGING:
        log = cmath.log(w) - at.log_w
    else:
        y = change / at.w
        modulus = math.log1p(y.real * (2 + y.real) + y.imag**2) / 2
        log = complex(modulus, math.atan2(y.imag, 1 + y.real))
    if a < 0.5:
        bend = at.w * (expm1mx(a * log) / a - expm1mx(log))
    else:
        linear = w * expm1mx(-log) if abs(log) < 1 else w * log - change
        bend = (w * expm1mx(-b * log) - b * linear) / a
    growth = _expm1(-offset - b * log)
    phi = n * (expm1mx(-offset) - bend / at.z)
    return phi, -n * growth, n * (1 + growth) * (1 + b * (1 - w) / w)


@inline
def _next_side(at: Saddle, offset: complex) -> complex:
    """Return the step to where a parabola through this corner has Im Φ = 0 and a lower Re Φ."""
    phi, slope, curvature = _exponent(at, offset)
    reach = _STRIDE * abs(at.s + offset)
    drop = min(_DROP, 0.7 * reach * (abs(slope) + abs(curvature) * reach * 0.35))
    miss = complex(drop, phi.imag)
    root = cmath.sqrt(slope * slope - 2 * curvature * miss)
    if (slope.conjugate() * root).real < 0:
        root = -root
    side = -2 * miss / (slope + root)
    at_saddle = abs(slope) < 2 * abs(root.imag)
    if side.imag <= 0 and at_saddle:  # of two ways, take the upper
        side = -2 * miss / (slope - root)
    side *= min(1.0, reach / abs(side))
    return complex(side.real, max(side.imag, -offset.imag / 2))


@helper
def _shape(n: float, a: float, logit: float, nodes: Floats, weights: Floats) -> float:
    """Return a_n/e^Φ₀, or NaN if the path did not end."""
    s, log_w = _softplus(logit), -_softplus(-logit)
    at = Saddle(n, a, s, math.exp(-s), math.exp(log_w), log_w)
    corner, side = complex(-s, 0), complex(-1, 1 - a) * (10 * _HUGGING / n)
    if n * at.w >= _HUGGING:
        corner, side = 0j, 1j * abs(_next_side(at, 0j))
    total = 0.0
    for _ in range(_SIDES):
        mean, height = 0j, 0j
        for k in range(len(nodes)):
            height = cmath.exp(_exponent(at, corner + side * nodes[k])[0])
            mean += weights[k] * height
        total += (mean * side).imag
        if abs(height) * abs(side) < 1e-17 * total:
            return total / math.pi
        corner += side
        side = _next_side(at, corner)
    return math.nan


@helper
def _peak(n: float, a: float, c: Double, logit: float) -> dd.Wide:
    """Return e^Φ₀."""
    rest = dd.log1p(dd.narrow(dd.exp(dd.of(-abs(logit))), 0.0))
    s = dd.add(dd.of(max(logit, 0.0)), rest)
    log_w = dd.subtract(dd.of(min(logit, 0.0)), rest)
    power = dd.exp(dd.multiply(dd.of(a), log_w))
    fall = dd.narrow(dd.times(dd.wide(c, 0.0), power), 0.0)
    return dd.exp(dd.subtract(dd.multiply(dd.of(n), s), fall))


@jit
def _integrate(
    a: float,
    c: tuple[float, float],
    orders: Floats,
    rule: Floats,
    mantissa: Floats,
    exponent: Floats,
) -> None:
    for i, n in enumerate(orders):
        ratio = dd.divide(dd.multiply(dd.of(a), Double(*c)), dd.of(n))
        logit = _saddle_logit(1 - a, dd.log(ratio).high)
        peak = _peak(n, a, Double(*c), logit)
        mantissa[i], exponent[i] = peak.high * _shape(n, a, logit, rule[0], rule[1]), peak.exponent


@functools.cache
def _gauss_rule() -> Floats:
    """Return the nodes on [0, 1] and their weights."""
    nodes, weights = np.polynomial.legendre.leggauss(16)
    return np.array([nodes + 1, weights]) / 2


def coefficients(a: float, c: Double, orders: Floats) -> Scaled:
    """Return a_n at real orders."""
    values, rule = Scaled(np.empty(len(orders)), np.empty(len(orders))), _gauss_rule()

    def integrate(span: slice) -> None:
        _integrate(
            a, (c.high, c.low), orders[span], rule, values.mantissa[span], values.exponent[span]
        )

    for stage in track(threads.spans(0, len(orders), 64 * _BATCH), "integrals"):
        threads.for_each(integrate, threads.spans(stage.start, stage.stop, _BATCH))
    if not (values.mantissa > 0).all():
        raise ArithmeticError("a path of steepest descent was lost; please report this kernel")
    return values
