"""The spectrum on the cube {±1/√d}^d, where degree k has one eigenvalue and C(d, k) parities.

Multiplying by u flips one coordinate, so the eigenvalues q_n(k) of uⁿ follow Ehrenfest's walk,

    q_{n+1}(k) = (k·q_n(k − 1) + (d − k)·q_n(k + 1))/d        q_0 = δ_0,

and μ_k = Σ a_n q_n(k) is a sum of positive terms. Once the walk has mixed, q_n(k) is 2^(1−d) for
each n of the parity of k, and that multiplies the rest of the coefficients.
"""

import itertools
import math

import numpy as np

from fastntk._numerics.elementary import LN2, shifted
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats
from fastntk.coefficients import Expansion, bounds, caps

_MIXED = 37.0  # −log of how far the walk may be from its limit
_CONVERGED, _TRUSTED = 1e-13, 3e-12  # the bound on the rest, and the error of its value, over μ_k
_NONE = -1e300  # the exponent of a zero


@jit
def _sums(mantissa: Floats, exponent: Floats, units: Floats, walk: Floats) -> Floats:
    """Return Σ a_n·q_n(k)/2^units[k], given q_0 with a zero at either end; leave the last q_n."""
    dim, sums = len(walk) - 3, np.zeros(len(units))
    for n in range(len(mantissa)):
        for k in range(n % 2, min(n + 1, len(units)), 2):
            sums[k] += shifted(mantissa[n] * walk[k + 1], exponent[n] - units[k])
        for k in range(1 - n % 2, dim + 1, 2):
            walk[k + 1] = (k * walk[k] + (dim - k) * walk[k + 2]) / dim
    return sums


def _over_table(table: Scaled, dim: int, degree: int) -> tuple[Floats, float]:
    """Return log μ_k of a table, and the log of a bound on every later q_n(k)."""
    table, walk = Scaled.of(table.mantissa, table.exponent), np.zeros(dim + 3)
    exponents, units = (
        np.where(table.mantissa > 0, table.exponent, _NONE),
        np.full(degree + 1, _NONE),
    )
    for parity in range(2):
        largest = np.maximum.accumulate(exponents[parity::2][::-1])[::-1][: len(units[parity::2])]
        units[parity::2][: len(largest)] = largest
    walk[1] = 2.0 ** (scale := min(dim, 980))  # so that neither 1 nor d!/d^d leaves the range
    sums = _sums(table.mantissa, exponents, units, walk)
    return Scaled.of(sums, np.where(sums > 0, units, 0) - scale).log(), math.log(
        walk[1]
    ) - scale * LN2


def logs(expansion: Expansion, dim: int, degree: int) -> Floats:
    """Return log μ_0 … log μ_degree."""
    mixed, parities = 2 * math.ceil(dim / 4 * (math.log(dim) + _MIXED)), np.arange(degree + 1) % 2
    log_limit, is_enough = (1 - dim) * LN2, np.zeros(degree + 1, bool)
    if expansion.has_tail:
        expansion.source.require("remainders")
        sums, _ = _over_table(expansion.first(mixed), dim, degree)
        rests = bounds.of_tail(expansion, mixed + np.arange(2.0))[parities, parities]
        return np.asarray(np.logaddexp(sums, rests + log_limit))
    for stop in itertools.chain(
        bounds.lengths(expansion), [mixed] * (expansion.source.last >= mixed)
    ):
        sums, log_most = _over_table(expansion.first(stop), dim, degree)
        rests = bounds.rests_at(expansion, stop, np.array([stop]))[parities, 0]
        is_enough = rests + log_most <= sums + math.log(_CONVERGED)
        if is_enough.all():
            return sums
        least = sums[~is_enough].min() - log_limit
        if stop >= mixed and (mass := caps.missing_mass(expansion, stop, least)):
            unit = mass.unit.log() + log_limit
            totals = np.exp(np.where(is_enough, 0, sums - unit)) + mass.values[parities]
            if (is_enough | (mass.errors[parities] <= _TRUSTED * totals)).all():
                return np.where(is_enough, sums, np.log(np.where(is_enough, 1, totals)) + unit)
    raise ValueError(
        f"degree must be below {is_enough.argmin()} on the cube of dim = {dim}, as orders past the "
        f"table may change that one; {expansion.source.why_no_further}; use a lower degree or dim"
    )
