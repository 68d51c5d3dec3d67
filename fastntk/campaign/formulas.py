"""Formulas for campaigns to draw: with branch points at ±1, with a pole, and with neither."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class DeepStep:
    depth: int

    def __call__(self, u: Any, m: Any) -> Any:
        for _ in range(self.depth):
            u = 1 - m.acos(u) / m.pi
        return u


@dataclass(frozen=True)
class Cauchy:
    """A generalised Cauchy kernel."""

    power: float
    scale: float

    def __call__(self, u: Any, m: Any) -> Any:
        return 1 / (1 + self.scale * (1 - u) ** self.power)


@dataclass(frozen=True)
class Pole:
    place: float
    rate: float

    def __call__(self, u: Any, m: Any) -> Any:
        return m.exp(self.rate * u) / (self.place - u)
