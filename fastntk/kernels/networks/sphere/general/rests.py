"""Upper bounds on the remainders a_n + a_{n+1} + … of a network that has no tail, as logarithms.

Each bounds the rests of both parities too. `JetBounds` serves any activation, and follows a power
law to any order. `by_truncation` serves a network without kinks, and is far sharper where its
coefficients fall steeply. See "Past the table" in docs/methods.md.
"""

import math

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big, Floats
from fastntk.coefficients import Coefficients, bounds
from fastntk.kernels.networks.activations.examination.precise import Squares
from fastntk.kernels.networks.layers.network import advance
from fastntk.kernels.networks.sphere.general.dual import Dual
from fastntk.kernels.networks.sphere.general.sphere import Sphere

_TERMS = np.array([2, 8])  # the m; a low one serves from low orders on, and a high one is sharper
_LAST_NODE = 100  # −log t at the last node
_MARGIN = 8.0  # a factor for the half that the integral misses, and for the error of a coarse rule
_SLOWEST = 0.25  # the least power of t by which the jets must fall at the last node
_MOST_SQUARES = 1 << 16  # of one layer's polynomial
_LOG_RADII = np.geomspace(1e-4, 30, 64)  # the values of log r that are tried
_HUGE = 1e6  # a larger logarithm bounds nothing


class JetBounds:
    """Bounds from the jets S_m of a kernel at u = e^−t, which is about 1 − t.

    The share of a_n in S_m integrates over log t to a_n/m, and at least half of that comes from
    t ≤ m/n. So m·∫S_m d log t up to t = m/n holds at least half of every coefficient from order n
    on. The integrals are sums over whole values of log t.

    The source's jets must be right from `first_term` on.
    """

    def __init__(self, source: Coefficients, first_term: float = 0) -> None:
        self._m = np.maximum(_TERMS, first_term).astype(np.int64)
        self._log_integrals = self._integrate(source)

    def _integrate(self, source: Coefficients) -> Floats:
        """Return the bounds for t up to e^0, e^−1, …, in a row for each m, or else inf."""
        t = np.exp(-np.arange(_LAST_NODE + 1.0))
        no_bounds = np.full((len(self._m), len(t)), np.inf)
        jets = source.jets(t, np.full(len(t), self._m.max() + 1))
        if jets is None:
            return no_bounds
        terms = jets.right[self._m] + jets.floor
        if not (terms[:, -1] <= terms[:, -2] * math.exp(-_SLOWEST) + jets.floor).all():
            return no_bounds
        terms[:, -1] /= -math.expm1(-_SLOWEST)  # a geometric series stands for all smaller t
        integrals = terms[:, ::-1].cumsum(axis=1)[:, ::-1] * self._m[:, None]
        return np.asarray(np.log(integrals * _MARGIN) + jets.unit.log())

    def at(self, n: Floats) -> Floats:
        """Return the better bound at each order. Its integral goes on to t = e·m/n at least."""
        minus_log_t = np.log(np.maximum(n, 1) / self._m[:, None]) - 1
        columns = minus_log_t.clip(0, _LAST_NODE).astype(int)
        logs = np.take_along_axis(self._log_integrals, columns, axis=1)
        return np.asarray(np.where(minus_log_t >= 0, logs, np.inf).min(axis=0))


