"""A network of rectifiers on power series, which gives its local expansions and its head alike.

This is the recursion of `layered` in *deficits*: each kernel's value at u = 1, less its series. So
no digits are lost when biases or depth bring a correlation near 1. With the deficits D of Σ and M
of N, and those of the activation's means, V and S, a layer is

    M ← w·V + (r + w·E[φ′²])·M + w·S·(N(1) − M)        D ← r·D + w·V.

In the standard parameterization, the first term of M has the layer's width in place of w. A frozen
layer lacks that term.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastntk._runtime.progress import track
from fastntk._runtime.types import Big
from fastntk.reference import local
from fastntk.reference.local import ONE, Exact, Extent, Local, Singularities
from fastntk.reference.model import Model
from fastntk.reference.networks.rectifiers import Angle, Rectifier, Start
from fastntk.reference.power_series import Series
from fastntk.reference.settling import context_of_bits, settled


class RectifiedLayer(NamedTuple):
    rectifier: Rectifier
    weight_var: float
    bias_var: float
    residual: bool
    width: int | None = None  # in the standard parameterization
    is_trained: bool = True


class _Kernel(NamedTuple):
    """Σ or N at some layer, which is top − deficit."""

    top: Big
    deficit: Series

    def times(self, factor: Big) -> "_Kernel":
        return _Kernel(self.top * factor, self.deficit * factor)

    def coefficients(self) -> list[Big]:
        return [self.top - self.deficit[0], *(-self.deficit).coefficients()[1:]]


@dataclass(frozen=True)
class RectifiedNetwork:
    """The NTK if `is_tangent`, and else the NNGP."""

    layers: tuple[RectifiedLayer, ...]
    input_var: float
    input_bias_var: float
    beta: float
    is_tangent: bool
    is_standard: bool = False
    norm_eps: float | None = None  # of layer normalisation
    is_input_trained: bool = True

    def _walk(self, gap: Series, start: Start) -> _Kernel:
        """Return the kernel, given 1 − u as a series and where the input's correlation starts."""
        big = gap.big
        beta_squared = big.mpf(self.beta) ** 2
        sigma = _Kernel(big.mpf(self.input_var) + self.input_bias_var, gap * self.input_var)
        ntk = _Kernel(big.one + bool(self.input_bias_var), gap) if self.is_standard else sigma
        ntk = _Kernel(ntk.top + beta_squared, ntk.deficit)
        if not self.is_input_trained:
            ntk = ntk.times(big.zero)

        for rectifier, weight_var, b, r, width, is_trained in track(self.layers, "mpmath"):
            w = big.mpf(weight_var)
            entering = sigma
            w_of_slopes = w  # times the factor that normalisation puts on the earlier N
            if self.norm_eps is not None:
                factor = 1 / (sigma.top + self.norm_eps)
                entering = sigma.times(factor)
                w_of_slopes = w * factor
            means = rectifier.means(Angle(entering.top, entering.deficit, start))
            branch = _Kernel(w * means.square + b, means.deficit * w)

            if self.is_tangent:
                trained = branch
                if width:
                    trained = _Kernel(width * means.square + bool(b), means.deficit * width)
                trained = _Kernel(trained.top + beta_squared, trained.deficit)
                if not is_trained:
                    trained = trained.times(big.zero)
                carried = ntk.times(r + w_of_slopes * means.square_slope)
                bent = means.slope_deficit * (ntk.deficit - ntk.top) * -w_of_slopes
                top = trained.top + carried.top
                ntk = _Kernel(top, trained.deficit + carried.deficit + bent)
            sigma = _Kernel(sigma.top + branch.top, sigma.deficit + branch.deficit) if r else branch

            if start is Start.MINUS_ONE:  # only an even layer makes opposite inputs equal
                start = Start.PLUS_ONE if rectifier.is_even and not r else Start.BETWEEN
        return ntk if self.is_tangent else sigma

    def singularities(self) -> Singularities:
        if not self.layers:
            return Singularities()
        # E[φ′φ′] is one power rougher than E[φφ], and counts only where it has an N to multiply.
        has_tangent = self.is_tangent and self.is_input_trained
        exponents = []
        for layer in self.layers:
            exponents.append(layer.rectifier.smoothness + (not has_tangent))
            has_tangent |= self.is_tangent and layer.is_trained
        first_exponent = min(exponents)
        # At u = −R the input layer's correlation is −1.
        radius = 1 + 2 * local.exact(self.input_bias_var) / local.exact(self.input_var)
        return Singularities(frozenset([first_exponent]), radius)

    def local(self, big: Any, point: Exact, extent: Extent) -> Local:
        """Return the expansion at a point from −R to 1. At those two it is a series in √x."""
        generators, radius = self.singularities()
        first_gap = local.real(big, 1 - point)
        slope = local.real(big, point)
        if not self.layers or point not in (1, -radius):
            gap = Series.of(big, [first_gap, slope], extent.length + 1)
            return local.regular(self._walk(gap, Start.BETWEEN).coefficients()[: extent.length])

        count = int(2 * extent.highest) + 1
        gap = Series.of(big, [first_gap, 0, slope], count + 3)  # a layer's angle costs terms
        kernel = self._walk(gap, Start.PLUS_ONE if point == 1 else Start.MINUS_ONE)
        terms = {k * ONE / 2: value for k, value in enumerate(kernel.coefficients()[:count])}
        (first_exponent,) = generators
        return {
            alpha: value
            for alpha, value in terms.items()
            if alpha.denominator == 1 or alpha >= first_exponent
        }

    def coefficients(self, orders: list[int], bits: int) -> list[Big]:
        """Return a_n at ascending orders, none of which is zero, from the series in u."""
        if not orders:
            return []
        length = max(orders[-1] + 1, 2)

        def compute(big: Any) -> list[Big]:
            table = self._walk(Series.of(big, [1, -1], length), Start.BETWEEN).coefficients()
            return [table[n] for n in orders]

        # The coefficients fall like a power of n, and each layer adds its roundings.
        fall = 1 + float(min(self.singularities().generators, default=0))
        lost = 8 + fall * math.log2(length) + 3 * math.log2(1 + len(self.layers))
        return settled(compute, bits, math.ceil(lost))


class NetworkModel(Model):
    """The model of a network, which has an asymptotic series if all its layers are rectifiers."""

    @abstractmethod
    def rectified(self) -> RectifiedNetwork:
        """Return the same network on power series, or raise `NoSeries`."""

    def singularities(self) -> Singularities:
        return self.rectified().singularities()

    def local(self, big: Any, point: Exact, extent: Extent) -> Local:
        return self.rectified().local(big, point, extent)

    def head(self, order: int, bits: int) -> list[Big]:
        orders = [n for n in range(order + 1) if not self.lacks(n)]
        by_order = dict(zip(orders, self.rectified().coefficients(orders, bits), strict=True))
        zero = context_of_bits(bits).zero
        return [by_order.get(n, zero) for n in range(order + 1)]

    def head_cost(self, bits: int) -> float:
        return max(sum(layer.rectifier.cost for layer in self.rectified().layers), 1)
