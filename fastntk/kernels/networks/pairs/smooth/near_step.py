"""The pure step of a smooth layer, for networks that would magnify a correlation's rounding.

That rounding harms only nearly parallel or opposite rows, whose determinant pq − Σ² is small. Here
each layer gives the next determinant with no cancellation, and takes the covariance from it. There
are two ways to do so.

A Hermite series, or a mixture of steps, gives the distance d = E(f ∓ g)² of the two rows'
pre-activations as a sum of small terms. The determinant is then (2(p + q)·d − d² − (p − q)²)/4.

Ramps and gates at a large variance are nearly ReLU. So the next covariance is α·Σ + ξ with a small
*excess* ξ, and likewise the next variances are α·p + ξ_p and α·q + ξ_q. The next determinant is
then α²·(pq − Σ²) + α·(p·ξ_q + q·ξ_p − 2Σξ) + ξ_p·ξ_q − ξ².

A layer takes two calls. `by_series`, `by_steps` or `by_excess` says what the activation gives, and
`advance` makes the next state from that. The state has `Doubts`, by which the few entries that
still lack digits are found. In a mask, a positive lane means true, as `choose` takes it.
"""

from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics.tiny import NOT_ZERO
from fastntk._runtime.jit import inline
from fastntk._runtime.simd import choose, fma, lane_sum, like, sqrt
from fastntk.kernels.networks.activations import mixture
from fastntk.kernels.networks.activations.mixture import Mixture
from fastntk.kernels.networks.pairs.smooth import step
from fastntk.kernels.networks.pairs.smooth.step import (
    Doubts,
    Pair,
    Terms,
    Variances,
    magnitude,
    term,
)

_NEAR = 0.25  # the largest determinant, over pq, that needs care
_LEAST_SIZE = 1e-50  # of √(pq); layers magnify nothing at a smaller one, whose powers underflow
_LOST = 1e-6  # an error of a correlation, past which first-order `Doubts` no longer hold


class State(NamedTuple):
    pair: Pair
    doubts: Doubts
    lost: Any  # inf once the error has passed _LOST, and 0 until then


class Determinant(NamedTuple):
    """The next determinant, by one of the two ways."""

    value: Any
    relative_rounding: Any  # its error over that of the plain formula; it helps if that is below 1


class Activated(NamedTuple):
    """What an activation gives for a pair."""

    moments: tuple[Any, Any]  # E[φφ] and E[φ′φ′]
    curvature: Any  # about the largest derivative of E[φ′φ′] by Σ
    is_near: Any  # the mask of the pairs that need care
    determinant: Determinant  # of those pairs


@inline
def start(first: Any, x: Any, y: Any, signed_gap: Any) -> State:
    """Return the state after the input layer, as `step.start` does."""
    zero = like(signed_gap, 0.0)
    return State(step.start(first, x, y, signed_gap), Doubts(zero, zero), zero)


@inline
def _is_near(linear: float, before: Variances, pair: Pair) -> Any:
    """Return the mask of pairs that need care. With a line, φ parts opposite rows at once."""
    is_small = _NEAR * before.p * before.q - pair.determinant
    is_near = choose(step.size(before) - _LEAST_SIZE, is_small, 0.0)
    return choose(pair.covariance, is_near, 0.0) if linear else is_near


@inline
def _any(mask: Any) -> bool:
    return bool(lane_sum(choose(mask, 1.0, 0.0)))


@inline
def _series_distance(linear: float, terms: Terms, before: Variances, pair: Pair) -> Any:
    """Return E(φ(f) − φ(g))² at the correlation c = |Σ|/√(pq), without the part of φ's line.

    With φ's Hermite coefficients h_{j+1}(p) = g_j(p)·√(p/(j + 1)), that is

        (E φ(f) − E φ(g))² + Σ_m (h_m(p) − h_m(q))² + 2·Σ_m h_m(p) h_m(q)·(1 − c^m).

    The last sum is divided by 1 − c² term by term, and then multiplied by the exact 1 − c².
    """
    size = step.size(before)
    cosine = magnitude(pair.covariance) / size
    square_cosine = cosine * cosine
    square_sine = pair.determinant / (size * size)
    root_p = sqrt(before.p)
    root_q = sqrt(before.q)

    mismatch = like(cosine, 0.0)  # the first sum
    total = like(cosine, 0.0)  # of the products a_n = h_m(p) h_m(q)
    quotient = like(cosine, 0.0)  # Σ_n a_n·(1 − c^(2n − 2))/(1 − c²)
    for n in range(terms.length - 1, 0, -1):
        g_of_p, g_of_q = term(terms, n)
        of_p = root_p * g_of_p
        of_q = root_q * g_of_q
        weight = step.over_order(linear, n)
        mismatch = fma((of_p - of_q) * weight, of_p - of_q, mismatch)
        quotient = fma(quotient, square_cosine, total)
        total = fma(of_p * weight, of_q, total)

    if linear:  # then m = 2n
        over_square_sine = total + square_cosine * quotient
    else:  # and here m = 2n − 1
        over_square_sine = total / (1.0 + cosine) + cosine * quotient
    mean_of_p, mean_of_q = term(terms, 0)
    of_means = mean_of_p - mean_of_q
    return of_means * of_means + mismatch + 2.0 * square_sine * over_square_sine


