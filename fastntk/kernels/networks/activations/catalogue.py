"""The activations by name."""

from fractions import Fraction

from fastntk.kernels.networks.activations.interface import Activation
from fastntk.kernels.networks.activations.piecewise import Piecewise

ADJUSTABLE = "leaky_relu"  # the one whose slope users may set
SLOPES = {"relu": 0.0, ADJUSTABLE: 0.01, "abs": -1.0}
NAMES = tuple(SLOPES)


def _slope(name: str, slope: float | None) -> float:
    return SLOPES[name] if slope is None else slope


def critical_variance(name: str, slope: float | None) -> float:
    """Return 1/E[φ(z)²] for standard normal z, correctly rounded."""
    slope = _slope(name, slope)
    return float(2 / (1 + Fraction(slope) ** 2)) if slope else 2.0


def block(name: str, slope: float | None, weight_var: float, residual: bool) -> Activation:
    return Piecewise.of(_slope(name, slope), weight_var, residual)
