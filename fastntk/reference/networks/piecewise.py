"""Networks of equal layers of ReLU, leaky ReLU or abs, from the arc-cosine kernels.

For ReLU and a correlation c = cos θ, Cho and Saul (2009) have

    κ₀ = 2·E[φ′(f) φ′(g)] = 1 − θ/π        κ₁ = 2·E[φ(f) φ(g)]/√(pq) = c·κ₀ + sin θ/π,

where p and q are the variances of f and g. A slope s left of 0 makes φ = s·x + (1 − s)·ReLU.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastntk._runtime.types import Big
from fastntk.reference import contours, local
from fastntk.reference.networks import leap
from fastntk.reference.networks.bivariate import clipped
from fastntk.reference.networks.deficits import NetworkModel, RectifiedLayer, RectifiedNetwork
from fastntk.reference.networks.rectifiers import Ramp
from fastntk.reference.tools import context, digits_of

_LEAP_DEPTH = 500  # from here on, a circle that leaps over the layers is the quicker head


class _ArcCosines(NamedTuple):
    angle: Big
    kappa0: Big
    kappa1: Big


def _arc_cosines(big: Any, c: Big) -> _ArcCosines:
    """Return θ, κ₀ and κ₁ at c = cos θ, which may be complex."""
    c = clipped(big, c)
    sine = big.sqrt((1 - c) * (1 + c))
    angle = -1j * big.ln(c + 1j * sine) if big.im(c) else big.acos(c)
    kappa0 = 1 - angle / big.pi
    return _ArcCosines(angle, kappa0, c * kappa0 + sine / big.pi)


@dataclass(frozen=True)
class PiecewiseNetwork(NetworkModel):
    """The NTK if `is_tangent`, and else the NNGP, for φ(x) = max(x, 0) + slope·min(x, 0)."""

    depth: int
    beta: float
    is_tangent: bool
    slope: float = 0.0
    weight_var: float = 2.0
    bias_var: float = 0.0
    input_var: float = 1.0
    residual: bool = False

    _orders_per_node = 12  # parabolas keep close, as branch points may lie off the axis near −R

    def _recursion(self, big: Any, xy: Big, xx: Big, yy: Big) -> Big:
        """Return K(x, y) from x·y, x·x and y·y. With r = 1 for a skip connection, a layer is

        branch = w·E[φφ] + b       N ← branch + (r + w·E[φ′φ′])·N + β²       Σ ← r·Σ + branch.
        """
        w = big.mpf(self.weight_var)
        s = big.mpf(self.slope)
        b = self.bias_var
        r = int(self.residual)
        beta_squared = big.mpf(self.beta) ** 2
        linear = w * s  # w·E[φ′φ′] = linear + kink·κ₀
        kink = w * (1 - s) ** 2 / 2
        growth = w * (1 + s * s) / 2 + r  # of a variance

        sigma = self.input_var * xy + b
        p = self.input_var * xx + b
        q = self.input_var * yy + b
        ntk = sigma + beta_squared
        for _ in range(self.depth):
            root_pq = p if xx == yy else big.sqrt(p * q)
            _, kappa0, kappa1 = _arc_cosines(big, sigma / root_pq if root_pq else big.mpf(0))
            branch = linear * sigma + kink * root_pq * kappa1 + b
            ntk = branch + (r + linear + kink * kappa0) * ntk + beta_squared
            sigma = r * sigma + branch
            p = growth * p + b
            q = growth * q + b
        return ntk if self.is_tangent else sigma

    def _flatness(self) -> float:
        """Return the digits by which the biases bring the last layer's correlation nearer to 1."""
        if not self.bias_var:
            return 0.0
        growth = self.weight_var * (1 + self.slope**2) / 2 + self.residual
        shrinking = -math.log10(min(growth, 1))  # of the input's share, in each layer
        biases = math.log10(self.bias_var / self.input_var * (self.depth + 1))
        return max(biases + self.depth * shrinking, 0.0)

    def _on_sphere(self, big: Any, u: Big) -> Big:
        """Return K(u)."""
        # An inverse cosine near 1 loses half of the digits by which it is near.
        fine = context(big.dps + self._flatness() / 2)
        return big.convert(self._recursion(fine, fine.convert(u), fine.mpf(1), fine.mpf(1)))

    def value(self, big: Any, gap: Big) -> Big:
        return self._on_sphere(big, 1 - gap)

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        return self._recursion(big, big.fdot(x, y), big.fdot(x, x), big.fdot(y, y))

    def vanishes(self, n: int) -> bool:
        has_bias = bool(self.beta or self.bias_var)
        if self.depth == 0:
            return n > 1 or (n == 0 and not has_bias)
        if has_bias or n % 2 == 0:
            return False
        is_even = self.slope == -1 and not self.residual
        is_line_plus_even = self.depth == 1
        return is_even or (is_line_plus_even and n > 1)

    def radius(self) -> Big:
        return 1 if self.depth else math.inf

    def _guess_loss(self, n: int) -> float:
        """Guess the digits by which n·a_n is below K(1). Depth flattens an NNGP far more."""
        if self.is_tangent:
            by_depth = 0.5 * math.log10(self.depth + 1)
            by_biases = self._flatness() / 2
        else:
            by_depth = 3 * math.log10(self.depth + 1)
            by_biases = self._flatness()
        return 3 + 1.5 * math.log10(n + 1) + by_depth + by_biases

    def _left_radius(self, big: Any) -> Big:
        """Return R, where u = −R makes the input layer's correlation −1."""
        return 1 + 2 * big.mpf(self.bias_var) / self.input_var

    def _function(self) -> contours.Function:
        return contours.Function(
            self._on_sphere, self.vanishes, self._guess_loss, self._left_radius
        )

    def taylor(self, order: int, digits: int) -> list[Big]:
        return contours.on_circle(self._function(), order, digits)

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        return contours.on_parabolas(self._function(), orders, digits, self._orders_per_node)

    def rectified(self) -> RectifiedNetwork:
        ramp = Ramp(local.exact(self.slope))
        layers = (RectifiedLayer(ramp, self.weight_var, self.bias_var, self.residual),) * self.depth
        return RectifiedNetwork(layers, self.input_var, self.bias_var, self.beta, self.is_tangent)


