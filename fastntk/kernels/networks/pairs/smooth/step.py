"""One smooth layer on one pair of rows. All here is pure, for real and complex vectors alike.

The rows have the variances p and q, the covariance Σ and the correlation c = Σ/√(pq). The moments
of an activation's mixture have closed forms at any variance, but they cost hundreds of arctangents.
Where the variances are moderate, Mehler's formula (DLMF §18.18) is far quicker:

    E[φ′φ′] = Σ_j g_j(p) g_j(q) c^j        E[φφ] = E φ(f)·E φ(g) + Σ·Σ_j g_j(p) g_j(q) c^j/(j + 1).

The g_j are the Hermite coefficients of φ′. But for g₀, they are all of one parity: j is odd if φ
has a line of slope g₀ = `linear`, and even if it has none.

`series_moments` sums these, and `advance` takes the moments of either way through the layer.

Each layer rounds the covariance, and later layers may magnify that. `Doubts` are first-order
estimates of the errors that result. See "Smooth activations" in docs/methods.md.
"""

from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics.tiny import NOT_ZERO
from fastntk._runtime.jit import inline, unsigned
from fastntk._runtime.simd import choose, fma, like, load, sqrt
from fastntk.gram.tile import LANES
from fastntk.kernels.networks.activations import mixture
from fastntk.kernels.networks.activations.mixture import Mixture
from fastntk.kernels.networks.layers.network import LayerValues, compiled_advance
from fastntk.kernels.networks.pairs.smooth.hermite import MOST_TERMS

_OVER_ORDERS = 1 / np.maximum(np.arange(2 * MOST_TERMS + 1), 1)  # as a division would set the pace


class Pair(NamedTuple):
    """A pair of rows, between two layers."""

    covariance: Any
    determinant: Any  # pq − Σ², which may be known to more digits than that formula gives
    tangent: Any


class Variances(NamedTuple):
    """Those of the two rows, between two layers."""

    p: Any
    q: Any


class Doubts(NamedTuple):
    """Estimates of the rounding errors in Σ and in N."""

    covariance: Any
    tangent: Any


class Terms(NamedTuple):
    """Where to read what has been tabulated of the two rows in one layer.

    In a layer that has a Hermite series, term 0 is E φ, and term n is the nth g_j of the parity.
    """

    of_row: Any  # a flat array
    row_start: int  # of term 0 in it
    of_columns: Any  # [term, lane], for LANES columns
    column_start: int
    length: int  # the number of terms


@inline
def term(terms: Terms, n: int) -> tuple[Any, Any]:
    """Return term n of each of the two rows."""
    of_columns = load(terms.of_columns, (terms.column_start + n) * LANES, LANES)
    return load(terms.of_row, terms.row_start + n, 1), of_columns


@inline
def over_order(linear: float, n: int) -> float:
    """Return 1/(j + 1), for the g_j that is term n."""
    return float(_OVER_ORDERS[unsigned(2 * n if linear else 2 * n - 1)])


@inline
def magnitude(x: Any) -> Any:
    return choose(x, x, 0.0 - x)


@inline
def through_dense(layer: Any, moments: Any, covariance: Any, tangent: Any) -> LayerValues:
    """Return Σ and N after a layer of `plan`, whose unit of N may differ from the one before."""
    return compiled_advance(
        layer, moments, covariance, tangent * layer.damping, layer.source, layer.signal
    )


