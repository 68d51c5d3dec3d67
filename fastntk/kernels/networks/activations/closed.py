"""erf and GELU, whose moments are closed forms, and so go on to complex arguments.

With P = q + s² and ρ = Σ/P they are functions of ρ, asin ρ and r = (1 − ρ²)^(−1/2). All moments
here are times 2π.
"""

import math
from abc import abstractmethod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from fastntk import series
from fastntk._arguments import limits
from fastntk._numerics.elementary import sin_minus_x_cos
from fastntk._runtime.types import Big, Floats
from fastntk.coefficients.laws import Analytic
from fastntk.kernels.networks.activations.examination.function import Function
from fastntk.kernels.networks.activations.mixture import GATE, STEP, Mixture, shape_moments
from fastntk.kernels.networks.activations.smooth import Smooth
from fastntk.series.scaled import Flat

FLOATS = SimpleNamespace(sqrt=math.sqrt, atan=math.atan, pi=math.pi, eps=1e-15)  # for mpmath


class Point(NamedTuple):
    """A complex ρ, with the functions of it that both activations need."""

    rho: Any
    cosine: Any  # 1/r
    r: Any
    angle: Any  # asin ρ


class Chord(NamedTuple):
    """From a real ρ₀ to a complex ρ, with the differences that would cancel."""

    rho: float  # ρ₀
    offset: Any  # ρ₀ − ρ
    cosines: tuple[float, Any]  # 1/r at either end
    half_turn: Any  # (asin ρ₀ − asin ρ)/2


class Closed(Smooth):
    deepest, law = limits.CLOSED_DEPTH, Analytic
    mixture: Mixture  # of one shape
    largest_product: float  # E[φφ] at ρ = 1, not times 2π

    @property
    def square_width(self) -> float:
        return float(self.mixture.squares[0])

    def moments_at(self, lib: Any, q: Big, root: Big, x: Big) -> tuple[Big, Big]:
        """Return E[φφ] and E[φ′φ′] at Σ = root·x, where root = P/r, in mpmath or `FLOATS`."""
        s = self.square_width
        return shape_moments(
            self.mixture.shape, q, q, s, s, root * x, root, lib.atan(x), lib.pi / 2
        )

    @abstractmethod
    def slope_series(self, size: float, rho: Floats, r: Floats) -> Floats:
        """Return the series of E[φ′φ′] from those of ρ and r. Its constant term is not read."""

    @abstractmethod
    def derivatives(self, q: float, at: Point) -> list[Any]:
        """Return E[φφ], E[φ′φ′], and the first two derivatives of that by ρ."""

    @abstractmethod
    def fall(self, size: float, chord: Chord) -> Any:
        """Return E[φφ] at ρ₀ less its value at ρ."""

    @abstractmethod
    def singularity(self, size: Big) -> tuple[float, Big]:
        """Return ν and A, where E[φ′φ′] ≈ A·r^(2ν) near ρ = 1."""


class Erf(Closed):
    linear, largest_product, mixture = 0.0, 1.0, Mixture(STEP, np.array([0.5]), np.ones(1))
    function = Function(lambda x, m: m.erf(x))

    def slope_series(self, size: float, rho: Floats, r: Floats) -> Floats:
        """4r/P."""
        return r * (4 / size)

    def derivatives(self, q: float, at: Point) -> list[Any]:
        (rho, _, r, angle), scale = at, 4 / (q + self.square_width)
        cube = r * r * r * scale
        return [angle * 4, r * scale, rho * cube, (rho * rho * 2 + 1) * cube * r * r]

    def fall(self, size: float, chord: Chord) -> Any:
        return 8 * chord.half_turn

    def singularity(self, size: Big) -> tuple[float, Big]:
        return 0.5, 4 / size


class Gelu(Closed):
    linear, largest_product, mixture = 0.5, math.inf, Mixture(GATE, np.ones(1), np.ones(1))
    function = Function(lambda x, m: x * (1 + m.erf(x / m.sqrt(2))) / 2)

    def slope_series(self, size: float, rho: Floats, r: Floats) -> Floats:
        """π/2 + asin ρ + ρr·(2/P + r²/P²)."""
        angle = (Flat(r, 0) @ Flat(rho, 0).derivative()).integral().terms
        factor = series.square(r) * size**-2
        factor[0] += 2 / size
        return angle + series.multiply((Flat(r, 0) @ Flat(rho, 0)).terms, factor)

    def derivatives(self, q: float, at: Point) -> list[Any]:
        (rho, cosine, r, angle), size = at, q + self.square_width
        turned, square, rho_square = angle + math.pi / 2, r * r, rho * rho
        cube = r * square
        return [
            rho * turned * size + (cosine * q**2 + rho_square * r) * (1 / size),
            turned + rho * (r * (2 / size) + cube * size**-2),
            r + cube * (2 / size) + (rho_square * 2 + 1) * cube * square * size**-2,
            rho * cube * (square * (square * (rho_square * 6 + 9) * size**-2 + 6 / size) + 1),
        ]

    def fall(self, size: float, chord: Chord) -> Any:
        rho, offset, (first, second), half = chord
        middle = math.atan2(first, rho) + half
        bend = 2 * (np.cos(middle) * sin_minus_x_cos(half) + middle * np.sin(middle) * np.sin(half))
        widening = offset * (2 * rho - offset) / (first + second)
        return size * (math.pi * offset - bend) + widening * (2 + 1 / (size * first * second))

    def singularity(self, size: Big) -> tuple[float, Big]:
        return 1.5, size**-2
