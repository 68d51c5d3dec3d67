"""The layers of a convolutional network. Users meet them in `fastntk.layers`, as do pickles.

They hold and check their parameters, and compute nothing.
"""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Any

from fastntk._arguments import checks, limits
from fastntk._arguments.parameters import Choice, Flag, Range, Real, Whole, is_list
from fastntk.kernels.frozen_value import FrozenValue
from fastntk.kernels.registry import frozen

Sizes = int | tuple[int, int]  # for both axes, or down and across

_PUBLIC = "fastntk.layers"
_MYRTLE = {5: (2, 1, 1), 7: (2, 2, 2), 10: (3, 3, 3)}  # the convolutions between the pools


class _Sizes(Whole):
    """A whole number, or a pair of them. An equal pair is held as its one number."""

    def check(self, name: str, value: Any) -> Any:
        if not is_list(value):
            return super().check(name, value)
        sizes = tuple([Whole.check(self, f"each entry of {name}", entry) for entry in value])
        if len(sizes) not in (1, 2):
            raise ValueError(f"{name} must be one number or a pair, not {checks.shown(value)}")
        return sizes[0] if sizes[0] == sizes[-1] else sizes


class _Padding(Choice):
    """A name, or the zeros on each side."""

    def check(self, name: str, value: Any) -> Any:
        if isinstance(value, str):
            return super().check(name, value)
        return _Sizes(0, limits.IMAGE_SIDE).check(name, value) or "valid"


_SIZES = _Sizes(1, limits.IMAGE_SIDE)
_PADDINGS = _Padding(("same", "valid", "circular"))
_VARIANCES = Real(limits.VARIANCE_MIN, limits.VARIANCE_MAX)
_BIAS_VARIANCES = Real(limits.BIAS_VAR_MIN, limits.VARIANCE_MAX, or_zero=True)
_SLOPES = Real(-1, math.nextafter(1, 0), words="a number from -1 up to but not including 1")
_FAN_INS = Whole(1, limits.WIDTH)


class Layer(FrozenValue):
    """The base of all layers, which are frozen values."""

    __module__ = _PUBLIC

    def _defaults(self) -> dict[str, Any]:
        return {name: getattr(type(self), name) for name in self.parameters()}

    def __str__(self) -> str:
        return repr(self)


@frozen
class Conv(Layer):
    """A convolution with infinitely many channels.

    Parameters
    ----------
    size, stride : int, or a pair for the height and the width
    padding : {"same", "valid", "circular"}, int or pair
        "same" adds zeros, so that n pixels give ⌈n/stride⌉; any odd one goes at the end. "circular"
        wraps around in their place. A number is how many zeros go on each side, as in PyTorch.
    weight_var : float
        The variance of a weight, times the number of inputs to a unit.
    bias_var : float
    fan_in : int, optional
        That number of inputs, which puts the layer into the standard parameterization.
    trainable : bool
    """

    __module__ = _PUBLIC

    size: Annotated[Sizes, _SIZES] = 3
    stride: Annotated[Sizes, _SIZES] = 1
    padding: Annotated[str | Sizes, _PADDINGS] = "same"
    weight_var: Annotated[float, _VARIANCES] = 2.0
    bias_var: Annotated[float, _BIAS_VARIANCES] = 0.0
    _: KW_ONLY
    fan_in: Annotated[int | None, _FAN_INS] = None
    trainable: Annotated[bool, Flag()] = True


@frozen
class Dense(Layer):
    """A fully connected layer, with the parameters of `Conv`. On pixels it acts on each alone."""

    __module__ = _PUBLIC

    weight_var: Annotated[float, _VARIANCES] = 1.0
    bias_var: Annotated[float, _BIAS_VARIANCES] = 0.0
    _: KW_ONLY
    fan_in: Annotated[int | None, _FAN_INS] = None
    trainable: Annotated[bool, Flag()] = True


@frozen
class AvgPool(Layer):
    """The mean over a window, in which padding counts as zeros. The stride defaults to the size."""

    __module__ = _PUBLIC

    size: Annotated[Sizes, _SIZES] = 2
    stride: Annotated[Sizes | None, _SIZES] = None
    padding: Annotated[str | Sizes, _PADDINGS] = "valid"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stride == self.size:
            self.__dict__["stride"] = None


@frozen
class Relu(Layer):
    """The activation that is x for x > 0, and else slope·x."""

    __module__ = _PUBLIC

    slope: Annotated[float, _SLOPES] = 0.0


@frozen
class Erf(Layer):
    """The error function, as an activation."""

    __module__ = _PUBLIC


@frozen
class Flatten(Layer):
    """The readout that hands all pixels to the next `Dense`, which has a weight for each."""

    __module__ = _PUBLIC


@frozen
class GlobalAvgPool(Layer):
    """The readout that takes the mean over all pixels."""

    __module__ = _PUBLIC


def myrtle(depth: int) -> list[Layer]:
    """Return the layers of Myrtle-5, 7 or 10 (Shankar et al., Neural kernels without tangents).

    Examples
    --------
    >>> fastntk.layers.myrtle(5)[:5]
    [Conv(), Relu(), Conv(), Relu(), AvgPool()]
    """
    if checks.scalar(depth) not in _MYRTLE:
        raise ValueError(f"depth must be 5, 7 or 10, not {checks.shown(depth)}")
    layers: list[Layer] = []
    for count, pool in zip(
        _MYRTLE[int(depth)], (AvgPool(), AvgPool(), GlobalAvgPool()), strict=True
    ):
        layers += [Conv(), Relu()] * count
        layers.append(pool)
    return [*layers, Dense()]


class Layers(Range):
    """A list of layers, which is held as a tuple. A list within it stands for its layers."""

    typical = tuple(myrtle(5))

    def check(self, name: str, value: Any) -> tuple[Layer, ...]:
        if not is_list(value):
            raise TypeError(f"{name} must be {self}, not {checks.shown(value)}")
        layers: list[Layer] = []
        for entry in value:
            if isinstance(entry, list | tuple):
                layers += self.check(name, entry)
            elif isinstance(entry, Layer):
                layers.append(entry)
            else:
                is_class = isinstance(entry, type) and issubclass(entry, Layer)
                hint = f"; call it, as in {entry.__name__}()" if is_class else ""
                raise TypeError(f"{name} must be {self}, but holds {checks.shown(entry)}{hint}")
            if len(layers) > limits.CONVOLUTIONAL_LAYERS:
                raise ValueError(
                    f"{name} must have at most {limits.CONVOLUTIONAL_LAYERS:,} entries"
                )
        return tuple(layers)

    def __str__(self) -> str:
        return "a list of the layers of fastntk.layers"
