"""Gram entries with random biases, where each row has a variance of its own in each layer.

Let a row's variance p_k be made of the part cos²φ from the layer before and the part sin²φ from
this layer's bias. Then the correlation of two rows takes the step

    1 − c  ←  cos φ cos φ′·(1 − c − excess) + (1 − cos(φ − φ′)),

whose last term is a sum of two squares. It is formed from the difference of the rows' squared
lengths, so rows that a large bias makes nearly parallel keep the digits of their angle. N is
carried over Γ·√(M M′), where Γ is the largest gain, and M is p with each bias raised to τ/Γ if that
is more. So it stays moderate too.

With complex numbers the same code gives derivatives, by a step along the imaginary axis.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._numerics.compensated import Compensated, add
from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import choose, like, load, sqrt, store
from fastntk._runtime.types import Floats, named
from fastntk.gram import pairs
from fastntk.gram.direction import Direction
from fastntk.gram.rows import Rows
from fastntk.gram.tile import LANES, Tile, filled
from fastntk.kernels.networks.layers.network import COMPLEX_STEP, NOT_ZERO, Network
from fastntk.kernels.networks.layers.piecewise import layer, walk
from fastntk.kernels.networks.layers.piecewise.block import Block
from fastntk.kernels.networks.layers.piecewise.layer import State, Step

# In a layer's unit, a row's p is (length·amplitude)² + earlier + latest, where the last two come
# from the biases before this layer and from its own. The fields "all" give M likewise.
# The last two are the gain over Γ, and τ/Γ over M's latest part.
_HISTORY = (
    "amplitude",
    "earlier",
    "all_earlier",
    "latest",
    "all_latest",
    "share",
    "kink",
    "rest",
    "gain",
    "constant",
)
_TUNED = ("input_var", "weight_var", "bias_var", "beta")


class _Shares(NamedTuple):
    """Of one row in one layer: the square roots of the parts of its p, and then of its M."""

    retained: Any  # cos φ
    lost: Any  # 1 − cos φ
    fresh: Any  # sin φ
    dropped: Any  # 1 less the root of M from the layer before
    weight: Any  # p from the layer before
    source: Any  # this layer's own part of M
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
    change = (x.fresh * x.fresh * y.per_square) * apart  # of sin²φ
    sines = change / (x.fresh + y.fresh + NOT_ZERO)
    cosines = change / (x.retained + y.retained + NOT_ZERO)
    return (sines * sines + cosines * cosines) * 0.5


@inline
def _start(gains: Any, gap: Any, x: _Shares, y: _Shares, apart: Any) -> State:
    retained, obtuse, mismatch = x.retained * y.retained, 0.0 - gap, _mismatch(x, y, apart)
    to_one = retained * choose(obtuse, 2.0 + gap, gap) + mismatch
    to_minus_one = retained * obtuse + mismatch + 2.0 * x.fresh * y.fresh
    cosine = choose(obtuse, -1.0, 1.0) - gap
    tangent = (gains[0] * x.weight) * y.weight * cosine + (gains[1] * x.source) * y.source
    return State(
        layer.gap_of(to_one, to_minus_one, choose(obtuse, to_one - 1.0, 0.0)),
        Compensated(0.0 - tangent, like(tangent, 0.0)),
    )


@inline
def _advance(block: Any, state: State, x: _Shares, y: _Shares, apart: Any, tangent: bool) -> State:
    """The shortfall is −N here, as the ceiling is 0. Factors near 1 are applied as increments."""
    share, kink, kink_low, (gain, own) = block
    weight, dropped = (gain * x.weight) * y.weight, x.dropped + y.dropped - x.dropped * y.dropped
    constant = 0.0 - (weight * share + (own * x.source) * y.source)
    state = State(state.gap, add(state.shortfall, 0.0 - dropped * state.shortfall.total))
    step = Step(share, kink, kink_low, 1.0, 1.0, 1.0, 0.0, weight, constant)
    gap, shortfall = layer.advance(step, state, tangent)
    lost, offset = x.lost + y.lost - x.lost * y.lost, _mismatch(x, y, apart)
    nudged, mostly_lost = add(gap, offset - lost * gap.total), lost - 0.5
    total = choose(mostly_lost, x.retained * y.retained * gap.total + offset, nudged.total)
    return State(Compensated(total, choose(mostly_lost, 0.0, nudged.error)), shortfall)


@jit
def _walk(history: Any, down: Any, across: Any, gaps: Any, tangent: bool, unbiased: int) -> None:
    """Turn a tile of gaps into N/√(M M′) or into c, a strip of LANES columns at a time.

    `down` and `across` have the lengths as their first row, and their rounding errors as the
    second. In the first `unbiased` layers, a row of zeros counts as orthogonal to every row.
    """
    (height, width), (x, x_error) = gaps.shape, (down[0], down[1])
    states, t = np.empty((walk.ROWS, height * LANES), x.dtype), np.empty((7, len(x)), x.dtype)
    for j in range(0, width, LANES):
        y, y_error = load(across, j, LANES), load(across, width + j, LANES)
        for k in range(len(history)):
            now = history[k]
            gains = now["gain"].real, now["constant"].real
            block = now["share"], now["kink"], now["rest"].real, gains
            for i in range(0, len(x), LANES):
                for field, values in enumerate(_shares(load(x, i, LANES), now)):
                    store(t[field], i, values)
            columns = _shares(y, now)
            for i in range(height):
                row = _Shares(t[0, i], t[1, i], t[2, i], t[3, i], t[4, i], t[5, i], t[6, i])
                apart = ((x[i] - y) + (x_error[i] - y_error)) * (x[i] + y)
                if k == 0:
                    state = _start(gains, load(gaps, i * width + j, LANES), row, columns, apart)
                else:
                    state = walk.read(states, i * LANES)
                    state = _advance(block, state, row, columns, apart, tangent)
                if k < unbiased:
                    is_live = choose(x[i], y, 0.0)
                    gap = Compensated(
                        choose(is_live, state.gap.total, 1.0), choose(is_live, state.gap.error, 0.0)
                    )
                    state = State(gap, state.shortfall)
                walk.write(states, i * LANES, state)
        for i in range(height):
            gap, shortfall = walk.read(states, i * LANES)
            store(gaps, i * width + j, 0.0 - shortfall.total if tangent else 1.0 - gap.total)


@inline
def _shrunk(x: Compensated, lost: Any, log_growth: Any) -> Compensated:
    """Return x·(1 + lost), by an increment while that is small."""
    if lost.real > -0.5:
        return add(Compensated(x.total, x.error * (1 + lost)), x.total * lost)
    return Compensated((x.total + x.error) * np.exp(log_growth), 0 * lost)


@jit
def _lay_out(blocks: Floats, line: Any, gains: tuple[float, float], steps: Any, rows: Any) -> Any:
    """Fill a row for each layer, and return the logarithm of the last unit as two parts.

    The unit grows and shrinks with the variance, but never below 1. `steps` are the imaginary
    steps in input_var, weight_var, bias_var and β, and `gains` are Γ and β²/Γ.
    """
    (input_var, bias_var, _, gain, bias_gain, _), (most_gain, of_beta) = line, gains
    zero = 0 * steps[0]
    log_unit = log_fall = earlier = all_earlier = Compensated(zero, zero)
    run, left, rate, share, kink, kink_low = 0, 1.0, 0.0, 0.0, 0.0, 0.0
    latest = all_latest = zero
    for k in range(len(rows)):
        if not left:
            growth, growth_low, share, kink, kink_low, _, bias_var = blocks[run, :7]
            gain, bias_gain, _, left = blocks[run, 7:]
            rate, run = math.log(growth) + growth_low / growth, run + 1
        row, left, log_growth = rows[k], left - 1, rate + share * steps[1]
        earlier, all_earlier = add(earlier, latest), add(all_earlier, all_latest)
        if (log_unit.total + log_growth).real >= 0:
            log_unit = add(log_unit, log_growth)
        else:
            log_fall, lost = (
                add(log_fall, log_growth),
                math.expm1(rate) + math.exp(rate) * share * steps[1],
            )
            earlier, all_earlier = (
                _shrunk(earlier, lost, log_growth),
                _shrunk(all_earlier, lost, log_growth),
            )
        bias, change = bias_var * (1 + steps[2]), 1 + steps[1] * (1 - share)
        constant, scale = (
            of_beta * (1 + 2 * steps[3]),
            np.exp(-log_unit.total) * (1 - log_unit.error),
        )
        in_m = bias * max(bias_gain / most_gain, 1) + constant
        latest, all_latest = bias * scale, in_m * scale
        fall = np.exp(log_fall.total / 2) * (1 + log_fall.error / 2)
        row["amplitude"] = math.sqrt(input_var) * (1 + steps[0] / 2) * fall
        row["earlier"], row["all_earlier"] = (
            earlier.total + earlier.error,
            all_earlier.total + all_earlier.error,
        )
        row["latest"], row["all_latest"] = latest, all_latest
        row["share"], row["kink"], row["rest"] = share * change, kink * change, kink_low
        row["gain"] = gain / most_gain
        row["constant"] = (bias * bias_gain / most_gain + constant) / (in_m + NOT_ZERO)
    return log_unit.total, log_unit.error


class Walk:
    """The entries over 4^unit, or their derivatives by the logarithm of a parameter."""

    def __init__(
        self,
        network: Network,
        blocks: Floats,
        unit: int,
        left: Rows,
        right: Rows,
        direction: Direction | None,
    ) -> None:
        self._tangent, self._direction = network.tangent, direction
        kind = complex if direction else float
        self._left = np.array([left.norm, pairs.norm_errors(left)], kind)
        self._right = (
            self._left if right is left else np.array([right.norm, pairs.norm_errors(right)], kind)
        )
        steps = (
            np.array([1j * COMPLEX_STEP * (direction.parameter == name) for name in _TUNED])
            if direction
            else np.zeros(4)
        )
        most_gain = blocks[:, Block._fields.index("gain")].max(initial=network.input.gain)
        self._history = named(np.empty((network.depth + 1, len(_HISTORY)), kind), _HISTORY)
        gains = most_gain, network.beta**2 / most_gain
        log_unit, error = _lay_out(blocks, (*network.input,), gains, steps, self._history)
        log_root = (log_unit + error) / 2
        if unit:
            big = multiprecision.precise()
            log_root = float((big.mpf(log_unit) + error) / 2 - unit * big.ln2)
        has_zeros = not (left.norm.all() and right.norm.all())
        self._unbiased = int((self._history["latest"] != 0).argmax()) if has_zeros else 0
        with np.errstate(under="ignore", over="ignore"):
            self._root_unit = np.exp(log_root) * math.sqrt(most_gain if network.tangent else 1)

    def _sizes(self, lengths: Floats) -> Any:
        last, prefix = self._history[-1], "all_" if self._tangent else ""
        biases = last[prefix + "earlier"] + last[prefix + "latest"]
        return self._root_unit * np.sqrt((lengths * last["amplitude"]) ** 2 + biases)

    def entries(self, tile: Tile, near: float) -> Floats:
        down, across = filled(self._left[:, tile.rows]), filled(self._right[:, tile.columns])
        values, (x, y) = tile.gaps(near).astype(self._left.dtype, copy=False), tile.norms()
        _walk(self._history, down, across, values, self._tangent, self._unbiased)
        with np.errstate(under="ignore"):
            values *= self._sizes(x)[:, None]
            values *= self._sizes(y)
        entries: Floats = values.imag / COMPLEX_STEP if self._direction else values
        return entries
