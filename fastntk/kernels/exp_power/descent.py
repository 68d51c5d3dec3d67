"""[zⁿ] exp(−c (1 − z)^a) for a < 1, along the path of steepest descent (DLMF §2.4(iv)).

With z = e^−s and w = 1 − z, Cauchy's integral is

    a_n = (1/π) Im ∫ e^Φ ds,        Φ = n s − c w^a,

on a path that leaves the real saddle point s₀ upward. There Φ′ = 0, so a·c·w₀^(a−1)·z₀ = n. With
b = 1 − a, L = log(w/w₀) and E(x) = e^x − 1 − x, it follows that

    Φ − Φ₀ = n·(E(s₀ − s) − B/z₀),        B = (w₀/a)·[E(aL) − a E(L)] = (w/a)·[E(−bL) − b E(−L)].

The first form of B is free of cancellation for small a and the second for small b, so only Φ₀ needs
more digits than float64 has. The path is a polygon that stays near Im Φ = 0, where the integrand is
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

_GAUSS_POINTS = 16  # on each side of the polygon
_DROP = 5.0  # the most that Φ falls along one side, which those points integrate to every digit
_STRIDE = 0.7  # the longest side, over its distance from the branch point s = 0
_AT_BRANCH_POINT = 1e-7  # n·w₀; a saddle this close to the branch point is as good as on it
_NEGLIGIBLE = 1e-17  # of the integral; a side that ends this low is the last
_MOST_SIDES = 400  # the longest paths have about 120
_MOST_NEWTON_STEPS = 100
_LAST_NEWTON_STEP = 1e-10  # relative; the next would be about its square
_BATCH = 32  # integrals in one compiled call
_STAGE = 64 * _BATCH  # integrals between two reports of progress


class _Saddle(NamedTuple):
    """An integral's n and a, with s₀, z₀, w₀ and log w₀."""

    n: float
    a: float
    s: float
    z: float
    w: float
    log_w: float


class _Exponent(NamedTuple):
    """Φ − Φ₀, Φ′ and Φ″ at one point."""

    value: complex
    slope: complex
    curvature: complex


@inline
def _expm1(x: complex) -> complex:
    """Return e^x − 1."""
    if x.real**2 + x.imag**2 > 1:
        return cmath.exp(x) - 1
    return x + complex(expm1mx(x))


@inline
def _log1p(y: complex) -> complex:
    """Return log(1 + y)."""
    log_modulus = math.log1p(y.real * (2 + y.real) + y.imag**2) / 2
    return complex(log_modulus, math.atan2(y.imag, 1 + y.real))


@inline
def _softplus(x: float) -> float:
    """Return log(1 + e^x)."""
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))


@helper
def _saddle_logit(b: float, log_ratio: float) -> float:
    """Return the saddle's logit, log(w₀/z₀), from which both w₀ and z₀ follow to all their digits.

    It solves b·log w₀ − log z₀ = log(a·c/n), which is `log_ratio`. The left side is convex in the
    logit, so Newton's iteration converges from above.
    """
    logit = max(log_ratio, 0.0) + 1
    for _ in range(_MOST_NEWTON_STEPS):
        log_z = -_softplus(logit)
        log_w = -_softplus(-logit)
        slope = math.exp(log_w) + b * math.exp(log_z)
        step = (b * log_w - log_z - log_ratio) / slope
        logit -= step
        if abs(step) < _LAST_NEWTON_STEP * max(1.0, abs(logit)):
            break
    return logit


@inline
def _is_at_branch_point(saddle: _Saddle) -> bool:
    return saddle.n * saddle.w < _AT_BRANCH_POINT


@helper
def _exponent(saddle: _Saddle, offset: complex) -> _Exponent:
    """Return Φ − Φ₀ = n·(E(−offset) − B/z₀) and its derivatives, at s = s₀ + offset.

    With G = e^(−offset − bL) − 1, those are Φ′ = −n·G and Φ″ = n·(1 + G)(1 + b·z/w).
    """
    n = saddle.n
    a = saddle.a
    b = 1 - a
    change_in_w = -saddle.z * _expm1(-offset)
    w = saddle.w + change_in_w
    if _is_at_branch_point(saddle):  # w₀ may have underflowed
        L = cmath.log(w) - saddle.log_w
    else:
        L = _log1p(change_in_w / saddle.w)

    if a < 0.5:
        B = saddle.w * (expm1mx(a * L) / a - expm1mx(L))
    else:
        # This is w·E(−L), either way; e^−L alone may overflow.
        last_term = w * expm1mx(-L) if abs(L) < 1 else w * L - change_in_w
        B = (w * expm1mx(-b * L) - b * last_term) / a
    G = _expm1(-offset - b * L)
    return _Exponent(
        n * (expm1mx(-offset) - B / saddle.z), -n * G, n * (1 + G) * (1 + b * (1 - w) / w)
    )


