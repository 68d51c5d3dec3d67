"""Order and chaos: where a deep network's variance settles, and what it does to angles there.

A layer maps the variance q to w·E[φ²] + b, and multiplies a small angle's square by χ = w·E[φ′²]
(Poole et al., 2016). `variance_map` finds the limit of the variances. At the edge of chaos, that
limit is a fixed point with χ = 1. Taking w from the second condition leaves one equation for q,

    E[φ²] − (q − b)·E[φ′²] = 0.

Each solution gives a weight, which is the answer if the layers do settle there.
"""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from fastntk._arguments import limits
from fastntk._arguments.parameters import Real
from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big
from fastntk.kernels.networks import stack
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.examination.faults import RangeError
from fastntk.kernels.networks.activations.general import General
from fastntk.kernels.networks.activations.moments import Moments
from fastntk.kernels.networks.activations.piecewise import PiecewiseLinear
from fastntk.kernels.networks.activations.smooth import Tabled
from fastntk.kernels.networks.variance_map import FURTHEST, RESOLUTION, VarianceMap, first_zero

_VARIANCES = Real(limits.VARIANCE_MIN, limits.VARIANCE_MAX)
_BIASES = Real(limits.BIAS_VAR_MIN, limits.VARIANCE_MAX, or_zero=True)
_CRITICAL = 1e-9  # how near 1 χ must be; it may be very sensitive to the rounding of the weight


@dataclasses.dataclass(frozen=True)
class Phase:
    """A deep network is ordered if `chi` is below 1, and chaotic if it is above."""

    variance: float  # at which the layers settle; inf if it grows without end
    chi: float


def _check_activation(activation: Any, slope: Any) -> Nonlinearity:
    name_or_own = stack.ACTIVATIONS.check("activation", activation)
    (nonlinearity,) = stack.activations(name_or_own, stack.SLOPES.check("slope", slope))
    nonlinearity.function.check_unchanged()
    return nonlinearity


@functools.lru_cache(maxsize=32)
def _moments(activation: Nonlinearity) -> Moments:
    """Return an activation's moments, which keep their samples from call to call."""
    if isinstance(activation, Tabled):  # whose mixture has too few digits for a faint bias
        return Moments(General(activation.function.f))
    return Moments(activation)


def _piecewise_phase(activation: PiecewiseLinear, w: float, b: float, input_var: float) -> Phase:
    """Return the phase in exact arithmetic. Each layer maps q to χ·q + b."""
    chi = Fraction(w) * (1 + Fraction(activation.left_slope) ** 2) / 2
    if chi < 1:
        variance = float(Fraction(b) / (1 - chi))
    elif chi == 1 and b == 0:
        variance = float(input_var)
    else:
        variance = math.inf
    return Phase(variance, float(chi))


def _phase(moments: Moments, w: float, b: float, input_var: float) -> Phase:
    big = multiprecision.precise()
    start = big.ln(big.mpf(input_var) + b)
    q = big.exp(VarianceMap(moments, w, b).limit(start))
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
    nonlinearity = _check_activation(activation, slope)
    w = _VARIANCES.check("weight_var", weight_var)
    b = _BIASES.check("bias_var", bias_var)
    input_var = _VARIANCES.check("input_var", input_var)
    if isinstance(nonlinearity, PiecewiseLinear):
        return _piecewise_phase(nonlinearity, w, b, input_var)
    return _phase(_moments(nonlinearity), w, b, input_var)


def _critical_variances(moments: Moments, b: float) -> Iterator[Big]:
    """Yield the variances at which the edge of chaos may lie, the likeliest first.

    They are the solutions of the equation above, and the limits 0 and inf.
    """
    big = multiprecision.precise()

    def residual(s: Big) -> float:
        """Return the equation's left side at q = e^s, squeezed so that it is always a float."""
        q = big.exp(s)
        left_side = moments.combination(q, square_factor=1, slope_factor=b - q, constant=0)
        return float(big.asinh(left_side / (q + b)))

    def solutions(direction: int) -> Iterator[Big]:
        """Yield the solutions on one side of q = 1, as far as the function can be followed."""
        end = direction * FURTHEST
        with contextlib.suppress(RangeError):
            zero = first_zero(residual, 0.0, end)
            while zero is not None:
                yield big.exp(zero)
                zero = first_zero(residual, zero + direction * RESOLUTION, end)

    if b == 0:
        yield big.zero
    # The residual is positive at q ≤ b, so its sign at q = 1 says where a solution is likely.
    likelier = 1 if residual(0.0) > 0 else -1
    yield from solutions(likelier)
    yield from solutions(-likelier)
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
    nonlinearity = _check_activation(activation, slope)
    b = _BIASES.check("bias_var", bias_var)
    input_var = _VARIANCES.check("input_var", input_var)
    if isinstance(nonlinearity, PiecewiseLinear):
        return nonlinearity.variance_preserving_weight
    if nonlinearity.jump() is not None:
        raise ValueError(f"activation {activation} jumps, so chi is inf at every weight_var")
    moments = _moments(nonlinearity)
    for q in _critical_variances(moments, b):
        slope_square = moments.slope_square(q)
        if not 1 / _VARIANCES.high < slope_square < 1 / _VARIANCES.low:
            continue
        w = float(1 / slope_square)
        # At a limit, the weight's own rounding may decide which way the variance goes.
        for nearby in (w, math.nextafter(w, 0), math.nextafter(w, math.inf)):
            if abs(_phase(moments, nearby, b, input_var).chi - 1) < _CRITICAL:
                return w
    raise ValueError(
        f"no weight_var makes chi 1 for {activation} with bias_var={b:g}, as chi jumps past 1 "
        "where the variance leaves one fixed point for another; `phase` shows either side"
    )
