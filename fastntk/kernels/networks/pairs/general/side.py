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
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.examination import precise
from fastntk.kernels.networks.layers.network import Layer, Network, advance
from fastntk.kernels.networks.layers.variances import check_rows, exact_variances
from fastntk.kernels.networks.pairs.driver import Lengths
from fastntk.kernels.networks.pairs.general import closed_forms, quadrature
from fastntk.kernels.networks.pairs.general.columns import (
    MEAN,
    MEAN_SLOPE,
    NORM,
    ROOT,
    SLOPE_NORM,
    SUMMARY,
)
from fastntk.kernels.networks.pairs.general.patches import Group
from fastntk.kernels.networks.pairs.general.step import Parts

_HOMOGENEOUS = 2.0**-64  # the σ below which an activation is a power of x on either side of 0
_GROUP_WIDTH = 1.5  # the range of log σ that one set of cells serves
_NUDGE = 2.0**-20  # a relative change of σ, which shows by what power of σ a norm grows
_MOST_MAGNIFIED = 1000.0  # the factor on rounding errors of σ, up to which float64 will do


class Activated(NamedTuple):
    """What one layer makes of each row, as compiled code takes it."""

    summaries: Floats  # as in `columns`, at a σ of at least _HOMOGENEOUS
    log_roots: Floats  # of that σ, or −inf where the true σ is 0, so that φ is a constant
    group_indices: Integers
    norms: Floats  # √E[φ²], at the true σ
    slope_norms: Floats  # √E[φ′²]
    means: Floats  # E φ over its norm
    mean_slopes: Floats  # E φ′ over its norm
    parts: Parts  # of the layer's output


class Stage(NamedTuple):
    """The rows in one layer."""

    rows: Activated
    groups: list[Group]  # which is empty if the activation has closed forms
    factors: Floats | None  # by which layer normalisation multiplies each row, if there is any


class _Summaries(NamedTuple):
    plain: Floats
    nudged: Floats  # at σ·(1 + _NUDGE)
    group_indices: Integers
    groups: list[Group]

    def power(self, column: int) -> Floats:
        """Return the power of σ by which a column grows."""
        return (self.nudged[:, column] / self.plain[:, column] - 1) / _NUDGE

    def shrinkage(self, column: int, roots: Floats) -> Floats:
        """Return the factor that takes a column to the true σ. It is 1 but below _HOMOGENEOUS."""
        return np.asarray((roots / self.plain[:, ROOT]) ** np.rint(self.power(column)))


