"""An activation far from 0, where it may oscillate for ever, as x + sin²x does.

A *window* is a narrow normal distribution. The mean over a window some periods wide averages such
an oscillation away, and leaves a function that is smooth in log x, which `moments` can integrate
at any variance. This file finds out whether φ oscillates, and which window it then needs.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big
from fastntk.kernels.networks.activations.examination.function import Function

FAR = 1e45  # an x at which any activation has its limiting behaviour
FARTHEST = 1e90  # a second one; past 1e100, some of mpmath's functions overflow

_BITS = 128  # that are left of a value or a difference, after all that it may cancel
_STEP_BITS = 70  # the step of a central difference is 2^−70

# Looking for an oscillation
_DERIVATIVES = 1, 3  # that are looked at; the third shows one that fades, as in x + sinc x
_ROUNDING = 1e-35  # a smaller r-th derivative times x^r is only noise
_EXPONENTIAL = 1e150  # a larger derivative varies by its growth alone
_DISTANCES = 0.371, 2.83, 97.1, 5113.7  # that share no likely period
_SETTLED = 1e-21  # the share of a window's mean that may be left of an oscillation

# Looking for a window
_REACH = 10.5  # widths, at which a window has fallen to 1e-24
_FIRST_WIDTH = 0.5
_FIRST_STEP = 0.59  # in widths; with it the trapezoid rule takes the window itself to 1e-24
_FACTOR = 1.5  # by which each try is wider or finer
_MOST_NODES = 2048  # on either side


@dataclass(frozen=True, eq=False)
class Window:
    """A trapezoid rule for a normal distribution, with weights that add up to 1."""

    offsets: list[Big]
    weights: list[Big]
    variance: Big


POINT = Window([0], [1], 0)  # for a function that needs no averaging


def _gaussian(width: float, step: float, shift: float = 0.0) -> Window:
    """Return a window whose nodes lie `step` widths apart, and `shift` steps off its centre."""
    big = multiprecision.precise()
    last = math.ceil(_REACH / step)
    nodes = [big.mpf(step) * (k + shift) for k in range(-last, last + 1)]
    densities = [big.exp(-z * z / 2) for z in nodes]
    total = big.fsum(densities)
    weights = [density / total for density in densities]
    offsets = [width * z for z in nodes]
    return Window(offsets, weights, big.fdot(weights, [y * y for y in offsets]))


def _sample(
    function: Function, derivative: int, window: Window, centre: Big
) -> tuple[list[Big], list[Big]]:
    """Return a derivative of φ at the window's nodes around `centre`, and at minus those."""
    centre_bits = max(math.frexp(centre)[1], 0)
    bits = _BITS + _STEP_BITS * derivative + (derivative + 2) * centre_bits
    big = multiprecision.context(bits, owner="windows")
    step = big.ldexp(1, -_STEP_BITS)
    stencil = [
        ((derivative / 2 - k) * step, (-1) ** k * math.comb(derivative, k) / step**derivative)
        for k in range(derivative + 1)
    ]

    def central_difference(x: Big) -> Big:
        return sum(factor * function(big, x + shift) for shift, factor in stencil)

    places = [big.convert(centre) + offset for offset in window.offsets]
    return [central_difference(x) for x in places], [central_difference(-x) for x in places]


def mean_square(function: Function, derivative: int, window: Window, centre: Big) -> Big:
    """Return the mean of (φ⁽ʳ⁾)² over the windows around `centre` and around its mirror image."""
    right, left = _sample(function, derivative, window, centre)
    squares = [a * a + b * b for a, b in zip(right, left, strict=True)]
    return multiprecision.precise().fdot(squares, window.weights) / 2


class _Level(NamedTuple):
    """Means of a derivative far out. Between them they have every frequency of φ² and of φ′²."""

    size: Big  # the root of the sum of both sides' mean squares
    right: Big  # the mean on the right
    left: Big

    def agrees_with(self, other: "_Level") -> bool:
        return all(abs(a - b) <= _SETTLED * self.size for a, b in zip(self, other, strict=True))


def _level(function: Function, derivative: int, window: Window, distance: float = 0.0) -> _Level:
    """Return the means over the windows around ±(FAR + distance)."""
    big = multiprecision.context(2 * _BITS, owner="far places")
    right, left = _sample(function, derivative, window, big.mpf(FAR) + distance)
    squares = sum(big.fdot([x * x for x in side], window.weights) for side in (right, left))
    return _Level(
        big.sqrt(squares), big.fdot(right, window.weights), big.fdot(left, window.weights)
    )


def oscillating_derivative(function: Function) -> int | None:
    """Return the order of a derivative that goes on varying however far out it is, or None."""
    for derivative in _DERIVATIVES:
        level = _level(function, derivative, POINT)
        is_telling = _ROUNDING / FAR**derivative < level.size < _EXPONENTIAL
        further = (_level(function, derivative, POINT, distance) for distance in _DISTANCES)
        if is_telling and not all(map(level.agrees_with, further)):
            return derivative
    return None


def fitting(function: Function, derivative: int) -> Window | None:
    """Return a window that leaves nothing of that derivative's oscillation, or None.

    It is fine enough if shifting its nodes changes nothing, and wide enough if moving it does not.
    """
    width = _FIRST_WIDTH
    step = _FIRST_STEP
    while _REACH / step <= _MOST_NODES:
        window = _gaussian(width, step)
        level = _level(function, derivative, window)
        shifted = _level(function, derivative, _gaussian(width, step, shift=0.5))
        if not level.agrees_with(shifted):
            step /= _FACTOR
            continue
        moved = (_level(function, derivative, window, width * x) for x in _DISTANCES[:2])
        if all(map(level.agrees_with, moved)):
            return window
        width *= _FACTOR
    return None
