"""One layer on truncated series, and their composition.

In the units of `scales`, let the gap be its value at u = 0 less rise(u), and let `tangent` be N
less its value there. With slope = rise′, a layer is

    slope   ←  slope·(1 − deficit)
    tangent ←  (tangent + at_zero)·(1 − deficit) + share·rise − ∫ deficit·slope.

Past their constant terms, all these series have coefficients of one sign, so no sum cancels. The
constant terms are carried apart, as the `origin`. Each layer is a small increment to a compensated
sum, so that rounding errors do not grow with depth.
"""

from typing import Any

import numpy as np

from fastntk import series
from fastntk._numerics.compensated import Compensated, add
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.jit import interpreted, jit, jit_or_helper
from fastntk._runtime.progress import track
from fastntk._runtime.threads import spans
from fastntk._runtime.types import Floats
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.layers.piecewise import block
from fastntk.kernels.networks.layers.piecewise.scales import Plan
from fastntk.series import blocks, cutoffs

_TOTAL, _ERROR = 0, 1  # the rows of a compensated series
_ORIGIN = np.dtype(
    [(name, np.float64) for name in ("cosine", "gap", "gap_error", "at_zero", "at_zero_error")]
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
def _square_sine(rise: Floats, square: Floats, gap: float, cosine: float, scale: float) -> Floats:
    """Turn rise² into (1 − c²)/scale."""
    for n in range(1, len(square)):
        square[n] = -(2 * cosine * rise[n] + scale * square[n])
    square[0] = gap * (1 + cosine)
    return square


@jit_or_helper
def _times(terms: Floats, factor: float) -> Floats:
    for n in range(len(terms)):
        terms[n] *= factor
    return terms


@jit_or_helper
def _advance_origin(layer: Any, origin: Any) -> float:
    """Take the values at u = 0 through a layer, and return the deficit there."""
    gap, keep = Compensated(origin["gap"], origin["gap_error"]), layer["at_zero_keep"]
    deficit, _, excess = block.bend(
        layer["kink"], layer["kink_low"], gap, layer["scale"], layer["root"]
    )
    at_zero = Compensated(origin["at_zero"] * keep, origin["at_zero_error"] * keep)
    branch = layer["variance"] * (layer["share"] * origin["cosine"] + layer["scale"] * excess)
    increment = branch + layer["bias"] - layer["root"] * deficit * at_zero.total
    origin["at_zero"], origin["at_zero_error"] = add(at_zero, increment)
    origin["gap"], origin["gap_error"] = add(gap, -excess)
    cosine = layer["retained"] * (origin["cosine"] + layer["scale"] * excess) + layer["fresh"]
    origin["cosine"] = (
        cosine if cosine < 0.5 else 1 - layer["retained"] * layer["scale"] * origin["gap"]
    )
    return float(deficit)


@jit
def _first_layer(
    layers: Any, orthogonal: float, origins: Any, slope: Floats, tangent: Floats
) -> None:
    """Start from zeros. The input is a line, so the products of the first layer are shifts."""
    line, origin, factor = layers[0], origins[0], slope[_TOTAL]
    gap, at_zero = line["retained"], line["bias"]
    origin["cosine"], origin["gap"] = line["fresh"], gap
    if len(layers) == 1:
        origin["at_zero"], slope[_TOTAL, 0], tangent[_TOTAL, 1] = at_zero, gap, line["weight"] * gap
        return
    layer = layers[1]
    block.first_factor(layer["kink"], orthogonal, line["fresh"], gap, factor)
    _advance_origin(layer, origin)
    origin["at_zero"] += layer["at_zero_keep"] * at_zero * factor[0]
    for n in range(1, len(factor)):
        branch = factor[n - 1] / n if n > 1 else factor[0] - (1 - layer["share"])
        inherited = layer["keep"] * line["weight"] * factor[n - 1]
        tangent[_TOTAL, n] = gap * (inherited + layer["weight"] * branch)
        tangent[_TOTAL, n] += layer["coupling"] * at_zero * factor[n]
    for n in range(len(factor)):
        factor[n] *= gap


@jit_or_helper
def _advance_slope(slope: Floats, increments: Floats, root: float) -> None:
    for n in range(len(increments)):
        so_far = Compensated(slope[_TOTAL, n], slope[_ERROR, n])
        slope[_TOTAL, n], slope[_ERROR, n] = add(so_far, root * increments[n])


@jit_or_helper
def _advance_tangent(
    tangent: Floats,
    layer: Any,
    at_zero: float,
    rise: Floats,
    change: Floats,
    times_slope: Floats,
    times_tangent: Floats,
) -> None:
    """`change` is −deficit, and the last two arguments are its products."""
    keep, root, weight = layer["keep"], layer["root"], layer["weight"]
    coupled = layer["coupling"] * at_zero
    for n in range(1, len(change)):
        so_far = Compensated(tangent[_TOTAL, n] * keep, tangent[_ERROR, n] * keep)
        branch = layer["share"] * rise[n] + root * times_slope[n - 1] / n
        increment = keep * root * times_tangent[n] + coupled * change[n] + weight * branch
        tangent[_TOTAL, n], tangent[_ERROR, n] = add(so_far, increment)


@jit
def _later_layers(layers: Any, origins: Any, slope: Floats, tangent: Floats, both: bool) -> None:
    origin = origins[0]
    for k in range(len(layers)):
        layer, at_zero = layers[k], origin["at_zero"]
        rise = _integral(slope[_TOTAL], 0.0)
        square = series.square(rise)
        square = _square_sine(rise, square, origin["gap"], origin["cosine"], layer["scale"])
        turning = series.divide(slope[_TOTAL], series.square_root(square))  # −θ′ = c′/√(1 − c²)
        recovery = _times(turning, layer["kink"] / np.pi)
        change = _integral(recovery, -_advance_origin(layer, origin))
        times_slope = series.multiply(change, slope[_TOTAL])
        if both:
            times_tangent = series.multiply(change, tangent[_TOTAL])
            _advance_tangent(tangent, layer, at_zero, rise, change, times_slope, times_tangent)
        _advance_slope(slope, times_slope, layer["root"])


def compose(network: Network, plan: Plan, order: int) -> Scaled:
    """Return the series of the kernel, or of the part of it that the plan was made for."""
    length, depth, origins = max(order + 1, 2), len(plan.layers) - 1, np.zeros(1, _ORIGIN)
    slope, tangent = np.zeros((2, length)), np.zeros((2, length))  # NumPy asks for huge pages
    _first_layer(plan.layers, plan.orthogonal_factor, origins, slope, tangent)
    if length <= cutoffs.DIRECT and depth * (length + 64) ** 2 < _WORK:
        _later_layers(plan.layers[2:], origins, slope, tangent, network.tangent)
    else:  # long series run the same code in Python, which can use threads
        short = length <= cutoffs.DIRECT
        advance = _later_layers if short else interpreted(_later_layers)
        batch = _WORK // (length + 64) ** 2 + 1 if short else 1
        with blocks.keeping_memory():
            for some in track(spans(2, len(plan.layers), batch), "layers"):
                advance(plan.layers[some], origins, slope, tangent, network.tangent)
    rise = tangent[_TOTAL] if network.tangent else _integral(slope[_TOTAL], 0.0)
    mantissa = rise * plan.unit.mantissa
    exponent = slope[_ERROR]  # whose work is done
    exponent.fill(plan.unit.exponent)
    mantissa[0] = origins["at_zero" if network.tangent else "cosine"][0] * plan.origin_unit.mantissa
    exponent[0] = plan.origin_unit.exponent
    return Scaled(mantissa, exponent) if order else Scaled(mantissa[:1], exponent[:1])