def _kappa0_coefficient(big: Any, n: int) -> Big:
    """Return [uⁿ] of κ₀ = 1/2 + arcsin(u)/π."""
    if n == 0:
        return big.mpf(1) / 2
    if n < 0 or n % 2 == 0:
        return big.mpf(0)
    return abs(big.binomial(-0.5, n // 2)) / (n * big.pi)


def _kappa1_coefficient(big: Any, n: int) -> Big:
    """Return [uⁿ] of κ₁ = u·κ₀ + √(1 − u²)/π."""
    of_root = 0 if n % 2 else (-1) ** (n // 2) * big.binomial(0.5, n // 2)
    return _kappa0_coefficient(big, n - 1) + of_root / big.pi


@dataclass(frozen=True)
class PlainRelu(PiecewiseNetwork):
    """The network of Chen and Xu (2021), which has short cuts for one layer and for very many.

    All its other parameters have their defaults, so the variances stay as they are, and a layer is

        N ← ‖x‖‖y‖·κ₁(c) + κ₀(c)·N + β²        c ← κ₁(c).
    """

    _orders_per_node = 3  # its branch points are ±1 alone

    def _recursion(self, big: Any, xy: Big, xx: Big, yy: Big) -> Big:
        beta_squared = big.mpf(self.beta) ** 2
        norms = big.sqrt(xx * yy)
        if not norms:  # κ₀ is 1/2 in each layer
            return beta_squared * (2 - big.ldexp(1, -self.depth))
        cost_of_leap = 100 + big.dps**2 // 100  # in layers
        c = xy / norms
        ntk = xy + beta_squared
        for layers_left in range(self.depth, 0, -1):
            angle, kappa0, kappa1 = _arc_cosines(big, c)
            if layers_left > cost_of_leap and abs(angle) < leap.reach(big):
                c, ntk = leap.leap(big, angle, ntk / norms, beta_squared / norms, layers_left)
                ntk *= norms
                break
            ntk = norms * kappa1 + ntk * kappa0 + beta_squared
            c = kappa1
        return ntk if self.is_tangent else norms * c

    def _shallow_coefficient(self, big: Any, n: int) -> Big:
        """Return a_n at depth 0, where N = u + β², or at 1, where N = κ₁ + (u + β²)κ₀ + β²."""
        beta_squared = big.mpf(self.beta) ** 2
        if self.depth == 0:
            return {0: beta_squared, 1: big.mpf(1)}.get(n, big.mpf(0))
        if not self.is_tangent:
            return _kappa1_coefficient(big, n)
        without_beta = _kappa1_coefficient(big, n) + _kappa0_coefficient(big, n - 1)
        of_one = 1 if n == 0 else 0
        return without_beta + beta_squared * (_kappa0_coefficient(big, n) + of_one)

    def taylor(self, order: int, digits: int) -> list[Big]:
        if self.depth < 2:
            return self.coefficients(list(range(order + 1)), digits)
        return super().taylor(order, digits)

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        if self.depth < 2:
            return [self._shallow_coefficient(context(digits + 50), n) for n in orders]
        return super().coefficients(orders, digits)

    def head(self, order: int, bits: int) -> list[Big]:
        if self.depth >= _LEAP_DEPTH:
            return self.taylor(order, digits_of(bits))
        return super().head(order, bits)

    def earliest_seam(self) -> int:
        """Return an order below the seam at any digits. Term j is about j!·(depth²/44n)^j."""
        return 1 + self.depth**2 // 8
