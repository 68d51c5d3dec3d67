"""Order and chaos: where a deep network's variance settles, and what it does to angles there.

A layer maps the variance q to w·E[φ²] + b, and multiplies a small angle's square by χ = w·E[φ′²]
(Poole et al., 2016). As √q·E[φ²] never falls, the map G of s = log q has a slope of at least −1/2.
So it has no cycle, and the layers tend to a fixed point, to 0 or to inf. But where G falls, a layer
may leap over the nearest fixed point, and over the next one too.
"""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

from scipy import optimize

from fastntk._arguments import limits
from fastntk._arguments.parameters import Real
from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big
from fastntk.kernels.networks import stack
from fastntk.kernels.networks.activations import windows
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.examination.faults import RangeError
from fastntk.kernels.networks.activations.general import General
from fastntk.kernels.networks.activations.moments import Moments
from fastntk.kernels.networks.activations.piecewise import PiecewiseLinear
from fastntk.kernels.networks.activations.smooth import Tabled

_VARIANCES = Real(limits.VARIANCE_MIN, limits.VARIANCE_MAX)
_BIASES = Real(limits.BIAS_VAR_MIN, limits.VARIANCE_MAX, or_zero=True)
_FIRST_STEP, _LONGER = 0.125, 1.4  # in s
_LONGEST_STEP = 2.0  # a Gaussian mean spreads each feature of φ over more than this
_NEAR_ZERO = 0.4  # of −s, for longer steps where that mean has become a power series
_STEEPEST = 1.5  # fall of G(s) − s
_FURTHEST = math.log(1e31)  # the rounding of a weight or a bias puts no fixed point further from 1
_LOWEST, _HIGHEST = math.log(1e-60), 2 * math.log(windows.FARTHEST)  # but the function itself may
_PAST = 1e-7  # in s; two zeros that are closer than this are one
_DIP = 0.999  # a sample so far below both its neighbours may stand beside a pair of zeros
_ROUNDING = 2.0**-112  # of a mean square
_CRITICAL = 1e-9  # how near 1 χ must be, where it is very sensitive to the weight
_MOST_BOUNDS = 40  # each about triples the stretch that it clears, unless that is in doubt
_MOST_LAYERS = 1000  # that are taken one by one


@dataclasses.dataclass(frozen=True)
class Phase:
    """A deep network is ordered if `chi` is below 1, and chaotic if it is above."""

    variance: float  # at which the layers settle; inf if it grows without end
    chi: float


def _activation(activation: Any, slope: Any) -> Nonlinearity:
    named = stack.ACTIVATIONS.check("activation", activation)
    (row,) = stack.activations(named, stack.SLOPES.check("slope", slope))
    row.function.check_unchanged()
    return row


@functools.lru_cache(maxsize=32)
def _moments(row: Nonlinearity) -> Moments:
    """Those of a `Tabled` activation have 30 digits only by way of its function."""
    return Moments(General(row.function.f) if isinstance(row, Tabled) else row)


def _first_zero(
    function: Callable[[Big], float], start: Big, stop: Big, steepest: float = math.inf
) -> Big | None:
    """Return the first place at which a function changes its sign, from `start` toward `stop`.

    Where it only comes near 0 between two steps, its dip is searched for a pair of zeros. If it
    is known to approach 0 no faster than `steepest`, the steps are as long as that allows.
    """
    way = math.copysign(1, stop - start)
    sign = math.copysign(1, function(start))

    @functools.cache
    def height(distance: float) -> float:
        return sign * function(start + way * distance)

    step = _FIRST_STEP
    before = -step
    here = 0.0
    while here < abs(stop - start):
        cleared = height(here) / steepest
        if here + cleared > abs(stop - start):
            break
        ahead = here + max(step, cleared)
        lowest = ahead
        if height(ahead) > height(here) / _DIP > _ROUNDING and height(here) < _DIP * height(before):
            bounds = max(before, 0.0), ahead
            dip = optimize.minimize_scalar(height, bounds=bounds, options={"xatol": _PAST / 100})
            lowest = dip.x
        if height(lowest) < -_ROUNDING:
            last_above = here if here < lowest and height(here) >= 0 else max(before, 0.0)
            return start + way * float(optimize.brentq(height, last_above, lowest, xtol=1e-16))
        if height(here) >= 0:
            before = here
        here = ahead
        step = min(step * _LONGER, max(_LONGEST_STEP, -_NEAR_ZERO * float(start + way * here)))
    return None


