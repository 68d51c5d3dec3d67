"""The head of a network of any activation, by composition of series.

At u = 0 a layer's input has the covariance Σ(0) and the deficit q − Σ(0). In the variable
x = (Σ − Σ(0))/deficit, its dual is a series Σ d_m x^m with positive terms. By Price's theorem,

    E[φ′φ′] = Σ m·d_m·x^(m−1)/deficit.

The layers before it give x as a series in u, which is composed with this one. `sphere/series.py`
has the rest of the layer's step. See "Any activation" in docs/methods.md.
"""

import itertools
import math

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Floats
from fastntk.kernels.networks.layers.network import Layer
from fastntk.kernels.networks.sphere.base_point import BasePoint
from fastntk.kernels.networks.sphere.general.digits import Floor
from fastntk.kernels.networks.sphere.general.sphere import Sphere, series_at
from fastntk.kernels.networks.sphere.series import compose
from fastntk.series import composition
from fastntk.series.scaled import Steep

_SHORTEST = 8  # terms, of which the last two show whether a series ends
_LOG_MIXING = -12.0  # after a kink, a later layer gives each parity at least e^−12 of the other


def _log_floor(dual_logs: Floats, x_logs: Floats) -> float:
    """Return the level below which no d_m needs digits, given the logarithms of both series.

    As x is 1 at u = 1, no power of x has a coefficient above 1. So an error in d_m adds no more
    than itself to any order. But the terms d_2·x and d_3·x² alone give each order that is not 0 at
    least the least coefficient of x, times d_2 or times d_3 and a first coefficient of x.
    """
    factors = np.array([dual_logs[2], dual_logs[3] + x_logs[1:3].max()])
    factors = factors[factors > -np.inf]
    if not len(factors):
        return -math.inf
    return float(factors.min() + x_logs[x_logs > -np.inf].min())


def _slope_change(sphere: Sphere, k: int, rise: Steep) -> Steep:
    """Return E[φ′φ′] of layer k less its value at u = 0, given the series of Σ − Σ(0)."""
    _, dual = sphere.layers[k]
    origin, first_terms = sphere.origins[k]
    x = rise.terms / origin.deficit
    count = len(x)
    is_polynomial = not x.mantissa[-2:].any()  # then each high order rests on the high d_m alone
    is_mixed_later = len(dual.shape.kinks) > 0 and k + 1 < len(sphere.layers)
    floor = Floor(
        absolute=-math.inf if is_polynomial else _log_floor(first_terms.log(), x.log()),
        of_other_parity=_LOG_MIXING if is_mixed_later else -math.inf,
    )
    terms = series_at(dual, origin, count + 1, floor)
    m = np.append(0.0, np.arange(2.0, count + 1))  # the 0 leaves out the value at u = 0
    outer = terms[1:] * Scaled.of(m) / origin.deficit
    if is_polynomial or not outer.mantissa.any():
        return Steep(composition.compose_scaled(outer, x))
    return Steep(composition.compose(outer, x))


def series(sphere: Sphere, order: int) -> Scaled:
    """Return a_0 … a_order."""
    indices = itertools.count()  # `compose` asks for each layer once, in order

    def change_of(layer: Layer, _: BasePoint, rise: Steep) -> Steep:
        return _slope_change(sphere, next(indices), rise).times(layer.weight_var)

    origins = [origin for origin, _ in sphere.origins]
    rise = Steep.line(max(order + 1, _SHORTEST), *math.frexp(sphere.network.input_var))
    with np.errstate(under="ignore"):
        return compose(sphere.network, origins, rise, change_of)[: order + 1]
