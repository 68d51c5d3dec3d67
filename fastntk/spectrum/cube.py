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


def _mixing_time(dim: int) -> int:
    return 2 * math.ceil(dim / 4 * (math.log(dim) + _MIXED))


def _log_limit(dim: int) -> float:
    """Return log q_n(k) once the walk has mixed."""
    return (1 - dim) * LN2


def _by_tail(expansion: Expansion, dim: int, degree: int) -> Floats:
    expansion.source.require("remainders")
    mixed = _mixing_time(dim)
    parities = np.arange(degree + 1) % 2
    sums, _ = _over_table(expansion.first(mixed), dim, degree)
    rests = bounds.of_tail(expansion, mixed + np.arange(2.0))[parities, parities]
    return np.asarray(np.logaddexp(sums, rests + _log_limit(dim)))


def _from_table(expansion: Expansion, stop: int, dim: int, degree: int) -> Floats:
    """Return NaN where the orders from `stop` on may count, and are not known well enough."""
    parities = np.arange(degree + 1) % 2
    sums, log_most = _over_table(expansion.first(stop), dim, degree)
    rests = bounds.rests_at(expansion, stop, np.array([stop]))[parities, 0]
    lacking = rests + log_most > sums + math.log(_CONVERGED)
    logs = np.where(lacking, np.nan, sums)
    if not lacking.any() or stop < _mixing_time(dim):
        return logs
    mass = caps.missing_mass(expansion, stop, sums[lacking].min() - _log_limit(dim))
    if mass is None:
        return logs
    unit = mass.unit.log() + _log_limit(dim)
    totals = np.exp(sums[lacking] - unit) + mass.values[parities[lacking]]
    is_trusted = mass.errors[parities[lacking]] <= _TRUSTED * totals
    logs[lacking] = np.log(np.where(is_trusted, totals, np.nan)) + unit
    return logs


def _by_table(expansion: Expansion, dim: int, degree: int) -> Floats:
    """Return the logarithms from ever longer tables, or NaN where none is enough."""
    source = expansion.source
    mixed = _mixing_time(dim)
    logs = np.full(degree + 1, np.nan)
    for stop in itertools.chain(bounds.lengths(expansion), [mixed] if mixed <= source.last else []):
        if stop > source.seam:  # such a table needs the tail anyway
            break
        logs = np.where(np.isnan(logs), _from_table(expansion, stop, dim, degree), logs)
        if not np.isnan(logs).any():
            break
    return logs


def logs(expansion: Expansion, dim: int, degree: int) -> Floats:
    """Return log μ_0 … log μ_degree. A tail that starts far out is the last resort."""
    if not expansion.by_table:
        return _by_tail(expansion, dim, degree)
    logs = _by_table(expansion, dim, degree)
    if not (unknown := np.isnan(logs)).any():
        return logs
    if expansion.has_tail:
        return _by_tail(expansion, dim, degree)
    raise ValueError(
        f"degree must be below {unknown.argmax()} on the cube of dim = {dim}, as orders past the "
        f"table may change that one; {expansion.source.why_no_further}; use a lower degree or dim"
    )
