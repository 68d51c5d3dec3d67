"""The *probes*: points at which a user's activation is searched for features between a fit's nodes.

They are the multiples of 0.001 up to 1, and then the numbers of three digits up to 1000, such as
3.14 and 31.4, with either sign. So a feature that is centred on one of them is found however narrow
it is, and any other if it is as wide as their spacing.
"""

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big
from fastntk.kernels.networks.activations.examination.function import Function

OFF_KINK = 2.0**-22  # the least relative distance from a kink; `Kink.check_place` looks nearer
_NUDGE = 1 + 2.0**-40  # keeps a probe off a quotient that is 0/0 at a round number
_DIGITS = np.arange(100.0, 1000.0)
_POSITIVE = np.concatenate([np.arange(1, 1000) / 1000, _DIGITS / 100, _DIGITS / 10, _DIGITS])
_PLACES = _NUDGE * np.append(-_POSITIVE[::-1], _POSITIVE)


class Probes:
    """The probes of one function. The package's own functions have no narrow features, and none."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._values: dict[tuple[float, int], Big] = {}  # by place and precision
        places = _PLACES if function.is_own else _PLACES[:0]
        kinks = np.abs(np.array(function.kinks, float))
        is_clear = (abs(abs(places)[:, None] - kinks) > OFF_KINK * kinks).all(axis=1)
        self._places = places[is_clear]

    def between(self, low: float, high: float) -> list[float]:
        return list(self._places[(low < self._places) & (self._places < high)].tolist())

    def values(self, places: list[float], bits: int) -> list[Big]:
        """Return φ at some places. Each value is computed once, for all the fits that it checks."""
        big = multiprecision.context(bits, owner="probes")
        for x in places:
            if (x, bits) not in self._values:
                self._values[x, bits] = self._function(big, big.mpf(x))
        return [self._values[x, bits] for x in places]