@inline
def start(first: Any, x: Any, y: Any, signed_gap: Any) -> Pair:
    """Return the pair after the input layer, for rows of the lengths x and y at the angle θ.

    The determinant is (w·x·y·sin θ)² + b·w·((x − y)² + 2·x·y·(1 − cos θ)), so nothing cancels.
    """
    obtuse = 0.0 - signed_gap  # where this is positive, it is 1 + cos θ
    cosine = choose(obtuse, -1.0, 1.0) - signed_gap
    to_one = choose(obtuse, 2.0 + signed_gap, signed_gap)
    to_minus_one = choose(obtuse, obtuse, 2.0 - signed_gap)
    wxy = first.weight_var * x * y
    distance = first.weight_var * (x - y) * (x - y) + 2.0 * wxy * to_one
    determinant = wxy * wxy * (to_one * to_minus_one) + first.bias_var * distance
    covariance, tangent = through_dense(first, (x * y * cosine, 0.0), 0.0, 0.0)
    return Pair(covariance, determinant, tangent)


@inline
def size(variances: Variances) -> Any:
    """Return √(pq), to divide by."""
    return sqrt(variances.p) * sqrt(variances.q) + NOT_ZERO


@inline
def series_moments(linear: float, terms: Terms, before: Variances, pair: Pair) -> tuple[Any, Any]:
    """Return E[φφ] and E[φ′φ′] by the module's two series, with Horner's rule in c²."""
    cosine = pair.covariance / size(before)
    square = cosine * cosine
    slope = like(cosine, 0.0)
    integral = like(cosine, 0.0)  # the series that Σ multiplies
    for n in range(terms.length - 1, 0, -1):
        g_of_p, g_of_q = term(terms, n)
        coefficient = g_of_p * g_of_q
        slope = fma(slope, square, coefficient)
        integral = fma(integral, square, coefficient * over_order(linear, n))
    if linear:
        slope = fma(slope, cosine, linear**2)
        integral = fma(integral, cosine, linear**2)
    mean_of_p, mean_of_q = term(terms, 0)
    return mean_of_p * mean_of_q + pair.covariance * integral, slope


@inline
def advance(layer: Any, moments: Any, after: Variances, pair: Pair) -> Pair:
    """Return the pair after a hidden layer, given its moments and the rows' variances after it."""
    covariance, tangent = through_dense(layer, moments, pair.covariance, pair.tangent)
    return Pair(covariance, after.p * after.q - covariance * covariance, tangent)


@inline
def magnified(layer: Any, slope: Any, curvature: Any, tangent: Any, doubts: Doubts) -> Doubts:
    """Return what a layer makes of earlier errors, given E[φ′φ′], its derivative and N_{k−1}.

    By Price's theorem E[φ′φ′] is the derivative of E[φφ] by Σ. So with d = w·|E[φ′φ′]|,

        δΣ ← (skip + d)·δΣ        δN ← (skip + d)·δN + w·curvature·|N|·δΣ + gain·d·δΣ.
    """
    d = layer.weight_var * magnitude(slope)
    of_slope = layer.weight_var * curvature * doubts.covariance * magnitude(tangent)
    inherited = ((layer.skip + d) * doubts.tangent + of_slope) * layer.damping
    of_product = d * doubts.covariance * (layer.signal * layer.gain)
    return Doubts((layer.skip + d) * doubts.covariance, inherited + of_product)


@inline
def next_variance(mix: Mixture, layer: Any, q: Any) -> Any:
    """Return the variance of one row after a hidden layer, with the layer's noise."""
    zero = like(q, 0.0)
    moments = mixture.moments(mix, q, q, q, zero)
    return through_dense(layer, moments, q, zero).covariance * (1.0 + layer.noise)


@inline
def advance_diagonal(
    mix: Mixture, layer: Any, q: Any, tangent: Any, doubts: Doubts
) -> tuple[Any, Doubts]:
    """Return N(x, x) after a hidden layer, and the doubts of `advance` for a row very near x."""
    zero = like(q, 0.0)
    product, slope = mixture.moments(mix, q, q, q, zero)
    curvature, _ = mixture.curvature(mix, q, q, zero, slope)
    doubts = magnified(layer, slope, curvature, tangent, doubts)
    q, tangent = through_dense(layer, (product, slope), q, tangent)
    return tangent, Doubts(doubts.covariance + layer.rounding * q, doubts.tangent)
