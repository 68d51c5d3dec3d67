"""`compare`, held against the largest ratio that a plain search through tables finds."""

import math

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics.multiprecision import precise
from fastntk._runtime.types import Floats
from fastntk.kernels.base import Kernel
from fastntk.rkhs import Comparison
from fastntk.validation import Check, summarise

_ORDERS, _DEGREES = 20_000, 1000  # that are all tried, if both kernels have a tail
_SCATTERED = np.geomspace(_ORDERS, limits.ORDER - 1, 3000).round()


def _places(found: Comparison) -> Floats:
    """Return the orders or degrees to try, with those at which the constants are said to lie."""
    if not (found.a._expansion.has_tail and found.b._expansion.has_tail):
        places = np.arange(4.0 if found.dim else 256.0)
    elif found.dim:
        places = np.arange(_DEGREES + 1.0)
    else:
        places = np.concatenate([np.arange(float(_ORDERS)), _SCATTERED, _SCATTERED + 1])
    last = limits.DEGREE // 10 if found.dim else limits.ORDER
    claimed = [x for x in (found.a_in_b_at, found.b_in_a_at) if x is not None and x <= last]
    return np.union1d(places, claimed)


def _logs(kernel: Kernel, dim: int | None, places: Floats) -> Floats:
    if dim:
        return kernel.eigenvalues(dim, int(places[-1]), log=True)[places.astype(np.int64)]
    logs: Floats = kernel.coefficient(places, log=True)
    return logs


def _log_limit(a: Kernel, b: Kernel, dim: int | None) -> float | None:
    """Return the logarithm of the larger limit of a/b, if the two laws give it."""
    try:
        first, second = a.asymptotics(dim), b.asymptotics(dim)
    except ValueError:
        return None
    if (first.exponent, first.radius) != (second.exponent, second.radius):
        return None
    if not (second.even and second.odd and first.even and first.odd):
        return None
    big = precise()
    pairs = (first.even, second.even), (first.odd, second.odd)
    return max(float(big.ln(big.convert(x) / big.convert(y))) for x, y in pairs)


def check(found: Comparison) -> list[Check]:
    """No ratio may pass a constant, and the one at its place, or its limit, must reach it."""
    if not any(math.isfinite(bound.log) for bound in found.bounds):
        return []
    places, errors, bounds, names = _places(found), [], [], []
    first, second = (_logs(kernel, found.dim, places) for kernel in (found.a, found.b))
    sizes = np.nan_to_num(np.maximum(abs(first), abs(second)), posinf=0.0)
    allowed = max(1e-10, 1e-14 * (found.dim or 0)) + 8 * np.spacing(sizes)
    with np.errstate(invalid="ignore"):
        difference = first - second
    for name, sign, bound in zip(("a_in_b", "b_in_a"), (1, -1), found.bounds, strict=True):
        if not math.isfinite(bound.log):
            continue
        excess, place = np.fmax(sign * difference, -np.inf) - bound.log, bound.place(whole=True)
        missed = np.where(places == float(place), abs(excess), np.maximum(excess, 0))
        most = allowed + 4 * math.ulp(bound.log)
        worst = int((missed / most).argmax())
        errors.append(missed[worst])
        bounds.append(most[worst])
        if place == math.inf:
            above, below = (found.a, found.b)[::sign]
            limit = _log_limit(above, below, found.dim)
            errors[-1] = errors[-1] if limit is None else max(errors[-1], abs(limit - bound.log))
        names.append(f"{name} against {found.b}" + (f" at dim {found.dim}" if found.dim else ""))
    return [summarise("constants of compare", errors, bounds, names)]
