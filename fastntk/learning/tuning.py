"""Bounds within which an optimiser of the marginal likelihood cannot lose a network's kernel.

scikit-learn's L-BFGS-B begins with a step as long as the gradient, which takes most parameters to
a bound. A deep network raises its variances to the power of the depth, so in such a corner the
kernel may be all but constant. The noise then explains the labels, the gradient vanishes, and the
search ends. K(1) does not show this, as a bias keeps it up. The signal K(1/√2) − K(0) does: it is
what a point says of its neighbours, beyond what it says of all points. An abs network
tells x from −x only by its biases, so the signal is at most K(1/√2) − K(−1/√2) too.

So the bounds are a box in whose every corner the signal is strong enough to be found again. The
optimiser moves a start that lies outside into the box.

A point of the box is given by `Shifts`, of the parameters' logarithms from their start. The entries
of a list shift together, as the optimiser may take them all to their bounds.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastntk.gram import space
from fastntk.kernels.base import Kernel

_LOG_FAINTEST = math.log(6e-3)  # signal; the optimiser finds its way back, even behind a constant
_LOG_LARGEST = math.log(1e6)  # K(1) by one parameter; a larger one drowns the noise in rounding
_LOG_ROOM = math.log(10)  # by which the signal may always fall, and K(1) rise
_ROUNDING = 1e-13  # of K(1); a smaller signal is not told from 0
_SETTLED = 0.05  # in the logarithms of the signal and of K(1), across a bisection's last interval
_HALVINGS = 40  # enough to settle weight_var at any depth
_SEARCHED = 2 ** np.arange(-3, 4.5, 0.5)  # shifts, at which a faint kernel is tried
_PROBES = np.array(
    [[1, 0], [math.sqrt(0.5), math.sqrt(0.5)], [0, 1], [-math.sqrt(0.5), math.sqrt(0.5)]]
)

Shifts = dict[str, float]


class Interval(NamedTuple):
    """How far the logarithm of a parameter may shift."""

    name: str
    lower: float
    upper: float


class Size(NamedTuple):
    log_signal: float
    log_trace: float


def _size(kernel: Kernel, is_normalized: bool, has_odd_part: bool, shifts: Shifts) -> Size:
    """Measure the shifted kernel, on rows of the length that its starting `input_var` is for."""
    start = kernel.parameters()
    moved = {name: np.multiply(start[name], math.exp(shift)) for name, shift in shifts.items()}
    rows = _PROBES / math.sqrt(start.get("input_var", 1))
    try:
        shifted = type(kernel)(**start | moved)
        shifted = shifted.normalized() if is_normalized else shifted
        own, near, far, opposite = shifted.gram(rows[:1], rows)[0]
    except ValueError:  # a variance past its limit
        return Size(-math.inf, math.inf)
    signal = min(near - far, near - opposite) if has_odd_part else near - far
    return Size(math.log(signal) if signal > _ROUNDING * own else -math.inf, math.log(own))


def _furthest(size_at: Callable[[float], Size], limits: Size, good: float, end: float) -> float:
    """Return the shift nearest to `end`, from a `good` one, with a size within the limits."""

    def is_within(size: Size) -> bool:
        return size.log_signal >= limits.log_signal and size.log_trace <= limits.log_trace

    outside = size_at(end)
    if is_within(outside):
        return end
    for _ in range(_HALVINGS):
        middle = (good + end) / 2
        size = size_at(middle)
        if not is_within(size):
            end, outside = middle, size
        elif np.allclose(size, outside, rtol=0, atol=_SETTLED):
            return middle
        else:
            good = middle
    return good


def _centre(size: Callable[[Shifts], Size], interval: Interval) -> Shifts:
    """Return the start, or if it is too faint, the nearest shift of one parameter that is not."""
    name, low, high = interval
    wanted = Size(_LOG_FAINTEST + _LOG_ROOM, math.inf)
    shifts = [x for step in _SEARCHED.tolist() for x in (step, -step) if low <= x <= high]
    signals = {}
    for shift in (0.0, *shifts):
        signals[shift] = size({name: shift}).log_signal
        if signals[shift] >= wanted.log_signal:
            return {name: _furthest(lambda x: size({name: x}), wanted, shift, 0.0)}
    return {name: max(signals, key=signals.__getitem__)}


@functools.lru_cache(maxsize=16)  # scikit-learn asks for the same bounds many times over
def narrowed(
    kernel: Kernel, is_normalized: bool, intervals: tuple[Interval, ...]
) -> tuple[Interval, ...]:
    """Return the box, within the given intervals.

    It grows from its centre by one parameter after the other. Each may use up an equal share of the
    way to the faintest signal, and what those before it have left. The last, which in
    scikit-learn's alphabetical order is `weight_var`, also moves a start that is too faint.
    """
    has_odd_part = any(term.parity == space.ODD for term in kernel._space())
    size = functools.partial(_size, kernel, is_normalized, has_odd_part)
    centre = _centre(size, intervals[-1])
    central = size(centre)
    faintest = min(_LOG_FAINTEST, central.log_signal - _LOG_ROOM)
    largest = max(_LOG_LARGEST, central.log_trace + _LOG_ROOM)

    def size_at(name: str, corners: list[Shifts], shift: float) -> Size:
        weakest = min(size(corner | {name: shift}).log_signal for corner in corners)
        return Size(weakest, size(centre | {name: shift}).log_trace)

    box = []
    corners = [centre]
    for place, (name, low, high) in enumerate(intervals, 1):
        least = np.interp(place, [0, len(intervals)], [central.log_signal, faintest])
        along = functools.partial(size_at, name, corners)
        middle = centre.get(name, 0.0)
        ends = [_furthest(along, Size(float(least), largest), middle, end) for end in (low, high)]
        box.append(Interval(name, *ends))
        corners = [corner | {name: end} for corner in corners for end in ends]
    return tuple(box)
