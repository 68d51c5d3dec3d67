"""E[φ²] and E[φ′²] at any variance, for the searches of `phases`.

An activation's own means take a time that grows with the variance, and in proportion to its root if
φ oscillates. A search mostly needs a sign, and for that a trapezoid rule in log x will do, whose
samples serve all variances. With ḡ the mean of g over a window of variance v,

    E[g] at the variance q  =  E[ḡ] at the variance q − v.
"""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from fastntk._numerics import multiprecision
from fastntk._runtime.cached import cached, memoised
from fastntk._runtime.types import Big
from fastntk.kernels.networks.activations import windows
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.examination.faults import RangeError
from fastntk.kernels.networks.activations.general import General, Sine
from fastntk.kernels.networks.activations.windows import POINT, Window

_SCALE = 0.25  # the nodes are x = _SCALE·sinh t
_REACH = 14.0  # standard deviations, where the density has fallen to 1e-42
_COARSE = 1 / 3  # the step in t, for an error of about 1e-5
_FINE = 1 / 9, 1 / 10  # two for about 1e-16, whose difference shows a feature that they miss
_SMOOTH_ERROR = 0.02  # of a coarse sum's spread, with room for features as narrow as its step
_NOISY_ERROR = 2.0  # the same, if the samples fall anywhere in an oscillation
_TRUSTED = 1e-14  # of its spread, the error up to which a fine sum replaces the own mean
_LEFT_OVER = 1e-19  # of its value, for what a window leaves of an oscillation
_CHEAP = 8.0  # standard deviation up to which the own means are quick, whatever φ is
_CHEAP_IF_STEADY = 64.0  # and if it does not oscillate
_PAST_KINKS = 4.0  # standard deviation, over the distance of the last kink
_SMALL_VARIANCES = 1e-50, 1e-60  # which show a limit at 0
_SAME_LIMIT = 1e-13
_ENDLESS = 1.5  # a factor between two probes that shows a limit of 0 or inf, even for a logarithm


class Estimate(NamedTuple):
    value: Big
    spread: Big  # the sum of the sizes of the rule's terms
    doubt: Big  # about kinks and narrow features


def _own(row: Nonlinearity, q: Big, of_slope: bool) -> Big:
    big = multiprecision.precise()
    return row.diagonal_moments(big, q)[1] if of_slope else row.mean_square(big, q)


@dataclass(eq=False)
class _Trapezoid:
    """The rule for one of the two moments. It samples the function when a node is first needed."""

    row: Nonlinearity
    of_slope: bool
    window: Window
    step: float
    least: Big  # the variance from which it serves

    @memoised
    def _node(self, k: int) -> tuple[Big, Big, Big]:
        """Return x, its weight and the sample there."""
        big = multiprecision.precise()
        t = big.mpf(self.step) * (k + 0.5)
        x = _SCALE * big.sinh(t)
        sample = windows.mean(self.row.function, self.window, x, self.of_slope)
        return x, 2 * self.step * _SCALE * big.cosh(t), sample

    def _of_line(self, x: Big) -> Big:
        """Return the sample that φ(x) = x would have."""
        return 1 if self.of_slope else x * x + self.window.variance

    def _sum(self, q: Big) -> Estimate:
        """The rule takes only what φ adds to a line, as the sign of w·E[φ²] − q may rest on it."""
        big = multiprecision.precise()
        root = big.sqrt(q - self.window.variance)
        middle, last = (int(big.asinh(z * root / _SCALE) / self.step) for z in (1, _REACH))
        x, _, sample = self._node(middle)
        gain = sample / self._of_line(x)
        terms = [
            (sample - gain * self._of_line(x)) * weight * big.exp(-((x / root) ** 2) / 2)
            for x, weight, sample in map(self._node, range(last + 1))
        ]
        front = 1 / (root * big.sqrt(2 * big.pi))
        value = gain * self._of_line(root) + front * big.fsum(terms)
        return Estimate(value, front * big.fsum(terms, absolute=True), 0)

    @cached
    def _missed(self) -> Big:
        """What the nodes miss of kinks and narrow features falls like 1/√q. This is its factor."""
        q = self.least
        try:
            return (_own(self.row, q, self.of_slope) - self._sum(q).value) * q**0.5
        except RangeError:  # such a function's growth outweighs them
            return 0

    def __call__(self, q: Big) -> Estimate:
        value, spread, _ = self._sum(q)
        missed = self._missed / q**0.5
        return Estimate(value + missed, spread, abs(missed) / 2)


