"""The set of orders at which a series with no negative coefficient has a positive one.

Nothing cancels in such series. So the *support* of a sum is the union of the supports, and that of
a product has every sum of an order from each.
"""

import functools
import operator
from dataclasses import dataclass

# Orders that are followed. They go past any degree that is recognised in a part of an activation,
# and each later order is taken to be like the last one of its parity.
FOLLOWED = 20
_ALL = (1 << FOLLOWED) - 1


@dataclass(frozen=True)
class Support:
    bits: int  # bit n stands for the order n

    @classmethod
    def of(cls, *orders: int) -> "Support":
        return cls(sum(1 << n for n in orders))

    def __contains__(self, n: int) -> bool:
        followed = min(n, FOLLOWED - 2 + n % 2)
        return bool(self.bits >> followed & 1)

    def __add__(self, other: "Support") -> "Support":
        return Support(self.bits | other.bits)

    def __mul__(self, other: "Support") -> "Support":
        shifted = (other.bits << n for n in range(FOLLOWED) if n in self)
        return Support(functools.reduce(operator.or_, shifted, 0) & _ALL)

    def inside(self, even_degree: float, odd_degree: float) -> "Support":
        """Return the support of Σ_j h_j·selfʲ, which has each j up to the degree of its parity."""
        total = Support.of()
        power = Support.of(0)
        # With a constant term, the last order may come only from the next power, of the other
        # parity. Higher powers add nothing to the orders that are followed.
        for j in range(FOLLOWED + 1):
            if j <= (odd_degree if j % 2 else even_degree):
                total += power
            power *= self
        return total