@inline
def _by_distance(
    constant: float,
    linear: float,
    layer: Any,
    before: Variances,
    after: Variances,
    pair: Pair,
    activated: Any,
) -> Determinant:
    """Return the next determinant by the first way, given the distance after φ less its line.

    The distance d is E(f − g)² if Σ > 0, and else E(f + g)². Then

        d = ((p − q)² + 4(pq − Σ²))/(p + q + 2|Σ|)
        d ← (skip + w·linear²)·d + w·activated + 4·(b + w·constant²),

    where the last term, of the bias and of φ's constant, is there for E(f + g)² only.
    """
    p, q = before
    w = layer.weight_var
    overlap = magnitude(pair.covariance)
    distance = ((p - q) * (p - q) + 4.0 * pair.determinant) / (p + q + 2.0 * overlap + NOT_ZERO)
    constants = choose(pair.covariance, 0.0, 4 * (layer.bias_var + w * constant**2))
    distance = (layer.skip + w * linear**2) * distance + w * activated + constants

    difference = magnitude(after.p - after.q)
    value = (distance * (2.0 * (after.p + after.q) - distance) - difference * difference) * 0.25
    return Determinant(value, (distance + 4.0 * difference) / step.size(after) + layer.rounding)


@inline
def by_series(
    mix: Mixture,
    linear: float,
    layer: Any,
    terms: Terms,
    before: Variances,
    after: Variances,
    pair: Pair,
) -> Activated:
    """Return what a layer with a Hermite series gives."""
    product, slope = step.series_moments(linear, terms, before, pair)
    curvature, _ = mixture.curvature(mix, before.p, before.q, pair.determinant, slope)
    is_near = _is_near(linear, before, pair)
    determinant = Determinant(like(product, 0.0), like(product, 0.0))
    if _any(is_near):
        distance = _series_distance(linear, terms, before, pair)
        determinant = _by_distance(mix.constant, linear, layer, before, after, pair, distance)
    return Activated((product, slope), curvature, is_near, determinant)


@inline
def by_steps(
    mix: Mixture, layer: Any, before: Variances, after: Variances, pair: Pair
) -> Activated:
    """Return what a mixture of steps gives, which has no line."""
    p, q = before
    product, slope = mixture.moments(mix, p, q, pair.covariance, pair.determinant)
    curvature, _ = mixture.curvature(mix, p, q, pair.determinant, slope)
    is_near = _is_near(0.0, before, pair)
    determinant = Determinant(like(product, 0.0), like(product, 0.0))
    if _any(is_near):
        distance = mixture.distance(mix, p, q, magnitude(pair.covariance), pair.determinant)
        determinant = _by_distance(mix.constant, 0.0, layer, before, after, pair, distance)
    return Activated((product, slope), curvature, is_near, determinant)


@inline
def by_excess(
    mix: Mixture, linear: float, layer: Any, excesses: Any, before: Variances, pair: Pair
) -> Activated:
    """Return what ramps or gates give, by the second way. `excesses` are the two rows' of E[φ²].

    Each ξ is w times the excess of a moment over ReLU's, plus b. The pair's excesses are taken at
    |Σ|, and reflected for a negative Σ.
    """
    p, q = before
    overlap = magnitude(pair.covariance)
    excess, slope_excess = mixture.excesses(mix, p, q, overlap, pair.determinant)
    product = excess + linear**2 * (overlap + pair.covariance)
    slope = choose(pair.covariance, 2 * linear**2 + slope_excess, 0.0 - slope_excess)

    w = layer.weight_var
    b = layer.bias_var
    excess_of_p, excess_of_q = excesses
    xi_p = w * excess_of_p + b
    xi_q = w * excess_of_q + b
    xi = w * excess + b
    alpha = layer.skip + 2 * w * linear**2
    mixed = p * xi_q + q * xi_p - 2.0 * pair.covariance * xi
    value = alpha * (alpha * pair.determinant + mixed) + (xi_p * xi_q - xi * xi)

    # An excess, and so its rounding, is about as large as the root in the mixture's closed forms.
    curvature, root = mixture.curvature(mix, p, q, pair.determinant, slope)
    determinant = Determinant(value, root / step.size(before))
    return Activated((product, slope), curvature, _is_near(linear, before, pair), determinant)


@inline
def advance(layer: Any, activated: Activated, after: Variances, state: State) -> State:
    """Return the state after a hidden layer, with the careful determinant wherever that helps."""
    plain = step.advance(layer, activated.moments, after, state.pair)
    careful = activated.determinant
    pq = after.p * after.q
    is_still_near = choose(1.0 - careful.relative_rounding, _NEAR * pq - careful.value, 0.0)
    helps = choose(activated.is_near, is_still_near, 0.0)
    determinant = choose(helps, careful.value, plain.determinant)
    overlap = choose(helps, sqrt(pq - determinant), magnitude(plain.covariance))
    covariance = choose(plain.covariance, overlap, 0.0 - overlap)

    _, slope = activated.moments
    earlier = step.magnified(layer, slope, activated.curvature, state.pair.tangent, state.doubts)
    size = step.size(after)
    rounding = layer.rounding * size * choose(helps, careful.relative_rounding, 1.0)
    doubts = Doubts(earlier.covariance + rounding, earlier.tangent)
    lost = choose(doubts.covariance - _LOST * size, np.inf, state.lost)
    return State(Pair(covariance, determinant, plain.tangent), doubts, lost)
