"""The random numbers of a campaign.

A case takes all its numbers from one stream, so the order of the draws is part of what a seed
stands for. In `choice([0, log_uniform(1, 9)])` the number is drawn even if the 0 is then chosen.
To add, drop or move a draw changes every later one in the case, which only a new version may do.
"""

import math
import random
from typing import Any

from fastntk._arguments import parameters


class Random(random.Random):
    """Python's generator, with a few more distributions."""

    def happens(self, probability: float) -> bool:
        """Return True with this probability."""
        return self.random() < probability

    def log_uniform(self, low: float, high: float) -> float:
        """Draw a number from `low` to `high` whose logarithm is uniform."""
        value = math.exp(self.uniform(math.log(low), math.log(high)))
        return min(max(value, low), high)  # rounding may have carried it past an end

    def weighted(self, *options: tuple[float, Any]) -> Any:
        """Draw one of some values. Each option is a weight and then a value."""
        weights, values = zip(*options, strict=True)
        return self.choices(values, weights)[0]

    def within(self, allowed: parameters.Range) -> Any:
        """Draw a value of a parameter about which only its range is known."""
        if isinstance(allowed, parameters.Whole):
            count = allowed.high - allowed.low + 1
            return allowed.low + int(self.log_uniform(1, count)) - 1
        if isinstance(allowed, parameters.Real):
            if allowed.low > 0 and self.happens(0.5):
                return self.log_uniform(allowed.low, allowed.high)
            return self.uniform(allowed.low, allowed.high)
        if isinstance(allowed, parameters.Choice):
            return self.choice(list(allowed.options))
        return self.choice([False, True])
