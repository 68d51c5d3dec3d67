"""A network's jets near ±1, layer by layer, for all engines.

`series.jets` defines jets. Their constant terms go through the layers as q ∓ Σ, by the step of
`layers.deficits`, so that a correlation near ±1 loses no digits. The later terms of Σ are its
*rise*. With D = w·E[φ′φ′], a layer is

    branch = w·E[φφ] + ∫ D·rise′        N ← gain·branch + τ + (skip + D)·N.

Every array has a column for each u = e^−t, and then one for each −u.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.progress import track
from fastntk._runtime.types import Floats
from fastntk.kernels.networks.layers import deficits
from fastntk.kernels.networks.layers.deficits import Deficits, Local
from fastntk.kernels.networks.layers.network import Layer, Network, advance
from fastntk.series import jets
from fastntk.series.jets import Jets

_LEAST = 1e-200  # of a variance or its reciprocal, so that products of terms stay within floats


class _State(NamedTuple):
    """The jets of Σ_k and N_k."""

    deficits: Deficits  # the constant term of Σ
    rise: Floats  # the jets of Σ, whose first row is not read
    tangent: Floats


def _at_input(network: Network, t: Floats, count: int) -> _State:
    """Return the jets of Σ₀ and N₀, which are lines."""
    gaps = -np.expm1(-t)
    rise = np.zeros((count, 2 * len(t)))
    rise[1:2] = network.input_var * np.append(gaps, -gaps)
    tangent = rise * network.input.gain
    tangent[0] = network.input_tangent(np.append(1 - gaps, gaps - 1), network.beta**2)
    to_one = np.append(gaps, 2 - gaps)
    to_minus_one = np.append(2 - gaps, gaps)
    return _State(deficits.at_input(network, to_one, to_minus_one), rise, tangent)


def _advance(layer: Layer, square_beta: float, state: _State, moments: Local) -> _State:
    """Take the jets through a layer, given what its activation makes of their correlations."""
    # The activation's series is in the share x of the way from Σ to the nearer of ±q.
    below, above = state.deficits
    way = np.where(below <= above, below, -above)
    x = np.divide(state.rise, way, where=way != 0, out=0 * state.rise)
    factor = layer.weight_var * jets.compose(moments.slope, x)

    orders = np.arange(1.0, len(state.rise))[:, None]
    integral = jets.product(state.rise[1:] * orders, factor) / orders
    branch = np.vstack([layer.weight_var * moments.deficits.covariance, integral])

    factor[0] += layer.skip
    tangent = layer.gain * branch + jets.product(state.tangent, factor)
    _, tau = advance(layer, (0, 0), 0, 0, square_beta)
    tangent[0] += tau
    return _State(
        deficits.advance(layer, state.deficits, moments.deficits),
        layer.skip * state.rise + branch,
        tangent,
    )


def through(
    network: Network, local: Callable[[int, Floats, Floats], Local], t: Floats, count: int
) -> Jets | None:
    """Return `count` terms of the kernel's jets, or None if they leave float64's range.

    `local` takes the index of a layer, and the q − Σ and q + Σ that enter it.
    """
    state = _at_input(network, t, count)
    with np.errstate(all="ignore"):
        for k, layer in enumerate(track(network.layers, "layers")):
            below, above = state.deficits
            if not _LEAST < below[0] + above[0] < 1 / _LEAST:
                return None
            state = _advance(layer, network.beta**2, state, local(k, below, above))

        if network.is_ntk:
            terms = state.tangent
        else:
            terms = np.vstack([state.deficits.covariance, state.rise[1:]])
        right = terms[:, : len(t)]
        left = terms[:, len(t) :]
        unit = right[:, -1].sum()  # nearly K(1), as the last t is the least
        if not (np.isfinite(terms).all() and unit > _LEAST):
            return None
        return Jets(right / unit, left / unit, Scaled.of(unit))
