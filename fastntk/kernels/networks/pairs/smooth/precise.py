"""The few entries that `near_step` leaves in doubt, again by the plain recursion in more digits.

That is in double-double numbers, or in mpmath if the network would magnify even their rounding
past the bound.
"""

import math

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._numerics.precise_arrays import DOUBLE_DOUBLE, Arithmetic, of_mpmath
from fastntk._runtime import threads
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.networks.layers.network import advance
from fastntk.kernels.networks.pairs.smooth.side import SmoothSide

PARALLEL = 1e-40  # a smaller gap stands for an angle of exactly 0 or π

_DOUBLED = 1e-15  # a rounding of double-double, over that of a float
_WORK = 1 << 15  # closed forms in hand at a time
_MOST_IN_MPMATH = 10**6  # closed forms for one tile, which take about a minute
_SPARE_BITS = 320  # in mpmath, beyond those that the layers may lose
_LEAST_LOST_BITS = 4  # that each layer is taken to lose
_WORD = 64  # bits; precisions are multiples of this, so that few contexts are ever made


def _arithmetic(left: SmoothSide, right: SmoothSide, count: int, most_error: float) -> Arithmetic:
    """Return numbers that are precise enough, or refuse so many pairs in them."""
    if left.is_within(most_error / _DOUBLED) and right.is_within(most_error / _DOUBLED):
        return DOUBLE_DOUBLE
    network = left.plan.network
    if count * network.depth * left.plan.closed_forms > _MOST_IN_MPMATH:
        raise ValueError(
            "too many pairs of rows are so nearly parallel that this network magnifies "
            "float64's rounding past the bound; use fewer such rows, fewer layers or a smaller "
            "weight_var"
        )
    largest_weight = max(run.layer.weight_var for run in network.runs)
    lost_bits = max(_LEAST_LOST_BITS, math.log2(2 + largest_weight)) * network.depth
    return of_mpmath(multiprecision.context(_SPARE_BITS + _WORD * math.ceil(lost_bits / _WORD)))


def by_plain_recursion(
    lib: Arithmetic, left: SmoothSide, i: Integers, right: SmoothSide, j: Integers, gaps: Floats
) -> Floats:
    """Return the entries of left[i] with right[j], given their signed gaps, in some arithmetic."""
    plan = left.plan
    network = plan.network

    # Each distinct length, of either side, has one variance. Its two parts are held as one complex.
    of_left = left.lengths.high[i] + 1j * left.lengths.low[i]
    of_right = right.lengths.high[j] + 1j * right.lengths.low[j]
    distinct, copies = np.unique(np.append(of_left, of_right), return_inverse=True)
    x, y = copies.reshape(2, -1)  # the indices of each pair's two lengths
    lengths = lib.array(distinct.real) + distinct.imag
    cosines = lib.array(np.copysign(1, gaps)) - np.where(abs(gaps) > PARALLEL, gaps, 0)

    q = lengths * lengths * network.input_var + network.input_bias_var
    products = lengths[x] * lengths[y] * cosines
    covariance, tangent = advance(network.input, (products, 0), 0, 0, float(network.beta**2))
    units = plan.layers[1:][["damping", "source", "signal"]].tolist()
    for layer, (damping, source, signal) in zip(network.layers, units, strict=True):
        moments = plan.mixture.precise_moments(lib, q[x], q[y], covariance)
        covariance, tangent = advance(layer, moments, covariance, tangent * damping, source, signal)
        q = advance(layer, plan.mixture.precise_moments(lib, q, q, q), q, 0.0).covariance
    return lib.floats(tangent if network.is_ntk else covariance)


def entries(
    left: SmoothSide, i: Integers, right: SmoothSide, j: Integers, gaps: Floats, most_error: float
) -> Floats:
    """Return the entries of left[i] with right[j], to a relative error."""
    lib = _arithmetic(left, right, len(gaps), most_error)
    values = np.empty(len(gaps))
    for span in threads.spans(0, len(gaps), _WORK // left.plan.closed_forms):
        values[span] = by_plain_recursion(lib, left, i[span], right, j[span], gaps[span])
    return values
