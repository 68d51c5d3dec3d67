"""One layer on truncated series, and their composition.

In the units of `plan`, let the gap be its value at u = 0 less rise(u), and let `tangent` be N less
its value there. With slope = rise′, a layer is

    slope   ←  slope·(1 − loss)
    tangent ←  (tangent + level)·(1 − loss) + share·rise − ∫ loss·slope.

Past their constant terms, all these series have coefficients of one sign, so no sum cancels. The
constant terms are carried apart, as the `origin`. Each layer is a small increment to a compensated
sum, so that rounding errors do not grow with depth.
"""

from typing import Any

import numpy as np

from fastntk import series
from fastntk._numerics.compensated import Sum, add
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.jit import interpreted, jit, jit_or_helper
from fastntk._runtime.progress import track
from fastntk._runtime.threads import spans
from fastntk._runtime.types import Floats
from fastntk.kernels.networks.activations.interface import Activation
from fastntk.kernels.networks.network import Network
from fastntk.kernels.networks.piecewise.scales import Plan
from fastntk.series import blocks, cutoffs

_TOTAL, _ERROR = 0, 1  # the rows of a compensated series
_ORIGIN = np.dtype(
    [(name, np.float64) for name in ("cosine", "gap", "gap_error", "level", "level_error")]
)
_WORK = 1 << 28  # multiply-adds between returns to Python, where Ctrl-C is heard


@jit_or_helper
def _integral(derivative: Floats, constant: float) -> Floats:
    out = np.empty(len(derivative))
    out[0] = constant
    for n in range(1, len(out)):
        out[n] = derivative[n - 1] / n
    return out


@jit_or_helper
def _advance_origin(activation: Activation, layer: Any, origin: Any) -> float:
    """Take the values at u = 0 through a layer, and return the loss there."""
    gap, keep = Sum(origin["gap"], origin["gap_error"]), layer["level_keep"]
    loss, _, gain = activation.bend(gap, layer["scale"], layer["root"])
    level = Sum(origin["level"] * keep, origin["level_error"] * keep)
    branch = layer["variance"] * (activation.share * origin["cosine"] + layer["scale"] * gain)
    increment = branch + layer["bias"] - layer["root"] * loss * level.total
    origin["level"], origin["level_error"] = add(level, increment)
    origin["gap"], origin["gap_error"] = add(gap, -gain)
    cosine = layer["retained"] * (origin["cosine"] + layer["scale"] * gain) + layer["fresh"]
    origin["cosine"] = (
        cosine if cosine < 0.5 else 1 - layer["retained"] * layer["scale"] * origin["gap"]
    )
    return float(loss)


@jit
def _first_layer(
    activation: Activation, layers: Any, origins: Any, slope: Floats, tangent: Floats
) -> None:
    """Start from zeros. The input is a line, so the products of the first layer are shifts."""
    line, origin, factor = layers[0], origins[0], slope[_TOTAL]
    gap, level = line["retained"], line["bias"]
    origin["cosine"], origin["gap"] = line["fresh"], gap
    if len(layers) == 1:
        origin["level"], slope[_TOTAL, 0], tangent[_TOTAL, 1] = level, gap, line["weight"] * gap
        return
    layer = layers[1]
    activation.first_factor(line["fresh"], gap, factor)
    _advance_origin(activation, layer, origin)
    origin["level"] += layer["level_keep"] * level * factor[0]
    for n in range(1, len(factor)):
        branch = factor[n - 1] / n if n > 1 else factor[0] - (1 - activation.share)
        inherited = layer["keep"] * line["weight"] * factor[n - 1]
        tangent[_TOTAL, n] = gap * (inherited + layer["weight"] * branch)
        tangent[_TOTAL, n] += layer["coupling"] * level * factor[n]
    for n in range(len(factor)):
        factor[n] *= gap


@jit_or_helper
def _advance_slope(slope: Floats, increments: Floats, root: float) -> None:
    for n in range(len(increments)):
        so_far = Sum(slope[_TOTAL, n], slope[_ERROR, n])
        slope[_TOTAL, n], slope[_ERROR, n] = add(so_far, root * increments[n])


@jit_or_helper
def _advance_tangent(
    tangent: Floats,
    layer: Any,
    level: float,
    share: float,
    rise: Floats,
    change: Floats,
    times_slope: Floats,
    times_tangent: Floats,
) -> None:
    """`change` is −loss, and the last two arguments are its products."""
    keep, root, weight = layer["keep"], layer["root"], layer["weight"]
    coupled = layer["coupling"] * level
    for n in range(1, len(change)):
        so_far = Sum(tangent[_TOTAL, n] * keep, tangent[_ERROR, n] * keep)
        branch = share * rise[n] + root * times_slope[n - 1] / n
        increment = keep * root * times_tangent[n] + coupled * change[n] + weight * branch
        tangent[_TOTAL, n], tangent[_ERROR, n] = add(so_far, increment)


@jit
def _later_layers(
    activation: Activation, layers: Any, origins: Any, slope: Floats, tangent: Floats, both: bool
) -> None:
    origin = origins[0]
    for k in range(len(layers)):
        layer, level = layers[k], origin["level"]
        rise = _integral(slope[_TOTAL], 0.0)
        recovery = activation.recovery(
            rise, slope[_TOTAL], origin["gap"], origin["cosine"], layer["scale"]
        )
        change = _integral(recovery, -_advance_origin(activation, layer, origin))
        times_slope = series.multiply(change, slope[_TOTAL])
        if both:
            times_tangent = series.multiply(change, tangent[_TOTAL])
            _advance_tangent(
                tangent, layer, level, activation.share, rise, change, times_slope, times_tangent
            )
        _advance_slope(slope, times_slope, layer["root"])


def compose(network: Network, plan: Plan, order: int) -> Scaled:
    """Return the series of the kernel, or of the part of it that the plan was made for."""
    length, activation, origins = max(order + 1, 2), network.activation, np.zeros(1, _ORIGIN)
    slope, tangent = np.zeros((2, length)), np.zeros((2, length))  # NumPy asks for huge pages
    _first_layer(activation, plan.layers, origins, slope, tangent)
    if length <= cutoffs.DIRECT and network.depth * (length + 64) ** 2 < _WORK:
        _later_layers(activation, plan.layers[2:], origins, slope, tangent, network.tangent)
    else:  # long series run the same code in Python, which can use threads
        short = length <= cutoffs.DIRECT
        advance = _later_layers if short else interpreted(_later_layers)
        batch = _WORK // (length + 64) ** 2 + 1 if short else 1
        with blocks.keeping_memory():
            for some in track(spans(2, len(plan.layers), batch), "layers"):
                advance(activation, plan.layers[some], origins, slope, tangent, network.tangent)
    mantissa = (
        tangent[_TOTAL] if network.tangent else _integral(slope[_TOTAL], 0.0)
    ) * plan.unit.mantissa
    exponent = slope[_ERROR]  # whose work is done
    exponent.fill(plan.unit.exponent)
    mantissa[0] = origins["level" if network.tangent else "cosine"][0] * plan.origin_unit.mantissa
    exponent[0] = plan.origin_unit.exponent
    return Scaled(mantissa, exponent) if order else Scaled(mantissa[:1], exponent[:1])
