"""The layer recursion at the branch points ±1 and along the cuts that leave them.

N_k = A + β²B is carried in its two parts, so that no choice of β makes the two cuts cancel.
"""

import cmath
import math

import numpy as np

from fastntk._numerics.compensated import add
from fastntk._runtime import threads
from fastntk._runtime.jit import inline, jit
from fastntk._runtime.progress import track
from fastntk._runtime.types import Complexes, Floats
from fastntk.kernels.networks import relu

# Columns of a point's state. A sum's column is followed by the rounding errors that it has shed.
_ANGLE, _A, _B = 0, 2, 4
_WORK = 1 << 20  # layers times points in one compiled call


@inline
def _add(state: Complexes, i: int, column: int, increment: complex) -> None:
    state[i, column], state[i, column + 1] = add(state[i, column], state[i, column + 1], increment)


@jit
def _first_layer(t: Floats) -> Complexes:
    """Return the states at e^t + i0 and at its negative, in turn.

    The left one is the right one reflected, by κ₀(−u) = 1 − κ₀(u) and κ₁(−u) = κ₁(u) − u.
    """
    state = np.zeros((2 * len(t), 6), np.complex128)
    for j in range(len(t)):
        u = math.exp(t[j])
        angle = complex(0, -2 * math.asinh(math.sqrt(math.expm1(t[j]) / 2)))
        gain, kappa0 = relu.gain(angle), angle * (1 / math.pi)  # κ₁ and κ₀ at −u
        right, left = state[2 * j], state[2 * j + 1]
        right[_ANGLE], left[_ANGLE] = angle - relu.shrinkage(angle), math.pi / 2 - cmath.asin(gain)
        left[_A], left[_B] = gain - u * kappa0, 1 + kappa0
        right[_A], right[_B] = 2 * u + left[_A], 2 - kappa0
    return state


@jit
def _layers(state: Complexes, count: int, tangent: bool) -> None:
    for _ in range(count):
        for i in range(len(state)):
            loss = state[i, _ANGLE] * (1 / math.pi)  # 1 − κ₀
            _add(state, i, _ANGLE, -relu.shrinkage(state[i, _ANGLE]))
            if tangent:
                _add(state, i, _A, 1 - relu.versine(state[i, _ANGLE]) - loss * state[i, _A])
                _add(state, i, _B, 1 - loss * state[i, _B])


def jumps(depth: int, tangent: bool, t: Floats) -> Floats:
    """Return Im K(e^t + i0) ± Im K(−e^t − i0): rows even and odd, for A and then B, or for Σ."""
    state = _first_layer(t)
    share = -(-len(state) // threads.COUNT)
    for layers in track(threads.spans(1, depth, max(1, _WORK // share)), "layers"):
        count = layers.stop - layers.start
        threads.for_each(
            lambda points, count=count: _layers(state[points], count, tangent),  # type: ignore[misc]
            threads.spans(0, len(state), share),
            threaded=count * share > _WORK // 256,
        )
    if tangent:
        parts = state[:, _A::2].imag.T
    elif depth == 1:  # the same at both cuts, to the bit, so that the odd coefficients vanish
        parts = -np.sinh(state[1::2, _ANGLE].imag).repeat(2)[None]
    else:
        parts = np.cos(state[None, :, _ANGLE]).imag
    right, left = parts[:, ::2], parts[:, 1::2]
    return np.stack([right + left, right - left], axis=1).reshape(-1, len(t))


@jit
def left_weight(depth: int) -> float:
    """Return Π = ∏_{0 < j < depth} κ₀(κ₁^(j)(−1)), the strength of the branch point at −1."""
    angle, weight = math.pi / 2, 1.0
    for _ in range(1, depth):
        weight -= weight * angle / math.pi
        angle -= relu.shrinkage(angle)
    return weight
