"""Which terms of a dual's series have the digits that they need, and how the others get them.

A term is *known* if its error is small beside its size, and *lost* otherwise. Lost terms are
computed again in whole numbers, whose cost grows with the accuracy. That is counted in *nats*:
n nats reach down to e^−n·K(1). How many the smallest term needs is not known beforehand, so it is
guessed from the fall of the known terms, and raised until every term is reached.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Flags, Floats

_TOLERANCE = 3e-15  # the relative error of the term of order m, over max(m, _LOW_ORDERS)
_LOW_ORDERS = 100
_UNMIXED = 4  # first orders, whose terms need their digits whatever the other parity has
_SLOWEST_FALL = 0.5  # the power of m by which the logarithms fall, if φ has a pole
_QUICKEST_FALL = 1.25  # the same if φ is entire; it stands for m·log m

# How many nats each try takes
_GUESS_FACTOR = 1.1  # on the guess
_GUESS_MARGIN = 10  # is added to it
_RETRY_SHARE = 0.4  # of the last try's, which the next adds at least, so that tries are few
_RETRY_MARGIN = 30  # is added to that


class Floor(NamedTuple):
    """The levels below which the terms of a series need no digits, as logarithms."""

    absolute: float = -math.inf
    of_other_parity: float = -math.inf  # relative to the term just before

    def sizes(self, logs: Floats) -> Floats:
        """Return the logarithm of the size against which the error of each term counts.

        A term may be near 0 by chance, so the next one of its parity may stand in for it. The
        last two terms take the previous one.
        """
        same_parity = np.append(logs[2:], logs[-4:-2])
        previous = np.append([-np.inf] * _UNMIXED, logs[_UNMIXED - 1 : -1])
        sizes = np.max([logs, same_parity, previous + self.of_other_parity], axis=0)
        return np.asarray(np.maximum(sizes, self.absolute))


NO_FLOOR = Floor()


class Estimate(NamedTuple):
    """The terms of a series, and their absolute errors."""

    terms: Scaled
    errors: Scaled

    def is_lost(self, floor: Floor) -> Flags:
        """Say which terms miss the tolerance. One that is only noise stands in for no other."""
        log_errors = self.errors.log()
        logs = self.terms.log()
        sizes = floor.sizes(np.where(log_errors < logs, logs, -np.inf))
        tolerances = _TOLERANCE * np.maximum(np.arange(len(logs)), _LOW_ORDERS)
        return np.asarray(~(log_errors <= sizes + np.log(tolerances)))


def _guess_last(logs: Floats, is_lost: Flags) -> float:
    """Guess the last of falling logarithms, from those before the first that is lost.

    The model is log d_m = log d_0 − b·m^p. It is fitted at the start, the middle and the end of
    the known terms, each time to the larger of two neighbours, as one parity may vanish.
    """
    last_known = max(int(is_lost.argmax()) - 1, 1)
    start, middle, end = (
        logs[max(m - 1, 0) : m + 1].max() for m in (1, last_known // 2, last_known)
    )
    if min(start, end) == -np.inf:
        return 0.0
    power = 1.0
    if start > middle > end:
        power = math.log2((start - end) / (start - middle))
        power = min(max(power, _SLOWEST_FALL), _QUICKEST_FALL)
    return float(start - (start - end) * (len(logs) / last_known) ** power)


def refine(
    estimate: Estimate,
    wanted: Flags,
    floor: Floor,
    log_total: float,
    precise_terms: Callable[[int, float], Scaled],
    parity: int | None = None,
) -> None:
    """Overwrite the wanted terms of an estimate with ones that have all their digits.

    `precise_terms(count, log_least)` returns so many terms, of which those above e^log_least are
    right. `log_total` is log K(1). With a `parity`, the other parity has no say in the accuracy.
    """
    if not wanted.any():
        return
    terms, errors = estimate
    count = min(np.flatnonzero(wanted)[-1] + 3, len(terms))  # up to the next of the same parity

    # Exact zeros, and the terms that far kinks have given, say nothing about the others' fall.
    is_guide = errors.mantissa > 0
    if parity is not None:
        is_guide[1 - parity :: 2] = False

    # If floats see the last terms, a kink or a narrow feature keeps them from falling on.
    is_seen = is_guide & (errors.log() < terms.log() - 1)
    lowest = terms.log()[is_seen].min() if is_seen[-2:].any() else -math.inf

    log_least = log_total
    is_lost = wanted
    while is_lost.any():
        log_shares = np.where(is_guide, terms.log() - log_total, -np.inf)[:count]
        extrapolated = log_total + _GUESS_FACTOR * _guess_last(log_shares, is_lost)
        guess = max(extrapolated, lowest) - _GUESS_MARGIN
        deeper = log_least - _RETRY_SHARE * (log_total - log_least) - _RETRY_MARGIN
        log_least = max(min(guess, deeper), floor.absolute)
        terms[wanted] = precise_terms(count, log_least)[wanted[:count]]
        is_lost = wanted & (floor.sizes(terms.log()) < log_least)
