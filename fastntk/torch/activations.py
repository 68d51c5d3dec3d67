"""PyTorch's activations, by our name for each or else as an `Activation` of the same function.

Stored pickles name `Function`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastntk._runtime.types import Big
from fastntk.kernels.networks.activations.own import Activation
from fastntk.torch.library import nn

_SOFT_ENOUGH = 20  # the default threshold, past which Softplus is a line to within 2e-9


def _hard_sigmoid(x: Big, m: Any) -> Big:
    return min(max(x + 3, m.zero), 6) / m.mpf(6)


_FORMULAS: dict[str, Callable[..., Big]] = {
    "identity": lambda x, m: x,
    "leaky_relu": lambda x, m, slope: x if x > 0 else slope * x,
    "elu": lambda x, m, alpha: x if x > 0 else alpha * m.expm1(x),
    "celu": lambda x, m, alpha: x if x > 0 else alpha * m.expm1(x / alpha),
    "softplus": lambda x, m, beta: m.log1p(m.exp(beta * x)) / beta,
    "log_sigmoid": lambda x, m: -m.log1p(m.exp(-x)),
    "softsign": lambda x, m: x / (1 + abs(x)),
    "tanhshrink": lambda x, m: x - m.tanh(x),
    "softshrink": lambda x, m, reach: x - min(max(x, -reach), reach),
    "hard_tanh": lambda x, m, low, high: min(max(x, low), high),
    "hard_sigmoid": _hard_sigmoid,
    "hard_swish": lambda x, m: x * _hard_sigmoid(x, m),
    "threshold": lambda x, m, place, value: x if x > place else value,
    "hardshrink": lambda x, m, reach: x if abs(x) > reach else 0,
}


@dataclass(frozen=True)
class Function:
    """One of the formulas with its constants. Unlike a closure, it compares and pickles."""

    name: str
    constants: tuple[float, ...]

    def __call__(self, x: Big, m: Any) -> Big:
        return _FORMULAS[self.name](x, m, *self.constants)

    def __repr__(self) -> str:
        return f"{self.name}{list(self.constants) or ''}"


class Converted(NamedTuple):
    """The keywords of a network's layer."""

    activation: str | Activation
    slope: float | None = None


class Named(nn.Module):  # type: ignore[misc]
    """Stands for a function that has one of our names, and no module in PyTorch."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def forward(self, x: Any) -> Any:
        return getattr(x, self.name)()


def _own(name: str, *constants: float, kinks: tuple[float, ...] = ()) -> Converted:
    return Converted(Activation(Function(name, tuple(map(float, constants))), kinks))


def identity() -> Converted:
    return _own("identity")


def _leaky(slope: float) -> Converted:
    if slope == 1:
        return identity()
    return (
        Converted("leaky_relu", slope) if abs(slope) <= 1 else _own("leaky_relu", slope, kinks=(0,))
    )


def _prelu(layer: Any) -> Converted:
    slopes = set(layer.weight.tolist())
    if len(slopes) > 1:
        raise ValueError("its units have different slopes")
    return _leaky(slopes.pop())


def _rrelu(layer: Any) -> Converted:
    if layer.training:
        raise ValueError("its slopes are random while it trains; call module.eval()")
    return _leaky((layer.lower + layer.upper) / 2)


def _softplus(layer: Any) -> Converted:
    if layer.threshold < _SOFT_ENOUGH:
        raise ValueError(f"it jumps at its threshold, which must be at least {_SOFT_ENOUGH}")
    return Converted("softplus") if layer.beta == 1 else _own("softplus", layer.beta)


def _hard_tanh(layer: Any) -> Converted:
    ends = layer.min_val, layer.max_val
    name = {(-1, 1): "hard_tanh", (0, 6): "relu6"}.get(ends)
    return Converted(name) if name else _own("hard_tanh", *ends, kinks=ends)


def _exponential(name: str, alpha: float) -> Converted:
    return Converted("elu") if alpha == 1 else _own(name, alpha, kinks=(0,))


BY_CLASS: dict[type, Callable[[Any], Converted]] = {
    Named: lambda layer: Converted(layer.name),
    nn.ReLU: lambda _: Converted("relu"),
    nn.LeakyReLU: lambda layer: _leaky(layer.negative_slope),
    nn.PReLU: _prelu,
    nn.RReLU: _rrelu,
    nn.GELU: lambda layer: Converted("gelu_tanh" if layer.approximate == "tanh" else "gelu"),
    nn.Tanh: lambda _: Converted("tanh"),
    nn.Sigmoid: lambda _: Converted("sigmoid"),
    nn.SiLU: lambda _: Converted("silu"),
    nn.Mish: lambda _: Converted("mish"),
    nn.SELU: lambda _: Converted("selu"),
    nn.ELU: lambda layer: _exponential("elu", layer.alpha),
    nn.CELU: lambda layer: _exponential("celu", layer.alpha),
    nn.Softplus: _softplus,
    nn.Hardtanh: _hard_tanh,
    nn.ReLU6: _hard_tanh,
    nn.LogSigmoid: lambda _: _own("log_sigmoid"),
    nn.Softsign: lambda _: _own("softsign", kinks=(0,)),
    nn.Tanhshrink: lambda _: _own("tanhshrink"),
    nn.Softshrink: lambda x: _own("softshrink", x.lambd, kinks=(-x.lambd, x.lambd)),
    nn.Hardshrink: lambda x: _own("hardshrink", x.lambd, kinks=(-x.lambd, x.lambd)),
    nn.Hardsigmoid: lambda _: _own("hard_sigmoid", kinks=(-3, 3)),
    nn.Hardswish: lambda _: _own("hard_swish", kinks=(-3, 3)),
    nn.Threshold: lambda x: _own("threshold", x.threshold, x.value, kinks=(x.threshold,)),
}
