"""Bounds on the coefficients past a table, for a kernel that has no tail.

Terms that fall prove nothing, as a bump may follow them. So every sum or search over a table ends
on the *rests* a_n + a_{n+2} + …, bounded from above at the orders of a *ladder*, its *rungs*. A
bound takes about the work of a table of length `stop`, and a longer table gives a tighter one. See
"Past the table" in docs/methods.md.

The arrays here are logarithms, with a row for each parity. In the row of one parity, an order n of
the other stands for n + 1.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Floats, Integers
from fastntk.coefficients.expansion import Expansion
from fastntk.coefficients.laws import Stretched
from fastntk.coefficients.rests import TailRests

_SHORTEST_TABLE = 128
_LONGEST_BESIDE_A_TAIL = 3072  # past this length the tail is the quicker way
_LENGTHS = (_SHORTEST_TABLE, 512, 1024, *(_LONGEST_BESIDE_A_TAIL * 4**k for k in range(24)))
_SLOW_SECONDS = 1.0  # a table that takes longer must be likely to help
_DEAR_SECONDS = 0.05  # past this, a family's own bound must be likely to help
_USEFUL_FALL = 12.0  # of the logarithm of the coefficients, over what a slow table would add
_RUNGS = np.concatenate(  # eight to an octave while a table might reach them, and then sparse
    [np.arange(8.0), *(np.arange(8.0, 16) * 2**k for k in range(20)), 4.0 ** np.arange(12, 96)]
)
_PARITIES = np.array([[0], [1]])  # a column, which makes a row for each


def lengths(expansion: Expansion) -> Iterator[int]:
    """Yield the lengths of the ever longer tables that are worth trying."""
    source = expansion.source
    longest = source.last + 1
    if expansion.has_tail:
        longest = min(longest, _LONGEST_BESIDE_A_TAIL)
    tried = 0
    for length in _LENGTHS:
        stop = min(length, longest)
        if tried == longest or (tried and _is_hopeless(expansion, tried, stop)):
            return
        yield stop
        tried = stop


def _is_hopeless(expansion: Expansion, tried: int, stop: int) -> bool:
    """Say whether a table of length `stop` would be slow, and still leave out too much.

    The fall over the second half of the table that was tried is continued in proportion to √n.
    """
    if expansion.source.seconds(stop) <= _SLOW_SECONDS:
        return False
    logs = expansion.first(tried).log()
    middle = tried // 2
    fall = logs[middle : middle + 2].max() - logs[-2:].max()
    further_fall = fall * (math.sqrt(stop / tried) - 1) / (1 - math.sqrt(0.5))
    return bool(further_fall < _USEFUL_FALL)


@functools.cache
def ladder(stop: int) -> Floats:
    """Return the orders at which rests are bounded: 0, …, `stop`, …, 2^190."""
    return np.union1d(_RUNGS, [stop])


def log_rests(expansion: Expansion, stop: int) -> Floats:
    """Return bounds on the rests at `ladder(stop)`, for any kernel that has a table so long."""
    known = expansion.log_rests_by_stop
    if stop not in known:
        n = ladder(stop)
        with np.errstate(under="ignore"):
            if expansion.by_table:
                rests = _log_rests_by_table(expansion, stop, n)
            else:
                rests = log_rests_by_tail(expansion, n)
        for parity in range(2):
            if expansion.source.ends(parity):
                rests[parity, n > expansion.laws[parity].reach(0)] = -np.inf
        known[stop] = np.minimum.accumulate(rests, axis=1)  # a bound holds for later orders too
    return known[stop]


def log_rests_at(expansion: Expansion, stop: int, n: Floats) -> Floats:
    """Return bounds on the rests at any orders, each from the rung at or below it."""
    return log_rests(expansion, stop)[:, ladder(stop).searchsorted(n, "right") - 1]


def log_between_rungs(rests: Floats) -> Floats:
    """Return what bounds on the rests put between each rung and the next, and past the last.

    Against a rising weight, these amounts give at least what the true coefficients do.
    """
    following = np.roll(rests, -1, axis=-1)
    following[..., -1] = -np.inf
    with np.errstate(all="ignore"):
        differences = rests + np.log(-np.expm1(following - rests))
    return np.where(rests > -np.inf, differences, -np.inf)


def log_rests_by_tail(expansion: Expansion, n: Floats) -> Floats:
    """Return the rests themselves, of a kernel that has a tail. That at n is b_{n−2} of `rests`."""
    b = Expansion(TailRests(expansion))
    head_stop = expansion.source.seam + 2
    head = Scaled.join(expansion.first(2), b.first(head_stop)).log()
    head[:2] = np.logaddexp(head[:2], head[2:4])  # a_n + b_n, as there is no b_{n−2}

    rests = np.empty((2, len(n)))
    in_head = n < head_stop
    for parity in range(2):
        orders = _of_parity(n, parity)
        rests[parity, in_head] = head[orders[in_head].astype(np.int64)]
        if not in_head.all():
            rests[parity, ~in_head] = b.tail(orders[~in_head] - 2)[parity].log()
    return rests


def _of_parity(n: Floats, parity: int) -> Floats:
    """Return the first order of a parity from each n on."""
    return n + (n + parity) % 2


def _suffix_sums(logs: Floats) -> Floats:
    """Return the logarithm of the sum from each column to the last."""
    return np.logaddexp.accumulate(logs[:, ::-1], axis=1)[:, ::-1]


def _log_rests_by_table(expansion: Expansion, stop: int, n: Floats) -> Floats:
    """Return bounds at the rungs n. Within the table, its own terms add to the bound at its end."""
    past_table = _log_rests_past_table(expansion, stop, n[n >= stop])
    has_parity = np.arange(stop) % 2 == _PARITIES
    terms = np.where(has_parity, expansion.first(stop).log(), -np.inf)
    within = _suffix_sums(np.hstack([terms, past_table[:, :1]]))
    return np.hstack([within[:, n[n < stop].astype(np.int64)], past_table])


def _log_rests_past_table(expansion: Expansion, stop: int, n: Floats) -> Floats:
    """Return the best bounds that can be had at the rungs n from `stop` on."""
    source = expansion.source
    lack = _lack_of_table(expansion, stop)

    is_dear = stop > _SHORTEST_TABLE and source.seconds(stop) > _DEAR_SECONDS
    if lack.is_visible and is_dear:  # then the family's bound for this length would add little
        return np.minimum(log_rests_at(expansion, _SHORTEST_TABLE, n), lack.log_bound)

    by_family = source.log_rests(stop)
    if by_family is not None:
        return np.fmin(by_family[:, -len(n) :], lack.log_bound)

    adds_up = stop > source.last and lack.log_bound < np.inf and not lack.is_visible
    if adds_up and all(law.rank <= Stretched.rank for law in expansion.laws):
        return np.fmin(_log_rests_by_trend(expansion, stop, n), lack.log_bound)
    return np.full((2, len(n)), lack.log_bound)


class Shares(NamedTuple):
    """Terms over K(1), and a bound on the relative error of each."""

    values: Floats
    errors: Floats


def shares_of_table(expansion: Expansion, stop: int, trace: Scaled) -> Shares:
    """Return a_0 … a_{stop−1} as shares of the trace K(1)."""
    source = expansion.source
    errors = np.linspace(source.bound(0, "auto"), source.bound(stop, "auto"), stop)
    return Shares((expansion.first(stop) / trace).value(), errors)


class _Lack(NamedTuple):
    """What a table's sum lacks of K(1)."""

    log_bound: float  # inf if K(1) is not known
    is_visible: bool  # whether it is larger than its own error


