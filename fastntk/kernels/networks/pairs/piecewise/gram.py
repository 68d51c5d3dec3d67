"""The networks' Gram matrices: by a fitted profile where that serves, and else pair by pair."""

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Big, Floats
from fastntk.gram.direction import Direction
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.tile import NEAR, Tile
from fastntk.kernels.networks.layers.network import COMPLEX_STEP, Network
from fastntk.kernels.networks.layers.piecewise import scales
from fastntk.kernels.networks.layers.piecewise.block import Block, blocks_in
from fastntk.kernels.networks.pairs.piecewise.gram_biased import Walk
from fastntk.kernels.networks.pairs.piecewise.values import Values, in_unit

# A cosine's rounding error reaches an entry magnified by about min(depth/θ, 1/θ²).
_NEAR_PER_LAYER = 0.004
_LOOK_UP, _LAYER = 5, 4  # nanoseconds
_ROUNDED_LENGTHS = 2.0**-50  # how far rows that were normalised in float64 are from one length
_DEEPEST_ROUNDED = 10**4  # a deeper network can tell even those apart
_SHORTEST, _LONGEST = 1e-100, 1e140  # lengths that can go into a network's `input_var`


def _one_length(network: Network, left: Rows, right: Rows) -> float | None:
    """Return the length that all rows have, as far as the bound on an entry can tell."""
    low, high = min(left.norm.min(), right.norm.min()), max(left.norm.max(), right.norm.max())
    slack = max(_ROUNDED_LENGTHS, 4e-12 / (network.depth + 40))
    equal = _SHORTEST < low <= high < _LONGEST and high - low <= slack * (high + low)
    return float(low + high) / 2 if equal and network.depth <= _DEEPEST_ROUNDED else None


class Gram:
    """All results are divided by 4^unit."""

    def __init__(self, network: Network, blocks: Floats, unit: int) -> None:
        self._network, self._blocks, self._unit = network, blocks, unit
        self._is_biased = network.has_random_biases

    @cached
    def on_sphere(self) -> Values:
        return Values(self._network, self._blocks, self._unit)

    @cached
    def _without_biases(self) -> tuple[Values, float]:
        """The kernel with no biases, and what they add to any K(x, x)."""
        network, blocks = self._network, self._blocks.copy()
        of_biases = in_unit(scales.plan_for(network.for_length(0.0), blocks).top, self._unit)
        blocks[:, Block._fields.index("bias_var")] = 0.0
        network = network._replace(input=network.input._replace(bias_var=0.0), beta=0.0)
        return Values(network, blocks, self._unit), of_biases

    def _beside_zeros(self, direction: Direction | None = None) -> float:
        """Return N(x, 0), or a derivative of it, if there are no random biases.

        A row of zeros counts as orthogonal to every row in every layer, so N ← β² + D(0)·N.
        """
        big, network = multiprecision.precise(), self._network

        def value(weights_times: Big) -> Big:
            total = big.mpf(1)
            for (layer, length), block in zip(network.runs, blocks_in(self._blocks), strict=True):
                growth = big.mpf(block.growth) + block.growth_low
                branch = growth * (1 - (big.mpf(block.kink) + block.kink_low) / 2) - layer.skip
                d = layer.skip + branch * weights_times
                total = total * d**length + (length if d == 1 else big.powm1(d, length) / (d - 1))
            return total * big.mpf(network.beta) ** 2

        if self._unit and network.beta:  # too small a value would pass for a true zero
            return max(float(big.ldexp(value(1), -2 * self._unit)), 1e-280)
        if direction == Direction("weight_var"):
            return float((value(1 + big.mpf(COMPLEX_STEP)) - value(1)) / COMPLEX_STEP)
        return float(value(1)) * {None: 1, Direction("beta"): 2}.get(direction, 0)

    def diagonal(self, points: Rows) -> Floats:
        network = self._network
        if not self._is_biased:
            found = self.on_sphere.diagonal(points.norm)
            if not points.norm.all():
                found[points.norm == 0] = self._beside_zeros()
            return found
        values, of_biases = self._without_biases
        of_rows = values.diagonal(points.norm)
        with np.errstate(over="ignore"):  # the first layer's variance must fit too
            fits = points.norm**2 * network.input_var < 1e307
            found = np.where(fits, of_rows + of_biases, np.inf)
        if network.beta and not (network.input_bias_var or points.norm.all()):
            zeros = slice(first := int(points.norm.argmin()), first + 1)
            tile = Tile(points, zeros, points, zeros)
            found[points.norm == 0] = self.entries(points, points, None).of(tile)[0, 0]
        return found

    def entries(self, left: Rows, right: Rows, direction: Direction | None) -> Entries:
        network, x, y = self._network, left.norm, right.norm
        near = min(_NEAR_PER_LAYER * (network.depth + 1), NEAR)
        length = _one_length(network, left, right) if self._is_biased and not direction else None
        walk = None
        if length is None and (self._is_biased or direction not in (None, Direction("beta"))):
            walk = Walk(network, self._blocks, self._unit, left, right, direction)
        else:
            values = (
                Values(network.for_length(length), self._blocks, self._unit)
                if length
                else self.on_sphere
            )
            # Without random biases, the derivative by log β is twice the term B alone.
            x, y = (
                values.amplitudes(np.ones(len(z)) if length else z * (not direction))
                for z in (x, y)
            )
        has_zeros = not (self._is_biased or (left.norm.all() and right.norm.all()))
        at_zeros = self._beside_zeros(direction) if has_zeros else 0.0

        def of(tile: Tile) -> Floats:
            if walk:
                found = walk.entries(tile, near)
            else:
                found = values.profile.evaluate(tile.gaps(near), x[tile.rows], tile.across(y))
                if direction:
                    found *= 2
            if has_zeros:
                x_norm, y_norm = tile.norms()
                found[x_norm == 0], found[:, y_norm == 0] = at_zeros, at_zeros
            return found

        return Entries(of, _LOOK_UP + bool(walk) * _LAYER * (4 if direction else 1) * network.depth)