def _summaries(activation: Nonlinearity, roots: Floats) -> _Summaries:
    """Return the summary of each σ, and sort the σ into groups of about one size."""
    forms = closed_forms.of(activation)
    if forms is not None:
        one_group = np.zeros(len(roots), np.int64)
        nudged = forms.summaries(roots * (1 + _NUDGE))
        return _Summaries(forms.summaries(roots), nudged, one_group, [])

    logs = np.log(roots)
    _, group_indices = np.unique((logs - logs.min()) // _GROUP_WIDTH, return_inverse=True)
    plain = np.empty((len(roots), SUMMARY))
    nudged = np.empty((len(roots), SUMMARY))
    groups = []
    for index in range(group_indices.max() + 1):
        members = group_indices == index
        distinct, copies = np.unique(roots[members], return_inverse=True)
        integrand = quadrature.integrand_for(activation.shape, distinct[0], distinct[-1])
        groups.append(Group(integrand, (logs[members].min(), logs[members].max())))
        plain[members] = quadrature.summaries(integrand, distinct)[copies]
        nudged[members] = quadrature.summaries(integrand, distinct * (1 + _NUDGE))[copies]
    return _Summaries(plain, nudged, group_indices, groups)


def _value_at_zero(activation: Nonlinearity) -> float:
    big = multiprecision.precise()
    return float(activation.function(big, big.zero))


def _activate(layer: Layer, roots: Floats, summaries: _Summaries) -> tuple[Activated, Floats]:
    """Return what a layer makes of rows with these σ, and their next σ.

    At σ = 0 the activation is the constant φ(0), and its slope the mean of those on either side.
    """
    plain = summaries.plain
    varies = roots > 0
    constant = 0.0 if varies.all() else _value_at_zero(layer.activation)
    norms = np.where(varies, plain[:, NORM] * summaries.shrinkage(NORM, roots), abs(constant))
    means = np.where(varies, plain[:, MEAN] / plain[:, NORM], np.sign(constant))

    slope_shrinkage = summaries.shrinkage(SLOPE_NORM, roots)
    slope = plain[:, MEAN_SLOPE] * slope_shrinkage
    slope_norms = np.where(varies, plain[:, SLOPE_NORM] * slope_shrinkage, abs(slope))
    mean_slopes = np.where(varies, plain[:, MEAN_SLOPE] / plain[:, SLOPE_NORM], np.sign(slope))

    skipped = layer.skip * roots
    activated = math.sqrt(layer.weight_var) * norms
    bias = math.sqrt(layer.bias_var)
    next_roots = np.hypot(np.hypot(skipped, activated), bias)
    is_positive = next_roots > 0
    parts = Parts(
        skipped=np.where(is_positive, skipped / next_roots, 0.0),
        activated=np.where(is_positive, activated / next_roots, 1.0),
        bias=np.where(is_positive, bias / next_roots, 0.0),
    )
    log_roots = np.where(varies, np.log(plain[:, ROOT]), -np.inf)
    rows = Activated(
        plain, log_roots, summaries.group_indices, norms, slope_norms, means, mean_slopes, parts
    )
    return rows, next_roots


def _normalising_factors(roots: Floats, norm_eps: float) -> Floats:
    """Return 1/√(σ² + ε), or 0 where that is infinite."""
    sizes = np.hypot(roots, math.sqrt(norm_eps))
    return np.where(sizes > 0, 1 / sizes, 0.0)


class GeneralSide:
    """The rows of X or of Y."""

    stages: list[Stage]  # for each hidden layer
    first_roots: Floats  # σ₀
    last_roots: Floats
    diagonal: Floats

    def __init__(self, network: Network, lengths: Lengths) -> None:
        self.network = network
        self.lengths = lengths
        with np.errstate(all="ignore"):
            weight = math.sqrt(network.input_var)
            self.first_roots = np.hypot(weight * lengths.high, math.sqrt(network.input_bias_var))
            magnifications = self._follow({})
            unstable = np.flatnonzero((magnifications > _MOST_MAGNIFIED) & (self.last_roots > 0))
            if len(unstable):
                rows = track(unstable.tolist(), "variances")
                self._follow({row: self._exact_roots(row) for row in rows})

    def _exact_roots(self, row: int) -> Floats:
        big = multiprecision.context(precise.BITS)
        square = (big.mpf(self.lengths.high[row]) + self.lengths.low[row]) ** 2
        return np.array([big.sqrt(q) for q in exact_variances(big, self.network, square)], float)

    def _follow(self, exact_roots: dict[int, Floats]) -> Floats:
        """Take the rows through the layers, some of them with given σ, and set the attributes.

        Return the most that any layer has made of each row's roundings. Every layer adds one, in
        quadrature, and multiplies the earlier ones by d log σ_k/d log σ_{k−1}.
        """
        network = self.network
        square_beta = network.beta**2
        roots = self.first_roots
        tangent = network.input_tangent(self.lengths.high**2, square_beta)
        magnification = np.ones(len(roots))
        largest_magnification = magnification
        self.stages = []
        for k, layer in enumerate(network.layers):
            factors = None
            if network.norm_eps is not None:
                factors = _normalising_factors(roots, network.norm_eps)
                roots = roots * factors
                tangent = tangent * factors * factors
                magnification = np.zeros(len(roots))
            check_rows(self.lengths.name, roots**2 <= limits.SMOOTH_VARIANCE)

            summaries = _summaries(layer.activation, np.maximum(roots, _HOMOGENEOUS))
            rows, roots = _activate(layer, roots, summaries)
            for row, exact in exact_roots.items():
                roots[row] = exact[k + 1]
            self.stages.append(Stage(rows, summaries.groups, factors))
            moments = rows.norms**2, rows.slope_norms**2
            tangent = advance(layer, moments, 0, tangent, square_beta).tangent

            derivative = rows.parts.skipped**2 + rows.parts.activated**2 * summaries.power(NORM)
            magnification = np.hypot(1, magnification * derivative)
            largest_magnification = np.maximum(largest_magnification, magnification)
        self.last_roots = roots
        self.diagonal = tangent if network.is_ntk else roots**2
        return largest_magnification
