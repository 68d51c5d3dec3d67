"""A network on the unit sphere: each layer's dual activation, and its values at u = 0 and 1."""

import math
from typing import Any

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.progress import track
from fastntk._runtime.types import Big
from fastntk.kernels.networks.activations.general import Sine
from fastntk.kernels.networks.layers.network import Layer, Network, advance
from fastntk.kernels.networks.sphere.base_point import BasePoint
from fastntk.kernels.networks.sphere.general.digits import NO_FLOOR, Floor
from fastntk.kernels.networks.sphere.general.dual import Dual
from fastntk.kernels.networks.sphere.general.sine import SineDual

_LEAST_GAP = 1e-140  # Σ(1) − Σ(0), whose square must be a float
_FAINTEST = 1e-280  # Gaussian mean
_FIRST_TERMS = 4
_LINKS = 16  # h_j in a row that may be 0 by design, as in a Hermite polynomial


def _check_variance(variance: float, layer: int) -> None:
    least = limits.GENERAL_VARIANCE_MIN
    if not least <= variance <= limits.SMOOTH_VARIANCE:
        way = "larger" if variance < least else "smaller"
        limit = f"above {least:.0e}" if variance < least else f"below {limits.SMOOTH_VARIANCE:.0e}"
        raise ValueError(
            f"the variance must stay {limit} for this activation, but reaches {variance:.3g} in "
            f"layer {layer}; use a {way} weight_var, bias_var or input_var, or fewer layers"
        )


def _base_point(
    variance: float, covariance: Big, gap: float, tangent: Big, of_beta: float
) -> BasePoint:
    """A covariance that only a far kink or a far bump gives gets a unit of its own."""
    big = multiprecision.precise()
    exponent = int(big.mag(covariance)) if 0 < covariance < _FAINTEST else 0
    covariance, tangent = (float(big.ldexp(x, -exponent)) for x in (covariance, tangent))
    return BasePoint(variance, covariance, Scaled.of(gap), tangent, of_beta, exponent, math.nan)


def series_at(dual: Dual, origin: BasePoint, count: int, floor: Floor = NO_FLOOR) -> Scaled:
    """Return terms of a dual about the correlation at u = 0."""
    gap = float(origin.deficit.value())
    if not origin.exponent:
        whole = origin.covariance + gap
        return dual.about(origin.covariance / whole, gap / whole, count, floor)
    # d_m = Σ_i C(m + i, i)·cⁱ·h²_{m+i}, in which only the first h that is not 0 can count.
    squares = dual.about(0.0, 1.0, count + _LINKS, floor)
    cosine = Scaled.of(origin.covariance, origin.exponent) / origin.deficit
    terms, shares = squares[:count], Scaled.of(np.ones(count))
    for i in range(1, _LINKS + 1):
        shares = shares * cosine * Scaled.of(1 + np.arange(count) / i)
        terms = terms + shares * squares[i : count + i]
    return terms


class Sphere:
    def __init__(self, network: Network) -> None:
        self.network, big = network, multiprecision.precise()
        self.layers: list[tuple[Layer, Dual]] = []
        q = big.mpf(network.input_var) + network.input_bias_var
        for k, layer in enumerate(track(network.layers, "variances")):
            _check_variance(float(q), k)
            activation: Any = layer.activation
            dual = (SineDual if isinstance(activation, Sine) else Dual)(activation, q)
            self.layers.append((layer, dual))
            if not dual.mean_square > _FAINTEST:
                raise ValueError(
                    f"the activation is as good as 0 at the variance {float(q):.3g} of layer {k}; "
                    "use a larger weight_var, bias_var or input_var"
                )
            q = advance(layer, (dual.mean_square, 0), q, 0)[0]
        self._last_variance = q

    @cached
    def trace(self) -> Big:
        if not self.network.tangent:
            return self._last_variance
        source = multiprecision.precise().mpf(self.network.beta) ** 2
        tangent = self.network.first_tangent(multiprecision.precise().one, source)
        for layer, dual in self.layers:
            tangent = advance(layer, (dual.mean_square, dual.slope_square), 0, tangent, source)[1]
        return tangent

    @cached
    def origins(self) -> list[tuple[BasePoint, Scaled]]:
        """Σ_0 … Σ_depth at u = 0, each with the first terms of the next dual's series there."""
        big = multiprecision.precise()
        covariance = big.mpf(self.network.input_bias_var)
        tangent = self.network.first_tangent(big.zero)
        gap = self.network.input_var
        of_beta = self.network.input.beta_gain
        origins = []
        for k, (layer, dual) in enumerate(self.layers):
            if not gap > _LEAST_GAP:
                raise ValueError(
                    f"depth must be at most {k} for this network's coefficients, as later layers "
                    f"tell no two inputs apart by more than {_LEAST_GAP:.0e}"
                )
            point = _base_point(dual.variance, covariance, gap, tangent, of_beta)
            terms = series_at(dual, point, _FIRST_TERMS)
            slope = float((terms[1] / Scaled.of(gap)).value())
            if terms.mantissa[1] and slope < _FAINTEST:
                raise ValueError(
                    f"the variance {dual.variance:.3g} in layer {k} leaves the first coefficients "
                    "outside float64's range; use a weight_var and an input_var nearer to 1"
                )
            origins.append((point._replace(factor=layer.weight_var * slope), terms))
            whole = float(covariance) + gap
            fall = dual.fall(float(covariance) / whole, gap / whole)
            product = big.ldexp(float(terms.mantissa[0]), int(terms.exponent[0]))
            covariance, tangent = advance(layer, (product, slope), covariance, tangent)
            of_beta = advance(layer, (0.0, slope), 0.0, of_beta, source=1.0, signal=0.0)[1]
            gap = layer.skip * gap + layer.weight_var * fall
        return [*origins, (_base_point(math.nan, covariance, gap, tangent, of_beta), terms)]