def _lack_of_table(expansion: Expansion, stop: int) -> _Lack:
    if expansion.trace is None:
        return _Lack(math.inf, is_visible=False)
    trace = expansion.trace()
    shares, errors = shares_of_table(expansion, stop, trace)
    lack = 1 - shares.sum()
    error = float(shares @ errors + errors[0])  # the last term is for K(1) itself
    return _Lack(math.log(max(lack, 0) + error) + float(trace.log()), is_visible=lack > error)


def _orders_of_each_parity(*k: int) -> Integers:
    """Return a row of the orders 2k and a row of the orders 2k + 1, for the given k."""
    orders: Integers = 2 * np.array(k) + _PARITIES
    return orders


def _log_rests_by_trend(expansion: Expansion, stop: int, n: Floats) -> Floats:
    """Continue a table as a_n·Rⁿ = exp(b − c√n), which a law no slower than that cannot pass.

    The curve goes through the table's last order, and through the one three quarters of the way.
    """
    anchors = _orders_of_each_parity(stop // 2 - 1, 3 * stop // 8)
    log_radii = expansion.source.log_radii()[:, :1]
    with np.errstate(invalid="ignore"):
        logs = expansion.first(stop).log()[anchors] + log_radii * anchors
        slopes = np.diff(logs) / np.diff(np.sqrt(anchors))
        trend = logs[:, :1] + slopes * (np.sqrt(n) - np.sqrt(anchors[:, :1])) - log_radii * n
    widths = np.diff(n, append=4 * n[-1])  # each rung's value stands for all orders up to the next
    return _suffix_sums(np.nan_to_num(trend, nan=np.inf) + np.log(widths))


def log_range(expansion: Expansion, stop: int, n: Floats) -> Floats:
    """Return a lower and an upper bound on the coefficients at ascending orders from `stop` on."""
    if expansion.has_tail:
        logs = np.empty((2, len(n)))
        in_head = n < expansion.source.seam
        for parity in range(2):
            logs[parity, in_head] = expansion.at(_of_parity(n[in_head], parity), log=True)
        logs[:, ~in_head] = expansion.tail(n[~in_head]).log()
        return np.array([logs, logs])
    by_family = expansion.source.log_range(stop, n)
    if by_family is not None:
        return by_family
    return np.array([_log_floors(expansion, stop, n), log_rests_at(expansion, stop, n)])


def _log_floors(expansion: Expansion, stop: int, n: Floats) -> Floats:
    """Return lower bounds on log a_n past a table, or −inf where none is known.

    If a table ends on the convex fall of a slow law, the later orders stay above its last chord.
    """
    anchors = _orders_of_each_parity(stop // 4, 3 * stop // 8, stop // 2 - 1)
    logs = expansion.first(stop).log()[anchors]
    is_slow = np.array([[law.rank >= Stretched.rank] for law in expansion.laws])
    with np.errstate(invalid="ignore"):
        slopes = np.diff(logs) / np.diff(anchors)
        earlier_slope = slopes[:, :1]
        last_slope = slopes[:, 1:]
        falls_convexly = (earlier_slope <= last_slope) & (last_slope < 0)
        chords = logs[:, -1:] + last_slope * (n - anchors[:, -1:])
    return np.where(is_slow & falls_convexly, chords, -np.inf)
