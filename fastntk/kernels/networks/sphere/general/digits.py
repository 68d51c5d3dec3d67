"""Which terms of a dual's series have the digits that they need, and how small the others are."""

import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Flags, Floats

_TOLERANCE = 3e-15  # of a term of order m, times max(m, 100)


class Floor(NamedTuple):
    """The logarithms below which a series' terms need no digits."""

    absolute: float = -math.inf
    of_other_parity: float = -math.inf  # over the term before

    def sizes(self, logs: Floats) -> Floats:
        """A term may be near 0 by chance, so its error also counts against the next like it."""
        before = np.append([-np.inf] * 4, logs[3:-1]) + self.of_other_parity
        sizes = np.max([logs, np.append(logs[2:], logs[-4:-2]), before], axis=0)
        return np.asarray(np.maximum(sizes, self.absolute))


NO_FLOOR = Floor()


def are_known(terms: Scaled, errors: Scaled, floor: Floor) -> Flags:
    """Say which terms are within the tolerance. One that is only noise vouches for no other."""
    logs = np.where(errors.log() < terms.log(), terms.log(), -np.inf)
    tolerances = np.log(_TOLERANCE * np.maximum(np.arange(len(terms)), 100))
    return np.asarray(errors.log() <= floor.sizes(logs) + tolerances)


def extrapolated(logs: Floats, known: Flags) -> float:
    """Guess the least of falling logarithms, as a power of m, from those that are known."""
    last = max(int(known.argmin()) - 1, 1)
    top, middle, end = (logs[max(m - 1, 0) : m + 1].max() for m in (1, last // 2, last))
    if min(top, end) == -np.inf:
        return 0.0
    power = math.log2((top - end) / (top - middle)) if top > middle > end else 1.0
    return float(top - (top - end) * (len(logs) / last) ** min(max(power, 0.5), 1.25))
