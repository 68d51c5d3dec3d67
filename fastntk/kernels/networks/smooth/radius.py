"""Where the series of an erf or GELU network stops converging, and its singularity there.

With P = q + s², a layer is a function of ρ = Σ/P that is singular at ρ = 1. So the radius R is the
least u at which some layer has ρ = 1. It is found backward: the most that Σ_k may be is P_k, or
else what makes Σ_{k+1} its own most. That direction is stable, however closely the layers' radii
crowd.
"""

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big
from fastntk.coefficients.laws import Geometric
from fastntk.kernels.networks.activations.smooth import STEP, shape_moments
from fastntk.kernels.networks.smooth.network import Network, exact_variances

_BITS = 600  # 1 − ρ may be 1e-60, and an unstable variance may cost 40 digits more
_NEAREST = 1e-75  # R − 1; a smaller one changes no coefficient on offer
_MODERATE = 1e5
_FLOATS = SimpleNamespace(sqrt=math.sqrt, atan=math.atan, pi=math.pi, eps=1e-15)


class _Layer:
    """Σ_k and what a layer makes of it, by x = ρ/√(1 − ρ²), which is well scaled near ρ = 1."""

    def __init__(self, lib: Any, network: Network, variance: Big) -> None:
        self._lib, self._network, self._variance = lib, network, variance
        self._square = float(network.mixture.squares[0])
        self.size = variance + self._square

    def cosine(self, x: Big) -> Big:
        return 1 / self._lib.sqrt(1 + x * x)

    def moments(self, x: Big) -> tuple[Big, Big, Big]:
        """Return Σ, B and D."""
        lib, network, q, s = self._lib, self._network, self._variance, self._square
        root = self.size * self.cosine(x)
        product, slope = shape_moments(
            network.row.shape, q, q, s, s, root * x, root, lib.atan(x), lib.pi / 2
        )
        scale = network.weight_var / (2 * lib.pi)
        return root * x, scale * product + network.bias_var, scale * slope

    def solve(self, target: Big, x: Big) -> Big | None:
        """Return the x at which Σ_{k+1} is the target, or None if it stays below that."""
        network, low, high = self._network, 0.0, math.inf
        if (
            network.row.shape == STEP
            and network.skip * self.size + network.bias_var <= target - network.weight_var
        ):
            return None
        for _ in range(4 * _BITS):
            covariance, branch, factor = self.moments(x)
            miss = network.skip * covariance + branch - target
            low, high = (x, high) if miss < 0 else (low, x)
            step = miss / ((network.skip + factor) * self.size * self.cosine(x) ** 3)
            if abs(miss) <= 8 * self._lib.eps * target or abs(step) <= self._lib.eps * x:
                break
            inside = low < x - step < high and x - step < 16 * x * max(x, 1)
            x = x - step if inside else 16 * x * max(x, 1) if high == math.inf else (low + high) / 2
        return x


def _thresholds(lib: Any, network: Network, variances: list[Big]) -> tuple[list[_Layer], list[Any]]:
    """Return each layer's x at u = R; it is None for the layer that is singular there."""
    layers = [_Layer(lib, network, q) for q in variances[: network.depth]]
    places: list[Any] = [None] * len(layers)
    most, guess = layers[-1].size, lib.sqrt(1 + variances[-1])
    for k in range(len(layers) - 2, -1, -1):
        places[k] = x = layers[k].solve(most, guess)
        most, guess = (layers[k].size, guess) if x is None else (layers[k].moments(x)[0], x)
    return layers, places


def _radius(network: Network, layer: _Layer, x: Any) -> Big:
    return (
        (layer.size if x is None else layer.moments(x)[0]) - network.bias_var
    ) / network.input_var


def rough_radius(network: Network, variances: list[float]) -> float | None:
    """Return R to the digits that make its series flat, or None if float64 might not give them."""
    if max(variances) > _MODERATE * min(network.input_var, 1):
        return None
    layers, places = _thresholds(_FLOATS, network, variances)
    return max(float(_radius(network, layers[0], places[0])), 1.0)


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


def singularity(network: Network) -> Singularity:
    """In the singular layer D ≈ w·A·(2κ(1 − u/R))^(−ν/2), where κ = R·dρ/du."""
    import mpmath

    big = mpmath.MPContext()
    big.prec = _BITS
    variances = exact_variances(big, network, big.mpf(1), network.depth - 1)
    layers, places = _thresholds(big, network, variances)
    radius = max(_radius(network, layers[0], places[0]), 1 + big.mpf(_NEAREST))
    is_step, w, singular = (
        network.row.shape == STEP,
        big.mpf(network.weight_var),
        places.index(None),
    )
    power = big.mpf(1 if is_step else 3) / 2
    slope, covariance = radius * network.input_var, radius * network.input_var + network.bias_var
    tangent, of_beta, edges = covariance, big.mpf(1), []
    for k, layer in enumerate(layers):
        if k == singular:
            edges.append(Edge(float(variances[k]), float(layer.size), 1.0, 0.0))
            kappa, height = (
                slope / layer.size,
                (2 / layer.size if is_step else 1 / (2 * layer.size**2)),
            )
            strength = w * height / big.pi / (2 * kappa) ** power / big.gamma(power)
            parts = [strength * (tangent if network.tangent else slope), strength * of_beta]
            covariance = (
                network.skip * layer.size + w + network.bias_var
            )  # only erf has later layers
            continue
        x = places[k] if k < singular else covariance / big.sqrt(layer.size**2 - covariance**2)
        here, branch, factor = layer.moments(x)
        rho, factor = here / layer.size, factor + network.skip
        edges.append(Edge(float(variances[k]), float(layer.size), float(rho), float(1 - rho)))
        covariance, slope = network.skip * here + branch, slope * factor
        tangent, of_beta = branch + factor * tangent, 1 + factor * of_beta
        if k > singular:
            parts = [part * factor for part in parts]
    parts[1] *= big.mpf(network.beta) ** 2
    constants = [parts[0] + parts[1]] * 2
    if not network.bias_var and (is_step or network.depth == 1):  # −R is as singular as R
        constants = [2 * parts[is_step], 2 * parts[not is_step]]
    settled = 80 + max(float(big.ln(kappa / min(network.bias_var or 1, 1))), 0.0)
    exponent = float(power) - (1 if network.tangent else 2)
    even, odd = (Geometric(multiprecision.scaled(c), exponent, radius, settled) for c in constants)
    return Singularity(radius, edges, (even, odd))
