"""Rows of data on which a Gram matrix or a fit is most likely to go wrong, at a kernel's scale."""

import math
from typing import Any

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.campaign.chance import Random
from fastntk.kernels.base import Kernel
from fastntk.kernels.exp_power import ExpPower
from fastntk.kernels.matern import Matern
from fastntk.kernels.networks import NNGP, NTK
from fastntk.kernels.networks.activations.closed import Closed
from fastntk.kernels.networks.activations.piecewise import PiecewiseLinear
from fastntk.kernels.polynomial import Polynomial

SAFE_LOG_TRACE = 200.0  # with |log K(1)| below it, K(x, x) is in range at every scale drawn here

_GRAM_DECADES = 100  # the rows of a Gram matrix are scaled by at most 10 to this power, either way
_FIT_DECADES = 50  # and those of a fit by this
_FLOAT32_DECADES = 20  # rows may be float32 if their size is within this many decades of 1
_LONGEST_IN_A_PRODUCT = 10.0  # past this length the values of a product soon leave float64
# The input variances past which the reference gets slow.
_LARGEST_CLOSED_VARIANCE = 1e8  # for activations with closed forms
_LARGEST_OTHER_VARIANCE = 2  # for those that it integrates numerically


# The rows that suit a kernel.


def _parts(kernel: Kernel) -> tuple[Kernel, ...]:
    """Return the kernels that an expression is made of. A single kernel has none."""
    return tuple(getattr(kernel, "parts", ()))


def is_for_spheres_only(kernel: Kernel) -> bool:
    """Say whether a kernel takes only rows of length 1, as its family has no `_diagonal`."""
    if type(kernel)._diagonal is Kernel._diagonal:
        return True
    return any(map(is_for_spheres_only, _parts(kernel)))


def log10_length_scale(kernel: Kernel) -> float | None:
    """Return log₁₀ of the distance over which K changes, if the kernel has one."""
    if _parts(kernel):
        return min(log10_length_scale(part) or 0.0 for part in _parts(kernel))
    if isinstance(kernel, ExpPower | Matern):
        return math.log10(kernel.sigma) / getattr(kernel, "gamma", 1.0)
    return None


def greatest_length(kernel: Kernel) -> float:
    """Return how long a row may be, for the sake of float64's range and of the reference's time."""
    if isinstance(kernel, NTK | NNGP):
        activations = kernel._activations
        if all(isinstance(activation, PiecewiseLinear) for activation in activations):
            return math.inf
        if all(isinstance(activation, PiecewiseLinear | Closed) for activation in activations):
            return math.sqrt(_LARGEST_CLOSED_VARIANCE / kernel.input_var)
        return math.sqrt(_LARGEST_OTHER_VARIANCE / kernel.input_var)
    if _parts(kernel) or isinstance(kernel, Polynomial):
        return min([_LONGEST_IN_A_PRODUCT, *map(greatest_length, _parts(kernel))])
    return math.inf


def _power_of_ten(exponent: float, decades: int) -> float:
    """Return 10^exponent, with the exponent held to ±`decades`."""
    return math.pow(10, min(max(exponent, -decades), decades))


def _greatest_scale(kernel: Kernel, rows: Floats) -> float:
    return float(greatest_length(kernel) / np.linalg.norm(rows, axis=1).max())


def _on_the_sphere(rows: Floats) -> Floats:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


# The draws.


def for_gram(draws: Random, kernel: Kernel) -> Any:
    """Draw rows that are equal, nearly equal, nearly opposite, parallel, unrelated and zero.

    Some sets have many zeros in them, some lie far from the origin, and some are float32.
    """
    dim = int(draws.log_uniform(1, 100))
    x, y, z = np.array([[draws.gauss() for _ in range(dim)] for _ in range(3)])
    if draws.happens(0.3):
        x[1::2] = 0
        y[1::3] = 0
    nudge = draws.log_uniform(1e-15, 1)
    any_scale = draws.log_uniform(10.0**-_GRAM_DECADES, 10.0**_GRAM_DECADES)
    scale = draws.weighted((2, 1), (1, any_scale))
    rows = np.array([x, x, x + nudge * y, -3 * x + nudge * z, 0.7 * x, y, 0 * x])
    if is_for_spheres_only(kernel) or draws.randrange(5) == 0:
        rows = _on_the_sphere(rows[:-1])  # all but the zero
    if not is_for_spheres_only(kernel):
        if kernel.stationary:  # the shift changes no entry, but it cancels in each distance
            rows += draws.weighted((1, 0), (1, draws.log_uniform(1, 1e8))) * z
        rows *= min(_suited_scale(kernel, scale), _greatest_scale(kernel, rows))
    suits_float32 = 10.0**-_FLOAT32_DECADES < abs(rows).max() < 10.0**_FLOAT32_DECADES
    if suits_float32 and draws.happens(0.2):
        return rows.astype(np.float32)
    return rows


def _suited_scale(kernel: Kernel, drawn_scale: float) -> float:
    """Return the drawn scale, unless the entries would then be all 0 or 1, or leave float64."""
    log10_scale = log10_length_scale(kernel)
    if log10_scale is not None:
        return _power_of_ten(log10_scale, _GRAM_DECADES)
    if kernel.trace(log=True) > SAFE_LOG_TRACE:
        return min(drawn_scale, 1)
    return drawn_scale


def for_fit(draws: Random, kernel: Kernel, training_count: int, new_count: int) -> Floats:
    """Draw training rows and then new ones.

    Among the training rows some are far longer or shorter, equal, proportional, opposite or zero.
    """
    count = training_count + new_count
    dim = draws.randrange(1, 5)
    # So few bits that the multiples below are exact, as the reference would see their rounding.
    rows = np.array([[draws.randrange(-999, 1000) / 512 for _ in range(dim)] for _ in range(count)])
    if is_for_spheres_only(kernel):
        return _on_the_sphere(np.column_stack([rows, np.ones(count)]))
    for _ in range(draws.randrange(4)):
        changed, copied = draws.sample(range(training_count), 2)
        factor = 2.0 ** draws.randrange(-30, 31)
        if draws.happens(0.4):
            rows[changed, draws.randrange(dim)] *= factor
        else:
            rows[changed] = rows[copied] * draws.choice([1, -1, 3, factor, 0])
    scale = _power_of_ten(log10_length_scale(kernel) or 0.0, _FIT_DECADES)
    scale = min(scale, _greatest_scale(kernel, rows))
    return np.asarray(rows * 2.0 ** math.floor(math.log2(scale)))  # a power of 2 rounds nothing
