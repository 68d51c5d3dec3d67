"""From a kernel's parameters, each one value or a list, to the record of its network."""

import itertools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from fastntk._arguments import exact, limits
from fastntk._arguments.parameters import Choice, Real
from fastntk.kernels.networks.activations import catalogue
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.own import Activation
from fastntk.kernels.networks.layers.network import Input, Layer, Network, Run, runs_of

Named = str | Activation
LISTED = ("activation", "slope", "weight_var", "bias_var", "width")
_ONES = 1.0, 1.0, 1.0  # the gains of the NTK parameterization
_WITHOUT_LAYERS = {"activation": "relu"}


class _Activations(Choice):
    """A name, or an `Activation`."""

    def check(self, name: str, value: object) -> Any:
        if callable(value):
            raise TypeError(
                f"{name} must be a name or an Activation; wrap a function f(x, m) of mpmath "
                "numbers as fastntk.Activation(f, kinks=[...])"
            )
        return value if isinstance(value, Activation) else super().check(name, value)


class _Slopes(Real):
    """In a list, None stands for the default, or for a layer that has no slope."""

    def check(self, name: str, value: object) -> Any:
        return None if value is None else super().check(name, value)


ACTIVATIONS = _Activations(catalogue.BY_NAME)
SLOPES = _Slopes(-1, math.nextafter(1, 0), words="a number from -1 up to but not including 1")


def listed(value: Any) -> tuple[Any, ...]:
    return value if type(value) is tuple else (value,)


def joined(entries: Sequence[Any]) -> Any:
    """Return equal entries as their one value, and others as a tuple."""
    values = exact.value(tuple(entries))
    return entries[0] if values.count(values[0]) == len(values) else tuple(entries)


def length(name: str, depth: int) -> int:
    """Return that of a parameter's list. The input layer has a bias too."""
    return depth + (name == "bias_var")


def checked_list(name: str, entries: tuple[Any, ...], depth: int) -> Any:
    if len(entries) != (needed := length(name, depth)):
        each = "the input layer and each hidden one" if needed > depth else "each hidden layer"
        raise ValueError(
            f"{name} must be one value or a list of {needed}, for {each}, not of {len(entries)}"
        )
    return joined(entries) if entries else _WITHOUT_LAYERS.get(name)


def _by_layer(*values: Any) -> Any:
    """Return each layer's entries of some parameters, or those of all layers once."""
    if tuple not in map(type, values):
        return [values]
    lists = (x if type(x) is tuple else itertools.repeat(x) for x in values)
    return list(zip(*lists, strict=False))


def _row(name: Named, slope: float | None) -> Nonlinearity:
    row = catalogue.BY_NAME[name] if isinstance(name, str) else name._general
    return row if slope is None else row.with_slope(float(slope))


def activations(named: Any, slope: Any) -> tuple[Nonlinearity, ...]:
    """Return one for each layer, or one for all."""
    pairs = _by_layer(named, slope)
    known = {pair: _row(*pair) for pair in set(pairs)}
    if slope is not None and all(row.slope is None for row in known.values()):
        raise ValueError("slope needs activation='leaky_relu'")
    return tuple([known[pair] for pair in pairs])


def slopes(rows: tuple[Nonlinearity, ...], given: Any = None) -> Any:
    """Return the parameter `slope` in its one form, in which a layer that has none has 0."""
    by_layer = [
        row.slope if row.slope is None or slope is None else slope
        for row, slope in zip(rows, itertools.cycle(listed(given)))
    ]
    used = [slope for slope in by_layer if slope is not None]
    if not used:
        return None
    if type(shared := joined(used)) is not tuple:
        return shared
    return tuple([0.0 if slope is None else slope for slope in by_layer])


def exact_default_weight(rows: tuple[Nonlinearity, ...], slope: Any) -> Any:
    """Return the default `weight_var`, which is not rounded for a layer whose slope is exact."""
    weights = [
        2 / (1 + Fraction(given.exact) ** 2)
        if row.slope is not None and isinstance(given, exact.Rounded)
        else row.variance_preserving_weight
        for row, given in zip(rows, itertools.cycle(listed(slope)))
    ]
    return joined(weights)


def deepest(rows: tuple[Nonlinearity, ...]) -> int:
    """Different activations, other than ReLU's kin, have the limit of the engine of any."""
    if len(rows) == 1 or all(row.deepest == limits.DEPTH for row in rows):
        return rows[0].deepest
    return limits.TABLED_DEPTH


def _trained(weight_var: float, bias_var: float, width: float) -> tuple[float, float, float]:
    """Return the standard parameterization's gains: t = width, and τ = β², plus 1 with a bias."""
    return width / weight_var, 1 / bias_var if bias_var else 1.0, 1.0


def network(rows: tuple[Nonlinearity, ...], tangent: bool, given: Mapping[str, Any]) -> Network:
    is_standard = tangent and given["parameterization"] == "standard"  # an NNGP is never trained
    biases, skip, depth = given["bias_var"], float(given["residual"]), given["depth"]
    first_bias, biases = (biases[0], biases[1:]) if type(biases) is tuple else (biases, biases)
    gains = _trained(given["input_var"], first_bias, 1) if is_standard else _ONES
    entries = rows if len(rows) > 1 else rows[0], given["weight_var"], biases
    layers = [
        Layer._make((row, w, b, skip, *(_trained(w, b, width) if width else _ONES)))
        for row, w, b, width in _by_layer(*entries, given["width"] if is_standard else None)
    ]
    runs = runs_of(layers) if len(layers) > 1 else (Run(layers[0], depth),)
    return Network(
        Input(given["input_var"], first_bias, 0.0, *gains),
        runs if depth else (),
        tangent,
        abs(given.get("beta", 0.0)),
        given["norm_eps"] if given["layer_norm"] and depth else None,
    )
