"""A network's jets, for all engines.

Near ±1 a correlation has no digits left, and a chaotic network magnifies what it lacks. So the
layers carry `below` = q − Σ and `above` = q + Σ, which each engine gives as sums of positive terms.
Past its constant term, the series of Σ is its `rise`, and a layer is

    branch = ∫ D·rise′        N ← gain·branch + τ + (skip + D)·N.
"""

from collections.abc import Callable

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.progress import track
from fastntk._runtime.types import Floats
from fastntk.kernels.networks.layers.deficits import Local
from fastntk.kernels.networks.layers.network import Network, advance
from fastntk.series import jets
from fastntk.series.jets import Jets

_LEAST = 1e-200  # of a variance, and of its reciprocal


def through(
    network: Network, local: Callable[[int, Floats, Floats], Local], t: Floats, count: int
) -> Jets | None:
    """Return None if they leave float64's range. `local` takes a layer's index, and its gaps."""
    gaps, variance = -np.expm1(-t), network.input_var
    below, above = variance * np.append(gaps, 2 - gaps), variance * np.append(2 - gaps, gaps)
    above += 2 * network.input_bias_var
    rise, orders = np.zeros((count, 2 * len(t))), np.arange(1.0, count)[:, None]
    rise[1:2] = variance * np.append(gaps, -gaps)
    tangent, source = rise * network.input.gain, network.beta**2
    tangent[0] = network.first_tangent(np.append(1 - gaps, gaps - 1), source)
    with np.errstate(all="ignore"):
        for k, layer in enumerate(track(network.layers, "layers")):
            w, b, skip = layer.weight_var, layer.bias_var, layer.skip
            if not _LEAST < below[0] + above[0] < 1 / _LEAST:
                return None
            found, nearer = local(k, below, above), np.where(below <= above, below, -above)
            factor = w * jets.compose(
                found.slope, np.divide(rise, nearer, where=nearer != 0, out=0 * rise)
            )
            branch = np.vstack(
                [
                    w * (found.above - found.below) / 2,
                    jets.product(rise[1:] * orders, factor) / orders,
                ]
            )
            factor[0] += skip
            tangent = layer.gain * branch + jets.product(tangent, factor)
            tangent[0] += advance(layer, (0, 0), 0, 0, source)[1]
            rise = skip * rise + branch
            below, above = skip * below + w * found.below, skip * above + w * found.above + 2 * b
        rise[0] = (above - below) / 2
        terms = tangent if network.tangent else rise
        unit = terms[:, len(t) - 1].sum()
        if not (np.isfinite(terms).all() and unit > _LEAST):
            return None
        return Jets(terms[:, : len(t)] / unit, terms[:, len(t) :] / unit, Scaled.of(unit))