def _log_truncated_kernel(sphere: Sphere, polynomials: list[Squares]) -> Floats:
    """Return log P(r) at each of the radii, or inf where it is too large.

    This is `advance` on logarithms, with E[φφ] = Σ h_j²·(Σ/q)^j and E[φ′φ′] its derivative by Σ.
    """
    network = sphere.network
    source = network.beta**2
    radii = np.exp(_LOG_RADII)
    log_covariance = np.log(network.input_var * radii + network.input_bias_var)
    log_tangent = np.log(network.input_tangent(radii, source))
    for (layer, dual), squares in zip(sphere.layers, polynomials, strict=True):
        _, constant = advance(layer, (0, 0), 0, 0, source)  # τ
        log_bias, log_skip = np.log([layer.bias_var, layer.skip])
        log_gain, log_constant = np.log([layer.gain, constant])

        j = np.arange(float(len(squares.terms)))
        log_cosine = log_covariance - math.log(dual.variance)
        log_terms = squares.terms.log() + math.log(layer.weight_var) + np.outer(log_cosine, j)
        log_product = np.logaddexp.reduce(log_terms, axis=1)  # w·E[φφ]
        log_slope = np.logaddexp.reduce(log_terms + np.log(j), axis=1) - log_covariance  # w·E[φ′φ′]

        log_trained = np.logaddexp(log_product + log_gain, log_constant)
        log_tangent = np.logaddexp(log_trained, np.logaddexp(log_slope, log_skip) + log_tangent)
        log_branch = np.logaddexp(log_product, log_bias)
        log_covariance = np.logaddexp(log_skip + log_covariance, log_branch)
        log_covariance[log_covariance > _HUGE] = np.nan
    return np.nan_to_num(log_tangent if network.is_ntk else log_covariance, nan=np.inf)


def _slope_remainder(dual: Dual, remainder: Big) -> Big:
    """Bound what the h_j² that are cut off give E[φ′²], which is Σ j·h_j²/q over them.

    Hölder's inequality does so from their sum and their r-th moment. The highest derivative that
    is known bounds that moment, as j^r ≤ 2^r·j(j − 1)…(j − r + 1) + (2r)^r.
    """
    q = dual.exact_variance
    mean_squares = dual.mean_squares.sum(axis=0).tolist()
    r = len(mean_squares) - 1
    moment = (2 * q) ** r * mean_squares[r] + (2 * r) ** r * remainder
    return remainder * (moment / remainder) ** (multiprecision.precise().one / r) / q


def _truncation_loss(sphere: Sphere, polynomials: list[Squares]) -> Big:
    """Return a bound on K(1) − P(1).

    Each layer adds what its own polynomial lacks, and hands on the loss of the layers before it.
    The duals are convex, so their slopes at u = 1 bound how much it grows on the way.
    """
    network = sphere.network
    big = multiprecision.precise()
    source = big.mpf(network.beta) ** 2
    tangent = network.input_tangent(big.one, source)  # N(1)
    covariance_loss = big.zero
    tangent_loss = big.zero
    for (layer, dual), squares in zip(sphere.layers, polynomials, strict=True):
        _, slope, bend = dual.mean_squares.sum(axis=0)[:3].tolist()  # E[φ′²] and E[φ″²]
        product_loss = squares.remainder + slope * covariance_loss
        slope_loss = _slope_remainder(dual, squares.remainder) + bend * covariance_loss
        # The losses follow the layer's own recursion, without its biases. The loss in the factor
        # of N takes the place of β².
        covariance_loss, tangent_loss = advance(
            layer._replace(bias_var=0.0, beta_gain=1.0),
            (product_loss, slope),
            covariance_loss,
            tangent_loss,
            layer.weight_var * slope_loss * tangent,
        )
        _, tangent = advance(layer, (dual.mean_square, slope), 0, tangent, source)
    return tangent_loss if network.is_ntk else covariance_loss


def by_truncation(sphere: Sphere, stop: int, nats: float) -> Floats:
    """Return the bounds at `bounds.ladder(stop)` for a network without kinks.

    Each dual is cut off to a polynomial where e^−nats of it is left, or where a table of length
    `stop` would cut it. The kernel P of those polynomials has remainders below P(r)/rⁿ for every
    r > 1. K − P has positive coefficients too, so it adds at most K(1) − P(1).
    """
    n = bounds.ladder(stop)
    polynomials = []
    for (_, dual), (origin, _) in zip(sphere.layers, sphere.origins, strict=False):
        count = min(2 * stop * origin.variance / float(origin.deficit.value()), _MOST_SQUARES)
        squares = dual.precise_squares(int(count), nats)
        if squares is None:
            return np.full(len(n), np.inf)
        polynomials.append(squares)
    with np.errstate(all="ignore"):
        by_radius = _log_truncated_kernel(sphere, polynomials) - np.outer(n, _LOG_RADII)
        log_loss = float(multiprecision.precise().ln(_truncation_loss(sphere, polynomials)))
        return np.asarray(np.logaddexp(by_radius.min(axis=1), log_loss))
