"""Any network, layer by layer, and its coefficients as contour integrals.

This is the recursion of Jacot, Gabriel and Hongler (2018). The inputs f and g of a layer's
activation φ, at two rows, are Gaussian with variances p and q and covariance Σ. With the layer's
weight and bias variances w and b, and r = 1 if it has a skip connection,

    N ← w·E[φ(f) φ(g)] + b + (r + w·E[φ′(f) φ′(g)])·N + β²
    Σ ← r·Σ + w·E[φ(f) φ(g)] + b.

The last Σ is the NNGP kernel, and the last N the tangent kernel. In the standard parameterization
the layer's own weights add width·E[φ(f) φ(g)] to N, and its biases add 1. A frozen layer adds
neither its own terms nor β².
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastntk._runtime.cached import cached
from fastntk._runtime.types import Big
from fastntk.reference import contours
from fastntk.reference.local import NoSeries
from fastntk.reference.model import from_table
from fastntk.reference.networks.activation import Activation
from fastntk.reference.networks.deficits import NetworkModel, RectifiedLayer, RectifiedNetwork
from fastntk.reference.networks.hermite import BySeries
from fastntk.reference.networks.smooth import ClosedForm
from fastntk.reference.networks.support import FOLLOWED, Support
from fastntk.reference.tools import context

_ORDERS_PER_NODE = 12  # parabolas keep close, as branch points may lie off the axis near −R
_AFFORDABLE_TABLE = 500  # the last order that a campaign asks for, if only a circle will do
_LARGEST_LOG_RADIUS = 70.0
_BISECTIONS = 75  # which leave the radius right to 1e-20


class Layer(NamedTuple):
    activation: Activation
    weight_var: float
    bias_var: float
    residual: bool
    width: int | None  # in the standard parameterization
    is_trained: bool


class _Kernels(NamedTuple):
    """Σ and N between two rows, at some layer."""

    sigma: Big
    ntk: Big


def _why_no_series(activation: Activation) -> str:
    if not activation.kinks:
        return "the coefficients of a smooth activation fall faster than any power"
    if any(activation.kinks):
        return "a kink away from 0 makes the coefficients swing about their law"
    return "only relu, leaky_relu, abs, elu, selu and relu2 are expanded at their kink"


@dataclass(frozen=True)
class LayeredNetwork(NetworkModel):
    """The NTK if `is_tangent`, and else the NNGP."""

    layers: tuple[Layer, ...]
    input_var: float
    input_bias_var: float
    beta: float
    is_tangent: bool
    is_standard: bool
    norm_eps: float | None  # of layer normalisation, or None if there is none
    is_input_trained: bool

    # The recursion

    def _normalising_factor(self, variance: Big) -> Big:
        """Return what layer normalisation multiplies a variance by."""
        if self.norm_eps is None:
            return 1
        denominator = variance + self.norm_eps
        return 1 / denominator if denominator else 0

    @functools.lru_cache(maxsize=64)  # noqa: B019
    def _variances(self, big: Any, xx: Big) -> list[Big]:
        """Return the variance that enters each layer, at a row whose squared length is xx."""
        variances = [self.input_var * xx + self.input_bias_var]
        for activation, w, b, r, *_ in self.layers[:-1]:
            q = variances[-1] * self._normalising_factor(variances[-1])
            variances.append(r * variances[-1] + (w * activation.mean_square(big, q) + b))
        return variances

    def _input_kernels(self, big: Any, xy: Big) -> _Kernels:
        sigma = self.input_var * xy + self.input_bias_var
        trained = xy + bool(self.input_bias_var) if self.is_standard else sigma
        return _Kernels(sigma, (trained + big.mpf(self.beta) ** 2) * self.is_input_trained)

    def _normalised(self, big: Any, kernels: _Kernels, p: Big, q: Big) -> tuple[_Kernels, Big, Big]:
        """Return the kernels and the two variances after layer normalisation, if there is any."""
        if self.norm_eps is None:
            return kernels, p, q
        for_p = self._normalising_factor(p)
        for_q = self._normalising_factor(q)
        for_both = big.sqrt(for_p * for_q)
        return _Kernels(kernels.sigma * for_both, kernels.ntk * for_both), p * for_p, q * for_q

    def _advance(
        self, big: Any, layer: Layer, kernels: _Kernels, entering: _Kernels, means: tuple[Big, Big]
    ) -> _Kernels:
        """Return the kernels after a layer, given its E[φ(f) φ(g)] and E[φ′(f) φ′(g)].

        The activation gets the `entering` kernels, which may be normalised. The skip does not.
        """
        _, w, b, r, width, is_trained = layer
        of_values, of_slopes = means
        branch = w * of_values + b
        trained = width * of_values + bool(b) if width else branch
        own = (trained + big.mpf(self.beta) ** 2) * is_trained
        ntk = own + r * kernels.ntk + w * of_slopes * entering.ntk
        return _Kernels(r * kernels.sigma + branch, ntk)

    def _recursion(self, big: Any, xy: Big, xx: Big, yy: Big) -> Big:
        """Return K(x, y) from x·y, x·x and y·y."""
        fine = context(big.dps + self._extra_digits)
        is_diagonal = xy == xx == yy
        at_x = self._variances(fine, fine.convert(xx))
        at_y = self._variances(fine, fine.convert(yy))
        kernels = self._input_kernels(fine, fine.convert(xy))
        for layer, p, q in zip(self.layers, at_x, at_y, strict=True):
            entering, p, q = self._normalised(fine, kernels, p, q)
            # On the diagonal, a rounding between Σ and p would act as a far larger angle.
            covariance = p if is_diagonal else entering.sigma
            means = layer.activation.moments(fine, p, q, covariance)
            kernels = self._advance(fine, layer, kernels, entering, means)
        return big.convert(kernels.ntk if self.is_tangent else kernels.sigma)

    def value(self, big: Any, gap: Big) -> Big:
        return self._recursion(big, 1 - gap, 1, 1)

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        # The caller has doubled the digits for an inverse cosine, which a series does not take.
        enough = context(big.dps / 2) if self._has_series else big
        return self._recursion(enough, big.fdot(x, y), big.fdot(x, x), big.fdot(y, y))

    # What the layers are like

    @cached
    def _has_series(self) -> bool:
        return any(isinstance(layer.activation, BySeries) for layer in self.layers)

    @cached
    def _has_kinks(self) -> bool:
        return any(layer.activation.kinks for layer in self.layers)

    @cached
    def _is_closed_form(self) -> bool:
        return all(isinstance(layer.activation, ClosedForm) for layer in self.layers)

    @cached
    def _goes_past_one(self) -> bool:
        return all(layer.activation.goes_past_one for layer in self.layers)

    @cached
    def _extra_digits(self) -> float:
        """The digits that the recursion may lose.

        A layer may magnify errors, by a chaotic correlation, or an unstable or a large variance.
        Biases bring the correlation near 1, where a kink's inverse cosine loses half of the digits
        by which it is near.
        """
        growth = sum(math.log10(1 + layer.weight_var + layer.residual) for layer in self.layers)
        extra = min(growth, 100 + len(self.layers))
        if not self._has_series:  # whose fixed point has spare bits of its own
            extra += 10
        if self._has_kinks:
            rough = context(10)
            biases = [self.input_bias_var, *(layer.bias_var for layer in self.layers[:-1])]
            for q, b in zip(self._variances(rough, rough.one), biases, strict=True):
                if b > q / 2:
                    extra -= math.log10(max(1 - b / q, 1e-24)) / 2
        return extra

    @cached
    def _support(self) -> Support:
        """The first orders whose coefficients are not 0, from the recursion on sets of orders."""
        constant = Support.of(0)
        nothing = Support.of()
        sigma = Support.of(1) + (constant if self.input_bias_var else nothing)
        of_beta = constant if self.beta else nothing
        ntk = sigma + of_beta if self.is_input_trained else nothing
        for layer in self.layers:
            even, odd = layer.activation.degrees
            skip = constant if layer.residual else nothing
            branch = sigma.inside(even, odd) + (constant if layer.bias_var else nothing)
            own = branch + of_beta if layer.is_trained else nothing
            ntk = own + (skip + sigma.inside(odd - 1, even - 1)) * ntk
            sigma = skip * sigma + branch
        return ntk if self.is_tangent else sigma

    def vanishes(self, n: int) -> bool:
        return all(self.lacks(m) for m in range(n, n + FOLLOWED + 1, 2))

    def lacks(self, n: int) -> bool:
        degrees = [layer.activation.degrees for layer in self.layers]
        is_past_polynomial = n > math.prod(max(*pair, 1) for pair in degrees)
        return is_past_polynomial or n not in self._support

    # The coefficients

    def _is_before_singularity(self, big: Any, u: Big) -> bool:
        """Say whether a real u > 1 keeps each layer's closed form short of its branch point."""
        fine = context(big.dps + self._extra_digits)
        kernels = self._input_kernels(fine, fine.convert(u))
        for layer, variance in zip(self.layers, self._variances(fine, fine.one), strict=True):
            assert isinstance(layer.activation, ClosedForm)
            entering, q, _ = self._normalised(fine, kernels, variance, variance)
            if entering.sigma >= q + layer.activation.square_width:
                return False
            means = layer.activation.moments(fine, q, q, entering.sigma)
            kernels = self._advance(fine, layer, kernels, entering, means)
        return True

    @functools.lru_cache(maxsize=64)  # noqa: B019
    def _inner_radius(self) -> Big:
        """Return the radius of convergence from below for closed forms, and else 1."""
        big = context(30)
        if not self._is_closed_form:
            return big.one
        lower = big.zero
        upper = big.mpf(_LARGEST_LOG_RADIUS)
        for _ in range(_BISECTIONS):
            middle = (lower + upper) / 2
            if self._is_before_singularity(big, big.exp(middle)):
                lower = middle
            else:
                upper = middle
        return big.exp(lower)

    def radius(self) -> Big | None:
        return self._inner_radius() if self._is_closed_form else None

    def _guess_loss(self, n: int) -> float:
        """Guess the digits by which n·a_n·radiusⁿ is below K(radius)."""
        if self._has_kinks:
            return 6 + 3 * math.log10(n + 1)
        if self._is_closed_form:
            return contours.loss_of_a_power_law(n)
        return 6 + 1.5 * math.sqrt(n)

    def _left_radius(self, big: Any) -> Big:
        """Return R, where u = −R makes the input layer's correlation −1."""
        return 1 + 2 * big.mpf(self.input_bias_var) / self.input_var

    def _scaled_function(self, radius: Big) -> contours.Function:
        """Return K(radius·z) as a function of z."""

        def value(big: Any, z: Big) -> Big:
            # A series is dear at 1, where a contour wants only the function's size.
            enough = context(10) if z == 1 and self._has_series else big
            return big.convert(self._recursion(enough, big.convert(radius) * z, 1, 1))

        may_rise = any(layer.activation.has_far_features for layer in self.layers)
        return contours.Function(value, self.lacks, self._guess_loss, self._left_radius, may_rise)

    def taylor(self, order: int, digits: int) -> list[Big]:
        radius = self._inner_radius()
        if self._is_closed_form:  # the tangent kernel is infinite at the branch point itself
            radius *= 1 - 1 / (8 * order + 64)
        scaled = contours.on_circle(self._scaled_function(radius), order, digits)
        return contours.unscaled(context(digits + 20), radius, range(order + 1), scaled)

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        radius = self._inner_radius()
        function = self._scaled_function(radius)
        if self._goes_past_one:  # and so the radius is 1
            return contours.on_parabolas(function, orders, digits, _ORDERS_PER_NODE)
        if self._is_closed_form and (scaled := contours.on_rays(function, orders, digits)):
            return contours.unscaled(context(digits + 40), radius, orders, scaled)
        return from_table(self, orders, digits, "activation")

    def affordable(self) -> float:
        return math.inf if self._goes_past_one or self._is_closed_form else _AFFORDABLE_TABLE

    def rectified(self) -> RectifiedNetwork:
        layers = []
        for activation, w, b, r, width, is_trained in self.layers:
            if activation.rectifier is None:
                raise NoSeries(_why_no_series(activation))
            layers.append(RectifiedLayer(activation.rectifier, w, b, r, width, is_trained))
        return RectifiedNetwork(
            tuple(layers),
            self.input_var,
            self.input_bias_var,
            self.beta,
            self.is_tangent,
            self.is_standard,
            self.norm_eps,
            self.is_input_trained,
        )
