"""The smooth activations, each as a row of data.

All are built from three shapes that have closed forms. With Φ the normal distribution function,

    STEP   2Φ(x/s) − 1          RAMP   E relu(x + s·z)          GATE   x·Φ(x/s).

erf and GELU are one of them. The logistic function is E Φ(x/2K), where K has Kolmogorov's
distribution (Stefanski, Statist. Probab. Lett. 11, 1991), so the other four are mixtures over s.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastntk._runtime.types import Big, Floats

STEP, RAMP, GATE = range(3)
_NODES = 18  # of the Gauss rule in log K, for an error near eps at any variance


class Mixture(NamedTuple):
    """E[φ(f) φ(g)] = offset + Σ_ab weights[a]·weights[b]·E[shape_a(f) shape_b(g)]."""

    shape: int
    squares: Floats  # s²
    weights: Floats
    offset: float


class Smooth(NamedTuple):
    shape: int
    width: float  # s, or for a mixture s/K
    height: float = 1.0
    middle: float = 0.0  # φ(x) = middle + height·shape
    value: Callable[[Any, Any], Any] | None = None  # of a mixture: φ, given NumPy or mpmath

    @property
    def is_closed(self) -> bool:
        return self.value is None


def _logistic(lib: Any, x: Any) -> Any:
    return (1 + lib.tanh(x / 2)) / 2


ROWS = {
    "erf": Smooth(STEP, math.sqrt(0.5)),
    "gelu": Smooth(GATE, 1.0),
    "tanh": Smooth(STEP, 1.0, value=lambda lib, x: lib.tanh(x)),
    "sigmoid": Smooth(STEP, 2.0, 0.5, 0.5, _logistic),
    "silu": Smooth(GATE, 2.0, value=lambda lib, x: x * _logistic(lib, x)),
    "softplus": Smooth(RAMP, 2.0, value=lambda lib, x: x / 2 + lib.log(2 * lib.cosh(x / 2))),
}


@functools.cache
def _kolmogorov_rule() -> tuple[Floats, Floats]:
    """Return Gauss's nodes K and weights in log K, by Lanczos's method on a fine trapezoid rule."""
    x, j = np.arange(-2.2, 2.0, 1 / 128), np.arange(1.0, 12)[:, None]
    k, odd = np.exp(x), (math.pi * (j - 0.5)) ** 2
    with np.errstate(under="ignore"):
        large = (8 * k**2 * (-1) ** (j - 1) * j**2 * np.exp(-2 * (j * k) ** 2)).sum(axis=0)
        small = (math.sqrt(2 * math.pi) / k * (odd / k**2 - 1) * np.exp(-odd / (2 * k**2))).sum(
            axis=0
        )
    density = np.where(k < 1, small, large)
    basis = [np.sqrt(density / density.sum())]
    while len(basis) < _NODES:
        vector = x * basis[-1]
        for earlier in basis * 2:
            vector = vector - (vector * earlier).sum() * earlier
        basis.append(vector / math.sqrt((vector * vector).sum()))
    nodes, vectors = np.linalg.eigh(np.einsum("in,n,jn->ij", basis, x, basis))
    return np.exp(nodes), vectors[0] ** 2 / math.fsum(vectors[0] ** 2)


@functools.cache
def mixture(name: str) -> Mixture:
    row = ROWS[name]
    if row.is_closed:
        return Mixture(row.shape, np.array([round(row.width**2, 9)]), np.ones(1), 0.0)
    nodes, weights = _kolmogorov_rule()
    return Mixture(row.shape, (row.width * nodes) ** 2, row.height * weights, row.middle**2)


def shape_moments(
    shape: int, p: Any, q: Any, s: Any, t: Any, covariance: Any, root: Any, angle: Any, right: Any
) -> tuple[Any, Any]:
    """Return 2π·E[φφ] and 2π·E[φ′φ′] for one shape at the squared widths s and t.

    With P = p + s and Q = q + t, `root` is √(PQ − Σ²), `angle` is asin(Σ/√(PQ)), and `right` is
    π/2. This serves for every kind of number, compiled or not.
    """
    if shape == STEP:
        return 4.0 * angle, 4.0 / root
    turned = angle + right
    if shape == RAMP:
        return root + covariance * turned, turned
    inverse, ratio = 1.0 / ((p + s) * (q + t)), covariance / root
    product = covariance * turned + inverse * (root * p * q + s * t * covariance * ratio)
    return product, turned + ratio * (inverse * (s * (q + t) + t * (p + s)) + s * t / (root * root))


def mixed_moments(lib: Any, mix: Mixture, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
    """Return E[φφ] and E[φ′φ′] in an mpmath context."""
    product, slope, right = 2 * lib.pi * mix.offset, 0, lib.pi / 2
    terms = list(zip(mix.squares.tolist(), mix.weights.tolist(), strict=True))
    for a, (s, first) in enumerate(terms):
        # With equal variances the terms pair off.
        others = [terms[a], *((t, 2 * weight) for t, weight in terms[:a])] if p == q else terms
        for t, second in others:
            root = lib.sqrt((p * q - covariance * covariance) + p * t + s * (q + t))
            angle = lib.atan(covariance / root)
            one, other = shape_moments(
                mix.shape, p, q, lib.mpf(s), t, covariance, root, angle, right
            )
            product, slope = product + one * first * second, slope + other * first * second
    return product / (2 * lib.pi), slope / (2 * lib.pi)


def mean_square(big: Any, name: str, q: Big) -> Big:
    """Return E[φ(√q·z)²] to the precision of an mpmath context.

    A mixture's poles lie π/2 or more from the real axis, which sets the trapezoid rule's step.
    """
    value = ROWS[name].value
    if value is None:
        return mixed_moments(big, mixture(name), q, q, q)[0]
    root, log = big.sqrt(q), float(big.ln(2)) * big.prec
    reach = math.sqrt(2 * log)
    step = big.mpf(2 * math.pi / (reach + 2 * log * float(root) / math.pi))
    nodes = [k * step for k in range(-int(reach / step) - 9, int(reach / step) + 10)]
    return step * big.fsum(value(big, root * z) ** 2 * big.npdf(z) for z in nodes)
