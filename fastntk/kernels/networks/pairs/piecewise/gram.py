"""The Gram entries of a piecewise linear network, each by the quickest way that serves.

    no random biases                         `angular`, whose cost does not grow with the depth
    random biases, and rows of one length    `angular`, for the network that has that length
    random biases, and any rows              `walk`, which takes each pair through the layers

Derivatives go by `walk` too, but for that by β without random biases.
"""

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._numerics.tiny import COMPLEX_STEP
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Big, Floats
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.tile import NEAR, Tile
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.layers.piecewise import scales
from fastntk.kernels.networks.layers.piecewise.block import Blocks, blocks_in
from fastntk.kernels.networks.layers.variation import Variation
from fastntk.kernels.networks.pairs import driver
from fastntk.kernels.networks.pairs.piecewise.angular import Angular, in_unit
from fastntk.kernels.networks.pairs.piecewise.walk import PiecewiseWalk

# Angles within this much of 0 or π, for each layer, are taken from the rows themselves. That is
# because a cosine's rounding error reaches an entry magnified by about min(depth/θ, 1/θ²).
_NEAR_PER_LAYER = 0.004
_COST_OF_PROFILE = 5  # nanoseconds for an entry

_ROUNDED_LENGTHS = 2.0**-50  # how far rows that were normalised in float64 are from one length
_DEEPEST_ROUNDED = 10**4  # a deeper network can tell even those apart
_SHORTEST = 1e-100  # of the lengths whose square can go into a network's `input_var`
_LONGEST = 1e140

_LARGEST_VARIANCE = 1e307  # of the input layer; it leaves room for a sum of two
_LEAST_BESIDE_ZERO = 1e-280  # a smaller N(x, 0) would pass for a true zero


def _one_length(network: Network, left: Rows, right: Rows) -> float | None:
    """Return the length that all rows have, as far as the bound on an entry can tell."""
    if network.depth > _DEEPEST_ROUNDED:
        return None
    shortest = min(left.norm.min(), right.norm.min())
    longest = max(left.norm.max(), right.norm.max())
    if not _SHORTEST < shortest <= longest < _LONGEST:
        return None
    # Lengths that differ by 1e-13 move no entry past its bound. More layers allow less.
    slack = max(_ROUNDED_LENGTHS, 4e-12 / (network.depth + 40))
    if longest - shortest > slack * (longest + shortest):
        return None
    return float(shortest + longest) / 2


def _tangent_beside_zero(network: Network, blocks: Blocks, weight_factor: Big) -> Big:
    """Return N(x, 0) of a network without random biases, whose weight_var is times a factor.

    A row of zeros counts as orthogonal to every row in every layer. So N₀ = β², and then
    N ← β² + d·N, with d = skip + w E[φ′φ′] = growth·(1 − kink/2). A run sums a geometric series.
    """
    big = multiprecision.precise()
    total = big.mpf(network.input.beta_gain)  # N/β²
    for (layer, length), block in zip(network.runs, blocks_in(blocks), strict=True):
        growth = big.mpf(block.growth) + block.growth_low
        kink = big.mpf(block.kink) + block.kink_low
        through_weights = growth * (1 - kink / 2) - layer.skip
        d = layer.skip + through_weights * weight_factor
        geometric_sum = length if d == 1 else big.powm1(d, length) / (d - 1)
        total = total * d**length + geometric_sum * layer.beta_gain
    return total * big.mpf(network.beta) ** 2


def _with_zero_rows(entries: Entries, value: float) -> Entries:
    """Return the same entries, but with this value wherever either row is zero."""

    def of_tile(tile: Tile) -> Floats:
        values = entries.of(tile)
        x_norm, y_norm = tile.norms()
        values[x_norm == 0] = value
        values[:, y_norm == 0] = value
        return values

    return Entries(of_tile, entries.cost)


