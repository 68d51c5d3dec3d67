"""The smooth layer on pairs of rows, for networks that would magnify a correlation's rounding.

That harms only nearly parallel or opposite rows, whose determinant pq − Σ² is small. Here each
layer gives the next determinant with no cancellation, in one of two ways.

From the distance d = E(f ∓ g)², which a Hermite series or a mixture of steps gives as a sum of
small terms, the determinant is (2(p + q)·d − d² − (p − q)²)/4.

Ramps and gates at a large variance are nearly ReLU, so Σ′ = αΣ + ξ with a small ξ, and likewise the
variances. The determinant is then α²·det + α(p·ξ_q + q·ξ_p − 2Σξ) + ξ_p·ξ_q − ξ².
"""

from typing import Any

import numpy as np

from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import choose, fma, lane_sum, like, load, sqrt, store
from fastntk._runtime.types import Floats, Integers
from fastntk.gram.tile import LANES
from fastntk.kernels.networks.activations import mixture
from fastntk.kernels.networks.activations.mixture import Mixture
from fastntk.kernels.networks.layers.network import NOT_ZERO
from fastntk.kernels.networks.pairs.smooth import pairs
from fastntk.kernels.networks.pairs.smooth.pairs import Errors, magnitude

_NEAR = 0.25  # the largest determinant, over pq, that needs care
_LINEAR = 1e-50  # layers magnify nothing at a smaller variance, whose powers would underflow
_LOST = 1e-6  # of a correlation; past this its error no longer grows as `Errors` has it


@jit
def excesses(mix: Mixture, variances: Floats) -> Floats:
    """Return the table of a layer of ramps or gates, which is E[φ²] less ReLU's."""
    out = np.empty((1, len(variances)))
    for j in range(0, len(variances), LANES):
        q = load(variances, j, LANES)
        store(out, j, mixture.excesses(mix, q, q, q, like(q, 0.0))[0])
    return out


@inline
def _series_distance(
    linear: float, tables: Any, i: int, j: int, span: Any, roots: Any, cosine: Any, square_sine: Any
) -> Any:
    """Return Σ_j (h_j(p) − h_j(q))² + 2·h_j(p) h_j(q)·(1 − c^j) for c ≥ 0, but for the line."""
    (x, y), (first, stop), (root_p, root_q) = tables, span, roots
    width, square = y.shape[1], cosine * cosine
    mismatch = total = quotient = like(cosine, 0.0)  # Σ terms·(1 − c^2k) is quotient·(1 − c²)
    for row in range(stop - 1, first, -1):
        own, other = root_p * x[i, row], root_q * load(y, row * width + j, LANES)
        inverse = 1 / (2 * (row - first) - (not linear))
        mismatch = fma((own - other) * inverse, own - other, mismatch)
        quotient = fma(quotient, square, total)
        total = fma(own * inverse, other, total)
    means = x[i, first] - load(y, first * width + j, LANES)
    fall = total + square * quotient if linear else total / (1.0 + cosine) + cosine * quotient
    return means * means + mismatch + 2.0 * square_sine * fall


@inline
def _by_excess(layer: Any, linear: float, before: Any, excesses: Any) -> Any:
    """Return the next determinant, given p, q, Σ and this one, and the first three's excesses."""
    (p, q, covariance, determinant), w, b = before, layer.weight_var, layer.bias_var
    of_p, of_q, own = w * excesses[0] + b, w * excesses[1] + b, w * excesses[2] + b
    alpha = layer.skip + 2 * w * linear**2
    mixed = p * of_q + q * of_p - 2.0 * covariance * own
    return alpha * (alpha * determinant + mixed) + (of_p * of_q - own * own)


