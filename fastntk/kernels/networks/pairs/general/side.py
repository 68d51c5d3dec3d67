"""Rows in a network of any activation, each by itself: their σ in every layer, and K(x, x).

Near an unstable fixed point, the layers magnify an error in a row's σ. Where float64 is too short
for that, the row's σ come from mpmath, and all rows go through the layers once more.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics import multiprecision
from fastntk._runtime.progress import track
from fastntk._runtime.types import Flags, Floats
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.examination import precise
from fastntk.kernels.networks.layers.network import Layer, Network, advance
from fastntk.kernels.networks.layers.variances import check_rows, exact_variances
from fastntk.kernels.networks.pairs.driver import Lengths
from fastntk.kernels.networks.pairs.general.activated import Activated
from fastntk.kernels.networks.pairs.general.columns import (
    MEAN,
    MEAN_SLOPE,
    NORM,
    POWER,
    SLOPE_NORM,
    SLOPE_POWER,
)
from fastntk.kernels.networks.pairs.general.step import InputRow, Parts

_HOMOGENEOUS = 2.0**-64  # the σ below which an activation is a power of x on either side of 0
_MOST_MAGNIFIED = 1000.0  # the factor on rounding errors of σ, up to which float64 will do


class Factors(NamedTuple):
    """What the dense part of a layer needs of a row. The first three are its `Parts`."""

    skipped: Floats
    activated: Floats
    bias: Floats
    norm: Floats  # √E[φ²]
    slope_norm: Floats  # √E[φ′²], times any factor of layer normalisation


class Constants(NamedTuple):
    """What a pair needs of its rows, if either has σ = 0, so that its φ is a constant."""

    is_constant: Flags
    means: Floats  # E φ over its norm
    mean_slopes: Floats  # E φ′ over its norm


class Stage(NamedTuple):
    """The rows in one layer."""

    activated: Activated  # at a σ of at least _HOMOGENEOUS
    factors: Floats  # [field of `Factors`, row]
    constants: Constants


def _value_at_zero(activation: Nonlinearity) -> float:
    big = multiprecision.precise()
    return float(activation.function(big, big.zero))


def _norms(activated: Activated, roots: Floats) -> tuple[Floats, Floats, Constants]:
    """Return the norms of φ and of φ′ at the true σ, which may be below those of the summaries.

    At σ = 0 the activation is the constant φ(0), and its slope the mean of those on either side.
    """
    summaries = activated.summaries.T
    norms = summaries[NORM]
    slope_norms = summaries[SLOPE_NORM]
    means = summaries[MEAN] / norms
    mean_slopes = summaries[MEAN_SLOPE] / slope_norms
    is_constant = roots == 0
    if roots.min() < _HOMOGENEOUS:
        shrinkage = np.minimum(roots / _HOMOGENEOUS, 1.0)
        norms = norms * shrinkage ** np.rint(summaries[POWER])
        slope_norms = slope_norms * shrinkage ** np.rint(summaries[SLOPE_POWER])
    if is_constant.any():
        value = _value_at_zero(activated.activation)
        slopes = (mean_slopes * slope_norms)[is_constant]
        norms[is_constant] = abs(value)
        means[is_constant] = np.sign(value)
        slope_norms[is_constant] = abs(slopes)
        mean_slopes[is_constant] = np.sign(slopes)
    return norms, slope_norms, Constants(is_constant, means, mean_slopes)


def _parts(layer: Layer, roots: Floats, norms: Floats) -> tuple[Parts, Floats]:
    """Return the parts of a layer's output, and its σ. An output of 0 counts as activated."""
    skipped = layer.skip * roots
    activated = math.sqrt(layer.weight_var) * norms
    bias = math.sqrt(layer.bias_var)
    next_roots = np.hypot(activated, np.hypot(skipped, bias) if layer.skip else bias)
    is_zero = next_roots == 0
    sizes = next_roots + is_zero
    return Parts(skipped / sizes, (activated + is_zero) / sizes, bias / sizes), next_roots


def _normalising_factors(roots: Floats, norm_eps: float) -> Floats:
    """Return 1/√(σ² + ε), or 0 where that is infinite."""
    sizes = np.hypot(roots, math.sqrt(norm_eps))
    return np.where(sizes > 0, 1 / sizes, 0.0)


def _input_rows(network: Network, lengths: Lengths) -> tuple[InputRow, Floats]:
    """Return the rows in the input layer, and their σ."""
    weight = math.sqrt(network.input_var)
    bias = math.sqrt(network.input_bias_var)
    _, high, low = lengths
    roots = np.hypot(weight * high, bias)
    if not bias:
        return InputRow(high, low, np.ones_like(high), 0 * high, 0 * high), roots
    return InputRow(high, low, weight * high / roots, bias / roots, weight / roots), roots


class GeneralSide:
    """The rows of X or of Y."""

    inputs: Floats  # [field of `InputRow`, row]
    stages: list[Stage]  # for each hidden layer
    diagonal: Floats

    def __init__(self, network: Network, lengths: Lengths) -> None:
        self.network = network
        self.lengths = lengths
        with np.errstate(all="ignore"):
            inputs, roots = _input_rows(network, lengths)
            self.inputs = np.array(inputs)
            unstable = np.flatnonzero(self._follow(roots, {}) > _MOST_MAGNIFIED)
            if len(unstable):
                rows = track(unstable.tolist(), "variances")
                self._follow(roots, {row: self._exact_roots(row) for row in rows})

    def _exact_roots(self, row: int) -> Floats:
        big = multiprecision.context(precise.BITS)
        square = (big.mpf(self.lengths.high[row]) + self.lengths.low[row]) ** 2
        return np.array([big.sqrt(q) for q in exact_variances(big, self.network, square)], float)

    def _follow(self, roots: Floats, exact_roots: dict[int, Floats]) -> Floats:
        """Take the rows through the layers, some of them with given σ, and set the attributes.

        Return the most that any layer has made of each row's roundings, or 0 if its Σ ends at 0.
        Every layer adds one, in quadrature, and multiplies the earlier ones by the derivative of
        log σ_k by log σ_{k−1}.
        """
        network = self.network
        norm_eps = network.norm_eps
        square_beta = network.beta**2
        tangent = network.input_tangent(self.lengths.high**2, square_beta)
        magnification = np.ones(len(roots))  # its square
        largest_magnification = magnification
        self.stages = []
        for k, layer in enumerate(network.layers):
            scales = 1.0 if norm_eps is None else _normalising_factors(roots, norm_eps)
            scaled_roots = roots * scales
            check_rows(self.lengths.name, scaled_roots**2 <= limits.SMOOTH_VARIANCE)

            activated = Activated(layer.activation, np.maximum(scaled_roots, _HOMOGENEOUS))
            norms, slope_norms, constants = _norms(activated, scaled_roots)
            parts, roots = _parts(layer, roots, norms)
            for row, exact in exact_roots.items():
                roots[row] = exact[k + 1]
            factors = Factors(*parts, norms, slope_norms * scales)
            self.stages.append(Stage(activated, np.array(factors), constants))
            moments = factors.norm**2, factors.slope_norm**2
            tangent = advance(layer, moments, 0, tangent, square_beta).tangent

            if norm_eps is None:  # or else no error grows
                derivative = parts.skipped**2 + parts.activated**2 * activated.summaries[:, POWER]
                magnification = 1 + magnification * derivative**2
                largest_magnification = np.maximum(largest_magnification, magnification)
        self.diagonal = tangent if network.is_ntk else roots**2
        return np.where(roots**2 > 0, np.sqrt(largest_magnification), 0.0)