class PiecewiseGram:
    """The `Gram` of a piecewise linear network. All its results are divided by 4^unit."""

    def __init__(self, network: Network, blocks: Blocks, unit: int) -> None:
        self._network = network
        self._blocks = blocks
        self._unit = unit
        self._is_biased = network.has_random_biases
        self._near = min(_NEAR_PER_LAYER * (network.depth + 1), NEAR)

    @cached
    def _on_sphere(self) -> Angular:
        return Angular(self._network, self._blocks, self._unit)

    @cached
    def _without_biases(self) -> Angular:
        """The kernel of the same network with neither random biases nor β."""
        blocks = self._blocks.copy()
        blocks["bias_var"] = 0.0
        first = self._network.input._replace(bias_var=0.0)
        return Angular(self._network._replace(input=first, beta=0.0), blocks, self._unit)

    @cached
    def _of_biases(self) -> float:
        """What the random biases and β add to any K(x, x)."""
        plan = scales.plan_for(self._network.for_length(0.0), self._blocks)
        return in_unit(plan.top, self._unit)

    def _beside_zero(self, variation: Variation | None) -> float:
        """Return K(x, 0), or its derivative, for a network without random biases."""
        big = multiprecision.precise()
        value = _tangent_beside_zero(self._network, self._blocks, 1)
        if self._unit and self._network.beta:
            return max(float(big.ldexp(value, -2 * self._unit)), _LEAST_BESIDE_ZERO)
        if variation is None:
            return float(value)
        step = big.mpf(COMPLEX_STEP)  # mpmath has the digits for so small a real step
        moved = _tangent_beside_zero(self._network, self._blocks, 1 + step * variation.weight_var)
        return float((moved - value) / step + 2 * variation.beta * value)

    def values(self, u: Floats) -> Floats:
        return self._on_sphere.values(u)

    def has_derivatives(self, points: Rows) -> bool:
        return True

    def diagonal(self, points: Rows) -> Floats:
        if self._is_biased:
            return self._biased_diagonal(points)
        diagonal = self._on_sphere.diagonal(points.norm)
        if not points.norm.all():
            diagonal[points.norm == 0] = self._beside_zero(None)
        return diagonal

    def _biased_diagonal(self, points: Rows) -> Floats:
        """Return K(x, x), which is a multiple of ‖x‖² plus a constant."""
        network = self._network
        of_rows = self._without_biases.diagonal(points.norm)
        of_biases = self._of_biases
        with np.errstate(over="ignore"):
            fits = points.norm**2 * network.input_var < _LARGEST_VARIANCE
            diagonal = np.where(fits, of_rows + of_biases, np.inf)

        # Until the first bias, a row of zeros is orthogonal even to itself, which changes β's part.
        if network.beta and not network.input_bias_var and not points.norm.all():
            first_zero = int(points.norm.argmin())
            row = slice(first_zero, first_zero + 1)
            entries = self.entries(points, points, None)
            diagonal[points.norm == 0] = entries.of(Tile(points, row, points, row))[0, 0]
        return diagonal

    def entries(self, left: Rows, right: Rows, variation: Variation | None) -> Entries:
        has_zero_rows = not (left.norm.all() and right.norm.all())
        if self._is_biased:
            entries = self._biased_entries(left, right, variation)
            # If no trained layer sees a bias, K(x, 0) is 0, which the walk would miss by a little.
            if has_zero_rows and not self._of_biases:
                return _with_zero_rows(entries, 0.0)
            return entries
        entries = self._unbiased_entries(left, right, variation)
        if has_zero_rows:
            return _with_zero_rows(entries, self._beside_zero(variation))
        return entries

    def _biased_entries(self, left: Rows, right: Rows, variation: Variation | None) -> Entries:
        length = _one_length(self._network, left, right) if variation is None else None
        if length is None:
            return self._by_walk(left, right, variation)
        angular = Angular(self._network.for_length(length), self._blocks, self._unit)
        return self._by_profile(angular, np.ones(len(left)), np.ones(len(right)))

    def _unbiased_entries(self, left: Rows, right: Rows, variation: Variation | None) -> Entries:
        if variation is None:
            return self._by_profile(self._on_sphere, left.norm, right.norm)
        if variation.moves_variances:
            return self._by_walk(left, right, variation)
        # Only B has β, as the factor β², and rows of no length leave B alone.
        of_beta = self._by_profile(self._on_sphere, np.zeros(len(left)), np.zeros(len(right)))
        return Entries(lambda tile: 2 * variation.beta * of_beta.of(tile), of_beta.cost)

    def _by_walk(self, left: Rows, right: Rows, variation: Variation | None) -> Entries:
        walk = PiecewiseWalk(self._network, self._blocks, self._unit, left, right, variation)
        return driver.by_tiles(walk, self._near)

    def _by_profile(self, angular: Angular, left_lengths: Floats, right_lengths: Floats) -> Entries:
        x = angular.amplitudes(left_lengths)
        y = angular.amplitudes(right_lengths)

        def of_tile(tile: Tile) -> Floats:
            return angular.profile.evaluate(tile.gaps(self._near), x[tile.rows], tile.across(y))

        return Entries(of_tile, _COST_OF_PROFILE)
