"""Formulas for campaigns to draw, with branch points at both ends, at u = 1 alone, or with a pole.

They are dataclasses, so that a record's text of the kernel shows their parameters. As for any
`Formula`, `m` is the module whose functions suit the type of u.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class DeepStep:
    """The arc-cosine kernel of degree 0, 1 − arccos(u)/π, composed `depth` times."""

    depth: int

    def __call__(self, u: Any, m: Any) -> Any:
        for _ in range(self.depth):
            u = 1 - m.acos(u) / m.pi
        return u


@dataclass(frozen=True)
class Cauchy:
    """A generalised Cauchy kernel, with a branch point at u = 1."""

    power: float
    scale: float

    def __call__(self, u: Any, m: Any) -> Any:
        return 1 / (1 + self.scale * (1 - u) ** self.power)


@dataclass(frozen=True)
class Pole:
    """A kernel with a pole at u = `place` > 1, so that its coefficients fall geometrically."""

    place: float
    rate: float

    def __call__(self, u: Any, m: Any) -> Any:
        return m.exp(self.rate * u) / (self.place - u)
