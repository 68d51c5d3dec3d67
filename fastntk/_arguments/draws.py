"""Random arguments, for campaigns."""

import math
import random
from typing import Any


class Draws(random.Random):
    def spread(self, low: float, high: float) -> float:
        """Draw with a uniform logarithm."""
        return min(max(math.exp(self.uniform(math.log(low), math.log(high))), low), high)

    def weighted(self, *options: tuple[float, Any]) -> Any:
        """Draw one of the values, each given after its weight."""
        return self.choices([value for _, value in options], [weight for weight, _ in options])[0]
