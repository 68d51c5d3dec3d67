"""Quadrature rules that invert a Laplace transform, or its analogue for steps of gradient descent.

For the flow, 𝓛⁻¹F(t) = ∮ e^(st) F(s) ds/2πi, around the negative real axis, on which F has all its
singularities. The trapezoidal rule on Talbot's contour converges geometrically (Trefethen, Weideman
and Schmelzer, Talbot quadratures and rational approximations, 2006).

For k steps of size η, w^k takes the place of e^(st), where w = 1 + ηs. The singularities then lie
in −1 < w ≤ 1, and the contour goes around those.
"""

from typing import Any, NamedTuple

import numpy as np

from fastntk._runtime.types import Complexes

_NODES = 28  # on Talbot's whole contour, whose error falls like 3.89^−N
_FEW_STEPS = 64  # below which Talbot's contours would wrap around w = 0, and a circle serves
_ALIASED = 34.0  # −log of the circle's error, which is its radius to the power of its nodes
_NODES_PER_STEP = 3  # on half the circle; then w^k magnifies rounding by at most e^(34/6)
_LEAST_NODES = 16  # on half the circle

# The contour at t = 1 is s(θ) = N·(−σ + μθ·cot(αθ) + iνθ) for |θ| < π, with that paper's constants.
_SIGMA = 0.6122
_MU = 0.5017
_ALPHA = 0.6407
_NU = 0.2645


class Rule(NamedTuple):
    """The nodes s with Im s > 0, and their weights. 𝓛⁻¹F is Σ weight·F(s) plus its conjugate."""

    nodes: Complexes
    weights: Complexes


def _talbot() -> Rule:
    """Return the rule for t = 1. A weight is e^s·s′(θ)/(iN)."""
    angles = np.pi * np.arange(1, _NODES, 2) / _NODES
    cotangents = 1 / np.tan(_ALPHA * angles)
    nodes = _NODES * (-_SIGMA + _MU * angles * cotangents + 1j * _NU * angles)
    derivatives = _MU * (cotangents - _ALPHA * angles * (1 + cotangents**2)) + 1j * _NU  # over N
    return Rule(nodes, np.exp(nodes) * derivatives / 1j)


_TALBOT = _talbot()


def rule(time: float, rate: float | None) -> Rule:
    """Return the rule for a time of the flow, or with a learning rate, for a number of steps."""
    if rate is None:
        return Rule(_TALBOT.nodes / time, _TALBOT.weights / time)
    if time < _FEW_STEPS:
        return _on_a_circle(time, rate)
    return _around_both_ends(time, rate)


def _on_a_circle(steps: float, rate: float) -> Rule:
    """Return the trapezoidal rule on a circle in w, a little larger than the unit circle."""
    count = 2 * max(_NODES_PER_STEP * int(steps), _LEAST_NODES)
    log_w: Any = (_ALIASED + 1j * np.pi * np.arange(1, count, 2)) / count
    return Rule(np.expm1(log_w) / rate, np.exp((steps + 1) * log_w) / (count * rate))


def _around_both_ends(steps: float, rate: float) -> Rule:
    """Return Talbot's rule in log w, around w = 1, and its mirror image around w = −1.

    After many steps w^k is negligible between those. As ds = w·d(log w)/η, the time is k + 1.
    """
    log_w = _TALBOT.nodes / (steps + 1)
    weights = _TALBOT.weights / ((steps + 1) * rate)
    mirror_sign = 1.0 if steps % 2 else -1.0  # (−1)^(k + 1)
    return Rule(
        nodes=np.append(np.expm1(log_w), -1 - np.exp(log_w.conj())) / rate,
        weights=np.append(weights, mirror_sign * weights.conj()),
    )
