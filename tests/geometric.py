"""The kernel K(u) = 1/(1 − r·u), defined outside the package."""

from fractions import Fraction
from typing import Annotated

import numpy as np

from fastntk import extend


class Powers(extend.Coefficients):
    """a_n = rⁿ."""

    def __init__(self, r):
        self.r = r

    def series(self, order):
        return extend.Scaled.powers(self.r, order)

    def tail(self, n):
        return extend.Scaled.of(np.ones((2, len(n))))  # a_n·Rⁿ, for even and odd n

    def laws(self):
        law = extend.Geometric(constant=1, exponent=0, radius=1 / Fraction(self.r))
        return law, law


class Exact(extend.Model):
    """The same in mpmath, for `validate` and campaigns."""

    def __init__(self, r):
        self.r = r

    def value(self, big, gap):
        return 1 / (1 - self.r * (1 - gap))

    def coefficients(self, orders, digits):
        return [extend.context(digits + 20).mpf(self.r) ** n for n in orders]


@extend.register
class Geometric(extend.Kernel):
    """The geometric kernel 1/(1 − r·u)."""

    r: Annotated[float, extend.Real(0.001, 0.999, tuned=(0.01, 0.99))] = 0.5

    word = "geometric"
    reference = Exact

    def _expand(self):
        return Powers(self.r)

    def _values(self, u):
        return 1 / ((1 - self.r) + self.r * (1 - u))

    def _slopes(self, u, name):
        return self.r * u * self._values(u) ** 2
