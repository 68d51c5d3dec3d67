"""erf and GELU, whose moments are closed forms, and so go on to complex arguments.

Each is a `mixture` of one template of width s. At the variance q and the covariance Σ, let the
*size* be P = q + s², and let ρ = Σ/P and r = (1 − ρ²)^(−1/2). All moments here are times 2π:

            E[φφ]                                  E[φ′φ′]
    erf     4·asin ρ                               4r/P
    GELU    Pρ·(π/2 + asin ρ) + (q²/r + ρ²r)/P     π/2 + asin ρ + ρr·(2/P + r²/P²)

The first is due to Williams (1997), and GELU's to Tsuchida et al. (2021).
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
from fastntk.kernels.networks.activations.mixture import GATE, STEP, Mixture, template_moments
from fastntk.kernels.networks.activations.smooth import Smooth
from fastntk.series.scaled import Flat

# Stands in for an mpmath context where floats are enough.
FLOATS = SimpleNamespace(sqrt=math.sqrt, atan=math.atan, pi=math.pi, eps=1e-15)


class Point(NamedTuple):
    """A complex ρ, with the functions of it that both activations need."""

    rho: Any
    cosine: Any  # 1/r
    r: Any
    angle: Any  # asin ρ


class Chord(NamedTuple):
    """The way from a real ρ₀ to a complex ρ, with the differences that would cancel."""

    rho: float  # ρ₀
    offset: Any  # ρ₀ − ρ
    cosines: tuple[float, Any]  # 1/r at ρ₀ and at ρ
    half_turn: Any  # (asin ρ₀ − asin ρ)/2


class Closed(Smooth):
    """An activation whose moments are closed forms. Its networks have a tail."""

    deepest = limits.CLOSED_DEPTH
    law = Analytic
    mixture: Mixture  # of one template
    largest_product: float  # E[φφ] at ρ = 1, not times 2π

    @property
    def square_width(self) -> float:
        """s²."""
        return float(self.mixture.square_widths[0])

    def moments_at(self, lib: Any, q: Big, root: Big, x: Big) -> tuple[Big, Big]:
        """Return E[φφ] and E[φ′φ′] at Σ = root·x, where root = P/r, in mpmath or `FLOATS`."""
        square = self.square_width
        template = self.mixture.template
        return template_moments(
            template, q, q, square, square, root * x, root, lib.atan(x), lib.pi / 2
        )

    @abstractmethod
    def slope_series(self, size: float, rho: Floats, r: Floats) -> Floats:
        """Return the series of E[φ′φ′] from those of ρ and r. Its constant term is not read."""

    @abstractmethod
    def derivatives(self, q: float, at: Point) -> list[Any]:
        """Return E[φφ], E[φ′φ′], and the first two derivatives of E[φ′φ′] by ρ."""

    @abstractmethod
    def fall(self, size: float, chord: Chord) -> Any:
        """Return E[φφ] at ρ₀ less its value at ρ, without cancelling."""

    @abstractmethod
    def singularity(self, size: Big) -> tuple[float, Big]:
        """Return ν and A, where E[φ′φ′] ≈ A·r^(2ν) near ρ = 1."""


class Erf(Closed):
    """erf x = 2Φ(x/s) − 1, with s² = 1/2."""

    linear = 0.0
    largest_product = 1.0
    mixture = Mixture(STEP, square_widths=np.array([0.5]), weights=np.ones(1))
    function = Function(lambda x, m: m.erf(x))

    def slope_series(self, size: float, rho: Floats, r: Floats) -> Floats:
        return r * (4 / size)

    def derivatives(self, q: float, at: Point) -> list[Any]:
        rho, _, r, angle = at
        scale = 4 / (q + self.square_width)
        scaled_cube = r * r * r * scale
        product = angle * 4
        slope = r * scale
        first = rho * scaled_cube  # as dr/dρ = ρr³
        second = (rho * rho * 2 + 1) * scaled_cube * r * r
        return [product, slope, first, second]

    def fall(self, size: float, chord: Chord) -> Any:
        return 8 * chord.half_turn

    def singularity(self, size: Big) -> tuple[float, Big]:
        return 0.5, 4 / size


class Gelu(Closed):
    """x·Φ(x), so that s = 1."""

    linear = 0.5
    largest_product = math.inf
    mixture = Mixture(GATE, square_widths=np.ones(1), weights=np.ones(1))
    function = Function(lambda x, m: x * (1 + m.erf(x / m.sqrt(2))) / 2)

    def slope_series(self, size: float, rho: Floats, r: Floats) -> Floats:
        angle = (Flat(r, 0) @ Flat(rho, 0).derivative()).integral().terms  # asin ρ = ∫ r dρ
        factor = series.square(r) * size**-2
        factor[0] += 2 / size
        return angle + series.multiply((Flat(r, 0) @ Flat(rho, 0)).terms, factor)

    def derivatives(self, q: float, at: Point) -> list[Any]:
        rho, cosine, r, angle = at
        size = q + self.square_width
        turned = angle + math.pi / 2
        rho2 = rho * rho
        r2 = r * r
        r3 = r * r2
        product = rho * turned * size + (cosine * q**2 + rho2 * r) * (1 / size)
        slope = turned + rho * (r * (2 / size) + r3 * size**-2)
        first = r + r3 * (2 / size) + (rho2 * 2 + 1) * r3 * r2 * size**-2
        second = rho * r3 * (r2 * (r2 * (rho2 * 6 + 9) * size**-2 + 6 / size) + 1)
        return [product, slope, first, second]

    def fall(self, size: float, chord: Chord) -> Any:
        """With θ = acos ρ, E[φφ] = P·(πρ + sin θ − θ·cos θ) − 2·sin θ + 1/(P·sin θ).

        θ runs from middle − half to middle + half, and each difference is taken as a product.
        """
        first_sine, second_sine = chord.cosines  # sin θ is 1/r
        half = chord.half_turn
        middle = math.atan2(first_sine, chord.rho) + half
        # The rises of sin θ − θ·cos θ and of sin θ
        bend = 2 * (np.cos(middle) * sin_minus_x_cos(half) + middle * np.sin(middle) * np.sin(half))
        sine_rise = chord.offset * (2 * chord.rho - chord.offset) / (first_sine + second_sine)
        of_sines = sine_rise * (2 + 1 / (size * first_sine * second_sine))
        return size * (math.pi * chord.offset - bend) + of_sines

    def singularity(self, size: Big) -> tuple[float, Big]:
        return 1.5, size**-2
