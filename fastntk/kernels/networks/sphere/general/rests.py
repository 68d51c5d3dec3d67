"""Bounds on the sums a_n + a_{n+1} + … of a network that has no tail, as logarithms."""

import math

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big, Floats
from fastntk.coefficients import Coefficients, bounds
from fastntk.kernels.networks.activations.examination.precise import Squares
from fastntk.kernels.networks.layers.network import advance
from fastntk.kernels.networks.sphere.general.sphere import Sphere

_TERMS = np.array([2, 8])  # of the jets
_DEPTH = 100  # −log gap, at which they end
_MARGIN = 8.0  # for the share that they miss, and the error of a coarse rule
_SLOWEST = 0.25  # the least power of the gap by which they must fall there
_MOST_SQUARES = 1 << 16
_LOG_RADII = np.geomspace(1e-4, 30, 64)
_HUGE = 1e6  # a logarithm that bounds nothing


class ByJets:
    """The integral m∫S_m d log g up to a gap g holds at least half of every a_n with n·g ≥ m."""

    def __init__(self, source: Coefficients, least: float = 0) -> None:
        """The source's jets hold from the term `least` on."""
        t = np.exp(-np.arange(_DEPTH + 1.0))
        self._terms = np.maximum(_TERMS, least).astype(np.int64)
        self._integrals = np.full((len(_TERMS), len(t)), np.inf)
        if (found := source.jets(t, np.full(len(t), self._terms.max() + 1))) is not None:
            terms = found.right[self._terms] + found.floor
            if (terms[:, -1] <= terms[:, -2] * math.exp(-_SLOWEST) + found.floor).all():
                terms[:, -1] /= -math.expm1(-_SLOWEST)
                sums = terms[:, ::-1].cumsum(axis=1)[:, ::-1] * np.c_[self._terms]
                self._integrals = np.log(sums * _MARGIN) + found.unit.log()

    def at(self, n: Floats) -> Floats:
        places = np.log(np.maximum(n, 1) / np.c_[self._terms]) - 1
        found = np.take_along_axis(self._integrals, places.clip(0, _DEPTH).astype(int), axis=1)
        return np.asarray(np.where(places >= 0, found, np.inf).min(axis=0))


def _log_values(sphere: Sphere, cut: list[Squares]) -> Floats:
    """Return the logarithm of the kernel of the polynomials at each of the radii, or inf."""
    network, source = sphere.network, sphere.network.beta**2
    covariance = np.log(network.input_var * np.exp(_LOG_RADII) + network.input_bias_var)
    tangent = np.log(network.first_tangent(np.exp(_LOG_RADII), source))
    for (layer, dual), (squares, _) in zip(sphere.layers, cut, strict=True):
        j, cosine = np.arange(float(len(squares))), covariance - math.log(dual.variance)
        terms = squares.log() + math.log(layer.weight_var) + np.outer(cosine, j)
        constant = advance(layer, (0, 0), 0, 0, source)[1]
        bias, skip, constant = np.log([layer.bias_var, layer.skip, constant])
        product = np.logaddexp.reduce(terms, axis=1)
        factor = np.logaddexp(np.logaddexp.reduce(terms + np.log(j), axis=1) - covariance, skip)
        trained = np.logaddexp(product + math.log(layer.gain), constant)
        tangent = np.logaddexp(trained, factor + tangent)
        covariance = np.logaddexp(skip + covariance, np.logaddexp(product, bias))
        covariance[covariance > _HUGE] = np.nan
    return np.nan_to_num(tangent if network.tangent else covariance, nan=np.inf)


def _removed(sphere: Sphere, cut: list[Squares]) -> Big:
    """Return a bound on what the cuts take from K(1), by the layers' slopes there."""
    network, big = sphere.network, multiprecision.precise()
    source = big.mpf(network.beta) ** 2
    top, lost, lost_tangent = network.first_tangent(big.one, source), big.zero, big.zero
    for (layer, dual), (_, rest) in zip(sphere.layers, cut, strict=True):
        means, q = dual.mean_squares.sum(axis=0).tolist(), dual.exact_variance
        slope, bend, order = means[1], means[2], len(means) - 1
        # Σ j·h_j² over the rest, by Hölder's inequality with the last derivative that is known
        moment = (2 * q) ** order * means[-1] + (2 * order) ** order * rest
        of_slope = rest * (moment / rest) ** (big.one / order) / q + bend * lost
        unbiased, moments = (
            layer._replace(bias_var=0.0, beta_gain=1.0),
            (rest + slope * lost, slope),
        )
        of_factor = layer.weight_var * of_slope * top
        lost, lost_tangent = advance(unbiased, moments, lost, lost_tangent, of_factor)
        top = advance(layer, (dual.mean_square, slope), 0, top, source)[1]
    return lost_tangent if network.tangent else lost


def by_truncation(sphere: Sphere, stop: int, log: float) -> Floats:
    """Return the bounds at `bounds.ladder(stop)` for a network without kinks.

    Each dual is cut off where e^−log of it is left, or where a table of that length would cut it.
    The kernel P of those polynomials has rests below P(r)/rⁿ for every r > 1, and what the cuts
    take away has positive coefficients too.
    """
    n, cut = bounds.ladder(stop), []
    for (_, dual), (origin, _) in zip(sphere.layers, sphere.origins, strict=False):
        count = min(2 * stop * origin.variance / float(origin.deficit.value()), _MOST_SQUARES)
        if (squares := dual.precise_squares(int(count), log)) is None:
            return np.full(len(n), np.inf)
        cut.append(squares)
    with np.errstate(all="ignore"):
        kept = (_log_values(sphere, cut) - np.outer(n, _LOG_RADII)).min(axis=1)
        removed = float(multiprecision.precise().ln(_removed(sphere, cut)))
        return np.asarray(np.logaddexp(kept, removed))
