"""The smooth layer on pairs of rows, for real and complex vectors alike.

A mixture's moments cost hundreds of closed forms. Where the variances are moderate, the Hermite
series

    E[φ′φ′] = Σ_j g_j(p) g_j(q) c^j        E[φφ] = E φ(f)·E φ(g) + Σ·Σ_j g_j(p) g_j(q) c^j/(j + 1)

is far quicker. Its coefficients need only an absolute accuracy here, which the real line gives.

`noise` is an imaginary part that each layer adds to the correlation, or to a variance. What comes
out shows how the network magnifies rounding errors.
"""

from typing import Any

from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import choose, fma, like, load, sqrt, store
from fastntk._runtime.types import Integers
from fastntk.gram.tile import LANES
from fastntk.kernels.networks import network
from fastntk.kernels.networks.activations.mixture import Mixture, moments
from fastntk.kernels.networks.network import NOT_ZERO

# The fields of a layer's row, which are real or complex. Row 0 is the input layer. N is carried in
# a unit that is `damping` times less than the last, and `signal` and `source` are 1 and β² in it.
FIELDS = ("weight_var", "bias_var", "skip", "damping", "signal", "source", "noise")

_advance = inline(network.advance)


@inline
def _step(layer: Any, found: Any, covariance: Any, tangent: Any) -> Any:
    return _advance(layer, found, covariance, tangent * layer.damping, layer.source, layer.signal)


@jit
def orbits(mix: Mixture, layers: Any, given: bool, variances: Any, tops: Any) -> None:
    """From the variances' first row, write N(x, x) and, unless they are `given`, the others."""
    width = len(tops)
    for j in range(0, width, LANES):
        q = load(variances, j, LANES)
        tangent = q + layers[0].source
        for k in range(1, len(variances)):
            q, tangent = _step(layers[k], moments(mix, q, q, q, like(q, 0.0)), q, tangent)
            if given:
                q = load(variances, k * width + j, LANES)
            else:
                q = q * (1.0 + layers[k].noise)
                store(variances, k * width + j, q)
        store(tops, j, tangent)


@inline
def _by_series(
    linear: float, tables: Any, i: int, j: int, span: tuple[int, int], covariance: Any, cosine: Any
) -> tuple[Any, Any]:
    """Entry `start` of the tables holds the means, and the later ones the g_j that are not 0."""
    (x, y), (start, stop) = tables, span
    square, width = cosine * cosine, y.shape[1]
    slope = integral = like(cosine, 0.0)
    for row in range(stop - 1, start, -1):
        term = x[i, row] * load(y, row * width + j, LANES)
        slope = fma(slope, square, term)
        integral = fma(integral, square, term * (1 / (2 * (row - start) - (not linear))))
    if linear:  # then the rest of φ′ is odd
        slope, integral = fma(slope, cosine, linear**2), fma(integral, cosine, linear**2)
    return x[i, start] * load(y, start * width + j, LANES) + covariance * integral, slope


@jit
def walk(
    mix: Mixture,
    linear: float,
    layers: Any,
    lengths: tuple[Any, Any],
    variances: tuple[Any, Any],
    tables: tuple[Any, Any],
    starts: Integers,
    tangent: bool,
    gaps: Any,
) -> None:
    """Turn a tile of gaps into entries.

    The variances and tables of the rows have one row for each, and those of the columns one column.
    Layer k has the table's entries from starts[k] on, or none, and then goes by the mixture.
    """
    (height, width), (x, y), (down, across) = gaps.shape, lengths, variances
    input_var, b = layers[0].weight_var, layers[0].bias_var
    for j in range(0, width, LANES):
        for i in range(height):
            gap, other = load(gaps, i * width + j, LANES), load(y, j, LANES)
            obtuse, size = 0.0 - gap, input_var * x[i] * other
            cosine, versine = choose(obtuse, -1.0, 1.0) - gap, choose(obtuse, 2.0 + gap, gap)
            square_sine = versine * choose(obtuse, obtuse, 2.0 - gap)
            distance = input_var * (x[i] - other) * (x[i] - other) + 2.0 * size * versine
            covariance, determinant = size * cosine + b, size * size * square_sine + b * distance
            total = covariance + layers[0].source
            for k in range(len(starts) - 1):
                p, q = down[i, k], load(across, k * width + j, LANES)
                if k:
                    if layers[k].noise != 0:
                        covariance = covariance + layers[k].noise * (sqrt(p) * sqrt(q))
                    determinant = p * q - covariance * covariance
                if starts[k] < starts[k + 1]:
                    cosine = covariance / (sqrt(p) * sqrt(q) + NOT_ZERO)
                    span = starts[k], starts[k + 1]
                    found = _by_series(linear, tables, i, j, span, covariance, cosine)
                else:
                    found = moments(mix, p, q, covariance, determinant)
                covariance, total = _step(layers[k + 1], found, covariance, total)
            store(gaps, i * width + j, total if tangent else covariance)
