"""The few derivatives that `step` leaves in doubt, as differences of the plain recursion in mpmath.

They are those of nearly equal rows beside a cusp or in a chaotic network, and those of rows whose
variance stays near an unstable fixed point. A central difference leaves out a cusp's term.
"""

import math
from typing import Any

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big, Floats
from fastntk.kernels.networks.activations.piecewise import PiecewiseLinear
from fastntk.kernels.networks.layers.network import Network, advance
from fastntk.kernels.networks.pairs.gradient.step import PARALLEL

_MOST_WORK = 10**5  # closed forms for one tile, which take about a minute
_STEP_BITS = 128  # by which a step is below 1, before the layers magnify it
_WORD = 64  # bits; precisions are multiples of this, so that few contexts are ever made


def check_work(closed_forms: float) -> None:
    if closed_forms > _MOST_WORK:
        raise ValueError(
            "too many pairs of rows are so nearly equal that this network magnifies float64's "
            "rounding past the gradient's bound; standardise the columns, or use fewer such rows, "
            "fewer layers or a smaller weight_var"
        )


def _moments(big: Any, activation: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
    """Return E[φφ] and E[φ′φ′], at the variances p and q."""
    if not isinstance(activation, PiecewiseLinear):
        moments: tuple[Big, Big] = activation.mixture.moments_in(big, p, q, covariance)
        return moments
    s = big.mpf(activation.left_slope)
    kink = (1 - s) ** 2 / (2 * big.pi)
    root = big.sqrt(abs(p * q - covariance**2))
    turned = big.atan2(root, -covariance) if p and q else big.pi / 2  # π − θ
    return s * covariance + kink * (root + turned * covariance), s + kink * turned


def _square_scale(network: Network, variance: Big) -> Big:
    if network.norm_eps is None:
        return 1
    return 1 / (variance + network.norm_eps) if variance or network.norm_eps else 0


def _entry(big: Any, network: Network, x: Big, y: Big, cosine: Big) -> Big:
    """Return the kernel between rows of the lengths x and y."""
    square_beta = big.mpf(network.beta) ** 2
    p = x * x * network.input_var + network.input_bias_var
    q = y * y * network.input_var + network.input_bias_var
    covariance, tangent = advance(network.input, (x * y * cosine, 0), 0, 0, square_beta)
    for layer in network.layers:
        of_p = _square_scale(network, p)
        of_q = _square_scale(network, q)
        of_both = big.sqrt(of_p * of_q)
        product, slope = _moments(big, layer.activation, p * of_p, q * of_q, covariance * of_both)
        moments = product, slope * of_both
        covariance, tangent = advance(layer, moments, covariance, tangent, square_beta)
        p, q = (
            advance(layer, _moments(big, layer.activation, *[v * of_v] * 3), v, 0).covariance
            for v, of_v in ((p, of_p), (q, of_q))
        )
    return tangent if network.is_ntk else covariance


def _lost_bits(network: Network) -> int:
    """Bound the bits by which the smooth layers can magnify an angle."""
    smooth = [x for x in network.layers if not isinstance(x.activation, PiecewiseLinear)]
    lost = sum(math.log2(4 + layer.weight_var) for layer in smooth)
    return _WORD * math.ceil(lost / _WORD)


def derivatives(network: Network, unit: int, left: Floats, right: Floats, gaps: Floats) -> Floats:
    """Return the `radial` and the `across` factors of some pairs, in two rows.

    `left` and `right` have a column for each pair, with the length's two parts and a 0 for a row
    of zeros. Such a row on the left keeps the tiny length that stands for it.
    """
    step_bits = _STEP_BITS + _lost_bits(network)
    big = multiprecision.context(4 * step_bits)  # a cusp halves the digits, and so does the step
    step = big.ldexp(1, -step_bits)
    factors = np.zeros((2, len(gaps)))
    for k, signed_gap in enumerate(gaps.tolist()):
        x = big.mpf(left[0, k]) + left[1, k]
        y = (big.mpf(right[0, k]) + right[1, k]) * right[2, k]
        sign = math.copysign(1, signed_gap)
        gap = big.mpf(abs(signed_gap) if abs(signed_gap) > PARALLEL**2 / 2 else 0)
        if not gap and abs(x - y) <= PARALLEL * x:
            y = x
        per_step = big.ldexp(1, -2 * unit) / (2 * step * x)
        longer, shorter = (
            _entry(big, network, x * (1 + h), y, sign * (1 - gap)) for h in (step, -step)
        )
        factors[0, k] = (longer - shorter) * per_step
        if gap:
            nearer, further = (
                _entry(big, network, x, y, sign * (1 - gap * (1 - h))) for h in (step, -step)
            )
            factors[1, k] = sign * (nearer - further) * per_step / gap
    return factors
