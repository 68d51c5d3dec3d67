"""Bounds on the sums a_n + a_{n+1} + … of a network that has no tail, as logarithms."""

import math

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients, bounds
from fastntk.kernels.networks.general.sphere import Sphere
from fastntk.kernels.networks.network import advance

_TERMS = np.array([2, 8])  # of the jets
_DEPTH = 100  # −log gap, at which they end
_MARGIN = 8.0  # for the share that they miss, and the error of a coarse rule
_SLOWEST = 0.25  # the least power of the gap by which they must fall there
_MOST_SQUARES = 1 << 16
_LOG_RADII = np.geomspace(1e-4, 30, 64)
_HUGE = 1e6  # a logarithm that bounds nothing


class ByJets:
    """The integral m∫S_m d log g up to a gap g holds at least half of every a_n with n·g ≥ m."""

    def __init__(self, source: Coefficients) -> None:
        t = np.exp(-np.arange(_DEPTH + 1.0))
        self._integrals = np.full((len(_TERMS), len(t)), np.inf)
        if (found := source.jets(t, np.full(len(t), _TERMS.max() + 1))) is not None:
            terms = found.right[_TERMS] + found.floor
            if (terms[:, -1] <= terms[:, -2] * math.exp(-_SLOWEST) + found.floor).all():
                terms[:, -1] /= -math.expm1(-_SLOWEST)
                sums = terms[:, ::-1].cumsum(axis=1)[:, ::-1] * np.c_[_TERMS]
                self._integrals = np.log(sums * _MARGIN) + found.unit.log()

    def at(self, n: Floats) -> Floats:
        places = np.log(np.maximum(n, 1) / np.c_[_TERMS]) - 1
        found = np.take_along_axis(self._integrals, places.clip(0, _DEPTH).astype(int), axis=1)
        return np.asarray(np.where(places >= 0, found, np.inf).min(axis=0))


def by_truncation(sphere: Sphere, stop: int, log: float) -> Floats:
    """Return them at `bounds.ladder(stop)` if there is no kink, by cutting each dual off where
    e^−log of it is left, or where a table of that length would.

    The kernel P of the polynomials has rests below P(r)/rⁿ for every r > 1. What the cuts take
    away has positive coefficients too, and goes through the layers by their slopes at u = 1.
    """
    network, big = sphere.network, multiprecision.precise()
    n, beta = bounds.ladder(stop), big.mpf(network.beta) ** 2
    with np.errstate(all="ignore"):
        covariance = np.logaddexp(
            math.log(network.input_var) + _LOG_RADII, np.log(network.input_bias_var)
        )
        tangent = np.log(network.first_tangent(np.exp(_LOG_RADII), float(beta)))
        top, lost, lost_tangent = network.first_tangent(big.one, beta), big.zero, big.zero
        for (layer, dual), (origin, _) in zip(sphere.layers, sphere.origins, strict=False):
            count = min(2 * stop * origin.variance / float(origin.gap.value()), _MOST_SQUARES)
            if (squares := dual.precise_squares(int(count), log)) is None:
                return np.full(len(n), np.inf)
            w, q, j = layer.weight_var, dual.exact_variance, np.arange(float(len(squares.terms)))
            powers = (squares.terms * Scaled.of(w)).log() + np.outer(covariance - math.log(q), j)
            bias, skip = np.log([layer.bias_var, layer.skip])
            product = np.logaddexp.reduce(powers, axis=1)
            constant = np.log(advance(layer, (0, 0), 0, 0, float(beta))[1])
            trained = np.logaddexp(product + math.log(layer.gain), constant)
            factor = np.logaddexp(
                np.logaddexp.reduce(powers + np.log(j), axis=1) - covariance, skip
            )
            tangent = np.logaddexp(trained, factor + tangent).clip(max=_HUGE)
            covariance = np.logaddexp(skip + covariance, np.logaddexp(product, bias))
            covariance[covariance > _HUGE] = np.nan

            squares_by_order = dual.mean_squares.sum(axis=0).tolist()
            slope, bend, order = squares_by_order[1], squares_by_order[2], len(squares_by_order) - 1
            # Σ j·h_j² over the rest, by Hölder's inequality with the last derivative that is known
            moment = (
                2**order * squares_by_order[-1] * q**order + (2 * order) ** order * squares.rest
            )
            rest_of_slope = squares.rest * (moment / squares.rest) ** (big.one / order) / q
            lost_moments = squares.rest + slope * lost, slope
            lost_factor = w * (rest_of_slope + bend * lost)
            unbiased = layer._replace(bias_var=0.0, beta_gain=1.0)
            lost, lost_tangent = advance(
                unbiased, lost_moments, lost, lost_tangent, lost_factor * top
            )
            top = advance(layer, (dual.mean_square, slope), 0, top, beta)[1]
        kept = np.where(
            np.isnan(covariance) | (tangent >= _HUGE),
            np.inf,
            tangent if network.tangent else covariance,
        )
        chernoff = (kept - np.outer(n, _LOG_RADII)).min(axis=1)
        removed = float(big.ln(lost_tangent if network.tangent else lost))
        return np.asarray(np.logaddexp(chernoff, removed))
