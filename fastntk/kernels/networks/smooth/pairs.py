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
from fastntk.kernels.networks.activations.smooth import STEP, Mixture
from fastntk.kernels.networks.network import NOT_ZERO
from fastntk.kernels.networks.smooth.moments import moments
from fastntk.kernels.networks.smooth.network import Weights


@jit
def orbits(
    mix: Mixture, weights: Weights, noise: Any, given: bool, variances: Any, tops: Any
) -> None:
    """From the variances' first row, write N(x, x) and, unless they are `given`, the others."""
    width = len(tops)
    for j in range(0, width, LANES):
        q = load(variances, j, LANES)
        tangent, unit = q + weights.square_beta, 1.0
        for k in range(1, len(variances)):
            square, slope = moments(mix, q, q, q, like(q, 0.0))
            branch = weights.weight_var * square + weights.bias_var
            factor = (weights.skip + weights.weight_var * slope) * weights.damping
            unit *= weights.damping
            tangent = (branch + weights.square_beta) * unit + factor * tangent
            if given:
                q = load(variances, k * width + j, LANES)
            else:
                q = (weights.skip * q + branch) * (1.0 + noise[k])
                store(variances, k * width + j, q)
        store(tops, j, tangent)


@inline
def _by_series(
    is_even: bool,
    x: Any,
    y: Any,
    i: int,
    j: int,
    start: int,
    stop: int,
    covariance: Any,
    cosine: Any,
) -> tuple[Any, Any]:
    """Entry `start` of the tables holds the means, and the later ones the g_j that are not 0."""
    square, width = cosine * cosine, y.shape[1]
    slope = integral = like(cosine, 0.0)
    for row in range(stop - 1, start, -1):
        term = x[i, row] * load(y, row * width + j, LANES)
        slope = fma(slope, square, term)
        integral = fma(integral, square, term * (1 / (2 * (row - start) - is_even)))
    if not is_even:  # then φ′ − 1/2 is odd
        slope, integral = fma(slope, cosine, 0.25), fma(integral, cosine, 0.25)
    return x[i, start] * load(y, start * width + j, LANES) + covariance * integral, slope


@jit
def walk(
    mix: Mixture,
    weights: Weights,
    noise: Any,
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
    (height, width), (w, b, input_var, square_beta, skip, damping) = gaps.shape, weights
    (x, y), (down, across), (x_table, y_table) = lengths, variances, tables
    for j in range(0, width, LANES):
        for i in range(height):
            gap, other = load(gaps, i * width + j, LANES), load(y, j, LANES)
            obtuse, size = 0.0 - gap, input_var * x[i] * other
            cosine, versine = choose(obtuse, -1.0, 1.0) - gap, choose(obtuse, 2.0 + gap, gap)
            square_sine = versine * choose(obtuse, obtuse, 2.0 - gap)
            distance = input_var * (x[i] - other) * (x[i] - other) + 2.0 * size * versine
            covariance, determinant = size * cosine + b, size * size * square_sine + b * distance
            total, unit = covariance + square_beta, 1.0
            for k in range(len(starts) - 1):
                p, q = down[i, k], load(across, k * width + j, LANES)
                if k:
                    if noise[k] != 0:
                        covariance = covariance + noise[k] * (sqrt(p) * sqrt(q))
                    determinant = p * q - covariance * covariance
                if starts[k] < starts[k + 1]:
                    cosine = covariance / (sqrt(p) * sqrt(q) + NOT_ZERO)
                    product, slope = _by_series(
                        mix.shape == STEP,
                        x_table,
                        y_table,
                        i,
                        j,
                        starts[k],
                        starts[k + 1],
                        covariance,
                        cosine,
                    )
                else:
                    product, slope = moments(mix, p, q, covariance, determinant)
                branch, unit = w * product + b, unit * damping
                total = (branch + square_beta) * unit + (skip + w * slope) * damping * total
                covariance = skip * covariance + branch
            store(gaps, i * width + j, total if tangent else covariance)