class Moments:
    """`of_slope` chooses between E[φ²] and E[φ′²]."""

    def __init__(self, row: Nonlinearity) -> None:
        self._row = row
        self._has_closed_forms = not isinstance(row, General) or isinstance(row, Sine)

    @cached
    def _oscillating_order(self) -> int | None:
        return windows.oscillating_derivative(self._row.function)

    @property
    def _oscillates(self) -> bool:
        return self._oscillating_order is not None

    @cached
    def _window(self) -> Window | None:
        order = self._oscillating_order
        return POINT if order is None else windows.fitting(self._row.function, order)

    def _least(self, window: Window) -> Big:
        """Return the variance from which the rules with this window serve."""
        root = _CHEAP if self._oscillates else _CHEAP_IF_STEADY
        root = max([root, *(_PAST_KINKS * abs(kink) for kink in self._row.function.kinks)])
        return multiprecision.precise().mpf(max(root**2, 2 * window.variance))

    def _is_cheap(self, q: Big) -> bool:
        return bool(self._has_closed_forms or q <= _CHEAP**2 or q <= self._least(POINT))

    @memoised
    def _rule(self, of_slope: bool, window: Window, step: float) -> _Trapezoid:
        return _Trapezoid(self._row, of_slope, window, step, self._least(window))

    def _coarse_windows(self, q: Big) -> Iterator[tuple[Window, float]]:
        """Yield them from the cheapest to the best, each with its error over its spread."""
        yield POINT, _NOISY_ERROR if self._oscillates else _SMOOTH_ERROR
        if self._oscillates and self._window and q > self._least(self._window):
            yield self._window, _SMOOTH_ERROR

    def precise(self, q: Big, of_slope: bool) -> Big:
        """Return a moment to the digits of a float at least."""
        if not self._is_cheap(q) and self._window and q > self._least(self._window):
            first, second = (self._rule(of_slope, self._window, step)(q) for step in _FINE)
            error = abs(second.value - first.value) + second.doubt
            if error <= _TRUSTED * second.spread + _LEFT_OVER * second.value:
                return second.value
        return _own(self._row, q, of_slope)

    def combination(self, q: Big, of_square: Big, of_slope: Big, constant: Big) -> Big:
        """Return of_square·E[φ²] + of_slope·E[φ′²] + constant, with the right sign.

        It is precise near 0, and elsewhere may be off by up to half of itself.
        """
        factors = {False: of_square} | ({True: of_slope} if of_slope else {})

        def precisely() -> Big:
            return constant + sum(x * self.precise(q, which) for which, x in factors.items())

        if self._is_cheap(q):
            with contextlib.suppress(RangeError):  # a fast growth has a sign all the same
                return precisely()
        for window, share in self._coarse_windows(q):
            total = constant
            error = 0
            for which, factor in factors.items():
                value, spread, doubt = self._rule(which, window, _COARSE)(q)
                total += factor * value
                error += abs(factor) * (share * spread + doubt)
            if 2 * error <= abs(total):
                return total
        return precisely()

    def _far(self, x: float, of_slope: bool) -> Big:
        return windows.mean(self._row.function, self._window or POINT, x, of_slope)

    def farthest_gain(self) -> Big:
        """Return about E[φ²]/q, at the variance FARTHEST²."""
        return self._far(windows.FARTHEST, of_slope=False) / windows.FARTHEST**2

    def slope_square(self, q: Big) -> Big:
        """Return E[φ′²], or its limit at a variance of 0 or inf."""
        big = multiprecision.precise()
        if self._row.jump() is not None:
            return big.inf
        if 0 < q < math.inf:
            return self.precise(q, of_slope=True)
        if q:
            near, far = (self._far(x, of_slope=True) for x in (windows.FAR, windows.FARTHEST))
        else:
            near, far = (_own(self._row, big.mpf(x), of_slope=True) for x in _SMALL_VARIANCES)
        if abs(far - near) <= _SAME_LIMIT * far:
            return far
        if far > _ENDLESS * near:
            return big.inf
        if near > _ENDLESS * far:
            return big.zero
        raise RangeError(
            f"the variance {'grows without end' if q else 'dies away'}, and chi has no limit there "
            "that can be found, as the activation's slope does not settle"
        )
