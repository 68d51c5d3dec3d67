"""Any network, layer by layer, and its coefficients as contour integrals."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastntk._runtime.cached import cached
from fastntk._runtime.types import Big
from fastntk.reference import contours
from fastntk.reference.model import Model
from fastntk.reference.networks.activation import Activation
from fastntk.reference.networks.smooth import BySeries, Closed
from fastntk.reference.tools import context

_ROOM = 12  # other branch points may lie off the axis, not far from −R
_LAST_ON_CIRCLE, _AFFORDABLE = 10**4, 500


class Layer(NamedTuple):
    activation: Activation
    weight_var: float
    bias_var: float
    residual: bool
    width: int | None  # in the standard parameterization


@dataclass(frozen=True)
class Network(Model):
    layers: tuple[Layer, ...]
    input_var: float
    input_bias_var: float
    beta: float
    tangent: bool
    standard: bool
    norm_eps: float | None  # of layer normalisation

    def _all(self, kind: type) -> bool:
        return all(isinstance(layer.activation, kind) for layer in self.layers)

    @cached
    def _by_series(self) -> bool:
        return any(isinstance(layer.activation, BySeries) for layer in self.layers)

    @cached
    def _has_kinks(self) -> bool:
        return any(layer.activation.kinks for layer in self.layers)

    @cached
    def _goes_past_one(self) -> bool:
        return all(layer.activation.goes_past_one for layer in self.layers)

    @functools.lru_cache(maxsize=64)  # noqa: B019
    def _variances(self, big: Any, square: Big) -> list[Big]:
        variances = [self.input_var * square + self.input_bias_var]
        for activation, w, b, residual, _ in self.layers[:-1]:
            q = variances[-1] * self._scale(variances[-1])
            variances.append(residual * q + (w * activation.mean_square(big, q) + b))
        return variances

    def _scale(self, q: Big) -> Big:
        """Return what layer normalisation multiplies a variance by."""
        if self.norm_eps is None:
            return 1
        return 1 / (q + self.norm_eps) if q + self.norm_eps else 0

    @cached
    def _extra_digits(self) -> float:
        """A layer may magnify errors, by a chaotic correlation, an unstable or a large variance.

        Biases bring the correlation near 1, where an inverse cosine loses half of those digits.
        """
        growth = sum(math.log10(1 + layer.weight_var + layer.residual) for layer in self.layers)
        extra = min(growth, 100 + len(self.layers)) + 10 * (not self._by_series)
        if self._has_kinks:
            big, biases = context(10), [self.input_bias_var, *(x.bias_var for x in self.layers)]
            for q, b in zip(self._variances(big, big.one), biases, strict=False):
                extra -= math.log10(max(1 - b / q, 1e-24)) / 2 if b > q / 2 else 0
        return extra

    def _recursion(self, big: Any, product: Big, xx: Big, yy: Big, checking: bool = False) -> Any:
        """Return K(x, y); if `checking`, None where a real argument is past a singularity."""
        fine, b = context(big.dps + self._extra_digits), self.input_bias_var
        is_diagonal, product = product == xx == yy, fine.convert(product)
        sigma, bias = self.input_var * product + b, fine.mpf(self.beta) ** 2
        n = (product + bool(b) if self.standard else sigma) + bias
        down, across = (self._variances(fine, fine.convert(x)) for x in (xx, yy))
        for (activation, w, b, residual, width), p, q in zip(
            self.layers, down, across, strict=True
        ):
            if self.norm_eps is not None:
                scale = fine.sqrt(self._scale(p) * self._scale(q))
                sigma, n, p, q = sigma * scale, n * scale, p * self._scale(p), q * self._scale(q)
            if checking and isinstance(activation, Closed) and sigma >= p + activation.square_width:
                return None
            # On the diagonal a rounding would be an angle.
            value, slope = activation.moments(fine, p, q, p if is_diagonal else sigma)
            trained = width * value + bool(b) if width else w * value + b
            n = trained + (residual + w * slope) * n + bias
            sigma = residual * sigma + (w * value + b)
        return big.convert(n if self.tangent else sigma)

    def value(self, big: Any, gap: Big) -> Big:
        return self._recursion(big, 1 - gap, 1, 1)

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        coarse = context(big.dps / 2) if self._by_series else big  # as it takes no arccos
        return self._recursion(coarse, big.fdot(x, y), big.fdot(x, x), big.fdot(y, y))

    def vanishes(self, n: int) -> bool:
        first, degrees = self.layers[0], [layer.activation.degrees for layer in self.layers]
        if n > math.prod(max(*pair, 1) for pair in degrees):
            return True
        if self.input_bias_var:
            return False
        if len(self.layers) == 1:
            orders = range(n, n + 1 + bool(self.beta))
            own = (first.bias_var or self.beta) if n == 0 else n == 1 and first.residual
            return not own and all(j > degrees[0][j % 2] for j in orders)
        if self.beta:
            return False
        if n % 2:
            return degrees[0][1] < 0 and not first.residual
        biased = self.layers[: -1 if n else None]  # the last bias adds only a constant
        return all(even < 0 for even, _ in degrees) and not any(x.bias_var for x in biased)

    @functools.lru_cache(maxsize=64)  # noqa: B019
    def _radius(self) -> Big:
        """Return a lower bound on the radius of convergence, within 1e-20 for a closed form."""
        big, low, high = context(30), 0.0, 70.0
        for _ in range(75 * self._all(Closed)):
            middle = (big.mpf(low) + high) / 2
            inside = self._recursion(big, big.exp(middle), 1, 1, checking=True) is not None
            low, high = (middle, high) if inside else (low, middle)
        return big.exp(low)

    def radius(self) -> Big | None:
        return self._radius() if self._all(Closed) else None

    def _function(self, radius: Big) -> contours.Function:
        def value(big: Any, z: Big) -> Big:
            rough = z == 1 and self._by_series  # only its size is wanted there
            return big.convert(
                self._recursion(context(10) if rough else big, big.convert(radius) * z, 1, 1)
            )

        def smallness(n: int) -> float:
            is_power = self._all(Closed) or self._has_kinks
            return 6 + (
                (2 + self._has_kinks) * math.log10(n + 1) if is_power else 1.5 * math.sqrt(n)
            )

        def left(big: Any) -> Big:
            return 1 + 2 * big.mpf(self.input_bias_var) / self.input_var

        may_rise = any(layer.activation.has_far_features for layer in self.layers)
        return contours.Function(value, self.vanishes, left, smallness, may_rise)

    def taylor(self, order: int, digits: int) -> list[Big]:
        big, radius = context(digits + 20), self._radius()
        radius *= 1 - 1 / (8 * order + 64) if self._all(Closed) else 1
        table = contours.taylor(self._function(radius), order, digits)
        return [big.convert(x) / big.convert(radius) ** n for n, x in enumerate(table)]

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        big, radius = context(digits + 40), self._radius()
        if self._goes_past_one:
            return contours.coefficients(self._function(radius), orders, digits, _ROOM)
        if far := self._all(Closed) and contours.on_rays(self._function(radius), orders, digits):
            return [
                big.convert(x) / big.convert(radius) ** n for n, x in zip(orders, far, strict=True)
            ]
        if max(orders) > _LAST_ON_CIRCLE:
            raise ValueError("n must be at most 10,000 for the reference of this activation")
        table = self.taylor(max(orders), digits)
        return [table[n] for n in orders]

    def affordable(self) -> float:
        return math.inf if self._goes_past_one or self._all(Closed) else _AFFORDABLE
