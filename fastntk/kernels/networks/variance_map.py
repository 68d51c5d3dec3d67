"""Where the variance of a deep network settles, without going through its layers.

A layer maps the variance q to w·E[φ²] + b. Let G be that map on s = log q, and call G(s) − s the
*growth*. As √q·E[φ²] never falls with q, G has a slope of at least −1/2. So it has no cycle, and
the layers tend to a fixed point, to 0 or to inf. Usually that is the nearest zero of the growth in
the direction in which they move. But where G falls, a layer may leap over that fixed point and over
the next one too, so this has to be ruled out.

Each s is an mpmath number, as it may lie within a float's rounding of a fixed point.
"""

import functools
import math
from collections.abc import Callable

from scipy import optimize

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big
from fastntk.kernels.networks.activations import windows
from fastntk.kernels.networks.activations.moments import Moments

# Steps in s
_FIRST_STEP = 0.125
_LONGER = 1.4  # the factor from each step to the next
_LONGEST_STEP = 2.0  # a Gaussian mean spreads each feature of φ over more than this
_SHARE_NEAR_ZERO = 0.4  # of −s, for longer steps where that mean has become a power series in q
RESOLUTION = 1e-7  # two zeros that are closer than this are one

_ROUNDING = 2.0**-112  # the relative error of a mean square; a smaller growth counts as 0
_DIP = 0.999  # a sample below this share of both its neighbours may stand beside a pair of zeros
_STEEPEST = 1.5  # the growth falls with no steeper slope than this

# The range of s
FURTHEST = math.log(1e31)  # the rounding of a weight or a bias puts no fixed point further from 0
_LOWEST = math.log(1e-60)  # but the function itself may, down to here
_HIGHEST = 2 * math.log(windows.FARTHEST)  # and up to here
_CLEARLY_LESS = 1 - 1e-9  # a gain far out that is below this must lead to a fixed point

_MOST_STRETCHES = 40  # each about triples what is cleared of leaps, unless that is in doubt
_MOST_LAYERS = 1000  # that are taken one by one


def _is_dip(height: Callable[[float], float], before: float, here: float, ahead: float) -> bool:
    """Say whether the middle one of three samples is positive, and clearly the lowest."""
    rises_ahead = height(ahead) > height(here) / _DIP > _ROUNDING
    return rises_ahead and height(here) < _DIP * height(before)


def first_zero(
    function: Callable[[Big], float], start: Big, stop: Big, steepest: float = math.inf
) -> Big | None:
    """Return the first s from `start` toward `stop` at which a function changes its sign, or None.

    The search walks in growing steps. Where the function only comes near 0, the bottom of its dip
    is looked at too, as a pair of zeros may lie between two steps. If the function is known to
    approach 0 with no steeper slope than `steepest`, the steps are as long as that allows.
    """
    direction = math.copysign(1, stop - start)
    length = abs(stop - start)
    sign = math.copysign(1, function(start))

    @functools.cache
    def height(distance: float) -> float:
        """Return the function at a distance from the start, with the sign that starts positive."""
        return sign * function(start + direction * distance)

    step = _FIRST_STEP
    before = -step  # the last distance before `here` at which the height was not negative
    here = 0.0
    while here < length:
        free_of_zeros = height(here) / steepest
        if here + free_of_zeros > length:
            break
        ahead = here + max(step, free_of_zeros)

        lowest = ahead
        if _is_dip(height, before, here, ahead):
            bounds = max(before, 0.0), ahead
            options = {"xatol": RESOLUTION / 100}
            lowest = optimize.minimize_scalar(height, bounds=bounds, options=options).x
        if height(lowest) < -_ROUNDING:
            last_above = here if here < lowest and height(here) >= 0 else max(before, 0.0)
            zero = optimize.brentq(height, last_above, lowest, xtol=1e-16)
            return start + direction * float(zero)

        if height(here) >= 0:
            before = here
        here = ahead
        longest = max(_LONGEST_STEP, -_SHARE_NEAR_ZERO * float(start + direction * here))
        step = min(step * _LONGER, longest)
    return None


class VarianceMap:
    """The map G. A `direction` is 1 where the variance grows, and −1 where it shrinks."""

    def __init__(self, moments: Moments, weight_var: float, bias_var: float) -> None:
        self._moments = moments
        self._weight_var = weight_var
        self._bias_var = bias_var

    def __call__(self, s: Big) -> Big:
        big = multiprecision.precise()
        mean_square = self._moments.precise(0, big.exp(s))
        return big.ln(self._weight_var * mean_square + self._bias_var)

    def _growth(self, s: Big) -> float:
        """Return G(s) − s. It has the right sign, but is precise only near 0."""
        big = multiprecision.precise()
        q = big.exp(s)
        change = self._moments.combination(q, self._weight_var, 0, self._bias_var - q)
        return float(big.log1p(max(change / q, big.eps - 1)))

    def _nearest_fixed_point(self, start: Big, direction: int) -> Big | None:
        """Search the usual range, and go on past it only if the growth has changed sign far out."""
        if direction * start < FURTHEST:
            fixed = first_zero(self._growth, start, direction * FURTHEST, _STEEPEST)
            if fixed is not None:
                return fixed
        if direction > 0 and self._weight_var * self._moments.farthest_gain() < _CLEARLY_LESS:
            return first_zero(self._growth, max(start, FURTHEST), _HIGHEST, _STEEPEST)
        if direction < 0 and self._growth(_LOWEST) > _ROUNDING:
            return first_zero(self._growth, min(start, -FURTHEST), _LOWEST, _STEEPEST)
        return None

    def _is_trapped(self, start: Big, fixed: Big, direction: int) -> bool:
        """Say whether it is sure that no layer from between `start` and `fixed` leaps too far.

        Too far is past the following fixed point. By the bound on G's slope, a layer that starts a
        distance d short of s ends at most d/2 past G(s). So if G(s) leaves some room before the
        following fixed point, a stretch twice as long before s is cleared. Such stretches are laid
        end to end, from `fixed` back to `start`.
        """
        past_fixed = fixed + direction * RESOLUTION
        longest_leap = fixed + (fixed - start) / 2 + direction * RESOLUTION
        following = first_zero(self._growth, past_fixed, longest_leap)
        if following is None:
            return True
        cleared_from = fixed
        for _ in range(_MOST_STRETCHES):
            room = direction * (following - self(cleared_from))
            if room < RESOLUTION:
                return False
            cleared_from -= 2 * direction * room
            if direction * (cleared_from - start) <= 0:
                return True
        return False

    def limit(self, s: Big) -> Big:
        """Return the limit of s, G(s), G(G(s)), …, going layer by layer only until it is sure."""
        for _ in range(_MOST_LAYERS):
            growth = self._growth(s)
            if abs(growth) <= _ROUNDING:
                return s
            direction = 1 if growth > 0 else -1
            fixed = self._nearest_fixed_point(s, direction)
            if fixed is None:
                return direction * math.inf
            if self._is_trapped(s, fixed, direction):
                return fixed
            s = self(s)
        raise ValueError(
            f"after {_MOST_LAYERS:,} layers the variance is {math.exp(s):.6g}, and may still end "
            "at one fixed point or leap past it; give an input_var further along its way"
        )
