"""`compare`, held against the largest ratio that a plain search through tables finds.

The constant of one inclusion is the supremum of a ratio of coefficients, or of eigenvalues on one
sphere. So no ratio may pass it, and the ratio at its *place*, which is an order, a degree or the
limit, must reach it. All ratios and constants here are logarithms.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics.multiprecision import precise
from fastntk._runtime.types import Floats
from fastntk.kernels.base import Kernel
from fastntk.rkhs import Comparison
from fastntk.rkhs.search import Bound
from fastntk.validation import Check, summarise

# How many of the first orders and degrees are all tried.
_ORDERS = 20_000
_DEGREES = 1001
_ORDERS_WITHOUT_A_TAIL = 256
_DEGREES_WITHOUT_A_TAIL = 4
_FAR_ORDERS = np.geomspace(_ORDERS, limits.ORDER - 1, 3000).round()  # each with its successor
_LAST_DEGREE = limits.DEGREE // 10  # to which a constant's place is followed

_TOLERANCE = 1e-10  # of a constant, relative
_TOLERANCE_PER_DIM = 1e-14  # in many dimensions, where the logarithms of eigenvalues grow with dim


class _Miss(NamedTuple):
    error: float
    tolerance: float


def check(comparison: Comparison) -> list[Check]:
    """Check each finite constant of a comparison."""
    if not any(math.isfinite(bound.log) for bound in comparison.bounds):
        return []
    a, b, dim = comparison.a, comparison.b, comparison.dim
    places = _places(comparison)
    logs_a = _logs(a, dim, places)
    logs_b = _logs(b, dim, places)
    with np.errstate(invalid="ignore"):  # 0/0 gives NaN
        ratios = logs_a - logs_b
    sizes = np.nan_to_num(np.maximum(abs(logs_a), abs(logs_b)), posinf=0.0)
    rounding = 8 * np.spacing(sizes)  # of the two logarithms
    tolerance = max(_TOLERANCE, _TOLERANCE_PER_DIM * (dim or 0))

    a_in_b, b_in_a = comparison.bounds
    against = f"against {b} at dim {dim}" if dim else f"against {b}"
    misses = {}
    for name, bound, above, below, signed_ratios in (
        ("a_in_b", a_in_b, a, b, ratios),
        ("b_in_a", b_in_a, b, a, -ratios),
    ):
        if not math.isfinite(bound.log):
            continue
        miss = _worst_miss(bound, places, signed_ratios, tolerance, rounding)
        limit = _log_limit(above, below, dim) if bound.place(whole=True) == math.inf else None
        if limit is not None:
            at_limit = _Miss(abs(limit - bound.log), tolerance + 4 * math.ulp(bound.log))
            miss = max(miss, at_limit, key=lambda miss: miss.error / miss.tolerance)
        misses[f"{name} {against}"] = miss
    errors, bounds = zip(*misses.values(), strict=True)
    return [summarise("constants of compare", errors, bounds, list(misses))]


def _places(comparison: Comparison) -> Floats:
    """Return the orders or degrees to try, with those at which the constants are said to lie."""
    have_tails = comparison.a._expansion.has_tail and comparison.b._expansion.has_tail
    if comparison.dim:
        places = np.arange(_DEGREES if have_tails else _DEGREES_WITHOUT_A_TAIL, dtype=float)
    elif have_tails:
        places = np.concatenate([np.arange(_ORDERS), _FAR_ORDERS, _FAR_ORDERS + 1])
    else:
        places = np.arange(_ORDERS_WITHOUT_A_TAIL, dtype=float)
    last = _LAST_DEGREE if comparison.dim else limits.ORDER
    claimed = (comparison.a_in_b_at, comparison.b_in_a_at)
    return np.union1d(places, [place for place in claimed if place is not None and place <= last])


def _logs(kernel: Kernel, dim: int | None, places: Floats) -> Floats:
    """Return logarithms of the coefficients at some places, or with `dim` of the eigenvalues."""
    if dim:
        return kernel.eigenvalues(dim, int(places[-1]), log=True)[places.astype(np.int64)]
    logs: Floats = kernel.coefficient(places, log=True)
    return logs


def _worst_miss(
    bound: Bound, places: Floats, ratios: Floats, tolerance: float, rounding: Floats
) -> _Miss:
    """Return by how much a ratio passes the constant, or falls short of it at its own place."""
    excess = np.fmax(ratios, -np.inf) - bound.log  # fmax turns NaN into −inf, which bounds nothing
    is_claimed = places == float(bound.place(whole=True))
    errors = np.where(is_claimed, abs(excess), np.maximum(excess, 0))
    # A constant is rounded up, so a ratio may pass it only by the rounding of the logarithms.
    tolerances = np.where(excess > 0, rounding, tolerance + rounding) + 4 * math.ulp(bound.log)
    worst = int((errors / tolerances).argmax())
    return _Miss(errors[worst], tolerances[worst])


def _log_limit(above: Kernel, below: Kernel, dim: int | None) -> float | None:
    """Return the larger of the even and the odd limit of above/below, if the two laws give both."""
    try:
        top = above.asymptotics(dim)
        bottom = below.asymptotics(dim)
    except ValueError:
        return None
    if (top.exponent, top.radius) != (bottom.exponent, bottom.radius):
        return None
    if not (top.even and top.odd and bottom.even and bottom.odd):
        return None
    big = precise()  # the constants may lie outside float64's range
    even = big.convert(top.even) / big.convert(bottom.even)
    odd = big.convert(top.odd) / big.convert(bottom.odd)
    return float(big.ln(max(even, odd)))
