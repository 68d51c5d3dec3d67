"""Gram entries with random biases, where each row has a variance of its own in each layer.

Let a row's variance p_k be made of the part cos²φ from the layer before and the part sin²φ from
this layer's bias. Then the correlation of two rows takes the step

    1 − c  ←  cos φ cos φ′·(1 − c − gain) + (1 − cos(φ − φ′)),

whose last term is a sum of two squares. It is formed from the difference of the rows' squared
lengths, so rows that a large bias makes nearly parallel keep the digits of their angle. N is
carried over √(M M′), where M is p with β² added to every bias, and so stays moderate too.

With complex numbers the same code gives derivatives, by a step along the imaginary axis.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._numerics.compensated import Sum, add
from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import choose, like, load, sqrt, store
from fastntk._runtime.types import Floats
from fastntk.gram import pairs
from fastntk.gram.rows import Rows
from fastntk.gram.tile import LANES, Tile, filled
from fastntk.kernels.networks.activations.interface import Activation
from fastntk.kernels.networks.network import IMAGINARY_STEP, NOT_ZERO, Network
from fastntk.kernels.networks.piecewise import layer
from fastntk.kernels.networks.piecewise.layer import Layer, State


class _Shares(NamedTuple):
    """Of one row in one layer: the square roots of the parts of its p, and then of its M."""

    retained: Any  # cos φ
    lost: Any  # 1 − cos φ
    fresh: Any  # sin φ
    dropped: Any  # 1 less the root of M from the layer before
    weight: Any  # p from the layer before
    source: Any  # this layer's bias and β²
    per_square: Any  # no root: the part of p that a unit of the squared length makes


@inline
def _shares(length: Any, history: Any, biases: tuple[Any, Any]) -> _Shares:
    (amplitude, earlier, latest), (bias, with_beta) = history, biases
    signal = (length * amplitude) * (length * amplitude) + NOT_ZERO
    old, all_old = signal + bias * earlier, signal + with_beta * earlier
    inverse, all_inverse = 1.0 / (old + bias * latest), 1.0 / (all_old + with_beta * latest)
    retained, fresh = sqrt(old * inverse), bias * latest * inverse
    source = with_beta * latest * all_inverse
    return _Shares(
        retained,
        fresh / (1.0 + retained),
        sqrt(fresh),
        source / (1.0 + sqrt(all_old * all_inverse)),
        sqrt(old * all_inverse),
        sqrt(source),
        amplitude * amplitude * inverse,
    )


@inline
def _mismatch(x: _Shares, y: _Shares, apart: Any) -> Any:
    """Return 1 − cos(φ − φ′), for squared lengths that are so far `apart`."""
    change = x.fresh * x.fresh * (y.per_square * apart)  # of sin²φ
    sines, cosines = (
        change / (x.fresh + y.fresh + NOT_ZERO),
        change / (x.retained + y.retained + NOT_ZERO),
    )
    return (sines * sines + cosines * cosines) * 0.5


@inline
def _start(gap: Any, x: _Shares, y: _Shares, apart: Any) -> State:
    retained, obtuse, mismatch = x.retained * y.retained, 0.0 - gap, _mismatch(x, y, apart)
    to_one = retained * choose(obtuse, 2.0 + gap, gap) + mismatch
    to_minus_one = retained * obtuse + mismatch + 2.0 * x.fresh * y.fresh
    cosine = choose(obtuse, -1.0, 1.0) - gap
    tangent = x.weight * y.weight * cosine + x.source * y.source
    return State(
        layer.gap_of(to_one, to_minus_one, choose(obtuse, to_one - 1.0, 0.0)),
        Sum(0.0 - tangent, like(tangent, 0.0)),
    )


@inline
def _advance(
    activation: Activation, state: State, x: _Shares, y: _Shares, apart: Any, tangent: bool
) -> State:
    """N falls short of a ceiling of 0 by −N. Factors near 1 are applied as increments."""
    weight, dropped = x.weight * y.weight, x.dropped + y.dropped - x.dropped * y.dropped
    constant = 0.0 - (weight * activation.share + x.source * y.source)
    state = State(state.gap, add(state.shortfall, 0.0 - dropped * state.shortfall.total))
    step = Layer(scale=1.0, root=1.0, keep=1.0, ceiling=0.0, weight=weight, constant=constant)
    gap, shortfall = layer.advance(activation, step, state, tangent)
    lost, offset = x.lost + y.lost - x.lost * y.lost, _mismatch(x, y, apart)
    nudged, mostly_lost = add(gap, offset - lost * gap.total), lost - 0.5
    total = choose(mostly_lost, x.retained * y.retained * gap.total + offset, nudged.total)
    return State(Sum(total, choose(mostly_lost, 0.0, nudged.error)), shortfall)


@jit
def _walk(
    activation: Activation,
    history: Any,
    biases: Any,
    down: Any,
    across: Any,
    gaps: Any,
    tangent: bool,
) -> None:
    """Turn a tile of gaps into N/√(M M′) or into c, a strip of LANES columns at a time.

    `down` and `across` have the lengths as their first row, and their rounding errors as the
    second.
    """
    (height, width), (x, x_error) = gaps.shape, (down[0], down[1])
    states, t = np.empty((layer.ROWS, height * LANES), x.dtype), np.empty((7, len(x)), x.dtype)
    for j in range(0, width, LANES):
        y, y_error = load(across, j, LANES), load(across, width + j, LANES)
        for k in range(len(history)):
            now = history[k, 0], history[k, 1], history[k, 2]
            for i in range(0, len(x), LANES):
                for field, values in enumerate(_shares(load(x, i, LANES), now, biases)):
                    store(t[field], i, values)
            columns = _shares(y, now, biases)
            for i in range(height):
                row = _Shares(t[0, i], t[1, i], t[2, i], t[3, i], t[4, i], t[5, i], t[6, i])
                apart = ((x[i] - y) + (x_error[i] - y_error)) * (x[i] + y)
                if k == 0:
                    state = _start(load(gaps, i * width + j, LANES), row, columns, apart)
                else:
                    state = layer.read(states, i * LANES)
                    state = _advance(activation, state, row, columns, apart, tangent)
                layer.write(states, i * LANES, state)
        for i in range(height):
            gap, shortfall = layer.read(states, i * LANES)
            store(gaps, i * width + j, 0.0 - shortfall.total if tangent else 1.0 - gap.total)


class Walk:
    """The entries of a network, or their derivatives by the logarithm of a parameter."""

    def __init__(self, network: Network, left: Rows, right: Rows, by_log: str | None) -> None:
        def step(name: str) -> Any:
            return 0.0 if by_log is None else 1j * IMAGINARY_STEP * (by_log == name)

        activation, self._tangent, self._by_log = network.activation, network.tangent, by_log
        self._activation = activation.perturbed(step("weight_var")) if by_log else activation
        kind = complex if by_log else float
        self._left, self._right = (
            np.array([x.norm, pairs.norm_errors(x)], kind) for x in (left, right)
        )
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
        if network.half:
            big = multiprecision.precise()
            growth = max(big.mpf(activation.growth) + activation.growth_rest, 1)
            self._unit = float(big.ldexp(big.sqrt(growth**network.depth), -int(network.half)))
        self._history = np.column_stack([amplitudes, earlier, powers if rate > 0 else ones])

    def _sizes(self, lengths: Floats) -> Any:
        amplitude, earlier, latest = self._history[-1]
        bias = self._biases[self._tangent]
        return self._unit * np.sqrt((lengths * amplitude) ** 2 + bias * (earlier + latest))

    def entries(self, tile: Tile, near: float) -> Floats:
        down, across = filled(self._left[:, tile.rows]), filled(self._right[:, tile.columns])
        values, (x, y) = tile.gaps(near).astype(self._history.dtype, copy=False), tile.norms()
        _walk(self._activation, self._history, self._biases, down, across, values, self._tangent)
        with np.errstate(under="ignore"):
            values *= self._sizes(x)[:, None]
            values *= self._sizes(y)
        entries: Floats = values.imag / IMAGINARY_STEP if self._by_log else values
        return entries
