"""Bounds on the coefficients past a table, for a kernel that has no tail.

Terms that fall prove nothing, as a bump may follow them. So every sum or search over a table ends
on the *rests* R_n = a_n + a_{n+2} + …, bounded from above on a ladder of orders. A bound takes
about the work of a table of length `stop`, and a longer table gives a tighter one. All arrays here
are logarithms, with a row for each parity.
"""

import functools
import math
from collections.abc import Iterator

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Floats
from fastntk.coefficients.expansion import Expansion
from fastntk.coefficients.laws import Stretched
from fastntk.coefficients.remainders import TailRemainders

_SHORT_TABLES = (128, 512, 1024, 3072)
_PATIENCE = 1.0  # seconds, for a table that may not help
_USEFUL_FALL = 12.0  # of the logarithm of the coefficients, over what a slow table would add
_RUNGS = np.concatenate(  # eight to an octave while a table might reach them, and then sparse
    [np.arange(8.0), *(np.arange(8.0, 16) * 2**k for k in range(20)), 4.0 ** np.arange(12, 96)]
)


def _is_hopeless(expansion: Expansion, known: int, stop: int) -> bool:
    """Say whether a table falls so slowly in √n that even a longer one will leave out too much."""
    logs = expansion.first(known).log()
    fall = logs[known // 2 : known // 2 + 2].max() - logs[-2:].max()
    return bool(fall * (math.sqrt(stop / known) - 1) / (1 - math.sqrt(0.5)) < _USEFUL_FALL)


def lengths(expansion: Expansion) -> Iterator[int]:
    """Yield the lengths of the ever longer tables that are worth trying."""
    source, known = expansion.source, 0
    last = min(source.last, _SHORT_TABLES[-1] - 1) if expansion.has_tail else source.last
    for stop in (*_SHORT_TABLES, *(_SHORT_TABLES[-1] * 4**k for k in range(1, 24))):
        stop = min(stop, last + 1)
        is_slow = known and source.seconds(stop) > _PATIENCE
        if known > last or (is_slow and _is_hopeless(expansion, known, stop)):
            break
        yield (known := stop)


@functools.cache
def ladder(stop: int) -> Floats:
    """Return the orders at which rests are bounded: 0, …, `stop`, …, 2^190."""
    return np.union1d(_RUNGS, [stop])


def masses(rests: Floats) -> Floats:
    """Return what the bounds put between each rung and the next, and past the last.

    Against a rising weight, these masses give at least what the true coefficients do.
    """
    following = np.roll(rests, -1, axis=-1)
    following[..., -1] = -np.inf
    with np.errstate(all="ignore"):
        return np.where(rests > -np.inf, rests + np.log(-np.expm1(following - rests)), -np.inf)


def _by_parity(table: Scaled) -> Floats:
    """Return each parity's logarithms, with −inf at the orders of the other."""
    return np.where(np.arange(len(table)) % 2 == [[0], [1]], table.log(), -np.inf)


def of_tail(expansion: Expansion, n: Floats) -> Floats:
    """Return the rests themselves, of a kernel that has a tail."""
    later, rests = Expansion(TailRemainders(expansion)), np.empty((2, len(n)))
    early = n < expansion.source.seam + 2
    head = Scaled.join(expansion.first(2), later.first(expansion.source.seam + 2)).log()
    head[:2] = np.logaddexp(head[:2], head[2:4])
    first = n[early].astype(np.int64)
    for parity in range(2):
        rests[parity, early] = head[first + (first + parity) % 2]
    for parity in range(2 * (not early.all())):
        firsts = n[~early] + (n[~early] + parity) % 2
        rests[parity, ~early] = later.tail(firsts - 2)[parity].log()
    return rests


def shares_of(expansion: Expansion, stop: int, trace: Scaled) -> tuple[Floats, Floats]:
    """Return a table over K(1), and the bound on each term's relative error."""
    first, last = (expansion.source.bound(n, "auto") for n in (0, stop))
    return (expansion.first(stop) / trace).value(), np.linspace(first, last, stop)


def _missing(expansion: Expansion, stop: int, trace: Scaled) -> tuple[float, bool]:
    """Return a bound on K(1) less the table's sum, and whether that is above its own error."""
    shares, errors = shares_of(expansion, stop, trace)
    lack, error = 1 - shares.sum(), float(shares @ errors + errors[0])
    return math.log(max(lack, 0) + error) + float(trace.log()), lack > error


def _trend(expansion: Expansion, stop: int, n: Floats) -> Floats:
    """Continue a table as a_n·Rⁿ = exp(b − c√n), which a law no slower than that cannot pass."""
    ends = np.array([stop // 2 - 1, 3 * stop // 8]) * 2 + np.array([[0], [1]])
    rates = expansion.source.log_radii()[:, :1]
    with np.errstate(invalid="ignore"):
        logs = expansion.first(stop).log()[ends] + rates * ends
        slopes = np.diff(logs) / np.diff(np.sqrt(ends))
        values = logs[:, :1] + slopes * (np.sqrt(n) - np.sqrt(ends[:, :1])) - rates * n
    cells = np.nan_to_num(values, nan=np.inf) + np.log(np.diff(n, append=4 * n[-1]))
    return np.logaddexp.accumulate(cells[:, ::-1], axis=1)[:, ::-1]


def _past_table(expansion: Expansion, stop: int, n: Floats) -> Floats:
    source, most, is_visible = expansion.source, np.inf, False
    if expansion.trace:
        most, is_visible = _missing(expansion, stop, expansion.trace())
    is_dear = stop > _SHORT_TABLES[0] and source.seconds(stop) > _PATIENCE / 20
    if is_visible and is_dear:  # then dearer moments would tell little more
        return np.minimum(rests_at(expansion, _SHORT_TABLES[0], n), most)
    if (own := source.log_rests(stop)) is not None:
        return np.fmin(own[:, -len(n) :], most)
    is_whole = stop > source.last and most < np.inf and not is_visible
    if is_whole and all(law.rank <= Stretched.rank for law in expansion.laws):
        return np.fmin(_trend(expansion, stop, n), most)
    return np.full((2, len(n)), most)


def rests_at(expansion: Expansion, stop: int, n: Floats) -> Floats:
    """Return `log_rests` at any orders."""
    return log_rests(expansion, stop)[:, ladder(stop).searchsorted(n, "right") - 1]


def log_rests(expansion: Expansion, stop: int) -> Floats:
    """Return bounds on the rests at `ladder(stop)`, for any kernel that has a table so long."""
    if stop not in expansion.rests:
        n = ladder(stop)
        with np.errstate(under="ignore"):
            if not expansion.by_table:
                rests = of_tail(expansion, n)
            else:
                later = _past_table(expansion, stop, n[n >= stop])
                terms = np.hstack([_by_parity(expansion.first(stop)), later[:, :1]])
                sums = np.logaddexp.accumulate(terms[:, ::-1], axis=1)[:, ::-1]
                rests = np.hstack([sums[:, n[n < stop].astype(np.int64)], later])
        for parity in filter(expansion.source.ends, range(2)):
            rests[parity, n > expansion.laws[parity].reach(0)] = -np.inf
        expansion.rests[stop] = np.minimum.accumulate(rests, axis=1)
    return expansion.rests[stop]


def _floors(expansion: Expansion, stop: int, n: Floats) -> Floats:
    """Where a table ends on the convex fall of a slow law, it stays above its last chord."""
    ends = np.array([stop // 4, 3 * stop // 8, stop // 2 - 1]) * 2 + np.array([[0], [1]])
    logs = expansion.first(stop).log()[ends]
    with np.errstate(invalid="ignore"):
        before, slopes = (np.diff(logs) / np.diff(ends)).T[:, :, None]
        is_slow = np.array([[law.rank >= Stretched.rank] for law in expansion.laws])
        chords = logs[:, -1:] + slopes * (n - ends[:, -1:])
        return np.where(is_slow & (before <= slopes) & (slopes < 0), chords, -np.inf)


def log_range(expansion: Expansion, stop: int, n: Floats) -> Floats:
    """Return a lower and an upper bound on the coefficients at ascending orders from `stop` on."""
    if expansion.has_tail:
        logs, early = np.empty((2, len(n))), n < expansion.source.seam
        for parity in range(2):
            logs[parity, early] = expansion.at(n[early] + (n[early] + parity) % 2, log=True)
        logs[:, ~early] = expansion.tail(n[~early]).log()
        return np.array([logs, logs])
    if (own := expansion.source.log_range(stop, n)) is not None:
        return own
    return np.array([_floors(expansion, stop, n), rests_at(expansion, stop, n)])