class _Layer:
    """The map G. An s has mpmath's digits, as it may be within a rounding of a fixed point."""

    def __init__(self, moments: Moments, weight_var: float, bias_var: float) -> None:
        self._moments = moments
        self._weight_var = weight_var
        self._bias_var = bias_var

    def __call__(self, s: Big) -> Big:
        big = multiprecision.precise()
        square = self._moments.precise(big.exp(s), of_slope=False)
        return big.ln(self._weight_var * square + self._bias_var)

    def growth(self, s: Big) -> float:
        """Return G(s) − s, which is precise only near 0."""
        big = multiprecision.precise()
        q = big.exp(s)
        change = self._moments.combination(q, self._weight_var, 0, self._bias_var - q)
        return float(big.log1p(max(change / q, big.eps - 1)))

    def nearest_fixed_point(self, start: Big, way: int) -> Big | None:
        nearest = None
        if way * start < _FURTHEST:
            nearest = _first_zero(self.growth, start, way * _FURTHEST, _STEEPEST)
        if nearest is not None:
            return nearest
        if way > 0 and self._weight_var * self._moments.farthest_gain() < 1 - _CRITICAL:
            return _first_zero(self.growth, max(start, _FURTHEST), _HIGHEST, _STEEPEST)
        if way < 0 and self.growth(_LOWEST) > _ROUNDING:
            return _first_zero(self.growth, min(start, -_FURTHEST), _LOWEST, _STEEPEST)
        return None

    def is_trapped(self, start: Big, fixed: Big, way: int) -> bool:
        """Say whether no layer between `start` and its nearest fixed point can pass the next one.

        A layer that starts some way short of a place ends at most half that way past its image.
        """
        furthest = fixed + (fixed - start) / 2 + way * _PAST
        following = _first_zero(self.growth, fixed + way * _PAST, furthest)
        if following is None:
            return True
        cleared = fixed
        for _ in range(_MOST_BOUNDS):
            room = way * (following - self(cleared))
            if room < _PAST:
                return False
            cleared -= 2 * way * room
            if way * (cleared - start) <= 0:
                return True
        return False

    def limit(self, s: Big) -> Big:
        """Return that of s, G(s), G(G(s)), …."""
        for _ in range(_MOST_LAYERS):
            growth = self.growth(s)
            if abs(growth) <= _ROUNDING:
                return s
            way = 1 if growth > 0 else -1
            fixed = self.nearest_fixed_point(s, way)
            if fixed is None:
                return way * math.inf
            if self.is_trapped(s, fixed, way):
                return fixed
            s = self(s)
        raise ValueError(
            f"after {_MOST_LAYERS:,} layers the variance is {math.exp(s):.6g}, and may still end "
            "at one fixed point or leap past it; give an input_var further along its way"
        )


def _piecewise_phase(row: PiecewiseLinear, w: float, b: float, input_var: float) -> Phase:
    growth = Fraction(w) * (1 + Fraction(row.left_slope) ** 2) / 2
    if growth < 1:
        return Phase(float(Fraction(b) / (1 - growth)), float(growth))
    return Phase(float(input_var) if growth == 1 and not b else math.inf, float(growth))


def _phase(moments: Moments, w: float, b: float, input_var: float) -> Phase:
    big = multiprecision.precise()
    q = big.exp(_Layer(moments, w, b).limit(big.ln(big.mpf(input_var) + b)))
    return Phase(float(q), float(w * moments.slope_square(q)))


def phase(
    activation: Any,
    weight_var: float,
    bias_var: float = 0,
    *,
    slope: float | None = None,
    input_var: float = 1,
) -> Phase:
    """Return where the variance of a deep network settles, and χ there.

    The variance is that of a unit row, so it starts at `input_var` + `bias_var`. Each layer
    multiplies the square of a small angle between two inputs by χ. If the variance dies away or
    grows without end, χ is its limit.

    Parameters
    ----------
    activation, weight_var, bias_var, slope, input_var
        As for `NTK`, but one value each.

    Examples
    --------
    >>> deep = fastntk.phase("tanh", weight_var=4, bias_var=0.05)
    >>> round(deep.variance, 12), round(deep.chi, 12)
    (2.195493928034, 1.342402414445)
    """
    row = _activation(activation, slope)
    w = _VARIANCES.check("weight_var", weight_var)
    b = _BIASES.check("bias_var", bias_var)
    input_var = _VARIANCES.check("input_var", input_var)
    if isinstance(row, PiecewiseLinear):
        return _piecewise_phase(row, w, b, input_var)
    return _phase(_moments(row), w, b, input_var)


def _critical_variances(moments: Moments, bias_var: float) -> Iterator[Big]:
    """Yield each variance that a layer keeps if its weight makes χ = 1 there, and the limits."""
    big = multiprecision.precise()

    def excess(s: Big) -> float:
        q = big.exp(s)
        return float(big.asinh(moments.combination(q, 1, bias_var - q, 0) / (q + bias_var)))

    if not bias_var:
        yield big.zero
    first = 1 if excess(0.0) > 0 else -1
    for way in (first, -first):
        zero: Big = -way * _PAST
        with contextlib.suppress(RangeError):
            while (zero := _first_zero(excess, zero + way * _PAST, way * _FURTHEST)) is not None:
                yield big.exp(zero)
    yield big.inf


def edge_of_chaos(
    activation: Any, bias_var: float = 0, *, slope: float | None = None, input_var: float = 1
) -> float:
    """Return the `weight_var` at which the χ of `phase` is 1.

    For some activations, such as GELU with small biases, χ jumps past 1 as the variance leaves one
    fixed point for another. Then there is no such weight, and a `ValueError` says so.

    Examples
    --------
    >>> round(fastntk.edge_of_chaos("tanh", bias_var=0.05), 12), fastntk.edge_of_chaos("relu")
    (1.760954639607, 2.0)
    """
    row = _activation(activation, slope)
    b = _BIASES.check("bias_var", bias_var)
    input_var = _VARIANCES.check("input_var", input_var)
    if isinstance(row, PiecewiseLinear):
        return row.variance_preserving_weight
    if row.jump() is not None:
        raise ValueError(f"activation {activation} jumps, so chi is inf at every weight_var")
    moments = _moments(row)
    for q in _critical_variances(moments, b):
        slope_square = moments.slope_square(q)
        if not 1 / _VARIANCES.high < slope_square < 1 / _VARIANCES.low:
            continue
        w = float(1 / slope_square)
        # At a limit, the weight's own rounding may decide which way the variance goes.
        weights = w, math.nextafter(w, 0), math.nextafter(w, math.inf)
        if any(abs(_phase(moments, x, b, input_var).chi - 1) < _CRITICAL for x in weights):
            return w
    raise ValueError(
        f"no weight_var makes chi 1 for {activation} with bias_var={b:g}, as chi jumps past 1 "
        "where the variance leaves one fixed point for another; `phase` shows either side"
    )
