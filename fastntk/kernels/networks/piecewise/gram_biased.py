"""Gram entries with random biases, where each row has a variance of its own in each layer.

Let a row's variance p_k be made of the part cos²φ from the layer before and the part sin²φ from
this layer's bias. Then the correlation of two rows takes the step

    1 − c  ←  cos φ cos φ′·(1 − c − excess) + (1 − cos(φ − φ′)),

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
from fastntk._runtime.types import Floats, named
from fastntk.gram import pairs
from fastntk.gram.rows import Rows
from fastntk.gram.tile import LANES, Tile, filled
from fastntk.kernels.networks.network import COMPLEX_STEP, NOT_ZERO, Network
from fastntk.kernels.networks.piecewise import layer
from fastntk.kernels.networks.piecewise.block import blocks_of
from fastntk.kernels.networks.piecewise.layer import State, Step

# In a layer's unit, a row's p is (length·amplitude)² + earlier + latest, where the last two come
# from the biases before this layer and from its own. The fields "all" give M likewise.
_HISTORY = ("amplitude", "earlier", "all_earlier", "latest", "all_latest", "share", "kink", "rest")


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
def _shares(length: Any, history: Any) -> _Shares:
    amplitude, latest, all_latest = history["amplitude"], history["latest"], history["all_latest"]
    signal = (length * amplitude) * (length * amplitude) + NOT_ZERO
    old, all_old = signal + history["earlier"], signal + history["all_earlier"]
    inverse, all_inverse = 1.0 / (old + latest), 1.0 / (all_old + all_latest)
    retained, fresh, source = sqrt(old * inverse), latest * inverse, all_latest * all_inverse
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
    sines = change / (x.fresh + y.fresh + NOT_ZERO)
    cosines = change / (x.retained + y.retained + NOT_ZERO)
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
def _advance(block: Any, state: State, x: _Shares, y: _Shares, apart: Any, tangent: bool) -> State:
    """The shortfall is −N here, as the ceiling is 0. Factors near 1 are applied as increments."""
    weight, dropped = x.weight * y.weight, x.dropped + y.dropped - x.dropped * y.dropped
    share, kink, kink_rest = block
    constant = 0.0 - (weight * share + x.source * y.source)
    state = State(state.gap, add(state.shortfall, 0.0 - dropped * state.shortfall.total))
    step = Step(share, kink, kink_rest, 1.0, 1.0, 1.0, 0.0, weight, constant)
    gap, shortfall = layer.advance(step, state, tangent)
    lost, offset = x.lost + y.lost - x.lost * y.lost, _mismatch(x, y, apart)
    nudged, mostly_lost = add(gap, offset - lost * gap.total), lost - 0.5
    total = choose(mostly_lost, x.retained * y.retained * gap.total + offset, nudged.total)
    return State(Sum(total, choose(mostly_lost, 0.0, nudged.error)), shortfall)


@jit
def _walk(history: Any, down: Any, across: Any, gaps: Any, tangent: bool) -> None:
    """Turn a tile of gaps into N/√(M M′) or into c, a strip of LANES columns at a time.

    `down` and `across` have the lengths as their first row, and their rounding errors as the
    second.
    """
    (height, width), (x, x_error) = gaps.shape, (down[0], down[1])
    states, t = np.empty((layer.ROWS, height * LANES), x.dtype), np.empty((7, len(x)), x.dtype)
    for j in range(0, width, LANES):
        y, y_error = load(across, j, LANES), load(across, width + j, LANES)
        for k in range(len(history)):
            now = history[k]
            block = now["share"], now["kink"], now["rest"].real
            for i in range(0, len(x), LANES):
                for field, values in enumerate(_shares(load(x, i, LANES), now)):
                    store(t[field], i, values)
            columns = _shares(y, now)
            for i in range(height):
                row = _Shares(t[0, i], t[1, i], t[2, i], t[3, i], t[4, i], t[5, i], t[6, i])
                apart = ((x[i] - y) + (x_error[i] - y_error)) * (x[i] + y)
                if k == 0:
                    state = _start(load(gaps, i * width + j, LANES), row, columns, apart)
                else:
                    state = layer.read(states, i * LANES)
                    state = _advance(block, state, row, columns, apart, tangent)
                layer.write(states, i * LANES, state)
        for i in range(height):
            gap, shortfall = layer.read(states, i * LANES)
            store(gaps, i * width + j, 0.0 - shortfall.total if tangent else 1.0 - gap.total)


def _history(network: Network, by_log: str | None) -> tuple[Any, Any]:
    """Return a row for each layer, and the logarithm of the last unit, which grows with them."""

    def step(name: str) -> Any:
        return 0.0 if by_log is None else 1j * COMPLEX_STEP * (by_log == name)

    def biases(bias_var: float) -> Any:
        bias = bias_var * (1 + step("bias_var"))
        return np.array([bias, bias + network.beta**2 * (1 + 2 * step("beta"))])

    rows = np.zeros((network.depth + 1, len(_HISTORY)), complex if by_log else float)
    amplitudes, earlier, latest, constants = rows[:, 0], rows[:, 1:3], rows[:, 3:5], rows[:, 5:]
    amplitudes[0] = math.sqrt(network.input_var) * (1 + step("input_var") / 2)
    latest[0], log_unit, last = biases(network.input_bias_var), 0.0, 0
    for block in blocks_of(network):
        rate = math.log(block.growth) + block.growth_rest / block.growth
        logs = np.arange(1, block.length + 1) * (rate + block.share * step("weight_var"))
        run = slice(last + 1, last + 1 + block.length)
        change = step("weight_var") * (1 - block.share)
        constants[run] = block.share * (1 + change), block.kink * (1 + change), block.kink_rest
        powers = np.exp(-logs if rate > 0 else logs)
        own = biases(block.bias_var) * np.exp(-log_unit)
        amplitudes[run] = amplitudes[last] * (1 if rate > 0 else np.exp(logs / 2))
        earlier[run] = (earlier[last] + latest[last]) * (1 if rate > 0 else powers[:, None])
        earlier[run][1:] += np.outer(np.cumsum(powers[:-1]), own)
        latest[run] = own * (powers[:, None] if rate > 0 else 1)
        log_unit, last = log_unit + logs[-1] * (rate > 0), last + block.length
    return named(rows, _HISTORY), log_unit


class Walk:
    """The entries over 4^unit, or their derivatives by the logarithm of a parameter."""

    def __init__(
        self, network: Network, unit: int, left: Rows, right: Rows, by_log: str | None
    ) -> None:
        self._tangent, self._by_log = network.tangent, by_log
        kind = complex if by_log else float
        self._left = np.array([left.norm, pairs.norm_errors(left)], kind)
        self._right = np.array([right.norm, pairs.norm_errors(right)], kind)
        with np.errstate(under="ignore", over="ignore"):
            self._history, log_unit = _history(network, by_log)
            self._root_unit = np.exp(log_unit / 2)
        if unit:
            big = multiprecision.precise()
            growths = [(big.mpf(x.growth) + x.growth_rest, x.length) for x in blocks_of(network)]
            square = big.fprod(max(growth, 1) ** length for growth, length in growths)
            self._root_unit = float(big.ldexp(big.sqrt(square), -unit))

    def _sizes(self, lengths: Floats) -> Any:
        last, prefix = self._history[-1], "all_" if self._tangent else ""
        biases = last[prefix + "earlier"] + last[prefix + "latest"]
        return self._root_unit * np.sqrt((lengths * last["amplitude"]) ** 2 + biases)

    def entries(self, tile: Tile, near: float) -> Floats:
        down, across = filled(self._left[:, tile.rows]), filled(self._right[:, tile.columns])
        values, (x, y) = tile.gaps(near).astype(self._left.dtype, copy=False), tile.norms()
        _walk(self._history, down, across, values, self._tangent)
        with np.errstate(under="ignore"):
            values *= self._sizes(x)[:, None]
            values *= self._sizes(y)
        entries: Floats = values.imag / COMPLEX_STEP if self._by_log else values
        return entries
