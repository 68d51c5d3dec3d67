"""The smooth layer on pairs of rows, for real and complex vectors alike.

A mixture's moments cost hundreds of closed forms. Where the variances are moderate, the Hermite
series

    E[φ′φ′] = Σ_j g_j(p) g_j(q) c^j        E[φφ] = E φ(f)·E φ(g) + Σ·Σ_j g_j(p) g_j(q) c^j/(j + 1)

is far quicker. Its coefficients need only an absolute accuracy here, which the real line gives.

Each layer rounds the correlation, and later ones may magnify that. `Errors` follows it through.
"""

from typing import Any, NamedTuple

from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import choose, fma, like, load, sqrt, store
from fastntk._runtime.types import Integers
from fastntk.gram.tile import LANES
from fastntk.kernels.networks.activations.mixture import Mixture, curvature, moments
from fastntk.kernels.networks.layers import network
from fastntk.kernels.networks.layers.network import NOT_ZERO

# The fields of a layer's row, which are real or complex. Row 0 is the input layer. N is carried in
# a unit that is `damping` times less than the last, and `signal` and `source` are 1 and β² in it.
# `noise` is an imaginary part for the variance, which shows how later layers magnify its errors.
FIELDS = (*network.Input._fields, "damping", "signal", "source", "rounding", "noise")

_advance = inline(network.advance)


@inline
def step(layer: Any, found: Any, covariance: Any, tangent: Any) -> Any:
    return _advance(layer, found, covariance, tangent * layer.damping, layer.source, layer.signal)


class Errors(NamedTuple):
    covariance: Any
    tangent: Any


@inline
def magnitude(x: Any) -> Any:
    return choose(x, x, 0.0 - x)


@inline
def magnified(layer: Any, slope: Any, bend: Any, tangent: Any, errors: Errors) -> Errors:
    """Take errors through a layer, given E[φ′φ′], its derivative, and N before the layer."""
    factor = layer.weight_var * magnitude(slope)
    of_slope = layer.weight_var * bend * errors.covariance * magnitude(tangent)
    inherited = ((layer.skip + factor) * errors.tangent + of_slope) * layer.damping
    own = factor * errors.covariance * (layer.signal * layer.gain)
    return Errors((layer.skip + factor) * errors.covariance, inherited + own)


@jit
def orbits(mix: Mixture, layers: Any, given: bool, variances: Any, tops: Any) -> None:
    """From the variances' first row, write the others unless they are `given`.

    `tops` has N₀(x, x) in its first row. It gets N(x, x), and rows of the `Errors` that `walk`
    would make beside the diagonal.
    """
    width = tops.shape[1]
    for j in range(0, width, LANES):
        q = load(variances, j, LANES)
        tangent, zero = load(tops, j, LANES), like(q, 0.0)
        errors = Errors(zero, zero)
        for k in range(1, len(variances)):
            found = moments(mix, q, q, q, zero)
            bend, _ = curvature(mix, q, q, zero, found[1])
            errors = magnified(layers[k], found[1], bend, tangent, errors)
            q, tangent = step(layers[k], found, q, tangent)
            errors = Errors(errors.covariance + layers[k].rounding * q, errors.tangent)
            if given:
                q = load(variances, k * width + j, LANES)
            else:
                q = q * (1.0 + layers[k].noise)
                store(variances, k * width + j, q)
        store(tops, j, tangent)
        store(tops, width + j, errors.covariance)
        store(tops, 2 * width + j, errors.tangent)


@inline
def start(first: Any, x: Any, y: Any, gap: Any) -> tuple[Any, Any, Any]:
    """Return Σ₀, its determinant and N₀, for rows of these lengths."""
    obtuse, size = 0.0 - gap, first.weight_var * x * y
    cosine, versine = choose(obtuse, -1.0, 1.0) - gap, choose(obtuse, 2.0 + gap, gap)
    square_sine = versine * choose(obtuse, obtuse, 2.0 - gap)
    distance = first.weight_var * (x - y) * (x - y) + 2.0 * size * versine
    covariance, tangent = step(first, (x * y * cosine, 0.0), 0.0, 0.0)
    return covariance, size * size * square_sine + first.bias_var * distance, tangent


@inline
def by_series(
    linear: float, tables: Any, i: int, j: int, span: tuple[int, int], covariance: Any, cosine: Any
) -> tuple[Any, Any]:
    """The span's first entry of the tables holds the means, and the others the g_j not 0."""
    (x, y), (first, stop) = tables, span
    square, width = cosine * cosine, y.shape[1]
    slope = integral = like(cosine, 0.0)
    for row in range(stop - 1, first, -1):
        term = x[i, row] * load(y, row * width + j, LANES)
        slope = fma(slope, square, term)
        integral = fma(integral, square, term * (1 / (2 * (row - first) - (not linear))))
    if linear:  # then the rest of φ′ is odd
        slope, integral = fma(slope, cosine, linear**2), fma(integral, cosine, linear**2)
    return x[i, first] * load(y, first * width + j, LANES) + covariance * integral, slope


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
    for j in range(0, width, LANES):
        for i in range(height):
            gap, other = load(gaps, i * width + j, LANES), load(y, j, LANES)
            covariance, determinant, total = start(layers[0], x[i], other, gap)
            for k in range(len(starts) - 1):
                p, q = down[i, k], load(across, k * width + j, LANES)
                if k:
                    determinant = p * q - covariance * covariance
                if starts[k] < starts[k + 1]:
                    cosine = covariance / (sqrt(p) * sqrt(q) + NOT_ZERO)
                    span = starts[k], starts[k + 1]
                    found = by_series(linear, tables, i, j, span, covariance, cosine)
                else:
                    found = moments(mix, p, q, covariance, determinant)
                covariance, total = step(layers[k + 1], found, covariance, total)
            store(gaps, i * width + j, total if tangent else covariance)
