"""The activations by name."""

import functools
from fractions import Fraction

from fastntk._numerics import multiprecision
from fastntk.kernels.networks.activations import smooth

ADJUSTABLE = "leaky_relu"  # the one whose slope users may set
SLOPES = {"relu": 0.0, ADJUSTABLE: 0.01, "abs": -1.0}  # of the piecewise linear ones
NAMES = (*SLOPES, *smooth.ROWS)


def slope_of(name: str, slope: float | None) -> float:
    return SLOPES.get(name, 0.0) if slope is None else slope


@functools.cache
def _of_smooth(name: str) -> float:
    return float(
        1 / smooth.mean_square(multiprecision.precise(), name, multiprecision.precise().mpf(1))
    )


def critical_variance(name: str, slope: float | None) -> float:
    """Return 1/E[φ(z)²] for standard normal z, correctly rounded."""
    if name not in SLOPES:
        return _of_smooth(name)
    slope = slope_of(name, slope)
    return float(2 / (1 + Fraction(slope) ** 2)) if slope else 2.0
