"""Order and chaos: where a deep network's variance settles, and what it does to angles there.

A layer maps the variance q to w·E[φ²] + b, and multiplies a small angle's square by χ = w·E[φ′²]
(Poole et al., 2016). As √q·E[φ²] never falls, the layers cannot swing about a fixed point. Both
searches here walk away from q = 1 in ever longer steps of log q.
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
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.general import General
from fastntk.kernels.networks.activations.piecewise import PiecewiseLinear
from fastntk.kernels.networks.activations.smooth import Tabled
from fastntk.kernels.networks.general.cells import RangeError

_WEIGHTS = Real(limits.VARIANCE_MIN, limits.VARIANCE_MAX)
_BIASES = Real(limits.BIAS_VAR_MIN, limits.VARIANCE_MAX, or_zero=True)
_FIRST_STEP, _LONGER = 0.125, 1.4
_FURTHEST = math.log(1e31)  # a float's weight or bias puts no fixed point further from 1
_ROUNDING = 2.0**-112  # of a mean square
_LIMITS = 1e50, 1e60  # variances that show a limit at infinity, and whose reciprocals show one at 0
_CRITICAL = 1e-9  # how near 1 χ must be, where it is very sensitive to the weight


@dataclasses.dataclass(frozen=True)
class Phase:
    """A deep network is ordered if `chi` is below 1, and chaotic if it is above."""

    variance: float  # at which the layers settle; inf if it grows without end
    chi: float


def _activation(activation: Any, slope: Any) -> Nonlinearity:
    """Return one whose moments have 30 digits at any variance."""
    named = stack.ACTIVATIONS.check("activation", activation)
    (row,) = stack.activations(named, stack.SLOPES.check("slope", slope))
    return _as_function(row) if isinstance(row, Tabled) else row


@functools.cache
def _as_function(row: Tabled) -> General:
    return General(row.function.f)


def _first_zero(function: Callable[[Big], Big], way: int) -> Big | None:
    """Return the first q past 1, upward or downward, at which a function changes its sign.

    Where it only comes near 0 between two steps, its dip is searched for a pair of zeros.
    """
    big = multiprecision.precise()
    sign = big.sign(function(big.one))

    def height(distance: float) -> float:
        return float(sign * function(big.exp(way * distance)))

    places, heights, step = [0.0], [height(0.0)], _FIRST_STEP
    while places[-1] < _FURTHEST:
        places.append(min(places[-1] + step, _FURTHEST))
        heights.append(height(places[-1]))
        bracket, step = places[-2:], step * _LONGER
        if len(places) > 2 and 0 < heights[-2] < 0.999 * min(heights[-3], heights[-1]):
            ends = places[-3], places[-1]
            dip = optimize.minimize_scalar(height, bounds=ends, options={"xatol": 1e-9})
            bracket, heights[-1] = (
                ([ends[0], dip.x], dip.fun) if dip.fun < 0 else (bracket, heights[-1])
            )
        if heights[-1] < -_ROUNDING:
            return big.exp(way * optimize.brentq(height, *bracket, xtol=1e-16))
    return None


def _slope_square(row: Nonlinearity, q: Big) -> Big:
    """Return E[φ′²], or its limit at a variance of 0 or inf."""
    big = multiprecision.precise()
    if 0 < q < math.inf:
        return row.diagonal_moments(big, big.mpf(q))[1]
    try:
        near, far = (_slope_square(row, x if q else 1 / x) for x in _LIMITS)
    except RangeError:  # as it grows too fast to be followed
        return big.inf
    return big.inf if far > 1.001 * near else big.zero if far < 0.999 * near else far


def _phase(row: Nonlinearity, w: float, b: float) -> Phase:
    big = multiprecision.precise()
    if isinstance(row, PiecewiseLinear):
        growth = Fraction(w) * (1 + Fraction(row.left_slope) ** 2) / 2
        steady = 1.0 if growth == 1 and not b else math.inf
        return Phase(float(Fraction(b) / (1 - growth)) if growth < 1 else steady, float(growth))

    def excess(q: Big) -> Big:
        return (w * row.mean_square(big, q) + b) / q - 1

    q, start = big.one, excess(big.one)
    if abs(start) > _ROUNDING:
        try:
            q = _first_zero(excess, 1 if start > 0 else -1) or (big.inf if start > 0 else big.zero)
        except RangeError:
            if start < 0:
                raise
            q = big.inf
    return Phase(float(q), float(w * _slope_square(row, q)))


def phase(
    activation: Any, weight_var: float, bias_var: float = 0, *, slope: float | None = None
) -> Phase:
    """Return where the variance of a deep network settles if it starts at 1, and χ there.

    Each layer multiplies the square of a small angle between two inputs by χ. If the variance dies
    away or grows without end, χ is its limit.

    Parameters
    ----------
    activation, weight_var, bias_var, slope
        As for `NTK`, but one value each.

    Examples
    --------
    >>> found = fastntk.phase("tanh", weight_var=4, bias_var=0.05)
    >>> round(found.variance, 12), round(found.chi, 12)
    (2.195493928034, 1.342402414445)
    """
    row = _activation(activation, slope)
    return _phase(
        row, _WEIGHTS.check("weight_var", weight_var), _BIASES.check("bias_var", bias_var)
    )


def edge_of_chaos(activation: Any, bias_var: float = 0, *, slope: float | None = None) -> float:
    """Return the `weight_var` at which the χ of `phase` is 1.

    For some activations, such as GELU with small biases, χ jumps past 1 as the variance leaves one
    fixed point for another. Then there is no such weight, and a `ValueError` says so.

    Examples
    --------
    >>> round(fastntk.edge_of_chaos("tanh", bias_var=0.05), 12), fastntk.edge_of_chaos("relu")
    (1.760954639607, 2.0)
    """
    row, b = _activation(activation, slope), _BIASES.check("bias_var", bias_var)
    big = multiprecision.precise()
    if isinstance(row, PiecewiseLinear):
        return row.variance_preserving_weight
    if row.jump() is not None:
        raise ValueError(f"activation {activation} jumps, so chi is inf at every weight_var")

    def excess(q: Big) -> Big:
        """Return that of a layer whose χ is 1 at this variance."""
        square, slope_square = row.diagonal_moments(big, q)
        return (square / slope_square + b) / q - 1

    def variances() -> Iterator[Big | None]:
        first = 1 if excess(big.one) > 0 else -1
        if not b:
            yield big.zero
        for way in (first, -first):
            with contextlib.suppress(RangeError):
                yield _first_zero(excess, way)
        yield big.inf

    for q in variances():
        if (
            q is not None
            and _WEIGHTS.low < (w := float(1 / (_slope_square(row, q) + 1e-300))) < _WEIGHTS.high
        ):
            # At a limit, the weight's own rounding may decide which way the variance goes.
            weights = w, math.nextafter(w, 0), math.nextafter(w, math.inf)
            if any(abs(_phase(row, x, b).chi - 1) < _CRITICAL for x in weights):
                return w
    raise ValueError(
        f"no weight_var makes chi 1 for {activation} with bias_var={b:g}, as chi jumps past 1 "
        "where the variance leaves one fixed point for another; `phase` shows either side"
    )
