"""An activation far from 0, where it may oscillate for ever, as x + sin²x does.

A Gaussian window some periods wide averages such an oscillation away, and leaves a function that
is smooth in log x. Only the even parts of φ² and φ′² count in a Gaussian mean.
"""

import math
from dataclasses import dataclass

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big
from fastntk.kernels.networks.activations.examination.function import Function

FAR, FARTHEST = 1e45, 1e90  # past 1e100, some of mpmath's functions overflow
_BITS = 128  # that are left of a value or a difference, after all that it may cancel
_DIFFERENCE = 70  # bits below 1, of the step of a central difference
_REACH = 10.5  # widths, where the window has fallen to 1e-24
_SETTLED = 1e-21  # of a window's mean, for what is left of an oscillation
_ORDERS = 1, 3  # of derivatives; the third shows an oscillation that fades, as in x + sinc x
_ROUNDING = 1e-35  # of a derivative, times the power of x that it has taken away
_EXPONENTIAL = 1e150  # a larger derivative varies by its growth alone
_PROBES = 0.371, 2.83, 97.1, 5113.7  # distances that share no likely period
_NARROWEST = 0.5
_WIDER = 1.5
_FIRST_STEP = 0.59  # in widths; with it the trapezoid rule takes the window itself to 1e-24
_MOST_NODES = 2048  # on either side


@dataclass(frozen=True, eq=False)
class Window:
    """The nodes of a normal distribution, with weights that add up to 1."""

    offsets: list[Big]
    weights: list[Big]
    variance: Big


POINT = Window([0], [1], 0)


def _gaussian(width: float, step: float, shift: float = 0.0) -> Window:
    """Its nodes lie `step` widths apart, and `shift` steps off the centre."""
    big = multiprecision.precise()
    last = math.ceil(_REACH / step)
    nodes = [big.mpf(step) * (k + shift) for k in range(-last, last + 1)]
    densities = [big.exp(-z * z / 2) for z in nodes]
    total = big.fsum(densities)
    weights = [density / total for density in densities]
    offsets = [width * z for z in nodes]
    return Window(offsets, weights, big.fdot(weights, [y * y for y in offsets]))


def _derivatives(function: Function, window: Window, centre: Big, order: int) -> list[list[Big]]:
    """Return one of φ's at the window's nodes around `centre`, and at their mirror images."""
    bits = _BITS + _DIFFERENCE * order + (order + 2) * max(math.frexp(centre)[1], 0)
    big = multiprecision.context(bits, owner="windows")
    step = big.ldexp(1, -_DIFFERENCE)
    stencil = [
        ((order / 2 - k) * step, (-1) ** k * math.comb(order, k) / step**order)
        for k in range(order + 1)
    ]

    def derivative(x: Big) -> Big:
        return sum(factor * function(big, x + shift) for shift, factor in stencil)

    places = [big.convert(centre) + offset for offset in window.offsets]
    return [[derivative(side * x) for x in places] for side in (1, -1)]


def mean(function: Function, window: Window, centre: Big, of_slope: bool) -> Big:
    """Return that of the even part of φ², or of φ′², over a window around `centre`."""
    right, left = _derivatives(function, window, centre, order=int(of_slope))
    squares = [a * a + b * b for a, b in zip(right, left, strict=True)]
    return multiprecision.precise().fdot(squares, window.weights) / 2


def _signature(function: Function, order: int, window: Window, distance: float = 0.0) -> list[Big]:
    """Return a derivative's root mean square far out, and its mean on each side.

    Between them they have every frequency of φ² and of φ′².
    """
    big = multiprecision.context(2 * _BITS, owner="far places")
    sides = _derivatives(function, window, big.mpf(FAR) + distance, order)
    size = big.sqrt(sum(big.fdot([x * x for x in side], window.weights) for side in sides))
    return [size, *(big.fdot(side, window.weights) for side in sides)]


def _agree(a: list[Big], b: list[Big]) -> bool:
    return all(abs(x - y) <= _SETTLED * a[0] for x, y in zip(a, b, strict=True))


def oscillating_derivative(function: Function) -> int | None:
    """Return the order of a derivative that goes on varying however far out it is, if one does."""
    for order in _ORDERS:
        level = _signature(function, order, POINT)
        is_visible = _ROUNDING / FAR**order < level[0] < _EXPONENTIAL
        others = (_signature(function, order, POINT, distance) for distance in _PROBES)
        if is_visible and not all(_agree(level, other) for other in others):
            return order
    return None


def fitting(function: Function, order: int) -> Window | None:
    """Return a window that leaves nothing of that oscillation, or None if there is none."""
    width = _NARROWEST
    step = _FIRST_STEP
    while _REACH / step <= _MOST_NODES:
        window = _gaussian(width, step)
        level = _signature(function, order, window)
        moved = (_signature(function, order, window, width * x) for x in _PROBES[:2])
        if not _agree(level, _signature(function, order, _gaussian(width, step, shift=0.5))):
            step /= _WIDER
        elif all(_agree(level, other) for other in moved):
            return window
        else:
            width *= _WIDER
    return None
