"""What is left of K(1) past an order or a degree, as sums of positive terms.

Let b_n = a_{n+2} + a_{n+4} + …. The coefficients past order n add up to b_n + b_{n−1}.

Multiplying by u moves each degree's share to its two neighbours, so the shares of uⁿ are a random
walk after n steps. What it carries past degree ℓ in two steps is a multiple of the eigenvalue of uⁿ
two dimensions higher. Adding that over all steps, with B(u) = Σ b_n uⁿ,

    m_{ℓ+2} λ_{ℓ+2} + m_{ℓ+4} λ_{ℓ+4} + … = (1 − 1/d)·C(ℓ + d − 1, ℓ)·(λ_ℓ of B in dimension d + 2).
"""

import math

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.coefficients import Expansion, bounds, caps
from fastntk.coefficients.remainders import TableRemainders, TailRemainders
from fastntk.spectrum import interpolation, multiplicity, tabled
from fastntk.spectrum.eigenvalues import DegreeError, Eigenvalues

_FEW = 256  # degrees that are quicker summed one by one than interpolated


def bound(dim: int | None) -> float:
    """Return the relative error that is promised of a remainder."""
    return 1e-10 if dim is None else 1e-9


def _log_of_parity(sums: Expansion, n: Floats, dim: int | None) -> Floats:
    """Return the logarithm of what lies at n + 2, n + 4, …, for distinct ascending n."""
    if dim is None:
        return sums.at(n, log=True)
    if len(n) > _FEW:
        logs = interpolation.all_logs(sums, dim + 2, int(n[-1]))[n.astype(np.int64)]
    else:
        logs = Eigenvalues(sums, dim + 2, n[-1]).logs(n)
    return math.log1p(-1 / dim) + multiplicity.log_monomials(dim, n) + logs


class Remainders:
    def __init__(self, expansion: Expansion, trace: Scaled) -> None:
        self._expansion, self._trace = expansion, trace

    @cached
    def _sums(self) -> Expansion:
        return Expansion(TailRemainders(self._expansion))

    def _summed(self, sums: Expansion, n: Floats, dim: int | None) -> Floats:
        places = np.union1d(n, np.maximum(n - 1, 0))
        logs = _log_of_parity(sums, places, dim)
        own, other = logs[places.searchsorted(n)], logs[places.searchsorted(n - 1)]
        if not n.all():  # all the odd orders are past 0, and so are all the odd degrees
            other[n == 0] = (self._expansion.first(2)[1] + sums.first(2)[1]).log()
        with np.errstate(under="ignore"):
            return np.logaddexp(own, other)

    def _with_caps(self, n: Floats, dim: int | None, stop: int, logs: Floats) -> Floats:
        """Add to a table's remainders the missing mass, less what that gives the first degrees."""
        expansion = self._expansion
        if (mass := caps.missing_mass(expansion, stop, logs.min())) is None:
            return logs * np.nan
        unit = mass.unit.log()
        totals, errors = np.exp(logs - unit) + mass.values[-1], mass.errors[-1]
        if dim:
            degrees, places = np.arange(n.max() + 1), n.astype(np.int64)
            log_counts = multiplicity.logs(dim, degrees)
            found = tabled.of_caps(expansion, stop, dim, degrees, logs.min() - log_counts)
            if found is None:
                return logs * np.nan
            counts = np.exp(np.minimum(log_counts + (found.unit.log() - unit), 700))
            totals -= np.cumsum(counts * found.values)[places]
            errors += np.cumsum(counts * found.errors)[places]
        return np.log(np.where(errors <= bound(dim) / 2 * totals, totals, np.nan)) + unit

    def _subtracted(self, n: Floats, dim: int | None) -> Floats:
        """Return K(1) less the first terms, and NaN where that would lose too many digits."""
        expansion, source, count = self._expansion, self._expansion.source, int(n.max()) + 1
        if dim is None:
            shares, errors = bounds.shares_of(expansion, count, self._trace)
        else:
            degrees = np.arange(float(count))
            logs = tabled.logs(expansion, dim, degrees)
            shares = np.exp(logs + multiplicity.logs(dim, degrees) - self._trace.log())
            errors = interpolation.bound(dim, degrees)
        places = n.astype(np.int64)
        rests, errors = 1 - np.cumsum(shares)[places], np.cumsum(shares * errors)[places]
        good = errors + source.bound(0, "auto") <= bound(dim) * rests
        return np.log(np.where(good, rests, np.nan)) + self._trace.log()

    def _within_table(self, n: Floats, dim: int | None, stop: int) -> Floats:
        """Return NaN where what the table leaves out may count, and is not known well enough."""
        logs = self._summed(Expansion(TableRemainders(self._expansion.first(stop))), n, dim)
        rests = bounds.rests_at(self._expansion, stop, np.array([stop]))
        found = np.where(rests.max() <= logs + math.log(bound(dim) / 100), logs, np.nan)
        near = np.isnan(found) & (logs > -np.inf) & (tabled.reaches(stop, dim, n) if dim else True)
        if near.any():
            found[near] = self._with_caps(n[near], dim, stop, logs[near])
        return found

    def _by_table(self, n: Floats, dim: int | None) -> Floats:
        logs, lengths = np.full(len(n), np.nan), bounds.lengths(self._expansion)
        if (listed := n <= self._expansion.source.last).any():
            logs[listed] = self._subtracted(n[listed], dim)
        while np.isnan(logs).any() and (stop := next(lengths, 0)):
            if (ready := np.isnan(logs) & (n < stop)).any():
                logs[ready] = self._within_table(n[ready], dim, stop)
        return logs

    def logs(self, n: Floats, dim: int | None) -> Floats:
        """Return the logarithms of the remainders past a vector of orders, or of degrees."""
        expansion = self._expansion
        if expansion.by_table and not (expansion.has_tail and n.max() > limits.DEGREE_BY_TABLE):
            with np.errstate(under="ignore"):
                logs = self._by_table(n, dim)
            if not np.isnan(logs).any():
                return logs
        if expansion.has_tail:
            expansion.source.require("remainders")
            return self._summed(self._sums, n, dim)
        first = int(n[np.isnan(logs)].min())
        raise DegreeError(
            f"n must be lower, as the orders past the table may change the sum past {first}",
            expansion.source.why_no_further,
            3 * first // 4,
        )
