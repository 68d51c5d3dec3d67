"""What a table leaves out, from the kernel's jets near ±1.

Let T_N be the polynomial of a table of length N. Then K − T_N is negligible but on two small *caps*
around u = ±1, where the gap g = 1 − |u| is at most a few times 1/N. Its jet there has the terms

    S_m(g) = Σ_{n ≥ N} a_n·C(n, m)·g^m·(1 − g)^(n−m).

The factor of a_n integrates over log g to 1/m, whatever n is. So the sum that the table misses is

    Σ_{n ≥ N} a_n = m ∫ S_m d log g,

and with another weight the same jets give the missing part of an eigenvalue, in
`spectrum/rodrigues.py`. S_m is computed as the kernel's jet less the table's. The higher m is, the
less of the table is left on the caps to cancel.

With g = 1 − e^−t, all these integrands are smooth in log t and vanish at both ends, so the
trapezoid rule takes them. See "Past the table" in docs/methods.md.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Floats
from fastntk.coefficients import bounds, kernel_jets
from fastntk.coefficients.expansion import Expansion

LOG_GAPS = -np.arange(116.0)  # at which an integral may be cut off, on its way toward ±1
NEGLIGIBLE = 1e-13  # what that may leave out, over the result
BOTH = 2  # the index of the sum over both parities, after those of the even and the odd sum

_NOISE = 3e-14  # the relative error of a jet's terms, and of the table's part in them
_TERM_FOR_SUMS = 8  # the m that gives the missing sums
_ENDLESS = 1e300  # stands for the order at which the last rung of a ladder ends


class Estimate(NamedTuple):
    """Values and bounds on their absolute errors, both over one unit."""

    values: Floats
    errors: Floats
    unit: Scaled


def log_cutoff_errors(expansion: Expansion, stop: int, m: int) -> Floats:
    """Return bounds on log(m ∫ S_m d log g) from g = 0 up to each of the `LOG_GAPS`.

    The share of a_n in that integral is the chance of m or more successes in n trials, which is at
    most (n·g)^m/m!. Each rung's rest takes the share of the highest order on that rung.
    """
    rungs = bounds.ladder(stop)
    log_rests = bounds.log_rests_at(expansion, stop, rungs[rungs >= stop]).max(axis=0)
    log_highest = np.log(np.append(rungs[rungs > stop], _ENDLESS))
    log_shares = np.minimum(m * (LOG_GAPS[:, None] + log_highest) - math.lgamma(m + 1), 0)
    log_largest_term = (log_rests + log_shares).max(axis=1)
    return np.asarray(log_largest_term + math.log(len(log_rests)))


def _widest_t(stop: int, shape: float) -> float:
    """Return the t past which an integrand like (N·t)^shape·e^(−N·t) is below eps of its peak."""
    return (shape + math.sqrt(80 * shape) + 38) / stop


def gamma_bandwidth(shape: float) -> float:
    """Return the frequency in log t past which a gamma density's Fourier transform is below eps."""
    return math.sqrt(76 * shape) + 14


def _bandwidth(shape: float, degree: float, widest_t: float) -> float:
    """Return the frequency in log t past which the integrands' Fourier transforms are below eps.

    To that of the gamma density it adds the frequency of cos(degree·θ) where the caps are
    widest: θ is about √(2g), and a gap is at most 2.
    """
    return gamma_bandwidth(shape) + degree * math.sqrt(min(widest_t, 2) / 2)


