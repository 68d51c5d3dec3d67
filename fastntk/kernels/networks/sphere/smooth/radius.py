"""Where the series of an erf or GELU network stops converging, and its singularity there.

With P = q + s², a layer is a function of ρ = Σ/P that is singular at ρ = 1. So the radius R is the
least u at which some layer has ρ = 1. It is found backward: the most that Σ_k may be is P_k, or
else what makes Σ_{k+1} its own most. That direction is stable, however closely the layers' radii
crowd.
"""

import functools
import math
from typing import Any, NamedTuple

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big
from fastntk.coefficients.laws import Geometric
from fastntk.kernels.networks.activations.closed import FLOATS
from fastntk.kernels.networks.layers.network import Network, advance
from fastntk.kernels.networks.layers.variances import exact_variances

_BITS = 600  # 1 − ρ may be 1e-60, and an unstable variance may cost 40 digits more
_NEAREST = 1e-75  # R − 1; a smaller one changes no coefficient on offer
_MODERATE = 1e5


class _Stage:
    """Σ_k and what a layer makes of it, by x = ρ/√(1 − ρ²), which is well scaled near ρ = 1."""

    def __init__(self, lib: Any, layer: Any, variance: Big) -> None:
        self._lib, self.layer, self.variance = lib, layer, variance
        self.size = variance + layer.activation.square_width
        largest = layer.activation.largest_product, 0
        self.most = advance(layer, largest, self.size, 0, signal=0)[0]  # Σ_{k+1} at ρ = 1

    def covariance(self, x: Big | None) -> Big:
        """None stands for ρ = 1."""
        return self.size if x is None else self.size * x / self._lib.sqrt(1 + x * x)

    def moments(self, x: Big) -> list[Big]:
        root = self.size / self._lib.sqrt(1 + x * x)
        found = self.layer.activation.moments_at(self._lib, self.variance, root, x)
        return [moment / (2 * self._lib.pi) for moment in found]

    def solve(self, target: Big, x: Big) -> Big | None:
        """Return the x at which Σ_{k+1} is the target, or None if it stays below that."""
        if self.most <= target:
            return None
        low, high = 0.0, math.inf
        for _ in range(4 * _BITS):
            following, factor = advance(
                self.layer, self.moments(x), self.covariance(x), 1, signal=0
            )
            miss = following - target
            low, high = (x, high) if miss < 0 else (low, x)
            step = miss * self._lib.sqrt(1 + x * x) ** 3 / (factor * self.size)
            if abs(miss) <= 8 * self._lib.eps * target or abs(step) <= self._lib.eps * x:
                break
            furthest = 16 * x * max(x, 1)
            if low < x - step < min(high, furthest):  # Newton's step
                x -= step
            else:
                x = furthest if high == math.inf else (low + high) / 2
        return x


def _thresholds(
    lib: Any, network: Network, variances: list[Big]
) -> tuple[list[_Stage], list[Any], Big]:
    """Return the stages, each one's x at u = R, which is None for the singular one, and R."""
    stages = [_Stage(lib, *pair) for pair in zip(network.layers, variances, strict=False)]
    places: list[Any] = [None] * len(stages)
    most, guess = stages[-1].size, lib.sqrt(1 + stages[-1].variance)
    for k in range(len(stages) - 2, -1, -1):
        places[k] = stages[k].solve(most, guess)
        most, guess = stages[k].covariance(places[k]), places[k] or guess
    return stages, places, (most - network.input_bias_var) / network.input_var


def rough_radius(network: Network, variances: list[float]) -> float | None:
    """Return R to the digits that make its series flat, or None if float64 might not give them."""
    if max(variances) > _MODERATE * min(network.input_var, 1):
        return None
    return max(float(_thresholds(FLOATS, network, variances)[2]), 1.0)


class Edge(NamedTuple):
    """One layer at u = R."""

    variance: float
    size: float  # P
    rho: float
    slack: float  # 1 − ρ, to its own relative accuracy


class Singularity(NamedTuple):
    radius: Big
    edges: list[Edge]
    laws: tuple[Geometric, Geometric]


def _handed_on(stages: list[_Stage], covariance: Big, edges: list[Edge]) -> Big:
    """Return the factor by which the layers after the singular one multiply a singular term."""
    factor = 1
    for stage in stages:
        rho = covariance / stage.size
        edges.append(Edge(float(stage.variance), float(stage.size), float(rho), float(1 - rho)))
        moments = stage.moments(rho / (1 - rho * rho) ** 0.5)
        covariance, factor = advance(stage.layer, moments, covariance, factor, signal=0)
    return factor


def singularity(network: Network) -> Singularity:
    """In the singular layer 2π·D ≈ w·A·(2κ(1 − u/R))^−ν, where κ = R·dρ/du."""
    big, bias = multiprecision.context(_BITS), network.input_bias_var
    stages, places, radius = _thresholds(big, network, exact_variances(big, network, big.mpf(1)))
    radius, singular = max(radius, 1 + big.mpf(_NEAREST)), places.index(None)
    slope, edges = radius * network.input_var, []  # R·dΣ/du
    parts = [network.first_tangent(radius), big.mpf(network.input.beta_gain)]  # β = 0, and per β²
    for stage, x in zip(stages[: singular + 1], places, strict=False):
        rho = stage.covariance(x) / stage.size
        edges.append(Edge(float(stage.variance), float(stage.size), float(rho), float(1 - rho)))
        if x is not None:
            step = functools.partial(advance, stage.layer, stage.moments(x), 0)
            slope = step(slope, signal=0)[1]
            parts = [step(parts[0])[1], step(parts[1], source=1, signal=0)[1]]
    (power, height), kappa = stage.layer.activation.singularity(stage.size), slope / stage.size
    strength = (
        stage.layer.weight_var * height / (2 * big.pi * (2 * kappa) ** power * big.gamma(power))
    )
    own = strength * (parts[0] if network.tangent else slope)
    of_beta, later = strength * parts[1] * big.mpf(network.beta) ** 2, stages[singular + 1 :]
    right, left = _handed_on(later, stage.most, edges), 0
    is_odd = not stage.layer.activation.linear
    if not (bias or any(x.layer.bias_var for x in stages[:singular])) and (is_odd or not singular):
        left = _handed_on(later, 2 * stage.layer.bias_var - stage.most, [])  # −R is singular too
    with_own, with_beta = right + left, right - left  # in the parity of the activation's curve
    constants = [own * with_own + of_beta * with_beta, own * with_beta + of_beta * with_own]
    least_bias = min(x for x in (1, bias, *(layer.bias_var for layer, _ in network.runs)) if x)
    settled = 80 + max(float(big.ln(kappa / least_bias)), 0.0)
    exponent = power - (1 if network.tangent else 2)
    laws = [Geometric(multiprecision.scaled(c), exponent, radius, settled) for c in constants]
    return Singularity(radius, edges, (laws[is_odd], laws[not is_odd]))
