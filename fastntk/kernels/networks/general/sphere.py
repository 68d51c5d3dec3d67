"""A network on the unit sphere: each layer's dual activation, and its values at u = 0 and 1."""

import math
from typing import Any

from fastntk._arguments import limits
from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.progress import track
from fastntk._runtime.types import Big
from fastntk.kernels.networks.general.dual import Dual, dual_of
from fastntk.kernels.networks.network import Layer, Network, advance
from fastntk.kernels.networks.smooth.base_point import BasePoint

_LEAST_GAP = 1e-140  # Σ(1) − Σ(0), whose square must be a float
_FAINTEST = 1e-280  # Gaussian mean
_FIRST_TERMS = 4


def _check_variance(variance: float, layer: int) -> None:
    least = limits.GENERAL_VARIANCE_MIN
    if not least <= variance <= limits.SMOOTH_VARIANCE:
        way = "larger" if variance < least else "smaller"
        limit = f"above {least:.0e}" if variance < least else f"below {limits.SMOOTH_VARIANCE:.0e}"
        raise ValueError(
            f"the variance must stay {limit} for this activation, but reaches {variance:.3g} in "
            f"layer {layer}; use a {way} weight_var, bias_var or input_var, or fewer layers"
        )


class Sphere:
    def __init__(self, network: Network) -> None:
        self.network, big = network, multiprecision.precise()
        self.layers: list[tuple[Layer, Dual]] = []
        q = big.mpf(network.input_var) + network.input_bias_var
        for k, layer in enumerate(track(network.layers, "variances")):
            _check_variance(float(q), k)
            activation: Any = layer.activation
            self.layers.append((layer, dual := dual_of(activation, q)))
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
        covariance, tangent = self.network.input_bias_var, self.network.first_tangent(0.0)
        gap, of_beta, found = self.network.input_var, self.network.input.beta_gain, []
        for k, (layer, dual) in enumerate(self.layers):
            if not gap > _LEAST_GAP:
                raise ValueError(
                    f"depth must be at most {k} for this network's coefficients, as later layers "
                    f"tell no two inputs apart by more than {_LEAST_GAP:.0e}"
                )
            cosine, relative = covariance / (covariance + gap), gap / (covariance + gap)
            terms = dual.about(cosine, relative, _FIRST_TERMS)
            moments = float(terms[0].value()), float((terms[1] / Scaled.of(gap)).value())
            if terms.mantissa[1] and moments[1] < _FAINTEST:
                raise ValueError(
                    f"the variance {dual.variance:.3g} in layer {k} leaves the first coefficients "
                    "outside float64's range; use a weight_var and an input_var nearer to 1"
                )
            factor = layer.weight_var * moments[1]
            point = BasePoint(
                dual.variance, covariance, Scaled.of(gap), tangent, of_beta, 0, factor
            )
            found.append((point, terms))
            covariance, tangent = advance(layer, moments, covariance, tangent)
            of_beta = advance(layer, moments, 0.0, of_beta, source=1.0, signal=0.0)[1]
            gap = layer.skip * gap + layer.weight_var * dual.fall(cosine, relative)
        last = BasePoint(math.nan, covariance, Scaled.of(gap), tangent, of_beta, 0, math.nan)
        return [*found, (last, terms)]