@jit
def walk(
    mix: Mixture,
    linear: float,
    layers: Any,
    lengths: tuple[Floats, Floats],
    variances: tuple[Floats, Floats],
    tables: tuple[Floats, Floats],
    starts: Integers,
    tangent: bool,
    gaps: Floats,
) -> Floats:
    """Do what `pairs.walk` does, and return estimates of the entries' errors."""
    (height, width), (down, across), doubts = gaps.shape, variances, np.empty(gaps.shape)
    for j in range(0, width, LANES):
        for i in range(height):
            gap, other = load(gaps, i * width + j, LANES), load(lengths[1], j, LANES)
            covariance, determinant, total = pairs.start(layers[0], lengths[0][i], other, gap)
            zero = like(gap, 0.0)
            errors, lost = Errors(zero, zero), zero
            for k in range(len(starts) - 1):
                layer, span = layers[k + 1], (starts[k], starts[k + 1])
                p, q = down[i, k], load(across, k * width + j, LANES)
                next_p, next_q = down[i, k + 1], load(across, (k + 1) * width + j, LANES)
                roots, next_size = (sqrt(p), sqrt(q)), sqrt(next_p) * sqrt(next_q) + NOT_ZERO
                size, overlap = roots[0] * roots[1] + NOT_ZERO, magnitude(covariance)
                is_near = choose(size - _LINEAR, _NEAR * p * q - determinant, 0.0)
                is_near = choose(covariance, is_near, 0.0) if linear else is_near
                by_series, exact = span[1] - span[0] > 1, zero
                if by_series:
                    found = pairs.by_series(
                        linear, tables, i, j, span, covariance, covariance / size
                    )
                elif linear:
                    excess, slope = mixture.excesses(mix, p, q, overlap, determinant)
                    product = excess + linear**2 * (overlap + covariance)
                    found = product, choose(covariance, 2 * linear**2 + slope, 0.0 - slope)
                    three = (
                        tables[0][i, span[0]],
                        load(tables[1], span[0] * width + j, LANES),
                        excess,
                    )
                    exact = _by_excess(layer, linear, (p, q, covariance, determinant), three)
                else:
                    found = mixture.moments(mix, p, q, covariance, determinant)
                bend, root = mixture.curvature(mix, p, q, determinant, found[1])
                share = root / size  # of a rounding, that `exact` has
                if (by_series or not linear) and lane_sum(choose(is_near, 1.0, 0.0)):
                    distance = ((p - q) * (p - q) + 4.0 * determinant) / (
                        p + q + 2.0 * overlap + NOT_ZERO
                    )
                    if by_series:
                        own = _series_distance(
                            linear,
                            tables,
                            i,
                            j,
                            span,
                            roots,
                            overlap / size,
                            determinant / (size * size),
                        )
                    else:
                        own = mixture.distance(mix, p, q, overlap, determinant)
                    constants = 4 * (layer.bias_var + layer.weight_var * mix.constant**2)
                    distance = (
                        (layer.skip + layer.weight_var * linear**2) * distance
                        + layer.weight_var * own
                        + choose(covariance, 0.0, constants)
                    )
                    apart = magnitude(next_p - next_q)
                    exact = (distance * (2.0 * (next_p + next_q) - distance) - apart * apart) * 0.25
                    share = (distance + 4.0 * apart) / next_size + layer.rounding
                errors = pairs.magnified(layer, found[1], bend, total, errors)
                covariance, total = pairs.step(layer, found, covariance, total)
                whole = next_p * next_q
                is_near = choose(is_near, choose(1.0 - share, _NEAR * whole - exact, 0.0), 0.0)
                determinant = choose(is_near, exact, whole - covariance * covariance)
                overlap = choose(is_near, sqrt(whole - determinant), magnitude(covariance))
                covariance = choose(covariance, overlap, 0.0 - overlap)
                rounding = layer.rounding * next_size * choose(is_near, share, 1.0)
                errors = Errors(errors.covariance + rounding, errors.tangent)
                lost = choose(errors.covariance - _LOST * next_size, np.inf, lost)
            store(gaps, i * width + j, total if tangent else covariance)
            store(doubts, i * width + j, lost + (errors.tangent if tangent else errors.covariance))
    return doubts
