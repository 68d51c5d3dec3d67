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
_TRIED_DISTANCES = 2 ** np.arange(-3, 4.5, 0.5)  # of the shifts at which a faint kernel is tried

# Unit rows whose cosines with the first are 1, 1/√2, 0 and −1/√2.
_TEST_ROWS = np.array(
    [[1, 0], [math.sqrt(0.5), math.sqrt(0.5)], [0, 1], [-math.sqrt(0.5), math.sqrt(0.5)]]
)

Shifts = dict[str, float]  # by the parameter's name; one that is missing stays at its start


class Interval(NamedTuple):
    """How far the logarithm of a parameter may shift."""

    name: str
    lower: float
    upper: float


class Size(NamedTuple):
    """The logarithms of a kernel's signal and of K(1), or the least and the most that will do."""

    log_signal: float
    log_trace: float

    def is_within(self, limits: "Size") -> bool:
        return self.log_signal >= limits.log_signal and self.log_trace <= limits.log_trace


def _size(kernel: Kernel, is_normalized: bool, has_odd_part: bool, shifts: Shifts) -> Size:
    """Measure the shifted kernel, on rows of the length that its starting `input_var` is for."""
    start = kernel.parameters()
    moved = {name: np.multiply(start[name], math.exp(shift)) for name, shift in shifts.items()}
    rows = _TEST_ROWS / math.sqrt(start.get("input_var", 1))
    try:
        shifted = type(kernel)(**start | moved)
        if is_normalized:
            shifted = shifted.normalized()
        trace, acute, orthogonal, obtuse = shifted.gram(rows[:1], rows)[0]
    except ValueError:  # a variance is past its limit
        return Size(log_signal=-math.inf, log_trace=math.inf)
    signal = acute - orthogonal
    if has_odd_part:
        signal = min(signal, acute - obtuse)
    log_signal = math.log(signal) if signal > _ROUNDING * trace else -math.inf
    return Size(log_signal, math.log(trace))


def _furthest(size_at: Callable[[float], Size], limits: Size, start: float, end: float) -> float:
    """Return by bisection the shift nearest to `end` whose size is within the limits.

    The size at `start` must be within them.
    """
    size_outside = size_at(end)
    if size_outside.is_within(limits):
        return end
    inside = start
    outside = end
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        size = size_at(middle)
        if not size.is_within(limits):
            outside = middle
            size_outside = size
        elif np.allclose(size, size_outside, rtol=0, atol=_SETTLED):
            return middle
        else:
            inside = middle
    return inside


def _centre(size_of: Callable[[Shifts], Size], interval: Interval) -> Shifts:
    """Return the start, or if it is too faint, the nearest shift of one parameter that is not.

    If every shift that is tried is too faint, return the one with the strongest signal.
    """

    def size_at(shift: float) -> Size:
        return size_of({interval.name: shift})

    limits = Size(log_signal=_LOG_FAINTEST + _LOG_ROOM, log_trace=math.inf)
    shifts = [0.0]
    for distance in _TRIED_DISTANCES.tolist():
        shifts += [x for x in (distance, -distance) if interval.lower <= x <= interval.upper]
    log_signals = {}
    for shift in shifts:
        log_signals[shift] = size_at(shift).log_signal
        if log_signals[shift] >= limits.log_signal:
            return {interval.name: _furthest(size_at, limits, start=shift, end=0.0)}
    strongest = max(log_signals, key=log_signals.__getitem__)
    return {interval.name: strongest}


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
    size_of = functools.partial(_size, kernel, is_normalized, has_odd_part)
    centre = _centre(size_of, intervals[-1])
    central = size_of(centre)
    log_faintest = min(_LOG_FAINTEST, central.log_signal - _LOG_ROOM)
    log_largest = max(_LOG_LARGEST, central.log_trace + _LOG_ROOM)

    def size_along(name: str, corners: list[Shifts], shift: float) -> Size:
        """Return the weakest signal of the box so far, and K(1) by this parameter alone."""
        weakest = min(size_of(corner | {name: shift}).log_signal for corner in corners)
        return Size(weakest, size_of(centre | {name: shift}).log_trace)

    box = []
    corners = [centre]
    for shares, (name, lower, upper) in enumerate(intervals, 1):
        log_least = np.interp(shares, [0, len(intervals)], [central.log_signal, log_faintest])
        limits = Size(float(log_least), log_largest)
        size_at = functools.partial(size_along, name, corners)
        start = centre.get(name, 0.0)
        ends = [_furthest(size_at, limits, start, end) for end in (lower, upper)]
        box.append(Interval(name, *ends))
        corners = [corner | {name: end} for corner in corners for end in ends]
    return tuple(box)
