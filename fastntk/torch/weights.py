"""What a kernel needs of a layer's weights and biases: their variances, and whether they train."""

import math
from typing import Any, NamedTuple

from fastntk._arguments import limits
from fastntk.torch.chain import Link
from fastntk.torch.library import nn

_SURELY = 6.0  # standard errors, past which a mean is not 0 by chance
_FEWEST_CONSTANT = 2  # equal entries that are no chance either


class Weights(NamedTuple):
    """One layer in the standard parameterization."""

    fan_in: int
    variance: float  # of one weight
    bias_var: float  # 0 without a bias, and the least that is allowed for one that starts at 0
    is_trained: bool


def _checked(link: Link, parameter: Any, seen: set[int]) -> Any:
    """Return a parameter's entries, unless it is computed from others or serves two layers."""
    if not isinstance(parameter, nn.Parameter) or nn.parameter.is_lazy(parameter):
        raise link.refusal("its weights are computed from other parameters, or do not exist yet")
    if id(parameter) in seen:
        raise link.refusal("it shares its weights with an earlier layer")
    seen.add(id(parameter))
    if parameter.is_complex():
        raise link.refusal("its weights are complex")
    return parameter.detach()


def _mean_square(link: Link, name: str, entries: Any, must_be_centred: bool) -> float:
    """Return the variance of entries that were drawn around 0."""
    entries = entries.cpu().double()
    mean_square = float(entries.square().mean())
    if not math.isfinite(mean_square):
        raise link.refusal(f"its {name} are not finite")
    count = entries.numel()
    is_constant = count >= _FEWEST_CONSTANT and entries.min() == entries.max()
    is_shifted = float(entries.mean()) ** 2 * count > _SURELY**2 * mean_square
    if must_be_centred and mean_square and (is_constant or is_shifted):
        raise link.refusal(f"its {name} were not drawn with the mean 0")
    return mean_square


def read(link: Link, init: str, is_last: bool, seen: set[int]) -> Weights:
    """Return the weights of a dense layer or a convolution. `seen` has the earlier parameters."""
    layer = link.layer
    weights = _checked(link, layer.weight, seen)
    fan_in = weights[0].numel()
    is_trained = layer.weight.requires_grad
    variance = 1 / (3 * fan_in)
    if init == "measured":
        variance = _mean_square(link, "weights", weights, must_be_centred=True)
    if not variance and is_last and is_trained:  # then it leaves the earlier layers no gradient
        variance = 2 * limits.VARIANCE_MIN / fan_in
    if not variance:
        raise link.refusal("its weights are all 0")
    if layer.bias is None:
        return Weights(fan_in, variance, 0.0, is_trained)

    biases = _checked(link, layer.bias, seen)
    bias_var = 1 / (3 * fan_in)
    if init == "measured":
        bias_var = _mean_square(link, "biases", biases, must_be_centred=not is_last)
    if layer.bias.requires_grad != is_trained and (bias_var or not is_trained):
        raise link.refusal("only one of its weights and its biases has requires_grad")
    if bias_var or layer.bias.requires_grad:
        bias_var = max(bias_var, limits.BIAS_VAR_MIN)
    return Weights(fan_in, variance, bias_var, is_trained)
