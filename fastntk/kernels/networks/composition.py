"""The layer recursion on truncated series.

With f = Σ_{k−1} and θ = arccos f, one layer is

    θ′ = −f′/√(1 − f²)      Σ_k′ = f′ − f′θ/π      N_k = N_{k−1} − N_{k−1}θ/π + Σ_k + β²

Past their constant terms, all these series have coefficients of one sign, so no sum cancels. The
constant terms come from the angle at u = 0. Each layer is added as a small increment to a
compensated sum, so that rounding errors do not grow with depth.
"""

import math

import numpy as np

from fastntk import series
from fastntk._numerics.compensated import add
from fastntk._runtime.jit import inline, interpreted, jit, plain
from fastntk._runtime.progress import track
from fastntk._runtime.threads import spans
from fastntk._runtime.types import Floats
from fastntk.kernels.networks import relu
from fastntk.series import blocks, cutoffs

# Rows of the state: Σ′, N, and θ at u = 0. Each is followed by its rounding errors.
_SLOPE, _TANGENT, _ANGLE = 0, 2, 4
_SIGMA, _CHANGE = 6, 7  # room for Σ and for κ₀ − 1
_WORK = 1 << 28  # multiply-adds between returns to Python, where Ctrl-C is heard


@inline
def _add(state: Floats, row: int, n: int, increment: float) -> None:
    state[row, n], state[row + 1, n] = add(state[row, n], state[row + 1, n], increment)


@jit
def _integral(slope: Floats, constant: float, factor: float, out: Floats) -> Floats:
    out[0] = constant
    for n in range(1, len(out)):
        out[n] = factor * slope[n - 1] / n
    return out


@jit
def _first_layer(state: Floats, bias: float) -> None:
    """Set a state of zeros to the first layer: Σ₁′ = κ₀ and N₁ = κ₁ + (u + β²) κ₀ + β²."""
    kappa0 = state[_SLOPE]
    relu.kappa0_series(kappa0)
    state[_ANGLE, 0] = math.pi / 2 - math.asin(1 / math.pi)
    state[_TANGENT, 0] = 1 / math.pi + 1.5 * bias
    for n in range(1, len(kappa0)):
        state[_TANGENT, n] = kappa0[n - 1] / n + kappa0[n - 1] + bias * kappa0[n]


@jit
def _sigma(state: Floats) -> Floats:
    return _integral(state[_SLOPE], math.cos(state[_ANGLE, 0]), 1.0, state[_SIGMA])


@jit
def _complement(square: Floats, angle: float) -> Floats:
    """Turn f² into 1 − f², in place."""
    for n in range(len(square)):
        square[n] = -square[n]
    square[0] = math.sin(angle) ** 2
    return square


@jit
def _advance_sigma(state: Floats, increments: Floats) -> None:
    for n in range(len(increments)):
        _add(state, _SLOPE, n, increments[n])
    _add(state, _ANGLE, plain(0), -relu.shrinkage(state[_ANGLE, 0]))


@jit
def _advance_tangent(state: Floats, increments: Floats, bias: float) -> None:
    sigma = _sigma(state)
    sigma[0] += bias
    for n in range(len(increments)):
        _add(state, _TANGENT, n, increments[n] + sigma[n])


@jit
def _layers(state: Floats, count: int, bias: float, tangent: bool) -> None:
    for _ in range(count):
        f, angle = _sigma(state), state[_ANGLE, 0]
        sine = series.square_root(_complement(series.multiply(f, f), angle))
        turn = series.divide(state[_SLOPE], sine)  # −θ′
        change = _integral(turn, -angle / math.pi, 1 / math.pi, state[_CHANGE])
        _advance_sigma(state, series.multiply(change, state[_SLOPE]))
        if tangent:
            _advance_tangent(state, series.multiply(change, state[_TANGENT]), bias)


def compose(depth: int, bias: float, tangent: bool, order: int) -> Floats:
    """Return the series of N_depth with β² = bias if `tangent`, and else that of Σ_depth."""
    length = order + 1
    if depth == 0:
        line: Floats = np.eye(1, length, 1)[0]
        line[0] = bias
        return line
    state = np.zeros((_CHANGE + 1, length))  # by NumPy, which asks for huge pages
    _first_layer(state, bias)
    # Short series run compiled. Long ones run the same code in Python, which can use threads.
    short = length <= cutoffs.DIRECT
    advance = _layers if short else interpreted(_layers)
    batch = max(1, _WORK // (length + 64) ** 2) if short else 1
    with blocks.keeping_memory():
        for layers in track(spans(1, depth, batch), "layers"):
            advance(state, layers.stop - layers.start, bias, tangent)
    result: Floats = state[_TANGENT] if tangent else _sigma(state)
    return result.copy()