@inline
def _next_side(saddle: _Saddle, corner: complex) -> complex:
    """Return the side that leaves a corner, which is given as s − s₀.

    It goes to where Φ's quadratic at the corner is real and has dropped by some amount:

        Φ′·side + Φ″·side²/2 = −(drop + i·Im Φ).
    """
    value, slope, curvature = _exponent(saddle, corner)
    longest = _STRIDE * abs(saddle.s + corner)
    # The second drop is what the quadratic can reach within 0.7 of the longest side.
    drop = min(_DROP, 0.7 * longest * (abs(slope) + abs(curvature) * longest * 0.35))
    fall = complex(drop, value.imag)

    root = cmath.sqrt(slope * slope - 2 * curvature * fall)
    if (slope.conjugate() * root).real < 0:  # so that the shorter of the two solutions comes first
        root = -root
    side = -2 * fall / (slope + root)
    is_near_a_saddle = abs(slope) < 2 * abs(root.imag)
    if is_near_a_saddle and side.imag <= 0:  # of the two ways down from it, take the upper
        side = -2 * fall / (slope - root)

    side *= min(1.0, longest / abs(side))
    return complex(side.real, max(side.imag, -corner.imag / 2))  # which keeps above the cut


@helper
def _path_integral(n: float, a: float, logit: float, nodes: Floats, weights: Floats) -> float:
    """Return a_n/e^Φ₀ = (1/π) Im ∫ e^(Φ − Φ₀) ds, or NaN if the path did not end."""
    s = _softplus(logit)
    log_w = -_softplus(-logit)
    saddle = _Saddle(n, a, s, math.exp(-s), math.exp(log_w), log_w)
    if _is_at_branch_point(saddle):  # start at s = 0, with a short side just above the cut
        corner = complex(-s, 0)
        side = complex(-1, 1 - a) * (10 * _AT_BRANCH_POINT / n)
    else:
        corner = 0j
        side = 1j * abs(_next_side(saddle, 0j))

    total = 0.0
    for _ in range(_MOST_SIDES):
        mean = 0j
        integrand = 0j
        for k in range(len(nodes)):
            integrand = cmath.exp(_exponent(saddle, corner + side * nodes[k]).value)
            mean += weights[k] * integrand
        total += (mean * side).imag
        if abs(integrand) * abs(side) < _NEGLIGIBLE * total:
            return total / math.pi
        corner += side
        side = _next_side(saddle, corner)
    return math.nan


@helper
def _saddle_height(n: float, a: float, c: Double, logit: float) -> dd.Wide:
    """Return e^Φ₀ = exp(n·s₀ − c·w₀^a), with 31 digits in the exponent."""
    # s₀ = log(1 + e^logit) and −log w₀ = log(1 + e^−logit) have this part in common.
    common = dd.log1p(dd.narrow(dd.exp(dd.of(-abs(logit))), 0.0))
    s = dd.add(dd.of(max(logit, 0.0)), common)
    log_w = dd.subtract(dd.of(min(logit, 0.0)), common)
    power_of_w = dd.exp(dd.multiply(dd.of(a), log_w))
    c_times_power = dd.narrow(dd.times(dd.wide(c, 0.0), power_of_w), 0.0)
    return dd.exp(dd.subtract(dd.multiply(dd.of(n), s), c_times_power))


@jit
def _write_coefficients(
    a: float,
    c_high: float,
    c_low: float,
    orders: Floats,
    nodes: Floats,
    weights: Floats,
    mantissa: Floats,
    exponent: Floats,
) -> None:
    """Write a_n, as the saddle's height times the integral along the path."""
    c = Double(c_high, c_low)
    for i, n in enumerate(orders):
        log_ratio = dd.log(dd.divide(dd.multiply(dd.of(a), c), dd.of(n))).high
        logit = _saddle_logit(1 - a, log_ratio)
        height = _saddle_height(n, a, c, logit)
        mantissa[i] = height.high * _path_integral(n, a, logit, nodes, weights)
        exponent[i] = height.exponent


@functools.cache
def _gauss_rule() -> tuple[Floats, Floats]:
    """Return the nodes on [0, 1] and their weights."""
    nodes, weights = np.polynomial.legendre.leggauss(_GAUSS_POINTS)
    return (nodes + 1) / 2, weights / 2


def coefficients(a: float, c: Double, orders: Floats) -> Scaled:
    """Return a_n at real orders."""
    values = Scaled.empty(len(orders))
    nodes, weights = _gauss_rule()

    def write(batch: slice) -> None:
        out = values[batch]
        _write_coefficients(
            a, c.high, c.low, orders[batch], nodes, weights, out.mantissa, out.exponent
        )

    for stage in track(threads.spans(0, len(orders), _STAGE), "integrals"):
        threads.for_each(write, threads.spans(stage.start, stage.stop, _BATCH))
    if not (values.mantissa > 0).all():
        raise ArithmeticError("a path of steepest descent was lost; please report this kernel")
    return values
