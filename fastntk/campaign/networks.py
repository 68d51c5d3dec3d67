"""How networks are drawn: from their whole range, with most weight where people work.

The reference is quickest for piecewise linear activations, slower for those with closed forms, and
slowest for all others. So the slower kinds are drawn less often, shallower and with mild variances.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from fastntk._arguments import limits
from fastntk.campaign.chance import Random
from fastntk.kernels.base import Kernel
from fastntk.kernels.networks import NNGP, NTK
from fastntk.kernels.networks.activations.catalogue import BY_NAME
from fastntk.kernels.networks.activations.closed import Closed
from fastntk.kernels.networks.activations.piecewise import PiecewiseLinear

Keywords: TypeAlias = dict[str, Any]  # for the constructor of NNGP or NTK

_AFFORDABLE_DIGITS = 400  # of the growth over all layers, which the reference has to carry
_DEEPEST_FROZEN = 12  # the reference takes such a network layer by layer
_LARGEST_SMOOTH_BETA = 1e6  # unless every activation is piecewise linear


def draw_nngp(draws: Random) -> Kernel:
    return NNGP(**_network(draws))


def draw_ntk(draws: Random) -> Kernel:
    """Draw an NTK, or an NNGP if an activation has a jump, as that leaves the NTK infinite."""
    keywords = _network(draws)
    untrained = NNGP(**keywords)
    activations = untrained._activations
    if any(activation.jump() is not None for activation in activations):
        return untrained
    is_piecewise = all(isinstance(activation, PiecewiseLinear) for activation in activations)
    largest = limits.BETA if is_piecewise else _LARGEST_SMOOTH_BETA
    usual = draws.log_uniform(0.01, 100)
    extreme = draws.log_uniform(1 / largest, largest)
    beta = draws.weighted((2, 0), (1, 1), (5, usual), (2, extreme))
    if 0 < untrained.depth <= _DEEPEST_FROZEN and draws.happens(0.15):
        return NTK(beta=beta and usual, trainable=_trainable(draws, untrained.depth), **keywords)
    return NTK(beta=beta, **keywords)


def _trainable(draws: Random, depth: int) -> tuple[bool, ...]:
    """Draw which layers are trained, of which there is at least one."""
    flags = [draws.happens(0.4) for _ in range(depth + 1)]
    flags[draws.choice(range(depth + 1))] = True
    return tuple(flags)


def _network(draws: Random) -> Keywords:
    keywords = _with_equal_layers(draws)
    if draws.happens(0.7):
        return keywords
    return _with_unequal_layers(draws, keywords)


def _with_equal_layers(draws: Random) -> Keywords:
    usual = int(draws.log_uniform(2, 30))
    deep = int(draws.log_uniform(30, limits.DEPTH))
    depth = draws.weighted((1, 0), (3, 1), (14, usual), (3, deep), (0.3, limits.DEPTH))
    if draws.happens(0.4):
        return {"depth": depth}  # the paper's network
    name = draws.weighted(*((_weight_of(name), name) for name in BY_NAME))
    keywords = {"activation": name, "residual": draws.happens(0.4)}
    activation = BY_NAME[name]
    if isinstance(activation, PiecewiseLinear):
        return keywords | _piecewise(draws, depth, takes_slope=activation.slope is not None)
    if isinstance(activation, Closed):
        return keywords | _closed(draws, depth)
    return keywords | _other(draws, depth)


def _weight_of(activation: str) -> int:
    if isinstance(BY_NAME[activation], PiecewiseLinear):
        return 6
    return 3 if isinstance(BY_NAME[activation], Closed) else 1


def _piecewise(draws: Random, depth: int, takes_slope: bool) -> Keywords:
    """Draw for a piecewise linear activation, with variances from their whole ranges."""
    log_uniform = draws.log_uniform
    slope = _slope(draws)
    weight_var = draws.weighted((1, None), (4, log_uniform(0.02, 8)), (1, _any_variance(draws)))
    digits_per_layer = max(abs(math.log10(weight_var or 1)), 1)
    deepest = min(_AFFORDABLE_DIGITS / digits_per_layer, 100)
    depth = min(depth, int(log_uniform(2, deepest)))
    usual_bias = log_uniform(1e-4, 10)
    any_bias = log_uniform(limits.BIAS_VAR_MIN, limits.VARIANCE_MAX)
    return {
        "depth": depth,
        "slope": slope if takes_slope else None,
        "weight_var": weight_var,
        "bias_var": draws.weighted((2, 0), (3, usual_bias), (2, any_bias)),
        "input_var": draws.weighted((2, 1), (2, log_uniform(1e-3, 10)), (1, _any_variance(draws))),
    }


def _any_variance(draws: Random) -> float:
    return draws.log_uniform(limits.VARIANCE_MIN, limits.VARIANCE_MAX)


def _slope(draws: Random) -> float | None:
    """Draw the default slope, any in [−1, 1), or one near −1 or 1."""
    sign = draws.choice([-1, 1])
    distance = draws.log_uniform(1e-16, 0.3) ** draws.choice([1, 0.1])
    near_an_end = min(sign * (1 - distance), math.nextafter(1, 0))
    return draws.choice([None, draws.uniform(-1, 1), near_an_end])


def _closed(draws: Random, depth: int) -> Keywords:
    """Draw for an activation whose layers have closed forms, such as erf."""
    log_uniform = draws.log_uniform
    return {
        "depth": min(depth, int(log_uniform(1, 16))),
        "weight_var": draws.choice([None, log_uniform(0.2, 5)]),
        "bias_var": draws.choice([0, log_uniform(1e-3, 1), log_uniform(1e-30, 1e-3)]),
        "input_var": draws.choice([1, log_uniform(0.03, 30)]),
    }


def _other(draws: Random, depth: int) -> Keywords:
    """Draw for an activation that the reference has to integrate numerically."""
    log_uniform = draws.log_uniform
    return {
        "depth": min(depth, int(log_uniform(1, 3))),
        "weight_var": draws.choice([None, log_uniform(0.2, 2)]),
        "bias_var": draws.choice([0, log_uniform(1e-3, 1), log_uniform(1e-6, 1e-3)]),
        "input_var": draws.choice([1, log_uniform(0.03, 2)]),
    }


def _with_unequal_layers(draws: Random, equal_layers: Keywords) -> Keywords:
    """Make a network shallow, turn some of its keywords into lists, and add the rarer keywords."""
    depth = min(equal_layers["depth"], int(draws.log_uniform(1, 9)))
    keywords: Keywords = equal_layers | {"depth": depth}
    name = keywords.get("activation", "relu")

    def maybe_list(keyword: str, draw_entry: Callable[[], Any], length: int = depth) -> None:
        if draws.happens(0.5):
            keywords[keyword] = [draw_entry() for _ in range(length)]

    def bias_var() -> float:
        return draws.choice([0, draws.log_uniform(1e-3, 1)])

    def width() -> int:
        return int(draws.log_uniform(1, 1e4))

    if depth < 4:
        maybe_list("activation", lambda: draws.choice([name, "relu", draws.choice(list(BY_NAME))]))
    is_mixed = isinstance(keywords.get("activation"), list)
    if isinstance(BY_NAME[name], PiecewiseLinear) and not is_mixed:
        keywords["activation"] = "leaky_relu"  # which is ReLU with the slope 0, and abs with −1
        maybe_list("slope", lambda: draws.choice([0, -1, draws.uniform(-1, 0.9)]))
    else:  # any layer may now be slow in the reference, so the variances must be mild
        keywords["slope"] = None
        keywords["weight_var"] = None
        keywords["input_var"] = draws.log_uniform(0.1, 2)
        keywords["bias_var"] = bias_var()
    maybe_list("weight_var", lambda: draws.log_uniform(0.3, 2))
    maybe_list("bias_var", bias_var, depth + 1)
    if draws.happens(0.3):
        keywords["layer_norm"] = True
        keywords["norm_eps"] = draws.choice([1e-5, draws.log_uniform(1e-12, 1)])
    if draws.happens(0.4):
        keywords["parameterization"] = "standard"
        keywords["width"] = width()
        maybe_list("width", width)
    return keywords
