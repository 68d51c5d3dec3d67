"""Gram entries with random biases, where each row has a variance of its own in each layer.

Let a row's variance p_k be made of the part cos²φ from the layer before and the part sin²φ from
this layer's bias. Then the correlation of two rows takes the step

    1 − c  ←  cos φ cos φ′·(1 − c − gain) + (1 − cos(φ − φ′)),

whose last term is a sum of two squares. So rows that a large bias makes nearly parallel keep the
digits of their angle. N is carried over √(M M′), where M is p with β² added to every bias, and so
stays moderate too.

With complex numbers the same code gives derivatives, by a step along the imaginary axis.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics.compensated import Sum
from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import choose, like, load, sqrt, store
from fastntk._runtime.types import Floats
from fastntk.kernels.networks import layer
from fastntk.kernels.networks.activations.interface import Activation
from fastntk.kernels.networks.layer import LANES, Layer, State
from fastntk.kernels.networks.network import Network

_STEP = 2.0**-80  # along the imaginary axis; its square rounds away
_NOT_ZERO = 1e-300


class _Shares(NamedTuple):
    """Of one row in one layer: the square roots of the parts of its p, and then of its M."""

    retained: Any  # cos φ
    lost: Any  # 1 − cos φ
    fresh: Any  # sin φ
    keep: Any  # M from the layer before
    weight: Any  # p from the layer before
    source: Any  # this layer's bias and β²


@inline
def _shares(length: Any, history: Any, biases: tuple[Any, Any]) -> _Shares:
    (amplitude, earlier, latest), (bias, with_beta) = history, biases
    signal = (length * amplitude) * (length * amplitude) + _NOT_ZERO
    old, all_old = signal + bias * earlier, signal + with_beta * earlier
    inverse, all_inverse = 1.0 / (old + bias * latest), 1.0 / (all_old + with_beta * latest)
    retained, fresh = sqrt(old * inverse), bias * latest * inverse
    return _Shares(
        retained,
        fresh / (1.0 + retained),
        sqrt(fresh),
        sqrt(all_old * all_inverse),
        sqrt(old * all_inverse),
        sqrt(with_beta * latest * all_inverse),
    )


@inline
def _mismatch(lost: Any, fresh: Any) -> Any:
    return (lost * lost + fresh * fresh) * 0.5


@inline
def _start(gap: Any, x: _Shares, y: _Shares) -> State:
    retained, lost = x.retained * y.retained, x.lost - y.lost
    obtuse = 0.0 - gap
    to_one = retained * choose(obtuse, 2.0 + gap, gap) + _mismatch(lost, x.fresh - y.fresh)
    to_minus_one = retained * obtuse + _mismatch(lost, x.fresh + y.fresh)
    cosine = choose(obtuse, -1.0, 1.0) - gap
    tangent = x.weight * y.weight * cosine + x.source * y.source
    return State(
        layer.gap_of(to_one, to_minus_one, choose(obtuse, to_one - 1.0, 0.0)),
        Sum(0.0 - tangent, like(tangent, 0.0)),
    )


@inline
def _layer(share: Any, x: _Shares, y: _Shares) -> Layer:
    """N falls short of a ceiling of 0 by −N."""
    weight = x.weight * y.weight
    constant = 0.0 - (weight * share + x.source * y.source)
    offset = _mismatch(x.lost - y.lost, x.fresh - y.fresh)
    return Layer(1.0, 1.0, x.keep * y.keep, 0.0, weight, constant, x.retained * y.retained, offset)


@jit
def _walk(
    activation: Activation, history: Any, biases: Any, x: Any, y: Any, gaps: Any, tangent: bool
) -> None:
    """Turn a tile of gaps into N/√(M M′) or into c, a strip of LANES columns at a time."""
    height, width = gaps.shape
    states, table = np.empty((layer.ROWS, height * LANES), x.dtype), np.empty((6, len(x)), x.dtype)
    for j in range(0, width, LANES):
        for k in range(len(history)):
            now = history[k, 0], history[k, 1], history[k, 2]
            for i in range(0, len(x), LANES):
                for field, values in enumerate(_shares(load(x, i, LANES), now, biases)):
                    store(table[field], i, values)
            across = _shares(load(y, j, LANES), now, biases)
            for i in range(height):
                down = _Shares(
                    table[0, i], table[1, i], table[2, i], table[3, i], table[4, i], table[5, i]
                )
                if k == 0:
                    state = _start(load(gaps, i * width + j, LANES), down, across)
                else:
                    step = _layer(activation.share, down, across)
                    state = layer.advance(activation, step, layer.read(states, i * LANES), tangent)
                layer.write(states, i * LANES, state)
        for i in range(height):
            gap, shortfall = layer.read(states, i * LANES)
            store(gaps, i * width + j, 0.0 - shortfall.total if tangent else 1.0 - gap.total)


class Walk:
    """The entries of a network, or their derivatives by the logarithm of a parameter."""

    def __init__(self, network: Network, by_log: str | None) -> None:
        def step(name: str) -> Any:
            return 0.0 if by_log is None else 1j * _STEP * (by_log == name)

        activation, self._tangent, self._by_log = network.activation, network.tangent, by_log
        self._activation = activation.perturbed(step("weight_var")) if by_log else activation
        bias = network.bias_var * (1 + step("bias_var"))
        self._biases = bias, bias + network.beta**2 * (1 + 2 * step("beta"))
        rate = math.log(activation.growth) + activation.growth_rest / activation.growth
        logs = np.arange(network.depth + 1) * (rate + activation.share * step("weight_var"))
        # In layer k a row's variance is (length·amplitude)² + bias·(earlier + latest), in a unit
        # that grows with the network if the network grows.
        amplitude = math.sqrt(network.input_var) * (1 + step("input_var") / 2)
        with np.errstate(under="ignore", over="ignore"):
            powers, ones = np.exp(-logs if rate > 0 else logs), np.ones_like(logs)
            self._unit = np.exp(logs[-1] / 2) if rate > 0 else 1.0
            earlier = np.append(0.0, np.cumsum(powers[:-1] if rate > 0 else powers[1:]))
            amplitudes = amplitude * (ones if rate > 0 else np.exp(logs / 2))
        self._history = np.column_stack([amplitudes, earlier, powers if rate > 0 else ones])

    def _sizes(self, lengths: Floats) -> Any:
        amplitude, earlier, latest = self._history[-1]
        bias = self._biases[self._tangent]
        return self._unit * np.sqrt((lengths * amplitude) ** 2 + bias * (earlier + latest))

    def entries(self, gaps: Floats, x: Floats, y: Floats) -> Floats:
        """Take a tile of gaps, and the lengths of its rows and columns."""
        kind = self._history.dtype
        values, padded = gaps.astype(kind, copy=False), np.zeros(-(-len(x) // LANES) * LANES, kind)
        padded[: len(x)] = x
        _walk(
            self._activation,
            self._history,
            self._biases,
            padded,
            y.astype(kind),
            values,
            self._tangent,
        )
        with np.errstate(under="ignore"):
            values *= self._sizes(x)[:, None]
            values *= self._sizes(y)
        entries: Floats = values.imag / _STEP if self._by_log else values
        return entries
