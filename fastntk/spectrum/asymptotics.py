"""The law of the coefficients as users get it, and from it the law of the eigenvalues.

If a_n ~ c·n^(−1−p), then

    λ_ℓ ~ c·2^(d−2+p) Γ(d/2) Γ(p + (d−1)/2)/√π · ℓ^−(d−1+2p).

If a_n ~ c·n^α·R^−n with R > 1, the sum for λ_ℓ has a narrow peak at n = g·ℓ, g = R/√(R² − 1), and

    λ_ℓ ~ c·g^(α+1) Γ(d/2) ((g + 1)/2)^(1−d/2) · ℓ^(α+1−d/2) · (R + R/g)^−ℓ.
"""

import dataclasses
import math
from typing import Any

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk.coefficients.laws import Law, Power, slower


@dataclasses.dataclass(frozen=True)
class Asymptotics:
    """The law (even or odd)·n^exponent·radius^−n, of the coefficients or the eigenvalues.

    A constant is 0 if that parity falls faster, and an `mpmath.mpf` if it is beyond float64.
    """

    exponent: float
    even: float
    odd: float
    radius: float = 1.0


def _of_eigenvalues(law: Power, dim: int) -> tuple[float, Scaled, float]:
    """Return the exponent, the factor on the coefficients' constant, and the radius."""
    big = multiprecision.precise()
    alpha, half = big.mpf(law.exponent.numerator) / law.exponent.denominator, big.mpf(dim) / 2
    if log_radius := big.fsum(law.log_radius):
        g = 1 / big.sqrt(-big.expm1(-2 * log_radius))
        factor: Any = g ** (alpha + 1) * big.gamma(half) * ((g + 1) / 2) ** (1 - half)
        exponent, radius = alpha + 1 - half, big.exp(log_radius) * (1 + 1 / g)
    else:
        p = -1 - alpha
        factor = 2 ** (dim - 2 + p) * big.gamma(half) * big.gamma(p + half - 0.5) / big.sqrt(big.pi)
        exponent, radius = -(dim - 1 + 2 * p), 1
    return float(exponent), multiprecision.scaled(factor), float(radius)


def from_laws(name: str, laws: tuple[Law, Law], dim: int | None) -> Asymptotics:
    """Return the law of the slower parity, with each parity's constant in it."""
    law = slower(*laws)
    if not isinstance(law, Power):
        raise ValueError(f"{name} has no power law: its coefficients {law.words}")
    if dim is None:
        exponent = float(law.exponent)
        factor = Scaled.of(1.0)
        radius = math.exp(law.log_radius.high)
    else:
        exponent, factor, radius = _of_eigenvalues(law, dim)
    even, odd = (
        multiprecision.number(part.constant * factor)
        if isinstance(part, Power) and part.speed() == law.speed()
        else 0.0
        for part in laws
    )
    return Asymptotics(exponent, even, odd, radius)