class Caps:
    """The trapezoid rule on the caps of a table of length `stop`: ∫ f d log g = weights @ f(gaps).

    The integrands are like gamma densities in t, with shapes up to `shape`, and may oscillate like
    cos(degree·θ) in the angle θ. `log_cutoffs[m]` is the log g down to which S_m is needed.
    """

    def __init__(self, stop: int, shape: float, degree: float, log_cutoffs: Floats) -> None:
        self._stop = stop
        widest_t = _widest_t(stop, shape)
        spacing = 2 * math.pi / _bandwidth(shape, degree, widest_t)
        log_widest = math.log(widest_t)
        log_t = np.arange(log_widest, min(log_cutoffs.min(), log_widest) - 1, -spacing)

        self._t = np.exp(log_t)
        self.gaps = -np.expm1(-self._t)
        self.weights = spacing * self._t / np.expm1(self._t)  # d log g = t/(e^t − 1) d log t

        # A node needs all the terms up to the highest that is wanted there. The first node gets
        # them all, which sets the number of rows of the jets.
        log_cutoffs_from_m_on = np.minimum.accumulate(log_cutoffs[::-1])[::-1]
        is_needed = log_cutoffs_from_m_on[:, None] - 1 <= log_t
        self._counts = np.maximum(is_needed.sum(axis=0), 1)
        self._counts[0] = len(log_cutoffs)

    def missing_jets(self, expansion: Expansion) -> Estimate | None:
        """Return S_m of the even and of the odd part of K − T_N, by parity, m and node.

        The terms that are not needed are 0. The result is None if the kernel has no jets.
        """
        kernel = kernel_jets.of_kernel(expansion, self._t, self._counts)
        if kernel is None:
            return None
        if kernel.parts is None:  # then a small part inherits the errors of the large one
            parts = np.array([kernel.right + kernel.left, kernel.right - kernel.left]) / 2
            errors = _NOISE * kernel.right + kernel.floor
        else:
            parts = kernel.parts
            errors = _NOISE * parts + kernel.floor

        count = len(kernel.right)
        of_table = kernel_jets.of_table(expansion.first(self._stop), self._t, count, kernel.unit)
        is_needed = np.arange(count)[:, None] < self._counts
        return Estimate(
            values=(parts - of_table) * is_needed,
            errors=np.broadcast_to(errors * is_needed, parts.shape),
            unit=kernel.unit,
        )


def missing_sums(expansion: Expansion, stop: int, log_beside: float) -> Estimate | None:
    """Return Σ a_n from `stop` on, over the even orders, over the odd ones, and over `BOTH`.

    They are computed as far as they count beside e^log_beside. The result is None if the kernel has
    no jets.
    """
    log_errors = log_cutoff_errors(expansion, stop, _TERM_FOR_SUMS)
    is_near_enough = log_errors < log_beside + math.log(NEGLIGIBLE)
    if is_near_enough.any():
        return _sums_by_integral(expansion, stop, log_cutoff=LOG_GAPS[is_near_enough.argmax()])
    if log_errors[-1] >= log_errors[0] + math.log(_NOISE):
        return _sums_by_subtraction(expansion, stop, log_error=log_errors[-1])

    # The sums may be far above e^log_beside, as where a far kink's coefficients still rise past the
    # table. The last cutoff then leaves out less of them than a subtraction would lose.
    sums = _sums_by_integral(expansion, stop, log_cutoff=LOG_GAPS[-1])
    if sums is None:
        return None
    return sums._replace(errors=sums.errors + 2 * np.exp(log_errors[-1] - sums.unit.log()))


def _sums_by_integral(expansion: Expansion, stop: int, log_cutoff: float) -> Estimate | None:
    """Return the missing sums as m ∫ S_m d log g."""
    m = _TERM_FOR_SUMS
    caps = Caps(stop, shape=m, degree=0, log_cutoffs=np.full(m + 1, log_cutoff))
    missing = caps.missing_jets(expansion)
    if missing is None:
        return None
    weights = m * caps.weights
    values = missing.values[:, -1] @ weights  # by parity
    errors = missing.errors[:, -1] @ weights
    return Estimate(np.append(values, values.sum()), np.append(errors, errors.sum()), missing.unit)


def _sums_by_subtraction(expansion: Expansion, stop: int, log_error: float) -> Estimate | None:
    """Return the missing sums as the kernel's values at ±1, less the table's.

    This is for coefficients that fall so slowly that no cutoff is near enough. The values are taken
    at the smallest of the `LOG_GAPS`, which misses up to e^log_error.
    """
    ends = kernel_jets.of_kernel(expansion, np.exp(LOG_GAPS[-1:]), np.ones(1, np.int64))
    if ends is None:
        return None
    right = ends.right[0, 0]
    left = ends.left[0, 0]
    if expansion.trace is None:
        trace = right
        errors = np.full(3, np.exp(log_error - ends.unit.log()))
    else:  # K(1) gives the sum over both parities, and shows what the two others miss
        trace = (expansion.trace() / ends.unit).value()
        errors = abs(trace - right) * np.array([1, 1, 0])

    table = (expansion.first(stop) / ends.unit).value()
    of_kernel = np.array([(right + left) / 2, (right - left) / 2, trace])
    of_table = np.array([table[::2].sum(), table[1::2].sum(), table.sum()])
    return Estimate(of_kernel - of_table, errors + _NOISE * trace, ends.unit)
