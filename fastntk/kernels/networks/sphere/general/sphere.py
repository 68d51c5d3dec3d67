"""A network of any activations on the sphere: each layer's dual, and its values at u = 0 and 1.

All inputs share one variance in each layer, which fixes that layer's dual activation. The variances
are carried in mpmath, as layers may magnify their errors. At u = 0 the first two terms of a dual's
series are the layer's moments, and the deficit Σ(1) − Σ(0) is carried by itself, since deep layers
crowd the correlation against 1. See "Any activation" in docs/methods.md.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.progress import track
from fastntk._runtime.types import Big
from fastntk.kernels.networks.activations.general import Sine
from fastntk.kernels.networks.layers.network import Layer, Network, advance
from fastntk.kernels.networks.sphere.base_point import BasePoint, State
from fastntk.kernels.networks.sphere.general.digits import NO_FLOOR, Floor
from fastntk.kernels.networks.sphere.general.dual import Dual
from fastntk.kernels.networks.sphere.general.sine import SineDual

_LEAST_DEFICIT = 1e-140  # as its square must be a float
_FAINTEST = 1e-280  # the least Gaussian mean that is trusted to floats
_FIRST_TERMS = 4  # of a dual's series, from which the head learns how many digits it needs
_MOST_ZEROS = 16  # h_j in a row that may be 0 by design, as in a Hermite polynomial


class Origin(NamedTuple):
    """Σ_k and N_k at u = 0."""

    point: BasePoint
    first_terms: Scaled  # of the next layer's dual about there; none after the last layer


def _check_variance(variance: float, layer: int) -> None:
    if limits.GENERAL_VARIANCE_MIN <= variance <= limits.SMOOTH_VARIANCE:
        return
    if variance < limits.GENERAL_VARIANCE_MIN:
        limit = f"above {limits.GENERAL_VARIANCE_MIN:.0e}"
        remedy = "larger"
    else:
        limit = f"below {limits.SMOOTH_VARIANCE:.0e}"
        remedy = "smaller"
    raise ValueError(
        f"the variance must stay {limit} for this activation, but reaches {variance:.3g} in "
        f"layer {layer}; use a {remedy} weight_var, bias_var or input_var, fewer layers, or "
        "layer_norm=True"
    )


def _dual(activation: Any, variance: Big, layer: int) -> Dual:
    """Return an activation's dual, or refuse a variance at which it cannot be computed."""
    _check_variance(float(variance), layer)
    dual_class = SineDual if isinstance(activation, Sine) else Dual
    dual = dual_class(activation, variance)
    if not dual.mean_square > _FAINTEST:
        raise ValueError(
            f"the activation is as good as 0 at the variance {float(variance):.3g} of layer "
            f"{layer}; use a larger weight_var, bias_var or input_var"
        )
    return dual


def _base_point(variance: float, state: State, deficit: float) -> BasePoint:
    """Return a state in floats, with no factor yet.

    A covariance that only a far kink or a far bump gives gets a unit of its own.
    """
    big = multiprecision.precise()
    exponent = int(big.mag(state.covariance)) if 0 < state.covariance < _FAINTEST else 0
    return BasePoint(
        variance=variance,
        covariance=float(big.ldexp(state.covariance, -exponent)),
        deficit=Scaled.of(deficit),
        tangent=float(big.ldexp(state.tangent, -exponent)),
        of_beta=state.of_beta,
        exponent=exponent,
        factor=math.nan,
    )


def _cosine_and_gap(covariance: float, deficit: float) -> tuple[float, float]:
    variance = covariance + deficit
    return covariance / variance, deficit / variance


def series_at(dual: Dual, origin: BasePoint, count: int, floor: Floor = NO_FLOOR) -> Scaled:
    """Return `count` terms d_m of a dual about the correlation c at u = 0."""
    if not origin.exponent:
        cosine, gap = _cosine_and_gap(origin.covariance, float(origin.deficit.value()))
        return dual.about(cosine, gap, count, floor)

    # Here c is too small for a float. So in d_m = Σ_i C(m + i, i)·cⁱ·h²_{m+i}, only the first h
    # that is not 0 can count.
    c = Scaled.of(origin.covariance, origin.exponent) / origin.deficit
    squares = dual.about(0.0, 1.0, count + _MOST_ZEROS, floor)
    terms = squares[:count]
    shares = Scaled.of(np.ones(count))
    for i in range(1, _MOST_ZEROS + 1):
        shares = shares * c * Scaled.of(1 + np.arange(count) / i)
        terms = terms + shares * squares[i : count + i]
    return terms


class Sphere:
    """A network with each layer's dual. Making one refuses variances that are out of range."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.layers: list[tuple[Layer, Dual]] = []
        q = multiprecision.precise().mpf(network.input_var) + network.input_bias_var
        for k, layer in enumerate(track(network.layers, "variances")):
            dual = _dual(layer.activation, q, k)
            self.layers.append((layer, dual))
            q, _ = advance(layer, (dual.mean_square, 0), q, 0)
        self._last_variance = q

    @cached
    def trace(self) -> Big:
        """K(1)."""
        if not self.network.is_ntk:
            return self._last_variance
        big = multiprecision.precise()
        square_beta = big.mpf(self.network.beta) ** 2
        tangent = self.network.input_tangent(big.one, square_beta)
        for layer, dual in self.layers:
            moments = dual.mean_square, dual.slope_square
            _, tangent = advance(layer, moments, 0, tangent, square_beta)
        return tangent

    @cached
    def origins(self) -> list[Origin]:
        """Σ_0 … Σ_depth at u = 0."""
        big = multiprecision.precise()
        state = State.at_input(self.network, big.zero)
        deficit = self.network.input_var
        origins = []
        for k, (layer, dual) in enumerate(self.layers):
            if not deficit > _LEAST_DEFICIT:
                raise ValueError(
                    f"depth must be at most {k} for this network's coefficients, as later layers "
                    f"tell no two inputs apart by more than {_LEAST_DEFICIT:.0e}"
                )
            point = _base_point(dual.variance, state, deficit)
            terms = series_at(dual, point, _FIRST_TERMS)
            product = big.ldexp(float(terms.mantissa[0]), int(terms.exponent[0]))
            slope = float((terms[1] / point.deficit).value())
            if terms.mantissa[1] and slope < _FAINTEST:
                raise ValueError(
                    f"the variance {dual.variance:.3g} in layer {k} leaves the first coefficients "
                    "outside float64's range; use a weight_var and an input_var nearer to 1"
                )
            origins.append(Origin(point._replace(factor=layer.weight_var * slope), terms))

            of_dual = dual.deficit(*_cosine_and_gap(float(state.covariance), deficit))
            deficit = layer.skip * deficit + layer.weight_var * of_dual
            state = state.after(layer, product, slope)
        return [*origins, Origin(_base_point(math.nan, state, deficit), Scaled.of(np.empty(0)))]
