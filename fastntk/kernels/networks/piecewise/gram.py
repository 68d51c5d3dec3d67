"""The networks' Gram matrices: by a fitted profile where that serves, and else pair by pair."""

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big, Floats
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.tile import NEAR, Tile
from fastntk.kernels.networks.network import Network
from fastntk.kernels.networks.piecewise import gram_biased, scales
from fastntk.kernels.networks.piecewise.values import Values, as_float

# A cosine's rounding error reaches an entry magnified by about min(depth/θ, 1/θ²).
_NEAR_PER_LAYER = 0.004
_LOOK_UP, _LAYER = 5, 4  # nanoseconds
_ROUNDED_LENGTHS = 2.0**-50  # how far rows that were normalised in float64 are from one length
_DEEPEST_ROUNDED = 10**4  # a deeper network can tell even those apart
_SHORTEST, _LONGEST = 1e-100, 1e140  # lengths that can go into a network's `input_var`


def _beside_zeros(network: Network, by_log: str | None = None) -> float:
    """Return N(x, 0), or a derivative of it, if there are no random biases.

    A row of zeros counts as orthogonal to every row in every layer, so that is β²·Σ_{k ≤ depth}
    D^k.
    """
    big, block = multiprecision.precise(), network.activation
    exact = block.orthogonal_growth()
    factor, skipped = (
        big.mpf(exact.numerator) / exact.denominator,
        round(block.growth * (1 - block.share)),
    )

    def value(d: Big) -> Big:
        powers = network.depth + 1
        return big.mpf(network.beta) ** 2 * (powers if d == 1 else big.powm1(d, powers) / (d - 1))

    if network.half and network.beta:  # too small a value would pass for a true zero
        return max(float(big.ldexp(value(factor), -2 * int(network.half))), 1e-280)
    if by_log == "weight_var":
        return float((value(factor + (factor - skipped) / 2**70) - value(factor)) * 2**70)
    return float(value(factor)) * {None: 1, "beta": 2}.get(by_log, 0)


def diagonal(network: Network, values: Values, points: Rows) -> Floats:
    if not network.bias_var:
        found = values.diagonal(points.norm)
        if not points.norm.all():
            found[points.norm == 0] = _beside_zeros(network)
        return found
    of_rows = Values(network._replace(beta=0.0, bias_var=0.0)).diagonal(points.norm)
    of_biases = scales.make(network._replace(input_var=0.0), network.sources).top
    with np.errstate(over="ignore"):  # the first layer's variance must fit too
        fits = points.norm**2 * network.input_var < 1e307
        return np.where(fits, of_rows + as_float(of_biases, -2 * network.half), np.inf)


def _one_length(network: Network, left: Rows, right: Rows) -> float | None:
    """Return the length that all rows have, as far as the bound on an entry can tell."""
    low, high = min(left.norm.min(), right.norm.min()), max(left.norm.max(), right.norm.max())
    slack = max(_ROUNDED_LENGTHS, 4e-12 / (network.depth + 40))
    equal = _SHORTEST < low <= high < _LONGEST and high - low <= slack * (high + low)
    return float(low + high) / 2 if equal and network.depth <= _DEEPEST_ROUNDED else None


def entries(
    network: Network, values: Values, left: Rows, right: Rows, by_log: str | None
) -> Entries:
    """`values` are those of the network on the unit sphere."""
    near = min(_NEAR_PER_LAYER * (network.depth + 1), NEAR)
    x, y, walk = left.norm, right.norm, None
    if network.bias_var and not by_log and (length := _one_length(network, left, right)):
        values = Values(network._replace(input_var=network.input_var * length**2))
        x, y = np.ones(len(x)), np.ones(len(y))
    elif network.bias_var or by_log not in (None, "beta"):
        walk = gram_biased.Walk(network, left, right, by_log)
    # Without random biases, the derivative by log β is twice the term B alone.
    x, y = (values.amplitudes(norms * (not by_log)) for norms in (x, y))
    has_zeros = not (network.bias_var or (left.norm.all() and right.norm.all()))
    at_zeros = _beside_zeros(network, by_log) if has_zeros else 0.0

    def of(tile: Tile) -> Floats:
        if walk:
            found = walk.entries(tile, near)
        else:
            found = values.profile.evaluate(tile.gaps(near), x[tile.rows], tile.across(y))
            if by_log:
                found *= 2
        if has_zeros:
            x_norm, y_norm = tile.norms()
            found[x_norm == 0], found[:, y_norm == 0] = at_zeros, at_zeros
        return found

    return Entries(of, _LOOK_UP + bool(walk) * _LAYER * (4 if by_log else 1) * network.depth)
